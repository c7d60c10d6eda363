"""Slices of a density, and a normal approximation to each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..density import Density, rows
from ..importance.proposals import Proposals
from ..modes.lbfgs import APART, ascend

# Newton steps with a refitted curvature. A posterior that is near normal takes two or three.
MAX_STEPS = 24
# In one step, a variance changes by at most this factor, and a centre by so many deviations.
MAX_RESCALING, MAX_STEP = 16, 4
# With a longer whitened gradient, a start is first climbed from, which takes fewer evaluations.
STEEP = 4


class Slices(NamedTuple):
    """Each has its own `free` columns of a point, and holds the others at its row of `bases`.

    Arrays of their points are (slice, point, free coordinate).
    """

    density: Density
    bases: np.ndarray
    free: np.ndarray

    def take(self, which: np.ndarray) -> Slices:
        return Slices(self.density, self.bases[which], self.free[which])

    def _columns(self) -> tuple:
        return np.arange(len(self.free))[:, None], slice(None), self.free

    def whole(self, x: np.ndarray) -> np.ndarray:
        z = np.repeat(self.bases[:, None], x.shape[1], axis=1)
        z[self._columns()] = x.mT
        return z

    def own(self, z: np.ndarray) -> np.ndarray:
        """The inverse of `whole`. One set of rows may stand for every slice's."""
        return np.broadcast_to(z, (len(self.free), *z.shape[-2:]))[self._columns()].mT

    def log(self, x: np.ndarray) -> np.ndarray:
        return self.density.log(rows(self.whole(x))).reshape(x.shape[:2])

    def with_gradient(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log, gradient = self.density.with_gradient(rows(self.whole(x)))
        return log.reshape(x.shape[:2]), self.own(gradient.reshape(*x.shape[:2], -1))


def given_held(centre: np.ndarray, precision: np.ndarray, slices: Slices) -> Proposals:
    """The conditionals of one normal of the first coordinates, or of one for each slice."""
    (count, size), free = (len(slices.free), centre.shape[1]), slices.free
    offsets, own = slices.bases[:, :size] - centre, np.arange(count)[:, None, None]
    np.put_along_axis(offsets, free, 0, axis=1)
    every = np.broadcast_to(precision, (count, size, size))
    root = root_of(every[own, free[:, :, None], free[:, None]])
    step = slices.own(offsets[:, None] @ precision) @ root @ root.mT
    return Proposals((slices.own(centre[:, None]) - step)[:, 0], root)


def root_of(precision: np.ndarray) -> np.ndarray:
    """A root of the covariance."""
    return np.linalg.inv(np.linalg.cholesky(precision)).mT


def frame(size: int, rng: np.random.Generator) -> np.ndarray:
    """2 × `size` points with a standard normal's moments up to the third, in random directions."""
    axes = np.sqrt(size) * np.linalg.qr(rng.normal(size=(size, size)))[0]
    return np.vstack([axes, -axes])


def climbed(
    slices: Slices,
    roots: np.ndarray,
    starts: np.ndarray,
    levels: np.ndarray,
    depth: float = np.inf,
    moving: np.ndarray | bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Where each start's climb ends, and the log density there less its slice's level.

    Only the `moving` coordinates change. A climb that stays `depth` below the level is given
    up, at a height of -∞.
    """
    (count, each, size), first = starts.shape, rows(starts)
    moving, owners = rows(np.broadcast_to(moving, starts.shape)), np.arange(count).repeat(each)

    def points(p: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        runs = (p[:, size] / APART).astype(int)
        root = roots[owners[runs]] * moving[runs, :, None]
        return runs, root, first[runs, None] + p[:, None, :size] @ root.mT

    def objective(p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        runs, root, x = points(p)
        log, gradient = slices.take(owners[runs]).with_gradient(x)
        return log[:, 0] - levels[owners[runs]], np.c_[(gradient @ root)[:, 0], 0 * runs]

    if np.isfinite(depth):
        # `ascend` measures from the highest start, whichever slice that is in.
        depth += np.max(slices.log(starts) - levels[:, None])
    p, found = ascend(objective, np.c_[0 * first, APART * np.arange(len(first))], depth)
    (runs, _, x), ends, heights = points(p), first.copy(), np.full(len(first), -np.inf)
    ends[runs], heights[runs] = x[:, 0], found
    return ends.reshape(starts.shape), heights.reshape(count, each)


def _curvature(gradients: np.ndarray, u: np.ndarray) -> np.ndarray:
    """Minus the Hessian, by regression on a frame."""
    moments = gradients.mT @ u / u.shape[-2]
    return np.asarray(-(moments + moments.mT) / 2)


def _inverse_root(matrices: np.ndarray, least: float, most: float) -> tuple[np.ndarray, np.ndarray]:
    """Also the eigenvalues, as clipped. It is symmetric, and so does not rotate a frame."""
    values, vectors = np.linalg.eigh(np.nan_to_num(matrices))
    values = np.clip(values, least, most)
    return vectors * values[..., None, :] ** -0.5 @ vectors.mT, values


# For some slices: whitened points, and the gradient there of the density that they should match.
Frame = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@np.errstate(all="ignore")
def fitted(
    slices: Slices, start: Proposals, frame_of: Frame, tolerance: float
) -> tuple[Proposals, np.ndarray]:
    """Move and reshape each normal until its whitened gradients are the frame's; and which are.

    With a standard normal's gradients this is variational inference by cubature. It stops once a
    step is shorter than `tolerance`, as a squared distance between the normals.
    """
    normals, size = Proposals(start.centre.copy(), start.root.copy()), slices.free.shape[1]
    going, settled = np.arange(len(slices.free)), np.full(len(slices.free), not size)
    if not size:
        return normals, settled
    logs, slopes = slices.with_gradient(normals.centre[:, None])
    steep = np.flatnonzero(np.linalg.norm(slopes @ normals.root, axis=(1, 2)) > STEEP + size**0.5)
    if len(steep):
        centres, roots = normals.take(steep)
        ends = climbed(slices.take(steep), roots, centres[:, None], logs[steep, 0])[0]
        normals.centre[steep] = ends[:, 0]
    u, expected = frame_of(going)
    # A scale that many coordinates share is stiffer than its own spread suggests, while those are
    # held. Steps that did not allow for that would overshoot.
    damping = _inverse_root(_curvature(expected, u), 1, np.inf)[0]
    damping = np.broadcast_to(damping, normals.root.shape)
    for _ in range(MAX_STEPS):
        (u, expected), own, eased = frame_of(going), normals.take(going), damping[going]
        logs, slopes = slices.take(going).with_gradient(own.colour(u))
        misfit = slopes @ own.root - expected
        usable = np.isfinite(logs).all(axis=1) & np.isfinite(misfit).all(axis=(1, 2))
        misfit[~usable] = 0
        curvature = np.eye(size) + eased @ _curvature(misfit, u) @ eased
        half, values = _inverse_root(curvature, 1 / MAX_RESCALING, MAX_RESCALING)
        step = misfit.mean(axis=1, keepdims=True) @ half
        length = np.linalg.norm(step, axis=(1, 2))
        normals.root[going] = own.root @ half
        step = step @ eased @ eased * np.minimum(1, MAX_STEP / length)[:, None, None]
        normals.centre[going] += (step @ normals.root[going].mT)[:, 0]
        done = length**2 + (np.log(values) ** 2).sum(axis=1) / 2 < tolerance
        settled[going[done & usable]] = True
        if not len(going := going[usable & ~done]):
            break
    return normals, settled
