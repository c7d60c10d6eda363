"""The user's model and its draws, whichever way they were passed."""

from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm

from .._errors import Refused, WrongType
from .._pymc import traces
from .._pymc.bambi import Bambi, is_bambi
from .._pymc.graph import ModelGraph
from .._pymc.structure import coefficients
from .._pymc.target import known_names
from .settings import Settings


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
        self.graph = ModelGraph(model.root, settings.backend)
        if not (self.graph.observed or self.graph.potentials):
            raise Refused("The model has no observed data, so there is no evidence to weigh.")
        self._trace, self._settings, self._argument = trace, settings, argument
        self._seed = int(rng.integers(2**31))

    def refusal(self, name: str) -> Refused | None:
        """Why a variable cannot be tested under that name."""
        return self.bambi.centring_error(name) if self.bambi else None

    def names(self, var_names: Any, strict: bool = True) -> list[str]:
        """By default, the regression-like coefficients."""
        if var_names is None:
            found = coefficients(self.graph, self.fit.point(0), self.fit.point(-1))
            var_names = [name for name in found if not self.refusal(name)]
        names = known_names(self.graph, var_names, self._prefix)
        if strict and (error := next(filter(None, map(self.refusal, names)), None)):
            raise error
        return names

    def point(self) -> dict[str, np.ndarray]:
        """Any valid value of the free variables, found without sampling."""
        return self.graph.typical_point() if self._trace is None else self.fit.point()

    @cached_property
    def fit(self) -> traces.Fit:
        graph, settings, trace = self.graph, self._settings, self._trace
        if trace is None:
            trace = traces.sample(
                graph.model, self._seed, settings.progressbar, settings.backend, settings.sampling
            )
        return traces.read(graph, trace, self._argument, self.bambi and self.bambi.restore)
