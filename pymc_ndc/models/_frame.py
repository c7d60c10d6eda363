"""The columns of a pandas or Polars table, as numbers or as factors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._errors import Refused, WrongType
from .._inputs import as_numbers
from .._pymc.predictor import Factor

NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")
LABELS = ("categorical", "string", "boolean")


def column_names(data: Any) -> list[str]:
    if not (isinstance(data, Mapping) or (hasattr(data, "shape") and hasattr(data, "columns"))):
        raise WrongType(
            "data must be a pandas or Polars DataFrame, or a dict of columns, not a "
            f"{type(data).__name__}."
        )
    return list(map(str, _keys(data)))


def _keys(data: Any) -> list[Any]:
    return list(data if isinstance(data, Mapping) else data.columns)


def _series(data: Any, name: str) -> pd.Series:
    if len(keys := [key for key in _keys(data) if str(key) == name]) > 1:
        raise Refused(f"The data have {len(keys)} columns named {name!r}. Rename them.")
    column = data[keys[0]]
    if type(column).__module__.startswith("polars"):
        ordered = type(column.dtype).__name__ == "Enum"
        values = column.to_list()
        column = pd.Categorical(values, list(column.dtype.categories)) if ordered else values
    if np.ndim(column) != 1 or not len(column):
        raise Refused(f"The column {name!r} must have one value for each row, and some rows.")
    if missing := int((series := pd.Series(column)).isna().sum()):
        raise Refused(f"The column {name!r} has {missing} missing values. Drop or fill those rows.")
    return series


def _label(level: Any) -> str:
    """The same for 2 and 2.0, which is what a column of integers becomes after a gap."""
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def _factor(series: pd.Series, name: str) -> Factor:
    values = pd.Categorical(series).remove_unused_categories()
    levels = list(map(_label, values.categories))
    if len(levels) < 2:
        raise Refused(
            f"The factor {name!r} has only one level in the data, {levels[0]!r}. Drop it from the "
            "formula."
        )
    if len(levels) == len(series):
        raise Refused(
            f"The factor {name!r} has another level in every row, so it cannot be told from noise. "
            "Drop it from the formula, or convert it to numbers."
        )
    if len(set(levels)) < len(levels):
        raise Refused(f"Some levels of {name!r} print alike: {levels}. Give them one type.")
    return Factor(frozenset([name]), levels, values.codes.astype(int), 0)


def read_column(data: Any, name: str, as_factor: bool = False) -> Factor | np.ndarray:
    """Text, categories and booleans are always a factor."""
    kind = pd.api.types.infer_dtype(series := _series(data, name))
    if as_factor or kind in LABELS:
        return _factor(series, name)
    if kind not in NUMBERS:
        raise WrongType(
            f"The column {name!r} holds {kind} values. Convert it to numbers, or write it in C() "
            "to make it a factor."
        )
    numbers = as_numbers(series, f"The column {name!r}")
    if np.ptp(numbers) == 0:
        raise Refused(f"The column {name!r} is constant. Drop it from the formula.")
    return numbers
