"""Integrals of priors and of sampling distributions, which should be 1 but may not be."""

from collections.abc import Callable

import numpy as np

from .. import budget
from ..density import LOG_2PI, UNIT, Density, Estimate, Unreliable
from ..importance.batched import MAX_SIZE, log_integrals
from ..ratio.bridged import bridged_ratio
from ..sampling.posterior import Posterior

# Steps that grow by 2% each, from 1e-9 of a value's own size to 1e13 times it.
NEAREST, STEP, REACH = 1e-9, 0.02, 51
# A sum covers ten times the largest value to each side, within these limits. The first is for a
# long tail from a small count, and the second bounds the cost.
MIN_INTEGERS, MAX_INTEGERS = 1000, 20_000
# An integral is no use with a larger error, and is then most likely infinite.
MAX_ERROR = 0.03
# Coordinates. The Hessian is dense, and its eigenvalues cost their cube.
MAX_GAUSSIAN = 3000
# With a smaller ratio of eigenvalues, a Hessian is singular to rounding.
SINGULAR = 1e-13
# A density is Gaussian if its log is within this of a quadratic, relatively and absolutely, at so
# many pairs of points. That allows for rounding in the Hessian, and for no shape that would matter.
TOLERANCE, PROBES = 1e-5, 128
# Nodes at each end of a grid whose mass stands for what lies beyond it.
END_NODES = 20
# For one integral. An improper density would otherwise use up the whole of a test's budget.
MAX_WORK = 20 * budget.SECOND
Elementwise = Callable[[np.ndarray], np.ndarray]


def is_separable(logs: Elementwise, x: np.ndarray, other: np.ndarray) -> bool:
    """Whether each element's log density ignores the other elements."""
    # Any two indices differ in some bit, so some row moves the one and holds the other.
    index = np.arange(x.size)
    bits = (index >> np.arange(x.size.bit_length())[:, None]) % 2 == 1
    moved = np.vstack([bits, ~bits])
    values = logs(np.vstack([x, np.where(moved, other, x)]))
    return values.shape[1:] == x.shape and bool(np.all(moved | np.isclose(values[1:], values[0])))


@np.errstate(all="ignore")
def elementwise_masses(
    logs: Elementwise, x: np.ndarray, lower: float = -np.inf, upper: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """The log integral, or sum, of each element's density around its value in x; and the errors."""
    if discrete := x.dtype.kind != "f":
        reach = int(np.clip(10 * np.abs(x).max(), MIN_INTEGERS, MAX_INTEGERS))
        offsets = np.arange(-reach, reach + 1)
        scale, log_widths = np.ones_like(x), np.zeros(len(offsets))
    else:
        s = STEP * np.arange(-round(REACH / STEP), round(REACH / STEP) + 1)
        offsets, scale = np.sinh(s), NEAREST * np.where(x == 0, 1, np.abs(x))
        log_widths = np.log(STEP * np.cosh(s))

    def part(nodes: np.ndarray) -> np.ndarray:
        total = np.full(len(x), -np.inf)
        for some in np.array_split(nodes, 1 + len(nodes) * len(x) // 2**18):
            points = x + offsets[some, None] * scale
            terms = logs(points) + log_widths[some, None]
            terms[np.isnan(terms) | (points < lower) | (points > upper)] = -np.inf
            total = np.logaddexp(total, np.logaddexp.reduce(terms, axis=0))
        return total + np.log(scale)

    nodes = np.arange(len(offsets))
    # Alternate nodes make two trapezoid rules, whose difference measures the error.
    even, odd = part(nodes[::2]), part(nodes[1::2])
    total = np.logaddexp(even, odd)
    ends = np.r_[nodes[:END_NODES], nodes[-END_NODES:]]
    beyond = np.exp(part(ends) - total) * len(nodes) / len(ends)
    errors = beyond + (0 if discrete else np.abs(np.exp(even - total) - np.exp(odd - total)))
    return total, np.where(np.isfinite(total), errors, np.inf)


def _gaussian(density: Density, starts: np.ndarray, rng: np.random.Generator) -> Estimate | None:
    """Laplace's method, if it is exact."""
    size, centre, scale = starts.shape[1], starts.mean(axis=0), starts.std(axis=0)
    if not 0 < size <= MAX_GAUSSIAN:
        return None
    logs, slopes = density.with_gradient(centre + scale * np.vstack([np.zeros(size), np.eye(size)]))
    height, slope, precision = logs[0], slopes[0] * scale, (slopes[0] - slopes[1:]) * scale
    if not (np.isfinite(logs).all() and np.isfinite(precision).all()):
        return None
    values, vectors = np.linalg.eigh(precision)
    if not values.min() > SINGULAR * values.max():
        return None
    # It must be exact all over its own mass and well beyond, where a bound may cut it.
    root = vectors / np.sqrt(values)
    mode, w = root @ (root.T @ slope), rng.normal(size=(PROBES, size))
    w *= np.geomspace(0.3, 10, PROBES)[:, None]
    top, w = height + slope @ mode / 2, np.vstack([w, -w])
    actual = density.log(centre + scale * (mode + w @ root.T))
    if not np.allclose(actual - top, -np.vecdot(w, w) / 2, TOLERANCE, TOLERANCE):
        return None
    return Estimate(float(top + (LOG_2PI - np.log(values)).sum() / 2 + np.log(scale).sum()))


@np.errstate(all="ignore")
def log_mass(density: Density, starts: np.ndarray, rng: np.random.Generator) -> Estimate | None:
    """The log integral of a density, from rows near some of it. None if it cannot be found."""
    if (found := _gaussian(density, starts, rng)) is None:
        try:
            with budget.limited(MAX_WORK):
                found = _sampled(density, starts, rng)
        except Unreliable, np.linalg.LinAlgError:
            # An improper density sends the proposal off to infinity. The test's own budget may
            # also have ended, which says nothing of the density.
            budget.spend(0)
            return None
    return found if found.mcse < MAX_ERROR else None


def _sampled(density: Density, starts: np.ndarray, rng: np.random.Generator) -> Estimate:
    """By importance sampling in a few coordinates, and otherwise by bridge sampling."""
    if (size := starts.shape[1]) <= MAX_SIZE:
        count = int(np.clip(MAX_WORK / 4 / density.cost, 2**13, 2**18))
        [value], [error] = log_integrals(lambda x: density.log(x[0])[None], starts, 1, count, rng)
        return Estimate(float(value), float(error))
    full = Posterior.of(density, starts[None])
    ratio = bridged_ratio(full, Posterior(UNIT), size, rng, truncated=True)
    ratio = ratio.grown(4, rng) or ratio
    if ratio.checks.failure:
        raise Unreliable(ratio.checks.failure)
    return Estimate(0.0).plus(ratio.estimate, -1)
