"""Fewer steps for the same values, by algebra that needs the shapes and the data to be known.

It works on copies of a program's slots. Of their example values, only the shapes still hold.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any

import numpy as np

from .affine import Affine, affine_forms
from .arrays import positions_of, take, weighted_sum
from .elementwise import FUNCTIONS, PULLBACKS
from .step import Step, with_ndim
from .tracer import MAX_DEPTH, Slot, needed_for, summands

# Among the distrusted operations, this turns all of it off.
SIMPLIFICATION = "the graph as written"
# Picking out more elements one by one is slower than the views that it would replace.
MAX_PICKED = 64
# The least and the greatest value of a function.
RANGES = {"Sigmoid": (0, 1), "Exp": (0, np.inf), "Softplus": (0, np.inf)}


def _like(slot: Slot, step: Step, inputs: list[Slot]) -> Slot:
    return Slot(slot.value, True, False, any(s.differentiable for s in inputs), step, inputs)


def _join_moves(order: Sequence[Slot]) -> None:
    """A chain of slices, reshapes and placings that reads one array becomes one step."""
    views: dict[Slot, tuple[Slot, np.ndarray]] = {}
    for slot in order:
        moved = slot.moved
        if not (moved and slot.step) or np.size(slot.value) > MAX_PICKED:
            continue
        found = {s: views.get(s) or (s, positions_of(s.value)) for s in moved if s.varies}
        if len(sources := {source for source, _ in found.values()}) > 1:
            continue
        # -1 marks a constant element, which a later step may yet overwrite.
        marks = {s: found[s][1] if s.varies else np.full(np.shape(s.value), -1) for s in moved}
        batches = (marks[s][None] if s in marks else s.batch for s in slot.inputs)
        source, index = views[slot] = sources.pop(), slot.step.forward(*batches)[0, ...]
        if source not in moved and source.value.dtype == slot.value.dtype and np.all(index >= 0):
            slot.step, slot.inputs = take(index, np.shape(source.value)), [source]


def _switch_first(slot: Slot) -> Iterator[Slot]:
    """Choose between two arguments of one function, and not between its two values.

    It gives the new slots that this one then needs.
    """
    test, a, b = slot.inputs
    if not all(s.varies and s.is_like(slot) for s in (a, b)):
        return
    if a.name in PULLBACKS and a.name == b.name and len(a.inputs) == 1:
        if a.inputs[0].is_like(slot) and b.inputs[0].is_like(slot):
            inner = copy(slot)
            inner.inputs = [test, *a.inputs, *b.inputs]
            slot.step, slot.inputs, slot.name, slot.node = a.step, [inner], a.name, a.node
            yield from _switch_first(inner)
            yield inner
        return
    for negated, plain, sign in ((a, b, -1.0), (b, a, 1.0)):
        if negated.name == "Neg" and negated.inputs[0] is plain:
            step = Step(lambda x, sign=sign: (x != 0) * (2 * sign) - sign)
            signs = Slot(step.forward(test.value))
            if test.varies:
                signs.varies, signs.step, signs.inputs = True, step, [test]
                yield signs
            slot.step = Step(FUNCTIONS["Mul"], PULLBACKS["Mul"])
            slot.inputs, slot.name = [signs, plain], "Mul"


def _skip_function(slot: Slot) -> None:
    """A bound that a function always keeps is broken only by NaN, which its argument shows."""
    value, bound = slot.inputs
    if value.name in RANGES and not bound.varies and np.size(bound.value) == 1:
        low, high = RANGES[value.name]
        if np.all(bound.value <= low if slot.name == "GE" else bound.value >= high):
            slot.step, slot.inputs, slot.name = Step(lambda x: x == x), value.inputs, ""


def _squares(scaling: Any) -> Step:
    """The sum of the squares of x, after any `scaling` by a second input."""

    def forward(x: np.ndarray, by: Any = None) -> np.ndarray:
        x = x.reshape(len(x), -1)
        x = scaling(x, by.reshape(-1, 1)) if scaling else x
        return np.vecdot(x, x)

    def backward(i: int, g: np.ndarray, out: Any, x: np.ndarray, by: Any = None) -> np.ndarray:
        if i:  # only a divisor varies
            return (-2 * g * out).reshape(by.shape) / by
        g = with_ndim(g + g, x.ndim)
        if not scaling:
            return x * g
        # Each factor is scaled by itself, since the square of a tiny divisor would underflow.
        by = by.reshape(-1, *g.shape[1:])
        return scaling(x, by) * scaling(g, by)

    return Step(forward, backward)


def _sum_of_squares(total: Slot, x: Slot, forms: dict[Slot, Affine]) -> list[Slot]:
    """New slots, of which the last is the sum of x², and the rest are what that needs."""
    scaling, by = None, []
    if x.name in ("TrueDiv", "Mul") and len(x.inputs) == 2:
        top, factor = x.inputs[:: -1 if x.name == "Mul" and x.inputs[1].varies else 1]
        simple = factor.is_real and (x.name == "TrueDiv" or not factor.varies)
        if simple and np.size(factor.value) == 1 and top.varies and top.is_like(x):
            x, scaling, by = top, np.multiply if x.name == "Mul" else np.divide, [factor]
    shorter = forms[x].with_same_norm() if x in forms else None
    return [*filter(None, [shorter]), _like(total, _squares(scaling), [shorter or x, *by])]


def _join_sums(slot: Slot, forms: dict[Slot, Affine]) -> Iterator[Slot]:
    """Nested sums become one. It gives the new slots that this one then needs."""
    terms = list(summands(slot, 1.0, MAX_DEPTH))
    squares = [s.name == "Sqr" and s.inputs[0].is_like(s) for _, s in terms]
    # Any other scalar sum may be a difference that has to be exactly zero.
    if not (slot.weights or any(squares) or any(s.weights for s in slot.inputs)):
        return
    inputs = []
    for (_, term), is_square in zip(terms, squares):
        new = _sum_of_squares(slot, term.inputs[0], forms) if is_square else []
        yield from new
        inputs.append(new[-1] if new else term)
    slot.step, slot.inputs = weighted_sum([weight for weight, _ in terms], inputs), inputs


@np.errstate(all="ignore")
def simplified(live: Sequence[Slot], results: Sequence[Slot]) -> tuple[list[Slot], list[Slot]]:
    """Other slots, in order, and those of them that have the values of `results`."""
    copies, order = {slot: copy(slot) for slot in live}, list[Slot]()
    for slot in copies.values():
        slot.inputs = [copies.get(s, s) for s in slot.inputs]
        if slot.name == "Switch":
            order.extend(_switch_first(slot))
        elif slot.name in ("GE", "LE"):
            _skip_function(slot)
        order.append(slot)
    results = [copies.get(slot, slot) for slot in results]
    forms, needed, kept = affine_forms(order), set(results), []
    # From the outputs down, so that nothing is worked out for a step that another absorbs.
    for slot in filter(needed.__contains__, reversed(order)):
        new = []
        if slot.weights or (slot.name == "Add" and slot.is_real and not np.ndim(slot.value)):
            new = list(_join_sums(slot, forms))
        elif slot in forms and (product := forms[slot].as_product()):
            slot.step, slot.inputs, slot.node = product.step, product.inputs, None
        kept += [slot, *reversed(new)]
        needed.update(s for user in (slot, *new) for s in user.inputs)
    _join_moves(kept := kept[::-1])
    return needed_for(results, kept), results
