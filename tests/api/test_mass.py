"""No mass is lost: on a bound, on a shelf, under a flat likelihood, or in a narrow rope.

A rough trace stands in where chains on the posterior fail their checks.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import pymc_ndc as ndc

from ..helpers import (
    QUIET,
    assert_close,
    assert_matches,
    formula_2,
    log_quad,
    normal_mean,
    rough_trace,
    run,
    sample,
    trace_of,
    with_z,
)


@pytest.mark.parametrize(("a", "heads"), [(0.01, 0), (0.001, 5)])
def test_draws_that_round_to_a_bound(a, heads):
    with pm.Model() as model:
        pm.Binomial("y", 5, pm.Beta("p", a, a), observed=heads)
    trace, exact = sample(model), special.betaln(a, a + 5) - special.betaln(a, a)
    result = ndc.hypothesis("p", null=0.5, model=model, idata=trace, **QUIET)
    assert_matches(result, {"log_bf01": 5 * np.log(0.5) - exact})
    found = ndc.marginal_likelihood(trace, model=model, **QUIET)
    assert_close(found.log_value, found.mcse, exact)


@pytest.mark.parametrize(
    ("prior", "log_mean"),
    [
        (lambda: pm.Gamma("r", 0.001, 0.001), 0.001 * np.log(0.001 / 5.001)),
        (
            lambda: pm.LogNormal("r", 0, 1000),
            stats.norm.logcdf(-np.log(5) - np.euler_gamma, 0, 1000),
        ),
    ],
    ids=["power", "log-normal"],
)
def test_a_rate_that_underflows(prior, log_mean):
    with pm.Model() as model:
        pm.Poisson("y", prior(), observed=[0] * 5)
        pm.Normal("z", pm.Normal("b", 0, 10), 1, observed=with_z(2))
    assert_matches(
        run("r", model, {"r": 0.1}, trace=rough_trace, null=1), {"log_bf01": -5 - log_mean}
    )
    assert_matches(run("b", model, {"r": 0.1}, trace=rough_trace), {"log_bf01": formula_2(2, 10)})


@pytest.mark.parametrize("spare", [0, 12], ids=["small model", "large model"])
def test_a_shelf_that_a_converged_trace_lacks(spare):
    y, rng = with_z(0, 20) + 0.8, np.random.default_rng(0)
    with (model := normal_mean(y, lambda: pt.exp(pm.Normal("b", 0, 30)))):
        others = pm.Normal("others", shape=spare) if spare else None
    grid = np.linspace(-1.5, 1, 2001)

    def log_joint(b):
        return stats.norm.logpdf(0.8, np.exp(b), 20**-0.5) + stats.norm.logpdf(b, 0, 30)

    draws = {"b": rng.choice(grid, (4, 1000), p=special.softmax(log_joint(grid)))}
    draws |= {others.name: rng.normal(size=(4, 1000, spare))} if spare else {}
    trace = trace_of(draws, {"y": y}, {"lp": _lp(model, draws)})

    exact = stats.norm.logpdf(0.8, 1, 20**-0.5) - log_quad(log_joint, -200, 3)
    result = ndc.hypothesis("b", model=model, idata=trace, **QUIET)
    assert_matches(result, {"log_bf01": exact})
    if not spare:
        np.testing.assert_allclose(result.conditional["alt"], exact - np.log(30), atol=0.01)


def _lp(model, draws):
    y = model.rvs_to_values[model["y"]].data
    lp = stats.norm.logpdf(y, np.exp(draws["b"])[..., None]).sum(-1)
    return (
        lp
        + stats.norm.logpdf(draws["b"], 0, 30)
        + stats.norm.logpdf(draws.get("others", np.empty(0))).sum(-1)
    )


def test_a_likelihood_that_flattens_is_identified():
    rng = np.random.default_rng(1)
    x = rng.normal(size=8)
    y = 1.5 * x + rng.standard_t(2, 8)
    with pm.Model() as model:
        pm.StudentT("y", nu=2, mu=2 * pt.tanh(pm.Laplace("b", 0, 200)) * x, observed=y)
    b = np.r_[0, stats.laplace(0, 200).ppf((np.arange(10**5) + 0.5) / 10**5)]
    logs = stats.t.logpdf(y - 2 * np.tanh(b)[:, None] * x, 2).sum(axis=1)
    exact = logs[0] - special.logsumexp(logs[1:], b=1e-5)
    # One row has the information 3/5 on its location.
    tau = 400 * np.sqrt(0.6 * np.mean((2 * x) ** 2) / (2 * np.pi))
    assert_matches(
        run("b", model, trace=rough_trace), {"log_bf01": exact, "log_ndc01": exact - np.log(tau)}
    )


def test_a_spike_and_slab_nuisance_prior():
    x = np.random.default_rng(0).normal(size=(20, 2)) @ [[1, 1], [0, 1]]
    y = x @ [0.3, 0.4] + with_z(0, 20)
    with pm.Model() as model:
        b, c = pm.Normal("b", 0, 5), pm.NormalMixture("c", [0.5, 0.5], [0, 0], [0.01, 5])
        pm.Normal("y", x[:, 0] * b + x[:, 1] * c, 1, observed=y)
    parts = [
        stats.multivariate_normal.logpdf(y, cov=np.eye(20) + (x * [25, sd**2]) @ x.T)
        for sd in (0.01, 5)
    ]
    found = ndc.marginal_likelihood(rough_trace(model, c=0.5), model=model, **QUIET)
    assert_close(found.log_value, found.mcse, special.logsumexp(parts, b=0.5))


def test_a_frequency_with_dozens_of_modes():
    t, y = np.linspace(0, 10, 30), np.random.default_rng(0).normal(size=30)
    waves = np.sin(np.linspace(0.5, 8, 20001)[:, None] * t)
    squares = (waves**2).sum(axis=1)
    bf10 = np.mean(np.exp(0.5 * (waves @ y) ** 2 / (squares + 1 / 9)) / np.sqrt(1 + 9 * squares))
    model = normal_mean(y, lambda: pm.Normal("a", 0, 3) * pt.sin(pm.Uniform("w", 0.5, 8) * t))
    assert_matches(run("a", model, trace=rough_trace), {"log_bf01": -np.log(bf10)})


@pytest.mark.parametrize("half", [1e-3, 1e-10])
@pytest.mark.parametrize("width", [10, 1e6])
def test_a_narrow_rope_is_the_point_null(half, width):
    model = normal_mean(with_z(2), lambda: pm.Normal("b", 0, width))
    exact = formula_2(2, width)
    assert_matches(
        run("b", model, rope=(-half, half)), {"log_bf01": exact, "log_ndc01": exact - np.log(width)}
    )


def test_a_narrow_rope_on_a_bounded_parameter():
    model = normal_mean(with_z(2) + 1, lambda: pm.HalfNormal("b", 100))
    exact = np.log(10) - 2
    assert_matches(run("b", model, {"b": 1}, null=1, rope=(0.9999, 1.0001)), {"log_ndc01": exact})


def test_a_narrow_rope_on_the_t_test():
    minutes = 60 * np.array([1.2, 2.4, 1.3, 1.3, 0, 1.0, 1.8, 0.8, 4.6, 1.4])
    result = run(
        "theta", ndc.models.t_test(minutes)[1], {"theta": 90, "log_sigma": 4}, rope=(-0.1, 0.1)
    )
    assert_matches(result, {"log_bf01": -np.log(17.25888)})


def test_a_simplex_that_underflows_is_refused():
    with pm.Model() as model:
        pm.Multinomial("y", 5, pm.Dirichlet("p", np.full(3, 0.001)), observed=[3, 2, 0])
    draws = np.random.default_rng(0).dirichlet([3, 2, 0.001], (2, 300))
    with pytest.raises(ndc.Refused, match="'p' underflow"):
        ndc.marginal_likelihood(trace_of({"p": draws}), model=model)
