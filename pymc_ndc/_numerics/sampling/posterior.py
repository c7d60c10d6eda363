"""A density with a supply of draws: first those already in hand, then new ones."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..density import FEW, Density, thinned
from . import hmc
from .chains import Checks, passes_between
from .fold import Fold

# With fewer draws, or shorter chains, an error cannot be estimated, so they only start new chains.
MIN_DRAWS, MIN_LENGTH = 400, 16
UNLIKE_MODES = (
    "the posterior has separate modes that are too unlike to be weighed. Remove the symmetry "
    "(order the components, fix the signs), or use firmer priors."
)


@dataclass(frozen=True)
class Posterior:
    """A density, its draws, and the sampler's state for making more.

    `starts` are rows near the density's mass, and `draws` is (chain, draw, coordinate). Either may
    be empty as yet. New chains run on the `folded` density, where they can pass between the modes.
    The `checks` are of all draws so far.
    """

    density: Density
    starts: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    draws: np.ndarray = field(default_factory=lambda: np.empty((0, 0, 0)))
    checks: Checks = field(default_factory=Checks)
    fold: Fold = field(default_factory=Fold)
    resampled: bool = False
    chains: hmc.Chains | None = None

    @classmethod
    def of(cls, density: Density, draws: np.ndarray, checks: Checks | None = None) -> Posterior:
        """Draws are used as they are only with `checks` that they passed for this very density."""
        starts, count = thinned(draws, FEW), draws.shape[0] * draws.shape[1]
        if checks and count >= MIN_DRAWS and draws.shape[1] >= MIN_LENGTH:
            return cls(density, starts, draws, checks._replace(draws=count))
        return cls(density, starts)

    @cached_property
    def folded(self) -> Density:
        return self.fold.apply(self.density)

    def sampled(self, count: int, rng: np.random.Generator) -> Posterior:
        """With the draws in hand, or about `count` new ones if there are none."""
        if len(self.draws):
            return self
        posterior, draws = self.extended(count, rng)
        return replace(posterior, draws=draws, resampled=True)

    def _chains(self, rng: np.random.Generator) -> hmc.Chains:
        return self.chains or hmc.init(self.folded, self.fold.inward(self.starts, rng), rng)

    def sketched(self, rng: np.random.Generator) -> tuple[Posterior, np.ndarray]:
        """A few unchecked rows from the folded density, to show where the chains have gone."""
        chains, points = hmc.sketch(self._chains(rng), rng)
        return replace(self, chains=chains), points

    def extended(self, count: int, rng: np.random.Generator) -> tuple[Posterior, np.ndarray]:
        """About `count` new draws, which it does not keep."""
        if not self.starts.shape[1]:
            return self, np.empty((64, max(32, count // 64), 0))
        chains, draws = hmc.draw(self._chains(rng), count, rng)
        checks = self.checks.joined(chains.checks)
        if self.fold.modes:
            draws, which = self.fold.outward(self.density, draws, rng)
            if not passes_between(which):
                checks = checks._replace(failure=UNLIKE_MODES)
        return replace(self, chains=chains, checks=checks), draws
