"""A PyMC model with a tested parameter, as the method's `NestedModel`."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._errors import Refused
from .._method.model import Likelihood, NestedModel
from .._method.outcome import Outcome
from .._method.prior import Mixed, Prior
from .._numerics.density import ZERO, Batched, Density, Estimate, pinned
from .._numerics.information.curvature import Terms
from .counts import observation_count, pooled_rows
from .distribution import check_settings
from .fisher import Roles, information_terms, roles_in
from .graph import ModelGraph, Point, total
from .likelihood import likelihood_of, without_likelihood
from .mixing import log_densities
from .nesting import DeclaredNull
from .node import LOCATION_SCALE
from .prior import TestedPrior
from .prior_mass import PriorMass
from .structure import scales_of, spreads_of_effects
from .target import Part, declared_scale, tau_data
from .unsimulated import information_notes
from .widths import spread


def advice_for(graph: ModelGraph) -> str:
    """A cure for failed sampling that this model's own form suggests."""
    centred = [
        name
        for name, node in graph.free.items()
        if node.families & {*LOCATION_SCALE, "MvNormal"} and not node.non_centred
        if graph.shapes[name] and graph.parents(*scales_of(node))
    ]
    return f" It may help to write {centred} in non-centred form." if centred else ""


def _mixed(tested: TestedPrior) -> Mixed | None:
    if not tested.pieces:
        return None
    space, found = tested.space, tested.pieces
    marginal = [term for piece in found for term in piece.marginal.terms(len(piece.elements))]

    def shrunk(factor: float) -> Density:
        return space.density(log_densities(found, (space.theta - space.null) * (1 / factor - 1)))

    return Mixed(space.density(marginal), shrunk, space.density(tested.unmixed))


def _mixing_variables(tested: TestedPrior) -> tuple[int, ...]:
    """The coordinates of positive variables that nothing but θ's prior reads."""
    space, graph = tested.space, tested.space.graph
    others = {k: n for k, n in (graph.free | graph.observed).items() if k not in space.tested_vars}
    read = graph.parents(*(node.dist for node in others.values()), *graph.potentials.values())
    names = [k for k in tested.parents if getattr(others[k].transform, "name", "") == "log"]
    return tuple(i for k in names if k not in read for i in range(space.size)[space.spans[k]])


def _prior(tested: TestedPrior, parts: Sequence[Part]) -> Prior:
    space, density = tested.space, tested.space.density(tested.own)
    shape = density if tested.closed_form else space.density(tested.terms)
    log_mass, widths = (
        None if tested.improper else PriorMass(tested).log_mass,
        partial(spread, tested, shape),
    )
    known = tested.improper, tested.closed_form, tested.height_error
    on_surface = not tested.closed_form and len(tested.own) > 1
    declared = declared_scale(space.graph, parts, space.point)
    declared = declared and declared._replace(factors=_mixing_variables(tested))
    return Prior(
        density,
        shape,
        space.support,
        log_mass,
        widths,
        *known,
        declared,
        on_surface,
        _mixed(tested),
    )


class PyMCModel(NestedModel):
    """A PyMC model in coordinates that begin with the tested `parts`.

    `other` is a second draw beside the space's own, to see which variables matter to which.
    """

    def __init__(
        self,
        tested: TestedPrior,
        parts: Sequence[Part],
        other: Point,
        declared_null: DeclaredNull | None = None,
        log_offset: Estimate = ZERO,
    ) -> None:
        self.tested, self.parts, self.other = tested, parts, other
        self.declared_null, self.log_offset = declared_null, log_offset
        self.space = space = tested.space
        self.null, self.truncated = space.null, space.truncated
        self.prior = _prior(tested, parts)
        self.joint, self.rest = space.joint(), space.density(tested.rest)
        declared = declared_null and declared_null.density(space)
        self.null_density = declared or pinned(self.rest, self.null)

    @cached_property
    def _roles(self) -> Roles:
        return roles_in(self.tested, self.other)

    def data_density(self) -> Density:
        return self.space.density(self._roles.data)

    def prior_draws(self) -> np.ndarray:
        return self.space.prior_draws

    def profiled(self) -> np.ndarray:
        return self._roles.profiled

    def scales(self) -> np.ndarray | None:
        space = self.space
        spread = self._roles.scaled.found
        if not (spread or self._roles.effects):
            return None
        marked = np.r_[np.full(space.tested, spread), ~self._roles.profiled]
        for name, node in space.graph.free.items():
            if node.kind not in ("identity", "zero sum"):
                marked[space.spans[name]] = True
            elif spread and self._roles.scaled.are_effects(name):
                marked[space.spans[name]] = False
        return marked

    def is_averaged_over(self, name: str) -> bool:
        """Whether a variable is one that a tested spread's null leaves idle, or has such a part."""
        span, size = self.space.spans[name], self.space.tested
        return bool(self._roles.scaled.idle[span.start - size : span.stop - size].any())

    def is_scaled_effects(self, name: str) -> bool:
        return self._roles.scaled.found and self._roles.scaled.are_effects(name)

    def has_too_few_rows(self) -> bool:
        graph, point = self.space.graph, self.space.point
        count = sum(observation_count(graph, node, point) for node in graph.observed.values())
        rows = sum(x.size for x in graph.observations().values())
        return min(count, rows) < len(self.null) + self.profiled().sum() and not self._roles.effects

    def no_unit_information(self) -> str | None:
        if self._roles.scaled.found:
            return None
        space, why = self.space, "is a variance component, which has unit information only at zero."
        names = spreads_of_effects(space.graph, space.point, self.other) & set(space.tested_vars)
        return f"{min(names)!r} {why}" if names else None

    def advice(self) -> str:
        return advice_for(self.space.graph)

    def sample_size_notes(self, automatic: bool, n: float | None) -> list[str]:
        observed = information_notes(self.tested, n) if automatic else []
        return observed + [
            f"The factor on the rate of {name!r} was counted as rows. Or pass n=."
            for name, node in self.space.graph.observed.items()
            if pooled_rows(self.space.graph, node, self.space.point) is not None
        ]

    def data_rule_out(self, z: np.ndarray) -> bool:
        likelihood = total(node.logp for node in self.space.graph.observed.values())
        return bool(np.isneginf(self.space.program([likelihood])(z)[0]).all())

    def information_terms(self, example: np.ndarray) -> Terms:
        return information_terms(self.tested, self._roles, example)

    def likelihood(self) -> Likelihood:
        return likelihood_of(self.space, self.other)

    def priors(self) -> tuple[Density, Density]:
        space, declared = self.space, self.declared_null
        terms = [term for group in space.terms().values() for term in group]
        full, rest = (without_likelihood(space.graph, x) for x in (terms, self.tested.rest))
        if declared:
            return declared.density(space, likelihood=False), space.density(full)
        return pinned(space.density(rest), self.null), space.density(full)

    def with_data(self, updates: Mapping[str, Any], typed: bool = True) -> PyMCModel:
        tested = self.tested.on(self.space.on(self.space.graph.with_data(updates, typed)))
        declared = self.declared_null and self.declared_null.with_data(updates, typed)
        return PyMCModel(tested, self.parts, self.other, declared, self.log_offset)

    def with_tau_scaled(self, factor: float) -> PyMCModel | None:
        scaled = {name: factor * x for name, x in tau_data(self.space.graph, self.parts).items()}
        return self.with_data(scaled, typed=False) if scaled else None

    def stated_information(self, given: Any) -> Batched:
        """The user's numbers or expression, as a matrix at each point."""
        program, size = self.space.program([self.space.graph.cut(given)]), len(self.null)
        shape = np.shape(program.examples[0])
        if shape not in ((), (1,), (size,), (size, size)):
            raise Refused(
                f"information has shape {shape}, but {size} elements are tested. Pass a number, "
                f"{size} of them, or a {size} × {size} matrix."
            )
        check_settings(program.examples[0], None, len(shape) == 2)
        if len(shape) == 2:
            return lambda z: program(z)[0]
        return lambda z: program(z)[0].reshape(len(z), 1, -1) * np.eye(size)


def model_of(outcome: Outcome) -> PyMCModel:
    assert isinstance(outcome.problem.model, PyMCModel)
    return outcome.problem.model
