"""Models of the first rows of some data, built afresh for each number of rows."""

import numpy as np
import pymc as pm
from scipy.special import expit

from ..helpers import formula_2


def logistic(rows=200, length=200, seed=3):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(length, 2))
    y = rng.random(length) < expit(0.3 + x @ [0.5, -0.4])
    with pm.Model() as model:
        a, b, c = (pm.Normal(name, 0, 2.5) for name in "abc")
        pm.Bernoulli("y", logit_p=a + b * x[:rows, 0] + c * x[:rows, 1], observed=y[:rows])
    return model


def linear(rows=200, length=200, seed=3):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(length, 2))
    y = 1 + x @ [0.2, -0.4] + rng.normal(size=length)
    with pm.Model() as model:
        a, b, c = (pm.Normal(name, 0, 10) for name in "abc")
        mean = a + b * x[:rows, 0] + c * x[:rows, 1]
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=y[:rows])
    return model


def mixed(rows=200, length=200, seed=3, in_turn=False):
    """Of 20 groups, which may arrive one after another. `c` acts between them, and `b` within."""
    rng = np.random.default_rng(seed)
    group = np.sort(np.arange(length) % 20) if in_turn else np.arange(length) % 20
    x, w = rng.normal(size=length), rng.normal(size=20)[group]
    y = 1 + 0.2 * x + 0.3 * w + 0.7 * rng.normal(size=20)[group] + rng.normal(size=length)
    group, x, w, y = (column[:rows] for column in (group, x, w, y))
    with pm.Model() as model:
        a, b, c = (pm.Normal(name, 0, 10) for name in "abc")
        effects = pm.HalfNormal("tau", 1) * pm.Normal("z", shape=len(set(group)))
        pm.Normal("y", a + b * x + c * w + effects[group], pm.HalfNormal("sigma", 2), observed=y)
    return model


def normal_log_ndc01(mean, n, tau=10):
    """Of n rows of variance 1 with a normal prior of that width."""
    return formula_2(mean * np.sqrt(n), tau, n) - np.log(tau)
