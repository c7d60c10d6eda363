"""The unit information of many tests at once, each on its own elements of θ.

`ExpectedInformation` follows the ridge of one θ by conjugate gradients. Here the whole matrix is
found at each point, which for a few coordinates is cheaper and serves any choice of them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..box import Box
from ..information.curvature import LONG_STEP, SHORT_STEP, Curvature, OneSided, Terms
from ..information.expected import (
    MAX_LOG_CHANGE,
    NO_NOISY_SHARE,
    NO_SHARE,
    ExpectedInformation,
    Information,
    Noise,
)
from ..metric import Metric
from .normals import frame, root_of

# The variance of θ by its information may be this factor from its posterior's. Beyond that, the
# steps were of the wrong size, or the information vanishes.
MAX_MISMATCH = 1e3
# The data must hold this share of the information on θ, when the other priors are taken away.
MIN_SHARE = 0.05
# With no noise, a greater change in a log curvature is a kink, which would show in the answer.
MAX_KINK = 0.005
# Added to a whitened information that may be singular.
JITTER = 1e-7
# Directions of θ whose information shows how that of any element changes.
PROBED = 4
# A noisier curvature, as on a few dozen rows, is better replaced by the scores' covariance.
MAX_NOISE = 0.05
# Array elements in one matrix, each of whose rows takes a copy of the data. Beyond this, a test has
# little overhead to share, and a few of them would take hundreds of megabytes.
MAX_COST = 1e7
# One point with too few unusual outcomes fails its test, so this many times as many are simulated.
MORE_OUTCOMES = 6
# With one test's data sets at each point, noise would bias a precise NDC by its stated error.
MORE_REPEATS = 3


class Matrices(NamedTuple):
    """A model's terms, with which of all its coordinates are `profiled`. Those of θ are."""

    terms: Terms
    profiled: np.ndarray
    noise: Noise

    @classmethod
    def of(
        cls,
        terms: Terms,
        tested: int,
        point: np.ndarray,
        precision: np.ndarray,
        rng: np.random.Generator,
    ) -> Matrices | None:
        """None unless data can be simulated at the `point`, cheaply and with little noise."""
        profiled, size = np.r_[np.ones(tested, bool), terms.profiled], len(precision)
        if terms.cost * profiled.sum() > MAX_COST:
            return None
        root = np.linalg.cholesky(np.linalg.inv(precision))
        scale = np.linalg.norm(root, axis=1)
        metric = Metric(point[:size], scale, root / scale[:, None], np.empty((size, 0)))
        # Any one element of θ will do for these checks.
        terms, metric = replace(terms, profiled=profiled[1:]), metric.given_first(1)
        one = ExpectedInformation(
            terms, point[:1], Box.everything(1), metric.padded(len(point) - 1), scale[:1]
        )
        noise = one.noise(point[None], rng) if one.start(point[None, 1:], rng) else None
        if not (noise and noise.variance < MAX_NOISE):
            return None
        return cls(terms, profiled, noise._replace(outcomes=noise.outcomes // MORE_OUTCOMES))

    def precise(self, size: int) -> Matrices | None:
        """For tests of so many elements. None if each is then cheaper by itself."""
        if self.repeats(size) == 1:
            return self
        other = self._replace(
            noise=self.noise._replace(variance=MORE_REPEATS * self.noise.variance)
        )
        return other if other.cost(size) <= MAX_COST else None

    def axes(self, precision: np.ndarray) -> np.ndarray:
        """For each of some precisions, rows that whiten the profiled coordinates."""
        columns = np.flatnonzero(self.profiled)
        axes = np.zeros((len(precision), len(columns), len(self.profiled)))
        axes[..., columns] = root_of(precision[:, columns[:, None], columns]).mT
        return axes

    def cost(self, size: int) -> int:
        """Of one point."""
        repeats = self.repeats(size)
        gradients = self.profiled.sum() * min(2, repeats) * repeats * self.terms.simulated.sum()
        return int(2 * gradients * self.terms.cost)

    def _curvature(self, z: np.ndarray, size: int, rng: np.random.Generator) -> Curvature:
        repeats = self.repeats(size)
        return (OneSided if repeats == 1 else Curvature)(self.terms, z, repeats, rng)

    def repeats(self, size: int) -> int:
        return self.noise.repeats(self.terms, size)

    @property
    def _step(self) -> float:
        return SHORT_STEP if self.repeats(1) == 1 else LONG_STEP

    @np.errstate(all="ignore")
    def slope(
        self, centre: np.ndarray, precision: np.ndarray, tested: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Of a typical element's log standard error, over a normal of the first coordinates."""
        (size, _), root, [axes] = precision.shape, root_of(precision), self.axes(precision[None])
        u, z = frame(size, rng), np.tile(centre, (2 * size, 1))
        z[:, :size] += u @ root.T
        v = rng.normal(size=(min(PROBED, tested), tested)) / np.linalg.norm(
            axes[:, :tested], axis=0
        )
        v = v @ axes[:, :tested].T
        v = v / np.linalg.norm(v, axis=1, keepdims=True) @ axes
        v, weights = np.tile(v, (len(z), 1, 1)), np.ones(len(self.terms.counts))
        along = np.vecdot(v, self._curvature(z, 1, rng).times(v, weights, self._step))
        logs = -np.log(along).mean(axis=1) / 2
        slope = np.linalg.solve(root.T, logs @ u / len(u))
        return np.pad(np.nan_to_num(slope, posinf=0, neginf=0), (0, len(centre) - size))

    @np.errstate(all="ignore")
    def at(
        self,
        z: np.ndarray,
        axes: np.ndarray,
        tested: np.ndarray,
        counts: np.ndarray,
        identified: bool,
        rng: np.random.Generator,
    ) -> Information:
        """Each argument has a row for each point. NaN where a check fails.

        `axes` are directions that span the profiled coordinates, each about a standard error long.
        `tested` are the columns of θ, and `counts` the terms' observations.
        """
        terms, curvature = self.terms, self._curvature(z, tested.shape[1], rng)
        drawn, ones = np.flatnonzero(terms.simulated), np.ones(len(terms.counts))

        def gram(products: np.ndarray, v: np.ndarray = axes) -> np.ndarray:
            found = v @ np.broadcast_to(products, v.shape).mT
            return np.asarray((found + found.mT) / 2)

        def of_fixed(weights: np.ndarray, v: np.ndarray = axes) -> np.ndarray:
            return gram(curvature.of_fixed(v, weights, LONG_STEP), v)

        own = np.array(
            [gram(curvature.times(axes, np.eye(len(ones))[k], self._step)) for k in drawn]
        )
        theta = np.take_along_axis(axes, tested[:, None], axis=2)
        regular, jitter = np.ones(len(z), bool), JITTER * np.eye(axes.shape[1])

        def solved(matrices: np.ndarray) -> np.ndarray:
            regular[~np.isfinite(matrices).all(axis=(1, 2))] = False
            return np.linalg.solve(np.where(regular[:, None, None], matrices, 0) + jitter, theta)

        # Each column moves θ along the ridge. With J⁻¹ = θᵀ v, I₀⁻¹ is vᵀ (Σ N_k J_k) v.
        v = solved(own.sum(axis=0) + of_fixed(ones))
        covariance, parts = theta.mT @ v, v.mT @ own @ v
        ratios = np.linalg.diagonal(covariance) / (theta**2).sum(axis=1)
        regular &= (np.abs(np.log(ratios)) < np.log(MAX_MISMATCH)).all(axis=1)
        lengths = np.sqrt(np.where(regular[:, None], np.linalg.diagonal(covariance), 1))[..., None]
        ridges, counts = v.mT @ axes / lengths, counts.copy()
        if terms.observed > 1:
            # The observed variables that hold information on θ are one sample.
            shares = np.linalg.trace(parts[: terms.observed] / lengths / lengths.mT).T
            least = NO_SHARE if curvature.repeats == 1 else NO_NOISY_SHARE
            informing = shares > least * shares.sum(axis=1, keepdims=True)
            sample = counts[:, : terms.observed]
            sample[:] = np.where(informing, np.vecdot(sample, informing)[:, None], sample)
        inverse = np.einsum("pk,kpij->pij", counts[:, drawn], parts)
        inverse += of_fixed(counts, ridges) * lengths * lengths.mT
        # A true curvature is the same with a shorter step, to the other side.
        back, exact = -ridges[:, :1] / 4, curvature.repeats == 1
        change = np.log(16 * gram(curvature.times(back, ones, self._step), back)[:, 0, 0])
        regular &= np.abs(change) < (MAX_KINK if exact else MAX_LOG_CHANGE)
        regular &= exact or curvature.is_representative()
        signs, (log_total, log_unit) = np.linalg.slogdet([covariance, inverse])
        regular &= (signs > 0).all(axis=0)
        covariance[~regular] = inverse[~regular] = np.eye(tested.shape[1])
        total = np.linalg.inv(covariance)
        if not identified:
            data = terms.from_data.astype(float)
            alone = theta.mT @ solved(np.tensordot(data[drawn], own, 1) + of_fixed(data))
            regular &= np.abs(np.linalg.eigvals(total @ alone)).max(axis=1) < 1 / MIN_SHARE
        missing = np.where(regular, 0, np.nan)
        return Information(np.linalg.inv(inverse), missing - log_unit, total, missing - log_total)
