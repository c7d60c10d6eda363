"""The tested parameter's own prior, given its parents. Dividing by it gives the null model."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt

from .._errors import Refused
from .._numerics.box import Box
from .._numerics.density import Estimate, spread_out, thinned
from .._numerics.polytope import Cell
from .coordinates import lkj_parts, sd_logps
from .distribution import UnitInformationRV, inverse_of
from .elliptical import Ellipse, Tails
from .graph import total
from .linear import Linear
from .mixing import Piece, is_partly_tested, log_densities, pieces
from .node import Node
from .normalisers import ancestry, has_plain_sds, integrate, is_normalised
from .potentials import prior_potentials
from .prior_draws import draws_to_count, on_prior_draws
from .space import ParameterSpace
from .structure import descendants

# Posterior draws from which an integral of the prior sets out.
STARTS = 200
# Whether a Potential reads θ is seen by moving θ about the null by these factors: far beyond the
# draws too, where a constraint may begin.
FACTORS = np.array([0, 1e-3, -1, 30, -30, 1e3, -1e3, 1e9, -1e9])
# The prior draws nearest to the null that give a rough height, to a tenth.
NEIGHBOURS = 100
# A prior's scale is the distance between these quantiles, which even a Cauchy prior has.
QUARTILES = (0.25, 0.75)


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
        scale = inverse_of(information) if matrix else 1 / information
        scale = scale * pt.ones((*shape, 1) if matrix else shape)
        if tails.gaussian or len(shape) == node.op.ndim_supp:
            return null, tau.ravel()[0] ** 2 * scale, Tails() if tails.gaussian else tails
    return None


class TestedPrior:
    """The prior of θ as graphs, split from the rest of a model.

    `own` are the terms of log π(θ | parents), and `rest` those of all else in the joint density.
    Of those, `remainder` is the prior of the tested_vars' other elements, given θ.

    There are three routes. If θ is whole variables or independent elements, the model has its
    terms already. If the tested_vars are elliptical, so is θ. Otherwise only the height at the null
    is found, by integration. Unless M0 is `at_point`, that height serves only the verdict, and may
    be rough. Where θ has `pieces` of vectors with a mixing variable, its prior is that of `mixing`.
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
        self.z, variables = thinned(z, STARTS), self._variables()
        self.nodes = [graph.free[name] for name in variables]
        bearing = descendants(graph, variables) - self._unmoved()
        self.potentials = prior_potentials(graph, bearing)
        self.likelihood_potentials = sorted(bearing & set(graph.potentials) - set(self.potentials))
        self.improper = any(node.flat for node in self.nodes)
        parents = graph.parents(*(node.dist for node in self.nodes))
        self.entangled = bool(parents & set(variables))
        self.parents = sorted((parents | set(space.involved)) & set(graph.free) - set(variables))
        # Variables that a Potential ties to θ in one prior.
        self.joined = [name for name in ancestry(graph, self.potentials) if name not in variables]
        self.height_error = 0.0
        self.closed_form = True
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
        self.ellipse = self._joint_ellipse() if normalised and not self.entangled else None
        self.pieces: list[Piece] = []
        self.unmixed: list[Any] = []
        if self.separate:
            self.own, self.remainder = self._split(self.nodes)
        elif mixed := [n for n in self.nodes if space.linear and is_partly_tested(self.linear, n)]:
            self.pieces = [piece for node in mixed for piece in pieces(space, node)]
            self.unmixed = self._beside_pieces(mixed, normalised)
            self.own = [*log_densities(self.pieces), *self.unmixed]
            self.ellipse = self.ellipse and self.pieces[0].given
        elif self.ellipse:
            self.own = self.ellipse.terms(space.tested)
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

    def on(self, space: ParameterSpace) -> TestedPrior:
        other = copy(self)
        other.space = space
        other._wholes = {}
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
        z, null = spread_out(self.z, len(FACTORS)), self.linear.null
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
        if not space.linear or self.nodes[1:] or node.kind != "correlations" or self.potentials:
            return None
        used, parts = self.linear.used, lkj_parts(space.graph, node)
        if len(used) > space.tested or parts[used].any() or not has_plain_sds(node):
            return None
        slope = [] if space.log_slope is None else [-space.log_slope]
        return [sd_logps(space.graph, node)[used], space.truncations[node.name], *slope]

    def _all_pivots(self, node: Node) -> bool:
        count = len(self.linear.local(self.linear.pivots, node.name))
        return count == np.prod(self.linear.shapes[node.name])

    def _beside_pieces(self, mixed: list[Node], normalised: bool) -> list[Any]:
        """The own terms of the rest of θ, which must be apart from them."""
        others = [node for node in self.nodes if node.name not in {n.name for n in mixed}]
        apart = not others and sum(len(p.elements) for p in self.pieces) == self.space.tested
        plain = self.linear.direct and all(n.independent or self._all_pivots(n) for n in others)
        if not (normalised and (apart or plain)) or self.entangled:
            raise Refused(
                f"This ties part of {mixed[0].name!r} to other priors, and its mixing variable is "
                "summed out, so it cannot keep its own prior. Write that as a variable g, with "
                'family="normal" and information / g. For the Cauchy, g is InverseGamma(0.5, 0.5).'
            )
        return self._split(others)[0] if others else []

    def _split(self, nodes: list[Node]) -> tuple[list[Any], list[Any]]:
        space, own, rest = self.space, [], []
        for node in nodes:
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

    def _joint_ellipse(self) -> Ellipse | None:
        """θ's marginal prior, if it is one."""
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
        return Ellipse(offset, scale, tails)

    def _columns(self) -> list[int]:
        """The coordinates of φ that θ's prior is integrated over. Independent ones are spared."""
        space, linear, columns = self.space, self.linear, list[int]()
        for node in self.nodes:
            own = np.arange(space.size)[space.spans[node.name]]
            used = linear.local(linear.used, node.name)
            parts = np.zeros(np.prod(linear.shapes[node.name], dtype=int), int)
            if node.kind == "correlations" and not self.potentials:
                parts = lkj_parts(space.graph, node)
            elif node.independent and not self.potentials and not self.entangled:
                parts = np.arange(len(parts))
            columns += list(own[np.isin(parts[space.kept[node.name]], parts[used])])
        return columns + [i for name in self.joined for i in range(space.size)[space.spans[name]]]

    def _integral(
        self, cell: Cell | None, base: np.ndarray, rng: np.random.Generator
    ) -> Estimate | None:
        """The variables' prior integrated over θ in a cell, or with θ at the null."""
        space, columns = self.space, self._columns()
        density, starts, base = space.density(self.terms), self.z.copy(), base.copy()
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

    def share(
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
        found = None if self.parents else self.share(None, self.z[0], rng)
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
        theta = self.drawn_theta[np.isfinite(self.drawn_theta).all(axis=1)]
        widths = np.ptp(np.quantile(theta, QUARTILES, axis=0), axis=0) + 1e-300
        distances = np.abs((theta - self.space.null) / widths).max(axis=1)
        sides = 2 * np.partition(distances, NEIGHBOURS)[NEIGHBOURS] * widths + 1e-300
        return Estimate(float(np.log(NEIGHBOURS / len(theta)) - np.log(sides).sum()))

    @cached_property
    def prior_draws(self) -> dict[str, np.ndarray] | None:
        return draws_to_count(self.space.graph, self.space.involved, self.space.point)

    @cached_property
    def drawn_theta(self) -> np.ndarray:
        space, drawn = self.space, self.prior_draws
        assert drawn
        return on_prior_draws(space.graph, [space.quantity], drawn, space.point)[0]
