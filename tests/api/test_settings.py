"""What every call shares: its seed, its error, and leaving all else as it found it."""

import multiprocessing
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pymc_ndc._inputs import as_tree

from ..helpers import (
    age,
    assert_matches,
    regression,
    regression_exact,
    regression_result,
)


def test_the_same_seed_gives_the_same_result_and_nothing_is_changed():
    model, trace, *_ = regression()
    before, variables = as_tree(trace).copy(deep=True), dict(model.named_vars)
    first, second = (
        age(trace, alternative="less", random_seed=np.random.default_rng(3)) for _ in "12"
    )
    assert (first.log_ndc01, first.mcse) == (second.log_ndc01, second.mcse)
    assert age(trace, alternative="less", random_seed=4).log_ndc01 != first.log_ndc01
    assert as_tree(trace).identical(before)
    assert dict(model.named_vars) == variables


def test_a_first_call_in_a_new_process_is_silent_and_leaves_pytensor_whole():
    script = """
import pymc as pm
from tests.helpers import run
for shape in ((), (2,)):
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", 1, 1, shape=shape), observed=[3, 4])
    assert run("p", model, null=0.5).reliable
"""
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=root)
    assert (done.returncode, done.stdout) == (0, b"")
    assert b"Traceback" not in done.stderr


def test_an_interrupt_leaves_nothing_behind():
    _, trace, *_ = regression()
    before, children = as_tree(trace).copy(deep=True), multiprocessing.active_children()
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            age(trace, mcse=1e-6)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert as_tree(trace).identical(before)
    assert set(multiprocessing.active_children()) <= set(children)
    assert age(trace).log_ndc01 == regression_result().log_ndc01


def test_work_continues_until_the_error_is_met():
    result = age(regression()[1], mcse=2e-4)
    assert result.mcse <= 2e-4
    assert_matches(result, regression_exact(1))
