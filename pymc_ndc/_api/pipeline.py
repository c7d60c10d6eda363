"""The path that every test takes: adapt the model, pose the problem, and run the stages."""

from dataclasses import replace

import numpy as np

from .._method.judging import judged
from .._method.outcome import Outcome, Report
from .._method.problem import Problem, check_hypotheses
from .._method.sampling import completed
from .._method.stages import ESTIMATE, run
from .._numerics.density import rows
from .._pymc.adapt import adapt, parameter_space
from .._pymc.prepare import prepare
from .._pymc.traces import Fit
from .question import Asked
from .settings import Settings
from .user_model import neutral_arrays

# In a table, each test begins with fewer draws. Its error still has to meet `mcse`.
TABLE_DRAWS = 1024


def run_test(
    fit: Fit,
    asked: Asked,
    settings: Settings,
    rng: np.random.Generator,
    report: Report | None = None,
    null_fit: Fit | None = None,
) -> Outcome:
    """One question of one fit. The test that came before a follow-up has audited the density."""
    audit = not settings.follow_up
    model, draws, null_draws = adapt(fit, asked.parts, rng, audit, null_fit, asked.m0.is_point)
    problem = Problem(model, asked.of_independent(model.space.independent))
    check_hypotheses(problem)
    if settings.information is not None:
        problem = replace(problem, information=model.stated_information(settings.information))
    if settings.neutral_data is not None:
        arrays = neutral_arrays(fit.graph, settings.neutral_data)
        problem = replace(problem, neutral=model.with_data(arrays))
    first = Outcome(problem, draws, null_draws, settings.options)
    return run(first, (*ESTIMATE, judged), rng, report)


def shared(fit: Fit, rng: np.random.Generator) -> Fit:
    """A fit for many tests, and for workers: searched once, and if need be sampled anew."""
    fit = prepare(fit)
    space, draws = parameter_space(fit)
    found = completed(space.joint(), draws, space.prior_draws, rng)
    if found.points is draws.points:
        return replace(fit, trace=None, status=found.status)
    values = space.decode(rows(found.points))
    return Fit(space.graph, None, values, len(found.points), found.status, found.checks)
