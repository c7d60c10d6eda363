"""The last stage of a test: gather what the rule in `verdict` asks, and apply it."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._errors import Refused
from .._numerics.density import FEW, Estimate
from .outcome import Outcome
from .prior import normal_prior, stretched
from .reference import log_reference_odds
from .sampling import Status
from .stages import bayes_factor
from .unbounded import is_unbounded
from .verdict import IfUnbounded, Logs, Verdict, decide

# The check for an unbounded θ is skipped if the posterior is within this factor of the data's
# standard error, has no draw this many of its own deviations out, and has a prior this many times
# wider. Then it is the likelihood's, and normal: 512 normal draws pass 4.5 once in 300 times. A
# posterior that fails only costs the check.
PLAIN_SPREAD, PLAIN_REACH, PLAIN_WIDTH = 1.5, 4.5, 5


def _suspects(outcome: Outcome, z: np.ndarray) -> np.ndarray:
    """The elements of θ that the data may not bound, worst first."""
    calibration, theta = outcome.calibration, z[:, : outcome.problem.size]
    assert calibration and calibration.widths
    spread = theta.std(axis=0)
    reach = np.abs(theta - theta.mean(axis=0)).max(axis=0) / spread
    with np.errstate(all="ignore"):
        excess = spread / calibration.standard_errors
        sharpness = np.exp(calibration.widths().logs.max()) * np.sqrt(calibration.n)
    plain = (excess < PLAIN_SPREAD) & (reach < PLAIN_REACH) & (sharpness > PLAIN_WIDTH)
    order = np.argsort(-(reach if calibration.declared else np.nan_to_num(excess)))
    return order[~plain[order]]


def if_unbounded(outcome: Outcome, rng: np.random.Generator) -> Estimate | None:
    """The Bayes factor under the unit-information prior, if the data do not bound θ."""
    problem, evidence, calibration = outcome.problem, outcome.evidence, outcome.calibration
    assert evidence and calibration and calibration.widths
    if outcome.verdict and outcome.verdict.basis == "unit_information":
        return outcome.verdict.log_evidence01
    z, size, prior = evidence.m1.pooled_draws(2 * FEW), problem.size, problem.prior
    suspects = _suspects(outcome, z)
    if not (len(suspects) and is_unbounded(problem, z, suspects)):
        return None
    if calibration.declared:
        unit = stretched(prior, problem.null, 1 / calibration.tau)
    else:
        precision = calibration.widths().reference
        unit = normal_prior(problem.null, precision, prior.support, problem.joint.leading)
    # Its posterior is near the null. Chains start within a standard error of that, and at most
    # half-way to M1's draws.
    starts = problem.at_null(evidence.main.null_draws(FEW, rng))
    gaps = z[::2, :size] - problem.null
    errors = np.fmin(calibration.standard_errors / gaps.std(axis=0), 0.5)
    starts[:, :size] += gaps * errors * rng.uniform(size=gaps.shape)
    draws, options = outcome.draws.at_most(Status.STARTS, starts[None]), outcome.options
    found = bayes_factor(problem.with_prior(unit), draws, options.effort, rng)
    return found.plus(Estimate(np.log(options.gamma)))


def verdict_at(outcome: Outcome, logs: Logs, stretch: float, unbounded: IfUnbounded) -> Verdict:
    """For the evidence under a prior that is `stretch` times as wide as the outcome's."""
    problem, asked, calibration = outcome.problem, outcome.options.basis, outcome.calibration
    if asked == "bayes_factor" and problem.prior.improper:
        label = problem.question.label
        raise Refused(f"The prior of {label} is flat, so it has no Bayes factor. Drop basis=.")
    if asked == "ndc" and not calibration:
        raise Refused(f'There is nothing for basis="ndc" to rest on. No NDC: {outcome.no_ndc}')
    if asked == "bayes_factor" or not calibration:
        return Verdict("bayes_factor", logs.bf01)
    if asked == "ndc" or not calibration.widths:
        return Verdict("ndc", logs.ndc01)

    def log_odds(precision: np.ndarray) -> float:
        log_det = np.linalg.slogdet(precision[None])[1]
        return log_reference_odds(problem, precision[None], log_det).item()

    return decide(calibration.widths().stretched(stretch), logs, log_odds, unbounded)


def judged(outcome: Outcome, rng: np.random.Generator) -> Outcome:
    """With its verdict."""
    logs = Logs(outcome.log_bf01, outcome.log_ndc01)
    return replace(
        outcome, verdict=verdict_at(outcome, logs, 1, partial(if_unbounded, outcome, rng))
    )
