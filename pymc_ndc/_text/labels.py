"""From the labels between a variable's brackets to its elements.

A label may hold commas and brackets itself, so every way to cut the text is tried on the axes.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._errors import Refused
from .spelling import after_space, folded, mistake, nearest

_DELIMITER = re.compile(r"[,\]]")
# The exponent is short, since Decimal raises an error on a huge one.
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,4})?")
_POSITION = re.compile(r"-?[0-9]{1,18}")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9:.]+(?:Z|[-+][0-9:]+)?)?")
_DURATION = re.compile(r"-?[0-9]+ ?[A-Za-z]+")
# Another spelling of a label is at most this much longer than its printed one: in quotation marks,
# with trailing zeros, or as a date to the nanosecond.
EXTRA_LENGTH = 40
# An axis with no more labels than this has them all listed in a message.
LISTED = 12


class Fit(IntEnum):
    """How a text matches a label. Where it matches several, the first of these wins."""

    PRINTED = 0
    FOLDED = 1
    QUOTED = 2
    EQUAL = 3
    POSITION = 4


class Pick(NamedTuple):
    """The places on an axis that one label names, or None for all of them."""

    fit: Fit
    places: tuple[int, ...] | None


Reading = tuple[Pick, ...]


def _table(keys: Iterable[Any]) -> dict[Any, list[int]]:
    table: dict[Any, list[int]] = {}
    for i, key in enumerate(keys):
        table.setdefault(key, []).append(i)
    return table


def _value(text: str) -> Any:
    """What a folded label stands for, so that 2 is 2.0, TRUE is True, and (a,1) is ('a', 1)."""
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    if text.lower() in ("true", "false"):
        return text.lower()
    if _DATE.fullmatch(text):
        try:
            return pd.Timestamp(text)
        except ValueError:
            return text
    if "," in text:
        # NumPy's scalars print their type inside a tuple.
        bare = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text)
        return re.sub(r"""[ '"]""", "", bare)
    return text


class Axis:
    """One axis's labels. Each table is built when it is first needed, as an axis may be long."""

    def __init__(self, index: pd.Index) -> None:
        self.index = index
        self.texts = [str(label) for label in index]
        self.printed = _table(self.texts)
        self.folded = _table(map(folded, self.texts))
        self.longest = max(map(len, self.folded), default=0) + EXTRA_LENGTH

    @cached_property
    def _values(self) -> dict[Any, list[int]]:
        table = _table(_value(folded(text)) for text in self.texts)
        # ArviZ prints NumPy's scalars: 0.1 for a float32, and UTC for a date with a time zone.
        if self.index.dtype == np.float32:
            table = _table(_value(str(label)) for label in self.index.to_numpy()) | table
        if isinstance(self.index.dtype, pd.DatetimeTZDtype):
            table |= _table(self.index.tz_convert(None))
            table |= _table(self.index.tz_localize(None).date)
        return table

    @cached_property
    def numeric(self) -> bool:
        """Judged by how the labels print, since Bambi makes strings of a factor's numbers."""
        other = ("true", "false", "nan", "inf", "-inf", "<na>")
        return all(_NUMBER.fullmatch(text) or text.lower() in other for text in self.folded)

    def _equal(self, key: str) -> list[int] | None:
        if self.index.dtype.kind == "m" and _DURATION.fullmatch(key):
            try:
                key = str(pd.Timedelta(key))
            except ValueError, OverflowError:
                return None
        value = _value(key)
        if isinstance(value, pd.Timestamp) and len(key) == len("2020-01-01"):
            return self._values.get(value.date()) or self._values.get(value)
        return self._values.get(value)

    def pick(self, text: str) -> Pick | None:
        key = folded(text)
        if places := self.printed.get(text):
            return Pick(Fit.PRINTED, tuple(places))
        if places := self.printed.get(text.strip()) or self.folded.get(key):
            return Pick(Fit.FOLDED, tuple(places))
        if key == ":":
            return Pick(Fit.FOLDED, None)
        if len(key) > 1 and key[0] == key[-1] and key[0] in "`'\"":
            inner = text.strip()[1:-1]
            key = folded(inner)
            places = self.printed.get(inner) or self.folded.get(key) or self._equal(key)
            return Pick(Fit.QUOTED, tuple(places)) if places else None
        if places := self._equal(key):
            return Pick(Fit.EQUAL, tuple(places))
        length = len(self.texts)
        if _POSITION.fullmatch(key) and not self.numeric and -length <= int(key) < length:
            return Pick(Fit.POSITION, (int(key) % length,))
        return None


class Labelled:
    """One variable's axes, read against one text."""

    def __init__(self, name: str, indexes: Sequence[pd.Index], text: str) -> None:
        self.name, self.text = name, text
        self.axes = [Axis(index) for index in indexes]
        self.shape = tuple(len(index) for index in indexes)
        self._readings: dict[tuple[int, int], dict[int, list[Reading]]] = {}

    def _spans(self, axis: Axis, start: int) -> Iterator[tuple[int, str]]:
        """Each text that could be a label, with the position of the comma or bracket after it."""
        # A printed label follows ", ", and may begin with a space of its own.
        start += self.text[start - 1 : start + 1] == ", "
        for match in _DELIMITER.finditer(self.text, start):
            span = self.text[start : match.start()]
            yield match.start(), span
            if len(folded(span)) > axis.longest:
                return

    def _picks(self, axis: Axis, start: int) -> Iterator[tuple[int, Pick]]:
        return ((end, pick) for end, span in self._spans(axis, start) if (pick := axis.pick(span)))

    def _rank(self, reading: Reading) -> tuple[int, int, int]:
        """Labels come before positions, and one element before several."""
        named = sum(pick.places is not None for pick in reading)
        fits = [pick.fit for pick in reading]
        return fits.count(Fit.POSITION), -named, sum(fits)

    def readings(self, start: int, axis: int = 0) -> dict[int, list[Reading]]:
        """The best readings of the labels from `start`, by the position after the last bracket."""
        if axis == len(self.axes):
            return {}
        if (start, axis) not in self._readings:
            found: dict[int, list[Reading]] = {}
            for end, pick in self._picks(self.axes[axis], start):
                closed = self.text[end] == "]"
                rests = {end + 1: [()]} if closed else self.readings(end + 1, axis + 1)
                for close, options in rests.items():
                    found.setdefault(close, []).extend((pick, *rest) for rest in options)
            for close, tied in found.items():
                best = min(map(self._rank, tied))
                # Two show an ambiguity, and keeping all could take exponential time.
                found[close] = [reading for reading in tied if self._rank(reading) == best][:2]
            self._readings[start, axis] = found
        return self._readings[start, axis]

    def positions(self, start: int, end: int) -> np.ndarray | None:
        """The elements that one of the `readings` selects, or None for all."""
        reading, *others = self.readings(start)[end]
        if others:
            raise mistake(
                self.text,
                start,
                f"These labels of {self.name!r} can be read in two ways. Put backticks around "
                "each label.",
            )
        chosen: list[Any] = [slice(None)] * len(self.axes)
        for i, (_, places) in enumerate(reading):
            if places and len(places) > 1:
                raise mistake(
                    self.text,
                    start,
                    f"{len(places)} labels of {self.name!r} read as "
                    f"{self.axes[i].texts[places[0]]!r}, so that selects no single element. Give "
                    "the dimension distinct labels.",
                )
            chosen[i] = places[0] if places else chosen[i]
        if all(pick.places is None for pick in reading):
            return None
        grids = np.indices(self.shape, sparse=True)
        cells = [np.broadcast_to(grid, self.shape)[tuple(chosen)] for grid in grids]
        return np.asarray(np.ravel_multi_index(cells, self.shape))

    def mistake(self, start: int) -> Refused:
        """Why there are no `readings`."""
        text, name, count = self.text, self.name, len(self.axes)
        if not count:
            return mistake(text, start - 1, f"{name!r} is a scalar, so it has no labels.")
        if "]" not in text[start:]:
            return mistake(text, start - 1, "This bracket is never closed.")
        for axis in self.axes:
            if not (ends := [end for end, _ in self._picks(axis, start)]):
                return self._unknown(axis, start)
            start = ends[-1] + 1
        dimensions = "1 dimension" if count == 1 else f"{count} dimensions"
        return mistake(text, start - 1, f"That is too many labels: {name!r} has {dimensions}.")

    def _unknown(self, axis: Axis, start: int) -> Refused:
        position, name = after_space(self.text, start), self.name
        spans = [span.strip() for _, span in self._spans(axis, start)]
        if not axis.texts:
            return mistake(self.text, position, f"{name!r} has no elements.")
        # The label that was meant holds no more delimiters than some real one does.
        most = max(len(_DELIMITER.findall(label)) for label in axis.printed)
        spans = spans[: min(most, LISTED) + 1]
        i, label = nearest(spans, axis.printed)
        message = f"{spans[i]!r} is not a label of {name!r}"
        message += f" in dimension {self.axes.index(axis) + 1}" if len(self.axes) > 1 else ""
        message += f". The nearest is {label!r}."
        if len(axis.texts) <= LISTED:
            message += f" Choose from {', '.join(map(repr, axis.texts))}."
        if axis.numeric and _POSITION.fullmatch(folded(spans[i])):
            message += " Where the labels are numbers, a number is never a position."
        for k, other in enumerate(self.axes[1:], 1):
            if axis is self.axes[0] and folded(spans[i]) in other.folded:
                message += f" For dimension {k + 1}, write {name}[{':, ' * k}{spans[i]}]."
        return mistake(self.text, position, message)
