"""The evidence as a function of the prior's scale."""

import warnings
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from .._engine.details import analysis_of
from .._engine.rescaling import Rescaler
from .._errors import Refused
from .._inputs import as_numbers
from .._numerics import budget
from .._numerics.density import Unreliable
from .._result import Result, UnreliableWarning
from .settings import (
    Seed,
    Settings,
    generator,
    working,
)

MAX_POINTS = 1000


def spectrum(
    result: Result,
    tau: Any = None,
    *,
    max_time: float | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> xr.Dataset:
    """The NDC and the Bayes factor at other scales of the tested parameter's prior.

    The prior is stretched about the null. If its τ is a `pm.Data`, all that uses it moves.
    The draws in hand are reweighted, and new ones are drawn only where they stop covering.

    Parameters
    ----------
    result : Result
        From `compare` or `hypothesis`, in this process.
    tau : array_like
        On the scale of `result.tau`, where 1 is unit information. By default, 20 values from 1
        to 100, or further to take in `result.tau`.
    max_time : float
        Seconds for the whole call.
    random_seed
        By default it follows from the result's own seed.
    progressbar : bool

    Returns
    -------
    xarray.Dataset
        `log_ndc01`, `log_bf01`, `mcse` and `prob_null`, over `tau`.

    Examples
    --------
    >>> curve = ndc.spectrum(result, [10, 100, 1000])
    >>> curve["log_bf01"].diff("tau").values.round(1)
    array([2.3, 2.3])
    >>> abs(curve["log_ndc01"].diff("tau").values).round(1)
    array([0., 0.])
    """
    settings = Settings(max_time=max_time, progressbar=progressbar)
    analysis, seed = analysis_of(result)
    rescaler = Rescaler(analysis, generator(seed if random_seed is None else random_seed))
    if tau is None:
        tau = np.geomspace(min(1, rescaler.tau), max(100, rescaler.tau), 20)
    taus = np.atleast_1d(as_numbers(tau, "tau"))
    if taus.ndim > 1 or not 0 < len(taus) <= MAX_POINTS or np.any(taus <= 0):
        raise Refused(f"tau must be a list of 1 to {MAX_POINTS} positive numbers.")
    points = np.full((len(taus), 4), np.nan)
    with working(settings, "Rescaling the prior") as report:
        # Working outwards lets each new sample serve the points beyond it.
        for done, i in enumerate(np.argsort(np.abs(np.log(taus / rescaler.tau)))):
            try:
                with budget.limited():
                    points[i, :3] = rescaler.at(taus[i])
                    points[i, 3] = rescaler.log_evidence01(taus[i], *points[i, :2])
            except Unreliable as error:
                rescaler.failures[taus[i]] = str(error)
            report((done + 1) / len(taus))
    for where, failure in rescaler.failures.items():
        warnings.warn(
            f"No reliable result at τ = {where:g}: {failure}", UnreliableWarning, stacklevel=2
        )
    log_ndc01, log_bf01, mcse, log_evidence01 = points.T
    log_odds = np.log(result.prior_odds) + log_evidence01
    variables = dict(
        log_ndc01=log_ndc01, log_bf01=log_bf01, mcse=mcse, prob_null=special.expit(log_odds)
    )
    return xr.Dataset(
        {name: ("tau", values) for name, values in variables.items()},
        coords={"tau": taus},
        attrs={
            "own_tau": result.tau,
            "null_hypothesis": result.null_hypothesis,
            "alt_hypothesis": result.alt_hypothesis,
        },
    )
