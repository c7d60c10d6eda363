"""The note on one clear direction in a joint test that favours M0."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm

import pymc_ndc as ndc
from pymc_ndc._api.directions import FALSE_ALARMS, clearest
from pymc_ndc._pymc.target import Part

from ..helpers import run, with_z
from .factorial import with_trace


def test_a_spline_that_hides_a_line():
    x, noise = np.linspace(0, 1, 200), np.random.default_rng(0).normal(size=200)
    line = np.linalg.qr(np.vander(x, 2, increasing=True))[0]
    noise -= line @ (line.T @ noise)
    data = pd.DataFrame({"x": x, "y": 3.5 * line[:, 1] * np.sqrt(noise @ noise / 198) + noise})
    result = ndc.hypothesis("bs(x, df=12)", **with_trace(bmb.Model("y ~ bs(x, df=12)", data)))
    assert result.log_evidence01 > 0
    assert "the linear trend in x is 3." in result.notes[-1]
    assert "Fit x in its place" in result.notes[-1]


def test_one_element_among_many():
    def notes(z):
        with pm.Model() as model:
            y = np.transpose([with_z(z * (i == 2)) for i in range(8)])
            pm.Normal("y", pm.Normal("mu", 0, 10, shape=8), 1, observed=y)
        return run("mu", model).notes

    assert "but mu[2] is" in notes(4)[0]
    assert not notes(2.5)


def test_it_is_rare_under_a_true_null():
    rng, part = np.random.default_rng(0), Part("w", np.arange(12), list("abcdefghijkl"), 0, True)
    root = np.linalg.cholesky(0.6 ** np.abs(np.subtract.outer(range(12), range(12))))
    draws, trials = rng.normal(size=(1000, 12)) @ root.T, 1500
    means = rng.normal(size=(trials, 12)) @ root.T
    alarms = sum(bool(clearest(draws + mean, [part], np.arange(12), 50)) for mean in means)
    assert alarms < FALSE_ALARMS * trials + 3 * np.sqrt(FALSE_ALARMS * trials)
