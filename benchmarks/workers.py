"""Two Dask workers in their own processes, against none: the time, and whether numbers change."""

from functools import partial

import dask
import numpy as np
from distributed import Client, LocalCluster

import pymc_ndc as ndc

from .cases import logistic_regression, regression
from .measure import QUIET, header, row, sample, timed


def run(seed: int) -> None:
    rng, (model, _, y) = np.random.default_rng(seed), regression(seed, 3)
    datasets = [{"response": y + rng.normal(size=len(y))} for _ in range(1000)]
    wide = logistic_regression(seed, 15)[0]
    select = partial(ndc.select, "beta", model=wide, idata=sample(wide), **QUIET)
    calls = {
        "`for_each`, 1,000 data sets": partial(
            ndc.for_each, datasets, "beta[2]", model=model, **QUIET
        ),
        "`select`, 15 predictors, logistic": lambda **given: select(**given).models,
    }
    header("call", "seconds, no workers", "seconds, two", "speed-up", "same numbers")
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    # With Dask's default, a worker hands each freed array back to the system, which is slow.
    dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        executor = client.get_executor()
        # So that the workers import nothing on the clock.
        ndc.for_each(datasets[:200], "beta[2]", model=model, executor=executor, **QUIET)
        for label, call in calls.items():
            (alone, one), (shared, two) = timed(call), timed(partial(call, executor=executor))
            row(label, one, two, one / two, "yes" if alone.equals(shared) else "no")
