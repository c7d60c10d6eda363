"""Which elements only set a level: intercepts, cell means and thresholds.

A variable's linear predictors are the last points of the graph, on the way to the data, that are
affine in it. Moving it shows its columns of the design there, whatever the link or the spelling.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan
from pytensor.tensor import TensorType

from .graph import ModelGraph, Point
from .interpreter import is_rng
from .structure import LOCATION, MIN_GROUPS, location_and_scales

# A smaller relative difference is rounding, as of a unit step in a predictor of order 1e9. A link
# function bends by far more over such a step.
TOLERANCE = 1e-6
# A design with more entries than this is probed as a whole, not by columns, to bound the time.
MAX_ENTRIES = 10**6
# Their predictors have a last axis of categories, each of which has its own intercept.
CATEGORICAL = {"Categorical", "Multinomial", "DirichletMultinomial"}
# Their parameters multiply earlier values, which the graph does not show as a design.
TIME_SERIES = {"AutoRegressive", "GARCH11", "EulerMaruyama", "RandomWalk"}

# A variable's name, and a position in it or None for all of it.
Element = tuple[str, int | None]
# The name of a random variable or Potential, and the number of one of its parameters.
Slot = tuple[str, int]


@dataclass(frozen=True, eq=False)
class Column:
    """What one element adds to one linear predictor.

    An indicator adds `height` in some `rows` and nothing elsewhere. Other columns have no `rows`.
    """

    element: Element
    height: float
    rows: np.ndarray | None
    intercept: bool


def _slots(graph: ModelGraph) -> dict[Slot, Any]:
    """Where predictors end. A latent location is not such a place: `_moved` looks through it."""
    slots = {(k, 0): term for k, term in graph.potentials.items() if graph.roles.get(k) != "prior"}
    for name, node in (graph.observed | graph.free).items():
        if graph.parents(node.dist) and not node.families & TIME_SERIES:
            locations, scales = location_and_scales(node)
            through = name in graph.free and node.family in LOCATION
            parameters = scales if through else locations + scales
            slots |= {(name, i): parameter for i, parameter in enumerate(parameters)}
    return slots


def _column(element: Element, effect: np.ndarray, categorical: bool) -> Column:
    height = effect.flat[np.abs(effect).argmax()]
    rows = np.abs(effect) > TOLERANCE * abs(height)
    indicator = np.abs(effect - height * rows).max() <= TOLERANCE * abs(height)
    intercept = indicator and rows.all()
    if categorical and effect.ndim == 2:
        intercept = np.ptp(effect, axis=0).max() <= TOLERANCE * abs(height)
    return Column(element, height, rows if indicator else None, bool(intercept))


def _cell_means(columns: Sequence[Column], categorical: bool) -> bool:
    """Whether each row has exactly one of these indicators."""
    rows = [column.rows for column in columns if column.rows is not None]
    if not rows:
        return False
    count = np.sum(rows, axis=0)
    if categorical and count.ndim == 2:
        # The reference category has no predictor.
        count = count[:, count.any(axis=0)]
    return bool(np.all(count == 1))


def _levels_among(columns: Sequence[Column], categorical: bool) -> list[Column]:
    """The intercepts of one predictor, or else its cell means; and group offsets in any case."""
    levels = [column for column in columns if column.intercept]
    indicators = [c for c in columns if c.rows is not None and not c.intercept]
    fewest = MIN_GROUPS if levels else 1
    for name in dict.fromkeys(column.element[0] for column in indicators):
        own = [column for column in indicators if column.element[0] == name]
        if len(own) >= fewest and _cell_means(own, categorical):
            levels += own
    if levels or not indicators:
        return levels
    # Separate variables may share out the rows, as with one indicator for each arm.
    design = np.array([np.ravel(c.rows) for c in indicators if c.rows is not None], float)
    weights = np.linalg.lstsq(design @ design.T, design.sum(axis=1))[0]
    chosen = [column for column, weight in zip(indicators, weights) if weight > TOLERANCE]
    return chosen if _cell_means(chosen, categorical) else []


class Design:
    """The columns that some variables have in the model's linear predictors, near one point."""

    def __init__(self, graph: ModelGraph, point: Point, names: Collection[str]) -> None:
        self.graph, self.point = graph, point
        self._slots, self._rng = _slots(graph), np.random.default_rng(0)
        self._columns: dict[Any, list[Column]] = {}
        self._categorical: set[Any] = set()
        self._reaches: dict[str, set[Slot]] = {}
        every = list(ancestors(list(self._slots.values())))
        # What a loop does with a variable is hidden, so the variable itself is no predictor there.
        self._loops = [v for v in every if v.owner and isinstance(v.owner.op, Scan)]
        # A mixture's components are among its parameters, and evaluating them would draw.
        self._numeric = [
            v
            for v in every
            if isinstance(v.type, TensorType) and "float" in v.dtype and graph.parents(v)
            if not any(map(is_rng, ancestors([v])))
        ]
        for name in names:
            if np.size(point[name]):
                self._probe(name)

    def _at(self, outputs: list[Any], moved: dict[str, np.ndarray]) -> list[np.ndarray]:
        inputs = {self.graph.free[name].value: self.point[name] for name in moved}
        return self.graph.program(outputs, inputs, self.graph.givens(self.point))(*moved.values())

    def _moved(self, name: str, steps: np.ndarray) -> dict[str, np.ndarray]:
        """The point, and then the variable after each step, with the effects centred on it."""
        moved = {name: self.point[name] + np.concatenate([0 * steps[:1], steps])}
        for child, node in self.graph.free.items():
            locations = location_and_scales(node)[0] if node.family in LOCATION else []
            # The mean of an imputed predictor is no coefficient of the outcome that it predicts.
            if self.graph.parents(*locations) & moved.keys() and not child.endswith("_unobserved"):
                [location] = self._at(locations, moved)
                moved[child] = np.array([self.point[child] + x for x in location - location[0]])
        return moved

    def _predictors(self, name: str, step: np.ndarray) -> Iterator[tuple[Slot, Any, int]]:
        """Each slot that the variable moves, with the predictor and its size."""
        moved = self._moved(name, np.array([step, 2 * step]))
        parents = self.graph.parents
        nodes = [v for v in self._numeric if parents(v) & moved.keys()]
        affine = {}
        for node, (start, middle, end) in zip(nodes, self._at(nodes, moved) if nodes else []):
            change = np.abs(middle - start).max(initial=0)
            if np.abs(start - 2 * middle + end).max(initial=0) < TOLERANCE * change < np.inf:
                affine[node] = np.size(start)
        for slot, root in self._slots.items():
            above = ancestors([root], blockers=[*affine, *self._loops])
            found = [node for node in above if node in affine]
            if slot[0] in self.graph.potentials:
                # A log likelihood may have a term that is linear in the predictor, such as y η.
                inner = [(v, u) for v in found for u in ancestors([v]) if u is not v and u in found]
                outer = {v for v, u in inner if affine[u] >= max(affine[v], 2)}
                found = [node for node in found if node not in outer]
            yield from ((slot, node, affine[node]) for node in found)

    @np.errstate(all="ignore")
    def _probe(self, name: str) -> None:
        value = np.asarray(self.point[name])
        scale = max(1.0, np.abs(value).max())
        found = list(self._predictors(name, scale * self._rng.uniform(0.5, 1, value.shape)))
        if not found:
            return
        self._reaches[name] = {slot for slot, _, _ in found}
        nodes = self.graph.observed | self.graph.free
        self._categorical |= {
            v for (k, _), v, _ in found if k in nodes and nodes[k].families & CATEGORICAL
        }
        sizes = {node: size for _, node, size in found}
        whole = value.size > 2 and value.size * max(value.size, *sizes.values()) > MAX_ENTRIES
        signs = self._rng.permutation(np.resize([1.0, -1.0], value.size))
        steps = np.array([signs**2, signs]) if whole else np.eye(value.size)
        moved = self._moved(name, scale * steps.reshape(-1, *value.shape))
        for node, values in zip(sizes, self._at(list(sizes), moved)):
            effects = (values[1:] - values[0]) / scale
            if whole:
                # If each row reads one element, random signs change no effect's size.
                one_each = np.allclose(np.abs(effects[0]), np.abs(effects[1]), TOLERANCE, 0)
                effects = effects[:1] if one_each else effects[1:]
            self._columns.setdefault(node, []).extend(
                _column((name, None if whole else i), effect, node in self._categorical)
                for i, effect in enumerate(map(np.asarray, effects))
                if effect.any()
            )

    def _has_baseline(self, element: Element, heights: dict[Element, dict[Any, float]]) -> bool:
        """Whether a level of its own predictors is a shift from a level that others share.

        So it is for d in one arm's mu + d, and in the two arms' mu ± d / 2.
        """

        def uniform(of: Element) -> bool:
            return np.allclose(list(heights[of].values()), max(heights[of].values()), TOLERANCE, 0)

        own, slots = heights[element].keys(), self._reaches[element[0]]
        for other in heights:
            if own < heights[other].keys() and uniform(other):
                return True
            if own == heights[other].keys() and uniform(other) and not uniform(element):
                return True
            # A bounded baseline has a predictor of its own, as p has in logit(p) + d.
            wider = self._reaches[other[0]]
            bounded = self.graph.free[other[0]].kind == "elementwise"
            if bounded and slots < wider and len(dict(wider)) == len(wider):
                return True
        return False

    def levels(self) -> dict[str, np.ndarray]:
        """For each variable that has a predictor, whether each element only sets a level."""
        heights: dict[Element, dict[Any, float]] = {}
        effects: set[Element] = set()
        for node, columns in self._columns.items():
            levels = set(_levels_among(columns, node in self._categorical))
            effects |= {column.element for column in columns if column not in levels}
            for column in columns:
                heights.setdefault(column.element, {})[node] = column.height
        heights = {element: x for element, x in heights.items() if element not in effects}
        # Only a level in several predictors can be a baseline, which spares a pass over all pairs.
        shared = {
            element: x
            for element, x in heights.items()
            if len(x) > 1 or len(self._reaches[element[0]]) > 1
        }
        effects |= {e for e in heights if self._has_baseline(e, shared | {e: heights[e]})}
        found = {name: np.ones(np.size(self.point[name]), bool) for name in self._reaches}
        for name, position in effects:
            found[name][slice(None) if position is None else position] = False
        return found
