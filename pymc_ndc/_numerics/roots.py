"""Newton's method on many systems at once, from starts that may be far from any root."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# The residuals (point, equation) and their Jacobians (point, equation, coordinate) at some points,
# which come with their row numbers.
System = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

# Enough to double a step forty times, and then to halve it as often.
MAX_ITERATIONS = 80
# A step this short, in units of the coordinates' scales, ends the search. It is still taken, which
# at a simple root leaves only rounding.
SHORT = 1e-9
# The first step is whole. If it fails, steps are limited to the first length, and that limit then
# grows or shrinks by the factor.
RADIUS, GROWTH = 16.0, 4.0
# A step that leaves more of the residual is on a slow slope, such as an exponential's. The next
# goes twice as far.
SLOW = 0.2
# A residual that falls by a smaller share has stopped falling.
LEVEL = 1e-9


class Roots(NamedTuple):
    """NaN where none was found. A Jacobian is the last on the way that was not zero."""

    points: np.ndarray
    jacobians: np.ndarray


def _shortest_steps(residuals: np.ndarray, jacobians: np.ndarray) -> np.ndarray:
    sizes = np.abs(jacobians).max(axis=2)
    unit = np.nan_to_num(jacobians / sizes[..., None])
    wanted = np.where(residuals == 0, 0, -residuals / sizes)
    if unit.shape[1] == 1:
        return np.where(wanted == 0, 0, unit[:, 0] * wanted / (unit[:, 0] ** 2).sum(1)[:, None])
    return (np.linalg.pinv(unit) @ wanted[..., None])[..., 0]


@np.errstate(all="ignore")
def find_roots(
    system: System,
    starts: np.ndarray,
    scales: np.ndarray,
    lower: np.ndarray | float = -np.inf,
    upper: np.ndarray | float = np.inf,
    iterations: int = MAX_ITERATIONS,
) -> Roots:
    """With more coordinates than equations, each step is the shortest in units of `scales`."""
    at, x = np.arange(len(starts)), starts
    scales, (residuals, jacobians) = np.broadcast_to(scales, x.shape), system(x, at)
    found = Roots(np.full(x.shape, np.nan), np.full(jacobians.shape, np.nan))
    radius, haste, direction = np.full(len(x), np.inf), np.ones(len(x)), np.zeros(x.shape)
    for left in reversed(range(iterations + 1)):
        step = _shortest_steps(residuals, jacobians * scales[at, None])
        length = np.sqrt((step**2).sum(axis=1))
        done = length <= SHORT * (1 + 1e-4 * np.abs(x / scales[at]).max(axis=1))
        found.points[at[done]] = np.clip(x + step * scales[at], lower, upper)[done]
        found.jacobians[at[done]] = jacobians[done]
        direction = np.where(np.isfinite(length)[:, None], step / length[:, None], direction)
        going = ~done & (radius > SHORT) & np.isfinite(residuals).all(1) & direction.any(axis=1)
        if not (left and going.any()):
            break
        state = at, x, residuals, jacobians, direction, length, radius, haste
        at, x, residuals, jacobians, direction, length, radius, haste = (a[going] for a in state)
        whole, length = length <= radius, np.fmin(haste * length, radius)
        tried = np.clip(x + length[:, None] * direction * scales[at], lower, upper)
        new, slopes = system(tried, at)
        # Each equation is weighed by its slope, so that its units do not matter.
        units = np.abs(jacobians * scales[at, None]).max(axis=2)
        units /= units.max(axis=1, keepdims=True)
        share = np.linalg.norm(new / units, axis=1) / np.linalg.norm(residuals / units, axis=1)
        # A whole step that lands on a plateau may be far past the root.
        better = (share <= 1) & (np.isfinite(radius) | (share < SLOW) | (length < RADIUS))
        slow = better & whole & (share > SLOW) & ((new * residuals).sum(axis=1) > 0)
        shrunk = length / np.where(haste > 1, 2, GROWTH)
        shrunk = np.where(np.isinf(radius), np.minimum(shrunk, RADIUS), shrunk)
        haste = np.where(slow, 2 * haste, 1)
        radius = np.where(better, np.maximum(radius, GROWTH * length), shrunk)
        # On a plateau there is no root ahead that has any digits.
        radius[better & (share > 1 - LEVEL)] = 0
        sloping = better & np.isfinite(slopes).all(axis=(1, 2)) & slopes.any(axis=2).all(axis=1)
        x, residuals = (np.where(better[:, None], *pair) for pair in ((tried, x), (new, residuals)))
        jacobians = np.where(sloping[:, None, None], slopes, jacobians)
    return found
