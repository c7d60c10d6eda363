"""What a summary tests when it is not told: what a user would ask, where zero is the null."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors

from .formula_terms import FormulaTerms
from .graph import ModelGraph, Point
from .interpreter import is_rng
from .levels import Design
from .structure import (
    MIN_GROUPS,
    coefficients,
    group_effects,
    is_standard,
    matters,
    scales_of,
    variance_components,
)

# A Deterministic is tried at values in this range, where logs, logits and roots are all defined.
TRIAL_RANGE = (0.2, 0.8)
# A contrast that is positive at a third of the points shows one sign in this many 2 times in 1e6.
TRIALS = 32
# A value this far below the Deterministic's usual size is a zero, but for rounding.
ZERO = 1e-9
# The part that an element plays. Only elements with the same part can be contrasted.
EFFECT, LEVEL, SCALE = range(3)


def _offsets_of_scales(graph: ModelGraph, point: Point, scales: Collection[str]) -> set[str]:
    """Standard vectors of non-centred group effects on the residuals' scale."""
    slots = [x for node in graph.observed.values() for x in scales_of(node)]
    within = graph.parents(*slots) & set(graph.free)
    standard = {name for name in within if is_standard(graph, name, point)}
    still = {name: 0 * x if name in standard else x for name, x in point.items()}
    other = {name: 2 * x for name, x in point.items()}
    spreads = [
        name
        for name in (within & set(scales) if standard else ())
        if not matters(graph, slots, name, still, other)
    ]
    return {
        name
        for name in standard
        if any(matters(graph, slots, k, {**still, name: point[name]}, other) for k in spreads)
    }


def _is_contrast(
    graph: ModelGraph, expression: Any, point: Point, parts: Mapping[str, np.ndarray]
) -> bool:
    """Whether a scalar is a difference of like things, so that zero says they are the same."""
    names = [name for name in graph.free if name in graph.parents(expression)]
    if sum(np.size(point[name]) for name in names) < 2:
        return False
    inputs = {graph.free[name].value: point[name] for name in names}
    program = graph.program([expression], inputs, graph.givens(point))
    rng = np.random.default_rng(0)

    def drawn(name: str) -> np.ndarray:
        x = rng.uniform(*TRIAL_RANGE, (TRIALS, *np.shape(point[name])))
        return np.sort(x) if graph.free[name].kind == "ordered" and x.ndim > 1 else x

    trials = {name: drawn(name) for name in names}

    def at(changed: Mapping[str, np.ndarray]) -> np.ndarray:
        return program(*(trials | dict(changed)).values())[0]

    usual = at({})
    # A step, such as the indicator of a > b, repeats its values.
    if not np.isfinite(usual).all() or len(np.unique(usual)) < TRIALS:
        return False
    zero = ZERO * np.median(np.abs(usual))
    common = rng.uniform(*TRIAL_RANGE, (TRIALS, 3))
    if np.all(np.abs(at({name: common[:, parts[name]] for name in names})) <= zero):
        # A distance, or a gap between ordered values, has zero on its edge.
        return bool(usual.min() < 0 < usual.max())
    # A difference of predictions, such as expit(a + b) - expit(a), is zero when an effect is. So is
    # a copy of that effect, but the copy does not depend on the level.
    relevelled = {name: np.where(parts[name] == LEVEL, drawn(name), trials[name]) for name in names}
    if np.all(np.abs(at(relevelled) - usual) <= zero):
        return False
    for name in names:
        effect, x = parts[name] == EFFECT, trials[name]
        vanishes = np.all(np.abs(at({name: np.where(effect, 0, x)})) <= zero)
        if vanishes and np.any(at({name: np.where(effect, -x, x)}) * usual < 0):
            return True
    return False


def _contrasts(graph: ModelGraph, point: Point, parts: Mapping[str, np.ndarray]) -> list[str]:
    scalars = [d.name for d in graph.model.deterministics if not d.ndim and "float" in d.dtype]
    return [
        name
        for name, expression in zip(scalars, map(graph.expression, scalars))
        if not any(map(is_rng, ancestors([expression])))
        if _is_contrast(graph, expression, point, parts)
    ]


def default_elements(
    graph: ModelGraph, formula: FormulaTerms | None, point: Point, other: Point
) -> dict[str, np.ndarray]:
    """The variables to test, each with a mask of its elements: a vector may hold an intercept."""
    if stated := formula and formula.coefficients():
        values = graph.evaluate(list(map(graph.expression, stated)), point)
        return {name: np.ones(value.shape, bool) for name, value in zip(stated, values)}
    # `other` comes first, since a typical point has group effects of zero, where no scale shows.
    scales = variance_components(graph, other, point)
    groups = group_effects(graph, other, point) | _offsets_of_scales(graph, other, scales)
    locating = [name for name in coefficients(graph, other, point) if name not in groups]
    # A variable that only moves a scale may still be a coefficient, of a regression for that scale.
    scaling = {name for name in scales - groups if graph.free[name].kind == "identity"}
    # Bounded variables are not tested, but may be the intercept that others stand beside.
    bounded = {k for k, node in graph.free.items() if node.kind in ("elementwise", "ordered")}
    probed = {*locating, *scaling, *(bounded - scales - groups)}
    # Group effects that are all equal would make what multiplies them look like an intercept.
    rng, base = np.random.default_rng(0), dict(other)
    for name in (name for name in graph.free if name in groups):
        base[name] = other[name] * rng.uniform(*TRIAL_RANGE, np.shape(other[name]))
    levels = Design(graph, base, [name for name in graph.free if name in probed]).levels()
    parts = {}
    for name, node in graph.free.items():
        level = levels.get(name, np.full(np.size(point[name]), name not in locating))
        # A few deviations that sum to zero are a factor's effects, with or without an intercept.
        level = level & (node.kind != "zero sum" or name in groups or level.size >= MIN_GROUPS)
        part = np.where(level, SCALE if name in scales else LEVEL, EFFECT)
        parts[name] = part.reshape(np.shape(point[name]))
    testable = {*locating, *scaling} & set(formula.terms() if formula else graph.free)
    found = {k: part == EFFECT for k, part in parts.items() if k in testable and EFFECT in part}
    found |= {name: np.array(True) for name in _contrasts(graph, other, parts)}
    means = [name for name in locating if not (formula and formula.centring_error(name))]
    return found or {name: np.ones(parts[name].shape, bool) for name in means}
