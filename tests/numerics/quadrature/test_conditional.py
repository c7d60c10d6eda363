import numpy as np
import pytest
from scipy import special

from pymc_ndc._numerics.density import LOG_2PI
from pymc_ndc._numerics.quadrature.conditional import (
    climb,
    log_integral,
    log_integral_on_grid,
    maximum,
)

from ..densities import gaussian, log_gamma, mixture


@pytest.mark.parametrize("size", [1, 2, 4, 6])
def test_a_normal_is_integrated_to_its_marginal(size, rng):
    covariance, x = 1 + np.eye(size + 1), rng.normal(0, 5, (4, size + 1))
    exact = (size * LOG_2PI + np.linalg.slogdet(covariance)[1] - np.log(2)) / 2 - x[:, -1] ** 2 / 4
    found = log_integral(gaussian(np.zeros(size + 1), covariance), x, np.full(size, 0.1))
    np.testing.assert_allclose(found, exact, atol=1e-6)


def test_a_skewed_integrand_gets_the_wider_rule():
    found = log_integral(log_gamma(0.7), np.zeros((1, 1)), np.ones(1))
    assert found == pytest.approx(special.gammaln(0.7), abs=1e-3)


def test_a_grid_covers_two_modes():
    density, grid = mixture([[0], [12]], [1, 2]), np.linspace(-8, 20, 400)
    assert log_integral_on_grid(density, np.ones((1, 1)), grid) == pytest.approx(
        np.log(3), abs=1e-3
    )


def test_a_climb_finds_the_top_and_the_width_there():
    peak = climb(log_gamma(4), np.array([[-6.0], [5]]), np.array([100.0]))
    np.testing.assert_allclose(peak.points, np.log(4), atol=1e-3)
    np.testing.assert_allclose(np.abs(peak.root), 0.5, atol=1e-3)


def test_the_maximum(rng):
    log, x = maximum(gaussian(np.array([3.0, -4]), 1 + np.eye(2)), rng.normal(size=(20, 2)))
    np.testing.assert_allclose([log, *x], [0, 3, -4], atol=1e-6)
