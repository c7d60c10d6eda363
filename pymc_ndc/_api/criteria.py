"""Every criterion for one test, side by side."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from .._errors import NotApplicable, Refused, WrongType
from .._inputs import as_numbers
from .._method.criteria import CRITERIA, Context
from .._numerics import budget
from .._numerics.density import Unreliable
from .._result import Result
from .results import details_of
from .settings import Seed, Settings, check_positive, generator, working


def _row_numbers(training_rows: Any) -> np.ndarray:
    numbers = as_numbers(training_rows, "training_rows")
    chosen: np.ndarray = np.asarray(training_rows).reshape(numbers.shape)
    chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
    if chosen.ndim != 1 or chosen.dtype.kind not in "iu" or not len(chosen) or chosen.min() < 0:
        raise Refused("training_rows must be a list of row numbers from 0, or a mask.")
    return np.unique(chosen)


def criteria(
    result: Result,
    names: str | Sequence[str] | None = None,
    *,
    n: float | None = None,
    fraction: float | None = None,
    training_rows: Any = None,
    training_size: int | None = None,
    samples: int | None = None,
    max_time: float | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """The evidence for M0 by other criteria.

    Parameters
    ----------
    result : Result
        From `compare` or `hypothesis`, in this process.
    names : str or list of str
        By default all: "bayes_factor", "ndc", "laplace", "schwarz", "limit", "bic", "fractional",
        "partial", "intrinsic_arithmetic", "intrinsic_geometric", "intrinsic_median", "local".
    n : float
        The sample size in BIC. By default, the number of observations.
    fraction : float
        The power of the likelihood in the fractional and local Bayes factors. By default, M1's
        parameters over the observations.
    training_rows : list of int
        The partial Bayes factor's training sample, counted through the observed variables in
        order. By default, the first rows if they identify M1, or else random ones that do.
    training_size : int
        Rows in a training sample. By default, as many as M1 has parameters.
    samples : int
        The most training samples that the intrinsic Bayes factors average over.
    max_time : float
        Seconds for the whole call.
    random_seed
        By default it follows from the result's own seed.
    progressbar : bool

    Returns
    -------
    DataFrame
        `log_evidence01`, `mcse` and `prob_null` for each criterion. One that does not apply is NaN,
        and its `note` says why.

    Examples
    --------
    >>> table = ndc.criteria(result, ["ndc", "bic"])
    >>> bool(np.ptp(table["log_evidence01"].values) < 0.3)
    True
    """
    settings = Settings.of(locals())
    if not (names is None or np.iterable(names)):
        raise WrongType(f"names must be a criterion's name or a list of them, not {names!r}.")
    chosen = CRITERIA if names is None else [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in chosen if name not in list(CRITERIA)]:
        raise Refused(f"Unknown criteria {unknown} in names. Choose from {list(CRITERIA)}.")
    for name, value in dict(
        fraction=fraction, training_size=training_size, samples=samples
    ).items():
        if value is not None:
            check_positive(name, value)
            if name in ("training_size", "samples") and not isinstance(value, Integral):
                raise WrongType(f"{name} must be a whole number, not {value!r}.")
    if fraction is not None and fraction >= 1:
        raise Refused(f"fraction must be below 1, not {fraction}.")
    given_rows = None if training_rows is None else _row_numbers(training_rows)
    details = details_of(result)
    rng = generator(details.seed if random_seed is None else random_seed)
    context = Context(details.outcome, rng, n, fraction, given_rows, training_size, samples)
    rows = []
    with working(settings, "Computing criteria") as report:
        for name in chosen:
            try:
                with budget.limited():
                    rows.append((*CRITERIA[name](context), ""))
            except (NotApplicable, Unreliable) as reason:
                rows.append((np.nan, np.nan, f"Not given: {reason}"))
            report(len(rows) / len(chosen))
    frame = pd.DataFrame(rows, index=list(chosen), columns=["log_evidence01", "mcse", "note"])
    frame.insert(2, "prob_null", special.expit(np.log(result.prior_odds) + frame["log_evidence01"]))
    return frame
