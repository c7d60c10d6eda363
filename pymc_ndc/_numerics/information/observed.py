"""Observed information, for a likelihood that cannot be simulated.

At the null it is the expected information plus a part that is linear in the residuals. That part is
zero for the coefficients of a canonical regression. Elsewhere it grows with the evidence, so it is
either left out, or seen in how the curvature changes between the null and the fit.
"""

from typing import NamedTuple

import numpy as np

from ..density import Batched
from .curvature import Unsimulated
from .expected import ExpectedInformation

# In standard errors: a central difference of a row is then good to about seven digits.
STEP = 1e-3
# Two slopes of a row keep their ratio, but for that error, if it changes by less than this.
PROPORTIONAL = 1e-5
# A parameter's cross term with θ comes from the null's residuals if it takes this many times more
# of the log information at the null than at the fit, where a normal's scale takes none.
SPURIOUS = 4
# Holding parameters may add this much to the log information at the fit: half of it is the error
# in the log NDC. A loss that is smaller at the null shows nothing.
MAX_HELD = 0.15
# A row that bends the other way by a smaller share of the greatest bend may do so by rounding.
MIN_BEND = 0.01
# Where the residuals count, the expected information is usually between the curvatures at the null
# and at the fit. If those are within this factor, the log NDC is off by about 0.1, and 0.2 at most.
MAX_CHANGE = 1.5


class Settled(NamedTuple):
    """The information with the right parameters held, and whether residuals may count in it."""

    information: ExpectedInformation
    doubtful: bool


def _slopes(rows: Batched, z: np.ndarray, step: np.ndarray) -> np.ndarray:
    return rows(z + STEP * step) - rows(z - STEP * step)


def _is_a_location(rows: Batched, z: np.ndarray, of_theta: np.ndarray, own: np.ndarray) -> bool:
    """Whether a parameter enters each row through θ's own linear predictor, or not at all.

    Then the ratio of their slopes is a covariate, which does not change as θ does.
    """
    points = np.array([z, z + of_theta])
    crossed = _slopes(rows, points, of_theta) * _slopes(rows, points, own)[::-1]
    return not np.abs(crossed[0] - crossed[1]).sum() > PROPORTIONAL * np.abs(crossed).sum()


def _bends_both_ways(terms: Unsimulated, z: np.ndarray, step: np.ndarray) -> bool:
    """Whether some rows are concave in θ and others convex, as under heavy tails."""
    for rows in terms.rows:
        bends = rows(z + step) - 2 * rows(z) + rows(z - step)
        if min(bends.max(), -bends.min()) > MIN_BEND * np.abs(bends).max() + PROPORTIONAL**2:
            return True
    return False


def _log_total(
    information: ExpectedInformation, held: np.ndarray, z: np.ndarray, rng: np.random.Generator
) -> float:
    there = information.holding(held).about(z[: information.size])
    return float(there.at(z[None, information.size :], rng).log_det_total[0])


@np.errstate(all="ignore")
def settled(
    information: ExpectedInformation, null: np.ndarray, fit: np.ndarray, rng: np.random.Generator
) -> Settled:
    """Hold the scales and shapes whose cross terms with θ are only the null's residuals.

    `null` and `fit` are the best points (θ, φ) with θ at the null and with θ free.
    """
    terms, size = information.terms.unsimulated, information.size
    assert terms

    def rows(z: np.ndarray) -> np.ndarray:
        return np.hstack([part(z) for part in terms.rows])

    def log_total(held: np.ndarray, z: np.ndarray) -> float:
        return _log_total(information, held, z, rng)

    scale = np.r_[np.fmin(information.spread, information.room / 2), information.metric.scale]
    step = scale * rng.uniform(0.5, 1, len(scale))
    of_theta, none = step * (np.arange(len(step)) < size), np.zeros(len(step) - size, bool)
    others = [
        variable
        for variable in terms.variables
        if not _is_a_location(rows, null, of_theta, step * np.r_[np.zeros(size), variable.mask])
    ]
    doubtful = terms.continuous or information.support.bounded or any(v.bounded for v in others)
    doubtful = doubtful or _bends_both_ways(terms, np.array([null, fit]), of_theta / 2)
    if not others:
        return Settled(information, doubtful)
    held, every = none, np.any([variable.mask for variable in others], axis=0)
    most, least = np.array([log_total(every, z) for z in (null, fit)]), log_total(none, fit)
    for variable in others:
        at_null, at_fit = most - [log_total(every & ~variable.mask, z) for z in (null, fit)]
        # An information that is not positive is NaN, and so has lost more than any number.
        doubtful |= not at_null < SPURIOUS * max(at_fit, MAX_HELD / SPURIOUS)
        spurious = not at_null < SPURIOUS * at_fit
        if spurious and log_total(held | variable.mask, fit) - least < MAX_HELD:
            held = held | variable.mask
    return Settled(information.holding(held), doubtful)


def is_trusted(found: Settled, null: np.ndarray, fit: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether the curvature at the null is positive, and can stand for the expected information."""
    information, none = found.information, ~found.information.terms.profiled
    at_null = _log_total(information, none, null, rng)
    if not (found.doubtful and np.isfinite(at_null)):
        return bool(np.isfinite(at_null))
    # What is held keeps its value, since a scale changes the expected information just as much.
    moved = np.where(np.r_[np.zeros(information.size, bool), none], null, fit)
    return bool(abs(_log_total(information, none, moved, rng) - at_null) < np.log(MAX_CHANGE))
