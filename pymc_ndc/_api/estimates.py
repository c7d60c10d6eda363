"""The posterior mean and interval of what was tested, in the model with no hypothesis imposed."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pytensor.tensor as pt

from .._method.outcome import Outcome
from .._method.sampling import Status
from .._method.unconstrained import searched_draws, weighed_draws
from .._numerics.density import Unreliable, rows
from .._pymc.adapt import parameter_space
from .._pymc.adapter import model_of
from .._pymc.graph import ModelGraph
from .._pymc.prepare import prepare
from .._pymc.relations import Bound
from .._pymc.target import Part, axes_of, element_labels, testable
from .._pymc.traces import Fit
from .._report.numbers import INTERVAL, Estimates
from .request import Request, Statements

# Graphs of vectors, by the labels of their elements.
Quantities = Sequence[tuple[Sequence[str], Any]]


def summarised(draws: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The mean and the two ends for each column of (draw, quantity): (quantity, 3)."""
    tails = np.array([1 - INTERVAL, 1 + INTERVAL]) / 2
    weighted: Any = {} if weights is None else {"weights": weights, "method": "inverted_cdf"}
    with np.errstate(all="ignore"):
        mean = np.average(draws, axis=0, weights=weights)
        lower, upper = np.quantile(draws, tails, axis=0, **weighted)
        deviation = np.sqrt(np.average((draws - mean) ** 2, axis=0, weights=weights))
    # The interval is four deviations of a normal, and nearly so of a t with 3 degrees of freedom.
    # Where it is less than one, as for a ratio with a pole, a few draws decide the mean.
    return np.c_[
        np.where((deviation > upper - lower) & (upper > lower), np.nan, mean), lower, upper
    ]


def labelled(labels: Sequence[str], estimates: np.ndarray) -> Estimates:
    """From what `summarised` gives."""
    return tuple((label, a, b, c) for label, (a, b, c) in zip(labels, estimates.tolist()))


def _of_parts(graph: ModelGraph, parts: Sequence[Part]) -> Quantities:
    return [(part.labels, part.values(graph)) for part in parts]


def _label(fit: Fit, bound: Bound) -> str:
    """A text about a whole variable numbers its elements, which may have labels."""
    found, graph = re.fullmatch(r"\((.+)\)\[\d+\]", bound.text), fit.graph
    if not (found and found[1] in testable(graph)):
        return bound.text
    values, own = graph.evaluate([graph.expression(found[1]), bound.quantity], fit.point())
    axes = axes_of(graph, found[1], values.shape).values()
    same = values.size == own.size
    return element_labels(found[1], axes, [bound.element])[0] if same else bound.text


def quantities_of(fit: Fit, request: Request) -> Quantities:
    if not isinstance(request, Statements):
        return _of_parts(fit.graph, request.parts)
    vectors: dict[Any, list[Bound]] = {}
    first = {bound.key: bound for bound in reversed(request.bounds())}
    for key in dict.fromkeys(bound.key for bound in request.bounds()):
        vectors.setdefault(first[key].quantity, []).append(first[key])
    return [
        (
            [_label(fit, b) for b in bounds],
            pt.as_tensor(vector)[np.array([b.element for b in bounds])],
        )
        for vector, bounds in vectors.items()
    ]


def on_trace(fit: Fit, parts: Mapping[int, Part]) -> dict[int, np.ndarray]:
    """Of single elements, as `summarised` gives them, from a fit that is known to be complete."""
    graphs = [part.values(fit.graph) for part in parts.values()]
    columns = fit.graph.on_draws(graphs, fit.draws) if parts else []
    return {i: summarised(column) for i, column in zip(parts, columns)}


def _values(
    fit: Fit | None, outcomes: Sequence[Outcome], graphs: list[Any], rng: np.random.Generator
) -> list[np.ndarray]:
    """The graphs at draws that miss no mode. A test's own come first, since it searched last."""
    for outcome in outcomes:
        if (z := weighed_draws(outcome)) is not None:
            regular = outcome.evidence and outcome.evidence.modes == 1
            if not (fit and fit.status == Status.COMPLETE and regular):
                return model_of(outcome).space.program(graphs)(z)
            break
    if fit is None:
        space, draws = model_of(outcomes[0]).space, outcomes[0].draws
        values = space.decode(rows(draws.points))
        fit = Fit(space.graph, None, values, len(draws.points), draws.status, draws.checks)
    if fit.status == Status.COMPLETE:
        return fit.graph.on_draws(graphs, fit.draws)
    space, draws = parameter_space(prepare(fit), audit=False)
    return space.program(graphs)(searched_draws(space.joint(), draws, space.prior_draws, rng))


def estimated(
    outcomes: Sequence[Outcome],
    rng: np.random.Generator,
    asked: tuple[Fit, Request] | None = None,
) -> Estimates:
    """NaN where a test, or the search, has failed. Unless more was `asked`, it is of the one θ."""
    model = model_of(outcomes[0])
    quantities = quantities_of(*asked) if asked else _of_parts(model.space.graph, model.parts)
    labels = [label for own, _ in quantities for label in own]
    found = np.full((len(labels), 3), np.nan)
    if not any(outcome.failure for outcome in outcomes):
        with suppress(Unreliable):
            graphs = [graph for _, graph in quantities]
            values = _values(asked and asked[0], outcomes, graphs, rng.spawn(1)[0])
            found = summarised(np.hstack(values))
    return labelled(labels, found)
