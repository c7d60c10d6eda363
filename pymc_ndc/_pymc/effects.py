"""The effects that a tested spread scales, as its unit information needs them.

At a spread of zero the data say nothing of them, nor of a length scale or the like. So the
information is found given those, and averaged over their priors.
"""

from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from .._errors import PASS_INFORMATION, NoCalibration
from .._numerics.density import prefixed, rows
from .._numerics.information.averaged import FRAME, frames
from .coordinates import TINY_SPREAD, lkj_parts
from .graph import total
from .interpreter import library_name
from .node import Node, substituted
from .prior import TestedPrior
from .prior_draws import draws_of_prior
from .structure import LOCATION, is_standard

# A spread this share of a typical one is small enough for any link to be straight.
SMALL = 1e-5
# The power of θ that effects are in proportion to is measured to far better than this.
POWER_TOLERANCE = 0.01
# A slope this far below its size at a typical spread is what TINY_SPREAD leaves of zero.
NEGLIGIBLE = 1e-12
# A covariance that falls below this share as its amplitude goes from 1 to 0 is left with jitter.
JITTER = 1e-3
# Draws of the prior of what is not standard normal, within a limit on their elements. Their own
# error in the NDC is about 0.002.
POOL, POOL_ELEMENTS = 2**15, 2**22
VARIANCE = (
    "a variance is tested at zero, where its prior gives the spread, its root, no height. Put the "
    "prior on the spread."
)


class Effects:
    """What the elements of θ that are at a lower bound of zero, the `spreads`, multiply.

    Points are (θ, φ, w). Where the model has summed normal effects into an observed variable's
    variance, w brings them back: the `shifts` of its mean, for a unit of each spread.
    `idle` marks the coordinates of φ that the likelihood does not read at the null.
    """

    def __init__(self, prior: TestedPrior) -> None:
        self.prior, self.space, self.graph = prior, prior.space, prior.space.graph
        space, self.shifts = self.space, pt.dvector()
        self.spreads = np.flatnonzero((space.null == 0) & (space.support.lower == 0))
        self.idle = np.zeros(space.size - space.tested, bool)
        self.obstacle: str | None = None
        self.summed: list[tuple[Node, Any]] = []
        self._roots: dict[Any, Any] = {}
        self.extra, self.found = 0, False
        if not (len(self.spreads) and space.linear):
            return
        self._typical = np.maximum(space.example[self.spreads], TINY_SPREAD / NEGLIGIBLE**2)
        self._uncorrelated = self._correlations()
        self._roots = self._without_jitter()
        self._find_summed()
        self._find_idle()
        self.found = bool(self.summed or any(map(self.are_effects, self.graph.free)))
        self.idle &= self.found
        self._roots = self._roots if self.found else {}
        if self.found and not self.obstacle:
            self.obstacle = self._obstacle()

    def _at(self, share: float) -> np.ndarray:
        """One point, with the spreads at a share of their typical values."""
        # A point that was not drawn may have zeros, which would hide what they multiply.
        z = np.where(self.space.example, self.space.example, SMALL)
        z[: self.space.tested], z[self._uncorrelated] = self.space.null, 0
        z[self.spreads] = share * self._typical
        return z[None]

    def _correlations(self) -> np.ndarray:
        """The coordinates of correlations with a tested spread's effects.

        The mean information does not depend on them. At zero, those effects have their own z.
        """
        space, linear, found = self.space, self.prior.linear, []
        for node in (node for node in self.prior.nodes if node.kind == "correlations"):
            count = int(np.sum(lkj_parts(self.graph, node) == 0))
            used = np.flatnonzero(linear.example[self.spreads].any(axis=0))
            pairs = np.isin(np.tril_indices(count, -1), linear.local(used, node.name)).any(axis=0)
            kept = np.isin(space.kept[node.name], count + np.flatnonzero(pairs))
            found += list(space.spans[node.name].start + np.flatnonzero(kept))
        return np.array(found, int)

    def _find_summed(self) -> None:
        """Observed variables whose variance grows from the null as the spreads' squares do."""
        tested = set(self.space.tested_vars)
        for node in self.graph.observed.values():
            if node.family not in ("Normal", "MvNormal"):
                continue
            location, scale = node.parameters
            if not self.graph.parents(scale) & tested:
                continue
            variance = scale**2 * pt.ones(node.data.shape) if node.family == "Normal" else scale
            points = np.vstack([self._at(share) for share in (0, 1, 2)])
            (base, once, twice), means = self.space.program([variance, location])(points)
            if not np.abs(once - base).max() > 0:
                continue
            power = np.log2(np.abs(twice - base).max() / np.abs(once - base).max())
            # To a power of 1 it is no variance unless it is straight, as a sum of variances is.
            if np.allclose(twice - base, 2 * (once - base), 1e-6, 0):
                self.obstacle = VARIANCE
            elif abs(power - 2) < 1e-6 and np.array_equal(means[0], means[1]):
                self.summed.append((node, variance))
                self.extra += len(self.spreads) * self.graph.observations()[node.name].size

    def _without_jitter(self) -> dict[Any, Any]:
        """Cholesky factors of one amplitude's square times a kernel, without their jitter.

        With it, effects would not be in proportion to an amplitude that is near zero.
        """
        node, space = self.prior.nodes[0], self.space
        if space.tested > 1 or np.size(space.point[node.name]) > 1:
            return {}
        free = [x.unconstrained.backward for x in self.graph.free.values() if x.non_centred]
        found = {}
        for root in ancestors([*self.graph.terms().values(), *free]):
            op = root.owner and getattr(root.owner.op, "core_op", root.owner.op)
            if op and library_name(op) == "Cholesky" and node.name in self.graph.parents(root):
                ends = [
                    substituted(root, {node.value: pt.full_like(node.value, x)}) for x in (0, 1)
                ]
                zero, one = space.program([(x**2).sum() for x in ends]).examples
                if zero < JITTER * one:
                    found[root] = node.value.sum() * ends[1]
        return found

    def linearised(self, term: Any) -> Any:
        """A term of the log density, with effects that are in proportion to their spreads."""
        return substituted(term, self._roots) if self._roots else term

    @property
    def givens(self) -> dict[Any, Any]:
        """The same, for the values of variables that were centred."""
        nodes = [node for node in self.graph.free.values() if node.non_centred and self._roots]
        nodes = [node for node in nodes if node.name not in self.space.tested_vars]
        return {node.value: self.linearised(node.unconstrained.backward) for node in nodes}

    def logp(self, node: Node) -> Any:
        """An observed variable's term, with any effects that were summed into its variance."""
        start, count = 0, len(self.spreads)
        for other, _ in self.summed:
            shape = self.graph.observations()[other.name].shape
            own = self.shifts[start : (start := start + count * int(np.prod(shape)))]
            if other is node:
                shift = pt.dot(self.space.z[self.spreads], own.reshape((count, -1))).reshape(shape)
                return substituted(
                    node.logp, self._without_spreads | {node.value: node.value - shift}
                )
        return self.linearised(node.logp)

    @cached_property
    def _without_spreads(self) -> dict[Any, Any]:
        """The tested variables, with the spreads at zero."""
        space, keep = self.space, np.ones(self.space.size)
        keep[self.spreads] = 0
        values = [node.value for node in self.prior.nodes]
        return {
            x: substituted(self._in_z(space.givens[x]), {space.z: keep * space.z}) for x in values
        }

    def _in_z(self, graph: Any) -> Any:
        """A graph of the variables' values as one of z."""
        while used := self.space.givens.keys() & set(ancestors([graph])):
            graph = substituted(graph, {x: self.space.givens[x] for x in used})
        return graph

    def _slopes(self, terms: list[Any], *shares: float) -> np.ndarray:
        """The size of the terms' gradient in φ, at some shares of the typical spreads."""
        program = self.space.program([total(map(self.linearised, terms))], givens=self.givens)
        gradient = program.with_gradient(np.vstack([self._at(share) for share in shares]))[1]
        return np.abs(gradient[:, self.space.tested :])

    def _mask(self, name: str) -> slice:
        span = self.space.spans[name]
        return slice(span.start - self.space.tested, span.stop - self.space.tested)

    def _find_idle(self) -> None:
        graph = self.graph
        data = [*(node.logp for node in graph.observed.values()), *graph.potentials.values()]
        at_null, typical, *small = self._slopes(data, 0, 1, SMALL, 2 * SMALL)
        # A variance has an infinite slope at zero, which leaves those of others undefined.
        self.idle = ~(at_null > NEGLIGIBLE * typical)
        self._scaled = self.idle & (typical > 0)
        self._small = [x[self._scaled].sum() for x in small]
        # A model lists each variable after its parents, which are idle only if it is.
        for name, node in reversed(graph.free.items()):
            if name in self.space.tested_vars:
                # The prior ties the rest of a variable to θ, and the null does not change that.
                self.idle[self._mask(name)] = False
            elif not self.idle[self._mask(name)].all() and not node.non_centred:
                for parent in graph.parents(node.dist) & set(graph.free):
                    self.idle[self._mask(parent)] = False

    def are_effects(self, name: str) -> bool:
        """A mixture's weight leaves parameters idle too, but no vector of effects."""
        node, scaled = self.graph.free[name], (self.idle & self._scaled)[self._mask(name)]
        return node.family in LOCATION and node.kind != "elementwise" and scaled.sum() > 1

    @np.errstate(all="ignore")
    def _obstacle(self) -> str | None:
        points = np.vstack([self._at(0), self._at(NEGLIGIBLE)])
        at_zero, beside = self.space.density(self.prior.terms).log(points)
        if not abs(at_zero - beside) < POWER_TOLERANCE:
            return "the prior's height at the null is zero or infinite."
        power = np.log2(self._small[1] / self._small[0])
        if self.summed or abs(power - 1) < POWER_TOLERANCE:
            undrawn = [name for name in self._drawn if not self.graph.free[name].easy_to_draw]
            why = "cannot be drawn, so the information cannot be averaged over it."
            return f"the prior of {undrawn[0]!r} {why} {PASS_INFORMATION}" if undrawn else None
        if abs(power - 0.5) < POWER_TOLERANCE:
            return VARIANCE
        return f"the effects are not in proportion to the tested spread. {PASS_INFORMATION}"

    def _is_standard_normal(self, name: str) -> bool:
        node = self.graph.free[name]
        if node.non_centred:
            return "Normal" in node.family
        normal = node.family in ("Normal", "ZeroSumNormal") and not node.own_transform
        if not (normal and is_standard(self.graph, name, self.space.point)):
            return False
        return bool(self.graph.evaluate([node.scale], self.space.point)[0].min() == 1)

    @cached_property
    def _drawn(self) -> list[str]:
        """The idle variables that are drawn from their priors. The others are given frames."""
        idle = [name for name in self.graph.free if self.idle[self._mask(name)].any()]
        return [name for name in idle if not self._is_standard_normal(name)]

    @cached_property
    def _pool(self) -> tuple[np.ndarray, np.ndarray]:
        """Which coordinates of φ are drawn, and many draws of them."""
        graph, space, mask = self.graph, self.space, np.zeros(len(self.idle), bool)
        if not self._drawn:
            return mask, np.empty((1, 0))
        names = sorted(self._drawn, key=lambda name: space.spans[name].start)
        for name in names:
            mask[self._mask(name)] = True
        count = int(np.clip(POOL_ELEMENTS // mask.sum(), FRAME, POOL))
        drawn = draws_of_prior(graph, names, space.point, count)
        inputs = {graph.free[name].value: space.point[name] for name in drawn}
        raws = pt.concatenate([graph.free[name].unconstrained.forward.ravel() for name in names])
        [pool] = graph.program([raws], inputs, graph.givens(space.point))(*drawn.values())
        pool = pool[np.isfinite(pool).all(axis=1)][:, self.idle[mask]]
        if not (len(pool) and np.ptp(pool, axis=0).all()):
            raise NoCalibration(f"the priors of {names} cannot be drawn. {PASS_INFORMATION}")
        return mask & self.idle, pool

    @cached_property
    def _variances(self) -> Any:
        return self.space.program([variance for _, variance in self.summed])

    def _shifts(self, phi: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """At frames of points: the effects that each summed variance stands for."""
        z, found = prefixed(self.space.null, rows(phi)), [list[np.ndarray]() for _ in self.summed]
        bases, shapes = self._variances(z), self.graph.observations()
        for axis, typical in zip(self.spreads, self._typical):
            moved = self._variances(z + typical * (np.arange(z.shape[1]) == axis))
            for own, (node, _), base, variance in zip(found, self.summed, bases, moved):
                shape = shapes[node.name].shape
                standard = frames(len(phi), int(np.prod(shape)), rng).reshape(
                    len(z), -1, *shape[-1:]
                )
                added = np.nan_to_num(variance - base) / typical**2
                if node.family == "Normal":
                    own.append(np.sqrt(np.maximum(added, 0)).reshape(standard.shape) * standard)
                else:
                    # The largest come first, and so are in one block of a frame.
                    values, vectors = np.linalg.eigh(-added)
                    root = vectors * np.sqrt(np.maximum(-values, 0))[..., None, :]
                    root = root.reshape(len(z), -1, *root.shape[-2:])
                    own.append((root @ standard[..., None])[..., 0])
        return [x.reshape(len(phi), FRAME, -1) for own in found for x in own]

    def redrawn(self, phi: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each point φ, a frame of points (φ, w) whose idle coordinates follow their priors."""
        (drawn, pool), points = self._pool, phi[:, None].repeat(FRAME, axis=1)
        framed = self.idle & ~drawn
        points[..., framed] = frames(len(phi), int(framed.sum()), rng)
        points[..., drawn] = pool[rng.integers(len(pool), size=points.shape[:2])]
        points[..., self._uncorrelated - self.space.tested] = 0
        return np.dstack([points, *(self._shifts(points, rng) if self.summed else ())])
