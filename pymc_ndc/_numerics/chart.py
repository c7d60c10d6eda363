"""Coordinates that begin with a nonlinear function θ, which takes the place of some of the others.

Those are the *pivots*. They are found from θ and the rest by Newton's method.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .box import Box
from .density import prefixed
from .roots import MAX_ITERATIONS, find_roots

# θ (point, element) and its Jacobian (point, element, coordinate) at some points.
WithJacobian = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
# In standard deviations. A central difference over it is exact to about ten digits.
STEP = 1e-4
# A pivot that comes back within this many standard deviations is the same root.
SAME_ROOT = 1e-5
# The share of a distribution that a chart may miss, which is an error of as much in a log.
MAX_MISSED = 0.005


@np.errstate(all="ignore")
def log_volume(function: WithJacobian, x: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """log √det(J Jᵀ), for the Jacobian J in coordinates that are measured in `scales`."""
    slopes = function(x)[1] * scales
    sizes = np.abs(slopes).max(axis=2, keepdims=True)
    unit = slopes / sizes
    return np.linalg.slogdet(unit @ unit.mT)[1] / 2 + np.log(sizes).sum(axis=(1, 2))


@np.errstate(all="ignore")
def log_volume_gradient(
    function: WithJacobian, x: np.ndarray, scales: np.ndarray, spreads: np.ndarray
) -> np.ndarray:
    """It is a product of each element's Hessian with a vector, and so a difference of gradients."""
    slopes = np.nan_to_num(function(x)[1] * scales, posinf=0, neginf=0)
    sizes = np.abs(slopes).max(axis=2, keepdims=True)
    vectors = np.linalg.pinv(np.nan_to_num(slopes / sizes)).mT / sizes * scales
    lengths = np.abs(vectors / spreads).max(axis=2, keepdims=True) / STEP
    ends = x[:, None] + np.array([1, -1])[:, None, None, None] * vectors / lengths
    moved = function(ends.reshape(-1, x.shape[1]))[1].reshape(*ends.shape[:3], -1, x.shape[1])
    ahead, behind = np.einsum("spiic->spic", moved)
    return ((ahead - behind) * lengths).sum(axis=1) / 2


@dataclass(frozen=True)
class Chart:
    """The map from z = (θ, the coordinates that are kept) back to the original coordinates x.

    Newton's method starts from `centre`. Its pivots are the same function of z in every call.
    """

    function: WithJacobian
    pivots: np.ndarray
    centre: np.ndarray
    spreads: np.ndarray
    support: Box  # of θ
    iterations: int = MAX_ITERATIONS

    @property
    def kept(self) -> np.ndarray:
        return np.delete(np.arange(len(self.centre)), self.pivots)

    def encode(self, x: np.ndarray) -> np.ndarray:
        return prefixed(self.function(x)[0], x[:, self.kept])

    @np.errstate(all="ignore")
    def decode(self, z: np.ndarray) -> np.ndarray:
        """The pivots are NaN where no value of them gives θ."""
        pivots, size = self.pivots, len(self.pivots)
        x = np.tile(self.centre, (len(z), 1))
        x[:, self.kept] = z[:, size:]
        # With θ unbounded too, the equations are often linear, as that of an odds ratio is.
        wanted = self.support.unconstrain(z[:, :size])

        def system(values: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            points = x[rows]
            points[:, pivots] = values
            theta, slopes = self.function(points)
            free = self.support.unconstrain(theta)
            stretch = self.support.constrain(free)[2][..., None]
            return free - wanted[rows], slopes[..., pivots] / stretch

        x[:, pivots] = find_roots(
            system, x[:, pivots], self.spreads[pivots], iterations=self.iterations
        ).points
        return x

    @np.errstate(all="ignore")
    def pulled_back(self, x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """A gradient in x as one in z, by the implicit function theorem."""
        slopes = self.function(x)[1]
        square = slopes[..., self.pivots]
        regular = np.isfinite(np.linalg.slogdet(square)[1])
        square[~regular] = np.eye(len(self.pivots))
        of_theta = np.linalg.solve(square.mT, gradient[:, self.pivots, None])
        return np.hstack([of_theta[..., 0], (gradient - (of_theta * slopes).sum(1))[:, self.kept]])

    def covers(self, x: np.ndarray) -> np.ndarray:
        """Which points it reaches. Others have a second root, which it takes in their place."""
        gaps = (self.decode(self.encode(x)) - x) / (self.spreads + np.abs(x - self.centre))
        return np.abs(gaps).max(axis=1) < SAME_ROOT

    def shortened(self, x: np.ndarray) -> Chart:
        """With twice the iterations that these points need.

        A search for modes goes where no pivot has the digits to give θ, and every batch would
        otherwise wait for those rows.
        """
        covered = self.covers(x).mean()
        for count in (2, 4, 8, 16):
            if replace(self, iterations=count).covers(x).mean() >= covered - MAX_MISSED:
                return replace(self, iterations=2 * count)
        return self
