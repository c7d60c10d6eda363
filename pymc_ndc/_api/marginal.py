"""Marginal likelihoods, and any models of the same data ranked by them."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from .._engine.marginal import Marginal
from .._engine.subject import Subject
from .._errors import Refused, WrongType
from .._pymc.nesting import check_same_data
from .._pymc.potentials import check_potential_names
from .._report.text import with_error
from .._result import UnreliableWarning
from .settings import (
    Potentials,
    Seed,
    Settings,
    check_positive,
    generator,
    working,
)

CAVEAT = "Bayes factors: they depend on the priors' widths"


@dataclass(frozen=True, repr=False)
class MarginalLikelihood:
    """The log of the data's probability under a model.

    Attributes
    ----------
    log_value, mcse : float
        NaN if unreliable.
    reliable : bool
    diagnostics : dict
        As in `Result`, with `raw_log_value` if unreliable.
    """

    log_value: float
    mcse: float
    diagnostics: Mapping[str, Any]

    @property
    def reliable(self) -> bool:
        return "failure" not in self.diagnostics

    def __repr__(self) -> str:
        if not self.reliable:
            return f"No reliable marginal likelihood: {self.diagnostics['failure']}"
        return f"log marginal likelihood = {with_error(self.log_value, self.mcse)}"


def _estimate(
    marginal: Marginal, settings: Settings, rng: np.random.Generator, report: Callable
) -> MarginalLikelihood:
    (value, mcse), diagnostics = marginal.estimate(settings.mcse, rng, report)
    if "failure" not in diagnostics:
        return MarginalLikelihood(float(value), float(mcse), diagnostics)
    result = MarginalLikelihood(
        np.nan, np.nan, diagnostics | {"raw_log_value": value, "raw_mcse": mcse}
    )
    warnings.warn(repr(result), UnreliableWarning, stacklevel=3)
    return result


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
    settings, rng = (
        Settings(
            mcse=mcse,
            max_time=max_time,
            progressbar=progressbar,
            potentials=potentials,
            backend=backend,
            sampling=sample_kwargs,
        ),
        generator(random_seed),
    )
    subject = Subject(model, idata, settings, rng)
    check_potential_names(potentials, [subject.graph])
    marginal = Marginal(subject)
    marginal.sample()
    with working(settings, "Bridge sampling") as report:
        return _estimate(marginal, settings, rng, report)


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
    models do not share.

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
    if not isinstance(models, Mapping) or len(models) < 2:
        raise Refused("models must be a dict of two or more models, or of (model, trace) pairs.")
    if prior_probs is not None and not hasattr(prior_probs, "keys"):
        raise WrongType(f"prior_probs must be a dict by the models' names, not {prior_probs!r}.")
    weights = dict.fromkeys(models, 1.0) if prior_probs is None else dict(prior_probs)
    if set(weights) != set(models):
        raise Refused(f"prior_probs must have a value for each of {list(models)}.")
    for name, weight in weights.items():
        check_positive(f"prior_probs for {name!r}", weight)
    settings, rng = (
        Settings(
            mcse=mcse,
            max_time=max_time,
            progressbar=progressbar,
            potentials=potentials,
            backend=backend,
            sampling=sample_kwargs,
        ),
        generator(random_seed),
    )
    pairs = {k: v if isinstance(v, tuple | list) else (v, None) for k, v in models.items()}
    for name, pair in pairs.items():
        if len(pair) != 2 or pair[0] is None:
            raise WrongType(f"In models, {name!r} must be a model or a (model, trace) pair.")
    subjects = {
        k: Subject(m, t, settings, rng, f"The trace of {k!r}") for k, (m, t) in pairs.items()
    }
    check_potential_names(potentials, [subject.graph for subject in subjects.values()])
    (first, reference), *others = subjects.items()
    for name, subject in others:
        check_same_data(reference.graph, subject.graph, (repr(first), repr(name)))
    marginals = [Marginal(subject) for subject in subjects.values()]
    for marginal in marginals:
        marginal.sample()
    with working(settings, "Bridge sampling") as report:
        found = [_estimate(marginal, settings, rng, report) for marginal in marginals]
    logs = np.array([one.log_value for one in found])
    deviances, sizes, counts, notes = zip(*(marginal.best_fit() for marginal in marginals))
    frame = pd.DataFrame(
        {
            "log_marginal_likelihood": logs,
            "mcse": [one.mcse for one in found],
            "log_bf": logs - logs.max(),
            "prob": special.softmax(logs + np.log([weights[name] for name in models])),
            "bic": np.array(deviances) + np.array(sizes) * np.log(max(counts)),
            "note": [note if one.reliable else repr(one) for note, one in zip(notes, found)],
        },
        index=pd.Index(list(models), name=CAVEAT, tupleize_cols=False),
    )
    return frame.sort_values(["prob", "log_marginal_likelihood"], ascending=False)
