"""Draws, how far they can be trusted, and how they are made to stand for a whole posterior."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from .._numerics import budget
from .._numerics.density import FEW, Density, Unreliable, thinned
from .._numerics.importance.adaptive import MAX_COORDINATES
from .._numerics.importance.defensive import is_regular, lost_mass
from .._numerics.modes.peaks import fit_normal
from .._numerics.modes.search import with_every_mode, with_region
from .._numerics.ratio.bridged import TRACE
from .._numerics.sampling.chains import Checks
from .._numerics.sampling.posterior import Posterior

logger = logging.getLogger("pymc_ndc")

# Chains on a small model get this long at least, or so many evaluations, before weights take over.
TRIAL_WORK, TRIAL_EVALUATIONS = 1.5 * budget.SECOND, 200_000
# Weights take a few seconds at this cost, which is that of some thousands of rows.
MAX_COST = 30_000


class Status(IntEnum):
    """What is known of some draws, from the worst to the best."""

    FAILED = 0  # chains on this posterior failed their checks
    IRREGULAR = 1  # it has a shape that chains measure badly, whatever their checks say
    STARTS = 2  # nothing shows that they are of this posterior, so they only start new chains
    CONVERGED = 3
    COMPLETE = 4  # and a search has found no mass that they lack


@dataclass(frozen=True)
class Draws:
    """Chains of a posterior, as (chain, draw, coordinate), with how far they can be trusted."""

    points: np.ndarray
    status: Status = Status.STARTS
    checks: Checks = field(default_factory=Checks)

    def at_most(self, status: Status, points: np.ndarray | None = None) -> Draws:
        """For a related posterior, of which less is known. What went wrong is not forgotten."""
        points = self.points if points is None else points
        return replace(self, points=points, status=min(self.status, status))

    def posterior(self, density: Density) -> Posterior:
        usable = self.status >= Status.CONVERGED
        return Posterior.of(density, self.points, self.checks if usable else None)


class Irregular(Unreliable):
    """A small model's posterior has a shape that weights measure better than chains."""


def is_small(density: Density, size: int) -> bool:
    """Whether importance sampling can take on a density of so many coordinates."""
    return size <= MAX_COORDINATES and density.cost <= MAX_COST


def with_all_mass(
    posterior: Posterior,
    prior: np.ndarray,
    rng: np.random.Generator,
    *,
    small: bool,
    count: int,
    draws: np.ndarray | None = None,
    hints: Sequence[np.ndarray] = (),
) -> Posterior:
    """As `with_every_mode`, and with any mass that has no peak too.

    A posterior with no draws, and none in `draws` to stand for it, is given `count` new ones. That
    of a `small` model is not repaired: it is `Irregular`.
    """
    if not prior.shape[1]:
        return posterior
    if not small:
        found = with_every_mode(posterior, prior, rng, draws=draws, hints=hints)
        if found.fold.modes:
            return found
        posterior, draws = found, draws if found is posterior else None
    if draws is None:
        posterior = posterior.sampled(count, rng)
        draws = thinned(posterior.draws, FEW)
    own = None if posterior.checks.failure else fit_normal(posterior.density, draws)
    if small and not (own and is_regular(own)):
        raise Irregular
    lost = own and lost_mass(posterior.density, own, prior, rng.spawn(1)[0])
    if not small:
        return posterior if lost is None else with_region(posterior, draws, lost)
    if lost is not None or with_every_mode(posterior, prior, rng, draws=draws) is not posterior:
        raise Irregular
    return posterior


def by_chains_or_weights[Output](
    density: Density,
    draws: Draws,
    by_chains: Callable[[], Output],
    by_weights: Callable[[], Output],
) -> Output:
    """Chains are faster and more exact where they work. On a small model they need not work."""
    if not is_small(density, draws.points.shape[2]):
        return by_chains()
    if draws.status >= Status.STARTS:
        try:
            with budget.limited(max(TRIAL_WORK, TRIAL_EVALUATIONS * density.cost)):
                return by_chains()
        except Unreliable as reason:
            logger.debug("Turning to importance sampling: %r", reason)
    return by_weights()


def completed(density: Density, draws: Draws, prior: np.ndarray, rng: np.random.Generator) -> Draws:
    """Search a posterior, and if need be sample it anew, once for many tests of it."""
    if draws.status in (Status.COMPLETE, Status.IRREGULAR):
        return draws
    small = is_small(density, prior.shape[1])

    def searched() -> Draws:
        found = with_all_mass(draws.posterior(density), prior, rng, small=small, count=TRACE)
        found = found.sampled(TRACE, rng)
        if found.checks.failure:
            return draws
        if not found.resampled:
            return replace(draws, status=Status.COMPLETE)
        # Separate modes must be folded in each test's own coordinates.
        status = Status.STARTS if found.fold.modes else Status.COMPLETE
        return Draws(found.draws, status, found.checks)

    try:
        with budget.for_one_test(density.cost):
            irregular = draws.at_most(Status.IRREGULAR)
            return by_chains_or_weights(density, draws, searched, lambda: irregular)
    except Unreliable:
        # Each test will meet the same failure, and report it.
        return draws
