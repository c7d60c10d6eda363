"""Draws of a posterior, and how far they can be trusted."""

from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from .._numerics.density import Density
from .._numerics.sampling.chains import Checks
from .._numerics.sampling.posterior import Posterior


class Status(IntEnum):
    """What is known of some draws, from the worst to the best."""

    FAILED = 0  # chains on this posterior failed their checks
    IRREGULAR = 1  # it has a shape that chains measure badly, whatever their checks say
    STARTS = 2  # nothing shows that they are of this posterior, so they only start new chains
    CONVERGED = 3
    COMPLETE = 4  # and a search has found no mass that they lack


@dataclass(frozen=True)
class Draws:
    """`points` is (chain, draw, coordinate)."""

    points: np.ndarray
    status: Status = Status.STARTS
    checks: Checks = field(default_factory=Checks)

    def at_most(self, status: Status, points: np.ndarray | None = None) -> "Draws":
        """For a related posterior, of which less is known. What went wrong is not forgotten."""
        points = self.points if points is None else points
        return replace(self, points=points, status=min(self.status, status))

    def posterior(self, density: Density) -> Posterior:
        usable = self.status >= Status.CONVERGED
        return Posterior.of(density, self.points, self.checks if usable else None)
