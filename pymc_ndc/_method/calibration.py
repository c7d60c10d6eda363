"""The calibration c(φ): the conditional Bayes factor that neutral data would give.

NDC01 = BF01 × E[1 / c(φ) | Y, M0]. It comes from a declared prior's own τ, from neutral data, or
from the unit information (`averaging`). Each way gives a `Calibration`, or raises `NoCalibration`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._numerics.density import Batched, Estimate, constant, product
from .._numerics.information.expected import ExpectedInformation
from .._numerics.information.means import tilted_mean
from .evidence import Evidence
from .information import Fisher
from .prior import stretched
from .problem import Problem
from .reference import log_prior_odds
from .verdict import Widths

# The draws of M0 at which a sample size is found. It is only shown, to three digits.
SAMPLE_SIZE_POINTS = 16
# A point whose log weight is this far below the best counts for nothing. It may be so far out that
# an interval's probability there rounds to 0 or 1.
WEIGHTLESS = 50


@dataclass(frozen=True)
class Calibration:
    """What turns a Bayes factor into an NDC, and what the verdict needs to know of the prior."""

    log_mean_inverse: Estimate  # log E[1 / c]
    log_inverse: Batched  # log 1 / c, at points φ
    tau: float
    n: float = np.nan
    declared: bool = False
    # None where neutral data stand in for the information.
    widths: Callable[[], Widths] | None = None
    # Of each element of θ, by the information at the null.
    standard_errors: np.ndarray | float = np.nan
    # The part of the error that more draws of M0 would lessen.
    draws_mcse: float = 0.0
    # The model's own information, if the unit was taken from it.
    expected: ExpectedInformation | None = None


@np.errstate(over="ignore")
def implied_tau(problem: Problem, log_c: float) -> float:
    """The scale of the declared prior that would have this calibration."""
    return np.inf if problem.prior.improper else float(np.exp(log_c / problem.size))


def from_neutral_data(problem: Problem, log_bf01: Estimate) -> Calibration:
    """Formula (1), from the Bayes factor of those data."""
    inverse, tau = Estimate(0.0).plus(log_bf01, -1), implied_tau(problem, log_bf01.value)
    return Calibration(inverse, constant(inverse.value).log, tau)


def declared(
    problem: Problem, evidence: Evidence, fisher: Fisher, gamma: float, rng: np.random.Generator
) -> Calibration:
    """For a scaled unit-information prior, which at τ = 1 is its own reference."""
    scale, size, n = problem.prior.declared, problem.size, np.nan
    assert scale
    if fisher.expected:
        phi = evidence.main.null_draws(SAMPLE_SIZE_POINTS, rng)
        mixed, points = problem.prior.mixed, problem.at_null(phi)
        points[:, list(scale.factors)] = 0
        marginal = product(mixed.marginal, mixed.others) if mixed else problem.prior.density
        height = marginal.log(points) + size * scale.log_tau
        n = fisher.sample_size(phi, 2 * (height - scale.log_height), rng)
    mean = Estimate(np.log(gamma) - size * scale.log_tau)
    log_inverse = constant(mean.value).log
    if not problem.question.m0.is_point:
        # An interval's odds do not scale as a height does.
        unit = problem.with_prior(stretched(problem.prior, problem.null, np.exp(-scale.log_tau)))
        own, reference = log_prior_odds(problem, rng), log_prior_odds(unit, rng)

        @np.errstate(invalid="ignore")
        def log_inverse(phi: np.ndarray) -> np.ndarray:
            return np.log(gamma) + own(phi) - reference(phi)

        blocks, weights = evidence.main.null_sample()
        weights = [np.where(w > w.max() - WEIGHTLESS, w, -np.inf) for w in weights]
        mean = tilted_mean(log_inverse, None, blocks, weights).estimate
    widths = partial(Widths, scale.log_taus, np.zeros(size), np.eye(size))
    return Calibration(
        mean, log_inverse, float(np.exp(scale.log_tau)), n, True, widths, np.nan, mean.mcse
    )
