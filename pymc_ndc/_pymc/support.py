"""Refuse a model that has no density to weigh, before any work is done on it."""

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from .._errors import Refused
from .discrete import check_marginal_priors, summed_out
from .graph import ModelGraph
from .node import Node

# Families that put probability on single values.
WITH_ATOMS = {"Censored", "DiracDelta", "Hurdle"}
# A derived prior is searched for a repeated value in this many draws. An atom of 2% repeats in them
# 96 times in 100; a much lighter one is missed.
ATOM_DRAWS = 256
# Only so many elements are searched, to bound the time. Those of one variable are usually alike.
ATOM_ELEMENTS = 100


def _refuse_random(model: pm.Model) -> None:
    """Refuse likelihoods that are themselves random."""
    for rv in model.observed_RVs:
        nodes = (v.owner for v in ancestors([rv, model.rvs_to_values[rv]]) if v.owner)
        # Both words have nine letters, and begin the names of several classes.
        if found := {type(n.op).__name__[:9] for n in nodes} & {"Minibatch", "Simulator"}:
            raise Refused(
                f"{rv.name!r} uses {found.pop()}, which makes its likelihood random. Build the "
                "model on the full data, with an exact likelihood."
            )


def _has_atom(graph: ModelGraph, node: Node) -> bool:
    """Whether a prior gives positive probability to a single value."""
    if node.families & WITH_ATOMS:
        return True
    if node.from_library or not node.easy_to_draw:
        return False
    draws = graph.prior_draws(graph.typical_point(), ATOM_DRAWS)[node.name].reshape(ATOM_DRAWS, -1)
    # A prior that could not be drawn has the same value in every row, which shows nothing.
    return any(1 < len(np.unique(column)) < len(column) for column in draws.T[:ATOM_ELEMENTS])


def supported(model: pm.Model, backend: str | None, potentials: object) -> ModelGraph:
    """The model's graph, with discrete latents summed out, if every other has a density."""
    _refuse_random(model)
    graph = summed_out(model, backend, potentials)
    check_marginal_priors(graph)
    for name, node in graph.free.items():
        if not (node.flat or node.transform or name in graph.parents(node.logp)):
            raise Refused(
                f"The log density of {name!r} ({type(node.op).__name__}) is a placeholder: it does "
                "not depend on the value. Use a term that has a density, such as a spline or a "
                "Gaussian process, or pm.Flat for a flat prior."
            )
        if _has_atom(graph, node):
            raise Refused(
                f"The prior of {name!r} puts probability on a single value, which no sampler of a "
                "density can reach. Use pm.Truncated for a bound, or a Deterministic that clips a "
                "continuous variable."
            )
    return graph
