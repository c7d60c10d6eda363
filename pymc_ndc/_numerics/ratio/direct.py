"""The ratio of two integrals that importance sampling has found one by one."""

import numpy as np

from ..density import Estimate, rows, thinned
from ..importance.adaptive import Weighted
from ..metric import Metric
from ..sampling.hmc import Checks


class DirectRatio:
    """log(∫ null / ∫ full), with what `Ratio` tells of the two posteriors."""

    method, overlap, samples_null = "importance sampling", 1.0, True

    def __init__(self, full: Weighted, null: Weighted, truncated: bool) -> None:
        self.full, self.null, self.size = full, null, full.points.shape[1]
        self.truncated = truncated or any(_meets_a_wall(model) for model in (full, null))

    @property
    def estimate(self) -> Estimate:
        return self.null.log_integral.plus(self.full.log_integral, -1)

    @property
    def checks(self) -> Checks:
        return self.full.checks.joined(self.null.checks)

    @property
    def null_metric(self) -> Metric:
        assert self.null.draws is not None
        x, density = thinned(self.null.draws, 256), self.null.density
        if not x.shape[1]:
            return Metric(np.empty(0), np.empty(0), np.empty((0, 0)), np.empty((0, 0)))
        return Metric.fit(x, density.with_gradient(x)[1], density.leading)

    def grow(self, factor: float) -> bool:
        return any([model.grow(factor) for model in (self.full, self.null)])

    def images(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """No map joins the two posteriors, so each of M1's points stands for its own φ."""
        return x[:, self.size - self.null.points.shape[1] :]

    def null_sample(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        points, log_weights = self.null.points, self.null.log_weights
        shape = (64, len(points) // 64)
        return [points.reshape(*shape, points.shape[1])], [log_weights.reshape(shape)]

    def null_draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rows(self.null.more(count + 64, rng))[:count]


def _meets_a_wall(model: Weighted) -> bool:
    """Whether the density drops to zero between one draw and another's mirror image."""
    assert model.draws is not None
    x = thinned(model.draws, 256)
    return bool(x.shape[1] and np.isinf(model.density.log(x + (x - x[::-1]) / 2)).mean() > 0.02)
