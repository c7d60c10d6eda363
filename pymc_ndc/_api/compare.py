"""Compare a null model and an alternative that the user has both declared."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .._errors import WrongType
from .._method.combining import Answer
from .._method.outcome import AskedBasis
from .._pymc.adapt import adapt
from .._pymc.nesting import tested_names
from .._pymc.traces import Fit
from .._result import Result
from .estimates import estimated
from .pipeline import run_test
from .question import Side, ask
from .results import reported
from .settings import Potentials, Seed, Settings, generator, working
from .user_model import user_models


def compare(
    null_model: Any,
    model: Any,
    *,
    null: Any = None,
    null_idata: Any = None,
    idata: Any = None,
    alternative: Side = "two-sided",
    rope: Any = None,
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
    rope : (float, float)
        An interval of what is tested, to take the place of the point null. M0 is then `model`
        within it, so `null_model` only says what is tested.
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
    settings, rng = Settings.of(locals()), generator(random_seed)
    if null_model is None or model is None:
        raise WrongType("compare takes two models: null_model, then model.")
    given = {"null_idata": (null_model, null_idata), "idata": (model, idata)}
    reduced, full = user_models(given, settings, rng)
    names = tested_names(reduced.graph, full.graph, null if isinstance(null, Mapping) else ())
    asked = ask(full.parts(full.names(names), None, null), alternative, rope)
    full.check(asked)
    if rope is not None or (null_idata is None and reduced.graph.free):
        # A null model that is not nested is refused before it is sampled.
        adapt(full.fit, asked.parts, rng, False, Fit(reduced.graph))
    fit, null_fit = full.fit, reduced.fit if rope is None else None
    with working(settings, "Weighing the evidence") as report:
        outcome = run_test(fit, asked, settings, rng, report, null_fit)
        found = replace(Answer.of(outcome), estimates=estimated([outcome], rng))
    return reported(found, settings, rng, fit.trace, null_fit and null_fit.trace)
