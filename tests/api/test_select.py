"""Variable selection, against exact enumeration."""

from functools import cache
from itertools import product

import numpy as np
import pymc as pm
import pytest
from scipy import special

import pymc_ndc as ndc
from pymc_ndc._api import submodels

from ..helpers import (
    QUIET,
    normal_mean,
    posterior_trace,
    regression,
)
from ..reference import exact


@cache
def selection_problem(size):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(80, size)) + rng.normal(size=(80, 1))
    y = x[:, :3] @ [0.6, 0.3, 0.2] + rng.normal(size=80)
    with pm.Model() as model:
        mean = pm.Normal("alpha", 0, 30) + x @ pm.Normal("beta", 0, 30, shape=size)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=y)
    models = np.array(list(product([True, False], repeat=size)))
    designs = [np.c_[np.ones(80), x[:, kept]] for kept in models]
    logs = [0] + [
        exact.gaussian(y, x[:, ~kept], design, sd=30, nuisance_sd=30, sigma_sd=5)["log_ndc01"]
        for kept, design in zip(models[1:], designs[1:])
    ]
    means = np.zeros(models.shape)
    for row, kept, design in zip(means, models, designs):
        row[kept] = np.linalg.lstsq(design, y)[0][1:]
    return model, models, np.array(logs), means


@pytest.mark.parametrize(
    ("prior", "searched"),
    [
        ("beta-binomial", False),
        pytest.param("uniform", False, marks=pytest.mark.slow),
        ("beta-binomial", True),
    ],
)
def test_select_matches_exact_enumeration(prior, searched, monkeypatch):
    model, models, logs, means = selection_problem(5)
    if searched:
        monkeypatch.setattr("pymc_ndc._api.select.MAX_ENUMERATED", 0)
    shares = special.softmax(
        logs - (prior != "uniform") * np.log(special.comb(5, models.sum(axis=1)))
    )
    found = ndc.select(
        "beta", model=model, idata=posterior_trace(model), model_prior=prior, **QUIET
    )
    assert found.enumerated != searched
    np.testing.assert_allclose(found.inclusion["prob"], shares @ models, atol=0.01)
    np.testing.assert_allclose(found.inclusion["mean"], shares @ means, atol=0.01)
    assert found.models["prob"].iloc[0] == pytest.approx(shares.max(), abs=0.02)


def test_select_refusals():
    with pytest.raises(ValueError, match="limit is 200"):
        ndc.select("a", model=normal_mean(np.zeros(201), lambda: pm.Normal("a", shape=201)))
    wide = normal_mean(np.zeros(8), lambda: np.ones((8, 12)) @ pm.Normal("a", shape=12))
    with pytest.raises(ndc.Refused, match="12 coefficients and only 8 rows"):
        ndc.select("a", model=wide)
    with pytest.raises(ValueError, match="model_prior"):
        ndc.select("beta", model=regression()[0], model_prior="flat")


def test_one_sub_model_that_fails_by_chance_is_tried_again(monkeypatch):
    model, models, logs, _ = selection_problem(3)
    weigh, tries = submodels._in_full, []

    def unlucky(*arguments):
        found, kept = weigh(*arguments), arguments[-2]
        tries.extend([found] * (not kept.any()))
        unlucky = not kept.any() and len(tries) == 1
        return found._replace(log_evidence01=np.nan, failure="by chance") if unlucky else found

    monkeypatch.setattr("pymc_ndc._api.batched.can_batch", lambda _: False)
    monkeypatch.setattr(submodels, "_in_full", unlucky)
    found = ndc.select(
        "beta", model=model, idata=posterior_trace(model), model_prior="uniform", **QUIET
    )
    assert len(tries) > 1
    np.testing.assert_allclose(found.inclusion["prob"], special.softmax(logs) @ models, atol=0.01)
