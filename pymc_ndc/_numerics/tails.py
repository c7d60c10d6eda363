"""Continue a log density past the point where floats can no longer tell a value from its bound.

Under Beta(0.01, 0.01), most of a posterior can have 1 - p below 1e-16. Near a bound a density is a
power of the gap, or log-normal, so on the unbounded scale its log is a line or a parabola.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .density import Density

# A gap of this share of its bound still has six digits.
RELATIVE_GAP = 1e-10
# exp(±230) is 1e±100, which can be cubed without overflow.
FURTHEST = 230.0
# Nearer in than this, a density need not be a power of the gap yet.
NEAREST = 15.0
# At a bound of zero no digits are lost, so a long step can measure a slight curvature.
LONG_STEP = 40
# A smaller second difference is rounding.
MIN_CURVATURE = 1e-4


class Limits(NamedTuple):
    """The range of each unbounded coordinate within which a model can still be evaluated."""

    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def of_ends(cls, start: np.ndarray, end: np.ndarray) -> Limits:
        """For a log or a logit that goes from `start` at -∞ to `end` at +∞."""
        with np.errstate(all="ignore"):
            unit = np.where(np.isfinite(end - start), np.abs(end - start), 1)
            depths = (
                np.where(np.isinf(edge), np.inf, -np.log(RELATIVE_GAP * np.abs(edge) / unit))
                for edge in (start, end)
            )
            below, above = (np.clip(depth, NEAREST, FURTHEST) for depth in depths)
        return cls(-below, above)


def continued(density: Density, limits: Limits) -> Density:
    """The density, extrapolated beyond the `limits` of its first coordinates."""
    columns = np.flatnonzero(np.isfinite(limits).any(axis=0))
    if not len(columns):
        return density
    lower, upper = limits.lower[columns], limits.upper[columns]

    @np.errstate(all="ignore")
    def evaluate(x: np.ndarray, slopes: bool) -> tuple[np.ndarray, np.ndarray]:
        def at(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return density.with_gradient(points) if slopes else (density.log(points), points)

        some = x[:, columns]
        if not ((some < lower) | (some > upper)).any():
            return at(x)
        edge = x.copy()
        edge[:, columns] = np.clip(some, lower, upper)
        excess = np.where(np.isnan(x), 0, x - edge)
        far = np.flatnonzero(excess.any(axis=1))
        # Newton's backward formula, on three points of the line that leads out to x.
        furthest = np.abs(np.where(excess, edge, FURTHEST)[far]).min(axis=1, keepdims=True)
        count = np.abs(excess[far]).max(axis=1, keepdims=True)
        count /= np.where(furthest < FURTHEST, 1, LONG_STEP)
        step = excess[far] / count
        logs, gradients = at(np.vstack([edge, edge[far] - step, edge[far] - 2 * step]))
        log, gradient = logs[: len(x)], gradients[: len(x)]
        near, nearer = np.split(logs[len(x) :, None], 2)
        curvature = log[far, None] - 2 * near + nearer
        curve = np.where(curvature < -MIN_CURVATURE, count * (count + 1) / 2, 0)
        # A density that still rises at the limit is held level: it must fall again further out.
        rise = np.minimum(count * (log[far, None] - near) + curve * curvature, 0)
        log[far] = np.where(np.isfinite(rise), log[far, None] + rise, -np.inf)[:, 0]
        if slopes:
            own, near = gradient[far], gradients[len(x) : len(x) + len(far)]
            followed = own + np.where((step == 0) | (curve > 0), count * (own - near), 0)
            gradient[far] = np.where(rise < 0, followed, own * (step == 0))
        return log, gradient

    return replace(
        density, log=lambda x: evaluate(x, False)[0], with_gradient=lambda x: evaluate(x, True)
    )
