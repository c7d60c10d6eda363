"""Whether a Potential is prior or likelihood.

A prior is normalised and a likelihood is not, so the role changes the evidence. The same graph can
be either: -rate * 3 is an exponential prior, or a row censored at 3.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from pytensor.compile import SharedVariable
from pytensor.graph.traversal import ancestors

from .._errors import Refused
from .graph import ModelGraph


def check_potential_names(potentials: Any, graphs: Iterable[ModelGraph]) -> None:
    """Refuse a `potentials=` that names something other than a Potential of these models."""
    valid = list(dict.fromkeys(name for graph in graphs for name in graph.potentials))
    if isinstance(potentials, Mapping) and (unknown := [k for k in potentials if k not in valid]):
        raise Refused(f"potentials names {unknown}, but the Potentials are {valid}.")


def _reads_observations(graph: ModelGraph, term: Any) -> bool:
    """Whether a term reads an observed variable, or the pm.Data that holds its values."""
    data = [node.data for node in graph.observed.values()]
    held = {v for v in ancestors(data) if isinstance(v, SharedVariable)}
    return bool(graph.parents(term) & set(graph.observed) or held & set(ancestors([term])))


def prior_potentials(graph: ModelGraph, terms: Collection[str]) -> list[str]:
    """The Potentials that are prior, among the `terms` that bear on an answer."""
    names = [name for name in graph.potentials if name in terms]
    # If no other term can bring in data, a lone Potential must be the likelihood.
    alone = len(names) == 1 and not any(name in terms for name in graph.observed)
    undecided = [
        name
        for name in names
        if not (name in graph.roles or alone or _reads_observations(graph, graph.potentials[name]))
    ]
    if undecided:
        choices = ", ".join(f'{name!r}: "prior" or "likelihood"' for name in undecided)
        raise Refused(
            f"The answer depends on each Potential's role. Pass potentials={{{choices}}}."
        )
    return [name for name in names if graph.roles.get(name) == "prior"]
