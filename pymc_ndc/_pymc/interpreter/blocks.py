"""Blockwise operations, which vectorising a graph leaves, as ones that have a batched rule."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from .step import library_name


def _along_last_axes(core: Any, ndim: int, x: Any) -> Any:
    axes = range(ndim) if core.axis is None else np.ravel(core.axis) % ndim
    return type(core)(axis=tuple(x.ndim - ndim + int(axis) for axis in axes))(x)


def _indexed(batch: int, x: Any, *indices: Any) -> Any:
    """x[b][indices[b]] for each block b, in one indexing operation."""
    ndim = max(index.ndim for index in indices)
    blocks = [pt.shape_padright(pt.arange(x.shape[k]), ndim - 1 - k) for k in range(batch)]
    aligned = [pt.expand_dims(i, tuple(range(batch, batch + ndim - i.ndim))) for i in indices]
    return x[(*blocks, *aligned)]


def without_blocks(node: Any) -> tuple[list[Any], Any] | None:
    """The inputs and the output of an equivalent graph, if the node is such a Blockwise."""
    if library_name(node.op) != "Blockwise":
        return None
    core, inputs = node.op.core_op, [v.type() for v in node.inputs]
    name, ndim = library_name(core), len(node.op.inputs_sig[0])
    if name in ("LogSumExp", "Softmax", "LogSoftmax"):
        return inputs, _along_last_axes(core, ndim, *inputs)
    sliced = any(isinstance(entry, slice) for entry in getattr(core, "idx_list", ()))
    whole = all("int" in getattr(v, "dtype", "") for v in inputs[1:])
    if name in ("Subtensor", "AdvancedSubtensor") and whole and not sliced:
        return inputs, _indexed(inputs[0].ndim - ndim, *inputs)
    return None
