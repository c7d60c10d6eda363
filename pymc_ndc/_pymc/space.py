"""One flat vector of coordinates for a model: θ on its own scale, then φ, unconstrained."""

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
from .coordinates import ELEMENTWISE, coordinate_bounds, from_coordinates, to_coordinates
from .graph import ModelGraph, total
from .interpreter import Program, audit
from .linear import NEGLIGIBLE, Linear, Values
from .node import Node, substituted

# How many coordinates besides θ's count as `Density.leading`. The estimators spend more on each of
# those, so this trades their cost against room for a model's scales and intercepts.
MAX_LEADING = 12
# 128 draws miss a spike that has a twentieth of a prior once in 700 times. A large model gets
# fewer, to keep within this many array elements.
PRIOR_DRAWS, PRIOR_ELEMENTS = 128, 300_000
# But never so few that they usually miss that spike: 32 find it four times in five.
MIN_PRIOR_DRAWS = 32
# A bounded variable up to this size is taken for a few scales, and comes first. It is half of
# MAX_LEADING, so that no one variable crowds out the rest.
MAX_SCALE_SIZE = 6
# A gradient that fails its check is tried with steps this much longer, over which noise in the log
# density, such as an ODE solver's, matters that much less.
RETRY_FACTOR = 100


def _placed(into: Any, positions: np.ndarray, values: Any) -> Any:
    """A copy of the vector `into`, with `values` at `positions`."""
    return pt.set_subtensor(into[positions], values)


def as_density(program: Program, leading: int) -> Density:
    """A program's first output as a log density, which is -inf where the model is undefined."""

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
    """A model's parameters as one vector z = (θ, φ), and its densities as functions of z.

    The tested variables are the free variables that θ is a linear function of. θ takes the place of
    some of their coordinates, the pivots (see `linear`), and φ is all the others. Without `linear`
    there is no θ.

    `givens` writes every free variable in terms of the symbolic `z`. `tested` is θ's length, and
    `spans` has each variable's place in φ's part of z. θ is not transformed, so it can leave a
    tested variable's support: `truncations` are terms that are -inf there. `support` is a box
    around θ's range, and `truncated` says that the density may also be zero inside that box.
    `log_slope` is log |∂θ / ∂pivots|.
    """

    def __init__(self, graph: ModelGraph, draws: Values, linear: Linear | None = None) -> None:
        self.graph, self.linear, self.z = graph, linear, pt.dvector("z")
        self.tested_vars = list(linear.shapes) if linear else []
        self.null = linear.null if linear else np.empty(0)
        # Which of the elements that were asked about are θ's. The others follow from them.
        self.independent = linear.kept if linear else np.empty(0, int)
        self.tested = len(self.null)
        self.quantity: Any = linear and linear.theta
        self.involved = [
            name for name in graph.free if linear and name in graph.parents(linear.theta)
        ]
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
        for name in sorted(graph.free, key=self._sort_key):
            kept, node = self.kept[name], graph.free[name]
            span = self.spans[name] = slice(start, start := start + len(kept))
            if self.leading == span.start and span.stop <= self.tested + MAX_LEADING:
                self.leading = span.stop
            self._encoders.append(forwards[name].ravel()[kept])
            if name in self.tested_vars:
                unpivoted[name] = self._without_pivots(node, raws[name], self.z[span])
            else:
                bijection = node.unconstrained
                self.givens[bijection.raw] = self.z[span].reshape(raws[name].shape)
                self.givens[node.value] = bijection.backward
                if node.transform is not None or node.non_centred:
                    self.log_jacobians[name] = bijection.log_jacobian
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

    def _sort_key(self, name: str) -> tuple[bool, int]:
        """Scales and other small bounded variables come first, then the rest by size."""
        size = len(self.kept[name])
        return size > MAX_SCALE_SIZE or self.graph.free[name].transform is None, size

    def _forward(self, node: Node) -> Any:
        """A variable's coordinates from its value. They must be linear where pivots are solved."""
        linear = node.name in self.tested_vars and node.kind not in ELEMENTWISE
        return to_coordinates(self.graph, node) if linear else node.unconstrained.forward

    def _without_pivots(self, node: Node, raw: np.ndarray, own: Any) -> Any:
        """A tested variable's flat coordinates from its part of φ, with zeros for the pivots.

        It also records the variable's truncation and Jacobian.
        """
        kept, bijection = self.kept[node.name], node.unconstrained
        flat = _placed(pt.zeros(raw.size), kept, own)
        if node.kind not in ("identity", "zero sum"):
            outside = pt.isnan(bijection.forward).any()
            self.truncations[node.name] = pt.switch(outside, -np.inf, 0)
        if node.kind not in ELEMENTWISE:
            return flat
        self.givens[bijection.raw] = flat.reshape(raw.shape)
        if not len(kept):
            return flat
        log_jacobian = pt.broadcast_to(bijection.log_jacobian, raw.shape)
        self.log_jacobians[node.name] = log_jacobian.ravel()[kept]
        return _placed(pt.zeros(raw.size), kept, bijection.backward.ravel()[kept])

    def _solve_for_pivots(self, linear: Linear, unpivoted: Mapping[str, Any]) -> None:
        """Complete the tested variables, with the pivots that give θ its value in z."""
        nodes = [self.graph.free[name] for name in self.tested_vars]

        def values(flats: Mapping[str, Any]) -> dict[Any, Any]:
            shaped = (flats[name].reshape(shape) for name, shape in linear.shapes.items())
            return {
                node.value: from_coordinates(self.graph, node, x) for node, x in zip(nodes, shaped)
            }

        self.pivots = self.theta
        if not linear.direct:
            if linear.constant:
                rest = pt.dot(linear.example, pt.concatenate([unpivoted[k] for k in linear.shapes]))
                self.offset = rest + self._constant(linear, nodes)
            else:
                self.offset = substituted(linear.theta, values(unpivoted))
            square = pt.as_tensor(linear.matrix)[:, linear.pivots]
            self.pivots = pt.dot(pt.linalg.inv(square), self.theta - self.offset)
            self.log_slope = pt.log(pt.abs(pt.linalg.det(square)))
        self.coordinates = {}
        for name, flat in unpivoted.items():
            span, local = linear.span(name), linear.local(linear.pivots, name)
            mine = np.flatnonzero((linear.pivots >= span.start) & (linear.pivots < span.stop))
            self.coordinates[name] = _placed(flat, local, self.pivots[mine]) if len(mine) else flat
        self.givens |= values(self.coordinates)
        self.support = self._support(linear, nodes)

    def _constant(self, linear: Linear, nodes: Sequence[Node]) -> np.ndarray:
        """θ where all the tested variables' coordinates are zero."""
        outputs = [*(to_coordinates(self.graph, node) for node in nodes), linear.theta]
        *values, theta = self.graph.evaluate(outputs, self.point)
        offset = theta - linear.example @ np.concatenate([value.ravel() for value in values])
        return np.where(np.abs(offset) < NEGLIGIBLE * np.abs(theta), 0, offset)

    def _support(self, linear: Linear, nodes: Sequence[Node]) -> Box:
        """A box around θ's range. It sets `truncated` if the range may not fill the box."""
        bounds = []
        for node in nodes:
            ends = coordinate_bounds(self.graph, node, self.point)
            anywhere = np.outer(
                [-np.inf, np.inf], np.ones(np.prod(linear.shapes[node.name], dtype=int))
            )
            bounds.append(anywhere if ends is None else ends)
            # The correlations of three variables or more cannot all take any value.
            several = node.kind == "correlations" and ends is not None and np.sum(ends[0] < 0) > 1
            self.truncated |= ends is None or node.kind == "simplex" or bool(several)
        low, high = np.hstack(bounds)
        if linear.direct:
            return Box(low[linear.pivots], high[linear.pivots])
        self.truncated |= bool(self.truncations) and len(linear.used) > self.tested
        if not linear.constant:
            return Box.everything(self.tested)
        offset = self._constant(linear, nodes)
        # Interval arithmetic. A coordinate that θ does not use adds nothing, even if unbounded.
        with np.errstate(invalid="ignore"):
            ends = linear.example * np.stack([low, high])[:, None]
        ends[np.isnan(ends)] = 0
        return Box(offset + ends.min(axis=0).sum(axis=1), offset + ends.max(axis=0).sum(axis=1))

    def on(self, graph: ModelGraph) -> ParameterSpace:
        """The same coordinates for the same model with other data."""
        other = copy(self)
        other.graph, other._joint = graph, None
        vars(other).pop("_decoder", None)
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
        """A `Program` whose first input is z."""
        every = {self.z: self.example, **(inputs or {})}
        return self.graph.program(outputs, every, {**self.givens, **(givens or {})})

    def density(self, terms: Sequence[Any], givens: Mapping | None = None) -> Density:
        """The density of z whose log is the sum of these terms."""
        return self._as_density(self.program([total(terms)], givens=givens))

    def _as_density(self, program: Program) -> Density:
        return continued(as_density(program, self.leading), self.limits)

    def _joint_program(self) -> Program:
        if self._joint is None:
            self._joint = self.program([total(t for terms in self.terms().values() for t in terms)])
        return self._joint

    def joint(self) -> Density:
        """The unnormalised posterior density of z."""
        return self._as_density(self._joint_program())

    def audit(self, points: np.ndarray, steps: np.ndarray) -> bool:
        """Whether the interpreter agrees with PyTensor on the joint density at these points.

        If not, the operations at fault are left to PyTensor from now on, so the caller should build
        a new space. The gradient is checked along the small `steps`.
        """
        program = self._joint_program()
        if self.graph.distrust(audit.wrong_values(program, points)):
            return False
        if not (off := audit.slopes_are_off(program, points, steps)).any():
            return True
        if self.graph.distrust(audit.wrong_gradients(program, points[off])):
            return False
        if off.all() and audit.slopes_are_off(program, points, RETRY_FACTOR * steps).all():
            raise Refused(
                "The gradient that PyTensor gives is not that of the model's log density. Check "
                "any operation of your own with pytensor.gradient.verify_grad."
            )
        return True

    def encode(self, draws: Values) -> np.ndarray:
        """Rows of z. A draw that was rounded onto a boundary is put near it."""
        inputs = {self.graph.free[name].value: self.point[name] for name in draws}
        z = self.graph.program([pt.concatenate(self._encoders)], inputs)(*draws.values())[0]
        for i in np.flatnonzero(~np.isfinite(z).all(axis=0)):
            column, lower, upper = z[:, i], self.limits.lower[i], self.limits.upper[i]
            finite = column[np.isfinite(column)]
            if np.isfinite(lower):
                column[:] = np.where(np.isinf(column), np.clip(column, lower, upper), column)
            # Where most draws are finite, their median and extremes stand in for the others.
            if len(finite) > len(z) / 2:
                middle, top, bottom = np.median(finite), finite.max(), finite.min()
                column[:] = np.nan_to_num(column, nan=middle, posinf=top, neginf=bottom)
        return z

    @cached_property
    def prior_draws(self) -> np.ndarray:
        """Rows of z, with NaN wherever a transform rules a draw out."""
        count = int(np.clip(PRIOR_ELEMENTS // self.size, MIN_PRIOR_DRAWS, PRIOR_DRAWS))
        return self.encode(self.graph.prior_draws(self.point, count))

    def decode(self, z: np.ndarray) -> dict[str, np.ndarray]:
        """The free variables' draws from rows of z: the inverse of `encode`."""
        return dict(zip(self.graph.free, self._decoder(z)))

    @cached_property
    def _decoder(self) -> Program:
        return self.program([node.value for node in self.graph.free.values()])
