"""The arguments that the public calls share, checked once."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from numbers import Real
from time import monotonic
from typing import Any

import numpy as np
import pymc as pm
from rich.progress import Progress
from threadpoolctl import ThreadpoolController

from .._errors import Refused, WrongType
from .._pymc.compat import compile_mode

Seed = int | np.random.Generator | None
# pm.sample passes these on to its step method.
STEP_ARGUMENTS = {"target_accept", "max_treedepth", "nuts"}


def check_positive(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise WrongType(f"{name} must be a positive number, not {value!r}.")
    if not 0 < float(value) < np.inf:
        raise Refused(f"{name} must be positive and finite, not {value}.")


@dataclass(frozen=True)
class Settings:
    mcse: float | None = 0.01
    progressbar: bool = True
    backend: str | None = None
    sampling: Mapping[str, Any] = field(default_factory=dict)
    prior_odds: float = 1.0
    gamma: float = 1.0
    information: Any = None
    n: float | None = None
    neutral_data: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        for name in ("prior_odds", "gamma", "mcse", "n"):
            if (value := getattr(self, name)) is not None or name in ("prior_odds", "gamma"):
                check_positive(name, value)
        given = [x for x in ("information", "n", "neutral_data") if getattr(self, x) is not None]
        if len(given) > 1:
            raise Refused(f"{' and '.join(given)} each set the calibration. Pass one of them.")
        compile_mode(self.backend)
        known = set(inspect.signature(pm.sample).parameters) | STEP_ARGUMENTS
        if unknown := sorted(set(self.sampling) - known):
            raise WrongType(f"Unknown arguments {unknown}: neither this call's nor pm.sample's.")


def generator(random_seed: Seed) -> np.random.Generator:
    """A generator of our own, which takes one draw from the user's."""
    return np.random.default_rng(np.random.default_rng(random_seed).integers(2**63))


@contextmanager
def progress(shown: bool, description: str) -> Iterator[Callable[[float], None]]:
    """Yields a function of the share done. The bar appears only once the work has taken a while."""
    bar, start = Progress(transient=True, disable=not shown), monotonic()
    task = bar.add_task(description, total=1)

    def update(done: float) -> None:
        bar.update(task, completed=done)
        if monotonic() - start > 2:
            bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()


_thread_pools = cache(ThreadpoolController)


@contextmanager
def one_thread() -> Iterator[None]:
    """The matrices are small, so BLAS threads would only wait on each other."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield
