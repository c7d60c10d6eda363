"""The quick part of the calibration study in benchmarks/."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.calibration import predictions, standardised_errors

pytestmark = pytest.mark.slow


def test_stated_errors_are_true():
    names = ("linear_moderate", "linear_ten", "linear_one_sided", "mixed_group_centred")
    errors = [
        standardised_errors(name, seed, draws=500)["log_ndc01"]
        for name in names
        for seed in range(3)
    ]
    assert np.abs(errors).max() < 4
    assert 0.001 < stats.chi2(len(errors)).cdf(np.square(errors).sum()) < 0.999


def test_prob_null_is_calibrated():
    chances, from_null = predictions(120, seed=1)
    for group in (chances < 0.5, chances >= 0.5):
        p = chances[group]
        assert abs((from_null[group] - p).sum()) < 3 * np.sqrt((p * (1 - p)).sum())
