"""Draws of the posterior with no hypothesis imposed, which is what an estimate is taken from."""

import numpy as np

from .._numerics import budget
from .._numerics.density import FEW, Density, Unreliable, rows, thinned
from .._numerics.importance.adaptive import importance_sample
from .._numerics.ratio.bridged import TRACE
from .evidence import Integral
from .outcome import Outcome
from .sampling import Draws, by_chains_or_weights, is_small, with_all_mass

# Numbers in a copy of the draws: 32 MB. A large model keeps a quarter of a trace all the same.
MAX_ELEMENTS, MIN_DRAWS = 4_000_000, TRACE // 4


def _whole(outcome: Outcome) -> Integral | None:
    """The cells that make up the posterior, if the test weighed them all."""
    evidence, question = outcome.evidence, outcome.problem.question
    if not evidence or outcome.failure:
        return None
    m0, m1 = evidence.m0, evidence.m1
    if question.m1.is_unconstrained or evidence.comparison.overlap:
        return m1
    # A prior probability that varies with φ has tilted each side's draws.
    if question.is_partition and m0.integrand.density is m1.integrand.density:
        return m1._replace(cells=[*m0.cells, *m1.cells], ratios=[*m0.ratios, *m1.ratios])
    return None


def weighed_draws(outcome: Outcome) -> np.ndarray | None:
    """Rows (θ, φ) from what a test has in hand, with every mode that it found."""
    if not (whole := _whole(outcome)):
        return None
    chains, length, size = whole.ratios[int(whole.log_shares.argmax())].full.draws.shape
    return whole.pooled_draws(min(chains * length, max(MAX_ELEMENTS // size, MIN_DRAWS)))


def searched_draws(
    density: Density, draws: Draws, prior: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Rows of a posterior of which a test saw only a part. It may raise `Unreliable`."""
    small = is_small(density, prior.shape[1])

    def by_chains() -> np.ndarray:
        found = with_all_mass(
            draws.posterior(density), prior, rng, small=small, count=TRACE
        ).sampled(TRACE, rng)
        if found.checks.failure:
            raise Unreliable(found.checks.failure)
        return found.draws

    def by_weights() -> np.ndarray:
        return importance_sample(density, thinned(draws.points, FEW), prior, rng).draws

    with budget.for_one_test(density.cost):
        return rows(by_chains_or_weights(density, draws, by_chains, by_weights))
