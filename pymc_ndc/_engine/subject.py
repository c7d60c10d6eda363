"""The user's model and its draws, whichever way they were passed."""

from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm

from .._api.settings import Settings
from .._errors import Refused, WrongType
from .._pymc import traces
from .._pymc.bambi import Bambi, is_bambi
from .._pymc.compat import as_tree
from .._pymc.potentials import prior_potentials
from .._pymc.structure import coefficients, descendants
from .._pymc.support import supported
from .._pymc.target import known_names, select_parts
from .calibration import neutral_arrays
from .question import Question, ask


class Subject:
    """The model is sampled only when its draws are first needed, so that bad input fails first."""

    def __init__(
        self,
        model: Any,
        trace: Any,
        settings: Settings,
        rng: np.random.Generator,
        argument: str = "idata",
    ) -> None:
        self.bambi = Bambi(model) if is_bambi(model) else None
        if self.bambi:
            model = self.bambi.pymc_model
        elif model is None and (model := pm.Model.get_context(error_if_none=False)) is None:
            raise WrongType("There is no model. Pass model=, or call this inside `with model:`.")
        if not hasattr(model, "free_RVs"):
            raise WrongType(f"model must be a PyMC or Bambi model, not a {type(model).__name__}.")
        self._prefix = f"{model.prefix}::" if model.prefix else ""
        self.graph = supported(model.root, settings.backend, settings.potentials)
        if not (self.graph.observed or self.graph.potentials):
            raise Refused("The model has no observed data, so there is no evidence to weigh.")
        if trace is not None:
            as_tree(trace, argument)
        self._trace, self._settings, self._argument = trace, settings, argument
        self._seed = int(rng.integers(2**31))

    def refusal(self, name: str) -> Refused | None:
        """Why a variable cannot be tested under that name."""
        return self.bambi.centring_error(name) if self.bambi else None

    def names(self, var_names: Any, strict: bool = True) -> list[str]:
        """By default, the regression-like coefficients."""
        if var_names is None:
            point = self.point()
            # Any second value will do to see which variables matter to which.
            other = {name: 1.1 * x + 0.1 for name, x in point.items()}
            found = coefficients(
                self.graph, point, other if self._trace is None else self.fit.point(-1)
            )
            var_names = [name for name in found if not self.refusal(name)]
        names = known_names(self.graph, var_names, self._prefix)
        if strict and (error := next(filter(None, map(self.refusal, names)), None)):
            raise error
        return names

    def question(
        self, var_names: Any, coords: Any, null: Any, alternative: str, rope: Any
    ) -> Question:
        parts = select_parts(self.graph, self.names(var_names), coords, null, self.point())
        return self.checked(ask(parts, alternative, rope))

    def checked(self, question: Question) -> Question:
        """Refuse now what would only be refused after sampling."""
        graph, settings = self.graph, self._settings
        if all(part.whole and part.name in graph.free for part in question.parts):
            prior_potentials(graph, descendants(graph, [part.name for part in question.parts]))
        if settings.neutral_data is not None:
            arrays = neutral_arrays(graph, settings.neutral_data)
            try:
                graph.with_data(arrays)
            except Refused as error:
                raise Refused(f"In neutral_data, {error}") from None
        return question

    def point(self) -> dict[str, np.ndarray]:
        """Any valid value of the free variables, found without sampling."""
        return self.graph.typical_point() if self._trace is None else self.fit.point()

    @cached_property
    def fit(self) -> traces.Fit:
        graph, settings, trace = self.graph, self._settings, self._trace
        if trace is None:
            trace = traces.sample(
                graph, self._seed, settings.progressbar, settings.backend, settings.sampling
            )
        return traces.read(graph, trace, self._argument, self.bambi and self.bambi.restore)
