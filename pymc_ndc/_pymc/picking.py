"""Some rows of a distribution or of a tensor, as a graph that does the work of those rows alone.

The choice of rows is moved down through each operation that acts row by row, until it reaches the
data. Any other operation is evaluated whole, and its rows are then taken.
"""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.traversal import io_toposort
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.subtensor import Subtensor

from .graph import ModelGraph, Point
from .interpreter import library_name, operations
from .node import family_of

# Operations that only name their first input, or assert its shape.
LABELS = ("ViewOp", "SpecifyShape")
# Operations along some axes, which treat the axes before those one place at a time.
ALONG = ("Sum", "Prod", "Max", "Min", "All", "Any", "Softmax", "LogSoftmax", "CumOp")


def _is_tensor(variable: Any) -> bool:
    return isinstance(variable.type, pt.TensorType)


def _inlined(op: Any, inputs: Sequence[Any]) -> list[Any]:
    """The outputs of an operation's inner graph, on these inputs."""
    new = dict(zip(op.inner_inputs, inputs))
    for node in io_toposort(op.inner_inputs, op.inner_outputs):
        new.update(zip(node.outputs, _remade(node.op, [new.get(x, x) for x in node.inputs])))
    return [new.get(x, x) for x in op.inner_outputs]


def _remade(op: Any, inputs: Sequence[Any]) -> list[Any]:
    """An operation's outputs for inputs of other lengths, which an inner graph would refuse."""
    if library_name(op) == "SpecifyShape":
        return [inputs[0]]
    if isinstance(op, OpFromGraph):
        outputs, op = _inlined(op, inner := [x.type() for x in inputs]), copy(op)
        OpFromGraph.__init__(op, inner, outputs, inline=op.is_inline, name=op.name)
    return list(op.make_node(*inputs).outputs)


class Picker:
    """Rewrites graphs of `length` rows as graphs of any rows.

    The new graphs read `index`, the rows' numbers, and `columns`: an input for each array of data,
    which is given here whole, with its rows first. `whole` lists what could not be taken apart.
    """

    def __init__(self, graph: ModelGraph, point: Point, length: int) -> None:
        self._graph, self._point, self._length = graph, point, length
        self._done: dict[tuple[Any, int], Any] = {}
        self.index = pt.lvector("rows")
        self.columns: dict[Any, np.ndarray] = {}
        self.whole: list[Any] = []

    def _value(self, variable: Any) -> np.ndarray:
        return self._graph.evaluate([variable], self._point)[0]

    def stand_in(self, variable: Any, axis: int = 0) -> Any:
        """A new input, with rows first, which takes the place of a variable's rows from now on."""
        shape = [n for i, n in enumerate(variable.type.shape) if i != axis]
        new = pt.TensorType(variable.dtype, (None, *shape))(variable.name)
        self._done[variable, axis] = pt.moveaxis(new, 0, axis) if axis else new
        return new

    def __call__(self, variable: Any, axis: int = 0) -> Any:
        if (key := (variable, axis)) in self._done:
            return self._done[key]
        if variable.owner and family_of(variable.owner.op) and not axis:
            self._done[key] = self._of_distribution(variable)
        elif not (self._graph.parents(variable) or any(map(family_of, operations([variable])))):
            data = np.moveaxis(self._value(variable), axis, 0)
            self.columns[self.stand_in(variable, axis)] = data
        elif variable.owner and (found := self._through(variable, axis)) is not None:
            self._done[key] = found
        else:
            self.whole.append(variable)
            self._done[key] = variable[(slice(None),) * axis + (self.index,)]
        return self._done[key]

    def _of_distribution(self, variable: Any) -> Any:
        node, op = variable.owner, variable.owner.op
        described = getattr(op, "signature", None)
        cores = dict(zip(op.dist_params(node), op.ndims_params)) if described else {}
        batch = variable.ndim - (getattr(op, "ndim_supp", 0) or 0)

        def picked(x: Any) -> Any:
            if not (_is_tensor(x) and x.ndim):
                return x
            value = self._value(x)
            is_size = x not in cores and value.shape == (batch,) and value.dtype.kind == "i"
            if is_size and value[0] == self._length:
                # Its other entries must stay constants, for the shape to be inferred.
                return pt.stack([self.index.shape[0], *value[1:].tolist()])
            has_rows = x.ndim - cores.get(x, 0) >= batch and len(value) == self._length
            return self(x) if has_rows else x

        return _remade(op, list(map(picked, node.inputs)))[variable.index]

    def _unless_broadcast(self, x: Any, axis: int) -> Any:
        return x if axis < 0 or x.type.broadcastable[axis] else self(x, axis)

    def _of_join(self, node: Any, axis: int) -> Any:
        along, parts = node.op.axis, node.inputs
        if along % parts[0].ndim == axis:
            return None
        return pt.concatenate([self(x, axis) for x in parts], along)

    def _of_indexing(self, node: Any, axis: int) -> Any:
        op, (first, *others) = node.op, node.inputs
        entries = list(getattr(op, "idx_list", ()))
        basic = library_name(op) == "Subtensor"
        if basic and entries[: axis + 1] == [slice(None)] * (axis + 1):
            return op(self(first, axis), *others)
        vectors = all(_is_tensor(x) and x.ndim == 1 and "int" in x.dtype for x in others)
        if vectors and not (basic or axis or any(isinstance(x, slice) for x in entries)):
            return first[tuple(self._unless_broadcast(x, 0) for x in others)]
        return None

    def _through(self, variable: Any, axis: int) -> Any:
        """From the rows of its inputs, if the operation that makes it is known to allow that."""
        op, (first, *others) = variable.owner.op, variable.owner.inputs
        name = library_name(op)
        if name in LABELS:
            return self(first, axis)
        blocks = isinstance(op, Blockwise) and axis < op.batch_ndim(variable.owner)
        if blocks or isinstance(op, Elemwise):
            picked = [self._unless_broadcast(x, axis) for x in (first, *others)]
            return op.make_node(*picked).outputs[variable.index]
        if name == "Alloc":
            shape: list[Any] = list(self._value(variable).shape)
            shape[axis] = self.index.shape[0]
            return pt.alloc(self._unless_broadcast(first, axis - len(shape) + first.ndim), *shape)
        if name == "Reshape" and not axis and self._value(first).shape[:1] == (self._length,):
            return self(first).reshape((-1, *self._value(variable).shape[1:]))
        if name == "Einsum":
            return self(_inlined(op, variable.owner.inputs)[variable.index], axis)
        if name == "IncSubtensor" and not axis and op.idx_list[0] == slice(None):
            new, *indices = others
            lead = Subtensor(op.idx_list)(first, *indices).ndim - new.ndim
            return op(self(first), self._unless_broadcast(new, -lead), *indices)
        if isinstance(op, DimShuffle):
            return op(self(first, op.new_order[axis]))
        if name in ALONG and op.axis is not None:
            later = min(np.ravel(op.axis) % first.ndim) > axis
            return op(self(first, axis)) if later else None
        product = library_name(getattr(op, "core_op", op)) == "Dot" and variable.ndim <= 2
        if product and axis == 0 and first.ndim == 2:
            return op(self(first), others[0])
        if product and axis == variable.ndim - 1 and others[0].ndim == 2:
            return op(first, self(others[0], 1))
        if name in ("Subtensor", "AdvancedSubtensor"):
            return self._of_indexing(variable.owner, axis)
        return self._of_join(variable.owner, axis) if name == "Join" else None
