"""A test at another prior scale: by reweighting the nearest sample, or else by a new one."""

from dataclasses import replace

import numpy as np

from .._errors import Refused
from .._numerics.density import Batched, Density, Estimate
from .._numerics.importance.adaptive import Weighted
from .._numerics.information.expectation import tilted_mean
from .._pymc.target import tau_data
from .analysis import Analysis
from .problem import Problem

# No one draw may carry more of the weight than this many times its fair share.
MAX_WEIGHT = 12


class Rescaler:
    def __init__(self, analysis: Analysis, rng: np.random.Generator) -> None:
        problem, label = analysis.problem, analysis.problem.question.label
        if not np.isfinite(analysis.tau) or analysis.settings.neutral_data is not None:
            raise Refused(
                f"The prior of {label} has no scale τ to vary: it is flat, it has no NDC, or "
                "it was calibrated by neutral_data. Use a proper prior, or pass information=."
            )
        ends = np.array([problem.space.support.lower, problem.space.support.upper])
        # Reweighting needs the same support at every scale. An interval's prior odds do not scale
        # as a height does.
        self._moves_bounds = bool(np.any(np.isfinite(ends) & (ends != problem.null)))
        self._reweighs = not (self._moves_bounds or problem.question.rope)
        if problem.space.truncated or not problem.prior.closed_form:
            raise Refused(
                f"The prior of {label} cannot be stretched about the null: it is constrained, or "
                "has no closed form. Give the tested quantity a prior of its own."
            )
        assert analysis.calibration
        self.base, self.tau, self.rng = analysis, analysis.tau, rng
        self._declared = analysis.calibration.declared_tau is not None
        self._data = tau_data(problem.space.graph, problem.question.parts) if self._declared else {}
        self._anchors = {self.tau: analysis}
        self.failures: dict[float, str] = {}

    def _problem(self, tau: float) -> Problem:
        factor, problem = tau / self.tau, self.base.problem
        if self._data:
            return problem.with_data(
                {name: value * factor for name, value in self._data.items()}, typed=False
            )
        return replace(problem, stretch=factor)

    def _check_likelihood_reaches(self, problem: Problem) -> None:
        ends = np.array([problem.support.lower, problem.support.upper])
        ends = problem.null + 0.999 * np.where(np.isfinite(ends), ends - problem.null, 0)
        phi = np.tile(self.base.full.points[0, 0, problem.size :], (2, 1))
        if not np.isfinite(problem.rest.log(np.hstack([ends, phi]))).all():
            raise Refused(
                f"The model bounds {problem.question.label}, so its prior cannot be wider than it "
                f"is (τ = {self.tau:.3g}). Put the prior on a log or a logit instead."
            )

    def log_evidence01(self, tau: float, log_ndc01: float, log_bf01: float) -> float:
        verdict = self.base.verdict_at(Estimate(log_bf01), Estimate(log_ndc01), tau / self.tau)
        return np.nan if np.isnan(log_bf01) else verdict.log_evidence01.value

    def _log_change(
        self, change: Batched, density: Density, points: list[np.ndarray], weights: list[np.ndarray]
    ) -> Estimate:
        tilted = tilted_mean(
            change, density, points, weights, (self.base.settings.mcse or 0.01) / 3
        )
        even = tilted.largest_share * sum(w.size for w in weights) < MAX_WEIGHT
        return tilted.estimate if even else Estimate(np.nan, np.inf)

    def _reweighted(self, anchor: Analysis, problem: Problem) -> Estimate:
        """The change in the log Bayes factor."""
        assert anchor.evidence
        old, [box], [ratio] = (
            anchor.problem,
            anchor.evidence.full.boxes,
            anchor.evidence.full.ratios,
        )
        before, after = (box.restrict(p.joint if self._data else p.own) for p in (old, problem))
        draws = ratio.full.draws
        assert draws is not None
        full = self._log_change(
            lambda x: after.log(x) - before.log(x),
            ratio.full.density,
            [draws],
            [np.zeros(draws.shape[:2])],
        )
        if not self._data or not np.isfinite(full.value) or ratio.size == problem.size:
            return Estimate(0.0).plus(full, -1)
        null = self._log_change(
            lambda phi: problem.null_density.log(phi) - old.null_density.log(phi),
            old.null_density,
            *ratio.null_sample(),
        )
        return null.plus(full, -1)

    def at(self, tau: float) -> tuple[float, float, float]:
        """log NDC01, log BF01 and their error."""
        nearest = min(self._anchors, key=lambda known: abs(np.log(known / tau)))
        anchor, problem = self._anchors[nearest], self._problem(tau)
        if self._moves_bounds and tau > self.tau:
            self._check_likelihood_reaches(problem)
        # Draws that were resampled from weights repeat, and would seem more exact than they are.
        assert anchor.evidence
        if self._reweighs and not isinstance(anchor.evidence.null, Weighted):
            with np.errstate(invalid="ignore"):
                change = self._reweighted(anchor, problem)
            log_bf01 = anchor.log_bf01.plus(change)
            log_ndc01 = anchor.log_ndc01.value + change.value - problem.size * np.log(tau / nearest)
            error = float(np.hypot(anchor.mcse, change.mcse))
            if error <= max(anchor.settings.mcse or 0.01, 1.1 * anchor.mcse):
                return log_ndc01, log_bf01.value, error
        mcse = anchor.settings.mcse
        new = anchor.varied(problem, self.rng, mcse=mcse and 0.7 * mcse)
        if new.failure:
            self.failures[tau] = new.failure
            return np.nan, np.nan, np.nan
        self._anchors[tau] = new
        return new.log_ndc01.value, new.log_bf01.value, new.mcse
