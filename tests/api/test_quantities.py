"""Any smooth quantity at any null: one answer for each set, against quadrature."""

from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import pymc_ndc as ndc

from ..helpers import QUIET, assert_agree, assert_matches, posterior_trace, rough_trace
from ..reference.questions import QUESTIONS
from .normal_means import Means, evidence

NEAR = {"mean_a": 100, "mean_b": 100, "sd_a": 5, "sd_b": 5}
TWO = Means((0.6, 0.4), sd=3)


@cache
def fitted(name):
    case = QUESTIONS[name](seed=1)
    near = {key: value for key, value in NEAR.items() if key in case.model}
    # Short chains cannot be run on a centred funnel, or from the middle of a very wide prior.
    near |= {"spread": 0.5} if "spread" in case.model else {}
    trace = rough_trace if name == "spread_centred" else posterior_trace
    return case, {"model": case.model, "idata": trace(case.model, **near), **QUIET}


@pytest.mark.parametrize("name", [name for name in QUESTIONS if name != "change_point"])
def test_reference_questions(name):
    case, fit = fitted(name)
    assert_matches(ndc.hypothesis(**case.hypothesis, **fit), case.exact())


WRAPPERS = ["{}", "exp({})", "expit({})", "3 * ({}) - 1", "-({})", "({}) ** 3", "arctan({})"]
NULLS = [
    ["a @ b", "a - b @ 0", "(a - b) / (1 + b ** 2) @ 0", "exp(a) / exp(b) @ 1"],
    ["a @ 0.5", "2 * a + b @ 1 + b"],
    ["a * exp(b) @ 1", "a @ exp(-b)", "a - 1 / exp(b) @ 0"],
]


@cache
def plainly(spelling):
    return TWO.ask(spelling.replace("@", "="))


@settings(max_examples=8, deadline=None)
@given(
    st.sampled_from([(n[0], s) for n in NULLS for s in n]), st.sampled_from(WRAPPERS), st.booleans()
)
def test_every_spelling_of_a_null_has_one_answer(pair, wrapper, swapped):
    sides = [wrapper.format(side) for side in pair[1].split(" @ ")]
    result = TWO.ask(" = ".join(sides[::-1] if swapped else sides))
    for key in ("log_bf01", "log_ndc01"):
        assert_agree(result, plainly(pair[0]), key)


def on_curve(means, t, a, b):
    """The null is the curve (a(t), b(t)), on a grid of t."""
    points, tangents = np.c_[a, b], np.c_[np.gradient(a, t), np.gradient(b, t)]
    lengths = np.hypot(*tangents.T)
    normals = tangents[:, ::-1] / lengths[:, None]
    posterior, prior = (
        x.pdf(points).prod(axis=1) * lengths for x in (means.posterior, means.prior)
    )
    widths = np.sqrt(2 * np.pi * normals**2 @ means.reference().var())
    return np.array([integrate.simpson(y, x=t) for y in (posterior, prior, posterior * widths)])


def test_a_curved_null():
    t = np.linspace(-4, 20, 20001)
    posterior, prior, ndc01 = np.log(on_curve(TWO, t, np.exp(-t), t))
    assert_matches(TWO.ask("a * exp(b) = 1"), {"log_bf01": posterior - prior, "log_ndc01": ndc01})


@pytest.mark.parametrize(
    "means",
    [TWO, pytest.param(Means((0.2, 0.1), sd=3), marks=pytest.mark.slow), Means((0.6, 0.4), sd=100)],
)
def test_a_product_away_from_zero_has_two_branches(means):
    t = np.linspace(-12, 8, 40001)
    total = sum(on_curve(means, t, s * np.exp(t), s * 0.1 * np.exp(-t)) for s in (1, -1))
    posterior, prior, ndc01 = np.log(total)
    assert_matches(means.ask("a * b = 0.1"), {"log_bf01": posterior - prior, "log_ndc01": ndc01})


def test_a_curved_null_joins_on_to_a_flat_one():
    case, fit = fitted("odds_ratio")
    assert_matches(ndc.hypothesis("odds_ratio = 1.0001", **fit), case.exact())


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("a * exp(b) > 1", lambda a, b: a * np.exp(b) > 1),
        ("a * b > 0.2", lambda a, b: a * b > 0.2),
        ("a > 0.2 / b", lambda a, b: a > 0.2 / b),
        (
            "(a - 0.6) ** 2 + (b - 0.3) ** 2 < 0.16",
            lambda a, b: (a - 0.6) ** 2 + (b - 0.3) ** 2 < 0.16,
        ),
        ("a * exp(b) > 2.5", lambda a, b: a * np.exp(b) > 2.5),
        ("a ** 2 + b ** 2 < 0.4", lambda a, b: a**2 + b**2 < 0.4),
    ],
)
def test_a_region_with_a_curved_edge(text, holds):
    shares = np.r_[TWO.shares(holds)[:2], 0.5]
    assert_matches(TWO.ask(text), evidence(shares, 1 - shares))


def test_an_interval_of_a_ratio():
    case, fit = fitted("relative_risk")
    k = case.model["y"].tag.observations.data
    draws = stats.beta(k + 1, [400, 520] - k + 1).ppf(stats.qmc.Sobol(2, seed=0).random_base2(18))
    ratio = draws[:, 1] / draws[:, 0]
    # Under uniform priors, a ratio is below r < 1 with probability r / 2.
    exact = special.logit(np.mean((ratio > 0.8) & (ratio < 1.25))) - special.logit(0.2)
    text = ndc.hypothesis("0.8 < treated / control < 1.25", null=1, **fit)
    assert_matches(text, {"log_bf01": exact})
    assert_agree(text, ndc.hypothesis("treated / control", rope=(0.8, 1.25), null=1, **fit))


def test_an_effect_size_away_from_zero_has_one_answer():
    _, fit = fitted("effect_size")
    spread = "sqrt((sd_a**2 + sd_b**2) / 2)"
    texts = f"(mean_b - mean_a) / {spread} = 0.5", f"mean_b = mean_a + {spread} / 2"
    for key in ("log_bf01", "log_ndc01"):
        assert_agree(*(ndc.hypothesis(text, **fit) for text in texts), key)


def test_a_pytensor_expression():
    case, fit = fitted("median_dose")
    a, b = case.model["a"], case.model["b"]
    assert_matches(ndc.hypothesis(-a / b, null=2, **fit), case.exact())
    shares = TWO.shares(lambda a, b: (a > b) & (b > 0))
    a, b = TWO.model["a"], TWO.model["b"]
    assert_matches(TWO.ask((a > b) & (b > 0)), evidence(shares, 1 - shares))
    with pytest.raises(ndc.Refused, match="not this model's"):
        TWO.ask(2 * case.model["a"])
    with pytest.raises(ndc.Refused, match="a = b"):
        TWO.ask(a == b)


def test_an_average_marginal_effect():
    rng = np.random.default_rng(3)
    x = rng.normal(size=150)
    arm = rng.binomial(1, 0.5, 150)
    with pm.Model() as model:
        a, b, c = (pm.Normal(name, 0, 2.5) for name in "abc")
        y = rng.binomial(1, special.expit(x + 0.5 * arm))
        pm.Bernoulli("y", logit_p=a + b * arm + c * pm.Data("x", x), observed=y)
    fit = {"model": model, "idata": posterior_trace(model), **QUIET}
    effect, plain = "mean(expit(a + b + c * x) - expit(a + c * x))", ndc.hypothesis("b", **fit)
    for null in (0, 1e-4):
        for key in ("log_bf01", "log_ndc01"):
            assert_agree(ndc.hypothesis(f"{effect} = {null}", **fit), plain, key)


def correlated(order, rows=40):
    return np.random.default_rng(1).multivariate_normal(
        np.zeros(order), 0.7 * np.eye(order) + 0.3, rows
    )


def test_an_lkj_correlation_and_deviation():
    x = correlated(2) * [1, 2]
    with pm.Model() as model:
        factor, *_ = pm.LKJCholeskyCov("cov", n=2, eta=2, sd_dist=pm.HalfNormal.dist(5))
        pm.MvNormal("y", np.zeros(2), chol=factor, observed=x)
    fit = {"model": model, "idata": posterior_trace(model), **QUIET}
    s, t, r = np.ix_(
        np.linspace(0.4, 2, 161), np.linspace(1, 4, 151), np.linspace(-0.99, 0.99, 199)
    )
    (xx, xy), (_, yy) = x.T @ x
    squares = (xx / s**2 + yy / t**2 - 2 * r * xy / (s * t)) / (1 - r**2)
    log = -len(x) * np.log(s * t * np.sqrt(1 - r**2)) - squares / 2 - (s**2 + t**2) / 50
    weights = special.softmax(log + np.log(1 - r**2))
    of_r, of_t = weights.sum(axis=(0, 1)) / 0.01, weights.sum(axis=(0, 2)) / 0.02
    for null, density in ((0, of_r[99]), (0.3, of_r[129])):
        prior, unit = 0.75 * (1 - null**2), stats.norm(0, 1 - null**2).pdf(0)
        assert_matches(
            ndc.hypothesis(f"cov_corr[0, 1] = {null}", **fit), evidence([density, prior, unit])
        )
    exact = np.log(of_t[50] / stats.halfnorm(scale=5).pdf(2))
    assert_matches(ndc.hypothesis("cov_stds[1] = 2", **fit), {"log_bf01": exact})
    positive = special.logit(of_r[100:].sum() * 0.01 + of_r[99] * 0.005)
    assert_matches(
        ndc.hypothesis("cov_corr[1, 0] > 0", **fit), {"log_bf01": positive, "log_ndc01": positive}
    )


@pytest.mark.parametrize("with_deviations", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_one_of_three_correlations(with_deviations):
    x = correlated(3)
    with pm.Model() as model:
        if with_deviations:
            factor, *_ = pm.LKJCholeskyCov("cov", n=3, eta=1, sd_dist=pm.LogNormal.dist(0, 1e-3))
        else:
            factor = pm.LKJCorr("r", n=3, eta=1)
            pm.Deterministic("cov_corr", factor @ factor.T)
        pm.MvNormal("y", np.zeros(3), chol=factor, observed=x)
    # LKJ(1) is uniform over the matrices, and each correlation is then Beta(1.5, 1.5) on (-1, 1).
    a, b, c = np.ix_(*[np.linspace(-0.98, 0.98, 99)] * 3)
    s, det = x.T @ x, np.maximum(1 + 2 * a * b * c - a**2 - b**2 - c**2, 1e-9)
    squares = s[0, 0] * (1 - c**2) + s[1, 1] * (1 - b**2) + s[2, 2] * (1 - a**2)
    squares = squares + 2 * (s[0, 1] * (b * c - a) + s[0, 2] * (a * c - b) + s[1, 2] * (a * b - c))
    log = np.where(det > 1e-9, -len(x) / 2 * np.log(det) - squares / det / 2, -np.inf)
    density = special.softmax(log).sum(axis=(0, 1))[49] / 0.02
    result = ndc.hypothesis("cov_corr[1, 2]", model=model, idata=posterior_trace(model), **QUIET)
    assert_matches(result, {"log_bf01": np.log(density / (2 / np.pi))})


def test_cells_of_a_table():
    counts = np.array([30, 52, 18, 40])
    with pm.Model(coords={"cell": list("abcd")}) as model:
        pm.Multinomial("y", 140, pm.Dirichlet("p", np.ones(4), dims="cell"), observed=counts)
    fit = {"model": model, "idata": posterior_trace(model), **QUIET}
    # Given s = p[a] + p[d], p[a] / s is a Beta variable, and their difference has variance s.
    share, total = stats.beta(31, 41).pdf(0.5) / 2, stats.beta(72, 72)
    exact = share * total.expect(lambda s: np.sqrt(2 * np.pi / s))
    assert_matches(ndc.hypothesis("p[a] = p[d]", **fit), {"log_ndc01": np.log(exact)})
    texts = "p[a] * p[d] = p[b] * p[c]", "p[a] / p[b] / (p[c] / p[d]) = 1"
    for key in ("log_bf01", "log_ndc01"):
        assert_agree(*(ndc.hypothesis(text, **fit) for text in texts), key)


@cache
def groups():
    rng, group = np.random.default_rng(0), np.repeat(np.arange(8), 15)
    y = rng.normal(1 + 0.5 * rng.normal(size=8)[group])
    with pm.Model() as model:
        spread = pm.Gamma("spread", 8, 16)
        u = pm.Deterministic("u", pm.Normal("mu", 0, 3) + spread * pm.Normal("z", shape=8))
        pm.Normal("y", u[group], 1, observed=y)
    return {"model": model, "idata": posterior_trace(model), **QUIET}, np.bincount(group, y) / 15


@pytest.mark.parametrize(
    "texts",
    [
        ("u[0] = log(2)", "exp(u[0]) = 2"),
        ("u[0] = 2 * u[1]", "u[0] / u[1] = 2"),
        ("spread = 0", "spread ** 2 / (spread ** 2 + mu ** 2 + 1) = 0"),
    ],
)
def test_hyperparameters_keep_their_priors_under_any_spelling(texts):
    assert_agree(*(ndc.hypothesis(text, **groups()[0]) for text in texts), "log_bf01")


def test_a_side_of_a_group_effect_is_an_event_of_the_whole_model():
    fit, means = groups()
    after, before, weights = [], [], []
    for s in (grid := np.linspace(0.02, 2, 100)):
        prior = 9 + s**2 * np.eye(8)
        gain = prior @ np.linalg.inv(prior + np.eye(8) / 15)
        after.append(stats.norm((gain @ means)[0], np.sqrt(gain[0, 0] / 15)).sf(1))
        before.append(stats.norm(0, np.sqrt(prior[0, 0])).sf(1))
        weights.append(stats.multivariate_normal(cov=prior + np.eye(8) / 15).pdf(means))
    prior = stats.gamma(8, scale=1 / 16).pdf(grid)
    shares = [np.average(after, weights=weights * prior), np.average(before, weights=prior), 0.5]
    assert_matches(ndc.hypothesis("u[0] > 1", **fit), evidence(shares, 1 - np.array(shares)))


def test_expressions_that_print_alike_are_told_apart():
    a, b = TWO.model["a"], TWO.model["b"]
    first, second = (pt.exp(x).astype("float64") for x in (a, b))
    first.name = second.name = "growth"
    shares = TWO.shares(lambda a, b: (a > 0) & (b > 0))
    assert_matches(TWO.ask((first > 1) & (second > 1)), evidence(shares, 1 - shares))


def test_a_spread_of_zero_with_a_side():
    fit = groups()[0]
    alone, both = (ndc.hypothesis(text, **fit) for text in ("spread = 0", "spread = 0 and mu > 0"))
    # The data leave no doubt of the side, which has half of the prior.
    assert_matches(both, {"log_bf01": alone.log_bf01 + np.log(2)}, most=0.04)
