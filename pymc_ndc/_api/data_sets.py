"""One test on many data sets in a batch, with no sampler run on any but the first."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from .._errors import Refused
from .._method.batch import Care, Left, Tested
from .._method.families import Answers, on_data_sets
from .._method.outcome import Report
from .._method.sampling import Status
from .._numerics.density import FEW, Unreliable, thinned
from .._numerics.importance.proposals import Proposals
from .._numerics.slices.weights import Trace
from .._pymc.adapt import adapt
from .._pymc.adapter import PyMCModel
from .._pymc.family import can_batch, kind_of_batch, of_data_sets, reads_as_data
from .._pymc.graph import ModelGraph
from .._pymc.resampler import check_fits
from .._pymc.space import ParameterSpace
from .._pymc.traces import Fit
from .batched import attempted
from .directions import DRAWS, joint_notes
from .parallel import Rebuilt, map_items
from .pipeline import shared
from .question import Asked
from .request import Request
from .results import Row, batched_row
from .settings import Settings

# Data sets in one batch, which takes some tenths of a second if they are small.
TASK_SIZE = 50
# If the posteriors of so many data sets are all irregular, the rest are taken to be so too.
PILOTS = 2
# From what stands for a data set, and can be sent to a worker, to the model with those data.
Load = Callable[[Any], ModelGraph]


def _started(graph: ModelGraph, rng: np.random.Generator) -> Fit:
    """With starts like PyMC's: about a point of the priors' support."""
    space = ParameterSpace(graph, {name: x[None] for name, x in graph.typical_point().items()})
    return Fit(graph, None, space.decode(space.example + rng.uniform(-1, 1, (FEW, space.size))), 1)


@dataclass(frozen=True)
class Pilot:
    """A question of one data set, whose posterior has been sampled and searched in full."""

    asked: Asked
    settings: Settings
    model: PyMCModel
    draws: np.ndarray
    normal: Proposals

    @classmethod
    def of(
        cls, start: Fit, asked: Asked, settings: Settings, rng: np.random.Generator
    ) -> "Pilot | None":
        """None unless the test is of a kind that can be batched, and this posterior is regular.

        The `start` need have no draws.
        """
        graph = start.graph
        plain = asked.is_two_sided and settings.information is None and can_batch(graph)
        # Any data set may give centred effects a funnel, whose neck a normal would not reach.
        scales = [node.scale for node in graph.free.values() if node.scale is not None]
        if not plain or graph.parents(*scales):
            return None
        if not frozenset.intersection(*(kind_of_batch(graph, part) for part in asked.parts)):
            return None
        try:
            check_fits(graph, graph.shapes)
            if (fit := shared(start if start.draws else _started(graph, rng), rng)).status < Status.COMPLETE:
                return None
            model, draws, _ = adapt(fit, asked.parts, rng, True, None)
            trace = Trace.of(model.joint, draws.points, np.empty(0))
        except (Refused, Unreliable):
            return None
        normal = Proposals(trace.centre[None], trace.root[None])
        return cls(asked, settings, model, thinned(draws.points, FEW)[None], normal)

    def _row(self, tested: Tested, own: Proposals, rng: np.random.Generator) -> Row:
        model, notes, size = self.model, list(self.asked.notes), len(self.model.null)
        if size > 1 and tested.verdict.log_evidence01.value > 0:
            [z] = own.colour(rng.normal(size=(DRAWS, own.centre.shape[1])))
            notes += joint_notes(z[:, :size] - model.null, model, tested.n)
        return batched_row(tested, replace(self.asked, notes=tuple(notes)), model, self.settings)

    def rows(
        self, graphs: Sequence[ModelGraph], care: Care, rng: np.random.Generator
    ) -> list[Row | None]:
        """For data sets that can be one batch. None is left to a sampler."""
        settings, found = self.settings, list[Proposals]()

        def weigh() -> Answers:
            check_fits(graphs[0], self.model.space.graph.shapes)
            if not reads_as_data(self.model, graphs):
                raise Refused("these data change a prior.")
            if not (family := of_data_sets(self.model, self.draws, graphs)):
                return [Left.WEIGHTS] * len(graphs)
            answers, own = on_data_sets(
                family, len(graphs), self.normal, settings.options, care, rng
            )
            found.append(own)
            return answers

        return [
            self._row(one, found[0].take(np.array([i])), rng) if isinstance(one, Tested) else None
            for i, one in enumerate(attempted(weigh, len(graphs)))
        ]


def first_pilot(
    starts: Iterable[Fit], request: Request, settings: Settings, rng: np.random.Generator
) -> Rebuilt[Pilot | None] | None:
    """Of the first of a few data sets that gives one."""
    for start in islice(starts, PILOTS):
        if isinstance(request, Asked):
            build = partial(Pilot.of, start, request, settings)
            if (pilot := Rebuilt(build, int(rng.integers(2**63)))).value:
                return pilot
    return None


def _batch(
    load: Load,
    pilot: Rebuilt[Pilot | None],
    care: Care,
    datasets: Sequence[Any],
    rng: np.random.Generator,
) -> list[Row | None]:
    assert pilot.value
    return pilot.value.rows(list(map(load, datasets)), care, rng)


def in_batches(
    load: Load,
    datasets: Sequence[Any],
    groups: Iterable[Sequence[int]],
    pilot: Rebuilt[Pilot | None] | None,
    care: Care,
    rng: np.random.Generator,
    executor: Executor | None,
    report: Report,
) -> dict[int, Row]:
    """The rows of the data sets that need no sampler, by number. Each group may share a batch."""
    if not pilot:
        return {}
    tasks = [own[i : i + TASK_SIZE] for own in groups for i in range(0, len(own), TASK_SIZE)]
    items = [[datasets[i] for i in task] for task in tasks]
    found = map_items(partial(_batch, load, pilot, care), items, rng, executor, report)
    return {i: row for task, rows in zip(tasks, found) for i, row in zip(task, rows) if row}
