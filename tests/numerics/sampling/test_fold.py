import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pymc_ndc._numerics.density import Density
from pymc_ndc._numerics.metric import Metric
from pymc_ndc._numerics.sampling.fold import Fold

from ..densities import assert_gradient, assert_mean, mixture, sphere, standard


@given(st.integers(0, 10**6), st.integers(2, 4))
def test_any_fold_keeps_the_integral(seed, count):
    rng = np.random.default_rng(seed)
    modes = [
        Metric(rng.normal(0, 2, 1), rng.uniform(0.5, 2, 1), np.ones((1, 1)), np.empty((1, 0)))
        for _ in range(count)
    ]

    def with_gradient(x):
        return stats.norm.logpdf(x[:, 0]), -x

    folded = Fold(modes).apply(Density(lambda x: with_gradient(x)[0], with_gradient, 1))
    grid, step = np.linspace(-80, 80, 32001, retstep=True)
    log, gradient = folded.with_gradient(grid[:, None])
    assert np.exp(folded.log(grid[:, None])).sum() * step == pytest.approx(1)
    heights = np.exp(log)
    assert np.gradient(heights, step) == pytest.approx(heights * gradient[:, 0], abs=0.002)


def test_the_shares_add_up(rng):
    shares, x = Fold([sphere([0, 1]), sphere([2, 0], 2.0)]).shares(standard(2)), rng.random((9, 2))
    np.testing.assert_allclose(np.logaddexp(*(s.log(x) for s in shares)), standard(2).log(x))
    assert_gradient(shares[1], x)


def test_draws_fold_onto_the_first_mode_and_back(rng):
    fold, density = Fold([sphere([-50]), sphere([50])]), mixture([[-50], [50]], [0.25, 0.75])
    inside = fold.inward(rng.normal(50, 1, (4, 500, 1)), rng)
    assert_mean(inside[..., 0], -50, 0.03)
    draws, which = fold.outward(density, inside, rng)
    np.testing.assert_allclose(draws[..., 0], inside[..., 0] + 100 * which)
    assert_mean(1.0 * which, 0.75, 0.02)
