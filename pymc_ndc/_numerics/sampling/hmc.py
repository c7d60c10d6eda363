"""Hamiltonian Monte Carlo on many chains in lockstep, from starts that are already near the target.

It draws from the densities that a test derives from the user's model. NUTS would need each of
them compiled, since it evaluates one point at a time; here one batch moves every chain.
"""

import logging
from dataclasses import dataclass

import numpy as np
from scipy import special

from .. import budget
from ..density import Density, Unreliable, rows
from ..metric import Metric, moderate
from .chains import nested_rhat, normal_scores

logger = logging.getLogger("pymc_ndc")
WINDOW = 10
MAX_WINDOWS = 40
METRIC_POINTS = 384
MAX_LEAPFROGS = 64
# For 16 superchains that is an effective sample of about 300.
MAX_RHAT = 1.025
# A divergent trajectory is rejected, so a few do no harm. More are a sign of a region not reached.
MAX_DIVERGENT, MAX_DIVERGENCES = 0.005, 200
# At this rate, all the draws that a test may take stay near that count.
RARELY_DIVERGENT = 5e-4
JUMPS = 6
MAX_ATTEMPTS = 6
CALL_OVERHEAD = 4e5  # of one gradient of all chains, in array elements
# Chains that mix are failed this seldom for any one of their other coordinates.
FALSE_ALARM = 1e-3


@dataclass
class Checks:
    rhat: float = 1.0
    divergences: int = 0
    draws: int = 0
    failure: str | None = None  # cause and cure

    def joined(self, other: "Checks") -> "Checks":
        return Checks(
            max(self.rhat, other.rhat),
            self.divergences + other.divergences,
            self.draws + other.draws,
            self.failure or other.failure,
        )


class Ensemble:
    def __init__(self, density: Density, starts: np.ndarray, rng: np.random.Generator) -> None:
        self.density, self.rng = density, rng
        log, gradient = density.with_gradient(starts)
        usable = np.flatnonzero(np.isfinite(log) & moderate(starts, gradient))
        if not len(usable):
            raise Unreliable(
                "the model's density is zero or undefined wherever it was tried. Check that the "
                "hypothesis is possible given the data."
            )
        self.metric = Metric.fit(starts[usable], gradient[usable], density.leading)
        chains = self.chains_for(density)
        self.superchains = max(8, chains // 4)
        chosen = np.resize(rng.permutation(usable), self.superchains)
        chosen = chosen.repeat(chains // self.superchains)
        self.x, self.log, self.gradient = starts[chosen], log[chosen], gradient[chosen]
        self.step, self.length = 0.8 / starts.shape[1] ** 0.25, 1.6
        self.acceptance, self.thinning = 0.85, 1
        self.checks, self._divergences = Checks(), 0
        self._warm_up(starts[usable], gradient[usable])

    @property
    def leapfrogs(self) -> float:
        """For each draw."""
        return float(np.clip(self.length / self.step, 1, MAX_LEAPFROGS)) * self.thinning

    @staticmethod
    def chains_for(density: Density) -> int:
        return 64 if density.cost < 10_000 else 32 if density.cost < 100_000 else 16

    def _accept(self, moved: np.ndarray, x: np.ndarray, log: np.ndarray, g: np.ndarray) -> None:
        self.log = np.where(moved, log, self.log)
        self.x = np.where(moved[:, None], x, self.x)
        self.gradient = np.where(moved[:, None], g, self.gradient)

    @np.errstate(all="ignore")
    def _glide(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One trajectory: each chain's acceptance, and whether it diverged or left the support."""
        rng, metric, chains = self.rng, self.metric, len(self.x)
        leapfrogs = int(np.clip(self.length * rng.uniform(0.6, 1.4) / self.step + 0.5, 1, None))
        # The occasional short step lets a chain in and out of a funnel's neck.
        shrink = np.where(rng.uniform(size=chains) < 0.1, 0.2, rng.uniform(0.75, 1.25, chains))
        step = (self.step * shrink)[:, None]
        start = rng.standard_normal(self.x.shape)
        x, momentum = self.x, start - 0.5 * step * metric.white_gradient(self.gradient)
        gradient = self.gradient
        for _ in range(min(leapfrogs, MAX_LEAPFROGS)):
            momentum = momentum + step * metric.white_gradient(gradient)
            x = x + metric.stretch(step * momentum)
            log, gradient = self.density.with_gradient(x)
        momentum = momentum + 0.5 * step * metric.white_gradient(gradient)
        heating = 0.5 * ((momentum**2).sum(axis=1) - (start**2).sum(axis=1))
        gain = log - self.log - heating
        outside = np.isneginf(log) & (heating < 50 + self.x.shape[1])
        chance = np.where(np.isnan(gain), 0, np.exp(np.minimum(gain, 0)))
        self._accept(rng.uniform(size=chains) < chance, x, log, gradient)
        return chance, ~(gain > -1000) & ~outside, outside

    def _jump(self) -> None:
        """Move by the difference of two other chains, which is how chains change modes.

        Most move in one leading coordinate alone, and so cross a shelf that is wide only in that.
        """
        chains, size = self.x.shape
        order = self.rng.permutation(chains)
        movers, others = order[: chains // 2], order[chains // 2 :]
        x = self.x.copy()
        axes = self.rng.integers(min(size, self.density.watched), size=(len(movers), 1))
        moving = (axes == np.arange(size)) | (self.rng.uniform(size=axes.shape) < 0.25)
        x[movers] += moving * (self.x[others] - self.x[self.rng.permutation(others)])
        log, gradient = self.density.with_gradient(x)
        accepted = -self.rng.exponential(size=chains) < log - self.log
        self._accept(accepted & moderate(x, gradient), x, log, gradient)

    def _window(self) -> tuple[np.ndarray, np.ndarray]:
        visited, exits = [], []
        for _ in range(WINDOW):
            chance, _, outside = self._glide()
            rate = chance[~outside].mean() if not outside.all() else 0.0
            self.step *= np.exp(1.5 * (rate - self.acceptance)) if rate > 0.1 else 0.2
            self.step = min(self.step, 1.2)
            visited.append((self.x, self.gradient))
            exits.append(outside.mean())
        x, gradient = (np.stack(column, axis=1) for column in zip(*visited))
        watched = x[..., : self.density.watched]
        jumps = (np.diff(watched, axis=1) ** 2).mean(axis=(0, 1))
        if np.mean(exits) > 0.3:
            self.length /= 1.5
        elif np.any(jumps < 0.7 * watched.var(axis=(0, 1))):
            self.length = min(1.5 * self.length, MAX_LEAPFROGS * self.step, 30)
        self.length = max(self.length, 0.3)
        return x, gradient

    def _warm_up(self, seen: np.ndarray, slopes: np.ndarray) -> None:
        """`seen` are earlier points, and `slopes` their gradients."""
        calm = 0
        for _ in range(MAX_WINDOWS):
            before = self.log
            x, gradient = (rows(values[:, 2:]) for values in self._window())
            self._rescue_stragglers()
            drift = self.log - before
            settled = abs(drift.mean()) < 3 * drift.std() / np.sqrt(len(drift)) + 1e-9
            # One window of a few chains is too little to fit a metric of many coordinates.
            reused = max(0, METRIC_POINTS - len(x)) if settled else 0
            seen, slopes = np.vstack([x, seen[:reused]]), np.vstack([gradient, slopes[:reused]])
            earlier, self.metric = self.metric, Metric.fit(seen, slopes, self.density.leading)
            if abs(earlier.log_det - self.metric.log_det) > 0.3 * x.shape[1] + 0.2:
                settled, self.length = False, 1.6
            calm = calm + 1 if settled else 0
            if calm >= (2 if self.length < 3 else 4):
                return

    def _rescue_stragglers(self) -> None:
        low, middle, high = np.quantile(self.log, [0.25, 0.5, 0.75])
        lost = self.log < middle - 25 - 6 * (high - low)
        source = self.rng.choice(np.flatnonzero(self.log >= middle), len(lost))
        self._accept(lost, self.x[source], self.log[source], self.gradient[source])

    def _run(self, length: int) -> tuple[np.ndarray, Checks, float]:
        x, log = np.empty((len(self.x), length, self.x.shape[1])), np.empty((len(self.x), length))
        divergences = 0
        for i in range(length):
            for _ in range(self.thinning):
                divergences += int(self._glide()[1].sum())
                # A jump costs one gradient, and a trajectory many.
                for _ in range(JUMPS * (self.thinning > 1)):
                    self._jump()
            x[:, i], log[:, i] = self.x, self.log
        mixing = self._rhat(x, log)
        return x, Checks(mixing, divergences, log.size), divergences / log.size / self.thinning

    def _rhat(self, x: np.ndarray, log: np.ndarray) -> float:
        """The largest of the leading coordinates', or of the rest's if chance cannot explain it."""
        k, df = self.density.watched, self.superchains - 1
        # A flat density has no ranks.
        watched = np.dstack([x[..., :k], log]) if np.ptp(log) else x[..., :k]
        mixing = nested_rhat(normal_scores(watched), self.superchains).max()
        if x.shape[2] > k:
            rest = nested_rhat(x[..., k:], self.superchains)
            by_chance = special.chdtri(df, FALSE_ALARM / len(rest)) / df
            if rest.max() ** 2 - 1 > by_chance * (MAX_RHAT**2 - 1):
                mixing = max(mixing, rest.max())
        return float(mixing)

    def _shorten_steps(self) -> None:
        self.acceptance = 1 - (1 - self.acceptance) / 3
        self._warm_up(self.x, self.gradient)

    def sketch(self) -> np.ndarray:
        return self._run(max(4, 256 // len(self.x)))[0]

    def draw(self, count: int) -> np.ndarray:
        """About `count` draws, as (chain, draw, coordinate). `checks` says how they fared."""
        length = max(32, -(-count // len(self.x)))
        if self.checks.divergences > RARELY_DIVERGENT * self.checks.draws:
            self._shorten_steps()
        for _ in range(MAX_ATTEMPTS):
            x, self.checks, divergent = self._run(length)
            logger.debug("%s at %.1f gradients a draw.", self.checks, self.leapfrogs)
            total = self._divergences + self.checks.divergences
            if divergent > (MAX_DIVERGENT if total <= MAX_DIVERGENCES else RARELY_DIVERGENT):
                self.checks.failure = (
                    f"{self.checks.divergences} of the sampler's trajectories diverged, however "
                    "short their steps. Use firmer priors, with lighter tails."
                )
                self._shorten_steps()
            elif self.checks.rhat > MAX_RHAT:
                self.checks.failure = (
                    f"the chains do not agree (R-hat {self.checks.rhat:.2f}): the posterior has "
                    "separate modes or is barely identified. Remove the symmetry, or use firmer "
                    "priors."
                )
                self.thinning *= 2
            else:
                self._divergences = total
                break
            # Better to say what failed than to run out of budget in another attempt.
            calls = self.leapfrogs * length
            if calls * (2 * len(x) * self.density.cost + CALL_OVERHEAD) > budget.left():
                break
        return x
