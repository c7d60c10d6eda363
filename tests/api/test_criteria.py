"""The other criteria, against closed forms."""

from itertools import combinations

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_ndc as ndc

from ..helpers import (
    YARN,
    assert_close,
    formula_2,
    normal_mean,
    regression_result,
    run,
    run_pair,
    with_z,
    yarn,
)
from ..reference import exact


def assert_criteria(table, expected, most=0.03):
    for name, value in expected.items():
        assert table.loc[name, "note"] == ""
        assert_close(*table.loc[name, ["log_evidence01", "mcse"]], value, most)


def intrinsic(log_bf01, logs):
    means = {
        "arithmetic": special.logsumexp(logs) - np.log(len(logs)),
        "geometric": np.mean(logs),
        "median": np.median(logs),
    }
    return {f"intrinsic_{name}": log_bf01 - mean for name, mean in means.items()} | {
        "partial": log_bf01 - logs[0]
    }


def test_criteria_with_known_variance():
    z, n, tau = 2.3, 30, 3
    y = with_z(z, n)
    table = ndc.criteria(
        run("theta", normal_mean(y, lambda: ndc.UnitInformation("theta", 1, tau=tau)))
    )
    whole, schwarz = formula_2(z, tau, n), 0.5 * np.log(n) - z**2 / 2
    expected = dict.fromkeys(["schwarz", "limit", "bic"], schwarz) | intrinsic(
        whole, formula_2(y, tau, 1)
    )
    expected |= {
        "bayes_factor": whole,
        "ndc": whole - np.log(tau),
        "laplace": schwarz + y.mean() ** 2 / (2 * tau**2),
        "fractional": whole - formula_2(y.mean(), tau, 1),
        "local": whole - formula_2(0, tau, 1),
    }
    assert set(expected) == set(table.index)
    assert_criteria(table, expected)


def test_criteria_with_unknown_variance():
    n, tau = 12, 4
    y = 3 * with_z(2, n)
    m0, m1 = ndc.models.t_test(y, tau=tau, family="normal")

    def log_bf01(mean, variance, size):
        g = size * tau**2
        return 0.5 * np.log1p(g) + size / 2 * np.log(
            (variance + mean**2 / (1 + g)) / (variance + mean**2)
        )

    whole, pairs = log_bf01(y.mean(), y.var(), n), np.array(list(combinations(y, 2)))
    limit = 0.5 * np.log(n) - n / 2 * np.log1p(y.mean() ** 2 / y.var())
    expected = dict.fromkeys(["schwarz", "limit", "bic"], limit)
    expected |= intrinsic(whole, log_bf01(pairs.mean(axis=1), pairs.var(axis=1), 2))
    expected |= {
        "laplace": 0.5 * np.log(n)
        + n / 2 * np.log((y.var() + y.mean() ** 2 / (n * tau**2)) / (y**2).mean()),
        "fractional": whole - log_bf01(y.mean(), y.var(), 2),
        "local": whole - log_bf01(0, y.var(), 2),
    }
    result = run_pair(m0, m1)
    assert_criteria(ndc.criteria(result, progressbar=False), expected)
    options = ndc.criteria(
        result, ["bic", "fractional", "partial"], n=100, fraction=0.5, training_rows=[2, 5, 7]
    )
    assert_criteria(
        options,
        {
            "bic": limit + 0.5 * np.log(100 / n),
            "fractional": whole - log_bf01(y.mean(), y.var(), 6),
            "partial": whole - log_bf01(y[[2, 5, 7]].mean(), y[[2, 5, 7]].var(), 3),
        },
    )


def test_laplace_is_formula_22_and_a_wide_prior_reaches_the_limit():
    tau, (n1, n2) = 1e4, YARN["n"]
    wide = run_pair(*ndc.models.behrens_fisher(**YARN, tau=tau, origin=0), near={"mu": 50})
    table = ndc.criteria(wide, progressbar=False)
    assert_criteria(table, {"limit": exact.behrens_fisher(tau)["log_ndc01"]})
    assert_close(wide.log_ndc01, wide.mcse, table.loc["limit", "log_evidence01"])
    assert "summary statistics" in table.loc["intrinsic_median", "note"]
    tau, result = 10, yarn()[1]
    posterior = result.idata["posterior"]
    mu, (v1, v2) = posterior["mu"].values, np.moveaxis(posterior["variance"].values, 2, 0)
    score, information = n1 * (50 - mu) - n2 * (55 - mu), n1 * v1 + n2 * v2
    formula_22 = 0.5 * (
        np.log(information / (v1 + v2))
        - score**2 / information
        + (v1 + v2) * (score / information / tau) ** 2
    )
    value = result.log_ndc01 - np.log(np.exp(result.conditional["alt"].values - formula_22).mean())
    assert ndc.criteria(result, "laplace").loc["laplace", "log_evidence01"] == pytest.approx(
        value, abs=1e-3
    )


def test_criteria_of_a_logistic_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    y = rng.binomial(1, special.expit(0.8 * x))
    with pm.Model() as model:
        pm.Bernoulli(
            "y", logit_p=pm.Normal("alpha", 0, 10) + pm.Normal("beta", 0, 10) * x, observed=y
        )
    table = ndc.criteria(run("beta", model), samples=30, progressbar=False)
    assert table["log_evidence01"].notna().all()
    flat = exact.glm(y, x[:, None], np.ones((60, 1)), family="bernoulli", sd=1e5, nuisance_sd=10)
    assert_criteria(table, {"limit": flat["log_ndc01"]})


def test_bic_of_a_table_counts_its_entries():
    counts = np.array([[32, 11], [60, 3]])
    deviance = stats.chi2_contingency(counts, correction=False, lambda_="log-likelihood")[0]
    table = ndc.criteria(run_pair(*ndc.models.two_way_table(counts)), progressbar=False)
    assert_criteria(table, {"bic": 0.5 * (np.log(106) - deviance)})


def test_criteria_that_do_not_apply_say_why():
    with pm.Model() as model:
        effects = pm.HalfNormal("spread") * pm.Normal("z", shape=10)
        pm.Normal("y", pm.Normal("theta", 0, 10) + effects, 1, observed=with_z(2).reshape(10, 10))
    table = ndc.criteria(run("theta", model), ["ndc", "bic", "fractional"], progressbar=False)
    assert table["log_evidence01"].notna().tolist() == [True, False, False]
    assert "latent effects 'z'" in table.loc["bic", "note"]
    with pytest.raises(ValueError, match="Choose from"):
        ndc.criteria(regression_result(), "aic")


def test_intrinsic_bayes_factors_of_many_rows():
    y, tau = with_z(2.3, 20_000), 3
    result = run("theta", normal_mean(y, lambda: ndc.UnitInformation("theta", 1, tau=tau)))
    expected = intrinsic(formula_2(2.3, tau, len(y)), formula_2(y, tau, 1))
    expected["partial"] = formula_2(2.3, tau, len(y)) - formula_2(y[:400].sum() / 20, tau, 400)
    table = ndc.criteria(result, list(expected), training_rows=range(400), progressbar=False)
    assert_criteria(table, expected, 0.2)
