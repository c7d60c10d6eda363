"""What the checks say is true, a cure fits the model, and no call waits without end."""

import logging
import warnings
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytest
import threadpoolctl
from scipy import stats

import pymc_ndc as ndc
from pymc_ndc._numerics import budget
from pymc_ndc._pymc.convergence import largest_rhat

from .helpers import (
    QUIET,
    assert_matches,
    formula_2,
    normal_mean,
    regression,
    rough_trace,
    run,
    trace_of,
    with_z,
)


def with_spare(change=lambda draws: None, divergences=0, length=500):
    """The test of a mean beside 40 spare variables, from exact draws that `change` spoils."""
    rng, y = np.random.default_rng(0), with_z(2)
    with (model := normal_mean(y)):
        pm.Normal("spare", shape=40)
    draws = {
        "theta": rng.normal(0.2, 0.1, (4, length)),
        "spare": rng.normal(size=(4, length, 40)),
    }
    change(draws)
    lp = stats.norm.logpdf(y, draws["theta"][..., None]).sum(-1)
    lp += stats.norm.logpdf(draws["theta"], 0, 10) + stats.norm.logpdf(draws["spare"]).sum(-1)
    diverging = np.arange(lp.size).reshape(lp.shape) < divergences
    trace = trace_of(draws, {"y": y}, {"lp": lp, "diverging": diverging})
    result = ndc.hypothesis("theta", model=model, idata=trace, **QUIET)
    assert_matches(result, {"log_bf01": formula_2(2, 10)})
    return result, _arviz(draws)


def _arviz(draws):
    columns = [draws["theta"], *np.moveaxis(draws["spare"], 2, 0)]
    return max(float(az.rhat(column)) for column in columns)


def test_r_hat_is_arvizs_on_every_coordinate():
    def shifted(by):
        def change(draws):
            draws["spare"][0, :, 33] += by

        return with_spare(change)

    result, rhat = shifted(0.6)
    assert 1.02 < rhat < 1.05
    assert result.diagnostics["rhat"] == pytest.approx(rhat)
    result, rhat = shifted(3)
    assert f"R-hat {rhat:.2f}" in result.notes[-1]
    assert result.diagnostics["rhat"] < 1.03


@pytest.mark.parametrize("fault", ["level", "spread", "drift", "heavy tails"])
def test_the_worst_element_is_found(fault):
    rng = np.random.default_rng(1)
    draws = (rng.standard_cauchy if fault == "heavy tails" else rng.normal)(size=(4, 1000, 600))
    chains = draws[..., 431]
    chains *= np.array([[3], [1], [1], [1]]) ** (fault == "spread")
    chains += np.linspace(0, 2, 1000) if fault == "drift" else (fault != "spread") * np.eye(4, 1)
    assert largest_rhat([draws]) == pytest.approx(float(az.rhat(chains)))


def test_many_divergences_never_pass():
    result, _ = with_spare(divergences=300, length=20_000)
    assert "300 divergences" in result.notes[-1]
    assert result.diagnostics["divergences"] < 10


@pytest.mark.parametrize("centred", [True, False])
def test_a_cure_fits_the_model(centred):
    with pm.Model() as model:
        u = pm.Normal("u", 0, pm.HalfNormal("s"), shape=2) if centred else np.zeros(2)
        pm.Bernoulli("y", logit_p=u + pm.Flat("b") * np.array([-1.0, 1]), observed=[0, 1])
    with pytest.warns(ndc.UnreliableWarning, match="firmer priors"):
        assert ("non-centred" in run("b", model).verdict) == centred


def test_one_budget_covers_the_search_and_the_sampler(monkeypatch):
    monkeypatch.setattr(budget, "TEST_WORK", 1e6)
    monkeypatch.setattr(budget, "TEST_EVALUATIONS", 1)
    model = normal_mean(with_z(2))
    with pytest.warns(ndc.UnreliableWarning, match="max_time="):
        assert not run("theta", model).reliable
    assert_matches(run("theta", model, max_time=600), {"log_bf01": formula_2(2, 10)})


@pytest.mark.filterwarnings("ignore::pymc_ndc.UnreliableWarning")
def test_max_time_covers_every_call():
    model, trace, _, y = regression()
    fit, late = {"model": model, "idata": trace} | QUIET, {"max_time": 1e-9}
    result = ndc.hypothesis("alpha", **fit)
    with ThreadPoolExecutor(2) as pool:
        texts = [
            ndc.hypothesis("beta", **fit, **late).verdict,
            *ndc.summary(**fit, **late, executor=pool)["note"],
            ndc.select("beta", **fit, **late).failure,
            repr(ndc.marginal_likelihood(**fit, **late)),
            *ndc.rank({k: (model, trace) for k in "ab"}, **QUIET, **late)["note"],
            *ndc.for_each([{"response": y}], "beta", model=model, **QUIET, **late)["note"],
            *ndc.criteria(result, "bic", **QUIET, **late)["note"],
        ]
    assert all("max_time ended" in text for text in texts)
    assert ndc.spectrum(result, [2, 3], **QUIET, **late)["log_ndc01"].isnull().all()


def test_a_table_catches_refusals_and_no_bug(monkeypatch):
    def fail(*_, **__):
        raise ValueError("a bug")

    monkeypatch.setattr("pymc_ndc._api.pipeline.adapt", fail)
    model, trace, _, y = regression()
    with pytest.raises(ValueError, match="a bug"):
        ndc.summary(trace, model=model, **QUIET)
    with pytest.raises(ValueError, match="a bug"):
        ndc.for_each([{"response": y}], "beta", model=model, **QUIET)


def test_threads_leave_no_global_state_changed():
    model = normal_mean(np.c_[with_z(1), with_z(2), with_z(3)], lambda: pm.Normal("b", shape=3))
    trace = rough_trace(model)

    def state():
        pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        flags = pytensor.config.floatX, pytensor.config.mode, pytensor.config.on_opt_error
        return pools, flags, list(warnings.filters), np.geterr(), logging.getLogger("pymc").level

    def table(seed):
        return ndc.summary(trace, model=model, executor=inner, random_seed=seed, progressbar=False)

    with threadpoolctl.threadpool_limits(2), ThreadPoolExecutor(2) as inner:
        table(0)
        before = state()
        with ThreadPoolExecutor(3) as outer:
            assert all(t["reliable"].all() for t in outer.map(table, range(3)))
        assert state() == before
