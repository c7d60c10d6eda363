"""Pickles whose traces are ArviZ 0's `InferenceData`, a class that ArviZ 1 does not have."""

import pickle
from copy import deepcopy
from os import PathLike
from typing import Any

import xarray as xr


class _InferenceData:
    """Takes the pickled attributes. A copy of it is the tree of its groups."""

    def __deepcopy__(self, memo: dict[int, Any]) -> xr.DataTree:
        groups = {name: x for name, x in vars(self).items() if isinstance(x, xr.Dataset)}
        return xr.DataTree.from_dict({"/": xr.Dataset(attrs=vars(self).get("_attrs")), **groups})


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        is_trace = (module, name) == ("arviz.data.inference_data", "InferenceData")
        return _InferenceData if is_trace else super().find_class(module, name)


def from_pickle(path: str | PathLike[str]) -> Any:
    """As `pickle.load`, but also for results that were pickled under PyMC 5.

    Their traces become `DataTree`s. A pickle can run any code, so open only your own.
    """
    with open(path, "rb") as file:
        return deepcopy(_Unpickler(file).load())
