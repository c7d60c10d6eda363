"""One test on many data sets in a batch, with no sampler run on any but the first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._errors import Refused
from .._method.batch import Care, Left, Tested
from .._method.families import Answers, on_data_sets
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
from .pipeline import shared
from .question import Asked
from .results import Row, batched_row
from .settings import Settings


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
        cls, graph: ModelGraph, asked: Asked, settings: Settings, rng: np.random.Generator
    ) -> "Pilot | None":
        """None unless the test is of a kind that can be batched, and this posterior is regular."""
        plain = asked.is_two_sided and settings.information is None and can_batch(graph)
        # Any data set may give centred effects a funnel, whose neck a normal would not reach.
        scales = [node.scale for node in graph.free.values() if node.scale is not None]
        if not plain or graph.parents(*scales):
            return None
        if not frozenset.intersection(*(kind_of_batch(graph, part) for part in asked.parts)):
            return None
        try:
            check_fits(graph, graph.shapes)
            if (fit := shared(_started(graph, rng), rng)).status < Status.COMPLETE:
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
        self, graphs: Sequence[ModelGraph], total: int, rng: np.random.Generator
    ) -> list[Row | None]:
        """For some of a `total` of data sets, of the same shapes. None is left to a sampler."""
        settings, found = self.settings, list[Proposals]()

        def weigh() -> Answers:
            check_fits(graphs[0], self.model.space.graph.shapes)
            if not reads_as_data(self.model, graphs):
                raise Refused("these data change a prior.")
            if not (family := of_data_sets(self.model, self.draws, graphs)):
                return [Left.WEIGHTS] * len(graphs)
            care = Care.of(settings.mcse, total)
            answers, own = on_data_sets(
                family, len(graphs), self.normal, settings.options, care, rng
            )
            found.append(own)
            return answers

        return [
            self._row(one, found[0].take(np.array([i])), rng) if isinstance(one, Tested) else None
            for i, one in enumerate(attempted(weigh, len(graphs)))
        ]
