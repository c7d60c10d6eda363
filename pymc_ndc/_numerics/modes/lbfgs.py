"""L-BFGS from many starts at once. SciPy's would call the density for one point at a time."""

import numpy as np

from ..density import WithGradient

MEMORY = 6
MAX_STEPS = 120
LAP = 15
FLAT = 1e-3  # a run ends when a full step promises no more


def _direction(gradient: np.ndarray, history: list[tuple], scale: np.ndarray) -> np.ndarray:
    direction, weights = gradient.copy(), []
    for step, change in reversed(history):
        weights.append(np.vecdot(step, direction)[:, None])
        direction -= weights[-1] * change
    direction *= scale[:, None]
    for (step, change), weight in zip(history, reversed(weights)):
        direction += (weight - np.vecdot(change, direction)[:, None]) * step
    return direction


@np.errstate(all="ignore")
def ascend(objective: WithGradient, starts: np.ndarray, depth: float) -> tuple[np.ndarray, ...]:
    """Where the runs end that get within `depth` of the best start, and the values there.

    Widths should be about 1. A run that comes within one of the best so far, at about its height,
    ends where that does. The first start's end is always returned, first.
    """
    first, gradient = objective(starts)
    first[np.isnan(first)] = -np.inf
    ends, values, leaders = starts.copy(), first.copy(), np.arange(len(starts))
    running = np.flatnonzero(np.isfinite(first) & np.isfinite(gradient).all(axis=1))
    gradient = gradient[running]
    history: list[tuple] = []
    floor, earlier = first.max() - depth, first
    slack = 1 + np.sqrt(starts.shape[1])
    scale, reach = 1 / (1 + np.linalg.norm(gradient, axis=1)), np.ones(len(running))
    for count in range(1, MAX_STEPS):
        if not len(running):
            break
        step = reach[:, None] * _direction(gradient, history, scale)
        expected, x = np.vecdot(step, gradient), ends[running] + step
        value, slope = objective(x)
        gain, change = value - values[running], gradient - slope
        curvature = np.vecdot(step, change)
        better = (gain > 1e-4 * expected) & np.isfinite(curvature)
        curved = better & (curvature > 1e-3 * expected)
        # Scaled so that step · change is 1. A run with nothing to learn gets zeros.
        unit = curvature[:, None] ** -0.5
        pair = tuple(np.where(curved[:, None], part * unit, 0) for part in (step, change))
        history = [*history[1 - MEMORY :], pair]
        scale = np.where(curved, curvature / np.vecdot(change, change), scale)
        reach = np.where(curved, np.minimum(4 * reach, 1), reach * np.where(better, 4, 0.2))
        ends[running[better]], values[running[better]] = x[better], value[better]
        gradient[better] = slope[better]
        best = values.argmax()
        near = np.abs(ends[running] - ends[best]).max(axis=1) < 1
        caught_up = near & (values[running] > values[best] - slack) & (running != best)
        leaders[np.isin(leaders, running[caught_up])] = best
        level = curved & (expected < FLAT * reach) & (np.vecdot(gradient, gradient) < 0.1)
        going = ~(caught_up | level | (reach < 1e-12))
        if count % LAP == 0:
            # Give up on a run that ten more such laps would leave below the floor.
            going &= (values + 10 * (values - earlier))[running] > floor
            earlier = values.copy()
        if not going.all():
            running, gradient, scale, reach = (a[going] for a in (running, gradient, scale, reach))
            history = [(step[going], change[going]) for step, change in history]
    high = leaders[(values[leaders] > floor) | (np.arange(len(starts)) == 0)]
    return ends[high], values[high]
