"""Run one function on many items, here or on the user's executor, with the same results."""

import pickle
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any
from uuid import uuid4

import cloudpickle
import numpy as np

from .._errors import WrongType
from .._method.outcome import Report
from .._numerics import budget
from .settings import one_thread

# Items go to an executor in about this many batches, since each carries the packed function.
MAX_TASKS = 64
_worker = threading.local()


class Rebuilt[Output]:
    """A value that holds programs, which do not pickle. A worker makes the same one for itself."""

    def __init__(self, build: Callable[[np.random.Generator], Output], seed: int) -> None:
        self._recipe, self.value = (build, seed), build(np.random.default_rng(seed))

    def __reduce__(self) -> tuple:
        return type(self), self._recipe


def _run[Output](function: Callable[..., Output], tasks: Sequence[tuple[Any, int]]) -> list[Output]:
    with one_thread():
        return [function(item, np.random.default_rng(seed)) for item, seed in tasks]


def _run_packed(
    key: str, packed: bytes, deadline: float, tasks: Sequence[tuple[Any, int]]
) -> list[Any]:
    # A worker keeps the function that it last unpacked, with all that it has compiled since.
    if getattr(_worker, "key", None) != key:
        with one_thread():
            _worker.function, _worker.key = pickle.loads(packed), key
    with budget.until(deadline):
        return _run(_worker.function, tasks)


def check_executor(executor: Any) -> None:
    if executor is not None and not isinstance(executor, Executor):
        raise WrongType(
            "executor must be a concurrent.futures.Executor. For Dask, pass client.get_executor()."
        )


def map_items[Output](
    function: Callable[[Any, np.random.Generator], Output],
    items: Sequence[Any],
    rng: np.random.Generator,
    executor: Executor | None,
    report: Report,
) -> list[Output]:
    """Each item has its own seed, so the number of workers cannot matter."""
    tasks = list(zip(items, rng.integers(2**63, size=len(items)).tolist()))
    size = 1 + len(tasks) // MAX_TASKS if executor else 1
    batches = [tasks[i : i + size] for i in range(0, len(tasks), size)]
    if executor is None or not tasks:
        finished = map(partial(_run, function), batches)
    else:
        task = partial(_run_packed, uuid4().hex, cloudpickle.dumps(function), budget.deadline())
        finished = executor.map(task, batches)  # type: ignore[assignment]
    outputs: list[Output] = []
    for batch in finished:
        outputs += batch
        report(len(outputs) / len(tasks))
    return outputs
