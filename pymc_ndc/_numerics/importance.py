"""Integrals of many low-dimensional densities at once, with no draws of them to start from.

It serves priors and the posteriors of minimal samples, which are wide, heavy-tailed and cheap.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from .density import Unreliable

MOST_SIZE = 16
TAIL = 3.0  # degrees of freedom of the proposal


def _evened(log_weights: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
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
    log_density: Callable[[np.ndarray], np.ndarray],
    starts: np.ndarray,
    problems: int,
    points: int,
    rng: np.random.Generator,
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
    constant = special.gammaln((TAIL + size) / 2) - special.gammaln(TAIL / 2)
    constant -= size / 2 * np.log(TAIL * np.pi)

    def weighed(count: int) -> tuple[np.ndarray, np.ndarray]:
        w = rng.standard_normal((problems, count, size))
        w /= np.sqrt(rng.chisquare(TAIL, (problems, count, 1)) / TAIL)
        log_proposal = constant - (TAIL + size) / 2 * np.log1p((w**2).sum(axis=2) / TAIL)
        log_proposal -= np.linalg.slogdet(root)[1][:, None]
        return w, log_density(centre[:, None] + w @ root.mT) - log_proposal

    calm = 0
    for _ in range(60):
        w, log_weights = weighed(max(128 * size, points // 16))
        log_weights[~np.isfinite(log_weights).any(axis=1)] = 0
        weights, power = _evened(log_weights, 0.1)
        mean = np.einsum("pn,pni->pi", weights, w)
        w -= mean[:, None]
        # Student-t weights keep one far point from setting the scale.
        weights *= (30 + size) / (30 + (w**2).sum(axis=2))
        step = np.linalg.cholesky((w * weights[..., None]).mT @ w + 1e-4 * np.eye(size))
        centre, root = centre + (root @ mean[..., None])[..., 0], root @ step
        change = np.abs(np.log(np.diagonal(step, axis1=1, axis2=2))).max(axis=1)
        calm += np.mean((change < 0.3) & (power > 0.3)) >= 0.9
        if calm == 3:
            break
    log_weights = np.hstack([weighed(min(points, 8192))[1] for _ in range(-(-points // 8192))])
    total = special.logsumexp(log_weights, axis=1)
    if not np.isfinite(total).all():
        raise Unreliable("a density that had to be integrated is zero wherever it was tried.")
    shares, count = np.exp(log_weights - total[:, None]), log_weights.shape[1]
    return total - np.log(count), np.sqrt(np.maximum((shares**2).sum(axis=1) - 1 / count, 0))
