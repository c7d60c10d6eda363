"""Bambi models, against the same models written by hand."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_ndc as ndc

from ..helpers import (
    QUIET,
    assert_agree,
    assert_matches,
    run,
)


def test_a_bambi_model_with_only_an_intercept():
    y = np.random.default_rng(0).normal(size=12)
    priors = {"Intercept": bmb.Prior("Normal", mu=0, sigma=2), "sigma": 1}
    model = bmb.Model("y ~ 1", pd.DataFrame({"y": y}), priors=priors)
    exact = np.log(49) / 2 - y.sum() ** 2 * 2 / 49
    assert_matches(ndc.hypothesis("Intercept", model=model, **QUIET), {"log_bf01": exact})


RNG = np.random.default_rng(8)
X = RNG.normal(size=60) + 5
Y = 0.3 * X + RNG.normal(size=60)
GROUP = np.repeat(np.arange(12), 5)


DATA = pd.DataFrame(
    {
        "x": X,
        "y": Y,
        "hit": (Y > 1.5).astype(int),
        "g": GROUP.astype(str),
        "f": np.tile(list("abc"), 20),
    }
)


@pytest.mark.parametrize("formula", ["y ~ x", "hit ~ x", "y ~ x + f + (1|g)"])
def test_bambi_agrees_with_the_model_written_by_hand(formula):
    normal, half = bmb.Prior("Normal", mu=0, sigma=20), bmb.Prior("HalfNormal", sigma=2)
    priors = {
        "Intercept": normal,
        "common": normal,
        "group_specific": bmb.Prior("Normal", mu=0, sigma=half),
    }
    binary, mixed = formula.startswith("hit"), "g" in formula
    model = bmb.Model(
        formula,
        DATA,
        family="bernoulli" if binary else "gaussian",
        priors=priors | ({} if binary else {"sigma": half}),
    )
    trace = model.fit(draws=500, tune=500, chains=2, cores=1, target_accept=0.9, **QUIET)
    with pm.Model() as by_hand:
        mean = pm.Normal("Intercept", 0, 20) + pm.Normal("x", 0, 20) * (X - X.mean())
        if mixed:
            mean += (np.eye(3)[np.arange(60) % 3, 1:] - 1 / 3) @ pm.Normal("f", 0, 20, shape=2)
            mean += (pm.HalfNormal("spread", 2) * pm.Normal("z", shape=12))[GROUP]
        if binary:
            pm.Bernoulli("y", logit_p=mean, observed=DATA["hit"])
        else:
            pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=Y)
    for term in ["x", "f"][: 1 + mixed]:
        result = ndc.hypothesis(term, model=model, idata=trace, **QUIET)
        assert_agree(result, run(term, by_hand))
    assert result.nu == 1 + mixed
    assert (
        ndc.summary(trace, model=model, **QUIET).index.tolist()
        == ["x", "f[b]", "f[c]"][: 1 + 2 * mixed]
    )
    # The intercept that Bambi reports is the one at predictors of zero.
    reported = f"Intercept - {X.mean()} * x" + " - sum(f) / 3" * mixed
    assert_agree(
        ndc.hypothesis("Intercept", model=model, idata=trace, **QUIET), run(reported, by_hand)
    )


def test_a_bambi_interaction_needs_its_main_effects():
    model = bmb.Model("y ~ x * f", DATA.assign(x=DATA["x"] + 3))
    trace = model.fit(500, 500, chains=4, **QUIET)
    selection = ndc.select(model=model, idata=trace, model_prior="uniform", **QUIET)
    models = selection.models
    assert len(models) == 5
    assert (models["x"] & models["f"])[models["x:f"]].all()
    np.testing.assert_allclose(
        selection.inclusion.loc[["x", "f", "x:f"], "prior_prob"], [0.6, 0.6, 0.2]
    )
    assert selection.coefficients.loc["f[b]", "prob"] == selection.inclusion.loc["f", "prob"]
    # Every sub-model has an intercept, so its fitted values have the data's mean.
    fitted = model.predict(selection.idata, inplace=False).posterior["mu"]
    assert float(fitted.mean()) == pytest.approx(DATA["y"].mean(), abs=0.02)
