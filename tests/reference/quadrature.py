"""Nested adaptive quadrature in up to three dimensions, for posteriors of any shape."""

import numpy as np
from scipy import special

GAUSS_NODES, GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(3)
FLOOR = -1e30  # stands for the log of zero, so that differences stay finite


def _curvatures(t, logs):
    """Each interval's second difference of the logs, as seen from its left and its right."""
    slopes = np.diff(logs) / np.diff(t)
    bends = np.pad(np.diff(slopes) / (t[:, 2:] - t[:, :-2]), ((0, 0), (1, 1)), mode="edge")
    return bends[:, :-1], bends[:, 1:]


def _along_one_axis(log_function, grid, count, rounds):
    """`count` integrals at once. Each round halves the four intervals that matter most to each."""
    t = np.tile(grid, (count, 1))
    logs = log_function(t)
    for _ in range(rounds):
        widths, (left, right) = np.diff(t), _curvatures(t, logs)
        roughness = np.minimum((np.abs(left - right) + 0.2 * np.abs(left)) * widths**2, 1) + 0.003
        worth = np.maximum(logs[:, 1:], logs[:, :-1]) + np.log(widths * roughness)
        worst = np.argpartition(worth, -4)[:, -4:]
        new = np.take_along_axis(t[:, :-1] + widths / 2, worst, 1)
        t, logs = np.hstack([t, new]), np.hstack([logs, log_function(new)])
        order = t.argsort(kind="stable")
        t, logs = np.take_along_axis(t, order, 1), np.take_along_axis(logs, order, 1)
    widths, (left, right) = np.diff(t), _curvatures(t, logs)
    # The harmonic mean ignores the bend of a cliff that is on one side only.
    bend = np.where(left * right > 0, 2 / (1 / left + 1 / right), 0)
    bulge, u = np.clip(-bend * widths**2, -2, 2), (GAUSS_NODES[:, None, None] + 1) / 2
    inside = logs[:, :-1] + u * np.diff(logs) + bulge * u * (1 - u)
    return special.logsumexp(inside, (0, 2), b=GAUSS_WEIGHTS[:, None, None] * widths / 2)


@np.errstate(all="ignore")
def log_integral(log_density, grids, rounds=18, held=()):
    """The log integral of `log_density(*coordinates)` over the range of each starting grid."""
    if not grids:
        return np.fmax(log_density(*held), FLOOR)

    def inner(t):
        points = [*(np.repeat(x, t.shape[1]) for x in held), np.sinh(t).ravel()]
        logs = log_integral(log_density, grids[1:], rounds, points)
        return logs.reshape(t.shape) + np.log(np.cosh(t))

    grid = np.unique(np.arcsinh(grids[0]).round(9))
    return _along_one_axis(inner, grid, len(held[0]) if held else 1, rounds)
