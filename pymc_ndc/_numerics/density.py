"""The two things that every estimator deals in: a log density, and a number with its error."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

Batched = Callable[[np.ndarray], np.ndarray]
WithGradient = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
# Only a stuck chain or an overflow gives a larger coordinate or gradient.
HUGE = 1e100
LOG_2PI = float(np.log(2 * np.pi))
# The draws that stand for a posterior wherever a few will do: as starts, or to fit a metric. They
# give a mean to a sixteenth of a standard deviation, for one small batch of evaluations.
FEW = 256
# A spread is not estimated from fewer points: with these it is still uncertain by a quarter.
MIN_POINTS = 8
# The checks look at so many coordinates even if fewer are leading, and so at all of a small model.
MIN_WATCHED = 8


@dataclass(frozen=True)
class Density:
    """An unnormalised log density on rows of points; -inf outside its support.

    The first `leading` coordinates are the few that the whole model hangs on: the tested
    parameter, scales, intercepts. `cost` counts the array elements that one point takes, so that
    work can be planned without a clock and a seed always gives the same result.
    """

    log: Batched
    with_gradient: WithGradient
    leading: int
    cost: int = 1

    @property
    def watched(self) -> int:
        """How many of the first coordinates the checks look at."""
        return max(self.leading, MIN_WATCHED)


def constant(log: float) -> Density:
    """The same log density at every point."""

    def with_gradient(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.full(len(x), log), np.zeros(x.shape)

    return Density(lambda x: np.full(len(x), log), with_gradient, 0)


# The density of no parameters at all. Its integral is 1.
UNIT = constant(0.0)


class Estimate(NamedTuple):
    """A number and its Monte Carlo standard error."""

    value: float
    mcse: float = 0.0

    def plus(self, other: Estimate, sign: float = 1) -> Estimate:
        """The sum (or difference) of two independent estimates."""
        return Estimate(self.value + sign * other.value, float(np.hypot(self.mcse, other.mcse)))


@np.errstate(invalid="ignore")
def log_sum(logs: Sequence[Estimate]) -> Estimate:
    """Of estimates that may share their errors, which therefore add in full."""
    values, errors = np.transpose(logs)
    total = np.logaddexp.reduce(values)
    return Estimate(float(total), float(np.nan_to_num(np.exp(values - total)) @ errors))


ZERO, UNDEFINED = Estimate(0.0), Estimate(np.nan)
UNKNOWN = Estimate(np.nan, np.inf)  # so that any other estimate is the better one
NO_SUPPORT = (
    "the model's density is zero or undefined wherever it was tried. Check that the hypothesis is "
    "possible given the data."
)


class Unreliable(Exception):
    """An estimator's own checks failed. The message gives the cause and the cure."""


def batches(count: int, size: int) -> Iterator[np.ndarray]:
    """The numbers below `count`, so few at once that `size` floats for each take little memory."""
    # 2**17 floats are a megabyte.
    step = max(1, 2**17 // size)
    return (np.arange(start, min(start + step, count)) for start in range(0, count, step))


def chunks(points: np.ndarray, copies: int = 1) -> Iterator[np.ndarray]:
    """Rows of points or of chains, in pieces so small that `copies` of one take little memory."""
    *shape, size = points.shape
    for some in batches(int(np.prod(shape)), copies * max(1, size)):
        yield points[np.unravel_index(some, shape)]


def rows(draws: np.ndarray) -> np.ndarray:
    """(chain, draw, coordinate) as (point, coordinate)."""
    return draws.reshape(draws.shape[0] * draws.shape[1], draws.shape[2])


def spread_out(points: np.ndarray, count: int) -> np.ndarray:
    """`count` evenly spaced rows."""
    return points[np.linspace(0, len(points) - 1, count).round().astype(int)]


def thinned(draws: np.ndarray, count: int) -> np.ndarray:
    """`count` evenly spaced points of (chain, draw, coordinate)."""
    chains, length = draws.shape[:2]
    return draws[np.divmod(spread_out(np.arange(chains * length), count), length)]


def prefixed(first: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Points that all begin with `first`."""
    return np.hstack([np.broadcast_to(first, (len(rest), first.shape[-1])), rest])


def _sliced(density: Density, whole: Batched, free: slice | np.ndarray, leading: int) -> Density:
    """The density of the `free` coordinates. `whole` fills in the others."""

    def with_gradient(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log, gradient = density.with_gradient(whole(x))
        return log, gradient[:, free]

    return Density(lambda x: density.log(whole(x)), with_gradient, leading, density.cost)


def pinned(density: Density, first: np.ndarray) -> Density:
    """The density of the other coordinates, with the first ones held."""
    free = slice(len(first), None)
    return _sliced(density, partial(prefixed, first), free, density.leading - len(first))


def held(density: Density, base: np.ndarray, columns: np.ndarray) -> Density:
    """The density of some coordinates, with the others at those of `base`."""

    def whole(x: np.ndarray) -> np.ndarray:
        points = np.tile(base, (len(x), 1))
        points[:, columns] = x
        return points

    return _sliced(density, whole, columns, min(density.leading, len(columns)))


def product(density: Density, factor: Density, power: float = 1) -> Density:
    """`density` times `factor` to a power; zero wherever that is undefined."""

    @np.errstate(invalid="ignore")
    def joined(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        total = a + power * b
        return np.where(np.isfinite(total), total, -np.inf)

    def with_gradient(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (a, da), (b, db) = density.with_gradient(x), factor.with_gradient(x)
        return joined(a, b), da + power * db

    def log(x: np.ndarray) -> np.ndarray:
        return joined(density.log(x), factor.log(x))

    return Density(log, with_gradient, density.leading, density.cost + factor.cost)
