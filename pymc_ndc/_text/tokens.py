"""Cut a text into tokens, by the model's own names.

A name can be anything, so a text may be cut in several ways. Operands and operators alternate,
which rules most of them out here. The parser judges the rest.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from math import isfinite, pi
from typing import Literal, NamedTuple, get_args

import pandas as pd

from .._errors import Refused
from .labels import LISTED, Labelled
from .spelling import (
    DASHES,
    NUMBER,
    after_space,
    folded,
    in_word,
    is_boundary,
    mistake,
    nearest,
    word_end,
)
from .tree import Operator

# Each function's number of arguments.
FUNCTIONS: dict[str, int] = {
    **dict.fromkeys(["exp", "log", "log2", "log10", "log1p", "expm1", "sqrt", "abs"], 1),
    **dict.fromkeys(["logit", "expit", "probit", "invprobit"], 1),
    **dict.fromkeys(["sin", "cos", "tan", "arcsin", "arccos", "arctan", "tanh", "arctanh"], 1),
    **dict.fromkeys(["mean", "sum"], 1),
    **dict.fromkeys(["min", "max"], 2),
}
ALIASES = {
    **dict.fromkeys(["invlogit", "inv_logit", "sigmoid", "logistic", "plogis"], "expit"),
    **dict.fromkeys(["pnorm", "Phi"], "invprobit"),
    **{"qlogis": "logit", "qnorm": "probit"},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tanh")},
}
# What may follow an operand, and what may come before one.
INFIX = {
    **{symbol: symbol for symbol in ("+", "-", "*", "/", "^", "<", ">", "=", "!=", ",", ")")},
    **dict.fromkeys(DASHES, "-"),
    **dict.fromkeys("×·⋅∗", "*"),
    **dict.fromkeys(["<=", "≤", "⩽"], "<="),
    **dict.fromkeys([">=", "≥", "⩾"], ">="),
    **dict.fromkeys(["and", "&", "&&"], "and"),
    **dict.fromkeys(["or", "|", "||"], "or"),
    **{"**": "^", "÷": "/", "==": "=", "≠": "!="},
}
PREFIX = {"+": "+", "(": "(", "not": "not", **dict.fromkeys(f"-{DASHES}", "-")}
_NUMBER = re.compile(NUMBER)
# What an unknown name is taken to run on with: anything up to a space, a label or a relation.
_RUN = re.compile(r"[^\s\[=<>≤≥≠]*")


class Token(NamedTuple):
    """`value` is the canonical symbol, function or name. A function's token includes its "("."""

    kind: Literal["number", "name", "function", "prefix", "infix", "end"]
    value: str
    start: int
    end: int
    labels: tuple[int, int] | None = None  # from after a name's "[" to after its "]"


class Place(NamedTuple):
    """A position in the text, and whether an operand is due there."""

    position: int
    operand: bool


class Scanner:
    """All the ways to cut one text."""

    def __init__(self, text: str, variables: Mapping[str, Sequence[pd.Index]]) -> None:
        self.text, self.variables = text, variables
        self._names: dict[str, list[str]] = {}
        for name in variables:
            self._names.setdefault(folded(name), []).append(name)
        self._sorted = sorted(self._names)
        self._labelled: dict[str, Labelled] = {}
        self._start = Place(after_space(text, 0), True)
        self._options: dict[Place, list[Token]] = {}
        pending = [self._start]
        while pending:
            if (place := pending.pop()) not in self._options:
                self._options[place] = self._tokens(place)
                pending += [self._after(token) for token in self._options[place]]
        # The tokens from which the end of the text can be reached.
        self._viable: dict[Place, list[Token]] = {}
        for place in sorted(self._options, reverse=True):
            options = self._options[place]
            self._viable[place] = [
                t for t in options if t.kind == "end" or self._viable[self._after(t)]
            ]

    def labelled(self, name: str) -> Labelled:
        if name not in self._labelled:
            self._labelled[name] = Labelled(name, self.variables[name], self.text)
        return self._labelled[name]

    def number(self, token: Token) -> float:
        value = pi if token.value == "pi" else float(folded(token.value))
        if not isfinite(value):
            raise mistake(self.text, token.start, "This number is too large to be finite.")
        return value

    def _after(self, token: Token) -> Place:
        complete = token.kind in ("number", "name", "end") or token[:2] == ("infix", ")")
        return Place(after_space(self.text, token.end), not complete)

    def _spelt(self, span: str) -> list[str]:
        return [span] if span in self.variables else self._names.get(folded(span), [])

    def _bare_names(self, start: int) -> Iterator[tuple[str, int]]:
        """Each name that begins here and ends at a boundary, with its end."""
        text = self.text
        for end in range(start + 1, len(text) + 1):
            if is_boundary(text, end) and not text[end - 1].isspace():
                key = folded(text[start:end])
                i = bisect_left(self._sorted, key)
                if i == len(self._sorted) or not self._sorted[i].startswith(key):
                    return
                yield from ((name, end) for name in self._spelt(text[start:end]))

    def _bracket(self, end: int) -> int | None:
        """Where the labels begin, if some follow."""
        position = after_space(self.text, end)
        return position + 1 if self.text.startswith("[", position) else None

    def _with_labels(self, name: str, start: int, end: int) -> list[Token]:
        if (first := self._bracket(end)) is None:
            return [Token("name", name, start, end)]
        closes = self.labelled(name).readings(first)
        return [Token("name", name, start, close, (first, close)) for close in closes]

    def _quoted_name(self, start: int) -> list[tuple[str, int]]:
        close = self.text.find("`", start + 1) if self.text[start] == "`" else -1
        names = self._spelt(self.text[start + 1 : close]) if close > 0 else []
        return [(name, close + 1) for name in names]

    def _plain(self, start: int) -> list[Token]:
        return [t for n, end in self._bare_names(start) for t in self._with_labels(n, start, end)]

    def _named(self, start: int) -> list[Token]:
        text, tokens = self.text, self._plain(start)
        if quoted := self._quoted_name(start):
            return tokens + [t for n, end in quoted for t in self._with_labels(n, start, end)]
        if text[start] == "`":
            for token in self._plain(after_space(text, start + 1)):
                if text.startswith("`", close := after_space(text, token.end)):
                    tokens.append(token._replace(start=start, end=close + 1))
        return tokens

    def _symbol(self, start: int, symbols: Mapping[str, str]) -> tuple[str, int] | None:
        text = self.text
        ends = [word_end(text, start)] if in_word(text[start]) else [start + 2, start + 1]
        for end in (end for end in ends if end <= len(text)):
            if symbol := symbols.get(text[start:end].lower()):
                return symbol, end
        return None

    def _tokens(self, place: Place) -> list[Token]:
        """Those that can begin at a place, the longest first."""
        text, start = self.text, place.position
        if start == len(text):
            return [] if place.operand else [Token("end", "", start, start)]
        if not place.operand:
            symbol = self._symbol(start, INFIX)
            return [Token("infix", symbol[0], start, symbol[1])] if symbol else []
        tokens = self._named(start)
        word = text[start : (end := word_end(text, start))]
        function, opening = ALIASES.get(word, word), after_space(text, end)
        if function in FUNCTIONS and text.startswith("(", opening):
            # A name beats a function: Bambi calls a term log(x).
            if all(token.end <= opening for token in tokens):
                tokens.append(Token("function", function, start, opening + 1))
        elif word in ("pi", "π") and word not in self.variables:
            tokens.append(Token("number", "pi", start, end))
        if (number := _NUMBER.match(text, start)) and is_boundary(text, number.end()):
            tokens.append(Token("number", number[0], start, number.end()))
        if symbol := self._symbol(start, PREFIX):
            tokens.append(Token("prefix", symbol[0], start, symbol[1]))
        return sorted(tokens, key=lambda token: (-token.end, token.labels is not None))

    def _onwards(self, token: Token) -> list[Token]:
        tokens = [token]
        while tokens[-1].kind != "end":
            tokens.append(self._viable[self._after(tokens[-1])][0])
        return tokens

    def longest(self) -> list[Token]:
        """The cut that takes the longest token at each step."""
        if not self._viable[self._start]:
            raise self._mistake()
        return self._onwards(self._viable[self._start][0])

    def rivals(self, tokens: list[Token]) -> Iterator[tuple[Token, list[Token]]]:
        """Each cut that leaves `tokens` at a name, with that name."""
        for i, token in enumerate(tokens):
            for other in self._viable[Place(token.start, True)][1:] if token.kind == "name" else []:
                rest = self._onwards(other)
                inside = (t for t in rest if t.kind == "infix" and t.start < token.end)
                # Bambi's x|g is never "x or g".
                if all(self.text[t.start] != "|" for t in inside):
                    yield token, tokens[:i] + rest

    def _mistake(self) -> Refused:
        """Why no cut reaches the end, told where the longest tokens stop."""
        text, place, taken = self.text, self._start, []
        while options := self._options[place]:
            taken.append(options[0])
            place = self._after(options[0])
        at = place.position
        if at == len(text):
            return mistake(text, at, "The text ends where a name or a number should come.")
        # The tokens that run up to here with no space may be the start of a misspelt name.
        starts = [at]
        for token in reversed(taken):
            if token.end != starts[-1] or token.labels or token.value in get_args(Operator):
                break
            starts.append(token.start)
        if place.operand:
            return self._not_an_operand(at, starts)
        last = taken[-1]
        if last.kind == "name" and not last.labels and text[last.start] != "`":
            if text[at] == "(":
                return self._unknown([last.start], at)
            if last.end == at and text[at] in ":.":
                return self._unknown(starts[1:], at)
        message = f"Expected an operator, such as *, =, < or 'and', before {text[at]!r}."
        longer = [n for n in self.variables if n.startswith(f"{text[last.start : last.end]} ")]
        if longer:
            words = " ".join(text[last.start :].split()[: len(longer[0].split())])
            message += f" Or did you mean {nearest([words], longer)[1]!r}?"
        return mistake(text, at, message)

    def _not_an_operand(self, at: int, starts: list[int]) -> Refused:
        text = self.text
        quoted = text[at] == "`"
        if quoted and "`" not in text[at + 1 :]:
            return mistake(text, at, "This backtick is never closed.")
        names = self._quoted_name(at) or list(self._bare_names(at + quoted))
        if names and (first := self._bracket(names[-1][1])):
            labelled = self.labelled(names[-1][0])
            if not labelled.readings(first):
                return labelled.mistake(first)
        if quoted:
            return self._no_such_name([(at + 1, text.index("`", at + 1))])
        if text[at] in "'\"‘“":
            return mistake(text, at, "Write a name as it is, or in backticks.")
        if not in_word(text[at]) or self._symbol(at, INFIX):
            found = text[at : max(word_end(text, at), at + 1)]
            return mistake(text, at, f"Expected a name or a number, not {found!r}.")
        if (number := _NUMBER.match(text, at)) and self._spelt(
            text[number.end() : word_end(text, number.end())]
        ):
            return mistake(text, number.end(), "Write * between a number and a name.")
        return self._unknown(starts, at)

    def _unknown(self, starts: list[int], at: int) -> Refused:
        """For an unknown word at `at`, which may be part of a name that begins at any `starts`."""
        text, end = self.text, word_end(self.text, at)
        word = text[starts[0] : end]
        if ALIASES.get(word, word) in FUNCTIONS:
            return mistake(text, starts[0], f"{word!r} is a function. Write {word}(...).")
        if text.startswith("(", after_space(text, end)):
            terms = [name for name in self.variables if "(" in name]
            call = text[starts[0] : text.find(")", end) + 1 or end]
            message = f"{word!r} is not a function. The nearest is "
            message += f"{nearest([word], [*FUNCTIONS, *ALIASES])[1]!r}"
            message += f", and the nearest name is {nearest([call], terms)[1]!r}." if terms else "."
            return mistake(text, starts[0], message)
        # A misspelt name may be the word, its run, or its run and the next, if names have spaces.
        run = match.end() if (match := _RUN.match(text, end)) else end
        further = word_end(text, after_space(text, run))
        ends = dict.fromkeys(e for e in (end, run, further) if e > at)
        return self._no_such_name(
            [(s, e) for s in dict.fromkeys([starts[0], starts[-1]]) for e in ends]
        )

    def _no_such_name(self, spans: list[tuple[int, int]]) -> Refused:
        words = [self.text[start:end].strip() for start, end in spans]
        i, name = nearest(words, self.variables)
        message = f"{words[i]!r} is not a variable of the model."
        message += f" The nearest is {name!r}." if self.variables else ""
        if 1 < len(self.variables) <= LISTED:
            message += f" Choose from {', '.join(map(repr, self.variables))}."
        return mistake(self.text, spans[i][0], message)
