"""Whether draws can stand for their posterior: proposals from the prior look for what they lack.

A chain can pass every convergence check and never find a low, wide plateau, which has no peak for
the search for modes to climb.
"""

import numpy as np

from ..density import FEW, LOG_2PI, Density, rows, spread_out
from ..modes.peaks import NormalFit
from ..sampling.chains import resample
from .adaptive import MAX_COORDINATES
from .proposals import Defensive

# Less of the posterior than this would move the log by a fifth of the default error.
MAX_LOST = 0.002
# The range of the log density about a normal's, over the middle 80% of the draws, above which a
# posterior is not regular. The log of a half-normal, as in a one-sided test, is just below.
MAX_MISFIT = 2.0
# A draw further out, in units of the bulk's spread, is on a plateau that chains visit too seldom.
MAX_REACH = 10
# In standard deviations. An exponential tail has 2e-4 beyond this and the furthest of 256 draws.
MARGIN = 3
# A point is in a spike that the draws missed if its log density is above all of theirs by this much
# and their spread. The top of a normal in a few coordinates is not.
SPIKE_HEIGHT = 2
# Array elements in the first pass, and the limits on its proposals. Every test pays for that pass,
# and more proposals would find smaller regions.
WORK = 2e6
MIN_PROPOSALS, MAX_PROPOSALS = 96, 2048


def is_regular(own: NormalFit) -> bool:
    """Whether the draws are near enough to normal for chains to be trusted with their tails."""
    squares = (own.metric.whiten(own.points) ** 2).sum(axis=1)
    low, high = np.quantile(own.logs + squares / 2, [0.1, 0.9])
    first, middle, third = np.quantile(own.points, [0.16, 0.5, 0.84], axis=0)
    near = np.abs(own.points - middle) < MAX_REACH * (third - first) / 2
    return bool(high - low < MAX_MISFIT and near.all())


def _unvisited(own: NormalFit, x: np.ndarray, logs: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Well beyond the draws in one of these coordinates, or far higher than any of them."""
    seen, x = own.points[:, columns], x[:, columns]
    margin = MARGIN * seen.std(axis=0)
    beyond = (x < seen.min(axis=0) - margin) | (x > seen.max(axis=0) + margin)
    return beyond.any(axis=1) | (logs > own.logs.max() + SPIKE_HEIGHT + own.logs.std())


def _all_at_once(
    density: Density, own: NormalFit, prior: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Proposals, and the log of the unvisited mass that each stands for, over the draws' own."""
    proposal, size = Defensive.fit(own.points, prior), prior.shape[1]
    x = proposal.draw(count, rng)
    logs, log_mass = density.log(x), own.log_mass + size / 2 * (LOG_2PI + 1)
    shares = logs - proposal.log(x) - log_mass - np.log(count)
    return x, np.where(_unvisited(own, x, logs, np.arange(size)), shares, -np.inf)


def _one_at_a_time(
    density: Density, own: NormalFit, prior: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The same in many coordinates: a proposal is a draw with one leading coordinate replaced."""
    columns = np.arange(min(density.watched, prior.shape[1]))
    proposal = Defensive.fit(own.points[:, columns], prior[:, columns])
    each = max(count // len(columns), 24)
    values, base = proposal.draw(each, rng), spread_out(np.arange(len(own.points)), each)
    x = np.tile(own.points[base], (len(columns), 1, 1))
    x[columns, :, columns] = values.T
    # A coordinate's width given the others.
    metric = own.metric
    inverse = metric.whiten(metric.centre + np.eye(len(columns), x.shape[2]) * metric.scale)
    widths = metric.scale[columns] / np.linalg.norm(inverse, axis=1)
    log_masses = own.logs[base] + (np.log(widths) + (LOG_2PI + 1) / 2)[:, None]
    x = rows(x)
    logs = density.log(x)
    shares = logs - (proposal.logs(values).T + log_masses).ravel() - np.log(each)
    return x, np.where(_unvisited(own, x, logs, columns), shares, -np.inf)


@np.errstate(all="ignore")
def lost_mass(
    density: Density, own: NormalFit, prior: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """Points from the mass that the draws of `own` lack, if that is enough to matter."""
    propose = _all_at_once if prior.shape[1] <= MAX_COORDINATES else _one_at_a_time
    count = int(np.clip(WORK / density.cost, MIN_PROPOSALS, MAX_PROPOSALS))
    # One lucky proposal can overstate a thin tail, so a larger second pass has to agree.
    for size in (count, 8 * count):
        x, shares = propose(density, own, prior, size, rng)
        if not np.logaddexp.reduce(shares) > np.log(MAX_LOST):
            return None
    return x[resample(shares, FEW, rng)]
