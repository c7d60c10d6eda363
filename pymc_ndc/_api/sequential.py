"""The evidence as the rows of data arrive."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._errors import Refused
from .._method.batch import Care
from .._method.outcome import AskedBasis
from .._method.sampling import Status
from .._pymc.by_rows import ByRows
from .._pymc.counts import reached_counts
from .._pymc.graph import Point
from .data_sets import Pass, first_pilot
from .parallel import check_executor
from .question import Side
from .request import Choices
from .results import Row, refused_row, table
from .row_tests import BATCHES_SHARE, RowTests, part_of, sizes_in, words_of
from .settings import Potentials, Seed, Settings, generator, working
from .user_model import user_models

# Enough for a smooth line across a plot.
DEFAULT_POINTS = 100
# A batch does the work of its longest data set for each, and measures the noise of its information
# on one. So their lengths are within this factor.
MAX_RATIO = 2
# Neighbouring points share most of their rows, so one in so many is searched for other modes.
STRIDE = 8


def _points(at: Any, length: int) -> list[int]:
    if at is None:
        at = np.ceil(length * np.arange(1, DEFAULT_POINTS + 1) / DEFAULT_POINTS).tolist()
    if (sizes := sizes_in(at, "at"))[-1] > length:
        raise Refused(f"at goes up to {sizes[-1]}, but the model has {length} rows.")
    return sizes


def _too_early(rows: ByRows, sizes: Sequence[int], point: Point) -> dict[int, Row]:
    """Points with fewer observations than parameters, whose posteriors are slow and say little."""
    total, found = sum(map(np.size, point.values())), {}
    width = sum(x.size for x in rows.graph.observations().values()) // rows.length
    # A model that never has enough rests on its priors by design.
    for i, size in enumerate(sizes if rows.length * width > total else ()):
        if size * width < total:
            reached = reached_counts(rows.first(size), point.keys(), point)
            count = sum(reached.get(name, np.size(x)) for name, x in point.items())
            if size * width < count:
                found[i] = refused_row(
                    f"There are fewer observations so far than the {count} parameters. To test "
                    "this point all the same, name it in at=."
                )
    return found


def _groups(sizes: Sequence[int], parameters: int) -> list[list[int]]:
    """The places of sizes that may share a batch. With few rows, counts have rules of their own."""
    levels = np.floor(np.log(sizes[-1] / np.array(sizes)) / np.log(MAX_RATIO))
    many = np.array(sizes) > parameters
    return [np.flatnonzero(many & (levels == level)).tolist() for level in np.unique(levels)]


def sequential(
    hypothesis: Any,
    at: Any = None,
    *,
    model: Any = None,
    idata: Any = None,
    against: Any = "complement",
    coords: Mapping[str, Any] | None = None,
    null: Any = None,
    alternative: Side = "two-sided",
    rope: Any = None,
    prior_odds: float = 1.0,
    gamma: float = 1.0,
    information: Any = None,
    basis: AskedBasis = "auto",
    potentials: Potentials = None,
    mcse: float | None = 0.01,
    max_time: float | None = None,
    executor: Executor | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    **sample_kwargs: Any,
) -> pd.DataFrame:
    """Test a hypothesis on the first n rows of the data, for many n.

    Only the likelihood is cut short. Priors and centring that were computed from the data, as
    Bambi's are, stay those of the whole model, and groups that are not yet seen keep their prior.

    Parameters
    ----------
    hypothesis : str, PyTensor expression, or a list of them
        As `var_names` in `hypothesis`.
    at : int or list of int
        The numbers of rows. By default every one, or 100 that are evenly spaced, of which those
        with fewer observations than parameters are not tested. A row is a place along the first
        axis of every observed variable, and must have a log density of its own.
    model, idata
        The model of all the rows, and its trace. Without one, the model is sampled.
    executor : concurrent.futures.Executor
        Runs the tests in parallel, with the same results.
    against, coords, null, alternative, rope, prior_odds, gamma, information, basis, potentials
        As in `hypothesis`.
    mcse, max_time, random_seed, progressbar, **sample_kwargs
        As in `hypothesis`. The time is for all points together.

    Returns
    -------
    DataFrame
        The columns of `summary`, indexed by the number of rows. A point with no answer, such as
        one before the data identify the effect, is NaN and says why in `note`.

    Examples
    --------
    >>> path = ndc.sequential("beta[dose]", [30, 40], model=model, idata=idata, random_seed=1)
    >>> path.index.tolist()
    [30, 40]
    """
    settings, rng = Settings.of(locals()), generator(random_seed)
    check_executor(executor)
    [user] = user_models({"idata": (model, idata)}, settings, rng)
    request = user.request(hypothesis, Choices(coords, null, alternative, rope, against))
    rows = ByRows.of(user.graph, user.two_points())
    sizes, fit = _points(at, rows.length), user.fit
    with working(settings, "Testing") as report:
        status = fit.status if sizes[-1] == rows.length else Status.STARTS
        start = replace(fit, graph=rows.first(sizes[-1]), trace=None, status=status)
        pilot = first_pilot([start], request, settings, rng)
        tests = RowTests(rows.first, start, pilot, request, settings, executor)
        found = _too_early(rows, sizes, fit.point()) if at is None else {}
        groups = _groups(sizes, sum(map(np.size, fit.point().values())))
        care = Care.of(mcse, len(sizes))
        # Work beyond `mcse` is spared where a line is drawn through many points.
        how = Pass(care._replace(spare=0), STRIDE) if len(sizes) > STRIDE else Pass(care)
        share = BATCHES_SHARE * bool(pilot)
        found |= tests.batched(sizes, groups, how, rng, part_of(report, 0, share))
        left = [i for i in range(len(sizes)) if i not in found]
        found |= tests.alone(sizes, left, mcse, rng, part_of(report, share, 1 - share))
    frame = table([found[i] for i in range(len(sizes))], sizes).rename_axis("n")
    frame.attrs = words_of(request)
    return frame
