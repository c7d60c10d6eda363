"""One test, from a problem and its draws to the numbers of a result."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._errors import Refused
from .._numerics.density import Estimate, Unreliable, thinned
from .._numerics.ratio import TRACE
from .._pymc.fisher import NoCalibration
from .._result import Result
from .calibration import Calibration, Calibrator, neutral_arrays
from .evidence import Evidence, Sample, describe
from .problem import Problem
from .settings import Settings

logger = logging.getLogger("pymc_ndc")
UNDEFINED = Estimate(np.nan, 0.0)
# Beyond this, an error of the log evidence is not small enough to be known itself.
MOST_MCSE = 0.3
# Rounding and finite differences are no more exact than this.
LEAST_MCSE = 1e-5
# A null with less prior probability than this beyond it is in the prior's tail.
TAIL = 0.023


def first_draws(cost: int, mcse: float | None) -> int:
    """Cheap draws are all used at once. Costly ones are taken as the error asks for them."""
    return 10**6 if mcse is None else int(np.clip(4e7 / cost, 256, 4 * TRACE))


def too_noisy(estimate: Estimate, mcse: float | None) -> str | None:
    if np.isfinite(estimate.value) and estimate.mcse <= max(MOST_MCSE, mcse or 0):
        return None
    return (
        f"the Monte Carlo error is still {estimate.mcse:.2g} with the budget spent. Reparameterise "
        "the model, or pass a longer trace."
    )


class Analysis:
    """`offset` is added to the log Bayes factor. `brief` skips what only a display needs."""

    def __init__(
        self,
        problem: Problem,
        full: Sample,
        null: Sample | None,
        settings: Settings,
        rng: np.random.Generator,
        *,
        offset: Estimate = Estimate(0.0),  # noqa: B008
        draws: int | None = None,
        brief: bool = False,
        report: Callable[[float], None] = lambda done: None,
    ) -> None:
        self.problem, self.full, self.settings, self.rng = problem, full, settings, rng
        self.offset, self._brief, self._report = offset, brief, report
        self._draws = draws or first_draws(problem.joint.cost, settings.mcse)
        self.notes: list[str] = []
        self.failure: str | None = None
        self.evidence: Evidence | None = None
        self.calibration: Calibration | None = None
        self.log_bf01 = self.log_ndc01 = UNDEFINED
        if problem.data_rule_out_null(full.points):
            if problem.question.rope:
                raise Refused("The data are impossible at null=. Put it further inside the rope.")
            self.log_bf01 = Estimate(-np.inf)
            self.notes.append("No NDC: the data are impossible under M0.")
            return
        try:
            self._run(null)
        except Unreliable as failure:
            self.failure = str(failure)

    def _run(self, null: Sample | None) -> None:
        problem, mcse = self.problem, self.settings.mcse
        self.evidence = evidence = Evidence(problem, self.full, null, self.rng, self._draws, mcse)
        self._report(0.5)
        calibrator = Calibrator(evidence, self.settings, self.rng)
        if not self._brief:
            calibrator.check_identified()
        before = np.inf
        for _ in range(8):
            self.log_bf01 = evidence.refine(mcse and 0.8 * mcse).plus(self.offset)
            self._report(0.8)
            try:
                self.calibration = self._calibrate(calibrator)
            except NoCalibration as reason:
                if problem.prior.improper and not evidence.failure:
                    raise Refused(
                        f"{problem.question.label} has a flat prior, so there is no Bayes factor, "
                        f"and there is no NDC either: {reason}"
                    ) from None
                self.calibration, self.log_ndc01 = None, UNDEFINED
                self.notes.append(f"No NDC: {reason}")
                break
            self.log_ndc01 = self.log_bf01.plus(self.calibration.log_mean_inverse)
            if (
                not mcse
                or self.mcse <= max(mcse, LEAST_MCSE)
                or self.settings.neutral_data is not None
            ):
                break
            # Far from the goal and no nearer: the error is the information's, not the draws'.
            if self.mcse > max(0.9 * before, 2 * mcse):
                break
            before = self.mcse
            if not evidence.main.grow(1.5 * (self.mcse / mcse) ** 2):
                break
        overall = Estimate(self.log_bf01.value, self.mcse)
        self.failure = self.failure or evidence.failure or too_noisy(overall, mcse)
        if not self.failure and mcse and self.mcse > mcse:
            self.notes.append(f"The budget ended before the error fell to {mcse:g}.")
        logger.debug("%s: %s, %s", problem.question.label, self.log_bf01, evidence.main.method)

    def _calibrate(self, calibrator: Calibrator) -> Calibration:
        settings = self.settings
        if settings.neutral_data is None:
            target = settings.mcse or 0.01
            left = np.sqrt(np.fmax(0.8 * target**2 - self.log_bf01.mcse**2, (0.4 * target) ** 2))
            return calibrator.calibrate(left, self._brief)
        neutral = self.problem.with_data(neutral_arrays(self.problem, settings.neutral_data))
        weighed = Evidence(
            neutral, Sample(self.full.points), None, self.rng, self._draws, settings.mcse
        )
        log_c = weighed.refine(settings.mcse and 0.55 * settings.mcse).plus(self.offset)
        self.failure = weighed.failure
        inverse = Estimate(-log_c.value, log_c.mcse)
        return Calibration(inverse, lambda phi: np.full(len(phi), inverse.value))

    @property
    def mcse(self) -> float:
        return max(self.log_bf01.mcse, self.log_ndc01.mcse, LEAST_MCSE)

    @property
    def tau(self) -> float:
        if self.calibration is None:
            return np.nan
        if self.problem.prior.improper:
            return np.inf
        log_gamma = np.log(self.settings.gamma) if self.settings.neutral_data is None else 0
        implied = (log_gamma - self.calibration.log_mean_inverse.value) / self.problem.size
        return self.calibration.declared_tau or float(np.exp(implied))

    def varied(self, problem: Problem, rng: np.random.Generator, **changes: Any) -> "Analysis":
        """The same test of a changed problem, for which these draws are only a start."""
        assert self.evidence
        starts, settings = (
            Sample(self.evidence.full_draws(TRACE // 4)),
            replace(self.settings, **changes),
        )
        draws = TRACE // 2 if settings.mcse else None
        return Analysis(
            problem, starts, None, settings, rng, offset=self.offset, draws=draws, brief=True
        )

    @cached_property
    def null_in_tail(self) -> bool:
        return self.problem.prior.tail_probability(thinned(self.full.points, 64)) < TAIL

    def _why_informative(self) -> str | None:
        """Why an existing prior is not the vague kind that the NDC is meant for."""
        problem = self.problem
        if not self.calibration or self.calibration.declared_tau or problem.prior.improper:
            return None
        if self.settings.neutral_data is not None:
            return None
        if self.tau < 1:
            return "is narrower than unit information"
        if self.null_in_tail:
            return "has the null in its tail"
        return None

    def result(self, details: Any = None) -> Result:
        problem, notes, evidence = self.problem, list(self.notes), self.evidence
        log_bf01 = self.log_bf01.value
        if problem.prior.improper:
            log_bf01 = np.nan
            notes.append("No Bayes factor: the prior is flat.")
        if informative := self._why_informative():
            notes.append(f"The prior {informative}, so the verdict rests on the Bayes factor.")
        if problem.prior.potentials:
            notes.append(
                f"The Potentials {problem.prior.potentials} were taken as part of the prior."
            )
        diagnostics = describe(evidence.ratios if evidence else [])
        if evidence and problem.question.plain and evidence.main.full.resampled:
            notes.append("The trace could not be used as it was, so the model was sampled again.")
        if evidence and not self.failure and (modes := evidence.modes) > 1:
            notes.append(f"A posterior has {modes} separate modes or regions. Each was weighed.")
        numbers = {"log_ndc01": self.log_ndc01.value, "log_bf01": log_bf01, "mcse": self.mcse}
        if self.failure:
            diagnostics |= {f"raw_{name}": float(value) for name, value in numbers.items()}
            diagnostics["failure"] = self.failure
            numbers = dict.fromkeys(numbers, np.nan)
        null_words, alt_words = problem.question.words()
        return Result(
            null_words,
            alt_words,
            **{name: float(value) for name, value in numbers.items()},
            basis="ndc" if self.calibration and not informative else "bayes_factor",
            tau=self.tau,
            n=self.calibration.n if self.calibration else np.nan,
            nu=problem.size,
            prior_odds=float(self.settings.prior_odds),
            gamma=float(self.settings.gamma),
            notes=tuple(notes),
            diagnostics=diagnostics,
            details=details,
        )
