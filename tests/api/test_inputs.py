"""Arguments of the wrong type or shape are named, before anything is sampled."""

import numpy as np
import pymc as pm
import pytest

import pymc_ndc as ndc

from ..helpers import (
    normal_mean,
    regression,
    regression_result,
)

JUNK = ["text", object(), [[1, "a"]], {"key": 1}, -1.5, np.full((2, 3, 2), np.nan)]
SHARED = "mcse max_time potentials random_seed draws"
TESTS = f"{SHARED} alternative prior_odds gamma information n basis"
CALLS = {
    "hypothesis": ({"var_names": "beta"}, f"{TESTS} model idata coords rope neutral_data backend"),
    "summary": ({}, f"{TESTS} model idata coords rope executor"),
    "anova": ({"var_names": "beta"}, f"{TESTS} model idata rope executor"),
    "contrasts": ({"factor": "beta"}, f"{TESTS} model idata rope executor by"),
    "for_each": ({"datasets": [{}], "var_names": "beta"}, f"{TESTS} datasets rope executor"),
    "select": ({}, f"{SHARED} basis model_prior executor"),
    "marginal_likelihood": ({}, f"{SHARED} model idata"),
}


@pytest.fixture
def no_sampling(monkeypatch):
    def fail(*_, **__):
        raise AssertionError("the model was sampled")

    regression_result()
    monkeypatch.setattr(pm, "sample", fail)
    monkeypatch.setattr("nutpie.compile_pymc_model", fail)


@pytest.mark.parametrize("call", CALLS)
def test_junk_is_refused_by_name(call, no_sampling):
    required, names = CALLS[call]
    for name in names.split():
        for junk in JUNK:
            with pytest.raises(ndc.Refused, match=name):
                getattr(ndc, call)(**{"model": regression()[0], **required, name: junk})


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda m, r: ndc.hypothesis(3, model=m), "var_names"),
        (lambda m, r: ndc.hypothesis([None], model=m), "var_names"),
        (lambda m, r: ndc.hypothesis("beta", model=m, null="zero"), "null"),
        (lambda m, r: ndc.hypothesis("beta", model=m, null=[[1, 2], [3]]), "null"),
        (lambda m, r: ndc.hypothesis("beta", model=m, coords={"term": object()}), "coords"),
        (lambda m, r: ndc.select("beta", model=m, together=3), "together"),
        (lambda m, r: ndc.compare(None, m), "null_model"),
        (lambda m, r: ndc.compare(m, m, null_idata=3), "null_idata"),
        (lambda m, r: ndc.rank({"a": m, "b": (m,)}), "models"),
        (lambda m, r: ndc.rank({"a": m, "b": m}, prior_probs=[1, 2]), "prior_probs"),
        (lambda m, r: ndc.criteria(r, 3), "names"),
        (lambda m, r: ndc.criteria(r, samples=2.5), "samples"),
        (lambda m, r: ndc.criteria(r, training_rows=[[1], [2, 3]]), "training_rows"),
        (lambda m, r: ndc.spectrum(r, "wide"), "tau"),
        (lambda m, r: ndc.spectrum(m), "result"),
        (lambda m, r: r.to_netcdf(3), "path"),
        (lambda m, r: ndc.plot_spectrum(m), "spectrum"),
        (lambda m, r: ndc.plot_summary(r), "summary"),
        (lambda m, r: ndc.plot_inclusion(r), "selection"),
        (lambda m, r: ndc.plot_conditional(m), "result"),
        (lambda m, r: ndc.models.t_test([1, 2], null="a"), "null"),
        (lambda m, r: ndc.models.behrens_fisher([1, 2], [1, 3], origin=[1, 2]), "origin"),
        (lambda m, r: ndc.UnitInformation.dist("much"), "information"),
        (lambda m, r: ndc.UnitInformation.dist(1, family=["normal"]), "family"),
    ],
)
def test_other_arguments(call, name, no_sampling):
    with pytest.raises(ndc.Refused, match=name):
        call(regression()[0], regression_result())


def test_limits_come_before_sampling(no_sampling):
    many = normal_mean(np.zeros(6000), lambda: pm.Normal("a", shape=6000))
    for call in (ndc.summary, ndc.select):
        with pytest.raises(ndc.Refused, match="limit"):
            call(model=many)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gamma", {}, "Choose from 'beta', 'alpha', 'sigma'"),
        ("beta", {"coords": {"term": "sex"}}, "Choose from 'dose', 'age'"),
        ("beta", {"coords": {"level": 1}}, "not a dimension"),
        ("beta", {"null": [1, 2, 3]}, "3 values"),
        ("beta", {"alternative": "bigger"}, "alternative must be"),
        ("beta", {"rope": (1, -1)}, "lower end"),
        ("beta", {"mcse": 0}, "mcse must be positive"),
        ("beta", {"information": np.eye(3)}, "shape"),
        ("beta", {"backend": "gpu"}, "backend must be"),
        ("sigma", {"null": -1}, "outside the support"),
        ("sigma", {}, "undefined"),
    ],
)
def test_bad_arguments(name, options, message):
    model, trace, *_ = regression()
    with pytest.raises(ValueError, match=message):
        ndc.hypothesis(name, model=model, idata=trace, **options)
