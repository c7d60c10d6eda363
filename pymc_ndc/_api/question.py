"""From the user's `alternative` and `rope` to two hypotheses, as sets and as words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from .._errors import Refused
from .._method.hypothesis import Hypothesis, Question
from .._numerics.box import Box
from .._pymc.relations import MAX_TESTED
from .._pymc.target import Part, label_of, per_element
from .settings import check_choice

Side = Literal["two-sided", "greater", "less"]
# An interval's complement has two boxes to sample for each element.
MAX_IN_INTERVAL = 10
# More elements than this with the same ends are named together.
MAX_SPELLED = 4
POINT_WORDS, INTERVAL_WORDS = ("= {:g}", "≠ {:g}"), ("in [{:g}, {:g}]", "outside [{:g}, {:g}]")


@dataclass(frozen=True)
class Asked(Question):
    """A question, with the elements of the model that are its θ."""

    parts: Sequence[Part]
    has_own_null: bool = False
    notes: tuple[str, ...] = ()

    def of_independent(self, kept: np.ndarray) -> Question:
        """The same question of those elements that the others follow from."""
        if len(kept) == sum(len(part.labels) for part in self.parts):
            return self
        if not self.is_two_sided:
            raise Refused(
                f"The elements of {self.label} are tied together, so they cannot all be given a "
                "side or an interval. Select independent ones with coords=."
            )
        null = self.m0.boxes[0].lower[kept]
        m0, m1 = (replace(h, boxes=[Box(null, null)]) for h in (self.m0, self.m1))
        return Question(self.label, m0, m1)


def _words(parts: Sequence[Part], edges: Box, relation: str, of_any: bool = False) -> str:
    """`relation` is a format of an element's two ends. It holds of all elements, or `of_any`."""
    labels = [label for part in parts for label in part.labels]
    texts = list(map(relation.format, edges.lower, edges.upper))
    if len(labels) > MAX_SPELLED and np.ptp(edges.lower) == np.ptp(edges.upper) == 0:
        names = ", ".join(p.name if p.whole else ", ".join(p.labels) for p in parts)
        return f"{'some' if of_any else 'all'} of {names} {texts[0]}"
    return (" or " if of_any else " and ").join(map("{} {}".format, labels, texts))


def _interval(parts: Sequence[Part], rope: Any) -> tuple[list[Part], Box]:
    """The interval, and the parts with their nulls moved into it if need be."""
    if isinstance(rope, Mapping | str) or not np.iterable(rope) or len(rope := list(rope)) != 2:
        raise Refused(f"rope must be a pair (lower, upper), not {rope!r}.")
    lower, upper = ([per_element(edge, part, (), "rope") for part in parts] for edge in rope)
    box = Box(np.concatenate(lower), np.concatenate(upper))
    if box.empty or np.any(np.isinf(box.lower) & np.isinf(box.upper)):
        raise Refused(
            f"rope must have its lower end below its upper end, and one finite: {tuple(rope)}."
        )

    def centred(part: Part, low: np.ndarray, high: np.ndarray) -> Part:
        middle = np.where(np.isinf(low), high, np.where(np.isinf(high), low, (low + high) / 2))
        inside = (low <= part.null) & (part.null <= high)
        return replace(part, null=np.where(inside, part.null, middle))

    return list(map(centred, parts, lower, upper)), box


def ask(parts: Sequence[Part], alternative: str = "two-sided", rope: Any = None) -> Asked:
    check_choice("alternative", alternative, get_args(Side))
    null = np.concatenate([part.null for part in parts])
    if len(null) > (most := MAX_TESTED if rope is None else MAX_IN_INTERVAL):
        raise Refused(
            f"This tests {len(null)} elements at once, and the limit is {most}. Select some with "
            "coords=, or test the scale of a group effect instead of its elements."
        )
    parts, box = (parts, Box(null, null)) if rope is None else _interval(parts, rope)
    inside, outside = POINT_WORDS if rope is None else INTERVAL_WORDS
    below, above = np.full(len(null), -np.inf), np.full(len(null), np.inf)
    sides = bool(np.isinf(box.upper - box.lower).all())
    m0 = Hypothesis([box], False, _words(parts, box, inside))
    m1 = {
        "two-sided": Hypothesis(m0.boxes, True, _words(parts, box, outside, of_any=True)),
        "greater": Hypothesis([Box(box.upper, above)], False, _words(parts, box, "> {1:g}")),
        "less": Hypothesis([Box(below, box.lower)], False, _words(parts, box, "< {0:g}")),
    }
    m0, other = (replace(hypothesis, marginal=sides) for hypothesis in (m0, m1[alternative]))
    return Asked(label_of(parts), m0, other, parts)
