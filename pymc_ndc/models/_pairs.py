"""What the ready-made pairs share: their making, and the checks of their samples."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm

from .._api.settings import check_positive
from .._errors import Refused, WrongType
from .._inputs import as_numbers

Pair = tuple[pm.Model, pm.Model]


def pair_of(build: Callable[[Any, bool], None], tau: float, summarised: bool = False) -> Pair:
    check_positive("tau", tau)
    models = pm.Model(model=None), pm.Model(model=None)
    for model, with_effect in zip(models, (False, True)):
        with model:
            build(pm.Data("tau", float(tau)), with_effect)
        model.rows_are_synthetic = summarised
        model.potential_roles = {potential.name: "prior" for potential in model.potentials}
    return models


def as_number(value: Any, name: str) -> float:
    number = as_numbers(value, name)
    if number.ndim:
        raise WrongType(f"{name} must be one number, not {value!r}.")
    return float(number)


def as_sample(values: Any, name: str) -> np.ndarray:
    sample = as_numbers(values, name)
    if sample.ndim != 1 or len(sample) < 2:
        raise Refused(f"{name} must be one column of at least two values, not {sample.shape}.")
    return sample


def check_varies(sample: np.ndarray, name: str) -> None:
    if np.ptp(sample) == 0:
        raise Refused(f"{name} is constant, so its variance cannot be estimated.")
