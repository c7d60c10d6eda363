"""How wide the tested parameter's prior is, and how far the null is from its centre."""

import numpy as np
import pytensor.tensor as pt

from .._method.prior import Spread
from .._numerics.box import Box
from .._numerics.density import LOG_2PI, Density, prefixed, spread_out
from .prior import TestedPrior

# Where a prior's peak is looked for, in units of the posterior's spread from the null.
DISTANCES = np.geomspace(1e-2, 1e8, 120)
# Stands for the width of a flat prior, in the same units: far wider than any unit information.
FLAT = 1e6


def _drop(prior: TestedPrior, own: Density, axis: int, at_null: np.ndarray, z: np.ndarray) -> float:
    """How far the log density falls from its peak to the null, along one element of θ.

    A bounded element is also judged on the scale on which it is sampled, where a vague prior such
    as Gamma(0.001, 0.001) is wide and low. The smaller drop counts.
    """
    support = prior.space.support
    box = Box(support.lower[[axis]], support.upper[[axis]])
    null, seen, drawn = (
        box.unconstrain(x[:, [axis]]) for x in (at_null[:1], z, prior.space.prior_draws)
    )
    steps = seen.std() * np.r_[-DISTANCES, DISTANCES][:, None]
    inside = box.lower < at_null[0, axis] < box.upper
    u = np.vstack([null, spread_out(seen, 32), drawn, (null if inside else seen.mean()) + steps])
    values, log_slopes = box.constrain(u)[:2]
    values[0], logs = at_null[0, axis], []
    for point in at_null:
        line = np.tile(point, (len(u), 1))
        line[:, axis] = values[:, 0]
        logs.append(own.log(line))
    scales = [np.array(logs), np.array(logs) + log_slopes][: 1 + int(inside.item())]
    return min(
        np.logaddexp.reduce(np.nanmax(x, axis=1)) - np.logaddexp.reduce(x[:, 0]) for x in scales
    )


@np.errstate(all="ignore")
def spread(prior: TestedPrior, shape: Density, phi: np.ndarray, z: np.ndarray) -> Spread:
    """`shape` is θ's prior up to a constant. `phi` and `z` are draws of M0 and of M1."""
    space, size = prior.space, prior.space.tested
    at_null = prefixed(space.null, phi[: 8 if prior.parents else 1])
    if prior.ellipse:
        offsets, scales = space.program(prior.ellipse[:2])(at_null)
        root = np.linalg.cholesky(scales.mean(axis=0))
        offset = np.linalg.solve(root, offsets.mean(axis=0))
        if not prior.ellipse[2].gaussian and offset.any():
            squares = pt.as_tensor(np.array([0, offset @ offset]))
            ends = [prior.ellipse.tails.logp(square, size) for square in (squares[0], squares[1])]
            top, here = (log.mean() for log in space.program(ends)(at_null))
            offset *= np.sqrt(2 * (top - here) / (offset @ offset))
        return Spread(root, offset)
    if not space.linear or (not prior.separate and len(space.linear.used) > size):
        # No density of θ alone is at hand, so its draws have to serve.
        drawn = space.prior_draws[:, :size]
        offset = (space.null - np.nanmean(drawn, axis=0)) / np.nanstd(drawn, axis=0)
        return Spread(None, np.nan_to_num(offset, posinf=0, neginf=0))
    drops = np.nan_to_num([_drop(prior, shape, axis, at_null, z) for axis in range(size)], posinf=0)
    offset = np.sqrt(2 * np.maximum(drops, 0))
    if size == 1 or (heights := prior.log_heights()) is None:
        return Spread(None, offset)
    logs, flat = space.program(heights)(at_null)
    widths = np.exp(-logs.mean(axis=0) - drops - LOG_2PI / 2)
    return Spread(np.diag(np.where(flat[0], FLAT * z[:, :size].std(axis=0), widths)), offset)
