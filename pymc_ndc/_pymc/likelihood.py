"""The likelihood apart from the priors: its rows, and how many observations they hold."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt

from .._numerics.density import Density
from .counts import observation_count
from .graph import ModelGraph
from .space import ParameterSpace
from .structure import group_effects


class NotApplicable(Exception):
    """A criterion does not apply to the model. The message says why."""


def without_likelihood(graph: ModelGraph, terms: Sequence[Any]) -> list[Any]:
    observed = {node.logp for node in graph.observed.values()}
    return [term for term in terms if term not in observed]


class Likelihood:
    """For the criteria that count parameters and observations. `z` are rows of draws."""

    def __init__(self, space: ParameterSpace, z: np.ndarray) -> None:
        self.space, graph = space, space.graph
        other = {name: x[0] for name, x in space.decode(z[-1:]).items()}
        if names := {name for name in graph.potentials if graph.roles.get(name) != "prior"}:
            raise NotApplicable(
                f"the Potential {min(names)!r} has no observations to count. If it is part of the "
                'prior, pass potentials="prior".'
            )
        missing = {name for name in graph.free if name.endswith("_unobserved")}
        if names := (group_effects(graph, space.point, other) | missing) - set(space.tested_vars):
            raise NotApplicable(
                f"with the latent effects {min(names)!r}, the number of parameters is not defined."
            )
        self.nodes = list(graph.observed.values())
        self.observations = sum(observation_count(graph, node, space.point) for node in self.nodes)
        self.pointwise = space.program([pt.concatenate([node.logp.ravel() for node in self.nodes])])
        self.rows = self.pointwise.examples[0].size

    @cached_property
    def density(self) -> Density:
        return self.space.density([node.logp for node in self.nodes])

    @property
    def sample_size(self) -> float:
        """For BIC. A log-linear model of a table, with a parameter a cell, counts its entries."""
        if all(node.family == "Poisson" for node in self.nodes) and self.rows <= self.space.size:
            return float(sum(x.sum() for x in self.space.graph.observations().values()))
        return self.observations
