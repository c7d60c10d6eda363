"""Whether a trace's chains can be used as they are."""

from collections.abc import Iterable

import numpy as np

from .._numerics.sampling.chains import Checks
from .._numerics.sampling.hmc import MAX_DIVERGENCES, MAX_DIVERGENT

MAX_RHAT = 1.05
# A trace with more of its draws rounded onto a bound has lost where they were.
MAX_ROUNDED = 0.002
# ArviZ takes a millisecond for each element, so it is given only the worst by a quicker measure.
SUSPECTS = 4
SCREENED_DRAWS = 250  # of each chain


def _suspicion(draws: np.ndarray) -> np.ndarray:
    """For each element of (chain, draw, element): how far half-chains differ in level or spread."""
    x = draws[:, :: max(1, draws.shape[1] // SCREENED_DRAWS)]
    x = x[:, : x.shape[1] // 2 * 2].reshape(2 * len(x), -1, x.shape[2])
    some = np.sort(x[:, :: max(1, x.shape[1] // 16)].reshape(-1, x.shape[2]), axis=0)
    low, middle, high = some[[len(some) // 10, len(some) // 2, -1 - len(some) // 10]]
    with np.errstate(all="ignore"):
        # A bounded function stands in for ranks, which are slow.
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
        for piece in np.array_split(flat, 1 + flat.shape[2] // 256, axis=2):
            scores = _suspicion(piece)
            # A constant, such as a correlation matrix's diagonal, has no R-hat.
            worst = (i for i in np.argsort(-scores)[:SUSPECTS] if scores[i] >= 0)
            ranked += [(scores[i], piece[..., i]) for i in worst]
    ranked.sort(key=lambda pair: -pair[0])
    with np.errstate(all="ignore"):
        values = [float(az.rhat(np.array(chains))) for _, chains in ranked[:SUSPECTS]]
    return max((value for value in values if not np.isnan(value)), default=np.inf)


def assess(variables: list[np.ndarray], divergences: int, rounded: float) -> Checks:
    """The `failure` is a few words on why the chains will not do."""
    chains, length = variables[0].shape[:2]
    if length < 16:
        return Checks(1.0, divergences, chains * length, "too few draws")
    rhat, failure = largest_rhat(variables), None
    if rhat > MAX_RHAT:
        failure = f"R-hat {rhat:.2f}"
    elif divergences > min(MAX_DIVERGENT * chains * length, MAX_DIVERGENCES):
        failure = f"{divergences} divergences"
    elif rounded > MAX_ROUNDED:
        failure = "draws rounded onto a bound"
    return Checks(rhat, divergences, chains * length, failure)
