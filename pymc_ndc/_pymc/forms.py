"""From bounds on any quantities to constraints on forms, which are linear wherever they can be.

A bound is replaced by what its set is made of: p / q = 1 by p - q = 0, a b = 0 by a = 0 or b = 0,
and a b > 0 by two quadrants. Only a bound with a curved edge keeps its quantity as it was written.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from .._errors import Refused
from .._method.constraints import (
    ALWAYS,
    HOLDS,
    MIRRORED,
    Case,
    Constraint,
    Formula,
    Geometry,
    Term,
    all_of,
    any_of,
)
from .._numerics.box import Box
from .._numerics.level_set import ON, LevelSet, Plane
from .._numerics.linear_bounds import TOLERANCE
from .flat_in_effects import in_effects
from .graph import ModelGraph
from .linear import LINEAR_TOLERANCE, NEGLIGIBLE, Values, is_plain
from .probes import COUNT, Probes
from .relations import Bound, Joined
from .target import Part, axes_of, element_labels

# The most planes that one bound is split into. A product of so many has fifteen cases.
MAX_PLANES = 4
# Each takes a search of its own, and then an equation to solve at every point of the test.
MAX_NONLINEAR = 40
# Newton's method finds a plane to so many digits at least. The rest would hide that it is at 1.
DIGITS = 9
# A linear form with more terms is named by the user's own text.
MAX_SPELLED = 4


class Form(NamedTuple):
    """`weights` @ c if it is linear, and otherwise the graph `values`."""

    label: str
    weights: np.ndarray | None
    values: Any = None
    mean: float = 0.0
    spread: float = 1.0


def _rounded(x: Any) -> Any:
    return np.vectorize(lambda value: float(f"{value:.{DIGITS}e}"))(x)


class Forms:
    """The forms that some `bounds` are about. With `as_written`, each keeps its own units."""

    def __init__(
        self, graph: ModelGraph, draws: Values, bounds: Sequence[Bound], as_written: bool
    ) -> None:
        self.graph, self.draws, self.as_written = graph, draws, as_written
        self.forms: list[Form] = []
        # If this is set, a curved edge is replaced by its tangent, and the next says that one was.
        self.by_tangents = self.has_tangents = False
        vectors = list(dict.fromkeys(bound.quantity for bound in bounds))
        if not (names := graph.parents(*vectors) & set(graph.free)):
            raise Refused(
                f"{bounds[0].text!r} does not depend on any free variable, so there is nothing to "
                "test."
            )
        self.probes = Probes(graph, names, draws)
        self._linear = {vector: self._linear_parts(vector) for vector in vectors}
        self._sets: dict[tuple[str, float], LevelSet] = {}
        self._opaque: dict[str, int] = {}
        nonlinear = [
            bound for bound in bounds if self._linear[bound.quantity][bound.element] is None
        ]
        if len(nonlinear) > MAX_NONLINEAR:
            raise Refused(
                f"That has {len(nonlinear)} bounds on quantities that are not linear, and the "
                f"limit is {MAX_NONLINEAR}. Test fewer at a time."
            )
        edges = defaultdict(dict)  # type: ignore[var-annotated]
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

    def _form_of(self, weights: np.ndarray, text: str) -> tuple[int, float]:
        """The form that these weights are a multiple of, and that multiple."""
        spreads = self.probes.spreads
        largest = np.abs(weights * spreads).argmax()
        for index, form in enumerate(self.forms):
            if form.weights is not None and form.weights[largest]:
                factor = weights[largest] / form.weights[largest]
                gaps = np.abs(weights - factor * form.weights) * spreads
                if gaps.max() < TOLERANCE * abs(weights[largest]) * spreads[largest]:
                    return index, factor
        factor = weights[largest] if np.count_nonzero(weights) == 1 and not self.as_written else 1.0
        own = weights / factor
        self.forms.append(Form(self._spelled(own) or text, own, None, own @ self.probes.means))
        return len(self.forms) - 1, factor

    def _on_linear(self, weights: np.ndarray, operator: str, value: float, text: str) -> Formula:
        if not weights.any():
            return ALWAYS if HOLDS[operator](0, value) else []
        index, factor = self._form_of(weights, text)
        # Adding zero takes the sign from a negative zero.
        return [
            (Constraint(index, operator if factor > 0 else MIRRORED[operator], value / factor + 0),)
        ]

    def _element(self, column: int) -> tuple[str, int] | None:
        """The variable and the position of a coordinate that is one of its elements."""
        name, span = next((k, s) for k, s in self.probes.spans.items() if column < s.stop)
        plain = self.graph.free[name].kind in ("identity", "elementwise", "ordered", "simplex")
        return (
            (name, column - span.start)
            if plain and (span.stop - span.start == np.size(self.probes.point[name]))
            else None
        )

    def _label(self, name: str, position: int) -> str:
        axes = axes_of(self.graph, name, self.graph.shapes[name])
        return element_labels(name, axes.values(), [position])[0]

    def _spelled(self, weights: np.ndarray) -> str | None:
        used = np.flatnonzero(weights)
        elements = [self._element(column) for column in used[: MAX_SPELLED + 1]]
        if len(used) > MAX_SPELLED or None in elements:
            return None
        terms = (
            f"{'-' if w < 0 else '+'} {'' if abs(w) == 1 else f'{abs(w):g} * '}"
            + self._label(*element)
            for w, element in zip(weights[used], filter(None, elements))
        )
        return " ".join(terms).removeprefix("+ ")

    def _on_plane(self, plane: Plane, operator: str, text: str) -> Formula:
        normal = np.where(np.abs(plane.normal) < TOLERANCE / 10, 0, plane.normal)
        weights = normal / self.probes.spreads
        size, value = np.abs(weights).max(), plane.offset + weights @ self.probes.means
        value = (
            0 if abs(value) < ON * (1 + ON * np.abs(weights) @ np.abs(self.probes.means)) else value
        )
        weights[normal != 0] = _rounded(weights[normal != 0] / size)
        return self._on_linear(weights, operator, float(_rounded(value / size)), text)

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
        if key not in self._opaque:
            values = probes.function(own)(probes.points[:COUNT])[0]
            spread = np.ptp(np.quantile(values, [0.16, 0.84])) / 2
            self._opaque[key] = len(self.forms)
            self.forms.append(Form(bound.text, None, own, np.median(values), spread))
        operator = MIRRORED[bound.operator] if sign < 0 else bound.operator
        return [(Constraint(self._opaque[key], operator, value),)]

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
            if (
                sides.signs.get(tuple(plane.normal @ x > plane.offset for plane in sides.planes))
                == wanted
            ):
                raise Refused(
                    f"{bound.text!r} is undefined for some values that the prior allows, so it is "
                    "not clear whether they count. Write the bound without the logarithm or root."
                )
        return any_of(
            [
                all_of(
                    [
                        self._on_plane(plane, (">" if above else "<") + weak, bound.text)
                        for plane, above in zip(sides.planes, pattern)
                    ]
                )
                for pattern, sign in sides.signs.items()
                if sign == wanted
            ]
        )

    def formula(self, tree: Joined | Bound) -> Formula:
        if isinstance(tree, Joined):
            return (all_of if tree.every else any_of)(list(map(self.formula, tree.parts)))
        if linear := self._linear[tree.quantity][tree.element]:
            return self._on_linear(linear[0], tree.operator, tree.value - linear[1], tree.text)
        found, confines = self._level_set(tree), tree.operator[0] in "<>"
        # A bound that no draw is near may be on a function that is level where they are.
        if not (
            found.values[:COUNT].all() and (len(found.points) or found.has_slope)
            if confines
            else found.is_smooth
        ):
            raise Refused(
                f"{tree.text!r} is not smooth at {tree.value:g}: it has a kink or a step there, or "
                "stays at that value. Test the smooth quantity inside it, such as b for abs(b)."
            )
        own_units = self.as_written and not (found.planes(MAX_PLANES) or [])[1:]
        if len(found.points) and (own_units or tree.key in self._intervals):
            return self._on_quantity(tree)
        return (self._of_inequality if confines else self._of_equality)(tree, found)

    def words(self, case: Case) -> str:
        def of_term(term: Term) -> str:
            return " and ".join(
                f"{self.forms[i].label} {sign} {value:g}" for i, sign, value in term
            )

        return " or ".join(of_term((*case.fixed, *term)) for term in case.region)

    def geometry(self) -> Geometry:
        """Of the forms that have been met so far."""
        probes, linear = (
            self.probes,
            np.array([form.weights is not None for form in self.forms], bool),
        )
        weights = np.reshape(
            [f.weights for f in self.forms if f.weights is not None], (-1, len(probes.means))
        )
        used, spreads = weights.any(axis=0), np.array([form.spread for form in self.forms])
        slopes = np.zeros((len(linear), used.sum() + (~linear).sum()))
        slopes[linear, : used.sum()] = (weights * probes.spreads)[:, used]
        slopes[~linear, used.sum() :] = np.diag(spreads[~linear])
        support = Box(probes.support.lower[used], probes.support.upper[used])
        means = np.array([form.mean for form in self.forms])
        return Geometry(means, slopes, support.padded(slopes.shape[1]))

    def part(self, index: int, null: float, fixed: bool) -> Part:
        """A form as an element of θ."""
        form, probes = self.forms[index], self.probes
        part = Part("", np.zeros(1, int), [form.label], np.array([null]), False)
        if form.weights is None:
            # An interval is as wide as its quantity says, so that alone may keep its own rule.
            own = not fixed and any(self._opaque.get(key) == index for key in self._intervals)
            return replace(part, graph=form.values, kind="unknown" if own else "surface")
        used = np.flatnonzero(form.weights)
        if form.weights[used].tolist() == [1] and (element := self._element(used[0])):
            whole = np.size(probes.point[element[0]]) == 1
            return replace(part, name=element[0], positions=np.array(element[1:]), whole=whole)
        terms = [
            pt.dot(form.weights[span], coordinates.ravel())
            for span, coordinates in zip(probes.spans.values(), probes.coordinates)
            if form.weights[span].any()
        ]
        return replace(part, graph=sum(terms[1:], terms[0]), kind="flat")
