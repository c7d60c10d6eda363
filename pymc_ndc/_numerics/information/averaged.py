"""The information on a spread at zero, averaged over the prior of the effects that it scales.

Given its standard effects z, a spread is a regression coefficient. Its information is a quadratic
form in them, whose mean over normal effects is a trace, and so is had from a few orthogonal z.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..box import Box
from ..density import rows
from ..metric import Metric
from .curvature import Terms
from .expected import ExpectedInformation, Information

# Values of z in one frame. The trace is exact for so many effects, and nearly so for more groups.
FRAME = 16
# Frames at one point that show how much they vary, and the most that a mean may take.
TRIAL_FRAMES, MAX_FRAMES = 12, 16
# The standard deviation of the log of a mean's root that is aimed at, and the most that is allowed.
# The NDC's bias is 3 / 2 of its square, which is 0.004 and 0.015.
USUAL_NOISE, MAX_NOISE = 0.05, 0.1
# An information that is too small to measure, as at a very long length scale, counts as zero. If
# that holds of a greater share of the draws, something else is at fault.
MAX_UNMEASURED = 0.2


def frames(count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """(count, FRAME, size) stand-ins for standard normal draws.

    Over a frame each coordinate has a mean square of 1, and is orthogonal to its neighbours.
    """
    q, r = np.linalg.qr(rng.normal(size=(count, -(-size // FRAME), FRAME, FRAME)))
    q *= np.sign(np.linalg.diagonal(r))[..., None, :] * np.sqrt(FRAME)
    return q.swapaxes(1, 2).reshape(count, FRAME, -1)[..., :size]


def _mean(found: Information, count: int) -> Information:
    """Over each of `count` equal runs of points: J and Σ N_k J_k are averaged, and then give I₀."""
    known, size = np.isfinite(found.log_det_unit), found.unit.shape[-1]
    total, counted = np.zeros((2, *found.total.shape))
    total[known] = found.total[known]
    counted[known] = total[known] @ np.linalg.solve(found.unit[known], total[known])
    total, counted = (x.reshape(count, -1, size, size).mean(axis=1) for x in (total, counted))
    usable = known.reshape(count, -1).mean(axis=1) >= 1 - MAX_UNMEASURED
    unit = np.full(total.shape, np.nan)
    unit[usable] = total[usable] @ np.linalg.solve(counted[usable], total[usable])
    total[~usable] = np.nan
    return Information(unit, np.linalg.slogdet(unit)[1], total, np.linalg.slogdet(total)[1])


class AveragedInformation(ExpectedInformation):
    """`ExpectedInformation` for terms with `effects`, whose points may be longer than φ."""

    def __init__(
        self, terms: Terms, null: np.ndarray, support: Box, metric: Metric, spread: np.ndarray
    ) -> None:
        assert terms.effects
        super().__init__(terms, null, support, metric.padded(len(terms.profiled)), spread)
        self._redrawn, self._frames, self._has_mean = terms.effects, 0, True

    def _one_each(self, phi: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._redrawn(phi, rng)[:, 0]

    def start(self, phi: np.ndarray, rng: np.random.Generator) -> bool:
        return super().start(self._one_each(phi, rng), rng)

    def vanishes(self, phi: np.ndarray, rng: np.random.Generator) -> bool:
        return super().vanishes(self._one_each(phi, rng), rng)

    def reweighted(
        self,
        phi: np.ndarray,
        groups: Sequence[Sequence[int]],
        factors: np.ndarray,
        rng: np.random.Generator,
    ) -> list[list[Information]]:
        points = rows(self._redrawn(phi, rng))
        found = super().reweighted(points, groups, factors, rng)
        return [[_mean(one, len(phi)) for one in group] for group in found]

    @property
    def cost(self) -> int:
        return self._point_cost * FRAME * max(self._frames, 1)

    @np.errstate(all="ignore")
    def at(self, phi: np.ndarray, rng: np.random.Generator) -> Information:
        each = partial(super().at, rng=rng)

        def mean(points: np.ndarray, count: int) -> Information:
            return _mean(each(rows(self._redrawn(points.repeat(count, axis=0), rng))), len(points))

        if not self._frames:
            noise = 0.0
            # Two frames that agree this well have nothing that is drawn at random.
            for count in (2, TRIAL_FRAMES):
                logs = mean(phi[:1].repeat(count, axis=0), 1).log_det_unit / 2
                logs = logs[np.isfinite(logs)]
                if (noise := logs.std(ddof=1) if len(logs) > 1 else 0.0) < USUAL_NOISE / 20:
                    break
            self._has_mean = noise <= MAX_NOISE * np.sqrt(MAX_FRAMES)
            self._frames = int(np.clip(np.ceil((noise / USUAL_NOISE) ** 2), 1, MAX_FRAMES))
        if not self._has_mean:
            # The effects' prior has tails so heavy that their mean square may be infinite.
            blank = np.full((len(phi), self.size, self.size), np.nan)
            return Information(blank, blank[:, 0, 0], blank, blank[:, 0, 0])
        return mean(phi, self._frames)
