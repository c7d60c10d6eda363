"""Estimates are of the unconstrained posterior, whatever was asked and whatever the trace."""

from functools import cache

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_ndc as ndc
from pymc_ndc._api.estimates import summarised

from ..helpers import QUIET, posterior_trace, rough_trace, run, run_pair, with_z

# The fewest effective draws that any of these has.
EFFECTIVE = 1000
Y = np.stack([with_z(z, 25) for z in (0.5, 1.5, 3, -1, 0, 2)], axis=1)
MEANS, SD = Y.mean(axis=0) * 25 / 25.01, 25.01**-0.5


def assert_estimate(row, posterior):
    """Within four Monte Carlo errors of a mean and of each quantile."""
    assert abs(row["mean"] - posterior.mean()) < 4 * posterior.std() / np.sqrt(EFFECTIVE)
    for end, share in (("lower", 0.025), ("upper", 0.975)):
        assert abs(posterior.cdf(row[end]) - share) < 4 * np.sqrt(0.025 * 0.975 / EFFECTIVE)


@cache
def means(trace=posterior_trace):
    with pm.Model(coords={"k": list("abcdef")}) as model:
        pm.Normal("y", pm.Normal("mu", 0, 10, dims="k"), 1, observed=Y)
    return {"model": model, "idata": trace(model), **QUIET}


A, B, C = (stats.norm(mean, SD) for mean in MEANS[:3])
AB, BC = (stats.norm(gap, SD * np.sqrt(2)) for gap in -np.diff(MEANS[:3]))


@pytest.mark.parametrize("trace", [posterior_trace, rough_trace])
@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("mu[a]", {"alternative": "less"}, {"mu[a]": A}),
        ("mu[b]", {"rope": (-0.1, 0.1)}, {"mu[b]": B}),
        ("mu[a] < mu[b] < mu[c]", {}, {"mu[a] - mu[b]": AB, "mu[b] - mu[c]": BC}),
        ("mu[a] = 0", {"against": "mu[c] > 0"}, {"mu[a]": A, "mu[c]": C}),
        ("exp(mu[b]) = 1", {}, {"exp(mu[b])": stats.lognorm(SD, scale=np.exp(MEANS[1]))}),
    ],
)
def test_each_kind_of_question(trace, text, options, expected):
    found = ndc.hypothesis(text, mcse=0.05, **options, **means(trace)).estimate
    assert list(found.index) == list(expected)
    for label, posterior in expected.items():
        assert_estimate(found.loc[label], posterior)


def test_a_good_trace_gives_its_own_summary_under_its_labels():
    found = ndc.hypothesis("mu = 0", **means()).estimate
    draws = means()["idata"]["posterior"]["mu"].values.reshape(-1, 6)
    assert list(found.index) == [f"mu[{k}]" for k in "abcdef"]
    np.testing.assert_allclose(found["mean"], draws.mean(axis=0))
    np.testing.assert_allclose(found[["lower", "upper"]].T, np.quantile(draws, [0.025, 0.975], 0))


def test_rows_of_a_table_in_a_batch_and_alone():
    table = ndc.summary(var_names=["mu", "mu[a] > 0", "mu = 0"], mcse=0.05, **means())
    for (_, row), mean in zip(table.iloc[:7].iterrows(), [*MEANS, MEANS[0]]):
        assert_estimate(row, stats.norm(mean, SD))
    assert table.loc["mu = 0", ["mean", "lower", "upper"]].isna().all()
    for name, log in (("ndc10", "log_ndc01"), ("bf10", "log_bf01"), ("evidence10", "log_ndc01")):
        np.testing.assert_allclose(np.log(table[name]), -table[log])


@pytest.mark.parametrize("side", ["two-sided", "greater"])
def test_a_mode_that_the_trace_missed_counts(side):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", 0.1, 1) ** 2, 1, observed=4 + with_z(0))
    grid = np.linspace(-3, 3, 60001)
    weights = stats.norm.pdf(grid[1:], 0.1) * stats.norm.pdf(grid[1:] ** 2, 4, 0.1)
    result = run("theta", model, near={"theta": 2}, alternative=side)
    assert result.idata["posterior"]["theta"].min() > 0
    assert_estimate(
        result.estimate.loc["theta"], stats.rv_histogram((weights, grid), density=False)
    )


@pytest.mark.parametrize("side", ["two-sided", "less"])
def test_declared_models(side):
    with pm.Model() as null:
        pm.Normal("y", 0, 1, observed=Y[:, 1])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", 0, 10), 1, observed=Y[:, 1])
    assert_estimate(run_pair(null, model, alternative=side).estimate.loc["theta"], B)


def test_a_spread():
    with pm.Model() as model:
        pm.Normal("y", pm.HalfNormal("s", 1) * pm.Normal("z", shape=6), 1, observed=Y)
    grid = np.linspace(0, 4, 4001)
    middles = (grid[1:] + grid[:-1]) / 2
    each = stats.norm.pdf(Y.mean(axis=0)[:, None], 0, np.hypot(middles, 0.2))
    posterior = stats.rv_histogram((stats.norm.pdf(middles) * each.prod(0), grid), density=False)
    assert_estimate(run("s", model).estimate.loc["s"], posterior)


def test_weighted_draws_and_a_quantity_with_no_mean():
    rng = np.random.default_rng(0)
    x = rng.normal(0, 2, (20_000, 1))
    [row] = summarised(x, stats.norm.pdf(x[:, 0], 1) / stats.norm.pdf(x[:, 0], 0, 2))
    assert_estimate(dict(zip(["mean", "lower", "upper"], row)), stats.norm(1))
    [(mean, lower, upper)] = summarised(rng.standard_cauchy((4000, 1)))
    assert np.isnan(mean) and lower < 0 < upper
