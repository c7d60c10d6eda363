import numpy as np
import pytest
from scipy import stats

from pymc_ndc._numerics.importance.proposals import Defensive, Mixture, log_student

from ..densities import assert_close, mixture


def test_the_student_density(rng):
    x = rng.normal(size=(5, 3))
    exact = stats.multivariate_t(np.zeros(3), df=4).logpdf(x)
    np.testing.assert_allclose(log_student((x**2).sum(axis=1), 4, 3), exact)


@pytest.mark.parametrize("fit", [Mixture.fit, lambda x: Defensive.fit(x, x * [30, np.nan])])
def test_draws_have_the_stated_density(fit, rng):
    proposal = fit(rng.normal(size=(2048, 2)))
    x = proposal.draw(32768, rng)
    weights = np.exp(mixture([[0, 0]], [1]).log(x) - proposal.log(x))
    assert_close((weights.mean(), stats.sem(weights)), 1, 0.02)


def test_a_defensive_proposal_reaches_far_beyond_the_draws(rng):
    proposal = Defensive.fit(rng.normal(size=(256, 1)), np.full((256, 1), np.nan))
    logs = proposal.log(np.array([[-5e4], [5e4], [1e7]]))
    assert np.isfinite(logs).tolist() == [True, True, False]
