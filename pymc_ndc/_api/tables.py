"""Answer many requests of one fit, as the rows of a table."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._errors import Refused, WrongType
from .._pymc.traces import Fit
from .answering import answer
from .batched import each_alone
from .estimates import on_trace
from .parallel import map_items
from .pipeline import TABLE_DRAWS, shared
from .question import Asked
from .request import Request
from .results import Row, batched_row, refused_row, row_of
from .settings import Settings, working
from .user_model import UserModel

# That many tests take the better part of an hour.
MAX_ROWS = 5000
# With no more rows than this, each can afford to be tested as it would be by itself.
FEW_ROWS = 4


def or_refusal(request: Callable[..., Request], *arguments: Any) -> Request | Refused:
    """So that one question that cannot be put leaves the other rows standing."""
    try:
        return request(*arguments)
    except WrongType:
        raise
    except Refused as refusal:
        return refusal


def _row(
    fit: Fit,
    requests: Sequence[Request | Refused],
    settings: Settings,
    ready: Mapping[int, Row],
    i: int,
    rng: np.random.Generator,
) -> Row:
    """A row is `ready` if it was weighed in a batch."""
    request = requests[i]
    if isinstance(request, Refused):
        return refused_row(str(request))
    return ready.get(i) or row_of(partial(answer, fit, request, settings, rng), settings)


def answered(
    user: UserModel,
    requests: Sequence[Request | Refused],
    rng: np.random.Generator,
    executor: Executor | None,
) -> list[Row]:
    """If no question could be put, the first refusal is the call's."""
    if all(refusals := [r if isinstance(r, Refused) else None for r in requests]):
        raise next(filter(None, refusals))
    fit, first_draws = user.fit, TABLE_DRAWS if len(requests) > FEW_ROWS else None
    settings = replace(user.settings, first_draws=first_draws)
    with working(settings, "Testing") as report:
        fit = shared(fit, rng)
        asked = {i: r for i, r in enumerate(requests) if isinstance(r, Asked) and r.is_two_sided}
        parts = {i: r.parts[0] for i, r in asked.items() if r.m0.boxes[0].size == 1}
        found = each_alone(fit, parts, settings, FEW_ROWS, rng, executor, report)
        estimates = on_trace(fit, {i: parts[i] for i in found})
        ready = {
            i: batched_row(one, asked[i], model, settings, estimates[i])
            for i, (one, model) in found.items()
        }
        job = partial(_row, fit, requests, settings, ready)
        workers = executor if len(ready) < len(requests) else None
        return map_items(job, range(len(requests)), rng, workers, report)
