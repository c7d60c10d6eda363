"""The numbers of a test, and what follows from them. `Result` documents each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

# An estimate's interval holds this much of the posterior, with equal tails, as emmeans prints it.
INTERVAL = 0.95
ESTIMATE = ["mean", "lower", "upper"]
# A label and those three, for each quantity. They are plain tuples, so that pickles name no class.
Estimates = tuple[tuple[str, float, float, float], ...]


def as_sensitivity(slopes: Mapping[str, float]) -> pd.Series:
    return pd.Series(slopes, dtype=float, name="slope of log_evidence01")


def _exp(log: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(log))


@dataclass(frozen=True, eq=False, repr=False)
class Numbers:
    """All of a result that its text, or a file's root, is made from."""

    null_hypothesis: str
    alt_hypothesis: str
    log_ndc01: float
    log_bf01: float
    mcse: float
    basis: str
    tau: float
    n: float
    nu: int
    prior_odds: float
    gamma: float
    notes: tuple[str, ...]
    diagnostics: Mapping[str, Any]
    # The evidence on a basis that is neither the NDC nor the Bayes factor.
    log_other01: float = np.nan
    # Older files and pickles have none of the rest.
    estimates: Estimates = ()
    priors: tuple[str, ...] = ()  # those that make up θ's, in words
    # Where the calibration came from: "automatic", "declared", or the argument that set it.
    unit: str = ""
    # The prior's over the unit-information prior's. Unlike τ, it ignores where they are centred.
    width: float = np.nan

    @property
    def estimate(self) -> pd.DataFrame:
        labels, values = [row[0] for row in self.estimates], [row[1:] for row in self.estimates]
        return pd.DataFrame(values, index=labels, columns=ESTIMATE, dtype=float)

    @property
    def reliable(self) -> bool:
        return "failure" not in self.diagnostics

    @property
    def ndc01(self) -> float:
        return _exp(self.log_ndc01)

    @property
    def ndc10(self) -> float:
        return _exp(-self.log_ndc01)

    @property
    def bf01(self) -> float:
        return _exp(self.log_bf01)

    @property
    def bf10(self) -> float:
        return _exp(-self.log_bf01)

    @property
    def log_evidence01(self) -> float:
        named = {"ndc": self.log_ndc01, "bayes_factor": self.log_bf01}
        return named.get(self.basis, self.log_other01)

    @property
    def prob_null(self) -> float:
        return float(special.expit(np.log(self.prior_odds) + self.log_evidence01))

    @property
    def prob_alt(self) -> float:
        return float(special.expit(-np.log(self.prior_odds) - self.log_evidence01))

    @property
    def calibrated_prior_odds(self) -> float:
        return self.prior_odds * _exp(self.log_ndc01 - self.log_bf01)

    @property
    def neutral_z2(self) -> float:
        with np.errstate(all="ignore"):
            precision = np.float64(self.tau) ** -2 + self.n
            return float(
                (self.nu * np.log(precision) + 2 * np.log(self.gamma)) * precision / self.n
            )
