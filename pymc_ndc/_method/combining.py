"""The answer to a question, from the outcomes of the tests that its `Plan` called for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from .._numerics.density import UNDEFINED, ZERO, Estimate, log_sum
from .._numerics.sampling.chains import log_mean
from .outcome import MIN_MCSE, Outcome
from .verdict import Basis

Cases = Sequence[Sequence[Outcome]]
# The rows that stand for each posterior in a shift. Their values differ little, so it is exact to
# a few thousandths.
SHIFT_DRAWS, SHIFT_CHAINS = 4096, 16


def log_shift(earlier: Outcome, inside: np.ndarray, everywhere: np.ndarray) -> Estimate:
    """How far a test's mean of 1 / c(φ) moves when its M0 is confined to a region as well.

    The arguments are chains of φ, within the region and without that condition.
    """
    calibration, problem = earlier.calibration, earlier.problem
    assert calibration

    def mean(phi: np.ndarray) -> Estimate:
        flat = phi.reshape(phi.shape[0] * phi.shape[1], phi.shape[2])
        logs = calibration.log_inverse(flat)
        if problem.prior.on_surface:
            # The chains are of a slab of θ's own width, and not of the surface's.
            logs = logs - problem.prior.density.log(problem.at_null(flat))
        return log_mean([logs.reshape(phi.shape[:2])])

    return mean(inside).plus(mean(everywhere), -1)


@dataclass(frozen=True)
class Answer:
    """A chain of outcomes for each case of M0 and of M1. The unconstrained model's is empty."""

    label: str
    null_words: str
    alt_words: str
    m0: Cases
    m1: Cases = ((),)
    notes: Sequence[str] = ()
    # A label, a mean and an interval for each quantity, once they have been found.
    estimates: tuple[tuple[str, float, float, float], ...] = ()

    @classmethod
    def of(cls, outcome: Outcome) -> Answer:
        question = outcome.problem.question
        return cls(question.label, question.m0.words, question.m1.words, [[outcome]])

    @property
    def outcomes(self) -> list[Outcome]:
        return [outcome for chain in (*self.m0, *self.m1) for outcome in chain]

    @property
    def only(self) -> Outcome | None:
        """The outcome, if one test was the whole question."""
        one = len(self.outcomes) == len(self.m0[0]) == 1 and not self.m0[0][0].correction
        return self.m0[0][0] if one else None

    @staticmethod
    def _by_case(cases: Cases, name: str) -> list[Estimate]:
        return [reduce(Estimate.plus, [getattr(x, name) for x in chain], ZERO) for chain in cases]

    def _combined(self, name: str) -> Estimate:
        m0, m1 = (log_sum(self._by_case(cases, name)) for cases in (self.m0, self.m1))
        return m0.plus(m1, -1).plus(Estimate(np.log(len(self.m1) / len(self.m0))))

    @cached_property
    def log_bf01(self) -> Estimate:
        improper = any(outcome.problem.prior.improper for outcome in self.outcomes)
        return UNDEFINED if improper else self._combined("log_bf01")

    @cached_property
    def log_ndc01(self) -> Estimate:
        # A case that the data rule out adds nothing to a union, whatever its calibration.
        return self._combined("log_ndc01" if self.only else "log_ndc01_of_case")

    @cached_property
    def log_evidence01(self) -> Estimate:
        return self._combined("log_evidence01")

    @property
    def mcse(self) -> float:
        if self.only:
            return self.only.mcse
        return max(self.log_bf01.mcse, self.log_ndc01.mcse, self.log_evidence01.mcse, MIN_MCSE)

    @property
    def failure(self) -> str | None:
        return next(filter(None, (outcome.failure for outcome in self.outcomes)), None)

    @property
    def basis(self) -> Basis:
        weighed = [outcome for outcome in self.outcomes if outcome.evidence] or self.outcomes
        bases = {x.verdict.basis if x.verdict else "bayes_factor" for x in weighed}
        return bases.pop() if len(bases) == 1 else "mixed"  # type: ignore[return-value]

    @property
    def leading(self) -> Outcome:
        """The first test of the most probable case, whose τ and n stand for the question's."""
        chains = [chain for chain in self.m0 if chain] or [chain for chain in self.m1 if chain]
        logs = [log.value for log in self._by_case(chains, "log_evidence01")]
        return chains[int(np.nan_to_num(logs, nan=-np.inf).argmax())][0]
