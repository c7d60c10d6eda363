"""A whole model's marginal likelihood and its greatest likelihood, with every constant."""

from collections.abc import Collection
from typing import Any

import numpy as np

from .._errors import NotApplicable, Refused
from .._method.criteria import greatest_likelihood
from .._method.evidence import Integrand, diagnostics
from .._method.stages import log_marginal
from .._numerics.box import Box
from .._numerics.density import FEW, Estimate, thinned
from .adapt import parameter_space
from .adapter import advice_for
from .counts import observation_count
from .graph import ModelGraph, total
from .likelihood import likelihood_of
from .normalisers import (
    ancestry,
    log_normaliser,
    log_prior_normaliser,
    refuse_improper,
)
from .potentials import prior_potentials
from .prepare import prepare
from .symmetry import switchable
from .traces import Fit


def check_proper(graph: ModelGraph, shared: Collection[str] = ()) -> None:
    """Refuse a flat prior, unless a Potential may make it proper or it is `shared`."""
    cured = ancestry(graph, prior_potentials(graph, graph.terms()))
    for name in (name for name in graph.free if name not in cured and name not in shared):
        refuse_improper(graph.free[name])


def _fixed_log_likelihood(graph: ModelGraph) -> float:
    """Of a model with no parameters."""
    of_prior = prior_potentials(graph, graph.terms())
    terms = (term for name, term in graph.terms().items() if name not in of_prior)
    return float(graph.evaluate([total(terms)], {})[0])


def marginal_of(
    fit: Fit, mcse: float | None, rng: np.random.Generator, shared: Collection[str] = ()
) -> tuple[Estimate, dict[str, Any], float]:
    """The log marginal likelihood, its diagnostics, and the likelihood's own log normaliser.

    The `shared` terms of the prior are taken as they are, with no constant.
    """
    graph, of_data = fit.graph, Estimate(0.0)
    if names := fit.draws and switchable(graph, fit):
        raise Refused(
            f"The mixture's components can swap their labels in {names}, and the trace has only "
            "some of those modes. Order them with pm.distributions.transforms.ordered."
        )
    for name in graph.observed:
        of_data = of_data.plus(log_normaliser(graph, name, fit.draws, rng))
    if not graph.free:
        found = Estimate(_fixed_log_likelihood(graph)).plus(of_data, -1)
        return found, diagnostics(None), of_data.value
    potentials = [name for name in prior_potentials(graph, graph.terms()) if name not in shared]
    of_priors = log_prior_normaliser(graph, potentials, fit.draws, rng, shared)
    space, draws = parameter_space(prepare(fit))
    joint = Integrand(space.joint(), [Box.everything(space.size)], draws, of_priors.plus(of_data))
    return *log_marginal(
        joint, space.prior_draws, advice_for(space.graph), mcse, rng
    ), of_data.value


def best_fit(fit: Fit, log_normaliser: float) -> tuple[float, int, float, str]:
    """For BIC: the least deviance, the parameters, the observations, and why not if it has none."""
    graph = fit.graph
    if not graph.free:
        count = sum(observation_count(graph, node, {}) for node in graph.observed.values())
        return -2 * (_fixed_log_likelihood(graph) - log_normaliser), 0, max(count, 1), ""
    space, draws = parameter_space(fit, audit=False)
    try:
        likelihood = likelihood_of(space, fit.point(-1))
    except NotApplicable as reason:
        return np.nan, 0, 1, f"No BIC: {reason}"
    log = greatest_likelihood(likelihood.density, Box.everything(0), thinned(draws.points, FEW))[0]
    return -2 * (log - log_normaliser), space.size, likelihood.sample_size, ""
