"""The shape of the set on which a function is zero, found from the function's values alone.

Two spellings of one set, such as p / q = 1 and p - q = 0, must be seen to be the same. So points
are moved onto the set along the gradient, and are then asked whether they lie on planes.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from .box import Box
from .density import MIN_POINTS, Batched, WithGradient
from .linear_bounds import independent, interior_point
from .roots import find_roots

# Lengths are in posterior standard deviations. A point nearer than this is on a plane or a bound.
ON = 1e-6
# The step across the set by which a zero is checked: far above ON, and far below any curvature.
ACROSS = 1e-3
# Beside its usual size, a function this small may be what rounding leaves of saturated terms.
NOISE = 1e-11
# Twice as far from a zero, a function is this many times larger at least: √2 for a square root. At
# the second number or more it has no slope there, as a square has none.
MIN_GROWTH, NO_SLOPE = 1.3, 2.5
# The slopes on the two sides of a smooth zero differ by less than this share.
KINK = 0.1
# Half of the searches favour some coordinates by up to this factor, and so reach the parts of the
# set that are not the nearest.
MAX_FAVOUR = 1e3


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors / np.abs(vectors).max(axis=1, keepdims=True)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class Plane(NamedTuple):
    """The points x with normal @ x = offset."""

    normal: np.ndarray
    offset: float


class Sides(NamedTuple):
    """A function's sign in each part of space, by whether that is above each of some planes."""

    planes: list[Plane]
    signs: dict[tuple[bool, ...], float]


@dataclass(frozen=True)
class LevelSet:
    """Where a function is zero. The first of the `probes` are posterior draws, and others far off.

    `is_valid` tells which points within the `support` the model allows.
    """

    function: WithGradient
    probes: np.ndarray
    draws: int
    support: Box
    is_valid: Batched

    @cached_property
    def values(self) -> np.ndarray:
        return self.function(self.probes)[0]

    @cached_property
    def noise(self) -> float:
        return NOISE * float(np.nanmedian(np.abs(self.values[: self.draws])))

    def of_reciprocal(self) -> LevelSet:
        """Its zeros are this function's poles."""

        @np.errstate(all="ignore")
        def reciprocal(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            value, gradient = self.function(x)
            return 1 / value, -gradient / value[:, None] ** 2

        return LevelSet(reciprocal, self.probes, self.draws, self.support, self.is_valid)

    def _across(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """The values one and two steps to each side, with the steeper side first."""
        moved = points + ACROSS * np.array([1, 2, -1, -2])[:, None, None] * normals
        values = self.function(moved.reshape(-1, points.shape[1]))[0].reshape(4, -1)
        steeper = np.nan_to_num(np.abs(values[0])) >= np.nan_to_num(np.abs(values[2]))
        return np.where(steeper, values, np.roll(values, 2, axis=0))

    @cached_property
    @np.errstate(all="ignore")
    def _found(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        def system(x: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            value, gradient = self.function(x)
            return value[:, None], gradient[:, None]

        scales = MAX_FAVOUR ** np.random.default_rng(0).uniform(size=self.probes.shape)
        scales[::2] = 1
        scales /= scales.max(axis=1, keepdims=True)
        x, slopes = find_roots(system, self.probes, scales, self.support.lower, self.support.upper)
        if (kept := np.isfinite(x + slopes[:, 0]).all(axis=1)).any():
            kept[kept] = self.is_valid(x[kept])
        x, normals = x[kept], _unit(slopes[kept, 0])
        # The gradient at a root is more exact than the last on the way. If it is zero there, as a
        # square's is, that just beside the root serves.
        for exact in (_unit(self.function(x + ON**1.5 * normals)[1]), _unit(self.function(x)[1])):
            normals = np.where(np.abs(np.vecdot(exact, normals))[:, None] > 0, exact, normals)
        across = self._across(x, normals)
        kept = (np.abs(across[0]) > self.noise) & (across[1] / across[0] > MIN_GROWTH)
        # A spread times a coefficient is also zero with no spread, but that is not what is asked.
        inner = kept & (np.minimum(x - self.support.lower, self.support.upper - x) > ON).all(axis=1)
        kept = inner if inner.any() else kept
        return x[kept], normals[kept], across[:, kept]

    @property
    def points(self) -> np.ndarray:
        """Of the set. They are on an edge of the support only if none was found within it."""
        return self._found[0]

    @property
    def has_slope(self) -> bool:
        """False if the function moves only by jumps, or is zero on a region."""
        draws = self.probes[: self.draws]
        return bool(self.values[: self.draws].all() and self.function(draws)[1].any())

    @property
    def is_smooth(self) -> bool:
        """False at a kink too."""
        near, far, other, _ = self._found[2]
        lopsided = (far / near < NO_SLOPE) & (np.abs(near + other) > KINK * np.abs(near))
        return self.has_slope and 2 * np.sum(lopsided | (other == 0)) < max(len(near), 1)

    @property
    def tangent(self) -> Plane:
        """At its point nearest to the posterior. The function rises along the normal."""
        x, normals, _ = self._found
        nearest = np.linalg.norm(x, axis=1).argmin()
        return Plane(normals[nearest], normals[nearest] @ x[nearest])

    def _distances(self, x: np.ndarray, planes: list[Plane]) -> np.ndarray:
        normals, offsets = map(np.array, zip(*planes))
        return np.abs(x @ normals.T - offsets).max(axis=1) / (
            1 + np.abs(x) @ np.abs(normals).sum(0)
        )

    def planes(self, most: int) -> list[Plane] | None:
        """So many planes at most, that hold all of its points between them."""
        (x, normals, _), found = self._found, list[Plane]()
        while len(x) and len(found) < most:
            found.append(Plane(normals[0], normals[0] @ x[0]))
            off = self._distances(x, found[-1:]) > ON
            x, normals = x[off], normals[off]
        return None if len(x) else found

    @np.errstate(all="ignore")
    def holds(self, planes: list[Plane]) -> bool:
        """Whether the function is zero wherever the planes meet."""
        normals, offsets = map(np.array, zip(*planes))
        x = self.probes - (self.probes @ normals.T - offsets) @ np.linalg.pinv(normals).T
        x = np.vstack([x, self.points[self._distances(self.points, planes) < ON]])
        inside = np.clip(x, self.support.lower, self.support.upper)
        x = inside[np.abs(inside - x).max(axis=1) < ON]
        value, gradient = self.function(x)
        slack = self.noise + ON * np.vecdot(np.abs(np.nan_to_num(gradient)), 1 + np.abs(x))
        known = np.isfinite(value) & self.is_valid(x)
        return bool(known.sum() >= MIN_POINTS and np.all((np.abs(value) <= slack)[known]))

    def flat(self) -> list[Plane] | None:
        """Planes whose intersection is the set, as a = 0 and b = 0 are for a² + b² = 0."""
        x, normals, _ = self._found
        planes = [Plane(normals[i], normals[i] @ x[i]) for i in independent(normals)]
        return planes if self._distances(x, planes).max() < ON and self.holds(planes) else None

    def _sides_of(self, planes: list[Plane]) -> Sides | None:
        """None unless the function has one sign in each part that the planes cut out."""
        size, (points, normals, _) = self.probes.shape[1], self._found
        matrix = np.reshape([plane.normal for plane in planes], (-1, size))
        offsets = np.array([plane.offset for plane in planes])
        x = np.vstack([self.probes, points + ACROSS * normals, points - ACROSS * normals])
        inner = Box(self.support.lower + ACROSS, self.support.upper - ACROSS)
        patterns = list(product([False, True], repeat=len(planes)))
        for above in set(patterns) - set(map(tuple, x @ matrix.T > offsets)):
            part = Box(np.where(above, offsets, -np.inf), np.where(above, np.inf, offsets))
            if (point := interior_point(matrix, part, inner)) is not None:
                x = np.vstack([x, point])
        values, gaps = self.function(x)[0], x @ matrix.T - offsets
        clear = (np.abs(values) > self.noise) & (np.abs(gaps) > ON).all(axis=1) & self.is_valid(x)
        found = set(zip(map(tuple, (gaps[clear] > 0).tolist()), np.sign(values[clear])))
        return Sides(planes, dict(sorted(found))) if len(dict(found)) == len(found) else None

    def sides(self, most: int) -> Sides | None:
        """Where the function is positive, if so many planes settle that: of its zeros, or poles."""
        if (planes := self.planes(most)) is None:
            return None
        if not (found := self._sides_of(planes)):
            poles = self.of_reciprocal().planes(most - len(planes))
            found = self._sides_of([*planes, *poles]) if poles else None
        # A plane across which the sign never changes would only add an element to θ.
        for plane in found.planes if found else ():
            assert found
            found = self._sides_of([other for other in found.planes if other is not plane]) or found
        return found
