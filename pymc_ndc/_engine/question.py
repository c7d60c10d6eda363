"""The two hypotheses, as regions of the tested parameter and as words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._api.settings import check_choice
from .._errors import Refused
from .._numerics.box import Box
from .._pymc.target import Part, per_element

MAX_TESTED = 500
MAX_IN_INTERVAL = 10
SIDES = ("two-sided", "greater", "less")


@dataclass(frozen=True)
class Region:
    """A box, or all that is outside it."""

    box: Box
    outside: bool = False

    def boxes(self, support: Box) -> list[Box]:
        boxes = self.box.complement() if self.outside else [self.box]
        return [inside for box in boxes if not (inside := box.within(support)).empty]


@dataclass(frozen=True)
class Question:
    parts: Sequence[Part]
    alternative: str = "two-sided"
    rope: Box | None = None

    @property
    def label(self) -> str:
        return ", ".join(repr(p.name if p.whole else ", ".join(p.labels)) for p in self.parts)

    @property
    def null(self) -> np.ndarray:
        return np.concatenate([part.null for part in self.parts])

    @property
    def plain(self) -> bool:
        return self.alternative == "two-sided" and self.rope is None

    def regions(self, kept: np.ndarray) -> tuple[Region | None, Region | None]:
        """M0's and M1's. None is the point null for M0, and everywhere for M1."""
        if self.plain:
            return None, None
        if len(kept) < len(self.null):
            raise Refused(
                f"The elements of {self.label} are tied together, so they cannot all be given a "
                "side or an interval. Select independent ones with coords=."
            )
        inner, everything = self.rope or Box(self.null, self.null), Box.everything(len(kept))
        full = {
            "two-sided": Region(inner, outside=True),
            "greater": Region(replace(everything, lower=inner.upper)),
            "less": Region(replace(everything, upper=inner.lower)),
        }
        return Region(self.rope) if self.rope else None, full[self.alternative]

    def words(self) -> tuple[str, str]:
        labels = [label for part in self.parts for label in part.labels]
        edges = self.rope or Box(self.null, self.null)
        inside = "in [{0:g}, {1:g}]" if self.rope else "= {0:g}"
        other = "outside [{0:g}, {1:g}]" if self.rope else "≠ {0:g}"
        other = {"greater": "> {1:g}", "less": "< {0:g}"}.get(self.alternative, other)
        joiner = " or " if self.alternative == "two-sided" else " and "
        if len(labels) > 4 and np.ptp(edges.lower) == np.ptp(edges.upper) == 0:
            names = ", ".join(p.name if p.whole else ", ".join(p.labels) for p in self.parts)
            ends, some = (edges.lower[0], edges.upper[0]), "some" if joiner == " or " else "all"
            return (
                f"all of {names} {inside.format(*ends)}",
                f"{some} of {names} {other.format(*ends)}",
            )
        ends_of = list(zip(labels, edges.lower, edges.upper))
        return (
            " and ".join(f"{label} {inside.format(a, b)}" for label, a, b in ends_of),
            joiner.join(f"{label} {other.format(a, b)}" for label, a, b in ends_of),
        )


def ask(parts: Sequence[Part], alternative: str = "two-sided", rope: Any = None) -> Question:
    check_choice("alternative", alternative, SIDES)
    size, most = (
        sum(len(p.labels) for p in parts),
        MAX_TESTED if rope is None else MAX_IN_INTERVAL,
    )
    if size > most:
        raise Refused(
            f"This tests {size} elements at once, and the limit is {most}. Select some with "
            "coords=, or test the scale of a group effect instead of its elements."
        )
    if rope is None:
        return Question(parts, alternative)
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
        return replace(
            part, null=np.where((low <= part.null) & (part.null <= high), part.null, middle)
        )

    return Question(list(map(centred, parts, lower, upper)), alternative, box)
