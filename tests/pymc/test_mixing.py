"""Part of a vector with a mixing variable g, against quadrature over g at its own prior."""

from functools import cache

import numpy as np
import pymc as pm
import pytest
from scipy import linalg, special, stats

import pymc_ndc as ndc

from ..helpers import QUIET, assert_close, assert_matches, posterior_trace

RNG = np.random.default_rng(3)
X = RNG.normal(size=(30, 3)) @ [[1, 0.6, 0.5], [0, 1, 0.4], [0, 0, 1]]
W = RNG.normal(size=30)
Y = X @ [1.2, 0.1, 0] + RNG.normal(size=30)
INFORMATION, TAU = X.T @ X / len(X), 0.4
SCALE = TAU**2 * np.linalg.inv(INFORMATION)
FAMILIES = {
    "cauchy": ({"family": "cauchy"}, stats.invgamma(0.5, scale=0.5)),
    "mixed": ({"mixing": pm.Gamma.dist(1, 1)}, stats.gamma(1)),
}


@cache
def fitted(family="cauchy"):
    with pm.Model() as model:
        b = ndc.UnitInformation("b", INFORMATION, tau=TAU, **FAMILIES[family][0])
        pm.Normal("y", X @ b + W * pm.Normal("c", 0, 1), 1, observed=Y)
    return {"model": model, "idata": posterior_trace(model)} | QUIET


def log_marginal(rows, stretch, family="cauchy", c=1):
    """With the prior of rows @ b stretched, and that of c at the scale `c`."""
    rows = np.array(rows, float)
    along = SCALE @ rows.T @ np.linalg.solve(rows @ SCALE @ rows.T, rows @ SCALE)
    shared = X @ (SCALE + (stretch**2 - 1) * along) @ X.T
    values, vectors = linalg.eigh(shared, fixed := np.eye(len(Y)) + c**2 * np.outer(W, W))
    g = np.exp(np.linspace(-20, 20, 2001))
    variances = 1 + g[:, None] * np.where(values > 1e-9, values, 0)
    logs = -(np.log(variances) + (vectors.T @ Y) ** 2 / variances).sum(axis=1) / 2
    logs += FAMILIES[family][1].logpdf(g) + np.log(g)
    return special.logsumexp(logs) - np.linalg.slogdet(fixed)[1] / 2


@pytest.mark.parametrize(
    ("family", "names", "rows", "c"),
    [
        ("cauchy", ["b[1]", "b[2]"], [[0, 1, 0], [0, 0, 1]], 1),
        ("cauchy", "b[1] = b[2]", [[0, 1, -1]], 1),
        ("cauchy", ["b[2]", "c"], [[0, 0, 1]], 0),
        ("mixed", "b[2]", [[0, 0, 1]], 1),
    ],
)
def test_the_mixing_variable_keeps_its_prior(family, names, rows, c):
    exact = log_marginal(rows, 0, family, c) - log_marginal(rows, 1, family)
    assert_matches(ndc.hypothesis(names, **fitted(family)), {"log_bf01": exact})


def test_a_narrow_interval_a_spectrum_and_the_sample_size():
    rows, null = [[0, 1, 0]], log_marginal([[0, 1, 0]], 0)
    narrow = ndc.hypothesis("b[1]", rope=(-1e-3, 1e-3), **fitted())
    assert_matches(narrow, {"log_bf01": null - log_marginal(rows, 1)})
    point = ndc.hypothesis("b[1]", **fitted())
    assert point.n == pytest.approx(len(Y), rel=0.1)
    for at in ndc.spectrum(point, [0.1, 4], progressbar=False).to_dataframe().itertuples():
        assert_close(at.log_bf01, at.mcse, null - log_marginal(rows, at.Index / TAU))


@pytest.mark.parametrize(
    ("names", "options"), [("b[1] = c", {}), (["b[1]", "b[2]"], {"rope": (-0.1, 0.1)})]
)
def test_what_needs_the_mixing_variable_itself_is_refused(names, options):
    with pytest.raises(ndc.Refused, match="mixing variable"):
        ndc.hypothesis(names, **options, **fitted())


@pytest.mark.parametrize(("family", "kept"), [("cauchy", 0), ("cauchy", 1), ("mixed", 0)])
def test_a_batch_of_sub_models(family, kept, monkeypatch):
    monkeypatch.delattr("pymc_ndc._api.submodels.run_test")
    found = ndc.select("b", coords={"b_dim_0": [0, 1, 2][kept:]}, **fitted(family))
    assert found.basis == "bayes_factor"
    for _, row in found.models[found.models["mcse"] > 0].iterrows():
        rows = np.eye(3)[kept:][~row.iloc[: 3 - kept].to_numpy(bool)]
        exact = log_marginal(rows, 0, family) - log_marginal(rows, 1, family)
        assert_close(row["log_evidence"], row["mcse"], exact)
