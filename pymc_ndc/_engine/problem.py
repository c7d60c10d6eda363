"""A model and a question, as the log densities that the estimators work on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._errors import Refused
from .._numerics.box import Box, ridge
from .._numerics.density import Density, pinned, prefixed, product, spread_out, thinned
from .._numerics.normal import log_box_mass, normal_density
from .._pymc.graph import ModelGraph, total
from .._pymc.likelihood import without_likelihood
from .._pymc.linear import linearise
from .._pymc.nesting import DeclaredNull
from .._pymc.normalisers import examined, is_normalised, log_normaliser
from .._pymc.prior import TestedPrior
from .._pymc.space import ParameterSpace
from .._pymc.structure import descendants
from .._pymc.symmetry import switchable
from .._pymc.traces import Fit
from .question import Question, Region
from .sampling import Sample


@dataclass(frozen=True)
class Problem:
    """Points are (θ, φ). `stretch` widens θ's prior about the null; at infinity it is flat.

    A `precision` replaces θ's prior with a normal one that is centred on the null.
    """

    question: Question
    prior: TestedPrior
    declared_null: DeclaredNull | None = None
    stretch: float = 1.0
    precision: np.ndarray | None = None

    @property
    def space(self) -> ParameterSpace:
        return self.prior.space

    @property
    def null(self) -> np.ndarray:
        return self.prior.linear.null

    @property
    def size(self) -> int:
        return len(self.null)

    @property
    def regions(self) -> tuple[Region | None, Region | None]:
        return self.question.regions(self.prior.linear.kept)

    @property
    def support(self) -> Box:
        """Of θ's prior. A flat limit keeps the bounds that there were."""
        support = self.space.support
        return support if self.stretch in (1, np.inf) else support.scaled(self.null, self.stretch)

    @property
    def on_boundary(self) -> np.ndarray:
        support = self.space.support
        return (self.null == support.lower) | (self.null == support.upper)

    def with_data(self, updates: Mapping[str, Any], typed: bool = True) -> "Problem":
        prior = self.prior.on(self.space.on(self.space.graph.with_data(updates, typed)))
        null = self.declared_null and self.declared_null.with_data(updates, typed)
        return replace(self, prior=prior, declared_null=null)

    def at_null(self, phi: np.ndarray) -> np.ndarray:
        return prefixed(self.null, phi)

    @cached_property
    def rest(self) -> Density:
        """The joint density without θ's prior."""
        return self.space.density(self.prior.rest)

    @cached_property
    def own(self) -> Density:
        """θ's prior given its parents."""
        if self.precision is not None:
            return normal_density(self.null, self.precision, self.support, self.space.leading)
        own, size = self.space.density(self.prior.own), self.size
        if self.stretch == 1:
            return own
        constant = size * np.log(self.stretch) if np.isfinite(self.stretch) else 0

        def shrunk(z: np.ndarray) -> np.ndarray:
            return prefixed(self.null + (z[:, :size] - self.null) / self.stretch, z[:, size:])

        def with_gradient(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            log, gradient = own.with_gradient(shrunk(z))
            gradient[:, :size] /= self.stretch
            return log - constant, gradient

        return replace(
            own, log=lambda z: own.log(shrunk(z)) - constant, with_gradient=with_gradient
        )

    @cached_property
    def joint(self) -> Density:
        as_given = self.stretch == 1 and self.precision is None
        return self.space.joint() if as_given else product(self.rest, self.own)

    @cached_property
    def null_density(self) -> Density:
        if self.declared_null:
            return self.declared_null.density(self.space)
        return pinned(self.rest, self.null)

    def null_prior(self) -> Density:
        if self.declared_null:
            return self.declared_null.density(self.space, likelihood=False)
        terms = without_likelihood(self.space.graph, self.prior.rest)
        return pinned(self.space.density(terms), self.null)

    def log_mass(self, region: Region, rng: np.random.Generator) -> tuple[Density, float]:
        """The log prior probability of a region given θ's parents, and its error."""
        if self.precision is not None:
            log = self.normal_log_mass(region, self.precision, self.support)
            log -= log_box_mass(self.support, self.null, self.precision)
            return self.space.density([total([]) + log]), 0.0
        if self.prior.improper or np.isinf(self.stretch):
            # A flat prior has none, but a side of the null is half of it.
            halves = 0 if self.question.rope else np.sum(~self.on_boundary)
            return self.space.density([total([]) - halves * np.log(2)]), 0.0
        box = region.box.scaled(self.null, 1 / self.stretch)
        return self.prior.log_mass(box, region.outside, rng)

    def normal_log_mass(self, region: Region, precision: np.ndarray, support: Box) -> float:
        """Of a region within a support, under a normal prior that is centred on the null."""
        if region.outside and self.size > 1 and not support.bounded:
            return float(np.log1p(-np.exp(log_box_mass(region.box, self.null, precision))))
        boxes = region.boxes(support)
        return np.logaddexp.reduce([log_box_mass(box, self.null, precision) for box in boxes])

    def null_centres(self, z: np.ndarray) -> list[np.ndarray]:
        """Guesses at M0's posterior mean: M1's, and M1's moved down the ridge."""
        mean = thinned(z, 256).mean(axis=0)
        slopes = ridge(self.joint, z[:, :: 1 + z.shape[1] // 32], self.size)
        return [mean[self.size :], mean[self.size :] + (self.null - mean[: self.size]) @ slopes]

    def data_rule_out_null(self, z: np.ndarray) -> bool:
        """Whether the likelihood is zero at the null. Refuses a null that has no meaning."""
        space, label = self.space, self.question.label
        phi = np.vstack([thinned(z, 16)[:, self.size :], *self.null_centres(z)])
        points = self.at_null(phi)
        outside = not space.support.holds(self.null)
        if outside or not (self.on_boundary.any() or np.isfinite(self.own.log(points)).any()):
            raise Refused(
                f"The null {self.null.tolist()} is outside the support of {label}. Pass a null= "
                "that its prior allows."
            )
        if np.isfinite(self.null_density.log(phi)).any():
            return False
        likelihood = space.program([total(n.logp for n in space.graph.observed.values())])(points)[
            0
        ]
        if np.isneginf(likelihood).all() and (self.on_boundary.any() or not phi.size):
            return True
        raise Refused(
            f"The model is undefined with {label} at {self.null.tolist()}. Choose another null=. "
            "To test that group effects have no spread, write them as spread * standard draws."
        )


def _without_centring(graph: ModelGraph, question: Question) -> ModelGraph:
    """Effects whose scale is tested at zero have no density there unless they are non-centred."""
    scales = {
        part.name
        for part in question.parts
        if part.name in graph.free and graph.free[part.name].kind == "elementwise"
        if np.any(part.null == 0)
    }
    tested = {part.name for part in question.parts}
    return graph.with_nodes(
        node.without_centring(allow_zero_scale=True)
        for node in graph.free.values()
        if node.normal_scale is not None and node.name not in tested
        if scales & graph.parents(node.normal_scale)
    )


def _check_identifiable(graph: ModelGraph, space: ParameterSpace, label: str) -> None:
    if not descendants(graph, space.tested_vars) & {*graph.observed, *graph.potentials}:
        raise Refused(
            f"The data cannot identify {label}: no observed variable depends on it. Test a "
            "parameter of the likelihood."
        )
    assert space.linear
    gone = {name for name in space.tested_vars if not len(space.kept[name])}
    for name in (name for name, node in graph.free.items() if node.flat and name not in gone):
        readers = {key for key, term in graph.terms().items() if name in graph.parents(term)}
        if name not in space.tested_vars and readers - {name} and readers - {name} <= gone:
            raise Refused(
                f"{name!r} has an improper prior and only the alternative uses it, so the evidence "
                "is undefined. Give it a proper prior."
            )


def _check_constants(space: ParameterSpace, fit: Fit, rng: np.random.Generator) -> None:
    """A constant that a prior lacks cancels, unless it depends on θ."""
    graph = space.graph
    for name in sorted(
        descendants(graph, space.tested_vars) & set(graph.free) - set(space.tested_vars)
    ):
        if not is_normalised(graph.free[name]):
            log_normaliser(graph, name, fit.draws, rng)


def audited(space: ParameterSpace, z: np.ndarray) -> bool:
    """As `ParameterSpace.audit`, at two of the rows z and with θ at the null."""
    some = spread_out(z, 64)
    points, steps = some[[0, 32, 63]], 1e-3 * (some[[1, 31, 62]] - some[[20, 10, 40]])
    if space.linear and space.support.holds(space.linear.null):
        points[-1, : space.tested] = space.linear.null
    return space.audit(points, steps)


def whole_model(graph: ModelGraph, fit: Fit) -> tuple[ParameterSpace, Sample]:
    """Coordinates in which nothing is tested, and the fit's draws in them."""
    space = ParameterSpace(fit.eased(graph), fit.draws)
    z = space.encode(fit.draws)
    if not audited(space, z):
        return whole_model(graph, fit)
    return space, Sample.of(fit.by_chain(z), fit.checks)


def pose(
    graph: ModelGraph,
    fit: Fit,
    question: Question,
    rng: np.random.Generator,
    declared_null: DeclaredNull | None = None,
    audit: bool = True,
) -> tuple[Problem, np.ndarray]:
    """The problem, and the fit's draws as its points: (chain, draw, coordinate)."""
    eased = _without_centring(fit.eased(graph), question)
    linear = linearise(eased, question.parts, fit.draws)
    space = ParameterSpace(examined(eased, linear.shapes, fit.draws), fit.draws, linear)
    z = space.encode(fit.draws)
    if audit and not audited(space, z):
        return pose(graph, fit, question, rng, declared_null)
    graph = space.graph
    _check_identifiable(graph, space, question.label)
    swapping = set(switchable(graph, fit)) & set(space.tested_vars)
    if swapping and not all(
        p.whole and p.name in swapping and np.ptp(p.null) == 0 for p in question.parts
    ):
        raise Refused(
            f"The data cannot identify {question.label}: the mixture's components can swap their "
            "labels. Order them with pm.distributions.transforms.ordered, or give them "
            "distinct priors."
        )
    _check_constants(space, fit, rng)
    problem = Problem(question, TestedPrior(space, z, question.label, rng), declared_null)
    for region in problem.regions:
        if region and not region.boxes(space.support):
            raise Refused(
                f"One hypothesis is outside the support of {question.label}, which is "
                f"{_range(space.support)}. Change alternative= or rope=."
            )
    return problem, fit.by_chain(z)


def _range(box: Box) -> str:
    return ", ".join(f"[{a:g}, {b:g}]" for a, b in zip(box.lower, box.upper))
