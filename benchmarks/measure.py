"""Clocks, memory and tables."""

import os
import pickle
import subprocess
import sys
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import pymc as pm

QUIET = {"random_seed": 1, "progressbar": False}


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = perf_counter()
    return call(), perf_counter() - start


def peak_megabytes(call: Callable[[], Any]) -> float:
    """What Python and NumPy allocate beyond what they hold. Tracing is slow: do not time it."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def sample(model: pm.Model, seed: int = 1, **options: Any) -> Any:
    return pm.sample(
        model=model, chains=4, random_seed=seed, progressbar=False, quiet=True, **options
    )


def warm_sample(model: pm.Model, seed: int = 1) -> tuple[Any, float]:
    """A trace and its time, with the model's compiled code already in the cache."""
    sample(model, draws=5, tune=5)
    return timed(lambda: sample(model, seed))


def in_cold_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a new Python whose compile caches are empty."""
    script = (
        "import pickle, sys; function, arguments = pickle.load(sys.stdin.buffer); "
        "pickle.dump(function(*arguments), open(sys.argv[1], 'wb'))"
    )
    with TemporaryDirectory() as folder:
        caches = {"PYTENSOR_FLAGS": f"base_compiledir={folder}", "NUMBA_CACHE_DIR": folder}
        output = Path(folder) / "output"
        subprocess.run(
            [sys.executable, "-W", "ignore", "-c", script, output],
            input=pickle.dumps((function, arguments)),
            env=os.environ | caches,
            check=True,
        )
        return pickle.loads(output.read_bytes())


def has_r(package: str) -> bool:
    command = ["Rscript", "-e", f"library({package})"]
    return bool(which("Rscript")) and not subprocess.run(command, capture_output=True).returncode


def geometric_mean(values: Any) -> float:
    return float(np.exp(np.nanmean(np.log(np.asarray(values, float)))))


def row(*cells: Any) -> None:
    def text(cell: Any) -> str:
        if isinstance(cell, str):
            return cell
        return "" if np.isnan(cell) else f"{cell:.0f}" if abs(cell) >= 10 else f"{cell:.2g}"

    print(f"| {' | '.join(map(text, cells))} |", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    print("|" + "---|" * len(names))
