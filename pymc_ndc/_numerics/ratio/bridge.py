"""Formula (14), solved at the prior odds that balance the two samples.

That is the optimal bridge of Bennett (1976) and Meng and Wong (1996). Each argument is a list of
independent (chain, draw) blocks of conditional log Bayes factors for M0.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from ..density import Estimate
from ..sampling.chains import Blocks, flat, normalised, variance_of_sum


class Bridge(NamedTuple):
    """A bridge-sampling estimate of log(∫ null / ∫ full), with what its error is found from."""

    log_ratio: float
    # Each draw's first-order effect on the log ratio.
    null_influence: list[np.ndarray]
    full_influence: list[np.ndarray]
    # 1 for identical posteriors, 0 for disjoint ones.
    overlap: float

    def estimate(self) -> Estimate:
        variance = sum(map(variance_of_sum, [*self.null_influence, *self.full_influence]))
        return Estimate(self.log_ratio, float(np.sqrt(variance)))


def bridge(at_null: Blocks, at_full: Blocks) -> Bridge:
    """Solve the optimal bridge's equation by Brent's method. NaN if the samples are disjoint."""
    null, full = flat(at_null), flat(at_full)
    finite = np.r_[null[np.isfinite(null)], full[np.isfinite(full)]]
    if not (np.any(null < np.inf) and np.any(full > -np.inf)):
        return Bridge(np.nan, [], [], 0.0)

    def imbalance(log_odds: float) -> float:
        for_null = np.logaddexp.reduce(special.log_expit(full - log_odds))
        return float(for_null - np.logaddexp.reduce(special.log_expit(log_odds - null)))

    # 50 beyond every value, each term is 0 or 1 to rounding, so the root lies between.
    log_odds = optimize.brentq(imbalance, finite.min() - 50, finite.max() + 50, maxiter=2000)
    total, for_null = normalised([special.log_expit(block - log_odds) for block in at_full])
    _, for_full = normalised([special.log_expit(log_odds - block) for block in at_null])
    return Bridge(
        log_odds + np.log(len(null) / len(full)),
        [1 / len(null) - shares for shares in for_full],
        [shares - 1 / len(full) for shares in for_null],
        min(1.0, float(np.exp(total)) * (1 / len(null) + 1 / len(full))),
    )
