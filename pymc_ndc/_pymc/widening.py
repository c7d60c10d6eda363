"""What it means to widen each of a model's priors.

A prior is stretched about its location, or about zero if it has none. A log-normal one is stretched
on the log scale, and a truncated normal keeps its bounds.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor as pt

from .._method.sensitivity import Widened, Widening
from .._numerics.information.curvature import Terms
from .adapter import PyMCModel
from .graph import ModelGraph
from .node import Node
from .normalisers import ancestry, is_normalised

# The families that have a width, and the position of the location among their parameters.
CENTRES: dict[str, int | None] = {
    **dict.fromkeys(["Normal", "Cauchy", "Laplace", "Logistic", "Gumbel", "SkewNormal"], 0),
    **dict.fromkeys(["MvNormal", "UnitInformation", "LogNormal", "TruncatedNormal"], 0),
    **dict.fromkeys(["StudentT", "MvStudentT"], 1),
    "HalfNormal": 0,
    **dict.fromkeys(["HalfStudentT", "HalfCauchy", "Exponential", "Gamma", "InvGamma"]),
    **dict.fromkeys(["WeibullBeta", "ZeroSumNormal"]),
}
# On the scale on which they are sampled, their curvature is in proportion to 1 / width².
NORMAL = {"Normal", "MvNormal", "ZeroSumNormal", "HalfNormal", "LogNormal"}


def _centre(node: Node) -> Any:
    position = CENTRES[node.family]
    return pt.zeros(()) if position is None else node.parameters[position]


def _has_width(graph: ModelGraph, node: Node) -> bool:
    # The score leaves out a truncation's constant, which cancels only if it is one.
    varying = node.family == "TruncatedNormal" and graph.parents(node.dist)
    # Effects whose spread is tested at zero have only the density of their standard coordinates.
    return node.family in CENTRES and not varying and node.name in graph.parents(node.logp)


def _scorer(graph: ModelGraph, node: Node, point: Mapping[str, np.ndarray]) -> Any:
    """From the variables' draws to ∂ log π / ∂ log w, up to a constant that every posterior has."""
    names = [node.name, *sorted(graph.parents(node.logp) & set(graph.free) - {node.name})]
    inputs = {graph.free[name].value: point[name] for name in names}
    # Other variables may still lend their shapes.
    others = graph.givens({name: point[name] for name in graph.free if name not in names})
    program = graph.program([node.logp.sum(), _centre(node)], inputs, others)
    fixed = not graph.parents(_centre(node)) if names[1:] else True

    def score(draws: Mapping[str, np.ndarray]) -> np.ndarray:
        x, columns = draws[node.name], [draws[name] for name in names]
        slope = program.with_gradient(*columns)[1]
        centre = np.asarray(program.examples[1])[None] if fixed else program(*columns)[1]
        centre = centre.reshape(len(centre), *[1] * (x.ndim - centre.ndim), *centre.shape[1:])
        if node.family == "LogNormal":
            x, slope = np.log(x), x * slope + 1
        return -(1 + np.where(x == centre, 0, (x - centre) * slope)).reshape(len(x), -1).sum(axis=1)

    return score


def _theta_at_centre(model: PyMCModel, node: Node) -> np.ndarray | None:
    """The point about which θ's prior is stretched, if that is all that happens to it."""
    space, graph = model.space, model.space.graph
    alone = space.linear and space.involved == [node.name]
    if not alone or node.family in ("LogNormal", "TruncatedNormal") or graph.parents(_centre(node)):
        return None
    centre = np.broadcast_to(
        graph.evaluate([_centre(node)], space.point)[0], graph.shapes[node.name]
    )
    return graph.evaluate([space.quantity], {**space.point, node.name: centre.astype(float)})[0]


def widening(model: PyMCModel, terms: Terms | None = None, rough: bool = False) -> Widening:
    """For every free variable, in order. `terms` are those of the automatic unit information.

    A `rough` one has only the scores of the variables that are not tested.
    """
    space, prior, graph = model.space, model.tested, model.space.graph
    null_graph = model.declared_null.graph if model.declared_null else graph
    tested = [node.name for node in prior.nodes]
    above = {*ancestry(graph, [*tested, *prior.potentials]), *prior.parents}

    def has_width(name: str) -> bool:
        pair = {graph: graph.free[name]}
        pair |= {null_graph: null_graph.free[name]} if name in null_graph.free else {}
        # Between two declared priors, a constant that was measured or left out need not cancel.
        lacking = (
            node.family == "TruncatedNormal" or (model.log_offset.value and not is_normalised(node))
            for node in pair.values()
        )
        cancels = len(pair) == 1 or not any(lacking)
        return cancels and all(map(_has_width, pair, pair.values()))

    known = [name for name in graph.free if not (rough and name in tested) and has_width(name)]
    scorer = cache(lambda own, name: _scorer(own, own.free[name], space.point))
    decoder = cache(lambda: space.program([node.value for node in graph.free.values()]))

    def scores(z: np.ndarray, own: ModelGraph = graph) -> np.ndarray:
        found = np.full((len(z), len(graph.free)), np.nan)
        draws = dict(zip(graph.free, decoder()(z))) if known else {}
        for i, name in enumerate(graph.free):
            if name in known:
                found[:, i] = scorer(own if name in own.free else graph, name)(draws)
        return found

    def widened(node: Node) -> Widened:
        name, is_tested = node.name, node.name in tested
        if rough or name not in known:
            return Widened()
        # What is left of the tested variables' priors is one term, with no name.
        keys = [name] + [""] * bool(is_tested and len(space.kept[name]))
        own_term = not is_tested or sum(bool(len(space.kept[k])) for k in tested) < 2
        normal = node.family in NORMAL and own_term
        whole = prior.separate and node.independent and node.family != "TruncatedNormal"
        return Widened(
            is_tested,
            name in above,
            is_tested and whole and not len(space.kept[name]),
            _theta_at_centre(model, node) if is_tested else None,
            [i for i, key in enumerate(terms.names if terms else ()) if key in keys],
            normal,
            model.is_averaged_over(name),
        )

    variables = list(map(widened, graph.free.values()))
    return Widening(variables, scores, lambda z: scores(z, null_graph), bool(prior.parents))
