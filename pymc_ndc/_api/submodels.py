"""Weigh one sub-model of a selection: it is the test that the terms that it drops are null."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from .._method.selection import Weighed
from .._numerics import budget
from .._numerics.density import rows
from .._pymc.adapter import model_of
from .._pymc.graph import ModelGraph
from .._pymc.target import Part, joined
from .._pymc.traces import Fit
from .pipeline import run_test
from .question import ask
from .settings import Settings

# For an improbable sub-model, whose error is multiplied by its probability.
ROUGH_MCSE, ROUGH_DRAWS = 0.1, 256


def element_draws(
    graph: ModelGraph, terms: Sequence[Part], draws: Mapping[str, np.ndarray]
) -> np.ndarray:
    """A column for each element of the terms, from draws of the free variables."""
    if not all(term.name in draws for term in terms):
        return np.hstack(graph.on_draws([term.values(graph) for term in terms], draws))
    return np.hstack([draws[t.name].reshape(len(draws[t.name]), -1)[:, t.positions] for t in terms])


def weigh_submodel(
    fit: Fit,
    terms: Sequence[Part],
    tested: Sequence[Sequence[Part]],
    settings: Settings,
    precise: bool,
    kept: np.ndarray,
    rng: np.random.Generator,
) -> Weighed:
    """The moments are of the `terms`. One is out when its `tested` parts are at their nulls."""
    dropped = [parts for parts, is_in in zip(tested, kept) if not is_in]
    if not dropped:
        values = element_draws(fit.graph, terms, fit.draws)
        return Weighed(0, 0, 0, "", np.nan, np.array([values.mean(0), (values**2).mean(0)]))
    moments = np.full((2, sum(len(term.labels) for term in terms)), np.nan)
    if budget.overdue():
        return Weighed(np.nan, np.nan, np.nan, "ndc", np.nan, moments, budget.OVERDUE)
    # If each term is identified by itself, which is tested first, so are any of them together.
    settings = replace(settings, follow_up=len(dropped) > 1 or not precise)
    if not precise:
        settings = replace(settings, mcse=ROUGH_MCSE, first_draws=ROUGH_DRAWS)
    outcome = run_test(fit, ask(joined([part for own in dropped for part in own])), settings, rng)
    problem, verdict, calibration = outcome.problem, outcome.verdict, outcome.calibration
    log_bf01 = np.nan if problem.prior.improper else outcome.log_bf01.value
    n = calibration.n if calibration else np.nan
    if not verdict:
        # A rough value is enough to see that a sub-model is out of the running.
        log = outcome.log_ndc01.value
        return Weighed(log, log_bf01, outcome.mcse, "ndc", n, moments, outcome.failure)
    if outcome.evidence:
        (phi, *_), (log_weights, *_) = outcome.evidence.main.null_sample()
        draws = model_of(outcome).space.decode(problem.at_null(rows(phi)))
        values = element_draws(fit.graph, terms, draws)
        moments = special.softmax(log_weights.ravel()) @ np.array([values, values**2])
    basis = verdict.basis if calibration else None
    return Weighed(verdict.log_evidence01.value, log_bf01, outcome.mcse, basis, n, moments)
