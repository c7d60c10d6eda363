"""One test for each term."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import pandas as pd

from .._errors import Refused
from .._inputs import as_numbers
from .._method.outcome import AskedBasis
from .parallel import check_executor
from .question import Side
from .request import Choices, Request, items_of
from .results import table
from .settings import Potentials, Seed, Settings, generator
from .tables import answered, or_refusal
from .user_model import UserModel, user_models


def _terms(user: UserModel, var_names: Any) -> list[Any]:
    if var_names is None and not user.formula:
        raise Refused(
            "A PyMC model has no formula to say what its terms are. Pass var_names, with a "
            'variable or a hypothesis for each row, such as ["beta", "mu[a] = mu[b] = mu[c]"].'
        )
    items = user.formula.term_names() if user.formula and var_names is None else items_of(var_names)
    if not items:
        raise Refused("There is no term to test. Add one to the formula, or name one in var_names.")
    return items


def _request(user: UserModel, item: Any, choices: Choices) -> Request:
    """A table has no line for M0 or M1, so a note says what a side or a value was applied to."""
    request = user.request(item, choices)
    if not user.reader(choices).is_signed():
        return request
    return replace(
        request, notes=(f"M0: {request.m0.words}. M1: {request.m1.words}.", *request.notes)
    )


def anova(
    idata: Any = None,
    *,
    model: Any = None,
    var_names: Any = None,
    null: float | None = None,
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
    """Test each term of a Bambi model or of `models.linear`, with all others left in.

    A main effect is averaged with equal weights over the factors that it interacts with, and is
    taken at the mean of covariates, so it does not depend on the coding. A group or
    Gaussian-process term is tested for being absent.

    Parameters
    ----------
    idata : trace
        The model's trace. Without one, the model is sampled.
    var_names : str or list of str
        The terms, by default all but the intercept. A PyMC model needs them: each variable or
        hypothesis is one row, as `hypothesis` tests it.
    executor : concurrent.futures.Executor
        Runs the tests in parallel, with the same results.
    model, null, alternative, rope, prior_odds, gamma, information, n
        As in `hypothesis`. Each applies to every row.
    basis, potentials, mcse, max_time
        As in `hypothesis`. The time is for all rows together.
    random_seed, progressbar, backend, **sample_kwargs
        As in `pm.sample`.

    Returns
    -------
    DataFrame
        By term, with the columns of `summary`. A term that cannot be tested is NaN, and its `note`
        says why.

    Examples
    --------
    >>> import bambi as bmb, pandas as pd
    >>> data = pd.DataFrame({"a": list("uv") * 30, "b": list("pqr") * 20})
    >>> data["y"] = 2 * (data["a"] == "v") + np.random.default_rng(1).normal(size=60)
    >>> table = ndc.anova(model=bmb.Model("y ~ a * b", data), random_seed=1, progressbar=False)
    >>> (table["prob_null"] < 0.5).to_dict()
    {'a': True, 'b': False, 'a:b': False}
    """
    settings, rng = Settings.of(locals()), generator(random_seed)
    check_executor(executor)
    [user] = user_models({"idata": (model, idata)}, settings, rng)
    choices = Choices(None, null if null is None else as_numbers(null, "null"), alternative, rope)
    reader = user.reader(choices)
    items = {x if isinstance(x, str) else reader.tree(x).text: x for x in _terms(user, var_names)}
    requests = [or_refusal(_request, user, item, choices) for item in items.values()]
    return table(answered(user, requests, rng, executor), list(items))
