import numpy as np
import pytest
from scipy import stats

from pymc_ndc._numerics.box import Box
from pymc_ndc._numerics.information.expected import ExpectedInformation

from ..densities import assert_close, sphere
from .regression import DESIGN, LOGISTIC_ERRORS, POISSON, terms_of

PHI = np.array([[0.0], [1], [2]])
COLLINEAR = np.ones((40, 2))


def information_of(terms):
    return ExpectedInformation(terms, np.zeros(1), Box.everything(1), sphere([0], 0.2), np.ones(1))


def test_the_intercept_is_profiled_out_of_a_poisson_slope(rng):
    expected = information_of(terms_of(*POISSON))
    assert expected.start(PHI, rng)
    assert not expected.vanishes(PHI, rng)
    found, exact = expected.at(PHI, rng), np.exp(PHI[:, 0]) * DESIGN[:, 0].var()
    np.testing.assert_allclose(found.unit.ravel(), exact, rtol=1e-4)
    np.testing.assert_allclose(found.total.ravel(), 40 * exact, rtol=1e-4)
    np.testing.assert_allclose(found.log_det_total - found.log_det_unit, np.log(40))


def test_a_curvature_that_depends_on_the_data(rng):
    unit = information_of(terms_of(*LOGISTIC_ERRORS)).at(np.zeros((32, 1)), rng).unit.ravel()
    assert_close((unit.mean(), stats.sem(unit)), DESIGN[:, 0].var() / 3, 0.002)


def test_a_collinear_predictor_has_no_information(rng):
    expected = information_of(terms_of(*POISSON, COLLINEAR))
    assert expected.vanishes(PHI, rng)
    assert np.isnan(expected.at(PHI, rng).log_det_unit).all()


@pytest.mark.parametrize(
    ("shift", "scale", "agrees"), [(0, 1, True), (1, 1, False), (0, 3, False), (0, 0.3, False)]
)
def test_a_simulator_must_agree_with_the_likelihood(shift, scale, agrees, rng):
    def simulate(eta, rng):
        return rng.logistic(eta + shift, scale)

    terms = terms_of(LOGISTIC_ERRORS[0], simulate, weight_range=(1, 1))
    assert information_of(terms).start(PHI, rng) == agrees
