"""Check a program against PyTensor, without compiling anything.

Each of our own steps is compared with the Python implementation of the operation that it stands
for. The gradient is compared with differences of those values, and where it is off, step by step
with PyTensor's own. The simplified steps are compared with those as written.
"""

from itertools import repeat
from typing import Any

import numpy as np
from pytensor.graph.op import HasInnerGraph
from pytensor.tensor.elemwise import Elemwise

from .fallback import as_declared, point_by_point
from .program import ROUNDING, Program, differ
from .simplify import SIMPLIFICATION
from .step import perform
from .tracer import Slot

# An elementwise operation is checked on about this many elements of each point. PyTensor's scalar
# implementations are slow, and a wrong rule is usually wrong on most elements.
ELEMENTS = 6
# Relative. Rounding stays far below these, and a wrong rule is far above.
TOLERANCES = {"float64": 1e-6, "float32": 1e-3, "float16": 1e-2}
# Relative, between a gradient and a finite difference, which is itself only approximate.
SLOPE_TOLERANCE = 0.01
# The relative error of a log density summed over many terms. A smaller change may be rounding.
LOGP_NOISE = 1e-9


def _differ(ours: Any, theirs: Any, dtype: str) -> bool:
    return differ(ours, theirs, TOLERANCES.get(dtype, 0))


def _elements_differ(node: Any, out: np.ndarray, args: list[np.ndarray]) -> bool:
    """Whether a sample of an Elemwise's output differs from its scalar operation's."""
    size = out[0].size
    at = np.unravel_index(np.arange(0, out.size, max(1, size // ELEMENTS)), out.shape)
    columns = [
        np.broadcast_to(x, out.shape)[at].astype(float if "float" in v.dtype else v.dtype)
        for x, v in zip(args, node.inputs)
    ]
    defined = np.isfinite(columns).all(axis=0)
    theirs = [node.op.scalar_op.impl(*point) for point in zip(*(x[defined] for x in columns))]
    return _differ(out[at][defined], theirs, node.outputs[0].dtype)


def _reference(node: Any, point: list[Any]) -> list[Any]:
    """A node's outputs at one point, found without its own batched rule."""
    if isinstance(node.op, HasInnerGraph):
        # Running it would compile it, but its inner graph is made of other operations.
        return Program(node.op.inner_outputs, {}, dict(zip(node.op.inner_inputs, point))).examples
    return perform(node, point)


def _value_differs(slot: Slot, out: Any, args: list[Any]) -> bool:
    """Whether a step's output differs from PyTensor's in any row of the batch."""
    node, outs = slot.node, out if isinstance(out, list) else [out]
    if isinstance(node.op, Elemwise):
        return _elements_differ(node, out, args)
    for row in range(len(outs[0])):
        # A value that failed a check is NaN here, and PyTensor would raise instead.
        if not all(np.isfinite(x[row]).all() for x in outs):
            continue
        values = (x[row] if s.varies else s.value for x, s in zip(args, slot.inputs))
        point = [as_declared(x, v) for x, v in zip(values, node.inputs)]
        theirs = _reference(node, point)
        if any(_differ(a[row], b, v.dtype) for a, b, v in zip(outs, theirs, node.outputs)):
            return True
    return False


@np.errstate(all="ignore")
def wrong_values(program: Program, *inputs: np.ndarray) -> set[Any]:
    """The operations whose rule is not PyTensor's at some of these points."""
    steps = program.own_steps(*inputs)
    wrong = {slot.node.op for slot, out, args in steps if _value_differs(slot, out, args)}
    pairs = zip(program(*inputs), program.as_written()(*inputs))
    return wrong | {SIMPLIFICATION for a, b in pairs if any(map(differ, a, b, repeat(ROUNDING)))}


@np.errstate(all="ignore")
def slopes_are_off(program: Program, points: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Whether the gradient at each point disagrees with the change over its small step.

    At a kink, any slope between those of the two sides agrees.
    """
    here, gradient = program.with_gradient(points)
    ahead, behind = np.split(program(np.vstack([points + steps, points - steps]))[0], 2)
    rises, predicted = np.array([ahead - here, here - behind]), (gradient * steps).sum(axis=1)
    slack = SLOPE_TOLERANCE * np.abs(rises).max(axis=0) + LOGP_NOISE * (1 + np.abs(here))
    agrees = (rises.min(axis=0) - slack <= predicted) & (predicted <= rises.max(axis=0) + slack)
    return np.isfinite(rises).all(axis=0) & ~agrees


def _pullback_differs(slot: Slot, out: Any, args: list[Any]) -> bool:
    """Whether a step's vector-Jacobian product differs from PyTensor's, for a random cotangent."""
    rng = np.random.default_rng(0)
    theirs = point_by_point(slot.node, slot.inputs, None, lambda: rng)
    several = isinstance(out, list)
    outs = out if several else [out]
    gs = [rng.normal(size=x.shape) for x in outs]
    assert slot.step and slot.step.backward and theirs.backward
    for i in (i for i, source in enumerate(slot.inputs) if source.differentiable):
        ours = slot.step.backward(i, gs if several else gs[0], out, *args)
        expected = theirs.backward(i, gs, outs, *args)
        # Ours may not yet be summed over the axes that were broadcast.
        ours = np.broadcast_to(ours, np.broadcast_shapes(ours.shape, expected.shape))
        spread = tuple(k for k, n in enumerate(expected.shape) if n == 1)
        # A looser tolerance, since some of our derivatives are finite differences.
        if _differ(ours.sum(spread, keepdims=True), expected, "float32"):
            return True
    return False


@np.errstate(all="ignore")
def wrong_gradients(program: Program, points: np.ndarray) -> set[Any]:
    """The operations whose rule's gradient is not PyTensor's at some of these points."""
    steps = (step for step in program.own_steps(points) if step[0].differentiable)
    wrong = {slot.node.op for slot, out, args in steps if _pullback_differs(slot, out, args)}
    ours, written = (p.with_gradient(points)[1] for p in (program, program.as_written()))
    return wrong or ({SIMPLIFICATION} if _differ(ours, written, "float64") else set())
