"""Coordinates in which each group effect has no skew.

A marginal likelihood compares a posterior with a normal density, and the small skews of many
effects add up to no overlap at all.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..density import FEW, Density, chunks, thinned
from ..metric import Metric
from ..sampling.posterior import Posterior

# The warp is a parabola within about so many standard deviations, and straight beyond.
REACH = 4
# With fewer effects the skews are harmless, and removing them bends the effects' ridge.
MIN_EFFECTS = 300


@dataclass(frozen=True)
class Skew:
    """An elementwise warp from v, which has no skew, to x.

    x = metric.colour(v + bend × (√(v² + REACH²) − REACH)).
    """

    metric: Metric
    bend: np.ndarray

    @classmethod
    def fit(cls, density: Density, x: np.ndarray) -> Skew:
        """If w = v + b v² for a standard normal v, the gradient in w is about 3 b w² − w."""
        gradient = np.nan_to_num(density.with_gradient(x)[1])
        metric = Metric.fit(x, gradient, density.leading)
        w, gradient = metric.whiten(x), metric.white_gradient(gradient)
        features = np.stack([np.ones(w.shape), w, np.hypot(w, REACH)])
        products = np.einsum("anc,bnc->cab", features, features)
        fit = np.linalg.pinv(products) @ np.einsum("anc,nc->ca", features, gradient)[..., None]
        # The warp is monotone only while the bend is within ±1.
        bend = np.clip(fit[:, 2, 0] / 3, -0.8, 0.8)
        bend[: density.leading] = 0
        return cls(metric, bend)

    def apply(self, density: Density) -> Density:
        """The density of v, which has the same integral."""

        def moved(v: np.ndarray) -> tuple[np.ndarray, ...]:
            root = np.sqrt(v**2 + REACH**2)
            slope = 1 + self.bend * v / root
            log_volume = np.log(slope).sum(axis=1) + self.metric.log_det
            return self.metric.colour(v + self.bend * (root - REACH)), log_volume, slope, root

        def log(v: np.ndarray) -> np.ndarray:
            x, log_volume, *_ = moved(v)
            return density.log(x) + log_volume

        def with_gradient(v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            x, log_volume, slope, root = moved(v)
            value, gradient = density.with_gradient(x)
            stretching = self.bend * REACH**2 / (root * root * root * slope)
            return value + log_volume, self.metric.white_gradient(gradient) * slope + stretching

        return replace(density, log=log, with_gradient=with_gradient)

    def inward(self, draws: np.ndarray) -> np.ndarray:
        """Draws of x, as draws of v."""

        def solved(x: np.ndarray) -> np.ndarray:
            a, shrink = self.metric.whiten(x) + self.bend * REACH, 1 - self.bend**2
            return (a - self.bend * np.sqrt(a**2 + shrink * REACH**2)) / shrink

        return np.concatenate([solved(x) for x in chunks(draws)]).reshape(draws.shape)


def without_skew(posterior: Posterior) -> Posterior:
    """With many effects it is in other coordinates, and then only its integral is of use."""
    density, draws = posterior.density, posterior.draws
    if posterior.fold.modes or draws.shape[2] - density.leading < MIN_EFFECTS:
        return posterior
    # A ratio fits its transport on the first eighth too, and leaves that out of its estimate.
    skew = Skew.fit(density, thinned(draws[:, : draws.shape[1] // 8], 400))
    draws = skew.inward(draws)
    return Posterior(skew.apply(density), thinned(draws, FEW), draws, posterior.checks)
