"""Each case gives its exact value, or is marked unreliable with a cause and a cure."""

import warnings

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import special, stats

import pymc_ndc as ndc

from ..helpers import (
    QUIET,
    assert_matches,
    formula_2,
    log_quad,
    normal_mean,
    run,
    run_pair,
    sample,
    trace_of,
    with_z,
)
from ..reference import exact


@pytest.fixture
def rng():
    return np.random.default_rng(4)


def on_grid(log_density, *axes):
    cell = np.prod([axis[1] - axis[0] for axis in axes])
    return special.logsumexp(log_density(*np.meshgrid(*axes, indexing="ij"))) + np.log(cell)


@pytest.mark.parametrize("signs", [(1, 1, 1, 1), (1, 1, 1, -1)], ids=["one found", "stuck in both"])
def test_two_modes(signs):
    y = with_z(8, 50)
    model = normal_mean(y, lambda: pm.Normal("theta", 0.5, 2) ** 2)
    with model:
        trace = sample(
            model,
            initvals=[{"theta": float(s)} for s in signs],
            nuts_sampler="pymc",
            init="adapt_diag",
            cores=1,
            draws=300,
            tune=200,
        )
    assert np.all(np.sign(trace["posterior"]["theta"].values.T) == signs)
    value = -log_quad(lambda t: y.sum() * t**2 - 25 * t**4 + stats.norm.logpdf(t, 0.5, 2), -3, 3)
    result = ndc.hypothesis("theta", model=model, idata=trace, **QUIET)
    assert_matches(result, {"log_bf01": value})
    assert "first-order" in result.notes[0]


def test_a_spike_at_the_null_that_the_trace_missed(rng):
    y = with_z(3.5)
    prior = lambda: pm.NormalMixture("theta", [0.9, 0.1], 0, [0.002, 10])  # noqa: E731
    model = normal_mean(y, prior)
    slab = rng.normal(0.35, 0.1, 4000)
    trace = trace_of({"theta": slab[slab > 0.08][:2000].reshape(4, 500)}, {"y": y})
    bf10 = 0.9 * np.exp(-formula_2(3.5, 0.002)) + 0.1 * np.exp(-formula_2(3.5, 10))
    assert_matches(
        ndc.hypothesis("theta", model=model, idata=trace, **QUIET), {"log_bf01": -np.log(bf10)}
    )


def test_a_funnel_with_divergences():
    y, s = np.array([28, 8, -3, 7, -1, 1, 18, 12.0]), np.array([15, 10, 16, 11, 9, 11, 10, 18.0])
    with pm.Model() as model:
        u = pm.Normal("u", pm.Normal("mu", 0, 20), pm.HalfNormal("spread", 5), shape=8)
        pm.Normal("y", u, s, observed=y)
    trace = sample(model)
    assert trace["sample_stats"]["diverging"].sum() > 0

    def log_joint(mu, spread):
        return (
            stats.norm.logpdf(y, mu[..., None], np.hypot(s, spread[..., None])).sum(-1)
            - spread**2 / 50
        )

    spreads = np.arange(0.01, 40, 0.02)
    value = on_grid(lambda t: log_joint(0 * t, t), spreads)
    value -= on_grid(
        lambda m, t: log_joint(m, t) + stats.norm.logpdf(m, 0, 20),
        np.linspace(-40, 60, 301),
        spreads,
    )
    assert_matches(ndc.hypothesis("mu", model=model, idata=trace, **QUIET), {"log_bf01": value})


def test_complete_separation():
    x = np.linspace(-1, 1, 12)
    with pm.Model() as model:
        pm.Bernoulli(
            "y", logit_p=pm.Normal("alpha", 0, 5) + pm.Normal("beta", 0, 20) * x, observed=x > 0
        )

    def log_joint(a, b):
        return special.log_expit(np.sign(x) * (a[..., None] + b[..., None] * x)).sum(
            -1
        ) + stats.norm.logpdf(a, 0, 5)

    alphas = np.linspace(-30, 30, 601)
    below = on_grid(
        lambda a, b: log_joint(a, b) + stats.norm.logpdf(b, 0, 20),
        alphas,
        np.linspace(-20, 130, 751),
    )
    unit = lambda a: np.log(20) + 0.5 * np.log(special.expit(a) * special.expit(-a) * x.var())  # noqa: E731
    expected = {
        "log_bf01": on_grid(lambda a: log_joint(a, 0 * a), alphas) - below,
        "log_ndc01": on_grid(lambda a: log_joint(a, 0 * a) - unit(a), alphas) - below,
    }
    assert_matches(ndc.hypothesis("beta", model=model, **QUIET), expected)


def test_empty_cells():
    counts, tau = np.array([7, 0, 0, 9]), 2
    # Under M1 the four log means are independent.
    below = sum(
        log_quad(lambda e, y=y: y * e - np.exp(e) + stats.norm.logpdf(e, 0, 2 * tau), -40, 6)
        for y in counts
    )

    def log_joint(p):
        eta = p @ exact.CONTRASTS[:3]
        return eta @ counts - np.exp(eta).sum(axis=1) + stats.norm.logpdf(p, 0, 2 * tau).sum(axis=1)

    above = special.logsumexp(exact.weighted_nodes(log_joint, np.ones(3), 21)[1])
    assert_matches(
        run_pair(*ndc.models.two_way_table(counts.reshape(2, 2), tau)),
        {"log_bf01": above - below},
    )


def test_three_observations():
    y = np.array([1.2, 2.4, 0.3])
    t = y.mean() / y.std(ddof=1) * 3**0.5
    value = -1.5 * np.log1p(t**2 / 2) - log_quad(
        lambda u: (
            -0.5 * np.log1p(3 * np.exp(u))
            - 1.5 * np.log1p(t**2 / (1 + 3 * np.exp(u)) / 2)
            + stats.invgamma.logpdf(np.exp(u), 0.5, scale=0.25)
            + u
        ),
        -8,
        40,
    )
    assert_matches(ndc.compare(*ndc.models.t_test(y), **QUIET), {"log_bf01": value})


def test_cauchy_tails():
    with pm.Model() as model:
        pm.Cauchy("y", pm.Cauchy("theta", 0, 5), 1, observed=[4.0])
    value = stats.cauchy.logpdf(4) - stats.cauchy.logpdf(4, scale=6)
    assert_matches(
        run("theta", model),
        {"log_bf01": value, "log_ndc01": value - np.log(5 * np.pi * (0.5 / 2 / np.pi) ** 0.5)},
    )


def line(x, z, y, scale=1.0):
    with pm.Model() as model:
        mean = pm.Normal("beta", 0, 100 * scale) * x + z @ pm.Normal(
            "alpha", 0, 100 * scale, shape=z.shape[1]
        )
        pm.Normal(
            "y",
            mean,
            pm.HalfNormal("sigma", 5 * scale),
            observed=(y * scale).astype(pytensor.config.floatX),
        )
    return model, exact.gaussian(
        y.astype(float),
        x[:, None].astype(float),
        z.astype(float),
        sd=100,
        nuisance_sd=100,
        sigma_sd=5,
    )


def test_nearly_collinear_predictors(rng):
    x = rng.normal(size=50)
    model, expected = line(
        x, np.c_[np.ones(50), x + 1e-3 * rng.normal(size=50)], x + rng.normal(size=50)
    )
    assert_matches(run("beta", model), expected)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_extreme_scales(scale, rng):
    x = rng.normal(size=50)
    model, expected = line(x, np.ones((50, 1)), 0.3 * x + rng.normal(size=50), scale)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        trace = sample(model, nuts_sampler="nutpie")
    assert_matches(ndc.hypothesis("beta", model=model, idata=trace, **QUIET), expected)


def test_float32(rng):
    x = rng.normal(size=50).astype("float32")
    with pytensor.config.change_flags(floatX="float32"):
        model, expected = line(x, np.ones((50, 1), "float32"), 0.3 * x + rng.normal(size=50))
        result = ndc.hypothesis(
            "beta", model=model, nuts_sampler="pymc", cores=1, chains=2, tune=300, **QUIET
        )
    assert_matches(result, expected)


def test_label_switching_is_refused(rng):
    y = np.r_[with_z(0, 20) - 4, with_z(0, 20) + 4]
    with pm.Model() as model:
        pm.NormalMixture("y", [0.5, 0.5], pm.Normal("mu", 0, 10, shape=2), 1, observed=y)
    trace = trace_of({"mu": rng.normal([-4, 4], 0.22, (2, 300, 2))})
    with pytest.raises(ValueError, match="swap their labels"):
        ndc.marginal_likelihood(trace, model=model)
    with pytest.raises(ValueError, match="swap their labels"):
        ndc.hypothesis("mu", coords={"mu_dim_0": 0}, model=model, idata=trace)
