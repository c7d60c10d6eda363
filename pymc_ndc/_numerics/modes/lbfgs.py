"""L-BFGS from many starts at once. SciPy's would call the density for one point at a time."""

import numpy as np

from ..density import WithGradient

# Pairs of steps and gradient changes that are kept. More would cost more for each step.
MEMORY = 6
# Bounds the cost of a run that never converges, as in a funnel. Its end is still returned.
MAX_STEPS = 120
# Runs that must never merge can carry their numbers, times this, in a coordinate with no slope.
APART = 2
# Steps between checks on whether a run is rising fast enough to matter.
CHECK_EVERY = 15
# A run has converged when a full step promises less than this in the log density, which no result
# would show, and its squared gradient is that of a point well within a width of its peak.
MIN_GAIN, MAX_SQUARED_GRADIENT = 1e-3, 0.1


def _direction(gradient: np.ndarray, history: list[tuple], scale: np.ndarray) -> np.ndarray:
    """The two-loop recursion: the inverse Hessian's estimate times the gradient, for each run."""
    direction, weights = gradient.copy(), []
    for step, change in reversed(history):
        weights.append(np.vecdot(step, direction)[:, None])
        direction -= weights[-1] * change
    direction *= scale[:, None]
    for (step, change), weight in zip(history, reversed(weights)):
        direction += (weight - np.vecdot(change, direction)[:, None]) * step
    return direction


@np.errstate(all="ignore")
def ascend(
    objective: WithGradient, starts: np.ndarray, depth: float, steps: int = MAX_STEPS
) -> tuple[np.ndarray, ...]:
    """Where the runs end that get within `depth` of the best start, and the values there.

    Widths should be about 1. A run that comes within one of the best so far, at about its height,
    ends where that does. The first start's end is always returned, first.
    """
    first, gradient = objective(starts)
    first[np.isnan(first)] = -np.inf
    ends, values, merged_into = starts.copy(), first.copy(), np.arange(len(starts))
    running = np.flatnonzero(np.isfinite(first) & np.isfinite(gradient).all(axis=1))
    gradient = gradient[running]
    history: list[tuple] = []
    floor, earlier = first.max() - depth, first
    slack = 1 + np.sqrt(starts.shape[1])
    scale, reach = 1 / (1 + np.linalg.norm(gradient, axis=1)), np.ones(len(running))
    for count in range(1, steps):
        if not len(running):
            break
        step = reach[:, None] * _direction(gradient, history, scale)
        expected, x = np.vecdot(step, gradient), ends[running] + step
        value, slope = objective(x)
        gain, change = value - values[running], gradient - slope
        curvature = np.vecdot(step, change)
        # Armijo's condition. In place of a line search, `reach` scales the run's next step.
        better = (gain > 1e-4 * expected) & np.isfinite(curvature)
        curved = better & (curvature > 1e-3 * expected)
        # Scaled so that step · change is 1. Without positive curvature the pair is zero.
        unit = curvature[:, None] ** -0.5
        pair = tuple(np.where(curved[:, None], part * unit, 0) for part in (step, change))
        history = [*history[1 - MEMORY :], pair]
        scale = np.where(curved, curvature / np.vecdot(change, change), scale)
        reach = np.where(curved, np.minimum(4 * reach, 1), reach * np.where(better, 4, 0.2))
        ends[running[better]], values[running[better]] = x[better], value[better]
        gradient[better] = slope[better]
        best = values.argmax()
        near = np.abs(ends[running] - ends[best]).max(axis=1) < 1
        merging = near & (values[running] > values[best] - slack) & (running != best)
        if merging.any():
            merged_into[np.isin(merged_into, running[merging])] = best
        level = np.vecdot(gradient, gradient) < MAX_SQUARED_GRADIENT
        converged = curved & level & (expected < MIN_GAIN * reach)
        going = ~(merging | converged | (reach < 1e-12))
        if count % CHECK_EVERY == 0:
            # Give up on a run that ten times its latest gain would leave below the floor.
            going &= (values + 10 * (values - earlier))[running] > floor
            earlier = values.copy()
        if not going.all():
            running, gradient, scale, reach = (a[going] for a in (running, gradient, scale, reach))
            history = [(step[going], change[going]) for step, change in history]
    high = merged_into[(values[merged_into] > floor) | (np.arange(len(starts)) == 0)]
    return ends[high], values[high]
