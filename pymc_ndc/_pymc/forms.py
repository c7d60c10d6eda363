"""The forms of a question: the quantities that it bounds, each kept once, and linear if it is."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from .._method.constraints import (
    ALWAYS,
    HOLDS,
    MIRRORED,
    Case,
    Constraint,
    Formula,
    Geometry,
    Term,
)
from .._numerics.box import Box
from .._numerics.level_set import ON, Plane
from .._numerics.linear_bounds import TOLERANCE
from .probes import COUNT, Probes
from .target import Part, axes_of, element_labels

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
    """They are in the coordinates of the `probes`. With `as_written`, each keeps its own units."""

    def __init__(self, probes: Probes, as_written: bool) -> None:
        self.graph, self.probes, self.as_written = probes.graph, probes, as_written
        self.forms: list[Form] = []
        # The forms that are not linear, and the quantities of those that have an interval.
        self._opaque: dict[str, int] = {}
        self._intervals: set[str] = set()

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
        operator = operator if factor > 0 else MIRRORED[operator]
        # Adding zero takes the sign from a negative zero.
        return [(Constraint(index, operator, value / factor + 0),)]

    def _element(self, column: int) -> tuple[str, int] | None:
        """The variable and the position of a coordinate that is one of its elements."""
        name, span = next((k, s) for k, s in self.probes.spans.items() if column < s.stop)
        plain = self.graph.free[name].kind in ("identity", "elementwise", "ordered")
        return (name, column - span.start) if plain else None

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
        rounding = ON * (1 + ON * np.abs(weights) @ np.abs(self.probes.means))
        value = value if abs(value) > rounding else 0
        weights[normal != 0] = _rounded(weights[normal != 0] / size)
        return self._on_linear(weights, operator, float(_rounded(value / size)), text)

    def _opaque_form(self, key: str, quantity: Any, label: str) -> int:
        if key not in self._opaque:
            values = self.probes.function(quantity)(self.probes.points[:COUNT])[0]
            spread = np.ptp(np.quantile(values, [0.16, 0.84])) / 2
            self._opaque[key] = len(self.forms)
            self.forms.append(Form(label, None, quantity, np.median(values), spread))
        return self._opaque[key]

    def words(self, case: Case) -> str:
        def of_term(term: Term) -> str:
            return " and ".join(
                f"{self.forms[i].label} {sign} {value:g}" for i, sign, value in term
            )

        return " or ".join(of_term((*case.fixed, *term)) for term in case.region)

    def geometry(self) -> Geometry:
        """Of the forms that have been met so far."""
        probes = self.probes
        linear = np.array([form.weights is not None for form in self.forms], bool)
        rows = [form.weights for form in self.forms if form.weights is not None]
        weights = np.reshape(rows, (-1, len(probes.means)))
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
