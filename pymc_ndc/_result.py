"""The outcome of a test: frozen numbers, with the traces behind them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any, Literal

import numpy as np
import xarray as xr
from scipy import special

from ._report import text as _display

Basis = Literal["ndc", "bayes_factor", "mixed", "unit_information"]


class UnreliableWarning(UserWarning):
    """An estimate failed its checks and was withheld. The message gives the cause and the cure."""


@dataclass(frozen=True)
class StoredDetails:
    """The details of a result that has been saved or pickled."""

    idata: Any
    null_idata: Any
    conditional: xr.Dataset


def _exp(log: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(log))


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The evidence for a null hypothesis M0 against an alternative M1.

    Logs are natural, and those named 01 are positive where the data favour M0.

    Attributes
    ----------
    null_hypothesis, alt_hypothesis : str
    log_ndc01, log_bf01 : float
        The neutral-data comparison and the Bayes factor. NaN where undefined or unreliable.
        `ndc01`, `ndc10`, `bf01` and `bf10` follow from them.
    mcse : float
        The Monte Carlo error of the logs: the largest of theirs.
    prob_null, prob_alt : float
        The posterior model probabilities.
    log_evidence01 : float
        The number behind the probabilities and the `verdict`.
    basis : {"ndc", "bayes_factor", "mixed", "unit_information"}
        What that number is. "mixed" calibrates only the directions in which the prior is vague.
        "unit_information" is the Bayes factor under that prior, for an effect that the data do not
        bound.
    tau, n, nu : float, float, int
        The declared or implied prior scale, the effective sample size, and the number of
        parameters tested.
    prior_odds, gamma : float
        As they were passed.
    calibrated_prior_odds : float
        The prior odds of M0 that the calibration amounts to, formula (15).
    neutral_z2 : float
        The squared z-score of data that would be neutral, for a normal prior and likelihood.
    conditional : xarray.Dataset
        The conditional log NDC01 at each draw of M0 (`null`) and of M1 (`alt`).
    idata, null_idata : trace
        `null_idata` is None where M0 did not have to be sampled.
    reliable : bool
    diagnostics : dict
        `method`, `draws`, `rhat`, `divergences` and `overlap`. An unreliable result adds `failure`,
        `raw_log_ndc01`, `raw_log_bf01` and `raw_mcse`.
    notes : tuple of str
        What was decided automatically.
    """

    null_hypothesis: str
    alt_hypothesis: str
    log_ndc01: float
    log_bf01: float
    mcse: float
    basis: Basis
    tau: float
    n: float
    nu: int
    prior_odds: float
    gamma: float
    notes: tuple[str, ...]
    diagnostics: Mapping[str, Any]
    details: Any = field(default=None)
    # The evidence on a basis that is neither the NDC nor the Bayes factor.
    log_other01: float = np.nan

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

    @property
    def verdict(self) -> str:
        return _display.verdict(self)

    @property
    def conditional(self) -> xr.Dataset:
        return self.details.conditional

    @property
    def idata(self) -> Any:
        return self.details.idata

    @property
    def null_idata(self) -> Any:
        return self.details.null_idata

    def to_netcdf(self, path: str | PathLike[str]) -> None:
        """Save the result and its traces. `from_netcdf` reads them back."""
        from ._report.storage import save

        save(self, path)

    def __getstate__(self) -> dict[str, Any]:
        state = {f.name: getattr(self, f.name) for f in fields(self)}
        return state | {"details": StoredDetails(self.idata, self.null_idata, self.conditional)}

    def __repr__(self) -> str:
        return _display.as_text(self)

    def _repr_html_(self) -> str:
        return _display.as_html(self)
