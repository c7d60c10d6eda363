"""Look for modes of the tested parameter that a trace never visited."""

import numpy as np

from .density import Density, prefixed, thinned

MOST_SCANNED = 4


def missed_mode(density: Density, draws: np.ndarray, null: np.ndarray) -> np.ndarray | None:
    """Points in a mode that the draws lack, found by scanning θ with φ held; or None."""
    z, size = thinned(draws, 256), len(null)
    theta, centre, spread = z[:, :size], z[:, :size].mean(axis=0), z[:, :size].std(axis=0)
    log = density.log(z[::32])
    base, height = z[::32][log.argmax()], log.max()
    reach = 3 * np.maximum(np.abs(centre - null), 8 * spread)
    count = 400 if density.cost < 100_000 else 40
    for i in range(min(size, MOST_SCANNED)):
        # A symmetry of the model would put the mode exactly at a mirror image.
        mirrors = [2 * null[i] - base[i], -base[i]]
        grid = np.sort(np.r_[null[i] + reach[i] * np.linspace(-1, 1, count), mirrors, base[i]])
        line = np.tile(base, (len(grid), 1))
        line[:, i] = grid
        values = density.log(line)
        home = int(np.searchsorted(grid, base[i]))
        valley = np.r_[
            np.minimum.accumulate(values[:home][::-1])[::-1], np.minimum.accumulate(values[home:])
        ]
        unseen = (grid < theta[:, i].min()) | (grid > theta[:, i].max())
        found = unseen & (values > valley + 3) & (values > height - 8)
        if found.any():
            moved = theta.copy()
            moved[:, i] += grid[found][values[found].argmax()] - base[i]
            return prefixed(moved, z[:, size:])
    return None
