"""Which spread makes a term vanish, read from graphs whose names give nothing away."""

from inspect import signature

import numpy as np
import pandas as pd
import pymc as pm
import pytest

from pymc_ndc._pymc.components import spread_of
from pymc_ndc._pymc.graph import ModelGraph
from pymc_ndc._pymc.structure import variance_components

X = np.linspace(-2, 2, 15)[:, None]


def labels(model, name):
    graph = ModelGraph(model)
    point = graph.typical_point()
    other = {key: x + 1e-3 * np.where(x, x, 1) for key, x in point.items()}
    parts = spread_of(graph, name, point, other)
    assert not any(part.null.any() for part in parts or [])
    return parts and [label for part in parts for label in part.labels]


def test_group_effects():
    with pm.Model() as model:
        s, t, m = pm.HalfNormal("s"), pm.Exponential("t", 1), pm.Normal("m")
        z, centred = pm.Normal("z", shape=15), pm.StudentT("centred", 4, m, sigma=t, shape=15)
        pm.Deterministic("scaled", m + s * z)
        pm.Deterministic("by_variance", s**0.5 * z)
        pm.Deterministic("both", s * z + centred)
        pm.Deterministic("horseshoe", pm.HalfCauchy("local", 1, shape=15) * s * z)
        pm.Deterministic("mean", s * z + m * X[:, 0])
        pm.Deterministic("line", s * X[:, 0])
        pm.Normal("by_precision", tau=t, shape=4)
    expected = {"scaled": ["s"], "centred": ["t"], "by_variance": ["s"], "both": ["s", "t"]}
    expected |= {"horseshoe": ["s"]} | dict.fromkeys(["mean", "line", "z", "s", "by_precision"])
    assert {name: labels(model, name) for name in expected} == expected


def test_gaussian_processes():
    with pm.Model() as model:
        a, b, c = (pm.HalfNormal(name, 0.01 if name == "c" else 1) for name in "abc")
        kernel = b**2 * pm.gp.cov.ExpQuad(1, a)
        pm.gp.HSGP(m=[8], c=2.0, cov_func=kernel).prior("basis", X=X)
        pm.gp.HSGP(m=[8], c=2.0, cov_func=kernel, parametrization="centered").prior("own", X=X)
        pm.gp.Latent(cov_func=kernel).prior("latent", X=X)
        pm.gp.Latent(cov_func=kernel).prior("centred", X=X, reparameterize=False)
        pm.gp.Latent(cov_func=kernel + c**2 * pm.gp.cov.Matern32(1, a)).prior("two", X=X)
    for name in ("basis", "own", "latent", "centred"):
        assert labels(model, name) == ["b"], name
    assert labels(model, "two") == ["b", "c"]


def test_correlated_effects():
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("c", n=3, eta=2, sd_dist=pm.Exponential.dist(1))
        effects = pm.Deterministic("all", (chol @ pm.Normal("z", shape=(3, 6))).T)
        pm.Deterministic("slope", effects[:, 1])
        pm.Deterministic("centred", pm.MvNormal("u", np.zeros(3), chol=chol, shape=(6, 3))[:, 2])
    assert labels(model, "slope") == ["c_stds[1]"]
    assert labels(model, "centred") == ["c_stds[2]"]
    assert labels(model, "all") == ["c_stds[0]", "c_stds[1]", "c_stds[2]"]


def test_a_covariance_is_no_part_of_the_mean_that_is_broadcast_to_it():
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("c", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        pm.MvNormal("u", pm.Normal("m"), chol=chol, shape=(6, 2))
    graph = ModelGraph(model)
    point = graph.typical_point()
    assert variance_components(graph, point, {key: x + 0.1 for key, x in point.items()}) == {"c"}


@pytest.mark.parametrize("noncentered", [True, False])
def test_bambi_terms(noncentered):
    bmb, rng = pytest.importorskip("bambi"), np.random.default_rng(0)
    data = pd.DataFrame({"g": list("abcde") * 6, "f": list("pqr") * 10})
    data["x"], data["y"] = rng.normal(size=(2, 30))
    # Bambi passes HSGP an argument that later versions of PyMC do not have.
    smooth = "hsgp(x, m=5, c=2)" * ("drop_first" in signature(pm.gp.HSGP).parameters)
    model = bmb.Model(f"y ~ f + (x + f|g) + {smooth or 'x'}", data, noncentered=noncentered)
    model.build()
    assert labels(model.backend.model, "1|g") == ["1|g_sigma"]
    assert labels(model.backend.model, "x|g") == ["x|g_sigma"]
    assert labels(model.backend.model, "f|g") == ["f|g_sigma[q]", "f|g_sigma[r]"]
    assert not smooth or labels(model.backend.model, smooth) == [f"{smooth}_sigma"]
    assert labels(model.backend.model, "f") is None
