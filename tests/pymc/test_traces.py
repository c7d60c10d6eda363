"""Any trace of the model will do, and a trace of anything else is refused."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import pymc_ndc as ndc
from pymc_ndc._inputs import as_tree

from ..helpers import (
    QUIET,
    age,
    assert_matches,
    posterior_trace,
    regression,
    regression_exact,
    sample,
    trace_of,
)
from ..reference import exact


@pytest.mark.parametrize(
    "cut", [{"draw": slice(13)}, {"chain": [0]}, {"chain": 2}, {"chain": [1], "draw": [5]}]
)
def test_short_traces(cut):
    model, trace, *_ = regression()
    assert_matches(
        ndc.hypothesis(
            "beta", coords={"term": "age"}, model=model, idata=trace.isel(**cut), **QUIET
        ),
        regression_exact(1),
    )


def test_a_variational_trace():
    model, *_ = regression()
    trace = pm.fit(3000, model=model, **QUIET).sample(1000, random_seed=1)
    result = ndc.hypothesis("beta", coords={"term": "age"}, model=model, idata=trace, **QUIET)
    assert_matches(result, regression_exact(1))
    assert "sampled again" in result.notes[-1]


def test_a_draw_rounded_onto_a_boundary():
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", 1, 1, shape=2), observed=[10, 7])
    draws = stats.beta.rvs([11, 8], [1, 4], size=(2, 500, 2), random_state=1)
    draws[0, 3] = draws[1, 7, 0] = 1
    for i, (a, b) in enumerate([(11, 1), (8, 4)]):
        result = ndc.hypothesis(
            "p", coords={"p_dim_0": i}, null=0.5, model=model, idata=trace_of({"p": draws}), **QUIET
        )
        assert_matches(result, {"log_bf01": stats.beta.logpdf(0.5, a, b)})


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


def test_a_sampler_that_cannot_start():
    with pm.Model() as model:
        pm.Poisson("y", pm.math.exp(pm.Normal("b", 5000, 5000)), observed=[3])
    with pytest.raises(ndc.Refused, match="initvals="):
        ndc.hypothesis("b", model=model, cores=1, **QUIET)


RNG = np.random.default_rng(8)
X = RNG.normal(size=60) + 5
Y = 0.3 * X + RNG.normal(size=60)


def line(y=Y, x=X):
    return exact.gaussian(y, x[:, None], np.ones((len(y), 1)), sd=50, nuisance_sd=50, sigma_sd=5)


def test_the_quick_trace_has_pymcs_lp_and_is_used_as_it_is():
    with pm.Model() as model:
        mean = pm.Normal("alpha", 0, 50) + pm.Normal("beta", 0, 50) * X
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=Y)
    trace = posterior_trace(model)
    draw = {name: x.values[2, 7] for name, x in trace["posterior"].data_vars.items()}
    draw["sigma_log__"] = np.log(draw.pop("sigma"))
    lp = model.compile_logp(mode="FAST_COMPILE")(draw)
    assert trace["sample_stats"]["lp"].values[2, 7] == pytest.approx(lp)
    result = ndc.hypothesis("beta", model=model, idata=trace, **QUIET)
    assert_matches(result, line())
    assert (result.diagnostics["method"], result.diagnostics["draws"]) == ("one trace", 4096)
    assert not result.notes


@pytest.mark.parametrize("sampler", ["pymc", "nutpie", "numpyro"])
def test_any_samplers_trace_is_used_as_it_is(sampler):
    pytest.importorskip(sampler)
    with pm.Model() as model:
        pm.Normal(
            "y",
            pm.Normal("alpha", 0, 50) + pm.Normal("beta", 0, 50) * X,
            pm.HalfNormal("sigma", 5),
            observed=Y,
        )
    trace = sample(model, nuts_sampler=sampler, chains=2, cores=1)
    backend = "jax" if sampler == "numpyro" else None
    result = ndc.hypothesis("beta", model=model, idata=trace, backend=backend, **QUIET)
    assert_matches(result, line())
    assert (result.diagnostics["method"], result.diagnostics["draws"]) == ("one trace", 2000)
    assert result.null_idata is None
    assert not result.notes


def test_traces_as_users_hold_them(tmp_path):
    _, trace, *_ = regression()
    trace.to_netcdf(tmp_path / "trace.nc")
    for held in (
        az.from_netcdf(tmp_path / "trace.nc"),
        trace.sel(draw=slice(None, None, 3)),
        trace.isel(term=[1, 0]),
        as_tree(trace)["posterior"].to_dataset(),
        az.extract(trace),
    ):
        assert_matches(age(held), regression_exact(1))


def test_a_trace_of_other_data_is_refused():
    original, trace, x, y = regression()
    for change in ({"response": y[::-1]}, {"x": x[::-1]}):
        model = original.copy()
        pm.set_data(change, model=model)
        with pytest.raises(ValueError, match="another model or of other data"):
            age(trace, model)
    draws = {name: trace["posterior"][name].values for name in ("alpha", "beta", "sigma")}
    with pytest.raises(ValueError, match="outside this model's posterior"):
        age(trace_of(draws | {"alpha": draws["alpha"] + 5}))
    with pytest.raises(TypeError, match=r"what pm\.sample returns"):
        age(draws)
