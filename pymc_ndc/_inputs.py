"""What users pass, in one form: columns as arrays of finite floats, and traces as trees."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ._errors import Refused, WrongType


def as_numbers(values: Any, name: str) -> np.ndarray:
    """Lists, arrays, and pandas or Polars objects of any numeric type."""
    try:
        array = np.asarray(values)
        missing = pd.isna(array) | np.ma.getmask(values if np.ma.isMaskedArray(values) else 0)
        if array.dtype.kind not in "biufO" or any(isinstance(x, str) for x in array.flat[:1000]):
            raise TypeError
        numbers = np.where(missing, np.nan, array).astype(float)
    except TypeError, ValueError:
        raise WrongType(
            f"{name} must be numbers in a regular shape. Convert text and categories first."
        ) from None
    if bad := int((~np.isfinite(numbers)).sum()):
        raise Refused(f"{name} has {bad} missing or infinite values. Drop or replace them.")
    return numbers


def as_tree(trace: Any, argument: str = "idata") -> xr.DataTree:
    """A trace, or one group or variable of it, as a DataTree, without copying its values."""
    if isinstance(trace, xr.DataTree):
        if trace.children or not trace.data_vars:
            return trace
        trace = trace.to_dataset()  # one group, such as idata.posterior
    if isinstance(trace, xr.DataArray) and trace.name is not None:
        trace = trace.to_dataset()
    if isinstance(trace, xr.Dataset):
        return xr.DataTree.from_dict({"posterior": trace})
    raise WrongType(
        f"{argument} must be what pm.sample returns, not a {type(trace).__name__}. Sample with "
        "return_inferencedata=True, or read a file with az.from_netcdf."
    )
