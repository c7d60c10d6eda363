"""Turn a graph into a list of NumPy steps, and run it forwards and backwards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.scalar.basic import Composite, ScalarOp
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.type import RandomType

from . import arrays, linalg
from .elementwise import elementwise
from .fallback import point_by_point
from .sampling import draws_in_a_loop, sampling
from .step import Operand, Step, perform

# Elements in the largest array of a batch: few enough to stay in the processor's cache.
BATCH_ELEMENTS = 2**16
# Freeing one large block teaches glibc to keep its heap. Until then it returns each temporary to
# the system, and the page faults double the time of a batch.
np.empty(30 * 2**20, np.uint8)
IDENTITIES = {
    *("SpecifyShape", "ScalarFromTensor", "TensorFromScalar", "ViewOp", "DeepCopyOp"),
    *("SpecifyAssumptions", "DiracDelta", "ZeroGrad", "DisconnectedGrad"),
}


@dataclass(eq=False)
class _Slot:
    """A value in the program, as it is at the example point."""

    value: Any
    varies: bool = False
    differentiable: bool = False
    step: Step | None = None
    inputs: Sequence["_Slot"] = ()


def _widened(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f":
        return np.asarray(value, np.float64)
    return value


def _with_batch(value: Any) -> Any:
    return np.asarray(value)[None] if isinstance(value, np.ndarray | np.generic | int) else value


def _first(value: Any) -> Any:
    return value if isinstance(value, list) else np.asarray(value[0])


def _pick(position: int, count: int) -> Step:
    """One output of a step that has several."""

    def backward(i: int, g: np.ndarray, *_: Any) -> Any:
        return [g if j == position else None for j in range(count)]

    return Step(lambda outputs: outputs[position], backward)


class _Tracer:
    """Walks a graph at an example point. Whatever the inputs cannot change becomes a constant."""

    def __init__(self, mode: str | None) -> None:
        self.mode = mode
        self.rng = np.random.default_rng(0)
        self.order: list[_Slot] = []
        self.clock = _Slot(np.zeros(()), varies=True)  # tells random steps the batch's length

    def trace(self, outputs: Sequence[Any], known: dict[Any, _Slot], givens: Mapping) -> list[Any]:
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
                known[variable] = _Slot(_widened(given))
            elif isinstance(variable.type, RandomType):
                known[variable] = self.clock
            elif isinstance(variable, Constant):
                known[variable] = _Slot(_widened(variable.data))
            elif isinstance(variable, SharedVariable):
                known[variable] = _Slot(_widened(variable.get_value()))
            elif variable.owner is None:
                raise KeyError(f"no value for {variable}")
            elif missing := [v for v in variable.owner.inputs if v not in known]:
                pending.extend(missing)
            else:
                node = variable.owner
                known.update(zip(node.outputs, self.apply(node, [known[v] for v in node.inputs])))
        return [known[variable] for variable in outputs]

    def apply(self, node: Any, inputs: list[_Slot]) -> list[_Slot]:
        op, name = node.op, type(getattr(node.op, "core_op", node.op)).__name__
        operands = [Operand(slot.value, slot.varies) for slot in inputs]
        if name in IDENTITIES:
            return inputs[:1]
        if step := sampling(node, operands, lambda: self.rng):
            drawn = self.record(step, inputs)
            return [self.clock if isinstance(v.type, RandomType) else drawn for v in node.outputs]
        if isinstance(op, OpFromGraph) and name not in arrays.RULES and not draws_in_a_loop(node):
            return self.trace(op.inner_outputs, dict(zip(op.inner_inputs, inputs)), {})
        if isinstance(fused := getattr(op, "scalar_op", op), Composite):
            return self.trace(fused.outputs, dict(zip(fused.inputs, inputs)), {})
        if (shortcut := _shortcut(node, inputs)) is not None:
            return [shortcut]
        constant = not any(o.varies for o in operands)
        rule: Any = linalg.RULES.get(name) or arrays.RULES.get(type(op).__name__)
        if isinstance(op, Elemwise | ScalarOp):
            rule = elementwise
        elif name in ("Shape", "Shape_i") or (
            constant and rule is not arrays.check and not isinstance(op, HasInnerGraph)
        ):
            return [_Slot(_widened(value)) for value in perform(node, [o.value for o in operands])]
        step = rule and rule(node, operands)
        step = step or point_by_point(node, operands, self.mode, lambda: self.rng)
        every, count = self.record(step, inputs), len(node.outputs)
        if not isinstance(every.value, list):
            return [every]
        return [
            self.clock if value is None else self.record(_pick(j, count), [every])
            for j, value in enumerate(every.value)
        ]

    def record(self, step: Step, inputs: list[_Slot]) -> _Slot:
        value = _first(step.forward(*(_with_batch(slot.value) for slot in inputs)))
        if not any(slot.varies for slot in inputs):
            return _Slot(value)
        real = isinstance(value, list) or value.dtype.kind == "f"
        smooth = real and bool(step.backward) and any(s.differentiable for s in inputs)
        self.order.append(_Slot(value, True, smooth, step, inputs))
        return self.order[-1]


def _shortcut(node: Any, inputs: list[_Slot]) -> _Slot | None:
    """The input that a check or a switch always passes on, if there is one."""
    if arrays.RULES.get(type(node.op).__name__) is arrays.check:
        return inputs[0] if all(not s.varies and np.all(s.value) for s in inputs[1:]) else None
    if type(getattr(node.op, "scalar_op", None)).__name__ == "Switch" and not inputs[0].varies:
        test, shape = inputs[0].value, np.broadcast_shapes(*(np.shape(s.value) for s in inputs))
        branch = inputs[1] if np.all(test) else None if np.any(test) else inputs[2]
        if branch is not None and np.shape(branch.value) == shape:
            return branch
    return None


def _accumulate(total: Any, part: Any, shape: tuple[int, ...]) -> Any:
    if isinstance(part, list):
        pairs = zip(total or [None] * len(part), part)
        return [a if b is None else b if a is None else a + b for a, b in pairs]
    if part.shape[1:] != shape:
        spread = tuple(k + 1 for k, n in enumerate(shape) if n == 1 and part.shape[k + 1] != 1)
        part = np.broadcast_to(part.sum(spread, keepdims=True), (len(part), *shape))
    return part if total is None else total + part


class Program:
    """A graph's outputs as a function of batches of its inputs.

    `inputs` maps each input to an example value, which fixes every shape. `givens` maps other
    variables to arrays or to expressions that stand in for them.
    """

    def __init__(
        self,
        outputs: Sequence[Any],
        inputs: Mapping[Any, Any],
        givens: Mapping[Any, Any],
        mode: str | None = None,
    ) -> None:
        self._tracer = tracer = _Tracer(mode)
        known = {v: _Slot(np.asarray(x), True, i == 0) for i, (v, x) in enumerate(inputs.items())}
        given = list(known.values())
        with np.errstate(all="ignore"):
            results = tracer.trace(outputs, known, givens)
        needed = set(results)
        for slot in reversed(tracer.order):
            if slot in needed:
                needed.update(slot.inputs)
        live = [slot for slot in tracer.order if slot in needed]
        self._slots = [tracer.clock, *given, *live, *(s for s in needed if not s.varies)]
        index = {slot: i for i, slot in enumerate(self._slots)}
        self._start = [None if s.varies else _with_batch(s.value) for s in self._slots]
        self._steps = [(index[s], s.step, [index[a] for a in s.inputs]) for s in live]
        self._outputs = [index[slot] for slot in results]
        self.examples = [slot.value for slot in results]
        self.varies = [slot.varies for slot in results]
        sizes = [1] + [s.value.size for s in (*given, *live) if not isinstance(s.value, list)]
        self.cost = sum(sizes)
        self._rows = max(1, BATCH_ELEMENTS // max(sizes))
        self._careful = False

    def _forward(self, batch: Sequence[np.ndarray]) -> list[Any]:
        values = self._start.copy()
        values[: 1 + len(batch)] = np.empty(len(batch[0])), *batch
        for out, step, inputs in self._steps:
            values[out] = step.forward(*[values[i] for i in inputs])  # type: ignore[union-attr]
        return values

    def _backward(self, values: list[Any]) -> np.ndarray:
        cotangents: list[Any] = [None] * len(values)
        cotangents[self._outputs[0]] = np.ones(len(values[0]))
        for out, step, inputs in reversed(self._steps):
            g, cotangents[out] = cotangents[out], None
            if g is None or not self._slots[out].differentiable:
                continue
            args = [values[i] for i in inputs]
            for position, i in enumerate(inputs):
                if self._slots[i].differentiable:
                    part = step.backward(position, g, values[out], *args)  # type: ignore
                    if (
                        self._careful
                        and np.shape(part) == np.shape(g)
                        and isinstance(g, np.ndarray)
                    ):
                        part = np.where((g == 0) & np.isnan(part), 0, part)
                    shape = () if isinstance(part, list) else values[i].shape[1:]
                    cotangents[i] = _accumulate(cotangents[i], part, shape)
        return np.zeros(values[1].shape) if cotangents[1] is None else cotangents[1]

    def _batches(self, inputs: Sequence[np.ndarray]) -> list[slice]:
        return [slice(i, i + self._rows) for i in range(0, len(inputs[0]), self._rows)]

    @np.errstate(all="ignore")
    def __call__(
        self, *inputs: np.ndarray, rng: np.random.Generator | None = None
    ) -> list[np.ndarray]:
        if rng is not None:
            self._tracer.rng = rng
        examples = map(np.asarray, self.examples)
        results = [np.empty((len(inputs[0]), *e.shape), e.dtype) for e in examples]
        for rows in self._batches(inputs):
            values = self._forward([x[rows] for x in inputs])
            for result, i in zip(results, self._outputs):
                result[rows] = values[i]
        return results

    @np.errstate(all="ignore")
    def with_gradient(self, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first output, a scalar, and its gradient in the first input."""
        value, gradient = np.empty(len(inputs[0])), np.empty(inputs[0].shape)
        for rows in self._batches(inputs):
            values = self._forward([x[rows] for x in inputs])
            value[rows], gradient[rows] = values[self._outputs[0]], self._backward(values)
            if not self._careful and np.isnan(gradient[rows][np.isfinite(value[rows])]).any():
                # The branch of a switch that was not taken has sent back 0 × ∞.
                self._careful = True
                gradient[rows] = self._backward(values)
        return value, gradient
