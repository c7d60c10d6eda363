"""A formula's text as a response and terms. formulae parses it, and nothing is evaluated."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from formulae import expr
from formulae.parser import ParseError, Parser
from formulae.scanner import ScanError, Scanner
from formulae.token import Token

from .._errors import Refused, WrongType

FACTOR_CALLS = ("C", "factor", "as.factor")
SYNTAX = (
    'Write "y ~ a + b", with : and * for interactions, ** for those up to an order, - to drop a '
    "term, . for all other columns, C(x) for a number that is a factor, and `backticks` around a "
    "name with spaces."
)
Columns = frozenset[str]


class Formula(NamedTuple):
    """Each term is some columns. The `factors` are those that were written in C()."""

    response: str
    terms: list[tuple[str, ...]]
    factors: set[str]


def _tree(text: str) -> Any:
    try:
        tokens = Scanner(text).scan(add_intercept=False)
        # The parser has no rule for a dot, so it gets a name that no column can have.
        parser = Parser([Token("IDENTIFIER", "") if t.kind == "PERIOD" else t for t in tokens])
        tree = parser.parse()
    except ScanError, ParseError, IndexError, RecursionError:
        tree = None
    # The parser stops without complaint at what it cannot read, such as a second word.
    if not (isinstance(tree, expr.Binary) and tree.operator.kind == "TILDE" and parser.at_end()):
        hint = " Name random factors in random=, and not with |." * ("|" in text)
        raise Refused(f"The formula {text!r} cannot be read. {SYNTAX}{hint}")
    return tree


def _name(node: Any) -> str | None:
    if isinstance(node, expr.QuotedName):
        return node.expression.lexeme[1:-1]
    return node.name.lexeme if isinstance(node, expr.Variable) and not node.level else None


def _crossed(left: list[Columns], right: list[Columns]) -> list[Columns]:
    return [a | b for a, b in product(left, right)]


class _Expansion:
    """Terms as sets of columns, since formulae's own take a:b and b:a for two."""

    def __init__(self, columns: Sequence[str], response: Any) -> None:
        self.columns, self.factors, self.order = columns, set[str](), list[str]()
        self.response = self._column(response)

    def _column(self, node: Any) -> str:
        if (name := _name(node)) is None:
            raise Refused(
                "A formula takes columns as they are, and no functions or numbers. Add what you "
                f"need, such as a log or a square, to the data as a column. {SYNTAX}"
            )
        if name not in self.columns:
            raise Refused(f"The data have no column {name!r}. Choose from {list(self.columns)}.")
        self.order.append(name)
        return name

    def terms(self, node: Any) -> list[Columns]:
        if isinstance(node, expr.Grouping):
            return self.terms(node.expression)
        if isinstance(node, expr.Binary):
            return list(dict.fromkeys(self._joined(node)))
        if _name(node) == "":
            self.order += self.columns
            return [frozenset([name]) for name in self.columns if name != self.response]
        if isinstance(node, expr.Literal) and node.value == 1:
            return [frozenset()]
        if isinstance(node, expr.Unary) or getattr(node, "value", None) == 0:
            raise _no_intercept()
        if (
            isinstance(node, expr.Call)
            and _name(node.callee) in FACTOR_CALLS
            and node.args[1:] == []
        ):
            self.factors.add(self._column(node := next(iter(node.args), None)))
        return [frozenset([self._column(node)])]

    def _joined(self, node: Any) -> list[Columns]:
        kind = node.operator.kind
        if kind == "PIPE":
            raise Refused('Write (1|id) as + id, with random="id". For random slopes, use Bambi.')
        left = self.terms(node.left)
        if kind == "STAR_STAR" and type(order := getattr(node.right, "value", None)) is int:
            if len(left) < 2 or order < 1:
                raise Refused("** crosses the terms of a sum. For a power, add a column.")
            found = left
            for _ in range(min(order, len(left)) - 1):
                found = list(dict.fromkeys(_crossed(found, left)))
            return found
        if kind not in ("PLUS", "MINUS", "COLON", "STAR"):
            raise Refused(f"This formula cannot have {node.operator.lexeme!r}. {SYNTAX}")
        right = self.terms(node.right)
        if kind == "MINUS":
            if frozenset() in right:
                raise _no_intercept()
            return [term for term in left if term not in right]
        crossed = [] if kind == "PLUS" else _crossed(left, right)
        return crossed if kind == "COLON" else [*left, *right, *crossed]


def _no_intercept() -> Refused:
    return Refused("The priors need the intercept, so the formula cannot drop it with 0 or -1.")


def read_formula(text: Any, columns: Sequence[str]) -> Formula:
    """The terms are in R's order: main effects first."""
    if not isinstance(text, str):
        raise WrongType(f'formula must be text, such as "y ~ a * b", not a {type(text).__name__}.')
    tree = _tree(text)
    found = _Expansion(columns, tree.left)
    terms = [tuple(sorted(term, key=found.order.index)) for term in found.terms(tree.right) if term]
    if any(found.response in term for term in terms):
        raise Refused(f"{found.response!r} is the response, so it cannot be in a term too.")
    return Formula(found.response, sorted(terms, key=len), found.factors)
