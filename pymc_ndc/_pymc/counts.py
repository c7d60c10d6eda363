"""How many observations an observed variable holds, however its likelihood is written."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from pytensor.graph import graph_replace
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors

from .graph import ModelGraph, Point, total
from .interpreter import elemwise_name, library_name
from .node import Node, family_of
from .normalisers import is_a_distribution

# A series has one log density, but each of its steps is an observation.
SERIES = ("RandomWalk", "AutoRegressive", "GARCH11", "EulerMaruyama")
# Relative. A count of rows that was written as exp(log(n)) is whole only up to rounding.
WHOLE_TOLERANCE = 1e-6


def _trials(dist: Any) -> Iterator[Any]:
    """The `n` of each Binomial in a distribution, even a truncated, censored or mixed one."""
    for variable in (v for v in ancestors([dist]) if v.owner):
        op, inputs = variable.owner.op, variable.owner.inputs
        if family_of(getattr(op, "base_rv_op", op)) == "Binomial":
            yield inputs[2]
        elif isinstance(op, HasInnerGraph) and family_of(op):
            outer = dict(zip(op.inner_inputs, inputs))
            for inner in _trials(op.inner_outputs[variable.index]):
                yield outer[inner] if inner in outer else graph_replace(inner, outer, strict=False)


def weights(graph: ModelGraph, node: Node, point: Point) -> np.ndarray:
    """The observations' weights w, if the log density is w times a normalised one; otherwise 1."""
    if node.weighted and is_a_distribution(graph, node, node.weighted.logp, [point]):
        return graph.evaluate([node.weighted.factor], point)[0].astype(float)
    return np.ones(())


def _exposure(graph: ModelGraph, rate: Any) -> np.ndarray:
    """The fixed factor of a rate, written as a product or as an offset inside an exponential."""
    if not graph.parents(rate):
        return graph.evaluate([rate], {})[0]
    if rate.owner and library_name(rate.owner.op) == "DimShuffle":
        return _exposure(graph, rate.owner.inputs[0])
    if elemwise_name(rate) == "Exp":
        return np.exp(_offset(graph, rate.owner.inputs[0]))
    if elemwise_name(rate) == "Mul":
        return reduce(np.multiply, (_exposure(graph, factor) for factor in rate.owner.inputs))
    return np.ones(())


def _offset(graph: ModelGraph, total: Any) -> Any:
    """The fixed part of a sum."""
    if not graph.parents(total):
        return graph.evaluate([total], {})[0]
    added = elemwise_name(total) == "Add"
    return sum(_offset(graph, term) for term in total.owner.inputs) if added else 0


def pooled_rows(graph: ModelGraph, node: Node, point: Point) -> np.ndarray | None:
    """The rows behind each Poisson total, in a model with a parameter for every total.

    So few totals cannot be the sample. A whole number that multiplies the rate counts the rows
    that were added up.
    """
    if node.family != "Poisson" or not graph.parents(node.dist):
        return None
    if sum(x.size for x in graph.observations().values()) > sum(map(np.size, point.values())):
        return None
    exposure = _exposure(graph, node.parameters[0])
    whole = np.allclose(exposure, exposure.round(), WHOLE_TOLERANCE, 0) and exposure.min() >= 1
    return exposure.round() if whole and exposure.max() > 1 else None


def observation_count(graph: ModelGraph, node: Node, point: Point) -> float:
    """Trials of a Binomial or Multinomial, rows of a multivariate variable, otherwise elements.

    Each counts as often as its weight says.
    """
    if not node.marginal:
        return _count(graph, node, graph.evaluate([node.logp], point)[0].shape, point)
    # pymc-extras puts the joint log density in the first variable's term, so all count there.
    together = graph.summed_with(node)
    if node is not together[0]:
        return 0.0
    count = 0.0
    for member in together:
        plain = replace(member.unsummed[0], value=member.value)
        shape = graph.evaluate([plain.value], point)[0].shape
        count += _count(
            graph, plain, shape[: len(shape) - getattr(plain.op, "ndim_supp", 0)], point
        )
    return count


def reached_counts(graph: ModelGraph, names: Collection[str], point: Point) -> dict[str, int]:
    """How many elements of some free variables the data depend on. A group with no rows is none."""
    kinds = "identity", "zero sum", "elementwise"
    if not (names := {name for name in names if graph.free[name].kind in kinds}):
        return {}
    terms = [*(node.logp for node in graph.observed.values()), *graph.potentials.values()]
    # With unequal weights, the slopes of a group's rows cannot cancel.
    rng, found = np.random.default_rng(0), {}
    terms = [t * rng.uniform(1, 2, x.shape) for t, x in zip(terms, graph.evaluate(terms, point))]
    # A model lists each variable after its parents, which the data may reach only through it.
    for name, node in reversed(graph.free.items()):
        logp, read = node.logp, graph.parents(node.logp)
        if name in names:
            value = np.asarray(point[name], float)
            program = graph.program([total(terms)], {node.value: value}, graph.givens(point))
            reached = program.with_gradient(value[None])[1][0] != 0
            found[name] = int(reached.sum()) or value.size
            logp = logp * reached if node.independent else logp
        terms += [logp] * bool(name in read and read & names - {name})
    return found


def _count(graph: ModelGraph, node: Node, rows: tuple[int, ...], point: Point) -> float:
    """`rows` is the shape of the log density, before any latent ties its elements together."""
    [data] = graph.evaluate([node.value], point)
    by_row = np.prod(rows) > 1 and node.family not in SERIES
    each = np.ones(rows if by_row else data.shape)
    if "Multinomial" in node.families and "DirichletMultinomial" not in node.families:
        each = data.sum(axis=-1)
    elif "BetaBinomial" not in node.families and (trials := list(_trials(node.dist))):
        [n] = graph.evaluate(trials[:1], point)
        # A mixture's last axis is its components.
        each = each * (n if n.shape == each.shape else n.mean())
    elif (pooled := pooled_rows(graph, node, point)) is not None:
        each = each * pooled
    return float((each * weights(graph, node, point)).sum())
