"""NUTS on one model with many data sets, compiled once."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import nutpie
import xarray as xr

from .._errors import Refused, WrongType
from .compat import as_tree
from .graph import ModelGraph, total
from .traces import Fit, read

DEFAULTS = {"draws": 500, "tune": 300, "chains": 4, "target_accept": 0.8}


class Resampler:
    def __init__(self, graph: ModelGraph, arguments: Mapping[str, Any]) -> None:
        self._compiled = nutpie.compile_pymc_model(graph.model, var_names=list(graph.free))
        self._shapes = graph.shapes
        self._arguments: dict[str, Any] = DEFAULTS | dict(arguments)

    @staticmethod
    def check_arguments(arguments: Mapping[str, Any]) -> None:
        if unknown := sorted(set(arguments) - set(DEFAULTS)):
            raise WrongType(f"Of pm.sample's arguments this takes {list(DEFAULTS)}, not {unknown}.")

    def __call__(self, graph: ModelGraph, rng: np.random.Generator) -> Fit:
        """The posterior for the data that `graph` holds."""
        # Compiled code does not check lengths and indices, so NumPy does it first.
        try:
            point = graph.typical_point()
            graph.evaluate([total(graph.terms().values())], point)
        except (ValueError, IndexError) as error:
            raise Refused(f"The data's shapes or indices do not fit the model: {error}") from None
        for name, shape in self._shapes.items():
            if point[name].shape != shape:
                raise Refused(f"These data change the shape of {name!r}, which must stay {shape}.")
        compiled = self._compiled
        for variable, value in graph.data.items():
            # The compiled model drops what it does not need. Its log densities are checked below.
            with suppress(KeyError):
                compiled = compiled.with_data(**{str(variable.name): value})
        seed = int(rng.integers(2**31))
        options = {"seed": seed, "progress_bar": False, "save_warmup": False} | self._arguments
        try:
            tree = as_tree(nutpie.sample(compiled, **options))
        except RuntimeError as error:
            raise Refused(
                "The sampler found no point at which these data are possible. Check that they are "
                f"in the likelihood's range. ({str(error).splitlines()[0]})"
            ) from None
        if tree["posterior"].sizes["draw"] < self._arguments["draws"]:
            raise KeyboardInterrupt  # nutpie swallows it
        groups = {name: tree[name].to_dataset() for name in ("posterior", "sample_stats")}
        return replace(
            read(graph, xr.DataTree.from_dict(groups), "The sampler's trace"), trace=None
        )
