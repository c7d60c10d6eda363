"""Orders, sides, intervals, unions and their mixtures, against brute force."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import pymc_ndc as ndc

from ..helpers import QUIET, assert_agree, assert_close, assert_matches, posterior_trace
from .normal_means import Means, evidence

MILD = Means((0.1, 0.35, 0.3, -0.1), sd=5, centre=1)
REGIONS = {
    "a > 0 and d < 0": lambda a, b, c, d: (a > 0) & (d < 0),
    "a < b and b < c and a < c": lambda a, b, c, d: (a < b) & (b < c),
    "a < b and a < c and d < b and d < c": lambda a, b, c, d: np.fmax(a, d) < np.fmin(b, c),
    "a < b < c or c < a < b": lambda a, b, c, d: (a < b) & ((b < c) | (c < a)),
    "not (d < a < b)": lambda a, b, c, d: ~((d < a) & (a < b)),
    "a * d > 0": lambda a, b, c, d: a * d > 0,
    "b / a > 2": lambda a, b, c, d: b / a > 2,
    "abs(a) < abs(d)": lambda a, b, c, d: abs(a) < abs(d),
    "max(a, d) > c": lambda a, b, c, d: np.fmax(a, d) > c,
    "abs(a - d) > 0.2": lambda a, b, c, d: abs(a - d) > 0.2,
    "b > 0 and -0.2 < a < 0.2": lambda a, b, c, d: (b > 0) & (abs(a) < 0.2),
    "0.9 < exp(a) < 1.3": lambda a, b, c, d: (np.exp(a) > 0.9) & (np.exp(a) < 1.3),
}


@pytest.mark.parametrize("text", REGIONS)
def test_a_region_against_its_complement(text):
    shares = MILD.shares(REGIONS[text])
    assert_matches(MILD.ask(text), evidence(shares, 1 - shares))


def test_a_region_against_the_unconstrained_model_and_against_another():
    rising, other = (
        MILD.shares(f)
        for f in (lambda a, b, c, d: (a < b) & (b < c), lambda a, b, c, d: (a < c) & (c < b))
    )
    assert_matches(MILD.ask("a < b < c", against="unconstrained"), evidence(rising))
    assert_matches(MILD.ask("a < b < c", against="a < c < b"), evidence(rising, other))
    side = MILD.shares(lambda a, b, c, d: d > 0)
    assert_matches(MILD.ask("a < b < c", against="d > 0"), evidence(rising, side))


def test_a_side_is_centred_where_it_binds():
    shares = MILD.shares(lambda a, b, c, d: b > 0.5, 0.5)
    assert shares[2] == pytest.approx(0.5, abs=1e-4)
    assert_matches(MILD.ask("b > 0.5"), evidence(shares, 1 - shares))


@pytest.mark.parametrize("gap", [2.0, -2.0])
def test_regions_that_no_draw_visited(gap):
    """Independent sides, whose probabilities are known however far out they are."""
    means = Means((gap, 1.5 * gap, 0.1))
    inside = means.posterior.logsf(0).sum()
    exact = inside - np.log(-np.expm1(inside)) + np.log(7)
    assert_matches(means.ask("a > 0 and b > 0 and c > 0"), {"log_bf01": exact, "log_ndc01": exact})


def test_an_order_that_the_data_leave_no_doubt_of():
    means = Means((0.0, 2.0, 4.5))
    mean, variance = means.posterior.stats()
    # The two ways to fail are so rare that they all but never happen together.
    failing = stats.norm.logcdf(-np.diff(mean) / np.sqrt(variance[1:] + variance[:-1]))
    assert_matches(means.ask("a < b < c"), {"log_bf01": np.log(5) - special.logsumexp(failing)})


def test_equalities_with_inequalities():
    fixed, side = MILD.heights(0), MILD.shares(lambda a, b, c, d: (b > 0) & (d < 0))
    assert_matches(MILD.ask("a = 0 and b > 0 and d < 0"), evidence(fixed * side))
    assert_matches(MILD.ask("a = 0 and b > 0 and d < 0", against="a = 0"), evidence(side))


def test_equal_means_against_an_order():
    equal, order = MILD.ask("a = b = c"), MILD.ask("a < b < c", against="unconstrained")
    both = MILD.ask("a = b = c", against="a < b < c")
    for key in ("log_bf01", "log_ndc01"):
        error = np.linalg.norm([r.mcse for r in (equal, order, both)])
        assert_close(getattr(both, key), error, getattr(equal, key) - getattr(order, key))


@pytest.mark.parametrize("text", ["a = 0 or d = 0", "a * d = 0", "exp(a * d) = 1", "a * d + b = b"])
def test_a_union_is_the_mean_of_its_cases(text):
    cases = [evidence(MILD.heights(*axes)) for axes in ([0], [3], [0, 3])]
    exact = {key: special.logsumexp([c[key] for c in cases]) - np.log(3) for key in cases[0]}
    result = MILD.ask(text)
    assert_matches(result, exact)
    assert "3 cases" in result.notes[0]


def test_a_union_finds_a_factor_that_is_far_from_zero():
    means = Means((5.0, 0.1))
    cases = [evidence(means.heights(1))["log_bf01"], -np.inf, -np.inf]
    assert_matches(means.ask("a * b = 0"), {"log_bf01": special.logsumexp(cases) - np.log(3)})


def test_a_side_leaves_the_spread_at_the_hypothesis_own():
    """With b forced to its edge, the spread would be ten times larger, and so would the NDC."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 2))
    with pm.Model() as model:
        mean = x @ pm.math.stack([pm.Normal("a", 0, 100), pm.Normal("b", 0, 100)])
        pm.Normal("y", mean, pm.HalfNormal("sigma", 20), observed=rng.normal(x @ [0.1, 10]))
    fit = {"model": model, "idata": posterior_trace(model, b=10), **QUIET}
    for alone in ("a = 0", "-0.1 < a < 0.1"):
        without, up, down = (
            ndc.hypothesis(alone + side, against="unconstrained", **fit)
            for side in ("", " and b > 0", " and b < 9.7")
        )
        assert_close(up.log_ndc01, np.hypot(up.mcse, without.mcse), without.log_ndc01 + np.log(2))
        assert down.reliable


@settings(max_examples=4, deadline=None)
@given(st.permutations("abcd"), st.sampled_from([0.0, 0.2]))
def test_the_probabilities_of_a_partition_sum_to_one(names, edge):
    x, y, z, _ = names
    parts = [
        f"{x} - {y} > {edge}",
        f"{x} - {y} < {edge} and {z} > 0",
        f"{x} - {y} < {edge} and {z} < 0",
    ]
    table = ndc.rank_hypotheses(parts, **MILD.fit).loc[parts]
    above = stats.norm(0, MILD.sd * 2**0.5).sf(edge)
    positive = stats.norm(MILD.centre, MILD.sd).sf(0)
    shares = [above, (1 - above) * positive, (1 - above) * (1 - positive)]
    assert_close(np.log(shares @ np.exp(table["log_bf"])), table["mcse"].max(), 0)
    assert_close(np.log([0.5, 0.25, 0.25] @ np.exp(table["log_ndc"])), table["mcse"].max(), 0)
    assert table["prob"].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "options", "names", "keywords"),
    [
        ("a = 0.2", {}, "a", {"null": 0.2}),
        ("a = 0 and b = 0", {}, ["a", "b"], {}),
        ("a = 0", {"against": "a > 0"}, "a", {"alternative": "greater"}),
        ("a = b = 0", {"against": "a < 0 and b < 0"}, ["a", "b"], {"alternative": "less"}),
        ("-0.1 < a < 0.1", {}, "a", {"rope": (-0.1, 0.1)}),
        (
            "abs(a) <= 0.1",
            {"against": "a > 0.1"},
            "a",
            {"rope": (-0.1, 0.1), "alternative": "greater"},
        ),
        ("0 < a < 2", {"null": 1.5}, "a", {"rope": (0, 2), "null": 1.5}),
        ("1 < exp(a) < 2", {"null": 1.5}, "exp(a)", {"rope": (1, 2), "null": 1.5}),
    ],
)
def test_text_agrees_with_keywords(text, options, names, keywords):
    first, second = MILD.ask(text, **options), MILD.ask(names, **keywords)
    for key in ("log_bf01", "log_ndc01"):
        assert_agree(first, second, key)


def test_hypotheses_are_ranked():
    given = {"equal": "a = b", "more": "a > b", "less": "a < b", "any": "unconstrained"}
    odds = {"equal": 1, "more": 1, "less": 2, "any": 1}
    table = ndc.rank_hypotheses(given, prior_probs=odds, **MILD.fit)
    less = MILD.shares(lambda a, b, c, d: a < b)
    assert_close(
        table.loc["less", "log_ndc"], table.loc["less", "mcse"], evidence(less)["log_ndc01"]
    )
    assert table.loc["any", ["log_ndc", "log_bf", "mcse"]].tolist() == [0, 0, 0]
    weights = np.exp(table["log_ndc"]) * table.index.map(odds)
    np.testing.assert_allclose(table["prob"], weights / weights.sum())
    assert table["prob"].is_monotonic_decreasing


def test_gamma_multiplies_a_question_of_several_tests_once():
    text = "a = 0 and b > 0"
    assert MILD.ask(text, gamma=3).log_ndc01 - MILD.ask(text).log_ndc01 == pytest.approx(
        np.log(3), abs=1e-3
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a > 0 and a < 0", "contradict"),
        ("a < b < c < a", "contradict"),
        ("a = b and a > b", "contradict"),
        ("a = 0 and a = 1", "contradict"),
        ("a = b and b = c and a - c = 1", "contradict"),
        ("a = 0 and a != 0", "contradict"),
        ("exp(a) < 0", "contradict"),
        ("a > 0 or a <= 0", "all values"),
        ("exp(a) > 0", "all values"),
        ("a - a = 0", "all values"),
        ("1 = 1", "nothing to test"),
        ("exp(a) = 0", "cannot reach"),
        ("a ** 2 = -1", "cannot reach"),
        ("abs(a) = 0", "not smooth"),
        ("max(a, 0) = 0", "not smooth"),
        ("a = 1 / 0", "finite"),
    ],
)
def test_a_hypothesis_with_no_meaning_is_refused(text, message):
    with pytest.raises(ndc.Refused, match=message):
        MILD.ask(text)
