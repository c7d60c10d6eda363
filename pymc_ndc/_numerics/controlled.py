"""Posterior means with less noise, by control variates from the gradient (Mira and others 2013).

Under any smooth density, div f + f · ∇ log p has a mean of zero. With f constant or linear in one
coordinate, that takes out all the noise of a sum of squares under a normal posterior.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from .density import Density
from .sampling.chains import efficiency

# Runs of adjacent draws, whose spread gives an error that allows for autocorrelation.
RUNS = 16
# Each coordinate adds two controls, and a control needs many draws for its coefficient.
MAX_COORDINATES, DRAWS_EACH = 32, 40
# With more uneven weights a few draws decide a mean, and the runs understate its error.
MIN_EFFICIENCY = 0.05


class Means(NamedTuple):
    """Of several quantities, with their Monte Carlo errors."""

    values: np.ndarray
    errors: np.ndarray

    def plus(self, other: Means, factor: float = 1) -> Means:
        errors = np.hypot(self.errors, factor * other.errors)
        return Means(self.values + factor * other.values, errors)


def controls(density: Density, x: np.ndarray) -> np.ndarray:
    """At draws of a density that has no edges: (draw, control)."""
    count = min(x.shape[1], MAX_COORDINATES, len(x) // DRAWS_EACH)
    offsets = x[:, :count] - x[:, :count].mean(axis=0)
    covariance = offsets.T @ offsets / len(x)
    moves = density.with_gradient(x)[1][:, :count] @ covariance if count else offsets
    found = np.hstack([moves, np.diag(covariance) + offsets * moves])
    return found[:, np.isfinite(found).all(axis=0) & found.any(axis=0)]


@np.errstate(all="ignore")
def means(
    values: np.ndarray, zeros: np.ndarray | None, log_weights: np.ndarray | None = None
) -> Means:
    """Of each column of (draw, quantity). The columns of `zeros` have unweighted means of zero."""
    logs = np.zeros(len(values)) if log_weights is None else log_weights
    logs = np.where(np.isnan(logs), -np.inf, logs)
    weights = len(logs) * special.softmax(logs)[:, None]
    first = (weights * values).mean(axis=0)
    known = np.isfinite(first) & (efficiency(logs) > MIN_EFFICIENCY)
    terms = np.where(known, weights * (values - first), 0)

    def of_runs(terms: np.ndarray) -> Means:
        runs = np.array([run.mean(axis=0) for run in np.array_split(terms, RUNS)])
        return Means(first + terms.mean(axis=0), runs.std(axis=0, ddof=1) / np.sqrt(RUNS))

    found = of_runs(terms)
    if zeros is not None and zeros.size:
        zeros, left = zeros / np.sqrt((zeros**2).mean(axis=0)), terms.copy()
        # Each half is corrected by the other's coefficients, so that a close fit hides no error.
        halves = np.array_split(np.arange(len(terms)), 2)
        for here, there in (halves, halves[::-1]):
            centred = zeros[there] - zeros[there].mean(axis=0)
            left[here] -= zeros[here] @ np.linalg.lstsq(centred, terms[there])[0]
        # A heavy tail in the gradient can add more noise than the controls take out.
        better = of_runs(left)
        found = Means(*np.where(better.errors < found.errors, better, found))
    return Means(np.where(known, found.values, np.nan), found.errors)
