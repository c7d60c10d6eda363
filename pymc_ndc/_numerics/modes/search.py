"""Make sure that a posterior's draws come from all of its modes, in the right proportions."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import distance

from ..density import FEW, Density, Unreliable, spread_out, thinned
from ..sampling.fold import Fold
from ..sampling.posterior import Posterior
from .peaks import NormalFit, find_peaks, fit_normal, non_negligible

# A folded density evaluates the model once for each mode, and its weights cost their square.
MAX_MODES = 12
# Each peak that proves to be no new mode costs a run of chains. They are tried largest first.
MAX_SPURIOUS = 6
# A peak this many times narrower than a mode, in any coordinate, is too fine for that mode's steps.
NARROW = 10
# Depths in log density. Chains hardly ever cross the first (e⁻¹⁰), and often cross the second.
VALLEY, SHALLOW_VALLEY = 10, 3
# A point is like a mode's draws up to this far beyond them, in standard deviations or log density.
MARGIN = 1
# Shares of one sample that lie among another's draws. Short chains on one long-tailed mode overlap
# only in part, and separate modes not at all, so the first is enough to be the same mode. The
# second lets draws stand for a mode. The third, the strictest, lets modes replace the draws.
SOME, MAJORITY, NEARLY_ALL = 0.1, 0.75, 0.9
# With so few coordinates, proposals from the prior land in modes that the search did not list.
DENSELY_SAMPLED = 3
# With several modes, the search goes on until so many rounds in a row find no other.
QUIET_ROUNDS = 3
# Those rounds have this many times the climbs. A narrow mode beside a wide one has a small basin.
EFFORT = 8
TOO_MANY = (
    f"the posterior has more than {MAX_MODES} separate modes. Remove the symmetry "
    "(order the components, fix the signs), or use firmer priors."
)


def _covers(mode: NormalFit, other: NormalFit, points: np.ndarray, density: Density) -> np.ndarray:
    """Whether each of these points of `other` is among the mode's draws."""
    own, w, k = mode.metric.whiten(mode.points), mode.metric.whiten(points), density.watched
    among, to = (distance.cdist(x[:, :k], own[:, :k]) for x in (own, w))
    # No further from a draw than the most isolated draw is from its nearest neighbour.
    near = to.min(axis=1) < np.where(among > 0, among, np.inf).min(axis=1).max()
    within = np.abs(w).max(axis=1) < np.abs(own).max() + MARGIN
    # A spike can stand in the midst of draws that never entered it.
    higher = other.logs.mean() > mode.logs.max() + MARGIN
    narrower = np.any(other.metric.scale < mode.metric.scale / NARROW)
    return np.asarray(near & within & ~(higher | narrower))


def _has_draws(modes: list[NormalFit], other: NormalFit, density: Density, share: float) -> bool:
    """Whether more than this share of the points of `other` are among the modes' draws."""
    covered = [_covers(mode, other, other.points, density) for mode in modes]
    return bool(covered and np.any(covered, axis=0).mean() > share)


def _is_funnel(mode: NormalFit, other: NormalFit, density: Density) -> bool:
    """Whether `other` is only the narrow end of the mode's funnel.

    Unlike a spike's, its narrow coordinates have ordinary values, with room to move, once the rest
    are at the mode's draws.
    """
    narrow = other.metric.scale < mode.metric.scale / NARROW
    if not narrow.any():
        return False
    moved = np.where(narrow, other.metric.centre, mode.points)
    here, beside = (density.log(moved + k * narrow * mode.metric.scale / NARROW) for k in (0, 1))
    ordinary = np.median(here) > np.median(mode.logs) - SHALLOW_VALLEY
    return bool(ordinary and np.median(here - beside) < MARGIN)


def _valley(density: Density, one: NormalFit, other: NormalFit) -> float:
    """How far the line between two peaks falls below the lower of them."""
    log = density.log(np.linspace(one.metric.centre, other.metric.centre, 24))
    return float(min(log[0], log[-1]) - log.min())


def _by_mass(peaks: Sequence[NormalFit]) -> list[NormalFit]:
    return sorted(peaks, key=lambda peak: -peak.log_mass)


def separate(peaks: Sequence[NormalFit], density: Density) -> list[NormalFit]:
    """The largest of each group of peaks that a chain could easily pass between."""
    kept: list[NormalFit] = []
    for peak in _by_mass(peaks):
        if all(_valley(density, peak, other) > SHALLOW_VALLEY for other in kept):
            kept.append(peak)
    return kept


def with_every_peak(
    density: Density, origins: Sequence[np.ndarray], prior: np.ndarray, rng: np.random.Generator
) -> list[NormalFit]:
    """The peaks that matter, searched for from each set of points and then from one another."""
    peaks: list[NormalFit] = []
    waiting, quiet, dense = list(origins), 0, prior.shape[1] <= DENSELY_SAMPLED
    while waiting:
        before = len(separate(peaks, density))
        for peak in find_peaks(density, waiting.pop(), prior, rng, even_one=True):
            if not any(known.is_at(peak.metric.centre) for known in peaks):
                peaks.append(peak)
        peaks = _by_mass(non_negligible(peaks))[: 3 * MAX_MODES]
        modes = separate(peaks, density)
        if len(modes) > MAX_MODES and not dense:
            raise Unreliable(TOO_MANY)
        quiet = 0 if len(modes) > before else quiet + 1
        if not waiting and 1 < len(modes) <= MAX_MODES and quiet < QUIET_ROUNDS:
            waiting.append(modes[int(rng.integers(len(modes)))].points)
    return peaks


def _any_apart(peaks: list[NormalFit], density: Density) -> bool:
    """Whether a deep valley lies on the line from the largest peak to another."""
    first, *others = _by_mass(peaks)
    return any(_valley(density, first, other) > VALLEY for other in others)


def _new_modes(
    density: Density, peaks: list[NormalFit], modes: list[NormalFit], rng: np.random.Generator
) -> list[NormalFit]:
    """Sample from each peak that no known mode accounts for, and see whether the chains stay."""
    every, spurious = list(modes), 0
    for peak in _by_mass(non_negligible(peaks, modes)):
        # A chain or two may stray over a deep valley, and must not make the two sides one mode.
        near = [m for m in every if _valley(density, m, peak) < VALLEY]
        covered = any(_covers(m, peak, peak.metric.centre[None], density)[0] for m in near)
        if covered or any(_is_funnel(m, peak, density) for m in every):
            continue
        mode = fit_normal(density, Posterior.of(density, peak.points[None]).sketched(rng)[1])
        funnel = mode and any(_is_funnel(known, mode, density) for known in every)
        near = [m for m in every if mode and _valley(density, m, mode) < VALLEY]
        if mode and not funnel and not _has_draws(near, mode, density, SOME):
            every.append(mode)
        elif (spurious := spurious + 1) == MAX_SPURIOUS:
            break
        if len(every) > MAX_MODES:
            raise Unreliable(TOO_MANY)
    return every[len(modes) :]


def with_every_mode(
    posterior: Posterior,
    prior: np.ndarray,
    rng: np.random.Generator,
    *,
    draws: np.ndarray | None = None,
    hints: Sequence[np.ndarray] = (),
) -> Posterior:
    """The same posterior if its draws miss nothing, and otherwise one that is sampled anew.

    `prior` has draws of the prior. `draws` stand for the posterior, if it has none of its own. Each
    of the `hints` is a set of points near which a mode is suspected.
    """
    # A stream of its own, so that the search's path does not move the estimate.
    density, [rng] = posterior.density, rng.spawn(1)
    trusted = not posterior.checks.failure and (draws is not None or len(posterior.draws) > 0)
    points = posterior.starts if draws is None else draws
    if not points.shape[1]:
        return posterior
    # Draws that failed the checks may be of chains in different modes, so only the first quarter,
    # which is one chain of the usual four, is taken to be from one.
    share = 1 if trusted else 0.25
    peaks = find_peaks(density, points, prior, rng, share=share, even_one=bool(hints))
    for hint in hints:
        peaks += find_peaks(density, hint, prior, rng, even_one=True)
    if not peaks and not trusted:
        posterior, visited = posterior.sketched(rng)
        peaks = find_peaks(density, visited, prior, rng)
    if not peaks:
        return posterior
    own = [fit] if trusted and (fit := fit_normal(density, points)) else []
    # Draws that span separate modes would fold badly, so each mode is then sampled by itself.
    modes = [] if _any_apart(non_negligible(peaks), density) else list(own)
    modes += _new_modes(density, peaks, modes, rng)
    modes += [fit for fit in own if not _has_draws(modes, fit, density, NEARLY_ALL)]
    quiet = 0
    while len(counted := non_negligible(modes)) > 1 and quiet < QUIET_ROUNDS:
        around = counted[int(rng.integers(len(counted)))].points
        peaks = find_peaks(density, around, prior, rng, effort=EFFORT)
        new = _new_modes(density, peaks, modes, rng)
        modes, quiet = modes + new, 0 if new else quiet + 1
    if len(counted) < 2 and all(_has_draws(own, mode, density, MAJORITY) for mode in counted):
        return posterior
    starts = thinned(np.stack([spread_out(mode.points, FEW) for mode in counted]), FEW)
    fold = Fold([mode.metric for mode in counted] if len(counted) > 1 else ())
    return Posterior(density, starts, fold=fold)


def with_region(posterior: Posterior, draws: np.ndarray, points: np.ndarray) -> Posterior:
    """The posterior of the rows `draws`, with the region of `points` folded in.

    No chain then has to travel there.
    """
    density = posterior.density
    own, region = fit_normal(density, draws), fit_normal(density, points)
    if own is None or region is None:
        return posterior
    fold = Fold([*(posterior.fold.modes or [own.metric]), region.metric])
    return Posterior(density, spread_out(draws, FEW), fold=fold)
