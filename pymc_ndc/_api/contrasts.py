"""One test for each pair of levels."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from .._errors import Refused, WrongType
from .._method.outcome import AskedBasis
from .._pymc.pairs import Pairs, element_pairs, factor_pairs
from .._pymc.target import Part, select_parts
from .parallel import check_executor
from .question import Asked, Side, ask
from .request import items_of
from .results import table
from .settings import Potentials, Seed, Settings, generator
from .tables import answered
from .user_model import UserModel, user_models


def _pairs(user: UserModel, factor: Any, by: Any) -> Pairs:
    name, others = getattr(factor, "name", factor), [] if by is None else items_of(by)
    if not all(isinstance(text, str) for text in (name, *others)):
        raise WrongType(f"factor must be a name, and by one or a list, not {factor!r} and {by!r}.")
    others = list(dict.fromkeys(others))
    if user.formula:
        return factor_pairs(user.meanings.terms, name, others)
    return element_pairs(user.reader().names, user.names(name)[0], others)


def _log_pair_odds(prior_odds: float, levels: int) -> float:
    """Westfall, Johnson and Utts (1997): each level is, by itself, at the common value or not."""
    log_null = special.log_expit(np.log(prior_odds)) * 2 / levels
    return log_null - np.log(-np.expm1(log_null))


def contrasts(
    factor: Any,
    *,
    by: str | Sequence[str] | None = None,
    model: Any = None,
    idata: Any = None,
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
    """Test the difference between each two levels of a factor.

    Parameters
    ----------
    factor : str
        A formula's factor, whose marginal means are compared on the link scale. They are averaged
        with equal weights over the other factors, and taken at the mean of covariates. Or a PyMC
        variable with one dimension, whose elements are compared.
    by : str or list of str
        Factors within whose levels to compare. For a PyMC variable, its other dimensions.
    prior_odds : float
        The odds that all levels are equal, within each level of `by`. If that has probability p,
        a pair's null has p ** (2 / levels), as in Westfall, Johnson and Utts (1997).
    null, alternative, rope
        As in `hypothesis`, of each difference: the earlier level less the later.
    executor : concurrent.futures.Executor
        Runs the tests in parallel, with the same results.
    model, idata, gamma, information, n, basis, potentials, mcse, max_time
        As in `hypothesis`. The time is for all rows together.
    random_seed, progressbar, backend, **sample_kwargs
        As in `pm.sample`.

    Returns
    -------
    DataFrame
        By pair, with the columns of `summary`. The estimate is of the difference. Only `prob_null`
        allows for the number of pairs. A pair that an empty cell makes inestimable is NaN, and its
        `note` says why.

    Examples
    --------
    >>> y = np.random.default_rng(1).normal([0, 0, 2], size=(30, 3))
    >>> with pm.Model(coords={"group": ["a", "b", "c"]}):
    ...     _ = pm.Normal("y", pm.Normal("mu", 0, 10, dims="group"), 1, observed=y)
    ...     table = ndc.contrasts("mu", random_seed=1, progressbar=False)
    >>> (table["prob_null"] < 0.5).to_dict()
    {'mu[a] - mu[b]': False, 'mu[a] - mu[c]': True, 'mu[b] - mu[c]': True}
    """
    settings, rng = Settings.of(locals()), generator(random_seed)
    check_executor(executor)
    [user] = user_models({"idata": (model, idata)}, settings, rng)
    pairs, point = _pairs(user, factor, by), user.point()

    def asked(label: str, part: Part) -> Asked:
        found = ask(select_parts(user.graph, {label: part}, None, null, point), alternative, rope)
        return replace(found, has_own_null=null is not None)

    requests = [p if isinstance(p, Refused) else asked(k, p) for k, p in pairs.parts.items()]
    found = table(answered(user, requests, rng, executor), list(pairs.parts))
    log_odds = _log_pair_odds(prior_odds, pairs.levels) + found["log_evidence01"].astype(float)
    found = found.assign(prob_null=special.expit(log_odds))
    return found.rename_axis(factor if user.formula and isinstance(factor, str) else None)
