"""Many tests on one fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._api.settings import Settings
from .._numerics import budget
from .._numerics.density import Unreliable, rows
from .._numerics.ratio.bridged import TRACE
from .._pymc.graph import ModelGraph
from .._pymc.traces import Fit
from .analysis import Analysis
from .problem import pose, whole_model
from .question import Question
from .sampling import Sample, by_chains_or_weights, is_small, with_all_mass


@dataclass(frozen=True)
class Tester:
    graph: ModelGraph
    fit: Fit
    settings: Settings
    complete: bool = False

    def __call__(self, question: Question, rng: np.random.Generator, **options: Any) -> Analysis:
        # The model is audited once for the many brief tests of a selection.
        problem, z = pose(self.graph, self.fit, question, rng, audit=not options.get("brief"))
        sample = Sample.of(z, self.fit.checks, self.complete)
        return Analysis(problem, sample, None, self.settings, rng, **options)

    def shared(self, rng: np.random.Generator) -> "Tester":
        """Ready for workers. The trace is searched, and if need be replaced, once for all tests."""
        fit = replace(self.fit, trace=None)
        space, sample = whole_model(self.graph, fit)
        density = space.joint()
        small = is_small(density, space.size)

        def searched() -> Tester:
            posterior = sample.posterior(density)
            posterior = with_all_mass(posterior, space.prior_draws, rng, small=small, count=TRACE)
            z = posterior.first(TRACE, rng)
            if posterior.checks.failure:
                return replace(self, fit=fit)
            if not posterior.resampled:
                return replace(self, fit=fit, complete=True)
            # Separate modes must be folded in each test's own coordinates.
            checks = None if posterior.fold.modes else posterior.checks
            drawn = Fit(None, space.decode(rows(z)), len(z), checks)
            return replace(self, graph=space.graph, fit=drawn, complete=bool(checks))

        try:
            with budget.for_one_test(density.cost):
                return by_chains_or_weights(
                    density, sample, searched, lambda: replace(self, fit=fit)
                )
        except Unreliable:
            # Each test will meet the same failure, and report it.
            return replace(self, fit=fit)
