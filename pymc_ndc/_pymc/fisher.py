"""A model's terms, as the automatic unit information needs them."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from .._errors import PASS_INFORMATION as CURE
from .._errors import NoCalibration
from .._numerics.density import Batched
from .._numerics.information.curvature import Data, Terms, Unsimulated, Variable
from .coordinates import ELEMENTWISE, TINY_SPREAD
from .counts import observation_count, reached_counts, weights
from .effects import Effects
from .graph import ModelGraph, Point, total
from .interpreter import Program
from .node import Node, substituted
from .prior import TestedPrior
from .structure import MIN_GROUPS, descendants, group_effects, matters, variance_components
from .unsimulated import Sample, sample_of


def _expected_prior(node: Node) -> tuple[Any, Any, Any]:
    """A group effect's prior, read at a simulated effect that moves as the actual one does.

    Returns the term, its input for the displacement, and the graph that simulates that input.
    """
    space, displacement = node.unconstrained, node.unconstrained.raw.type()
    moved = {space.raw: space.raw + displacement}
    value, log_jacobian = (substituted(g, moved) for g in (space.backward, space.log_jacobian))
    term = total([substituted(node.logp, {node.value: value}), log_jacobian])
    return term, displacement, substituted(space.forward, {node.value: node.dist}) - space.raw


class Roles(NamedTuple):
    """What stands for data in a model, and what is fitted to them beside θ."""

    effects: set[str]
    data: list[Any]  # the likelihood's terms, and the priors of group effects
    profiled: np.ndarray  # which coordinates of φ are not variance components
    scaled: Effects  # by any spreads that are tested at zero


def roles_in(prior: TestedPrior, other: Point) -> Roles:
    """`other` is a second draw, beside the space's own."""
    space, graph, point = prior.space, prior.space.graph, prior.space.point
    effects, terms = group_effects(graph, point, other), space.terms()
    profiled = np.ones(space.size, bool)
    # A scale that a curved θ reads is tied to the pivots, and so has information in common with θ.
    tested = space.tested_vars if space.linear else space.involved
    for name in variance_components(graph, point, other, tested) - set(tested):
        profiled[space.spans[name]] = False
    many = {name for name in graph.free if np.size(point[name]) >= MIN_GROUPS}
    latent = effects | many | descendants(graph, space.tested_vars) & set(graph.free)
    latent -= set(space.tested_vars)
    names = [*graph.observed, *prior.likelihood_potentials, *sorted(latent)]
    data, scaled = [t for name in names for t in terms[name]], Effects(prior)
    profiled = profiled[space.tested :] & ~scaled.idle
    if scaled.found:
        # The rest of a tested variable is other spreads, or correlations.
        held = {node.name for node in prior.nodes if node.kind in ELEMENTWISE}
        # The other parts of a variance remain variance components.
        means = [node.parameters[0] for node, _ in scaled.summed]
        for name in graph.parents(*(variance for _, variance in scaled.summed)) & set(graph.free):
            held |= set() if matters(graph, means, name, point, other) else {name}
        for span in map(space.spans.__getitem__, held):
            profiled[span.start - space.tested : span.stop - space.tested] = False
    return Roles(effects, data, profiled, scaled)


def group_counts(graph: ModelGraph, roles: Roles, point: Point) -> dict[str, int]:
    """The sample size of each variable that stands for data: its groups that have any rows."""
    many = {name for name in graph.free if np.size(point[name]) >= MIN_GROUPS}
    return reached_counts(graph, roles.effects | many, point)


def _past_zero(gradient: Callable, spreads: np.ndarray) -> Callable:
    """A gradient that goes on in a straight line below a spread of zero, for central differences.

    The model's own may be undefined there, or be that of the spread's absolute value.
    """

    def continued(z: np.ndarray, shares: np.ndarray, data: Data | None) -> np.ndarray:
        edge, below = z.copy(), (z[:, spreads] < 0).any(axis=1)
        edge[:, spreads] = np.maximum(z[:, spreads], TINY_SPREAD)
        slopes = gradient(edge, shares, data)
        if below.any():
            some = data and [y[below] for y in data]
            mirrored = gradient((2 * edge - z)[below], shares[below], some)
            slopes[below] = 2 * slopes[below] - mirrored
        return slopes

    return continued


def _unsimulated(prior: TestedPrior, roles: Roles, sample: Sample, n: float) -> Unsimulated | None:
    if not sample.actual:
        return None
    space, graph = prior.space, prior.space.graph

    def by_row(logp: Any) -> Batched:
        program = space.program([logp.ravel()])
        return lambda z: program(z)[0]

    read, place = graph.parents(*map(graph.terms().get, sample.actual)), np.arange(space.size)
    variables = []
    for name in (name for name in graph.free if name in read):
        mask = np.isin(place, place[space.spans[name]])[space.tested :] & roles.profiled
        variables += [Variable(mask, graph.free[name].kind == "elementwise")] if mask.any() else []
    uncounted = (
        f"the observations in {sample.uncounted[0]!r} cannot be counted. Pass n=, "
        "the sample size, to get one from the observed information."
        if sample.uncounted
        else None
    )
    return Unsimulated(
        len(sample.actual),
        [by_row(logp) for rows in sample.actual.values() for logp in rows.logps],
        variables,
        sample.continuous,
        n < space.tested + roles.profiled.sum() and not roles.effects,
        uncounted,
    )


def information_terms(
    prior: TestedPrior, roles: Roles, example: np.ndarray, marginal: Any = None
) -> Terms:
    """`example` is a point of M0's posterior.

    If only some of θ is tested, its `marginal` log prior is taken out, by the last term.
    """
    space, graph, point = prior.space, prior.space.graph, prior.space.point
    effects, groups, sample = roles.effects, space.terms(), sample_of(prior)
    nodes, scaled = sample.simulated, roles.scaled
    if scaled.obstacle:
        raise NoCalibration(scaled.obstacle)
    if scaled.found:
        if sample.actual:
            raise NoCalibration(
                f"{list(sample.actual)} cannot be simulated, which a spread needs. {CURE}"
            )
        groups |= {node.name: [scaled.logp(node)] for node in nodes}
    simulated = {node.value: node.value for node in nodes}
    # Each term's graph, its count, and whether it stands for data rather than a fixed prior.
    terms = [(total(groups.pop(n.name)), observation_count(graph, n, point), True) for n in nodes]
    drawn_terms, names = list(range(len(terms))), [*(n.name for n in nodes), *sample.actual]
    for name, rows in sample.actual.items():
        terms.append((total(groups.pop(name)), rows.observations, True))
    spare = sum(len(space.kept[name]) for name in space.tested_vars)
    # An LKJ variable's other coordinates are independent of its standard deviations.
    of_effects = bool(effects & set(space.tested_vars))
    if marginal is not None:
        names += space.tested_vars
        terms += [(total(groups[k]), np.size(point[k]), of_effects) for k in space.tested_vars]
    elif spare and prior.closed_form and prior.nodes[0].kind != "correlations":
        names.append("")
        terms.append((total(prior.remainder), spare, of_effects))
    seen = group_counts(graph, roles, point)
    for name in (name for name in groups if name not in (*space.tested_vars, *prior.potentials)):
        term = total(groups[name])
        names.append(name)
        if name in graph.free:
            node, count = graph.free[name], np.size(point[name])
            # The curvature of a normal prior is its expected information already.
            # A mixture's swings far below zero between its components.
            varies = name in effects or "Mixture" in node.family
            if varies and node.independent and node.family not in ("Normal", "LogNormal"):
                term, displacement, simulated[displacement] = _expected_prior(node)
                drawn_terms.append(len(terms))
            terms.append((term, seen.get(name, count), name in effects or count >= MIN_GROUPS))
        elif name in graph.observed:
            terms.append((term, observation_count(graph, graph.observed[name], point), True))
        else:
            terms.append((term, 1, True))
    if marginal is not None:
        names.append("")
        terms.append((-marginal, 0, of_effects))
    graphs, counts, from_data = zip(*terms)
    drawn = np.isin(np.arange(len(terms)), drawn_terms)
    try:
        simulator = space.program(
            list(simulated.values()), {space.z: example}, {n.value: n.dist for n in nodes}
        )
    except NotImplementedError:
        raise NoCalibration(
            f"{[node.name for node in nodes]} cannot be simulated, so the unit information is "
            f"unknown. {CURE} Or give the distribution a random= function."
        ) from None
    except ValueError as error:
        raise NoCalibration(f"data cannot be simulated ({error}). {CURE}") from None
    data = graph.observations()
    for name, one in zip((node.name for node in nodes), simulator.examples):
        if one.shape != data[name].shape:
            raise NoCalibration(
                f"the model simulates {name!r} with shape {one.shape}, but its data have shape "
                f"{data[name].shape}. Give it the shape of its data. Or: {CURE}"
            )
    shares = pt.dvector()
    inputs = {space.z: example, shares: np.ones(len(graphs))} | dict(
        zip(simulated, simulator.examples)
    )
    inputs |= {scaled.shifts: np.zeros(scaled.extra)} if scaled.extra else {}
    program = space.program([(pt.stack(graphs) * shares).sum()], inputs, scaled.givens)

    @cache
    def without_data() -> Program:
        """The terms that read nothing simulated, which are usually far cheaper."""
        own = {key: x for key, x in inputs.items() if key not in simulated}
        fixed = [graphs[k] * shares[k] for k in np.flatnonzero(~drawn)]
        return space.program([total(fixed)], own, scaled.givens)

    def gradient(z: np.ndarray, shares: np.ndarray, data: Data | None) -> np.ndarray:
        shifts = [z[:, space.size :]] if scaled.extra else []
        used = without_data() if data is None else program
        value, slopes = used.with_gradient(z[:, : space.size], shares, *(data or ()), *shifts)
        slopes = np.where(np.isfinite(value)[:, None], slopes, np.nan)
        return np.pad(slopes, [(0, 0), (0, scaled.extra)]) if scaled.extra else slopes

    def simulate(z: np.ndarray, rng: np.random.Generator) -> Data:
        try:
            return simulator(z[:, : space.size], rng=rng)
        except ValueError as error:
            raise NoCalibration(f"data cannot be simulated at the null ({error}). {CURE}") from None

    custom = [weights(graph, node, point).ravel() for node in nodes if "Custom" in node.families]
    every = np.concatenate([*custom, np.ones(len(nodes) - len(custom))])
    return Terms(
        _past_zero(gradient, scaled.spreads) if scaled.found else gradient,
        simulate,
        np.ones(len(counts)) if sample.uncounted else np.array(counts, float),
        np.array(from_data),
        np.pad(roles.profiled, (0, scaled.extra)),
        program.cost + simulator.cost // 10,
        drawn,
        len(nodes),
        (every[every > 0].min(), every.max()) if custom else None,
        _unsimulated(prior, roles, sample, sum(counts[: len(nodes) + len(sample.actual)])),
        scaled.redrawn if scaled.found else None,
        names,
    )
