"""A marginal likelihood is a Bayes factor against a null model with no parameters at all."""

from typing import Any

import numpy as np

from .._numerics import budget
from .._numerics.density import UNDEFINED, UNIT, Estimate, Unreliable
from .evidence import Comparison, Integrand, diagnostics
from .stages import explained
from .weighing import Effort, check_evidence, refine, weigh


def log_marginal(
    joint: Integrand,
    prior_draws: np.ndarray,
    advice: str,
    mcse: float | None,
    rng: np.random.Generator,
) -> tuple[Estimate, dict[str, Any]]:
    """The estimate and its diagnostics, among which may be a `failure`."""
    nothing, evidence = joint._replace(boxes=[], log_divisor=Estimate(0.0)), None
    # It is told that M1 is truncated, since only M0's draws can show mass that M1's do not reach.
    task = Comparison(UNIT, nothing, joint, prior_draws, True, np.empty(0))
    try:
        with budget.for_one_test(joint.density.cost):
            evidence = refine(weigh(task, Effort(mcse), rng), mcse, rng)
        check_evidence(evidence, evidence.mcse, mcse)
    except Unreliable as failure:
        value = evidence.m1.log_value if evidence else UNDEFINED
        return value, diagnostics(evidence) | {"failure": explained(failure, advice)}
    return evidence.m1.log_value, diagnostics(evidence)
