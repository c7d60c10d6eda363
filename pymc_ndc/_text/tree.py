"""What a text parses to. Each node's `text` is its span of the source."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Operator = Literal["=", "!=", "<", ">", "<=", ">="]


@dataclass(frozen=True)
class Number:
    value: float
    text: str


@dataclass(frozen=True, eq=False)
class Name:
    """A variable, or some of its elements.

    `positions` are in the flattened variable: 0-d for one element, shaped for a partial selection,
    and None for the whole variable.
    """

    name: str
    positions: np.ndarray | None
    text: str

    # The generated methods would fail on an array.
    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Name) or (self.name, self.text) != (other.name, other.text):
            return False
        return np.array_equal(np.asarray(self.positions), np.asarray(other.positions))

    def __hash__(self) -> int:
        return hash((self.name, self.text))


@dataclass(frozen=True, eq=False)
class Given:
    """A quantity that was passed as a graph, and not as text."""

    value: Any
    text: str


@dataclass(frozen=True)
class Call:
    """A function, or one of the operators "add", "sub", "mul", "div", "pow" and "neg"."""

    function: str
    arguments: tuple[Expression, ...]
    text: str


@dataclass(frozen=True)
class Relation:
    operator: Operator
    left: Expression
    right: Expression
    text: str


@dataclass(frozen=True)
class And:
    """Also a chain such as `a < b < c`, as the relations of its neighbours."""

    terms: tuple[Statement, ...]
    text: str


@dataclass(frozen=True)
class Or:
    terms: tuple[Statement, ...]
    text: str


@dataclass(frozen=True)
class Not:
    term: Statement
    text: str


Expression = Number | Name | Given | Call
Statement = Relation | And | Or | Not
