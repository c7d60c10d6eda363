"""Integrals of many low-dimensional densities at once, with no draws of them to start from.

It serves priors and the posteriors of minimal samples, which are wide, heavy-tailed and cheap.
"""

from functools import cache

import numpy as np
from scipy import special
from scipy.stats import qmc

from ..density import Batched, Unreliable
from .proposals import Proposals, log_student

# With more coordinates, the weights of one elliptical proposal are too uneven to be of use.
MAX_SIZE = 16
# Of the Student-t proposal. An even number makes its chi-square a sum of exponentials.
DEGREES = 4
# Independent sets of Sobol points. The scatter of their estimates gives the error to about 13%.
SETS = 32
# The points of each set: at first, and in one batch, which bounds the memory.
FIRST, BATCH = 32, 256
# Points for each coordinate in a round of fitting: enough for a covariance if a tenth count.
FITTING = 128
# Of the most points, the share in a round of a careful fit, and in the trial of a quick one.
CAREFUL, TRIAL = 1 / 32, 1 / 8
# Of a Sobol point's coordinates, as in SciPy.
BITS = 30


@cache
def _sobol(count: int, size: int) -> np.ndarray:
    """The first points of Sobol's sequence, as whole numbers."""
    sequence = qmc.Sobol(size, scramble=False, bits=BITS).random_base2((count - 1).bit_length())
    return (sequence * 2**BITS).astype(np.int32)


def _student(uniform: np.ndarray, df: int = DEGREES) -> np.ndarray:
    """Standard multivariate Student-t points from uniform ones, which have two more coordinates."""
    first, second = uniform[..., :1], uniform[..., 1:2]
    chi_square = special.ndtri(first / 2) ** 2 if df == 1 else -2 * np.log(first * second)
    return special.ndtri(uniform[..., 2:]) / np.sqrt(chi_square / df)


def _squares(w: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i", w, w)


def _far_reaching(shifts: np.ndarray, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """Half Student-t, a quarter Cauchy, and a quarter Cauchy axis by axis, to reach funnels.

    `shifts` is (problem, set, quarter, coordinate), and makes each Sobol point uniform. The points
    from `start` to `stop` of every set come with their log densities.
    """
    size = shifts.shape[-1] - 2
    digits = _sobol(stop // 4, size + 2)[start // 4 : stop // 4] ^ shifts[..., None, :]
    first, second, third, fourth = np.moveaxis((digits + 0.5) / 2**BITS, 2, 0)
    by_axis = np.tan(np.pi * (fourth[..., :size] - 0.5))
    w = np.concatenate([_student(first), _student(second), _student(third, 1), by_axis], axis=2)
    w = w.reshape(len(shifts), -1, size)
    squares = _squares(w)
    axes = -np.log1p(w**2) @ np.ones(size) - size * np.log(np.pi)
    logs = log_student(squares, DEGREES, size), log_student(squares, 1, size), axes
    return w, np.log(np.exp(logs[0]) / 2 + (np.exp(logs[1]) + np.exp(logs[2])) / 4)


def _tempered(log_weights: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Weights raised to the largest power that leaves `share` of the points effective."""
    power = np.ones((len(log_weights), 1))
    for _ in range(80):
        weights = special.softmax(power * log_weights, axis=1)
        uneven = (weights**2).sum(axis=1) * np.isfinite(log_weights).sum(axis=1) * share > 1
        if not uneven.any():
            break
        power[uneven] *= 0.6
    return weights, power[:, 0]


def _fitted(
    log_density: Batched, proposals: Proposals, count: int, rng: np.random.Generator
) -> Proposals:
    """Each matched to the moments of `count` weighted points, until most stop changing."""
    size, settled = proposals.centre.shape[1], 0
    for _ in range(60):
        # These points enter no estimate, so all problems can share them.
        w = _student(rng.uniform(size=(count, size + 2)))
        log_weights = log_density(proposals.colour(w)) - log_student(_squares(w), DEGREES, size)
        log_weights[~np.isfinite(log_weights).any(axis=1)] = 0
        weights, power = _tempered(log_weights, 0.1)
        mean = weights @ w
        w = w - mean[:, None]
        # Student-t weights keep one far point from setting the scale.
        weights *= (20 + size) / (20 + _squares(w))
        step = np.linalg.cholesky((w * weights[..., None]).mT @ w + 1e-4 * np.eye(size))
        proposals = Proposals(proposals.colour(mean[:, None])[:, 0], proposals.root @ step)
        change = np.abs(np.log(np.linalg.diagonal(step))).max(axis=1)
        settled += int(np.mean((change < 0.3) & (power > 0.3)) >= 0.9)
        if settled == 3:
            break
    return proposals


def _weighed(
    log_density: Batched, proposals: Proposals, points: int, goal: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The log integrals and their errors, from points that are doubled until they are enough."""
    problems, size = proposals.centre.shape
    shifts = rng.integers(2**BITS, size=(problems, SETS, 4, size + 2), dtype=np.int32)
    sums, done, most = np.full((problems, SETS), -np.inf), 0, FIRST * -(-points // (SETS * FIRST))
    while True:
        stop = min(max(FIRST, 2 * done), most)
        for start in range(done, stop, BATCH):
            w, log_proposal = _far_reaching(shifts, start, min(start + BATCH, stop))
            log_weights = log_density(proposals.colour(w)) - log_proposal
            sums = np.logaddexp(sums, np.logaddexp.reduce(log_weights.reshape(*sums.shape, -1), 2))
        total, done = np.logaddexp.reduce(sums, axis=1), stop
        with np.errstate(invalid="ignore"):
            errors = np.exp(sums - total[:, None]).std(axis=1, ddof=1) * np.sqrt(SETS)
        if done == most or np.mean(errors**2) < goal**2:
            return total - np.log(SETS * done) + proposals.log_det, errors


def log_integrals(
    log_density: Batched,
    starts: np.ndarray,
    problems: int,
    points: int,
    rng: np.random.Generator,
    goal: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Each problem's log integral and its error, by adaptive importance sampling.

    `log_density` maps (problem, point, coordinate) to (problem, point). The rows of `starts` give
    a first location and scale. Fewer than `points` are taken if the errors' root mean square is
    then below the `goal`.
    """
    size = starts.shape[1]
    if not size:
        return log_density(np.empty((problems, 1, 0)))[:, 0], np.zeros(problems)
    proposals = Proposals(
        np.tile(starts.mean(axis=0), (problems, 1)),
        np.tile(np.diag(starts.std(axis=0) + 1e-300), (problems, 1, 1)),
    )
    quick, careful = FITTING * size, int(CAREFUL * points)
    if goal and careful > quick:
        proposals = _fitted(log_density, proposals, quick, rng)
        logs, errors = _weighed(log_density, proposals, int(TRIAL * points), goal, rng)
        if np.mean(errors**2) < goal**2:
            return logs, errors
    proposals = _fitted(log_density, proposals, max(quick, careful), rng)
    logs, errors = _weighed(log_density, proposals, points, goal, rng)
    if not np.isfinite(logs).all():
        raise Unreliable("a density that had to be integrated is zero wherever it was tried.")
    return logs, errors
