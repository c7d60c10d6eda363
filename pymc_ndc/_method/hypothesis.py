"""A hypothesis is a set of values of the tested parameter θ, and a question is two of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._numerics.box import Box
from .._numerics.normal import log_box_mass
from .._numerics.polytope import Cell, Polytope


@dataclass(frozen=True)
class Hypothesis:
    """Disjoint boxes of values of θ, or all that is `outside` them.

    A point is a box with no width, and the unconstrained model is what is outside a point. A side
    or an interval is a box, and an order is a side for each of some differences. Where there are
    more bounds than θ has elements, the boxes are of `forms` @ θ, which begin with θ itself.
    `words` is how a result prints it.

    The prior is renormalised within it given θ's parents, which so keep their priors, as they do at
    a point. A `marginal` one is instead an event of the whole model, with one probability.
    """

    boxes: Sequence[Box]
    outside: bool = False
    words: str = ""
    forms: np.ndarray | None = None
    marginal: bool = False

    @property
    def _has_no_width(self) -> bool:
        return np.array_equal(self.boxes[0].lower, self.boxes[0].upper)

    @property
    def is_point(self) -> bool:
        return not self.outside and self._has_no_width

    @property
    def is_unconstrained(self) -> bool:
        return self.outside and self._has_no_width

    @cached_property
    def _own_boxes(self) -> Sequence[Box]:
        if not self.outside:
            return self.boxes
        left = [Box.everything(self.boxes[0].size)]
        for box in self.boxes:
            left = [part for kept in left for part in kept.without(box)]
        return left

    def hull(self, size: int) -> Box:
        """A box of θ that holds it."""
        lower, upper = np.array([(box.lower, box.upper) for box in self._own_boxes]).swapaxes(0, 1)
        return Box(lower.min(axis=0)[:size], upper.max(axis=0)[:size])

    def _cut(self, support: Box) -> list[Box]:
        limits = support.padded(self.boxes[0].size)
        return [inside for box in self._own_boxes if not (inside := box.within(limits)).empty]

    def cells(self, support: Box) -> list[Cell]:
        """Disjoint sets that hold all of its volume within a support. A point has none."""
        if self.is_unconstrained:
            return [support]
        if self.forms is None:
            return list(self._cut(support))
        cells = (Polytope(self.forms, box).simplest() for box in self._cut(support))
        return [cell for cell in cells if not cell.empty]

    def scaled(self, centre: np.ndarray, factor: float) -> Hypothesis:
        centre = centre if self.forms is None else self.forms @ centre
        return replace(self, boxes=[box.scaled(centre, factor) for box in self.boxes])

    def normal_log_mass(self, centre: np.ndarray, precision: np.ndarray, support: Box) -> float:
        """The log probability that a normal variable is both in this set and in a support."""
        if self.is_unconstrained:
            return log_box_mass(support, centre, precision)
        if self.outside and not support.bounded and len(centre) > 1:
            inside = replace(self, outside=False).normal_log_mass(centre, precision, support)
            return float(np.log1p(-np.exp(inside)))
        logs = [log_box_mass(box, centre, precision, self.forms) for box in self._cut(support)]
        return np.logaddexp.reduce(logs)


def unconstrained(null: np.ndarray) -> Hypothesis:
    return Hypothesis([Box(null, null)], outside=True)


@dataclass(frozen=True)
class Question:
    """M0 against M1, which is not a point. An M0 that is one is the model's null value.

    The `label` names θ in messages.
    """

    label: str
    m0: Hypothesis
    m1: Hypothesis

    @property
    def is_two_sided(self) -> bool:
        """Whether this is a point against the unconstrained model, as the paper's tests are."""
        return self.m0.is_point and self.m1.is_unconstrained

    @property
    def is_partition(self) -> bool:
        """Whether M1 is all that is outside a region, M0."""
        return self.m1.outside and self.m1.boxes is self.m0.boxes and not self.m0.is_point
