"""Whether a slice has mass that its normal does not reach: another mode, a plateau or a spike."""

import numpy as np

from ..density import LOG_2PI, held, spread_out
from ..importance.adaptive import MAX_COORDINATES
from ..importance.defensive import MAX_LOST, lost_mass
from ..importance.proposals import Proposals
from ..modes.peaks import FAR, MAX_SCANNED, NEGLIGIBLE, fit_normal, scattered
from .normals import Slices, climbed
from .weights import WIDE_DEGREES, WIDE_SCALE

# On each line: the prior's draws, even steps around zero, and growing ones to either side.
DRAWN, AROUND_ZERO = 32, np.linspace(-1, 1, 32)
OUTWARDS = np.r_[-np.geomspace(8000, 2, 16), 0, np.geomspace(2, 8000, 16)]
# Climbs from scattered points, which is one of each kind, and from the lines' highest maxima.
SCATTERED, FROM_LINES = 8, 2
# The weights measure whatever is below this multiple of the wide proposal's shape.
COVERED = 2
# Draws of a normal that stand for its slice.
POINTS = 64
# A line is taken to be at least this curved, where the normal has a curvature of 1.
MIN_CURVATURE = 0.25
# A climb ends in the slice's own bulk if its distance is within this many deviations of a draw's.
MARGIN = 3
# A lower peak can make up for its height by its width: here by e², or 7 times, in each of a few.
LOG_WIDENING, WIDENED = 2, 8


def _lines(
    slices: Slices, normals: Proposals, prior: np.ndarray, first: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The share of the mass on lines through a draw that is not covered, and starts on them."""
    count, size = slices.free.shape
    start = int((slices.free[0] < first).sum())
    axes = np.roll(np.arange(size), -start)[:MAX_SCANNED]
    point = normals.colour(rng.uniform(-1, 1, (count, 1, size)) * np.sqrt(3))
    base = point.mT[:, axes]
    width = 1 / np.linalg.norm(np.linalg.inv(normals.root)[:, :, axes], axis=1)[..., None]
    nodes = [prior.mT[:, axes], (3 * np.abs(base) + 24 * width) * AROUND_ZERO, -base]
    grid = np.sort(np.concatenate([*nodes, base + width * OUTWARDS], axis=2), axis=2)
    grid = np.concatenate([base + width * [-1, 0, 1], grid], axis=2)
    x = np.tile(point[:, None], (1, *grid.shape[1:], 1))
    x[:, np.arange(len(axes)), :, axes] = grid.swapaxes(0, 1)
    logs = slices.log(x.reshape(count, -1, size)).reshape(grid.shape)
    # Each line is judged by the parabola through its first three nodes.
    below, middle, above = np.split(logs[..., :3], 3, axis=2)
    slope, curvature = (above - below) / 2, np.maximum(2 * middle - above - below, MIN_CURVATURE)
    t = ((grid[..., 3:] - base) / width - slope / curvature) * np.sqrt(curvature)
    logs, x = logs[..., 3:] - middle - slope**2 / curvature / 2, x[:, :, 3:]
    shape = (1 + (t / WIDE_SCALE) ** 2 / WIDE_DEGREES) ** (-(WIDE_DEGREES + 1) / 2)
    excess = np.maximum(np.exp(logs) - COVERED * shape, 0)
    lost = np.trapezoid(excess, t).max(axis=1) / np.exp(LOG_2PI / 2)
    peaks = (logs > np.roll(logs, 1, 2)) & (logs > np.roll(logs, -1, 2)) & (np.abs(t) > MARGIN)
    heights = np.where(peaks, logs, -np.inf).reshape(count, -1)
    best = np.argsort(-heights, axis=1)[:, :FROM_LINES]
    found = np.isfinite(np.take_along_axis(heights, best, axis=1))[..., None]
    maxima = np.take_along_axis(x.reshape(count, -1, size), best[..., None], axis=1)
    # The others climb elsewhere if one coordinate is held far out: a small scale lets the data
    # overrule a prior, and a large one the reverse.
    far = np.abs(t[..., None] - [-FAR, FAR]).argmin(axis=2)[..., None]
    moved = np.take_along_axis(x, far, axis=2).reshape(count, -1, size)
    moving = np.arange(size) != axes.repeat(2)[:, None]
    moved = climbed(slices, normals.root, moved, middle[:, 0, 0], moving=moving)[0]
    return lost, np.hstack([np.where(found, maxima, normals.centre[:, None]), moved])


@np.errstate(all="ignore")
def has_other_mass(
    slices: Slices, normals: Proposals, prior: np.ndarray, tested: int, rng: np.random.Generator
) -> np.ndarray:
    """`prior` has draws of the first coordinates, with NaN wherever they are not known.

    The `tested` first ones are scanned last.
    """
    count, size = slices.free.shape
    if not (count and size):
        return np.zeros(count, bool)
    drawn = slices.own(spread_out(prior, DRAWN))
    drawn = np.where(np.isfinite(drawn), drawn, normals.centre[:, None])
    lost, maxima = _lines(slices, normals, drawn, tested, rng)
    top = slices.log(normals.centre[:, None])[:, 0]
    widths = np.linalg.norm(normals.root, axis=2)
    each = zip(normals.centre[:, None], widths, drawn)
    starts = np.hstack([maxima, [scattered(*own, SCATTERED, rng) for own in each]])
    depth = NEGLIGIBLE + LOG_WIDENING * min(size, WIDENED)
    ends, heights = climbed(slices, normals.root, starts, top, depth)
    offsets = np.linalg.solve(normals.root, (ends - normals.centre[:, None]).mT)
    elsewhere = np.linalg.norm(offsets, axis=1) > np.sqrt(size) + MARGIN
    # A peak within the bulk is higher than a normal's only by its skew, unless it is a spike.
    other = (heights > -depth) & (elsewhere | (heights > 1 + size / 2))
    found = ~(lost < MAX_LOST) | other.any(axis=1)
    # A plateau that is wide in several coordinates at once has little of its mass on any line.
    for i in np.flatnonzero(~found) if 1 < size <= MAX_COORDINATES else ():
        density = held(slices.density, slices.bases[i], slices.free[i])
        own = fit_normal(
            density, normals.take(np.array([i])).colour(rng.normal(size=(POINTS, size)))[0]
        )
        found[i] = not own or lost_mass(density, own, prior[:, slices.free[i]], rng) is not None
    return np.asarray(found)
