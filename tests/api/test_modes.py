"""Modes that a trace missed are found and weighed, in M1 and in M0."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_ndc as ndc

from ..helpers import (
    QUIET,
    assert_close,
    assert_matches,
    log_quad,
    posterior_trace,
    run,
    sample,
    trace_of,
)
from ..reference import multimodal
from ..reference.multimodal import MULTIMODAL


@pytest.mark.parametrize("name", MULTIMODAL)
def test_from_a_start_in_one_mode(name):
    case = MULTIMODAL[name](seed=1)
    assert_matches(run("beta", case.model, case.start), case.exact())


@pytest.fixture(scope="module")
def stuck():
    """A trace that passes every convergence check, and has one of two modes."""
    case = multimodal.two_frequencies(seed=2)
    options = {"nuts_sampler": "pymc", "init": "adapt_diag", "cores": 1, "draws": 400, "tune": 300}
    trace = sample(case.model, initvals=case.start, **options)
    assert trace["posterior"]["omega"].max() < 3
    return case, trace


def test_a_converged_trace_of_one_mode(stuck):
    case, trace = stuck
    result = ndc.hypothesis("beta", model=case.model, idata=trace, **QUIET)
    assert_matches(result, case.exact())
    assert "2 separate modes" in result.notes[-1]
    assert 0.01 < (result.null_idata["posterior"]["omega"] > 4).mean() < 0.99
    fractional = ndc.criteria(result, ["fractional"], **QUIET).iloc[0]
    assert "separate modes" in fractional["note"]


def test_every_call_weighs_the_modes(stuck):
    case, trace = stuck
    exact, null = case.exact()["log_bf01"], pm.do(case.model, {"beta": 0.0})
    row = ndc.summary(trace, model=case.model, var_names="beta", **QUIET).iloc[0]
    assert_close(row["log_bf01"], row["mcse"], exact)
    null_trace = posterior_trace(null, **case.start)
    compared = ndc.compare(null, case.model, null_idata=null_trace, idata=trace, **QUIET)
    assert_matches(compared, {"log_bf01": exact})
    table = ndc.rank({0: (null, null_trace), 1: (case.model, trace)}, **QUIET)
    assert_close(table["log_bf"][0] - table["log_bf"][1], np.hypot(*table["mcse"]), exact)


def test_the_two_sides_add_up(stuck):
    case, trace = stuck
    sides = [
        ndc.hypothesis("beta", model=case.model, idata=trace, alternative=side, **QUIET)
        for side in ("less", "greater")
    ]
    both = -special.logsumexp([-side.log_bf01 for side in sides], b=0.5)
    assert_close(both, max(side.mcse for side in sides), case.exact()["log_bf01"])


def test_conditional_comparisons_include_both_modes():
    with pm.Model() as model:
        mean = pm.Normal("beta", 0.5, 2) ** 2 + pm.Normal("alpha", 0, 0.01)
        pm.Normal("y", mean, 0.2, observed=[1.5])
    result = run("beta", model, {"beta": 1.2})
    rest = 1.5 - result.idata["posterior"]["alpha"].values[0, 0]
    exact = stats.norm.logpdf(rest, 0, 0.2) - log_quad(
        lambda b: stats.norm.logpdf(rest, b**2, 0.2) + stats.norm.logpdf(b, 0.5, 2), -3, 3
    )
    assert result.conditional["alt"].values[0, 0] == pytest.approx(exact, abs=0.002)


def test_a_shelf_at_the_null_that_the_trace_missed():
    x, noise = np.random.default_rng(1).normal(size=(2, 100))
    y = np.abs(x) + 0.7 * noise
    with pm.Model() as model:
        mu, sigma = pm.Normal("mu", 0, 5), pm.HalfNormal("sigma", 3)
        pm.SkewNormal("y", mu=mu, sigma=sigma, alpha=pm.Normal("skew", 0, 5), observed=y)
    mu, sigma, skew = np.arange(-1.5, 3, 0.04), np.arange(0.4, 2.5, 0.04), np.arange(-40, 200) / 10
    z = (y - mu[:, None, None]) / sigma[:, None]
    shared = -0.5 * (z**2).sum(-1) - 100 * np.log(sigma) - mu[:, None] ** 2 / 50 - sigma**2 / 18
    logs = np.array([shared + special.log_ndtr(k * z).sum(-1) - k**2 / 50 for k in skew])
    shares = special.softmax(logs)
    exact = np.log(shares[40].sum() / 0.1) - stats.norm.logpdf(0, 0, 5)
    rng = np.random.default_rng(0)
    shares[skew < 0.8] = 0
    cells = np.unravel_index(
        rng.choice(logs.size, (4, 1000), p=shares.ravel() / shares.sum()), logs.shape
    )
    draws = {"skew": skew[cells[0]], "mu": mu[cells[1]], "sigma": sigma[cells[2]]}
    result = ndc.hypothesis("skew", model=model, idata=trace_of(draws, {"y": y}), **QUIET)
    assert_matches(result, {"log_bf01": exact})
