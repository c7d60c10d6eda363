"""The slope of the log evidence in the log of each prior's width.

Widening a prior changes the log of each integral by the mean, over its draws, of that prior's score
∂ log π / ∂ log w. Two more things may move: what θ's prior puts on each hypothesis, and the
automatic unit information, which reads the other priors' curvature.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._errors import NoCalibration, Refused
from .._numerics.controlled import Means, controls, means
from .._numerics.density import FEW, Batched, Density, thinned
from .evidence import Evidence, Integral
from .hypothesis import Hypothesis
from .information import per_observation
from .outcome import Outcome
from .prior import stretched
from .problem import Problem
from .reference import log_reference_odds

# Draws of each posterior, and the array elements that they may take unless they would be too few.
DRAWS, ELEMENTS, ROUGH_ELEMENTS = 2048, 2_000_000, 50_000
# The error that a slope may have, alone and as a share of it. With more, it is NaN.
MAX_ERROR, MAX_RELATIVE_ERROR = 0.05, 0.1
# In the log of a width, for a mass and for the information. The second is only found to 0.001.
MASS_STEP, INFORMATION_STEP = 0.01, 0.1
# The slope of the information varies little with φ, and its spread over these counts as error.
INFORMATION_POINTS = 8
# A cell with a smaller share of its hypothesis cannot move a slope.
NEGLIGIBLE_SHARE = 1e-4


class Widened(NamedTuple):
    """What widening one variable's prior does besides changing its density."""

    # It is part of θ's prior, or else is one of the priors above that.
    tested: bool = False
    above: bool = False
    whole: bool = False  # it is all tested, so that its density is a factor of θ's
    centre: np.ndarray | None = None  # θ's prior is stretched about this point, if it simply is
    terms: Sequence[int] = ()  # those of the information's terms that are its prior
    normal: bool = False  # the curvature of those falls as the width's square, and not only nearly
    averaged_over: bool = False  # the information on a spread is a mean over this prior


class Widening(NamedTuple):
    """The scores are of points (θ, φ): a column for each variable, NaN if it has no width."""

    variables: Sequence[Widened]
    scores: Batched
    null_scores: Batched  # in the null model
    has_parents: bool  # θ's prior varies with φ


class _Sampler(NamedTuple):
    """Takes means over a test's draws. A `rough` one evaluates nothing but the priors."""

    evidence: Evidence
    rough: bool
    rng: np.random.Generator

    @property
    def draws(self) -> int:
        size = self.evidence.main.full.draws.shape[2]
        return int(np.clip((ROUGH_ELEMENTS if self.rough else ELEMENTS) // size, FEW, DRAWS))

    def zeros(self, density: Density, x: np.ndarray) -> np.ndarray | None:
        edges = any(ratio.truncated for ratio in self.evidence.ratios)
        return None if self.rough or edges else controls(density, x)

    def over(self, integral: Integral, function: Batched) -> Means:
        total = Means(np.zeros(()), np.zeros(()))
        for cell, ratio, share in zip(integral.cells, integral.ratios, np.exp(integral.log_shares)):
            if share > NEGLIGIBLE_SHARE:
                x = thinned(ratio.full.draws, self.draws)
                own = means(function(cell.constrain(x)[0]), self.zeros(ratio.full.density, x))
                total = total.plus(own, share)
        return total


def _mass_score(
    problem: Problem, hypothesis: Hypothesis, variable: Widened, rng: np.random.Generator
) -> Callable[[np.ndarray], np.ndarray | float]:
    """The slope of the log of what θ's prior puts on a hypothesis, at points (θ, φ)."""
    centre = variable.centre
    if hypothesis.is_unconstrained or not (variable.tested or variable.above):
        return lambda z: 0.0
    if not variable.tested:
        given_parents = problem.prior.closed_form and not hypothesis.marginal
        return lambda z: 0.0 if given_parents else np.nan
    if centre is None or not problem.prior.closed_form:
        return lambda z: np.nan
    pairs = zip(hypothesis.boxes, hypothesis.scaled(centre, 2).boxes)
    is_cone = all(np.array_equal([a.lower, a.upper], [b.lower, b.upper]) for a, b in pairs)
    if is_cone and not hypothesis.is_point:
        return lambda z: 0.0
    # A mass that had to be estimated has too few digits for a difference.
    if not hypothesis.is_point and problem.log_prior(hypothesis, rng)[1]:
        return lambda z: np.nan
    narrower, wider = (
        problem.with_prior(stretched(problem.prior, centre, factor)).log_prior(hypothesis, rng)[0]
        for factor in np.exp([-MASS_STEP, MASS_STEP])
    )
    return lambda z: (wider.log(z) - narrower.log(z)) / (2 * MASS_STEP)


def _net_scores(
    outcome: Outcome, widening: Widening, calibrated: bool, sampler: _Sampler
) -> list[Batched]:
    """For M0 and for M1: the scores, less the slopes of the masses that divide their integrals."""
    problem, question = outcome.problem, outcome.problem.question
    constant = problem.prior.closed_form and not widening.has_parents

    def divisor(hypothesis: Hypothesis, variable: Widened) -> Callable:
        # The NDC is free of the prior's height, and of any mass that is the same at every φ.
        if sampler.rough or (calibrated and (constant or hypothesis.is_point)):
            return lambda z: 0.0
        if calibrated and not question.m0.is_point:
            return lambda z: np.nan if variable.tested else 0.0
        return _mass_score(problem, hypothesis, variable, sampler.rng)

    def net(hypothesis: Hypothesis) -> Batched:
        scores = widening.null_scores if hypothesis.is_point else widening.scores
        # Such a variable's score at the null is the slope of its own height there.
        cancel = [v.whole and hypothesis.is_point and not calibrated for v in widening.variables]
        divisors = {
            i: divisor(hypothesis, v) for i, v in enumerate(widening.variables) if not cancel[i]
        }

        def function(z: np.ndarray) -> np.ndarray:
            found = np.where(cancel, 0.0, scores(z))
            for i, slope in divisors.items():
                found[:, i] -= slope(z)
            return found

        return function

    return [net(question.m0), net(question.m1)]


def _of_integrals(
    outcome: Outcome, widening: Widening, calibrated: bool, sampler: _Sampler
) -> Means:
    problem, evidence, calibration = outcome.problem, sampler.evidence, outcome.calibration
    of_m0, of_m1 = _net_scores(outcome, widening, calibrated, sampler)
    is_point, m1 = problem.question.m0.is_point, sampler.over(evidence.m1, of_m1)
    if not is_point:
        m0 = sampler.over(evidence.m0, of_m0)
        if evidence.comparison.overlap:
            # M1's cells hold M0's, so its own mean is further from M0's than theirs is.
            inside = sampler.over(evidence.m0, of_m1)
            m1 = m1.plus(m1.plus(inside, -1), 1 / evidence.m1_share - 1)
        if not calibrated or sampler.rough:
            return m0.plus(m1, -1)
    phi = evidence.main.null_draws(sampler.draws, sampler.rng)
    scores = (of_m0 if is_point else widening.null_scores)(problem.at_null(phi))
    zeros = sampler.zeros(problem.model.null_density, phi)
    tilt = calibration.log_inverse(phi) if calibration and calibrated else None
    null = means(scores, zeros, tilt)
    # A region's calibration is a mean over the point null's posterior, which moves too.
    return (null if is_point else m0.plus(null).plus(means(scores, zeros), -1)).plus(m1, -1)


def _of_information(outcome: Outcome, widening: Widening, rng: np.random.Generator) -> Means:
    """The slopes of the unit-information prior's log odds, at a fixed φ."""
    problem, evidence, calibration = outcome.problem, outcome.evidence, outcome.calibration
    assert evidence and calibration
    values, errors = np.zeros((2, len(widening.variables)))
    if not (expected := calibration.expected):
        return Means(values, errors)
    # A normal prior that is w times as wide has 1 / w² times the curvature.
    factors = np.exp(2 * INFORMATION_STEP * np.array([1, -1]))
    phi = evidence.main.null_draws(INFORMATION_POINTS, rng)
    changed = expected.reweighted(phi, [v.terms for v in widening.variables], factors, rng)
    for i, (variable, pair) in enumerate(zip(widening.variables, changed)):
        if pair:
            units = (per_observation(found, outcome.options.n) for found in pair)
            narrower, wider = (log_reference_odds(problem, *unit[:2]) for unit in units)
            slopes = (wider - narrower) / (2 * INFORMATION_STEP)
            slopes = slopes[np.isfinite(slopes)]
            values[i] = slopes.mean() if len(slopes) > INFORMATION_POINTS / 2 else np.nan
            noise = slopes.std(ddof=1) / np.sqrt(len(slopes)) if len(slopes) > 1 else 0
            errors[i] = noise if variable.normal else np.hypot(noise, values[i])
        values[i] = np.nan if variable.averaged_over else values[i]
    return Means(values, errors)


def has_slopes(outcome: Outcome) -> bool:
    """The other bases, and neutral data, rest on posteriors of which no draws are kept."""
    basis = outcome.verdict and outcome.verdict.basis
    plain = basis == "bayes_factor" or (basis == "ndc" and not outcome.problem.neutral)
    return bool(plain and outcome.evidence and not outcome.failure)


@np.errstate(all="ignore")
def slopes(
    outcome: Outcome, widening: Widening, rng: np.random.Generator, rough: bool = False
) -> Means:
    """For an outcome that `has_slopes`. `rough` ones only show which are worth finding."""
    assert outcome.evidence and outcome.verdict
    calibrated, sampler = outcome.verdict.basis == "ndc", _Sampler(outcome.evidence, rough, rng)
    try:
        found = _of_integrals(outcome, widening, calibrated, sampler)
        if calibrated and not rough:
            found = found.plus(_of_information(outcome, widening, rng), -1)
    except NoCalibration, Refused:
        # New data could not be simulated, or a widened prior's mass could not be found.
        return Means(*np.full((2, len(widening.variables)), np.nan))
    precise = found.errors <= MAX_ERROR + MAX_RELATIVE_ERROR * np.abs(found.values)
    return found if rough else Means(np.where(precise, found.values, np.nan), found.errors)
