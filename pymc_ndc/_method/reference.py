"""What the user's prior, and the unit-information prior, put on M0 against M1.

The evidence for a hypothesis is the posterior's density or mass on it, over a prior's. With the
user's prior that gives the Bayes factor, and with the unit-information prior the NDC. So the
calibration c(φ) is the second prior's odds over the first's.
"""

import numpy as np

from .._numerics.box import Box
from .._numerics.density import LOG_2PI, Batched
from .hypothesis import Hypothesis
from .problem import Problem


def log_prior_odds(problem: Problem, rng: np.random.Generator) -> Batched:
    """Of the problem's own prior, as a function of points φ."""
    m0, m1 = (problem.log_prior(h, rng)[0] for h in (problem.question.m0, problem.question.m1))
    return lambda phi: m0.log(problem.at_null(phi)) - m1.log(problem.at_null(phi))


def log_reference_height(problem: Problem, log_det: np.ndarray) -> np.ndarray:
    """Of the unit-information prior at its centre. It is normal, or of the declared family."""
    scale = problem.prior.declared
    return log_det / 2 + (scale.log_height if scale else -problem.size / 2 * LOG_2PI)


def log_reference_odds(problem: Problem, unit: np.ndarray, log_det: np.ndarray) -> np.ndarray:
    """Of the unit-information prior, for each of some matrices with their log determinants."""
    support, null = problem.prior.support, problem.null
    # It is cut only by those edges of θ's support that its centre is on, or that a bound of M0's
    # reaches. Otherwise the two sides of a null would not be alike.
    ends, edges = problem.question.m0.hull(problem.size), (support.lower, support.upper)
    reached = ends.lower <= support.lower, ends.upper >= support.upper
    cut = np.isfinite([ends.lower, ends.upper]) & reached | (null == edges)
    cone = Box(*np.where(cut, edges, [[-np.inf], [np.inf]]))

    def log_measure(h: Hypothesis) -> np.ndarray:
        if h.is_point:
            return log_reference_height(problem, log_det)
        if h.is_unconstrained and not cone.bounded:
            return np.zeros(len(unit))
        logs, known = np.full(len(unit), np.nan), np.isfinite(unit).all(axis=(1, 2))
        logs[known] = [h.normal_log_mass(problem.null, matrix, cone) for matrix in unit[known]]
        return logs

    return log_measure(problem.question.m0) - log_measure(problem.question.m1)
