"""The contract between a program and the rules for single operations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pytensor.tensor.random.type import RandomType

# Roughly the time of one call of an operation from Python. Work is counted in array elements, not
# in seconds, so that a seed gives the same result on any machine.
PYTHON_CALL = 10_000
# Operations that only move the elements of their first input.
MOVES = {"Subtensor", "AdvancedSubtensor", "Alloc", "Reshape"}


@dataclass(eq=False)
class Operand:
    """An input of a node: its value at an example point, and whether other points change it."""

    value: Any
    varies: bool = False
    boxed: bool = False  # see fallback.py


class Step(NamedTuple):
    """One operation on arrays whose first axis is the batch (of length 1 for constants).

    A rule is a function `(node, operands)` that returns one, or None to leave the node to PyTensor.

    `backward(i, cotangent, output, *inputs)` is the pullback (vector-Jacobian product): the
    cotangent of input `i`, before broadcast axes are summed away. It is None for an operation with
    no gradient to pass on. An operation with several outputs has lists of them, and of their
    cotangents. `overhead` is what a point costs beyond its array elements. A step that only reads
    a `span` of a vector says so, and its cotangent is then added in place.
    """

    forward: Callable[..., Any]
    backward: Callable[..., np.ndarray] | None = None
    overhead: int = 0
    span: Any = None


def library_name(op: Any) -> str:
    """An operation's class, by its name if it is a library's own.

    The classes move between modules from version to version, so they cannot be imported. A user's
    class gets no name, and a sparse one a prefix, so that neither is taken for its namesake.
    """
    module, name = type(op).__module__, type(op).__name__
    if module.startswith("pytensor.sparse"):
        return f"sparse.{name}"
    return name if module.startswith(("pytensor.", "pymc.logprob.")) else ""


def elemwise_name(variable: Any) -> str:
    """The scalar operation, such as "Mul", of the Elemwise that makes a variable; otherwise ""."""
    return library_name(getattr(variable.owner.op, "scalar_op", None)) if variable.owner else ""


def core_op(node: Any) -> Any:
    """The operation inside a Blockwise, or else the node's own."""
    return getattr(node.op, "core_op", node.op)


def is_rng(variable: Any) -> bool:
    """Whether a variable is a random generator."""
    return isinstance(variable.type, RandomType)


def _block_by_block(node: Any, values: list[Any]) -> np.ndarray:
    """Blockwise's own loop would compile its core, and take only the declared dtypes."""
    core, batch = node.op._create_dummy_core_node(node.inputs), node.op.batch_ndim(node)
    shape = np.broadcast_shapes(*(np.shape(x)[:batch] for x in values))
    arrays = [np.broadcast_to(x, shape + np.shape(x)[batch:]) for x in values]
    blocks = [perform(core, [x[(*at, ...)] for x in arrays])[0] for at in np.ndindex(shape)]
    return np.reshape(blocks, shape + np.shape(blocks[0]))


def perform(node: Any, values: list[Any]) -> list[Any]:
    """Run a node's own Python implementation on one point."""
    if library_name(node.op) == "Blockwise" and library_name(node.op.core_op) in MOVES:
        return [_block_by_block(node, values)]
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, values, storage)
    return [cell[0] for cell in storage]


def with_ndim(x: np.ndarray, ndim: int) -> np.ndarray:
    """A batch with unit axes inserted after the first, so that its points broadcast as usual."""
    return x if x.ndim >= ndim else x[(slice(None), *(None,) * (ndim - x.ndim))]


def expanded(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`np.broadcast_to`, which takes as long as several steps, for as many axes as x has."""
    if x.shape == shape:
        return x
    if not (x.flags.c_contiguous and x.size):
        return np.broadcast_to(x, shape)
    strides = [stride if n > 1 else 0 for n, stride in zip(x.shape, x.strides)]
    return np.ndarray(shape, x.dtype, x.data, 0, strides)


def same_batch(arrays: tuple[np.ndarray, ...]) -> list[np.ndarray]:
    """The arrays, with any batch of one broadcast to the length of the others."""
    rows = max(len(array) for array in arrays)
    return [a if len(a) == rows else np.broadcast_to(a, (rows, *a.shape[1:])) for a in arrays]
