"""One test on many data sets in a batch, with no sampler run on any but the first."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph.traversal import ancestors
from scipy import special

from .._errors import Refused
from .._method.batch import Care, Left, Tested
from .._method.families import Answers, on_data_sets
from .._method.outcome import Report
from .._method.sampling import Status
from .._numerics import budget
from .._numerics.density import FEW, Unreliable, thinned
from .._numerics.importance.proposals import Proposals
from .._numerics.slices.weights import Sampler, Trace
from .._pymc.adapt import adapt
from .._pymc.adapter import PyMCModel
from .._pymc.family import can_batch, kind_of_batch, of_data_sets, reads_as_data
from .._pymc.graph import ModelGraph
from .._pymc.interpreter import Program
from .._pymc.resampler import check_fits
from .._pymc.space import ParameterSpace
from .._pymc.traces import Fit
from .answering import as_one_test
from .batched import attempted
from .directions import DRAWS, joint_notes
from .estimates import quantities_of, summarised
from .parallel import Rebuilt, map_items
from .pipeline import shared
from .question import Asked
from .request import Request, Statements
from .results import Row, batched_row
from .settings import Settings

# Data sets in one batch, which takes some tenths of a second if they are small.
TASK_SIZE = 50
# If the posteriors of so many data sets are all irregular, the rest are taken to be so too.
PILOTS = 2
# Weighted points behind an estimate. The ends of its interval are then about as exact as a trace's.
ESTIMATE_POINTS = 2048
# From what stands for a data set, and can be sent to a worker, to the model with those data.
Load = Callable[[Any], ModelGraph]


def _started(graph: ModelGraph, rng: np.random.Generator) -> Fit:
    """With starts like PyMC's: about a point of the priors' support."""
    space = ParameterSpace(graph, {name: x[None] for name, x in graph.typical_point().items()})
    return Fit(graph, None, space.decode(space.example + rng.uniform(-1, 1, (FEW, space.size))), 1)


def _side(asked: Asked) -> int | None:
    """0 if M1 is unconstrained, and ±1 if it is one side of a lone θ's null. Otherwise None."""
    if not asked.m0.is_point or asked.is_two_sided:
        return 0 if asked.is_two_sided else None
    m1, null = asked.m1, asked.m0.boxes[0].lower
    if len(null) > 1 or len(m1.boxes) > 1 or m1.forms is not None or m1.outside:
        return None
    ends = *m1.boxes[0].lower, *m1.boxes[0].upper
    return {(null[0], np.inf): 1, (-np.inf, null[0]): -1}.get(ends)


def _holds_half(model: PyMCModel, asked: Asked, z: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether M1 has half of θ's prior, as it has of the unit-information prior."""
    if not model.prior.log_mass:
        return False
    log_mass, error = model.prior.log_mass(asked.m1, rng)
    return not error and np.allclose(log_mass.log(z), -np.log(2))


class Pass(NamedTuple):
    """How some data sets are weighed."""

    care: Care
    stride: int = 1  # as in `on_data_sets`
    estimated: bool = True


@dataclass(frozen=True)
class Pilot:
    """A question of one data set, whose posterior has been sampled and searched in full."""

    asked: Asked
    settings: Settings
    model: PyMCModel
    draws: np.ndarray
    normal: Proposals
    # From points to the one quantity that a row estimates, if it has one.
    quantity: Program | None

    @classmethod
    def of(
        cls, start: Fit, request: Request, settings: Settings, rng: np.random.Generator
    ) -> Pilot | None:
        """None unless the test is of a kind that can be batched, and this posterior is regular.

        The `start` need have no draws.
        """
        graph = start.graph
        # Any data set may give centred effects a funnel, whose neck a normal would not reach.
        scales = [node.scale for node in graph.free.values() if node.scale is not None]
        if settings.information is not None or not can_batch(graph) or graph.parents(*scales):
            return None
        try:
            check_fits(graph, graph.shapes)
            start = start if start.draws else _started(graph, rng)
            labels, graphs = zip(*quantities_of(start, request))
            # A text is reduced to numbers, which other data would change if it read any.
            if isinstance(request, Statements) and graph.data.keys() & set(ancestors(graphs)):
                return None
            asked = request if isinstance(request, Asked) else as_one_test(start, request)
            if not asked or _side(asked) is None:
                return None
            if not frozenset.intersection(*(kind_of_batch(graph, part) for part in asked.parts)):
                return None
            if (fit := shared(start, rng)).status < Status.COMPLETE:
                return None
            model, draws, _ = adapt(fit, asked.parts, rng, True, None)
            z = thinned(draws.points, FEW)
            if _side(asked) and not _holds_half(model, asked, z, rng):
                return None
            trace = Trace.of(model.joint, draws.points, np.empty(0))
        except Refused, Unreliable:
            return None
        quantity = model.space.program(graphs) if sum(map(len, labels)) == 1 else None
        normal = Proposals(trace.centre[None], trace.root[None])
        return cls(asked, settings, model, z[None], normal, quantity)

    def _row(
        self, tested: Tested, sampler: Sampler, i: int, estimated: bool, rng: np.random.Generator
    ) -> Row:
        model, notes, size = self.model, list(self.asked.notes), len(self.model.null)
        which, estimate = np.array([i]), None
        if size > 1 and tested.verdict.log_evidence01.value > 0:
            [z] = sampler.normals.take(which).colour(rng.normal(size=(DRAWS, model.space.size)))
            notes += joint_notes(z[:, :size] - model.null, model, tested.n)
        if self.quantity and estimated:
            [z], [logs], _ = sampler.sample(which, ESTIMATE_POINTS, rng)
            [values] = self.quantity(z[:, : model.space.size])
            estimate = summarised(values, special.softmax(np.where(logs > -np.inf, logs, -np.inf)))
        asked = replace(self.asked, notes=tuple(notes))
        return batched_row(tested, asked, model, self.settings, estimate)

    def rows(
        self, graphs: Sequence[ModelGraph], how: Pass, rng: np.random.Generator
    ) -> list[Row | None]:
        """For data sets that fit the model, and can be one batch. None is left to a sampler."""
        options, side, samplers = self.settings.options, _side(self.asked) or 0, list[Sampler]()

        def weigh() -> Answers:
            if not reads_as_data(self.model, graphs):
                raise Refused("these data change a prior.")
            if not (family := of_data_sets(self.model, self.draws, graphs)):
                return [Left.WEIGHTS] * len(graphs)
            answers, sampler = on_data_sets(
                family, len(graphs), self.normal, options, how.care, rng, side, how.stride
            )
            samplers.append(sampler)
            return answers

        return [
            self._row(one, samplers[0], i, how.estimated, rng) if isinstance(one, Tested) else None
            for i, one in enumerate(attempted(weigh, len(graphs)))
        ]


def first_pilot(
    starts: Iterable[Fit], request: Request, settings: Settings, rng: np.random.Generator
) -> Rebuilt[Pilot | None] | None:
    """Of the first of a few data sets that gives one."""
    for start in islice(starts, PILOTS):
        build = partial(Pilot.of, start, request, settings)
        if (pilot := Rebuilt(build, int(rng.integers(2**63)))).value:
            return pilot
    return None


def _batch(
    load: Load,
    pilot: Rebuilt[Pilot | None],
    how: Pass,
    datasets: Sequence[Any],
    rng: np.random.Generator,
) -> list[Row | None]:
    assert pilot.value
    if budget.overdue():
        return [None] * len(datasets)
    return pilot.value.rows(list(map(load, datasets)), how, rng)


def in_batches(
    load: Load,
    datasets: Sequence[Any],
    groups: Iterable[Sequence[int]],
    pilot: Rebuilt[Pilot | None] | None,
    how: Pass,
    rng: np.random.Generator,
    executor: Executor | None,
    report: Report,
) -> dict[int, Row]:
    """The rows of the data sets that need no sampler, by number. Each group may share a batch."""
    if not pilot:
        return {}
    tasks = [own[i : i + TASK_SIZE] for own in groups for i in range(0, len(own), TASK_SIZE)]
    items = [[datasets[i] for i in task] for task in tasks]
    found = map_items(partial(_batch, load, pilot, how), items, rng, executor, report)
    return {i: row for task, rows in zip(tasks, found) for i, row in zip(task, rows) if row}
