"""How often a study would reach a verdict."""

from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import optimize, stats

import pymc_ndc as ndc
from pymc_ndc._report.text import COLOURS

from ..helpers import QUIET, normal_mean, posterior_trace, with_z
from .studies import linear, mixed, normal_log_ndc01

SHARES = ["for_alt", "for_null", "undecided"]
X, Y = np.random.default_rng(0).normal(size=(2, 40))
COUNTS = np.random.default_rng(0).poisson(4, 40)


def exact_shares(mean, n, threshold):
    """`mean` is the distribution of a study's mean."""

    def within(log):
        if normal_log_ndc01(0, n) < log:
            return 0
        edge = optimize.brentq(lambda x: normal_log_ndc01(x, n) - log, 0, 10)
        return mean.cdf(edge) - mean.cdf(-edge)

    for_alt, for_null = 1 - within(-np.log(threshold)), within(np.log(threshold))
    return np.array([for_alt, for_null, 1 - for_alt - for_null])


def assert_shares(row, exact, count):
    errors = np.sqrt(exact * (1 - exact) / count)
    assert np.all(np.abs(row[SHARES].to_numpy(float) - exact) <= 3.5 * errors + 1e-12)
    assert row["mcse"] == pytest.approx(errors.max(), rel=0.3)


def test_a_normal_mean_has_its_closed_form():
    options = {"model": normal_mean(np.zeros(5)), "threshold": 5, "simulations": 500}
    table = ndc.plan("theta", {"theta": 0.25}, [100, 20], **options, **QUIET)
    assert table.index.tolist() == [20, 100]
    for n, row in table.iterrows():
        assert_shares(row, exact_shares(stats.norm(0.25, n**-0.5), n, 5), 500)
    ax = ndc.plot_plan(table)
    ax.figure.canvas.draw()
    assert ax.containers[0][0].get_color() == COLOURS["M1"]
    assert ax.get_title() == "If theta = 0.25"
    assert "5 to 1 or more for M1: theta ≠ 0" in [t.get_text() for t in ax.get_legend().texts]
    plt.close("all")


def test_each_study_takes_what_is_not_stated_from_its_own_draw():
    model = normal_mean(with_z(0, 4))
    options = {"model": model, "idata": posterior_trace(model), "simulations": 300}
    row = ndc.plan("theta = 0", {}, 150, **options, **QUIET).loc[150]
    assert_shares(row, exact_shares(stats.norm(0, np.sqrt(1 / 4.01 + 1 / 150)), 150, 10), 300)
    assert row["note"] == "From the trace: theta."


def test_predictors_are_resampled_with_their_rows():
    x = np.r_[np.zeros(9), 3]
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b", 0, 100) * x, 1, observed=np.zeros(10))
    options = {"model": model, "basis": "bayes_factor", "simulations": 300}
    row = ndc.plan("b", {"b": 0.4}, 100, **options, **QUIET).loc[100]
    rng = np.random.default_rng(0)
    squares = 9 * np.maximum(rng.binomial(100, 0.1, 100_000), 1)
    logs = normal_log_ndc01(rng.normal(0.4, squares**-0.5), squares, 100) + np.log(100)
    exact = [logs <= -np.log(10), logs >= np.log(10), np.abs(logs) < np.log(10)]
    assert_shares(row, np.mean(exact, axis=1), 300)


def test_a_bambi_intercept_is_stated_as_its_trace_shows_it():
    bmb = pytest.importorskip("bambi")
    model = bmb.Model("y ~ x", pd.DataFrame({"x": X + 10, "y": COUNTS}), family="poisson")
    # The mean count is about 3. If it were exp(-4), the slope could not be seen.
    options = {"model": model, "simulations": 20}
    table = ndc.plan("x", {"Intercept": -4, "x": 0.5}, 100, **options, **QUIET)
    assert table.loc[100, "for_alt"] == 1


def test_workers_give_the_same_table():
    options = {"model": normal_mean(np.zeros(5)), "simulations": 60} | QUIET
    with ThreadPoolExecutor(2) as pool:
        table = ndc.plan("theta", {"theta": 0.4}, 50, executor=pool, **options)
    pd.testing.assert_frame_equal(table, ndc.plan("theta", {"theta": 0.4}, 50, **options))


def test_a_size_at_which_most_studies_identify_nothing():
    with pm.Model() as model:
        mean = pm.Normal("b", 0, 10) * (np.arange(100) == 0)
        pm.Normal("y", mean, 1, observed=np.zeros(100))
    with pytest.raises(ndc.Refused, match="n=3 have no answer"):
        ndc.plan("b", {"b": 1}, 3, model=model, simulations=4, **QUIET)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"truth": {"d": 1}}, "does not have"),
        ({"truth": {"b + c": 1}}, "not a free variable"),
        ({"truth": {"b": [1, 2]}}, "shape"),
        ({"truth": {"b": np.inf}}, "finite"),
        ({"truth": {"sigma": -1}}, "rules out"),
        ({"truth": 0.5}, "must be a dict"),
        ({"n": 3}, "too few rows to identify the model's 4 parameters"),
        ({"n": 10.5}, "whole"),
        ({"threshold": 0.1}, "above 1"),
        ({"simulations": 0}, "positive"),
    ],
)
def test_bad_arguments_are_refused_before_sampling(arguments, message, monkeypatch):
    monkeypatch.delattr("pymc_ndc._pymc.traces.sample")
    with pytest.raises(ndc.Refused, match=message):
        ndc.plan("b", **{"truth": {"b": 1}, "n": 50} | arguments, model=linear())


def _gp(b):
    process = pm.gp.Latent(cov_func=pm.gp.cov.ExpQuad(1, 1.0)).prior("f", X[:, None])
    pm.Normal("y", b + process, 1, observed=Y)


def _walk(b):
    walk = pm.GaussianRandomWalk("w", init_dist=pm.Normal.dist(), shape=20)
    pm.Normal("y", b + walk[np.arange(40) // 2], 1, observed=Y)


def _censored(b):
    upper = np.where(Y > 0.5, Y, np.inf)
    pm.Censored("y", pm.Normal.dist(b * X, 1), lower=None, upper=upper, observed=Y)


@pytest.mark.parametrize(
    ("likelihood", "message"),
    [
        (lambda b: pm.Normal("y", b * Y[:-1], 1, observed=Y[1:]), "earlier value of 'y'"),
        (
            lambda b: pm.Poisson("y", np.exp(b * np.log1p(COUNTS[:-2])), observed=COUNTS[2:]),
            "earlier value of 'y'",
        ),
        (lambda b: pm.Normal("y", (b * X).cumsum(), 1, observed=Y), "ties them to their places"),
        (_gp, "not exchangeable"),
        (_walk, "not exchangeable"),
        (_censored, "values of 'y' themselves"),
        (
            lambda b: pm.Binomial("y", 90, logit_p=b + pm.Normal("a") * X[:2], observed=[4, 5]),
            "are totals",
        ),
        (
            lambda b: pm.CustomDist("y", b, logp=lambda y, b: -((y - b) ** 2), observed=Y),
            "cannot be simulated",
        ),
    ],
)
def test_models_that_cannot_be_planned(likelihood, message):
    with pm.Model():
        likelihood(pm.Normal("b"))
        with pytest.raises(ndc.Refused, match=message):
            ndc.plan("b", {"b": 0.1}, 100)


def test_group_effects_are_not_resampled():
    with pytest.raises(ndc.Refused, match=r"not exchangeable.*'z'"):
        ndc.plan("b", {"b": 0.1}, 100, model=mixed())
