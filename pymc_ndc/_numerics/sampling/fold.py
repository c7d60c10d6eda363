"""Lay a posterior's separate modes on top of one another (Wang, Jones and Meng 2022).

Weights that sum to one share the density out among the modes, and each share is moved onto the
first mode by an affine map. The sum has one mode and exactly the same integral, whatever the maps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..density import Density, product
from ..metric import Metric

# The weights are those of Student-t densities, so that a wide mode does not claim another's tail.
DEGREES = 10
# What one weight at one point is charged, in array elements, so that the budget sees a fold's work.
WEIGHT_COST = 500


@dataclass(frozen=True)
class Fold:
    """A Warp-U transformation, with one affine map for each mode. With none, nothing is moved."""

    modes: Sequence[Metric] = ()

    def _log_weights(self, x: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """(mode, point), and the gradient of each before they are normalised."""
        logs, gradients, power = [], [], (DEGREES + x.shape[1]) / 2
        for mode in self.modes:
            w = mode.whiten(x)
            square = DEGREES + np.vecdot(w, w)
            logs.append(-power * np.log(square) - mode.log_det)
            gradients.append(mode.coloured_gradient(w * (-2 * power / square)[:, None]))
        return logs - np.logaddexp.reduce(logs), gradients

    def shares(self, density: Density) -> list[Density]:
        """Densities that add up to `density`: one for each mode."""

        @np.errstate(all="ignore")
        def log(k: int, x: np.ndarray) -> np.ndarray:
            return self._log_weights(x)[0][k]

        @np.errstate(all="ignore")
        def with_gradient(k: int, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            logs, slopes = self._log_weights(x)
            return logs[k], slopes[k] - np.einsum("kp,kpi->pi", np.exp(logs), slopes)

        return [
            product(density, Density(partial(log, k), partial(with_gradient, k), density.leading))
            for k in range(len(self.modes))
        ]

    @np.errstate(all="ignore")
    def _log_terms(self, density: Density, x: np.ndarray) -> np.ndarray:
        """What each mode adds to the folded density: (mode, point)."""
        w, pairs = self.modes[0].whiten(x), zip(self.modes, self.shares(density))
        logs = [share.log(mode.colour(w)) + mode.log_det for mode, share in pairs]
        return np.array(logs) - self.modes[0].log_det

    def apply(self, density: Density) -> Density:
        """The folded density, which lies where the first mode does."""
        if not self.modes:
            return density
        first, shares = self.modes[0], self.shares(density)

        @np.errstate(all="ignore")
        def with_gradient(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            w, logs, slopes = first.whiten(x), [], []
            for mode, share in zip(self.modes, shares):
                log, gradient = share.with_gradient(mode.colour(w))
                logs.append(log + mode.log_det)
                slopes.append(np.nan_to_num(mode.white_gradient(gradient)))
            total = np.logaddexp.reduce(logs)
            slope = np.einsum("kp,kpi->pi", np.nan_to_num(np.exp(logs - total)), slopes)
            return total - first.log_det, first.coloured_gradient(slope)

        def log(x: np.ndarray) -> np.ndarray:
            return np.logaddexp.reduce(self._log_terms(density, x))

        cost = len(self.modes) * (density.cost + len(self.modes) * WEIGHT_COST)
        return Density(log, with_gradient, density.leading, cost)

    def points_by_mode(self, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Draws from each mode's normal approximation."""
        return [mode.colour(rng.normal(size=(count, len(mode.scale)))) for mode in self.modes]

    def inward(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draws of the density, as draws of the folded one."""
        if not self.modes:
            return draws
        x = draws.reshape(-1, draws.shape[-1])
        which, w = _pick(self._log_weights(x)[0], rng), np.empty(x.shape)
        for k, mode in enumerate(self.modes):
            w[which == k] = mode.whiten(x[which == k])
        return self.modes[0].colour(w).reshape(draws.shape)

    def outward(
        self, density: Density, draws: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The reverse, and the mode that each draw went to."""
        x = draws.reshape(-1, draws.shape[-1])
        which, x = _pick(self._log_terms(density, x), rng), self.modes[0].whiten(x)
        for k, mode in enumerate(self.modes):
            x[which == k] = mode.colour(x[which == k])
        return x.reshape(draws.shape), which.reshape(draws.shape[:-1])


def _pick(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A categorical draw for each column, by the Gumbel-max trick."""
    return np.asarray((log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=0))
