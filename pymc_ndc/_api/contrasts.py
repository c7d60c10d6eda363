"""One test for each pair of levels."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from .._errors import Refused, WrongType
from .._method.combining import Answer
from .._method.outcome import AskedBasis
from .._method.sampling import Status
from .._pymc.adapter import model_of
from .._pymc.pairs import Pairs, element_pairs, factor_pairs
from .._pymc.target import Part, select_parts
from .._pymc.traces import Fit
from .answering import answer
from .parallel import check_executor
from .question import Asked, Side, ask
from .request import items_of
from .results import Row, row_of, table
from .settings import Potentials, Seed, Settings, generator
from .tables import answered
from .user_model import UserModel, user_models

ESTIMATES = ["mean", "lower", "upper"]
# The ends of a 95% interval with equal tails, which is what emmeans prints too.
TAILS = (0.025, 0.975)
# Of a test's own posterior, where the trace does not stand for it.
DRAWS = 4096


def _pairs(user: UserModel, factor: Any, by: Any) -> Pairs:
    name, others = getattr(factor, "name", factor), [] if by is None else items_of(by)
    if not all(isinstance(text, str) for text in (name, *others)):
        raise WrongType(f"factor must be a name, and by one or a list, not {factor!r} and {by!r}.")
    others = list(dict.fromkeys(others))
    if user.bambi:
        return factor_pairs(user.meanings.terms, name, others)
    return element_pairs(user.reader().names, user.names(name)[0], others)


def _differences(fit: Fit, asked: Asked, answers: Sequence[Answer]) -> np.ndarray | None:
    """Draws of the difference, if any are known to be of the posterior."""
    if fit.status >= Status.CONVERGED:
        return fit.graph.on_draws([asked.parts[0].values(fit.graph)], fit.draws)[0]
    outcome = answers[0].only if answers and asked.is_two_sided else None
    if not (outcome and outcome.evidence) or outcome.failure or outcome.evidence.modes > 1:
        return None
    draws = model_of(outcome).space.decode(outcome.evidence.m1.pooled_draws(DRAWS))
    return fit.graph.on_draws([asked.parts[0].values(fit.graph)], draws)[0]


def _row(
    fit: Fit, asked: Asked, settings: Settings, ready: Row | None, rng: np.random.Generator
) -> Row:
    answers: list[Answer] = []

    def test() -> Answer:
        answers.append(answer(fit, asked, settings, rng))
        return answers[0]

    row = ready or row_of(test, settings)
    if (draws := _differences(fit, asked, answers)) is None:
        why = "No estimate: there are no plain draws of this posterior."
        return row | {"note": f"{row['note']} {why}".strip()}
    return row | dict(zip(ESTIMATES, [draws.mean(), *np.quantile(draws, TAILS)]))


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
        A Bambi factor, whose marginal means are compared on the link scale. They are averaged with
        equal weights over the other factors, and taken at the mean of covariates. Or a PyMC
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
        By pair, with the difference's posterior `mean`, the `lower` and `upper` ends of its central
        95% interval, and the columns of `summary`. Only `prob_null` allows for the number of
        pairs. A pair that an empty cell makes inestimable is NaN, and its `note` says why.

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
    rows = answered(user, requests, rng, executor, _row)
    found = table(rows, list(pairs.parts))
    log_odds = _log_pair_odds(prior_odds, pairs.levels) + found["log_evidence01"].astype(float)
    estimates = pd.DataFrame(rows, index=found.index, columns=ESTIMATES, dtype=float)
    found = pd.concat([estimates, found.assign(prob_null=special.expit(log_odds))], axis=1)
    return found.rename_axis(factor if user.bambi and isinstance(factor, str) else None)
