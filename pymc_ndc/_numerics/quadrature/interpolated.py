"""Conditional integrals of a costly density, with a polynomial standing in for its log.

Quadrature and the climb before it take tens or hundreds of evaluations for each row, and with many
data a polynomial through a few gives the same number. A row where it does not is done in full.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from math import comb

import numpy as np
from scipy import linalg

from ..density import Batched, Density, prefixed, spread_out
from .conditional import MAX_MISFIT, Peak, climb, log_around, log_integral, log_integral_around

# The degrees that are tried in turn. The first is exact for a normal linear model.
DEGREES = 2, 4, 6
# The nodes are chosen among the draws, which must be several times as many.
MAX_TERMS = 90
# A term of a polynomial costs about this many array elements, with the work around it.
TERM_COST = 30
# A degree is used if its integrals are right at so many draws, and most pass their own check.
TRIAL, MIN_PASSED = 24, 0.8
# Beyond so many standard deviations of the draws, terms above the second degree would run away, and
# are dropped. An integral must not depend on where that is, so it is found with both.
REACHES = 12, 9
# Each row is checked so many widths from its peak along each axis: in its bulk, and in its tails.
PROBES = -3, -1, 1, 3
# Of the height at the peak, and so about of the integral: less than the quadrature itself allows.
TOLERANCE = MAX_MISFIT / 2
# Rows at a time, so that the terms at all of their nodes stay in the processor's cache.
BATCH = 256

Restriction = Callable[[Density], Density]


def _monomials(w: np.ndarray, degree: int) -> tuple[np.ndarray, list[tuple[int, ...]]]:
    """(term, point) from (coordinate, point), lowest degree first; and each term's factors."""
    factors = [
        term for k in range(degree + 1) for term in combinations_with_replacement(range(len(w)), k)
    ]
    found = dict(zip(factors, terms := np.ones((len(factors), w.shape[1]))))
    for term in factors[1:]:
        np.multiply(found[term[:-1]], w[term[-1]], out=found[term])
    return terms, factors


@dataclass(frozen=True)
class _Basis:
    """Polynomials in (θ − centre) @ whitening. `solver` takes values at `nodes` to coefficients."""

    degree: int
    centre: np.ndarray
    whitening: np.ndarray
    nodes: np.ndarray
    solver: np.ndarray

    @classmethod
    def of(cls, theta: np.ndarray, degree: int) -> _Basis:
        """Its nodes are draws, so the density is defined there. A pivoted QR spreads them out."""
        centre = theta.mean(axis=0)
        whitening = np.linalg.pinv(np.linalg.qr(theta - centre).R) * np.sqrt(len(theta))
        terms = _monomials(((theta - centre) @ whitening).T, degree)[0]
        chosen = linalg.qr(np.linalg.qr(terms.T).Q.T, mode="r", pivoting=True)[1][: len(terms)]
        return cls(degree, centre, whitening, theta[chosen], np.linalg.pinv(terms[:, chosen]))

    def through(self, logs: np.ndarray, reach: float) -> Density:
        """On points (θ, row number), from each row's log density at the nodes."""
        size, level = len(self.centre), logs[:, 0]
        coefficients = np.ascontiguousarray(((logs - level[:, None]) @ self.solver).T)
        coefficients[0] += level

        def expanded(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[tuple[int, ...]]]:
            w = self.whitening.T @ (x[:, :size] - self.centre).T
            own = coefficients.take(x[:, size].astype(int), axis=1)
            own[comb(size + 2, 2) :] *= (w**2).sum(axis=0) < reach**2
            return own, *_monomials(w, self.degree)

        def log(x: np.ndarray) -> np.ndarray:
            return np.einsum("tp,tp->p", *expanded(x)[:2])

        def with_gradient(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            own, terms, factors = expanded(x)
            slopes, by_factors = np.zeros((size + 1, len(x))), dict(zip(factors, terms))
            for coefficient, term in zip(own, factors):
                for i, axis in enumerate(term):
                    slopes[axis] += coefficient * by_factors[term[:i] + term[i + 1 :]]
            slopes[:size] = self.whitening @ slopes[:size]
            return np.einsum("tp,tp->p", own, terms), slopes.T

        return Density(log, with_gradient, size)


@np.errstate(all="ignore")
def _by_polynomials(
    density: Density, restrict: Restriction, basis: _Basis, x: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, Peak]:
    """The log integrals and the peaks. NaN where a polynomial is not the density near its peak."""
    size = len(scale)
    at_nodes = log_around(density, x, basis.nodes - x[:, None, :size])
    stand_in, shorter = (restrict(basis.through(at_nodes, reach)) for reach in REACHES)
    peak = climb(stand_in, np.c_[x[:, :size], np.arange(len(x))], scale)
    real = peak._replace(points=np.hstack([peak.points[:, :size], x[:, size:]]))
    steps = np.vstack([k * np.eye(size) for k in PROBES]) @ peak.root.mT
    logs = (
        log_around(stand_in, peak.points, steps),
        log_around(restrict(density), real.points, steps),
    )
    passed = np.ptp(np.exp(logs - peak.log[:, None]), axis=0).max(axis=1) < TOLERANCE
    found = log_integral_around(stand_in, peak)
    if basis.degree > 2:
        passed &= np.abs(found - log_integral_around(shorter, peak)) < TOLERANCE / 2
    return np.where(passed, found, np.nan), real


def log_integral_from(
    density: Density, start: np.ndarray, scale: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """In full, at rows of the other coordinates, with the first ones climbing from `start`."""
    return log_integral(density, prefixed(start, others), scale)


def integrator(
    density: Density,
    restrict: Restriction,
    z: np.ndarray,
    start: np.ndarray,
    scale: np.ndarray,
) -> Batched:
    """A function from rows of the other coordinates to `log_integral` of `restrict(density)`.

    `z` has draws of the density within the restriction, which moves only the first coordinates.
    `start` and `scale` are a place and rough widths of those, after the restriction.
    """
    size, exact = len(start), partial(log_integral_from, restrict(density), start, scale)
    degrees = [k for k in DEGREES if comb(size + k, k) <= min(MAX_TERMS, density.cost / TERM_COST)]
    if not degrees:
        return exact

    def quick(basis: _Basis, others: np.ndarray) -> tuple[np.ndarray, Peak]:
        return _by_polynomials(density, restrict, basis, prefixed(start, others), scale)

    def mended(basis: _Basis, others: np.ndarray) -> np.ndarray:
        logs = np.concatenate(
            [quick(basis, x)[0] for x in np.array_split(others, 1 + len(others) // BATCH)]
        )
        if (failed := ~np.isfinite(logs)).any():
            logs[failed] = exact(others[failed])
        return logs

    for basis in (_Basis.of(z[:, :size], degree) for degree in degrees):
        logs, peak = quick(basis, spread_out(z, TRIAL)[:, size:])
        if (passed := np.isfinite(logs)).mean() >= MIN_PASSED:
            errors = (logs - log_integral_around(restrict(density), peak))[passed]
            if np.abs(errors).max() < TOLERANCE:
                return partial(mended, basis)
    return exact
