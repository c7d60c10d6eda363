"""Priors whose density PyMC does not normalise, and their missing constants."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import special

from .._errors import Refused
from .._numerics.density import Batched, Estimate, prefixed, spread_out
from .._numerics.importance import MOST_SIZE, log_integrals
from .chart import Chart
from .compat import LKJ_SIGN_IS_WRONG
from .graph import ModelGraph
from .linear import Draws
from .node import Node


def is_normalised(node: Node) -> bool:
    """An added transform cuts the support without rescaling the density."""
    lkj = LKJ_SIGN_IS_WRONG and node.family.startswith("LKJ")
    return not (node.own_transform or lkj or node.family in ("CAR", "ICAR"))


def refuse_improper(node: Node) -> None:
    if node.flat or node.family == "ICAR":
        raise Refused(
            f"{node.name!r} has an improper prior ({node.family}) that nothing cancels, so the "
            "marginal likelihood is undefined. Give it a proper prior."
        )


def integrate(
    log_density: Batched, starts: np.ndarray, what: str, rng: np.random.Generator
) -> Estimate:
    """The log integral of a prior, to about 0.003."""
    error = np.inf
    if starts.shape[1] <= MOST_SIZE:
        [value], [error] = log_integrals(lambda x: log_density(x[0])[None], starts, 1, 2**18, rng)
    if not error < 0.03:
        raise Refused(
            f"The prior of {what} has no closed form here, and is improper or has too many "
            "elements to integrate. Give it a normalised prior of its own."
        )
    return Estimate(float(value), float(error))


def along(
    log_density: Batched, base: np.ndarray, columns: Sequence[int] | np.ndarray, x: np.ndarray
) -> np.ndarray:
    """The density at `base` with some of its coordinates replaced by x."""
    points = prefixed(base, np.empty((len(x), 0)))
    points[:, columns] = x
    return log_density(points)


def _lkj_log_volume(size: int, eta: float) -> float:
    """The log integral of det(R)^(eta - 1) (Lewandowski, Kurowicka and Joe 2009)."""
    k = size - np.arange(1, size)
    shape = eta + (k - 1) / 2
    return float((k * ((2 * eta - 2 + k) * np.log(2) + special.betaln(shape, shape))).sum())


def _exchangeable(graph: ModelGraph, node: Node, draws: Draws) -> bool:
    """Whether an ordered variable's elements are identically distributed before ordering."""
    values = graph.evaluate(node.parameters, {name: x[0] for name, x in draws.items()})
    same = all(np.all(v == v[..., :1]) for v in values if v.ndim)
    steps = getattr(node.transform, "transform_list", [node.transform])
    only_order = type(steps[-1]).__name__ == "Ordered" and not getattr(steps[-1], "positive", False)
    return same and only_order and len(steps) == 1 and node.logp.ndim == node.value.ndim


def log_normaliser(
    graph: ModelGraph, name: str, draws: Draws, rng: np.random.Generator
) -> Estimate:
    """The log of the integral of a variable's prior, as the model computes that prior."""
    node, point = graph.free[name], {key: column[0] for key, column in draws.items()}
    refuse_improper(node)
    if is_normalised(node):
        return Estimate(0.0)
    shape = graph.shapes[name]
    if node.family.startswith("LKJ") and not node.own_transform:
        size, eta = graph.evaluate(node.parameters[:2], point)
        return Estimate(2 * np.prod(shape[:-1]) * _lkj_log_volume(int(size.item()), eta.item()))
    if node.kind == "ordered" and _exchangeable(graph, node, draws):
        return Estimate(float(-np.prod(shape[:-1]) * special.gammaln(shape[-1] + 1)))
    if parents := graph.parents(node.dist) & set(graph.free):
        raise Refused(
            f"PyMC does not normalise the prior of {name!r} (an added transform, or CAR), and the "
            f"missing constant depends on {sorted(parents)}. Use a normalised prior, such as "
            "pm.Truncated or cumulative sums of positive gaps."
        )
    chart = Chart(graph, draws)
    z = chart.encode({key: spread_out(column, 200) for key, column in draws.items()})
    columns = np.arange(chart.size)[chart.spans[name]]
    log_prior = partial(along, chart.density(chart.terms()[name]).log, z[0], columns)
    return integrate(log_prior, z[:, columns], repr(name), rng)
