"""Read what a user asks: names, text or PyTensor expressions. Nothing here needs the draws."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, get_args

import numpy as np
import pytensor.tensor as pt

from .._errors import Refused, WrongType
from .._inputs import as_numbers
from .._method.constraints import NEGATED
from .._method.hypothesis import Hypothesis
from .._pymc.graph import ModelGraph
from .._pymc.meanings import Meanings
from .._pymc.quantities import Quantities
from .._pymc.relations import MAX_TESTED, Bound, Joined, as_bounds
from .._pymc.target import MAX_SELECTED, Part, element_labels, select_parts, testable
from .._pymc.terms import Meaning
from .._text.parser import parse
from .._text.tree import And, Expression, Name, Relation, Statement
from .question import Asked, Side, ask
from .settings import check_choice

COMPLEMENT, UNCONSTRAINED = "complement", "unconstrained"
SYMBOLS = {"!=": "≠", "<=": "≤", ">=": "≥"}
EVERYTHING = Joined(True, [])


class Stated(NamedTuple):
    """A hypothesis as bounds and as words."""

    bounds: Joined
    words: str


@dataclass(frozen=True)
class Statements:
    """A question of any shape. The `centres` are equalities that give intervals their nulls."""

    m0: Stated
    m1: Stated
    is_complement: bool = False
    centres: tuple[Bound, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return repr(self.m0.words)

    def bounds(self) -> list[Bound]:
        return [*self.m0.bounds.bounds(), *self.m1.bounds.bounds(), *self.centres]


Request = Asked | Statements


def _stated(graph: ModelGraph, asked: Asked, hypothesis: Hypothesis) -> Stated:
    [box], vector = hypothesis.boxes, pt.concatenate([part.values(graph) for part in asked.parts])
    bounds: list[Any] = []
    for i, text in enumerate(label for part in asked.parts for label in part.labels):
        ends = {">": box.lower[i], "<": box.upper[i]}
        ends = {"=": box.lower[i]} if box.lower[i] == box.upper[i] else ends
        bounds += [Bound(vector, i, *end, text) for end in ends.items() if np.isfinite(end[1])]
    inside = Joined(True, bounds)
    return Stated(inside.negated() if hypothesis.outside else inside, hypothesis.words)


def as_statements(graph: ModelGraph, asked: Asked) -> Statements:
    m0, m1 = (_stated(graph, asked, hypothesis) for hypothesis in (asked.m0, asked.m1))
    nulls = np.concatenate([part.null for part in asked.parts])
    centres = (b._replace(operator="=", value=nulls[b.element]) for b in m0.bounds.bounds())
    given = asked.has_own_null and not asked.m0.is_point
    return Statements(m0, m1, asked.m1.outside, tuple(centres) if given else (), asked.notes)


def _negated_words(tree: Statement) -> str:
    if not isinstance(tree, Relation):
        return f"not ({tree.text})"
    operator = NEGATED[tree.operator]
    return f"{tree.left.text} {SYMBOLS.get(operator, operator)} {tree.right.text}"


def items_of(var_names: Any) -> list[Any]:
    several = isinstance(var_names, Iterable) and not hasattr(var_names, "owner")
    return list(var_names) if several and not isinstance(var_names, str) else [var_names]


def _in_words(asked: Asked, groups: Sequence[list[Part]], meanings: Sequence[Meaning]) -> Asked:
    """A test that some terms are absent, each of which is a group of its parts."""
    plain = ((own.m0.words, own.m1.words) for own in map(ask, groups))
    m0, m1 = zip(*(meaning.words or words for meaning, words in zip(meanings, plain)))
    return replace(
        asked,
        m0=replace(asked.m0, words="; and ".join(m0)),
        m1=replace(asked.m1, words="; or ".join(m1)),
    )


class Choices(NamedTuple):
    """The arguments of `hypothesis` that say what is asked of each quantity."""

    coords: Any = None
    null: Any = None
    alternative: str = "two-sided"
    rope: Any = None
    against: Any = COMPLEMENT


@dataclass(frozen=True)
class Reader:
    """Turns the `var_names` of a call into requests."""

    names: Quantities
    meanings: Meanings
    choices: Choices

    def tree(self, item: Any, argument: str = "var_names") -> Expression | Statement:
        if isinstance(item, str):
            return parse(self.meanings.spelt(item), self.names)
        if hasattr(item, "owner"):
            return self.names.tree_of(item)
        hint = ' PyTensor\'s == is not a comparison: write "a = b".' * isinstance(item, bool)
        raise WrongType(
            f"{argument} must be names, text or PyTensor expressions, not {item!r}.{hint}"
        )

    def trees(self, var_names: Any) -> list[Expression | Statement]:
        items = items_of(var_names)
        if not 0 < len(items) <= MAX_SELECTED:
            valid = ", ".join(map(repr, testable(self.names.graph)[:30]))
            raise Refused(f"There is nothing to test, or too much. Pass var_names, from {valid}.")
        return list({tree.text: tree for tree in map(self.tree, items)}.values())

    def _part(self, tree: Expression) -> Part | None:
        """Its null is yet to be set. None for a whole variable, which `coords` may cut."""
        names = self.names
        if isinstance(tree, Name) and (name := names.full_name(tree.name)) not in names.reported:
            if tree.positions is None:
                return None
            positions = tree.positions.ravel()
            labels = element_labels(name, names[name], positions)
            whole = len(positions) == np.prod(list(map(len, names[name])))
            return Part(name, positions, labels, np.empty(0), whole)
        graph = names.graph_of(tree)
        if (count := int(np.prod(names.shape(graph)))) > MAX_SELECTED:
            raise Refused(f"{tree.text!r} has {count} elements, and the limit is {MAX_SELECTED}.")
        labels = [tree.text] if count == 1 else [f"({tree.text})[{i}]" for i in range(count)]
        return Part("", np.arange(count), labels, np.empty(0), False, graph)

    def _items(self, trees: list[Expression]) -> dict[str, Part | None]:
        items = {}
        for tree in trees:
            part = self._part(tree)
            items[self.names.full_name(tree.name) if part is None else tree.text] = part  # type: ignore[union-attr]
        return items

    def _selected(self, items: Mapping[str, Part | None]) -> list[Part]:
        coords, null, *_ = self.choices
        return select_parts(self.names.graph, items, coords, null, self.names.point())

    def parts(self, trees: list[Expression]) -> list[Part]:
        """Each name is a variable here, and never a term."""
        return self._selected(self._items(trees))

    def is_signed(self) -> bool:
        """Whether more is asked of each quantity than if it is 0."""
        _, null, alternative, rope, _ = self.choices
        check_choice("alternative", alternative, get_args(Side))
        values = null.values() if isinstance(null, Mapping) else [null]
        moved = any(x is not None and np.any(as_numbers(x, "null") != 0) for x in values)
        return moved or alternative != "two-sided" or rope is not None

    def _meanings(self, items: Mapping[str, Part | None]) -> dict[str, Meaning]:
        """Of the bare names. One that `coords` cuts is a variable's."""
        graph, coords = self.names.graph, self.choices.coords
        cut = set(coords) if isinstance(coords, Mapping) else set()
        bare = [k for k, part in items.items() if part is None and not cut & set(graph.dims(k))]
        signed = self.is_signed()
        return {name: self.meanings.of(name, bare, signed) for name in bare}

    def _caveats(self, quantities: Iterable[Any], in_text: bool) -> tuple[str, ...]:
        if not self.meanings.formula:
            return ()
        return tuple(self.meanings.terms.caveats(self.names.graph.parents(*quantities), in_text))

    def of_terms(self, trees: list[Expression]) -> Request:
        given, graph = self._items(trees), self.names.graph
        found = self._meanings(given)
        meanings = [found.get(k, Meaning([part] if part else None)) for k, part in given.items()]
        items: dict[str, Part | None] = {}
        for key, meaning in zip(given, meanings):
            items[key] = None
            # A term that has several spreads takes a key for each.
            items |= {key + " " * i: part for i, part in enumerate(meaning.parts or ())}
        parts = iter(self._selected(items))
        groups = [
            [replace(part, patterns=m.patterns) for part in islice(parts, len(m.parts or ()) or 1)]
            for m in meanings
        ]
        asked = self._asked([part for group in groups for part in group])
        if any(meaning.words for meaning in meanings) and not self.is_signed():
            asked = _in_words(asked, groups, meanings)
        if any(meaning.parts for meaning in found.values()):
            asked = replace(asked, label=", ".join(map(repr, given)))
        named = [group[0].values(graph) for k, group in zip(given, groups) if k not in found]
        return self._opposed(replace(asked, notes=self._caveats(named, False)))

    def _is(self, keyword: str) -> bool:
        return isinstance(self.choices.against, str) and self.choices.against.strip() == keyword

    def stated(self, item: Any, argument: str) -> Stated:
        """A whole hypothesis, or the word for none."""
        if isinstance(item, str) and item.strip() == UNCONSTRAINED:
            return Stated(EVERYTHING, UNCONSTRAINED)
        tree = self.tree(item, argument)
        if not isinstance(tree, Statement):
            raise Refused(
                f"In {argument}, {tree.text!r} is a quantity and not a hypothesis. Compare it with "
                f'something, as in "{tree.text} > 0", or write "{UNCONSTRAINED}".'
            )
        return self._bounded(tree)

    def _bounded(self, tree: Statement) -> Stated:
        bounds = as_bounds(self.names, tree)
        if (count := sum(1 for _ in bounds.bounds())) > MAX_TESTED:
            raise Refused(f"That has {count} constraints, and the limit is {MAX_TESTED}.")
        return Stated(bounds, tree.text)

    def _against(self, found: Statements) -> Statements:
        if self._is(COMPLEMENT):
            return found
        m1 = self.stated(self.choices.against, "against")
        notes = self._caveats((bound.quantity for bound in m1.bounds.bounds()), True)
        return replace(found, m1=m1, is_complement=False, notes=(*found.notes, *notes))

    def _asked(self, parts: list[Part]) -> Asked:
        _, null, alternative, rope, _ = self.choices
        return replace(ask(parts, alternative, rope), has_own_null=null is not None)

    def of_parts(self, parts: list[Part]) -> Request:
        notes = self._caveats((part.values(self.names.graph) for part in parts), False)
        return self._opposed(replace(self._asked(parts), notes=notes))

    def _opposed(self, asked: Asked) -> Request:
        if self._is(COMPLEMENT):
            return asked
        if self.choices.alternative != "two-sided":
            raise Refused("alternative and against each say what M1 is. Pass one of them.")
        return self._against(as_statements(self.names.graph, asked))

    def _centres(self, m0: Stated) -> tuple[Bound, ...]:
        """`null` at each quantity that has both a lower and an upper bound."""
        if (null := self.choices.null) is None:
            return ()
        below, above = ({b.key: b for b in m0.bounds.bounds() if b.operator[0] == s} for s in "<>")
        centres = [below[key] for key in below if key in above]
        if not (centres and isinstance(null, int | float | np.number) and np.isfinite(null)):
            raise Refused(
                f"{m0.words!r} states its own values. With it, null= can only be one number: the "
                "centre of an interval."
            )
        return tuple(bound._replace(operator="=", value=float(null)) for bound in centres)

    def of_statement(self, tree: Statement) -> Statements:
        defaults = Choices()._asdict()
        for name in ("coords", "alternative", "rope"):
            if not isinstance(value := getattr(self.choices, name), type(defaults[name])) or (
                value != defaults[name]
            ):
                raise Refused(
                    f"{tree.text!r} is a whole hypothesis, so {name}= has nothing to act on. Write "
                    "labels and bounds in the text, and M1 as against=."
                )
        m0 = self._bounded(tree)
        m1 = Stated(m0.bounds.negated(), _negated_words(tree))
        notes = self._caveats((bound.quantity for bound in m0.bounds.bounds()), True)
        return self._against(Statements(m0, m1, True, self._centres(m0), notes))

    def request(self, var_names: Any) -> Request:
        """All of `var_names` as one question."""
        trees: list[Any] = self.trees(var_names)
        stated = [tree for tree in trees if isinstance(tree, Statement)]
        if not stated:
            return self.of_terms(trees)
        if len(stated) < len(trees):
            raise Refused(
                "var_names has both quantities and hypotheses. Write each as a hypothesis, such as "
                '"b = 0".'
            )
        words = " and ".join(f"({tree.text})" for tree in stated)
        return self.of_statement(And(tuple(stated), words) if stated[1:] else stated[0])
