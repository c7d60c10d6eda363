"""The likelihood apart from the priors: its rows, and how many observations they hold."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import pytensor.tensor as pt

from .._errors import NotApplicable
from .._method.model import Likelihood
from .counts import observation_count
from .graph import ModelGraph, Point
from .space import ParameterSpace
from .structure import group_effects
from .subsets import subset_of


def without_likelihood(graph: ModelGraph, terms: Sequence[Any]) -> list[Any]:
    observed = {node.logp for node in graph.observed.values()}
    return [term for term in terms if term not in observed]


def likelihood_of(space: ParameterSpace, other: Point) -> Likelihood:
    """`other` is a second draw, beside the space's own."""
    graph, nodes = space.graph, space.graph.observed.values()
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
    logps = [node.logp for node in nodes]
    program = space.program([pt.concatenate([logp.ravel() for logp in logps])])
    rows, n = program.examples[0].size, sum(observation_count(graph, x, space.point) for x in nodes)
    # A log-linear model of a table, with a parameter for each cell, counts the table's entries.
    if all(node.family == "Poisson" for node in nodes) and rows <= space.size:
        n = float(sum(x.sum() for x in graph.observations().values()))
    synthetic = getattr(graph.model, "rows_are_synthetic", False)
    shortcut = cache(partial(subset_of, space, logps, program))
    return Likelihood(space.density(logps), lambda z: program(z)[0], rows, n, synthetic, shortcut)
