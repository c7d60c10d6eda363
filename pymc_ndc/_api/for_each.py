"""The same test on many data sets."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from .._errors import Refused, WrongType
from .._method.batch import Care
from .._method.combining import Answer
from .._method.outcome import AskedBasis, Report
from .._pymc.graph import ModelGraph
from .._pymc.resampler import Resampler, check_fits
from .._pymc.traces import Fit
from .answering import answer
from .data_sets import Pass, first_pilot, in_batches
from .parallel import check_executor, map_items
from .pipeline import TABLE_DRAWS
from .question import Side
from .request import Choices, Request
from .results import Row, row_of, table
from .settings import Potentials, Seed, Settings, generator, working
from .user_model import user_models

Data = Mapping[str, Any]


@dataclass(frozen=True)
class _Job:
    """Tests one data set. It is what a worker is sent, and each compiles the model once."""

    graph: ModelGraph
    request: Request
    settings: Settings

    @cached_property
    def _sampler(self) -> Resampler:
        return Resampler(self.graph, self.settings.sample_kwargs)

    def _test(self, data: Mapping[str, Any], rng: np.random.Generator) -> Answer:
        fit = self._sampler(self.graph.with_data(data), rng)
        return answer(fit, self.request, self.settings, rng)

    def __call__(self, data: Mapping[str, Any], rng: np.random.Generator) -> Row:
        return row_of(partial(self._test, data, rng), self.settings)


def _batched(
    job: _Job,
    datasets: Sequence[Data],
    rng: np.random.Generator,
    executor: Executor | None,
    report: Report,
) -> dict[int, Row]:
    """The rows of those data sets that need no sampler."""
    starts, groups = [], defaultdict(list)
    for i, data in enumerate(datasets):
        with suppress(Refused):  # which its own row will say
            check_fits(graph := job.graph.with_data(data), job.graph.shapes)
            starts.append(Fit(graph))
            groups[tuple(map(np.shape, graph.data.values()))].append(i)
    pilot = first_pilot(starts, job.request, job.settings, rng)
    how, load = Pass(Care.of(job.settings.mcse, len(datasets))), job.graph.with_data
    return in_batches(load, datasets, groups.values(), pilot, how, rng, executor, report)


def for_each(
    datasets: Mapping[Any, Mapping[str, Any]] | Iterable[Mapping[str, Any]],
    var_names: Any,
    *,
    model: Any = None,
    against: Any = "complement",
    coords: Mapping[str, Any] | None = None,
    null: Any = None,
    alternative: Side = "two-sided",
    rope: Any = None,
    prior_odds: float = 1.0,
    gamma: float = 1.0,
    information: Any = None,
    n: float | None = None,
    basis: AskedBasis = "auto",
    potentials: Potentials = None,
    mcse: float | None = 0.01,
    max_time: float | None = None,
    executor: Executor | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    **sample_kwargs: Any,
) -> pd.DataFrame:
    """Run one `hypothesis` on many data sets.

    Data sets of the same shape are weighed in one batch where they can be, with no sampler. The
    others are sampled, with the model compiled once for each worker.

    Parameters
    ----------
    datasets : list or dict of dicts
        Each maps the names of the model's `pm.Data` to values. The number of rows may differ, and
        dimensions follow as in `pm.set_data`. The parameters keep their shapes, and the model its
        data.
    executor : concurrent.futures.Executor
        Runs the tests in parallel, with the same results.
    var_names, model, against, coords, null, alternative, rope, prior_odds, gamma, information, n
        As in `hypothesis`.
    basis, potentials, mcse, max_time
        As in `hypothesis`. The time is for all data sets together, with their sampling.
    random_seed, progressbar, **sample_kwargs
        As in `pm.sample`. Of its other arguments: `draws`, `tune`, `chains` and `target_accept`.

    Returns
    -------
    DataFrame
        A row for each data set, with the columns of `summary`. One that fails says why in `note`.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Binomial("y", 200, pm.Beta("p", 1, 1), observed=pm.Data("heads", 100))
    ...     coins = {"fair": {"heads": 103}, "bent": {"heads": 140}}
    ...     table = ndc.for_each(coins, "p", null=0.5, random_seed=1)
    >>> table["prob_null"].round(2).to_dict()
    {'fair': 0.91, 'bent': 0.0}
    """
    settings, rng = Settings.of(locals()), generator(random_seed)
    check_executor(executor)
    Resampler.check_arguments(sample_kwargs)
    [user] = user_models({"idata": (model, None)}, settings, rng)
    valid = [variable.name for variable in user.graph.model.data_vars]
    if isinstance(datasets, str) or not isinstance(datasets, Iterable):
        raise WrongType(f"datasets must be a list or a dict of data sets, not {datasets!r}.")
    named = dict(datasets) if isinstance(datasets, Mapping) else dict(enumerate(datasets))
    for label, data in named.items():
        if not hasattr(data, "keys"):
            raise WrongType(
                f"In datasets, {label!r} must map the names of pm.Data to values: {valid}."
            )
        if unknown := [name for name in data.keys() if name not in valid]:  # noqa: SIM118
            raise Refused(f"Data set {label!r} has {unknown}, but the model's pm.Data are {valid}.")
    request = user.request(var_names, Choices(coords, null, alternative, rope, against))
    job = _Job(user.graph, request, replace(settings, first_draws=TABLE_DRAWS))
    with working(settings, "Testing") as report:
        every = list(map(dict, named.values()))
        rows = _batched(job, every, rng, executor, report)
        left = [i for i in range(len(every)) if i not in rows]
        rows.update(zip(left, map_items(job, [every[i] for i in left], rng, executor, report)))
    return table([rows[i] for i in range(len(every))], list(named))
