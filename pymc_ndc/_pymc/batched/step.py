"""The contract between a program and the rules for single operations."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Operand(NamedTuple):
    """An input of a node: its value at an example point, and whether other points change it."""

    value: Any
    varies: bool


class Step(NamedTuple):
    """One operation on arrays whose first axis is the batch (of length 1 for constants).

    `backward(i, cotangent, output, *inputs)` is the cotangent of input `i`, before broadcast axes
    are summed away. It is None for an operation with no gradient to pass on. An operation with
    several outputs has lists of them, and of their cotangents.
    """

    forward: Callable[..., Any]
    backward: Callable[..., np.ndarray] | None = None


def perform(node: Any, values: list[Any]) -> list[Any]:
    """Run a node's own Python implementation on one point."""
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, values, storage)
    return [cell[0] for cell in storage]


def same_batch(arrays: tuple[np.ndarray, ...]) -> list[np.ndarray]:
    rows = max(len(array) for array in arrays)
    return [a if len(a) == rows else np.broadcast_to(a, (rows, *a.shape[1:])) for a in arrays]
