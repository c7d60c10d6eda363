"""Variable selection within the user's model."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, Literal

import numpy as np
import pandas as pd

from .._errors import Refused, WrongType
from .._method.outcome import AskedBasis
from .._method.selection import Averaged, Search, enumerated, searched
from .._numerics.density import Unreliable
from .._numerics.model_space import ModelSpace
from .._pymc.target import Part
from .._select import Selection
from .parallel import check_executor
from .pipeline import shared
from .request import items_of
from .results import warn_unreliable
from .settings import Potentials, Seed, Settings, check_choice, generator, working
from .submodels import SubModels, element_draws
from .user_model import UserModel, user_models

# All sub-models are weighed if that takes seconds: in a batch, or else one by one. Beyond the last
# limit, the search's guide has more coefficients than examples to learn them from.
MAX_ENUMERATED, MAX_ONE_BY_ONE, MAX_TERMS = 15, 9, 200


def _terms(user: UserModel, parts: Sequence[Part], together: Any) -> list[Part]:
    if not np.iterable(together):
        raise WrongType(f"together must be a name or a list of names, not {together!r}.")
    together = user.names(together) if list(together) else []

    def is_factor(name: str) -> bool:
        node = user.graph.free.get(name)
        return name in together or bool(user.bambi) or bool(node and node.kind == "zero sum")

    terms = [term for p in parts for term in ([p] if is_factor(p.name) else p.elements())]
    if len(terms) > MAX_TERMS:
        raise Refused(
            f"That is {len(terms)} terms, and the limit is {MAX_TERMS}. Narrow var_names."
        )
    rows, size = (
        sum(map(np.size, user.graph.observations().values())),
        sum(len(t.labels) for t in terms),
    )
    if len(terms) > MAX_ONE_BY_ONE and size >= rows and not user.graph.potentials:
        raise Refused(
            f"There are {size} coefficients and only {rows} rows, so the data do not identify the "
            "full model, against which a search weighs the sub-models. Fit a model with fewer "
            "predictors than rows."
        )
    return terms


def _tested(user: UserModel, term: Part, terms: Sequence[Part], needs: np.ndarray) -> list[Part]:
    """What is 0 without a term. Those that need it, which `needs` marks, are then out as well."""
    beside = [other.name for other, needing in zip(terms, needs) if needing and other.whole]
    parts = user.meanings.of(term.name, beside).parts if user.bambi and term.whole else None
    return parts or [term]


def _selection(terms: Sequence[Part], outcome: Averaged, basis: str, every: bool) -> Selection:
    names = [term.labels[0] if len(term.labels) == 1 else term.name for term in terms]
    numbers = pd.DataFrame(
        {"log_evidence": outcome.log_evidence, "mcse": outcome.mcse, "prob": outcome.prob}
    )
    order = np.argsort(-outcome.prob, kind="stable")
    models = pd.concat([pd.DataFrame(outcome.models, columns=names), numbers], axis=1).iloc[order]
    sizes, (mean, square) = [len(term.labels) for term in terms], outcome.moments
    inclusion = pd.DataFrame(
        {
            "prob": outcome.inclusion.repeat(sizes),
            "mcse": outcome.inclusion_mcse.repeat(sizes),
            "mean": mean,
            "sd": np.sqrt(np.maximum(square - mean**2, 0)),
        },
        index=[label for term in terms for label in term.labels],
    )
    return Selection(models.reset_index(drop=True), inclusion, basis, every)


def select(
    var_names: Any = None,
    *,
    model: Any = None,
    idata: Any = None,
    coords: Mapping[str, Any] | None = None,
    together: str | Sequence[str] = (),
    model_prior: Literal["beta-binomial", "uniform"] = "beta-binomial",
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
        Each element is a term. A Bambi term and a `ZeroSumNormal` are one term each, and a Bambi
        interaction is only in a model with its main effects. By default: a Bambi model's common
        terms, or those of `summary`. A term is out in the sense in which `hypothesis` tests it.
    coords : dict
        Only these elements are candidates. The rest, such as an intercept, stay in.
    together : str or list of str
        Variables whose elements enter together, as a factor's levels do.
    model_prior : {"beta-binomial", "uniform"}
        The first gives each number of terms the same probability, which allows for multiplicity.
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
    check_choice("model_prior", model_prior, ("beta-binomial", "uniform"))
    check_executor(executor)
    [user] = user_models({"idata": (model, idata)}, settings, rng)
    hierarchy = user.bambi.terms() if user.bambi else {}
    for name in (
        hierarchy if var_names is None else hierarchy.keys() & map(str, items_of(var_names))
    ):
        user.meanings.terms.check(name)
    names = user.names(list(hierarchy) if var_names is None and hierarchy else var_names)
    terms = _terms(user, user.parts(names, coords, None), together)
    needs = np.array([[b.name in hierarchy.get(a.name, ()) for b in terms] for a in terms])
    tested = [_tested(user, term, terms, column) for term, column in zip(terms, needs.T)]
    with working(settings, "Weighing sub-models") as report:
        fit = shared(user.fit, rng)
        weigh = SubModels(fit, terms, tested, settings, rng, executor, report)
        search = Search.of(weigh, ModelSpace(needs, model_prior == "beta-binomial"), basis)
        cheap = weigh.batched >= len(terms)
        every = len(terms) <= (MAX_ENUMERATED if cheap else MAX_ONE_BY_ONE)
        parts = [part for own in tested for part in own]
        owners = np.array([i for i, own in enumerate(tested) for p in own for _ in p.labels])
        offsets = element_draws(fit.graph, parts, fit.draws) - np.hstack([p.null for p in parts])
        try:
            found = enumerated(search) if every else searched(search, offsets, owners, cheap, rng)
        except Unreliable as failure:
            labels = [label for term in terms for label in term.labels]
            blank = pd.DataFrame(np.nan, index=labels, columns=["prob", "mcse", "mean", "sd"])
            warn_unreliable(f"No reliable selection: {failure}")
            models = pd.DataFrame(columns=["prob"])
            return Selection(models, blank, search.basis(weigh.known.values()), every, str(failure))
    return _selection(terms, found, search.basis(weigh.known.values()), every)
