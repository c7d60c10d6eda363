"""Studies simulated from a model: its own rows of predictors, resampled, with new outcomes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._errors import Refused
from .by_rows import ByRows
from .counts import SERIES
from .graph import ModelGraph, Point
from .structure import MIN_GROUPS, group_effects

BY_HAND = "Or simulate the studies yourself, and pass them to for_each as values of pm.Data."
# A predictor is compared with the outcome of so many rows before: a year of weeks, and a few more.
MAX_LAG = 60
# Two columns of zeros and ones move together at so many changes by chance once in a million times.
MIN_CHANGES = 10
# An outcome with ties in fewer than this share of its steps is continuous. A predictor that follows
# it exactly in more than this share is a copy, even if it starts afresh for each subject.
MOST = 0.5


class Study(NamedTuple):
    """All that a worker needs to simulate one study again."""

    size: int
    draw: int  # which row of the parameters is its truth
    seed: int


def _is_copy(column: np.ndarray, outcome: np.ndarray) -> bool:
    """Whether a column holds the outcome, on any scale. It may be infinite where it does not."""
    kept = np.isfinite(column)
    if kept.any() and not kept.all() and np.array_equal(column[kept], outcome[kept]):
        return True
    own, steps = np.diff(column[kept]), np.diff(outcome[kept])
    if (moving := steps != 0).sum() < MIN_CHANGES:
        return False
    slope = np.median(own[moving] / steps[moving])
    follows = np.isclose(own, slope * steps, 1e-6, 0)
    continuous = len(np.unique(outcome)) > MOST * len(outcome)
    return bool(slope and (follows.all() or (continuous and follows[moving].mean() > MOST)))


def _has_order(column: np.ndarray, outcome: np.ndarray) -> bool:
    """Whether a column rises with an outcome that goes up and down, as its logarithm would."""
    steps = np.sign(np.diff(outcome))
    if min(np.sum(steps > 0), np.sum(steps < 0)) < MIN_CHANGES / 2:
        return False
    order = np.argsort(outcome)
    return np.array_equal(np.sign(np.diff(column[order])), np.sign(np.diff(outcome[order])))


@np.errstate(all="ignore")
def _copied_outcome(rows: ByRows) -> tuple[str, int] | None:
    """An observed variable whose values are also among the predictors, and how many rows later."""
    outcomes = {node.data: name for name, node in rows.graph.observed.items()}
    # A few hundred rows show a copy as well as all of them would.
    length = min(rows.length, 10 * MAX_LAG)
    tables = {v: x[:length].reshape(length, -1).T.astype(float) for v, x in rows.columns.items()}
    predictors = [x for v in tables if v not in (*outcomes, rows.index) for x in tables[v]]
    for lag in range(min(MAX_LAG, length // 2) + 1):
        for data, name in outcomes.items():
            pairs = ((x[lag:], y[: length - lag]) for x in predictors for y in tables[data])
            # Within one row, a precise predictor may have the outcome's order honestly.
            if any(_is_copy(*pair) or (lag and _has_order(*pair)) for pair in pairs):
                return name, lag
    return None


def check_exchangeable(rows: ByRows, point: Point, other: Point) -> None:
    """Refuse rows that do not stand for new, independent ones."""
    graph, why, cure = rows.graph, None, ""
    read = graph.parents(*(node.logp for node in graph.observed.values()))
    # A process with no free scale is still a series, or a value for each row.
    processes = {
        name
        for name, node in graph.free.items()
        if node.family in SERIES
        or (node.kind == "identity" and np.size(point[name]) >= max(rows.length, MIN_GROUPS))
    }
    if names := (group_effects(graph, point, other) | processes) & read:
        why = f"they share the group, smooth or latent effects {min(names)!r}"
    elif rows.linked:
        why = f"{min(rows.linked)!r} ties them to their places, as in a time series or a process"
        cure = "If it does not, give each row its own predictors, as in mu[group]. "
    elif found := _copied_outcome(rows):
        name, lag = found
        why = (
            f"a predictor is an earlier value of {name!r}, as in a time series"
            if lag
            else f"a predictor or a bound is made from the values of {name!r} themselves"
        )
    if why:
        raise Refused(
            f"The rows are not exchangeable, so resampling them would not make a new study: {why}. "
            f"{cure or 'Plan with a model that has a row for each independent unit. '}{BY_HAND}"
        )


@dataclass(frozen=True)
class Simulator:
    """`truths` has rows of values for every free variable."""

    rows: ByRows
    truths: Point

    def __call__(self, study: Study) -> ModelGraph:
        rng = np.random.default_rng(study.seed)
        graph = self.rows.on(chosen := rng.integers(self.rows.length, size=study.size))
        nodes = graph.observed.values()
        inputs = {graph.free[name].value: x[study.draw] for name, x in self.truths.items()}
        try:
            # One observed variable may be drawn given another.
            givens = {node.value: node.dist for node in nodes}
            program = graph.program([node.value for node in nodes], inputs, givens)
            drawn = program(*(np.asarray(x)[None] for x in inputs.values()), rng=rng)
        except NotImplementedError:
            raise Refused(
                f"{list(graph.observed)} cannot be simulated. Give the distribution a random= or "
                f"a dist= function. {BY_HAND}"
            ) from None
        except ValueError as error:
            raise Refused(
                f"No data can be simulated at this truth ({error}). Choose values at which the "
                "likelihood is defined for every row."
            ) from None
        return self.rows.on(chosen, {node.name: y[0] for node, y in zip(nodes, drawn)})
