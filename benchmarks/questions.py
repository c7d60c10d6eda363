"""Hypotheses as users write them: their error, and their time over the `pm.sample` of the trace."""

from functools import partial
from importlib.util import find_spec

import numpy as np

import pymc_ndc as ndc
from tests.reference.questions import QUESTIONS

from .measure import QUIET, geometric_mean, header, row, timed, warm_sample

SEEDS = 5


def _measured(name: str, seed: int) -> list[float]:
    """The worst error with a trace or without, the same in stated errors, and the time's ratio."""
    case = QUESTIONS[name](seed=seed)
    trace, sampling = warm_sample(case.model, seed)
    test = partial(ndc.hypothesis, **case.hypothesis, model=case.model, **QUIET)
    result, seconds = timed(partial(test, idata=trace))
    results, exact = (result, test(random_seed=seed)), case.exact()
    errors = np.abs([[getattr(r, key) - value for r in results] for key, value in exact.items()])
    return [errors.max(), (errors / [r.mcse for r in results]).max(), seconds / sampling]


def run(seed: int) -> None:
    header("case", "worst error", "in stated errors", "time, median", "time, worst")
    names = [name for name in QUESTIONS if name != "change_point" or find_spec("pymc_extras")]
    _measured(names[0], seed)  # so that nothing is imported on the clock
    every = []
    for name in names:
        errors, scores, ratios = np.transpose([_measured(name, seed + i) for i in range(SEEDS)])
        every += [] if name.startswith("spread") else [ratios]
        row(name, errors.max(), scores.max(), np.median(ratios), ratios.max())
    row("without `spread`: geometric mean, and worst", "", "", geometric_mean(every), np.max(every))
