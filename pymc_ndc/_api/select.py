"""Variable selection within the user's model."""

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from .._engine.selection import MAX_ENUMERATED, Outcome, Scale, Search
from .._engine.subject import Subject
from .._engine.tester import Tester
from .._errors import Refused, WrongType
from .._numerics.density import Unreliable
from .._numerics.model_space import ModelSpace
from .._pymc.potentials import check_potential_names
from .._pymc.target import Part, select_parts
from .._report.text import BASES
from .._result import UnreliableWarning
from .parallel import check_executor, map_items
from .settings import (
    AskedBasis,
    Potentials,
    Seed,
    Settings,
    check_choice,
    generator,
    working,
)

MAX_TERMS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """Posterior probabilities of sub-models and of their terms.

    Attributes
    ----------
    models : DataFrame
        Best first: whether each term is in, the `log_evidence` against the full model, its `mcse`,
        and `prob`. After a search it has the sub-models that were visited, and `prob` sums to an
        estimate of their share.
    inclusion : DataFrame
        For each element: its `prob` of being in the model, the `mcse` of that, and the
        model-averaged posterior `mean` and `sd`.
    basis : {"ndc", "bayes_factor", "mixed", "unit_information"}
        As in `Result`. It is "mixed" where the sub-models differ.
    enumerated : bool
    failure : str or None
        Why the numbers are NaN, if they are. `reliable` is true without one.
    """

    models: pd.DataFrame
    inclusion: pd.DataFrame
    basis: str
    enumerated: bool
    failure: str | None = None

    @property
    def reliable(self) -> bool:
        return self.failure is None

    def _heading(self) -> str:
        if self.failure:
            return f"No reliable selection: {self.failure}"
        scope = "all" if self.enumerated else "searched"
        return f"{len(self.models)} sub-models ({scope}), by the {BASES[self.basis]}."

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.inclusion.round(3)}"

    def _repr_html_(self) -> str:
        table = self.inclusion.round(3).to_html(classes="tex2jax_ignore mathjax_ignore")
        return f"<p>{self._heading()}</p>{table}"


def _together(subject: Subject, names: Any) -> list[str]:
    if not np.iterable(names):
        raise WrongType(f"together must be a name or a list of names, not {names!r}.")
    return subject.names(names) if list(names) else []


def _terms(subject: Subject, parts: Sequence[Part], together: Sequence[str]) -> list[Part]:
    def is_factor(name: str) -> bool:
        node = subject.graph.free.get(name)
        return name in together or bool(subject.bambi) or bool(node and node.kind == "zero sum")

    terms = [
        term for part in parts for term in ([part] if is_factor(part.name) else part.elements())
    ]
    if len(terms) > MAX_TERMS:
        raise Refused(
            f"That is {len(terms)} terms, and the limit is {MAX_TERMS}. Narrow var_names."
        )
    return terms


def _selection(terms: Sequence[Part], outcome: Outcome, basis: str, enumerated: bool) -> Selection:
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
    return Selection(models.reset_index(drop=True), inclusion, basis, enumerated)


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

    Up to 9 terms, every sub-model is weighed. With more, they are searched.

    Parameters
    ----------
    var_names : str or list of str
        Each element is a term. A Bambi term and a `ZeroSumNormal` are one term each, and a Bambi
        interaction is only in a model with its main effects. By default: a Bambi model's common
        terms, or those of `summary`.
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
    check_choice("model_prior", model_prior, ("beta-binomial", "uniform"))
    check_executor(executor)
    settings, rng = (
        Settings(
            mcse=mcse,
            max_time=max_time,
            progressbar=progressbar,
            potentials=potentials,
            backend=backend,
            basis=basis,
            sampling=sample_kwargs,
        ),
        generator(random_seed),
    )
    subject = Subject(model, idata, settings, rng)
    check_potential_names(potentials, [subject.graph])
    hierarchy = subject.bambi.terms() if subject.bambi else {}
    names = subject.names(list(hierarchy) if var_names is None and hierarchy else var_names)
    parts = select_parts(subject.graph, names, coords, None, subject.point())
    terms = _terms(subject, parts, _together(subject, together))
    needs = np.array([[b.name in hierarchy.get(a.name, ()) for b in terms] for a in terms])
    space, enumerated = (
        ModelSpace(needs, model_prior == "beta-binomial"),
        len(terms) <= MAX_ENUMERATED,
    )
    tester = Tester(subject.graph, subject.fit, settings)
    with working(settings, "Weighing sub-models") as report:
        run = partial(map_items, rng=rng, executor=executor, report=report)
        search = Search(Scale(tester.shared(rng), terms), space, run, rng)
        try:
            outcome = search.enumerated() if enumerated else search.searched()
        except Unreliable as failure:
            labels = [label for term in terms for label in term.labels]
            blank = pd.DataFrame(np.nan, index=labels, columns=["prob", "mcse", "mean", "sd"])
            selection = Selection(
                pd.DataFrame(columns=["prob"]), blank, search.basis, enumerated, str(failure)
            )
            warnings.warn(selection._heading(), UnreliableWarning, stacklevel=2)
            return selection
    return _selection(terms, outcome, search.basis, enumerated)
