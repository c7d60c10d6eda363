"""A density with a supply of draws: first those already in hand, then new ones."""

import numpy as np

from .chains import rhat
from .density import Density, thinned
from .hmc import Checks, Ensemble

FEWEST_DRAWS = 400
MOST_RHAT = 1.05
MOST_DIVERGENT = 0.005


class Posterior:
    """`draws` is (chain, draw, coordinate). They are used as they are only if `exact` says that
    they come from this very density and they pass the checks; otherwise they start new chains.
    """

    def __init__(
        self,
        density: Density,
        draws: np.ndarray | None = None,
        *,
        exact: bool = False,
        divergences: int = 0,
    ) -> None:
        self.density = density
        self.starts = None if draws is None else thinned(draws, 256)
        self.draws: np.ndarray | None = None
        self.checks = Checks()
        self.resampled = False
        self._ensemble: Ensemble | None = None
        if draws is not None and exact:
            count = draws.shape[0] * draws.shape[1]
            enough = count >= FEWEST_DRAWS and draws.shape[1] >= 16
            if enough and divergences <= MOST_DIVERGENT * count:
                mixing = rhat(draws[..., : max(density.leading, 8)])
                if mixing <= MOST_RHAT:
                    self.draws, self.checks = draws, Checks(mixing, divergences, count)

    @property
    def gradients_per_draw(self) -> float:
        return self._ensemble.leapfrogs if self._ensemble else 4

    def first(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The draws in hand, or about `count` new ones if there are none."""
        if self.draws is None:
            self.draws, self.resampled = self.more(count, rng), True
        return self.draws

    def more(self, count: int, rng: np.random.Generator) -> np.ndarray:
        assert self.starts is not None
        if not self.starts.shape[1]:
            return np.empty((64, max(32, count // 64), 0))
        self._ensemble = self._ensemble or Ensemble(self.density, self.starts, rng)
        draws = self._ensemble.draw(count)
        self.checks = self.checks.joined(self._ensemble.checks)
        return draws
