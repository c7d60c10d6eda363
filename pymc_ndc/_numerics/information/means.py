"""The mean over M0's posterior of a function that is too costly to evaluate at every draw."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .. import budget
from ..density import Batched, Density, Estimate, chunks, rows
from ..importance.adaptive import ImportanceSample, importance_sample
from ..sampling.chains import DOMINANT_SHARE, Blocks, flat, log_mean, pareto_k, resample
from ..sampling.posterior import Posterior

# With more coordinates, the noise of a fitted shift costs more than the shift gains.
MAX_SHIFTED = 200
# Relative to the squared mean. A standard deviation's posterior from eight rows has about this.
EVEN_VARIANCE = 0.1
# A standard deviation from so many points is known to 15%.
FIRST_POINTS = 24
# With a larger coefficient of variation, the surrogate has missed where the mean lies.
MAX_VARIATION = 2
CORRECTION_SHARE = 0.7  # of the budget; the rest is kept for the verdict
# The share of the points at which a residual must be finite, where f is even and where it is not.
# One more may fail, since the information is itself noisy.
MIN_USABLE_IF_EVEN, MIN_USABLE = 0.9, 0.98
# A term joins a surrogate only if it leaves less than this share of the leave-one-out error.
MIN_GAIN = 0.9


@dataclass(frozen=True)
class Surrogate:
    """A quadratic in the first few coordinates, by forward selection on leave-one-out error."""

    centre: np.ndarray
    scale: np.ndarray
    terms: list[int]
    coefficients: np.ndarray

    @staticmethod
    def _basis(w: np.ndarray) -> np.ndarray:
        i, j = np.triu_indices(min(w.shape[1], 4))
        # Far from the points that it was fitted on, a square would run away.
        near = np.clip(w, -4, 4)
        return np.hstack([np.ones((len(w), 1)), w, near[:, i] * near[:, j]])

    @classmethod
    def fit(cls, x: np.ndarray, values: np.ndarray, size: int) -> Surrogate:
        centre, scale = x[:, :size].mean(axis=0), x[:, :size].std(axis=0) + 1e-300
        basis = cls._basis((x[:, :size] - centre) / scale)

        def held_out_error(terms: list[int]) -> float:
            q = np.linalg.qr(basis[:, terms])[0]
            residual = values - q @ (q.T @ values)
            return float(((residual / np.maximum(1 - (q**2).sum(axis=1), 1e-9)) ** 2).mean())

        terms, error = [0], held_out_error([0])
        while len(terms) < min(len(x) // 3, basis.shape[1]) and error > 1e-8:
            errors = {
                k: held_out_error([*terms, k]) for k in range(basis.shape[1]) if k not in terms
            }
            best = min(errors, key=errors.__getitem__)
            if errors[best] > MIN_GAIN * error:
                break
            terms, error = [*terms, best], errors[best]
        return cls(centre, scale, terms, np.linalg.lstsq(basis[:, terms], values)[0])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        w = (x[:, : len(self.centre)] - self.centre) / self.scale
        return self._basis(w)[:, self.terms] @ self.coefficients


class Tilted(NamedTuple):
    """A log mean of exp(f), and weighted points from the posterior times exp(f)."""

    estimate: Estimate
    points: np.ndarray
    log_weights: np.ndarray
    pareto_k: float
    # Whether exp(f) varies so little that no tail of the posterior can hold much of its mean.
    even: bool


@np.errstate(invalid="ignore")
def on_block(function: Batched, block: np.ndarray) -> np.ndarray:
    return np.concatenate([function(x) for x in chunks(block)]).reshape(block.shape[:2])


def tilted_mean(
    log_function: Batched, null: Density | None, points: Blocks, weights: Blocks, mcse: float = 0
) -> Tilted:
    """log E[exp f] over weighted blocks of points.

    A tilt mostly moves a posterior. Given its density `null`, the points are moved as far and
    reweighted, which is exact and can cut the error tenfold, unless it is already below `mcse`.
    """

    def summarise(blocks: Blocks, values: Blocks) -> Tilted:
        values = [
            np.where(np.isfinite(w) & ~np.isnan(v), v, -np.inf) for v, w in zip(values, weights)
        ]
        tilted = [v + w for v, w in zip(values, weights)]
        estimate = log_mean(values, weights)
        squares = log_mean([2 * v for v in values], weights).value - 2 * estimate.value
        even = bool(np.expm1(min(squares, 1)) < EVEN_VARIANCE)
        return Tilted(estimate, rows(blocks[0]), tilted[0].ravel(), pareto_k(flat(tilted)), even)

    values = [on_block(log_function, block) for block in points]
    plain = summarise(points, values)
    if null is None or not plain.estimate.mcse > mcse or points[0].shape[2] > MAX_SHIFTED:
        return plain

    def shifted(block: np.ndarray, value: np.ndarray) -> np.ndarray:
        # Each half of the chains' length is moved by what the other half says.
        halves, moved = np.array_split(np.arange(block.shape[1]), 2), block.copy()
        for here, there in (halves, halves[::-1]):
            x, f = rows(block[:, there]), np.nan_to_num(value[:, there].ravel(), neginf=0)
            moved[:, here] += (f - f.mean()) @ (x - x.mean(axis=0)) / len(x)
        return moved

    moved = list(map(shifted, points, values))
    with np.errstate(invalid="ignore"):
        values = [
            on_block(log_function, new) + on_block(null.log, new) - on_block(null.log, old)
            for old, new in zip(points, moved)
        ]
    best = min(plain, summarise(moved, values), key=lambda result: result.estimate.mcse)
    return best._replace(even=plain.even)


def tilted_sample(
    log_function: Batched,
    posterior: Posterior | ImportanceSample,
    starts: np.ndarray,
    prior: np.ndarray,
    mcse: float,
    rng: np.random.Generator,
) -> Tilted:
    """log E[exp f] as a ratio of two integrals, each by importance sampling of its own."""
    density = posterior.density

    def log(x: np.ndarray) -> np.ndarray:
        total = density.log(x) + log_function(x)
        return np.where(np.isfinite(total), total, -np.inf)

    def precise(sample: ImportanceSample) -> ImportanceSample:
        error = sample.log_integral.mcse
        return (error > mcse and sample.grown(min((error / mcse) ** 2, 8), rng)) or sample

    if not isinstance(posterior, ImportanceSample):
        posterior = importance_sample(density, starts, prior, rng)
    # The gradient serves only the search for peaks, which are the posterior's own.
    above = importance_sample(replace(density, log=log), starts, prior, rng, peaks=posterior.peaks)
    above, below = precise(above), precise(posterior)
    estimate = above.log_integral.plus(below.log_integral, -1)
    return Tilted(estimate, above.points, above.log_weights, 0.0, False)


def correction(
    residual: Batched,
    tilted: Tilted,
    counts: tuple[int, int],
    mcse: float,
    rng: np.random.Generator,
) -> Estimate:
    """log E[exp residual] under the tilted sample, from between the fewest and the most points.

    A residual is skewed, so a few points can understate its error. They are enough only if it is
    within `mcse` at all of them.
    """
    (fewest, most), count, values = counts, min(counts[0], FIRST_POINTS), np.empty(0)
    while True:
        before = budget.left(CORRECTION_SHARE)
        values = np.r_[values, residual(tilted.points[resample(tilted.log_weights, count, rng)])]
        if (left := budget.left(CORRECTION_SHARE)) < before or not left:
            most = min(most, len(values) + int(count * left / (before - left + 1)))
        usable = values[np.isfinite(values)]
        # Where f is uneven, the points at which it is too large to measure may hold its mean.
        if len(usable) + 1 < (MIN_USABLE_IF_EVEN if tilted.even else MIN_USABLE) * len(values):
            return Estimate(np.nan, np.nan)
        ratios = np.exp(usable - usable.max())
        error = ratios.std(ddof=1) / ratios.mean() / np.sqrt(len(ratios))
        enough = len(values) >= fewest or np.abs(values).max() < mcse
        if (enough and error <= mcse) or len(values) >= most:
            lopsided = ratios.max() > max(DOMINANT_SHARE, 3 / len(ratios)) * ratios.sum()
            if lopsided or ratios.std() > MAX_VARIATION * ratios.mean():
                return Estimate(np.nan, np.nan)
            return Estimate(float(usable.max() + np.log(ratios.mean())), float(error))
        wanted = max(len(values) * budget.OVERSHOOT * (error / mcse) ** 2, fewest)
        count = max(FIRST_POINTS // 3, int(min(wanted, most)) - len(values))
