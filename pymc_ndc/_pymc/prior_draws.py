"""Draws of the prior of a few variables, for what has no closed form."""

from collections.abc import Collection, Sequence
from copy import copy
from typing import Any

import numpy as np

from .graph import ModelGraph, Point
from .normalisers import ancestry, is_normalised

# Half a million draws give a probability of a half to 0.0014 in its log. Large variables and costly
# quantities get fewer, within these many array elements, but never less than the last number.
MAX_DRAWS, MAX_ELEMENTS, MAX_WORK, MIN_DRAWS = 2**19, 2**23, 200_000_000, 4096
Drawn = dict[str, np.ndarray]


def draws_of_prior(
    graph: ModelGraph, names: Collection[str], point: Point, count: int
) -> dict[str, np.ndarray]:
    """Of some variables and their ancestors only."""
    part = copy(graph)
    needed = ancestry(graph, names)
    part.free = {name: graph.free[name] for name in needed}
    # A shape may be read from any variable.
    part.data = graph.data | graph.givens({k: x for k, x in point.items() if k not in needed})
    return part.prior_draws({name: point[name] for name in needed}, count)


def draws_to_count(
    graph: ModelGraph, names: Collection[str], point: Point, most: int = MAX_DRAWS
) -> Drawn | None:
    """None unless they are sure to follow the prior."""
    needed = ancestry(graph, names)
    weighting = [
        term for name, term in graph.potentials.items() if graph.roles.get(name) == "prior"
    ]
    sound = all(graph.free[k].easy_to_draw and is_normalised(graph.free[k]) for k in needed)
    if not sound or set(ancestry(graph, graph.parents(*weighting) & set(graph.free))) & set(needed):
        return None
    count = min(most, MAX_ELEMENTS // sum(np.size(point[name]) for name in needed))
    drawn = draws_of_prior(graph, needed, point, max(count, MIN_DRAWS))
    # A variable that could not be drawn has one value.
    return drawn if all(np.ptp(x[:MIN_DRAWS], axis=0).any() for x in drawn.values()) else None


def on_prior_draws(
    graph: ModelGraph, outputs: Sequence[Any], drawn: Drawn, point: Point
) -> list[np.ndarray]:
    """Graphs at as many of the draws as can be afforded."""
    inputs = {graph.free[name].value: point[name] for name in drawn}
    program = graph.program(outputs, inputs, graph.givens(point))
    return program(*(x[: max(MAX_WORK // program.cost, MIN_DRAWS)] for x in drawn.values()))
