"""Improper priors that several models share, whose arbitrary constant cancels between them.

The Bayes factor is then the limit of those under one proper prior, as that widens in all of them.
"""

from collections.abc import Sequence

import numpy as np

from .._numerics.density import FEW, spread_out
from .graph import ModelGraph, total
from .normalisers import ancestry, joint_mass
from .potentials import prior_potentials
from .traces import Fit

# Two ways of writing one prior agree to about single precision.
TOLERANCE = 1e-6
# For each model, the variables and Potentials of one factor of its prior.
Factor = Sequence[set[str]]


def _flat_factors(graph: ModelGraph) -> dict[frozenset, set[str]]:
    """Those that have a flat variable which the data read, by their variables' names and shapes."""
    potentials = prior_potentials(graph, graph.terms())
    read = ancestry(graph, [*graph.observed, *graph.potentials.keys() - potentials])
    flat = [name for name in read if graph.free[name].improper]
    factors: list[set[str]] = []
    for name in (*flat, *potentials):
        own = {name, *ancestry(graph, [name])}
        own = own.union(*(other for other in factors if other & own))
        factors = [*(other for other in factors if not other & own), own]
    return {
        frozenset((name, graph.shapes[name]) for name in names & set(graph.free)): names
        for names in factors
        if names.intersection(flat)
    }


def in_common(graphs: Sequence[ModelGraph]) -> list[Factor]:
    """The flat factors that have the same variables in every model."""
    every = [_flat_factors(graph) for graph in graphs]
    return [[own[key] for own in every] for key in every[0] if all(key in own for own in every)]


def cancels(factor: Factor, fits: Sequence[Fit], rng: np.random.Generator) -> bool:
    """Whether it is one and the same density in every model, and has no integral."""
    first = fits[0]
    names = [name for name in first.graph.free if name in factor[0]]
    draws = {k: np.concatenate([spread_out(fit.draws[k], FEW) for fit in fits]) for k in names}

    def values(fit: Fit, own: set[str]) -> np.ndarray:
        log = total(term for name, term in fit.graph.terms().items() if name in own)
        # A transform may cut the support, which the density does not show.
        raws = [fit.graph.free[name].as_sampled.forward.ravel() for name in names]
        rest = {name: x[:1].repeat(len(fits) * FEW, 0) for name, x in fit.draws.items()}
        return np.hstack(fit.graph.on_draws([log[None], *raws], rest | draws))

    own, *others = map(values, fits, factor)
    if not all(x.shape == own.shape and np.allclose(x, own, TOLERANCE, TOLERANCE) for x in others):
        return False
    potentials = sorted(factor[0].difference(names))
    return not potentials or joint_mass(first.graph, potentials, first.draws, rng) is None


def names_in(factors: Sequence[Factor], model: int) -> set[str]:
    return set().union(*(factor[model] for factor in factors))
