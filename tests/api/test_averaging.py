"""Inclusion Bayes factors and model-averaged draws, against exact enumeration."""

import pickle
from functools import cache
from itertools import product

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_ndc as ndc

from ..helpers import QUIET, assert_close, posterior_trace, rough_trace

RNG = np.random.default_rng(5)
X = RNG.normal(size=(30, 3)) + 0.5 * RNG.normal(size=(30, 1))
Y = X @ [2.5, 0.35, 0] + RNG.normal(size=30)
MODELS = np.array(list(product([True, False], repeat=3)))
SIGMAS = np.geomspace(0.3, 12, 400)
NAMES = ["beta[a]", "beta[b]", "beta[ab]"]


@cache
def fitted():
    with pm.Model(coords={"k": ["a", "b", "ab"]}) as model:
        beta = pm.Normal("beta", 0, 2, dims="k")
        pm.Deterministic("total", beta.sum())
        pm.Normal("y", X @ beta, pm.HalfNormal("sigma", 3), observed=Y)
    trace = posterior_trace(model)
    trace.posterior["total"] = trace.posterior["beta"].sum("beta_dim_0")
    return {"model": model, "idata": trace, "basis": "bayes_factor", **QUIET}


@cache
def conjugate():
    """By sub-model and σ: the log of the joint density, and each slope's mean and deviation."""
    logs, means, sds = np.zeros((8, 400)), np.zeros((8, 400, 3)), np.zeros((8, 400, 3))
    for i, kept in enumerate(MODELS):
        x, variances = X * kept, SIGMAS[:, None, None] ** 2
        covariance = np.linalg.inv(x.T @ x / variances + np.eye(3) / 4)
        pull = x.T @ Y / variances[:, 0]
        means[i] = (covariance @ pull[..., None])[..., 0]
        sds[i] = np.sqrt(np.linalg.diagonal(covariance)) * kept
        logs[i] = (np.vecdot(pull, means[i]) + np.linalg.slogdet(covariance)[1]) / 2
    logs += stats.norm.logpdf(Y[:, None], 0, SIGMAS).sum(axis=0)
    return logs + stats.halfnorm.logpdf(SIGMAS, scale=3) + np.log(SIGMAS), means, sds


def log_odds(logs):
    return np.array([special.logsumexp(logs[on]) - special.logsumexp(logs[~on]) for on in MODELS.T])


@pytest.mark.parametrize("needs", [None, {"beta[ab]": ["beta[a]", "beta[b]"]}])
def test_inclusion_bayes_factors_with_a_bernoulli_prior(needs):
    priors = stats.bernoulli.logpmf(MODELS, 0.2).sum(axis=1)
    if needs:
        priors[MODELS[:, 2] & ~MODELS.all(axis=1)] = -np.inf
    found = ndc.select("beta", model_prior=0.2, needs=needs, **fitted())
    assert "each term is in with probability 0.2" in repr(found)
    np.testing.assert_allclose(found.inclusion["prior_prob"], special.softmax(priors) @ MODELS)
    exact = log_odds(priors + special.logsumexp(conjugate()[0], axis=1)) - log_odds(priors)
    assert exact[0] > 20  # so that its probability rounds to 1
    for name, value in zip(NAMES, exact):
        assert_close(*found.inclusion.loc[name, ["log_evidence10", "evidence_mcse"]], value)


@pytest.mark.parametrize("batched", [True, False])
def test_averaged_draws_have_the_exact_means_and_intervals(batched, monkeypatch):
    if not batched:
        monkeypatch.setattr("pymc_ndc._api.batched.can_batch", lambda _: False)
    posterior = ndc.select("beta", model_prior="uniform", **fitted()).idata.posterior
    (logs, means, sds), draws = conjugate(), posterior["beta"].values.reshape(-1, 3)
    weights, effective = special.softmax(logs), len(draws) / 2
    errors = draws.std(axis=0) / np.sqrt(effective)
    assert np.all(np.abs(draws.mean(axis=0) - np.tensordot(weights, means)) < 4 * errors)
    np.testing.assert_allclose((draws != 0).mean(axis=0), weights.sum(axis=1) @ MODELS, atol=0.005)
    for share, (j, column) in product([0.025, 0.975], enumerate(draws.T)):
        end = np.quantile(column, share)
        below = np.sum(weights * special.ndtr((end - means[..., j]) / (sds[..., j] + 1e-12)))
        ties = np.mean(column == end)
        assert abs(below - share) < 4 * np.sqrt(share * (1 - share) / effective) + ties
    sigma = posterior["sigma"].values
    assert abs(sigma.mean() - weights.sum(axis=0) @ SIGMAS) < 4 * sigma.std() / np.sqrt(effective)
    np.testing.assert_allclose(posterior["total"], posterior["beta"].sum("k"), atol=1e-12)


def test_other_tools_take_the_draws_and_a_pickle_keeps_them():
    found = ndc.select("beta", **fitted())
    again = pickle.loads(pickle.dumps(found))
    assert again.idata.posterior["beta"].equals(found.idata.posterior["beta"])
    assert az.summary(found.idata, var_names="beta").index.tolist() == NAMES
    predicted = pm.sample_posterior_predictive(found.idata, fitted()["model"], **QUIET)
    means = predicted.posterior_predictive["y"].mean(["chain", "draw"])
    np.testing.assert_allclose(means, X @ found.coefficients["mean"], atol=0.08)


def test_the_full_model_is_averaged_over_modes_that_its_trace_missed():
    with pm.Model() as model:
        mean = X[:, 0] * pm.Normal("beta", 0, 2) + pm.Normal("root", 0, 2) ** 2
        pm.Normal("y", mean, 1, observed=Y + 4)
    trace = rough_trace(model, root=2, beta=2.5)
    root = ndc.select("beta", model=model, idata=trace, **QUIET).idata.posterior["root"]
    assert float((root > 0).mean()) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model_prior": 1}, "above 0 and below 1"),
        ({"model_prior": np.nan}, "above 0 and below 1"),
        ({"needs": ["beta[a]"]}, "needs must map"),
        ({"needs": {"beta[a]": "beta[c]"}}, r"'beta\[c\]', which is not one of the terms"),
        ({"needs": {"beta[a]": "beta[b]", "beta[b]": "beta[a]"}}, "need each other"),
    ],
)
def test_bad_priors_and_needs_are_refused(arguments, message):
    with pytest.raises(ndc.Refused, match=message):
        ndc.select("beta", **arguments, **fitted())
