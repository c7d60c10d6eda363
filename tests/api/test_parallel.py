"""Executors and threads change no number and no global state."""

import logging
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import threadpoolctl
from distributed import Client, LocalCluster

import pymc_ndc as ndc

from ..helpers import (
    QUIET,
    normal_mean,
    posterior_trace,
    regression,
    swappable,
    with_z,
)


def test_threads_leave_no_global_state_changed():
    model = normal_mean(np.c_[with_z(1), with_z(2), with_z(3)], lambda: pm.Normal("b", shape=3))
    trace = posterior_trace(model)

    def state():
        pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        flags = pytensor.config.floatX, pytensor.config.mode, pytensor.config.on_opt_error
        return pools, flags, list(warnings.filters), np.geterr(), logging.getLogger("pymc").level

    def table(seed):
        return ndc.summary(trace, model=model, executor=inner, random_seed=seed, progressbar=False)

    with threadpoolctl.threadpool_limits(2), ThreadPoolExecutor(2) as inner:
        table(0)
        before = state()
        with ThreadPoolExecutor(3) as outer:
            assert all(t["reliable"].all() for t in outer.map(table, range(3)))
        assert state() == before


@pytest.mark.slow
def test_executors_give_the_serial_numbers():
    model, trace, *_ = regression()
    datasets = [{"values": with_z(z)} for z in range(4)]

    def everything(executor):
        options = QUIET | {"executor": executor}
        return [
            ndc.summary(trace, model=model, **options),
            ndc.select("beta", model=model, idata=trace, **options).inclusion,
            ndc.for_each(datasets, "theta", model=swappable(), **options),
        ]

    serial = everything(None)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
        ) as cluster,
        Client(cluster) as client,
    ):
        for mine, theirs in zip(serial, everything(client.get_executor())):
            pd.testing.assert_frame_equal(mine, theirs, rtol=1e-9)


def test_threads_give_the_serial_numbers():
    model, trace, *_ = regression()
    serial = ndc.summary(trace, model=model, **QUIET)
    with ThreadPoolExecutor(3) as pool:
        pd.testing.assert_frame_equal(
            serial, ndc.summary(trace, model=model, executor=pool, **QUIET), rtol=1e-9
        )
