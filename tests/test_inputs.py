"""Arguments of the wrong type or shape are named, before anything is sampled."""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import pymc_ndc as ndc
from pymc_ndc._pymc.compat import as_tree

from .helpers import (
    QUIET,
    assert_matches,
    normal_mean,
    regression,
    regression_exact,
    regression_result,
)

JUNK = ["text", object(), [[1, "a"]], {"key": 1}, -1.5, np.full((2, 3, 2), np.nan)]
SHARED = "mcse max_time potentials random_seed draws"
TESTS = f"{SHARED} alternative prior_odds gamma information n basis"
CALLS = {
    "hypothesis": ({"var_names": "beta"}, f"{TESTS} model idata coords rope neutral_data backend"),
    "summary": ({}, f"{TESTS} model idata coords rope executor"),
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


def test_traces_after_ordinary_handling(tmp_path):
    model, trace, *_ = regression()
    groups = {k: as_tree(trace)[k].to_dataset() for k in ("posterior", "sample_stats")}
    cut = groups["posterior"].isel(draw=slice(50, None)).assign_coords(draw=range(950))

    def result(held):
        return ndc.hypothesis("beta", coords={"term": "age"}, model=model, idata=held, **QUIET)

    result(az.extract(trace)).to_netcdf(tmp_path / "r.nc")
    for held in (
        xr.DataTree.from_dict({k: xr.concat([g, g], "chain") for k, g in groups.items()}),
        xr.DataTree.from_dict(groups | {"posterior": cut}),
        trace.posterior,
        az.extract(trace, num_samples=200),
        ndc.from_netcdf(tmp_path / "r.nc").idata,
    ):
        assert_matches(result(held), regression_exact(1))


def test_a_bambi_model_with_only_an_intercept():
    y = np.random.default_rng(0).normal(size=12)
    priors = {"Intercept": bmb.Prior("Normal", mu=0, sigma=2), "sigma": 1}
    model = bmb.Model("y ~ 1", pd.DataFrame({"y": y}), priors=priors)
    exact = np.log(49) / 2 - y.sum() ** 2 * 2 / 49
    assert_matches(ndc.hypothesis("Intercept", model=model, **QUIET), {"log_bf01": exact})


def test_a_sampler_that_cannot_start():
    with pm.Model() as model:
        pm.Poisson("y", pm.math.exp(pm.Normal("b", 5000, 5000)), observed=[3])
    with pytest.raises(ndc.Refused, match="initvals="):
        ndc.hypothesis("b", model=model, cores=1, **QUIET)
