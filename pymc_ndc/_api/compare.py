"""Compare a null model and an alternative that the user has both declared."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._engine.analysis import Analysis
from .._engine.details import reported
from .._engine.problem import Problem, pose
from .._engine.question import ask
from .._engine.sampling import Sample
from .._engine.subject import Subject
from .._errors import Refused, WrongType
from .._numerics.density import thinned
from .._pymc.nesting import DeclaredNull, tested_names
from .._pymc.potentials import check_potential_names
from .._pymc.target import select_parts
from .._pymc.traces import Fit
from .._result import Result
from .hypothesis import Side
from .settings import (
    AskedBasis,
    Potentials,
    Seed,
    Settings,
    generator,
    working,
)


def _null_sample(problem: Problem, z: np.ndarray, null_fit: Fit) -> Sample:
    """M0's draws as M1's coordinates of φ. Variables that only M1 has start from its draws `z`."""
    assert problem.declared_null
    space, count = problem.space, len(next(iter(null_fit.draws.values())))
    points = problem.at_null(thinned(z, count)[:, problem.size :])
    encoded = space.encode(space.decode(points) | null_fit.draws)
    for name in null_fit.draws:
        points[:, space.spans[name]] = encoded[:, space.spans[name]]
    decoded = space.decode(points)
    for name, column in null_fit.draws.items():
        if np.isclose(decoded[name], column, 1e-5, 1e-9 * np.abs(column).max()).mean() < 0.999:
            raise Refused(
                f"The null model is not nested in the model: it lets {name!r} take values that "
                "the model does not. Give it priors with the same support in both."
            )
    checks = None if problem.declared_null.orphans(space) else null_fit.checks
    return Sample.of(null_fit.by_chain(points[:, problem.size :]), checks)


def compare(
    null_model: Any,
    model: Any,
    *,
    null: Any = None,
    null_idata: Any = None,
    idata: Any = None,
    alternative: Side = "two-sided",
    prior_odds: float = 1.0,
    gamma: float = 1.0,
    information: Any = None,
    n: float | None = None,
    neutral_data: Any = None,
    basis: AskedBasis = "auto",
    potentials: Potentials = None,
    mcse: float | None = 0.01,
    max_time: float | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    backend: str | None = None,
    **sample_kwargs: Any,
) -> Result:
    """Weigh a null model against a model that contains it.

    Variables are matched by name, and what `model` has in addition is tested. Each model keeps its
    own priors.

    Parameters
    ----------
    null_model, model : pm.Model or bambi.Model
        M0 and M1, of the same data.
    null : dict
        Null values by name, where no `UnitInformation` prior states them. By default 0.
    null_idata, idata : trace
        The models' traces. A model without one is sampled.
    alternative, prior_odds, gamma, information, n, neutral_data, basis, potentials, mcse, max_time
        As in `hypothesis`.
    random_seed, progressbar, backend, **sample_kwargs
        As in `pm.sample`.

    Returns
    -------
    Result

    Examples
    --------
    >>> m0, m1 = ndc.models.two_way_table([[32, 11], [60, 3]], tau=10)
    >>> ndc.compare(m0, m1, random_seed=1, progressbar=False).verdict
    'Strong evidence for M1, by the neutral-data comparison.'
    """
    settings = Settings(
        mcse=mcse,
        max_time=max_time,
        progressbar=progressbar,
        potentials=potentials,
        backend=backend,
        basis=basis,
        prior_odds=prior_odds,
        gamma=gamma,
        information=information,
        n=n,
        neutral_data=neutral_data,
        sampling=sample_kwargs,
    )
    rng = generator(random_seed)
    if null_model is None or model is None:
        raise WrongType("compare takes two models: null_model, then model.")
    reduced = Subject(null_model, null_idata, settings, rng, "null_idata")
    full = Subject(model, idata, settings, rng)
    check_potential_names(potentials, [reduced.graph, full.graph])
    names = tested_names(reduced.graph, full.graph, null if isinstance(null, Mapping) else ())
    question = full.checked(
        ask(select_parts(full.graph, names, None, null, full.point()), alternative)
    )
    fit, declared = full.fit, DeclaredNull(reduced.graph)
    problem, z = pose(full.graph, fit, question, rng, declared)
    at_null = problem.at_null(thinned(z, 16)[:, problem.size :])
    if problem.space.support.holds(problem.null):
        declared.check_nested(problem.prior, at_null)
    offset = declared.missing_constant(problem.prior, at_null, fit.draws, rng)
    null_fit = reduced.fit if reduced.graph.free else None
    if null_fit and (funnels := null_fit.funnels(reduced.graph)):
        problem, z = pose(full.graph.without_centring(funnels), fit, question, rng, declared)
    with working(settings, "Weighing the evidence") as report:
        at_m0 = _null_sample(problem, z, null_fit) if null_fit else None
        at_m1 = Sample.of(z, fit.checks)
        analysis = Analysis(problem, at_m1, at_m0, settings, rng, offset=offset, report=report)
    return reported(analysis, fit.trace, null_fit and null_fit.trace, at_m0 and at_m0.points)
