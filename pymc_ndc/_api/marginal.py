"""Marginal likelihoods, and any models of the same data ranked by them."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from .._errors import Refused, WrongType
from .._marginal import MarginalLikelihood
from .._pymc.improper import cancels, in_common, names_in
from .._pymc.marginal import best_fit, check_proper, marginal_of
from .._pymc.nesting import check_same_data
from .._pymc.traces import Fit
from .results import warn_unreliable, withheld
from .settings import Potentials, Seed, Settings, generator, log_prior_probs, working
from .user_model import user_models

CAVEAT = "Bayes factors: they depend on the priors' widths"
NO_MARGINAL = "No marginal likelihood: the models share an improper prior, which cancels."


def _estimate(
    fit: Fit, mcse: float | None, rng: np.random.Generator, shared: Collection[str] = ()
) -> tuple[MarginalLikelihood, float]:
    """The marginal likelihood, and the log constant that the likelihood lacks."""
    found, checks, of_data = marginal_of(fit, mcse, rng, shared)
    numbers = {"log_value": float(found.value), "mcse": found.mcse}
    result = MarginalLikelihood(**withheld(numbers, checks))
    if not result.reliable:
        warn_unreliable(repr(result), depth=2)
    return result, of_data


def marginal_likelihood(
    idata: Any = None,
    *,
    model: Any = None,
    potentials: Potentials = None,
    mcse: float | None = 0.01,
    max_time: float | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    backend: str | None = None,
    **sample_kwargs: Any,
) -> MarginalLikelihood:
    """A model's log marginal likelihood, by warped bridge sampling.

    It depends on the width of every prior. A density that PyMC does not normalise has its
    constant measured. Improper priors are refused.

    Parameters
    ----------
    idata : trace
        The model's trace. Without one, the model is sampled.
    model, potentials, mcse, max_time, random_seed, progressbar, backend, **sample_kwargs
        As in `hypothesis`.

    Returns
    -------
    MarginalLikelihood

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=2)
    ...     found = ndc.marginal_likelihood(random_seed=1, progressbar=False)
    >>> round(float(np.exp(-found.log_value)), 2)
    11.0
    """
    settings, rng = Settings.of(locals()), generator(random_seed)
    [user] = user_models({"idata": (model, idata)}, settings, rng)
    check_proper(user.graph)
    fit = user.fit
    with working(settings, "Bridge sampling"):
        return _estimate(fit, mcse, rng)[0]


def rank(
    models: Mapping[Any, Any],
    *,
    prior_probs: Mapping[Any, float] | None = None,
    potentials: Potentials = None,
    mcse: float | None = 0.01,
    max_time: float | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    backend: str | None = None,
    **sample_kwargs: Any,
) -> pd.DataFrame:
    """Posterior probabilities of any models of the same data, nested or not.

    These rest on Bayes factors, not on NDCs, so they depend on the width of every prior that the
    models do not share. An improper prior must be the same in every model, on a variable of the
    same name. There is then no `log_marginal_likelihood`, and the other columns stand.

    Parameters
    ----------
    models : dict
        Each name maps to a model, or to a (model, trace) pair.
    prior_probs : dict
        By name. They need not sum to 1. By default they are equal.
    potentials, mcse, max_time, random_seed, progressbar, backend, **sample_kwargs
        As in `hypothesis`.

    Returns
    -------
    DataFrame
        Best first: `log_marginal_likelihood`, its `mcse`, `log_bf` against the highest, `prob`, and
        `bic`, which is NaN where `note` says why.

    Examples
    --------
    >>> with pm.Model() as fair:
    ...     _ = pm.Binomial("y", 10, 0.5, observed=2)
    >>> with pm.Model() as unknown:
    ...     _ = pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=2)
    >>> ndc.rank({"fair": fair, "unknown": unknown}, progressbar=False)["prob"].round(2).to_dict()
    {'unknown': 0.67, 'fair': 0.33}
    """
    settings, rng = Settings.of(locals()), generator(random_seed)
    if not isinstance(models, Mapping) or len(models) < 2:
        raise Refused("models must be a dict of two or more models, or of (model, trace) pairs.")
    log_priors = log_prior_probs(prior_probs, list(models))
    pairs = {k: v if isinstance(v, tuple | list) else (v, None) for k, v in models.items()}
    for name, pair in pairs.items():
        if len(pair) != 2 or pair[0] is None:
            raise WrongType(f"In models, {name!r} must be a model or a (model, trace) pair.")
    given = {f"The trace of {name!r}": (model, trace) for name, (model, trace) in pairs.items()}
    users = user_models(given, settings, rng)
    factors = in_common([user.graph for user in users])
    for i, (name, user) in enumerate(zip(models, users)):
        check_same_data(users[0].graph, user.graph, (repr(next(iter(models))), repr(name)))
        check_proper(user.graph, names_in(factors, i))
    fits, found, best = [user.fit for user in users], [], []
    with working(settings, "Bridge sampling") as report:
        improper = [factor for factor in factors if cancels(factor, fits, rng)]
        for i, fit in enumerate(fits):
            result, of_data = _estimate(fit, mcse, rng, names_in(improper, i))
            found.append(result)
            best.append(best_fit(fit, of_data))
            report(len(found) / len(fits))
    logs = np.array([one.log_value for one in found])
    deviances, sizes, counts, notes = zip(*best)
    remarks = [f"{NO_MARGINAL} {note}".strip() if improper else note for note in notes]
    frame = pd.DataFrame(
        {
            "log_marginal_likelihood": logs,
            "mcse": [one.mcse for one in found],
            "log_bf": logs - logs.max(),
            "prob": special.softmax(logs + log_priors),
            "bic": np.array(deviances) + np.array(sizes) * np.log(max(counts)),
            "note": [note if one.reliable else repr(one) for note, one in zip(remarks, found)],
        },
        index=pd.Index(list(models), name=CAVEAT, tupleize_cols=False),
    )
    frame = frame.sort_values(["prob", "log_marginal_likelihood"], ascending=False)
    return frame.assign(log_marginal_likelihood=np.nan) if improper else frame
