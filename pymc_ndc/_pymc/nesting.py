"""A null model that the user declared: what it lacks, and whether it is nested in M1."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors

from .._errors import Refused
from .._numerics.density import Density, Estimate, pinned
from .graph import ModelGraph, Point, total
from .interpreter import library_name
from .likelihood import without_likelihood
from .linear import Values
from .node import LOCATION_SCALE, Node
from .normalisers import is_normalised, log_normaliser
from .prior import TestedPrior
from .space import ParameterSpace
from .structure import is_standard
from .target import declared

# Two ways of writing one likelihood agree to about single precision, relatively or absolutely.
RTOL, ATOL = 1e-6, 1e-4


def check_same_data(first: ModelGraph, second: ModelGraph, labels: tuple[str, str]) -> None:
    """Rows may be in any order, and split between observed variables in any way."""
    one, two = first.observations(), second.observations()
    a, b = (np.sort(np.concatenate([[], *map(np.ravel, d.values())])) for d in (one, two))
    # The tolerance lets one model hold the data in single precision.
    if a.shape != b.shape or not np.allclose(a, b, 1e-7, 0, equal_nan=True):
        names = [k for k in one | two if not np.array_equal(one.get(k, []), two.get(k, []))]
        raise Refused(
            f"{labels[0]} and {labels[1]} have different observed data (in {names}). Evidence "
            "compares models of the same data, on the same scale."
        )


def _not_nested(reason: str) -> Refused:
    return Refused(
        f"The null model is not nested in the model: {reason}. compare() takes the null model "
        "first, with its variables under the same names, and null= sets the null values. For "
        "models that are not nested, use rank()."
    )


def _location(node: Node) -> list[Any]:
    """Of centred effects. It is empty for those that sum to zero."""
    return node.parameters[: LOCATION_SCALE[node.family]][-1:]


def _are_coefficients(graph: ModelGraph, name: str, at_zero: Point) -> bool:
    """Whether a vector multiplies a design matrix, with a hyperprior that keeps it off zero.

    Its prior then has a finite height there, so it can be tested itself, and has an NDC.
    """
    node, nodes = graph.free[name], [v.owner for v in ancestors(graph.terms().values()) if v.owner]
    products = (n for n in nodes if library_name(getattr(n.op, "core_op", n.op)) == "Dot")
    if not any(name in graph.parents(*n.inputs) for n in products):
        return False
    priors = [graph.free[parent].logp for parent in graph.parents(node.scale) & set(graph.free)]
    return not graph.parents(*_location(node)) and not (
        graph.evaluate([total(priors)], at_zero)[0] > -np.inf
    )


def _spreads(graph: ModelGraph, name: str, extra: Collection[str], point: Point) -> list[str]:
    """The `extra` variables at whose zero a vector of centred effects has no spread, if any."""
    scale = graph.free[name].scale
    if scale is None or np.size(point[name]) < 2:
        return []
    bounded = [k for k in extra if k in graph.parents(scale) if graph.free[k].kind == "elementwise"]
    # One global scale is enough, and the local ones beside it then keep their priors.
    for names in [*([k] for k in sorted(bounded, key=lambda k: np.size(point[k]))), bounded]:
        at_zero = {**point, **{k: 0 * point[k] for k in names}}
        if not graph.evaluate([scale], at_zero)[0].any():
            return [] if _are_coefficients(graph, name, at_zero) else names
    return []


def tested_names(null: ModelGraph, full: ModelGraph, named: Collection[str]) -> list[str]:
    """What M1 has in addition, less hyperparameters, and effects that go with a tested spread."""
    check_same_data(null, full, ("The null model", "the model"))
    for name, node in null.free.items():
        if name not in full.free:
            raise _not_nested(f"only the null model has {name!r}")
        if null.shapes[name] != full.shapes[name]:
            raise _not_nested(
                f"{name!r} has shape {null.shapes[name]} in it, not {full.shapes[name]}"
            )
        other = full.free[name]
        simple = {node.kind, other.kind} <= {"identity", "elementwise"}
        if type(node.transform) is not type(other.transform) and (node.own_transform or not simple):
            raise _not_nested(f"{name!r} is constrained differently in the two")
    extra = [name for name in full.free if name not in null.free]
    if not extra:
        raise _not_nested("the model has no variable that the null model lacks")
    stated = [name for name in extra if name in named or declared(full, name)]
    # A variable that only the extra priors read is a hyperparameter of theirs.
    outside = full.parents(*(term for name, term in full.terms().items() if name not in extra))
    point, idle = full.typical_point(), set()
    # Centred effects stand for their spread and their location. A model lists those before them.
    for name in reversed(extra):
        if name in outside and name not in stated and (found := _spreads(full, name, extra, point)):
            outside |= {*found, *full.parents(*_location(full.free[name]))}
            idle.add(name)
    tested = [name for name in extra if name in stated or name in outside - idle]
    unscaled = [name for name in tested if name in stated or not is_standard(full, name, point)]
    scales = any(full.free[name].kind == "elementwise" for name in unscaled)
    return (unscaled if scales else tested) or extra


def _beside(graph: ModelGraph, prior: TestedPrior) -> list[Any]:
    """A model's Potentials, but for those in θ's prior."""
    own = prior.potentials if graph is prior.space.graph else ()
    return [term for name, term in graph.potentials.items() if name not in own]


@dataclass(frozen=True)
class DeclaredNull:
    """The user's own null model, read in the coordinates of M1."""

    graph: ModelGraph

    def with_data(self, updates: Mapping[str, Any], typed: bool) -> DeclaredNull:
        return replace(self, graph=self.graph.with_data(updates, typed))

    def _givens(self, full: ModelGraph) -> dict[Any, Any]:
        shared = {node.value: full.free[name].value for name, node in self.graph.free.items()}
        observed = {node.value: node.data for node in self.graph.observed.values()}
        return shared | observed | self.graph.data

    def orphans(self, space: ParameterSpace) -> list[str]:
        """M1's variables that mean nothing at the null. They keep their priors there."""
        return [
            n for n in space.graph.free if n not in self.graph.free and n not in space.tested_vars
        ]

    def density(self, space: ParameterSpace, likelihood: bool = True) -> Density:
        """M0's own log density, on the nuisance coordinates of M1's space."""
        assert space.linear
        terms = list(self.graph.terms().values())
        terms = terms if likelihood else without_likelihood(self.graph, terms)
        terms += [term for name, term in space.log_jacobians.items() if name in self.graph.free]
        terms += [term for name in self.orphans(space) for term in space.terms()[name]]
        return pinned(space.density(terms, self._givens(space.graph)), space.linear.null)

    def check_nested(self, prior: TestedPrior, z: np.ndarray) -> None:
        """The likelihoods must agree at the points `z`, where θ is at its null."""
        space = prior.space

        def likelihood(graph: ModelGraph) -> Any:
            potentials = _beside(graph, prior) if prior.likelihood_potentials else ()
            return total([*(node.logp for node in graph.observed.values()), *potentials])

        outputs = [likelihood(self.graph), likelihood(space.graph)]
        null, full = space.program(outputs, givens=self._givens(space.graph))(z)
        if not np.allclose(null, full, RTOL, ATOL, equal_nan=True):
            assert space.linear
            if space.tested > 1 and set(prior.parents) & set(self.orphans(space)):
                raise Refused(
                    f"The null model is not nested in the model at {prior.label} = null. If those "
                    "are group effects, write them as mean + spread * standard draws, with a "
                    "prior on the spread itself. Otherwise set null=, or use rank()."
                )
            raise _not_nested(
                f"with {space.tested_vars} at {space.linear.null.tolist()} their log likelihoods "
                f"differ by {np.abs(null - full).max():.3g}"
            )

    def missing_constant(
        self, prior: TestedPrior, z: np.ndarray, draws: Values, rng: np.random.Generator
    ) -> Estimate:
        """What the log Bayes factor lacks through priors that are neither normalised nor shared."""
        space, full, lacking = prior.space, prior.space.graph, Estimate(0.0)
        if prior.joined:
            raise Refused(
                f"The Potential {prior.potentials[0]!r} ties the prior of {prior.label} to that of "
                f"{prior.joined}. Use hypothesis(), which derives the null model from the model."
            )
        if not prior.closed_form:
            # θ's prior as the model has it, over its normalised height.
            lacking = Estimate(float(space.density(prior.remainder).log(z[:1])[0]))
        for name, node in self.graph.free.items():
            other = full.free[name]
            if all(map(is_normalised, (node, other))):
                continue
            program = space.program([node.logp.sum(), other.logp.sum()], givens=self._givens(full))
            same_support = self._same_support(space, name)
            mine, theirs = program(z)
            if not (same_support and np.allclose(mine, theirs)):
                own = {key: draws[key] for key in self.graph.free}
                lacking = lacking.plus(log_normaliser(self.graph, name, own, rng), -1)
                lacking = lacking.plus(log_normaliser(full, name, draws, rng))
        self._check_potentials(prior, z)
        return lacking

    def _same_support(self, space: ParameterSpace, name: str) -> bool:
        nodes = self.graph.free[name], space.graph.free[name]
        if type(nodes[0].transform) is not type(nodes[1].transform):
            return False
        raws = [node.as_sampled.forward for node in nodes]
        mine, theirs = space.program(raws, givens=self._givens(space.graph)).examples
        return bool(np.allclose(mine, theirs))

    def _check_potentials(self, prior: TestedPrior, z: np.ndarray) -> None:
        space = prior.space
        graphs = [self.graph, space.graph]
        if any(graph.potentials for graph in graphs):
            outputs = [total(_beside(graph, prior)) for graph in graphs]
            values = space.program(outputs, givens=self._givens(space.graph))(z)
            if not prior.likelihood_potentials and not np.allclose(values[0], values[1]):
                raise Refused(
                    f"The Potentials {sorted(graphs[0].potentials | graphs[1].potentials)} differ "
                    "between the models, and a Potential is not normalised. Give both models the "
                    "same ones, or use distributions."
                )
