"""The prior of the tested parameter θ given the nuisance parameter φ, and variations on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._numerics.box import Box
from .._numerics.density import Density, constant, prefixed, product
from .._numerics.normal import log_box_mass, normal_density
from .hypothesis import Hypothesis


class DeclaredScale(NamedTuple):
    """What a scaled unit-information prior states of itself."""

    log_taus: np.ndarray  # of each element of θ
    log_height: float  # at the null, for τ = 1 and an information of 1
    # Coordinates of (θ, φ) that are logs of mixing variables, which only scale the information.
    factors: tuple[int, ...] = ()

    @property
    def log_tau(self) -> float:
        return float(self.log_taus.mean())


class Spread(NamedTuple):
    """A prior as the normal distribution with the same height at its peak and at the null."""

    # Of the covariance, up to a factor. None if the prior's shape is not known.
    root: np.ndarray | None
    # The null from the centre, in the root's units.
    offset: np.ndarray


class Mixed(NamedTuple):
    """Of part of a vector with a mixing variable: θ's prior is given residuals that read θ too."""

    marginal: Density  # of those elements, before any stretching
    # Their prior where θ is nearer the null by some factor, and the residuals are unchanged.
    shrunk: Callable[[float], Density]
    others: Density  # the prior of the rest of θ


LogMass = Callable[[Hypothesis, np.random.Generator], tuple[Density, float]]


@dataclass(frozen=True)
class Prior:
    """The prior of θ given φ. Its densities are functions of points (θ, φ)."""

    density: Density  # normalised; with no `closed_form`, only its height at the null
    shape: Density  # up to a constant
    support: Box
    # A hypothesis's log probability given φ, and the error of that. None for a flat prior.
    log_mass: LogMass | None
    # From a few of M0's points φ, and some of M1's (θ, φ).
    spread: Callable[[np.ndarray, np.ndarray], Spread]
    improper: bool = False  # then there is no Bayes factor
    closed_form: bool = True
    height_error: float = 0.0
    declared: DeclaredScale | None = None
    # The null is curved, and `density` varies along it so as to leave M0 the surface's own measure.
    on_surface: bool = False
    mixed: Mixed | None = None


def normal_prior(null: np.ndarray, precision: np.ndarray, support: Box, leading: int) -> Prior:
    """Centred on the null, and cut to the support."""

    def log_mass(hypothesis: Hypothesis, rng: np.random.Generator) -> tuple[Density, float]:
        log = hypothesis.normal_log_mass(null, precision, support)
        return constant(log - log_box_mass(support, null, precision)), 0.0

    def spread(phi: np.ndarray, z: np.ndarray) -> Spread:
        return Spread(np.linalg.cholesky(np.linalg.inv(precision)), np.zeros(len(null)))

    density = normal_density(null, precision, support, leading)
    return Prior(density, density, support, log_mass, spread)


def stretched(prior: Prior, null: np.ndarray, factor: float) -> Prior:
    """Widened about the null. At infinity it is flat, with the height and bounds that it had."""
    size, flat = len(null), np.isinf(factor)
    log_factor = 0 if flat else np.log(factor)
    own = prior.mixed.others if prior.mixed else prior.density

    def shrunk(z: np.ndarray) -> np.ndarray:
        return prefixed(null + (z[:, :size] - null) / factor, z[:, size:])

    def log(z: np.ndarray) -> np.ndarray:
        return own.log(shrunk(z)) - size * log_factor

    def with_gradient(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, gradient = own.with_gradient(shrunk(z))
        gradient[:, :size] /= factor
        return value - size * log_factor, gradient

    def log_mass(hypothesis: Hypothesis, rng: np.random.Generator) -> tuple[Density, float]:
        assert prior.log_mass
        return prior.log_mass(hypothesis.scaled(null, 1 / factor), rng)

    density, scale = replace(prior.density, log=log, with_gradient=with_gradient), prior.declared
    if mixed := prior.mixed:
        first = mixed.shrunk
        mixed = Mixed(mixed.marginal, lambda more: first(factor * more), density)
        density = product(density, first(factor))
    return replace(
        prior,
        mixed=mixed,
        density=density,
        shape=density,
        support=prior.support if flat else prior.support.scaled(null, factor),
        log_mass=None if flat or prior.improper else log_mass,
        declared=scale and scale._replace(log_taus=scale.log_taus + log_factor),
    )
