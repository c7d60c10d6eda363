"""The integral of each slice on one side of a value of its first coordinate."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from .normals import Slices
from .weights import Independent, Points, Sampler


@dataclass(frozen=True)
class _Folded(Independent):
    """Points whose quantiles along a direction become those of the normal's part beyond an edge.

    So a side that the normal hardly reaches is sampled as well as any other. The last column of a
    slice's base is its number.
    """

    directions: np.ndarray  # whitened, and pointing into the side
    edges: np.ndarray

    def draw(self, slices: Slices, count: int, rng: np.random.Generator) -> Points:
        u, logs, control = super().draw(slices, count, rng)
        which = slices.bases[:, -1:].astype(int)
        directions, log_mass = self.directions[which], special.log_ndtr(-self.edges[which])
        t = np.vecdot(u, directions)
        moved = -special.ndtri_exp(log_mass + special.log_ndtr(-t))
        log_jacobian = log_mass + (moved**2 - t**2) / 2
        return Points(u + (moved - t)[..., None] * directions, logs - log_jacobian, control)


def on_side(sampler: Sampler, value: float, sign: float) -> Sampler:
    """For slices that are numbered in order: above the value if the sign is 1, or else below."""
    centres, roots = sampler.normals
    spreads = sign * np.linalg.norm(roots[:, 0], axis=1)
    source = _Folded(roots[:, 0] / spreads[:, None], (value - centres[:, 0]) / spreads)
    return replace(sampler, source=source)
