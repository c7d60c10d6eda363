"""Read a saved result."""

from os import PathLike

from .._report.storage import load
from .._result import Result, StoredDetails


def from_netcdf(path: str | PathLike[str]) -> Result:
    """Read a result that `Result.to_netcdf` saved.

    It has its numbers, traces and conditional NDCs. It does not have the model, which `spectrum`
    and `criteria` need.

    Examples
    --------
    >>> result.to_netcdf("result.nc")
    >>> ndc.from_netcdf("result.nc").log_ndc01 == result.log_ndc01
    True
    """
    numbers, *details = load(path)
    return Result(**numbers, details=StoredDetails(*details))
