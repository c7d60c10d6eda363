"""One test of a model on many sets of its rows: in batches where it can be, or else one by one."""

import re
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from .._errors import Refused, WrongType
from .._method.combining import Answer
from .._method.outcome import Report
from .._method.sampling import Status
from .._pymc.traces import Fit
from .answering import answer
from .data_sets import Load, Pass, Pilot, in_batches
from .parallel import Rebuilt, map_items
from .pipeline import TABLE_DRAWS
from .request import Request
from .results import Row, row_of
from .settings import Settings

# The share of a progress bar that batches take, if any tests may be left to follow them.
BATCHES_SHARE = 0.5
# No trace was of these rows, so this note would be about nothing that the user did.
RESAMPLED = re.compile(r"The trace could not be used.*?sampled again\. ?")


def sizes_in(given: Any, argument: str) -> list[int]:
    """Numbers of rows, in order and each once."""
    sizes = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    for size in sizes:
        whole = isinstance(size, Integral) or (isinstance(size, float) and size.is_integer())
        if isinstance(size, bool) or not whole:
            raise WrongType(f"{argument} must be whole numbers of rows, not {size!r}.")
    if min(sizes, default=0) < 1:
        raise Refused(f"{argument} must be numbers of rows from 1, not {given!r}.")
    return sorted(set(map(int, sizes)))


def part_of(report: Report, start: float, share: float) -> Report:
    return lambda done: report(start + share * done)


def _alone(
    load: Load,
    start: Fit,
    request: Request,
    settings: Settings,
    dataset: Any,
    rng: np.random.Generator,
) -> Row:
    def test() -> Answer:
        fit = Fit(load(dataset), None, start.draws, start.chains, Status.STARTS)
        return answer(fit, request, settings, rng)

    row = row_of(test, settings)
    return row | {"note": RESAMPLED.sub("", row["note"]).strip()}


@dataclass(frozen=True)
class RowTests:
    """The draws of `start` are of a similar posterior, and start the chains of any test."""

    load: Load
    start: Fit
    pilot: Rebuilt[Pilot | None] | None
    request: Request
    settings: Settings
    executor: Executor | None

    def batched(
        self,
        datasets: Sequence[Any],
        groups: Iterable[Sequence[int]],
        how: Pass,
        rng: np.random.Generator,
        report: Report,
    ) -> dict[int, Row]:
        return in_batches(self.load, datasets, groups, self.pilot, how, rng, self.executor, report)

    def alone(
        self,
        datasets: Sequence[Any],
        which: Sequence[int],
        mcse: float | None,
        rng: np.random.Generator,
        report: Report,
    ) -> dict[int, Row]:
        """By the full estimator."""
        settings = replace(self.settings, mcse=mcse, first_draws=TABLE_DRAWS)
        job = partial(_alone, self.load, replace(self.start, trace=None), self.request, settings)
        found = map_items(job, [datasets[i] for i in which], rng, self.executor, report)
        return dict(zip(which, found))


def words_of(request: Request) -> dict[Any, Any]:
    """The hypotheses, for a table's `attrs`, from which a plot names its sides."""
    return {"null": request.m0.words, "alt": request.m1.words}
