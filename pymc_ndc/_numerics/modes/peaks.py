"""Climb a posterior from far and wide, to find peaks that its draws may have missed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..density import MIN_POINTS, Density, rows, spread_out
from ..metric import Metric, moderate
from .lbfgs import APART, ascend

# Climbs that start from the draws themselves, to find the peak that those are on.
NEAR_STARTS = 4
# Coordinates that are scanned on a fine grid. The others get only the prior's draws.
MAX_SCANNED = 12
# Array elements in one step of all climbs, and in a scan. More would find more modes of a large
# model, and slow every test of it.
CLIMB_WORK, SCAN_WORK = 7e5, 3e6
# Newton steps at a peak. A normal one needs one, and a skewed one a few.
MAX_REFINEMENTS = 10
# A mode with less than exp(-NEGLIGIBLE) of the posterior is left out. That is 6e-6, so its mass can
# be misjudged a hundredfold and still not show beside the default error.
NEGLIGIBLE = 12
# A maximum on a line counts only beyond a dip this deep in the log density. Less is a ripple.
MIN_DIP = 1
# A lower peak can make up for its height by its width. A climb is followed if being e⁵, or 150,
# times wider in each watched coordinate would make it matter.
MAX_LOG_WIDENING = 5
# A coordinate is held so many widths out. It is taken for a scale if the log density falls this
# many times further there than on its other side. The climb need only get near to a peak.
FAR, LOPSIDED, PRESSED_STEPS = 40, 10, 15


class NormalFit(NamedTuple):
    """A normal approximation around a peak, and points from it."""

    metric: Metric
    points: np.ndarray
    logs: np.ndarray  # the points' log densities
    slope: np.ndarray  # and their mean gradient

    def is_at(self, x: np.ndarray) -> bool:
        """Whether x is within a standard deviation of the centre, in every whitened coordinate."""
        return bool(np.abs(self.metric.whiten(x[None])).max() < 1)

    @property
    def log_mass(self) -> float:
        """The evidence lower bound on the peak's log integral, up to a constant."""
        return float(self.logs.mean()) + self.metric.log_det


def non_negligible(peaks: list[NormalFit], beside: Sequence[NormalFit] = ()) -> list[NormalFit]:
    """Those that are not negligible. The approximation worsens with the number of coordinates."""
    most = max((peak.log_mass for peak in (*peaks, *beside)), default=0)
    return [b for b in peaks if b.log_mass > most - NEGLIGIBLE - np.sqrt(len(b.slope))]


def _scanned(density: Density, base: np.ndarray, axes: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The other maxima on lines through `base`, highest first.

    `grid` has a row of values for each of the `axes`.
    """
    grid = np.sort(np.c_[grid, base[axes], -base[axes]], axis=1)
    lines = np.tile(base, (*grid.shape, 1))
    lines[np.arange(len(axes)), :, axes] = grid
    log = density.log(rows(lines)).reshape(grid.shape)
    before = grid < base[axes, None]
    # The lowest log density between each node and `base`.
    valley = np.where(
        before,
        np.minimum.accumulate(np.where(before, log, np.inf)[:, ::-1], axis=1)[:, ::-1],
        np.minimum.accumulate(np.where(before, np.inf, log), axis=1),
    )
    height = density.log(base[None])
    tops = (log >= np.roll(log, 1, 1)) & (log > np.roll(log, -1, 1))
    tops &= valley < np.minimum(log, height) - MIN_DIP
    return np.asarray(lines[tops][np.argsort(-log[tops])])


def _wide_grid(base: np.ndarray, width: np.ndarray, length: int) -> np.ndarray:
    """Even steps around zero, and growing ones out to 2,000 widths from `base`."""
    around_zero = np.outer(3 * np.abs(base) + 24 * width, np.linspace(-1, 1, length))
    outwards = base[:, None] + np.outer(4 * width, np.sinh(np.linspace(-7, 7, length)))
    return np.c_[around_zero, outwards]


def scattered(
    draws: np.ndarray, width: np.ndarray, prior: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """In turn: mirror images, points up to 100 widths away, prior draws, and starts like PyMC's."""
    x = draws[rng.integers(len(draws), size=count)]
    far = x + width * rng.normal(size=x.shape) * 10 ** rng.uniform(0.7, 2, (count, 1))
    moves = [-x, far, rng.choice(prior, count), rng.uniform(-2, 2, x.shape)]
    turn = np.arange(count)[:, None]
    # Every other round moves only some of the coordinates.
    moved = (turn // 4 % 2 == 0) | (rng.uniform(size=x.shape) < rng.uniform(0.3, 0.8, (count, 1)))
    return np.where(moved, np.choose(turn % 4, moves), x)


def _climbed(
    density: Density, metric: Metric, starts: np.ndarray, gap: np.ndarray
) -> tuple[np.ndarray, ...]:
    """As `ascend`, with the group effects integrated out by a two-point rule.

    Their joint maximum with a scale can be far from all mass, or down an endless funnel. The two
    points are a multiple of `gap` to each side, and the log of that multiple is climbed too.
    """
    size, root = starts.shape[1], np.sqrt(np.count_nonzero(gap))

    def objective(p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = metric.colour(p[:, :size])
        if not root:
            log, gradient = density.with_gradient(x)
            return log, metric.white_gradient(gradient)
        gaps = np.exp(p[:, size:] / root) * gap
        log, gradient = density.with_gradient(np.vstack([x + gaps, x - gaps]))
        up, down = gradient.reshape(2, *x.shape) / 2
        widening = np.vecdot(up - down, gaps)[:, None] / root + root
        value = (log[: len(x)] + log[len(x) :]) / 2 + root * p[:, size]
        return value, np.hstack([metric.white_gradient(up + down), widening])

    padded = np.hstack([metric.whiten(starts), np.zeros((len(starts), int(root > 0)))])
    ends, values = ascend(objective, padded, NEGLIGIBLE + MAX_LOG_WIDENING * density.watched)
    return metric.colour(ends[:, :size]), values


def _pressed(
    density: Density, metric: Metric, base: np.ndarray, steps: np.ndarray, most: int
) -> np.ndarray:
    """Points that fit best while one scale is held small, so that the data overrule the priors.

    A free climb would let the scale grow back first. Each of the `steps` moves one coordinate, and
    a scale shows itself by a far steeper fall to one side.
    """
    steps = np.vstack([steps, -steps])
    falls = density.log(base[None]) - density.log(base + steps)
    steep = np.isfinite(falls) & (falls > LOPSIDED * np.abs(np.roll(falls, len(falls) // 2)))
    if not len(steps := steps[steep][:most]):
        return steps

    def points(p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = steps[(p[:, -1] / APART).astype(int)]
        return base + own + (own == 0) * metric.stretch(p[:, :-1]), own == 0

    def objective(p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, moving = points(p)
        log, gradient = density.with_gradient(x)
        return log, np.c_[metric.white_gradient(moving * gradient), np.zeros(len(p))]

    numbered = np.c_[0 * steps, APART * np.arange(len(steps))]
    return points(ascend(objective, numbered, np.inf, PRESSED_STEPS)[0])[0]


def fit_normal(density: Density, points: np.ndarray) -> NormalFit | None:
    """The normal approximation that points suggest. None if the density is zero at most of them."""
    log, gradient = density.with_gradient(points)
    usable = np.isfinite(log) & moderate(points, gradient)
    if usable.sum() < max(MIN_POINTS, len(points) // 8):
        return None
    metric = Metric.fit(points[usable], gradient[usable], density.leading)
    return NormalFit(metric, points[usable], log[usable], gradient[usable].mean(axis=0))


def _fitted_peak(
    density: Density, top: np.ndarray, metric: Metric, noise: np.ndarray
) -> NormalFit | None:
    """Measure a peak's width from the inside out, then finish the climb by Newton's method."""
    # Points very near the top fit inside even a narrow spike.
    for reach in (1e-3, 0.3):
        if (inner := fit_normal(density, top + reach * metric.stretch(noise))) is None:
            return None
        metric = inner.metric
    best, step = None, np.zeros(len(top))
    for _ in range(MAX_REFINEMENTS):
        peak = fit_normal(density, top + step + metric.stretch(noise))
        if peak and (best is None or peak.log_mass > best.log_mass):
            settled = best and peak.log_mass < best.log_mass + 0.3
            best, top, metric = peak, top + step, peak.metric
            if settled:
                break
            step = metric.stretch(metric.white_gradient(peak.slope[None]))[0]
        elif np.abs(metric.whiten(metric.centre + step[None])).max() < 0.5:
            break
        else:
            step /= 3
    return best or inner


def _candidates(
    density: Density,
    own: NormalFit,
    draws: np.ndarray,
    prior: np.ndarray,
    effort: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Points that may be peaks. The first is reached from `draws`."""
    size, count = draws.shape[1], int(np.clip(CLIMB_WORK / density.cost, 8, 32))
    width = own.metric.stretch(rng.normal(size=(32, size))).std(axis=0)
    near = np.vstack([spread_out(draws, NEAR_STARTS), own.metric.centre])
    base = near[density.log(near).argmax()]
    prior = np.where(np.isfinite(prior), prior, base)
    # A prior's spike is too narrow for a grid, but its draws land in it.
    drawn, affordable = spread_out(prior, count).T, int(SCAN_WORK / density.cost)
    leading = np.arange(min(size, density.watched, MAX_SCANNED))
    rest = np.arange(len(leading), min(size, affordable // count))
    grid = _wide_grid(
        base[leading], width[leading], int(np.clip(affordable / len(leading), 16, 200))
    )
    along_leading = _scanned(density, base, leading, np.c_[grid, drawn[leading]])[: count // 2]
    along_rest = _scanned(density, base, rest, drawn[rest])[: count // 4]
    pressed = _pressed(
        density, own.metric, base, FAR * np.eye(len(leading), size) * width, count // 4
    )
    starts = [near, scattered(draws, width, prior, effort * count, rng), along_leading, pressed]
    gap = np.copysign(width, rng.normal(size=size)) * (np.arange(size) >= density.leading)
    tops, values = _climbed(density, own.metric, np.vstack(starts), gap)
    others = values != values[0]
    distinct = tops[others][np.unique(-values[others], return_index=True)[1]]
    # A climb can step out of a narrow peak, so the scans' own maxima are kept too.
    return np.vstack([tops[:1], distinct, along_leading[: count // 4], along_rest])


@np.errstate(all="ignore")
def find_peaks(
    density: Density,
    draws: np.ndarray,
    prior: np.ndarray,
    rng: np.random.Generator,
    *,
    share: float = 1,
    even_one: bool = False,
    effort: int = 1,
) -> list[NormalFit]:
    """The peaks that may matter. Empty if every climb led to the draws' own, unless `even_one`.

    `prior` has draws of the prior, with NaN for any coordinate that is not known. The first `share`
    of `draws` is taken to be from one mode. `effort` multiplies the climbs.
    """
    size = draws.shape[1]
    one_mode = draws[: int(share * len(draws))]
    own = fit_normal(density, spread_out(one_mode, min(len(one_mode), 3 * max(size, 16), 192)))
    if own is None:
        return []
    tops = _candidates(density, own, draws, prior, effort, rng)
    if len(tops) == 1 and not even_one:
        return []
    noise = rng.normal(size=(max(32, 2 * min(size, 48), 2 * density.leading), size))
    noise = np.vstack([noise, -noise])  # antithetic, so that the points' mean is the peak
    peaks: list[NormalFit] = []

    def known(x: np.ndarray) -> bool:
        return any(peak.is_at(x) for peak in peaks)

    for top in tops:
        peak = None if known(top) else _fitted_peak(density, top, own.metric, noise)
        if peak and not known(peak.metric.centre):
            peaks.append(peak)
    return [] if len(peaks) == 1 and peaks[0].is_at(tops[0]) and not even_one else peaks
