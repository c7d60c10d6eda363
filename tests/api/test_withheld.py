"""Each way in which a call withholds a number: NaN, a warning, and the cause and the cure."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytest

import pymc_ndc as ndc
from pymc_ndc._numerics import budget

from ..helpers import (
    QUIET,
    assert_matches,
    formula_2,
    normal_mean,
    regression,
    run,
    with_z,
)
from ..reference import multimodal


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


def test_an_improper_posterior_is_withheld():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Flat("beta") * np.array([-1.0, 1]), observed=[0, 1])
    with pytest.warns(ndc.UnreliableWarning, match="firmer priors"):
        result = run("beta", model)
    assert not result.reliable
    assert np.isnan([result.log_ndc01, result.prob_null]).all()
    assert "raw_log_ndc01" in result.diagnostics
    assert "FAILED" in repr(result)


def test_too_many_modes_are_withheld():
    case = multimodal.mixture(seed=1, components=5)
    with pytest.warns(ndc.UnreliableWarning, match="more than 12 separate modes.*order the comp"):
        assert not run("beta", case.model, case.start).reliable
