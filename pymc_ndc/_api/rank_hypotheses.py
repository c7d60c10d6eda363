"""Weigh several hypotheses about one model."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from .._errors import Refused, WrongType
from .._method.outcome import AskedBasis
from .._pymc.traces import Fit
from .answering import answer
from .parallel import check_executor, map_items
from .pipeline import shared
from .request import EVERYTHING, UNCONSTRAINED, Stated, Statements
from .results import as_row, table
from .settings import Potentials, Seed, Settings, generator, log_prior_probs, working
from .user_model import user_models

# Each is a test or several, so that many take some minutes.
MAX_HYPOTHESES = 200
COLUMNS = {"log_ndc01": "log_ndc", "log_bf01": "log_bf", "log_evidence01": "log_evidence"}


def _row(
    fit: Fit, hypotheses: Sequence[Stated], settings: Settings, i: int, rng: np.random.Generator
) -> dict[str, Any]:
    if hypotheses[i].bounds == EVERYTHING:
        return dict.fromkeys([*COLUMNS, "mcse"], 0.0) | {"basis": "", "reliable": True, "note": ""}
    request = Statements(hypotheses[i], Stated(EVERYTHING, UNCONSTRAINED))
    return as_row(answer(fit, request, settings, rng), settings)


def rank_hypotheses(
    hypotheses: Mapping[Any, Any] | Iterable[Any],
    *,
    model: Any = None,
    idata: Any = None,
    prior_probs: Mapping[Any, float] | None = None,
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
    """Weigh each of several hypotheses against the unconstrained model, and so against the others.

    Parameters
    ----------
    hypotheses : dict or list
        Texts as in `hypothesis`, by name. "unconstrained" is the model as it is, which guards
        against a list in which all are wrong.
    prior_probs : dict
        By name. They need not sum to 1. By default they are equal.
    executor : concurrent.futures.Executor
        Runs the tests in parallel, with the same results.
    model, idata, n, basis, potentials, mcse, max_time
        As in `hypothesis`. The time is for all of them together.
    random_seed, progressbar, backend, **sample_kwargs
        As in `pm.sample`.

    Returns
    -------
    DataFrame
        By name, best first. `log_ndc` and `log_bf` are against the unconstrained model, with their
        `mcse`. `prob` is the posterior probability among these hypotheses, from `log_evidence`,
        whose `basis` is as in a `Result`. If one row is not `reliable`, its `note` says why and
        there is no `prob`.

    Examples
    --------
    >>> sides = {"none": "beta[dose] = 0", "up": "beta[dose] > 0", "down": "beta[dose] < 0"}
    >>> ndc.rank_hypotheses(sides, model=model, idata=idata, random_seed=1).index[0]
    'up'
    """
    settings, rng = Settings.of(locals()), generator(random_seed)
    check_executor(executor)
    if isinstance(hypotheses, str) or not isinstance(hypotheses, Iterable):
        raise WrongType(f"hypotheses must be a dict or a list of texts, not {hypotheses!r}.")
    given = dict(hypotheses) if isinstance(hypotheses, Mapping | pd.Series) else None
    items = list(hypotheses if given is None else given.values())
    if not 0 < len(items) <= MAX_HYPOTHESES:
        raise Refused(f"Pass from 1 to {MAX_HYPOTHESES} hypotheses, not {len(items)}.")
    [user] = user_models({"idata": (model, idata)}, settings, rng)
    stated = list(map(partial(user.reader().stated, argument="hypotheses"), items))
    names = list(given or (hypothesis.words for hypothesis in stated))
    log_priors, fit = log_prior_probs(prior_probs, names), user.fit
    with working(settings, "Weighing the hypotheses") as report:
        row = partial(_row, shared(fit, rng), stated, settings)
        found = table(map_items(row, range(len(stated)), rng, executor, report), names)
    found = found.rename(columns=COLUMNS)
    with np.errstate(invalid="ignore"):
        found["prob"] = special.softmax(log_priors + found["log_evidence"].to_numpy(float))
    found["hypothesis"] = [hypothesis.words for hypothesis in stated]
    numbers = ["log_ndc", "log_bf", "mcse", "prob", "log_evidence"]
    found = found[[*numbers, "basis", "hypothesis", "reliable", "note"]]
    return found.iloc[np.argsort(-(log_priors + found["log_evidence"].to_numpy()), kind="stable")]
