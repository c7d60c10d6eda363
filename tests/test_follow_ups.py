"""The spectrum and the other criteria."""

import pickle
from itertools import combinations

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_ndc as ndc

from .helpers import (
    QUIET,
    assert_close,
    formula_2,
    normal_mean,
    regression,
    regression_result,
    run,
    run_pair,
    with_z,
)
from .reference import exact
from .test_compare import TABLES, YARN


def assert_curve(curve, expected):
    for tau in curve["tau"].values:
        point, values = curve.sel(tau=tau), expected(tau)
        for key in ("log_ndc01", "log_bf01"):
            assert_close(point[key].item(), point["mcse"].item(), values[key])


def assert_criteria(table, expected, most=0.03):
    for name, value in expected.items():
        assert table.loc[name, "note"] == ""
        assert_close(*table.loc[name, ["log_evidence01", "mcse"]], value, most)


def test_figure_1():
    m0, m1 = ndc.models.behrens_fisher(**YARN, tau=10, origin=0)
    curve = ndc.spectrum(ndc.compare(m0, m1, **QUIET), np.geomspace(1, 100, 20), progressbar=False)
    assert_curve(curve, exact.behrens_fisher)
    assert m1["tau"].get_value() == 10


@pytest.mark.parametrize("counts", TABLES)
def test_figure_2(counts):
    result = run_pair(*ndc.models.two_way_table(np.reshape(counts, (2, 2))))
    curve = ndc.spectrum(result, np.geomspace(0.1, 10, 20), progressbar=False)
    assert_curve(curve, lambda tau: exact.two_way_table(counts, tau))


def test_spectrum_of_an_existing_prior():
    _, _, x, y = regression()
    result, others = regression_result("dose"), np.c_[np.ones(80), x[:, 1]]
    curve = ndc.spectrum(result, [0.03, 0.3, 1, 30, 1e4], progressbar=False)
    assert_curve(
        curve,
        lambda tau: exact.gaussian(
            y, x[:, :1], others, sd=100 * tau / result.tau, nuisance_sd=100, sigma_sd=5
        ),
    )
    assert curve["prob_null"][0] == pytest.approx(special.expit(curve["log_bf01"][0].item()))


def test_spectrum_with_an_integer_tau_and_with_an_interval():
    model = normal_mean(with_z(2), lambda: ndc.UnitInformation("theta", 1, tau=pm.Data("tau", 3)))
    curve = ndc.spectrum(run("theta", model), [0.5, 7.5], progressbar=False)
    assert_curve(
        curve,
        lambda tau: {"log_bf01": formula_2(2, tau), "log_ndc01": formula_2(2, tau) - np.log(tau)},
    )

    def expected(tau):
        def log_odds(mean, sd):
            return special.logit(stats.norm.cdf(0.1, mean, sd) - stats.norm.cdf(-0.1, mean, sd))

        after = log_odds(20 / (100 + tau**-2), (100 + tau**-2) ** -0.5)
        return {"log_bf01": after - log_odds(0, tau), "log_ndc01": after - log_odds(0, 1)}

    assert_curve(
        ndc.spectrum(run("theta", model, rope=(-0.1, 0.1)), [0.5, 7.5], progressbar=False), expected
    )


def test_spectrum_refusals():
    with pytest.raises(ValueError, match="positive"):
        ndc.spectrum(regression_result(), [0, 1])
    with pytest.raises(ValueError, match="no model"):
        ndc.spectrum(pickle.loads(pickle.dumps(regression_result())))
    with pytest.raises(ValueError, match="flat"):
        ndc.spectrum(run("theta", normal_mean(with_z(1), lambda: pm.Flat("theta"))))
    with pm.Model() as coin, pytest.raises(ValueError, match="cannot be wider"):
        pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=7)
        ndc.spectrum(run("p", coin, null=0.5), [0.5, 2])


def test_spectrum_of_a_uniform_prior():
    result = run("theta", normal_mean(with_z(2), lambda: pm.Uniform("theta", -5, 5)))

    def expected(tau):
        half = tau * (np.pi / 2) ** 0.5  # as high at the null as Normal(0, tau)
        log_bf01 = np.log(
            20 * half * stats.norm.pdf(2) / np.ptp(stats.norm.cdf([-half, half], 0.2, 0.1))
        )
        return {"log_bf01": log_bf01, "log_ndc01": log_bf01 - np.log(tau)}

    assert_curve(ndc.spectrum(result, [0.1, 1, 50], progressbar=False), expected)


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
    wide = ndc.compare(*ndc.models.behrens_fisher(**YARN, tau=tau, origin=0), **QUIET)
    table = ndc.criteria(wide, progressbar=False)
    assert_criteria(table, {"limit": exact.behrens_fisher(tau)["log_ndc01"]})
    assert_close(wide.log_ndc01, wide.mcse, table.loc["limit", "log_evidence01"])
    assert "summary statistics" in table.loc["intrinsic_median", "note"]
    tau = 10
    result = ndc.compare(*ndc.models.behrens_fisher(**YARN, tau=tau, origin=0), **QUIET)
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


def test_the_marginal_likelihood_of_many_skewed_effects():
    rng = np.random.default_rng(3)
    y = rng.poisson(rng.gamma(3, 1, 600))
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 3, 1, shape=600), observed=y)
    found = ndc.marginal_likelihood(model=model, nuts_sampler="nutpie", mcse=None, **QUIET)
    assert found.diagnostics["overlap"] > 0.5
    assert_close(found.log_value, found.mcse, stats.nbinom.logpmf(y, 3, 0.5).sum(), 0.08)
