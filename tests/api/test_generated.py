"""A few of the generated models. benchmarks/ runs a thousand, from real traces."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ..helpers import (
    assert_agree,
    assert_matches,
    posterior_trace,
    rough_trace,
    run,
)
from ..reference.generated import REWRITES, generate
from ..reference.quadrature import log_integral


def result(case, rewrite="none", trace=rough_trace):
    return run("b", case.model(rewrite), {"b": case.null}, trace=trace, null=case.null)


@pytest.mark.parametrize("seed", [2, 12, 16, 19, 94, 113, 217, 10427, 10911, 20441])
def test_against_quadrature(seed):
    case = generate(seed)
    assert_matches(result(case, trace=posterior_trace), case.exact())


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 21, 63, 104, 189])
def test_models_that_chains_cannot_sample(seed):
    case = generate(seed)
    assert_matches(result(case), case.exact())


def test_a_calibration_with_no_mean_in_reach_gives_no_ndc():
    """One Bernoulli row and a vague intercept: E[1 / c] is about exp(700)."""
    case = generate(20108)
    found = result(case, trace=posterior_trace)
    assert_matches(found, {"log_bf01": case.exact()["log_bf01"]})
    assert np.isnan(found.log_ndc01)


@pytest.mark.slow
@given(st.integers(0, 200), st.sampled_from(REWRITES[1:]))
def test_a_harmless_rewrite_changes_nothing(seed, rewrite):
    plain, rewritten = (result(generate(seed), how) for how in ("none", rewrite))
    assert_agree(plain, rewritten, "log_bf01")
    assert_agree(plain, rewritten, "log_evidence01")


def test_an_unbounded_effects_verdict_ignores_how_its_prior_is_written():
    plain, kernel = (result(generate(0), how, posterior_trace) for how in ("none", "kernel"))
    assert_agree(plain, kernel, "log_evidence01")


def test_the_quadrature_finds_a_narrow_ridge_far_from_its_grid():
    def log_density(a, b):
        return stats.cauchy.logpdf(a, 40, 3) + stats.norm.logpdf(b, a / 100, 0.01)

    grid = np.sinh(np.linspace(-16, 16, 25))
    assert log_integral(log_density, [grid, grid]).item() == pytest.approx(0, abs=0.003)
