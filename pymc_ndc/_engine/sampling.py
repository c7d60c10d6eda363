"""Draws that stand for the whole of a posterior: by chains where they can, or else by weights."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .._numerics import budget
from .._numerics.density import Density, Unreliable, thinned
from .._numerics.importance.adaptive import MAX_COORDINATES
from .._numerics.importance.defensive import is_regular, lost_mass
from .._numerics.modes.peaks import fit_normal
from .._numerics.modes.search import with_every_mode, with_region
from .._numerics.ratio.bridged import Ratio
from .._numerics.ratio.direct import DirectRatio
from .._numerics.sampling.hmc import Checks
from .._numerics.sampling.posterior import Posterior
from .._pymc.graph import ModelGraph
from .._pymc.structure import scales_of

logger = logging.getLogger("pymc_ndc")
AnyRatio = Ratio | DirectRatio
Output = TypeVar("Output")
# Chains on a small model get this long at least, or so many evaluations, before weights take over.
TRIAL_WORK, TRIAL_EVALUATIONS = 1.5 * budget.SECOND, 200_000
# Weights take a few seconds at this cost, which is that of some thousands of rows.
MAX_COST = 30_000
# With less, the bridge between two posteriors rests on their tails.
MIN_OVERLAP = 0.5


@dataclass(frozen=True)
class Sample:
    """(chain, draw, coordinate) points. Without `checks`, they are only somewhere to start from.

    `trouble` is how chains on this very posterior have failed. `complete` says that a search has
    already found no mass that the points lack.
    """

    points: np.ndarray
    checks: Checks | None = None
    trouble: str | None = None
    complete: bool = False

    @classmethod
    def of(cls, points: np.ndarray, checks: Checks | None, complete: bool = False) -> "Sample":
        """From a trace, whose checks may have failed."""
        trouble = checks.failure if checks else None
        return cls(points, None if trouble else checks, trouble, complete)

    def posterior(self, density: Density) -> Posterior:
        return Posterior(density, self.points, checks=self.checks)


class Irregular(Unreliable):
    """A small model's posterior is of a shape that weights measure better than chains."""


def is_small(density: Density, size: int) -> bool:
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

    A posterior with no draws, and none in `draws` to stand for it, is given `count` new ones.
    """
    if not prior.shape[1]:
        return posterior
    if not small:
        found = with_every_mode(posterior, prior, rng, draws=draws, hints=hints)
        if found.fold.modes:
            return found
        posterior, draws = found, draws if found is posterior else None
    points = thinned(posterior.first(count, rng), 256) if draws is None else draws
    own = None if posterior.checks.failure else fit_normal(posterior.density, points)
    if small and not (own and is_regular(own)):
        raise Irregular
    lost = own and lost_mass(posterior.density, own, prior, rng.spawn(1)[0])
    if not small:
        return posterior if lost is None else with_region(posterior, points, lost)
    if lost is not None or with_every_mode(posterior, prior, rng, draws=points) is not posterior:
        raise Irregular
    return posterior


def check_regular(ratios: Sequence[AnyRatio]) -> None:
    """On a small model, chains are kept only if they had an easy time."""
    if any(r.checks.failure or r.method == "annealed" or r.overlap < MIN_OVERLAP for r in ratios):
        raise Irregular


def with_cure(failure: str, graph: ModelGraph) -> str:
    """A failure of the sampling, with any cure that this model's own form suggests."""
    centred = [
        name
        for name, node in graph.free.items()
        if node.families & {"Normal", "StudentT", "Laplace", "MvNormal", "ZeroSumNormal"}
        if not node.non_centred and graph.shapes[name] and graph.parents(*scales_of(node))
    ]
    return f"{failure} It may help to write {centred} in non-centred form." if centred else failure


def by_chains_or_weights(
    density: Density,
    sample: Sample,
    by_chains: Callable[[], Output],
    by_weights: Callable[[], Output],
) -> Output:
    """Chains are faster and more exact where they work. On a small model they need not."""
    if not is_small(density, sample.points.shape[2]):
        return by_chains()
    if not sample.trouble:
        try:
            with budget.limited(max(TRIAL_WORK, TRIAL_EVALUATIONS * density.cost)):
                return by_chains()
        except Unreliable as reason:
            logger.debug("Turning to importance sampling: %r", reason)
    return by_weights()
