"""How often a trace that is stuck in one mode still gives the right number."""

import numpy as np

import pymc_ndc as ndc
from tests.reference.multimodal import MULTIMODAL

from .measure import header, row, sample, timed

SEEDS = 10


def run(seed: int) -> None:
    header("case", "runs", "withheld", "largest error", "in stated errors", "median seconds")
    for name, build in MULTIMODAL.items():
        runs = []
        for s in range(seed, seed + SEEDS):
            case = build(s)
            trace = sample(
                case.model, s, initvals=case.start, nuts_sampler="pymc", init="adapt_diag", tune=500
            )
            options = {"model": case.model, "idata": trace, "random_seed": s, "progressbar": False}
            result, seconds = timed(lambda options=options: ndc.hypothesis("beta", **options))
            runs.append((abs(result.log_bf01 - case.exact()["log_bf01"]), result.mcse, seconds))
        errors, stated, times = np.transpose(runs)
        withheld = f"{np.isnan(errors).sum()}"
        row(name, SEEDS, withheld, np.nanmax(errors), np.nanmax(errors / stated), np.median(times))
