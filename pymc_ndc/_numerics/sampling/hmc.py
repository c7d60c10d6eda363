"""Hamiltonian Monte Carlo on many chains in lockstep, from starts that are already near the target.

It draws from the densities that a test derives from the user's model. NUTS would need each of
them compiled, since it evaluates one point at a time; here one batch moves every chain.
"""

import logging
from typing import NamedTuple

import numpy as np
from scipy import special

from .. import budget
from ..density import FEW, NO_SUPPORT, Density, Unreliable, rows
from ..metric import Metric, moderate
from .chains import Checks, nested_rhat, normal_scores

logger = logging.getLogger("pymc_ndc")

# Trajectories between fits of the metric. With many chains, a few give it enough points.
WINDOW = 10
# A warm-up that has not settled by then is ended, and the checks judge the draws.
MAX_WINDOWS = 40
# A dense metric takes three points for each coordinate, so these are enough for 128.
METRIC_POINTS = 384
# Bounds a trajectory's cost. Chains that need longer ones fail R-hat, and are thinned.
MAX_LEAPFROGS = 64
# For 16 superchains that is an effective sample of about 300.
MAX_RHAT = 1.025
# A divergent trajectory is rejected, so a few do no harm. More are a sign of a region not reached.
MAX_DIVERGENT, MAX_DIVERGENCES = 0.005, 200
# At this rate, all the draws that a test may take stay near that count.
RARELY_DIVERGENT = 5e-4
# A trajectory has diverged if its energy rose by more than this, as in PyMC's NUTS.
MAX_ENERGY_ERROR = 1000
# One that ends at zero density left the support, and did not diverge, if its kinetic energy rose by
# less than this plus the number of coordinates. A stable one stays well below that.
MAX_KINETIC_RISE = 50
# A chain is restarted if its log density is this much, and so many interquartile ranges, below the
# median. No chain that is in the posterior's bulk comes near that.
STRAGGLER_DEPTH, STRAGGLER_RANGES = 25, 6
# Differential-evolution moves after each trajectory, once the chains have failed R-hat. Each costs
# one gradient, where a trajectory costs many.
JUMPS = 6
# Each attempt doubles the thinning or shortens the steps, so the last can cost 32 times the first.
MAX_ATTEMPTS = 6
# The interpreter's fixed cost for one gradient of all chains, in array elements.
CALL_OVERHEAD = 4e5
# Chains that mix are failed this seldom for any one of their other coordinates.
FALSE_ALARM = 1e-3
# A quarter of a period of the standard normal, after which a draw is independent of its start.
PATH_LENGTH = 1.6


class Chains(NamedTuple):
    """The state of all chains: where they are, and how the sampler is tuned."""

    density: Density
    x: np.ndarray
    log: np.ndarray
    gradient: np.ndarray
    metric: Metric
    step: float
    length: float = PATH_LENGTH
    target_accept: float = 0.85
    thinning: int = 1
    checks: Checks = Checks()  # of the latest run
    divergences: int = 0  # in all the runs that were kept

    @property
    def leapfrogs(self) -> float:
        """The leapfrog steps that one kept draw takes, on average."""
        return float(np.clip(self.length / self.step, 1, MAX_LEAPFROGS)) * self.thinning

    def moved(self, which: np.ndarray, x: np.ndarray, log: np.ndarray, g: np.ndarray) -> Chains:
        """With the chains `which` at the points `x`, of log density `log` and gradient `g`."""
        return self._replace(
            x=np.where(which[:, None], x, self.x),
            log=np.where(which, log, self.log),
            gradient=np.where(which[:, None], g, self.gradient),
        )


def _superchains(chains: int) -> int:
    """How many groups of chains share a start, for nested R-hat."""
    return max(8, chains // 4)


def init(density: Density, starts: np.ndarray, rng: np.random.Generator) -> Chains:
    """Warmed-up chains, from rows near the density's mass."""
    log, gradient = density.with_gradient(starts)
    usable = np.flatnonzero(np.isfinite(log) & moderate(starts, gradient))
    if not len(usable):
        raise Unreliable(NO_SUPPORT)
    metric = Metric.fit(starts[usable], gradient[usable], density.leading)
    # On a cheap density a call's overhead dominates, and more chains cost little.
    count = 64 if density.cost < 10_000 else 32 if density.cost < 100_000 else 16
    groups = _superchains(count)
    chosen = np.resize(rng.permutation(usable), groups).repeat(count // groups)
    # A leapfrog's step has to shrink as the fourth root of the dimension.
    step = 0.8 / starts.shape[1] ** 0.25
    chains = Chains(density, starts[chosen], log[chosen], gradient[chosen], metric, step)
    return _warmed_up(chains, starts[usable], gradient[usable], rng)


@np.errstate(all="ignore")
def _trajectory(chains: Chains, rng: np.random.Generator) -> tuple[Chains, tuple]:
    """One leapfrog trajectory of jittered length, and its Metropolis step.

    It also gives each chain's acceptance, whether it diverged, and whether it left the support.
    """
    metric, count = chains.metric, len(chains.x)
    leapfrogs = int(np.clip(chains.length * rng.uniform(0.6, 1.4) / chains.step + 0.5, 1, None))
    # The occasional short step lets a chain in and out of the narrow end of a funnel.
    shrink = np.where(rng.uniform(size=count) < 0.1, 0.2, rng.uniform(0.75, 1.25, count))
    step, start = (chains.step * shrink)[:, None], rng.standard_normal(chains.x.shape)
    x, gradient = chains.x, chains.gradient
    momentum = start - 0.5 * step * metric.white_gradient(gradient)
    for _ in range(min(leapfrogs, MAX_LEAPFROGS)):
        momentum = momentum + step * metric.white_gradient(gradient)
        x = x + metric.stretch(step * momentum)
        log, gradient = chains.density.with_gradient(x)
    momentum = momentum + 0.5 * step * metric.white_gradient(gradient)
    kinetic_rise = 0.5 * ((momentum**2).sum(axis=1) - (start**2).sum(axis=1))
    gain = log - chains.log - kinetic_rise
    outside = np.isneginf(log) & (kinetic_rise < MAX_KINETIC_RISE + x.shape[1])
    chance = np.where(np.isnan(gain), 0, np.exp(np.minimum(gain, 0)))
    info = (chance, ~(gain > -MAX_ENERGY_ERROR) & ~outside, outside)
    return chains.moved(rng.uniform(size=count) < chance, x, log, gradient), info


def _jump(chains: Chains, rng: np.random.Generator) -> Chains:
    """A differential-evolution move: by the difference of two other chains, to change modes.

    Most move in one leading coordinate alone, and so cross a plateau that is wide only in that.
    """
    count, size = chains.x.shape
    movers, others = np.split(rng.permutation(count), 2)
    x = chains.x.copy()
    axes = rng.integers(min(size, chains.density.watched), size=(len(movers), 1))
    moving = (axes == np.arange(size)) | (rng.uniform(size=axes.shape) < 0.25)
    x[movers] += moving * (x[others] - x[rng.permutation(others)])
    log, gradient = chains.density.with_gradient(x)
    accepted = -rng.exponential(size=count) < log - chains.log
    return chains.moved(accepted & moderate(x, gradient), x, log, gradient)


def _window(chains: Chains, rng: np.random.Generator) -> tuple[Chains, np.ndarray, np.ndarray]:
    """Adapt the step and the path length. Also gives the points visited, and their gradients."""
    visited, exits = [], []
    for _ in range(WINDOW):
        chains, (chance, _, outside) = _trajectory(chains, rng)
        rate = chance[~outside].mean() if not outside.all() else 0.0
        factor = np.exp(1.5 * (rate - chains.target_accept)) if rate > 0.1 else 0.2
        chains = chains._replace(step=min(chains.step * factor, 1.2))
        visited.append((chains.x, chains.gradient))
        exits.append(outside.mean())
    x, gradient = (np.stack(column, axis=1) for column in zip(*visited))
    watched, length = x[..., : chains.density.watched], chains.length
    jumps = (np.diff(watched, axis=1) ** 2).mean(axis=(0, 1))
    # Shorten paths that often leave the support, and lengthen those that move a coordinate little.
    if np.mean(exits) > 0.3:
        length /= 1.5
    elif np.any(jumps < 0.7 * watched.var(axis=(0, 1))):
        length = min(1.5 * length, MAX_LEAPFROGS * chains.step, 30)
    return chains._replace(length=max(length, 0.3)), rows(x[:, 2:]), rows(gradient[:, 2:])


def _without_stragglers(chains: Chains, rng: np.random.Generator) -> Chains:
    """A chain that is stuck far below the rest restarts from one of the better half."""
    low, middle, high = np.quantile(chains.log, [0.25, 0.5, 0.75])
    lost = chains.log < middle - STRAGGLER_DEPTH - STRAGGLER_RANGES * (high - low)
    source = rng.choice(np.flatnonzero(chains.log >= middle), len(lost))
    return chains.moved(lost, chains.x[source], chains.log[source], chains.gradient[source])


def _warmed_up(
    chains: Chains, points: np.ndarray, slopes: np.ndarray, rng: np.random.Generator
) -> Chains:
    """Adapt until nothing drifts. `points` are earlier ones, and `slopes` their gradients."""
    settled_windows = 0
    for _ in range(MAX_WINDOWS):
        before = chains
        chains, x, gradient = _window(chains, rng)
        chains = _without_stragglers(chains, rng)
        drift = chains.log - before.log
        settled = abs(drift.mean()) < 3 * drift.std() / np.sqrt(len(drift)) + 1e-9
        # One window of a few chains is too little to fit a metric of many coordinates.
        reused = max(0, METRIC_POINTS - len(x)) if settled else 0
        points, slopes = np.vstack([x, points[:reused]]), np.vstack([gradient, slopes[:reused]])
        chains = chains._replace(metric=Metric.fit(points, slopes, chains.density.leading))
        # A path length that was tuned under a very different metric no longer applies.
        if abs(before.metric.log_det - chains.metric.log_det) > 0.3 * x.shape[1] + 0.2:
            settled, chains = False, chains._replace(length=PATH_LENGTH)
        settled_windows = settled_windows + 1 if settled else 0
        if settled_windows >= (2 if chains.length < 3 else 4):
            break
    return chains


def _rhat(x: np.ndarray, log: np.ndarray, k: int) -> float:
    """The largest nested R-hat of the first `k` coordinates and the log density.

    The other coordinates count only if chance cannot explain their largest, by a Bonferroni bound.
    """
    groups = _superchains(len(x))
    # A flat density has no ranks.
    watched = np.dstack([x[..., :k], log]) if np.ptp(log) else x[..., :k]
    mixing = nested_rhat(normal_scores(watched), groups).max()
    if x.shape[2] > k:
        rest = nested_rhat(x[..., k:], groups)
        by_chance = special.chdtri(groups - 1, FALSE_ALARM / len(rest)) / (groups - 1)
        if rest.max() ** 2 - 1 > by_chance * (MAX_RHAT**2 - 1):
            mixing = max(mixing, rest.max())
    return float(mixing)


def _run(chains: Chains, length: int, rng: np.random.Generator) -> tuple[Chains, np.ndarray]:
    """`length` draws of each chain, with no adaptation. The chains' `checks` are of these."""
    (count, size), divergences = chains.x.shape, 0
    x, log = np.empty((count, length, size)), np.empty((count, length))
    for i in range(length):
        for _ in range(chains.thinning):
            chains, (_, diverged, _) = _trajectory(chains, rng)
            divergences += int(diverged.sum())
            for _ in range(JUMPS * (chains.thinning > 1)):
                chains = _jump(chains, rng)
        x[:, i], log[:, i] = chains.x, chains.log
    checks = Checks(_rhat(x, log, chains.density.watched), divergences, log.size)
    return chains._replace(checks=checks), x


def _with_shorter_steps(chains: Chains, rng: np.random.Generator) -> Chains:
    """Warmed up again, for a third of the rate of rejection."""
    chains = chains._replace(target_accept=1 - (1 - chains.target_accept) / 3)
    return _warmed_up(chains, chains.x, chains.gradient, rng)


def _failed(chains: Chains, failure: str) -> Chains:
    return chains._replace(checks=chains.checks._replace(failure=failure))


def sketch(chains: Chains, rng: np.random.Generator) -> tuple[Chains, np.ndarray]:
    """A few rows, which are not checked."""
    moved, x = _run(chains, max(4, FEW // len(chains.x)), rng)
    return moved._replace(checks=chains.checks), rows(x)


def draw(chains: Chains, count: int, rng: np.random.Generator) -> tuple[Chains, np.ndarray]:
    """About `count` draws, as (chain, draw, coordinate). The chains' `checks` are of these."""
    length = max(32, -(-count // len(chains.x)))
    if chains.checks.divergences > RARELY_DIVERGENT * chains.checks.draws:
        chains = _with_shorter_steps(chains, rng)
    for _ in range(MAX_ATTEMPTS):
        chains, x = _run(chains, length, rng)
        checks, total = chains.checks, chains.divergences + chains.checks.divergences
        logger.debug("%s at %.1f gradients a draw.", checks, chains.leapfrogs)
        allowed = MAX_DIVERGENT if total <= MAX_DIVERGENCES else RARELY_DIVERGENT
        if checks.divergences > allowed * checks.draws * chains.thinning:
            chains = _failed(
                _with_shorter_steps(chains, rng),
                f"{checks.divergences} of the sampler's trajectories diverged. Use firmer priors, "
                "with lighter tails.",
            )
        elif checks.rhat > MAX_RHAT:
            chains = _failed(
                chains._replace(thinning=2 * chains.thinning),
                f"the chains do not agree (R-hat {checks.rhat:.2f}): the posterior has separate "
                "modes or is barely identified. Remove the symmetry, or use firmer priors.",
            )
        else:
            return chains._replace(divergences=total), x
        # Better to say what failed than to run out of budget in another attempt.
        each = 2 * len(x) * chains.density.cost + CALL_OVERHEAD
        if chains.leapfrogs * length * each > budget.left():
            break
    return chains, x
