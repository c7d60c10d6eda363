"""Each way in which a call withholds a number: NaN, a warning, and the cause and the cure."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pymc as pm
import pytest

import pymc_ndc as ndc
from pymc_ndc._numerics import budget, model_space

from ..helpers import (
    QUIET,
    assert_matches,
    formula_2,
    normal_mean,
    posterior_trace,
    regression,
    rough_trace,
    run,
    with_z,
)
from ..reference import multimodal

# Each is a cause, then its cure.
MODES = "more than 12 separate modes.*Remove the symmetry"
IMPROPER = "did not settle: the posterior is improper.*Use firmer priors"
BUDGET = "the budget ended before there was an estimate.*Pass max_time="
LATE = "max_time ended before there was an estimate. Allow more"
NOISY = "the Monte Carlo error is still.*pass a longer trace"


def assert_withheld(call, words):
    """`call` gives the numbers that must be NaN, and the text that stands in their place."""
    with pytest.warns(ndc.UnreliableWarning, match=words):
        numbers, text = call()
    assert np.size(numbers)
    assert np.isnan(np.asarray(numbers, float)).all()
    assert re.search(words, text)


def of_result(result):
    assert not result.reliable
    names = "log_ndc01 log_bf01 log_evidence01 mcse ndc10 bf10 prob_null prob_alt"
    return [getattr(result, name) for name in names.split()], result.verdict


def of_table(table):
    [(_, row)] = table.iterrows()
    assert not row["reliable"]
    return row[["log_ndc01", "log_bf01", "log_evidence01", "mcse", "prob_null"]], row["note"]


def of_selection(selection):
    assert not selection.reliable
    assert selection.models.empty
    return selection.inclusion, repr(selection)


def of_marginal(found):
    assert not found.reliable
    return [found.log_value, found.mcse], repr(found)


def of_ranking(table):
    numbers = table[["log_marginal_likelihood", "mcse", "log_bf", "prob"]]
    return numbers, table.loc["full", "note"]


# Each takes (model, trace) for M0 and for M1, whose tested variable is b.
CALLS = {
    "hypothesis": lambda m0, m1, **k: of_result(ndc.hypothesis("b", model=m1[0], idata=m1[1], **k)),
    "compare": lambda m0, m1, **k: of_result(
        ndc.compare(m0[0], m1[0], null_idata=m0[1], idata=m1[1], **k)
    ),
    "summary": lambda m0, m1, **k: of_table(ndc.summary(m1[1], model=m1[0], var_names="b", **k)),
    "for_each": lambda m0, m1, **k: of_table(ndc.for_each([{}], "b", model=m1[0], **k)),
    "select": lambda m0, m1, **k: of_selection(ndc.select("b", model=m1[0], idata=m1[1], **k)),
    "marginal_likelihood": lambda m0, m1, **k: of_marginal(
        ndc.marginal_likelihood(m1[1], model=m1[0], **k)
    ),
    "rank": lambda m0, m1, **k: of_ranking(ndc.rank({"null": m0, "full": m1}, **k)),
}


@cache
def signs(effect):
    """Sixteen modes, and a converged trace of one."""
    with pm.Model() as model:
        mean = pm.Normal("s", 0, 2, shape=4) ** 2 + (pm.Normal("b", 0, 0.1) if effect else 0)
        pm.Normal("y", mean, 0.2, observed=np.full(4, 4.0))
    return model, posterior_trace(model, s=2)


@cache
def ordinary(effect):
    with pm.Model() as model:
        mean = pm.Normal("b", 0, 10) if effect else 0
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=with_z(2))
    return model, posterior_trace(model)


def separated(prior=lambda: pm.Flat("b"), y=(0, 1)):
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=prior() * np.resize([-1.0, 1], len(y)), observed=y)
    return model


@pytest.mark.parametrize("call", CALLS)
def test_too_many_modes(call):
    assert_withheld(lambda: CALLS[call](signs(False), signs(True), **QUIET), MODES)


@pytest.mark.parametrize("call", CALLS)
def test_the_budget_ends(call, monkeypatch):
    pair = ordinary(False), ordinary(True)
    monkeypatch.setattr(budget, "TEST_WORK", 1e3)
    monkeypatch.setattr(budget, "TEST_EVALUATIONS", 1)
    assert_withheld(lambda: CALLS[call](*pair, **QUIET), BUDGET)


@pytest.mark.parametrize("call", [call for call in CALLS if call not in ("summary", "for_each")])
def test_the_time_ends(call):
    pair = ordinary(False), ordinary(True)
    assert_withheld(lambda: CALLS[call](*pair, max_time=1e-9, **QUIET), LATE)


@pytest.mark.filterwarnings("ignore::pymc_ndc.UnreliableWarning")
@pytest.mark.parametrize("call", ["summary", "for_each"])
def test_a_row_that_the_time_does_not_reach(call):
    numbers, note = CALLS[call](None, ordinary(True), max_time=1e-9, **QUIET)
    assert numbers.isna().all()
    assert re.search(LATE, note)


@pytest.mark.parametrize("call", [call for call in CALLS if call != "for_each"])
def test_the_error_stays_large(call, monkeypatch):
    pair = ordinary(False), ordinary(True)
    monkeypatch.setattr("pymc_ndc._api.batched.can_batch", lambda graph: False)
    # No model that is quick to run has so large an error and passes every other check.
    for module in ("sampling.chains", "ratio.bridge"):
        monkeypatch.setattr(f"pymc_ndc._numerics.{module}.variance_of_sum", lambda values: 1.0)
    assert_withheld(lambda: CALLS[call](*pair, mcse=None, **QUIET), NOISY)


@pytest.mark.parametrize("call", ["compare", "summary", "select"])
def test_an_improper_posterior(call):
    null, model = separated(lambda: 0), separated()
    assert_withheld(
        lambda: CALLS[call]((null, None), (model, rough_trace(model)), **QUIET), IMPROPER
    )


def test_an_improper_posterior_is_withheld():
    with pytest.warns(ndc.UnreliableWarning, match=IMPROPER):
        result = run("b", separated(), trace=rough_trace)
    assert not result.reliable
    assert np.isnan([result.log_ndc01, result.prob_null]).all()
    assert "raw_log_ndc01" in result.diagnostics
    assert "FAILED" in repr(result)
    for follow_up in (ndc.spectrum, ndc.criteria):
        with pytest.raises(ndc.Refused, match=f"nothing to build on.*{IMPROPER}"):
            follow_up(result)


def test_neutral_data_whose_posterior_is_improper():
    model = separated(y=(0, 1, 1, 0))
    neutral = np.array([0, 1, 0, 1])
    assert_withheld(lambda: of_result(run("b", model, neutral_data=neutral)), IMPROPER)


def test_a_side_that_the_data_rule_out():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("b", 1, 0.5), observed=np.linspace(0.1, 0.95, 10))
    assert_withheld(
        lambda: of_result(run("b", model, {"b": 1.2}, null=0.95, alternative="less")),
        "zero or undefined wherever it was tried. Check that the hypothesis is possible",
    )


def test_new_chains_that_fail(monkeypatch):
    """With so many parameters, weights cannot take over."""
    with (model := separated()):
        pm.Normal("spare", shape=20)
    monkeypatch.setattr(budget, "TEST_WORK", 3 * budget.SECOND)
    assert_withheld(
        lambda: of_result(run("b", model, trace=rough_trace)),
        "(trajectories diverged|chains do not agree).*firmer priors",
    )


def test_too_many_modes_are_withheld():
    case = multimodal.mixture(seed=1, components=5)
    with pytest.warns(ndc.UnreliableWarning, match="more than 12 separate modes.*order the comp"):
        assert not run("beta", case.model, case.start).reliable


@pytest.mark.parametrize("centred", [True, False])
def test_a_cure_fits_the_model(centred):
    with pm.Model() as model:
        u = pm.Normal("u", 0, pm.HalfNormal("s"), shape=2) if centred else np.zeros(2)
        pm.Bernoulli("y", logit_p=u + pm.Flat("b") * np.array([-1.0, 1]), observed=[0, 1])
    with pytest.warns(ndc.UnreliableWarning, match="firmer priors"):
        assert ("non-centred" in run("b", model, trace=rough_trace).verdict) == centred


def test_one_budget_covers_the_search_and_the_sampler(monkeypatch):
    monkeypatch.setattr(budget, "TEST_WORK", 1e6)
    monkeypatch.setattr(budget, "TEST_EVALUATIONS", 1)
    # A rough trace leaves the sampling to the call.
    model = normal_mean(with_z(2))
    with pytest.warns(ndc.UnreliableWarning, match="max_time="):
        assert not run("theta", model, trace=rough_trace).reliable
    result = run("theta", model, trace=rough_trace, max_time=600)
    assert_matches(result, {"log_bf01": formula_2(2, 10)})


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


def test_one_failed_model_leaves_no_probabilities_in_a_ranking():
    plain = normal_mean(np.full(4, 4.0))
    with pytest.warns(ndc.UnreliableWarning, match=MODES):
        table = ndc.rank({"plain": (plain, posterior_trace(plain)), "signs": signs(True)}, **QUIET)
    assert table["log_marginal_likelihood"].notna().to_dict() == {"plain": True, "signs": False}
    assert table[["log_bf", "prob"]].isna().all(axis=None)
    assert re.search(MODES, table.loc["signs", "note"])


def test_a_sub_model_with_no_ndc_among_others_that_have_one():
    """Once a is zero, the data say nothing of b."""
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 2), pm.Normal("b", 0, 2)
        pm.Normal("y", pm.math.stack([a, a * b]), 1, observed=np.c_[with_z(9), with_z(2)])
    trace = posterior_trace(model, a=1)
    assert_withheld(
        lambda: of_selection(ndc.select(["a", "b"], model=model, idata=trace, **QUIET)),
        "a sub-model has no NDC. Pass fewer variables",
    )


def test_a_search_whose_guide_is_wrong(monkeypatch):
    model, trace, *_ = regression()
    predict, rng = model_space.Guide.__call__, np.random.default_rng(0)

    def erratic(guide, models):
        logs = predict(guide, models)
        return logs + 30 * rng.normal(size=logs.shape)

    monkeypatch.setattr("pymc_ndc._api.select.MAX_ENUMERATED", 0)
    monkeypatch.setattr(model_space.Guide, "__call__", erratic)
    assert_withheld(
        lambda: of_selection(ndc.select("beta", model=model, idata=trace, **QUIET)),
        "could not predict the sub-models' evidence. Pass fewer variables",
    )


def test_a_spectrum_withholds_only_the_scales_that_fail():
    result = run("b", separated(lambda: pm.Normal("b", 0, 3)))
    with pytest.warns(ndc.UnreliableWarning, match=rf"τ = 1e\+200: .*{IMPROPER}"):
        curve = ndc.spectrum(result, [2, 1e200], **QUIET).to_dataframe()
    assert curve.iloc[0].notna().all()
    assert curve.iloc[1].isna().all()


def test_a_spectrum_that_runs_out_of_time():
    result = run("theta", normal_mean(with_z(2)))
    with pytest.warns(ndc.UnreliableWarning, match=f"τ = 2: {LATE}"):
        curve = ndc.spectrum(result, [2], max_time=1e-9, **QUIET)
    assert curve.to_dataframe().isna().all(axis=None)


@pytest.mark.filterwarnings("ignore::pymc_ndc.UnreliableWarning")
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"samples": 5}, "too noisy. Raise samples="),
        ({"max_time": 1e-9}, LATE),
        ({"training_size": 30}, "needs from 1 to 29 rows"),
    ],
    ids=["noisy", "late", "no rows left"],
)
def test_a_criterion_is_withheld_in_its_own_row(options, words):
    result = run("theta", normal_mean(5 * with_z(0, 30)))
    table = ndc.criteria(result, ["ndc", "intrinsic_geometric"], **QUIET, **options)
    assert table.loc["ndc", "log_evidence01"] == result.log_ndc01
    assert table.loc["intrinsic_geometric"].drop("note").isna().all()
    assert re.search(words, table.loc["intrinsic_geometric", "note"])
