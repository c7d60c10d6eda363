"""The coordinates of a variable in which a hypothesis on it can be linear.

For most variables they are its elements. For an LKJ variable they are its standard deviations and
its correlations, which are what users ask about, and in which its prior is two independent parts.
"""

from dataclasses import replace
from math import isqrt
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .graph import SATURATION, ModelGraph, Point
from .node import Node, Unconstrained, substituted

# Kinds of variable whose coordinates each have a transform of their own.
ELEMENTWISE = ("elementwise", "correlations")
# Stands for a spread of zero where that would leave a correlation or a slope undefined. It is
# nothing on any scale of data, and its fourth power does not underflow.
TINY_SPREAD = 1e-50


def is_lkj(node: Node) -> bool:
    """One matrix, however it is stored: packed, as its Cholesky factor, or as its correlations."""
    single = node.value.ndim == getattr(node.op, "ndim_supp", None)
    return node.family in ("LKJCholeskyCov", "LKJCorr") and single and not node.own_transform


def _lkj_sizes(node: Node, shape: tuple[int, ...]) -> tuple[int, int]:
    """The matrix's order, and the number of standard deviations in front of its correlations."""
    order = shape[0] if len(shape) == 2 else isqrt(2 * shape[0]) + (node.family == "LKJCorr")
    return order, order * (node.family == "LKJCholeskyCov")


def _factor(node: Node, shape: tuple[int, ...]) -> Any:
    if len(shape) == 2:
        return node.value
    order = _lkj_sizes(node, shape)[0]
    return pt.set_subtensor(pt.zeros((order, order))[np.tril_indices(order)], node.value)


def _is_factored(node: Node) -> bool:
    return is_lkj(node) and (node.family == "LKJCholeskyCov" or node.value.ndim == 2)


def to_coordinates(graph: ModelGraph, node: Node) -> Any:
    """A variable's degrees of freedom, from its value."""
    if node.kind == "zero sum":
        return node.as_sampled.forward
    if _is_factored(node):
        shape = graph.shapes[node.name]
        factor, (order, count) = _factor(node, shape), _lkj_sizes(node, shape)
        sds = pt.sqrt((factor**2).sum(axis=1))
        unit = factor / sds[:, None]
        return pt.concatenate([sds[:count], pt.dot(unit, unit.T)[np.tril_indices(order, -1)]])
    return node.value[..., :-1] if node.kind == "simplex" else node.value


def from_coordinates(graph: ModelGraph, node: Node, coordinates: Any) -> Any:
    """The inverse of `to_coordinates`. It is NaN for correlations that no matrix has."""
    if node.kind == "zero sum":
        return substituted(node.as_sampled.backward, {node.as_sampled.raw: coordinates})
    if node.kind == "simplex":
        return pt.concatenate([coordinates, 1 - coordinates.sum(-1, keepdims=True)], axis=-1)
    if not _is_factored(node):
        return coordinates
    order, count = _lkj_sizes(node, graph.shapes[node.name])
    half = pt.set_subtensor(
        pt.zeros((order, order))[np.tril_indices(order, -1)], coordinates[count:]
    )
    factor = pt.linalg.cholesky(half + half.T + np.eye(order))
    if not count:
        return factor
    # The logarithm makes a negative deviation undefined.
    sds = pt.switch(pt.eq(coordinates[:count], 0), TINY_SPREAD, coordinates[:count])
    return (factor * pt.exp(pt.log(sds))[:, None])[np.tril_indices(order)]


def lkj_parts(graph: ModelGraph, node: Node) -> np.ndarray:
    """For each coordinate: 0 for a standard deviation, and 1 for a correlation."""
    order, count = _lkj_sizes(node, graph.shapes[node.name])
    return np.repeat([0, 1], [count, order * (order - 1) // 2])


def sd_logps(graph: ModelGraph, node: Node) -> Any:
    """The log density of each standard deviation of an LKJCholeskyCov."""
    count = _lkj_sizes(node, graph.shapes[node.name])[1]
    return pm.logp(node.parameters[2], to_coordinates(graph, node)[:count])


def by_correlations(graph: ModelGraph, node: Node, point: Point) -> Node:
    """An LKJ variable for a test. Its density and its transform become those of its coordinates."""
    (order, count), own = _lkj_sizes(node, graph.shapes[node.name]), to_coordinates(graph, node)
    raw, logp = pt.dvector(), node.logp
    logs, scores = raw[:count], raw[count:]
    backward = pt.concatenate([pt.exp(logs), pt.tanh(scores)])
    slopes = pt.concatenate([logs, 2 * (np.log(2) - scores - pt.softplus(-2 * scores))])
    forward = pt.concatenate([pt.log(own[:count]), pt.arctanh(own[count:])])
    if _is_factored(node):
        # The Jacobians of a correlation matrix's factor (Lewandowski, Kurowicka and Joe 2009), and
        # of each row of a covariance's factor in polar form.
        log_sds = pt.log(own[:count]) if count else pt.zeros(order)
        diagonal = pt.log(pt.diagonal(_factor(node, graph.shapes[node.name]))) - log_sds
        powers = np.arange(order)[::-1] + bool(count)
        logp = logp + (np.arange(order) * log_sds - powers * diagonal).sum()
    if count:
        # PyMC finds the variances as differences of a running sum, which loses a small one. So its
        # density is taken with them all at their values in `point`, and then moved.
        [fixed] = graph.evaluate([own[:count]], point)
        level = {node.value: node.value * (fixed / own[:count])[np.tril_indices(order)[0]]}
        of_sds = sd_logps(graph, node).sum()
        logp = substituted(logp - of_sds, level) + of_sds
    bijection = Unconstrained(raw, backward, slopes, forward)
    return replace(node, logp=logp, non_centred=bijection, by_correlations=True)


def coordinate_bounds(graph: ModelGraph, node: Node, point: Point) -> np.ndarray | None:
    """Their lower and upper ends. None if they also depend on one another, or on a variable."""
    if is_lkj(node):
        parts = lkj_parts(graph, node)
        return np.array([-parts, np.where(parts, 1, np.inf)])
    shape = graph.evaluate([to_coordinates(graph, node)], point)[0].shape
    ends: Any = [-np.inf, np.inf]
    if node.kind == "elementwise" and not graph.parents(node.unconstrained.backward):
        raw, backward = node.unconstrained.raw, node.unconstrained.backward
        far = [substituted(backward, {raw: pt.full(shape, x)}) for x in (-SATURATION, SATURATION)]
        ends = np.sort(graph.evaluate(far, point), axis=0)
    elif node.kind == "simplex":
        ends = [0.0, 1.0]
    elif node.kind not in ("identity", "zero sum"):
        return None
    return np.array([np.broadcast_to(end, shape).ravel() for end in ends])
