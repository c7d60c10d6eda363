"""From a model to an equivalent one that is better to work on. Here that is non-centring."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .._method.sampling import Status
from .._numerics.density import LOG_2PI
from .coordinates import TINY_SPREAD, is_lkj, lkj_parts, to_coordinates
from .node import Node, Unconstrained
from .target import Part
from .traces import Fit

# This share of the draws, those with the smallest scale, shows what happens in a funnel's neck.
IN_NECK = 0.05
# There is no neck if their scale is above this share of the median: it is held well off zero.
NARROWING = 2 / 3
# Nor if the data pin the effects down there, to less than this share of their prior's variance.
PRIOR_SHARE = 0.5


def _is_funnel(fit: Fit, node: Node) -> bool:
    """Whether centred effects shrink with their scale, as that approaches zero.

    Chains then miss some of the neck, even if none diverges and they all agree.
    """
    if node.non_centred or not fit.graph.parents(node.scale) & set(fit.draws):
        return False
    [scale] = fit.graph.on_draws([pt.mean(node.scale)], fit.draws)
    neck = np.argsort(scale)[: 2 + int(IN_NECK * len(scale))]
    # Chains that failed may be stuck at any scale.
    if fit.status > Status.FAILED and scale[neck].max() > NARROWING * np.median(scale):
        return False
    draws = {name: column[neck] for name, column in fit.draws.items()}
    [standard] = fit.graph.on_draws([node.without_centring().unconstrained.forward], draws)
    return bool(standard.var(axis=0).mean() > PRIOR_SHARE)


def _standardised(node: Node) -> Node:
    """Effects with the density of their standard coordinates, which exists at a scale of zero."""
    eased = node.without_centring(allow_zero_scale=True)
    if "Normal" in node.family:
        return eased
    shape = {"nu": node.parameters[0]} if node.family == "StudentT" else {"mu": 0}
    scale = {"StudentT": "sigma", "Laplace": "b", "Logistic": "s"}[node.family]
    standard = getattr(pm, node.family).dist(**shape, **{scale: 1.0})
    return replace(eased, logp=pm.logp(standard, eased.unconstrained.raw))


def _standardised_vectors(node: Node) -> Node:
    """The same for multivariate normal effects."""
    (location, covariance), raw = node.parameters, node.value.type()
    # A covariance of zero has no factor. This adds far less than TINY_SPREAD stands for.
    covariance = covariance + TINY_SPREAD**3 * pt.eye(covariance.shape[-1])
    while covariance.ndim > 2 and covariance.type.shape[0] == 1:
        covariance = covariance[0]
    root = pt.linalg.cholesky(covariance)
    if root.ndim == 2:
        backward = location + pt.dot(raw, root.T)
        forward = pt.dot(node.value - location, pt.linalg.inv(root).T)
    else:
        backward = location + (root * raw[..., None, :]).sum(axis=-1)
        forward = pt.linalg.solve_triangular(root, node.value - location, lower=True, b_ndim=1)
    bijection = Unconstrained(raw, backward, pt.zeros(()), forward)
    return replace(node, logp=-0.5 * (raw**2 + LOG_2PI).sum(axis=-1), non_centred=bijection)


def _vanishing(fit: Fit, parts: Sequence[Part]) -> set[str]:
    """The variables of which a bounded element, or a standard deviation, is tested at zero."""
    graph, found = fit.graph, set()
    for part in (part for part in parts if np.any(part.null == 0)):
        if part.name in graph.free and graph.free[part.name].kind == "elementwise":
            found.add(part.name)
            continue
        for name in graph.parents(values := part.values(graph)) & set(graph.free):
            if is_lkj(node := graph.free[name]):
                own, every = graph.evaluate([values, to_coordinates(graph, node)], fit.point())
                sds = every[lkj_parts(graph, node) == 0]
                found |= (
                    {name} if np.isclose(own[part.null == 0, None], sds, 1e-9, 0).any() else set()
                )
    return found


def prepare(fit: Fit, parts: Sequence[Part] = (), null_fit: Fit | None = None) -> Fit:
    """The fit, with its model in the form in which `parts` are best tested.

    Effects are non-centred if they make a funnel here or in the prepared `null_fit`. So are those
    whose scale is tested at zero, where they would have no density.
    """
    graph, tested = fit.graph, {part.name for part in parts}
    centred = [node for node in graph.free.values() if node.scale is not None]
    funnels = [node for node in centred if _is_funnel(fit, node)]
    if funnels and fit.status > Status.STARTS:
        checks = fit.checks._replace(failure=f"{funnels[0].name!r} is centred, and makes a funnel")
        fit = replace(fit, status=Status.STARTS, checks=checks)
    eased = {k for k, node in null_fit.graph.free.items() if node.non_centred} if null_fit else ()
    vanishing = _vanishing(fit, parts)
    nodes = [node.without_centring() for node in centred if node in funnels or node.name in eased]
    for node in (node for node in centred if node.name not in tested):
        nodes += [_standardised(node)] if vanishing & graph.parents(node.scale) else []
    for node in (node for node in graph.free.values() if node.name not in tested):
        plain = node.family == "MvNormal" and node.transform is None
        if plain and vanishing & graph.parents(node.parameters[1]):
            nodes.append(_standardised_vectors(node))
    return replace(fit, graph=graph.with_nodes(nodes))
