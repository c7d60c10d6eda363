"""From bounds on any quantities to constraints on forms, which are linear wherever they can be.

A bound is replaced by what its set is made of: p / q = 1 by p - q = 0, a b = 0 by a = 0 or b = 0,
and a b > 0 by two quadrants. Only a bound with a curved edge keeps its quantity as it was written.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from .._errors import Refused
from .._method.constraints import (
    ALWAYS,
    MIRRORED,
    Constraint,
    Formula,
    all_of,
    any_of,
)
from .._numerics.level_set import ON, LevelSet, Plane
from .flat_in_effects import in_effects
from .forms import Forms
from .graph import ModelGraph
from .linear import LINEAR_TOLERANCE, NEGLIGIBLE, Values, is_plain
from .probes import COUNT, Probes
from .relations import Bound, Joined
from .target import Part

# The most planes that one bound is split into. A product of so many has fifteen cases.
MAX_PLANES = 4
# Each takes a search of its own, and then an equation to solve at every point of the test.
MAX_NONLINEAR = 40


class Reduction(Forms):
    """The forms that some `bounds` come to, each added when `formula` first meets it."""

    def __init__(
        self, graph: ModelGraph, draws: Values, bounds: Sequence[Bound], as_written: bool
    ) -> None:
        self.draws = draws
        # If this is set, a curved edge is replaced by its tangent, and the next says that one was.
        self.by_tangents = self.has_tangents = False
        vectors = list(dict.fromkeys(bound.quantity for bound in bounds))
        if not (names := graph.parents(*vectors) & set(graph.free)):
            raise Refused(
                f"{bounds[0].text!r} does not depend on any free variable, so there is nothing to "
                "test."
            )
        super().__init__(Probes(graph, names, draws), as_written)
        self._linear = {vector: self._linear_parts(vector) for vector in vectors}
        self._sets: dict[tuple[str, float], LevelSet] = {}
        nonlinear = [
            bound for bound in bounds if self._linear[bound.quantity][bound.element] is None
        ]
        self.is_linear = not nonlinear
        if len(nonlinear) > MAX_NONLINEAR:
            raise Refused(
                f"That has {len(nonlinear)} bounds on quantities that are not linear, and the "
                f"limit is {MAX_NONLINEAR}. Test fewer at a time."
            )
        edges: dict[str, dict[float, Bound]] = defaultdict(dict)
        for bound in (bound for bound in nonlinear if bound.operator[0] in "<>"):
            edges[bound.key][bound.value] = bound
        # Planes that fan out from an apex leave an interval no centre, so its quantity stays.
        self._intervals = {
            key for key, own in edges.items() if len(own) > 1 and not self._parallel(own.values())
        }

    def _linear_parts(self, vector: Any) -> list[tuple[np.ndarray, float] | None]:
        """The weights and the constant of each element that is linear in c."""
        probes, weights = self.probes, pt.dvector()
        count = self.graph.evaluate([vector], probes.point)[0].size
        program = probes.program([(vector * weights).sum(), vector], {weights: np.ones(count)})
        c = probes.unscaled(probes.points)
        values = program(c, np.zeros((len(c), count)))[1]
        slopes = program.with_gradient(np.tile(c[0], (count, 1)), np.eye(count))[1]
        with np.errstate(all="ignore"):
            scaled = np.abs(slopes * probes.spreads)
            slopes[scaled < NEGLIGIBLE * scaled.max(axis=1, keepdims=True)] = 0
            sizes = np.abs(c) @ np.abs(slopes).T + np.abs(values)
            constants = values - c @ slopes.T
            # Rounding is small beside the terms, and a curve may be small only beside the change.
            slack = NEGLIGIBLE * 1e3 * sizes + LINEAR_TOLERANCE * np.abs(values - values[0])
            linear = np.all(np.abs(constants - constants[0]) <= slack + slack[0], axis=0)
        constant = np.where(np.abs(constants[0]) > NEGLIGIBLE * sizes[0], constants[0], 0)
        return [(row, k) if is_so else None for row, k, is_so in zip(slopes, constant, linear)]

    def _level_set(self, bound: Bound) -> LevelSet:
        if (key := (bound.key, bound.value)) not in self._sets:
            probes = self.probes
            function = probes.function(bound.quantity[bound.element] - bound.value)
            self._sets[key] = LevelSet(
                function, probes.points, COUNT, probes.support, probes.is_valid
            )
        return self._sets[key]

    def _parallel(self, bounds: Any) -> bool:
        sides = [self._level_set(bound).sides(MAX_PLANES) for bound in bounds]
        normals = [plane.normal for found in sides if found for plane in found.planes]
        return all(sides) and (not normals or np.linalg.matrix_rank(normals, ON) == 1)

    def _on_quantity(self, bound: Bound) -> Formula:
        """A constraint on a quantity that is not linear, in its best spelling."""
        found, probes = self._level_set(bound), self.probes
        if not np.isfinite(found.values[:COUNT]).all():
            raise Refused(
                f"{bound.text!r} is undefined at some of the posterior's draws. Write it so that "
                "it has a value wherever the parameters may be."
            )
        own, sign, value = bound.quantity[bound.element], 1.0, bound.value
        key = bound.key
        if not (self.as_written or key in self._intervals):
            inner = in_effects(self.graph, probes, own, found, self.draws)
            if inner and (bound.operator[0] not in "<>" or not np.isnan(inner[1])):
                (own, sign, value), key = inner, f"{key} at {value!r}"
            elif self.by_tangents and len(found.points):
                self.has_tangents = True
                return self._on_plane(found.tangent, bound.operator, bound.text)
            elif bound.log_ratio is not None:
                # Positive quantities are nearer to linear in logs, which have no bounds either.
                logs = probes.function(bound.log_ratio[bound.element])(probes.points)[0]
                defined = np.isfinite(logs[:COUNT]).all() and not np.isnan(logs).any()
                own = bound.log_ratio[bound.element] if defined else own
        operator = MIRRORED[bound.operator] if sign < 0 else bound.operator
        return [(Constraint(self._opaque_form(key, own, bound.text), operator, value),)]

    def _is_one_effect(self, bound: Bound, plane: Plane) -> bool:
        """Whether it is spread × z. Only as written does its prior show an infinite height."""
        own = bound.quantity[bound.element]
        part = Part("", np.zeros(1, int), [bound.text], np.array([bound.value]), False, own)
        return np.sum(np.abs(plane.normal) > ON) == 1 and is_plain(self.graph, [part], self.draws)

    def _of_equality(self, bound: Bound, found: LevelSet) -> Formula:
        if not len(found.points):
            if bound.operator == "!=":
                return ALWAYS
            usual = np.nanmedian(found.values[:COUNT]) + bound.value
            raise Refused(
                f"{bound.text!r} cannot reach {bound.value:g} with any values that the model "
                f"allows. Its posterior is near {usual:.3g}. Choose a value within its range, such "
                "as 1 for a ratio."
            )
        planes, union = found.planes(MAX_PLANES), True
        if not (planes and all(found.holds([plane]) for plane in planes)):
            planes, union = found.flat(), False
        if not planes or (len(planes) == 1 and self._is_one_effect(bound, planes[0])):
            return self._on_quantity(bound)
        each = [self._on_plane(plane, bound.operator, bound.text) for plane in planes]
        return any_of(each) if union == (bound.operator == "=") else all_of(each)

    def _of_inequality(self, bound: Bound, found: LevelSet) -> Formula:
        sides = found.sides(MAX_PLANES)
        if not (sides and np.isfinite(found.values[:COUNT]).all()):
            return self._on_quantity(bound)
        weak, wanted = bound.operator[1:], 1 if ">" in bound.operator else -1
        # Draws with other signs are as large as draws, so they cannot be undefined by overflow.
        for x in found.probes[: 2 * COUNT][np.isnan(found.values[: 2 * COUNT])]:
            pattern = tuple(plane.normal @ x > plane.offset for plane in sides.planes)
            if sides.signs.get(pattern) == wanted:
                raise Refused(
                    f"{bound.text!r} is undefined for some values that the prior allows, so it is "
                    "not clear whether they count. Write the bound without the logarithm or root."
                )

        def side(plane: Plane, above: bool) -> Formula:
            return self._on_plane(plane, (">" if above else "<") + weak, bound.text)

        patterns = [pattern for pattern, sign in sides.signs.items() if sign == wanted]
        return any_of([all_of(list(map(side, sides.planes, pattern))) for pattern in patterns])

    def formula(self, tree: Joined | Bound) -> Formula:
        if isinstance(tree, Joined):
            return (all_of if tree.every else any_of)(list(map(self.formula, tree.parts)))
        if linear := self._linear[tree.quantity][tree.element]:
            return self._on_linear(linear[0], tree.operator, tree.value - linear[1], tree.text)
        found, confines = self._level_set(tree), tree.operator[0] in "<>"
        # The edge of a region may have a kink, and its function may be level far from that edge.
        has_edge = found.values[:COUNT].all() and (len(found.points) or found.has_slope)
        if not (has_edge if confines else found.is_smooth):
            raise Refused(
                f"{tree.text!r} is not smooth at {tree.value:g}: it has a kink or a step there, or "
                "stays at that value. Test the smooth quantity inside it, such as b for abs(b)."
            )
        own_units = self.as_written and not (found.planes(MAX_PLANES) or [])[1:]
        if len(found.points) and (own_units or tree.key in self._intervals):
            return self._on_quantity(tree)
        return (self._of_inequality if confines else self._of_equality)(tree, found)
