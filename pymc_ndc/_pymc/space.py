"""Flat coordinates for a model: the tested parameter θ as it is, then the rest without bounds."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt

from .._errors import Refused
from .._numerics.box import Box
from .._numerics.density import Density
from .._numerics.tails import Limits, continued
from .graph import ModelGraph, total
from .interpreter import Program, audit
from .linear import Draws, Linear, from_coordinates, substituted, to_coordinates
from .node import Node

MAX_LEADING = 12
# Enough to land in a spike that has a twentieth of a prior, without much memory on a large model.
PRIOR_DRAWS, PRIOR_ELEMENTS = 128, 300_000


def _placed(size: int, positions: np.ndarray, values: Any, into: Any = None) -> Any:
    return pt.set_subtensor((pt.zeros(size) if into is None else into)[positions], values)


def as_density(program: Program, leading: int) -> Density:
    """A program's first output as a log density: zero wherever the model is undefined."""

    def log(z: np.ndarray) -> np.ndarray:
        value = program(z)[0]
        return np.where(np.isfinite(value), value, -np.inf)

    def with_gradient(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, gradient = program.with_gradient(z)
        if (outside := ~np.isfinite(value)).any():
            value[outside] = -np.inf
            gradient[outside] = np.nan_to_num(gradient[outside], posinf=0, neginf=0)
        return value, gradient

    return Density(log, with_gradient, leading, program.cost)


class ParameterSpace:
    """`givens` writes every free variable in terms of the point `z`."""

    def __init__(self, graph: ModelGraph, draws: Draws, linear: Linear | None = None) -> None:
        self.graph, self.linear, self.z = graph, linear, pt.dvector("z")
        self.tested_vars = list(linear.shapes) if linear else []
        self.tested = len(linear.null) if linear else 0
        self.theta = self.z[: self.tested]
        self.point = {name: column[0] for name, column in draws.items()}
        self.givens: dict[Any, Any] = {}
        self.log_jacobians: dict[str, Any] = {}
        self.truncations: dict[str, Any] = {}
        self.spans: dict[str, slice] = {}
        self.truncated = False
        self._encoders = [linear.theta] if linear else []
        forwards = {name: self._forward(node) for name, node in graph.free.items()}
        raws = dict(zip(forwards, graph.evaluate(list(forwards.values()), self.point)))
        # Each variable's coordinates that are not pivots, and so are part of φ.
        self.kept = {name: np.arange(raw.size) for name, raw in raws.items()}
        for name in self.tested_vars:
            assert linear
            self.kept[name] = np.delete(self.kept[name], linear.local(linear.pivots, name))
        self.leading = start = self.tested
        unpivoted = {}
        for name in sorted(graph.free, key=self._rank):
            kept, node = self.kept[name], graph.free[name]
            span = self.spans[name] = slice(start, start := start + len(kept))
            if self.leading == span.start and span.stop <= self.tested + MAX_LEADING:
                self.leading = span.stop
            self._encoders.append(forwards[name].ravel()[kept])
            if name in self.tested_vars:
                unpivoted[name] = self._tested_var(node, raws[name], self.z[span])
            else:
                space = node.unconstrained
                self.givens[space.raw] = self.z[span].reshape(raws[name].shape)
                self.givens[node.value] = space.backward
                if node.transform is not None or node.non_centred:
                    self.log_jacobians[name] = space.log_jacobian
        self.size, self.leading = start, max(self.leading, min(start, 1))
        self.log_slope: Any = None
        if linear:
            self._solve_for_pivots(linear, unpivoted)
        self.limits = Limits(np.full(self.size, -np.inf), np.full(self.size, np.inf))
        for name, node in graph.free.items():
            if node.kind == "elementwise" and len(self.kept[name]):
                for mine, own in zip(self.limits, graph.limits(name, self.point)):
                    mine[self.spans[name]] = own[self.kept[name]]
        self.example = np.concatenate(graph.evaluate(self._encoders, self.point))
        self._joint: Program | None = None

    def _rank(self, name: str) -> tuple[bool, int]:
        """Scales and other small bounded variables come first, then the rest by size."""
        size = len(self.kept[name])
        return size > 6 or self.graph.free[name].transform is None, size

    def _forward(self, node: Node) -> Any:
        linear = node.name in self.tested_vars and node.kind != "elementwise"
        return to_coordinates(node) if linear else node.unconstrained.forward

    def _tested_var(self, node: Node, raw: np.ndarray, own: Any) -> Any:
        """A carrier's coordinates, flat, with zeros for the pivots."""
        kept = self.kept[node.name]
        flat = _placed(raw.size, kept, own)
        if node.kind not in ("identity", "zero sum"):
            self.truncations[node.name] = pt.switch(
                pt.isnan(node.unconstrained.forward).any(), -np.inf, 0
            )
        if node.kind != "elementwise":
            return flat
        space = node.unconstrained
        self.givens[space.raw] = flat.reshape(raw.shape)
        if not len(kept):
            return flat
        self.log_jacobians[node.name] = pt.broadcast_to(space.log_jacobian, raw.shape).ravel()[kept]
        return _placed(raw.size, kept, space.backward.ravel()[kept])

    def _solve_for_pivots(self, linear: Linear, unpivoted: Mapping[str, Any]) -> None:
        nodes = [self.graph.free[name] for name in self.tested_vars]

        def values(flats: Mapping[str, Any]) -> dict[Any, Any]:
            return {
                node.value: from_coordinates(
                    node, flats[node.name].reshape(linear.shapes[node.name])
                )
                for node in nodes
            }

        self.pivots = self.theta
        if not linear.direct:
            self.offset = substituted(linear.theta, values(unpivoted))
            square = pt.as_tensor(linear.matrix)[:, linear.pivots]
            self.pivots = pt.dot(pt.linalg.inv(square), self.theta - self.offset)
            self.log_slope = pt.log(pt.abs(pt.linalg.det(square)))
        self.coordinates = {}
        for name, flat in unpivoted.items():
            span, local = linear.span(name), linear.local(linear.pivots, name)
            mine = np.flatnonzero((linear.pivots >= span.start) & (linear.pivots < span.stop))
            self.coordinates[name] = (
                _placed(0, local, self.pivots[mine], flat) if len(mine) else flat
            )
        self.givens |= values(self.coordinates)
        self.support = self._support(linear, nodes)

    def _support(self, linear: Linear, nodes: Sequence[Node]) -> Box:
        """θ's range where that is a box. Elsewhere the density has truncations."""
        lower, upper = [], []
        for node in nodes:
            ends, shape = np.array([-np.inf, np.inf]), linear.shapes[node.name]
            space, fixed = node.unconstrained, not self.graph.parents(node.unconstrained.backward)
            if node.kind == "elementwise" and fixed:
                graphs = [
                    substituted(space.backward, {space.raw: pt.full(shape, far)})
                    for far in (-800.0, 800.0)
                ]
                ends = np.sort(self.graph.evaluate(graphs, self.point), axis=0)
            elif node.kind == "simplex":
                ends, self.truncated = np.array([0.0, 1.0]), True
            else:
                self.truncated |= node.name in self.truncations
            lower.append(np.broadcast_to(ends[0], shape).ravel())
            upper.append(np.broadcast_to(ends[1], shape).ravel())
        low, high = np.concatenate(lower), np.concatenate(upper)
        if linear.direct:
            return Box(low[linear.pivots], high[linear.pivots])
        self.truncated |= bool(self.truncations) and len(linear.used) > self.tested
        if not linear.constant:
            return Box.everything(self.tested)
        *values, theta = self.graph.evaluate(
            [*map(to_coordinates, nodes), linear.theta], self.point
        )
        offset = theta - linear.example @ np.concatenate([value.ravel() for value in values])
        offset[np.abs(offset) < 1e-12 * np.abs(theta)] = 0
        with np.errstate(invalid="ignore"):
            ends = np.nan_to_num(
                linear.example * np.stack([low, high])[:, None],
                nan=0,
                posinf=np.inf,
                neginf=-np.inf,
            )
        return Box(offset + ends.min(axis=0).sum(axis=1), offset + ends.max(axis=0).sum(axis=1))

    def on(self, graph: ModelGraph) -> "ParameterSpace":
        """The same coordinates for the same model with other data."""
        other = copy(self)
        other.graph, other._joint = graph, None
        return other

    def terms(self) -> dict[str, list[Any]]:
        """The log density of z, by the variable that each term belongs to."""
        terms = {name: [term] for name, term in self.graph.terms().items()}
        for name, term in (*self.log_jacobians.items(), *self.truncations.items()):
            terms[name].append(term)
        if self.log_slope is not None:
            terms[self.tested_vars[0]].append(-self.log_slope)
        return terms

    def program(
        self, outputs: Sequence[Any], inputs: Mapping | None = None, givens: Mapping | None = None
    ) -> Program:
        every = {self.z: self.example, **(inputs or {})}
        return self.graph.program(outputs, every, {**self.givens, **(givens or {})})

    def density(self, terms: Sequence[Any], givens: Mapping | None = None) -> Density:
        return self._as_density(self.program([total(terms)], givens=givens))

    def _as_density(self, program: Program) -> Density:
        return continued(as_density(program, self.leading), self.limits)

    def _joint_program(self) -> Program:
        if self._joint is None:
            self._joint = self.program([total(t for terms in self.terms().values() for t in terms)])
        return self._joint

    def joint(self) -> Density:
        return self._as_density(self._joint_program())

    def audit(self, points: np.ndarray, steps: np.ndarray) -> bool:
        """Whether the joint density is PyTensor's at these points. If not, a new space's will be.

        The gradient is checked along the small `steps`.
        """
        program = self._joint_program()
        if self.graph.distrust(audit.wrong_values(program, points)):
            return False
        if not (off := audit.slopes_are_off(program, points, steps)).any():
            return True
        if self.graph.distrust(audit.wrong_gradients(program, points[off])):
            return False
        # A longer step is not at the mercy of a solver's tolerance.
        if off.all() and audit.slopes_are_off(program, points, 100 * steps).all():
            raise Refused(
                "The gradient that PyTensor gives is not that of the model's log density. Check "
                "any operation of your own with pytensor.gradient.verify_grad."
            )
        return True

    def encode(self, draws: Draws) -> np.ndarray:
        """Rows of z. A draw that was rounded onto a boundary is put near it."""
        inputs = {self.graph.free[name].value: self.point[name] for name in draws}
        z = self.graph.program([pt.concatenate(self._encoders)], inputs)(*draws.values())[0]
        for i in np.flatnonzero(~np.isfinite(z.sum(axis=0))):
            finite = z[np.isfinite(z[:, i]), i]
            if np.isinf(z[:, i]).any() and np.isfinite(self.limits.lower[i]):
                edges = self.limits.lower[i], self.limits.upper[i]
                z[:, i] = np.where(np.isinf(z[:, i]), np.clip(z[:, i], *edges), z[:, i])
            if len(finite) > len(z) / 2:
                z[:, i] = np.nan_to_num(
                    z[:, i], False, np.median(finite), finite.max(), finite.min()
                )
        return z

    @cached_property
    def prior_draws(self) -> np.ndarray:
        """Rows of z, with NaN wherever a transform rules a draw out."""
        count = int(np.clip(PRIOR_ELEMENTS // self.size, 32, PRIOR_DRAWS))
        return self.encode(self.graph.prior_draws(self.point, count))

    def decode(self, z: np.ndarray) -> dict[str, np.ndarray]:
        values = [node.value for node in self.graph.free.values()]
        return dict(zip(self.graph.free, self.program(values)(z)))
