import numpy as np
import pytest
from scipy import stats

from pymc_ndc._numerics.box import Box
from pymc_ndc._numerics.normal import RELATIVE_ERROR, log_box_mass, normal_density

from .densities import assert_gradient


@pytest.mark.parametrize(
    ("lower", "upper", "exact"),
    [
        (40.0, np.inf, stats.norm.logsf(40)),
        (-1.0, 2.0, np.log(stats.norm.cdf(2) - stats.norm.cdf(-1))),
        (-1e-20, 1e-20, np.log(2e-20) + stats.norm.logpdf(0)),
    ],
)
def test_an_interval_keeps_its_digits(lower, upper, exact):
    box = Box(np.array([lower]), np.array([upper]))
    assert log_box_mass(box, np.zeros(1), np.eye(1)) == pytest.approx(exact)


def test_an_orthant_of_equicorrelated_normals():
    box, precision = Box(np.zeros(3), np.full(3, np.inf)), np.linalg.inv(1 + np.eye(3))
    mass = log_box_mass(box, np.zeros(3), precision)
    assert mass == pytest.approx(-np.log(4), abs=4 * RELATIVE_ERROR)


def test_the_density_is_normalised_within_its_support(rng):
    density = normal_density(np.ones(1), np.eye(1) / 4, Box(np.zeros(1), np.full(1, np.inf)), 1)
    x = rng.uniform(size=(5, 2))
    np.testing.assert_allclose(density.log(x), stats.truncnorm.logpdf(x[:, 0], -0.5, np.inf, 1, 2))
    assert_gradient(density, x)
