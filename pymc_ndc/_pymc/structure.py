"""The roles that a model's variables play: data that inform θ, group effects, their scales."""

from collections.abc import Collection
from typing import Any

import numpy as np

from .distribution import UnitInformationRV
from .graph import ModelGraph, Point
from .node import Node

# Symmetric families, whose scales have no expected cross-information with their locations, and the
# position of the location among their parameters (-1 if there is none).
LOCATION = {
    **dict.fromkeys(["Normal", "LogNormal", "Laplace", "Cauchy", "Logistic", "MvNormal"], 0),
    **dict.fromkeys(["MatrixNormal", "KroneckerNormal", "CAR"], 0),
    **dict.fromkeys(["StudentT", "MvStudentT"], 1),
    **dict.fromkeys(["ZeroSumNormal", "ICAR", "RandomWalk"], -1),
}
# A variable this long with a fixed prior is taken for group effects of known spread. The graph
# cannot tell those from coefficients, which usually come in shorter vectors.
MIN_GROUPS = 10
# A smaller relative change is rounding. It is tight, since a variable's true effect may be slight.
CHANGE_TOLERANCE = 1e-11


def location_and_scales(node: Node) -> tuple[list[Any], list[Any]]:
    """A distribution's parameters, split. In a family not listed, all count as locations."""
    parameters = node.parameters
    position = 0 if isinstance(node.op, UnitInformationRV) else LOCATION.get(node.family)
    if position is None:
        return [p for p in parameters if hasattr(p, "dtype")], []
    if position < 0:
        return [], parameters
    return [parameters[position]], parameters[:position] + parameters[position + 1 :]


def scales_of(node: Node) -> list[Any]:
    return location_and_scales(node)[1]


def is_standard(graph: ModelGraph, name: str, point: Point, min_size: int = 2) -> bool:
    """Whether a variable is the zero-mean, unit-scale vector of a non-centred effect."""
    node = graph.free[name]
    if node.family not in LOCATION or np.size(point[name]) < min_size or graph.parents(node.dist):
        return False
    if node.family == "RandomWalk":
        return True
    location, scales = location_and_scales(node)
    scales = scales[:1] if node.family == "ZeroSumNormal" else scales[-1:]
    values = graph.evaluate([*scales, *location], point)
    return bool(values[0].max() == 1 and not np.any(values[1:]))


def matters(graph: ModelGraph, outputs: list[Any], name: str, point: Point, other: Point) -> bool:
    """Whether the outputs change when one variable alone takes its value in `other`."""
    outputs = [output for output in outputs if name in graph.parents(output)]
    # Zero is tried too, since both draws may lie where a link function is flat.
    values = [other[name], *([0 * other[name]] if graph.free[name].kind == "identity" else [])]
    before, *after = (graph.evaluate(outputs, {**point, name: x}) for x in (point[name], *values))
    pairs = (pair for changed in after for pair in zip(before, changed))
    return not all(np.allclose(a, b, CHANGE_TOLERANCE, 0, equal_nan=True) for a, b in pairs)


def variance_components(
    graph: ModelGraph, point: Point, other: Point, tested: Collection[str] = ()
) -> set[str]:
    """Variables that only scale: residuals, or group effects in either parameterisation.

    A scale that depends on a `tested` variable counts as a location.
    """
    locations, scaling = list(graph.potentials.values()), set()
    for node in (graph.free | graph.observed).values():
        location, scales = location_and_scales(node)
        locations += location + [scale for scale in scales if graph.parents(scale) & set(tested)]
        scaling |= graph.parents(*scales)
    standard = {name for name in graph.free if is_standard(graph, name, point)}
    # With the standard vectors at zero, a variable that only scales them moves no location.
    still = {name: 0 * x if name in standard else x for name, x in point.items()}
    locating = graph.parents(*locations)
    return {
        name
        for name in (scaling | locating) & set(graph.free) - standard
        if name not in locating or (standard and not matters(graph, locations, name, still, other))
    }


def group_effects(graph: ModelGraph, point: Point, other: Point) -> set[str]:
    """Vectors whose prior has random parents, and standard vectors that a scale multiplies."""
    scales = variance_components(graph, point, other)
    means = [slot for node in graph.observed.values() for slot in location_and_scales(node)[0]]
    residual = graph.parents(*(x for node in graph.observed.values() for x in scales_of(node)))
    means += graph.potentials.values()
    standard = {name for name in graph.free if is_standard(graph, name, point)}

    def scaled(name: str) -> bool:
        """Whether a scale moves the means when this is the only standard vector not at zero."""
        alone = {key: 0 * x if key in standard - {name} else x for key, x in point.items()}
        return any(matters(graph, means, scale, alone, other) for scale in scales)

    random = set(graph.free) - residual
    return {
        name
        for name, node in graph.free.items()
        if np.size(point[name]) > 1 and not isinstance(node.op, UnitInformationRV)
        if graph.parents(node.dist) & random or (name in standard and scaled(name))
    }


def coefficients(graph: ModelGraph, point: Point, other: Point) -> list[str]:
    """Unbounded variables that are not scales, group effects or missing data."""
    excluded = variance_components(graph, point, other) | group_effects(graph, point, other)
    return [
        name
        for name, node in graph.free.items()
        if node.kind in ("identity", "zero sum") and node.family != "RandomWalk"
        if name not in excluded and not name.endswith("_unobserved")
    ]


def descendants(graph: ModelGraph, names: Collection[str]) -> set[str]:
    """The variables and Potentials downstream of `names`, with `names` themselves."""
    parents = {name: graph.parents(term) for name, term in graph.terms().items()}
    parents |= {name: graph.parents(node.dist) for name, node in graph.free.items()}
    found = set(names)
    while new := {name for name in parents.keys() - found if parents[name] & found}:
        found |= new
    return found


def informing(graph: ModelGraph, tested_vars: Collection[str]) -> list[str]:
    """Observed variables that may inform θ: they depend on it, or share a parameter with one."""
    downstream = descendants(graph, tested_vars)
    parents = {name: graph.parents(n.dist) & set(graph.free) for name, n in graph.observed.items()}
    shared = set().union(*(parents[name] for name in parents if name in downstream))
    return [name for name in graph.observed if name in downstream or parents[name] & shared]


def spreads_of_effects(graph: ModelGraph, point: Point, other: Point) -> set[str]:
    """The variance components that are not the residuals'."""
    residual = graph.parents(*(x for node in graph.observed.values() for x in scales_of(node)))
    return variance_components(graph, point, other) - residual
