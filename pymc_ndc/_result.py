"""The result of a test: frozen numbers, with the traces behind them. Pickles name this module."""

from dataclasses import dataclass, fields
from os import PathLike
from typing import Any

import pandas as pd
import xarray as xr

from ._report import storage, text
from ._report.numbers import Numbers, as_sensitivity
from ._report.paragraph import paragraph


@dataclass(frozen=True)
class StoredDetails:
    """The details of a result that has been saved or pickled."""

    idata: Any
    null_idata: Any
    conditional: xr.Dataset
    # Each variable with its slope. Older files and pickles have none.
    slopes: tuple[tuple[str, float], ...] = ()

    @property
    def sensitivity(self) -> pd.Series:
        return as_sensitivity(dict(self.slopes))


@dataclass(frozen=True, eq=False, repr=False)
class Result(Numbers):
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
    estimate : DataFrame
        For each tested quantity, the posterior `mean` and the `lower` and `upper` ends of the
        central 95% interval, with neither hypothesis imposed. A mean that a few draws would decide,
        as that of a ratio with a pole, is NaN.
    priors : tuple of str
        The priors that were tested, and those of their parameters.
    sensitivity : Series
        By variable, the slope of `log_evidence01` in the log of its prior's width. At a slope of 1,
        a prior twice as wide doubles the evidence for M0. NaN where the prior has no width, or the
        draws in hand cannot give the slope. It is found when first asked for.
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

    details: Any = None

    @property
    def verdict(self) -> str:
        return text.verdict(self)

    @property
    def conditional(self) -> xr.Dataset:
        return self.details.conditional

    @property
    def sensitivity(self) -> pd.Series:
        return self.details.sensitivity.copy()

    @property
    def idata(self) -> Any:
        return self.details.idata

    @property
    def null_idata(self) -> Any:
        return self.details.null_idata

    def report(self) -> str:
        """A paragraph for a paper, as plain text, with the citation."""
        return paragraph(self)

    def to_netcdf(self, path: str | PathLike[str]) -> None:
        """Save the result and its traces. `from_netcdf` reads them back."""
        storage.save(self, self.conditional, self.sensitivity, self.idata, self.null_idata, path)

    def __getstate__(self) -> dict[str, Any]:
        state = {f.name: getattr(self, f.name) for f in fields(self)}
        slopes = tuple(self.sensitivity.to_dict().items())
        details = StoredDetails(self.idata, self.null_idata, self.conditional, slopes)
        return state | {"details": details}

    def __repr__(self) -> str:
        return text.as_text(self)

    def _repr_html_(self) -> str:
        return text.as_html(self)


def from_netcdf(path: str | PathLike[str]) -> Result:
    """Read a result that `Result.to_netcdf` saved.

    It has its numbers, estimate, sensitivity, traces and conditional NDCs. It does not have the
    model, which `spectrum` and `criteria` need.

    Examples
    --------
    >>> result.to_netcdf("result.nc")
    >>> ndc.from_netcdf("result.nc").log_ndc01 == result.log_ndc01
    True
    """
    numbers, *details = storage.load(path)
    return Result(**numbers, details=StoredDetails(*details))
