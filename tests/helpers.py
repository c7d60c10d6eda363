"""Shared by the tests: quick traces, small models, and comparisons in Monte Carlo errors.

`run` and `run_pair` pass a `posterior_trace`, which the package verifies and uses as it is. Pass
`trace=rough_trace` for a model that chains cannot sample. `sample` compiles for some seconds.
"""

from functools import cache

import numpy as np
import pymc as pm
import xarray as xr
from scipy import integrate

import pymc_ndc as ndc
from pymc_ndc._numerics.sampling.posterior import Posterior
from pymc_ndc._pymc.graph import ModelGraph
from pymc_ndc._pymc.space import ParameterSpace
from pymc_ndc._pymc.traces import _log_density

QUIET = {"random_seed": 1, "progressbar": False}
# What the quadrature behind an exact value may itself be off by.
REFERENCE_ERROR = 0.002
YARN = {"n": (20, 12), "mean": (50, 55), "variance": (12, 40)}
SLEEP = [1.2, 2.4, 1.3, 1.3, 0, 1.0, 1.8, 0.8, 4.6, 1.4]
TABLES = {
    (32, 11, 60, 3): (-2.9606, -3.2754, -3.1783),
    (4, 16, 1, 21): (2.0328, 0.0376, -0.1354),
    (32, 11, 86, 35): (0.2354, 2.1710, 2.1966),
}


def assert_close(value, mcse, exact, most=0.03):
    error = abs(value - exact)
    assert error <= min(most, 4 * mcse + REFERENCE_ERROR), f"{value} ± {mcse}, not {exact}"


def assert_matches(result, exact, most=0.03):
    assert result.reliable
    keys = exact.keys() & {"log_bf01", "log_ndc01"}
    assert keys
    for key in keys:
        assert_close(getattr(result, key), result.mcse, exact[key], most)


def assert_agree(first, second, key="log_ndc01"):
    assert_close(getattr(first, key), np.hypot(first.mcse, second.mcse), getattr(second, key), 0.05)


def sample(model, seed=1, **kwargs):
    settings = {"chains": 4, "quiet": True, "compute_convergence_checks": False} | kwargs
    return pm.sample(model=model, random_seed=seed, progressbar=False, **settings)


def trace_of(draws, observed=None, stats=None):
    """A trace from (chain, draw, ...) arrays."""

    def group(arrays, lead):
        dims = {
            k: (*lead, *(f"{k}_dim_{i}" for i in range(np.ndim(x) - len(lead))))
            for k, x in arrays.items()
        }
        return xr.Dataset({k: (dims[k], x) for k, x in arrays.items()})

    groups = {"posterior": group(draws, ("chain", "draw"))}
    if observed is not None:
        groups["observed_data"] = group(observed, ())
    if stats is not None:
        groups["sample_stats"] = group(stats, ("chain", "draw"))
    return xr.DataTree.from_dict(groups)


def _starts(model, near):
    graph = ModelGraph(model)
    point = graph.typical_point() | {
        k: np.broadcast_to(v, graph.shapes[k]) for k, v in near.items()
    }
    space = ParameterSpace(graph, {name: np.asarray(x, float)[None] for name, x in point.items()})
    return space, space.example + 0.05 * np.random.default_rng(0).normal(size=(400, space.size))


def _in_chains(rows, chains):
    return {name: x.reshape(chains, -1, *x.shape[1:]) for name, x in rows.items()}


def _observed(graph):
    return graph.observations() or {"none": np.zeros(1)}


def _hmc(density, starts, count):
    """Rows of draws, chain after chain, and how many trajectories diverged."""
    posterior = Posterior.of(density, starts[None]).sampled(count, np.random.default_rng(0))
    draws = posterior.draws
    assert not posterior.checks.failure, "this model needs sample or rough_trace"
    return draws.reshape(-1, draws.shape[2]), posterior.checks.divergences


def posterior_trace(model, **near):
    """Four chains of the posterior with `lp`, as from pm.sample, but with nothing to compile."""
    space, starts = _starts(model, near)
    z, divergences = _hmc(space.joint(), starts, 4096)
    draws = space.decode(z)
    [lp] = _log_density(space.graph, draws)(*draws.values())
    stats = {"lp": lp, "diverging": np.arange(len(lp)) < divergences}
    return trace_of(_in_chains(draws, 4), _observed(space.graph), _in_chains(stats, 4))


def rough_trace(model, **near):
    """Points near the priors' centres, with no `lp`. The package can only start from them."""
    space, starts = _starts(model, near)
    return trace_of(_in_chains(space.decode(starts), 2), _observed(space.graph))


def run(var_names, model, near=None, trace=posterior_trace, **kwargs):
    idata = trace(model, **near or {})
    return ndc.hypothesis(var_names, model=model, idata=idata, **QUIET | kwargs)


def run_pair(m0, m1, near=None, trace=posterior_trace, **kwargs):
    traces = [
        trace(m, **{k: v for k, v in (near or {}).items() if k in m}) if m.free_RVs else None
        for m in (m0, m1)
    ]
    return ndc.compare(m0, m1, null_idata=traces[0], idata=traces[1], **QUIET | kwargs)


def with_z(z, n=100):
    """A sample with variance 1 whose mean is z standard errors from zero."""
    noise = np.random.default_rng(0).normal(size=n)
    return (noise - noise.mean()) / noise.std() + z / np.sqrt(n)


def normal_mean(y, prior=lambda: pm.Normal("theta", 0, 10)):
    with pm.Model() as model:
        pm.Normal("y", prior(), 1, observed=y)
    return model


def formula_2(z, tau, n=100):
    return 0.5 * np.log1p(tau**2 * n) - 0.5 * z**2 * tau**2 * n / (1 + tau**2 * n)


def log_quad(log_function, lower, upper):
    grid = np.linspace(lower, upper, 40001)
    values = log_function(grid)
    return values.max() + np.log(integrate.simpson(np.exp(values - values.max()), x=grid))


@cache
def yarn():
    """The paper's two models at τ = 10, and their comparison, which samples them itself."""
    m0, m1 = ndc.models.behrens_fisher(**YARN, tau=10, origin=0)
    return m1, ndc.compare(m0, m1, **QUIET)


@cache
def regression():
    """A model with its trace and its data: y on dose, which matters, and age, which does not."""
    rng = np.random.default_rng(5)
    x = rng.normal([3, 40], size=(80, 2))
    y = 1 + 0.6 * x[:, 0] + rng.normal(size=80)
    with pm.Model(coords={"term": ["dose", "age"]}) as model:
        beta, alpha = pm.Normal("beta", 0, 100, dims="term"), pm.Normal("alpha", 0, 100)
        mean = alpha + pm.Data("x", x) @ beta
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=pm.Data("response", y))
    return model, sample(model, nuts_sampler="nutpie"), x, y


def regression_exact(column):
    from .reference import exact

    _, _, x, y = regression()
    others = np.c_[np.ones(len(y)), x[:, 1 - column]]
    return exact.gaussian(y, x[:, [column]], others, sd=100, nuisance_sd=100, sigma_sd=5)


@cache
def regression_result(label="age"):
    model, trace, *_ = regression()
    return ndc.hypothesis("beta", coords={"term": label}, model=model, idata=trace, **QUIET)


def swappable():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", 0, 10), 1, observed=pm.Data("values", with_z(0)))
    return model


def age(trace, model=None, **options):
    return ndc.hypothesis(
        "beta",
        coords={"term": "age"},
        model=model or regression()[0],
        idata=trace,
        **QUIET | options,
    )


def labelled(labels):
    with pm.Model(coords={"k": labels}) as model:
        pm.Normal("y", pm.Normal("mu", 0, 10, dims="k"), 1, observed=np.c_[with_z(1), with_z(3)])
    return model
