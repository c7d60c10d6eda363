"""Normalising constants of densities: known for PyMC's tested families, and otherwise measured."""

from collections.abc import Collection, Sequence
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
from .graph import ModelGraph, Point, total
from .linear import Values
from .node import Node, families_in
from .space import MAX_LEADING, ParameterSpace, as_density

# Families that are trusted to integrate to one. The tests integrate each, on every supported PyMC.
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
# A log integral this near 0, beyond its own error, is 0. It allows for constants that were rounded
# to single precision.
ROUNDING = 1e-6
# The supports that a user's formula may be meant for, without saying so.
SUPPORTS = [(-np.inf, np.inf), (0, np.inf), (0, 1), (1, np.inf)]
# A quadrature's error is itself an estimate, so this multiple of it is allowed.
QUADRATURE_ERRORS = 3
# Two measurements of a constant differ if they are this many standard errors apart, which chance
# rarely gives, plus a gap too small to show in a result.
MAX_GAP_ERRORS, MAX_GAP = 4, 1e-4
# A constant is measured with the parents at their 5% and 95% points: far apart, but not outliers.
TAIL_ONE_IN = 20
# Sampling for an integral starts from this many points, scattered by this share of the value's
# size. They only seed an adaptive method, and a small scatter keeps them near the mass.
START_COUNT, START_SPREAD = 256, 0.1
# The same where the posterior's draws can serve as the starts.
START_DRAWS = 200


def is_normalised(node: Node) -> bool:
    """Whether a density is known to integrate to one.

    A transform that the user chose may cut the support without rescaling the density.
    """
    if node.integrates_to_one:
        return True
    return not node.own_transform and node.families <= TESTED


def refuse_improper(node: Node) -> None:
    """Refuse a Flat or HalfFlat prior, where its constant would be needed."""
    if node.improper:
        raise Refused(
            f"{node.name!r} has an improper prior ({min(node.improper)}) that nothing cancels, so "
            "the marginal likelihood is undefined. Give it a proper prior, or the same improper "
            "one in every model that is compared."
        )


def _points(graph: ModelGraph, node: Node, draws: Values) -> list[Point]:
    """Where to measure a constant: at a low and a high point if the variable has parents, else one.

    Each variable's draws are ranked by their first element.
    """
    if not draws:
        return [{}]
    ranks = {name: np.argsort(x.reshape(len(x), -1)[:, 0]) for name, x in draws.items()}
    cut = len(next(iter(ranks.values()))) // TAIL_ONE_IN
    ends = (cut, -1 - cut) if graph.parents(node.dist) & set(graph.free) else (cut,)
    return [{k: draws[k][order[i]] for k, order in ranks.items()} for i in ends]


def _program_of(graph: ModelGraph, node: Node, logp: Any, point: Point) -> tuple[Any, np.ndarray]:
    """`logp` as a program of the flat, unconstrained value, with all else held; and that value."""
    bijection = node.unconstrained
    [raw] = graph.evaluate([bijection.forward], point)
    flat = pt.vector(dtype=node.value.dtype)
    givens = graph.givens(point)
    givens |= {bijection.raw: flat.reshape(raw.shape), node.value: bijection.backward}
    return graph.program([logp], {flat: raw.ravel()}, givens), raw.ravel()


def _limits(graph: ModelGraph, node: Node, point: Point) -> Limits | None:
    return graph.limits(node.name, point) if node.kind == "elementwise" else None


@np.errstate(all="ignore")
def _by_element(
    graph: ModelGraph, node: Node, logp: Any, point: Point
) -> tuple[Elementwise, np.ndarray] | None:
    """A function for each element's log density, and the elements' unconstrained values.

    None if the density is not a product over the elements.
    """
    if node.kind not in ("identity", "elementwise"):
        return None
    jacobian = node.unconstrained.log_jacobian
    program, x = _program_of(graph, node, logp.ravel() + jacobian.ravel(), point)
    limits = _limits(graph, node, point)

    def logs(points: np.ndarray) -> np.ndarray:
        if limits is None:
            return program(points)[0]
        # Past where a value rounds to its bound, extrapolate linearly. `tails.continued` does the
        # like for a summed density, but here each element needs a slope of its own.
        excess = points - (edge := np.clip(points, *limits))
        here, inside = (program(at)[0] for at in (edge, edge - np.sign(excess)))
        return here + np.where(excess, np.minimum(here - inside, 0) * np.abs(excess), 0)

    summed = graph.evaluate([logp], point)[0].size != x.size
    other = np.roll(x, 1) + (x == np.roll(x, 1))  # differs from x in every element
    return None if summed or not is_separable(logs, x, other) else (logs, x)


def _are_one(masses: np.ndarray, errors: np.ndarray) -> bool:
    """Whether all of these log integrals are precise enough, and zero within their errors."""
    near = np.abs(masses) < QUADRATURE_ERRORS * errors + ROUNDING
    return bool(np.all(near & (errors < QUADRATURE_ERRORS * MAX_ERROR)))


def is_a_distribution(graph: ModelGraph, node: Node, logp: Any, points: Sequence[Point]) -> bool:
    """Whether each observation's density in `logp` integrates to one."""
    found = [_by_element(graph, node, logp, point) for point in points]
    if None in found:
        return False
    functions, [x, *_] = zip(*filter(None, found))
    # Counts are often declared as floats, so whole values are tried as a discrete variable too.
    readings = [x.astype(int)] * (not np.any(x % 1)) + [x] * (x.dtype.kind == "f")
    return any(
        all(_are_one(*elementwise_masses(logs, values, lower, upper)) for logs in functions)
        for values in readings
        for lower, upper in SUPPORTS
        if lower <= x.min() <= x.max() <= upper
    )


def examined(graph: ModelGraph, names: Collection[str], draws: Values) -> ModelGraph:
    """The model, noting which of these variables' priors prove separable, and which normalised."""

    def measured(node: Node) -> Node:
        if node.flat or node.separable or (node.from_library and is_normalised(node)):
            return node
        found = [_by_element(graph, node, node.logp, p) for p in _points(graph, node, draws)]
        if None in found:
            return node
        one = all(_are_one(*elementwise_masses(*pair)) for pair in filter(None, found))
        return replace(node, separable=True, integrates_to_one=one)

    nodes = (graph.free[name] for name in names if name in graph.free)
    return graph.with_nodes(map(measured, nodes))


def _lkj_log_volume(size: int, eta: float) -> float:
    """The log integral of det(R)^(eta - 1) (Lewandowski, Kurowicka and Joe 2009)."""
    k = size - np.arange(1, size)
    shape = eta + (k - 1) / 2
    return float((k * ((2 * eta - 2 + k) * np.log(2) + special.betaln(shape, shape))).sum())


def has_plain_sds(node: Node) -> bool:
    """Whether an LKJCholeskyCov's standard deviations have a normalised density above zero."""
    spreads = node.parameters[2]
    positive = _default_transform(spreads.owner.op, spreads) is pm.distributions.transforms.log
    return positive and families_in(spreads) <= TESTED


def _lkj_excess(graph: ModelGraph, node: Node, point: Point) -> Estimate | None:
    """The log normaliser of an LKJ prior: PyMC's log density less the true one, at R = I.

    The two differ by a constant, so one point spares a hard integral. None for any other prior.
    """
    if not node.family.startswith("LKJ") or node.own_transform or node.value.ndim != 1:
        return None
    size, eta = (x.item() for x in graph.evaluate(node.parameters[:2], point))
    if node.family == "LKJCorr":  # as a vector of correlations
        [theirs] = graph.evaluate([node.logp], {**point, node.name: 0 * point[node.name]})
        return Estimate(float(theirs) + _lkj_log_volume(int(size), eta))
    if not has_plain_sds(node):
        return None
    spreads = node.parameters[2]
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
    *earlier, last = getattr(node.transform, "transform_list", [node.transform])
    only_order = type(last).__name__ == "Ordered" and not getattr(last, "positive", False)
    return same and only_order and not earlier and node.logp.ndim == node.value.ndim


def _measure(
    graph: ModelGraph, node: Node, point: Point, rng: np.random.Generator
) -> Estimate | None:
    """The log integral of a variable's density, with its parents at `point`."""
    if excess := _lkj_excess(graph, node, point):
        return excess
    if _exchangeable(graph, node, point):
        # Each of the k! orders has the same mass, and the transform keeps one.
        shape = graph.shapes[node.name]
        return Estimate(float(-np.prod(shape[:-1]) * special.gammaln(shape[-1] + 1)))
    if found := _by_element(graph, node, node.logp, point):
        masses, errors = elementwise_masses(*found)
        whole = Estimate(float(masses.sum()), float(np.linalg.norm(errors)))
        return whole if whole.mcse < MAX_ERROR and node.name in graph.free else None
    if "float" not in node.value.dtype:
        return None
    program, x = _program_of(
        graph, node, total([node.logp, node.unconstrained.log_jacobian]), point
    )
    scale = START_SPREAD * (x.std() or np.abs(x).max() or 1)
    starts = x + scale * rng.normal(size=(START_COUNT, len(x)))
    density, limits = as_density(program, min(len(x), MAX_LEADING)), _limits(graph, node, point)
    return log_mass(continued(density, limits) if limits else density, starts, rng)


def log_normaliser(
    graph: ModelGraph, name: str, draws: Values, rng: np.random.Generator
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
        if abs(gap.value) > MAX_GAP_ERRORS * gap.mcse + MAX_GAP:
            parents = sorted(graph.parents(node.dist) & set(graph.free))
            raise Refused(
                f"PyMC does not normalise the {'density' if observed else 'prior'} of {name!r}, "
                f"and the missing constant depends on {parents}. {cure}"
            )
    return first


def integrate(
    density: Density, starts: np.ndarray, columns: Sequence[int], rng: np.random.Generator
) -> Estimate | None:
    """The log integral over some coordinates, with the others at the first row of `starts`."""
    free = np.asarray(columns, int)
    return log_mass(held(density, starts[0], free), starts[:, free], rng)


def ancestry(graph: ModelGraph, names: Collection[str]) -> list[str]:
    """The free variables that these terms read, and those that their priors read in turn."""
    terms, found = graph.terms(), set(names)
    while new := graph.parents(*map(terms.__getitem__, found)) & set(graph.free) - found:
        found |= new
    return [name for name in graph.free if name in found]


def joint_mass(
    graph: ModelGraph, potentials: Sequence[str], draws: Values, rng: np.random.Generator
) -> Estimate | None:
    """The log integral of some Potentials, times the priors of all that they read."""
    space, joined = ParameterSpace(graph, draws), ancestry(graph, potentials)
    terms, columns = space.terms(), np.arange(space.size)
    return integrate(
        space.density([term for name in (*joined, *potentials) for term in terms[name]]),
        space.encode({name: spread_out(column, START_DRAWS) for name, column in draws.items()}),
        [i for name in joined for i in columns[space.spans[name]]],
        rng,
    )


def log_prior_normaliser(
    graph: ModelGraph,
    potentials: Sequence[str],
    draws: Values,
    rng: np.random.Generator,
    without: Collection[str] = (),
) -> Estimate:
    """The log integral of a model's priors, times the Potentials that belong to them."""
    joined, constant = ancestry(graph, potentials), Estimate(0.0)
    for name in (name for name in graph.free if name not in joined and name not in without):
        constant = constant.plus(log_normaliser(graph, name, draws, rng))
    if not potentials:
        return constant
    if (found := joint_mass(graph, potentials, draws, rng)) is None:
        raise Refused(
            f"With the Potential {potentials[0]!r}, the prior of {joined} is improper or cannot be "
            "integrated. Write it as a distribution, such as pm.Truncated."
        )
    return constant.plus(found)
