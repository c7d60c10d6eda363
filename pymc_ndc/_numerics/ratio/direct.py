"""The ratio of two integrals that importance sampling has found one by one."""

from dataclasses import dataclass, replace

import numpy as np

from ..density import FEW, Estimate, rows, thinned
from ..importance.adaptive import ImportanceSample
from ..metric import Metric
from ..sampling.chains import Checks

# The share of points just beyond the draws that have zero density at an edge. It is above zero so
# that a few overflows in a far tail do not count.
MIN_OUTSIDE = 0.02


def is_truncated(sample: ImportanceSample) -> bool:
    """Whether the density drops to zero just beyond the draws, as at an edge of its support."""
    x = thinned(sample.draws, FEW)
    beyond = x + (x - x[::-1]) / 2
    return bool(x.shape[1] and np.isinf(sample.density.log(beyond)).mean() > MIN_OUTSIDE)


@dataclass(frozen=True)
class DirectRatio:
    """The ratio of two importance samples' integrals, with the interface of a `BridgedRatio`.

    `estimate` is log(∫ null / ∫ full).
    """

    full: ImportanceSample
    null: ImportanceSample
    truncated: bool

    method, overlap, samples_null = "importance sampling", 1.0, True

    @property
    def estimate(self) -> Estimate:
        return self.null.log_integral.plus(self.full.log_integral, -1)

    @property
    def checks(self) -> Checks:
        return self.full.checks.joined(self.null.checks)

    @property
    def null_metric(self) -> Metric:
        x, density = thinned(self.null.draws, FEW), self.null.density
        if not x.shape[1]:
            return Metric(np.empty(0), np.empty(0), np.empty((0, 0)), np.empty((0, 0)))
        return Metric.fit(x, density.with_gradient(x)[1], density.leading)

    def grown(self, factor: float, rng: np.random.Generator) -> DirectRatio | None:
        """With about `factor` times the points. None once neither sample can grow."""
        full, null = self.full.grown(factor, rng), self.null.grown(factor, rng)
        grown = replace(self, full=full or self.full, null=null or self.null)
        return grown if full or null else None

    def images(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """No map joins the two posteriors, so each of M1's points stands for its own φ."""
        return x[:, x.shape[1] - self.null.points.shape[1] :]

    def null_sample(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """M0's points and log weights, as one block of 64 independent chains."""
        points, log_weights = self.null.points, self.null.log_weights
        shape = (64, len(points) // 64)
        return [points.reshape(*shape, points.shape[1])], [log_weights.reshape(shape)]

    def null_draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rows(self.null.resample(count + 64, rng))[:count]
