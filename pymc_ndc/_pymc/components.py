"""Group, smooth and Gaussian-process terms, and the spreads at whose zero they are absent."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from .coordinates import coordinate_bounds, from_coordinates, is_lkj, to_coordinates
from .graph import ModelGraph, Point
from .interpreter import library_name, operations
from .node import LOCATION_SCALE, Node
from .normalisers import ancestry
from .target import Part, axes_of, element_labels

# A term is this many times as large at so many times its spread, or the root of that if its
# variance is the variable. A length scale, at whose zero a term may vanish too, does neither.
FACTOR, POWERS = 4.0, (1.0, 0.5)
# The jitter under a Cholesky factor leaves less than this share of a term whose spread was 1.
JITTER = 0.05
# Without jitter, what is left of a term is rounding.
ROUNDING = 1e-9
# Variables whose spreads are tried together, as for a sum of kernels.
MAX_TOGETHER = 3


class Spreads(NamedTuple):
    """Some `positions` among a variable's flat `coordinates`, all with a lower bound of zero."""

    node: Node
    coordinates: np.ndarray
    positions: np.ndarray


def _candidates(graph: ModelGraph, names: Sequence[str], point: Point) -> Iterator[Spreads]:
    for node in map(graph.free.__getitem__, names):
        if node.kind == "elementwise" or is_lkj(node):
            ends = coordinate_bounds(graph, node, point)
            if ends is not None and (ends[0] == 0).any():
                [own] = graph.evaluate([to_coordinates(graph, node)], point)
                yield Spreads(node, own.astype(float), np.flatnonzero(ends[0] == 0))


def _from_standard(node: Node, standard: np.ndarray) -> Any | None:
    """Effects from their standard draws, so that they follow their spread even if centred."""
    if node.family in ("MvNormal", "MvStudentT"):
        location, covariance = node.parameters[-2:]
        # A root by elements exists at zero, and is in proportion to the spread as any other is.
        return location + pt.sqrt(pt.diagonal(covariance, axis1=-2, axis2=-1)) * standard
    if node.scale is None:
        return None
    position = LOCATION_SCALE[node.family]
    return (node.parameters[position - 1] if position else 0) + node.scale * standard


class _Term:
    """A variable or a Deterministic as a function of spreads, at fixed standard draws."""

    def __init__(self, graph: ModelGraph, name: str, point: Point) -> None:
        self.graph, self.point, self.expression = graph, point, graph.expression(name)
        self.names = ancestry(graph, sorted(graph.parents(self.expression) & set(graph.free)))
        rng, self.effects = np.random.default_rng(0), {}
        for node in (graph.free[k] for k in self.names if np.size(point[k]) > 1):
            standard = rng.normal(size=np.shape(point[node.name]))
            if (value := _from_standard(node, standard)) is not None:
                self.effects[node.value] = value
        ops = operations([self.expression, *self.effects.values()])
        self.jittered = any(library_name(getattr(op, "core_op", op)) == "Cholesky" for op in ops)
        self.jittered |= any("Mv" in graph.free[k].family for k in self.names)

    def at(self, *changes: tuple[Spreads, float]) -> np.ndarray:
        """Less its mean, with each of some spreads at a multiple of its value, or of 1 if less."""
        givens: dict[Any, Any] = self.graph.givens(self.point) | self.effects
        for (node, coordinates, positions), factor in changes:
            moved = coordinates.copy()
            moved.flat[positions] = factor * np.maximum(moved.flat[positions], 1)
            givens[node.value] = from_coordinates(self.graph, node, pt.as_tensor(moved))
        values = np.asarray(self.graph.program([self.expression], {}, givens).examples[0], float)
        return values.ravel() - values.mean()

    def used(self, spreads: Spreads) -> Spreads:
        """Without the elements that the term does not read."""
        if len(spreads.positions) == 1:
            return spreads
        base, each = self.at(), (spreads._replace(positions=p) for p in spreads.positions[:, None])
        changes = np.array([np.abs(self.at((one, FACTOR)) - base).max() for one in each])
        return spreads._replace(positions=spreads.positions[changes > ROUNDING * np.ptp(base)])

    def scales_with(self, group: Sequence[Spreads], power: float, others: list[Spreads]) -> bool:
        gone, unit, large = (self.at(*((s, c) for s in group)) for c in (0, 1, FACTOR))
        size, left, error = np.linalg.norm([unit, gone, large / FACTOR**power - unit], axis=1)
        # Jitter also turns a factor's later columns, so they are not in proportion to anything.
        scales = left <= JITTER * size if self.jittered else left + error <= ROUNDING * size
        if not (size > 0 and scales):
            return False
        # What is left may be jitter, but not another kernel whose amplitude happens to be small.
        rest = self.at(*((s, 0) for s in group), *((s, FACTOR) for s in others))
        return bool(np.linalg.norm(rest - gone) <= ROUNDING * size)


def _as_part(graph: ModelGraph, spreads: Spreads) -> Part:
    node, coordinates, positions = spreads
    name, shape, null = node.name, coordinates.shape, np.zeros(len(positions))
    if is_lkj(node):
        name, shape = f"{name}_stds", (int(np.sqrt(2 * coordinates.size)),)
    if name not in graph.model.named_vars:
        labels = [f"{name}[{i}]" for i in positions]
        return Part("", positions, labels, null, False, to_coordinates(graph, node), "flat")
    labels = element_labels(name, axes_of(graph, name, shape).values(), positions)
    return Part(name, positions, labels, null, len(positions) == np.prod(shape))


@np.errstate(all="ignore")
def spread_of(graph: ModelGraph, name: str, point: Point, other: Point) -> list[Part] | None:
    """The spreads at whose zero a variable or a Deterministic is one common value, if any.

    It must be made of effects that are in proportion to those spreads. `point` and `other` are
    valid values of the free variables.
    """
    # A typical point has zeros, which would hide whatever they multiply.
    point = {key: np.where(x, x, other[key]) for key, x in point.items()}
    term = _Term(graph, name, point)
    if not term.effects:
        return None
    used = (term.used(spreads) for spreads in _candidates(graph, term.names, point))
    # One global scale is enough, and the local ones beside it then keep their priors.
    found = sorted((s for s in used if len(s.positions)), key=lambda s: len(s.positions))
    for count in range(1, MAX_TOGETHER + 1):
        for power in POWERS:
            for group in combinations(found, count):
                others = [s for s in found if not any(s is mine for mine in group)]
                if term.scales_with(group, power, others):
                    return [_as_part(graph, spreads) for spreads in group]
    return None
