"""One test for each element."""

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

import pandas as pd

from .._errors import Refused
from .._method.outcome import AskedBasis
from .._text.tree import Statement
from .parallel import check_executor
from .question import Side
from .request import Choices, Request
from .results import table
from .settings import Potentials, Seed, Settings, generator
from .tables import MAX_ROWS, answered
from .user_model import UserModel, user_models


def _requests(user: UserModel, var_names: Any, choices: Choices) -> list[tuple[str, Request]]:
    """Each row's label and question, in the order in which they were asked."""
    reader, masks = user.reader(choices), user.default_elements() if var_names is None else {}
    trees: list[Any] = reader.trees(list(masks) if var_names is None else var_names)
    quantities = [tree for tree in trees if not isinstance(tree, Statement)]
    parts = dict(zip(quantities, reader.parts(quantities))) if quantities else {}
    if (count := len(trees) + sum(len(part.labels) - 1 for part in parts.values())) > MAX_ROWS:
        raise Refused(f"That is {count} tests, and the limit is {MAX_ROWS}. Narrow var_names.")
    rows: list[tuple[str, Request]] = []
    for tree in trees:
        if tree not in parts:
            rows.append((tree.text, reader.of_statement(tree)))
            continue
        for part in parts[tree].elements():
            if not masks or masks[part.name].flat[part.positions[0]]:
                rows.append((part.labels[0], reader.of_parts([part])))
    return rows


def summary(
    idata: Any = None,
    *,
    model: Any = None,
    var_names: Any = None,
    against: Any = "complement",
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
    """Test each of some quantities or hypotheses, with all else left in the model.

    Parameters
    ----------
    idata : trace
        The model's trace. Without one, the model is sampled.
    var_names : str, PyTensor expression, or a list of them
        As in `hypothesis`. A quantity has a row for each element, and a hypothesis has one. By
        default the coefficients, and scalar Deterministics that are contrasts. That leaves out
        intercepts, cell means, scales and group effects. A Bambi term has a row for each
        coefficient, with a note where that is not a main effect. `anova` tests the terms.
    executor : concurrent.futures.Executor
        Runs the tests in parallel, with the same results.
    model, against, coords, null, alternative, rope, prior_odds, gamma, information, n
        As in `hypothesis`. Each applies to every row.
    basis, potentials, mcse, max_time
        As in `hypothesis`. The time is for all rows together.
    random_seed, progressbar, backend, **sample_kwargs
        As in `pm.sample`.

    Returns
    -------
    DataFrame
        Indexed like `az.summary`. `mean`, `lower` and `upper` are the posterior mean and central
        95% interval, or NaN in a row of several quantities. `evidence` is the verdict in words,
        and `evidence10` the ratio behind it, which is above 1 where the data favour M1. The others
        are as in a `Result`: `ndc10`, `bf10`, `prob_null`, `basis`, `log_evidence01`, `log_ndc01`,
        `log_bf01`, `mcse`, `tau`, `n` and `reliable`. A row with no answer is NaN, and its `note`
        says why.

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
    found = _requests(user, var_names, Choices(coords, null, alternative, rope, against))
    rows = answered(user, [request for _, request in found], rng, executor)
    return table(rows, [label for label, _ in found])
