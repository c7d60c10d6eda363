"""The user's model and its draws, whichever way they were passed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import pymc as pm

from .._errors import Refused, WrongType
from .._inputs import as_tree
from .._pymc import traces
from .._pymc.bambi import Bambi, is_bambi
from .._pymc.defaults import default_elements
from .._pymc.formula_terms import FormulaTerms
from .._pymc.graph import ModelGraph, summed_refusal
from .._pymc.meanings import Meanings
from .._pymc.potentials import check_potential_names, prior_potentials
from .._pymc.quantities import Quantities
from .._pymc.structure import coefficients, descendants
from .._pymc.support import supported
from .._pymc.target import Part, known_names, select_parts
from .question import Asked
from .request import Choices, Reader, Request
from .settings import Settings

# A second point shows which variables matter to which. It is near, so as to stay within bounds.
NUDGE = 1e-3


def neutral_arrays(graph: ModelGraph, neutral_data: Any) -> dict[str, Any]:
    """Neutral data by name. An array alone stands for the one observed variable."""
    valid = [*graph.observed, *(v.name for v in graph.model.data_vars)]
    if not hasattr(neutral_data, "keys") or hasattr(neutral_data, "dtype"):
        if len(graph.observed) != 1:
            raise Refused(f"neutral_data must map names to values. Choose from {valid}.")
        neutral_data = {valid[0]: neutral_data}
    if unknown := [name for name in dict(neutral_data) if name not in valid]:
        raise Refused(f"neutral_data names {unknown}. Choose from {valid}.")
    return dict(neutral_data)


def _refuse_summed(graph: ModelGraph, var_names: Any, prefix: str) -> None:
    for variable in var_names if isinstance(var_names, list | tuple) else [var_names]:
        name = str(getattr(variable, "name", variable))
        if found := graph.summed & {name, prefix + name}:
            raise summed_refusal(min(found))


@dataclass(frozen=True)
class UserModel:
    """A model that is sampled only when its draws are first needed, so that bad input fails first.

    `argument` is what messages call the trace, and `prefix` is the name of a nested `pm.Model`.
    """

    graph: ModelGraph
    formula: FormulaTerms | None
    prefix: str
    trace: Any
    argument: str
    settings: Settings
    seed: int

    @cached_property
    def fit(self) -> traces.Fit:
        settings, trace = self.settings, self.trace
        if not self.graph.free:
            return traces.Fit(self.graph)
        if trace is None:
            options = settings.progressbar, settings.backend, settings.sample_kwargs
            trace = traces.sample(self.graph, self.seed, *options)
        return traces.read(self.graph, trace, self.argument, self.formula and self.formula.restore)

    def point(self) -> dict[str, np.ndarray]:
        """Any valid value of the free variables, found without sampling."""
        return self.graph.typical_point() if self.trace is None else self.fit.point()

    def refusal(self, name: str) -> Refused | None:
        """Why a variable cannot be tested under that name."""
        return self.formula.centring_error(name) if self.formula else None

    def two_points(self) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        point = self.point()
        other = {name: x + NUDGE * np.where(x, x, 1) for name, x in point.items()}
        return point, other if self.trace is None else self.fit.point(-1)

    @cached_property
    def meanings(self) -> Meanings:
        return Meanings(self.graph, self.formula, self.two_points)

    def default_elements(self) -> dict[str, np.ndarray]:
        return default_elements(self.graph, self.formula, *self.two_points())

    def names(self, var_names: Any) -> list[str]:
        """Of whole variables. By default, the regression-like coefficients."""
        if var_names is None and self.formula:
            var_names = self.formula.coefficients()
        if var_names is None:
            # At a typical point group effects are zero, and their scales would not show.
            found = coefficients(self.graph, *self.two_points()[::-1])
            var_names = [name for name in found if not self.refusal(name)]
        _refuse_summed(self.graph, var_names, self.prefix)
        names = known_names(self.graph, var_names, self.prefix)
        if error := next(filter(None, map(self.refusal, names)), None):
            raise error
        return names

    def parts(self, names: list[str], coords: Any, null: Any) -> list[Part]:
        return select_parts(self.graph, dict.fromkeys(names), coords, null, self.point())

    def reader(self, choices: Choices | None = None) -> Reader:
        reported = self.formula.reported(self.graph) if self.formula else {}
        names = Quantities(self.graph, cache(self.point), self.prefix, reported)
        return Reader(names, self.meanings, choices or Choices())

    def request(self, var_names: Any, choices: Choices) -> Request:
        default = var_names is None
        self.check(
            request := self.reader(choices).request(self.names(None) if default else var_names)
        )
        return request

    def check(self, request: Request) -> None:
        """Refuse now what would otherwise be refused only after sampling."""
        graph, parts = self.graph, request.parts if isinstance(request, Asked) else []
        if parts and all(part.whole and part.name in graph.free for part in parts):
            prior_potentials(graph, descendants(graph, [part.name for part in parts]))
        if self.settings.neutral_data is not None:
            arrays = neutral_arrays(graph, self.settings.neutral_data)
            try:
                graph.with_data(arrays)
            except Refused as error:
                raise Refused(f"In neutral_data, {error}") from None


def _user_model(argument: str, model: Any, trace: Any, settings: Settings, seed: int) -> UserModel:
    bambi = Bambi(model) if is_bambi(model) else None
    if bambi:
        model = bambi.pymc_model
    elif model is None and (model := pm.Model.get_context(error_if_none=False)) is None:
        raise WrongType("There is no model. Pass model=, or call this inside `with model:`.")
    if not hasattr(model, "free_RVs"):
        raise WrongType(f"model must be a PyMC or Bambi model, not a {type(model).__name__}.")
    graph = supported(model.root, settings.backend, settings.potentials)
    if not (graph.observed or graph.potentials):
        raise Refused("The model has no observed data, so there is no evidence to weigh.")
    if trace is not None:
        as_tree(trace, argument)
    prefix = f"{model.prefix}::" if model.prefix else ""
    terms = bambi or getattr(model, "formula_terms", None)
    return UserModel(graph, terms, prefix, trace, argument, settings, seed)


def user_models(
    given: Mapping[str, tuple[Any, Any]], settings: Settings, rng: np.random.Generator
) -> list[UserModel]:
    """Each (model, trace) pair, by what messages should call its trace."""
    found = [_user_model(k, *pair, settings, int(rng.integers(2**31))) for k, pair in given.items()]
    check_potential_names(settings.potentials, [user.graph for user in found])
    return found
