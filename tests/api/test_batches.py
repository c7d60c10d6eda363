"""Tests that are weighed in one batch, against exact values and against single tests."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import pymc_ndc as ndc

from ..helpers import QUIET, assert_close, formula_2, posterior_trace, swappable, with_z
from ..reference import exact

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 5)) + 0.6 * RNG.normal(size=(120, 1))
SIGNAL, NOISE = X @ [0.6, 0.3, 0, 0, -0.2], RNG.normal(size=120)
GROUP = np.arange(120) % 10
PRIORS = {"sd": 20, "nuisance_sd": 20, "sigma_sd": 5}


@pytest.fixture
def only_batches(monkeypatch):
    def fail(*_):
        pytest.fail("a test was left to the full estimator")

    for name in ("tables.answer", "submodels.run_test", "for_each.Resampler.__init__"):
        monkeypatch.setattr(f"pymc_ndc._api.{name}", fail)


def linear(y, x=X):
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 20) + pm.Data("x", x) @ pm.Normal("beta", 0, 20, shape=x.shape[1])
        pm.Normal("y", mean, pm.HalfNormal("s", 5), observed=pm.Data("values", y))
    return model


def with_intercept(x):
    return np.c_[np.ones(len(x)), x]


def assert_row(row, known):
    for key in known.keys() & {"log_bf01", "log_ndc01"}:
        assert_close(row[key], row["mcse"], known[key])


@pytest.mark.parametrize("size", [5, 40])
def test_each_row_of_a_summary_is_exact(size, only_batches):
    """Five coefficients are weighed by a normal's draws, and forty by the trace."""
    x = np.c_[X, np.random.default_rng(1).normal(size=(120, size - 5))]
    model = linear(y := SIGNAL + 4 * x[:, 2] + NOISE, x)
    table = ndc.summary(posterior_trace(model), model=model, var_names="beta", **QUIET)
    for i in range(5):
        others = with_intercept(np.delete(x, i, axis=1))
        assert_row(table.iloc[i], exact.gaussian(y, x[:, [i]], others, **PRIORS))
    np.testing.assert_allclose(table["n"], 120, rtol=0.01)


def test_every_logistic_sub_model_is_exact(only_batches):
    x, y = X[:, :3], 1 * (SIGNAL + 1.6 * NOISE > 0)
    with pm.Model() as model:
        logit = pm.Normal("a", 0, 10) + x @ pm.Normal("beta", 0, 10, shape=3)
        pm.Bernoulli("y", logit_p=logit, observed=y)
    found = ndc.select("beta", model=model, idata=posterior_trace(model), **QUIET)
    models, logs = found.models.iloc[:, :3].to_numpy(), np.zeros(8)
    for i in np.flatnonzero(~models.all(axis=1)):
        design = x[:, ~models[i]], with_intercept(x[:, models[i]])
        logs[i] = exact.glm(y, *design, family="bernoulli", sd=10, nuisance_sd=10)["log_ndc01"]
        assert_close(*found.models.loc[i, ["log_evidence", "mcse"]], logs[i], most=0.2)
    shares = special.softmax(logs - np.log(special.comb(3, models.sum(axis=1))))
    np.testing.assert_allclose(found.inclusion["prob"], shares @ models, atol=0.005)


def test_a_search_of_sixteen_terms_matches_their_enumeration(only_batches):
    """With a known variance, each sub-model's Bayes factor is a ratio of normal densities."""
    x = np.c_[X, np.random.default_rng(1).normal(size=(120, 11))]
    x[:, 5] = x[:, 0] + 0.2 * x[:, 5]
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Normal("beta", 0, 0.5, shape=16), 1, observed=(y := SIGNAL + NOISE))
    models = np.array(list(product([True, False], repeat=16)))
    precisions = x.T @ x * (models[:, :, None] & models[:, None]) + 4 * np.eye(16)
    pulls = x.T @ y * models
    means = np.linalg.solve(precisions, pulls[..., None])[..., 0]
    logs = (np.vecdot(pulls, means) - np.linalg.slogdet(precisions)[1]) / 2
    shares = special.softmax(logs - np.log(special.comb(16, models.sum(axis=1))))
    found = ndc.select("beta", model=model, idata=posterior_trace(model), **QUIET)
    assert (found.enumerated, found.basis) == (False, "bayes_factor")
    np.testing.assert_allclose(found.inclusion["prob"], shares @ models, atol=0.01)
    np.testing.assert_allclose(found.inclusion["mean"], shares @ means, atol=0.01)


def _beta(sd=10):
    return pm.Normal("beta", 0, sd, shape=5)


def _normal(mean, sd=None):
    sd = pm.HalfNormal("s", 3) if sd is None else sd
    pm.Normal("y", pm.Normal("a", 0, 10) + mean, sd, observed=SIGNAL + NOISE)


def _two_outcomes():
    _normal(X[:, :3] @ (beta := _beta())[:3])
    counts = np.random.default_rng(1).poisson(1, 60)
    pm.Poisson("counts", pm.math.exp(X[:60, 2:] @ beta[2:]), observed=counts)


FORMS = {
    "group effects": lambda: _normal(
        X @ _beta() + (pm.HalfNormal("spread", 0.5) * pm.Normal("z", shape=10))[GROUP]
    ),
    "skewed": lambda: pm.Poisson(
        "y",
        pm.math.exp(pm.Normal("a", 0, 10) + X @ _beta()),
        observed=np.random.default_rng(1).poisson(np.exp(SIGNAL - 1.5)),
    ),
    "probit": lambda: pm.Bernoulli("y", pm.math.invprobit(X @ _beta()), observed=SIGNAL > NOISE),
    "narrow priors": lambda: _normal(X @ pm.Normal("beta", [0, 0.1, 0, 0, 0], [9, 0.2, 9, 1, 0.1])),
    "flat priors": lambda: _normal(X @ pm.Flat("beta", shape=5)),
    "prior scaled by the noise": lambda: _normal(X @ _beta(5 * (s := pm.HalfNormal("s", 3))), s),
    "correlated prior": lambda: _normal(X @ pm.MvNormal("beta", np.zeros(5), np.eye(5) + 2)),
    "two outcomes": _two_outcomes,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_row_is_the_single_test(form, monkeypatch):
    with pm.Model() as model:
        FORMS[form]()
    options, left = {"model": model, "idata": posterior_trace(model)} | QUIET, []

    def refuse(fit, request, *_):
        left.append(request.parts[0].labels[0])
        raise ndc.Refused("left")

    monkeypatch.setattr("pymc_ndc._api.tables.answer", refuse)
    table = ndc.summary(var_names="beta", **options)
    first, *_, last = table.index.difference(left)
    for label in (first, last):
        row, result = table.loc[label], ndc.hypothesis(label, **options)
        assert (row["basis"], row["note"]) == (result.basis, " ".join(result.notes))
        keys = ["log_ndc01", "log_bf01", "log_evidence01"]
        expected, error = [getattr(result, key) for key in keys], np.hypot(row["mcse"], result.mcse)
        np.testing.assert_allclose(row[keys].astype(float), expected, atol=4 * error)
        np.testing.assert_allclose([row["tau"], row["n"]], [result.tau, result.n], rtol=0.05)


def test_a_duplicated_predictor_is_refused_and_the_other_rows_stand():
    model = linear(SIGNAL + NOISE, np.c_[X, X[:, 4]])
    table = ndc.summary(posterior_trace(model), model=model, var_names="beta", **QUIET)
    assert table["reliable"].tolist() == [True] * 4 + [False] * 2
    assert "cannot identify" in table["note"].iloc[-1]


def test_separation_moves_only_its_own_verdict():
    y, x = SIGNAL + NOISE, X.copy()
    x[:, 4] = y > 1.5
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("a", 0, 10) + x @ _beta(30), observed=y > 0)
    table = ndc.summary(posterior_trace(model), model=model, var_names="beta", **QUIET)
    assert table["basis"].tolist() == ["ndc"] * 4 + ["unit_information"]


def test_data_sets_of_other_predictors_and_lengths_are_exact(only_batches):
    rng, datasets = np.random.default_rng(1), []
    for n, effect, scale in [(60, 0, 1), (60, 2, 0.01), (60, 0.3, 3), (90, 0.3, 1)]:
        x = rng.normal(size=(n, 2))
        datasets.append({"x": x, "values": scale * (3 + effect * x[:, 1] + rng.normal(size=n))})
    table = ndc.for_each(datasets, "beta[1]", model=linear(NOISE, X[:, :2]), **QUIET)
    for (_, row), data in zip(table.iterrows(), datasets):
        x, y = data.values()
        assert_row(row, exact.gaussian(y, x[:, 1:], with_intercept(x[:, 0]), **PRIORS))
    np.testing.assert_allclose(table["n"], [60, 60, 60, 90], rtol=0.01)


def test_each_data_set_has_its_own_indices_and_trials(only_batches):
    with pm.Model() as model:
        logit = pm.Normal("mu", 0, 10, shape=2)[pm.Data("arm", [0, 1])]
        pm.Binomial("y", pm.Data("n", [9, 9]), logit_p=logit, observed=pm.Data("k", [4, 4]))
    datasets = [
        {"arm": [0, 1], "n": [100, 100], "k": [50, 65]},
        {"arm": [1, 0], "n": [80, 400], "k": [30, 200]},
    ]
    table = ndc.for_each(datasets, "mu[1]", model=model, **QUIET)
    for i, (n, k) in enumerate([(100, 65), (80, 30)]):
        grid = np.linspace(-3, 3, 6001)
        logs = stats.binom.logpmf(k, n, special.expit(grid))
        whole = special.logsumexp(logs + stats.norm.logpdf(grid, 0, 10), b=1e-3)
        assert_row(table.iloc[i], {"log_bf01": logs[3000] - whole})
    np.testing.assert_allclose(table["n"], [200, 480], rtol=0.01)


def test_data_that_change_the_prior_are_not_taken_for_the_first_ones():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", 0, pm.Data("width", 10.0)), 1, observed=with_z(2))
    table = ndc.for_each([{"width": 10.0}, {"width": 1000.0}], "theta", model=model, **QUIET)
    for i, width in enumerate([10, 1000]):
        assert_row(table.iloc[i], {"log_bf01": formula_2(2, width)})


def test_a_data_set_with_a_second_mode_is_not_answered_from_its_first():
    """Its mean conflicts with the intercept's prior, and the pilot's does not."""
    x, noise = (with_z(0, 40)[order] for order in (slice(None), np.roll(np.arange(40), 7)))
    with pm.Model() as model:
        mean = pm.Normal("alpha", 0, 1) + pm.Normal("beta", 0, 10) * x
        pm.Normal("y", mean, pm.HalfNormal("sigma", 10), observed=pm.Data("values", noise))
    values = [0.3 * x + 0.4 * noise + shift for shift in (0, 15, 15.5, 16, 16.5, 17)]
    table = ndc.for_each([{"values": y} for y in values], "beta", model=model, **QUIET)
    sigma = np.arange(0.1, 40, 0.02)

    def marginal(y, sd):
        covariance = sigma[:, None, None] ** 2 * np.eye(40) + 1 + sd**2 * np.outer(x, x)
        squares = np.linalg.solve(covariance, y) @ y + sigma**2 / 100
        return special.logsumexp(-(squares + np.linalg.slogdet(covariance)[1]) / 2)

    for i, y in enumerate(values):
        assert_row(table.iloc[i], {"log_bf01": marginal(y, 0) - marginal(y, 10)})


def test_workers_give_the_same_batches(only_batches, monkeypatch):
    monkeypatch.setattr("pymc_ndc._api.batched.TASK_SIZES", (2, 8))
    monkeypatch.setattr("pymc_ndc._api.data_sets.TASK_SIZE", 2)
    model, datasets = linear(SIGNAL + NOISE), [{"values": with_z(z)} for z in range(5)]
    trace = posterior_trace(model)

    def everything(executor):
        options = QUIET | {"executor": executor}
        yield ndc.summary(trace, model=model, var_names="beta", **options)
        yield ndc.select("beta", model=model, idata=trace, **options).models
        yield ndc.for_each(datasets, "theta", model=swappable(), **options)

    with ThreadPoolExecutor(2) as pool:
        for mine, theirs in zip(everything(None), everything(pool)):
            pd.testing.assert_frame_equal(mine, theirs, rtol=1e-9)


def test_noisy_information_does_not_bias_a_table():
    """The information on the slopes of a log standard deviation is 2 X'X, whatever the data."""
    x, y = X[:, :3], SIGNAL + np.exp(0.2 * X[:, 0]) * NOISE
    with pm.Model() as model:
        design = with_intercept(x)
        mean, log_sd = (design @ pm.Normal(name, 0, 10, shape=4) for name in "bg")
        pm.Normal("y", mean, pm.math.exp(log_sd), observed=y)
    table = ndc.summary(posterior_trace(model), model=model, var_names=["g", "b"], **QUIET)[:4]
    unit = 1 / np.diag(np.linalg.inv(2 * design.T @ design)) / len(y)
    errors = table["log_bf01"] - table["log_ndc01"] - np.log(10 * np.sqrt(unit))
    assert np.all(np.abs(errors) < 3 * table["mcse"])


def test_a_wide_declared_prior_is_calibrated_and_every_stated_error_holds(only_batches):
    x, y = np.c_[X, np.random.default_rng(1).normal(size=(120, 5))], SIGNAL + NOISE
    with pm.Model() as model:
        pm.Normal("y", x @ ndc.UnitInformation("b", x.T @ x / 120, tau=30), 1, observed=y)
    found = ndc.select("b", model=model, idata=posterior_trace(model), **QUIET)
    assert found.basis == "ndc"

    def log(kept):
        fit = y @ x[:, kept] @ np.linalg.lstsq(x[:, kept], y)[0]
        g = 120 * 30**2
        return (fit * g / (1 + g) - kept.sum() * np.log((1 + g) / 30**2)) / 2

    exact = [log(kept) - log(kept | True) for kept in found.models.iloc[:, :10].to_numpy()]
    assert np.all(np.abs(found.models["log_evidence"] - exact) <= 4 * found.models["mcse"] + 1e-9)


def test_a_row_of_a_batch_names_another_prior_that_moves_its_verdict():
    """The last column is far from zero, so a tight intercept leaves it a share of the mean."""
    x = X + np.array([0, 0, 0, 0, 4])
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 0.3) + x @ pm.Normal("beta", 0, 20, shape=5)
        pm.Normal("y", mean, 1, observed=0.8 + X[:, 0] + NOISE)
    given = {"model": model, "idata": posterior_trace(model), **QUIET}
    notes = ndc.summary(var_names="beta", **given)["note"]
    assert "depends on the prior of 'a'" in notes["beta[4]"]
    assert not notes["beta[0]"]
