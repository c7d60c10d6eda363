"""Small random models with default settings, against quadrature: is any answer wrong, or slow?"""

import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np

import pymc_ndc as ndc
from tests.reference.generated import REWRITES, generate

from .measure import header, row, sample, timed

MODELS = 1000
# An answer is wrong if it is off by both this, and so many stated errors.
MAX_ERROR, MAX_ERRORS = 0.03, 4


class Run(NamedTuple):
    outcome: str
    seconds: float
    error: float = np.nan  # the larger of the two logs'
    has_ndc: bool = False


def _model(seed: int) -> Any:
    return generate(seed).model(REWRITES[seed % len(REWRITES)])


def trace_of(seed: int) -> Any:
    model, options = _model(seed), {"cores": 1, "compute_convergence_checks": False}
    try:
        return sample(model, seed, **options)
    except RuntimeError:
        # The centre of a vague prior can overflow the likelihood.
        start = np.full(model["b"].type.shape, generate(seed).null)
        return sample(model, seed, initvals={"b": start}, **options)


def judged(seed: int, trace: Any, exact: dict[str, float]) -> Run:
    options = {"model": _model(seed), "idata": trace, "random_seed": seed, "progressbar": False}
    try:
        result, seconds = timed(lambda: ndc.hypothesis("b", null=generate(seed).null, **options))
    except ndc.Refused:
        return Run("refused", 0)
    if not result.reliable:
        return Run("withheld", seconds)
    error = np.nanmax([abs(getattr(result, key) - value) for key, value in exact.items()])
    wrong = error > max(MAX_ERROR, MAX_ERRORS * result.mcse)
    return Run("wrong" if wrong else "right", seconds, error, np.isfinite(result.log_ndc01))


def one_run(seed: int) -> Run:
    """A crash is not caught, and ends the benchmark."""
    warnings.simplefilter("ignore")
    return judged(seed, trace_of(seed), generate(seed).exact())


def report(seeds: range, runs: list[Run]) -> None:
    counts, outcomes = (
        Counter(run.outcome for run in runs),
        ("right", "wrong", "withheld", "refused"),
    )
    header("models", *outcomes, "with an NDC", "root mean square error", "largest error")
    errors = np.array([run.error for run in runs])
    row(
        *(
            str(n)
            for n in (len(runs), *map(counts.__getitem__, outcomes), sum(r.has_ndc for r in runs))
        ),
        np.sqrt(np.nanmean(errors**2)),
        np.nanmax(errors),
    )
    header("seconds: median", "99th percentile", "longest")
    row(*np.quantile([run.seconds for run in runs], [0.5, 0.99, 1]))
    for outcome in outcomes[1:]:
        if found := [seed for seed, run in zip(seeds, runs) if run.outcome == outcome]:
            print(f"\n{outcome}: {found}")


def run(seed: int) -> None:
    seeds = range(MODELS * seed // 20, MODELS * seed // 20 + MODELS)
    # Compiled models pile up in a process, so each is replaced now and then.
    with ProcessPoolExecutor(2, get_context("spawn"), max_tasks_per_child=125) as pool:
        report(seeds, list(pool.map(one_run, seeds)))
