"""One test for each element."""

from collections.abc import Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._engine.question import Question, ask
from .._engine.subject import Subject
from .._engine.tester import Tester
from .._errors import Refused
from .._numerics import budget
from .._pymc.potentials import check_potential_names
from .._pymc.target import select_parts
from .._report.table import as_frame, as_row, refused_row
from .hypothesis import Side
from .parallel import check_executor, map_items
from .settings import (
    AskedBasis,
    Potentials,
    Seed,
    Settings,
    generator,
    working,
)

MAX_ROWS = 5000


def _row(
    tester: Tester,
    refusals: dict[str, Refused],
    draws: int | None,
    question: Question,
    rng: np.random.Generator,
) -> dict[str, Any]:
    if refusal := refusals.get(question.parts[0].name):
        return refused_row(refusal)
    if budget.overdue():
        return refused_row(Refused(budget.OVERDUE))
    try:
        return as_row(tester(question, rng, draws=draws))
    except Refused as error:
        return refused_row(error)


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
    settings = Settings(
        mcse=mcse,
        max_time=max_time,
        progressbar=progressbar,
        potentials=potentials,
        backend=backend,
        basis=basis,
        prior_odds=prior_odds,
        gamma=gamma,
        information=information,
        n=n,
        sampling=sample_kwargs,
    )
    check_executor(executor)
    rng = generator(random_seed)
    subject = Subject(model, idata, settings, rng)
    check_potential_names(potentials, [subject.graph])
    names = subject.names(var_names, strict=False)
    parts = select_parts(subject.graph, names, coords, null, subject.point())
    if (count := sum(len(part.labels) for part in parts)) > MAX_ROWS:
        raise Refused(f"That is {count} tests, and the limit is {MAX_ROWS}. Narrow var_names.")
    questions = [ask([element], alternative, rope) for part in parts for element in part.elements()]
    refusals = {name: refusal for name in names if (refusal := subject.refusal(name))}
    tester = Tester(subject.graph, subject.fit, settings)
    # Many rows start from fewer draws each; the error still has to meet `mcse`.
    draws = 1024 if mcse and count > 4 else None
    with working(settings, "Testing") as report:
        row = partial(_row, tester.shared(rng), refusals, draws)
        rows = map_items(row, questions, rng, executor, report)
    return as_frame(rows, [question.parts[0].labels[0] for question in questions])
