"""Maxima and integrals over the first coordinates of a density, with the others held."""

from itertools import product
from typing import NamedTuple

import numpy as np

from ..density import LOG_2PI, Density, batches, chunks, rows

# Of the Hessian's finite differences, in widths: the density is quadratic there, and digits remain.
STEP = 1e-4
# A climb ends at this squared Newton decrement, which is twice what the log density can still gain.
CONVERGED = 1e-7
# Where Gauss-Hermite quadrature and Laplace's method differ by more in the log, a tenth of the
# default error, the integrand is not normal enough for either.
MAX_MISFIT = 1e-3


class Peak(NamedTuple):
    """The maximum that was reached from each start, and the curvature there."""

    points: np.ndarray
    log: np.ndarray
    # root @ root.T is the inverse of minus the Hessian.
    root: np.ndarray

    @property
    def log_width(self) -> np.ndarray:
        """Laplace's approximation to the log integral, less the log height."""
        return np.linalg.slogdet(self.root)[1] + self.root.shape[1] / 2 * LOG_2PI


def _moved(x: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Each point after each of its (point, step, coordinate) steps in the first coordinates."""
    found = np.repeat(x[:, None], steps.shape[1], axis=1)
    found[..., : steps.shape[2]] += steps
    return rows(found)


@np.errstate(all="ignore")
def climb(density: Density, x: np.ndarray, scale: np.ndarray) -> Peak:
    """Newton's method from each row of x. `scale` is a rough width of each moving coordinate."""
    size, x = len(scale), x.copy()
    root, log = np.tile(np.diag(scale), (len(x), 1, 1)), density.log(x)
    active = np.flatnonzero(np.isfinite(log))
    for iteration in range(100):
        here, basis = x[active], root[active]
        probes = np.concatenate([np.zeros((len(here), 1, size)), STEP * basis.mT], axis=1)
        gradients = density.with_gradient(_moved(here, probes))[1][:, :size]
        slopes = np.nan_to_num(gradients.reshape(len(here), size + 1, size) @ basis)
        hessian = (slopes[:, :1] - slopes[:, 1:]) / STEP
        values, vectors = np.linalg.eigh((hessian + hessian.mT) / 2)
        # Absolute eigenvalues make the step climb even where the density is not concave.
        rescale = vectors * np.clip(np.abs(values), 1e-2, None)[:, None] ** -0.5
        root[active] = basis @ rescale
        newton = slopes[:, :1] @ rescale
        step, waiting = (newton @ root[active].mT)[:, 0], np.arange(len(active))
        for shrink in 0.3 ** np.arange(12):
            trial = _moved(here[waiting], shrink * step[waiting, None])
            better = (trial_log := density.log(trial)) >= log[active[waiting]]
            improved = active[waiting[better]]
            x[improved], log[improved] = trial[better], trial_log[better]
            if not len(waiting := waiting[~better]):
                break
        going = (newton**2).sum(axis=(1, 2)) > CONVERGED
        going[waiting] = False
        # A width that was far off is measured again, even at the maximum.
        going |= (np.abs(np.log(np.abs(values))).max(axis=1) > 3) & (iteration < 8)
        if not len(active := active[going]):
            break
    return Peak(x, log, root)


def _rule(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and log weights for a function that is close to a standard normal density.

    A Gauss-Hermite product rule, or in many coordinates the spherical cubature rule of degree 3.
    """
    if size <= 4:
        x, w = np.polynomial.hermite_e.hermegauss({1: 4, 2: 9, 3: 5, 4: 3}[size])
        nodes = np.array(list(product(x, repeat=size)))
        log_weights = np.log(list(product(w, repeat=size))).sum(axis=1)
    else:
        nodes = np.sqrt(size) * np.vstack([np.eye(size), -np.eye(size)])
        log_weights = np.full(2 * size, size / 2 * LOG_2PI - np.log(2 * size))
    return nodes, log_weights + (nodes**2).sum(axis=1) / 2


def log_around(density: Density, x: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(point, step): the log density after each step, in pieces that take little memory."""
    pieces = batches(len(x), x.shape[1] * steps.shape[1])
    logs = [density.log(_moved(x[i], steps[i])) for i in pieces]
    return np.concatenate(logs).reshape(steps.shape[:2])


def _quadrature(
    density: Density, peak: Peak, nodes: np.ndarray, log_weights: np.ndarray
) -> np.ndarray:
    logs = log_around(density, peak.points, nodes @ peak.root.mT)
    return np.logaddexp.reduce(logs + log_weights, axis=1) + np.linalg.slogdet(peak.root)[1]


def log_integral_around(density: Density, peak: Peak) -> np.ndarray:
    """The integral over the first coordinates at each row, by quadrature around its peak."""
    size = peak.root.shape[1]
    # The trapezoid rule after a sinh substitution, which reaches 27 widths from the maximum.
    s = np.linspace(-3.6, 3.6, 37)
    far_reaching = 1.5 * np.sinh(s)[:, None], np.log(1.5 * np.cosh(s) * (s[1] - s[0]))
    logs = _quadrature(density, peak, *_rule(size))
    with np.errstate(invalid="ignore"):
        not_normal = np.abs(logs - peak.log - peak.log_width) > MAX_MISFIT
    if size == 1 and not_normal.any():
        irregular = Peak(*(a[not_normal] for a in peak))
        logs[not_normal] = _quadrature(density, irregular, *far_reaching)
    return logs


def log_integral(density: Density, x: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The same, around the maximum that is reached from each row of x."""
    pieces = chunks(x, len(_rule(len(scale))[0]))
    return np.concatenate([log_integral_around(density, climb(density, p, scale)) for p in pieces])


def log_integral_on_grid(density: Density, x: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The same over one coordinate of any shape: the trapezoid rule on `grid` and around a peak."""
    around, scale = np.sinh(np.linspace(-3, 3, 61)), np.diff(np.quantile(grid, [0.4, 0.6]))

    @np.errstate(all="ignore")
    def integrate(piece: np.ndarray) -> np.ndarray:
        peak = climb(density, piece, scale)
        local = peak.points[:, :1] + peak.root[:, 0] * around
        nodes = np.sort(np.hstack([local, np.tile(grid, (len(piece), 1))]))
        logs = log_around(density, piece, (nodes - piece[:, :1])[..., None])
        # Exact where the log is linear, as in a long tail.
        top, fall = np.maximum(logs[:, 1:], logs[:, :-1]), np.abs(np.diff(logs)) + 1e-9
        terms = top + np.log(np.diff(nodes) * -np.expm1(-fall) / fall)
        return np.logaddexp.reduce(np.nan_to_num(terms, nan=-np.inf, neginf=-np.inf), axis=1)

    return np.concatenate([integrate(piece) for piece in chunks(x, len(grid) + len(around))])


def maximum(density: Density, x: np.ndarray) -> tuple[float, np.ndarray]:
    """The greatest log density over all coordinates and where it is, from the best rows of x."""
    best = x[np.argsort(density.log(x))[-3:]]
    if x.shape[1]:
        best = climb(density, best, x.std(axis=0)).points
    log = density.log(best)
    return float(log.max()), best[log.argmax()]
