"""A density with a supply of draws: first those already in hand, then new ones."""

from dataclasses import replace

import numpy as np

from ..density import Density, rows, thinned
from .chains import passes_between
from .fold import Fold
from .hmc import Checks, Ensemble

MIN_DRAWS = 400


class Posterior:
    """`draws` is (chain, draw, coordinate). They are used as they are only if they come with the
    `checks` that they passed as draws of this very density; otherwise they start new chains.
    Those run on the `folded` density, where they can pass between the modes.
    """

    def __init__(
        self,
        density: Density,
        draws: np.ndarray | None = None,
        *,
        checks: Checks | None = None,
        fold: Fold = Fold(),  # noqa: B008
    ) -> None:
        self.density, self.fold, self.folded = density, fold, fold.apply(density)
        self.starts = None if draws is None else thinned(draws, 256)
        self.draws: np.ndarray | None = None
        self.checks = Checks()
        self.resampled = False
        self._ensemble: Ensemble | None = None
        if draws is not None and checks:
            count = draws.shape[0] * draws.shape[1]
            if count >= MIN_DRAWS and draws.shape[1] >= 16:
                self.draws, self.checks = draws, replace(checks, draws=count)

    @property
    def gradients_per_draw(self) -> float:
        return self._ensemble.leapfrogs if self._ensemble else 4

    def first(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The draws in hand, or about `count` new ones if there are none."""
        if self.draws is None:
            self.draws, self.resampled = self.more(count, rng), True
        return self.draws

    def _chains(self, rng: np.random.Generator) -> Ensemble:
        assert self.starts is not None
        if self._ensemble is None:
            self._ensemble = Ensemble(self.folded, self.fold.inward(self.starts, rng), rng)
        return self._ensemble

    def sketch(self, rng: np.random.Generator) -> np.ndarray:
        """A few unchecked rows from the folded density, to show where the chains have gone."""
        return rows(self._chains(rng).sketch())

    def more(self, count: int, rng: np.random.Generator) -> np.ndarray:
        assert self.starts is not None
        if not self.starts.shape[1]:
            return np.empty((64, max(32, count // 64), 0))
        ensemble = self._chains(rng)
        draws = ensemble.draw(count)
        self.checks = self.checks.joined(ensemble.checks)
        if self.fold.modes:
            draws, which = self.fold.outward(self.density, draws, rng)
            if not passes_between(which):
                self.checks.failure = (
                    "the posterior has separate modes that are too unlike to be weighed. Remove "
                    "the symmetry (order the components, fix the signs), or use firmer priors."
                )
        return draws
