import numpy as np
import pytest
from scipy import stats

from pymc_ndc._numerics.box import Box
from pymc_ndc._numerics.normal import normal_density
from pymc_ndc._numerics.polytope import Polytope

INF = np.inf
COVARIANCE = np.array([[1, 0.6, 0.2], [0.6, 2, -0.3], [0.2, -0.3, 1]])
DENSITY = normal_density(np.zeros(3), np.linalg.inv(COVARIANCE), Box.everything(3), 3)
DRAWS = np.random.default_rng(0).multivariate_normal(np.zeros(3), COVARIANCE, (4, 1000))
SETS = {
    "sides": (np.eye(2), [0.5, -INF], [INF, 0]),
    "far": (np.eye(2), [12, -1], [INF, 1]),
    "triangle": (np.array([[1, 0], [0, 1], [1, 1]]), [0, 0, -INF], [INF, INF, 1.5]),
}


def fitted(name):
    forms, *ends = SETS[name]
    return Polytope(forms, Box(*np.array(ends, float))).along_ridge(DENSITY, DRAWS, np.zeros(2))


@pytest.mark.parametrize("name", SETS)
def test_the_map_is_onto_the_set_and_has_its_gradient(name):
    cell, rng = fitted(name), np.random.default_rng(1)
    z = cell.starts_from(DRAWS, rng)
    x, restricted = cell.unconstrain(z), cell.restrict(DENSITY)
    assert cell.holds(z).all()
    np.testing.assert_allclose(cell.constrain(x)[0], z, atol=1e-8)
    steps = 1e-6 * rng.normal(size=x.shape)
    rises = (restricted.log(x + steps) - restricted.log(x - steps)) / 2
    np.testing.assert_allclose(np.vecdot(restricted.with_gradient(x)[1], steps), rises, atol=1e-9)


@pytest.mark.parametrize("name", ["sides", "triangle"])
def test_the_restricted_density_has_the_mass_of_the_set(name):
    x = 1.3 * stats.norm.ppf(stats.qmc.Sobol(3, seed=0).random_base2(16))
    logs = fitted(name).restrict(DENSITY).log(x) - stats.norm(0, 1.3).logpdf(x).sum(axis=1)
    z = stats.qmc.MultivariateNormalQMC(np.zeros(3), COVARIANCE, seed=0).random(2**19)
    assert np.exp(logs).mean() == pytest.approx(fitted(name).holds(z).mean(), rel=0.01)


def test_bounds_that_leave_no_room():
    forms, lower, _ = SETS["triangle"]
    assert Polytope(forms, Box(np.array(lower, float), np.array([INF, INF, 0]))).empty
    assert not fitted("triangle").empty
