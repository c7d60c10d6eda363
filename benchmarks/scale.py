"""`hypothesis` on large models: time over their own `pm.sample`, and peak memory."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import pymc as pm

import pymc_ndc as ndc
from tests.reference.cases import Case, linear, logistic_mixed, mixed

from .measure import QUIET, header, peak_megabytes, row, timed, warm_sample


def correlated(seed: int, centred: bool, j: int = 30, m: int = 10) -> Case:
    """A mean slope, beside each group's own intercept and slope under an LKJ prior."""
    rng = np.random.default_rng(seed)
    group, x = np.repeat(np.arange(j), m), rng.normal(size=j * m)
    own = rng.multivariate_normal([1, 0.2], [[1, 0.25], [0.25, 0.25]], j)[group]
    y = own[:, 0] + own[:, 1] * x + rng.normal(size=j * m)
    with pm.Model() as model:
        root, _, _ = pm.LKJCholeskyCov("cov", n=2, eta=2, sd_dist=pm.HalfNormal.dist(2))
        if centred:
            u = pm.MvNormal("u", 0, chol=root, shape=(j, 2))
        else:
            u = pm.Normal("z", shape=(j, 2)) @ root.T
        mean = (
            pm.Normal("alpha", 0, 10) + u[group, 0] + (pm.Normal("beta", 0, 10) + u[group, 1]) * x
        )
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=y)
    return Case(model, {"var_names": "beta"}, dict)


def changing_mean(seed: int, n: int) -> Case:
    """Did it change at some unknown row? That row is summed out through pymc-extras."""
    time = np.arange(n)
    y = np.random.default_rng(seed).normal(np.where(time < 0.4 * n, 0.25, 0))
    with pm.Model() as model:
        when = pm.DiscreteUniform("when", 1, n - 1)
        mean = pm.math.switch(time < when, pm.Normal("early", 0, 5), pm.Normal("late", 0, 5))
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=y)
    return Case(model, {"var_names": "early = late"}, dict)


LARGE = {
    "regression, 10,000 rows": partial(linear, effect=0.03, covariates=4, n=10_000),
    "regression, 100,000 rows": partial(linear, effect=0.01, covariates=4, n=100_000),
    "regression, 1,000,000 rows": partial(linear, effect=0.003, covariates=4, n=1_000_000),
    "normal, 1,000 group effects": partial(mixed, level="group", centred=False, j=1000, m=5),
    "normal, 10,000 group effects": partial(mixed, level="group", centred=False, j=10_000, m=5),
    "logistic, 1,000 group effects": partial(logistic_mixed, j=1000),
    "logistic, 10,000 group effects": partial(logistic_mixed, j=10_000),
    "joint test of 50 coefficients": partial(linear, effect=0.02, size=50, n=500),
    "LKJ-correlated effects": partial(correlated, centred=False),
    "LKJ-correlated effects, centred": partial(correlated, centred=True),
}
if find_spec("pymc_extras"):
    LARGE["change point, 1,000 rows"] = partial(changing_mean, n=1000)


def run(seed: int) -> None:
    header("model", "seconds", "over `pm.sample`", "peak MB", "mcse")
    for name, build in LARGE.items():
        case = build(seed=seed)
        trace, sampling = warm_sample(case.model)
        call = partial(ndc.hypothesis, **case.hypothesis, model=case.model, idata=trace, **QUIET)
        result, seconds = timed(call)
        row(name, seconds, seconds / sampling, peak_megabytes(call), result.mcse)
