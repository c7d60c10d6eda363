"""A PyMC model as a `Family` of tests, whose settings are further coordinates of its points."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from .._errors import NoCalibration
from .._method.batch import Family
from .._method.families import MAX_COORDINATES
from .._numerics.density import FEW, MIN_POINTS, spread_out, thinned
from .adapter import PyMCModel
from .by_rows import padded
from .counts import observation_count
from .fisher import group_counts, information_terms, roles_in
from .graph import ModelGraph, total
from .interpreter import External, Step
from .normalisers import is_normalised
from .space import ParameterSpace
from .target import Part, declared

# The priors of which any linear function has a known density.
ELLIPTICAL = {"Normal", "ZeroSumNormal", "MvNormal"}


def kind_of_batch(graph: ModelGraph, part: Part) -> frozenset[str]:
    """Parts that share a kind can be θ together, with a known prior for any of their elements."""
    whole = part.name in graph.free
    names = {part.name} if whole else graph.parents(part.values(graph)) & set(graph.free)
    nodes = [graph.free[name] for name in names]
    for node in nodes:
        unbounded = node.kind in ("identity", "zero sum") and not node.non_centred
        if not (unbounded and (is_normalised(node) or node.flat)) or declared(graph, node.name):
            return frozenset()
    normal = (whole or part.kind == "flat") and all(node.family in ELLIPTICAL for node in nodes)
    return frozenset(["normal"] * normal + ["independent"] * (whole and nodes[0].independent))


def can_batch(graph: ModelGraph) -> bool:
    """A Potential, or a flat hyperprior, can give each null a refusal or a constant of its own."""
    hyper = graph.parents(*(node.dist for node in graph.free.values()))
    hyper -= graph.parents(*(node.dist for node in graph.observed.values()))
    size = sum(int(np.prod(shape)) for shape in graph.shapes.values())
    flat = any(node.flat and name in hyper for name, node in graph.free.items())
    return size <= MAX_COORDINATES and not (graph.potentials or flat)


def _widened(space: ParameterSpace, graph: ModelGraph, settings: np.ndarray) -> ParameterSpace:
    """With an example of the settings."""
    wide = space.on(graph)
    wide.example, wide.size = np.r_[space.example, settings], space.size + len(settings)
    return wide


def _family(
    model: PyMCModel,
    wide: ParameterSpace,
    z: np.ndarray,
    height: Any,
    counts: Callable[[Sequence[str], np.ndarray, np.ndarray], np.ndarray],
    subsets: bool,
) -> Family | None:
    """`z` are chains of (θ, φ). `counts` is given the terms' names, their counts, and settings."""
    space, tested = model.space, model.tested
    roles, linear = roles_in(tested, model.other), space.linear
    scale = model.prior.declared
    plain = linear and linear.constant and tested.closed_form and (subsets or not scale)
    if not plain or model.truncated or space.support.bounded or roles.scaled.found:
        return None
    assert linear
    roles = roles._replace(profiled=np.pad(roles.profiled, (0, wide.size - space.size)))
    try:
        terms = information_terms(tested.on(wide), roles, wide.example, height if subsets else None)
    except NoCalibration:
        terms = None
    if terms and (terms.unsimulated or model.no_unit_information()):
        terms = None
    flat = np.concatenate(
        [np.full(s, space.graph.free[k].flat).ravel() for k, s in linear.shapes.items()]
    )
    points, mixing = (
        thinned(z, FEW),
        subsets and tested.ellipse and not tested.ellipse.tails.gaussian,
    )
    return Family(
        model.null,
        space.size,
        wide.joint(),
        wide.density([height]),
        bool(tested.parents or tested.entangled or mixing),
        (linear.example != 0) @ flat,
        model.prior.spread(spread_out(points, MIN_POINTS)[:, space.tested :], points),
        terms,
        lambda settings: counts(terms.names, terms.counts, settings) if terms else settings,
        model.prior_draws(),
        log_taus=scale.log_taus if scale else None,
    )


def _marginal(model: PyMCModel, marked: Any) -> Any:
    """The log prior density of the marked elements of θ, if that is known.

    With a mixing variable it is given the other elements' residuals, as in `mixing`.
    """
    if heights := model.tested.log_heights():
        return pt.switch(marked, heights[0], 0).sum()
    if not model.tested.ellipse:
        return None
    offset, scale, tails = model.tested.ellipse
    root = pt.linalg.cholesky(pt.switch(marked[:, None] & marked, scale, np.eye(len(model.null))))
    distance = (pt.linalg.solve_triangular(root, offset * marked, lower=True) ** 2).sum()
    terms, size = [tails.logp(distance, marked.sum())], len(model.null)
    if not tails.gaussian:
        whole = offset @ pt.linalg.inv(scale) @ offset
        terms = [tails.logp(whole, size), -tails.logp(whole - distance, size - marked.sum())]
    return total([*terms, -pt.log(pt.diag(root))])


def of_subsets(model: PyMCModel, z: np.ndarray, values: Sequence[Any] = ()) -> Family | None:
    """The settings mark the elements of θ that are tested. The means of `values` and of their
    squares are wanted."""
    space, linear = model.space, model.space.linear
    marked = space.z[space.size : space.size + space.tested] > 0
    if not linear or (height := _marginal(model, marked)) is None:
        return None
    reads = np.array([linear.example[:, linear.span(k)].any(axis=1) for k in linear.shapes]).T
    sizes = np.array([np.prod(shape) for shape in linear.shapes.values()])

    def counts(names: Sequence[str], own: np.ndarray, dropped: np.ndarray) -> np.ndarray:
        """As in one test, what is left of the variables that it reads has one prior."""
        touched, found = dropped @ reads > 0, np.tile(own, (len(dropped), 1))
        spare, columns = (
            touched @ sizes - dropped.sum(axis=1),
            list(map(names.index, linear.shapes)),
        )
        found[:, columns], found[:, -1] = np.where(touched, spare[:, None], own[columns]), spare
        return found

    wide = _widened(space, space.graph, np.ones(space.tested))
    family = _family(model, wide, z, height, counts, True)
    if not (family and values):
        return family
    joined = pt.concatenate(values)
    program = wide.program([pt.concatenate([joined, joined**2])])
    return replace(family, values=lambda z: program(z)[0])


def _differing(graphs: Sequence[ModelGraph]) -> list[Any]:
    first = graphs[0].data.items()
    return [v for v, x in first if not all(np.array_equal(x, graph.data[v]) for graph in graphs)]


def reads_as_data(model: PyMCModel, others: Sequence[ModelGraph]) -> bool:
    """Whether only the likelihood reads what these change, so that the priors and θ do not."""
    variables = _differing([model.space.graph, *others])
    space = model.space
    graphs = [t for name, terms in space.terms().items() if name in space.graph.free for t in terms]
    return not set(variables) & set(ancestors([*graphs, *space.givens.values(), space.quantity]))


def of_data_sets(model: PyMCModel, z: np.ndarray, graphs: Sequence[ModelGraph]) -> Family | None:
    """The setting is the number of a graph. Their data have the same shapes, or are `padded`."""
    space, alike = model.space, padded(graphs)
    wide = _widened(space, alike[0], np.zeros(1))

    def picked(variable: Any) -> Any:
        stack = np.array([graph.data[variable] for graph in alike])
        stack = stack.astype(float) if stack.dtype.kind == "f" else stack
        step = Step(lambda number: stack[number.astype(int)])
        return External(step, variable.type)(space.z[space.size])

    wide.givens = space.givens | {variable: picked(variable) for variable in _differing(alike)}
    points = np.c_[thinned(z, 2), [0, len(graphs) - 1]]
    # With data that vary by row, the interpreter uses other rules than it was audited with.
    if not wide.audit(points, np.c_[np.diff(points[:, :-1], axis=0) * [[1e-3], [-1e-3]], [0, 0]]):
        return None
    known: dict[int, dict[str, float]] = {}
    roles = roles_in(model.tested, model.other)

    def counts(names: Sequence[str], own: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        for i in set(numbers.ravel().tolist()) - known.keys():
            nodes = graphs[i].observed.items()
            known[i] = {k: observation_count(graphs[i], node, space.point) for k, node in nodes}
            known[i] |= group_counts(graphs[i], roles, space.point)
        return np.array([list(map(known[i].get, names, own)) for i in numbers.ravel()])

    return _family(model, wide, z, total(model.tested.own), counts, False)
