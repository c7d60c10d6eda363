"""The parameterisation in which formula (14) is estimated.

Formula (14) holds for any parameterisation of the nuisance parameter φ. A transport is the one in
which M1's draws look most like M0's: it takes M1's point x to (t, φ), where t is a standard normal
stand-in for the tested parameter and φ follows M0's posterior.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from ..density import LOG_2PI, Density, Unreliable
from ..metric import UNDEFINED_AT_DRAWS, Metric, moderate
from .flow import Flow, Weights

# Each round renews the control variate. A poorer fit costs only precision, so few are made.
MAX_ROUNDS = 4
# So few nuisance parameters can all follow θ along a curved ridge, for few weights.
FEW_NUISANCE = 8
# Overflow may spoil a few draws. If it spoils most, the rest do not stand for the posterior.
MIN_USABLE = 0.5
# A later round that gains more than this is not converging, and may be following one wild gradient.
UNSETTLED_GAIN = 0.1


@dataclass(frozen=True)
class Transport:
    """An invertible map: whiten by M1's metric, apply a flow, and colour φ by M0's metric."""

    source: Metric
    flow: Flow
    target: Metric

    @property
    def extra(self) -> int:
        """How many more coordinates M1 has than M0."""
        return len(self.source.scale) - len(self.target.scale)

    def forward(self, x: np.ndarray) -> np.ndarray:
        """(t, whitened φ) for M1's points."""
        return self.flow.forward(self.source.whiten(x))[0]

    def nuisance(self, y: np.ndarray) -> np.ndarray:
        """φ in M0's own coordinates, from (t, whitened φ)."""
        return self.target.colour(y[:, self.extra :])

    def inverse(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """M1's points, and log |∂x / ∂(t, φ)|."""
        w, log_det = self.flow.inverse(y)
        return self.source.colour(w), self.source.log_det - self.target.log_det - log_det

    def score(self, null: Density, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """log N(t) + log M0(φ), and its gradient in y."""
        t, (log, gradient) = y[:, : self.extra], null.with_gradient(self.nuisance(y))
        log = log - 0.5 * ((t**2).sum(axis=1) + self.extra * LOG_2PI)
        return log, np.hstack([-t, self.target.white_gradient(gradient)])

    def pulled_back(self, null: Density, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """M0 and the stand-in as a density on M1's points, with M0's integral; and its gradient."""
        w = self.source.whiten(x)
        y, log_det = self.flow.forward(w)
        log, score = self.score(null, y)
        gradient = self.source.coloured_gradient(self.flow.point_gradient(w, score))
        return log + log_det + self.target.log_det - self.source.log_det, gradient


def _identity(density: Density, size: int, extra: int) -> Weights:
    leading = extra if 0 < size - extra <= FEW_NUISANCE else density.leading
    return Weights.zeros(leading, size - leading)


def draws_to_fit(density: Density, size: int, extra: int) -> int:
    """How many of M1's draws the flow and the metric need."""
    wanted = _identity(density, size, extra).draws_to_fit()
    return max(wanted, 4 * size if size <= 100 else 6 * density.leading**2, min(size // 50, 256))


def _maximise(
    objective: Callable, size: int, tolerance: float, bounds: list | None = None
) -> tuple[np.ndarray, float]:
    """L-BFGS-B from zero, on an objective that may be -inf: where it ends, and the value there."""
    worst = 0.0

    def negated(weights: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal worst
        value, gradient = objective(weights)
        if not (value > -1e4 + worst and np.isfinite(gradient).all()):
            # A moderate cost makes the line search back off; an enormous one makes it give up.
            return 1 - worst, np.zeros(size)
        worst = min(worst, value)
        return -value, -gradient

    options = {"maxiter": 60, "maxfun": 80, "ftol": tolerance, "gtol": 1e-3}
    with np.errstate(all="ignore"):
        fit = optimize.minimize(
            negated, np.zeros(size), jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
    return fit.x, -fit.fun


def _gain_over(start: np.ndarray) -> Callable[[np.ndarray], float]:
    """The mean rise in log density from `start`; a point outside the support has a fixed cost."""
    inside = np.isfinite(start)
    floor = np.where(inside, start, start[inside].min() if inside.any() else 0.0)

    def gain(log: np.ndarray) -> float:
        if np.isfinite(log).mean() < inside.mean() - 0.15:
            return -np.inf
        return float(np.where(np.isfinite(log), log - floor, -10).mean())

    return gain


def _recentred(null: Density, target: Metric, w: np.ndarray, own: np.ndarray) -> Metric:
    """Shift and scale the target until M0 is within the flow's reach."""
    size = w.shape[1]
    control = np.r_[own.mean(axis=0), (own * w).mean(axis=0) + 1]
    for _ in range(15):
        gain = _gain_over(null.log(target.colour(w)))

        def objective(p: np.ndarray, target: Metric = target, gain: Callable = gain) -> tuple:
            scaled = np.exp(p[size:]) * w
            log, gradient = null.with_gradient(target.colour(p[:size] + scaled))
            score = target.white_gradient(gradient)
            slope = np.r_[score.mean(axis=0), (score * scaled).mean(axis=0) + 1]
            return gain(log) + p[size:].sum() - p @ control, slope - control

        # Far from M0 any spread is costly, and a scale left to itself would collapse.
        best, _ = _maximise(objective, 2 * size, 1e-3, [(None, None)] * size + [(-2, 4)] * size)
        target = target.moved(best[:size], best[size:])
        if np.abs(best[:size]).max() < 5 and np.abs(best[size:]).max() < 0.3:
            break
    return target


def _improved(
    transport: Transport, null: Density, w: np.ndarray, own: np.ndarray
) -> tuple[Transport, float]:
    """One round of fitting, with the control variate taken at the present flow; and its gain."""
    start, free = transport.flow.weights, transport.flow.weights.free()
    control = transport.flow.weight_gradient(w, transport.flow.pushed_score(w, own))
    # A weak ridge penalty, on all but the intercepts.
    penalty = start.like(np.full(free.size, 0.1 / len(w)))
    penalty.affine[0] = penalty.shift[0] = 0
    pull, shrink, before = control[free], penalty.flat()[free], start.flat()
    y, log_det = transport.flow.forward(w)
    gain = _gain_over(transport.score(null, y)[0] + log_det)

    def flow_of(step: np.ndarray) -> Flow:
        weights = before.copy()
        weights[free] += step
        return Flow(start.like(weights))

    def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
        flow = flow_of(step)
        y, log_det = flow.forward(w)
        log, score = transport.score(null, y)
        value = gain(log + log_det) - step @ (pull + 0.5 * shrink * step)
        return value, flow.weight_gradient(w, score)[free] - pull - shrink * step

    best, gained = _maximise(objective, len(pull), 1e-4)
    return replace(transport, flow=flow_of(best)), gained


@np.errstate(all="ignore")
def _is_worse(
    new: Transport, old: Transport, null: Density, x: np.ndarray, log: np.ndarray
) -> bool:
    """Whether the log weights at M1's draws `x` are both lower and less even than they were.

    A gradient with heavy tails makes a poor control variate, and each round then strays further.
    """
    after, before = (transport.pulled_back(null, x)[0] - log for transport in (new, old))
    return bool(after.mean() < before.mean() and after.var() > before.var())


def fit_transport(
    full: Density,
    null: Density,
    x: np.ndarray,
    extra: int,
    centres: Sequence[np.ndarray] = (),
    rounds: int = MAX_ROUNDS,
) -> Transport:
    """Fit a transport on M1's draws `x`, which must then be left out of the estimate.

    It maximises M0's mean log density over the moved draws. The same objective for M1 itself has
    gradient zero in expectation, and subtracting that removes nearly all sampling noise, so a few
    hundred draws fit thousands of weights. `centres` are guesses at where M0's posterior lies.
    """
    log, gradient = full.with_gradient(x)
    usable = np.isfinite(log) & moderate(x, gradient)
    if usable.mean() < MIN_USABLE:
        raise Unreliable(UNDEFINED_AT_DRAWS)
    # Where the weights far outnumber the draws, some draws are kept back to show overfitting.
    spare = usable & (np.arange(len(x)) % 6 == 0) & (x.shape[1] > 100)
    check, at_check = x[spare], log[spare]
    x, log, gradient = (a[usable & ~spare] for a in (x, log, gradient))
    source = Metric.fit(x, gradient, full.leading)
    w, own = source.whiten(x), source.white_gradient(gradient)
    target = source.given_first(extra)
    if len(target.scale):
        guesses = [replace(target, centre=c) for c in (target.centre, *centres)]
        target = max(guesses, key=lambda m: np.median(null.log(m.colour(w[:16, extra:]))))
        few = slice(None, None, max(1, len(w) // 48))
        target = _recentred(null, target, w[few, extra:], own[few, extra:])
    transport = Transport(source, Flow(_identity(full, x.shape[1], extra)), target)
    misfit = np.inf
    for done in range(rounds):
        improved, gain = _improved(transport, null, w, own)
        if done and gain > UNSETTLED_GAIN and _is_worse(improved, transport, null, x, log):
            break
        if len(check):
            with np.errstate(all="ignore"):
                misfit, before = (improved.pulled_back(null, check)[0] - at_check).var(), misfit
            if misfit > 1.1 * before:
                break
        transport = improved
        if gain < 0.01:
            break
    return transport
