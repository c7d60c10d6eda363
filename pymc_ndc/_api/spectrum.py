"""The evidence as a function of the prior's scale."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from .._errors import Refused
from .._inputs import as_numbers
from .._method.spectrum import at_scales, own_tau
from .._result import Result
from .results import details_of, warn_unreliable
from .settings import Seed, Settings, generator, working

# Far more than a smooth curve needs.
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
    settings, details = Settings.of(locals()), details_of(result)
    rng = generator(details.seed if random_seed is None else random_seed)
    own = own_tau(details.outcome)
    if tau is None:
        tau = np.geomspace(min(1, own), max(100, own), 20)
    taus = np.atleast_1d(as_numbers(tau, "tau"))
    if taus.ndim > 1 or not 0 < len(taus) <= MAX_POINTS or np.any(taus <= 0):
        raise Refused(f"tau must be a list of 1 to {MAX_POINTS} positive numbers.")
    points = np.full((len(taus), 4), np.nan)
    with working(settings, "Rescaling the prior") as report:
        for done, (i, found) in enumerate(at_scales(details.outcome, taus, rng), 1):
            if isinstance(found, str):
                warn_unreliable(f"No reliable result at τ = {taus[i]:g}: {found}")
            else:
                points[i] = found
            report(done / len(taus))
    log_ndc01, log_bf01, mcse, log_evidence01 = points.T
    prob_null = special.expit(np.log(result.prior_odds) + log_evidence01)
    variables = dict(log_ndc01=log_ndc01, log_bf01=log_bf01, mcse=mcse, prob_null=prob_null)
    words = {name: getattr(result, name) for name in ("null_hypothesis", "alt_hypothesis")}
    arrays = {name: ("tau", values) for name, values in variables.items()}
    return xr.Dataset(arrays, {"tau": taus}, {"own_tau": result.tau} | words)
