"""Errors and convergence checks for means over Markov chains.

These run hundreds of times in a model search, on few long chains and on many short ones.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from ..density import Estimate

MANY_CHAINS = 16


class Checks(NamedTuple):
    """The diagnostics of some draws. A `failure` gives the cause and the cure."""

    rhat: float = 1.0
    divergences: int = 0
    draws: int = 0
    failure: str | None = None

    def joined(self, other: "Checks") -> "Checks":
        return Checks(
            max(self.rhat, other.rhat),
            self.divergences + other.divergences,
            self.draws + other.draws,
            self.failure or other.failure,
        )


def _halves(values: np.ndarray) -> np.ndarray:
    half = values.shape[1] // 2
    return np.concatenate([values[:, :half], values[:, half : 2 * half]])


def variance_of_sum(values: np.ndarray) -> float:
    """Variance of the sum of a (chain, draw) array, allowing for autocorrelation."""
    if len(values) >= MANY_CHAINS:
        return float(len(values) * values.sum(axis=1).var(ddof=1))
    split = _halves(values)
    length, means = split.shape[1], split.mean(axis=1, keepdims=True)
    power = np.abs(fft.rfft(split - means, 2 * length)) ** 2
    covariance = fft.irfft(power.mean(axis=0))[:length] / length + means.var(ddof=1)
    # Geyer's initial monotone sequence.
    pairs = np.minimum.accumulate(covariance[: length // 2 * 2].reshape(-1, 2).sum(axis=1))
    long_run = 2 * pairs[pairs > 0].sum() - covariance[0]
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
    """Whether (chain, draw) states are each left at a tenth of the rate of independent draws."""
    before, after = states[:, :-1].ravel(), states[:, 1:].ravel()
    visits, exits = np.bincount(before), np.bincount(before, before != after)
    return bool(np.all(exits >= 0.1 * visits * (1 - visits / len(before)) - 2))


def normalised(log_weights: Sequence[np.ndarray]) -> tuple[float, list[np.ndarray]]:
    """The log of the sum over all blocks, and each weight's share of it."""
    total = float(np.logaddexp.reduce(np.concatenate([block.ravel() for block in log_weights])))
    with np.errstate(invalid="ignore"):
        return total, [np.exp(block - total) for block in log_weights]


def log_mean(
    log_values: Sequence[np.ndarray], log_weights: Sequence[np.ndarray] | None = None
) -> Estimate:
    """The log of a weighted mean over independent (chain, draw) blocks."""
    weights = log_weights or [np.zeros(block.shape) for block in log_values]
    return log_ratio_of_sums([v + w for v, w in zip(log_values, weights)], weights)


def log_ratio_of_sums(above: Sequence[np.ndarray], below: Sequence[np.ndarray]) -> Estimate:
    (top, top_shares), (bottom, bottom_shares) = normalised(above), normalised(below)
    variance = sum(variance_of_sum(a - b) for a, b in zip(top_shares, bottom_shares))
    return Estimate(top - bottom, float(np.sqrt(variance)))


def well_behaved(log_weights: Sequence[np.ndarray], variance: float = 0.3) -> bool:
    """Whether importance weights are so even that their mean and its error can be believed."""
    shares = np.concatenate([block.ravel() for block in normalised(log_weights)[1]])
    weights = shares * len(shares)
    return bool(weights.var() <= variance and weights.max() <= 1 + 12 * np.sqrt(variance))


def resample(log_weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Indices drawn in proportion to the weights, by systematic resampling."""
    edges = np.cumsum(special.softmax(log_weights.ravel()))
    return np.searchsorted(edges, (np.arange(count) + rng.uniform()) / count * edges[-1])
