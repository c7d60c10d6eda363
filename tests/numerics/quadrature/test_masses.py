from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from pymc_ndc._numerics import budget
from pymc_ndc._numerics.density import LOG_2PI, Unreliable, constant
from pymc_ndc._numerics.quadrature.masses import (
    MAX_ERROR,
    _sampled,
    elementwise_masses,
    is_separable,
    log_mass,
)

from ..densities import assert_close, gaussian, log_gamma, mixture, one_attempt, standard


def test_separable_and_coupled_elements(rng):
    x, other = rng.normal(size=(2, 5))
    assert is_separable(np.square, x, other)
    assert not is_separable(lambda x: x.cumsum(axis=1), x, other)


@pytest.mark.parametrize(
    ("logs", "x", "lower", "exact"),
    [
        (stats.cauchy.logpdf, [0.0, 3], -np.inf, 0),
        (stats.norm.logpdf, [0.5, 2], 0, np.log(0.5)),
        (stats.poisson(4).logpmf, [1, 9], 1, np.log1p(-np.exp(-4))),
    ],
)
def test_elementwise_masses_are_within_their_errors(logs, x, lower, exact):
    masses, errors = elementwise_masses(logs, np.array(x), lower)
    assert np.all(np.abs(masses - exact) <= errors + 1e-9)
    assert errors.max() < 0.05


def test_an_improper_element_has_a_large_error():
    assert elementwise_masses(np.zeros_like, np.ones(1))[1] > 1


def test_a_gaussian_is_exact(rng):
    found = log_mass(gaussian(np.ones(30), 1 + np.eye(30)), rng.normal(size=(64, 30)), rng)
    assert found == pytest.approx((15 * LOG_2PI + np.log(31) / 2, 0))


@pytest.mark.parametrize("size", [2, 17])
def test_any_other_density_is_sampled(size, rng):
    found = log_mass(log_gamma(9), np.log(rng.gamma(9, size=(256, size))), rng)
    assert_close(found, size * special.gammaln(9), 0.02)


@pytest.mark.parametrize("log", [0, -np.inf])
def test_an_improper_or_zero_density_has_no_mass(log, rng):
    assert log_mass(constant(log), rng.normal(size=(64, 2)), rng) is None


def test_an_integral_with_a_large_error_is_withheld(rng):
    # Its teeth are so narrow that few proposals land on one.
    comb = replace(standard(1), log=lambda x: 1e6 * np.cos(1e4 * x[:, 0]) - x[:, 0] ** 2)
    starts = rng.normal(size=(64, 1))
    assert _sampled(comb, starts, rng).mcse > MAX_ERROR
    assert log_mass(comb, starts, rng) is None


def test_chains_that_fail_give_no_mass(rng):
    centres = np.outer([-50, 50], np.eye(17)[0])
    density, starts = mixture(centres, [1, 1]), rng.normal(size=(256, 17)) + centres.repeat(128, 0)
    with one_attempt():
        assert log_mass(density, starts, rng) is None
        with pytest.raises(Unreliable, match=r"chains do not agree|trajectories diverged"):
            _sampled(density, starts, rng)


def test_the_end_of_an_outer_budget_says_nothing_of_the_density(rng):
    def log(x):
        budget.spend(len(x))
        return log_gamma(3).log(x)

    with pytest.raises(budget.OutOfBudget, match="the budget ended"), budget.limited(1000):
        log_mass(replace(log_gamma(3), log=log), rng.normal(size=(64, 2)), rng)
