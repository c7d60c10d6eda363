"""The tested parameter's own prior, given its parents. Dividing by it gives the null model."""

from copy import copy
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .._errors import Refused
from .._method.hypothesis import Hypothesis
from .._method.problem import ROUNDING
from .._numerics.box import Box
from .._numerics.density import Density, Estimate, log_sum, spread_out, thinned
from .._numerics.normal import RELATIVE_ERROR
from .._numerics.polytope import Cell
from .._numerics.quadrature.masses import MAX_ERROR
from .coordinates import lkj_parts, sd_logps
from .distribution import UnitInformationRV
from .elliptical import Tails
from .graph import total
from .linear import Linear
from .node import Node, substituted
from .normalisers import ancestry, has_plain_sds, integrate, is_normalised
from .potentials import prior_potentials
from .prior_draws import draws_to_count, on_prior_draws
from .space import ParameterSpace
from .structure import descendants

# An interval over which the log of the distribution function changes by a smaller share than this
# is measured on a wider one, and scaled. The difference would have too few digits.
MIN_CHANGE = 1e-4
# Posterior draws from which an integral of the prior sets out.
STARTS = 200
# Whether a Potential reads θ is seen by moving θ about the null by these factors: far beyond the
# draws too, where a constraint may begin.
FACTORS = np.array([0, 1e-3, -1, 30, -30, 1e3, -1e3, 1e9, -1e9])
# A narrow interval is widened by this factor at a time, and gives up short of overflow.
WIDENING, MAX_WIDENING = 30, 1e200
# Two estimates of one prior probability are further apart, in errors, once in two million.
MAX_GAP = 5
# With a larger error in its log, a probability from draws is integrated instead.
DRAWS_ERROR = 0.004
# The prior draws nearest to the null that give a rough height, to a tenth.
NEIGHBOURS = 100
# A prior's scale is the distance between these quantiles, which even a Cauchy prior has.
QUARTILES = (0.25, 0.75)
UNKNOWN = Estimate(np.nan, np.inf)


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
        scale = pt.linalg.inv(information) if matrix else 1 / information
        scale = scale * pt.ones((*shape, 1) if matrix else shape)
        if tails.gaussian or len(shape) == node.op.ndim_supp:
            return null, tau.ravel()[0] ** 2 * scale, Tails() if tails.gaussian else tails
    return None


def _log_difference(upper: Any, lower: Any) -> Any:
    return upper + pt.log1mexp(pt.minimum(lower - upper, 0))


class TestedPrior:
    """The prior of θ as graphs, split from the rest of a model.

    `own` are the terms of log π(θ | parents), and `rest` those of all else in the joint density.
    Of those, `remainder` is the prior of the tested_vars' other elements, given θ.

    There are three routes. If θ is whole variables or independent elements, the model has its
    terms already. If the tested_vars are elliptical, so is θ. Otherwise only the height at the null
    is found, by integration. Unless M0 is `at_point`, that height serves only the verdict, and may
    be rough.
    """

    def __init__(
        self,
        space: ParameterSpace,
        z: np.ndarray,
        label: str,
        rng: np.random.Generator,
        at_point: bool = True,
    ) -> None:
        self.space, self.label, graph = space, label, space.graph
        self.at_point = at_point
        self._z, variables = thinned(z, STARTS), self._variables()
        self.nodes = [graph.free[name] for name in variables]
        bearing = descendants(graph, variables) - self._unmoved()
        self.potentials = prior_potentials(graph, bearing)
        self.likelihood_potentials = sorted(bearing & set(graph.potentials) - set(self.potentials))
        self.improper = any(node.flat for node in self.nodes)
        parents = graph.parents(*(node.dist for node in self.nodes))
        self._entangled = bool(parents & set(variables))
        self.parents = sorted((parents | set(space.involved)) & set(graph.free) - set(variables))
        # Variables that a Potential ties to θ in one prior.
        self.joined = [name for name in ancestry(graph, self.potentials) if name not in variables]
        self.height_error = 0.0
        self.closed_form = True
        self._masses: dict[bytes, Estimate] = {}
        self._wholes: dict[bytes, Estimate | None] = {}
        terms = space.terms()
        names = (*variables, *self.joined, *self.potentials)
        self.terms = [term for name in names for term in terms.pop(name)]
        others = [term for group in terms.values() for term in group]
        known = all(is_normalised(n) or (n.flat and not n.own_transform) for n in self.nodes)
        normalised = known and not self.potentials and space.linear is not None
        self.separate = (
            normalised
            and len(self.linear.used) == space.tested
            and all(node.independent or self._all_pivots(node) for node in self.nodes)
        )
        self.ellipse = self._joint_ellipse() if normalised and not self._entangled else None
        if self.separate:
            self.own, self.remainder = self._split()
        elif self.ellipse:
            offset, scale, tails = self.ellipse
            root = pt.linalg.cholesky(scale)
            distance = (pt.linalg.solve_triangular(root, offset, lower=True) ** 2).sum()
            self.own = [tails.logp(distance, space.tested), -pt.log(pt.diag(root))]
        elif own := self._of_lkj_sds():
            self.own = own
        else:
            self.closed_form = False
            flat = self.improper and known and not self.potentials
            found, varying = (None, []) if flat else self._without_closed_form(rng)
            # The NDC does not need the constant.
            self.improper, height = found is None, found or Estimate(0.0)
            self.own = [pt.constant(np.float64(height.value)), *varying]
            self.height_error = height.mcse
        if not self.separate:
            self.remainder = [*self.terms, -total(self.own)]
        self.rest = others + self.remainder

    @property
    def linear(self) -> Linear:
        assert self.space.linear
        return self.space.linear

    def _variables(self) -> list[str]:
        """Those whose priors make up θ's."""
        return self.space.tested_vars

    def on(self, space: ParameterSpace) -> "TestedPrior":
        other = copy(self)
        other.space = space
        other._masses, other._wholes = {}, {}
        return other

    def _unmoved(self) -> set[str]:
        """Potentials that read only other, independent elements of θ's variables."""
        space, graph = self.space, self.space.graph
        direct = space.linear and space.linear.direct
        if not (graph.potentials and direct and all(n.independent for n in self.nodes)):
            return set()
        below = descendants(graph, space.tested_vars) - set(space.tested_vars)
        if below & set(graph.free) or graph.parents(*(n.dist for n in self.nodes)) & set(
            graph.free
        ):
            return set()
        z, null = spread_out(self._z, len(FACTORS)), self.linear.null
        moved = z.copy()
        moved[:, : space.tested] = null + FACTORS[:, None] * (z[:, : space.tested] - null)
        program = space.program([term.sum() for term in graph.potentials.values()])
        pairs = zip(graph.potentials, program(z), program(moved))
        return {name for name, before, after in pairs if np.array_equal(before, after)}

    def log_heights(self) -> list[Any] | None:
        """Each element's own log density and whether it is flat, if θ is independent elements."""
        if not (self.separate and self.linear.direct and all(n.independent for n in self.nodes)):
            return None
        pairs, pivots = list(zip(self.nodes, self.linear.shapes.values())), self.linear.pivots
        logs = pt.concatenate([pt.broadcast_to(node.logp, shape).ravel() for node, shape in pairs])
        flat = np.concatenate([np.full(shape, node.flat).ravel() for node, shape in pairs])
        return [logs[pivots], pt.as_tensor(flat[pivots])]

    def _of_lkj_sds(self) -> list[Any] | None:
        """θ's own terms, if it is standard deviations of an LKJ variable. Those are independent."""
        space, node = self.space, self.nodes[0]
        if (
            not space.linear
            or len(self.nodes) > 1
            or node.kind != "correlations"
            or self.potentials
        ):
            return None
        used, parts = self.linear.used, lkj_parts(space.graph, node)
        if len(used) > space.tested or parts[used].any() or not has_plain_sds(node):
            return None
        slope = [] if space.log_slope is None else [-space.log_slope]
        return [sd_logps(space.graph, node)[used], space.truncations[node.name], *slope]

    def _all_pivots(self, node: Node) -> bool:
        count = len(self.linear.local(self.linear.pivots, node.name))
        return count == np.prod(self.linear.shapes[node.name])

    def _split(self) -> tuple[list[Any], list[Any]]:
        space, own, rest = self.space, [], []
        for node in self.nodes:
            if self._all_pivots(node):
                own.append(node.logp)
            else:
                shape = self.linear.shapes[node.name]
                pivots = self.linear.local(self.linear.pivots, node.name)
                logp = pt.broadcast_to(node.logp, shape).ravel()
                own.append(logp[pivots])
                rest.append(logp[np.delete(np.arange(np.prod(shape)), pivots)])
            own += [space.truncations[node.name]] if node.name in space.truncations else []
            rest += [space.log_jacobians[node.name]] if node.name in space.log_jacobians else []
        return own + ([] if space.log_slope is None else [-space.log_slope]), rest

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
            centred = self.space.coordinates[node.name].reshape(shape) - centre
            offset = offset + pt.dot(slopes, centred.ravel())
            if spread.ndim == len(shape):
                scale = scale + pt.dot(slopes * spread.ravel(), slopes.T)
            else:
                blocks = slopes.reshape((self.space.tested, -1, shape[-1])).dimshuffle(1, 0, 2)
                matrices = spread.reshape((-1, shape[-1], shape[-1]))
                scale = scale + (blocks @ matrices @ blocks.mT).sum(axis=0)
        return offset, scale, tails

    def _columns(self) -> list[int]:
        """The coordinates of φ that θ's prior is integrated over. Independent ones are spared."""
        space, linear, columns = self.space, self.linear, list[int]()
        for node in self.nodes:
            own, used = (
                np.arange(space.size)[space.spans[node.name]],
                linear.local(linear.used, node.name),
            )
            parts = np.zeros(np.prod(linear.shapes[node.name], dtype=int), int)
            if node.kind == "correlations" and not self.potentials:
                parts = lkj_parts(space.graph, node)
            elif node.independent and not self.potentials and not self._entangled:
                parts = np.arange(len(parts))
            columns += list(own[np.isin(parts[space.kept[node.name]], parts[used])])
        return columns + [i for name in self.joined for i in range(space.size)[space.spans[name]]]

    def _integral(
        self, cell: Cell | None, base: np.ndarray, rng: np.random.Generator
    ) -> Estimate | None:
        """The variables' prior integrated over θ in a cell, or with θ at the null."""
        space, columns = self.space, self._columns()
        density, starts, base = space.density(self.terms), self._z.copy(), base.copy()
        if cell is None:
            base[: space.tested] = space.null
        else:
            cell = cell if isinstance(cell, Box) else cell.fitted(starts[None])
            density, columns = cell.restrict(density), [*range(space.tested), *columns]
            starts = cell.unconstrain(cell.starts_from(starts[None], rng))
        others = np.delete(np.arange(space.size), np.array(columns, int))
        starts[:, others] = base[others]
        return integrate(density, starts, columns, rng)

    def _whole(self, base: np.ndarray, rng: np.random.Generator) -> Estimate | None:
        """`_integral` over all of θ. Of a normalised prior, only the spared elements are left."""
        space, columns, spared = self.space, self._columns(), []
        if self.potentials or not (space.linear and all(map(is_normalised, self.nodes))):
            return self._integral(space.support, base, rng)
        for node in self.nodes:
            apart = ~np.isin(np.arange(space.size)[space.spans[node.name]], columns)
            if apart.any():
                logp = pt.broadcast_to(node.logp, self.linear.shapes[node.name]).ravel()
                spared.append(logp[space.kept[node.name][apart]])
                spared += [space.log_jacobians[node.name][apart]] if node.transform else []
        return Estimate(float(space.density(spared).log(base[None])[0]))

    def _share(
        self, cell: Cell | None, base: np.ndarray, rng: np.random.Generator
    ) -> Estimate | None:
        if (key := base.tobytes()) not in self._wholes:
            self._wholes[key] = self._whole(base, rng)
        part = (whole := self._wholes[key]) and self._integral(cell, base, rng)
        return part.plus(whole, -1) if whole and part else None

    def _without_closed_form(self, rng: np.random.Generator) -> tuple[Estimate | None, list[Any]]:
        """Its log height at the null, and any terms by which that varies with φ.

        The first is None if the prior is improper, or cannot be integrated.
        """
        found = None if self.parents else self._share(None, self._z[0], rng)
        found = found or (None if self.at_point else self._rough_height())
        if self.parents and not found:
            raise Refused(
                f"The prior of {self.label} has no closed form, and depends on {self.parents}. "
                "Use normal priors, or give the tested quantity a prior of its own."
            )
        return found, []

    def _rough_height(self) -> Estimate | None:
        """θ's marginal density at the null, from the cube that holds the nearest prior draws."""
        if not self.prior_draws:
            return None
        theta = self._drawn_theta[np.isfinite(self._drawn_theta).all(axis=1)]
        widths = np.ptp(np.quantile(theta, QUARTILES, axis=0), axis=0) + 1e-300
        distances = np.abs((theta - self.space.null) / widths).max(axis=1)
        sides = 2 * np.partition(distances, NEIGHBOURS)[NEIGHBOURS] * widths + 1e-300
        return Estimate(float(np.log(NEIGHBOURS / len(theta)) - np.log(sides).sum()))

    @cached_property
    def prior_draws(self) -> dict[str, np.ndarray] | None:
        return draws_to_count(self.space.graph, self.space.involved, self.space.point)

    @cached_property
    def _drawn_theta(self) -> np.ndarray:
        space, drawn = self.space, self.prior_draws
        assert drawn
        return on_prior_draws(space.graph, [space.quantity], drawn, space.point)[0]

    def _log_cdfs(self, theta: np.ndarray) -> Any:
        """Of each element of θ, from the model's own distributions."""
        space, linear = self.space, self.linear
        pivots = substituted(space.pivots, {space.theta: pt.constant(theta)})
        flat = pt.set_subtensor(pt.zeros(linear.example.shape[1])[linear.pivots], pivots)
        values = [flat[linear.span(name)].reshape(shape) for name, shape in linear.shapes.items()]
        logs = [pt.broadcast_to(pm.logcdf(n.dist, x), x.shape) for n, x in zip(self.nodes, values)]
        return pt.concatenate([log.ravel() for log in logs])[linear.pivots]

    def _marginal_log_cdfs(self, theta: np.ndarray) -> Any | None:
        finite = np.where(np.isfinite(theta), theta, self.space.null)
        if self.ellipse:
            offset, scale, tails = self.ellipse
            logs = tails.logcdf((finite - self.space.theta + offset) / pt.sqrt(pt.diag(scale)))
        elif self.separate and not self._entangled and all(n.independent for n in self.nodes):
            square = self.linear.example[:, self.linear.pivots]
            if np.any(square != np.diag(np.abs(np.diag(square)))):
                return None
            try:
                logs = self._log_cdfs(finite)
            except NotImplementedError:
                return None
        else:
            return None
        return pt.switch(np.isfinite(theta), logs, np.where(theta > 0, 0.0, -np.inf))

    def _with_digits(self, box: Box) -> tuple[Box, float]:
        """A box whose probability can be had from its ends, and the log of how much wider it is."""
        factors, half = np.ones(box.size), (box.upper - box.lower) / 2
        wide, finite = box, np.isfinite(half)
        while finite.any() and (ends := self._log_cdfs_at_ends(wide))[0] is not None:
            upper, lower = (x[0] for x in self.space.program(ends)(self._z[:1]))
            with np.errstate(invalid="ignore"):
                narrow = finite & (upper - lower < MIN_CHANGE * -lower) & (factors < MAX_WIDENING)
            if not narrow.any():
                break
            factors[narrow] *= WIDENING
            more = np.where(finite, (factors - 1) * np.nan_to_num(half, posinf=0), 0)
            wide = Box(box.lower - more, box.upper + more)
        return wide, float(np.log(factors).sum())

    def _log_cdfs_at_ends(self, box: Box) -> list[Any]:
        return [self._marginal_log_cdfs(edge) for edge in (box.upper, box.lower)]

    def _log_box_mass(self, box: Box) -> Any | None:
        """In closed form, for elements that are independent."""
        wide, log_factor = self._with_digits(box)
        upper, lower = self._log_cdfs_at_ends(wide)
        return None if upper is None else _log_difference(upper, lower).sum() - log_factor

    def _varies(self, log_mass: Any) -> bool:
        return not np.ptp(self.space.program([log_mass])(self._z)[0]) < ROUNDING

    def log_mass(self, hypothesis: Hypothesis, rng: np.random.Generator) -> tuple[Density, float]:
        """The log prior probability of a hypothesis given θ's parents, and its error.

        That of a `marginal` one is taken over the parents too, where they can be drawn.
        """
        outside, mass = hypothesis.outside, Estimate(0.0)
        apart = hypothesis.forms is None and self._uncorrelated()
        logs = [self._log_box_mass(box) if apart else None for box in hypothesis.boxes]
        log = None if any(log is None for log in logs) else reduce(pt.logaddexp, logs)
        if log is None or (hypothesis.marginal and self._varies(log) and self.prior_draws):
            # The Bayes factor and the calibration must have one value, so that it cancels.
            key = np.array([(box.lower, box.upper) for box in hypothesis.boxes]).tobytes()
            if key not in self._masses:
                self._masses[key] = self._constant_mass(replace(hypothesis, outside=False), rng)
            mass = self._masses[key]
            log = pt.constant(np.float64(mass.value))
        error = mass.mcse / np.expm1(-mass.value) if outside and mass.mcse else mass.mcse
        return self.space.density([pt.log1mexp(log) if outside else log]), float(error)

    def _uncorrelated(self) -> bool:
        if not self.ellipse or self.space.tested == 1:
            return True
        scale = self.space.program([self.ellipse[1]]).examples[0]
        spread = np.sqrt(np.diag(scale))
        diagonal = np.allclose(scale / np.outer(spread, spread), np.eye(len(scale)), atol=1e-9)
        return diagonal and self.ellipse[2].gaussian

    def _counted(self, hypothesis: Hypothesis) -> Estimate:
        """The log share of the prior's draws that a hypothesis holds of."""
        if not self.prior_draws:
            return UNKNOWN
        theta = self._drawn_theta[~np.isnan(self._drawn_theta).any(axis=1)]
        count = sum(
            cell.holds(theta).sum() for cell in hypothesis.cells(Box.everything(theta.shape[1]))
        )
        if not 0 < count < len(theta):
            return UNKNOWN
        return Estimate(
            float(np.log(count / len(theta))), float(np.sqrt(1 / count - 1 / len(theta)))
        )

    def _given_parents(
        self, hypothesis: Hypothesis, base: np.ndarray, rng: np.random.Generator
    ) -> Estimate:
        size = self.space.tested
        if self.ellipse and self.ellipse[2].gaussian:
            [offset], [scale] = self.space.program(self.ellipse[:2])(base[None])
            normal = base[:size] - offset, np.linalg.inv(scale), Box.everything(size)
            return Estimate(hypothesis.normal_log_mass(*normal), RELATIVE_ERROR / 3)
        shares = [self._share(cell, base, rng) for cell in hypothesis.cells(self.space.support)]
        return log_sum(list(filter(None, shares))) if all(shares) else UNKNOWN

    def _constant_mass(self, hypothesis: Hypothesis, rng: np.random.Generator) -> Estimate:
        """The better of a count and an integral. A count is tried first if it is the quicker."""
        countable, gaussian = (
            hypothesis.marginal or not self.parents,
            self.ellipse and self.ellipse[2].gaussian,
        )
        counted = self._counted(hypothesis) if countable and not gaussian else UNKNOWN
        if counted.mcse < DRAWS_ERROR:
            return counted
        mass = self._given_parents(hypothesis, self._z[0], rng)
        if self.parents:
            at_one_theta = np.where(
                np.arange(self.space.size) < self.space.tested, self._z[0], self._z
            )
            heights = self.space.density(self.own if self.closed_form else self.terms).log(
                at_one_theta
            )
            low, high = (
                self._given_parents(hypothesis, self._z[i], rng)
                for i in (heights.argmin(), heights.argmax())
            )
            if not abs((gap := low.plus(high, -1)).value) <= MAX_GAP * gap.mcse:
                mass, counted = UNKNOWN, self._counted(hypothesis) if countable else UNKNOWN
        if not (best := min(mass, counted, key=lambda x: x.mcse)).mcse < 2 * MAX_ERROR:
            why = (
                f"has no closed form, and depends on {self.parents}"
                if self.parents
                else "cannot be found"
            )
            raise Refused(
                f"The prior probability of that range of {self.label} {why}. Test one element at a "
                "time, or a point null."
            )
        return best
