"""The terms of a likelihood that cannot be simulated, and the sample that they hold."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from .counts import observation_count
from .node import Node
from .prior import TestedPrior
from .rows import RowReader, Rows
from .space import ParameterSpace
from .structure import descendants, informing


class Sample(NamedTuple):
    """The likelihood's terms that may inform θ, by how their information is found."""

    simulated: list[Node]
    actual: dict[str, Rows]  # observed variables and Potentials that are read at their own data
    continuous: bool  # whether one of those has outcomes that are plainly not counts

    @property
    def uncounted(self) -> list[str]:
        return [name for name, rows in self.actual.items() if not rows.observations > 0]


def _can_simulate(space: ParameterSpace, node: Node) -> bool:
    try:
        space.program([node.dist])
    except NotImplementedError:
        return False
    except ValueError:
        pass  # It has a generator, whose failure is reported where that is used.
    return True


def _parameters(space: ParameterSpace, *terms: Any) -> int:
    """How many the terms read. With one for each element, those may be totals and not rows."""
    return sum(np.size(space.point.get(name, ())) for name in space.graph.parents(*terms))


def _observations(space: ParameterSpace, node: Node) -> float:
    """A user's own density may hold trials, or be a closed form in a few statistics."""
    graph, point = space.graph, space.point
    count = observation_count(graph, node, point)
    if node.family != "Custom":
        return count
    written = pm.logp(node.dist, node.value)
    if (trials := RowReader(graph, [written], point, ()).trials(written)) is not None:
        return float(trials.sum())
    return count if count > _parameters(space, node.logp) else np.nan


def _potentials(prior: TestedPrior, sharing: set[str]) -> tuple[dict[str, Rows], bool]:
    """Those of the likelihood that read θ or a parameter in `sharing`, and if one is continuous."""
    space, graph = prior.space, prior.space.graph
    bearing = descendants(graph, space.tested_vars)
    written = {
        name: graph.expression(name)
        for name, term in graph.potentials.items()
        if name in prior.likelihood_potentials
        or (graph.roles.get(name) != "prior" and graph.parents(term) & sharing)
    }
    if not written:
        return {}, False
    every = [*written.values(), *(node.logp for node in graph.observed.values())]
    reader = RowReader(graph, every, space.point, bearing)
    found = {name: reader.rows(expression) for name, expression in written.items()}
    sizes = {name: data.size for name, data in graph.observations().items()}
    repeated: set[str] = set()
    # A Potential may be more terms of rows that are counted already, as a truncation's are.
    for name, rows in found.items():
        own, positive = reader.predictors(rows.logps, rows.size), reader.values[written[name]] > 0
        for other in (k for k, size in sizes.items() if size == rows.size):
            if own & reader.predictors([graph.observed[other].logp], rows.size) or positive.all():
                repeated.add(name)
        if graph.parents(written[name]) & set(graph.observed):
            repeated.add(name)
    for (a, first), (b, second) in combinations(found.items(), 2):
        size = max(first.size, second.size)
        shared = reader.predictors(first.logps, size) & reader.predictors(second.logps, size)
        if shared and not (first.densities and second.densities):
            repeated |= {a, b}
    total = sum(rows.observations for rows in found.values()) + sum(sizes.values())
    if total <= _parameters(space, *written.values()):
        repeated |= found.keys()
    found |= {name: found[name]._replace(observations=np.nan) for name in repeated}
    return found, not all(map(reader.may_be_discrete, written.values()))


def sample_of(prior: TestedPrior) -> Sample:
    space, graph = prior.space, prior.space.graph
    in_potentials = graph.parents(*(graph.potentials[k] for k in prior.likelihood_potentials))
    names = informing(graph, space.tested_vars)
    nodes = [
        node
        for name, node in graph.observed.items()
        if name in names or graph.parents(node.logp) & in_potentials
    ]

    def is_a_sample(node: Node) -> bool:
        """Rows that a Potential may censor or truncate do not follow their own distribution."""
        parents = graph.parents(node.dist) & set(graph.free)
        return not (node.name in in_potentials or (parents and parents <= in_potentials))

    simulated = [
        node
        for node in nodes
        if is_a_sample(node) and (node.from_library or _can_simulate(space, node))
    ]
    actual = {
        node.name: Rows([node.logp], 0, _observations(space, node))
        for node in nodes
        if node not in simulated
    }
    sharing = in_potentials | graph.parents(*(graph.observed[name].logp for name in actual))
    potentials, continuous = _potentials(prior, sharing)
    continuous |= any(np.any(x % 1) for name, x in graph.observations().items() if name in actual)
    return Sample(simulated, actual | potentials, continuous)


def information_notes(prior: TestedPrior, n: float | None = None) -> list[str]:
    """For a result whose unit information is the automatic one. `n` is the user's, if any."""
    sample, space = sample_of(prior), prior.space
    if not sample.actual:
        return []
    used = f"The observed information of {list(sample.actual)} was used, not the expected."
    if n is not None or sample.uncounted:
        return [f"{used} The sample size is the n= that was passed."]
    counts = {x.name: observation_count(space.graph, x, space.point) for x in sample.simulated}
    counts |= {name: rows.observations for name, rows in sample.actual.items()}
    listed = " and ".join(f"{count:.10g} in {name!r}" for name, count in counts.items())
    return [f"{used} The observations were counted as {listed}. Or pass n=."]
