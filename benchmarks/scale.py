"""`hypothesis` on large models: time over their own `pm.sample`, and peak memory."""

from functools import partial

import pymc_ndc as ndc
from tests.reference.cases import linear, logistic_mixed, mixed

from .measure import QUIET, header, peak_megabytes, row, timed, warm_sample

LARGE = {
    "regression, 10,000 rows": partial(linear, effect=0.03, covariates=4, n=10_000),
    "regression, 100,000 rows": partial(linear, effect=0.01, covariates=4, n=100_000),
    "normal, 1,000 group effects": partial(mixed, level="group", centred=False, j=1000, m=5),
    "normal, 10,000 group effects": partial(mixed, level="group", centred=False, j=10_000, m=5),
    "logistic, 1,000 group effects": partial(logistic_mixed, j=1000),
    "logistic, 10,000 group effects": partial(logistic_mixed, j=10_000),
    "joint test of 50 coefficients": partial(linear, effect=0.02, size=50, n=500),
}


def run(seed: int) -> None:
    header("model", "seconds", "over `pm.sample`", "peak MB", "mcse")
    for name, build in LARGE.items():
        case = build(seed=seed)
        trace, sampling = warm_sample(case.model)
        call = partial(ndc.hypothesis, "beta", model=case.model, idata=trace, **QUIET)
        result, seconds = timed(call)
        row(name, seconds, seconds / sampling, peak_megabytes(call), result.mcse)
