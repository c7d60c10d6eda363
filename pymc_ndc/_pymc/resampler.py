"""NUTS on one model with many data sets, compiled once."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import nutpie
import xarray as xr
from pytensor.compile import SharedVariable

from .._errors import Refused, WrongType
from .._inputs import as_tree
from .graph import ModelGraph, joint_terms_allowed, total
from .traces import Fit, read

# Shorter than pm.sample's run, since it is repeated for every data set. Chains that fail their
# checks are sampled further, as for any trace.
DEFAULTS = {"draws": 500, "tune": 300, "chains": 4, "target_accept": 0.8}


def check_fits(graph: ModelGraph, shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Refuse data that the model cannot read, or that would change its parameters' `shapes`."""
    try:
        point = graph.typical_point()
        graph.evaluate([total(graph.terms().values())], point)
    except (ValueError, IndexError) as error:
        raise Refused(f"The data's shapes or indices do not fit the model: {error}") from None
    for name, shape in shapes.items():
        if point[name].shape != shape:
            raise Refused(f"These data change the shape of {name!r}, which must stay {shape}.")


class Resampler:
    """A model that nutpie has compiled once, to be sampled with one data set after another."""

    def __init__(self, graph: ModelGraph, arguments: Mapping[str, Any]) -> None:
        self._graph = graph
        self._arguments: dict[str, Any] = DEFAULTS | dict(arguments)

    @cached_property
    def _compiled(self) -> Any:
        """Not until some data have passed their checks, since it takes seconds."""
        with joint_terms_allowed(bool(self._graph.summed)):
            return nutpie.compile_pymc_model(self._graph.model, var_names=list(self._graph.free))

    @staticmethod
    def check_arguments(arguments: Mapping[str, Any]) -> None:
        if unknown := sorted(set(arguments) - set(DEFAULTS)):
            raise WrongType(f"Of pm.sample's arguments this takes {list(DEFAULTS)}, not {unknown}.")

    def __call__(self, graph: ModelGraph, rng: np.random.Generator) -> Fit:
        """The posterior for the data that `graph` holds."""
        # Compiled code does not check lengths and indices, so NumPy does it first.
        check_fits(graph, self._graph.shapes)
        # The caller has checked this. Anything else would keep its old value in the compiled model.
        if fixed := [v.name for v in graph.data if not isinstance(v, SharedVariable)]:
            raise TypeError(f"Only pm.Data can be replaced in a compiled model, and not {fixed}.")
        # Compilation drops the data that the log density does not read.
        held = {variable.name for variable in self._compiled.shared_var_keys} - {None}
        updates = {v.name: x for v, x in graph.data.items() if v.name in held}
        compiled = self._compiled.with_data(**updates)
        seed = int(rng.integers(2**31))
        options = {"seed": seed, "progress_bar": False, "save_warmup": False} | self._arguments
        try:
            trace = nutpie.sample(compiled, **options)
        except RuntimeError as error:  # as nutpie reports a failure to initialise
            raise Refused(
                "The sampler found no point at which these data are possible. Check that they are "
                f"in the likelihood's range. ({str(error).splitlines()[0]})"
            ) from None
        tree = as_tree(trace)
        if tree["posterior"].sizes["draw"] < self._arguments["draws"]:
            raise KeyboardInterrupt  # nutpie catches it, and returns the draws so far
        groups = {name: tree[name].to_dataset() for name in ("posterior", "sample_stats")}
        fit = read(graph, xr.DataTree.from_dict(groups), "The sampler's trace")
        return replace(fit, trace=None)
