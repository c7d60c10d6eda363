"""Large arrays that are affine in a few numbers, as a linear predictor is: one matrix product.

Their sum of squares needs only as many elements as there are of those numbers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from .repeats import PRODUCT_SPEED
from .step import Step, same_batch
from .tracer import Slot

# An array is made from "a few" numbers if it has this many elements for each.
MIN_GROWTH = 2
# A matrix takes an evaluation for each of its rows to find, and 128 MB at most to keep.
MAX_ROWS, MAX_ELEMENTS = 256, 2**24
# It is found in pieces of about 8 MB.
PIECE = 2**20


@dataclass(frozen=True)
class Affine:
    """The `steps`, in order, by which the last of them is made from the small `leaves`.

    If it `distributes` a factor over a sum, terms that cancel exactly may leave rounding.
    """

    steps: dict[Slot, tuple[Any, Sequence[Slot]]]
    leaves: dict[Slot, int]
    distributes: bool

    @property
    def root(self) -> Slot:
        return next(reversed(self.steps))

    def _run(self, leaves: Sequence[np.ndarray], offsets: bool = True) -> np.ndarray:
        """The steps as written, or else without the constants that they add."""
        values = dict(zip(self.leaves, leaves))
        for slot, (forward, inputs) in self.steps.items():
            dropped = not offsets and slot.name in ("Add", "Sub")
            args = (values[s] if s.varies else 0 * s.batch if dropped else s.batch for s in inputs)
            values[slot] = forward(*args)
        return values[self.root].reshape(len(leaves[0]), -1)

    def _split(self, x: np.ndarray) -> list[np.ndarray]:
        parts = np.split(x, np.cumsum(list(self.leaves.values())), axis=1)
        return [part.reshape(len(x), *np.shape(s.value)) for s, part in zip(self.leaves, parts)]

    def _matrix(self, columns: int) -> np.ndarray | None:
        """A row for each number and one for the offset, if a product with `columns` would pay."""
        count, size = sum(self.leaves.values()), self.root.value.size
        work = sum(
            s.value.size
            * (PRODUCT_SPEED + (np.shape(inputs[0].value)[-1] if s.name == "Dot" else 0))
            for s, (_, inputs) in self.steps.items()
            if not (s.moved and s.value.size == inputs[0].value.size)
        )
        if count * columns + PRODUCT_SPEED * columns >= work or count * size > MAX_ELEMENTS:
            return None
        matrix, basis, rows = np.empty((count + 1, size)), np.eye(count), max(1, PIECE // size)
        for i in range(0, count, rows):
            matrix[:-1][i : i + rows] = self._run(self._split(basis[i : i + rows]), False)
        matrix[-1] = self._run(self._split(np.zeros((1, count))))
        return matrix if np.isfinite(matrix).all() else None

    def _slot(self, matrix: np.ndarray, example: np.ndarray) -> Slot:
        edges = np.cumsum([0, *self.leaves.values()]).tolist()
        spans, shape = list(map(slice, edges, edges[1:])), example.shape
        blocks, whole = [matrix[span].T for span in spans], example is self.root.value

        def forward(*leaves: np.ndarray) -> np.ndarray:
            x = np.ones((max(map(len, leaves)), len(matrix)))
            for span, leaf in zip(spans, leaves):
                x[:, span] = leaf.reshape(len(leaf), -1)
            out = x @ matrix
            if not np.isfinite(x).all():
                # 0 × ∞ would spoil the elements that an infinite number is no part of.
                bad = ~np.isfinite(x).all(axis=1)
                plain = self._run([leaf[bad] for leaf in same_batch(leaves)])
                out[bad] = plain if whole else np.sqrt((plain**2).sum(1, keepdims=True) / shape[0])
            return out.reshape(len(x), *shape)

        def backward(i: int, g: np.ndarray, out: np.ndarray, *leaves: np.ndarray) -> np.ndarray:
            return (g.reshape(len(g), -1) @ blocks[i]).reshape(len(g), *leaves[i].shape[1:])

        step = Step(forward, backward)
        return Slot(example, True, False, self.root.differentiable, step, list(self.leaves))

    def as_product(self) -> Slot | None:
        """The same array in one step, if that is faster."""
        matrix = None if self.distributes else self._matrix(self.root.value.size)
        return None if matrix is None else self._slot(matrix, self.root.value)

    def with_same_norm(self) -> Slot | None:
        """A short vector that the array is a rotation of, if that is faster."""
        if (matrix := self._matrix(sum(self.leaves.values()) + 1)) is None:
            return None
        # Unlike the expanded square, a QR factor keeps the digits of small residuals.
        upper = linalg.qr(matrix.T, mode="raw", overwrite_a=True, check_finite=False)[1]
        return self._slot(upper.T.copy(), np.zeros(len(upper)))


def _is_linear(slot: Slot) -> bool:
    varying = [s.varies for s in slot.inputs]
    if slot.name in ("Mul", "Dot"):
        return sum(varying) == 1
    return slot.name in ("Add", "Sub", "Neg") or (len(slot.moved) == sum(varying) == 1)


def affine_forms(order: Sequence[Slot]) -> dict[Slot, Affine]:
    """For each of the slots that has one."""
    forms: dict[Slot, Affine] = {}
    for slot in (s for s in order if s.is_real and s.value.size > MIN_GROWTH and _is_linear(s)):
        assert slot.step
        most, varying = slot.value.size // MIN_GROWTH, [s for s in slot.inputs if s.varies]
        leaves = {s: s.value.size for s in varying if s.is_real and 0 < s.value.size <= most}
        if not all(s in leaves or s in forms for s in varying):
            continue
        parts = [forms[s] for s in varying if s not in leaves]
        leaves |= {s: size for part in parts for s, size in part.leaves.items()}
        steps = {s: step for part in parts for s, step in part.steps.items()}
        if sum(leaves.values()) > min(most, MAX_ROWS) or len(steps) > MAX_ROWS:
            continue
        factors = (s.value for s in slot.inputs if not s.varies)
        scales = slot.name == "Dot" or (
            slot.name == "Mul" and any(np.any(np.abs(x) != 1) for x in factors)
        )
        distributes = scales and any(s.name in ("Add", "Sub", "Dot") for s in steps)
        steps[slot] = slot.step.forward, slot.inputs
        forms[slot] = Affine(steps, leaves, distributes or any(p.distributes for p in parts))
    return forms
