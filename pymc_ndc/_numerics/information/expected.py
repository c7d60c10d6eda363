"""Automatic unit information: the expected information on θ, profiled, per observation.

Expected information is minus the curvature of the log density on data simulated from the model,
which needs no table of families. Only products of it with vectors are formed, so thousands of
group effects cost no dense matrix.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..box import Box
from ..density import MIN_POINTS, prefixed, rows
from ..metric import Metric
from .curvature import (
    LONG_STEP,
    MAX_ELEMENTS,
    MAX_T,
    MIN_SCORES,
    MIN_UNUSUAL,
    SHORT_STEP,
    Curvature,
    ScoreCovariance,
    Terms,
)

# Of conjugate gradients. The posterior's metric preconditions them, so this only bounds the cost.
MAX_ITERATIONS = 60
# Directions of θ whose noise and steadiness are checked. Each costs as much as measuring it.
MAX_RECHECKED = 3
# Points at which the noise is measured, since it varies with φ. They share the trials.
NOISE_POINTS = 6
# Each rescaling finds a standard error up to ten times larger. The finite-difference step grows
# with it only up to MAX_GROWTH times, since the curvature is wanted near the point.
MAX_RESCALINGS, MAX_GROWTH = 10, 5

# Data sets on which the simulator is checked. A user's own gets more, to check its spread too.
CHECKED, CHECKED_OWN = 48, 2000
# Below this share of the information, an observed variable says nothing on θ. Simulated curvature
# leaves it a little by chance.
NO_SHARE, NO_NOISY_SHARE = 1e-7, 0.01
# Above this squared coefficient of variation, a small model's curvature gives way to its scores.
# Where those are cheap, it does so much sooner.
NOISY, NOISY_IF_CHEAP, MAX_SCORED = 0.3, 0.01, 12
# A smaller squared coefficient of variation is rounding: the curvature ignores the data.
NO_NOISE = 1e-10
# How far a score's variance may be from the curvature: in standard errors, as a share of it for the
# finite differences' bias, and absolutely for a direction with almost no information.
SLACK_ERRORS, SLACK_SHARE, SLACK_FLOOR = 5, 0.1, 0.02
# Directions are scaled to an information of 1. Within this factor of that, they are well scaled.
SCALING = 20
# On that scale, a smaller eigenvalue is within the finite differences' error of zero.
SINGULAR = 1e-4
# A quarter of the step changes a true log curvature by less. That of θ⁴ changes by log 16.
MAX_LOG_CHANGE = 1
# With this share of the information, the data plainly speak on θ. They are silent if, without the
# priors, they keep less than the second number times their share, or the third, which is rounding.
AMPLE_SHARE, VANISHING, ROUNDING = 0.7, 1e-3, 1e-11
# A term with a smaller share of the information moves its log by 0.04 at most, if it is dropped.
INERT_SHARE = 1e-4


class Information(NamedTuple):
    """The unit and the total information on θ at each point; NaN where there is none."""

    unit: np.ndarray  # the matrix I0
    log_det_unit: np.ndarray
    total: np.ndarray  # the matrix J
    log_det_total: np.ndarray


class Noise(NamedTuple):
    """How much the curvature varies between simulated data sets."""

    variance: float  # one data set's squared coefficient of variation
    outcomes: int  # in one data set

    def repeats(self, terms: Terms, size: int) -> int:
        """Data sets for each point: one if the curvature ignores them, as with a canonical link."""
        if self.variance < NO_NOISE:
            return 1
        # Noise biases a log determinant by about its variance times the matrix's entries.
        entries = size * (size + 1 + 2 * terms.profiled.sum())
        repeats = min(100 * entries * self.variance + 1, MAX_ELEMENTS / terms.cost)
        # A table of a few counts needs many data sets before any can be called representative.
        unusual = 3 * MIN_UNUSUAL / max(self.outcomes, 1)
        return int(np.clip(max(repeats, 300 * self.variance, unusual), 2, 256))


def _is_centred(scores: np.ndarray) -> bool:
    """A t test that every mean score is zero. Their spread is taken as at least the expected 1."""
    spread = np.maximum(scores.std(axis=0), 1)
    return bool(np.all(np.abs(scores.mean(axis=0)) / spread * np.sqrt(len(scores)) < MAX_T))


def _least_eigenvalue(matrices: np.ndarray) -> np.ndarray:
    return np.linalg.eigvalsh(np.nan_to_num(matrices)).min(axis=1)


class ExpectedInformation:
    """The Fisher information on θ at `null`, with φ profiled out, as a function of φ.

    `metric` is of M0's posterior, and `spread` a rough standard error of each element of θ. How
    much to simulate, and which observed variables inform θ, are settled at the first points and
    kept.
    """

    def __init__(
        self, terms: Terms, null: np.ndarray, support: Box, metric: Metric, spread: np.ndarray
    ) -> None:
        self.terms, self.null, self.metric, self.spread = terms, null, metric, spread
        self.size, self.ones = len(null), np.ones(len(terms.counts))
        self.support = support
        # Weights that pick out the observed variables.
        self._observed = (np.arange(len(self.ones)) < terms.observed).astype(float)
        room = np.minimum(null - support.lower, support.upper - null)
        self.room = np.where(room > 0, room, np.inf)
        self.repeats: int | None = None
        self._kind: type[Curvature] = Curvature
        self.counts = terms.counts if terms.informing < 2 else None

    def _scores(self, phi: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """The likelihood's gradient on data sets that were simulated at one point."""
        z = prefixed(self.null, np.repeat(phi[:1], count, axis=0))
        return self.terms.gradient(
            z, np.tile(self._observed, (count, 1)), self.terms.simulate(z, rng)
        )

    @np.errstate(all="ignore")
    def start(self, phi: np.ndarray, rng: np.random.Generator) -> bool:
        """Find θ's standard errors. False if the simulated data are not from the likelihood.

        Data from it have a mean score of zero, and a score variance that is their curvature.
        """
        weights, size = self.terms.weight_range, self.size
        affordable = max(MIN_POINTS, 100 * MAX_ELEMENTS // self.terms.cost)
        scores = self._scores(phi, min(CHECKED_OWN if weights else CHECKED, affordable), rng)
        if len(scores := scores[np.isfinite(scores).all(axis=1)]) < MIN_POINTS:
            return True  # and there will be no information either
        # A likelihood that flattens has a posterior far wider than its curvature at the null.
        self.spread = np.fmin(self.spread, 1 / scores[:, :size].std(axis=0))
        # Rare events may not occur in any data set, so the spread that is expected counts too.
        curvature = Curvature(self.terms, prefixed(self.null, phi[:1]), min(len(scores), 64), rng)
        v = self._axes(curvature)
        along = scores @ v[0].T
        if not weights:
            return _is_centred(along)
        [expected] = np.linalg.diagonal(self._gram(curvature, v, self._observed))
        noise = SLACK_ERRORS * (along**2).std(axis=0) / np.sqrt(len(along))
        slack, variances = noise + SLACK_SHARE * expected + SLACK_FLOOR, along.var(axis=0)
        low, high = np.outer(weights, expected)
        in_range = bool(np.all((low - slack < variances) & (variances < high + slack)))
        return in_range and _is_centred(along) and _is_centred(scores[:, size:] * self.metric.scale)

    def _count_informing(self, curvature: Curvature, v: np.ndarray) -> np.ndarray:
        """The observed variables that hold information on θ are one sample, of their joint size."""
        first, terms = np.eye(len(self.ones))[: self.terms.informing], self.terms
        parts = np.array([np.linalg.trace(self._gram(curvature, v, w)) for w in first])
        shares = np.nan_to_num(parts / parts.sum(axis=0)).mean(axis=1)
        informing = np.flatnonzero(shares > (NO_SHARE if self.repeats == 1 else NO_NOISY_SHARE))
        counts = terms.counts.copy()
        counts[informing] = counts[informing].sum()
        return counts

    def about(self, theta: np.ndarray) -> ExpectedInformation:
        """The information at another value of θ."""
        other = type(self)(self.terms, theta, self.support, self.metric, self.spread)
        other.counts = self.counts
        return other

    def holding(self, held: np.ndarray) -> ExpectedInformation:
        """The information with these coordinates of φ held too."""
        other = self.about(self.null)
        other.terms = replace(self.terms, profiled=self.terms.profiled & ~held)
        return other

    def _whiten(self, v: np.ndarray) -> np.ndarray:
        rest = rows(v[..., self.size :])
        return self.metric.whiten(self.metric.centre + rest).reshape(*v.shape[:2], -1)

    def _precondition(self, residual: np.ndarray) -> np.ndarray:
        """Times the posterior's covariance, on the coordinates of φ that are profiled."""
        mask = self.terms.profiled
        rest = rows(residual[..., self.size :]) * mask
        rest = self.metric.stretch(self.metric.white_gradient(rest)) * mask
        return prefixed(np.zeros(self.size), rest).reshape(residual.shape)

    @property
    def _usual_step(self) -> float:
        return SHORT_STEP if self.repeats == 1 else LONG_STEP

    def _step(self, v: np.ndarray) -> np.ndarray:
        """The usual step, or less where θ's support ends nearby."""
        reach = (np.abs(v[..., : self.size]) / self.room).max(axis=2, keepdims=True)
        return np.minimum(self._usual_step, 0.02 / reach)

    def _gram(self, curvature: Curvature, v: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The information in the basis of the directions v, at each point."""
        gram = v @ curvature.times(v, weights, self._step(v)).mT
        return (gram + gram.mT) / 2

    def _axes(self, curvature: Curvature) -> np.ndarray:
        """Directions that move one element of θ by one conditional standard error."""
        axes = np.eye(self.size, curvature.z.shape[1]) * self.spread[:, None]
        v = np.tile(axes, (len(curvature.z), 1, 1))
        for _ in range(MAX_RESCALINGS):
            along = (v * curvature.times(v, self.ones, self._step(v))).sum(axis=2, keepdims=True)
            v *= np.clip(np.nan_to_num(along, nan=1e6), 1e-2, 1e6) ** -0.5
            growth = (np.abs(v[..., : self.size]) / self.spread).max(axis=(1, 2), keepdims=True)
            curvature.shortening = np.maximum(1, growth / MAX_GROWTH)
            curvature.measurable = (along > 1 / SCALING).all(axis=(1, 2))
            if curvature.measurable.all() and np.all(along < SCALING):
                break
        return v

    def _descend(self, curvature: Curvature, v: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Conjugate gradients: move φ so that each direction has the least information."""
        product = curvature.times(v, weights, self._step(v))
        remaining, residual = (v * product).sum(axis=2, keepdims=True), -product
        direction = self._precondition(residual)
        norm = (residual * direction).sum(axis=2, keepdims=True)
        active = norm > 1e-9 * np.abs(remaining)
        for _ in range(min(MAX_ITERATIONS, 2 + self.terms.profiled.sum())):
            if not active.any():
                break
            length = np.linalg.norm(self._whiten(direction), axis=2, keepdims=True)
            step = self._usual_step / np.where(length > 0, length, 1)
            product = curvature.times(direction, weights, step)
            along = (direction * product).sum(axis=2, keepdims=True)
            active &= along > 0
            rate = np.where(active, norm / along, 0)
            v, residual = v + rate * direction, residual - rate * np.nan_to_num(product)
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
            if values.min() > 1 / SCALING:
                break
        return v

    @np.errstate(all="ignore")
    def noise(self, z: np.ndarray, rng: np.random.Generator) -> Noise:
        first = Curvature(self.terms, z[:1], 4, rng)
        theta = self._axes(first).sum(axis=1, keepdims=True)
        # A full step in every coordinate of φ, both ways, so that no noisy one is overlooked.
        units = np.r_[np.ones(self.size), self.metric.scale * np.sqrt(len(self.metric.scale))]
        phi = self._precondition(np.sign(rng.normal(size=theta.shape)) / units)
        if (noise := self._noise(z, np.hstack([theta + phi, theta - phi]), rng)) >= NO_NOISE:
            # Along the ridge most of the information is profiled away, and the noise is not.
            noise = max(noise, self._noise(z, self._profile(first)[:, :MAX_RECHECKED], rng))
        return Noise(noise, sum(y[0, 0, 0].size for y in first.data[: self.terms.observed]))

    def _repeats(self, z: np.ndarray, rng: np.random.Generator) -> int:
        noise = self.noise(z, rng)
        scored = self.terms.observed and self.terms.weight_range in (None, (1, 1))
        limit = NOISY_IF_CHEAP if self.terms.cost * MIN_SCORES <= MAX_ELEMENTS else NOISY
        if noise.variance > limit and z.shape[1] <= MAX_SCORED and scored:
            self._kind = ScoreCovariance
        return noise.repeats(self.terms, self.size)

    def _noise(self, z: np.ndarray, v: np.ndarray, rng: np.random.Generator) -> float:
        """The greatest squared coefficient of variation of one data set's curvature along v."""
        places = z[:NOISE_POINTS]
        trials = int(np.clip(MAX_ELEMENTS / 10 / self.terms.cost, 24, 400)) // len(places)
        curvature = Curvature(self.terms, np.repeat(places, trials, axis=0), 1, rng)
        v = np.repeat(v, len(curvature.z), axis=0)
        along = np.linalg.diagonal(self._gram(curvature, v, self.ones))
        along = along.reshape(len(places), trials, -1)
        return float(np.nan_to_num(along.var(axis=1) / along.mean(axis=1) ** 2, nan=1).max())

    def _curvature(self, phi: np.ndarray, rng: np.random.Generator) -> Curvature:
        z = prefixed(self.null, phi)
        self.repeats = self.repeats or self._repeats(z, rng)
        return self._kind(self.terms, z, self.repeats, rng)

    @property
    def cost(self) -> int:
        """Of one point, roughly."""
        return self._point_cost

    @property
    def _point_cost(self) -> int:
        if self._kind is ScoreCovariance and not self.terms.simulated[self.terms.observed :].any():
            return 2 * max(MAX_ELEMENTS, MIN_SCORES * self.terms.cost)
        return 20 * self.terms.cost * self.size * (self.repeats or 1)

    @np.errstate(all="ignore")
    def at(self, phi: np.ndarray, rng: np.random.Generator) -> Information:
        """The information at each row of φ, found in pieces to bound the memory."""
        self.repeats = self.repeats or self._repeats(prefixed(self.null, phi), rng)
        pieces = np.array_split(phi, min(len(phi), 1 + len(phi) * self._point_cost // 400_000_000))
        return Information(*map(np.concatenate, zip(*(self._at(piece, rng) for piece in pieces))))

    def _is_steady(self, curvature: Curvature, v: np.ndarray, gram: np.ndarray) -> np.ndarray:
        """A true curvature does not change with the step, as that of θ⁴ does."""
        nearer = 16 * self._gram(curvature, v[:, :MAX_RECHECKED] / 4, self.ones)
        near, far = (np.linalg.diagonal(m)[:, :MAX_RECHECKED] for m in (nearer, gram))
        return (np.abs(np.log(near / far)) < MAX_LOG_CHANGE).all(axis=1)

    def _at(self, phi: np.ndarray, rng: np.random.Generator) -> Information:
        """J and I₀ = J (Σ N_k J_k)⁻¹ J, found along the profiled directions and mapped to θ."""
        curvature = self._curvature(phi, rng)
        v = self._profile(curvature)
        if self.counts is None:
            self.counts = self._count_informing(curvature, v)
        total, counted = (self._gram(curvature, v, w) for w in (self.ones, self.counts))
        regular = curvature.measurable & self._is_steady(curvature, v, total)
        if self.repeats != 1:
            regular &= curvature.is_representative()
        return self._mapped(v, total, counted, regular)

    @np.errstate(all="ignore")
    def reweighted(
        self,
        phi: np.ndarray,
        groups: Sequence[Sequence[int]],
        factors: np.ndarray,
        rng: np.random.Generator,
    ) -> list[list[Information]]:
        """For each group of terms, the information with theirs multiplied by each factor.

        All are found on the same simulated data. A group that cannot matter gets an empty list.
        """
        if not any(groups):
            return [[] for _ in groups]
        curvature = self._curvature(phi, rng)
        v, counts = self._profile(curvature), self.counts
        assert counts is not None

        def at(weights: np.ndarray) -> Information:
            ridge = self._descend(curvature, v, weights)
            total, counted = (self._gram(curvature, ridge, w) for w in (weights, weights * counts))
            return self._mapped(ridge, total, counted, curvature.measurable.copy())

        def of_group(group: Sequence[int]) -> list[Information]:
            chosen = np.isin(np.arange(len(counts)), group)
            # Along v the whole information is the identity, so this is the group's share.
            if not group or np.abs(self._gram(curvature, v, 1.0 * chosen)).max() < INERT_SHARE:
                return []
            return [at(np.where(chosen, factor, 1.0)) for factor in factors]

        return list(map(of_group, groups))

    def _mapped(
        self, v: np.ndarray, total: np.ndarray, counted: np.ndarray, regular: np.ndarray
    ) -> Information:
        """From J and Σ N_k J_k along the directions v."""
        regular &= np.minimum(_least_eigenvalue(total), _least_eigenvalue(counted)) > SINGULAR
        basis = v[..., : self.size].copy()
        total[~regular] = counted[~regular] = basis[~regular] = np.eye(self.size)
        log_basis, log_total, log_counted = np.linalg.slogdet([basis, total, counted])[1]
        back = np.linalg.inv(basis)
        unit = back @ total @ np.linalg.solve(counted, total) @ back.mT
        missing = np.where(regular, 0, np.nan)
        log_total = log_total - 2 * log_basis + missing
        log_unit = 2 * log_total + 2 * log_basis - log_counted
        blank = missing[:, None, None]
        return Information(unit + blank, log_unit, back @ total @ back.mT + blank, log_total)

    @np.errstate(all="ignore")
    def vanishes(self, phi: np.ndarray, rng: np.random.Generator) -> bool:
        """Whether the data alone say nothing, to first order, on some direction of θ."""
        curvature, data = self._curvature(phi, rng), self.terms.from_data.astype(float)
        v = self._profile(curvature)
        share = np.median(_least_eigenvalue(gram := self._gram(curvature, v, data)))
        # An information that cannot be computed, as where a rate underflows, is not thereby zero.
        if share > AMPLE_SHARE or np.isnan(gram).any(axis=(1, 2)).mean() > 0.5:
            return False
        # The priors carry the rest. See whether the data would stand without them.
        for _ in range(2):
            v = self._descend(curvature, v, data)
        alone = np.median(_least_eigenvalue(self._gram(curvature, v, data)))
        return bool(alone <= max(VANISHING * share, ROUNDING))
