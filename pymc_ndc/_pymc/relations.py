"""A statement as a tree whose leaves each compare one number of the model with a constant."""

import re
from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from .._errors import Refused
from .._method.constraints import HOLDS, MIRRORED, NEGATED
from .._text.tree import And, Call, Not, Relation, Statement
from .quantities import Quantities

# A test's dense matrices grow with the square of its elements.
MAX_TESTED = 500


class Bound(NamedTuple):
    """One element of the vector `quantity` stands in this relation to a `value`."""

    quantity: Any
    element: int
    operator: str
    value: float
    text: str  # of the element
    # Of the two sides, where the quantity is their difference.
    log_ratio: Any = None

    @property
    def key(self) -> str:
        """The same for two bounds on one quantity."""
        return re.sub(r"\s*([-+*/^(),])\s*", r"\1", self.text)


class Joined(NamedTuple):
    """All of the `parts` hold, or else any one."""

    every: bool
    parts: list[Joined | Bound]

    def bounds(self) -> Iterator[Bound]:
        for part in self.parts:
            yield from [part] if isinstance(part, Bound) else part.bounds()

    def indicator(self) -> Any:
        """A graph that is true where it holds."""
        parts = [
            HOLDS[p.operator](p.quantity[p.element], p.value)
            if isinstance(p, Bound)
            else p.indicator()
            for p in self.parts
        ]
        return reduce(pt.and_ if self.every else pt.or_, parts)

    def negated(self) -> Joined:
        parts = [
            p._replace(operator=NEGATED[p.operator]) if isinstance(p, Bound) else p.negated()
            for p in self.parts
        ]
        return Joined(not self.every, parts)


def _of_relation(names: Quantities, tree: Relation) -> Joined:
    """A relation between vectors holds of every element, and they differ if any one does."""
    graph, left, right, operator = names.graph, tree.left, tree.right, str(tree.operator)
    varies = [bool(graph.parents(names.graph_of(x)) & set(graph.free)) for x in (left, right)]
    if varies == [False, True]:
        left, right, operator = right, left, MIRRORED[operator]
    quantity, text, values, log_ratio = names.graph_of(left), left.text, np.zeros(()), None
    if all(varies):
        subtracted = f"({right.text})" if isinstance(right, Call) else right.text
        other, text = names.graph_of(right), f"{left.text} - {subtracted}"
        quantity, log_ratio = quantity - other, (pt.log(quantity) - pt.log(other)).ravel()
    elif not np.isfinite(values := names.constant(right)).all():
        raise Refused(f"In {tree.text!r}, {right.text!r} is not a finite number.")
    # A bound on a size is an interval, whose quantity is smooth.
    interval = operator[0] in "<>" and bool(np.all(values > 0))
    if interval := interval and isinstance(left, Call) and left.function == "abs":
        [inner] = left.arguments  # type: ignore[union-attr]
        quantity, text = names.graph_of(inner), inner.text
    shape = np.broadcast_shapes(names.shape(quantity), values.shape)
    if not 0 < (count := int(np.prod(shape))) <= MAX_TESTED:
        raise Refused(
            f"{tree.text!r} is about {count} elements, and the limit is {MAX_TESTED}. Name some by "
            "their labels."
        )
    vector = pt.broadcast_to(quantity, shape).ravel()
    parts: list[Any] = [
        Bound(
            vector, i, operator, float(value), text if count == 1 else f"({text})[{i}]", log_ratio
        )
        for i, value in enumerate(np.broadcast_to(values, shape).ravel())
    ]
    if interval:
        mirrored = (p._replace(operator=MIRRORED[operator], value=-p.value) for p in parts)
        parts = [Joined("<" in operator, list(pair)) for pair in zip(mirrored, parts)]
    return Joined(operator != "!=", parts)


def as_bounds(names: Quantities, tree: Statement) -> Joined:
    if isinstance(tree, Relation):
        return _of_relation(names, tree)
    if isinstance(tree, Not):
        return as_bounds(names, tree.term).negated()
    return Joined(isinstance(tree, And), [as_bounds(names, term) for term in tree.terms])
