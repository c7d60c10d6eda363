"""Integrals of many low-dimensional densities at once, with no draws of them to start from.

It serves priors and the posteriors of minimal samples, which are wide, heavy-tailed and cheap.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from ..density import Batched, Unreliable
from .proposals import log_student

# With more coordinates, the weights of one elliptical proposal are too uneven to be of use.
MAX_SIZE = 16


Shape = tuple[int, int, int]


def _student(shape: Shape, rng: np.random.Generator, df: float = 5) -> tuple[np.ndarray, ...]:
    """Standard multivariate Student-t points, and their log densities."""
    w = rng.standard_normal(shape) / np.sqrt(rng.chisquare(df, (*shape[:2], 1)) / df)
    return w, log_student((w**2).sum(axis=2), df, shape[2])


def _far_reaching(shape: Shape, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Half Student-t, a quarter Cauchy, and a quarter Cauchy axis by axis, to reach funnels."""
    size, quarter = shape[2], (shape[0], shape[1] // 4, shape[2])
    w = np.hstack(
        [*(_student(quarter, rng, df)[0] for df in (5, 5, 1)), rng.standard_cauchy(quarter)]
    )
    squares = (w**2).sum(axis=2)
    cauchy = np.logaddexp(log_student(squares, 1, size), log_student(w**2, 1, 1).sum(axis=2))
    return w, np.logaddexp(log_student(squares, 5, size), cauchy - np.log(2)) - np.log(2)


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


def log_integrals(
    log_density: Batched, starts: np.ndarray, problems: int, points: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each problem's log integral and its error, by adaptive importance sampling.

    `log_density` maps (problem, point, coordinate) to (problem, point). The rows of `starts` give
    a first location and scale.
    """
    size = starts.shape[1]
    if not size:
        return log_density(np.empty((problems, 1, 0)))[:, 0], np.zeros(problems)
    centre = np.tile(starts.mean(axis=0), (problems, 1))
    root = np.tile(np.diag(starts.std(axis=0) + 1e-300), (problems, 1, 1))

    def weighed(proposal: Callable, count: int) -> tuple[np.ndarray, np.ndarray]:
        w, log_proposal = proposal((problems, count, size), rng)
        log_proposal -= np.linalg.slogdet(root)[1][:, None]
        return w, log_density(centre[:, None] + w @ root.mT) - log_proposal

    # Match each proposal's moments to its weighted points, until most proposals stop changing.
    settled = 0
    for _ in range(60):
        w, log_weights = weighed(_student, max(128 * size, points // 32))
        log_weights[~np.isfinite(log_weights).any(axis=1)] = 0
        weights, power = _tempered(log_weights, 0.1)
        mean = np.einsum("pn,pni->pi", weights, w)
        w -= mean[:, None]
        # Student-t weights keep one far point from setting the scale.
        weights *= (20 + size) / (20 + (w**2).sum(axis=2))
        step = np.linalg.cholesky((w * weights[..., None]).mT @ w + 1e-4 * np.eye(size))
        centre, root = centre + (root @ mean[..., None])[..., 0], root @ step
        change = np.abs(np.log(np.linalg.diagonal(step))).max(axis=1)
        settled += int(np.mean((change < 0.3) & (power > 0.3)) >= 0.9)
        if settled == 3:
            break
    # In batches, to bound the memory.
    batches = [weighed(_far_reaching, min(points, 8192))[1] for _ in range(-(-points // 8192))]
    log_weights = np.hstack(batches)
    total = np.logaddexp.reduce(log_weights, axis=1)
    if not np.isfinite(total).all():
        raise Unreliable("a density that had to be integrated is zero wherever it was tried.")
    shares, count = np.exp(log_weights - total[:, None]), log_weights.shape[1]
    return total - np.log(count), np.sqrt(np.maximum((shares**2).sum(axis=1) - 1 / count, 0))
