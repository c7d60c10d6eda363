"""Operations that move, join or reduce elements."""

from collections.abc import Sequence
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from .step import (
    MOVES,
    PYTHON_CALL,
    Operand,
    Step,
    expanded,
    library_name,
    perform,
    same_batch,
    with_ndim,
)

# NumPy reduces slowly along a short axis, such as a few classes. A Python loop over that axis makes
# a call for each element of it, so it pays only if the axis is short and the array large.
SHORT_AXIS, LARGE_ARRAY = 8, 1000
# Stands in for a zero factor: negligible, yet a product with three of them does not underflow.
NEAR_ZERO = 1e-100


def _flat(x: np.ndarray) -> np.ndarray:
    return x.reshape(len(x), -1)


def positions_of(value: Any, start: int = 0) -> np.ndarray:
    """The flat position of each element, in the shape of `value`."""
    return np.arange(start, start + np.size(value)).reshape(np.shape(value))


def take(index: np.ndarray, shape: tuple[int, ...]) -> Step:
    """Read the flat positions `index` from an array of the given shape."""
    flat, size = index.ravel().astype(np.intp), prod(shape)
    consecutive = len(flat) == 1 or (len(flat) > 0 and bool((flat[1:] - flat[:-1] == 1).all()))
    where = slice(flat[0], flat[-1] + 1) if consecutive else flat
    # The gradient adds up the cotangents of a position that is read more than once.
    # That is set up on first use, since many steps are dead code or are never differentiated.
    adders: list[Any] = []

    def make_adder() -> Any:
        if consecutive or len(np.unique(flat)) == len(flat):
            return None
        return sparse.csr_array((np.ones(len(flat)), (flat, positions_of(flat))), (size, len(flat)))

    def forward(x: np.ndarray, *_: Any) -> np.ndarray:
        # The positions are valid, and to "wrap" them is faster than to check them.
        taken = _flat(x)[:, where] if consecutive else _flat(x).take(flat, 1, mode="wrap")
        return taken.reshape(len(x), *index.shape)

    def backward(i: int, g: np.ndarray, *_: Any) -> np.ndarray:
        if not adders:
            adders.append(make_adder())
        if (adder := adders[0]) is not None:
            return (adder @ _flat(g).T).T.reshape(len(g), *shape)
        total = np.zeros((len(g), size))
        total[:, where] = _flat(g)
        return total.reshape(len(g), *shape)

    return Step(forward, backward, span=where if consecutive and len(shape) == 1 else None)


def gather(node: Any, operands: list[Operand]) -> Step | None:
    """Any indexing operation: running it on the elements' positions shows what it reads."""
    positions, indexers = positions_of(operands[0].value), operands[1:]
    values = [o.value for o in indexers]
    if not any(o.varies for o in indexers):
        [index] = perform(node, [positions, *values])
        return take(np.asarray(index), positions.shape)

    entries = getattr(node.op, "idx_list", ())
    cut = any(isinstance(entry, slice) and entry != slice(None) for entry in entries)
    masked = any(o.varies and np.asarray(o.value).dtype == bool for o in indexers)
    if cut or masked or library_name(node.op) == "Repeat":
        return None  # the shape may vary
    pointwise = (
        len(values) == positions.ndim
        and all(np.asarray(value).dtype.kind in "iu" for value in values)
        and not any(isinstance(entry, slice) for entry in entries)
    )

    def indices(args: tuple[Any, ...]) -> np.ndarray:
        if pointwise:  # as when a Categorical picks each row's simulated outcome
            ndim = max(a.ndim for a in args)
            return positions[tuple(with_ndim(a, ndim) for a in args)]
        rows = max(len(a) for a, o in zip(args, indexers) if o.varies)
        points = (
            [a[row % len(a)] if o.varies else o.value for a, o in zip(args, indexers)]
            for row in range(rows)
        )
        return np.array([perform(node, [positions, *point])[0] for point in points])

    def forward(x: np.ndarray, *args: Any) -> np.ndarray:
        index = indices(args)
        return np.take_along_axis(_flat(x), _flat(index), axis=1).reshape(index.shape)

    def backward(i: int, g: np.ndarray, out: np.ndarray, x: np.ndarray, *args: Any) -> np.ndarray:
        index = _flat(indices(args)) + positions.size * np.arange(len(g))[:, None]
        return np.bincount(index.ravel(), g.ravel(), x.size).reshape(x.shape)

    return Step(forward, backward, 0 if pointwise else PYTHON_CALL)


def gather_in_blocks(node: Any, operands: list[Operand]) -> Step | None:
    """A Blockwise that only moves elements, as when a graph that indexes has been vectorised."""
    return None if any(o.varies for o in operands[1:]) else gather(node, operands)


def scatter(node: Any, operands: list[Operand]) -> Step | None:
    """Set or increment some elements of x with those of y."""
    if any(o.varies for o in operands[2:]):
        return None
    x, y, *where = (o.value for o in operands)
    # Running the operation on ones and on positions shows how often, and from where, it writes.
    blank = np.zeros(np.shape(x))
    [counts], [source] = (
        perform(node, [blank.copy(), np.asarray(fill), *where])
        for fill in (np.ones(np.shape(y)), positions_of(y, 1).astype(float))
    )
    if counts.max(initial=0) > 1:
        return None
    touched = np.flatnonzero(source)
    read, replaces = take(source.ravel()[touched] - 1, np.shape(y)), node.op.set_instead_of_inc

    def forward(x: np.ndarray, y: np.ndarray, *_: Any) -> np.ndarray:
        out = np.empty((max(len(x), len(y)), blank.size), np.result_type(x, y))
        out[:] = _flat(x)
        out[:, touched] = read.forward(y) if replaces else out[:, touched] + read.forward(y)
        return out.reshape(len(out), *blank.shape)

    def backward(i: int, g: np.ndarray, *_: Any) -> np.ndarray:
        if i:
            assert read.backward
            return read.backward(0, _flat(g)[:, touched])
        return np.where(source > 0, 0, g) if replaces else g

    return Step(forward, backward)


def dimshuffle(node: Any, operands: list[Operand]) -> Step:
    op, before = node.op, np.shape(operands[0].value)
    order = (0, *(axis + 1 for axis in (*op.shuffle, *op.drop)))
    after = tuple(1 if axis == "x" else before[axis] for axis in op.new_order)
    moved, undo = tuple(before[axis - 1] for axis in order[1:]), np.argsort(order)
    return Step(
        lambda x: x.transpose(order).reshape(len(x), *after),
        lambda i, g, *_: g.reshape(len(g), *moved).transpose(undo),
    )


def reshape(node: Any, operands: list[Operand]) -> Step | None:
    if any(o.varies for o in operands[1:]):
        return None
    after = np.shape(perform(node, [o.value for o in operands])[0])
    return Step(
        lambda x, *_: x.reshape(len(x), *after), lambda i, g, out, x, *_: g.reshape(x.shape)
    )


def alloc(node: Any, operands: list[Operand]) -> Step | None:
    """Broadcast to a fixed shape."""
    if any(o.varies for o in operands[1:]):
        return None
    after = tuple(int(o.value) for o in operands[1:])
    added = tuple(range(1, 1 + len(after) - np.ndim(operands[0].value)))
    return Step(
        lambda x, *_: np.broadcast_to(with_ndim(x, 1 + len(after)), (len(x), *after)),
        lambda i, g, *_: g.sum(axis=added),
    )


def stack(node: Any, operands: list[Operand]) -> Step:
    """MakeVector: scalars into a vector."""

    def forward(*xs: np.ndarray) -> np.ndarray:
        out = np.empty((max(map(len, xs)), len(xs)), np.result_type(*xs))
        for i, x in enumerate(xs):
            out[:, i] = x
        return out

    return Step(forward, lambda i, g, *_: g[:, i])


def join(node: Any, operands: list[Operand]) -> Step:
    axis = node.op.axis % node.outputs[0].ndim
    edges = np.cumsum([0, *(np.shape(o.value)[axis] for o in operands)])
    lead = (slice(None),) * (axis + 1)
    return Step(
        lambda *xs: np.concatenate(same_batch(xs), axis=axis + 1),
        lambda i, g, *_: g[(*lead, slice(edges[i], edges[i + 1]))],
    )


def _axes(node: Any) -> tuple[int, ...]:
    """The axes that a node works along, counted with the batch axis first."""
    ndim, axis = node.inputs[0].ndim, node.op.axis
    return tuple(1 + int(a) % ndim for a in (range(ndim) if axis is None else np.ravel(axis)))


def _reduce(function: np.ufunc, x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """`function.reduce` with `keepdims`, made faster along a short axis."""
    short = len(axes) == 1 and 1 < x.shape[axes[0]] <= SHORT_AXIS
    if short and x.dtype == float and x.size > LARGE_ARRAY:
        return np.expand_dims(reduce(function, np.moveaxis(x, axes[0], 0)), axes)
    return function.reduce(x, axes, keepdims=True)


def _log_sum_exp(x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    top = _reduce(np.maximum, x, axes)
    top = np.where(np.isfinite(top), top, 0)
    return np.log(_reduce(np.add, np.exp(x - top), axes)) + top


def _nonzero(x: np.ndarray) -> np.ndarray:
    """The factors with zeros nudged, so that a product over one of them is that of the others."""
    return np.where(x == 0, NEAR_ZERO, x)


def _other_factors(out: np.ndarray, x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """The derivative of a product in each factor."""
    return _reduce(np.multiply, _nonzero(x), axes) / _nonzero(x)


# name -> (function, derivative of the output in each element, given output, elements and axes)
REDUCTIONS: dict[str, tuple[Any, Any]] = {
    "Sum": (partial(_reduce, np.add), None),
    "All": (partial(_reduce, np.logical_and), None),
    "Any": (partial(_reduce, np.logical_or), None),
    "Prod": (partial(_reduce, np.multiply), _other_factors),
    "Max": (partial(_reduce, np.maximum), lambda out, x, _: x == out),
    "Min": (partial(_reduce, np.minimum), lambda out, x, _: x == out),
    "LogSumExp": (_log_sum_exp, lambda out, x, _: np.exp(x - out)),
}


def reduction(node: Any, operands: list[Operand]) -> Step:
    axes, (function, slope) = _axes(node), REDUCTIONS[type(node.op).__name__]
    kept = [1 if 1 + axis in axes else n for axis, n in enumerate(np.shape(operands[0].value))]

    def backward(i: int, g: np.ndarray, out: np.ndarray, x: np.ndarray) -> np.ndarray:
        g = g.reshape(len(g), *kept)
        return g * slope(out.reshape(g.shape), x, axes) if slope else expanded(g, x.shape)

    return Step(lambda x: function(x, axes).squeeze(axes), backward)


def weighted_sum(weights: Sequence[float], operands: Sequence[Operand]) -> Step:
    """Of all the elements of each input."""
    pairs = list(zip(weights, operands))
    constant = np.array([sum(w * np.sum(o.value) for w, o in pairs if not o.varies)], float)
    # A product with ones is faster than a sum, most of all along a short axis.
    terms = [(i, w, np.ones(np.size(o.value))) for i, (w, o) in enumerate(pairs) if o.varies]

    def forward(*xs: np.ndarray) -> np.ndarray:
        total = constant
        for i, weight, ones in terms:
            x = xs[i] if xs[i].ndim == 1 else _flat(xs[i]) @ ones
            total = total + (x if weight == 1 else weight * x)
        return total

    def backward(i: int, g: np.ndarray, out: np.ndarray, *xs: np.ndarray) -> np.ndarray:
        g, x = g if weights[i] == 1 else weights[i] * g, xs[i]
        return g if x.ndim == 1 else expanded(with_ndim(g, x.ndim), x.shape)

    return Step(forward, backward)


def softmax(node: Any, operands: list[Operand]) -> Step:
    axes = _axes(node)
    if type(node.op).__name__ == "LogSoftmax":
        return Step(
            lambda x: x - _log_sum_exp(x, axes),
            lambda i, g, out, x: g - np.exp(out) * _reduce(np.add, g, axes),
        )
    return Step(
        lambda x: np.exp(x - _log_sum_exp(x, axes)),
        lambda i, g, out, x: out * (g - _reduce(np.add, g * out, axes)),
    )


def cumulative(node: Any, operands: list[Operand]) -> Step | None:
    """A cumulative sum or product."""
    if node.op.axis is None:
        return None
    [axis] = _axes(node)

    def from_the_end(g: np.ndarray) -> np.ndarray:
        return np.flip(np.flip(g, axis).cumsum(axis), axis)

    if node.op.mode == "add":
        return Step(lambda x: x.cumsum(axis), lambda i, g, *_: from_the_end(g))
    return Step(
        lambda x: x.cumprod(axis),
        lambda i, g, out, x: from_the_end(g * _nonzero(x).cumprod(axis)) / _nonzero(x),
    )


def check(node: Any, operands: list[Operand]) -> Step:
    """A parameter check. Failure gives NaN in its own row of the batch, instead of an error."""

    def forward(x: np.ndarray, *conditions: np.ndarray) -> np.ndarray:
        for passed in conditions:
            if np.count_nonzero(passed) < passed.size:
                x = np.where(passed.reshape(-1, *(1,) * (x.ndim - 1)), x, np.nan)
        rows = max(map(len, conditions))
        return x if len(x) >= rows else expanded(x, (rows, *x.shape[1:]))

    return Step(forward, lambda i, g, *_: g)


RULES = {
    **dict.fromkeys(["Subtensor", "AdvancedSubtensor"], gather),
    **dict.fromkeys(["ExtractDiag", "Repeat"], gather),
    **dict.fromkeys(["IncSubtensor", "AdvancedIncSubtensor"], scatter),
    **dict.fromkeys(["Reshape", "JoinDims", "SplitDims"], reshape),
    **dict.fromkeys(["CheckParameterValue", "CheckAndRaise", "Assert"], check),
    **dict.fromkeys(["Softmax", "LogSoftmax"], softmax),
    **dict.fromkeys(REDUCTIONS, reduction),
    "DimShuffle": dimshuffle,
    "Alloc": alloc,
    "MakeVector": stack,
    "Join": join,
    "CumOp": cumulative,
}


def rule_for(node: Any) -> Any:
    """The rule in this module for a node, or None."""
    if (name := library_name(node.op)) != "Blockwise":
        return RULES.get(name)
    return gather_in_blocks if library_name(node.op.core_op) in MOVES else None
