"""Run a graph's steps forwards and backwards, on batches of points."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from ..._numerics.budget import spend
from .fallback import stacked
from .simplify import SIMPLIFICATION, simplified
from .step import expanded, with_ndim
from .tracer import Slot, Tracer, needed_for

# Elements in the largest array of a batch: few enough to stay in the processor's cache.
BATCH_ELEMENTS = 2**16
# Freeing one large block teaches glibc to keep its heap. Until then it returns each temporary to
# the system, and the page faults double the time of a batch. The block is just under the 32 MiB
# up to which glibc adapts its mmap threshold.
np.empty(30 * 2**20, np.uint8)
# Roughly the time of one step on an empty batch, with the loop around it, in array elements.
STEP_OVERHEAD = 3000
# Added to the scale of a comparison, so that values of zero are allowed some error too.
MIN_SCALE = 1e-12
# Relative. The same terms, added in another order, agree this well unless they all but cancel.
ROUNDING = 1e-9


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


def _is_dense(*values: Any) -> bool:
    return all(isinstance(x, np.ndarray) and x.dtype != object for x in values)


def differ(ours: Any, theirs: Any, tolerance: float) -> bool:
    """Whether two arrays differ beyond rounding. Where theirs is not finite, any will do."""
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    if ours.shape != theirs.shape:
        return True
    finite = np.isfinite(theirs)
    allowed = tolerance * (np.abs(theirs[finite]).max(initial=0) + MIN_SCALE)
    return not np.all(np.abs(ours - theirs)[finite] <= allowed)


class Steps:
    """The `live` slots, laid out to run in order. The first of the `given` is the marker."""

    def __init__(self, given: list[Slot], live: list[Slot], results: list[Slot]) -> None:
        read = dict.fromkeys([*results, *(s for slot in live for s in slot.inputs)])
        self.slots = [*given, *live, *(s for s in read if not s.varies)]
        index = {slot: i for i, slot in enumerate(self.slots)}
        self._start = [None if s.varies else s.batch for s in self.slots]
        self.steps: list[Any] = [(index[s], s.step, [index[a] for a in s.inputs]) for s in live]
        differentiable = {i for i, slot in enumerate(self.slots) if slot.differentiable}
        self._pullbacks = [
            (out, step, sources, [(k, i) for k, i in enumerate(sources) if i in differentiable])
            for out, step, sources in reversed(self.steps)
            if out in differentiable
        ]
        self.outputs = [index[slot] for slot in results]
        # The values that each step is the last to read.
        last = {i: out for out, _, sources in self.steps for i in sources}
        self._spent: dict[int, list[int]] = {out: [] for out, *_ in self.steps}
        for i in last.keys() - self.outputs:
            self._spent[last[i]].append(i)
        self.sizes = [1] + [getattr(s.value, "size", 0) for s in (*given[1:], *live)]
        self.rows = max(1, BATCH_ELEMENTS // max(self.sizes))

    def forward(self, batch: Sequence[np.ndarray], keep: bool = True) -> list[Any]:
        """The slots' values on one batch. Memory that it need not `keep` is reused while cached."""
        values = self._start.copy()
        values[: 1 + len(batch)] = np.empty(len(batch[0])), *batch
        for out, step, inputs in self.steps:
            values[out] = step.forward(*[values[i] for i in inputs])
            for i in () if keep else self._spent[out]:
                values[i] = None
        return values

    def backward(self, values: list[Any], mask_nans: bool) -> np.ndarray:
        """Reverse-mode differentiation of the first output in the first input."""
        cotangents: list[Any] = [None] * len(values)
        cotangents[self.outputs[0]], gradient = np.ones(len(values[0])), np.zeros(values[1].shape)
        for out, step, inputs, smooth in self._pullbacks:
            g, cotangents[out] = cotangents[out], None
            if g is None:
                continue
            if step.span and inputs[0] == 1:
                gradient[:, step.span] += g.reshape(len(g), -1)
                continue
            args = [values[i] for i in inputs]
            for position, i in smooth:
                part = step.backward(position, g, values[out], *args)
                if mask_nans and _is_dense(part, g) and (g.ndim == 1 or g.shape == part.shape):
                    part = np.where(with_ndim(g == 0, part.ndim) & np.isnan(part), 0, part)
                cotangents[i] = _accumulate(cotangents[i], part, values[i])
        return gradient if cotangents[1] is None else gradient + cotangents[1]


class Program:
    """A graph's outputs as a function of batches of its inputs.

    `inputs` maps each input to an example value, which fixes every shape. `givens` maps other
    variables to arrays or to expressions that stand in for them. `examples` holds the outputs at
    the example values, and `cost` the work for one point, in array elements. That is of the steps
    as `written`, so that no plan depends on how far they could be simplified.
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
        self._given = [tracer.marker, *known.values()]
        if known:
            self._given[1].differentiable = True
        with np.errstate(all="ignore"):
            self._results = tracer.trace(outputs, known, givens)
        self._live = tracer.order = needed_for(self._results, tracer.order)
        self.written = Steps(self._given, self._live, self._results)
        self.examples = [slot.value for slot in self._results]
        self.cost = sum(self.written.sizes) + sum(s.step.overhead for s in self._live if s.step)
        self._mask_nans = False
        # Only the shapes of the other examples are needed from now on.
        for slot in set(self._live) - set(self._results):
            if slot.is_real and slot.value.size > BATCH_ELEMENTS:
                slot.value = np.broadcast_to(0.0, slot.value.shape)

    @cached_property
    def steps(self) -> Steps:
        """Simplified, if that gives the same outputs at the example point."""
        boxed = (slot.boxed for slot in self._results)
        random = (self._tracer.marker in slot.inputs for slot in self._live)
        if SIMPLIFICATION in self._tracer.distrusted or any(boxed) or any(random):
            return self.written
        steps = Steps(self._given, *simplified(self._live, self._results))
        values = steps.forward([slot.batch for slot in self._given[1:]])
        pairs = zip(steps.outputs, self.examples)
        return self.written if any(differ(values[i][0], x, ROUNDING) for i, x in pairs) else steps

    def _spend(self, rows: int) -> None:
        calls = -(-rows // self.written.rows)
        spend(rows * self.cost + calls * (1 + len(self._live)) * STEP_OVERHEAD)

    def _batches(
        self, inputs: Sequence[np.ndarray], keep: bool
    ) -> Iterator[tuple[slice, list[Any]]]:
        """Each batch's rows, and the values of its slots."""
        steps = self.steps
        for i in range(0, len(inputs[0]), steps.rows):
            batch = [x[i : i + steps.rows] for x in inputs]
            self._spend(len(batch[0]))
            yield slice(i, i + steps.rows), steps.forward(batch, keep)

    def own_steps(self, *inputs: np.ndarray) -> Iterator[tuple[Slot, Any, list[Any]]]:
        """Each step that stands in for PyTensor, with its output and inputs at these points."""
        slots, values = self.written.slots, self.written.forward(inputs)
        for out, _, sources in self.written.steps:
            if slots[out].node:
                yield slots[out], values[out], [values[i] for i in sources]

    def as_written(self) -> Program:
        """The same program, without simplification."""
        other = copy(self)
        other.steps = self.written
        return other

    @np.errstate(all="ignore")
    def __call__(
        self, *inputs: np.ndarray, rng: np.random.Generator | None = None
    ) -> list[np.ndarray]:
        """Every output at each row of the inputs. Random operations draw from `rng`."""
        if rng is not None:
            self._tracer.rng = rng
        examples = map(np.asarray, self.examples)
        results = [np.empty((len(inputs[0]), *e.shape), e.dtype) for e in examples]
        for rows, values in self._batches(inputs, False):
            for result, i, slot in zip(results, self.steps.outputs, self._results):
                result[rows] = stacked(values[i], "a term") if slot.boxed else values[i]
        return results

    @np.errstate(all="ignore")
    def with_gradient(self, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first output, a scalar, and its gradient in the first input."""
        value, gradient = np.empty(len(inputs[0])), np.empty(inputs[0].shape)
        for rows, values in self._batches(inputs, True):
            self._spend(len(values[0]))
            value[rows] = values[self.steps.outputs[0]]
            gradient[rows] = self.steps.backward(values, self._mask_nans)
            spoilt = not self._mask_nans and np.isnan(gradient[rows]).any()
            if spoilt and np.isnan(gradient[rows][np.isfinite(value[rows])]).any():
                # The branch of a switch that was not taken may have sent back 0 × ∞ = NaN. From
                # now on that counts as 0, at the cost of a test in every step.
                self._mask_nans = True
                gradient[rows] = self.steps.backward(values, True)
        return value, gradient
