"""Whether a trace's chains can be used as they are."""

from collections.abc import Iterable

import numpy as np

from .._numerics.sampling.chains import Checks
from .._numerics.sampling.hmc import MAX_DIVERGENCES, MAX_DIVERGENT

# A trace above this is sampled again. The usual 1.01 would cost many usable traces a second run,
# since the worst of many elements exceeds it by chance.
MAX_RHAT = 1.05
# The share of draws that may be rounded onto a bound. Their unconstrained values are lost, so this
# is about the share of the posterior that may be misplaced.
MAX_ROUNDED = 0.002
# ArviZ takes a millisecond for each element, so it gets only the worst by a quicker measure. That
# measure is approximate, so more than one is kept.
SUSPECTS = 4
# The quicker measure thins each chain to about this many draws, since it only ranks the elements.
SCREENED_DRAWS = 250
# It sorts about this many draws of each half-chain, since a rough centre and scale will do.
QUANTILE_DRAWS = 16
# Shorter chains have halves of under 8 draws, whose variances are too noisy for R-hat.
MIN_CHAIN_LENGTH = 16


def _screening_scores(draws: np.ndarray) -> np.ndarray:
    """A quick stand-in for rank-normalised split R-hat, on (chain, draw, element).

    Each element's score is the share of its variance that lies between half-chains: of the values
    or of their distances from the median, whichever is greater. A constant scores -1.
    """
    x = draws[:, :: max(1, draws.shape[1] // SCREENED_DRAWS)]
    x = x[:, : x.shape[1] // 2 * 2].reshape(2 * len(x), -1, x.shape[2])
    some = np.sort(x[:, :: max(1, x.shape[1] // QUANTILE_DRAWS)].reshape(-1, x.shape[2]), axis=0)
    low, middle, high = some[[len(some) // 10, len(some) // 2, -1 - len(some) // 10]]
    with np.errstate(all="ignore"):
        # Ranks are slow, so x / (|x| + scale) tames the tails instead. The scale is half the
        # interdecile range, plus a trifle that avoids 0 / 0.
        x = x - middle
        x /= np.abs(x) + (high - low) / 2 + 1e-300
        shares = [y.mean(axis=1).var(axis=0) / y.var(axis=(0, 1)) for y in (x, np.abs(x))]
    return np.nan_to_num(np.fmax(*shares), nan=-1)


def largest_rhat(variables: Iterable[np.ndarray]) -> float:
    """ArviZ's R-hat, over every element of some (chain, draw, ...) arrays."""
    import arviz as az

    ranked: list[tuple[float, np.ndarray]] = []
    for draws in variables:
        flat = draws.reshape(*draws.shape[:2], -1)
        if len(flat) == 1:
            flat = flat[0, : flat.shape[1] // 2 * 2].reshape(2, -1, flat.shape[2])
        # The pieces only limit memory.
        for piece in np.array_split(flat, 1 + flat.shape[2] // 256, axis=2):
            scores = _screening_scores(piece)
            # A constant, such as a correlation matrix's diagonal, has no R-hat.
            worst = (i for i in np.argsort(-scores)[:SUSPECTS] if scores[i] >= 0)
            ranked += [(scores[i], piece[..., i]) for i in worst]
    ranked.sort(key=lambda pair: -pair[0])
    with np.errstate(all="ignore"):
        values = [float(az.rhat(np.array(chains))) for _, chains in ranked[:SUSPECTS]]
    return max((value for value in values if not np.isnan(value)), default=np.inf)


def assess(variables: list[np.ndarray], divergences: int, rounded: float) -> Checks:
    """The diagnostics of a trace. Their `failure` says why it cannot be used, if it cannot.

    `rounded` is the share of draws that are rounded onto a bound.
    """
    chains, length = variables[0].shape[:2]
    if length < MIN_CHAIN_LENGTH:
        return Checks(1.0, divergences, chains * length, "too few draws")
    rhat, failure = largest_rhat(variables), None
    if rhat > MAX_RHAT:
        failure = f"R-hat {rhat:.2f}"
    elif divergences > min(MAX_DIVERGENT * chains * length, MAX_DIVERGENCES):
        failure = f"{divergences} divergences"
    elif rounded > MAX_ROUNDED:
        failure = "draws rounded onto a bound"
    return Checks(rhat, divergences, chains * length, failure)
