"""The evidence after each of the first n rows."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import pymc_ndc as ndc

from ..helpers import QUIET, assert_close, normal_mean, posterior_trace, rough_trace, run, with_z
from .studies import logistic, mixed, normal_log_ndc01

Y = with_z(3, 60)
N = np.arange(1, 61)
MEANS = Y.cumsum() / N
# The posterior of the mean after each row.
SD = (N + 1 / 100) ** -0.5
CENTRE = MEANS * N * SD**2


@cache
def fitted(build, **options):
    model = build(**options)
    return {"model": model, "idata": posterior_trace(model)} | QUIET


def normal():
    return normal_mean(Y)


def assert_all_close(table, column, exact):
    for value, mcse, own in zip(table[column], table["mcse"], exact, strict=True):
        assert_close(value, mcse, own)


def assert_as_hypothesis(row, result):
    for key in ("log_ndc01", "log_bf01", "log_evidence01"):
        assert_close(row[key], np.hypot(row["mcse"], result.mcse), getattr(result, key), 0.06)


def test_a_normal_mean_has_its_closed_form():
    table = ndc.sequential("theta", **fitted(normal))
    assert table.index.name == "n"
    assert table.index.tolist() == N.tolist()
    assert_all_close(table, "log_ndc01", normal_log_ndc01(MEANS, N))
    assert_all_close(table, "log_bf01", normal_log_ndc01(MEANS, N) + np.log(10))
    np.testing.assert_allclose(table["n"], N, rtol=1e-4)
    assert not table["note"].any()
    # From 2,048 points, an end of the interval has an error of 0.06 deviations.
    for column, z in {"mean": 0, "lower": -1.96, "upper": 1.96}.items():
        assert np.all(np.abs(table[column] - CENTRE - z * SD) < 4 * 0.06 * SD)


@pytest.mark.parametrize(("sign", "side"), [(1, "greater"), (-1, "less")])
def test_one_side_is_weighed_in_a_batch(sign, side, monkeypatch):
    monkeypatch.delattr("pymc_ndc._api.row_tests.answer")
    table = ndc.sequential("theta", N[9:], alternative=side, **fitted(normal))
    exact = normal_log_ndc01(MEANS, N) - np.log(2) - special.log_ndtr(sign * CENTRE / SD)
    assert_all_close(table, "log_ndc01", exact[9:])
    assert_all_close(table, "log_bf01", exact[9:] + np.log(10))


def test_a_side_with_less_than_half_of_the_prior():
    model = normal_mean(Y, lambda: pm.Normal("theta", -10, 10))
    options = {"model": model, "idata": posterior_trace(model), "alternative": "greater"}
    table = ndc.sequential("theta", 60, **options, **QUIET)
    posterior, prior = stats.norm(CENTRE[-1] - SD[-1] ** 2 / 10, SD[-1]), stats.norm(-10, 10)
    exact = posterior.logpdf(0) - posterior.logsf(0) - prior.logpdf(0) + prior.logsf(0)
    assert_all_close(table, "log_bf01", [exact])


def test_a_text_is_weighed_in_a_batch_and_estimated_as_written(monkeypatch):
    monkeypatch.delattr("pymc_ndc._api.row_tests.answer")
    table = ndc.sequential("-2 * theta = 0", N[29:], **fitted(normal))
    assert_all_close(table, "log_ndc01", normal_log_ndc01(MEANS, N)[29:])
    assert np.all(np.abs(table["mean"] + 2 * CENTRE[29:]) < 0.2 * SD[29:])


def test_a_skewed_posterior_has_its_own_interval(monkeypatch):
    monkeypatch.delattr("pymc_ndc._api.row_tests.answer")
    counts = np.tile([0, 1, 0, 0, 1], 6)
    with pm.Model() as model:
        pm.Poisson("y", pm.math.exp(pm.Normal("b", 0, 100)), observed=counts)
    table = ndc.sequential("b = -1", [20, 30], model=model, idata=posterior_trace(model), **QUIET)
    exact = stats.loggamma(8, loc=-np.log(20))
    # The skew moves each end by a third of a deviation. In the longer tail the error is 0.08.
    found = table.loc[20, ["lower", "upper"]].to_numpy(float)
    np.testing.assert_allclose(found, exact.interval(0.95), atol=3 * 0.08 * exact.std())


def test_each_point_of_a_logistic_model_is_the_test_on_those_rows():
    table = ndc.sequential("b", [8, *range(30, 201, 10)], **fitted(logistic))
    for rows in (8, 30, 110, 170):
        assert_as_hypothesis(table.loc[rows], run("b", logistic(rows), trace=rough_trace))


def test_groups_that_are_yet_to_come_do_not_count():
    table = ndc.sequential("c", [60, 120], **fitted(mixed, in_turn=True))
    for rows in table.index:
        assert_as_hypothesis(table.loc[rows], run("c", mixed(rows, in_turn=True)))


def test_early_points_with_no_answer_say_why():
    treated = np.r_[np.zeros(4), np.arange(36) % 2]
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * treated
        pm.Normal("y", mean, 1, observed=Y[:40])
    table = ndc.sequential("b", model=model, idata=posterior_trace(model), **QUIET)
    assert table["log_evidence01"].isna().tolist() == [True] * 5 + [False] * 35
    assert "fewer observations" in table.loc[1, "note"]
    assert "cannot identify" in table.loc[5, "note"]
    assert "no answer yet" in [t.get_text() for t in ndc.plot_sequential(table[:9]).texts]
    with pytest.raises(ndc.Refused, match="nothing to draw"):
        ndc.plot_sequential(table[:3])
    plt.close("all")


def test_bambi():
    bmb = pytest.importorskip("bambi")
    x = np.random.default_rng(1).normal(size=60)
    # Its default priors and its centring are made from the data, and would differ with the rows.
    priors = {k: bmb.Prior("Normal", mu=0, sigma=10) for k in ("Intercept", "x")}
    priors["sigma"] = bmb.Prior("HalfNormal", sigma=3)
    data, fits = pd.DataFrame({"x": x, "y": Y + 0.3 * x}), []
    for rows in (60, 35):
        model = bmb.Model("y ~ x", data[:rows], priors=priors, center_predictors=False)
        model.build()
        fits.append({"model": model, "idata": posterior_trace(model.backend.model)} | QUIET)
    assert_as_hypothesis(ndc.sequential("x", 35, **fits[0]).loc[35], ndc.hypothesis("x", **fits[1]))


def test_workers_give_the_same_table():
    options = {"at": [1, 20, 30, 60]} | fitted(normal)
    with ThreadPoolExecutor(2) as pool:
        table = ndc.sequential("theta = 0", executor=pool, **options)
    pd.testing.assert_frame_equal(table, ndc.sequential("theta = 0", **options))


@pytest.mark.parametrize(
    ("at", "message"), [(61, "60 rows"), ([0, 5], "from 1"), ([], "from 1"), (2.5, "whole")]
)
def test_bad_points(at, message):
    with pytest.raises(ndc.Refused, match=message):
        ndc.sequential("theta", at, **fitted(normal))


def test_the_plot_draws_evidence_for_m1_upwards_and_keeps_text():
    table = ndc.sequential("theta", [10, 60], **fitted(normal))
    table.attrs["alt"] = r"$\nothing$"
    ax = ndc.plot_sequential(table, threshold=10)
    ax.figure.canvas.draw()
    [line] = [line for line in ax.lines if list(line.get_xdata()) == [10, 60]]
    np.testing.assert_allclose(line.get_ydata(), -2 * table["log_evidence01"])
    assert "M0: theta = 0" in ax.get_title()
    plt.close("all")
