"""Simplified programs, against their steps as written."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from pymc_ndc._pymc.interpreter import Program, audit, program, simplify
from pymc_ndc._pymc.node import rewritten

RNG = np.random.default_rng(0)
ROWS = 60
DESIGN, Y, GROUP = RNG.normal(size=(ROWS, 3)), RNG.normal(size=ROWS), RNG.integers(3, size=ROWS)
POINTS = RNG.normal(size=(5, 8))


def mean(x):
    return x[0] + DESIGN @ x[1:4] + x[4:7][GROUP]


def bernoulli(x, y):
    logp = pm.logp(pm.Bernoulli.dist(logit_p=mean(x)), y)
    return rewritten([logp], "canonicalize", "stabilize", "specialize")[0]


GRAPHS = {
    "squares": lambda x: pt.sqr((Y - mean(x)) / pt.exp(x[7])),
    "weighted squares": lambda x: -0.5 * pt.sqr((Y - mean(x)) * DESIGN[:, 0]),
    "table": lambda x: pt.sqr(DESIGN - x[:3] - x[3]).sum(axis=1) * 2 - x[7],
    "fixed outcomes": lambda x: bernoulli(x, (Y > 0).astype(int)),
    "moving outcomes": lambda x: bernoulli(x, (x[7] < Y).astype("int64")),
    "counts": lambda x: GROUP * mean(x) - pt.exp(mean(x)),
}


def traced(build, example=POINTS[0]):
    x = pt.tensor(shape=(8,))
    return Program([build(x).sum()], {x: example}, {})


def assert_same(found, points):
    for ours, written in zip(found.with_gradient(points), found.as_written().with_gradient(points)):
        np.testing.assert_allclose(ours, written, 1e-9, 1e-9)


@pytest.mark.parametrize("name", GRAPHS)
def test_there_is_less_to_do_for_the_same_values(name):
    found = traced(GRAPHS[name])
    assert_same(found, POINTS)
    assert sum(found.steps.sizes) < 0.7 * found.cost
    assert not audit.wrong_values(found, POINTS)


def random_graph(x, rng):
    """Arrays of several sizes, joined by the operations that are simplified and a few others."""
    small, large = [x[i] for i in range(3)] + [x[3:6], x[5:]], [mean(x), x[:3][GROUP]]
    for _ in range(10):
        a, b, c = (large[i] for i in rng.integers(len(large), size=3))
        s, t = (small[i] for i in rng.integers(len(small), size=2))
        few = [s * t, s - t, -s, pt.set_subtensor(pt.ones(3)[1], s.sum()), pt.sqr(2 * s)]
        few += [(s * pt.ones(3))[::-1], pt.set_subtensor(x[:3][[2, 0]], x[6:]), s.prod()]
        small.append(few[rng.integers(len(few))])
        test, spread = (0 if rng.integers(2) else c) < Y, (s * pt.ones(3))[GROUP]
        many = [a + b, a - Y, -a, a * Y, a * 0.3, a + spread, a[::-1], a * s.sum(), pt.tanh(a)]
        many += [pt.sqr(a), pt.sqr(a / (2 + pt.tanh(s.sum()))), pt.sqr(0.1 * a), pt.sqr(a * b)]
        many += [pt.switch(test, a, -a), pt.switch(test, -pt.softplus(-a), -pt.softplus(b))]
        many += [a.reshape((6, 10)).T.ravel(), pt.switch(pt.sigmoid(a) <= 1, a, b), a + (b > 0)]
        many += [DESIGN @ (s * pt.ones(3)), a - a.reshape((20, 3)).mean(axis=0)[GROUP]]
        large.append(many[rng.integers(len(many))])
    return pt.sqr(large[-1]).sum() - 2 * (large[-2] + small[-1].sum()).sum() + large[-3].mean()


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_need_no_fall_back(seed, monkeypatch):
    monkeypatch.setattr(program, "ROUNDING", np.inf)
    found = traced(lambda x: random_graph(x, np.random.default_rng(seed)))
    assert_same(found, POINTS / 2)


def test_small_residuals_keep_their_digits():
    y = 1e8 + DESIGN @ [1, 2, 3] + Y
    found = traced(lambda x: pt.sqr(y - x[0] - DESIGN @ x[1:4]))
    assert max(found.steps.sizes) < ROWS
    [[value]] = found(np.array([[1e8, 1, 2, 3, 0, 0, 0, 0]]))
    assert value == pytest.approx(Y @ Y, 1e-6)


def test_terms_that_cancel_leave_exactly_zero():
    found = traced(lambda x: pt.neq((x[:3][GROUP] - x[3]) * Y + 0 * Y, 0) * 1.0)
    assert found(np.full((3, 8), 0.3))[0].tolist() == [0, 0, 0]


@pytest.mark.parametrize("last", [pt.exp, pt.sqr])
def test_an_infinite_number_reaches_only_its_own_elements(last):
    found = traced(lambda x: last(x[0] + x[1] * Y - Y + x[4:][GROUP]))
    points = POINTS.copy()
    points[0, 4], points[1, 7], points[2, 5] = -np.inf, np.inf, np.nan
    np.testing.assert_allclose(found(points)[0], found.as_written()(points)[0])


def test_a_tiny_divisor_is_not_squared():
    found = traced(lambda x: pt.sqr(x[1:] * x[0] / x[0]))
    assert found(np.array([[1e-200, *np.ones(7)]]))[0] == pytest.approx(7)


def test_a_fault_is_caught_at_the_example_or_else_by_the_audit(monkeypatch):
    right = simplify._squares(None)
    wrong = right._replace(forward=lambda *args: 2 * right.forward(args[0]))
    monkeypatch.setattr(simplify, "_squares", lambda scaling: wrong)
    assert_same(traced(pt.sqr), POINTS)
    faults = audit.wrong_values(traced(pt.sqr, np.zeros(8)), POINTS)
    assert faults == {simplify.SIMPLIFICATION}
    x = pt.dvector()
    assert_same(Program([pt.sqr(x).sum()], {x: np.zeros(8)}, {}, None, faults), POINTS)
