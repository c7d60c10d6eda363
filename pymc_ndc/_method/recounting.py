"""From the test of a region with flat edges to that of a region with curved ones.

The flat edges are tangent to the curved ones, and the unit-information prior is measured on them.
The posterior's and the user's prior's probabilities are then corrected by counting the draws that
are in one region and not the other. Nothing is solved for, so the region may have any shape.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._numerics import budget
from .._numerics.density import Batched, Estimate, Unreliable, chunks
from .._numerics.importance.adaptive import ImportanceSample
from .._numerics.polytope import Cell
from .._numerics.ratio.bridged import MAX_DRAWS, TRACE
from .._numerics.sampling.chains import variance_of_sum
from .._numerics.sampling.posterior import Posterior
from .outcome import Outcome


class Stratum(NamedTuple):
    """One cell's share of the posterior, and what its draws show of the two regions' difference."""

    cell: Cell
    sample: Posterior | ImportanceSample
    share: float
    inside: bool  # the flat region
    size: int = 0
    total: float = 0.0
    variance: float = 0.0  # of the total

    @property
    def change(self) -> Estimate:
        """One more draw is allowed for, so that a count of none has an error too."""
        scale = self.share / self.size
        return Estimate(scale * self.total, scale * float(np.sqrt(self.variance + 1)))


def _with_more(stratum: Stratum, gained: Batched, rng: np.random.Generator) -> Stratum:
    """`gained` is 1 at a point that only the curved region holds, and -1 if only the flat does."""

    def at(x: np.ndarray) -> np.ndarray:
        found = np.concatenate([gained(stratum.cell.constrain(rows)[0]) for rows in chunks(x)])
        return (np.minimum if stratum.inside else np.maximum)(found, 0).reshape(x.shape[:-1])

    sample = stratum.sample
    if isinstance(sample, ImportanceSample):
        sample = (stratum.size and sample.grown(2, rng)) or sample
        weights = np.exp(sample.log_weights - sample.log_integral.value)
        values = at(sample.points)
        count, total = len(weights), weights @ values
        variance = ((weights * (values - total / count)) ** 2).sum()
        return stratum._replace(sample=sample, size=count, total=total, variance=variance)
    sample, draws = sample.extended(max(stratum.size, TRACE), rng)
    if sample.checks.failure:
        raise Unreliable(sample.checks.failure)
    values = at(draws)
    count, total = stratum.size + values.size, stratum.total + values.sum()
    variance = stratum.variance + variance_of_sum(values)
    return stratum._replace(sample=sample, size=count, total=total, variance=variance)


def _log_change(share: float, change: Estimate, odds: bool) -> Estimate:
    """In the log of a probability, or of its odds."""
    new = np.clip(share + change.value, 0, 1)
    with np.errstate(all="ignore"):
        log = np.log(new / share) - odds * np.log((1 - new) / (1 - share))
        return Estimate(float(log), float(change.mcse / new / (1 - odds * new)))


def _in_posterior(
    outcome: Outcome, holds: Batched, mcse: float, rng: np.random.Generator
) -> Estimate:
    evidence, odds = outcome.evidence, outcome.problem.question.is_partition
    assert evidence
    whole = evidence.m1.log_total
    if odds and not evidence.comparison.overlap:
        whole = np.logaddexp(whole, evidence.m0.log_total)

    def gained(z: np.ndarray) -> np.ndarray:
        return holds(z).astype(float) - sum(cell.holds(z) for cell in evidence.m0.cells)

    strata = [
        _with_more(Stratum(cell, r.full, np.exp(-r.estimate.value - whole), inside), gained, rng)
        for integral, inside in ((evidence.m0, True), (evidence.m1, False))
        for cell, r in zip(integral.cells, integral.ratios)
    ]
    while True:
        values, errors = np.transpose([stratum.change for stratum in strata])
        change = Estimate(values.sum(), float(np.linalg.norm(errors)))
        found = _log_change(np.exp(evidence.m0.log_total - whole), change, odds)
        worst = strata[i := int(errors.argmax())]
        if found.mcse < mcse or worst.size >= MAX_DRAWS or not budget.spare():
            return found
        strata[i] = _with_more(worst, gained, rng)
        if strata[i].size == worst.size:
            return found


def recounted(
    outcome: Outcome,
    holds: Batched,
    prior: np.ndarray | None,
    mcse: float,
    rng: np.random.Generator,
) -> Outcome:
    """For the region that `holds` at points (θ, φ), in place of the outcome's M0.

    `prior` says which of the prior's draws are in the flat region, and which in that one. It is
    None if there are no such draws.
    """
    after, before = _in_posterior(outcome, holds, mcse, rng), Estimate(0.0)
    if prior is not None:
        gains = np.diff(prior.astype(float), axis=0)
        change = Estimate(gains.mean(), gains.std() / np.sqrt(gains.size))
        before = _log_change(prior[0].mean(), change, outcome.problem.question.is_partition)
    if not np.isfinite([*after, *before]).all():
        raise Unreliable("too few draws fell on one side of the region's edge. Allow more time.")
    outcome = outcome.shifted(before) if outcome.calibration else outcome
    verdict, correction = outcome.verdict, after.plus(before, -1)
    assert verdict
    moved = after if verdict.basis == "unit_information" else correction
    verdict = verdict._replace(log_evidence01=verdict.log_evidence01.plus(moved))
    return replace(outcome, verdict=verdict, correction=correction)
