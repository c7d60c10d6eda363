"""Many tests on one fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._numerics.density import Unreliable, rows
from .._numerics.modes import with_every_mode
from .._numerics.ratio import TRACE
from .._pymc.chart import Chart
from .._pymc.graph import ModelGraph
from .._pymc.traces import Fit
from .analysis import Analysis
from .evidence import Sample
from .problem import pose
from .question import Question
from .settings import Settings


@dataclass(frozen=True)
class Tester:
    graph: ModelGraph
    fit: Fit
    settings: Settings
    complete: bool = False

    def __call__(self, question: Question, rng: np.random.Generator, **options: Any) -> Analysis:
        problem, z = pose(self.graph, self.fit, question, rng)
        sample = Sample(z, self.fit.verified, self.fit.divergences, self.complete)
        return Analysis(problem, sample, None, self.settings, rng, **options)

    def shared(self, rng: np.random.Generator) -> "Tester":
        """Ready for workers. The trace is searched, and if need be replaced, once for all tests."""
        fit, chart = (
            replace(self.fit, trace=None),
            Chart(self.fit.eased(self.graph), self.fit.draws),
        )
        sample = Sample(fit.by_chain(chart.encode(fit.draws)), fit.verified, fit.divergences)
        try:
            posterior = with_every_mode(sample.posterior(chart.joint()), chart.from_prior, rng)
            z = posterior.first(TRACE * 5 // 4, rng)
        except Unreliable:
            return replace(self, fit=fit)
        if posterior.checks.failure:
            return replace(self, fit=fit)
        if not posterior.resampled:
            return replace(self, fit=fit, complete=True)
        # Separate modes must be folded in each test's own coordinates.
        single = not posterior.fold.modes
        fit = Fit(None, chart.decode(rows(z)), len(z), single)
        return replace(self, graph=chart.graph, fit=fit, complete=single)
