"""The integral of each slice, by importance sampling from standard points mapped onto it.

The points are independent draws of a normal, or else a trace of the whole density. A trace has the
shape that the slices share, however many coordinates they have, and gives each integral over its
own. That is formula (14) with a linear transport.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from ..density import LOG_2PI, Batched, Density, Estimate, rows, thinned
from ..importance.proposals import Proposals, log_student
from ..metric import Metric
from ..ratio.bridge import bridge
from ..ratio.bridged import MIN_OVERLAP
from ..sampling.chains import MAX_K, pareto_k, shuffled_resample, variance_of_sum
from .normals import Frame, Slices, fitted, frame, given_held

# One point in eight is from a Student-t with this scale and so many degrees of freedom, which
# bounds the weights in any tail that is lighter.
WIDE_SHARE, WIDE_SCALE, WIDE_DEGREES = 1 / 8, 1.25, 4
# Points for each slice. Each round starts afresh, so that stopping cannot bias it much.
COUNTS = 2 ** np.arange(5, 17)
# An error is stated from so many points, unless the goal is at least `ROUGH`. Fewer miss the
# largest weights, and look more precise than they are, so their error is stated as that at least.
MIN_COUNT, ROUGH = 512, 0.05
# While there is work to spare, rounds aim at this share of the goal, as one test by itself reaches.
AIM = 0.1
# Array elements for one slice. Past this, chains would be the better way.
MAX_WORK = 3e8
# Squared distances between successive normals at which their fit ends: rough, and otherwise.
TOLERANCES = 1.0, 0.01
# Numbers in one array of points: 8 MB.
MAX_ELEMENTS = 2**20
# Weighted points for each equally weighted draw, so that few draws are repeats.
CANDIDATES = 4


def _log_normal(squares: np.ndarray, size: int) -> np.ndarray:
    return -(squares + size * LOG_2PI) / 2


class Points(NamedTuple):
    """Whitened points for each slice, their log density, and weights with a known mean of 1."""

    u: np.ndarray
    logs: np.ndarray
    control: np.ndarray


class Independent:
    """Antithetic pairs of a standard normal, with a few from a wider density."""

    most = np.inf
    # The least share of the points that must be effective: for a rough value, and otherwise.
    efficiencies = 0.3, 0.6

    def frame(self, slices: Slices, rng: np.random.Generator) -> Frame:
        u = frame(slices.free.shape[1], rng)
        return lambda which: (u, -u)

    def draw(self, slices: Slices, count: int, rng: np.random.Generator) -> Points:
        (many, size), wide = slices.free.shape, int(WIDE_SHARE * count / 2)
        u = rng.standard_normal((many, count // 2, size))
        mixing = rng.chisquare(WIDE_DEGREES, (many, wide, 1)) / WIDE_DEGREES
        u[:, :wide] *= WIDE_SCALE / np.sqrt(mixing)
        squares = np.vecdot(u, u)
        normal = _log_normal(squares, size)
        student = log_student(squares / WIDE_SCALE**2, WIDE_DEGREES, size)
        student += np.log(WIDE_SHARE) - size * np.log(WIDE_SCALE)
        logs = np.logaddexp(normal + np.log1p(-WIDE_SHARE), student)
        return Points(np.hstack([u, -u]), np.tile(logs, 2), np.tile(np.exp(normal - logs), 2))

    def variances(self, effects: np.ndarray) -> np.ndarray:
        pairs = np.add(*np.split(effects, 2, axis=1))
        return np.asarray(pairs.shape[1] * pairs.var(axis=1, ddof=1))


@dataclass(frozen=True)
class Trace:
    """Chains of a whole density. They have its first coordinates, and `rest` are the others."""

    density: Density
    chains: np.ndarray
    rest: np.ndarray
    centre: np.ndarray
    root: np.ndarray
    # How the log spread of a held coordinate changes with the others, if that is known.
    slope: np.ndarray
    # A trace has no wide part, so its weights must be even enough to leave no tail unseen.
    efficiencies = 0.7, 0.9

    @classmethod
    def of(cls, density: Density, chains: np.ndarray, rest: np.ndarray) -> Trace:
        size = chains.shape[2]
        x = thinned(chains, max(256, 6 * size))
        gradient = density.with_gradient(np.c_[x, np.tile(rest, (len(x), 1))])[1]
        metric = Metric.fit(x, gradient[:, :size], size)
        root = metric.scale[:, None] * metric.root
        return cls(density, chains, rest, rows(chains).mean(axis=0), root, np.zeros(size))

    @property
    def most(self) -> int:
        return self.chains.shape[0] * self.chains.shape[1]

    @cached_property
    def precision(self) -> np.ndarray:
        inverse = np.linalg.inv(self.root)
        return np.asarray(inverse.T @ inverse)

    def whole(self, x: np.ndarray) -> np.ndarray:
        return np.c_[x, np.tile(self.rest, (len(x), 1))]

    def normals(self, slices: Slices) -> Proposals:
        return given_held(self.centre[None], self.precision[None], slices)

    @cached_property
    def _pulls(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At each draw: the normal's negative gradient and squared distance; the log density."""
        offsets = rows(self.chains) - self.centre
        pulls = offsets @ self.precision
        logs = self.density.log(self.whole(rows(self.chains))) + np.linalg.slogdet(self.root)[1]
        return pulls, np.vecdot(pulls, offsets), logs

    def frame(self, slices: Slices, rng: np.random.Generator) -> Frame:
        """The density's own gradients, so that a slice is fitted only where it differs."""
        offsets, roots = frame(len(self.centre), rng) @ self.root.T, self.normals(slices).root
        pulls = offsets @ self.precision
        gradient = self.density.with_gradient(self.whole(self.centre + offsets))[1]

        def of(which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            some = slices.take(which)
            return some.own(pulls) @ roots[which], some.own(gradient) @ roots[which]

        return of

    def draw(self, slices: Slices, count: int, rng: np.random.Generator) -> Points:
        """Each draw's residual given the held coordinates, whitened."""
        (pulls, squares, logs), stride = self._pulls, max(1, self.most // count)
        stride = min(stride, max(1, self.chains.shape[1] // 8))
        picked = np.arange(self.most).reshape(self.chains.shape[:2])[:, ::stride].ravel()
        root, held = self.normals(slices).root, len(self.centre) - slices.free.shape[1]
        u = slices.own(pulls[picked]) @ root
        # A slice has no density of the held coordinates, so it is lent a normal one.
        log_spread = np.vecdot(slices.own(self.slope[None]) @ root, u)
        distances = (squares[picked] - np.vecdot(u, u)) * np.exp(-2 * log_spread)
        logs = logs[picked] - _log_normal(distances, held) + held * log_spread
        return Points(u, logs, np.ones(logs.shape))

    def log_integral(self, rng: np.random.Generator) -> Estimate | None:
        """Of the density, by a bridge to the normal. None if the two have too little in common."""
        (_, squares, logs), u = self._pulls, rng.standard_normal(self.chains.shape)
        drawn = self.density.log(self.whole(self.centre + rows(u) @ self.root.T))
        drawn += np.linalg.slogdet(self.root)[1] - _log_normal(np.vecdot(u, u), u.shape[2]).ravel()
        own = logs - _log_normal(squares, u.shape[2])
        link = bridge([own.reshape(u.shape[:2])], [drawn.reshape(u.shape[:2])])
        return link.estimate() if link.overlap > MIN_OVERLAP else None

    def variances(self, effects: np.ndarray) -> np.ndarray:
        return np.array([variance_of_sum(x.reshape(len(self.chains), -1)) for x in effects])


Source = Independent | Trace


class Integrals(NamedTuple):
    """Arrays by factor and slice. The error is infinite where the weights failed their checks."""

    logs: np.ndarray
    errors: np.ndarray
    means: np.ndarray  # of some functions, under the first factor; by slice alone
    draws: np.ndarray  # whole points, likewise, in random order


@dataclass(frozen=True)
class Sampler:
    """Slices with their proposals. Only those that are `settled` can be weighed."""

    slices: Slices
    normals: Proposals
    settled: np.ndarray
    source: Source

    @classmethod
    def fit(
        cls, slices: Slices, start: Proposals, source: Source, goal: float, rng: np.random.Generator
    ) -> Sampler:
        normals, settled = fitted(
            slices, start, source.frame(slices, rng), TOLERANCES[goal < ROUGH]
        )
        return cls(slices, normals, settled, source)

    def pieces(self, which: np.ndarray, count: int) -> list[np.ndarray]:
        size = len(which) * count * self.slices.bases.shape[1]
        return np.array_split(which, min(len(which), 1 + size // MAX_ELEMENTS) or 1)

    def sample(
        self, which: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Whole points, their log weights, and the control."""
        slices, normals = self.slices.take(which), self.normals.take(which)
        u, logs, control = self.source.draw(slices, count, rng)
        z = slices.whole(normals.colour(u))
        logs = slices.density.log(rows(z)).reshape(logs.shape) + normals.log_det[:, None] - logs
        return z, logs, control

    def draws(
        self, which: np.ndarray, count: int, factor: Batched | None, rng: np.random.Generator
    ) -> np.ndarray:
        """Equally weighted whole points of each slice times a factor, from eight times as many."""
        z, logs, _ = self.sample(which, 16 * -(-count // 2), rng)
        logs += factor(rows(z)).reshape(logs.shape) if factor else 0
        # The Gumbel trick draws without replacement, so that no two points are the same.
        picked = np.argsort(-logs - rng.gumbel(size=logs.shape), axis=1)[:, :count]
        return np.take_along_axis(z, picked[..., None], axis=1)

    @np.errstate(all="ignore")
    def _round(
        self,
        which: np.ndarray,
        count: int,
        factors: Sequence[Batched | None],
        function: Callable | None,
        draws: int,
        rough: bool,
        rng: np.random.Generator,
    ) -> Integrals:
        z, logs, control = self.sample(which, count, rng)
        expected, found, means = control / control.sum(axis=1, keepdims=True), [], None
        picked = np.zeros((len(z), draws), int)
        # A density that is zero in the bulk has an edge, and a slice may have mass beyond it.
        smooth = (np.isfinite(logs) | (control < 1 / 2)).all(axis=1)
        for factor in factors:
            own = logs + factor(rows(z)).reshape(logs.shape) if factor else logs
            shares = special.softmax(own, axis=1)
            even = (
                1 / np.vecdot(shares, shares) / own.shape[1] > self.source.efficiencies[not rough]
            )
            even &= smooth
            if not rough:
                even[even] = [pareto_k(x) < MAX_K for x in own[even]]
            errors = np.sqrt(self.source.variances(np.nan_to_num(shares - expected)))
            top = own.max(axis=1)
            log = top - np.log(shares.max(axis=1) * control.sum(axis=1))
            found.append((log, np.where(even, errors, np.inf)))
            if means is None:
                values = function(rows(z)) if function else np.empty((logs.size, 0))
                means = (shares[:, None] @ values.reshape(*logs.shape, values.shape[1]))[:, 0]
                for i in np.flatnonzero(even) if draws else ():
                    picked[i] = shuffled_resample(own[i], draws, rng)
        values, errors = np.swapaxes(found, 0, 1)
        return Integrals(
            values, errors, np.asarray(means), np.take_along_axis(z, picked[..., None], 1)
        )

    def integrals(
        self,
        goal: float,
        spare: float,
        rng: np.random.Generator,
        factors: Sequence[Batched | None] = (None,),
        function: Callable | None = None,
        draws: int = 0,
    ) -> Integrals:
        """Of each slice times each of some log `factors`, to an error below the goal.

        Each may take `spare` array elements to do better than that.
        """
        many, cost = len(self.settled), self.slices.density.cost
        width = function(self.slices.bases[:1]).shape[1] if function else 0
        logs, errors = np.full((2, len(factors), many), np.inf)
        means, rough = np.full((many, width), np.nan), goal >= ROUGH
        most = min(COUNTS[-1], 2 * self.source.most, MAX_WORK / cost)
        least = max(COUNTS[0] if rough else MIN_COUNT, CANDIDATES * draws)
        wanted = np.where(self.settled, least, np.inf)
        points = np.zeros((many, draws, self.slices.bases.shape[1]))
        for count in COUNTS[(most >= COUNTS) | (COUNTS <= MIN_COUNT)].tolist():
            last = 2 * count > most and count >= MIN_COUNT
            if not len(due := np.flatnonzero(np.isfinite(wanted) & (last | (wanted <= count)))):
                continue
            for some in self.pieces(due, count):
                found = self._round(some, count, factors, function, draws, rough, rng)
                logs[:, some], errors[:, some], means[some], points[some] = found
            error = errors[:, due].max(axis=0)
            needed, aimed = (count * (error / x) ** 2 for x in (0.9 * goal, AIM * goal))
            needed = np.maximum(needed, np.minimum(aimed, spare / cost / 2))
            # A few points may be uneven by chance, and get a second try.
            needed[np.isinf(error) & (count < MIN_COUNT)] = MIN_COUNT
            wanted[due] = np.where(needed > count, needed, np.inf)
            wanted[due[(error > goal) & (needed > 2 * most)]] = np.inf
            errors[:, due] = np.maximum(errors[:, due], ROUGH * (count < MIN_COUNT))
        return Integrals(logs, np.where(errors <= goal, errors, np.inf), means, points)
