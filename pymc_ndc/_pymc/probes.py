"""Points at which to study a quantity: draws of the posterior, and others all over the support."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pytensor.tensor as pt

from .._numerics.box import Box
from .._numerics.density import WithGradient, spread_out
from .coordinates import coordinate_bounds, from_coordinates, to_coordinates
from .graph import ModelGraph
from .interpreter import Program
from .linear import Values, spans_of
from .prior_draws import draws_of_prior

# Of each of four kinds. A plane of a union that a tenth of the searches come to is then missed
# once in a million times.
COUNT = 32
# The furthest that a draw is moved out, in its own distances from the mean.
MAX_WIDENING = 1e3


class Probes:
    """Some variables' joined coordinates c, as x = (c - `means`) / `spreads`.

    The first `COUNT` of the `points` are draws. The rest are those with random signs, those moved
    far out, and draws of the prior, as far as the model allows them.
    """

    def __init__(self, graph: ModelGraph, names: Collection[str], draws: Values) -> None:
        self.graph, rng = graph, np.random.default_rng(0)
        self.nodes = [node for name, node in graph.free.items() if name in names]
        self.point = {name: column[0] for name, column in draws.items()}
        self.coordinates = [to_coordinates(graph, node) for node in self.nodes]
        some = {name: spread_out(column, 16 * COUNT) for name, column in draws.items()}
        values = graph.on_draws(self.coordinates, some)
        self.shapes = {node.name: x.shape[1:] for node, x in zip(self.nodes, values)}
        self.spans, c = spans_of(self.shapes), np.hstack([x.reshape(len(x), -1) for x in values])
        self.means = np.median(c, axis=0)
        self.spreads = np.maximum(c.std(axis=0), 1e-12 * np.abs(self.means) + 1e-300)
        self.bounds, boxed = Box.everything(c.shape[1]), np.zeros(c.shape[1], bool)
        for node, span in zip(self.nodes, self.spans.values()):
            if (ends := coordinate_bounds(graph, node, self.point)) is not None:
                self.bounds.lower[span], self.bounds.upper[span] = ends
                boxed[span] = node.kind not in ("simplex", "other")
        self.support = Box(self.scaled(self.bounds.lower), self.scaled(self.bounds.upper))
        self.input = pt.dvector()
        forwards = [node.as_sampled.forward.ravel() for node in self.nodes]
        self._forwards = self.program([pt.concatenate(forwards)], {})
        c = spread_out(c, COUNT)
        factors = MAX_WIDENING ** rng.uniform(size=c.shape)
        moved = [c * rng.choice([-1, 1], c.shape), self.means + factors * (c - self.means)]
        moved = [
            np.where(boxed & (self.bounds.lower < m) & (m < self.bounds.upper), m, c) for m in moved
        ]
        still = {name: spread_out(column, COUNT) for name, column in some.items()}
        drawn = graph.on_draws(
            self.coordinates, still | draws_of_prior(graph, names, self.point, COUNT)
        )
        far = self.scaled(np.vstack([*moved, np.hstack([x.reshape(COUNT, -1) for x in drawn])]))
        self.points = np.vstack([self.scaled(c), far[self.is_valid(far)]])

    def scaled(self, c: np.ndarray) -> np.ndarray:
        return (c - self.means) / self.spreads

    def unscaled(self, x: np.ndarray) -> np.ndarray:
        """A point on an edge of the support is not rounded past it."""
        c = np.where(x == self.support.lower, self.bounds.lower, self.means + self.spreads * x)
        return np.where(x == self.support.upper, self.bounds.upper, c)

    def program(self, outputs: list[Any], inputs: dict[Any, np.ndarray]) -> Program:
        """Its first input is c."""
        givens = self.graph.givens(self.point)
        for node, span in zip(self.nodes, self.spans.values()):
            own = self.input[span].reshape(self.shapes[node.name])
            givens[node.value] = from_coordinates(self.graph, node, own)
        first = self.graph.evaluate(self.coordinates, self.point)
        return self.graph.program(
            outputs, {self.input: np.concatenate([x.ravel() for x in first]), **inputs}, givens
        )

    def is_valid(self, x: np.ndarray) -> np.ndarray:
        return ~np.isnan(self._forwards(self.unscaled(x))[0]).any(axis=1) & np.isfinite(x).all(1)

    def function(self, scalar: Any) -> WithGradient:
        """A graph as a function of x."""
        program = self.program([scalar], {})

        def with_gradient(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            value, gradient = program.with_gradient(self.unscaled(x))
            return value, gradient * self.spreads

        return with_gradient
