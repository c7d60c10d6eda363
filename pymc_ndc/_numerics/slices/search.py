"""Whether a slice has mass that its normal does not reach: another mode, a plateau or a spike."""

import numpy as np

from ..density import LOG_2PI, spread_out
from ..importance.defensive import MAX_LOST
from ..modes.peaks import MAX_SCANNED, NEGLIGIBLE, _scattered
from .normals import Normals, Slices, climbed
from .weights import WIDE_DEGREES, WIDE_SCALE

# On each line: the prior's draws, even steps around zero, and growing ones to either side.
DRAWN, AROUND_ZERO = 32, np.linspace(-1, 1, 32)
OUTWARDS = np.r_[-np.geomspace(8000, 2, 16), 0, np.geomspace(2, 8000, 16)]
# Climbs from scattered points, which is one of each kind, and from the lines' highest maxima.
SCATTERED, FROM_LINES = 8, 2
# The weights measure whatever is below this multiple of the wide proposal's shape.
COVERED = 2
# A climb ends in the slice's own bulk if its distance is within this many deviations of a draw's.
MARGIN = 3
# A lower peak can make up for its height by its width: here by e², or 7 times, in each of a few.
LOG_WIDENING, WIDENED = 2, 8


def _lines(
    slices: Slices, normals: Normals, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mass on lines through each centre that is not covered, the centre's log, and maxima."""
    count, size = slices.free.shape
    axes, centre = np.arange(min(size, MAX_SCANNED)), normals.centre
    base = centre[:, axes, None]
    width = 1 / np.linalg.norm(np.linalg.inv(normals.root)[:, :, axes], axis=1)[..., None]
    grid = [prior.mT[:, axes], (3 * np.abs(base) + 24 * width) * AROUND_ZERO, -base]
    grid = np.sort(np.concatenate([*grid, base + width * OUTWARDS], axis=2), axis=2)
    x = np.tile(centre[:, None, None], (1, *grid.shape[1:], 1))
    x[:, axes, :, axes] = grid.swapaxes(0, 1)
    x, top = x.reshape(count, -1, size), slices.log(centre[:, None])
    logs, t = (slices.log(x) - top).reshape(grid.shape), (grid - base) / width
    shape = (1 + (t / WIDE_SCALE) ** 2 / WIDE_DEGREES) ** (-(WIDE_DEGREES + 1) / 2)
    excess = np.maximum(np.exp(logs) - COVERED * shape, 0)
    lost = np.trapezoid(excess, t).max(axis=1) / np.exp(LOG_2PI / 2)
    peaks = (logs > np.roll(logs, 1, 2)) & (logs > np.roll(logs, -1, 2)) & (np.abs(t) > MARGIN)
    heights = np.where(peaks, logs, -np.inf).reshape(count, -1)
    best = np.argsort(-heights, axis=1)[:, :FROM_LINES]
    found = np.isfinite(np.take_along_axis(heights, best, axis=1))[..., None]
    maxima = np.where(found, np.take_along_axis(x, best[..., None], axis=1), centre[:, None])
    return lost, top[:, 0], maxima


@np.errstate(all="ignore")
def has_other_mass(
    slices: Slices, normals: Normals, prior: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """`prior` has draws of the first coordinates, with NaN wherever they are not known."""
    count, size = slices.free.shape
    if not (count and size):
        return np.zeros(count, bool)
    drawn = slices.own(spread_out(prior, DRAWN))
    drawn = np.where(np.isfinite(drawn), drawn, normals.centre[:, None])
    lost, top, maxima = _lines(slices, normals, drawn)
    widths = np.linalg.norm(normals.root, axis=2)
    each = zip(normals.centre[:, None], widths, drawn)
    starts = np.hstack([maxima, [_scattered(*own, SCATTERED, rng) for own in each]])
    starts = np.linalg.solve(normals.root, (starts - normals.centre[:, None]).mT).mT
    depth = NEGLIGIBLE + LOG_WIDENING * min(size, WIDENED)
    which, ends, heights = climbed(slices, normals, starts, top, depth)
    elsewhere = np.linalg.norm(ends, axis=1) > np.sqrt(size) + MARGIN
    # A peak within the bulk is higher than a normal's only by its skew, unless it is a spike.
    other = (heights > -depth) & (elsewhere | (heights > 1 + size / 2))
    return ~(lost < MAX_LOST) | np.isin(np.arange(count), which[other])
