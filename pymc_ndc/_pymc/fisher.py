"""A model's terms, as the automatic unit information needs them."""

from collections.abc import Mapping

import numpy as np
import pytensor.tensor as pt

from .._numerics.information import Data, Terms
from .graph import total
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


class NoCalibration(Exception):
    """No neutral-data comparison can be given. The message says why."""


def refuse_variance_component(prior: TestedPrior, other: Mapping[str, np.ndarray]) -> None:
    graph, point = prior.chart.graph, prior.chart.point
    residual = graph.parents(*(scale for n in graph.observed.values() for scale in scales_of(n)))
    if names := variance_components(graph, point, other) & set(prior.chart.carriers) - residual:
        raise NoCalibration(
            f"{min(names)!r} is a variance component, which has no unit information."
        )


def information_terms(prior: TestedPrior, other: Mapping[str, np.ndarray]) -> Terms:
    """`other` is a second draw, beside the chart's own."""
    chart, graph, point = prior.chart, prior.chart.graph, prior.chart.point
    cure = "Pass information= to get one."
    downstream = descendants(graph, chart.carriers)
    if hidden := sorted(downstream & set(graph.potentials) - set(prior.potentials)):
        raise NoCalibration(
            f"the Potential {hidden[0]!r} has no sampling distribution to take the unit "
            f"information from. {cure}"
        )
    held = variance_components(graph, point, other, chart.carriers)
    effects = group_effects(graph, point, other)
    nodes = [graph.observed[name] for name in informing(graph, chart.carriers)]
    observations = sum(observation_count(graph, node, point) for node in nodes)
    groups = chart.terms()
    graphs = [total(t for node in nodes for t in groups.pop(node.name))]
    counts, from_data = [observations], [True]
    # What the carriers' prior says beyond θ's own prior is a prior on nuisance elements.
    for name in (*chart.carriers, *prior.potentials):
        del groups[name]
    spare = sum(len(range(chart.size)[chart.spans[name]]) for name in chart.carriers)
    if spare and prior.closed_form:
        graphs.append(total(prior.remainder))
        counts.append(spare)
        from_data.append(bool(effects & set(chart.carriers)))
    for name, group in groups.items():
        graphs.append(total(group))
        if name in graph.free:
            count = np.size(point[name])
            from_data.append(name in effects or count >= FEWEST_GROUPS)
        else:
            node = graph.observed.get(name)
            count = observation_count(graph, node, point) if node else 1
            from_data.append(True)
        counts.append(count)
    profiled = np.ones(chart.size, bool)
    for name in held - set(chart.carriers):
        profiled[chart.spans[name]] = False
    try:
        simulator = chart.program(
            [node.value for node in nodes], givens={node.value: node.dist for node in nodes}
        )
    except NotImplementedError:
        raise NoCalibration(
            f"{[node.name for node in nodes]} cannot be simulated, so the unit information is "
            f"unknown. Give the distribution a random= function. Or: {cure}"
        ) from None
    weights = pt.dvector()
    inputs = {weights: np.ones(len(graphs))}
    inputs |= {node.value: example for node, example in zip(nodes, simulator.examples)}
    program = chart.program([(pt.stack(graphs) * weights).sum()], inputs)

    def gradient(z: np.ndarray, weights: np.ndarray, data: Data) -> np.ndarray:
        value, slopes = program.with_gradient(z, weights, *data)
        return np.where(np.isfinite(value)[:, None], slopes, np.nan)

    def simulate(z: np.ndarray, rng: np.random.Generator) -> Data:
        try:
            return simulator(z, rng=rng)
        except ValueError as error:
            raise NoCalibration(f"data cannot be simulated at the null ({error}). {cure}") from None

    return Terms(
        gradient,
        simulate,
        np.array(counts, float),
        np.array(from_data),
        profiled[chart.tested :],
        observations,
        program.cost,
    )
