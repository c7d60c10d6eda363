"""What differs between PyMC 5 (with ArviZ 0) and PyMC 6 (with ArviZ 1)."""

from typing import Any

import pymc as pm
import xarray as xr

from .._errors import Refused, WrongType

PYMC_5 = pm.__version__.startswith("5.")


def as_tree(trace: Any, argument: str = "idata") -> xr.DataTree:
    """A trace of either version as a DataTree, without copying its values."""
    if isinstance(trace, xr.DataTree):
        if trace.children or not trace.data_vars:
            return trace
        trace = trace.to_dataset()  # one group, such as idata.posterior
    if isinstance(trace, xr.DataArray) and trace.name is not None:
        trace = trace.to_dataset()
    if isinstance(trace, xr.Dataset):
        return xr.DataTree.from_dict({"posterior": trace})
    if hasattr(trace, "to_datatree"):
        return xr.DataTree.from_dict({group: trace[group] for group in trace.groups()})
    raise WrongType(
        f"{argument} must be what pm.sample returns, not a {type(trace).__name__}. Sample with "
        "return_inferencedata=True, or read a file with az.from_netcdf."
    )


def as_trace(tree: xr.DataTree) -> Any:
    """The kind of trace that this PyMC's pm.sample returns."""
    if not PYMC_5:
        return tree
    import arviz as az

    return az.InferenceData(**{name: node.to_dataset() for name, node in tree.children.items()})


def backend_arguments(backend: str | None) -> dict[str, Any]:
    """How pm.sample is told the backend."""
    if backend is None:
        return {}
    return {"compile_kwargs": {"mode": compile_mode(backend)}} if PYMC_5 else {"backend": backend}


def compile_mode(backend: str | None) -> str | None:
    """PyTensor's name for the mode that compiles with this backend."""
    modes = {None: None, "numba": "NUMBA", "jax": "JAX", "c": "FAST_RUN" if PYMC_5 else "CVM"}
    if not isinstance(backend, str | None) or backend not in modes:
        raise Refused(f"backend must be 'numba', 'c', 'jax' or None, not {backend!r}.")
    return modes[backend]
