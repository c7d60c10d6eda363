"""A model on some rows of its data, in any order and number, with their own outcomes or others.

Only the likelihood changes. The priors, and whatever was computed from the data (a mean to centre
by, a spline's basis), stay those of the whole model.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from .._errors import Refused
from .graph import ModelGraph, Point
from .node import Node
from .picking import Picker
from .subsets import TOLERANCE

OTHERWISE = "Or build the model on each data set, and call hypothesis."


def _refusal(why: str) -> Refused:
    return Refused(f"The likelihood cannot be taken row by row: {why} {OTHERWISE}")


def _length(graph: ModelGraph, point: Point) -> int:
    """The number of rows, if each has a log density of its own."""
    if names := [name for name in graph.potentials if graph.roles.get(name) != "prior"]:
        raise _refusal(
            f"the Potential {names[0]!r} has no rows. If it is part of the prior, pass "
            'potentials="prior". If not, write it as an observed pm.CustomDist.'
        )
    if not graph.observed or getattr(graph.model, "rows_are_synthetic", False):
        raise _refusal("the model holds no rows of actual data. Write it with an observed column.")
    if names := [name for name in graph.free if name.endswith("_unobserved")]:
        name = names[0].removesuffix("_unobserved")
        raise _refusal(f"{name!r} has missing values. Drop those rows.")
    priors = [*(node.logp for node in graph.free.values()), *graph.potentials.values()]
    if names := sorted(graph.parents(*priors) & graph.observed.keys()):
        raise _refusal(f"a prior reads all of {names[0]!r}. Give it a number instead.")
    lengths, data = {}, graph.observations()
    for name, node in graph.observed.items():
        if node.marginal:
            raise _refusal(f"{name!r} has a discrete latent variable. Write it as a pm.Mixture.")
        [logp] = graph.evaluate([node.logp], point)
        if not logp.ndim or logp.shape[:1] != data[name].shape[:1] or len(logp) < 2:
            raise _refusal(
                f"{name!r} has one log density for all its data, as a total, a time series or a "
                "Gaussian process has. Write it with a row for each observation."
            )
        lengths[name] = len(logp)
    if len(set(lengths.values())) > 1:
        raise _refusal(
            f"the observed variables have different numbers of rows, {lengths}. Stack them in one "
            "variable, in order of arrival, with an index for the group."
        )
    return len(logp)


@dataclass(frozen=True)
class ByRows:
    """A model whose observed variables have `length` rows, independent given its parameters.

    `columns` holds every array that has those rows, by the input of `graph` that reads it.
    `linked` names the variables that reach the rows by more than each row's own data.
    """

    graph: ModelGraph
    length: int
    columns: Mapping[Any, np.ndarray]
    index: Any
    linked: frozenset[str]

    @classmethod
    def of(cls, graph: ModelGraph, points: Sequence[Point]) -> ByRows:
        """It is checked against the whole likelihood at the `points`."""
        length = _length(graph, points[0])
        try:
            found = cls._picked(graph, points[0], length)
            agrees = found._agrees(graph, points)
        except ValueError, TypeError, IndexError, AssertionError, NotImplementedError:
            agrees = False  # Something inside a distribution is as long as the data.
        if not agrees:
            raise _refusal(
                f"the density of a row of {', '.join(map(repr, graph.observed))} reads other rows, "
                "or an array of its own. Pass all that varies by row as the distribution's "
                "parameters."
            )
        return found

    @classmethod
    def _picked(cls, graph: ModelGraph, point: Point, length: int) -> ByRows:
        picker, data = Picker(graph, point, length), graph.observations()
        values = {name: picker.stand_in(node.value) for name, node in graph.observed.items()}
        nodes = [
            Node(name, values[name], picker(node.dist), None, data=values[name].type())
            for name, node in graph.observed.items()
        ]
        columns = picker.columns | {node.data: data[node.name] for node in nodes}
        linked = frozenset(graph.parents(*picker.whole))
        columns[picker.index] = np.arange(length)
        picked = graph.with_observed(nodes)
        picked.data = picked.data | columns
        return cls(picked, length, columns, picker.index, linked)

    def _agrees(self, whole: ModelGraph, points: Sequence[Point]) -> bool:
        read = set(ancestors([node.logp for node in self.graph.observed.values()]))
        if any(node.value in read for node in whole.observed.values()):
            return False
        rng = np.random.default_rng(0)
        for point in points:
            every = whole.evaluate([node.logp for node in whole.observed.values()], point)
            for size in (1 + self.length // 3, 1 + self.length):
                some = self.on(rows := rng.integers(self.length, size=size))
                found = some.evaluate([node.logp for node in some.observed.values()], point)
                for own, expected in zip(found, (x[rows] for x in every)):
                    same = own.shape == expected.shape
                    if not (same and np.allclose(own, expected, TOLERANCE, TOLERANCE, True)):
                        return False
        return True

    def on(self, rows: np.ndarray | slice, outcomes: Point | None = None) -> ModelGraph:
        """The model of these rows. `outcomes` replace those of the observed variables, by name."""
        graph = copy(self.graph)
        graph.data = graph.data | {variable: x[rows] for variable, x in self.columns.items()}
        graph.data |= {graph.observed[name].data: y for name, y in (outcomes or {}).items()}
        return graph

    def first(self, count: int) -> ModelGraph:
        return self.on(slice(count))


def padded(graphs: Sequence[ModelGraph]) -> Sequence[ModelGraph]:
    """Graphs of one `ByRows` with the same densities, and with data of the same shapes.

    The shorter get the last rows of the longest, masked. Graphs that are alike stay as they are.
    """
    if len({tuple(map(np.shape, graph.data.values())) for graph in graphs}) == 1:
        return graphs
    nodes, mask = graphs[0].observed, pt.vector("mask", dtype="bool")
    lengths = [len(graph.data[next(iter(nodes.values())).data]) for graph in graphs]
    longest = graphs[int(np.argmax(lengths))].data
    masked = {
        name: replace(n, logp=pt.switch(pt.shape_padright(mask, n.logp.ndim - 1), n.logp, 0))
        for name, n in nodes.items()
    }
    found = list(map(copy, graphs))
    for graph, length in zip(found, lengths):
        graph.observed = masked
        short = {v: x for v, x in graph.data.items() if np.shape(x) != np.shape(longest[v])}
        filled = {v: np.concatenate([x, longest[v][length:]]) for v, x in short.items()}
        graph.data = graph.data | filled | {mask: np.arange(max(lengths)) < length}
    return found
