"""Users' columns and tables, as arrays of finite floats."""

from typing import Any

import numpy as np
import pandas as pd

from ._errors import Refused, WrongType


def as_numbers(values: Any, name: str) -> np.ndarray:
    """Lists, arrays, and pandas or Polars objects of any numeric type."""
    try:
        array = np.asarray(values)
        missing = pd.isna(array) | np.ma.getmask(values if np.ma.isMaskedArray(values) else 0)
        if array.dtype.kind not in "biufO" or any(isinstance(x, str) for x in array.flat[:1000]):
            raise TypeError
        numbers = np.where(missing, np.nan, array).astype(float)
    except (TypeError, ValueError):
        raise WrongType(
            f"{name} must be numbers in a regular shape. Convert text and categories first."
        ) from None
    if bad := int((~np.isfinite(numbers)).sum()):
        raise Refused(f"{name} has {bad} missing or infinite values. Drop or replace them.")
    return numbers
