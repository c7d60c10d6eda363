"""Coordinates for a model whose tested parameter θ is not linear in its variables."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy import linalg

from .._errors import Refused
from .._numerics.box import Box
from .._numerics.chart import Chart, WithJacobian, log_volume, log_volume_gradient
from .._numerics.density import FEW, MIN_POINTS, prefixed, spread_out
from .._numerics.linear_bounds import TOLERANCE
from .._numerics.roots import find_roots
from .._numerics.tails import Limits
from .interpreter import External, Program, Step
from .space import ParameterSpace
from .target import Part, label_of

# Each try at a choice of pivots costs a few batches of Newton's method.
MAX_TRIES = 5
# A pivot is preferred by this factor if it has no bounds, since θ then has none that move with φ.
# So is one whose prior has no parents, which can be divided out.
PREFERENCE = 30
# A part of the null that is this much lower in log density than its best may be left out.
NEGLIGIBLE = 12
# The most evaluations that Newton's method usually takes near the posterior.
EVALUATIONS = 8
# So many of the coordinates that θ depends on most are each swept over sinh(±this) of their
# standard deviations, which takes a ratio to its limit.
MAX_SWEPT, SWEEP = 6, 25


def with_jacobian(program: Program) -> WithJacobian:
    """For a program whose outputs are θ @ weights and θ, and whose second input is the weights."""
    size = len(program.examples[1])
    last: list[Any] = [(np.empty(0), None)]

    def function(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Several steps of one evaluation ask at the same points.
        if not np.array_equal((known := last[0])[0], x, equal_nan=True):
            weights = np.tile(np.eye(size), (len(x), 1))
            values, slopes = program.with_gradient(np.repeat(x, size, axis=0), weights)
            found = values.reshape(len(x), size), slopes.reshape(len(x), size, x.shape[1])
            last[0] = known = x.copy(), found
        return known[1]

    return function


def log_volume_of(
    function: WithJacobian, x: Any, scales: np.ndarray, spreads: np.ndarray, cost: int
) -> Any:
    """`log_volume` as a graph."""
    step = Step(
        lambda x: log_volume(function, x, scales),
        lambda _, g, out, x: g[:, None] * log_volume_gradient(function, x, scales, spreads),
        2 * cost,
    )
    return External(step, pt.dscalar)(x)


def on_null(function: WithJacobian, x: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Draws moved onto the null: the shortest way, and by ways that favour some coordinates."""

    def system(points: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        theta, slopes = function(points)
        return theta - null, slopes

    favour = np.exp(np.random.default_rng(0).normal(size=x.shape))
    favour[::2] = 1
    points = find_roots(system, x, x.std(axis=0) * favour).points
    return points[np.isfinite(points).all(axis=1)]


def _pivots(slopes: np.ndarray, preference: np.ndarray) -> Iterator[np.ndarray]:
    """Choices from the best down, by the share of θ's slope that a coordinate nearly always has."""
    shares = np.nan_to_num(slopes / np.linalg.norm(slopes, axis=2, keepdims=True))
    steadiness = np.quantile(np.abs(shares), 0.02, axis=0).max(axis=0) * preference
    usual = shares[0] / np.maximum(np.abs(shares[0]).max(axis=0), 1e-300)
    for _ in range(MAX_TRIES):
        order = linalg.qr(usual * steadiness, mode="r", pivoting=True)[1][: len(usual)]
        square = shares[0][:, order] * (steadiness[order] > 0)
        if np.linalg.matrix_rank(square, TOLERANCE) < len(usual):
            return
        yield np.sort(order)
        steadiness[order[0]] = 0


@np.errstate(all="ignore")
def _range(function: WithJacobian, x: np.ndarray) -> Box:
    """θ's ends, where one far coordinate shows the same end whatever the others are."""
    theta, slopes = function(some := spread_out(x, MIN_POINTS))
    columns = np.argsort(-np.abs(slopes * x.std(axis=0)).max(axis=(0, 1)))[:MAX_SWEPT]
    steps = np.sinh(np.linspace(-SWEEP, SWEEP, 4 * SWEEP))[:, None] * x.std(axis=0)
    sweep = some + (steps * np.eye(x.shape[1])[columns][:, None])[:, :, None]
    seen = function(sweep.reshape(-1, x.shape[1]))[0].reshape(*sweep.shape[:3], -1)
    box = Box.everything(theta.shape[1])
    for i, slack in enumerate(TOLERANCE * theta.std(axis=0)):
        lines = [line[np.isfinite(line).all(axis=1)] for line in seen[..., i]]
        least, most = np.vstack(lines).min(), np.vstack(lines).max()
        for row in (line[end] for line in lines for end in (0, -1) if np.ptp(line[end]) < slack):
            # An end is a bound only if nothing passes it, as a ratio does at its pole.
            if least >= (end := row[0] * (abs(row[0]) > slack)) - slack:
                box.lower[i] = end
            elif most <= end + slack:
                box.upper[i] = end
    return box


def _chart(
    base: ParameterSpace, function: WithJacobian, x: np.ndarray, null: np.ndarray, label: str
) -> Chart:
    """One that reaches all of the posterior's draws `x`, and all of the null that matters."""
    near = on_null(function, spread_out(x, FEW // 4), null)
    logs = base.joint().log(near)
    if not np.isfinite(logs).any():
        raise Refused(
            f"{label} cannot reach {null.tolist()} with any values that the model allows. Choose "
            "a value within the range of each quantity."
        )
    points, preference = np.vstack([x, near[logs > logs.max() - NEGLIGIBLE]]), np.ones(base.size)
    for name, node in base.graph.free.items():
        flaws = (node.transform is not None) + bool(base.graph.parents(node.dist))
        preference[base.spans[name]] /= PREFERENCE**flaws
    found, spreads, support, tried = [], x.std(axis=0), _range(function, x), False
    for pivots in _pivots(function(points)[1] * spreads, preference):
        chart = Chart(function, pivots, np.median(x, axis=0), spreads, support)
        tried = True
        if chart.covers(points).all():
            reached = np.isfinite(chart.decode(prefixed(null, x[:FEW, chart.kept]))).all(axis=1)
            found.append((reached.mean(), chart))
            if reached.all():
                break
    if not tried:
        raise Refused(
            f"{label} cannot vary apart from one another. Leave out any that the rest fix."
        )
    if not found:
        raise Refused(
            f"No parameter can be solved for from {label}: each has two values that give the same "
            "result, as in a² + b². Write the model with that quantity as a variable of its own."
        )
    drawn = base.prior_draws[np.isfinite(base.prior_draws).all(axis=1)]
    return max(found, key=lambda pair: pair[0])[1].shortened(np.vstack([points, drawn]))


class CurvedSpace(ParameterSpace):
    """The coordinates of a `base` space that has no θ, with θ in place of the chart's pivots.

    The tested variables are those that have a pivot. `involved` are all that θ reads.
    """

    def __init__(self, base: ParameterSpace, parts: Sequence[Part], draws: np.ndarray) -> None:
        vars(self).update(vars(base))
        graph, weights = base.graph, pt.dvector()
        self.base, self.quantity = base, pt.concatenate([part.values(graph) for part in parts])
        self.null = np.concatenate([part.null for part in parts])
        self.tested = size = len(self.null)
        self.independent = np.arange(size)
        self.involved = [name for name in graph.free if name in graph.parents(self.quantity)]
        outputs = [(self.quantity * weights).sum(), self.quantity]
        program = base.program(outputs, {weights: self.null})
        function, x = with_jacobian(program), spread_out(draws, 4 * FEW)
        self.chart = chart = _chart(base, function, x, self.null, label_of(parts))
        self.cost = size * program.cost
        solve = Step(
            chart.decode,
            lambda _, g, x, z: chart.pulled_back(x, g),
            min(chart.iterations, EVALUATIONS) * self.cost,
        )
        self.z = pt.dvector("z")
        self.theta = self.z[:size]
        self.givens = base.givens | {base.z: External(solve, pt.dvector)(self.z)}
        on_pivots = np.isin(np.arange(base.size), chart.pivots).astype(float)
        self.log_slope = log_volume_of(function, base.z, on_pivots, chart.spreads, self.cost)

        def place(column: int) -> int:
            return size + int(np.searchsorted(chart.kept, column))

        self.spans = {k: slice(place(s.start), place(s.stop)) for k, s in base.spans.items()}
        self.kept = {k: np.flatnonzero(on_pivots[span] == 0) for k, span in base.spans.items()}
        self.tested_vars = [name for name in graph.free if on_pivots[base.spans[name]].any()]
        self.leading, self.support = place(base.leading), chart.support
        ends = zip((-np.inf, np.inf), base.limits)
        self.limits = Limits(*(np.r_[np.full(size, end), own[chart.kept]] for end, own in ends))
        self._encoders = [self.quantity, pt.concatenate(base._encoders)[chart.kept]]
        self.example, self._joint = chart.encode(base.example[None])[0], None
