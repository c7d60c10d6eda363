"""`anova` and `contrasts` from a trace, over the 4-chain fit that made it: warm, in CPU time."""

from collections.abc import Callable
from functools import partial
from time import process_time
from typing import Any

import numpy as np
import pandas as pd

import pymc_ndc as ndc

from .measure import QUIET, header, row

# The levels of each factor, the rows, and the family.
DESIGNS = {
    "2 × 3, 60 rows": (2, 3, 60, "gaussian"),
    "4 × 5, 1,000 rows": (4, 5, 1000, "gaussian"),
    "2 × 3 logistic, 600 rows": (2, 3, 600, "bernoulli"),
}


def _on_cpu(call: Callable[[], Any]) -> tuple[Any, float]:
    """Of a second call, so that what it compiles is in the cache."""
    call()
    start = process_time()
    return call(), process_time() - start


def _data(first: int, second: int, rows: int, family: str, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    a, b = np.divmod(np.arange(rows) % (first * second), second)
    y = 0.5 * (a == 1) + 0.1 * b + rng.normal(size=rows)
    y = y if family == "gaussian" else (y > 0.3).astype(int)
    return pd.DataFrame({"y": y, "a": a.astype(str), "b": b.astype(str)})


def run(seed: int) -> None:
    import bambi as bmb

    header("design", "fit, seconds", "anova, ratio", "contrasts of b, ratio")
    for name, design in DESIGNS.items():
        model = bmb.Model("y ~ a * b", _data(*design, seed), family=design[-1])
        # One core keeps the chains in this process, where their time is counted.
        idata, fitting = _on_cpu(partial(model.fit, chains=4, cores=1, **QUIET))
        calls = (ndc.anova, partial(ndc.contrasts, "b"))
        times = [_on_cpu(partial(call, model=model, idata=idata, **QUIET))[1] for call in calls]
        row(name, fitting, *np.divide(times, fitting))
