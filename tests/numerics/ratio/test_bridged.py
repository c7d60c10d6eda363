import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pymc_ndc._numerics import budget
from pymc_ndc._numerics.density import LOG_2PI, Density, pinned
from pymc_ndc._numerics.ratio.bridged import bridged_ratio
from pymc_ndc._numerics.sampling.chains import Checks
from pymc_ndc._numerics.sampling.posterior import Posterior

from ..densities import assert_close, contents, cut, gaussian, log_gamma, mixture, standard, trusted


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(0, 20), st.floats(0, 40))
def test_ratio_of_gaussians(seed, extra, nuisance, distance):
    rng, size = np.random.default_rng(seed), extra + nuisance
    root = rng.normal(size=(size, 2 * size)) * np.exp(3 * rng.normal(size=(size, 1)))
    covariance = root @ root.T
    mean = distance * np.sqrt(np.diag(covariance)) / extra
    draws = mean + rng.normal(size=(4, 500, 2 * size)) @ root.T
    density = gaussian(mean, covariance)
    ratio = bridged_ratio(
        Posterior.of(density, draws, Checks()),
        Posterior(pinned(density, np.zeros(extra))),
        extra,
        rng,
    )
    exact = stats.multivariate_normal.logpdf(
        np.zeros(extra),
        mean[:extra],
        stats.Covariance.from_cholesky(np.linalg.cholesky(covariance[:extra, :extra])),
    )
    assert abs(ratio.estimate.value - exact) < 4 * ratio.estimate.mcse + 1e-4


def of_log_gammas(rng):
    """log(∫ null / ∫ full) is log Γ(4) - 2 log Γ(3)."""
    full = trusted(log_gamma(3), np.log(rng.gamma(3, size=(4, 500, 2))))
    return bridged_ratio(full, Posterior(log_gamma(4)), 1, rng)


def test_growing_cuts_the_error_and_leaves_the_ratio_unchanged(rng):
    ratio = of_log_gammas(rng)
    before = contents(ratio)
    grown = ratio.grown(4, rng)
    np.testing.assert_equal(contents(ratio), before)
    assert_close(ratio.estimate, np.log(6 / 4), 0.01)
    assert_close(grown.estimate, np.log(6 / 4), ratio.estimate.mcse)


def test_a_spent_budget_stops_growth(rng):
    ratio = of_log_gammas(rng)
    with budget.limited(1):
        assert ratio.grown(4, rng) is None


def test_an_edge_of_the_support_needs_two_traces(rng):
    draws = rng.normal(size=(4, 500, 2))
    draws[..., 0] = -np.abs(draws[..., 0])
    ratio = bridged_ratio(trusted(cut(standard(2), 0), draws), Posterior(standard(1)), 1, rng)
    assert (ratio.method, ratio.truncated) == ("two traces", True)
    assert_close(ratio.estimate, np.log(2 / np.pi) / 2, 0.02)


def test_annealing_where_no_transport_gives_overlap(rng):
    full = trusted(log_gamma(1), np.log(rng.gamma(1, size=(4, 500, 81))))
    ratio = bridged_ratio(full, Posterior(standard(80)), 1, rng, 1024)
    assert (ratio.method, ratio.checks.failure) == ("annealed", None)
    assert_close(ratio.estimate, 40 * LOG_2PI, 0.2)


def test_null_draws_from_another_mode_are_a_failure(rng):
    full = trusted(standard(2), rng.normal(size=(4, 500, 2)))
    null = trusted(mixture([[0], [60]], [1, 1e-3]), rng.normal(60, 1, (4, 500, 1)))
    ratio = bridged_ratio(full, null, 1, rng)
    assert "the null model's posterior has separate modes" in ratio.checks.failure
    assert ratio.grown(4, rng) is None


def test_a_budget_that_ends_while_annealing_is_raised_and_not_a_failure(rng):
    def charged(x):
        budget.spend(len(x))
        return standard(2).log(x)

    full = trusted(Density(charged, standard(2).with_gradient, 2), rng.normal(size=(4, 500, 2)))
    null = trusted(mixture([[0], [60]], [1, 1e-3]), rng.normal(60, 1, (4, 500, 1)))
    with budget.limited(1e9):
        bridged_ratio(full, null, 1, np.random.default_rng(1))
        needed = 1e9 - budget.left()
    # Annealing is the last step, so that is where one unit less runs out.
    with pytest.raises(budget.OutOfBudget, match="the budget ended"), budget.limited(needed - 1):
        bridged_ratio(full, null, 1, np.random.default_rng(1))
