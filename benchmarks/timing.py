"""`hypothesis` from a trace, over the 4-chain `pm.sample` that made the trace."""

from functools import partial

import numpy as np

from .cases import EVERY_CASE
from .measure import QUIET, geometric_mean, header, in_cold_process, row, sample, timed


def _sample_then_test(name: str, seed: int) -> list[tuple[float, float]]:
    """Twice: the first pair is cold, and includes importing the package."""
    case, pairs = EVERY_CASE[name](seed=seed), []

    def test(trace: object) -> None:
        import pymc_ndc as ndc

        ndc.hypothesis(**case.hypothesis, model=case.model, idata=trace, **QUIET)

    for _ in range(2):
        trace, sampling = timed(partial(sample, case.model))
        pairs.append((timed(partial(test, trace))[1], sampling))
    return pairs


def _import_seconds() -> float:
    return timed(lambda: __import__("pymc_ndc"))[1]


def run(seed: int) -> None:
    header("case", "seconds, warm", "ratio, warm", "ratio, cold")
    ratios = []
    for name in EVERY_CASE:
        cold, warm = in_cold_process(_sample_then_test, name, seed)
        ratios.append((warm[0] / warm[1], cold[0] / cold[1]))
        row(name, warm[0], *ratios[-1])
    row("geometric mean", "", *map(geometric_mean, np.transpose(ratios)))
    print(f"\n`import pymc_ndc` after `import pymc`: {in_cold_process(_import_seconds):.3f} s")
