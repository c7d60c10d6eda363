import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymc_ndc._numerics.modes.lbfgs import ascend

from ..densities import gaussian, mixture


@given(st.integers(0, 1000), st.integers(1, 10))
def test_every_run_reaches_the_top_of_a_normal(seed, size):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(size, 4 * size)) / np.sqrt(4 * size)
    density = gaussian(rng.normal(size=size), root @ root.T)
    ends, values = ascend(density.with_gradient, rng.normal(0, 30, (8, size)), np.inf)
    np.testing.assert_allclose(values, np.zeros(8), atol=0.01)
    np.testing.assert_allclose(density.log(ends), values)


@pytest.mark.parametrize(("depth", "expected"), [(30, [-20, 0, 20]), (5, [-20, 0])])
def test_low_ends_are_dropped_except_the_first(depth, expected):
    density = mixture([[-20], [0], [20]], [1e-9, 1, 1e-9])
    ends, _ = ascend(density.with_gradient, np.array([[-22.0], [1], [23]]), depth)
    np.testing.assert_allclose(ends[:, 0], expected, atol=0.05)
