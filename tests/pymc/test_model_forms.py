"""Models as they are really written, against quadrature and importance sampling."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import pymc_ndc as ndc

from ..helpers import (
    QUIET,
    assert_agree,
    assert_close,
    assert_matches,
    log_quad,
    posterior_trace,
    rough_trace,
    run,
)
from ..reference import exact
from ..reference.cases import variance_component

RNG = np.random.default_rng(8)
X = RNG.normal(size=60) + 5
Y = 0.3 * X + RNG.normal(size=60)
GROUP = np.repeat(np.arange(12), 5)


def line(y=Y, x=X):
    return exact.gaussian(y, x[:, None], np.ones((len(y), 1)), sd=50, nuisance_sd=50, sigma_sd=5)


def gaussian_evidence(y, x, covariances, log_weights):
    """log BF01 of a slope ~ Normal(0, 10), over weighted values of the rest's covariance."""
    logs = []
    for total in (covariances, covariances + 100 * np.outer(x, x)):
        form = np.linalg.solve(total, np.broadcast_to(y, total.shape[:2])[..., None])[..., 0] @ y
        logs.append(special.logsumexp(log_weights - 0.5 * (form + np.linalg.slogdet(total)[1])))
    return {"log_bf01": logs[0] - logs[1]}


def test_nested_model_with_data_and_initial_values():
    with pm.Model() as model, pm.Model("inner") as inner:
        mean = pm.Normal("alpha", 0, 50, initval=1) + pm.Normal(
            "beta", 0, 50, initval="prior"
        ) * pm.Data("x", X)
        pm.Normal(
            "y", mean, pm.HalfNormal("sigma", 5), observed=pm.Data("response", Y), shape=mean.shape
        )
    trace = posterior_trace(model)
    assert_matches(ndc.hypothesis("inner::beta", model=model, idata=trace, **QUIET), line())
    assert_matches(ndc.hypothesis("beta", model=inner, idata=trace, **QUIET), line())


def test_pymc_dims():
    with pm.Model(coords={"row": range(60), "term": ["one", "x"]}) as model:
        design = pmd.Data("design", np.c_[np.ones(60), X], dims=("row", "term"))
        mean = (design * pmd.Normal("beta", 0, 50, dims="term")).sum("term")
        pmd.Normal(
            "y",
            mean,
            pmd.HalfNormal("sigma", 5),
            observed=pmd.as_xtensor(Y, dims=("row",)),
            dims="row",
        )
    assert_matches(ndc.hypothesis("beta", coords={"term": "x"}, model=model, **QUIET), line())


def test_a_transform_added_in_pymc_dims_is_normalised():
    with pm.Model() as model:
        beta = pmd.Normal("beta", 0, 10, transform=pmd.transforms.LogTransform(), initval=1)
        pm.Normal("y", beta.values * X, 1, observed=Y)
    # All of the posterior is above zero, and half of the prior.
    value = gaussian_evidence(Y, X, np.eye(60)[None], 0)["log_bf01"] - np.log(2)
    assert_matches(run("beta", model, {"beta": 0.3}), {"log_bf01": value})


def test_a_nuisance_prior_in_a_potential():
    with pm.Model() as model:
        sigma = pm.HalfFlat("sigma")
        pm.Potential("prior", -0.5 * (sigma / 5) ** 2)
        pm.Normal("y", pm.Normal("alpha", 0, 50) + pm.Normal("beta", 0, 50) * X, sigma, observed=Y)
    assert_matches(run("beta", model), line())


@pytest.mark.filterwarnings("ignore:Data in y contains missing")
def test_imputed_responses_count_for_nothing():
    seen = np.arange(60) % 6 > 0
    with pm.Model() as model:
        mean = pm.Normal("alpha", 0, 50) + pm.Normal("beta", 0, 50) * X
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=np.where(seen, Y, np.nan))
    assert_matches(ndc.hypothesis("beta", model=model, **QUIET), line(Y[seen], X[seen]))


def test_a_scan_has_no_batched_rule_and_still_works():
    y = Y[:8]
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 10)
        steps = pytensor.scan(
            lambda last, b: last + b,
            outputs_info=pt.zeros(()),
            non_sequences=beta,
            n_steps=8,
            return_updates=False,
        )
        pm.Normal("y", steps, 1, observed=y)
    assert_matches(run("beta", model), gaussian_evidence(y, np.arange(1.0, 9), np.eye(8)[None], 0))


def test_correlated_slopes():
    x, y = X[:24] - 5, Y[:24] - 1.5
    member = np.eye(4)[np.arange(24) // 6]
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("cov", n=2, eta=2, sd_dist=pm.HalfNormal.dist(0.7))
        effects = member @ (chol @ pm.Normal("z", shape=(2, 4))).T
        pm.Normal(
            "y", effects[:, 0] + (pm.Normal("beta", 0, 10) + effects[:, 1]) * x, 1, observed=y
        )
    u = stats.qmc.Sobol(3, seed=0).random(2**14)
    a, b = stats.halfnorm.ppf(u[:, :2], scale=0.7).T[..., None, None]
    rho = 2 * stats.beta.ppf(u[:, 2], 2, 2)[:, None, None] - 1
    shared = a**2 + rho * a * b * (x[:, None] + x) + b**2 * np.outer(x, x)
    covariances = np.eye(24) + member @ member.T * shared
    result = run("beta", model, {"cov": [0.5, 0, 0.5]})
    assert_matches(result, gaussian_evidence(y, x, covariances, 0))
    assert 2 < result.n < 24
    total = covariances + 100 * np.outer(x, x)
    logs = -0.5 * (np.linalg.inv(total) @ y @ y + np.linalg.slogdet(2 * np.pi * total)[1])
    found = ndc.marginal_likelihood(result.idata, model=model, **QUIET)
    assert_close(found.log_value, found.mcse, special.logsumexp(logs) - np.log(len(logs)))


def test_marginal_gaussian_process():
    time, x = np.linspace(0, 5, 20), X[:20] - 5
    y = np.sin(time) + 0.4 * Y[:20]
    with pm.Model() as model:
        kernel = pm.gp.cov.ExpQuad(2, pm.LogNormal("length", 0, 0.4), active_dims=[0])
        mean = pm.gp.mean.Linear(pt.stack([0, pm.Normal("beta", 0, 10)]))
        pm.gp.Marginal(mean_func=mean, cov_func=kernel).marginal_likelihood(
            "y", np.c_[time, x], y, sigma=0.4
        )
    grid = np.linspace(-2.5, 2.5, 201)
    covariances = np.exp(
        -0.5 * ((time[:, None] - time) / np.exp(grid)[:, None, None]) ** 2
    ) + 0.16 * np.eye(20)
    assert_matches(
        run("beta", model), gaussian_evidence(y, x, covariances, stats.norm.logpdf(grid, 0, 0.4))
    )


def test_ordered_cut_points():
    y, x = np.digitize(Y, [1, 2]), X - 5
    with pm.Model() as model:
        cuts = pm.Normal(
            "cuts", 0, 5, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1]
        )
        pm.OrderedLogistic("y", pm.Normal("beta", 0, 10) * x, cuts, observed=y, compute_p=False)

    def log_joint(p):
        cuts = np.c_[p[:, 0], p[:, 0] + np.exp(p[:, 1])]
        edges = np.c_[np.full(len(p), -np.inf), cuts, np.full(len(p), np.inf)]
        eta = p[:, 2:] * x if p.shape[1] == 3 else 0
        log = np.log(special.expit(edges[:, y + 1] - eta) - special.expit(edges[:, y] - eta)).sum(
            axis=1
        )
        return (
            log
            + p[:, 1]
            + stats.norm.logpdf(cuts, 0, 5).sum(axis=1)
            + stats.norm.logpdf(p[:, 2:], 0, 10).sum(axis=1)
        )

    logs = [special.logsumexp(exact.weighted_nodes(log_joint, np.zeros(d), 13)[1]) for d in (2, 3)]
    result = run("beta", model, {"cuts": [-1, 1]})
    assert_matches(result, {"log_bf01": logs[0] - logs[1]})
    found = ndc.marginal_likelihood(result.idata, model=model, **QUIET)
    assert_close(found.log_value, found.mcse, logs[1] + np.log(2))


@pytest.mark.parametrize("trace", [posterior_trace, rough_trace])
def test_the_spread_of_centred_group_effects(trace):
    case = variance_component(2)
    y = case.model.rvs_to_values[case.model["y"]].data
    with pm.Model() as model:
        u = pm.Normal("u", 0, pm.HalfNormal("spread", 1), shape=20)
        pm.Normal(
            "y",
            pm.Normal("alpha", 0, 10) + u[np.arange(120) // 6],
            pm.HalfNormal("sigma", 5),
            observed=y,
        )
    # Chains miss the neck of this funnel, and may pass their checks all the same.
    result = run("spread", model, trace=trace)
    assert_matches(result, case.exact())
    assert np.isfinite(result.log_ndc01)


def test_one_group_effect_in_either_parameterisation():
    def build(centred):
        with pm.Model() as model:
            mean, spread = pm.Normal("mean", 0, 5), pm.LogNormal("spread", 0, 0.3)
            u = (
                pm.Normal("u", mean, spread, shape=12)
                if centred
                else pm.Deterministic("u", mean + spread * pm.Normal("z", shape=12))
            )
            pm.Normal("y", u[GROUP], 1, observed=Y)
        return run("u", model, coords={"u_dim_0": 3}, null=1.0)

    centred, non_centred = build(True), build(False)
    assert_agree(centred, non_centred, "log_bf01")
    assert_agree(centred, non_centred)


def test_a_thin_curved_ridge():
    x = X + 3
    y = 0.5 * np.exp(0.15 * x) + 0.3 * (Y - 0.3 * X)
    with pm.Model() as model:
        pm.Normal(
            "y", pm.Normal("a", 0, 10) * pm.math.exp(pm.Normal("b", 0, 5) * x), 0.3, observed=y
        )
    slopes = np.linspace(-0.2, 0.5, 1401)
    curves = np.exp(np.r_[0, slopes][:, None] * x)
    precision = (curves**2).sum(axis=1) / 0.09 + 0.01
    logs = 0.5 * ((curves @ y / 0.09) ** 2 / precision - np.log(precision))
    value = logs[0] - special.logsumexp(logs[1:] + stats.norm.logpdf(slopes, 0, 5), b=0.0005)
    assert_matches(run("b", model, {"a": 1}), {"log_bf01": value})


def test_a_bounded_slope_on_a_predictor_far_from_zero():
    x = X + 40
    with pm.Model() as model:
        pm.Normal(
            "y",
            pm.Normal("alpha", 0, 50) + pm.HalfNormal("beta", 50) * x,
            pm.HalfNormal("sigma", 5),
            observed=Y,
        )
    expected = exact.gaussian(
        Y, x[:, None], np.ones((60, 1)), sd=50, nuisance_sd=50, sigma_sd=5, positive=True
    )
    assert_matches(run("beta", model, {"beta": 0.1, "sigma": 1}, trace=rough_trace), expected)


def test_group_effects_that_are_not_normal():
    x, y = X[:12] - 5, np.random.default_rng(1).poisson(20 * np.exp(Y[:12] / 5))
    with pm.Model() as model:
        pm.Poisson(
            "y",
            pm.Gamma("rate", 30, 30 / (25 * pm.math.exp(pm.Normal("beta", 0, 10) * x))),
            observed=y,
        )

    def log_likelihood(beta):
        return stats.nbinom.logpmf(y, 30, 30 / (30 + 25 * np.exp(beta[:, None] * x))).sum(axis=1)

    value = log_likelihood(np.zeros(1))[0] - log_quad(
        lambda b: log_likelihood(b) + stats.norm.logpdf(b, 0, 10), -1, 1
    )
    # On a log rate, a Poisson count has the rate as its information, and the Gamma prior has 30.
    rates = np.random.default_rng(0).gamma(30 + y, 1 / (1 + 30 / 25), (20_000, 12))
    unit = (x**2 * 30 * rates / (30 + rates)).mean(axis=1)
    assert_matches(
        run("beta", model),
        {"log_bf01": value, "log_ndc01": value + np.log(np.mean(unit**-0.5) / 10)},
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_likelihood_whose_support_moves_has_a_bayes_factor_only(seed):
    y = np.linspace(0.1, 0.95, 10)
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("top", 1, 0.5), observed=y)
    result = run("top", model, {"top": 1.2}, null=1.1, random_seed=seed)
    assert_matches(result, {"log_bf01": -10 * np.log(1.1) - np.log(0.5 / 11 / 0.95**11)})
    assert np.isnan(result.log_ndc01)
