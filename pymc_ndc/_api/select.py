"""Variable selection within the user's model."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from .._errors import Refused
from .._method.outcome import AskedBasis
from .._method.selection import Averaged, Search, enumerated, searched
from .._numerics.density import Unreliable
from .._numerics.model_space import ModelSpace
from .._select import Selection
from .averaged_draws import averaged_trace
from .candidates import MAX_ONE_BY_ONE, Candidates, candidates
from .parallel import check_executor
from .pipeline import shared
from .results import warn_unreliable
from .settings import Potentials, Seed, Settings, generator, working
from .submodels import SubModels, element_draws
from .user_model import user_models

# All sub-models are weighed if that takes seconds, as in a batch it does up to this many terms.
MAX_ENUMERATED = 15
RATES = {"beta-binomial": None, "uniform": 0.5}


def _rate(model_prior: Any) -> float | None:
    if isinstance(model_prior, str) and model_prior in RATES:
        return RATES[model_prior]
    if isinstance(model_prior, Real) and 0 < float(model_prior) < 1:
        return float(model_prior)
    raise Refused(
        f"model_prior must be one of {tuple(RATES)}, or a probability above 0 and below 1, not "
        f"{model_prior!r}."
    )


def _tables(
    asked: Candidates, prior_log_odds: np.ndarray, found: Averaged
) -> dict[str, pd.DataFrame]:
    numbers = pd.DataFrame(
        {"log_evidence": found.log_evidence, "mcse": found.mcse, "prob": found.prob}
    )
    models = pd.concat([pd.DataFrame(found.models, columns=asked.names), numbers], axis=1)
    sizes, (mean, square) = np.array([len(term.labels) for term in asked.terms]), found.moments
    moments = {"mean": mean, "sd": np.sqrt(np.maximum(square - mean**2, 0))}
    by_term = {"prob": found.inclusion, "mcse": found.inclusion_mcse}
    evidence = {
        "prior_prob": special.expit(prior_log_odds),
        "log_evidence10": found.log_odds - prior_log_odds,
        "evidence_mcse": found.log_odds_mcse,
    }
    single = {k: np.where(sizes == 1, x[sizes.cumsum() - 1], np.nan) for k, x in moments.items()}
    return {
        "models": models.iloc[np.argsort(-found.prob, kind="stable")].reset_index(drop=True),
        "inclusion": pd.DataFrame(by_term | single | evidence, index=asked.names),
        "coefficients": pd.DataFrame(
            {key: column.repeat(sizes) for key, column in by_term.items()} | moments,
            index=[label for term in asked.terms for label in term.labels],
        ),
    }


def select(
    var_names: Any = None,
    *,
    model: Any = None,
    idata: Any = None,
    coords: Mapping[str, Any] | None = None,
    together: str | Sequence[str] = (),
    needs: Mapping[str, str | Sequence[str]] | None = None,
    model_prior: Literal["beta-binomial", "uniform"] | float = "beta-binomial",
    basis: AskedBasis = "auto",
    potentials: Potentials = None,
    mcse: float | None = 0.01,
    max_time: float | None = None,
    executor: Executor | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    backend: str | None = None,
    **sample_kwargs: Any,
) -> Selection:
    """Weigh the sub-models in which some coefficients are zero.

    Up to 15 terms, every sub-model is weighed, or up to 9 if they cannot be weighed in one batch.
    With more, up to 200, they are searched.

    Parameters
    ----------
    var_names : str or list of str
        Each element is a term, but a `ZeroSumNormal` is one. So is a term of Bambi or of
        `models.linear`, whose interactions need their main effects. By default: a formula's common
        terms, or those of `summary`. A term is out in the sense in which `hypothesis` tests it.
    coords : dict
        Only these elements are candidates. The rest, such as an intercept, stay in.
    together : str or list of str
        Variables whose elements enter together, as a factor's levels do.
    needs : dict
        For a term, the terms without which it is in no model, as in
        `{"beta[dose:age]": ["beta[dose]", "beta[age]"]}`. A variable stands for all of its terms.
    model_prior : {"beta-binomial", "uniform"} or float
        The first gives each number of terms the same probability, which allows for multiplicity.
        With a number, each term is in with that probability. Sub-models that lack a needed term
        are then left out, and `prior_prob` in the result has the probabilities that remain.
    executor : concurrent.futures.Executor
        Weighs sub-models in parallel, with the same results.
    model, idata, basis, potentials, mcse, max_time
        As in `hypothesis`. `mcse` applies to the most probable sub-models.
    random_seed, progressbar, backend, **sample_kwargs
        As in `pm.sample`.

    Returns
    -------
    Selection

    Examples
    --------
    >>> selection = ndc.select("beta", model=model, idata=idata, random_seed=1)
    >>> (selection.inclusion["prob"] > 0.5).to_dict()
    {'beta[dose]': True, 'beta[age]': False}
    """
    settings, rng = Settings.of(locals()), generator(random_seed)
    rate = _rate(model_prior)
    check_executor(executor)
    [user] = user_models({"idata": (model, idata)}, settings, rng)
    asked = candidates(user, var_names, coords, together, needs)
    terms, tested, space = asked.terms, asked.tested, ModelSpace(asked.needs, rate)
    try:
        prior_log_odds = space.prior_log_odds
    except Unreliable as reason:
        raise Refused(f"Pass fewer terms: {reason}") from None
    fit, failure, draw = user.fit, None, None
    with working(settings, "Weighing sub-models") as report:
        fit = shared(fit, rng)
        weigh = SubModels(fit, terms, tested, settings, rng, executor, report)
        search = Search.of(weigh, space, basis)
        cheap = weigh.batched >= len(terms)
        every = len(terms) <= (MAX_ENUMERATED if cheap else MAX_ONE_BY_ONE)
        parts = [part for own in tested for part in own]
        owners = np.array([i for i, own in enumerate(tested) for p in own for _ in p.labels])
        offsets = element_draws(fit.graph, parts, fit.draws) - np.hstack([p.null for p in parts])
        try:
            found = enumerated(search) if every else searched(search, offsets, owners, cheap, rng)
            draw = partial(averaged_trace, user, search, found, int(rng.integers(2**63)))
        except Unreliable as reason:
            failure, prior_log_odds = str(reason), np.nan * prior_log_odds
            found = Averaged.blank(len(terms), sum(len(term.labels) for term in terms))
            warn_unreliable(f"No reliable selection: {failure}")
    return Selection(
        **_tables(asked, prior_log_odds, found),
        basis=search.basis(weigh.known.values()),
        enumerated=every,
        failure=failure,
        model_prior=model_prior if isinstance(model_prior, str) else rate,
        _draw=draw,
    )
