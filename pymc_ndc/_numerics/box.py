"""A box of values of the tested parameter, and densities restricted to it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .density import FEW, MIN_POINTS, Density, thinned
from .metric import Metric, moderate
from .tails import Limits, continued

# A shear that multiplies a coordinate's variance by more than this is dropped. The limit is
# generous, since draws that are only starting points have the wrong spread.
MAX_ADDED_VARIANCE = 1e4


class Shear(NamedTuple):
    """A shift of the other coordinates by `slopes` times (θ - `origin`)."""

    origin: np.ndarray
    slopes: np.ndarray

    def at(self, z: np.ndarray) -> np.ndarray:
        return (z[..., : len(self.origin)] - self.origin) @ self.slopes


@dataclass(frozen=True)
class Box:
    """Bounds on the first coordinates of a point. Each may be infinite.

    Taking logs of a bounded θ would bend the posterior's straight ridge. With a `shear`, the other
    coordinates are measured from that ridge first.
    """

    lower: np.ndarray
    upper: np.ndarray
    shear: Shear | None = None

    @classmethod
    def everything(cls, size: int) -> Box:
        return cls(np.full(size, -np.inf), np.full(size, np.inf))

    @property
    def size(self) -> int:
        return len(self.lower)

    @property
    def empty(self) -> bool:
        return bool(np.any(self.lower >= self.upper))

    @property
    def has_bound(self) -> np.ndarray:
        """For each coordinate."""
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    @property
    def bounded(self) -> bool:
        return bool(self.has_bound.any())

    def within(self, other: Box) -> Box:
        """The intersection."""
        return Box(np.maximum(self.lower, other.lower), np.minimum(self.upper, other.upper))

    def simplest(self) -> Box:
        return self

    def holds(self, points: np.ndarray) -> np.ndarray:
        theta = points[..., : self.size]
        return np.asarray(((self.lower <= theta) & (theta <= self.upper)).all(axis=-1))

    def scaled(self, centre: np.ndarray, factor: float) -> Box:
        return Box(centre + factor * (self.lower - centre), centre + factor * (self.upper - centre))

    def complement(self) -> Iterator[Box]:
        """Disjoint boxes that cover all that is outside this one."""
        for i in range(self.size):
            before, here = np.arange(self.size) < i, np.arange(self.size) == i
            lower = np.where(before, self.lower, -np.inf)
            upper = np.where(before, self.upper, np.inf)
            yield Box(lower, np.where(here, self.lower, upper))
            yield Box(np.where(here, self.upper, lower), upper)

    def padded(self, size: int) -> Box:
        """With further coordinates, which have no bounds."""
        more = np.full(size - self.size, np.inf)
        return Box(np.r_[self.lower, -more], np.r_[self.upper, more])

    def without(self, other: Box) -> list[Box]:
        """Disjoint boxes that cover all of this one that is outside the other."""
        if self.within(other).empty:
            return [self]
        return [part for box in other.complement() if not (part := self.within(box)).empty]

    def _sides(self) -> Iterator[tuple[int, float, float]]:
        """The index and the bounds of each coordinate that has any."""
        return ((int(i), self.lower[i], self.upper[i]) for i in np.flatnonzero(self.has_bound))

    @np.errstate(all="ignore")
    def constrain(self, x: np.ndarray) -> tuple[np.ndarray, ...]:
        """Map unbounded points into the box, by the inverse of a log or a logit.

        Returns the points, the log Jacobian, each bounded coordinate's derivative, and the log
        Jacobian's gradient.
        """
        z, log = x.copy(), np.zeros(len(x))
        slope, log_grad = np.ones((len(x), self.size)), np.zeros((len(x), self.size))
        for i, lower, upper in self._sides():
            u = x[:, i]
            if np.isfinite(upper - lower):
                share = special.expit(u)
                z[:, i], log_grad[:, i] = lower + (upper - lower) * share, 1 - 2 * share
                slope[:, i] = (upper - lower) * share * special.expit(-u)
                log += np.log(upper - lower) + special.log_expit(u) + special.log_expit(-u)
            else:
                slope[:, i], log_grad[:, i] = np.exp(u) if np.isinf(upper) else -np.exp(u), 1
                z[:, i] = (lower if np.isfinite(lower) else upper) + slope[:, i]
                log += u
        if self.shear:
            z[:, self.size :] += self.shear.at(z)
        return z, log, slope, log_grad

    @np.errstate(all="ignore")
    def unconstrain(self, z: np.ndarray) -> np.ndarray:
        """NaN outside the box. A draw that was rounded onto an edge is put just inside."""
        x = z.copy() if self.bounded else z
        for i, lower, upper in self._sides():
            least = np.fmax(np.spacing(np.abs([lower, upper])), 1e-300)
            gaps = z[..., i] - lower, upper - z[..., i]
            above, below = (np.log(np.where(gap == 0, tiny, gap)) for gap, tiny in zip(gaps, least))
            x[..., i] = below if np.isinf(lower) else above if np.isinf(upper) else above - below
        if self.shear:
            x[..., self.size :] -= self.shear.at(z)
        return x

    def along_ridge(self, density: Density, draws: np.ndarray, origin: np.ndarray) -> Box:
        """The same box, sheared if it has any bound."""
        if not self.bounded:
            return self
        return replace(self, shear=Shear(origin, ridge(density, early_draws(draws), self.size)))

    def restrict(self, density: Density, jacobian: bool = True) -> Density:
        """The density within the box, on coordinates that have no bounds.

        A likelihood is not a density of the parameters, so it takes no `jacobian`.
        """
        if not self.bounded:
            return density

        def log(x: np.ndarray) -> np.ndarray:
            z, log_jacobian, _, _ = self.constrain(x)
            return density.log(z) + (log_jacobian if jacobian else 0)

        def with_gradient(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            z, log_jacobian, slope, log_grad = self.constrain(x)
            value, gradient = density.with_gradient(z)
            with np.errstate(all="ignore"):
                if self.shear:
                    gradient[:, : self.size] += gradient[:, self.size :] @ self.shear.slopes.T
                gradient[:, : self.size] = gradient[:, : self.size] * slope + log_grad * jacobian
            return value + (log_jacobian if jacobian else 0), gradient

        # With only an upper bound, that is the end at -∞.
        flipped = np.isinf(self.lower)
        ends = np.where(flipped, self.upper, self.lower), np.where(flipped, self.lower, self.upper)
        limits = Limits(*np.where(self.has_bound, Limits.of_ends(*ends), [[-np.inf], [np.inf]]))
        return continued(replace(density, log=log, with_gradient=with_gradient), limits)

    def draws_inside(self: Any, draws: np.ndarray) -> np.ndarray:
        """Each chain's visits to the box, which are a chain of the restricted density."""
        if not self.bounded or (inside := self.holds(draws)).all():
            return draws
        length = inside.sum(axis=1).min()
        return np.stack([chain[mask][:length] for chain, mask in zip(draws, inside)])

    def starts_from(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draws moved to just inside the box, along the ridge if it is sheared."""
        z = thinned(draws, FEW)
        theta = z[:, : self.size]
        reach = np.minimum(theta.std(axis=0), self.upper - self.lower)
        depth = rng.uniform(0.02, 0.98, theta.shape) * reach
        moved = np.where(theta <= self.lower, self.lower + depth, theta)
        moved = np.where(theta >= self.upper, self.upper - depth, moved)
        follow = (moved - theta) @ self.shear.slopes if self.shear else 0
        return np.hstack([moved, z[:, self.size :] + follow])


def early_draws(draws: np.ndarray) -> np.ndarray:
    """The ratio's estimator leaves the first eighth out, so fitting to it adds little bias."""
    return draws[:, : max(draws.shape[1] // 8, 64)]


def ridge(density: Density, draws: np.ndarray, size: int) -> np.ndarray:
    """The regression of the other coordinates on the first `size`."""
    z = thinned(draws, min(FEW, draws.shape[0] * draws.shape[1]))
    gradient = density.with_gradient(z)[1]
    if (usable := moderate(z, gradient)).sum() < MIN_POINTS:
        return np.zeros((size, z.shape[1] - size))
    metric = Metric.fit(z[usable], gradient[usable], density.leading)
    axes = metric.stretch(np.eye(size, z.shape[1]))
    slopes = np.linalg.solve(axes[:, :size], axes[:, size:])
    # Gradients that blow up at a bound can point anywhere. A true ridge does not add spread.
    theta, phi = z[usable, :size], z[usable, size:]
    return slopes * ((phi - theta @ slopes).var(axis=0) < MAX_ADDED_VARIANCE * phi.var(axis=0))
