"""A set cut out by linear bounds, and coordinates in which a normal posterior within it is normal.

Taking logs of the distances to the bounds would skew that posterior. Here each whitened coordinate
in turn is a quantile of a normal distribution, truncated to what the bounds leave it given the
earlier ones. This is the separation of variables of Genz (1992), used as a map.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from .box import Box, Shear, early_draws, ridge
from .density import FEW, LOG_2PI, Density, rows, thinned
from .linear_bounds import interior_point
from .normal import MIN_WIDTH, log_interval_mass

# A row of unit length with a smaller part outside the span of others depends on them.
DEPENDENT = 1e-7
# A draw that was rounded onto a face is put at this normal score, where doubles end.
ON_FACE = 8.0
# In standard deviations. A posterior that is nearer to an edge of its support may be piled on it.
CLEARANCE = 3


class Frame(NamedTuple):
    """θ = origin + y @ axes, in which bound j is lower[j] < y @ slopes[j] < upper[j].

    The last coordinate of y that it reads is number steps[j], with a slope of 1.
    """

    origin: np.ndarray
    axes: np.ndarray
    slopes: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    steps: np.ndarray

    def ends(self, y: np.ndarray, i: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Coordinate i's lower and upper end given the earlier ones, each with its slopes."""
        mine = self.steps == i
        slopes = self.slopes[mine, :i]
        for edge, tightest in ((self.lower, np.argmax), (self.upper, np.argmin)):
            ends = edge[mine] - y[:, :i] @ slopes.T
            chosen = tightest(ends, axis=1)
            yield ends[np.arange(len(y)), chosen], -slopes[chosen]


def _frame(forms: np.ndarray, bounds: Box, theta: np.ndarray) -> Frame:
    """For draws of θ. The least probable bound comes first, which keeps the later ones mild."""
    origin, spread, used = theta.mean(axis=0), theta.std(axis=0), bounds.has_bound
    correlation = np.atleast_2d(np.corrcoef(theta.T)) + 1e-12 * np.eye(len(origin))
    root = spread[:, None] * np.linalg.cholesky(correlation)
    lengths = np.linalg.norm(forms[used] @ root, axis=1)
    slopes = forms[used] @ root / lengths[:, None]
    lower, upper = (
        (edge - forms @ origin)[used] / lengths for edge in (bounds.lower, bounds.upper)
    )
    basis = np.empty((0, len(origin)))
    for row in (*slopes[np.argsort(log_interval_mass(lower, upper))], *np.eye(len(origin))):
        if (length := np.linalg.norm(rest := row - basis @ row @ basis)) > DEPENDENT:
            basis = np.vstack([basis, rest / length])
    slopes = slopes @ basis.T
    steps = np.array([np.flatnonzero(np.abs(row) > DEPENDENT)[-1] for row in slopes])
    last = slopes[np.arange(len(steps)), steps]
    lower, upper = np.sort([lower / last, upper / last], axis=0)
    return Frame(origin, basis @ root.T, slopes / last[:, None], lower, upper, steps)


def _score(log_below: np.ndarray, log_above: np.ndarray) -> np.ndarray:
    """The normal quantile, from whichever of its two tails has the digits."""
    smaller = special.ndtri_exp(np.minimum(log_below, log_above))
    return np.where(log_below < log_above, smaller, -smaller)


@dataclass(frozen=True)
class Polytope:
    """The points whose first coordinates θ have forms @ θ within `bounds`.

    Once it is `fitted` to a posterior, it maps and restricts as a `Box` does.
    """

    forms: np.ndarray
    bounds: Box
    shear: Shear | None = None
    frame: Frame | None = None

    bounded = True

    @property
    def size(self) -> int:
        return self.forms.shape[1]

    @property
    def empty(self) -> bool:
        return self.bounds.empty or self._inner_point() is None

    def _inner_point(self) -> np.ndarray | None:
        """Found in the fit's units if there is one, and otherwise in units of the bounds."""
        if frame := self.frame:
            y = interior_point(frame.slopes, Box(frame.lower, frame.upper))
            return None if y is None else frame.origin + y @ frame.axes
        edges = np.abs([self.bounds.lower, self.bounds.upper])
        unit = edges[np.isfinite(edges)].max() or 1
        x = interior_point(self.forms * unit, self.bounds)
        return None if x is None else x * unit

    def simplest(self) -> Box | Polytope:
        """A box, if only the first forms have bounds. Those are always θ's own elements."""
        if self.bounds.has_bound[self.size :].any():
            return self
        return Box(self.bounds.lower[: self.size], self.bounds.upper[: self.size])

    def holds(self, points: np.ndarray) -> np.ndarray:
        return self.bounds.holds(points[..., : self.size] @ self.forms.T)

    draws_inside = Box.draws_inside

    def fitted(self, draws: np.ndarray) -> Polytope:
        return replace(self, frame=_frame(self.forms, self.bounds, rows(draws[..., : self.size])))

    def along_ridge(self, density: Density, draws: np.ndarray, origin: np.ndarray) -> Polytope:
        early = early_draws(draws)
        return replace(self.fitted(early), shear=Shear(origin, ridge(density, early, self.size)))

    @np.errstate(all="ignore")
    def constrain(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, list]:
        """Map unbounded points into the set: the points, the log Jacobian, and each step's work.

        Where earlier coordinates leave a later one no room, the log Jacobian is -inf.
        """
        frame = self.frame
        assert frame
        y, log, tape = x[:, : self.size].copy(), np.linalg.slogdet(frame.axes)[1], []
        for i in range(frame.steps.max() + 1):
            (a, of_a), (b, of_b) = frame.ends(y, i)
            below, above = special.log_ndtr([x[:, i], -x[:, i]])
            tails = (
                np.logaddexp(special.log_ndtr(s * a) + above, special.log_ndtr(s * b) + below)
                for s in (1, -1)
            )
            y[:, i] = np.clip(_score(*tails), a, b)
            mass = np.where(a < b, log_interval_mass(a, b), -np.inf)
            log = log + (log_slope := mass + (y[:, i] ** 2 - x[:, i] ** 2) / 2)
            tape.append((y[:, i], log_slope, mass, ((a, of_a, above, -1), (b, of_b, below, 1))))
        z = np.hstack([frame.origin + y @ frame.axes, x[:, self.size :]])
        if self.shear:
            z[:, self.size :] += self.shear.at(z)
        return z, np.where(np.isfinite(log), log, -np.inf), tape

    @np.errstate(all="ignore")
    def unconstrain(self, z: np.ndarray) -> np.ndarray:
        """NaN outside the set."""
        frame = self.frame
        assert frame
        x = z.reshape(-1, z.shape[-1]).copy()
        if self.shear:
            x[:, self.size :] -= self.shear.at(x)
        inside = self.holds(x)
        x[:, : self.size] = y = (x[:, : self.size] - frame.origin) @ np.linalg.inv(frame.axes)
        for i in range(frame.steps.max() + 1):
            (a, _), (b, _) = frame.ends(y, i)
            at, mass = np.clip(y[:, i], a, b), log_interval_mass(a, b)
            score = _score(log_interval_mass(a, at) - mass, log_interval_mass(at, b) - mass)
            x[:, i] = np.where(inside, np.nan_to_num(score, False, 0, ON_FACE, -ON_FACE), np.nan)
        return x.reshape(z.shape)

    def restrict(self, density: Density) -> Density:
        """The density within the set, on coordinates that have no bounds."""

        def log(x: np.ndarray) -> np.ndarray:
            z, log_jacobian, _ = self.constrain(x)
            return density.log(z) + log_jacobian

        def with_gradient(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            assert self.frame
            z, log_jacobian, tape = self.constrain(x)
            value, gradient = density.with_gradient(z)
            with np.errstate(all="ignore"):
                if self.shear:
                    gradient[:, : self.size] += gradient[:, self.size :] @ self.shear.slopes.T
                gradient[:, : self.size] = gradient[:, : self.size] @ self.frame.axes.T
                for i, (y, log_slope, mass, ends) in reversed(list(enumerate(tape))):
                    own = gradient[:, i] + y
                    gradient[:, i] = own * np.exp(log_slope) - x[:, i]
                    for end, slopes, log_share, sign in ends:
                        pull = own * np.exp((y**2 - end**2) / 2 + log_share)
                        pull += sign * np.exp(-(end**2 + LOG_2PI) / 2 - mass)
                        gradient[:, :i] += pull[:, None] * slopes
            gradient[np.isinf(log_jacobian)] = 0
            return value + log_jacobian, gradient

        return replace(density, log=log, with_gradient=with_gradient)

    def starts_from(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draws moved along the ridge, to where their normal fit has its mass within the set."""
        frame = self.frame
        assert frame
        precision = np.linalg.inv(frame.axes.T @ frame.axes)

        def of_fit(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            slopes = (frame.origin - theta) @ precision
            return np.vecdot(theta - frame.origin, slopes) / 2, slopes

        alone = replace(self, shear=None)
        fit = alone.restrict(Density(lambda x: of_fit(x)[0], of_fit, self.size))

        def negated(x: np.ndarray) -> tuple[float, np.ndarray]:
            [log], [gradient] = fit.with_gradient(x[None])
            return min(-log, 1e100), -gradient

        tried = np.vstack([np.zeros(self.size), rng.normal(size=(FEW, self.size))])
        if (inner := self._inner_point()) is not None:
            tried = np.vstack([tried, alone.unconstrain(inner[None])])
        start = tried[np.nan_to_num(fit.log(tried), nan=-np.inf).argmax()]
        peak = optimize.minimize(negated, start, jac=True, method="L-BFGS-B", tol=1e-3).x
        x = peak + rng.normal(size=(4 * FEW, self.size))
        x = np.resize(np.vstack([x[np.isfinite(fit.log(x))], peak]), (FEW, self.size))
        z, theta = thinned(draws, FEW), alone.constrain(x)[0]
        follow = (theta - z[:, : self.size]) @ self.shear.slopes if self.shear else 0
        return np.hstack([theta, z[:, self.size :] + follow])


Cell = Box | Polytope


def for_chains(cell: Cell, support: Box, draws: np.ndarray) -> Cell:
    """A box that cuts a posterior, as a polytope, unless it needs the digits that logs keep."""
    if isinstance(cell, Polytope):
        return cell
    theta = thinned(draws, FEW)[:, : cell.size]
    mean, spread = theta.mean(axis=0), theta.std(axis=0)
    cuts = np.any((cell.lower > support.lower) | (cell.upper < support.upper))
    clear = np.minimum(mean - support.lower, support.upper - mean) > CLEARANCE * spread
    wide = cell.upper - cell.lower > MIN_WIDTH * spread
    return Polytope(np.eye(cell.size), cell) if cuts and np.all(clear & wide) else cell
