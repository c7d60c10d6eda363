"""The constant that a variable's density lacks: zero where a test has shown it, else measured."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from scipy import special

from .._errors import Refused
from .._numerics.density import Density, Estimate, held, spread_out
from .._numerics.quadrature.masses import (
    MAX_ERROR,
    Elementwise,
    elementwise_masses,
    is_separable,
    log_mass,
)
from .._numerics.tails import Limits, continued
from .graph import ModelGraph, total
from .linear import Draws
from .node import Node, families_in
from .space import MAX_LEADING, ParameterSpace, as_density

Point = Mapping[str, np.ndarray]
# Each is integrated in the tests, on every supported PyMC.
TESTED = {
    *("Normal", "HalfNormal", "LogNormal", "TruncatedNormal", "SkewNormal", "ExGaussian"),
    *("StudentT", "HalfStudentT", "SkewStudentT", "Cauchy", "HalfCauchy", "Laplace"),
    *("AsymmetricLaplace", "Logistic", "Gumbel", "Moyal", "Uniform", "Triangular", "BetaClipped"),
    *("Beta", "Kumaraswamy", "Exponential", "Gamma", "InvGamma", "WeibullBeta", "Pareto", "Wald"),
    *("Rice", "VonMises", "Bernoulli", "Binomial", "BetaBinomial", "Poisson", "NegBinomial"),
    *("Geometric", "HyperGeometric", "DiscreteUniform", "DiscreteWeibull", "Categorical"),
    *("MvNormal", "MvStudentT", "MatrixNormal", "KroneckerNormal"),
    *("ZeroSumNormal", "Dirichlet", "StickBreakingWeights", "Multinomial", "DirichletMultinomial"),
    *("UnitInformation", "GARCH11", "EulerMaruyama"),
    # These are normalised if their parts are.
    *("Mixture", "Truncated", "Censored", "Hurdle", "DiracDelta", "RandomWalk", "AutoRegressive"),
    *("PartialObserved", "Derived", "Marginal"),
}
# An integral within this of 1, beyond its own error, is 1.
ROUNDING = 1e-6
# The supports that a user's formula may be meant for, without saying so.
SUPPORTS = [(-np.inf, np.inf), (0, np.inf), (0, 1), (1, np.inf)]


def is_normalised(node: Node) -> bool:
    """An added transform cuts the support without rescaling the density."""
    if node.integrates_to_one:
        return True
    return not node.own_transform and node.families <= TESTED


def refuse_improper(node: Node) -> None:
    if flat := node.families & {"Flat", "HalfFlat"}:
        raise Refused(
            f"{node.name!r} has an improper prior ({flat.pop()}) that nothing cancels, so the "
            "marginal likelihood is undefined. Give it a proper prior."
        )


def _some(draws: Draws) -> list[Point]:
    """Two draws whose parents are far apart: the first elements at their least and greatest."""
    if not draws:
        return [{}]
    ranks = {name: np.argsort(x.reshape(len(x), -1)[:, 0]) for name, x in draws.items()}
    cut = len(next(iter(ranks.values()))) // 20
    return [{k: draws[k][order[i]] for k, order in ranks.items()} for i in (cut, -1 - cut)]


def _points(graph: ModelGraph, node: Node, draws: Draws) -> list[Point]:
    return _some(draws)[: 2 if graph.parents(node.dist) & set(graph.free) else 1]


def _function(graph: ModelGraph, node: Node, logp: Any, point: Point) -> tuple[Any, np.ndarray]:
    """A program of the variable's flat, unbounded value, with all else held; and that value."""
    givens = {graph.free[k].value: np.asarray(x) for k, x in point.items() if k != node.name}
    space = node.unconstrained
    [raw] = graph.evaluate([space.forward], point)
    flat = pt.vector(dtype=node.value.dtype)
    givens |= {space.raw: flat.reshape(raw.shape), node.value: space.backward}
    return graph.program([logp], {flat: raw.ravel()}, givens), raw.ravel()


def _limits(graph: ModelGraph, node: Node, point: Point) -> Limits | None:
    return graph.limits(node.name, point) if node.kind == "elementwise" else None


@np.errstate(all="ignore")
def _by_element(
    graph: ModelGraph, node: Node, logp: Any, point: Point
) -> tuple[Elementwise, np.ndarray] | None:
    """The log density of each element, and their values; unless they depend on one another."""
    if node.kind not in ("identity", "elementwise"):
        return None
    jacobian = node.unconstrained.log_jacobian
    program, x = _function(graph, node, logp.ravel() + jacobian.ravel(), point)

    limits = _limits(graph, node, point)

    def logs(points: np.ndarray) -> np.ndarray:
        if limits is None:
            return program(points)[0]
        # Past where a value rounds to its bound, the log density goes on in a line.
        excess = points - (edge := np.clip(points, *limits))
        here, inside = (program(at)[0] for at in (edge, edge - np.sign(excess)))
        return here + np.where(excess, np.minimum(here - inside, 0) * np.abs(excess), 0)

    summed = graph.evaluate([logp], point)[0].size != x.size
    return (
        None
        if summed or not is_separable(logs, x, np.roll(x, 1) + (x == np.roll(x, 1)))
        else (logs, x)
    )


def _are_one(masses: np.ndarray, errors: np.ndarray) -> bool:
    return bool(np.all((errors < 3 * MAX_ERROR) & (np.abs(masses) < 3 * errors + ROUNDING)))


def is_a_distribution(graph: ModelGraph, node: Node, logp: Any, points: Sequence[Point]) -> bool:
    """Whether each observation's density in `logp` integrates to one."""
    found = [_by_element(graph, node, logp, point) for point in points]
    if None in found:
        return False
    functions, [x, *_] = zip(*filter(None, found))
    # Counts are often declared as floats.
    readings = [x.astype(int)] * (not np.any(x % 1)) + [x] * (x.dtype.kind == "f")
    return any(
        all(_are_one(*elementwise_masses(logs, values, lower, upper)) for logs in functions)
        for values in readings
        for lower, upper in SUPPORTS
        if lower <= x.min() <= x.max() <= upper
    )


def examined(graph: ModelGraph, names: Collection[str], draws: Draws) -> ModelGraph:
    """The model, with what can be measured of these variables' priors where it is not known."""

    def measured(node: Node) -> Node:
        found = [_by_element(graph, node, node.logp, p) for p in _points(graph, node, draws)]
        if None in found:
            return node
        one = all(_are_one(*elementwise_masses(*pair)) for pair in filter(None, found))
        return replace(node, separable=True, integrates_to_one=one)

    nodes = (graph.free[name] for name in names if name in graph.free)
    unknown = (
        n for n in nodes if not (n.flat or n.separable or (n.from_library and is_normalised(n)))
    )
    return graph.with_nodes(map(measured, unknown))


def _lkj_log_volume(size: int, eta: float) -> float:
    """The log integral of det(R)^(eta - 1) (Lewandowski, Kurowicka and Joe 2009)."""
    k = size - np.arange(1, size)
    shape = eta + (k - 1) / 2
    return float((k * ((2 * eta - 2 + k) * np.log(2) + special.betaln(shape, shape))).sum())


def _lkj_excess(graph: ModelGraph, node: Node, point: Point) -> Estimate | None:
    """PyMC's density over the true one, with no correlation. Neither form is easy to integrate."""
    if not node.family.startswith("LKJ") or node.own_transform or node.value.ndim != 1:
        return None
    size, eta = (x.item() for x in graph.evaluate(node.parameters[:2], point))
    if node.family == "LKJCorr":  # as a vector of correlations
        [theirs] = graph.evaluate([node.logp], {**point, node.name: 0 * point[node.name]})
        return Estimate(float(theirs) + _lkj_log_volume(int(size), eta))
    spreads = node.parameters[2]
    positive = _default_transform(spreads.owner.op, spreads) is pm.distributions.transforms.log
    if not (positive and families_in(spreads) <= TESTED):
        return None
    rows, columns = np.tril_indices(int(size))
    sds = np.sqrt(np.bincount(rows, point[node.name] ** 2))
    at = {**point, node.name: np.where(rows == columns, sds[rows], 0)}
    theirs, of_sds = graph.evaluate([node.logp, pm.logp(spreads, sds).sum()], at)
    exact = of_sds - _lkj_log_volume(int(size), eta) - np.arange(size) @ np.log(sds)
    return Estimate(float(theirs - exact))


def _exchangeable(graph: ModelGraph, node: Node, point: Point) -> bool:
    """Whether an ordered variable's elements are identically distributed before ordering."""
    if not (node.kind == "ordered" and node.from_library and node.families <= TESTED):
        return False
    same = all(np.all(v == v[..., :1]) for v in graph.evaluate(node.parameters, point) if v.ndim)
    steps = getattr(node.transform, "transform_list", [node.transform])
    only_order = type(steps[-1]).__name__ == "Ordered" and not getattr(steps[-1], "positive", False)
    return same and only_order and len(steps) == 1 and node.logp.ndim == node.value.ndim


def _measure(
    graph: ModelGraph, node: Node, point: Point, rng: np.random.Generator
) -> Estimate | None:
    """The log integral of a variable's density, with its parents at `point`."""
    if excess := _lkj_excess(graph, node, point):
        return excess
    if _exchangeable(graph, node, point):
        shape = graph.shapes[node.name]
        return Estimate(float(-np.prod(shape[:-1]) * special.gammaln(shape[-1] + 1)))
    if found := _by_element(graph, node, node.logp, point):
        masses, errors = elementwise_masses(*found)
        whole = Estimate(float(masses.sum()), float(np.linalg.norm(errors)))
        return whole if whole.mcse < MAX_ERROR and node.name in graph.free else None
    if "float" not in node.value.dtype:
        return None
    program, x = _function(graph, node, total([node.logp, node.unconstrained.log_jacobian]), point)
    starts = x + 0.1 * (x.std() or np.abs(x).max() or 1) * rng.normal(size=(256, len(x)))
    density, limits = as_density(program, min(len(x), MAX_LEADING)), _limits(graph, node, point)
    return log_mass(continued(density, limits) if limits else density, starts, rng)


def log_normaliser(
    graph: ModelGraph, name: str, draws: Draws, rng: np.random.Generator
) -> Estimate:
    """The log of the integral of a variable's density, as the model computes that density."""
    graph = examined(graph, [name], draws)
    node, observed = (graph.free | graph.observed)[name], name in graph.observed
    if not observed:
        refuse_improper(node)
    points = _points(graph, node, draws)
    if is_normalised(node) or (
        observed and any(is_a_distribution(graph, node, g, points) for g in node.unweighted)
    ):
        return Estimate(0.0)
    first, *others = (_measure(graph, node, point, rng) for point in points)
    cure = (
        'Use a PyMC distribution, or a Potential with potentials="likelihood" to take it as it is.'
        if observed
        else "Use a normalised prior, such as pm.Truncated or cumulative sums of positive gaps."
    )
    if first is None or None in others:
        raise Refused(
            f"The density of {name!r} does not integrate to one, and its constant cannot be "
            f"measured: it may be improper. {cure}"
        )
    for gap in (first.plus(other, -1) for other in filter(None, others)):
        if abs(gap.value) > 4 * gap.mcse + 1e-4:
            parents = sorted(graph.parents(node.dist) & set(graph.free))
            raise Refused(
                f"PyMC does not normalise the {'density' if observed else 'prior'} of {name!r}, "
                f"and the missing constant depends on {parents}. {cure}"
            )
    return first


def integrate(
    density: Density,
    starts: np.ndarray,
    columns: Sequence[int] | np.ndarray,
    rng: np.random.Generator,
) -> Estimate | None:
    """The log integral over some coordinates, with the others at the first row of `starts`."""
    columns = np.asarray(columns, int)
    return log_mass(held(density, starts[0], columns), starts[:, columns], rng)


def ancestry(graph: ModelGraph, names: Collection[str]) -> list[str]:
    """The free variables that these terms read, and those that their priors read in turn."""
    terms, found = graph.terms(), set(names)
    while new := graph.parents(*map(terms.__getitem__, found)) & set(graph.free) - found:
        found |= new
    return [name for name in graph.free if name in found]


def log_prior_normaliser(
    graph: ModelGraph, potentials: Sequence[str], draws: Draws, rng: np.random.Generator
) -> Estimate:
    """The log integral of all of a model's priors, times the Potentials that belong to them."""
    joined, constant = ancestry(graph, potentials), Estimate(0.0)
    for name in (name for name in graph.free if name not in joined):
        constant = constant.plus(log_normaliser(graph, name, draws, rng))
    if not potentials:
        return constant
    space = ParameterSpace(graph, draws)
    terms, columns = space.terms(), np.arange(space.size)
    found = integrate(
        space.density([term for name in (*joined, *potentials) for term in terms[name]]),
        space.encode({name: spread_out(column, 200) for name, column in draws.items()}),
        [i for name in joined for i in columns[space.spans[name]]],
        rng,
    )
    if found is None:
        raise Refused(
            f"With the Potential {potentials[0]!r}, the prior of {joined} is improper or cannot be "
            "integrated. Write it as a distribution, such as pm.Truncated."
        )
    return constant.plus(found)
