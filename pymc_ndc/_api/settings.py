"""The arguments that the public calls share, checked once."""

import inspect
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from time import monotonic, time
from typing import Any, Literal, get_args

import numpy as np
import pymc as pm
from rich.progress import Progress
from threadpoolctl import ThreadpoolController

from .._errors import Refused, WrongType
from .._inputs import as_numbers
from .._method.outcome import AskedBasis, Options, Report
from .._method.weighing import Effort
from .._numerics import budget
from .._pymc.distribution import check_settings
from .._pymc.graph import compile_mode

Seed = int | np.random.Generator | None
Role = Literal["prior", "likelihood"]
Potentials = Role | Mapping[str, Role] | None
# pm.sample passes these on to its step method.
STEP_ARGUMENTS = {"target_accept", "max_treedepth", "nuts"}
# Seconds before a progress bar appears. Most calls end sooner, and then leave no output.
PATIENCE = 2


def check_positive(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise WrongType(f"{name} must be a positive number, not {value!r}.")
    if not 0 < float(value) < np.inf:
        raise Refused(f"{name} must be positive and finite, not {value}.")


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise Refused(f"{name} must be one of {choices}, not {value!r}.")


def log_prior_probs(prior_probs: Any, names: Sequence[Any]) -> np.ndarray:
    """In the order of the names, and up to a constant."""
    if prior_probs is not None and not hasattr(prior_probs, "keys"):
        raise WrongType(f"prior_probs must be a dict by name, not {prior_probs!r}.")
    weights = dict.fromkeys(names, 1.0) if prior_probs is None else dict(prior_probs)
    if set(weights) != set(names):
        raise Refused(f"prior_probs must have a value for each of {list(names)}.")
    for name, weight in weights.items():
        check_positive(f"prior_probs for {name!r}", weight)
    return np.log([weights[name] for name in names])


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each is documented in `hypothesis`."""

    mcse: float | None = 0.01
    progressbar: bool = True
    backend: str | None = None
    sample_kwargs: Mapping[str, Any] = field(default_factory=dict)
    prior_odds: float = 1.0
    gamma: float = 1.0
    information: Any = None
    n: float | None = None
    neutral_data: Mapping[str, Any] | None = None

    basis: AskedBasis = "auto"
    potentials: Potentials = None
    max_time: float | None = None
    # The calls that make many tests set these. They are described on `Effort` and `Options`.
    first_draws: int | None = None
    follow_up: bool = False

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Settings:
        """From the `locals()` of a public call, before it has any of its own."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})

    @property
    def options(self) -> Options:
        effort = Effort(self.mcse, self.first_draws if self.mcse else None)
        return Options(effort, self.gamma, self.n, self.basis, self.follow_up)

    def __post_init__(self) -> None:
        for name in ("prior_odds", "gamma", "mcse", "n", "max_time"):
            if (value := getattr(self, name)) is not None or name in ("prior_odds", "gamma"):
                check_positive(name, value)
        check_choice("basis", self.basis, get_args(AskedBasis))
        if (roles := self.potentials) is not None:
            for role in roles.values() if isinstance(roles, Mapping) else [roles]:
                check_choice("A role in potentials", role, get_args(Role))
        for name in {"draws", "tune", "chains", "cores"} & set(self.sample_kwargs):
            count = self.sample_kwargs[name]
            if not (isinstance(count, Integral) and int(count) >= (name != "tune")) and (
                count is not None or name == "draws"
            ):
                raise WrongType(f"{name} must be a positive whole number, not {count!r}.")
        given = [x for x in ("information", "n", "neutral_data") if getattr(self, x) is not None]
        if len(given) > 1:
            raise Refused(f"{' and '.join(given)} each set the calibration. Pass one of them.")
        if self.information is not None and not hasattr(self.information, "owner"):
            values = as_numbers(self.information, "information")
            check_settings(values, None, values.ndim >= 2)
        compile_mode(self.backend)
        known = set(inspect.signature(pm.sample).parameters) | STEP_ARGUMENTS
        if unknown := sorted(set(self.sample_kwargs) - known):
            raise WrongType(f"Unknown arguments {unknown}: neither this call's nor pm.sample's.")


def generator(random_seed: Seed) -> np.random.Generator:
    """A generator of our own, which takes one draw from the user's."""
    try:
        theirs = np.random.default_rng(random_seed)
    except TypeError, ValueError:
        raise WrongType(
            f"random_seed must be a whole number from 0, or a Generator, not {random_seed!r}."
        ) from None
    return np.random.default_rng(theirs.integers(2**63))


@contextmanager
def progress(shown: bool, description: str) -> Iterator[Report]:
    """The bar appears only once the work has taken a while."""
    bar, start = Progress(transient=True, disable=not shown), monotonic()
    task = bar.add_task(description, total=1)

    def update(done: float) -> None:
        bar.update(task, completed=done)
        if monotonic() - start > PATIENCE:
            bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()


_thread_pools = cache(ThreadpoolController)
# The limit is the whole process's, so the first caller sets it and the last restores it.
_lock = threading.Lock()
_limits: list[Any] = []


@contextmanager
def one_thread() -> Iterator[None]:
    """The matrices are small, so BLAS threads would only wait on each other."""
    with _lock:
        _limits.append(_limits[0] if _limits else _thread_pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


@contextmanager
def working(settings: Settings, description: str) -> Iterator[Report]:
    """The part of a call that follows pm.sample, and that `max_time` covers."""
    clock = budget.until(time() + (settings.max_time or np.inf))
    with one_thread(), clock, progress(settings.progressbar, description) as report:
        yield report
