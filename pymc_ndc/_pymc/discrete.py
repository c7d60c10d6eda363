"""Discrete latent variables: have pymc-extras sum them out, or say why it cannot."""

import logging
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.distributions.distribution import support_point
from pymc.model.fgraph import clone_model
from pytensor.graph.traversal import ancestors

from .._errors import Refused
from .graph import ModelGraph
from .node import Node, is_labelled, is_markov_chain
from .normalisers import is_normalised

# The operations that pymc-extras enumerates.
SUMMABLE = ("BernoulliRV", "CategoricalRV", "DiscreteUniformRV", "DiscreteMarkovChainRV")
# The terms of one sum: the latents' joint values, times the elements that depend on them. That is
# one change point in 1,400 rows, or two in 125. Each array of the log density then has 16 MB.
MAX_TERMS = 2_000_000
# So few values cost no more than a mixture's components, and are summed over any number of rows.
FEW_VALUES = 16
# Latents in one sum. PyTensor rewrites the nested sums of 6 in a second, of 8 in 16 seconds, and of
# 9 in more than 40.
MAX_TIED = 7
# What `ndc.models` records on a model, and a copy would lose.
MARKS = ("potential_roles", "rows_are_synthetic")


def _readers(model: pm.Model, latents: Collection[Any], among: Iterable[Any]) -> list[Any]:
    """The variables that read one of the latents, other than through another random variable."""
    rvs = model.basic_RVs

    def reads(variable: Any) -> bool:
        inputs = variable.owner.inputs if variable.owner else []
        return not set(latents).isdisjoint(ancestors(inputs, blockers=rvs))

    return list(filter(reads, among))


def _cannot_sum(name: str, cause: str) -> Refused:
    return Refused(f"The discrete latent variable {name!r} cannot be summed out: {cause}")


def _unread(graph: ModelGraph, latents: list[Any]) -> list[Any]:
    """The latents, and their free children, that no term reads, such as missing outcomes.

    Each adds a factor of 1, whatever its support.
    """
    model = graph.model
    found: list[Any] = []
    candidates = {*latents, *_readers(model, latents, model.free_RVs)}
    for rv in (rv for rv in reversed(model.free_RVs) if rv in candidates):
        terms = [v for v in (*model.basic_RVs, *model.potentials) if v not in found]
        alone = sum(v.owner is rv.owner for v in terms) == 1
        if alone and is_normalised(graph.free[rv.name]) and not _readers(model, [rv], terms):
            found.append(rv)
    return found


def _check_summable(graph: ModelGraph, rv: Any) -> None:
    model, node = graph.model, graph.free[rv.name]
    if node.family == "PartialObserved":
        raise _cannot_sum(rv.name, "its distribution cannot be split. Drop the missing rows.")
    if type(node.op).__name__ not in SUMMABLE:
        raise _cannot_sum(
            rv.name,
            f"it is {node.family}, and pymc-extras sums only the finite Bernoulli, Categorical, "
            "DiscreteUniform and DiscreteMarkovChain. Write it as a pm.Categorical over the values "
            "0 to k that matter, with p = pm.math.softmax(pm.logp(dist, np.arange(k + 1))).",
        )
    if node.family == "DiscreteUniform" and (moving := graph.parents(*node.parameters)):
        raise _cannot_sum(
            rv.name,
            f"its bounds depend on {sorted(moving)}. Write it as a pm.Categorical over a fixed "
            "range, with a probability of zero outside those bounds.",
        )
    readers = _readers(model, [rv], model.basic_RVs)
    if any(map(is_labelled, [rv, *readers])):
        raise _cannot_sum(
            rv.name, "pymc-extras does not take pymc.dims. Use pm's own distributions."
        )
    # pymc-extras adds up the wrong axes in these two cases, and need not raise.
    for reader in readers:
        core = getattr(reader.owner.op, "ndim_supp", 0)
        if core and reader.ndim - core > rv.ndim:
            raise _cannot_sum(
                rv.name,
                f"several rows of the multivariate {reader.name!r} share a value of it. Write each "
                "column as a variable of its own, given the earlier columns.",
            )
    if rv.ndim and 1 in graph.shapes[rv.name]:
        raise _cannot_sum(
            rv.name,
            "it has an axis of length 1. Leave that out of its shape, and add it where the "
            "variable is used, as in z[:, None].",
        )
    if potentials := _readers(model, [rv], model.potentials):
        raise _cannot_sum(
            rv.name,
            f"the Potential {potentials[0].name!r} depends on it. Write a likelihood as an "
            "observed variable, such as pm.CustomDist(logp=...), and a constraint as zeros in the "
            "probabilities of a pm.Categorical.",
        )


def _values(node: Node) -> Any:
    """How many values one element of a latent is enumerated over."""
    if is_markov_chain(node.op):
        # A step sums over its own state and those that it remembers.
        return node.dist.owner.inputs[0].shape[-1] ** (node.op.n_lags + 1)
    if node.family == "Bernoulli":
        return np.int64(2)
    if node.family == "DiscreteUniform":
        lower, upper = (x.astype("float64") for x in node.parameters)
        return upper.max() - lower.min() + 1
    return node.parameters[0].shape[-1]


def _check_size(graph: ModelGraph, latents: list[Any]) -> None:
    """Latents that meet in any variable are enumerated together, so their values multiply."""
    model, nodes = graph.model, graph.free | graph.observed
    groups: list[set[str]] = []
    for rv in latents:
        own = {v.name for v in (rv, *_readers(model, [rv], model.basic_RVs))}
        joined = own.union(*(group for group in groups if group & own))
        groups = [group for group in groups if not group & own] + [joined]
    typical = {node.value: support_point(node.dist) for node in graph.free.values()}

    def numbers(graphs: Iterable[Any]) -> list[int]:
        tensors = [x if hasattr(x, "owner") else graph.cut(x) for x in graphs]
        return list(map(int, graph.program(tensors, {}, typical).examples))

    for group in groups:
        names = [rv.name for rv in latents if rv.name in group]
        if len(names) > MAX_TIED:
            raise Refused(
                f"The {len(names)} discrete latent variables from {names[0]!r} to {names[-1]!r} "
                f"act together, and are too many to sum: the limit is {MAX_TIED}. Make indicators "
                "of rows one vector. In place of indicators of terms, leave the terms in and use "
                "select()."
            )
        values = prod(numbers(_values(nodes[name]) for name in names))
        elements = sum(numbers(nodes[name].value.size for name in group - set(names)))
        if values > FEW_VALUES and values * elements > MAX_TERMS:
            raise Refused(
                f"The discrete latent variables {names} are too many to sum: {values:,} joint "
                f"values for each of {elements:,} elements, and the limit is {MAX_TERMS:,} terms. "
                "Use fewer or coarser values, or a continuous variable, such as a change point "
                "inside pm.math.sigmoid."
            )


def _without(model: pm.Model, dropped: Collection[Any]) -> pm.Model:
    """A view of a model without some variables, and without the initvals that PyMC cannot copy."""
    # copy.copy would call clone_model, which is what refuses those.
    view = object.__new__(type(model))
    vars(view).update(vars(model), rvs_to_initial_values={})
    for name in ("free_RVs", "deterministics"):
        vars(view)[name] = [v for v in getattr(model, name) if v not in dropped]
    for name in ("rvs_to_values", "rvs_to_transforms"):
        vars(view)[name] = {v: x for v, x in getattr(model, name).items() if v not in dropped}
    vars(view)["named_vars"] = {k: v for k, v in model.named_vars.items() if v not in dropped}
    return view


def _marginalize(name: str) -> Any:
    try:
        from pymc_extras.marginal import marginalize
    except ImportError as error:
        raise Refused(
            f"{name!r} is a discrete latent variable, and summing it out needs pymc-extras "
            f'({error}). Run: pip install "pymc-ndc[discrete]"'
        ) from error
    return marginalize


@contextmanager
def _quietly() -> Iterator[None]:
    """Have a failed rewrite raise its cause, and not log it. Warnings are about the unseen copy."""
    logger = logging.getLogger("pytensor.graph.rewriting.basic")

    def nothing(record: logging.LogRecord) -> bool:
        return False

    logger.addFilter(nothing)
    try:
        with warnings.catch_warnings(), pytensor.config.change_flags(on_opt_error="raise"):
            warnings.simplefilter("ignore", UserWarning)
            yield
    finally:
        logger.removeFilter(nothing)


def summed_out(model: pm.Model, backend: str | None, potentials: Any) -> ModelGraph:
    """The graph of a copy of the model, in which every discrete latent variable is summed out."""
    latents = [rv for rv in model.free_RVs if "float" not in rv.dtype]
    if not latents:
        return ModelGraph(model, backend, potentials)
    graph = ModelGraph(model, backend, rewrite=False)
    unread = _unread(graph, latents)
    read = [rv for rv in latents if rv not in unread]
    for rv in read:
        _check_summable(graph, rv)
    _check_size(graph, read)
    names = [rv.name for rv in read]
    marginalize: Any = names and _marginalize(names[0])
    view = _without(model, {*unread, *_readers(model, [*latents, *unread], model.deterministics)})
    try:
        with _quietly():
            marginal = view if names else clone_model(view)
            # Vectors first: once a scalar is summed, their rows are no longer independent.
            for vectors in (True, False):
                if some := [rv.name for rv in read if bool(rv.ndim) == vectors]:
                    marginal = marginalize(marginal, some)
        vars(marginal).update({key: vars(model)[key] for key in MARKS if key in vars(model)})
        for rv, start in model.rvs_to_initial_values.items():
            # A symbolic one would lead back into the user's model.
            if rv.name in marginal.named_vars and not hasattr(start, "owner"):
                marginal.rvs_to_initial_values[marginal[rv.name]] = start
        return ModelGraph(marginal, backend, potentials, original=model)
    except (NotImplementedError, ValueError) as error:
        if type(error).__name__ == "NotConstantValueError":
            raise Refused(
                f"This version of pymc-extras sums out {names} only over a constant range. Give "
                "bounds and numbers of categories as numbers, and not through pm.Data or dims."
            ) from error
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise Refused(
            f"pymc-extras cannot sum out the discrete latent variables {names} ({cause}). Each "
            "element of a latent vector may act only on its own row, as in mu[z] or "
            "pm.math.switch(z, a, b). For groups, give the data a row for each and use z[:, None]. "
            "For a missing predictor x, use pm.math.switch(missing, z, x) with a z for every row. "
            "Drop the rows whose outcome is missing, and split a short vector into scalars."
        ) from error


def check_marginal_priors(graph: ModelGraph) -> None:
    """Refuse a free variable whose own prior is lost in a sum, whoever made that sum."""
    for name, node in graph.free.items():
        if not node.marginal:
            continue
        if others := [other.name for other in graph.summed_with(node) if other is not node]:
            cause = f"{name!r} and {others}, so the prior of {name!r} has no term of its own"
        elif "interval" in getattr(node.transform, "name", "") or node.kind == "other":
            cause = f"{name!r}, whose bounds pymc-extras does not keep"
        else:
            continue
        raise Refused(
            f"A discrete latent variable is summed out of {cause}. Write {name!r} as a function of "
            "the latent and of a variable with a fixed prior, such as location + scale * "
            "pm.Normal(...)."
        )
