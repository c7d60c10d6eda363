"""The integral of a density over a surface, from how often short random segments cross it.

By Crofton's formula, segments in random directions cross a surface in proportion to its area.
Centring them on draws of the density, and weighing each crossing, gives the integral with no bias.
No equation is solved for a coordinate, so the surface may have any number of sheets.
"""

import numpy as np

from .density import Batched, Estimate

# A segment is searched for a change of sign in so many pieces. It must be an even number.
PIECES = 8
# Halvings of a piece. After the first number a smooth function is all but linear, and one that has
# not shrunk to this share is given the second. It may be steep; if it never shrinks it has a pole.
HALVINGS, MORE_HALVINGS, SHRUNK = 4, 20, 0.25
# Halvings that find where a segment leaves the support, to a thousandth of its length.
TO_EDGE = 10
# Nodes for the density's mean along a segment. Any number is unbiased.
NODES = 3
BATCH = 2**14


def _extent(log_density: Batched, x: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The least and the greatest t in [-1, 1] with x + t × step in the support, which is convex."""
    x, steps = np.vstack([x, x]), np.vstack([-steps, steps])
    lengths = np.ones(len(x))
    out = np.flatnonzero(~np.isfinite(log_density(x + steps)))
    lengths[out] = 0
    for gain in 0.5 ** np.arange(1, TO_EDGE + 1):
        tried = x[out] + (lengths[out, None] + gain) * steps[out]
        lengths[out] += gain * np.isfinite(log_density(tried))
    return lengths.reshape(2, -1) * [[-1], [1]]


def _crossings(
    function: Batched, x: np.ndarray, steps: np.ndarray, extent: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The segments that cross, the t at which they do, and how many crossings each stands for."""
    grid = np.linspace(extent[0], extent[1], PIECES + 1)
    values = np.array([function(x + t[:, None] * steps) for t in grid])
    piece, which = np.nonzero(changes := np.sign(values[1:]) * np.sign(values[:-1]) < 0)
    # Two crossings in one piece are missed. They are as many as pieces twice as long would also
    # have missed, so those count twice (Richardson extrapolation).
    counts = 1 + changes[piece ^ 1, which]
    ends, at_ends = (np.array([a[piece, which], a[piece + 1, which]]) for a in (grid, values))
    goal, going = SHRUNK * np.abs(at_ends).sum(axis=0), np.arange(len(which))
    for done in range(1, HALVINGS + MORE_HALVINGS + 1):
        middle = ends[:, going].mean(axis=0)
        found = function(x[which[going]] + middle[:, None] * steps[which[going]])
        side = (np.sign(found) != np.sign(at_ends[0, going])).astype(int)
        ends[side, going], at_ends[side, going] = middle, found
        if done >= HALVINGS:
            going = going[~(np.abs(at_ends[:, going]).sum(axis=0) < goal[going])]
        if not len(going):
            break
    roots = ends[0] + np.diff(ends, axis=0)[0] * at_ends[0] / (at_ends[0] - at_ends[1])
    return np.delete(which, going), np.delete(roots, going), np.delete(counts, going)


@np.errstate(all="ignore")
def log_surface_mass(
    function: Batched,
    log_density: Batched,
    draws: np.ndarray,
    scales: np.ndarray,
    mcse: float,
    rng: np.random.Generator,
) -> Estimate:
    """Where `function` is zero, with lengths in units of `scales`.

    The `draws` are independent, and are used until the error is `mcse`. A coordinate that the
    function ignores may have a scale of 0.
    """
    # A segment is about one scale long, however many coordinates move.
    reach, weights = np.count_nonzero(scales) ** -0.5 / 2, np.empty(0)
    for x in np.array_split(draws, 1 + len(draws) // BATCH):
        steps = reach * scales * rng.standard_normal(x.shape)
        which, roots, counts = _crossings(function, x, steps, _extent(log_density, x, steps))
        # The density at a crossing, over its integral along the centres that would have led there.
        points, steps = x[which] + roots[:, None] * steps[which], steps[which]
        first, last = _extent(log_density, points, steps)
        nodes = first + (-roots - first + np.linspace(0, last - first, NODES, False)) % (
            last - first
        )
        logs = np.logaddexp.reduce([log_density(points + t[:, None] * steps) for t in nodes])
        ratios = counts * np.exp(log_density(points) - logs) * NODES / (last - first)
        weights = np.r_[weights, np.bincount(which, np.nan_to_num(ratios, posinf=0), len(x))]
        if (error := weights.std() / weights.mean() / np.sqrt(len(weights))) < mcse:
            break
    log = np.log(weights.mean() / (reach * np.sqrt(2 / np.pi)))
    return Estimate(float(log), float(np.nan_to_num(error, nan=np.inf)))
