"""Slopes in each prior's width, against central differences of exact evidence."""

from functools import cache

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_ndc as ndc
from pymc_ndc._api.sensitivity import _slopes

from ..helpers import (
    QUIET,
    log_quad,
    normal_mean,
    posterior_trace,
    regression_result,
    run,
    run_pair,
    with_z,
)
from ..reference import exact

STEP = 0.02
# The reference's quadrature over a step, and the bias of our own differences.
SLACK = 0.01
KEYS = {"ndc": "log_ndc01", "bayes_factor": "log_bf01"}


def assert_slopes(result, evidence, names):
    """`evidence` takes a factor on each prior's width, by name."""
    found = result.sensitivity
    errors = dict(zip(found.index, _slopes(result.details.outcome).errors))
    for name in names:
        low, high = (evidence(**{name: np.exp(sign * STEP)}) for sign in (-1, 1))
        slope = (high[KEYS[result.basis]] - low[KEYS[result.basis]]) / (2 * STEP)
        assert abs(found[name] - slope) < 4 * errors[name] + SLACK, (name, found[name], slope)


@cache
def uncentred(groups=0):
    """The intercept's prior conflicts with a covariate whose mean is 3."""
    rng = np.random.default_rng(2)
    x, g = rng.normal(3, 1, 48), np.arange(48) % 6
    y = -1 + 0.3 * x + rng.normal(size=48) + (rng.normal(size=6)[g] if groups else 0)
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 0.5) + pm.Normal("b", 0, 3) * x
        if groups:
            mean += pm.HalfNormal("s", 0.4) * pm.Normal("z", shape=6)[g]
        pm.Normal("y", mean, pm.HalfNormal("sigma", 0.5), observed=y)

    @cache
    def evidence(a=1, b=1, sigma=1, s=1, positive=False):
        more = {"groups": g, "group_sd": 0.4 * s} if groups else {}
        widths = {"sd": 3 * b, "nuisance_sd": 0.5 * a, "sigma_sd": 0.5 * sigma}
        return exact.gaussian(y, x[:, None], np.ones((48, 1)), positive=positive, **widths, **more)

    return {"model": model, "idata": posterior_trace(model), **QUIET}, evidence


@pytest.mark.parametrize("basis", KEYS)
@pytest.mark.parametrize("side", ["two-sided", "greater"])
def test_a_regression(basis, side):
    given, evidence = uncentred()
    result = ndc.hypothesis("b", basis=basis, alternative=side, **given)
    assert_slopes(result, lambda **k: evidence(positive=side == "greater", **k), "ab")
    assert_slopes(result, lambda **k: evidence(positive=side == "greater", **k), ["sigma"])
    assert abs(result.sensitivity["a"]) > 0.5
    assert "prior of 'a'. Widening that favours M1" in result.notes[0]


@pytest.mark.parametrize("basis", KEYS)
def test_group_effects(basis):
    given, evidence = uncentred(groups=6)
    assert_slopes(ndc.hypothesis("b", basis=basis, **given), evidence, ["a", "b", "s", "sigma"])


def test_a_harmless_prior_gets_no_note():
    result = regression_result()
    assert not result.notes
    assert list(result.sensitivity.index) == ["beta", "alpha", "sigma"]
    assert np.abs(result.sensitivity).max() < 0.02


def test_a_row_of_a_table_has_the_note():
    table = ndc.summary(var_names="b", **uncentred()[0])
    assert "prior of 'a'" in table.loc["b", "note"]


@pytest.mark.parametrize("basis", KEYS)
@pytest.mark.parametrize("family", ["LogNormal", "InverseGamma"])
def test_a_hyperprior(basis, family):
    with pm.Model() as model:
        s = pm.LogNormal("s", -1, 0.5) if family == "LogNormal" else pm.InverseGamma("s", 6, 2)
        pm.Normal("y", pm.Normal("theta", 0, s), 1, observed=with_z(2.5))

    def evidence(s=1, theta=1):
        lognormal = stats.lognorm(0.5 * s, scale=np.exp(-1))
        prior = lognormal if family == "LogNormal" else stats.invgamma(6, scale=2 * s)

        def mean(log_function):
            return log_quad(lambda u: prior.logpdf(np.exp(u)) + u + log_function(np.exp(u)), -8, 6)

        alt = mean(lambda x: stats.norm.logpdf(0.25, 0, np.hypot(theta * x, 0.1)))
        log_bf01 = stats.norm.logpdf(0.25, 0, 0.1) - alt
        return {"log_bf01": log_bf01, "log_ndc01": log_bf01 + mean(lambda x: -np.log(theta * x))}

    assert_slopes(run("theta", model, basis=basis), evidence, ["s", "theta"])


@pytest.mark.parametrize("basis", KEYS)
@pytest.mark.parametrize(
    ("text", "m0", "m1"),
    [
        ("theta = 0", None, (-np.inf, np.inf)),
        ("theta = 0", None, (0, np.inf)),
        ("theta > 0", (0, np.inf), None),
        ("-0.1 < theta < 0.1", (-0.1, 0.1), None),
    ],
)
def test_a_prior_that_is_centred_elsewhere(basis, text, m0, m1):
    def odds(normal):
        inside = np.diff(normal.cdf(m0)).item() if m0 else normal.pdf(0)
        return np.log(inside / (np.diff(normal.cdf(m1)).item() if m1 else 1 - inside))

    def evidence(theta=1):
        precision = 100 + (0.2 * theta) ** -2
        after = odds(stats.norm((10 + 0.3 / (0.2 * theta) ** 2) / precision, precision**-0.5))
        before = odds(stats.norm(0.3, 0.2 * theta))
        return {"log_bf01": after - before, "log_ndc01": after - odds(stats.norm())}

    model = normal_mean(with_z(1), lambda: pm.Normal("theta", 0.3, 0.2))
    against = "theta > 0" if m1 == (0, np.inf) else "complement"
    assert_slopes(run(text, model, against=against, basis=basis), evidence, ["theta"])


@pytest.mark.parametrize("basis", KEYS)
def test_a_positive_parameter(basis):
    y = np.random.default_rng(0).poisson(1.5, 20)
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 6, 3), observed=y)

    def evidence(rate=1):
        after = stats.gamma.logpdf(1, 6 + y.sum(), scale=1 / (3 / rate + 20))
        return {"log_bf01": after - stats.gamma.logpdf(1, 6, scale=rate / 3), "log_ndc01": after}

    assert_slopes(run("rate = 1", model, basis=basis), evidence, ["rate"])


@pytest.mark.parametrize("prior", [pm.Normal, pm.ZeroSumNormal])
def test_a_contrast_within_one_variable(prior):
    y = np.c_[with_z(2, 25), with_z(-1, 25), with_z(0, 25)]
    with pm.Model() as model:
        pm.Normal("y", prior("mu", sigma=0.3, shape=3), 1, observed=y)

    def evidence(mu=1):
        densities = stats.norm.logpdf(0.6, 0, np.sqrt(2 / 25 + np.array([0, 2 * (0.3 * mu) ** 2])))
        return {"log_bf01": densities[0] - densities[1]}

    assert_slopes(run("mu[0] = mu[1]", model), evidence, ["mu"])


def test_a_declared_null_has_its_own_priors():
    x = np.tile([0.0, 1.0], 15)
    y = 0.8 + 0.3 * x + with_z(0, 30)

    def build(sd, with_slope):
        with pm.Model() as model:
            mean = pm.Normal("a", 0, sd) + (pm.Normal("b", 0, 0.5) * x if with_slope else 0)
            pm.Normal("y", mean, 1, observed=y)
        return model

    def evidence(a=1, b=1):
        covariances = (0.3 * a) ** 2, (0.6 * a) ** 2 + (0.5 * b) ** 2 * np.outer(x, x)
        null, alt = (stats.multivariate_normal(cov=np.eye(30) + c).logpdf(y) for c in covariances)
        return {"log_bf01": null - alt}

    assert_slopes(run_pair(build(0.3, False), build(0.6, True)), evidence, "ab")


def test_a_spread_at_zero():
    y = np.random.default_rng(1).normal(size=6) * 0.5 + with_z(0, 60).reshape(10, 6)
    with pm.Model() as model:
        pm.Normal("y", pm.HalfNormal("s", 0.5) * pm.Normal("z", shape=6), 1, observed=y)

    def evidence(s=1, z=1):
        def likelihood(x):
            return stats.norm.logpdf(y.mean(axis=0)[:, None], 0, np.sqrt((z * x) ** 2 + 0.1)).sum(0)

        alt = log_quad(lambda x: stats.halfnorm.logpdf(x, scale=0.5 * s) + likelihood(x), 0, 5)
        log_bf01 = likelihood(np.zeros(1)).item() - alt
        return {"log_bf01": log_bf01, "log_ndc01": log_bf01 - np.log(s)}

    assert_slopes(run("s", model, basis="bayes_factor"), evidence, "sz")
    calibrated = run("s", model, basis="ndc")
    assert_slopes(calibrated, evidence, "s")
    # The unit information is a mean over this prior, so the draws alone do not give its slope.
    assert np.isnan(calibrated.sensitivity["z"])


def test_a_region_whose_outside_is_found_by_subtraction():
    y = np.c_[with_z(0.3, 25), with_z(0.6, 25)]
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 0.3, shape=2), 1, observed=y)

    def evidence(mu=1):
        precision = 25 + (0.3 * mu) ** -2
        inside = special.ndtr(25 * y.mean(axis=0) / np.sqrt(precision)).prod()
        return {"log_bf01": special.logit(inside) - special.logit(0.25)}

    result = run("mu > 0", model)
    assert result.details.outcome.evidence.comparison.overlap
    assert_slopes(result, evidence, ["mu"])


def test_what_has_no_slope_is_nan():
    with pm.Model() as model:
        mean = pm.Flat("a") + pm.Normal("b", 0, 10) * np.tile([-1, 1], 50)
        pm.Normal("y", mean, pm.Uniform("sigma", 0, 5), observed=with_z(1))
    assert run("b", model).sensitivity.isna().to_dict() == {"a": True, "b": False, "sigma": True}
    several = ndc.hypothesis("a = 0 or b = 0", **uncentred()[0]).sensitivity
    assert list(several.index) == ["a", "b", "sigma"] and several.isna().all()
