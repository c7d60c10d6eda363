"""Run a graph's steps forwards and backwards, on batches of points."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._numerics.budget import spend
from .fallback import stacked
from .step import expanded
from .tracer import Slot, Tracer

# Elements in the largest array of a batch: few enough to stay in the processor's cache.
BATCH_ELEMENTS = 2**16
# Freeing one large block teaches glibc to keep its heap. Until then it returns each temporary to
# the system, and the page faults double the time of a batch. The block is just under the 32 MiB
# up to which glibc adapts its mmap threshold.
np.empty(30 * 2**20, np.uint8)
# Roughly the time of one step on an empty batch, with the loop around it, in array elements.
STEP_OVERHEAD = 3000


def _accumulate(total: Any, part: Any, like: Any) -> Any:
    """Add `part` to the cotangent of `like`, summing over the axes that were broadcast."""
    if isinstance(part, list):
        pairs = zip(total or [None] * len(part), part)
        return [a if b is None else b if a is None else a + b for a, b in pairs]
    if part.shape != like.shape and part.dtype != object:
        shape = like.shape[1:]
        spread = tuple(k + 1 for k, n in enumerate(shape) if n == 1 and part.shape[k + 1] != 1)
        part = expanded(part.sum(spread, keepdims=True), (len(part), *shape))
    return part if total is None else total + part


def _same_dense_shape(a: Any, b: Any) -> bool:
    dense = all(isinstance(x, np.ndarray) and x.dtype != object for x in (a, b))
    return dense and a.shape == b.shape


class Program:
    """A graph's outputs as a function of batches of its inputs.

    `inputs` maps each input to an example value, which fixes every shape. `givens` maps other
    variables to arrays or to expressions that stand in for them. `examples` holds the outputs at
    the example values, and `cost` the work for one point, in array elements.
    """

    def __init__(
        self,
        outputs: Sequence[Any],
        inputs: Mapping[Any, Any],
        givens: Mapping[Any, Any],
        mode: str | None = None,
        distrusted: Collection[Any] = (),
    ) -> None:
        self._tracer = tracer = Tracer(mode, distrusted)
        known = {v: Slot(np.asarray(x), varies=True) for v, x in inputs.items()}
        given = list(known.values())
        if given:
            given[0].differentiable = True
        with np.errstate(all="ignore"):
            results = tracer.trace(outputs, known, givens)
        # Dead-code elimination: keep the steps that an output depends on.
        needed = set(results)
        for slot in reversed(tracer.order):
            if slot in needed:
                needed.update(slot.inputs)
        live = [slot for slot in tracer.order if slot in needed]
        self._slots = [tracer.marker, *given, *live, *(s for s in needed if not s.varies)]
        index = {slot: i for i, slot in enumerate(self._slots)}
        self._start = [None if s.varies else s.batch for s in self._slots]
        self._steps = [(index[s], s.step, [index[a] for a in s.inputs]) for s in live]
        differentiable = {i for i, slot in enumerate(self._slots) if slot.differentiable}
        self._pullbacks = [
            (out, step, sources, [(k, i) for k, i in enumerate(sources) if i in differentiable])
            for out, step, sources in reversed(self._steps)
            if out in differentiable
        ]
        self._outputs = [index[slot] for slot in results]
        self.examples = [slot.value for slot in results]
        sizes = [1] + [getattr(s.value, "size", 0) for s in (*given, *live)]
        self.cost = sum(sizes) + sum(s.step.overhead for s in live if s.step)
        self._rows = max(1, BATCH_ELEMENTS // max(sizes))
        self._mask_nans = False

    def _forward(self, batch: Sequence[np.ndarray]) -> list[Any]:
        """The value of every slot, on one batch."""
        spend(len(batch[0]) * self.cost + (1 + len(self._steps)) * STEP_OVERHEAD)
        values = self._start.copy()
        values[: 1 + len(batch)] = np.empty(len(batch[0])), *batch
        for out, step, inputs in self._steps:
            values[out] = step.forward(*[values[i] for i in inputs])  # type: ignore[union-attr]
        return values

    def _backward(self, values: list[Any]) -> np.ndarray:
        """Reverse-mode differentiation of the first output in the first input."""
        spend(len(values[0]) * self.cost + len(self._steps) * STEP_OVERHEAD)
        cotangents: list[Any] = [None] * len(values)
        cotangents[self._outputs[0]] = np.ones(len(values[0]))
        for out, step, inputs, smooth in self._pullbacks:
            g, cotangents[out] = cotangents[out], None
            if g is None:
                continue
            args = [values[i] for i in inputs]
            for position, i in smooth:
                part = step.backward(position, g, values[out], *args)  # type: ignore
                if self._mask_nans and _same_dense_shape(part, g):
                    part = np.where((g == 0) & np.isnan(part), 0, part)
                cotangents[i] = _accumulate(cotangents[i], part, values[i])
        return np.zeros(values[1].shape) if cotangents[1] is None else cotangents[1]

    def own_steps(self, *inputs: np.ndarray) -> Iterator[tuple[Slot, Any, list[Any]]]:
        """Each step that stands in for PyTensor, with its output and inputs at these points."""
        values = self._forward(inputs)
        for out, _, sources in self._steps:
            if self._slots[out].node:
                yield self._slots[out], values[out], [values[i] for i in sources]

    def _batches(self, inputs: Sequence[np.ndarray]) -> list[slice]:
        return [slice(i, i + self._rows) for i in range(0, len(inputs[0]), self._rows)]

    @np.errstate(all="ignore")
    def __call__(
        self, *inputs: np.ndarray, rng: np.random.Generator | None = None
    ) -> list[np.ndarray]:
        """Every output at each row of the inputs. Random operations draw from `rng`."""
        if rng is not None:
            self._tracer.rng = rng
        examples = map(np.asarray, self.examples)
        results = [np.empty((len(inputs[0]), *e.shape), e.dtype) for e in examples]
        for rows in self._batches(inputs):
            values = self._forward([x[rows] for x in inputs])
            for result, i in zip(results, self._outputs):
                result[rows] = stacked(values[i], "a term") if self._slots[i].boxed else values[i]
        return results

    @np.errstate(all="ignore")
    def with_gradient(self, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first output, a scalar, and its gradient in the first input."""
        value, gradient = np.empty(len(inputs[0])), np.empty(inputs[0].shape)
        for rows in self._batches(inputs):
            values = self._forward([x[rows] for x in inputs])
            value[rows], gradient[rows] = values[self._outputs[0]], self._backward(values)
            if not self._mask_nans and np.isnan(gradient[rows][np.isfinite(value[rows])]).any():
                # The branch of a switch that was not taken may have sent back 0 × ∞ = NaN. From
                # now on that counts as 0, at the cost of a test in every step.
                self._mask_nans = True
                gradient[rows] = self._backward(values)
        return value, gradient
