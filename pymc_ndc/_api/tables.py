"""Answer many requests of one fit, as the rows of a table."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._errors import Refused, WrongType
from .._pymc.traces import Fit
from .answering import answer
from .parallel import map_items
from .pipeline import TABLE_DRAWS, shared
from .request import Request
from .results import refused_row, row_of
from .settings import Settings, working
from .user_model import UserModel

# That many tests take the better part of an hour.
MAX_ROWS = 5000
# With no more rows than this, each can afford all the draws that a test by itself would take.
FEW_ROWS = 4

Row = dict[str, Any]


def or_refusal(request: Callable[..., Request], *arguments: Any) -> Request | Refused:
    """So that one question that cannot be put leaves the other rows standing."""
    try:
        return request(*arguments)
    except WrongType:
        raise
    except Refused as refusal:
        return refusal


def plain_row(fit: Fit, request: Request, settings: Settings, rng: np.random.Generator) -> Row:
    return row_of(partial(answer, fit, request, settings, rng), settings)


def _row(
    row: Callable[..., Row],
    fit: Fit,
    requests: Sequence[Request | Refused],
    settings: Settings,
    i: int,
    rng: np.random.Generator,
) -> Row:
    request = requests[i]
    if isinstance(request, Refused):
        return refused_row(str(request))
    return row(fit, request, settings, rng)


def answered(
    user: UserModel,
    requests: Sequence[Request | Refused],
    rng: np.random.Generator,
    executor: Executor | None,
    row: Callable[..., Row] = plain_row,
) -> list[Row]:
    """If no question could be put, the first refusal is the call's."""
    if all(refusals := [r if isinstance(r, Refused) else None for r in requests]):
        raise next(filter(None, refusals))
    fit, first_draws = user.fit, TABLE_DRAWS if len(requests) > FEW_ROWS else None
    settings = replace(user.settings, first_draws=first_draws)
    with working(settings, "Testing") as report:
        job = partial(_row, row, shared(fit, rng), requests, settings)
        return map_items(job, range(len(requests)), rng, executor, report)
