import numpy as np
import pytest
from scipy import stats

from pymc_ndc._numerics.crossings import log_surface_mass

from ..helpers import assert_close


def normal(x):
    return -(x**2).sum(axis=1) / 2


def square(x):
    return np.where(((x > 0) & (x < 1)).all(axis=1), 0.0, -np.inf)


@pytest.mark.parametrize(
    ("function", "log_density", "exact"),
    [
        (lambda x: x[:, 0] - 1, normal, stats.norm.pdf(1)),
        (lambda x: x[:, 0] * x[:, 1], normal, 2 * stats.norm.pdf(0)),
        (lambda x: x[:, 0] / x[:, 1] - 2, normal, stats.norm.pdf(0)),
        (lambda x: np.tanh(300 * x[:, 0]) - 0.5, normal, stats.norm.pdf(0)),
        (lambda x: (x**2).sum(axis=1) - 1, normal, stats.chi(2).pdf(1)),
        (lambda x: np.log(x[:, 0] / x[:, 1]), square, np.sqrt(2)),
    ],
    ids=["line", "two lines", "pole", "steep", "circle", "bounded"],
)
def test_known_surfaces(function, log_density, exact):
    rng = np.random.default_rng(1)
    draws = (rng.normal if log_density is normal else rng.uniform)(size=(2**18, 2))
    scales = np.full(2, 1 if log_density is normal else 0.5)
    found = log_surface_mass(function, log_density, draws, scales, 0.004, rng)
    assert_close(found.value, found.mcse, np.log(exact * scales[0]), most=0.015)
