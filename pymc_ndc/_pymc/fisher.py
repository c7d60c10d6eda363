"""A model's terms, as the automatic unit information needs them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt

from .._numerics.information import Data, Terms
from .graph import total
from .linear import substituted
from .node import Node
from .prior import TestedPrior
from .structure import (
    FEWEST_GROUPS,
    descendants,
    group_effects,
    informing,
    observation_count,
    scales_of,
    variance_components,
)

CURE = "Pass information= to get one."


class NoCalibration(Exception):
    """No neutral-data comparison can be given. The message says why."""


def refuse_variance_component(prior: TestedPrior, other: Mapping[str, np.ndarray]) -> None:
    graph, point = prior.chart.graph, prior.chart.point
    residual = graph.parents(*(scale for n in graph.observed.values() for scale in scales_of(n)))
    if names := variance_components(graph, point, other) & set(prior.chart.carriers) - residual:
        raise NoCalibration(
            f"{min(names)!r} is a variance component, which has no unit information."
        )


def _expected_prior(node: Node) -> tuple[Any, Any, Any]:
    """A group effect's prior, read at a simulated effect that moves as the actual one does.

    Returns the term, its input for the displacement, and the graph that simulates that input.
    """
    chart, displacement = node.unconstrained, node.unconstrained.raw.type()
    moved = {chart.raw: chart.raw + displacement}
    value, log_jacobian = (substituted(g, moved) for g in (chart.backward, chart.log_jacobian))
    term = total([substituted(node.logp, {node.value: value}), log_jacobian])
    return term, displacement, substituted(chart.forward, {node.value: node.dist}) - chart.raw


def information_terms(prior: TestedPrior, other: Mapping[str, np.ndarray]) -> Terms:
    """`other` is a second draw, beside the chart's own."""
    chart, graph, point = prior.chart, prior.chart.graph, prior.chart.point
    downstream = descendants(graph, chart.carriers)
    if hidden := sorted(downstream & set(graph.potentials) - set(prior.potentials)):
        raise NoCalibration(
            f"the Potential {hidden[0]!r} has no sampling distribution to take the unit "
            f"information from. {CURE}"
        )
    effects, groups = group_effects(graph, point, other), chart.terms()
    nodes = [graph.observed[name] for name in informing(graph, chart.carriers)]
    observations = sum(observation_count(graph, node, point) for node in nodes)
    simulated = {node.value: node.value for node in nodes}
    # Each term's graph, its count, and whether it stands for data rather than a fixed prior.
    terms = [(total(t for node in nodes for t in groups.pop(node.name)), observations, True)]
    spare = sum(len(chart.kept[name]) for name in chart.carriers)
    if spare and prior.closed_form:
        terms.append((total(prior.remainder), spare, bool(effects & set(chart.carriers))))
    for name in (name for name in groups if name not in (*chart.carriers, *prior.potentials)):
        term = total(groups[name])
        if name in graph.free:
            node, count = graph.free[name], np.size(point[name])
            # The curvature of a normal prior is its expected information already.
            # A mixture's swings far below zero between its components.
            varies = name in effects or "Mixture" in node.family
            if varies and node.independent and node.family not in ("Normal", "LogNormal"):
                term, displacement, simulated[displacement] = _expected_prior(node)
            terms.append((term, count, name in effects or count >= FEWEST_GROUPS))
        elif name in graph.observed:
            terms.append((term, observation_count(graph, graph.observed[name], point), True))
        else:
            terms.append((term, 1, True))
    graphs, counts, from_data = zip(*terms)
    profiled = np.ones(chart.size, bool)
    for name in variance_components(graph, point, other, chart.carriers) - set(chart.carriers):
        profiled[chart.spans[name]] = False
    try:
        simulator = chart.program(list(simulated.values()), givens={n.value: n.dist for n in nodes})
    except NotImplementedError:
        raise NoCalibration(
            f"{[node.name for node in nodes]} cannot be simulated, so the unit information is "
            f"unknown. {CURE} Or give the distribution a random= function."
        ) from None
    weights = pt.dvector()
    inputs = {weights: np.ones(len(graphs))} | dict(zip(simulated, simulator.examples))
    program = chart.program([(pt.stack(graphs) * weights).sum()], inputs)

    def gradient(z: np.ndarray, weights: np.ndarray, data: Data) -> np.ndarray:
        value, slopes = program.with_gradient(z, weights, *data)
        return np.where(np.isfinite(value)[:, None], slopes, np.nan)

    def simulate(z: np.ndarray, rng: np.random.Generator) -> Data:
        try:
            return simulator(z, rng=rng)
        except ValueError as error:
            raise NoCalibration(f"data cannot be simulated at the null ({error}). {CURE}") from None

    arrays = np.array(counts, float), np.array(from_data), profiled[chart.tested :]
    return Terms(gradient, simulate, *arrays, program.cost)
