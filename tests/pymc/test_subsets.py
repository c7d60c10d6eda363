"""The likelihood of a few rows, against those rows of the whole."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from pymc_ndc._pymc.graph import ModelGraph
from pymc_ndc._pymc.likelihood import likelihood_of
from pymc_ndc._pymc.space import ParameterSpace

ROWS = 200
X = np.random.default_rng(0).normal(size=(ROWS, 3))
Y, GROUP = X.sum(axis=1), np.arange(ROWS) % 3


def two_responses(b):
    pm.Normal("y", b[GROUP], 1, observed=Y)
    pm.Poisson("k", pt.exp(b[0] * X[:50, 0]), observed=GROUP[:50])
    pm.Normal("one", b[1], 1, observed=0.3)


SEPARATE = {
    "design": lambda b: pm.Bernoulli("y", logit_p=X @ b, observed=Y > 0),
    "transposed": lambda b: pm.StudentT("y", 4, mu=b @ pm.Data("x", X.T), observed=Y),
    "centred": lambda b: pm.Normal("y", b[0] * (Y - Y.mean()), pt.exp(b[1] * X[:, 0]), observed=Y),
    "matrix": lambda b: pm.Normal("y", b, 1, observed=X),
    "two responses": two_responses,
}
WHOLE = {
    "running sum": lambda b: pm.Normal("y", pt.tanh(X @ b).cumsum(), 1, observed=Y),
    "mean of the rows": lambda b: pm.Normal("y", X @ b - pt.abs(X @ b).mean(), 1, observed=Y),
    "slow to index": lambda b: pm.Normal("y", (pt.outer(b, b)[GROUP] * X).sum(1), 1, observed=Y),
    "invalid for another row": lambda b: pm.Poisson("y", 3 + X @ b, observed=GROUP),
}


@pytest.mark.parametrize("name", SEPARATE | WHOLE)
def test_a_subset_has_the_rows_of_the_whole(name):
    with pm.Model() as model:
        (SEPARATE | WHOLE)[name](pm.Normal("b", shape=3))
    space = ParameterSpace(ModelGraph(model), {"b": np.full((1, 3), 0.1)})
    likelihood, rng = likelihood_of(space, {"b": np.full(3, 0.2)}), np.random.default_rng(1)
    z, chosen = rng.normal(size=(50, 3)), rng.integers(likelihood.rows, size=(50, 4))
    chosen[0, 0] = likelihood.rows - 1
    subset = likelihood.subset(4)
    expected = np.take_along_axis(likelihood.pointwise(z), chosen, 1)
    np.testing.assert_allclose(subset.logs(z, chosen), expected)
    assert (subset.cost < likelihood.density.cost / 4) == (name in SEPARATE)
