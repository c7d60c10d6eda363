"""What a test was asked, and all that it found. Spectra, criteria and reports read only this."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from .._numerics.density import UNDEFINED, ZERO, Estimate
from .calibration import Calibration
from .evidence import Evidence
from .problem import Problem
from .sampling import Draws
from .verdict import Verdict
from .weighing import Effort

AskedBasis = Literal["auto", "ndc", "bayes_factor"]
Report = Callable[[float], None]  # is told the share of the work that is done
# Rounding and finite differences are no more exact than this.
MIN_MCSE = 1e-5


@dataclass(frozen=True)
class Options:
    """The user's choices for one test.

    A `follow_up` comes after a test that showed θ to be identified in this model. It does not check
    that again, and finds no sample size that would only be shown.
    """

    effort: Effort
    gamma: float = 1.0
    n: float | None = None
    basis: AskedBasis = "auto"
    follow_up: bool = False


@dataclass(frozen=True)
class Outcome:
    """A test's inputs, and all that its stages have found.

    With a `failure`, it holds what had been found until then, and none of that is reliable.
    """

    problem: Problem
    draws: Draws
    null_draws: Draws | None
    options: Options
    # None if the data are impossible under M0, so that there is nothing to estimate.
    evidence: Evidence | None = None
    calibration: Calibration | None = None
    no_ndc: str | None = None  # why there is no calibration
    verdict: Verdict | None = None
    failure: str | None = None
    # Of the Bayes factor, where M0 is a curved region and the problem has only its tangents.
    correction: Estimate | None = None

    @property
    def log_bf01(self) -> Estimate:
        """For a flat prior, as if its height were 1."""
        if self.evidence:
            return self.evidence.log_bf01.plus(self.correction or ZERO)
        return UNDEFINED if self.failure else Estimate(-np.inf)

    @property
    def log_ndc01(self) -> Estimate:
        calibration = self.calibration
        return self.log_bf01.plus(calibration.log_mean_inverse) if calibration else UNDEFINED

    @property
    def log_ndc01_of_case(self) -> Estimate:
        """Where the data rule M0 out, it has no evidence under any prior."""
        return self.log_ndc01 if self.evidence else self.log_bf01

    @property
    def log_evidence01(self) -> Estimate:
        return self.verdict.log_evidence01 if self.verdict else UNDEFINED

    def shifted(self, shift: Estimate) -> Outcome:
        """With a correction to its calibration."""
        calibration = self.calibration
        assert calibration
        mean, verdict = calibration.log_mean_inverse.plus(shift), self.verdict
        if verdict and verdict.basis in ("ndc", "mixed"):
            verdict = verdict._replace(log_evidence01=verdict.log_evidence01.plus(shift))
        return replace(
            self, calibration=replace(calibration, log_mean_inverse=mean), verdict=verdict
        )

    @property
    def mcse(self) -> float:
        """The largest error of its logs."""
        return max(self.log_bf01.mcse, self.log_ndc01.mcse, self.log_evidence01.mcse, MIN_MCSE)
