"""Marginal likelihoods, and models ranked by them."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_ndc as ndc
from pymc_ndc._numerics.sampling import hmc

from ..helpers import (
    QUIET,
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
