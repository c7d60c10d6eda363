import numpy as np
import pytest
from scipy import stats

from pymc_ndc._numerics.density import rows
from pymc_ndc._numerics.ratio.skew import Skew, without_skew

from ..densities import assert_gradient, log_gamma, mixture, sphere, trusted


def test_the_warp_keeps_the_integral_and_inverts():
    skew = Skew(sphere([1], 2.0), np.array([0.6]))
    warped = skew.apply(mixture([[0]], [1]))
    grid, step = np.linspace(-30, 30, 3001, retstep=True)
    heights = np.exp(warped.log(grid[:, None]))
    assert heights.sum() * step == pytest.approx(1)
    assert_gradient(warped, grid[::500, None])
    below = np.interp(skew.inward(np.array([[1.0]])), grid, np.cumsum(heights) - heights / 2) * step
    assert below.item() == pytest.approx(stats.norm.cdf(1), abs=1e-3)


def test_only_many_effects_lose_their_skew(rng):
    draws = np.log(rng.gamma(8, size=(4, 400, 301)))
    few = trusted(log_gamma(8), draws[..., :20])
    assert without_skew(few) is few
    warped = without_skew(trusted(log_gamma(8), draws))
    before, after = (stats.skew(rows(x)[:, 1:]).mean() for x in (draws, warped.draws))
    assert abs(after) < abs(before) / 4
