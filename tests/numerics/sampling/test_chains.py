import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from pymc_ndc._numerics.sampling.chains import (
    Checks,
    log_mean,
    nested_rhat,
    normal_scores,
    pareto_k,
    passes_between,
    resample,
    variance_of_sum,
)

from ..densities import assert_close


@pytest.mark.parametrize("chains", [4, 64])
def test_errors_allow_for_autocorrelation(chains):
    draws = signal.lfilter(
        [1], [1, -0.9], np.random.default_rng(0).normal(size=(chains, 128_000 // chains))
    )
    assert variance_of_sum(draws) == pytest.approx(draws.size / 0.1**2, rel=0.35)


def test_nested_rhat_needs_no_long_chains(rng):
    draws = signal.lfilter([1], [1, -0.5], rng.normal(size=(256, 20)))[:, 16:, None]
    assert nested_rhat(draws, 8) < 1.02
    # Superchains that remember their starts: B / W is their variance over the draws'.
    starts = np.linspace(-1, 1, 8)
    expected = np.sqrt(1 + starts.var(ddof=1) * 0.75)
    apart = draws + starts.repeat(32)[:, None, None]
    assert nested_rhat(apart, 8) == pytest.approx(expected, abs=0.04)


def test_joined_checks_keep_the_worst_and_the_first_failure():
    assert Checks(1.2, 1, 10, "a").joined(Checks(1.1, 2, 5, "b")) == Checks(1.2, 3, 15, "a")


def test_normal_scores_ignore_a_monotone_map(rng):
    draws = rng.normal(size=(4, 50, 2))
    np.testing.assert_array_equal(normal_scores(np.exp(5 * draws)), normal_scores(draws))


def test_chains_that_keep_their_state_do_not_pass_between(rng):
    assert passes_between(rng.integers(2, size=(8, 100)))
    assert not passes_between(np.repeat(np.arange(8)[:, None] % 2, 100, axis=1))


def test_a_weighted_log_mean(rng):
    x = rng.normal(size=(4, 2000))
    assert_close(log_mean([700 + x / 2], [x / 2]), 700 + 1 / 2 - 1 / 8, 0.02)


@given(st.integers(0, 1000))
def test_systematic_resampling_is_within_one_of_each_share(seed):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.ones(10))
    counts = np.bincount(resample(np.log(shares), 100, rng), minlength=10)
    assert np.abs(counts - 100 * shares).max() < 1


@pytest.mark.parametrize("k", [0.4, 0.7])
def test_pareto_k_finds_the_shape_of_a_tail(k):
    logs = k * np.random.default_rng(0).exponential(size=4000)
    # The fit has 190 points, and an error of (1 + k) over the root of that.
    assert abs(pareto_k(logs) - k) < 3 * (1 + k) / np.sqrt(190)


def test_one_dominant_weight_is_a_heavy_tail():
    assert pareto_k(np.r_[np.random.default_rng(0).normal(size=4000), 7]) == np.inf


def test_weights_that_are_bounded_or_nearly_equal_have_no_tail_and_undefined_ones_do():
    heavy = np.random.default_rng(0).pareto(1, 4000)
    assert pareto_k(1e-9 * heavy) == pareto_k(np.repeat([0, -np.inf], 50)) == 0
    assert pareto_k(np.full(100, -np.inf)) == pareto_k(np.r_[heavy, np.nan]) == np.inf
