"""Turn a graph into a list of NumPy steps."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.scalar.basic import Composite, ScalarOp
from pytensor.tensor.elemwise import Elemwise

from .arrays import (
    RULES,
    check,
    dimshuffle,
    gather,
    gather_in_blocks,
    reshape,
    rule_for,
    scatter,
    take,
    weighted_sum,
)
from .blocks import without_blocks
from .elementwise import elementwise
from .external import External
from .fallback import box, boxed_outputs, point_by_point
from .linalg import LINALG_RULES
from .repeats import Repeats, classes, combinations, most_distinct, reduced
from .sampling import draws_in_a_loop, sampling
from .step import Operand, Step, core_op, is_rng, library_name, perform

# Operations whose output has the value of their first input.
IDENTITIES = {
    *("SpecifyShape", "ScalarFromTensor", "TensorFromScalar", "ViewOp", "DeepCopyOp"),
    *("SpecifyAssumptions", "DiracDelta", "ZeroGrad", "DisconnectedGrad"),
}
# A log density is a few terms deep. A deeper sum is a recursion, and would branch without end.
MAX_DEPTH = 6


@dataclass(eq=False)
class Slot(Operand):
    """One value in a program: a constant, an input, or the output of `step` on `inputs`.

    `value` is what it is at the example point. It `varies` if it can differ between points, and is
    `differentiable` if a gradient flows from it to the program's first input.
    """

    differentiable: bool = False
    step: Step | None = None
    inputs: Sequence[Slot] = ()
    node: Any = None  # set where one of our own rules stands in for PyTensor
    repeats: Repeats | None = None  # set where few of its elements are distinct
    name: str = ""  # of the node's operation, or of the one inside an Elemwise or a Blockwise
    weights: Sequence[float] = ()  # set where it is a `weighted_sum` of its inputs

    @property
    def is_real(self) -> bool:
        return isinstance(self.value, np.ndarray) and self.value.dtype == float and not self.boxed

    def is_like(self, other: Slot) -> bool:
        """Whether both are real arrays, of one shape."""
        return self.is_real and other.is_real and self.value.shape == other.value.shape

    @property
    def moved(self) -> Sequence[Slot]:
        """The inputs whose elements it only moves, to fixed places."""
        rule = self.node and rule_for(self.node)
        count = 1 if rule in (gather, gather_in_blocks, dimshuffle, reshape) else 0
        count = 2 if rule is scatter and self.node.op.set_instead_of_inc else count
        return () if any(s.varies for s in self.inputs[count:]) else self.inputs[:count]

    @property
    def batch(self) -> Any:
        """The value as a batch of one."""
        if self.boxed:
            return box([self.value])
        numeric = isinstance(self.value, np.ndarray | np.generic | int)
        return np.asarray(self.value)[None] if numeric else self.value


def _widened(value: Any) -> Any:
    """Floats as float64, whatever the model's floatX."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f":
        return np.asarray(value, np.float64)
    return value


def _pick(position: int, count: int) -> Step:
    """One output of a step that has several."""

    def backward(i: int, g: np.ndarray, *_: Any) -> Any:
        return [g if j == position else None for j in range(count)]

    return Step(lambda outputs: outputs[position], backward)


def _on_arrays(op: Any, variables: Sequence[Any], inputs: list[Slot]) -> Any:
    """A scalar operation, such as a part of a fused one, as the Elemwise that it amounts to."""
    shapes = ([1 if n == 1 else None for n in np.shape(slot.value)] for slot in inputs)
    tensors = (pt.tensor(dtype=v.dtype, shape=shape) for v, shape in zip(variables, shapes))
    return Elemwise(op).make_node(*tensors)


def _as_repeats(slot: Slot) -> Repeats:
    """Any slot in that form, if only with each element for itself."""
    return slot.repeats or Repeats(
        slot, np.arange(np.size(slot.value)).reshape(np.shape(slot.value))
    )


def _shortcut(node: Any, inputs: list[Slot]) -> Slot | None:
    """The input that a check or a switch always passes on, if there is one."""
    if RULES.get(library_name(node.op)) is check:
        return inputs[0] if all(not s.varies and np.all(s.value) for s in inputs[1:]) else None
    if library_name(getattr(node.op, "scalar_op", None)) == "Switch" and not inputs[0].varies:
        test, shape = inputs[0].value, np.broadcast_shapes(*(np.shape(s.value) for s in inputs))
        branch = inputs[1] if np.all(test) else None if np.any(test) else inputs[2]
        if branch is not None and np.shape(branch.value) == shape:
            return branch
    return None


def summands(slot: Slot, weight: float, depth: int) -> Iterator[tuple[float, Slot]]:
    """The weighted sum of a slot's elements, as weighted sums of those that it is linear in."""
    if not (depth and slot.varies and slot.is_real and slot.value.size):
        yield weight, slot
        return
    name, varying = slot.name, [s for s in slot.inputs if s.varies]
    numbers = [s.value for s in slot.inputs if not s.varies and np.size(s.value) == 1]
    if slot.weights:
        for own, s in zip(slot.weights, slot.inputs):
            yield from summands(s, weight * own, depth - 1)
    elif name in ("Sum", "DimShuffle") and slot.inputs[0].is_real:
        yield from summands(slot.inputs[0], weight, depth - 1)
    elif name in ("Add", "Sub", "Neg"):
        for i, s in enumerate(slot.inputs):
            sign = -1 if name == "Neg" or (name == "Sub" and i) else 1
            yield from summands(s, weight * sign * slot.value.size / np.size(s.value), depth - 1)
    elif name == "Mul" and len(numbers) == len(slot.inputs) - 1:
        yield from summands(varying[0], weight * prod(x.item() for x in numbers), depth - 1)
    else:
        yield weight, slot


def needed_for(results: Sequence[Slot], order: Sequence[Slot]) -> list[Slot]:
    """Dead-code elimination: the steps that a result depends on."""
    needed = set(results)
    for slot in reversed(order):
        if slot in needed:
            needed.update(slot.inputs)
    return [slot for slot in order if slot in needed]


class Tracer:
    """Records a graph's steps by running it at an example point, with constant folding.

    PyTensor itself runs the `distrusted` operations, whether or not there is a rule for them.
    """

    def __init__(self, mode: str | None, distrusted: Collection[Any]) -> None:
        self.mode, self.distrusted = mode, distrusted
        self.rng = np.random.default_rng(0)
        self.order: list[Slot] = []
        # Stands in for every random generator, and tells random steps the length of the batch.
        self.marker = Slot(np.zeros(()), varies=True)

    def trace(self, outputs: Sequence[Any], known: dict[Any, Slot], givens: Mapping) -> list[Any]:
        """The outputs' slots. The search is depth-first, without recursion, and adds to `known`."""
        pending = list(outputs)
        while pending:
            variable = pending[-1]
            given = givens.get(variable)
            if variable in known:
                pending.pop()
            elif isinstance(given, Variable):
                if given in known:
                    known[variable] = known[given]
                else:
                    pending.append(given)
            elif given is not None:
                known[variable] = Slot(_widened(given))
            elif is_rng(variable):
                known[variable] = self.marker
            elif isinstance(variable, Constant):
                known[variable] = Slot(_widened(variable.data))
            elif isinstance(variable, SharedVariable):
                known[variable] = Slot(_widened(variable.get_value()))
            elif variable.owner is None:
                raise KeyError(f"no value for {variable}")
            elif missing := [v for v in variable.owner.inputs if v not in known]:
                pending.extend(missing)
            else:
                node = variable.owner
                known.update(zip(node.outputs, self.apply(node, [known[v] for v in node.inputs])))
        return [known[variable] for variable in outputs]

    def apply(self, node: Any, inputs: list[Slot]) -> list[Slot]:
        """The slots of one node's outputs: inlined, folded, by a batched rule, or by PyTensor."""
        op, name = node.op, library_name(node.op)
        boxed = any(slot.boxed for slot in inputs)
        if name in IDENTITIES:
            return inputs[:1]
        if isinstance(op, External):
            return [self.record(op.step, inputs)]
        if not boxed and (step := sampling(node, inputs, lambda: self.rng)):
            drawn = self.record(step, inputs)
            return [self.marker if is_rng(v) else drawn for v in node.outputs]
        if isinstance(op, OpFromGraph) and name not in RULES and not draws_in_a_loop(node):
            return self.trace(op.inner_outputs, dict(zip(op.inner_inputs, inputs)), {})
        if isinstance(fused := getattr(op, "scalar_op", op), Composite):
            return self.trace(fused.outputs, dict(zip(fused.inputs, inputs)), {})
        if not boxed and (equivalent := without_blocks(node)):
            return self.trace(equivalent[1:], dict(zip(equivalent[0], inputs)), {})
        if isinstance(op, ScalarOp):
            return self.apply(_on_arrays(op, node.inputs, inputs), inputs)
        if not boxed and (shortcut := _shortcut(node, inputs)) is not None:
            return [shortcut]
        constant = not any(o.varies for o in inputs)
        # An operation is slow to hash, so an empty set is not searched.
        trusted = not (boxed or (self.distrusted and op in self.distrusted))
        if trusted and not constant and (found := self._on_distinct(node, inputs)):
            return [found]
        rule: Any = rule_for(node) or LINALG_RULES.get(library_name(core_op(node)))
        if isinstance(op, Elemwise):
            rule = elementwise
        elif (name in ("Shape", "Shape_i") and not boxed) or (
            constant and rule is not check and not isinstance(op, HasInnerGraph)
        ):
            return [Slot(_widened(value)) for value in perform(node, [o.value for o in inputs])]
        if rule and trusted and (step := rule(node, inputs)):
            every, boxes = self.record(step, inputs), [False] * len(node.outputs)
            inner = op.scalar_op if isinstance(op, Elemwise) else core_op(node)
            every.node, every.name = node, library_name(inner)
        else:
            every = self.record(point_by_point(node, inputs, self.mode, lambda: self.rng), inputs)
            boxes = boxed_outputs(node, inputs)
        if name == "Sum" and every.node and every.varies and node.outputs[0].type == pt.dscalar:
            return [self._summed(inputs[0], every)]
        if not isinstance(every.value, list):
            return [every]
        return [
            self.marker if value is None else self.record(_pick(j, len(boxes)), [every], boxes[j])
            for j, value in enumerate(every.value)
        ]

    def _repeated(self, distinct: Slot, index: np.ndarray) -> Slot:
        """The whole array. Its step is dead code unless something reads more than `distinct`."""
        whole = self.record(take(index, np.shape(distinct.value)), [distinct])
        whole.repeats = Repeats(distinct, index)
        return whole

    def _on_distinct(self, node: Any, inputs: list[Slot]) -> Slot | None:
        """A node's output from the distinct elements of its inputs, if those are few."""
        name, (first, *others) = library_name(node.op), inputs
        rule = rule_for(node)
        if isinstance(node.op, Elemwise) and len(node.outputs) == 1:
            return self._elementwise_on_distinct(node, inputs)
        if (
            rule in (gather, gather_in_blocks)
            and node.outputs[0].ndim > 1
            and not any(s.varies for s in others)
        ):
            distinct, index = _as_repeats(first)
            [index] = perform(node, [index, *(slot.value for slot in others)])
            few = 0 < np.size(distinct.value) <= most_distinct(index.shape)
            return self._repeated(distinct, index) if few else None
        if not first.repeats:
            return None
        distinct, index = first.repeats
        if rule is dimshuffle:
            return self._repeated(distinct, dimshuffle(node, inputs).forward(index[None])[0])
        if rule is check:
            return self._repeated(self.record(check(node, []), [distinct, *others]), index)
        if name in ("All", "Any") or (name == "Sum" and first.value.dtype.kind == "f"):
            return self.record(reduced(name, index, node.op.axis, distinct.value.size), [distinct])
        return None

    def _elementwise_on_distinct(self, node: Any, inputs: list[Slot]) -> Slot | None:
        if node.outputs[0].ndim < 2:
            return None
        shape = np.broadcast_shapes(*(np.shape(slot.value) for slot in inputs))
        if not (most := most_distinct(shape)):
            return None
        varying = {slot: _as_repeats(slot) for slot in inputs if slot.varies}
        if any(np.size(distinct.value) > most for distinct, _ in varying.values()):
            return None
        fixed = [classes(np.asarray(slot.value), most) for slot in inputs if not slot.varies]
        indices = [index for _, index in varying.values()] + [x for x in fixed if x is not None]
        if any(x is None for x in fixed) or not (found := combinations(indices, most)):
            return None
        index, places = found

        def picked(slot: Slot) -> Slot:
            distinct, source = varying.get(slot, (slot, np.asarray(slot.value)))
            chosen = source.ravel() if source.size == 1 else np.broadcast_to(source, shape)[places]
            if not slot.varies:
                return Slot(chosen)
            if np.array_equal(chosen, _as_repeats(distinct).where):
                return distinct
            return self.record(take(chosen, np.shape(distinct.value)), [distinct])

        few = list(map(picked, inputs))
        [distinct] = self.apply(_on_arrays(node.op.scalar_op, node.inputs, few), few)
        return self._repeated(distinct, index) if distinct.varies else Slot(distinct.value[index])

    def _summed(self, slot: Slot, plain: Slot) -> Slot:
        """A sum, taken before the constants are added and multiplied in, and before any check.

        For a normal likelihood that halves the passes over the rows.
        """
        checks = []
        if slot.node and slot.step and RULES.get(library_name(slot.node.op)) is check:
            checks = [(1.0, self.record(slot.step, [Slot(np.zeros(())), *slot.inputs[1:]]))]
            slot = slot.inputs[0]
        weights, parts = zip(*summands(slot, 1.0, MAX_DEPTH), *checks)
        found = self.record(weighted_sum(weights, parts), list(parts))
        found.weights = weights
        # The audit sees only operations of the graph, so this one is checked here.
        return found if found.varies and np.isclose(found.value, plain.value, 1e-9) else plain

    def record(self, step: Step, inputs: list[Slot], boxed: bool = False) -> Slot:
        """Run a step at the example point, and add it to the program unless it is constant."""
        value = step.forward(*(slot.batch for slot in inputs))
        if not isinstance(value, list):
            value = value[0] if boxed else np.asarray(value[0])
        if not any(slot.varies for slot in inputs):
            return Slot(value)
        real = isinstance(value, list) or (hasattr(value, "dtype") and value.dtype.kind == "f")
        smooth = real and bool(step.backward) and any(s.differentiable for s in inputs)
        self.order.append(Slot(value, True, boxed, smooth, step, inputs))
        return self.order[-1]
