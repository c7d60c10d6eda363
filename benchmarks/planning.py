"""`sequential` and `plan`: their CPU time, and what looking repeatedly does to a verdict."""

from collections.abc import Callable
from functools import partial
from time import process_time
from typing import Any

import numpy as np

import pymc_ndc as ndc
from tests.api.studies import linear, logistic, mixed, normal_log_ndc01
from tests.helpers import normal_mean

from .measure import QUIET, header, row, sample

ROWS, FIRST_LOOK, THRESHOLD, STUDIES = 200, 10, 10, 100_000
# Before this row, posteriors are far from normal and are weighed one at a time.
FEW_ROWS = 20


def _cpu(call: Callable[[], Any]) -> tuple[Any, float]:
    start = process_time()
    return call(), process_time() - start


def _normal(rows: int, length: int, seed: int) -> Any:
    return normal_mean(np.random.default_rng(seed).normal(0.2, size=length)[:rows])


def _times(seed: int) -> None:
    header("model", "call", "CPU seconds", "over `pm.sample`")
    models = {"normal mean": _normal, "linear": linear, "logistic": logistic, "mixed": mixed}
    for label, build in models.items():
        name = "theta" if build is _normal else "b"
        sequential = partial(ndc.sequential, name)
        calls = [("100 points of 200 rows", ROWS, sequential)]
        if build is not mixed:
            plan = partial(ndc.plan, name, {name: 0.2}, ROWS, simulations=1000)
            later = np.linspace(FEW_ROWS, ROWS, 100).round()
            calls += [(f"the same, from row {FEW_ROWS}", ROWS, partial(sequential, later))]
            calls += [("100 points of 1,000 rows", 1000, sequential)]
            calls += [("1,000 studies of 200 rows", ROWS, plan)]
        for words, rows, call in calls:
            model = build(rows, rows, seed)
            # On one core the chains' time is this process's. The first run compiles the model.
            sample(model, draws=5, tune=5, cores=1)
            trace, sampling = _cpu(partial(sample, model, cores=1))
            seconds = _cpu(partial(call, model=model, idata=trace, **QUIET))[1]
            row(label, words, seconds, seconds / sampling)


def _looks(seed: int) -> None:
    """By the closed form, which `sequential` is first checked against."""
    n, noise = np.arange(1, ROWS + 1), np.random.default_rng(seed).normal(size=(STUDIES, ROWS))
    means = noise.cumsum(axis=1) / n
    path = ndc.sequential("theta", n, model=normal_mean(noise[0]), **QUIET)["log_evidence01"]
    gap = np.abs(path - normal_log_ndc01(means[0], n)).max()
    print(f"\n`sequential` is within {gap:.0e} of the closed form for the first study.")
    header("true mean", "looks", "stops for M1", "stops for M0", "ever p < 0.05")
    schedules = {"once, at 200": n[-1:], "every 50 rows": n[49::50]}
    schedules[f"every row from {FIRST_LOOK}"] = n[FIRST_LOOK - 1 :]
    for truth in (0, 0.2):
        for label, looks in schedules.items():
            seen = truth + means[:, looks - 1]
            logs = normal_log_ndc01(seen, looks)
            first = (np.abs(logs) >= np.log(THRESHOLD)).argmax(axis=1)
            ends = logs[np.arange(STUDIES), first]
            significant = (np.abs(seen) * np.sqrt(looks) > 1.96).any(axis=1)
            events = ends <= -np.log(THRESHOLD), ends >= np.log(THRESHOLD), significant
            row(f"{truth:g}", label, *(f"{x.mean():.1%}" for x in events))


def run(seed: int) -> None:
    _looks(seed)
    _times(seed)
