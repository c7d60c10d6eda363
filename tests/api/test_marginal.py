"""Marginal likelihoods, and models ranked by them."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_ndc as ndc
from pymc_ndc._numerics.sampling import hmc

from ..helpers import (
    QUIET,
    SLEEP,
    assert_close,
    formula_2,
    normal_mean,
    posterior_trace,
    with_z,
)


def test_the_marginal_likelihood_of_many_skewed_effects():
    rng = np.random.default_rng(3)
    y = rng.poisson(rng.gamma(3, 1, 600))
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 3, 1, shape=600), observed=y)
    found = ndc.marginal_likelihood(model=model, nuts_sampler="nutpie", mcse=None, **QUIET)
    assert found.diagnostics["overlap"] > 0.5
    assert_close(found.log_value, found.mcse, stats.nbinom.logpmf(y, 3, 0.5).sum(), 0.08)


def test_binomial_marginal_likelihood():
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=2)
    found = ndc.marginal_likelihood(posterior_trace(model), model=model, **QUIET)
    assert_close(found.log_value, found.mcse, -np.log(11))


def test_marginal_likelihood_refusals():
    with pytest.raises(ValueError, match="'theta' has an improper prior"):
        ndc.marginal_likelihood(model=normal_mean(with_z(0), lambda: pm.Flat("theta")))
    model = normal_mean(
        with_z(0), lambda: pm.Normal("a", pm.Normal("b"), transform=pm.distributions.transforms.log)
    )
    with pytest.raises(ValueError, match=r"normalise the prior of 'a'"):
        ndc.marginal_likelihood(posterior_trace(model, a=1), model=model)


def test_rank():
    y = with_z(2)
    models = {
        "zero": normal_mean(y, lambda: 0),
        "wide": normal_mean(y),
        "unit": normal_mean(y, lambda: pm.Normal("m")),
    }
    pairs = {k: (m, posterior_trace(m)) if m.free_RVs else m for k, m in models.items()}
    table = ndc.rank(pairs, prior_probs={"zero": 1, "wide": 2, "unit": 1}, **QUIET).loc[
        list(models)
    ]
    logs = np.array([0, -formula_2(2, 10), -formula_2(2, 1)])
    np.testing.assert_allclose(table["prob"], special.softmax(logs + np.log([1, 2, 1])), atol=0.002)
    deviance = -2 * stats.norm.logpdf(y).sum()
    np.testing.assert_allclose(
        table["bic"], deviance + np.array([0, 1, 1]) * (np.log(100) - 4), atol=1e-4
    )
    assert "depend on the priors' widths" in repr(table)
    with pytest.raises(ValueError, match="different observed data"):
        ndc.rank({"a": models["wide"], "b": normal_mean(y[1:])})


def test_a_smaller_error_comes_from_the_reference_before_any_new_chain(monkeypatch):
    rng = np.random.default_rng(3)
    y = rng.poisson(rng.gamma(3, 1, 600))
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 3, 1, shape=600), observed=y)
    trace = posterior_trace(model)
    monkeypatch.delattr(hmc, "draw")
    found = ndc.marginal_likelihood(trace, model=model, **QUIET)
    assert_close(found.log_value, found.mcse, stats.nbinom.logpmf(y, 3, 0.5).sum(), 0.01)


def test_rank_with_jeffreys_priors_gives_the_published_bayes_factor():
    """ttestBF(x = sleep differences) in R's BayesFactor is 17.25888."""
    models = dict(zip(("null", "effect"), ndc.models.t_test(SLEEP)))
    table = ndc.rank({k: (m, posterior_trace(m)) for k, m in models.items()}, **QUIET)
    assert_close(-table.loc["null", "log_bf"], np.hypot(*table["mcse"]), np.log(17.25888))
    assert table["log_marginal_likelihood"].isna().all()
    assert table["note"].str.contains("share an improper prior").all()


def with_jeffreys(effect, power=1):
    with pm.Model() as model:
        sigma = pm.HalfFlat("sigma")
        pm.Potential("jeffreys", -power * pm.math.log(sigma))
        pm.Normal("y", effect(sigma), sigma, observed=SLEEP)
    return model, posterior_trace(model)


def _by_a_potential(sigma):
    delta = pm.Flat("delta")
    pm.Potential("normal", -(delta**2) / 2)
    return delta * sigma


def test_an_improper_potential_cancels_and_a_proper_one_is_normalised():
    """With a normal prior on the standardised mean, the t statistic has a scaled t density."""
    null, t = with_jeffreys(lambda _: 0), stats.ttest_1samp(SLEEP, 0).statistic
    table = ndc.rank({0: null, 1: with_jeffreys(_by_a_potential)}, potentials="prior", **QUIET)
    exact = stats.t.logpdf(t, 9) - stats.t.logpdf(t, 9, scale=np.sqrt(11))
    assert_close(table.loc[0, "log_bf"], np.hypot(*table["mcse"]), exact)
    with pytest.raises(ndc.Refused, match=r"'sigma'.* is improper"):
        ndc.rank({0: null, 1: with_jeffreys(lambda _: 0, 2)}, potentials="prior", **QUIET)


def test_rank_refuses_an_improper_prior_that_does_not_cancel():
    def model(mean):
        return normal_mean(with_z(0), mean)

    flat = model(lambda: pm.Flat("a"))
    with pytest.raises(ndc.Refused, match="'b' has an improper prior"):
        ndc.rank({0: flat, 1: model(lambda: pm.Flat("a") + np.arange(100) * pm.Flat("b"))})
    with pytest.raises(ndc.Refused, match="'a' has an improper prior"):
        ndc.rank({0: flat, 1: model(lambda: (pm.Flat("a"), 0)[1])})
    half = model(lambda: pm.HalfFlat("a"))
    with pytest.raises(ndc.Refused, match="'a' has an improper prior"):
        ndc.rank({0: (flat, posterior_trace(flat)), 1: (half, posterior_trace(half))})
