"""Results in netCDF files. The format is described in docs/saved-results.md."""

import json
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._errors import Refused, WrongType
from .._inputs import as_tree
from .numbers import ESTIMATE, Numbers

FORMAT_VERSION = 2
VERSION_KEY = "pymc_ndc_format_version"
TRACES = ("idata", "null_idata")
TEXTS = ("null_hypothesis", "alt_hypothesis", "basis")
AS_JSON = ("notes", "diagnostics")
NUMBERS = ("log_ndc01", "log_bf01", "mcse", "tau", "n", "nu", "prior_odds", "gamma")
DERIVED = ("log_evidence01", "prob_null", "prob_alt")


def _json(value: Any) -> str:
    return json.dumps(value, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))


def _storable(variable: xr.Variable) -> xr.Variable:
    """netCDF has no Python objects: they become dates, numbers or text."""
    values = np.asarray(variable.values)
    if values.dtype == object:
        kind, flat = pd.api.types.infer_dtype(values.ravel()), values.ravel()
        if kind in ("date", "datetime"):
            flat = pd.to_datetime(flat, utc=True).tz_localize(None).to_numpy()
        elif kind in ("integer", "floating", "boolean"):
            flat = np.array(flat.tolist())
        else:
            flat = np.array([str(x) for x in flat], str)
        values = flat.reshape(values.shape)
    return xr.Variable(variable.dims, values)


def _group(dataset: xr.Dataset) -> xr.Dataset:
    dataset = dataset.reset_index(
        [d for d in dataset.dims if d in dataset.indexes and dataset.indexes[d].nlevels > 1]
    )
    return xr.Dataset(
        {name: _storable(array.variable) for name, array in dataset.data_vars.items()},
        {name: _storable(array.variable) for name, array in dataset.coords.items()},
        {"attrs_json": _json(dataset.attrs)},
    )


def _table(frame: pd.DataFrame, dim: str) -> xr.Dataset:
    columns = {name: (dim, frame[name].to_numpy(float)) for name in frame}
    return xr.Dataset(columns, {dim: np.array(frame.index.tolist(), str)})


def _rows(tree: xr.DataTree, name: str, dim: str, columns: list[str]) -> tuple[Any, ...]:
    """Of a table, each with its label first. An older file has none."""
    if name not in tree.children:
        return ()
    return tuple(zip(*(tree[name][key].values.tolist() for key in (dim, *columns))))


def _restored(node: xr.DataTree) -> xr.Dataset:
    dataset = node.to_dataset()
    return dataset.drop_attrs().assign_attrs(json.loads(dataset.attrs["attrs_json"]))


def _check_path(path: Any) -> None:
    if not isinstance(path, str | PathLike):
        raise WrongType(f"path must be the name of a file, not {path!r}.")


def save(
    result: Numbers,
    conditional: xr.Dataset,
    sensitivity: pd.Series,
    idata: Any,
    null_idata: Any,
    path: str | PathLike[str],
) -> None:
    _check_path(path)
    numbers = {name: getattr(result, name) for name in (*NUMBERS, *DERIVED, "width")}
    attrs = {VERSION_KEY: FORMAT_VERSION} | {
        name: getattr(result, name) for name in (*TEXTS, "unit")
    }
    attrs |= {name: _json(getattr(result, name)) for name in (*AS_JSON, "priors")}
    groups = {"/": xr.Dataset(numbers, attrs=attrs), "conditional": _group(conditional)}
    groups["estimate"] = _table(result.estimate, "quantity")
    groups["sensitivity"] = _table(sensitivity.to_frame("slope"), "variable")
    for name, trace in zip(TRACES, (idata, null_idata)):
        if trace is not None:
            children = as_tree(trace).children.items()
            groups |= {f"{name}/{key}": _group(node.to_dataset()) for key, node in children}
    # Writing beside the target and renaming leaves an earlier file whole if anything fails.
    target = Path(path).resolve()
    with TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder) / "result.nc"
        xr.DataTree.from_dict(groups).to_netcdf(draft, engine="h5netcdf")
        draft.replace(target)


def load(path: str | PathLike[str]) -> tuple[dict[str, Any], Any, Any, xr.Dataset, Any]:
    """The fields of `Numbers`, the two traces, the conditional NDCs, and the slopes."""
    _check_path(path)
    try:
        with xr.open_datatree(path, engine="h5netcdf") as opened:
            tree = opened.load()
    except OSError as error:
        if error.errno:
            raise
        raise Refused(f"{path} is not a netCDF file, or it is damaged: {error}") from None
    if VERSION_KEY not in tree.attrs:
        raise Refused(f"{path} is not a pymc-ndc result. For a trace, use az.from_netcdf.")
    if (version := tree.attrs[VERSION_KEY]) > FORMAT_VERSION:
        raise Refused(f"{path} has format version {version}, which is newer. Upgrade pymc-ndc.")

    def trace(name: str) -> Any:
        if name not in tree.children:
            return None
        groups = {key: _restored(node) for key, node in tree[name].children.items()}
        return xr.DataTree.from_dict(groups)

    # Version 1 has only the bases that name one of the other numbers.
    named = tree.attrs["basis"] in ("ndc", "bayes_factor")
    fields = {name: tree[name].item() for name in NUMBERS} | {k: tree.attrs[k] for k in TEXTS}
    fields["log_other01"] = np.nan if named else tree["log_evidence01"].item()
    notes, fields["diagnostics"] = (json.loads(tree.attrs[name]) for name in AS_JSON)
    fields["notes"] = tuple(notes)
    fields["estimates"] = _rows(tree, "estimate", "quantity", ESTIMATE)
    if "priors" in tree.attrs:
        fields["priors"] = tuple(json.loads(tree.attrs["priors"]))
        fields |= {"unit": tree.attrs["unit"], "width": tree["width"].item()}
    slopes = _rows(tree, "sensitivity", "variable", ["slope"])
    return fields, trace("idata"), trace("null_idata"), _restored(tree["conditional"]), slopes
