"""The interpreter, against PyTensor's own evaluation and against finite differences."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

from pymc_ndc._pymc.graph import ModelGraph
from pymc_ndc._pymc.interpreter import Program
from pymc_ndc._pymc.node import rewritten
from pymc_ndc._pymc.space import ParameterSpace

MATRIX = np.arange(12.0).reshape(4, 3) / 10


def square(x):
    m = x.reshape((2, 3))
    return m.T @ m + np.eye(3)


GRAPHS = {
    "arithmetic": lambda x: x * x[0] / (2 + x[::-1] ** 2) - abs(x) ** x[1] + pt.sqr(x) * 3,
    "functions": lambda x: (
        pt.gammaln(pt.exp(x)) + pt.softplus(x) * pt.erfcx(x) + pt.log1mexp(-(x**2)) + pt.arctan(x)
    ),
    "fused": lambda x: rewritten([(x + 1) ** 6 + x**3], "canonicalize", "specialize")[0],
    "gamma": lambda x: (
        pt.gammainc(pt.exp(x[0]), pt.exp(x)) + pt.betainc(2.0, pt.exp(x[1]), pt.sigmoid(x))
    ),
    "switch": lambda x: (
        pt.switch(x > 0, pt.sqrt(x), x**2) + pt.maximum(x, x[0] + 0.01) + (x > 0) + (x > 1)
    ),
    "clip": lambda x: pt.clip(x, 0.1, x) + 2 * pt.clip(x, x, 0.2) + pt.clip(x, -0.5, x[0] ** 2),
    "small integers": lambda x: (
        x * pt.log(np.arange(100, 106, dtype="int8")) + (pt.gt(x, 0) + pt.gt(x, -1))
    ),
    "indexing": lambda x: (
        x[[0, 0, 3]] * x.reshape((3, 2))[np.array([True, True, True]), 1] + x[1:6:2]
    ),
    "moving index": lambda x: x[pt.argmax(x)] * x[(x > 0).astype("int64")],
    "set": lambda x: pt.set_subtensor(x[1:3], x[5] ** 2) * pt.inc_subtensor(x[[4, 2]], x[:2]),
    "repeated increments": lambda x: pt.inc_subtensor(pt.zeros(2)[[0, 1, 1, 0, 1, 1]], x**2),
    "joining": lambda x: pt.concatenate(
        [x.reshape((2, 3)), pt.ones((2, 1)), pt.alloc(x[0], 2, 2)], axis=-1
    ),
    "reductions": lambda x: (
        x.reshape((2, 3)).max(0) * x.prod()
        + x.reshape((2, 3)).mean(0)
        + pt.stack([x.min(), 1.0, x[2]])
    ),
    "linear sums": lambda x: (
        x * (x[0] - 3 * (MATRIX * x[:3] - x[3:] ** 2 + 2) * 0.5 + (x[1] > 0)).sum()
        + pm.logp(pm.Normal.dist(x[0], pt.exp(x[1])), x**2).sum()
    ),
    "running": lambda x: x.cumsum() * x.cumprod() + pt.repeat(x[:2], 3) + pt.sort(x),
    "softmax": lambda x: (
        pt.special.softmax(x.reshape((2, 3)), axis=0) + pt.special.log_softmax(x, axis=None)[:3]
    ),
    "products": lambda x: (
        MATRIX @ x[:3] + x[2:] @ MATRIX @ x[3:] + (MATRIX @ x.reshape((3, 2))).sum(1) + x @ x
    ),
    "stacked products": lambda x: (
        x.reshape((2, 1, 3)) @ square(x) + pt.einsum("ij,j->i", square(x), x[:3])
    ),
    "cholesky": lambda x: pt.linalg.solve_triangular(
        pt.linalg.cholesky(square(x)), x.reshape((2, 3)), lower=True, b_ndim=1
    ),
    "solves": lambda x: (
        pt.linalg.solve(square(x), x[:3]) + pt.linalg.inv(square(x)) * pt.linalg.det(square(x))
    ),
    "eigenvalues": lambda x: pt.linalg.eigh(square(x))[0] + pt.diag(square(x)),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_values_and_gradients(name):
    x, points = pt.dvector(), np.random.default_rng(0).normal(size=(5, 6))
    graph = GRAPHS[name](x)
    program = Program([pt.sin(graph).sum(), graph], {x: points[0]}, {})
    reference = pytensor.function([x], graph, mode=pytensor.compile.Mode("py", None))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            program(points)[1], [reference(p) for p in points], rtol=2e-6, atol=1e-6
        )
    steps = 1e-6 * np.eye(6)
    slopes = [(program(p + steps)[0] - program(p - steps)[0]) / 2e-6 for p in points]
    np.testing.assert_allclose(program.with_gradient(points)[1], slopes, rtol=1e-4, atol=1e-5)


def test_an_invalid_row_spoils_no_other():
    x = pt.dvector()
    logp = pm.logp(pm.MvNormal.dist(np.zeros(2), pt.diag(x)), np.ones(2)) + pm.logp(
        pm.Gamma.dist(x[0], 1), 1.0
    )
    values = Program([logp], {x: np.ones(2)}, {})(np.array([[1.0, 1], [-1, 1], [2, 1]]))[0]
    assert np.isfinite(values).tolist() == [True, False, True]
    assert values[0] == pytest.approx(2 * stats.norm.logpdf(1) - 1)


def test_a_chart_returns_the_draws_it_was_given():
    with pm.Model() as model:
        pm.TruncatedNormal("bounded", lower=pm.Normal("edge"), shape=2)
        pm.Dirichlet("simplex", np.ones((2, 3)))
        pm.LKJCholeskyCov("cov", n=3, eta=2, sd_dist=pm.Exponential.dist(1))
        pm.Normal("y", observed=0)
    graph = ModelGraph(model)
    space = ParameterSpace(graph, {name: x[None] for name, x in graph.typical_point().items()})
    z = np.random.default_rng(0).normal(size=(4, space.size))
    np.testing.assert_allclose(space.encode(space.decode(z)), z, atol=1e-9)


def test_a_check_inside_a_sum_fails_only_its_own_row():
    x, y = pt.dvector(), np.array([0.5, 2.0])
    term = pm.distributions.dist_math.check_parameters(1 - (x[0] - y) ** 2, x[1] > 0)
    [values] = Program([term.sum()], {x: np.ones(2)}, {})(np.array([[0.0, 1], [0, -1]]))
    np.testing.assert_allclose(values, [2 - 4.25, np.nan])


def test_a_sum_keeps_a_constant_that_is_negligible_at_the_example():
    x, y = pt.dvector(), pt.as_tensor(np.array([3.0, 4.0]))
    outputs = [(pt.gammaln(y) - pt.exp(x)).sum(), x[(x > 1).sum() - 1]]
    sums, picked = Program(outputs, {x: np.full(2, 100.0)}, {})(np.array([[0.0, 2.0]]))
    np.testing.assert_allclose([sums, picked], [[np.log(12) - 1 - np.exp(2)], [0]])
