"""The interpreter on the graphs that summing out leaves, against NumPy and PyTensor."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph import vectorize_graph
from scipy import special

from pymc_ndc._pymc.interpreter import Program, audit, tracer

TIME = np.arange(50)
AFTER = np.arange(1, 41)[:, None] <= TIME
COUNTS = np.random.default_rng(0).poisson(3, 50)
POINTS = np.random.default_rng(1).uniform(0.5, 2, (3, 4))


def over_blocks(build, values):
    """A graph of one value, vectorised over them all."""
    one = pt.tensor(dtype="int64", shape=values.shape[1:])
    return vectorize_graph(build(one), {one: pt.as_tensor(values.astype("int64"))})


def poisson(rate):
    return COUNTS * pt.log(rate) - rate


REPEATING = {
    "switch": lambda x: poisson(pt.switch(AFTER, x[0], x[1])).sum(axis=1),
    "product": lambda x: poisson(pt.exp(x[0] + x[1] * AFTER)).sum(axis=1),
    "rows": lambda x: ((TIME / 50 * x[2] - pt.switch(AFTER, x[0], x[1])) ** 2).sum(axis=1),
    "index": lambda x: poisson(x[AFTER.astype(int)]).T.sum(axis=0),
    "all": lambda x: x[0] * (pt.switch(AFTER, x[0], x[1])[:, :30] > 1).all(axis=1),
    "any": lambda x: x[0] * (pt.switch(AFTER, x[0], x[1])[:, :30] > 1).any(axis=-1),
    "blocks": lambda x: over_blocks(lambda i: poisson(x[i]), AFTER).sum(axis=1),
}
OTHERS = {
    "whole": lambda x: pt.cumsum(pt.switch(AFTER, x[0], x[1]), axis=1)[:, 20] / 20,
    "scalar index": lambda x: over_blocks(lambda i: x[i] ** 2, np.arange(3)),
    "two indices": lambda x: over_blocks(lambda i: x.reshape((2, 2))[i, i[::-1]], AFTER).sum(1),
    "sliced": lambda x: over_blocks(lambda i: x.reshape((2, 2))[:, i], TIME % 2).prod(axis=1),
    "logsumexp": lambda x: over_blocks(lambda i: pt.logsumexp(x * i, axis=0), np.arange(3)),
}


@pytest.mark.parametrize("name", [*REPEATING, *OTHERS])
def test_values_and_gradients_are_pytensors(name, monkeypatch):
    monkeypatch.delattr(tracer, "point_by_point")  # every step has a batched rule
    x = pt.tensor(shape=(4,))
    terms = (REPEATING | OTHERS)[name](x)
    output = (terms * pt.sqrt(1.0 + pt.arange(terms.shape[0]))).sum()
    theirs = pytensor.function([x], output, mode="FAST_COMPILE")
    program = Program([output], {x: POINTS[0]}, {})
    values, gradients = program.with_gradient(POINTS)
    np.testing.assert_allclose(values, list(map(theirs, POINTS)), 1e-12)
    steps = 1e-6 * np.eye(4)
    slopes = [(theirs(POINTS[1] + h) - theirs(POINTS[1] - h)) / 2e-6 for h in steps]
    np.testing.assert_allclose(gradients[1], slopes, 1e-5, 1e-4)
    assert not audit.wrong_values(program, POINTS)
    assert name in OTHERS or program.cost < AFTER.size


def test_a_long_series_costs_its_length_and_a_huge_term_spoils_no_other_sum():
    time = np.arange(400)
    after, x = time >= np.arange(401)[:, None], pt.tensor(shape=(2,))
    sums = -((pt.switch(after, x[0], x[1]) - np.sin(time)) ** 2).sum(axis=1)
    program = Program([pt.logsumexp(sums)], {x: np.ones(2)}, {})
    points = np.array([[0.1, -0.2], [1e12, 0.3], [0.3, 1e12], [2, 1]])
    for point, value, gradient in zip(points, *program.with_gradient(points)):
        errors = np.where(after, *point) - np.sin(time)
        logs = -(errors**2).sum(axis=1)
        assert value == pytest.approx(special.logsumexp(logs), 1e-12)
        slopes = [-2 * special.softmax(logs) @ (errors * at).sum(axis=1) for at in (after, ~after)]
        np.testing.assert_allclose(gradient, slopes, 1e-9, 1e-9)
    assert program.cost < 20 * len(time)


def test_an_infinite_element_reaches_only_its_own_sums():
    x = pt.tensor(shape=(2,))
    sums = pt.log(pt.switch(AFTER, x[0], x[1]))[:, :30].sum(axis=1)
    points = np.array([[0.0, 2], [np.inf, 2], [-1, 2], [np.inf, 0], [3, 2]])
    with np.errstate(all="ignore"):
        expected = [np.log(np.where(AFTER, *p))[:, :30].sum(axis=1) for p in points]
    np.testing.assert_allclose(Program([sums], {x: points[-1]}, {})(points)[0], expected)
