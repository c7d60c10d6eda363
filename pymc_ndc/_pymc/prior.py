"""The tested parameter's own prior, given its parents. Dividing by it gives the null model."""

from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .._errors import Refused
from .._numerics.box import Box
from .._numerics.density import Density, Estimate, Unreliable, spread_out
from .chart import Chart
from .distribution import UnitInformationRV
from .elliptical import Tails
from .graph import total
from .linear import substituted
from .node import Node
from .normalisers import along, integrate, is_normalised
from .structure import prior_potentials


def _elliptical(node: Node, shape: tuple[int, ...]) -> tuple[Any, Any, Tails] | None:
    """The centre and the scale (variances, or matrices) of a variable's coordinates."""
    parameters, whole = node.parameters, len(shape) <= 1
    if node.own_transform:
        return None
    if node.family == "Normal":
        return parameters[0], parameters[1] ** 2 * pt.ones(shape), Tails()
    if node.family == "ZeroSumNormal" and node.kind == "zero sum":
        return 0.0, parameters[0] ** 2 * pt.ones(shape), Tails()
    if node.family == "MvNormal":
        return parameters[0], parameters[1] * pt.ones((*shape, 1)), Tails()
    if node.family == "MvStudentT" and whole:
        return parameters[1], parameters[2], Tails(parameters[0])
    if isinstance(node.op, UnitInformationRV):
        null, information, tau, *rest = parameters
        matrix, tails = node.op.form == "matrix", Tails(*rest)
        scale = (
            pt.linalg.inv(information) * pt.ones((*shape, 1))
            if matrix
            else pt.ones(shape) / information
        )
        if tails.gaussian or len(shape) == node.op.ndim_supp:
            return null, tau.ravel()[0] ** 2 * scale, Tails() if tails.gaussian else tails
    return None


def _log_difference(upper: Any, lower: Any) -> Any:
    return upper + pt.log1mexp(pt.minimum(lower - upper, 0))


class TestedPrior:
    """`own` are the terms of log π(θ | parents), and `rest` those of all else in the joint density.
    Of those, `remainder` is the prior of the carriers' other elements, given θ.

    There are three routes. If θ is whole variables or independent elements, the model has its
    terms already. If the carriers are elliptical, so is θ. Otherwise only the height at the null
    is found, by integration.
    """

    def __init__(self, chart: Chart, z: np.ndarray, label: str, rng: np.random.Generator) -> None:
        assert chart.linear
        self.chart, self.linear, self.label = chart, chart.linear, label
        self._z = spread_out(z, 200)
        graph, linear = chart.graph, chart.linear
        self.nodes = [graph.free[name] for name in chart.carriers]
        self.potentials = prior_potentials(graph, chart.carriers, chart.point)
        self.improper = any(node.flat for node in self.nodes)
        parents = graph.parents(*(node.dist for node in self.nodes))
        self._entangled = bool(parents & set(chart.carriers))
        self.parents = sorted(
            (parents | graph.parents(linear.theta)) & set(graph.free) - set(chart.carriers)
        )
        self.height_error = 0.0
        self.closed_form = True
        terms = chart.terms()
        self._terms = [t for name in (*chart.carriers, *self.potentials) for t in terms.pop(name)]
        others = [term for group in terms.values() for term in group]
        normalised = all(map(is_normalised, self.nodes)) and not self.potentials
        self._separate = (
            normalised
            and len(linear.used) == chart.tested
            and all(node.independent or self._all_pivots(node) for node in self.nodes)
        )
        self._ellipse = self._joint_ellipse() if normalised and not self._entangled else None
        if self._separate:
            self.own, self.remainder = self._split()
        elif self._ellipse:
            offset, scale, tails = self._ellipse
            root = pt.linalg.cholesky(scale)
            distance = (pt.linalg.solve_triangular(root, offset, lower=True) ** 2).sum()
            self.own = [tails.logp(distance, chart.tested), -pt.log(pt.diag(root))]
        else:
            self.closed_form = False
            height = self._flat_height(rng) if self.improper else self._height(rng)
            self.own, self.height_error = [pt.constant(np.float64(height.value))], height.mcse
        if not self._separate:
            self.remainder = [*self._terms, -total(self.own)]
        self.rest = others + self.remainder

    def on(self, chart: Chart) -> "TestedPrior":
        other = copy(self)
        other.chart = chart
        return other

    def _all_pivots(self, node: Node) -> bool:
        count = len(self.linear.local(self.linear.pivots, node.name))
        return count == np.prod(self.linear.shapes[node.name])

    def _split(self) -> tuple[list[Any], list[Any]]:
        chart, own, rest = self.chart, [], []
        for node in self.nodes:
            if self._all_pivots(node):
                own.append(node.logp)
            else:
                shape = self.linear.shapes[node.name]
                pivots = self.linear.local(self.linear.pivots, node.name)
                logp = pt.broadcast_to(node.logp, shape).ravel()
                own.append(logp[pivots])
                rest.append(logp[np.delete(np.arange(np.prod(shape)), pivots)])
            own += [chart.walls[node.name]] if node.name in chart.walls else []
            rest += [chart.log_jacobians[node.name]] if node.name in chart.log_jacobians else []
        return own + ([] if chart.log_slope is None else [-chart.log_slope]), rest

    def _joint_ellipse(self) -> tuple[Any, Any, Tails] | None:
        """θ less its centre, its scale matrix and its tails."""
        linear, offset, scale, tails = self.linear, 0, 0, Tails()
        for node in self.nodes:
            shape = linear.shapes[node.name]
            if not (found := _elliptical(node, shape)):
                return None
            centre, spread, tails = found
            if len(self.nodes) > 1 and not tails.gaussian:
                return None
            slopes = pt.as_tensor(linear.matrix)[:, linear.span(node.name)]
            centred = self.chart.coordinates[node.name].reshape(shape) - centre
            offset = offset + pt.dot(slopes, centred.ravel())
            if spread.ndim == len(shape):
                scale = scale + pt.dot(slopes * spread.ravel(), slopes.T)
            else:
                blocks = slopes.reshape((self.chart.tested, -1, shape[-1])).dimshuffle(1, 0, 2)
                matrices = spread.reshape((-1, shape[-1], shape[-1]))
                scale = scale + (blocks @ matrices @ blocks.mT).sum(axis=0)
        return offset, scale, tails

    def _integral(self, box: Box | None, base: np.ndarray, rng: np.random.Generator) -> Estimate:
        """The carriers' prior integrated over θ in a box, or with θ at the null."""
        chart, linear, columns = self.chart, self.linear, []
        for node in self.nodes:
            own = np.arange(chart.size)[chart.spans[node.name]]
            kept = chart.kept[node.name]
            spare = node.independent and not self.potentials and not self._entangled
            columns += list(
                own[np.isin(kept, linear.local(linear.used, node.name))] if spare else own
            )
        density, starts, base = chart.density(self._terms), self._z, base.copy()
        if box is None:
            base[: chart.tested] = linear.null
        else:
            density, columns = box.restrict(density), [*range(chart.tested), *columns]
            starts = box.unconstrain(box.starts_from(starts[None], rng))
        return integrate(
            partial(along, density.log, base, columns), starts[:, columns], self.label, rng
        )

    def _height(self, rng: np.random.Generator) -> Estimate:
        if self.parents:
            raise Refused(
                f"The prior of {self.label} has no closed form, and depends on {self.parents}. "
                "Use normal priors, or give the tested quantity a prior of its own."
            )
        whole = self._integral(self.chart.support, self._z[0], rng)
        return self._integral(None, self._z[0], rng).plus(whole, -1)

    def _flat_height(self, rng: np.random.Generator) -> Estimate:
        """A Potential may make a flat prior proper."""
        if self.potentials:
            with suppress(ValueError, Unreliable, np.linalg.LinAlgError), np.errstate(all="ignore"):
                height = self._height(rng)
                self.improper = False
                return height
        return Estimate(0.0)

    def _log_cdfs(self, theta: np.ndarray) -> Any:
        """Of each element of θ, from the model's own distributions."""
        chart, linear = self.chart, self.linear
        pivots = substituted(chart.pivots, {chart.theta: pt.constant(theta)})
        flat = pt.set_subtensor(pt.zeros(linear.example.shape[1])[linear.pivots], pivots)
        logs = [
            pt.broadcast_to(
                pm.logcdf(node.dist, flat[linear.span(node.name)].reshape(shape)), shape
            )
            for node, shape in zip(self.nodes, linear.shapes.values())
        ]
        return pt.concatenate([log.ravel() for log in logs])[linear.pivots]

    def _marginal_log_cdfs(self, theta: np.ndarray) -> Any | None:
        finite, slopes = np.where(np.isfinite(theta), theta, self.linear.null), self.linear.example
        if self._ellipse:
            offset, scale, tails = self._ellipse
            logs = tails.logcdf((finite - self.chart.theta + offset) / pt.sqrt(pt.diag(scale)))
        elif self._separate and not self._entangled and all(n.independent for n in self.nodes):
            square = slopes[:, self.linear.pivots]
            if np.any(square != np.diag(np.abs(np.diag(square)))):
                return None
            try:
                logs = self._log_cdfs(finite)
            except NotImplementedError:
                return None
        else:
            return None
        return pt.switch(np.isfinite(theta), logs, np.where(theta > 0, 0.0, -np.inf))

    def tail_probability(self, z: np.ndarray) -> float:
        """The least prior probability, over θ's elements, of being beyond the null."""
        if self.improper or (logs := self._marginal_log_cdfs(self.linear.null)) is None:
            return 0.5
        below = np.exp(self.chart.program([logs])(z)[0]).mean(axis=0)
        support, null = self.chart.support, self.linear.null
        interior = (support.lower < null) & (null < support.upper)
        return float(np.minimum(below, 1 - below)[interior].min(initial=0.5))

    def log_mass(self, box: Box, outside: bool, rng: np.random.Generator) -> tuple[Density, float]:
        """The log prior probability of a box, or its outside, given θ's parents; and its error."""
        upper, lower = (self._marginal_log_cdfs(edge) for edge in (box.upper, box.lower))
        mass = Estimate(0.0)
        if upper is not None and self._uncorrelated():
            log = _log_difference(upper, lower).sum()
        else:
            mass = self._constant_mass(box, rng)
            log = pt.constant(np.float64(mass.value))
        error = mass.mcse / np.expm1(-mass.value) if outside and mass.mcse else mass.mcse
        return self.chart.density([pt.log1mexp(log) if outside else log]), float(error)

    def _uncorrelated(self) -> bool:
        if not self._ellipse or self.chart.tested == 1:
            return True
        scale = self.chart.program([self._ellipse[1]]).examples[0]
        spread = np.sqrt(np.diag(scale))
        diagonal = np.allclose(scale / np.outer(spread, spread), np.eye(len(scale)), atol=1e-9)
        return diagonal and self._ellipse[2].gaussian

    def _constant_mass(self, box: Box, rng: np.random.Generator) -> Estimate:
        def at(base: np.ndarray) -> Estimate:
            whole = self._integral(self.chart.support, base, rng)
            return self._integral(box.within(self.chart.support), base, rng).plus(whole, -1)

        mass = at(self._z[0])
        if self.parents:
            heights = self.chart.density(self.own).log(
                np.where(np.arange(self.chart.size) < self.chart.tested, self._z[0], self._z)
            )
            gap = at(self._z[heights.argmin()]).plus(at(self._z[heights.argmax()]), -1)
            if abs(gap.value) > 5 * gap.mcse:
                raise Refused(
                    f"The prior probability of that range of {self.label} has no closed form, and "
                    f"depends on {self.parents}. Test one element at a time, or a point null."
                )
        return mass
