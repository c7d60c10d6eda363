"""Answer a region with a curved edge by counting draws, where enough of them fall on each side."""

from typing import Any

import numpy as np

from .._method.outcome import Outcome
from .._method.recounting import recounted
from .._method.stages import checked, run
from .._numerics.ratio.bridged import DEFAULT_MCSE
from .._pymc.adapter import model_of
from .._pymc.graph import ModelGraph
from .._pymc.prior_draws import draws_to_count, on_prior_draws
from .._pymc.traces import Fit

# With a smaller share of the posterior or of the prior on one side, half a million draws would
# leave an error of 0.02.
MIN_SHARE = 0.005
# The count's share of the error that was asked for. The rest is the flat test's and the prior's.
COUNT_SHARE = 0.7


def _variables(graph: ModelGraph, indicator: Any) -> set[str]:
    return graph.parents(indicator) & set(graph.free)


def _is_even(inside: np.ndarray) -> bool:
    return MIN_SHARE < inside.mean() < 1 - MIN_SHARE


def is_countable(fit: Fit, indicator: Any) -> bool:
    graph, names = fit.graph, _variables(fit.graph, indicator)
    if not _is_even(graph.on_draws([indicator], fit.draws)[0]):
        return False
    if drawn := draws_to_count(graph, names, fit.point(), int(100 / MIN_SHARE)):
        return _is_even(on_prior_draws(graph, [indicator], drawn, fit.point())[0])
    return any(graph.free[name].flat for name in names)


def counted(outcome: Outcome, indicator: Any, rng: np.random.Generator) -> Outcome:
    """From the outcome for the region's tangents."""
    if outcome.failure or not outcome.evidence:
        return outcome
    space, cells, prior = model_of(outcome).space, outcome.evidence.m0.cells, None
    if drawn := draws_to_count(space.graph, _variables(space.graph, indicator), space.point):
        theta, inside = on_prior_draws(space.graph, [space.quantity, indicator], drawn, space.point)
        prior = np.array([np.any([cell.holds(theta) for cell in cells], axis=0), inside])
    program, mcse = space.program([indicator]), outcome.options.effort.mcse or DEFAULT_MCSE

    def stage(found: Outcome, own: np.random.Generator) -> Outcome:
        return recounted(found, lambda z: program(z)[0], prior, COUNT_SHARE * mcse, own)

    return run(outcome, (stage, checked), rng)
