"""Which spellings count as the same, which is nearest, and how a mistake is shown."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Collection, Sequence
from difflib import SequenceMatcher

from .._errors import Refused

# What a typesetter puts for a minus, a hyphen or a quotation mark.
DASHES = "−–‐‑"
_PLAIN = str.maketrans(f"{DASHES}‘’“”", "----''\"\"")
# A number without a sign. `\d` would take the digits of every script.
NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?"
_SPACE = re.compile(r"[\s\u200b\ufeff]*")
# difflib takes about a second for 10,000 candidates. A slip leaves one end of a word whole, so it
# is given only this many on each side in alphabetical order, read from either end.
NEIGHBOURS = 250
# difflib is quadratic in a word's length, and this much of a word tells it from others.
COMPARED_LENGTH = 60
# A message shows this many characters on each side of a mistake, so that its line does not wrap.
CONTEXT = 38


def folded(text: str) -> str:
    """One form for spellings that look alike: in accents, dashes, quotation marks and spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFD", text).translate(_PLAIN)
    return " ".join(text.split())


def after_space(text: str, start: int) -> int:
    match = _SPACE.match(text, start)
    return match.end() if match else start


def is_mark(character: str) -> bool:
    """Whether this is an accent or a vowel sign, which belongs to the character before it."""
    return unicodedata.category(character).startswith("M")


def in_word(character: str) -> bool:
    return character.isalnum() or character == "_" or is_mark(character)


def word_end(text: str, start: int) -> int:
    return next((i for i in range(start, len(text)) if not in_word(text[i])), len(text))


def is_boundary(text: str, end: int) -> bool:
    """Whether a name or a number can end here, without cutting a word."""
    if end == len(text):
        return True
    return not (is_mark(text[end]) or (in_word(text[end - 1]) and in_word(text[end])))


def _neighbours(word: str, candidates: Collection[str], step: int) -> list[str]:
    ordered = sorted(candidate[::step] for candidate in candidates)
    i = bisect_left(ordered, word[::step])
    return [x[::step] for x in ordered[max(i - NEIGHBOURS, 0) : i + NEIGHBOURS]]


def nearest(words: Sequence[str], candidates: Collection[str]) -> tuple[int, str]:
    """The index of the word that is most like some candidate, and that candidate."""
    best, matcher = (-1.0, 0, ""), SequenceMatcher()
    for i, word in enumerate(words):
        matcher.set_seq2(folded(word).casefold()[:COMPARED_LENGTH])
        near = _neighbours(word, candidates, 1) + _neighbours(word, candidates, -1)
        for candidate in dict.fromkeys(near):
            matcher.set_seq1(folded(candidate).casefold()[:COMPARED_LENGTH])
            if matcher.quick_ratio() > best[0] and (ratio := matcher.ratio()) > best[0]:
                best = ratio, i, candidate
    return best[1:]


def _width(character: str) -> int:
    """In a terminal's columns."""
    if unicodedata.category(character) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def mistake(text: str, position: int, message: str) -> Refused:
    """A refusal that gives the column, and shows the text with a caret under it."""
    start, end = max(position - CONTEXT, 0), position + CONTEXT
    before = ("..." if start else "") + text[start:position]
    line = before + text[position:end] + ("..." if end < len(text) else "")
    line = "".join(c if c.isprintable() else " " for c in line)
    indent = " " * sum(map(_width, line[: len(before)]))
    return Refused(f"At column {position + 1}: {message}\n    {line}\n    {indent}^")
