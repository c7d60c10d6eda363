"""Large arrays with few distinct elements: compute those once, and keep an index to them.

A change point that is summed out gives each row's log density at each place of the change. That is
rows² elements, yet a row has only two values: before and after. Elementwise operations, checks and
sums work on the distinct ones, and the whole array is made only if something else reads it.
"""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .step import Step

# A smaller array's time is the overhead of its steps, to which this would only add.
MIN_ELEMENTS = 1000
# Picking the distinct elements out, and adding their gradients up, costs about three plain passes.
MIN_REPEATS = 4
# A large constant is looked at in so many places, before all of it is sorted.
GLANCE = 512
# A matrix product does about this many multiplications while an elementwise step does one.
PRODUCT_SPEED = 16
# A running total keeps the rounding of every element that has passed through it. Below this sum of
# magnitudes that is about 1e-8, which no log density shows.
MAX_RUNNING = 1e8
# Running totals within so many elements are one matrix product, which takes about one pass.
BLOCK = PRODUCT_SPEED


class Repeats(NamedTuple):
    """An array as `distinct.ravel()[where]`, with `distinct` a slot of the program."""

    distinct: Any
    where: np.ndarray


def most_distinct(shape: tuple[int, ...]) -> int:
    """How many distinct elements are still worth an index; 0 if none are.

    A vector is one element for each row of data, and those seldom repeat.
    """
    size = prod(shape)
    return size // MIN_REPEATS if len(shape) > 1 and size >= MIN_ELEMENTS else 0


def _renumbered(keys: np.ndarray, bound: int) -> tuple[np.ndarray, int]:
    """Whole numbers below `bound` as ranks among the distinct ones, and how many those are."""
    if bound > MIN_REPEATS * keys.size:
        found, ranks = np.unique(keys, return_inverse=True)
        return ranks.reshape(keys.shape), len(found)
    seen = np.zeros(bound, bool)
    seen[keys] = True
    return (np.cumsum(seen) - 1)[keys], int(seen.sum())


def classes(constant: np.ndarray, most: int) -> np.ndarray | None:
    """A number for each element, the same for equal ones. None if too many seem to differ."""
    if constant.dtype == bool:
        return constant.astype(np.intp)
    if constant.size > most:
        some = constant.flat[np.random.default_rng(0).integers(constant.size, size=GLANCE)]
        if len(np.unique(some)) > GLANCE // 2:
            return None
    # By their bits, since 0.0 and -0.0 are equal but have different reciprocals.
    bits = constant.view(f"u{constant.itemsize}")
    return np.searchsorted(np.unique(bits), bits)


def combinations(indices: Sequence[np.ndarray], most: int) -> tuple[np.ndarray, Any] | None:
    """An index to the distinct combinations of some broadcast indices, and one place of each."""
    shape = np.broadcast_shapes(*(index.shape for index in indices))
    joint, count = np.zeros((), np.intp), 1
    for index in indices:
        if (bound := int(index.max()) + 1) > 1:
            joint, count = _renumbered(joint * bound + index, count * bound)
            if count > most:
                return None
    joint, places = np.broadcast_to(joint, shape), np.empty(count, np.intp)
    places[joint.ravel()] = np.arange(joint.size)
    return joint, np.unravel_index(places, shape)


def _cumsum(x: np.ndarray) -> np.ndarray:
    """Down columns, whose length is a multiple of `BLOCK`. NumPy's own does not use SIMD."""
    blocks = np.tri(BLOCK) @ x.reshape(-1, BLOCK, x.shape[1])
    blocks[1:] += blocks[:-1, -1:].cumsum(axis=0)
    return blocks.reshape(x.shape)


def _running(plain: Step, index: np.ndarray, axes: Any, count: int) -> Step | None:
    """The same sums as a running total, if each differs from the last in few elements.

    Moving a change point by one place changes one row.
    """
    terms = np.moveaxis(index, list(axes), range(-len(axes), 0))
    shape = terms.shape[: index.ndim - len(axes)]
    terms = terms.reshape(int(np.prod(shape)), -1)
    size, length = terms.shape
    rows, columns = np.nonzero(terms[1:] != terms[:-1])
    if (work := length + size + 2 * len(rows)) * 2 > plain.overhead:
        return None
    signs = np.repeat([1.0, 1.0, -1.0], [length, len(rows), len(rows)])
    cells = (
        np.concatenate([np.zeros(length, int), rows + 1, rows + 1]),
        np.concatenate([terms[0], terms[rows + 1, columns], terms[rows, columns]]),
    )
    changes = sparse.csr_array((signs, cells), (size + -size % BLOCK, count))
    transposed = changes[::-1].T.tocsr()

    def too_large(x: np.ndarray) -> np.ndarray:
        flat = x.reshape(len(x), -1)
        return ~(length * np.maximum(flat.max(axis=1), -flat.min(axis=1)) < MAX_RUNNING)

    def forward(x: np.ndarray) -> np.ndarray:
        out = _cumsum(changes @ x.reshape(len(x), -1).T)[:size].T.copy().reshape(len(x), *shape)
        if (large := too_large(x)).any():
            out[large] = plain.forward(x[large])
        return out

    def backward(i: int, g: np.ndarray, out: np.ndarray, x: np.ndarray) -> np.ndarray:
        assert plain.backward
        backwards = np.zeros((changes.shape[0], len(g)))
        backwards[-size:] = g.reshape(len(g), -1).T[::-1]
        found = (transposed @ _cumsum(backwards)).T.copy().reshape(x.shape)
        if (large := too_large(x)).any():
            found[large] = plain.backward(i, g[large], out[large], x[large])
        return found

    return Step(forward, backward, work)


def reduced(name: str, index: np.ndarray, axis: Any, count: int) -> Step:
    """A Sum, All or Any along axes of the whole array, from its `count` distinct elements."""
    axes = range(index.ndim) if axis is None else np.ravel(axis) % index.ndim
    kept = [1 if k in axes else n for k, n in enumerate(index.shape)]
    shape, size = [n for k, n in enumerate(kept) if k not in axes], int(np.prod(kept))
    # How often each distinct element enters each element of the output.
    cells = (count * np.arange(size).reshape(kept) + index).ravel()
    if size * count <= PRODUCT_SPEED * index.size:
        times = np.bincount(cells, minlength=size * count).reshape(size, count).astype(float)
        work = times.size // PRODUCT_SPEED
    else:
        times = sparse.csr_array((np.ones(len(cells)), np.divmod(cells, count)), (size, count))
        work = index.size

    def product(x: np.ndarray) -> np.ndarray:
        return (x.reshape(len(x), -1) @ times.T).reshape(len(x), *shape)

    def total(x: np.ndarray) -> np.ndarray:
        if (finite := np.isfinite(x)).all():
            return product(x)
        # 0 × ∞ would spoil the sums that an infinite element is no part of.
        out = product(np.where(finite, x, 0))
        for value, where in ((-np.inf, x == -np.inf), (np.inf, x == np.inf), (np.nan, x != x)):
            if where.any():
                out += np.where(product(where) > 0, value, 0)
        return out

    def backward(i: int, g: np.ndarray, out: np.ndarray, x: np.ndarray) -> np.ndarray:
        return (g.reshape(len(g), -1) @ times).reshape(len(g), *x.shape[1:])

    def every(x: np.ndarray) -> np.ndarray:
        return np.ones((len(x), *shape), bool) if x.all() else product(x == 0) == 0

    if name == "Sum":
        plain = Step(total, backward, work)
        return _running(plain, index, axes, count) or plain
    return Step(every if name == "All" else lambda x: product(x != 0) > 0)
