"""A hypothesis is a set of values of the tested parameter θ, and a question is two of them."""

from dataclasses import dataclass

import numpy as np

from .._numerics.box import Box
from .._numerics.normal import log_box_mass


@dataclass(frozen=True)
class Hypothesis:
    """A box of values of θ, or all that is `outside` it.

    A point is a box with no width, and the unconstrained model is what is outside a point. A side
    or an interval is a box, and an order is a side for each of some differences. `words` is
    how a result prints it.
    """

    box: Box
    outside: bool = False
    words: str = ""

    @property
    def is_point(self) -> bool:
        return not self.outside and np.array_equal(self.box.lower, self.box.upper)

    @property
    def is_unconstrained(self) -> bool:
        return self.outside and np.array_equal(self.box.lower, self.box.upper)

    def boxes(self, support: Box) -> list[Box]:
        """Disjoint boxes that hold all of its volume within a support. A point has none."""
        if self.is_unconstrained:
            return [support]
        boxes = self.box.complement() if self.outside else [self.box]
        return [inside for box in boxes if not (inside := box.within(support)).empty]

    def normal_log_mass(self, centre: np.ndarray, precision: np.ndarray, support: Box) -> float:
        """The log probability that a normal variable is both in this set and in a support."""
        if self.outside and not (self.is_unconstrained or support.bounded) and len(centre) > 1:
            return float(np.log1p(-np.exp(log_box_mass(self.box, centre, precision))))
        return np.logaddexp.reduce(
            [log_box_mass(b, centre, precision) for b in self.boxes(support)]
        )


@dataclass(frozen=True)
class Question:
    """M0 against M1. M0's box holds the model's null value, and M1 is not a point.

    The `label` names θ in messages.
    """

    label: str
    m0: Hypothesis
    m1: Hypothesis

    @property
    def is_two_sided(self) -> bool:
        """Whether this is a point against the unconstrained model, as the paper's tests are."""
        return self.m0.is_point and self.m1.is_unconstrained
