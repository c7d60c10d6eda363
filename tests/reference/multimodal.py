"""Posteriors with separate modes. `start` is in one of them, where a sampler would stay.

Each exact value is a sum over a grid that holds every mode.
"""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from scipy import special, stats

from .cases import Case


@dataclass
class StuckCase(Case):
    start: dict


def _log_sum(logs, *axes):
    return special.logsumexp(logs) + np.log([axis[1] - axis[0] for axis in axes]).sum()


def _normal(residual, covariance):
    """Log densities, less a constant, for a stack of covariance matrices."""
    solved = np.linalg.solve(covariance, residual[..., None])[..., 0]
    return -0.5 * ((residual * solved).sum(-1) + np.linalg.slogdet(covariance)[1])


def _standard(rng, n):
    values = rng.normal(size=n)
    return (values - values.mean()) / values.std()


def prior_conflict(seed):
    """Either the intercept's prior is wrong, or the noise is large."""
    rng, n = np.random.default_rng(seed), 20
    x = _standard(rng, n)
    y = 110.3 + 0.3 * x + 0.4 * _standard(rng, n)
    with pm.Model() as model:
        mean = pm.Normal("alpha", 100, 1) + pm.Normal("beta", 0, 10) * x
        pm.Normal("y", mean, pm.HalfNormal("sigma", 10), observed=y)
    sigma = np.arange(0.01, 50, 0.01)

    def marginal(sd):
        covariance = sigma[:, None, None] ** 2 * np.eye(n) + 1 + sd**2 * np.outer(x, x)
        return _log_sum(_normal(y - 100, covariance) - sigma**2 / 200, sigma)

    exact = lambda: {"log_bf01": marginal(0) - marginal(10)}  # noqa: E731
    return StuckCase(model, {"var_names": "beta"}, exact, {"alpha": 110.3, "sigma": 0.4})


def group_conflict(seed, j=15):
    """Either the grand mean's prior is wrong, or the groups are far apart."""
    rng = np.random.default_rng(seed)
    x = _standard(rng, j)
    y = 8.8 + 0.25 * x + 0.4 * _standard(rng, j)
    with pm.Model() as model:
        u = pm.Normal("u", pm.Normal("alpha", 0, 1), pm.HalfNormal("spread", 10), shape=j)
        pm.Normal("y", u + pm.Normal("beta", 0, 10) * x, 0.1, observed=y)
    spread = np.arange(0.005, 50, 0.01)

    def marginal(sd):
        covariance = (spread[:, None, None] ** 2 + 0.01) * np.eye(j) + 1 + sd**2 * np.outer(x, x)
        return _log_sum(_normal(y, covariance) - spread**2 / 200, spread)

    exact = lambda: {"log_bf01": marginal(0) - marginal(10)}  # noqa: E731
    return StuckCase(model, {"var_names": "beta"}, exact, {"alpha": 8.8, "spread": 0.4, "u": y})


def two_clusters(seed):
    """M1 has one mode. M0 can fit either group and call the other outliers."""
    rng, x = np.random.default_rng(seed), np.repeat([0, 1], 12)
    y = 8 * x + 0.5 * rng.normal(size=24)
    with pm.Model() as model:
        pm.Cauchy("y", pm.Normal("alpha", 0, 10) + pm.Normal("beta", 0, 10) * x, 0.5, observed=y)
    alpha, beta = np.arange(-4, 12, 0.02), np.arange(4, 12, 0.02)

    def log_joint(b):
        mean = alpha[:, None, None] + b[:, None] * x
        return stats.cauchy.logpdf(y, mean, 0.5).sum(-1) - alpha[:, None] ** 2 / 200

    def exact():
        full = _log_sum(log_joint(beta) + stats.norm.logpdf(beta, 0, 10), alpha, beta)
        return {"log_bf01": _log_sum(log_joint(np.zeros(1)), alpha) - full}

    return StuckCase(model, {"var_names": "beta"}, exact, {"beta": 8})


def two_frequencies(seed):
    """One wave is fitted to two, and the tested predictor resembles the one that is left."""
    rng, t = np.random.default_rng(seed), np.linspace(0, 10, 40)
    x = 0.2 * np.sin(6 * t) + rng.normal(size=40)
    y = np.sin(2 * t) + np.sin(6 * t) + 0.05 * rng.normal(size=40)
    with pm.Model() as model:
        wave = pm.Normal("a", 0, 2) * pm.math.sin(pm.Uniform("omega", 1, 8) * t)
        pm.Normal("y", wave + pm.Normal("beta", 0, 10) * x, 0.6, observed=y)
    omega = np.arange(1.002, 8, 0.004)

    def marginal(sd):
        waves = np.sin(np.outer(omega, t))
        shared = 0.36 * np.eye(40) + sd**2 * np.outer(x, x)
        return _log_sum(_normal(y, shared + 4 * waves[:, None] * waves[..., None]), omega)

    exact = lambda: {"log_bf01": marginal(0) - marginal(10)}  # noqa: E731
    return StuckCase(model, {"var_names": "beta"}, exact, {"omega": 2, "a": 1})


def signed_spread(seed, j=20):
    """M1 is the same with the spread and every effect negated. M0 has one mode."""
    rng = np.random.default_rng(seed)
    y = 1.5 * _standard(rng, j)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("beta", 0, 2) * pm.Normal("z", shape=j), 0.7, observed=y)
    beta = np.arange(-8, 8, 0.01)

    def exact():
        logs = stats.norm.logpdf(y, 0, np.hypot(beta, 0.7)[:, None]).sum(-1)
        full = _log_sum(logs + stats.norm.logpdf(beta, 0, 2), beta)
        return {"log_bf01": stats.norm.logpdf(y, 0, 0.7).sum() - full}

    return StuckCase(model, {"var_names": "beta"}, exact, {"beta": 1.3, "z": y / 1.7})


def mixture(seed, components=3):
    """Labels can be swapped, which leaves a shared slope as it is."""
    rng, centres = np.random.default_rng(seed), 20.0 * np.arange(components) - 20
    member = np.repeat(np.arange(components), 12)
    x = rng.normal(size=len(member))
    y = centres[member] + 0.3 * x + rng.normal(size=len(member))
    with pm.Model() as model:
        means = pm.Normal("mu", 0, 30, shape=components) + pm.Normal("beta", 0, 1) * x[:, None]
        pm.NormalMixture("y", np.ones(components) / components, means, 1, observed=y)
    # The clusters are so far apart that each value's component is known.
    shared = np.eye(len(y)) + 900 * (member[:, None] == member)
    value = _normal(y, shared) - _normal(y, shared + np.outer(x, x))
    return StuckCase(model, {"var_names": "beta"}, lambda: {"log_bf01": value}, {"mu": centres})


def spike_and_slab(seed):
    """A correlated predictor has a prior with a narrow spike at zero."""
    rng, n = np.random.default_rng(seed), 40
    x = rng.normal(size=n)
    z = x + 0.5 * rng.normal(size=n)
    design, noise = np.c_[x, z], rng.normal(size=n)
    y = 1.3 * z + noise - design @ np.linalg.lstsq(design, noise)[0]
    with pm.Model() as model:
        other = pm.NormalMixture("other", [0.9, 0.1], 0, [0.001, 5])
        pm.Normal("y", pm.Normal("beta", 0, 5) * x + other * z, 1, observed=y)

    def marginal(sd):
        shared = np.eye(n) + sd**2 * np.outer(x, x)
        covariance = shared + np.multiply.outer([1e-6, 25], np.outer(z, z))
        return special.logsumexp(_normal(y, covariance), b=[0.9, 0.1])

    exact = lambda: {"log_bf01": marginal(0) - marginal(5)}  # noqa: E731
    return StuckCase(model, {"var_names": "beta"}, exact, {"other": 1.3})


MULTIMODAL = {
    case.__name__: case
    for case in (
        prior_conflict,
        group_conflict,
        two_clusters,
        two_frequencies,
        signed_spread,
        mixture,
        spike_and_slab,
    )
}
