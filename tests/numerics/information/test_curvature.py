import numpy as np
import pytest
from scipy import stats

from pymc_ndc._numerics.information.curvature import Curvature, ScoreCovariance

from ..densities import assert_close
from .regression import DESIGN, LOGISTIC_ERRORS, POISSON, terms_of


def matrices(curvature):
    return curvature.times(np.tile(np.eye(2), (len(curvature.z), 1, 1)), np.ones(1), 1e-4)


def test_a_canonical_link_needs_one_data_set(rng):
    curvature = Curvature(terms_of(*POISSON), np.array([[0.0, 1]]), 1, rng)
    np.testing.assert_allclose(matrices(curvature)[0], np.e * DESIGN.T @ DESIGN, rtol=1e-6)


@pytest.mark.parametrize("kind", [Curvature, ScoreCovariance])
def test_simulated_information_is_unbiased(kind, rng):
    found = matrices(kind(terms_of(*LOGISTIC_ERRORS), np.zeros((16, 2)), 16, rng))
    for entry, exact in zip(found.reshape(16, 4).T, (DESIGN.T @ DESIGN).ravel() / 3):
        assert_close((entry.mean(), stats.sem(entry)), exact, 0.02 * exact)


def test_outcomes_too_rare_to_be_simulated_are_not_representative(rng):
    curvature = Curvature(terms_of(*POISSON), np.array([[0.0, 0], [0, -12]]), 16, rng)
    assert curvature.is_representative().tolist() == [True, False]


def test_scores_whose_mean_is_not_zero_are_not_representative(rng):
    terms = terms_of(LOGISTIC_ERRORS[0], lambda eta, rng: rng.logistic(eta + 0.5))
    assert not ScoreCovariance(terms, np.zeros((1, 2)), 2, rng).is_representative()
