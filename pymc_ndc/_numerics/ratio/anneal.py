"""Intermediate distributions between two densities whose draws do not overlap."""

import numpy as np

from ..density import FEW, Density, Estimate, Unreliable, WithGradient, rows
from ..sampling import hmc
from ..sampling.chains import resample, variance_of_sum
from .bridge import bridge

# Each stage costs a run of the sampler. So many span about 48 standard deviations.
MAX_STAGES = 40
# A stage is planned to overlap the last by far more. With less, the draws missed where it lies.
MIN_STAGE_OVERLAP = 0.05


def _between(start: Density, end: WithGradient, share: float) -> Density:
    """The geometric path: start^(1 - share) × end^share."""

    def with_gradient(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if share == 1:
            return end(x)
        (a, da), (b, db) = start.with_gradient(x), end(x)
        return (1 - share) * a + share * b, (1 - share) * da + share * db

    return Density(lambda x: with_gradient(x)[0], with_gradient, start.leading, 2 * start.cost)


def anneal(
    start: Density, end: WithGradient, draws: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[Estimate, np.ndarray]:
    """log(∫ end / ∫ start) from `draws` of `start`, and draws of `end`."""

    def gaps(block: np.ndarray) -> np.ndarray:
        return np.array([end(chain)[0] - start.log(chain) for chain in block])

    share, total, variance = 0.0, 0.0, 0.0
    gap, carried = gaps(draws), np.zeros(draws.shape[:2])
    for _ in range(MAX_STAGES):
        finite = gap[np.isfinite(gap)]
        if not finite.size:
            break
        # A robust standard deviation. The step gives the log weights one of 1.2.
        spread = np.ptp(np.quantile(finite, [0.05, 0.95])) / 3.3
        following = min(1.0, share + 1.2 / max(spread, 1e-9))
        step = following - share
        starts = rows(draws)[resample(step * gap, FEW, rng)]
        chains, draws = hmc.draw(hmc.init(_between(start, end, following), starts, rng), count, rng)
        if chains.checks.failure:
            raise Unreliable(chains.checks.failure)
        next_gap = gaps(draws)
        link = bridge([step * next_gap], [step * gap])
        if link.overlap < MIN_STAGE_OVERLAP:
            break
        total += link.log_ratio
        # A stage's draws serve two bridges, so their effects on both are added before squaring.
        variance += variance_of_sum(carried + link.full_influence[0])
        share, gap, [carried] = following, next_gap, link.null_influence
        if share == 1:
            return Estimate(total, float(np.sqrt(variance + variance_of_sum(carried)))), draws
    raise Unreliable(
        "the two models' posteriors do not overlap, even through intermediate distributions. "
        "Reparameterise the model, or test fewer parameters at once."
    )
