"""One test, from a problem and its draws to the numbers of a result."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._api.settings import Settings
from .._errors import Refused
from .._numerics import budget
from .._numerics.density import Estimate, Unreliable
from .._numerics.ratio.bridged import TRACE
from .._numerics.ratio.direct import DirectRatio
from .._pymc.counts import pooled_rows
from .._pymc.fisher import NoCalibration
from .._result import Result
from .calibration import Calibration, Calibrator, neutral_arrays
from .evidence import Evidence, describe
from .problem import Problem
from .sampling import Sample, with_cure
from .unbounded import is_unbounded
from .verdict import Verdict, Widths, decide

logger = logging.getLogger("pymc_ndc")
UNDEFINED = Estimate(np.nan, 0.0)
# Beyond this, an error of the log evidence is not small enough to be known itself.
MAX_MCSE = 0.3
# Rounding and finite differences are no more exact than this.
MIN_MCSE = 1e-5
# A posterior is plainly bounded by the data if it is within this factor of their standard error,
# has no draw this many of its own deviations out, and the prior is this many times wider.
PLAIN_SPREAD, PLAIN_REACH, PLAIN_WIDTH = 1.5, 4.5, 5


def first_draws(cost: int, mcse: float | None) -> int:
    """Cheap draws are all used at once. Costly ones are taken as the error asks for them."""
    return 10**6 if mcse is None else int(np.clip(4e7 / cost, 256, 4 * TRACE))


def too_noisy(estimate: Estimate, mcse: float | None) -> str | None:
    if np.isfinite(estimate.value) and estimate.mcse <= max(MAX_MCSE, mcse or 0):
        return None
    return (
        f"the Monte Carlo error is still {estimate.mcse:.2g} with the budget spent. Reparameterise "
        "the model, or pass a longer trace."
    )


class Analysis:
    """`offset` is added to the log Bayes factor. `brief` skips what only a display needs.

    Unless it is `judged`, the verdict is left on the Bayes factor.
    """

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
        judged: bool = True,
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
        self.verdict = Verdict("bayes_factor", UNDEFINED)
        try:
            with budget.for_one_test(problem.joint.cost):
                self._run(null)
                if judged and not self.failure:
                    self.verdict = self.verdict_at(self.log_bf01, self.log_ndc01)
        except budget.OutOfBudget as failure:
            self.failure = str(failure)
        except Unreliable as failure:
            self.failure = with_cure(str(failure), problem.space.graph)

    def _run(self, null: Sample | None) -> None:
        problem, mcse = self.problem, self.settings.mcse
        if problem.data_rule_out_null(self.full.points):
            if problem.question.rope:
                raise Refused("The data are impossible at null=. Put it further inside the rope.")
            self.log_bf01 = Estimate(-np.inf)
            self.notes.append("No NDC: the data are impossible under M0.")
            return
        self.evidence = evidence = Evidence(problem, self.full, null, self.rng, self._draws, mcse)
        self._report(0.5)
        self._calibrator = calibrator = Calibrator(evidence, self.settings, self.rng)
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
                or self.mcse <= max(mcse, MIN_MCSE)
                or self.settings.neutral_data is not None
            ):
                break
            if np.hypot(self.log_bf01.mcse, self.calibration.draws_mcse) < mcse / 2:
                break
            # Far from the goal and no nearer: the error is the information's, not the draws'.
            if self.mcse > max(0.9 * before, 2 * mcse):
                break
            before = self.mcse
            if not budget.spare() or not evidence.main.grow(1.5 * (self.mcse / mcse) ** 2):
                break
        overall = Estimate(self.log_bf01.value, self.mcse)
        if failure := self.failure or evidence.failure or too_noisy(overall, mcse):
            self.failure = with_cure(failure, problem.space.graph)
        if not self.failure and mcse and self.mcse > mcse:
            self.notes.append(f"The budget ended before the error fell to {mcse:g}.")
        logger.debug("%s: %s, %s", problem.question.label, self.log_bf01, evidence.main.method)

    def _calibrate(self, calibrator: Calibrator) -> Calibration:
        settings = self.settings
        if settings.neutral_data is None:
            target = settings.mcse or 0.01
            left = np.sqrt(np.fmax(0.8 * target**2 - self.log_bf01.mcse**2, (0.4 * target) ** 2))
            return calibrator.calibrate(left, self._brief)
        neutral = self.problem.with_data(
            neutral_arrays(self.problem.space.graph, settings.neutral_data)
        )
        weighed = Evidence(
            neutral, Sample(self.full.points), None, self.rng, self._draws, settings.mcse
        )
        log_c = weighed.refine(settings.mcse and 0.55 * settings.mcse).plus(self.offset)
        self.failure = weighed.failure
        inverse = Estimate(-log_c.value, log_c.mcse)
        return Calibration(inverse, lambda phi: np.full(len(phi), inverse.value))

    @property
    def mcse(self) -> float:
        return max(self.log_bf01.mcse, self.log_ndc01.mcse, MIN_MCSE)

    @property
    def tau(self) -> float:
        if self.calibration is None:
            return np.nan
        if self.problem.prior.improper:
            return np.inf
        log_gamma = np.log(self.settings.gamma) if self.settings.neutral_data is None else 0
        implied = (log_gamma - self.calibration.log_mean_inverse.value) / self.problem.size
        with np.errstate(over="ignore"):
            return self.calibration.declared_tau or float(np.exp(implied))

    def varied(self, problem: Problem, rng: np.random.Generator, **changes: Any) -> "Analysis":
        """The same test of a changed problem, for which these draws are only a start."""
        assert self.evidence
        starts, settings = (
            Sample(self.evidence.full_draws(TRACE // 4)),
            replace(self.settings, **changes),
        )
        draws = TRACE // 2 if settings.mcse else None
        options: dict[str, Any] = {"offset": self.offset, "draws": draws, "brief": True}
        return Analysis(problem, starts, None, settings, rng, judged=False, **options)

    @cached_property
    def _widths(self) -> Widths | None:
        return self.calibration.widths() if self.calibration and self.calibration.widths else None

    def verdict_at(self, log_bf01: Estimate, log_ndc01: Estimate, stretch: float = 1) -> Verdict:
        """For the evidence under a prior that is `stretch` times as wide as the model's."""
        asked, label = self.settings.basis, self.problem.question.label
        if asked == "bayes_factor" and self.problem.prior.improper:
            raise Refused(f"The prior of {label} is flat, so it has no Bayes factor. Drop basis=.")
        if asked == "ndc" and not self.calibration:
            raise Refused(f'There is nothing for basis="ndc" to rest on. {self.notes[0]}')
        if asked == "bayes_factor" or not self.calibration:
            return Verdict("bayes_factor", log_bf01)
        if asked == "ndc" or not self._widths:
            return Verdict("ndc", log_ndc01)

        def log_reference(precision: np.ndarray) -> float:
            log_det = np.linalg.slogdet(precision[None])[1]
            return self._calibrator.log_reference(precision[None], log_det).item()

        widths = self._widths.stretched(stretch)
        return decide(widths, log_bf01, log_ndc01, log_reference, lambda: self._if_unbounded)

    def _suspects(self, z: np.ndarray) -> np.ndarray:
        """The elements of θ that the data may not bound, worst first."""
        assert self.calibration and self._widths
        theta, widths = z[:, : self.problem.size], self._widths
        spread, declared = theta.std(axis=0), self.calibration.declared_tau
        reach = np.abs(theta - theta.mean(axis=0)).max(axis=0) / spread
        with np.errstate(all="ignore"):
            excess = spread / self.calibration.standard_errors
            sharpness = np.exp(widths.logs.max()) * np.sqrt(self.calibration.n)
        plain = (excess < PLAIN_SPREAD) & (reach < PLAIN_REACH) & (sharpness > PLAIN_WIDTH)
        order = np.argsort(-(reach if declared else np.nan_to_num(excess)))
        return order[~plain[order]]

    @cached_property
    def _if_unbounded(self) -> Estimate | None:
        """The Bayes factor under the unit-information prior, if the data do not bound θ."""
        assert self.evidence and self.calibration and self._widths
        problem, settings, z = self.problem, self.settings, self.evidence.pooled_draws(512)
        suspects = self._suspects(z)
        if not (len(suspects) and is_unbounded(problem, self._calibrator.roles, z, suspects)):
            return None
        if tau := self.calibration.declared_tau:
            unit = replace(problem, stretch=1 / tau)
        else:
            unit = replace(problem, precision=self._widths.reference)
        # Its posterior is near the null.
        starts = problem.at_null(self.evidence.main.null_draws(256, self.rng))
        gaps = z[::2, : problem.size] - problem.null
        errors = np.fmin(self.calibration.standard_errors / gaps.std(axis=0), 0.5)
        starts[:, : problem.size] += gaps * errors * self.rng.uniform(size=gaps.shape)
        sample = Sample(starts[None], trouble=self.full.trouble)
        evidence = Evidence(unit, sample, None, self.rng, self._draws, settings.mcse)
        found = evidence.refine(settings.mcse).plus(self.offset)
        if failure := evidence.failure or too_noisy(found, settings.mcse):
            raise Unreliable(failure)
        return found.plus(Estimate(np.log(settings.gamma)))

    def result(self, details: Any = None) -> Result:
        problem, notes, evidence = self.problem, list(self.notes), self.evidence
        log_bf01 = self.log_bf01.value
        if problem.prior.improper:
            log_bf01 = np.nan
            notes.append("No Bayes factor: the prior is flat, or its constant cannot be found.")
        notes += filter(None, [self.verdict.note])
        space = problem.space
        for name, node in space.graph.observed.items():
            if self.calibration and pooled_rows(space.graph, node, space.point) is not None:
                notes.append(f"The factor on the rate of {name!r} was counted as rows. Or pass n=.")
        diagnostics = describe(evidence.ratios if evidence else [])
        if evidence and problem.question.plain and evidence.main.full.resampled:
            irregular = self.full.checks and isinstance(evidence.main, DirectRatio)
            why = self.full.trouble or (irregular and "the posterior is far from normal")
            notes.append(
                f"The trace could not be used as it was{f' ({why})' if why else ''}, so the model "
                "was sampled again."
            )
        if evidence and not self.failure and (modes := evidence.modes) > 1:
            notes.append(f"A posterior has {modes} separate modes or regions. Each was weighed.")
        numbers = {"log_ndc01": self.log_ndc01.value, "log_bf01": log_bf01, "mcse": self.mcse}
        verdict = self.verdict
        numbers["mcse"] = max(self.mcse, verdict.log_evidence01.mcse)
        if self.failure:
            diagnostics |= {f"raw_{name}": float(value) for name, value in numbers.items()}
            diagnostics["failure"] = self.failure
            numbers = dict.fromkeys(numbers, np.nan)
        null_words, alt_words = problem.question.words()
        return Result(
            null_words,
            alt_words,
            **{name: float(value) for name, value in numbers.items()},
            basis=verdict.basis,
            tau=self.tau,
            n=self.calibration.n if self.calibration else np.nan,
            nu=problem.size,
            prior_odds=float(self.settings.prior_odds),
            gamma=float(self.settings.gamma),
            notes=tuple(notes),
            diagnostics=diagnostics,
            details=details,
            log_other01=np.nan
            if verdict.basis in ("ndc", "bayes_factor")
            else float(verdict.log_evidence01.value),
        )
