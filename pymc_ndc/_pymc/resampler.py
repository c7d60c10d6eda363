"""NUTS on one model with many data sets, compiled once."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import nutpie

from .._errors import Refused, WrongType
from .compat import as_tree
from .graph import ModelGraph, total
from .traces import Fit

DEFAULTS = {"draws": 500, "tune": 300, "chains": 4, "target_accept": 0.8}


class Resampler:
    def __init__(self, graph: ModelGraph, arguments: Mapping[str, Any]) -> None:
        self._compiled = nutpie.compile_pymc_model(graph.model, var_names=list(graph.free))
        self._arguments: dict[str, Any] = DEFAULTS | dict(arguments)

    @staticmethod
    def check_arguments(arguments: Mapping[str, Any]) -> None:
        if unknown := sorted(set(arguments) - set(DEFAULTS)):
            raise WrongType(f"Of pm.sample's arguments this takes {list(DEFAULTS)}, not {unknown}.")

    def __call__(self, graph: ModelGraph, rng: np.random.Generator) -> Fit:
        """The posterior for the data that `graph` holds."""
        # Compiled code does not check lengths and indices, so NumPy does it first.
        try:
            graph.evaluate([total(graph.terms().values())], graph.typical_point())
        except (ValueError, IndexError) as error:
            raise Refused(f"The data's shapes or indices do not fit the model: {error}") from None
        compiled = self._compiled
        for variable in graph.model.data_vars:
            with suppress(KeyError):  # data that only a Deterministic reads
                compiled = compiled.with_data(**{variable.name: graph.data[variable]})
        seed = int(rng.integers(2**31))
        tree = as_tree(
            nutpie.sample(
                compiled, seed=seed, progress_bar=False, save_warmup=False, **self._arguments
            )
        )
        draws = {name: tree["posterior"][name].values for name in graph.free}
        if any(x.shape[1] < self._arguments["draws"] for x in draws.values()):
            raise KeyboardInterrupt  # nutpie swallows it
        draws = {name: x.reshape(-1, *x.shape[2:]) for name, x in draws.items()}
        divergences = int(tree["sample_stats"]["diverging"].values.sum())
        return Fit(None, draws, self._arguments["chains"], True, divergences)
