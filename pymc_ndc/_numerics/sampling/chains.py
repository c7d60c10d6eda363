"""Errors and convergence checks for means over Markov chains.

These run hundreds of times in a model search, on few long chains and on many short ones.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from ..density import Estimate

Blocks = Sequence[np.ndarray]  # independent of one another, and each (chain, draw, ...)

# With so many chains, the spread of their sums gives an error, however short they are.
MANY_CHAINS = 16
# Below the first Pareto k, importance weights have a finite variance, and so an error that can be
# stated. Above the second, no practical number of them gives a reliable mean.
FINITE_VARIANCE_K, MAX_K = 0.5, 0.7
# A tail that spans less than this share of the total moves a log mean by a tenth of the default
# error. In a short sample, one that spans fewer mean weights than this gives only a noisy k.
NEGLIGIBLE_SHARE, NEGLIGIBLE_POINTS = 1e-3, 8
# A mean that one point has more of than this has no error that can be stated.
DOMINANT_SHARE = 0.1
# Chains pass between states if they leave each at this share of the rate of independent draws.
MIN_EXIT_RATE = 0.1


class Checks(NamedTuple):
    """The diagnostics of some draws. A `failure` gives the cause and the cure."""

    rhat: float = 1.0
    divergences: int = 0
    draws: int = 0
    failure: str | None = None

    def joined(self, other: Checks) -> Checks:
        return Checks(
            max(self.rhat, other.rhat),
            self.divergences + other.divergences,
            self.draws + other.draws,
            self.failure or other.failure,
        )


def variance_of_sum(values: np.ndarray) -> float:
    """Variance of the sum of a (chain, draw) array, allowing for autocorrelation."""
    if len(values) >= MANY_CHAINS:
        return float(len(values) * values.sum(axis=1).var(ddof=1))
    split = np.concatenate(np.split(values[:, : values.shape[1] // 2 * 2], 2, axis=1))
    length, means = split.shape[1], split.mean(axis=1, keepdims=True)
    power = np.abs(fft.rfft(split - means, 2 * length)) ** 2
    covariance = fft.irfft(power.mean(axis=0))[:length] / length + means.var(ddof=1)
    # Geyer's initial monotone sequence.
    pairs = np.minimum.accumulate(covariance[: length // 2 * 2].reshape(-1, 2).sum(axis=1))
    long_run = 2 * pairs[pairs > 0].sum() - covariance[0]
    # Antithetic chains can beat independent draws, but a gain of more than three is noise.
    return float(values.size * max(long_run, covariance[0] / 3))


def nested_rhat(draws: np.ndarray, superchains: int) -> np.ndarray:
    """Nested R-hat (Margossian et al. 2024) of each quantity of (chain, draw, quantity).

    The chains of a superchain are adjacent, and began at one point. Unlike the usual R-hat, this
    one falls as chains are added, so it does not need long ones.
    """
    grouped = draws.reshape(superchains, -1, *draws.shape[1:])
    means = grouped.mean(axis=2)
    within = grouped.var(axis=2, ddof=1).mean(axis=(0, 1)) + means.var(axis=1, ddof=1).mean(axis=0)
    with np.errstate(all="ignore"):
        ratio = means.mean(axis=1).var(axis=0, ddof=1) / within
    return np.sqrt(1 + np.where(np.isnan(ratio), np.inf, ratio))


def normal_scores(draws: np.ndarray) -> np.ndarray:
    """Each quantity's ranks as normal quantiles, so that heavy tails hide nothing from R-hat."""
    flat = draws.reshape(-1, draws.shape[2])
    ranks, scores = np.empty(flat.shape), special.ndtri((np.arange(len(flat)) + 0.5) / len(flat))
    np.put_along_axis(ranks, flat.argsort(axis=0, kind="stable"), scores[:, None], axis=0)
    return ranks.reshape(draws.shape)


def passes_between(states: np.ndarray) -> bool:
    """Whether chains of states, as (chain, draw), leave each state often enough to weigh it."""
    before, after = states[:, :-1].ravel(), states[:, 1:].ravel()
    visits, exits = np.bincount(before), np.bincount(before, before != after)
    # A state with few visits is allowed two exits fewer, by chance.
    return bool(np.all(exits >= MIN_EXIT_RATE * visits * (1 - visits / len(before)) - 2))


def normalised(log_weights: Blocks) -> tuple[float, list[np.ndarray]]:
    """The log of the sum over all blocks, and each weight's share of it."""
    total = float(np.logaddexp.reduce(flat(log_weights)))
    with np.errstate(invalid="ignore"):
        return total, [np.exp(block - total) for block in log_weights]


def log_mean(log_values: Blocks, log_weights: Blocks | None = None) -> Estimate:
    """The log of a weighted mean over independent (chain, draw) blocks."""
    weights = log_weights or [np.zeros(block.shape) for block in log_values]
    top, top_shares = normalised([v + w for v, w in zip(log_values, weights)])
    bottom, bottom_shares = normalised(weights)
    variance = sum(variance_of_sum(a - b) for a, b in zip(top_shares, bottom_shares))
    return Estimate(top - bottom, float(np.sqrt(variance)))


def efficiency(log_weights: np.ndarray) -> float:
    """Kish's effective sample size, as a share of the sample."""
    return float(1 / (special.softmax(log_weights) ** 2).sum() / log_weights.size)


@np.errstate(all="ignore")
def pareto_k(log_weights: np.ndarray) -> float:
    """ArviZ's estimate of the shape of the weights' tail.

    It has no scale, so weights that are equal but for rounding can have any k. Here they have 0.
    And one outlier hardly moves it, so here a weight that dominates makes it infinite.
    """
    shares = np.sort(special.softmax(log_weights), axis=None)
    tail = shares[-int(min(len(shares) / 5, 3 * np.sqrt(len(shares)))) :]
    negligible = max(NEGLIGIBLE_SHARE, NEGLIGIBLE_POINTS / len(shares))
    if not (np.ptp(tail) > negligible and tail[-1] < DOMINANT_SHARE):
        return 0.0 if tail[-1] < DOMINANT_SHARE else np.inf
    from arviz_stats.base import array_stats  # it takes a second to import

    return float(np.fmin(array_stats.pareto_khat(shares[None], r_eff=1, tail="right"), np.inf))


def are_even(log_weights: Blocks, least: float, k: float = FINITE_VARIANCE_K) -> bool:
    """Whether importance weights have at `least` some efficiency, and a tail lighter than `k`."""
    return efficiency(flat(log_weights)) > least and pareto_k(flat(log_weights)) < k


def flat(blocks: Blocks) -> np.ndarray:
    return np.concatenate([block.ravel() for block in blocks])


def resample(log_weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Indices drawn in proportion to the weights, by systematic resampling."""
    edges = np.cumsum(special.softmax(log_weights.ravel()))
    return np.searchsorted(edges, (np.arange(count) + rng.uniform()) / count * edges[-1])


def shuffled_resample(log_weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The same in random order, so that any part of them is a sample too."""
    order = rng.permutation(log_weights.size)
    return rng.permutation(order[resample(log_weights.ravel()[order], count, rng)])
