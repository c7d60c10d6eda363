"""A test at other prior scales: by reweighting the nearest sample, or else by a new one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from .._errors import Refused
from .._numerics import budget
from .._numerics.density import Batched, Density, Estimate, Unreliable
from .._numerics.information.means import tilted_mean
from .._numerics.ratio.bridged import DEFAULT_MCSE, BridgedRatio
from .._numerics.sampling.chains import FINITE_VARIANCE_K
from .judging import if_unbounded, verdict_at
from .outcome import Outcome
from .prior import stretched
from .problem import Problem
from .stages import varied
from .verdict import Logs

# A new sample is made this much more precise than was asked, so that it can be reweighted in turn.
NEW_SHARE = 0.7
# A sample that did not meet the goal itself may be reweighted until its error grows this much.
MAX_GROWTH = 1.1
# Of the way to a stretched prior's bound: where the model must still be defined.
NEARLY = 0.999


def own_tau(outcome: Outcome) -> float:
    """The scale of the outcome's prior, if that can be varied."""
    problem, label, found = outcome.problem, outcome.problem.question.label, outcome.calibration
    if not (found and np.isfinite(found.tau)) or problem.neutral:
        raise Refused(
            f"The prior of {label} has no scale τ to vary: it is flat, it has no NDC, or it was "
            "calibrated by neutral_data. Use a proper prior, or pass information=."
        )
    if problem.model.truncated or not problem.prior.closed_form:
        raise Refused(
            f"The prior of {label} cannot be stretched about the null: it is constrained, or has "
            "no closed form. Give the tested quantity a prior of its own."
        )
    return found.tau


def _ends(problem: Problem) -> np.ndarray:
    """The bounds of θ's prior, as distances from the null: zero where stretching moves none."""
    ends = np.array([problem.prior.support.lower, problem.prior.support.upper])
    return np.where(np.isfinite(ends), ends - problem.null, 0)


def _rescaled(outcome: Outcome, factor: float) -> Problem:
    problem, calibration = outcome.problem, outcome.calibration
    if calibration and calibration.declared and (model := problem.model.with_tau_scaled(factor)):
        return replace(problem, model=model)
    problem = problem.with_prior(stretched(problem.prior, problem.null, factor))
    if factor > 1 and (ends := _ends(problem)).any():
        phi = np.tile(outcome.draws.points[0, 0, problem.size :], (2, 1))
        points = np.hstack([problem.null + NEARLY * ends, phi])
        if not np.isfinite(problem.model.rest.log(points)).all():
            raise Refused(
                f"The model bounds {problem.question.label}, so its prior cannot be wider than it "
                f"is (τ = {own_tau(outcome):.3g}). Put the prior on a log or a logit instead."
            )
    return problem


@np.errstate(invalid="ignore")
def _reweighted(anchor: Outcome, problem: Problem) -> Estimate:
    """The change in the log Bayes factor. Its error is infinite where reweighting will not do."""
    old, evidence, unusable = anchor.problem, anchor.evidence, Estimate(np.nan, np.inf)
    assert evidence
    cell, ratio = evidence.m1.cells[0], evidence.main
    # It needs one support at every scale, and prior odds that scale as a height does. Draws that
    # were resampled from weights repeat, and would seem more exact than they are.
    if _ends(old).any() or not old.question.m0.is_point or not isinstance(ratio, BridgedRatio):
        return unusable

    def log_change(new: Batched, own: Batched, density: Density, *sample: list) -> Estimate:
        points, weights = sample
        # A third of the goal adds only a twentieth to it.
        mcse = (anchor.options.effort.mcse or DEFAULT_MCSE) / 3
        tilted = tilted_mean(lambda x: new(x) - own(x), density, points, weights, mcse)
        return tilted.estimate if tilted.pareto_k < FINITE_VARIANCE_K else unusable

    # If only θ's prior has moved, the rest of the model cancels.
    same, draws = problem.model is old.model, ratio.full.draws
    after, before = (cell.restrict(p.prior.density if same else p.joint) for p in (problem, old))
    full = log_change(
        after.log, before.log, ratio.full.density, [draws], [np.zeros(draws.shape[:2])]
    )
    if same or not np.isfinite(full.value) or ratio.size == problem.size:
        return Estimate(0.0).plus(full, -1)
    after, before = problem.model.null_density, old.model.null_density
    return log_change(after.log, before.log, before, *ratio.null_sample()).plus(full, -1)


def _estimates(
    anchors: dict[float, Outcome], problem: Problem, tau: float, rng: np.random.Generator
) -> Logs:
    """The NDC has the error of both. A new sample joins the `anchors`."""
    nearest = min(anchors, key=lambda known: abs(np.log(known / tau)))
    anchor, change = anchors[nearest], _reweighted(anchors[nearest], problem)
    error = float(np.hypot(anchor.mcse, change.mcse))
    if error <= max(anchor.options.effort.mcse or DEFAULT_MCSE, MAX_GROWTH * anchor.mcse):
        log_ndc01 = anchor.log_ndc01.value + change.value - problem.size * np.log(tau / nearest)
        return Logs(anchor.log_bf01.plus(change), Estimate(log_ndc01, error))
    # The goal is the first test's, however many samples lie between.
    base = replace(anchor, options=next(iter(anchors.values())).options)
    if (new := varied(base, problem, NEW_SHARE, rng)).failure:
        raise Unreliable(new.failure)
    if new.calibration:
        anchors[tau] = replace(new, options=base.options)
    return Logs(new.log_bf01, Estimate(new.log_ndc01.value, new.mcse))


def at_scales(
    outcome: Outcome, taus: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[int, list[float] | str]]:
    """For each τ by its index: log NDC01, log BF01, their error and the evidence; or why not."""
    own = own_tau(outcome)
    anchors, unbounded = {own: outcome}, cache(partial(if_unbounded, outcome, rng))
    # Working outwards lets each new sample serve the points beyond it.
    for i in np.argsort(np.abs(np.log(taus / own))):
        try:
            with budget.limited():
                factor = taus[i] / own
                logs = _estimates(anchors, _rescaled(outcome, factor), taus[i], rng)
                verdict = verdict_at(outcome, logs, factor, unbounded)
        except Unreliable as failure:
            yield i, str(failure)
        else:
            yield (
                i,
                [logs.ndc01.value, logs.bf01.value, logs.ndc01.mcse, verdict.log_evidence01.value],
            )
