"""From a text to a tree, with Python's precedence. Nothing in the text is ever evaluated."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd

from .._errors import Refused, WrongType
from .spelling import mistake
from .tokens import FUNCTIONS, Scanner, Token
from .tree import And, Call, Expression, Name, Not, Number, Operator, Or, Relation, Statement

__all__ = ["FUNCTIONS", "MAX_DEPTH", "MAX_LENGTH", "parse"]

# In characters: room for 50 labelled elements with names as long as a Bambi interaction's.
MAX_LENGTH = 4000
# Of a tree, and of parentheses. A sum is as deep as it is long. Code that recurses on a tree can
# take several frames a level within Python's limit of 1,000.
MAX_DEPTH = 100

# How tightly each operator binds.
OR, AND, NOT, RELATION, SUM, PRODUCT, SIGN, POWER = range(1, 9)
BINDING = {
    **{"or": OR, "and": AND, "+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "^": POWER},
    **dict.fromkeys(get_args(Operator), RELATION),
}
ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "div", "^": "pow"}
REDUCTIONS = ("mean", "sum")


class _Parsed(NamedTuple):
    """A node, with a span that includes its parentheses. A statement has no `shape`."""

    node: Any
    start: int
    end: int
    shape: tuple[int, ...] | None
    depth: int = 1


class _Parser:
    """Precedence climbing, over one cut of the text."""

    def __init__(self, scanner: Scanner, tokens: list[Token]) -> None:
        self.scanner, self.text, self.pending = scanner, scanner.text, tokens[::-1]

    def whole(self) -> Expression | Statement:
        parsed = self._climb(OR, 1)
        if (token := self.pending[-1]).value == ")":
            raise mistake(self.text, token.start, "This parenthesis was never opened.")
        if token.kind != "end":
            raise self._stray_comma(token)
        return parsed.node

    def _stray_comma(self, token: Token) -> Refused:
        message = "A comma cannot come here. Join statements with 'and', and write 0.5 with a dot."
        return mistake(self.text, token.start, message)

    def _check_depth(self, depth: int, position: int) -> None:
        if depth > MAX_DEPTH:
            raise mistake(
                self.text,
                position,
                f"The text is more than {MAX_DEPTH} operations deep, which is the limit. Use sum() "
                "or mean() on a vector, or a Deterministic.",
            )

    def _shape(self, parts: Sequence[_Parsed]) -> tuple[int, ...]:
        """The shape that the parts broadcast to, if all are quantities."""
        shape: tuple[int, ...] = ()
        for part in parts:
            if part.shape is None:
                message = f"{part.node.text!r} is a statement, but a quantity is needed here."
                raise mistake(self.text, part.start, message)
            try:
                shape = np.broadcast_shapes(shape, part.shape) if part.shape else shape
            except ValueError:
                message = f"{part.node.text!r} has shape {part.shape}, which does not fit {shape}."
                raise mistake(self.text, part.start, message) from None
        return shape

    def _statements(self, parts: Sequence[_Parsed]) -> tuple[Statement, ...]:
        for part in parts:
            if part.shape is not None:
                raise mistake(
                    self.text,
                    part.start,
                    f"{part.node.text!r} is a quantity, but a statement is needed here, such as "
                    f"'{part.node.text} = 0'.",
                )
        return tuple(part.node for part in parts)

    def _above(
        self, parts: Sequence[_Parsed], start: int, end: int, shape: Any, kind: type, *fields: Any
    ) -> _Parsed:
        """A node of some kind, whose children are the parts."""
        depth = 1 + max(part.depth for part in parts)
        self._check_depth(depth, parts[-1].start)
        return _Parsed(kind(*fields, self.text[start:end]), start, end, shape, depth)

    def _call(self, function: str, parts: Sequence[_Parsed], start: int, end: int) -> _Parsed:
        shape = self._shape(parts)
        if function in REDUCTIONS:
            if not shape:
                message = f"{function} takes a vector, and {parts[0].node.text!r} is one number."
                raise mistake(self.text, parts[0].start, message)
            shape = ()
        return self._above(parts, start, end, shape, Call, function, tuple(p.node for p in parts))

    def _joined(self, kind: type, parts: Sequence[_Parsed]) -> _Parsed:
        return self._above(
            parts, parts[0].start, parts[-1].end, None, kind, self._statements(parts)
        )

    def _relation(self, operator: str, left: _Parsed, right: _Parsed) -> _Parsed:
        self._shape([left, right])
        fields = operator, left.node, right.node
        return self._above([left, right], left.start, right.end, None, Relation, *fields)

    def _climb(self, weakest: int, depth: int) -> _Parsed:
        """An operand, and all that follows it with operators that bind at least so tightly."""
        self._check_depth(depth, self.pending[-1].start)
        left = self._operand(depth)
        while (binding := BINDING.get(self.pending[-1].value, 0)) >= weakest:
            if binding >= SUM:
                function = ARITHMETIC[self.pending.pop().value]
                right = self._climb(SIGN if binding == POWER else binding + 1, depth + 1)
                left = self._call(function, [left, right], left.start, right.end)
                continue
            operators, parts = [], [left]
            while BINDING.get(self.pending[-1].value) == binding:
                operators.append(self.pending.pop().value)
                parts.append(self._climb(binding + 1, depth + 1))
            if binding == RELATION:
                parts = list(map(self._relation, operators, parts, parts[1:]))
            left = self._joined(Or if binding == OR else And, parts) if parts[1:] else parts[0]
        return left

    def _operand(self, depth: int) -> _Parsed:
        token = self.pending.pop()
        start, end = token.start, token.end
        if token.kind == "number":
            return _Parsed(Number(self.scanner.number(token), self.text[start:end]), start, end, ())
        if token.kind == "name":
            return self._name(token)
        if token.kind == "function":
            parts = [self._climb(OR, depth + 1)]
            while self.pending[-1].value == ",":
                self.pending.pop()
                parts.append(self._climb(OR, depth + 1))
            end = self._close(token)
            if len(parts) != (count := FUNCTIONS[token.value]):
                needed = "1 argument" if count == 1 else f"{count} arguments"
                raise mistake(self.text, start, f"{token.value} takes {needed}, not {len(parts)}.")
            return self._call(token.value, parts, start, end)
        if token.value == "(":
            return self._climb(OR, depth + 1)._replace(start=start, end=self._close(token))
        if token.value == "not":
            part = self._climb(NOT, depth + 1)
            return self._above([part], start, part.end, None, Not, *self._statements([part]))
        part = self._climb(SIGN, depth + 1)
        if token.value == "-":
            return self._call("neg", [part], start, part.end)
        return part._replace(start=start, shape=self._shape([part]))

    def _name(self, token: Token) -> _Parsed:
        name, start, end = token.value, token.start, token.end
        positions = self.scanner.labelled(name).positions(*token.labels) if token.labels else None
        whole = tuple(map(len, self.scanner.variables[name]))
        shape = whole if positions is None else positions.shape
        return _Parsed(Name(name, positions, self.text[start:end]), start, end, shape)

    def _close(self, opening: Token) -> int:
        token = self.pending.pop()
        if token.kind == "end":
            raise mistake(self.text, opening.end - 1, "This parenthesis is never closed.")
        if token.value != ")":
            raise self._stray_comma(token)
        return token.end


def _ambiguity(text: str, token: Token, rival: Token) -> Refused:
    span = text[token.start : token.end]
    if rival.end < token.end:
        cure = "For the other reading, put backticks around each name in it."
    elif rival.kind == "number":
        cure = "For the number, spell it another way, such as 1.0 for 1."
    else:
        cure = f"For {rival.value!r}, put backticks around that name alone."
    return mistake(
        text,
        token.start,
        f"{span!r} can be read in two ways. For the variable {token.value!r}, write it in "
        f"backticks: `{span}`. {cure}",
    )


def parse(text: str, variables: Mapping[str, Sequence[pd.Index]]) -> Expression | Statement:
    """The tree of a quantity or a statement.

    `variables` maps each name to the labels of its axes, of which a scalar has none.
    """
    if not isinstance(text, str):
        raise WrongType(f"A hypothesis must be text, not a {type(text).__name__}.")
    if len(text) > MAX_LENGTH:
        message = f"The text has {len(text)} characters, and the limit is {MAX_LENGTH}."
        raise mistake(text, MAX_LENGTH, message)
    if text in variables:
        return Name(text, None, text.strip())
    scanner = Scanner(text, variables)
    tokens = scanner.longest()
    tree = _Parser(scanner, tokens).whole()
    # What a summary prints always means that element, whatever else it could mean.
    if isinstance(tree, Name) and len(tokens) == 2:
        return tree
    for token, rival in scanner.rivals(tokens):
        try:
            _Parser(scanner, rival).whole()
        except Refused:
            continue
        raise _ambiguity(text, token, rival[tokens.index(token)])
    return tree
