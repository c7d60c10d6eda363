"""One test for each element."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._errors import Refused
from .._method.outcome import AskedBasis
from .._pymc.traces import Fit
from .parallel import check_executor, map_items
from .pipeline import TABLE_DRAWS, run_test, shared
from .question import Asked, Side, ask
from .results import refused_row, row_of, table
from .settings import Potentials, Seed, Settings, generator, working
from .user_model import user_models

# That many tests take the better part of an hour.
MAX_ROWS = 5000
# With no more rows than this, each can afford all the draws that a test by itself would take.
FEW_ROWS = 4


def _row(
    fit: Fit, settings: Settings, refusals: dict[str, Any], asked: Asked, rng: np.random.Generator
) -> dict[str, Any]:
    if refusal := refusals[asked.parts[0].name]:
        return refused_row(str(refusal))
    return row_of(partial(run_test, fit, asked, settings, rng), settings)


def summary(
    idata: Any = None,
    *,
    model: Any = None,
    var_names: Any = None,
    coords: Mapping[str, Any] | None = None,
    null: Any = None,
    alternative: Side = "two-sided",
    rope: Any = None,
    prior_odds: float = 1.0,
    gamma: float = 1.0,
    information: Any = None,
    n: float | None = None,
    basis: AskedBasis = "auto",
    potentials: Potentials = None,
    mcse: float | None = 0.01,
    max_time: float | None = None,
    executor: Executor | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    backend: str | None = None,
    **sample_kwargs: Any,
) -> pd.DataFrame:
    """Test each element of some variables, with all else left in the model.

    Parameters
    ----------
    idata : trace
        The model's trace. Without one, the model is sampled.
    var_names : str or list of str
        By default the regression-like coefficients, without scales and group effects.
    executor : concurrent.futures.Executor
        Runs the tests in parallel, with the same results.
    model, coords, null, alternative, rope, prior_odds, gamma, information, n, basis, potentials
        As in `hypothesis`. Each applies to every row.
    mcse, max_time
        As in `hypothesis`. The time is for all rows together.
    random_seed, progressbar, backend, **sample_kwargs
        As in `pm.sample`.

    Returns
    -------
    DataFrame
        Indexed like `az.summary`, with a `Result`'s `log_ndc01`, `log_bf01`, `mcse`, `prob_null`,
        `basis`, `tau`, `n`, `log_evidence01` and `reliable`, and the `evidence` in words. A row
        with no answer is NaN, and its `note` says why.

    Examples
    --------
    >>> ndc.summary(idata, model=model, var_names="beta", random_seed=1)["evidence"]
    beta[dose]    very strong for M1
    beta[age]        positive for M0
    Name: evidence, dtype: ...
    """
    settings, rng = Settings.of(locals()), generator(random_seed)
    check_executor(executor)
    [user] = user_models({"idata": (model, idata)}, settings, rng)
    names = user.names(var_names, strict=False)
    parts = user.parts(names, coords, null)
    if (count := sum(len(part.labels) for part in parts)) > MAX_ROWS:
        raise Refused(f"That is {count} tests, and the limit is {MAX_ROWS}. Narrow var_names.")
    questions = [ask([element], alternative, rope) for part in parts for element in part.elements()]
    fit, refusals = user.fit, {name: user.refusal(name) for name in names}
    settings = replace(settings, first_draws=TABLE_DRAWS if count > FEW_ROWS else None)
    with working(settings, "Testing") as report:
        row = partial(_row, shared(fit, rng), settings, refusals)
        rows = map_items(row, questions, rng, executor, report)
    return table(rows, [asked.parts[0].labels[0] for asked in questions])
