"""Text hypotheses in each call: labels as they are, any input, and what a result then offers."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pymc_ndc as ndc

from ..helpers import QUIET, assert_close, formula_2, labelled, posterior_trace, run, with_z
from .normal_means import Means, evidence

MEANS = Means((0.5, 0.9, -0.2), sd=2)


@pytest.mark.parametrize(
    ("labels", "text"),
    [
        (["<5", "18-24"], "mu[18-24] = 0"),
        (["a", "mother's age"], "0 = mu[mother's age]"),
        (["低", "高, 2"], "exp(mu[高, 2]) = 1"),
        ([0.5, 2.0], "mu[2.0]"),
        (pd.to_datetime(["2020-01-01", "2020-02-01"]), "mu[2020-02-01]"),
        ([date(2020, 1, 1), date(2020, 2, 1)], "`mu[2020-02-01]` = 0"),
        (["a", "<b>$x</b>"], "mu[<b>$x</b>]"),
    ],
)
def test_labels_as_they_are(labels, text):
    result = run(text, labelled(labels))
    assert_close(result.log_bf01, result.mcse, formula_2(3, 10))
    assert "<b>" not in result._repr_html_()


def test_a_nested_models_names_need_no_prefix():
    with pm.Model(), pm.Model("study") as inner:
        pm.Normal("y", pm.Normal("b", 0, 10), 1, observed=with_z(2))
    trace = posterior_trace(inner.root)
    for text in ("2 * b = 0", "study::b = 0"):
        result = ndc.hypothesis(text, model=inner, idata=trace, **QUIET)
        assert_close(result.log_bf01, result.mcse, formula_2(2, 10))


def test_text_is_never_evaluated_and_is_refused_before_sampling(monkeypatch):
    monkeypatch.delattr("pymc_ndc._pymc.traces.sample")
    for text, message in {
        "__import__('os').getcwd() = 0": "column 1",
        "a = bb": "column 5.*nearest is 'b'",
        "a +" * 2000: "limit",
        "(" * 200 + "a" + ")" * 200: "limit",
    }.items():
        with pytest.raises(ndc.Refused, match=message):
            ndc.hypothesis(text, model=MEANS.model)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a > 0", {"alternative": "less"}, "nothing to act on"),
        ("a = 0", {"rope": (-1, 1)}, "nothing to act on"),
        ("a = 0", {"null": 1}, "its own values"),
        ("a = 0", {"against": "b"}, "not a hypothesis"),
        ("a = 0", {"against": None}, "against must be"),
        ("a", {"against": "a > 0", "alternative": "less"}, "one of them"),
        (["a", "b > 0"], {}, "both"),
        ("a * b = 0", {"information": 1}, "one information"),
    ],
)
def test_arguments_that_do_not_go_with_a_text(text, options, message):
    with pytest.raises(ndc.Refused, match=message):
        MEANS.ask(text, **options)


def test_a_stated_information_is_in_the_units_of_the_text():
    plain, doubled = MEANS.ask("a = 0", information=1), MEANS.ask("2 * a = 0", information=1 / 4)
    curved = MEANS.ask("exp(2 * a) = 1", information=1 / 4)
    for result in (doubled, curved):
        assert_close(result.log_ndc01, np.hypot(result.mcse, plain.mcse), plain.log_ndc01)


QUANTITIES = st.recursive(
    st.sampled_from(["a", "b", "c", "0", "1", "0.5"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*/"), inner)
        | st.builds("{}({})".format, st.sampled_from(["exp", "log", "abs"]), inner)
    ),
    max_leaves=3,
)
RELATIONS = st.builds("{} {} {}".format, QUANTITIES, st.sampled_from(["=", "<", "!="]), QUANTITIES)


@settings(max_examples=10, deadline=None)
@given(st.lists(RELATIONS, min_size=1, max_size=2), st.sampled_from([" and ", " or "]))
def test_any_statement_is_answered_or_refused(relations, word):
    try:
        result = MEANS.ask(word.join(relations))
    except ndc.Refused as refusal:
        assert str(refusal).endswith(".")
    else:
        assert 0 <= result.prob_null <= 1


def test_the_spectrum_of_an_order_is_that_of_other_priors():
    """With equal sizes, the prior of the common mean does not matter."""
    result = Means(MEANS.observed, (30,), sd=2).ask("c < a < b")
    wider = Means(MEANS.observed, (30,), sd=6).shares(lambda a, b, c: (c < a) & (a < b))
    curve = ndc.spectrum(result, 3 * result.tau, progressbar=False)
    for key, exact in evidence(wider, 1 - wider).items():
        assert_close(curve[key].item(), curve["mcse"].item(), exact)
    assert "point null" in ndc.criteria(result, "bic")["note"].iloc[0]


def test_a_curved_null_has_its_criteria():
    """The best fit on the curve is found here by a search along it."""
    b = np.linspace(0, 2, 20001)
    squares = 30 * (np.exp(-b) - 0.5) ** 2 + 20 * (b - 0.9) ** 2
    bic = ndc.criteria(MEANS.ask("a * exp(b) = 1"), "bic")["log_evidence01"].item()
    assert bic == pytest.approx((np.log(90) - squares.min()) / 2, abs=1e-3)


def test_a_union_is_saved_and_says_why_it_has_no_spectrum(tmp_path):
    result = MEANS.ask("a * c = 0")
    result.to_netcdf(tmp_path / "union.nc")
    for copy in (ndc.from_netcdf(tmp_path / "union.nc"), pickle.loads(pickle.dumps(result))):
        assert repr(copy) == repr(result)
    for call in (ndc.spectrum, ndc.criteria):
        with pytest.raises(ndc.Refused, match="several steps"):
            call(result)


def test_for_each_takes_a_text_and_workers():
    with pm.Model() as model:
        p = pm.Beta("p", 1, 1, shape=2)
        pm.Binomial("y", 10, p, observed=pm.Data("events", [1, 2]))
    data = [{"events": [0, 0]}, {"events": [0, 10]}]
    with ThreadPoolExecutor(2) as pool:
        table = ndc.for_each(data, "p[0] / p[1] = 1", model=model, executor=pool, **QUIET)
    for (_, row), exact in zip(table.iterrows(), (121 / 21, 121 / 21 / 184756)):
        assert_close(row["log_bf01"], row["mcse"], np.log(exact))
