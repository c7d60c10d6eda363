"""Whether the data leave the tested parameter unbounded, so that only its prior holds it in."""

import numpy as np

from .._numerics.density import Density, held
from .._numerics.modes.lbfgs import ascend
from .problem import Problem

# A likelihood is flat if it falls by less than this, in the log, from the posterior's edge to 32
# times as far out. Even that of one Cauchy row falls by 7.
MIN_FALL, DOUBLINGS = 2.0, 5
# The posterior's edge: mass beyond it is too little to move a verdict.
EDGE = 0.01
# A bound holds θ in by itself, unless the prior piles up there by this factor.
PILED = 10
# Elements of θ. Each costs a dozen maximisations, and one that is unbounded is enough.
MAX_CHECKED = 4


def _profile(density: Density, point: np.ndarray, scale: np.ndarray) -> tuple[float, np.ndarray]:
    """The greatest log density from a point, and where it is. Coordinates of scale 0 are held."""
    moving, best = np.flatnonzero(scale), point.copy()
    others = held(density, point, moving)

    def objective(w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log, gradient = others.with_gradient(point[moving] + w * scale[moving])
        return log, np.nan_to_num(gradient) * scale[moving]

    if not len(moving):
        return float(density.log(point[None])[0]), point
    ends, values = ascend(objective, np.zeros((1, len(moving))), np.inf)
    best[moving] += ends[0] * scale[moving]
    return float(values[0]), best


def _is_flat(likelihood: Density, edge: np.ndarray, step: np.ndarray, scale: np.ndarray) -> bool:
    """Walk out from the edge in doubling steps, each on the line through the last two maxima."""
    level, point = _profile(likelihood, edge, scale)
    for _ in range(DOUBLINGS):
        log, further = _profile(likelihood, point + step, scale)
        if not log > level - MIN_FALL:
            return False
        point, step = further, 2 * (further - point)
    return True


@np.errstate(all="ignore")
def is_unbounded(problem: Problem, z: np.ndarray, suspects: np.ndarray) -> bool:
    """`z` are rows of M1's draws, and `suspects` the elements of θ to look at, worst first."""
    box, null, cut = problem.prior.support, problem.null, int(EDGE * len(z))
    likelihood = box.restrict(problem.model.data_density(), jacobian=False)
    x = box.unconstrain(z)
    centred = x - x.mean(axis=0)
    for axis in suspects[:MAX_CHECKED]:
        scale = x.std(axis=0) * np.r_[np.arange(problem.size) != axis, problem.model.profiled()]
        # The others follow along the posterior's ridge.
        ridge = centred[:, axis] @ centred / (centred[:, axis] @ centred[:, axis]) * (scale > 0)
        ridge[axis] = 1
        order = np.argsort(z[:, axis], kind="stable")
        for edge, end in ((order[cut], box.lower[axis]), (order[-1 - cut], box.upper[axis])):
            if not (z[edge, axis] - null[axis]) * (end - null[axis]) > 0:
                continue
            at_null = np.where(np.arange(z.shape[1]) == axis, null[axis], z[edge])
            here, there = problem.prior.shape.log(np.array([z[edge], at_null]))
            if np.isfinite(end) and -np.inf < here < there + np.log(PILED):
                continue
            distance = x[edge, axis] - box.unconstrain(at_null[None])[0, axis]
            # An edge may lie just past the null, and then the posterior's own width is the measure.
            distance = max(distance, x[edge, axis] - x[order[len(z) // 2], axis], key=abs)
            if _is_flat(likelihood, x[edge], distance * ridge, scale):
                return True
    return False
