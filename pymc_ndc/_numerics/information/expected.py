"""Automatic unit information: the expected information on θ, profiled, per observation.

Expected information is minus the curvature of the log density on data simulated from the model,
which needs no table of families. Only products of it with vectors are formed, so thousands of
group effects cost no dense matrix.
"""

from typing import NamedTuple

import numpy as np

from ..box import Box
from ..density import prefixed
from ..metric import Metric
from .curvature import (
    LONG_STEP,
    MAX_ELEMENTS,
    MAX_T,
    MIN_SCORES,
    SHORT_STEP,
    Curvature,
    ScoreCovariance,
    Terms,
)

MAX_ITERATIONS = 60
MAX_RECHECKED = 3
NOISE_POINTS = 6
# Each finds a standard error up to ten times larger. A step follows it only so far.
MAX_RESCALINGS, MAX_GROWTH = 10, 5

# Data sets on which the simulator is checked. A user's own gets more, to check its spread too.
CHECKED, CHECKED_OWN = 48, 2000
# Below this share of the information, an observed variable says nothing on θ. Simulated curvature
# leaves it a little by chance.
NO_SHARE, NO_NOISY_SHARE = 1e-7, 0.01
# Above this squared coefficient of variation, a small model's curvature gives way to its scores.
# Where those are cheap, it does so much sooner.
NOISY, NOISY_IF_CHEAP, MAX_SCORED = 0.3, 0.01, 12


class Information(NamedTuple):
    """At each point; NaN where there is none."""

    unit: np.ndarray  # the matrix I0
    log_det_unit: np.ndarray
    total: np.ndarray  # the matrix J
    log_det_total: np.ndarray


def _t_values(scores: np.ndarray, least_spread: float) -> np.ndarray:
    spread = np.maximum(scores.std(axis=0), least_spread)
    return np.abs(scores.mean(axis=0)) / spread * np.sqrt(len(scores))


class ExpectedInformation:
    """`metric` is of M0's posterior, and `spread` a rough standard error of each element of θ."""

    def __init__(
        self, terms: Terms, null: np.ndarray, support: Box, metric: Metric, spread: np.ndarray
    ) -> None:
        self.terms, self.null, self.metric, self.spread = terms, null, metric, spread
        self.size, self.ones = len(null), np.ones(len(terms.counts))
        self.support = support
        room = np.minimum(null - support.lower, support.upper - null)
        self.room = np.where(room > 0, room, np.inf)
        self.repeats: int | None = None
        self._kind: type[Curvature] = Curvature
        self.counts = terms.counts if terms.observed < 2 else None

    def _scores(self, phi: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """The likelihood's gradient on data sets that were simulated at one point."""
        z = prefixed(self.null, np.repeat(phi[:1], count, axis=0))
        shares = np.tile(np.arange(len(self.ones)) < self.terms.observed, (count, 1)).astype(float)
        return self.terms.gradient(z, shares, self.terms.simulate(z, rng))

    @np.errstate(all="ignore")
    def start(self, phi: np.ndarray, rng: np.random.Generator) -> bool:
        """Find θ's standard errors. False if the simulated data are not from the likelihood.

        Data from it have a mean score of zero, and a score variance that is their curvature.
        """
        weights, size = self.terms.weight_range, self.size
        affordable = max(8, 100 * MAX_ELEMENTS // self.terms.cost)
        scores = self._scores(phi, min(CHECKED_OWN if weights else CHECKED, affordable), rng)
        if len(scores := scores[np.isfinite(scores).all(axis=1)]) < 8:
            return True  # and there will be no information either
        # A likelihood that flattens has a posterior far wider than its curvature at the null.
        self.spread = np.fmin(self.spread, 1 / scores[:, :size].std(axis=0))
        # Rare events may not occur in any data set, so the spread that is expected counts too.
        curvature = Curvature(self.terms, prefixed(self.null, phi[:1]), min(len(scores), 64), rng)
        v, data = self._axes(curvature), np.arange(len(self.ones)) < self.terms.observed
        along = scores @ v[0].T
        if not weights:
            return bool(np.all(_t_values(along, 1) < MAX_T))
        [bends] = np.diagonal(self._gram(curvature, v, data.astype(float)), axis1=1, axis2=2)
        slack = 5 * (along**2).std(axis=0) / np.sqrt(len(along)) + 0.1 * bends + 0.02
        variances = along.var(axis=0)
        in_range = (variances > weights[0] * bends - slack) & (
            variances < weights[1] * bends + slack
        )
        others = _t_values(scores[:, size:] * self.metric.scale, 1)
        return bool(np.all(_t_values(along, 1) < MAX_T) & np.all(others < MAX_T) & np.all(in_range))

    def _count_informing(self, curvature: Curvature, v: np.ndarray) -> np.ndarray:
        """The observed variables that hold information on θ are one sample, of their joint size."""
        first, terms = np.eye(len(self.ones))[: self.terms.observed], self.terms
        parts = np.array([np.trace(self._gram(curvature, v, w), axis1=1, axis2=2) for w in first])
        shares = np.nan_to_num(parts / parts.sum(axis=0)).mean(axis=1)
        informing = np.flatnonzero(shares > (NO_SHARE if self.repeats == 1 else NO_NOISY_SHARE))
        counts = terms.counts.copy()
        counts[informing] = counts[informing].sum()
        return counts

    def about(self, theta: np.ndarray) -> "ExpectedInformation":
        other = ExpectedInformation(self.terms, theta, self.support, self.metric, self.spread)
        other.counts = self.counts
        return other

    def _whiten(self, v: np.ndarray) -> np.ndarray:
        rest = v[..., self.size :].reshape(v.shape[0] * v.shape[1], -1)
        return self.metric.whiten(self.metric.centre + rest).reshape(*v.shape[:2], -1)

    def _precondition(self, residual: np.ndarray) -> np.ndarray:
        mask, shape = self.terms.profiled, residual.shape
        rest = residual[..., self.size :].reshape(shape[0] * shape[1], -1) * mask
        rest = self.metric.stretch(self.metric.white_gradient(rest)) * mask
        return prefixed(np.zeros(self.size), rest).reshape(shape)

    @property
    def _usual_step(self) -> float:
        return SHORT_STEP if self.repeats == 1 else LONG_STEP

    def _step(self, v: np.ndarray) -> np.ndarray:
        """The usual step, or less where θ's support ends nearby."""
        reach = (np.abs(v[..., : self.size]) / self.room).max(axis=2, keepdims=True)
        return np.minimum(self._usual_step, 0.02 / reach)

    def _gram(self, curvature: Curvature, v: np.ndarray, weights: np.ndarray) -> np.ndarray:
        gram = v @ curvature.times(v, weights, self._step(v)).mT
        return (gram + gram.mT) / 2

    def _axes(self, curvature: Curvature) -> np.ndarray:
        """Directions that move one element of θ by one conditional standard error."""
        axes = np.eye(self.size, curvature.z.shape[1]) * self.spread[:, None]
        v = np.tile(axes, (len(curvature.z), 1, 1))
        for _ in range(MAX_RESCALINGS):
            bend = (v * curvature.times(v, self.ones, self._step(v))).sum(axis=2, keepdims=True)
            v *= np.clip(np.nan_to_num(bend, nan=1e6), 1e-2, 1e6) ** -0.5
            growth = (np.abs(v[..., : self.size]) / self.spread).max(axis=(1, 2), keepdims=True)
            curvature.shortening = np.maximum(1, growth / MAX_GROWTH)
            curvature.measurable = (bend > 0.05).all(axis=(1, 2))
            if np.all((bend > 0.05) & (bend < 20)):
                break
        return v

    def _descend(self, curvature: Curvature, v: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Conjugate gradients: move φ so that each direction has the least information."""
        pushed = curvature.times(v, weights, self._step(v))
        remaining, residual = (v * pushed).sum(axis=2, keepdims=True), -pushed
        direction = self._precondition(residual)
        norm = (residual * direction).sum(axis=2, keepdims=True)
        active = norm > 1e-9 * np.abs(remaining)
        for _ in range(min(MAX_ITERATIONS, 2 + self.terms.profiled.sum())):
            if not active.any():
                break
            length = np.linalg.norm(self._whiten(direction), axis=2, keepdims=True)
            pushed = curvature.times(
                direction, weights, self._usual_step / np.where(length > 0, length, 1)
            )
            bend = (direction * pushed).sum(axis=2, keepdims=True)
            active &= bend > 0
            rate = np.where(active, norm / bend, 0)
            v, residual = v + rate * direction, residual - rate * np.nan_to_num(pushed)
            remaining = remaining - rate * norm
            active &= (rate * norm > 1e-6 * remaining) & (remaining > 0)
            preconditioned = self._precondition(residual)
            norm, previous = (residual * preconditioned).sum(axis=2, keepdims=True), norm
            direction = np.where(active, preconditioned + norm / previous * direction, 0)
        return v

    def _profile(self, curvature: Curvature) -> np.ndarray:
        """Directions along the ridge, scaled so that their information is near the identity."""
        v = self._axes(curvature)
        for _ in range(3):
            v = self._descend(curvature, v, self.ones)
            values, vectors = np.linalg.eigh(np.nan_to_num(self._gram(curvature, v, self.ones)))
            v = (vectors * np.clip(values, 1e-6, None)[:, None] ** -0.5).mT @ v
            # Much information was profiled away, and with it digits: start again from here.
            if values.min() > 0.05:
                break
        return v

    def _repeats(self, z: np.ndarray, rng: np.random.Generator) -> int:
        """One data set if the curvature ignores the data, as with a canonical link."""
        first = Curvature(self.terms, z[:1], 4, rng)
        theta = self._axes(first).sum(axis=1, keepdims=True)
        # A full step in every coordinate of φ, both ways, so that no noisy one is overlooked.
        phi = self._precondition(np.sign(rng.normal(size=theta.shape)) / self._units())
        if (noise := self._noise(z, np.hstack([theta + phi, theta - phi]), rng)) < 1e-10:
            return 1
        # Along the ridge most of the information is profiled away, and the noise is not.
        noise = max(noise, self._noise(z, self._profile(first)[:, :MAX_RECHECKED], rng))
        unweighted = self.terms.weight_range in (None, (1, 1))
        cheap = self.terms.cost * MIN_SCORES <= MAX_ELEMENTS
        if noise > (NOISY_IF_CHEAP if cheap else NOISY) and z.shape[1] <= MAX_SCORED and unweighted:
            self._kind = ScoreCovariance
        # Noise biases a log determinant by about its variance times the matrix's entries.
        entries = self.size * (self.size + 1 + 2 * self.terms.profiled.sum())
        repeats = min(100 * entries * noise + 1, MAX_ELEMENTS / self.terms.cost)
        return int(np.clip(max(repeats, 300 * noise), 2, 256))

    def _noise(self, z: np.ndarray, v: np.ndarray, rng: np.random.Generator) -> float:
        """The greatest squared coefficient of variation of one data set's curvature along v."""
        places = z[:NOISE_POINTS]
        trials = int(np.clip(MAX_ELEMENTS / 10 / self.terms.cost, 24, 400)) // len(places)
        curvature = Curvature(self.terms, np.repeat(places, trials, axis=0), 1, rng)
        v = np.repeat(v, len(curvature.z), axis=0)
        bends = np.diagonal(self._gram(curvature, v, self.ones), axis1=1, axis2=2)
        bends = bends.reshape(len(places), trials, -1)
        return float(np.nan_to_num(bends.var(axis=1) / bends.mean(axis=1) ** 2, nan=1).max())

    def _units(self) -> np.ndarray:
        return np.r_[np.ones(self.size), self.metric.scale * np.sqrt(len(self.metric.scale))]

    def _curvature(self, phi: np.ndarray, rng: np.random.Generator) -> Curvature:
        z = prefixed(self.null, phi)
        self.repeats = self.repeats or self._repeats(z, rng)
        return self._kind(self.terms, z, self.repeats, rng)

    @property
    def cost(self) -> int:
        """Of one point, roughly."""
        if self._kind is ScoreCovariance and not self.terms.simulated[self.terms.observed :].any():
            return 2 * max(MAX_ELEMENTS, MIN_SCORES * self.terms.cost)
        return 20 * self.terms.cost * self.size * (self.repeats or 1)

    @np.errstate(all="ignore")
    def at(self, phi: np.ndarray, rng: np.random.Generator) -> Information:
        self.repeats = self.repeats or self._repeats(prefixed(self.null, phi), rng)
        pieces = np.array_split(phi, min(len(phi), 1 + len(phi) * self.cost // 400_000_000))
        return Information(*map(np.concatenate, zip(*(self._at(piece, rng) for piece in pieces))))

    def _is_steady(self, curvature: Curvature, v: np.ndarray, gram: np.ndarray) -> np.ndarray:
        """A true curvature does not change with the step, as that of θ⁴ does."""
        nearer = 16 * self._gram(curvature, v[:, :MAX_RECHECKED] / 4, self.ones)
        near, far = (np.diagonal(m, axis1=1, axis2=2)[:, :MAX_RECHECKED] for m in (nearer, gram))
        return np.asarray(np.all(np.abs(np.log(near / far)) < 1, axis=1))

    def _at(self, phi: np.ndarray, rng: np.random.Generator) -> Information:
        curvature = self._curvature(phi, rng)
        v = self._profile(curvature)
        if self.counts is None:
            self.counts = self._count_informing(curvature, v)
        total, counted = (self._gram(curvature, v, w) for w in (self.ones, self.counts))
        regular = curvature.measurable & self._is_steady(curvature, v, total)
        if self.repeats != 1:
            regular &= curvature.is_representative()
        for matrix in (total, counted):
            regular &= np.linalg.eigvalsh(np.nan_to_num(matrix)).min(axis=1) > 1e-4
        basis = v[..., : self.size].copy()
        total[~regular] = counted[~regular] = basis[~regular] = np.eye(self.size)
        log_basis, log_total, log_counted = (
            np.linalg.slogdet(m)[1] for m in (basis, total, counted)
        )
        back = np.linalg.inv(basis)
        unit = back @ total @ np.linalg.solve(counted, total) @ back.mT
        missing = np.where(regular, 0, np.nan)
        log_total = log_total - 2 * log_basis + missing
        log_unit = 2 * log_total + 2 * log_basis - log_counted
        return Information(
            unit + missing[:, None, None],
            log_unit,
            back @ total @ back.mT + missing[:, None, None],
            log_total,
        )

    @np.errstate(all="ignore")
    def vanishes(self, phi: np.ndarray, rng: np.random.Generator) -> bool:
        """Whether the data alone say nothing, to first order, on some direction of θ."""
        curvature, data = self._curvature(phi, rng), self.terms.from_data.astype(float)
        v = self._profile(curvature)
        share = np.linalg.eigvalsh(np.nan_to_num(self._gram(curvature, v, data))).min(axis=1)
        if np.median(share) > 0.7:
            return False
        # The priors carry the rest. See whether the data would stand without them.
        for _ in range(2):
            v = self._descend(curvature, v, data)
        alone = np.linalg.eigvalsh(np.nan_to_num(self._gram(curvature, v, data))).min(axis=1)
        return bool(np.median(alone) <= max(1e-3 * np.median(share), 1e-11))
