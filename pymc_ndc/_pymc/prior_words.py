"""The tested parameter's prior, written as the model states it."""

from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors

from .adapter import PyMCModel
from .graph import ModelGraph
from .node import Node
from .space import ParameterSpace
from .target import axes_of, element_labels

# The names of each family's parameters, in PyTensor's order. An empty one is not shown.
PARAMETERS = {
    **dict.fromkeys(["Normal", "LogNormal"], ("mu", "sigma")),
    **dict.fromkeys(["Cauchy", "Beta", "InvGamma", "WeibullBeta"], ("alpha", "beta")),
    "HalfNormal": ("", "sigma"),
    "StudentT": ("nu", "mu", "sigma"),
    "HalfStudentT": ("nu", "sigma"),
    "HalfCauchy": ("beta",),
    "Laplace": ("mu", "b"),
    "Logistic": ("mu", "s"),
    "Gumbel": ("mu", "beta"),
    "SkewNormal": ("mu", "sigma", "alpha"),
    "Exponential": ("scale",),
    "Gamma": ("alpha", "scale"),
    "TruncatedNormal": ("mu", "sigma", "lower", "upper"),
    "Uniform": ("lower", "upper"),
    "ZeroSumNormal": ("sigma",),
    "MvNormal": ("mu", "cov"),
    "MvStudentT": ("nu", "mu", "scale"),
    "Dirichlet": ("a",),
    "UnitInformation": ("null", "", "tau"),
}
PYMC_NAMES = {"InvGamma": "InverseGamma", "WeibullBeta": "Weibull"}
# More numbers than this are given as their range.
MAX_LISTED = 4


def _numbers(values: np.ndarray) -> str:
    texts = [f"{x:.4g}" for x in np.ravel(values).astype(float)]
    if len(set(texts)) == 1:
        return texts[0]
    if len(texts) <= MAX_LISTED and values.ndim == 1:
        return f"[{', '.join(texts)}]"
    return f"{values.min():.4g} to {values.max():.4g}" if values.ndim == 1 else "a matrix"


def _of_variables(graph: ModelGraph, parameter: Any) -> str:
    """A variable's name if it is only reshaped, and else a function of them."""
    names, steps = sorted(graph.parents(parameter)), (v.owner for v in ancestors([parameter]))
    plain = len(names) == 1 and all(type(s.op).__name__ == "DimShuffle" for s in steps if s)
    return names[0] if plain else f"f({', '.join(names)})"


def _tested_elements(space: ParameterSpace, node: Node) -> np.ndarray | None:
    """Their positions, if they are a few of a variable whose elements each have their own prior."""
    if not (space.linear and node.name in space.tested_vars and node.independent):
        return None
    used = space.linear.local(space.linear.used, node.name)
    some = 0 < len(used) < np.size(space.point[node.name])
    return used if some and len(used) <= MAX_LISTED and node.kind != "zero sum" else None


def _words(space: ParameterSpace, node: Node) -> str:
    graph, name, shape = space.graph, node.name, np.shape(space.point[node.name])
    pairs = {k: p for k, p in zip(PARAMETERS.get(node.family, ()), node.parameters) if k}
    if node.family == "UnitInformation":
        pairs["nu"] = node.parameters[3]
    fixed = [key for key, parameter in pairs.items() if not graph.parents(parameter)]
    values = dict(zip(fixed, graph.evaluate([pairs[key] for key in fixed], space.point)))
    if any(np.ptp(x) > 0 for x in values.values() if np.isfinite(x).all()) and (
        (used := _tested_elements(space, node)) is not None
    ):
        values = {key: np.broadcast_to(x, shape).ravel()[used] for key, x in values.items()}
        name = ", ".join(element_labels(name, axes_of(graph, name, shape).values(), used))
    texts = [
        f"{key}={_numbers(values[key]) if key in values else _of_variables(graph, parameter)}"
        for key, parameter in pairs.items()
        # A bound, or degrees of freedom, that were not given.
        if key not in values or not np.isinf(values[key]).all()
    ]
    family = PYMC_NAMES.get(node.family, node.family)
    family = "a custom distribution" if family in ("Custom", "Derived") else family
    if (
        node.family == "UnitInformation"
        and np.size(graph.evaluate(node.parameters[4:5], space.point)[0]) > 1
    ):
        texts.append("with mixing")
    arguments = f"({', '.join(texts)})" if texts else ""
    limit = "ordered" if node.kind == "ordered" else "constrained"
    return f"{name} ~ {family}{arguments}{f', {limit}' * node.own_transform}"


def prior_words(model: PyMCModel) -> list[str]:
    """Of the variables that θ is made of, then of their parents, and then any Potentials."""
    graph, prior = model.space.graph, model.tested
    names = dict.fromkeys([*model.space.involved, *prior.parents])
    words = [_words(model.space, graph.free[name]) for name in names]
    return words + [f"the Potential {name}" for name in prior.potentials]
