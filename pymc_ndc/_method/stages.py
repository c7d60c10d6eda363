"""One test, as stages that each take an `Outcome` and give a fuller one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._errors import NoCalibration, Refused
from .._numerics import budget
from .._numerics.density import FEW, NO_SUPPORT, UNDEFINED, UNIT, Estimate, Unreliable
from .._numerics.ratio.bridged import DEFAULT_MCSE, TRACE
from .averaging import averaged
from .calibration import Calibration, declared, from_neutral_data
from .evidence import Comparison, Evidence, Integrand, diagnostics
from .information import Fisher, fisher_information
from .outcome import MIN_MCSE, Outcome, Report
from .problem import Problem, comparison
from .sampling import Draws
from .weighing import Effort, check_evidence, grown, refine, weigh

Stage = Callable[[Outcome, np.random.Generator], Outcome]

# The Bayes factor's error aims at 0.8 of the goal. The calibration's gets the rest of 0.9 of it, in
# quadrature, which leaves room for the errors' own noise; and at least 0.4.
BAYES_FACTOR_SHARE, TOTAL_SHARE, CALIBRATION_SHARE = 0.8, 0.9, 0.4
# Far from the goal, a round of more draws that leaves this share of the error is the last.
STALLED = 0.9


def weighed(outcome: Outcome, rng: np.random.Generator) -> Outcome:
    """With a first estimate of the Bayes factor."""
    if not (task := comparison(outcome.problem, outcome.draws, outcome.null_draws, rng)):
        return replace(outcome, no_ndc="the data are impossible under M0.")
    return replace(outcome, evidence=weigh(task, outcome.options.effort, rng))


def bayes_factor(
    problem: Problem, starts: Draws, effort: Effort, rng: np.random.Generator
) -> Estimate:
    """Of a variation on a test, with no calibration. It raises `Unreliable` if it fails."""
    if not (task := comparison(problem, starts, None, rng)):
        raise Unreliable(NO_SUPPORT)
    evidence = refine(weigh(task, effort, rng), effort.mcse, rng)
    check_evidence(evidence, evidence.mcse, effort.mcse)
    return evidence.log_bf01


def _calibration(
    outcome: Outcome, fisher: Fisher, z: np.ndarray, rng: np.random.Generator
) -> Calibration:
    problem, evidence, options = outcome.problem, outcome.evidence, outcome.options
    assert evidence
    goal = options.effort.mcse or DEFAULT_MCSE
    left = goal * np.sqrt(
        np.fmax(TOTAL_SHARE**2 - (evidence.mcse / goal) ** 2, CALIBRATION_SHARE**2)
    )
    if problem.neutral:
        neutral, starts = Problem(problem.neutral, problem.question), Draws(outcome.draws.points)
        effort = options.effort._replace(mcse=options.effort.mcse and left)
        return from_neutral_data(problem, bayes_factor(neutral, starts, effort, rng))
    if _is_declared(outcome):
        return declared(problem, evidence, fisher, options.gamma, rng)
    return averaged(outcome, fisher, z, left, rng)


def _is_declared(outcome: Outcome) -> bool:
    problem = outcome.problem
    return bool(problem.prior.declared and not (problem.information or outcome.options.n))


def calibrated(outcome: Outcome, rng: np.random.Generator) -> Outcome:
    """With the NDC too, and with both refined until their errors meet the goal."""
    problem, options, goal = outcome.problem, outcome.options, outcome.options.effort.mcse
    if not outcome.evidence:
        return outcome
    z, fisher = outcome.evidence.m1.pooled_draws(FEW), Fisher()
    if not (options.follow_up and (problem.information or _is_declared(outcome))):
        fisher = fisher_information(problem, outcome.evidence, z, options.follow_up, rng)

    def with_calibration(evidence: Evidence) -> Outcome:
        found = replace(outcome, evidence=refine(evidence, goal and BAYES_FACTOR_SHARE * goal, rng))
        try:
            return replace(found, calibration=_calibration(found, fisher, z, rng))
        except NoCalibration as reason:
            return replace(found, no_ndc=str(reason))

    errors: list[float] = []

    def with_more_draws(found: Outcome, factor: float) -> Outcome | None:
        evidence, calibration = found.evidence, found.calibration
        assert evidence and goal
        # More draws help only if their own error is at least half the goal.
        of_draws = calibration and math.hypot(*evidence.errors, calibration.draws_mcse) >= goal / 2
        stalled = errors and found.mcse > max(STALLED * errors[-1], 2 * goal)
        if not of_draws or stalled or problem.neutral or not budget.spare():
            return None
        errors.append(found.mcse)
        main = [ratio is evidence.main for ratio in evidence.ratios].index(True)
        more = grown(evidence, main, factor, rng)
        return with_calibration(more) if more else None

    first = with_calibration(outcome.evidence)
    return budget.until_precise(first, goal and max(goal, MIN_MCSE), with_more_draws)


def checked(outcome: Outcome, rng: np.random.Generator) -> Outcome:
    """The same outcome, if it can be given."""
    problem, evidence = outcome.problem, outcome.evidence
    if evidence and problem.prior.improper and not (outcome.calibration or evidence.failure):
        raise Refused(
            f"{problem.question.label} has a flat prior, or one whose constant cannot be found, so "
            f"there is no Bayes factor. There is no NDC either: {outcome.no_ndc}"
        )
    if evidence:
        check_evidence(evidence, outcome.mcse, outcome.options.effort.mcse)
    return outcome


ESTIMATE = (weighed, calibrated, checked)


def _explained(failure: Unreliable, advice: str) -> str:
    """A failure's cause and cure, with the model's own advice where sampling was at fault."""
    return str(failure) if isinstance(failure, budget.OutOfBudget) else f"{failure}{advice}"


def run(
    outcome: Outcome,
    stages: Sequence[Stage],
    rng: np.random.Generator,
    report: Report | None = None,
) -> Outcome:
    """Within one budget. The first failure ends the test, and is recorded in its outcome."""
    try:
        with budget.for_one_test(outcome.problem.joint.cost):
            # With a stream for each stage, one's options cannot move what an earlier one found.
            for done, (stage, own) in enumerate(zip(stages, rng.spawn(len(stages))), 1):
                outcome = stage(outcome, own)
                if report:
                    report(done / len(stages))
    except Unreliable as failure:
        return replace(outcome, failure=_explained(failure, outcome.problem.model.advice()))
    return outcome


def varied(outcome: Outcome, problem: Problem, share: float, rng: np.random.Generator) -> Outcome:
    """The same test of a changed problem, to a `share` of the error, and with no verdict."""
    assert outcome.evidence
    starts, mcse = Draws(outcome.evidence.m1.pooled_draws(FEW)[None]), outcome.options.effort.mcse
    effort = Effort(share * mcse, TRACE // 2) if mcse else Effort(None)
    options = replace(outcome.options, effort=effort, follow_up=True)
    return run(Outcome(problem, starts, None, options), ESTIMATE, rng)


def log_marginal(
    joint: Integrand, prior: np.ndarray, advice: str, mcse: float | None, rng: np.random.Generator
) -> tuple[Estimate, dict[str, Any]]:
    """A marginal likelihood, which is a Bayes factor against a model with no parameters at all.

    `prior` has draws of the prior. Among the diagnostics may be a `failure`.
    """
    nothing, evidence = joint._replace(cells=[], log_divisor=Estimate(0.0)), None
    # Calling it truncated forces a two-sided bridge, which allows for mass beyond M1's support.
    task = Comparison(UNIT, nothing, joint, prior, True, np.empty(0))
    try:
        with budget.for_one_test(joint.density.cost):
            evidence = refine(weigh(task, Effort(mcse), rng), mcse, rng)
        check_evidence(evidence, evidence.mcse, mcse)
    except Unreliable as failure:
        value = evidence.m1.log_value if evidence else UNDEFINED
        return value, diagnostics(evidence) | {"failure": _explained(failure, advice)}
    return evidence.m1.log_value, diagnostics(evidence)
