"""The information of a design matrix."""

import numpy as np
import pytest

import pymc_ndc as ndc


def test_design_information():
    x = np.random.default_rng(0).normal(size=(50, 3)) + 7
    inverse = np.linalg.inv(np.cov(x.T, ddof=0))
    np.testing.assert_allclose(
        ndc.design_information(x[:, :2], x[:, 2]), np.linalg.inv(inverse[:2, :2])
    )
    np.testing.assert_allclose(ndc.design_information(x, intercept=False), x.T @ x / 50)
    with pytest.raises(ValueError, match="constant"):
        ndc.design_information(np.c_[x, np.ones(50)])
