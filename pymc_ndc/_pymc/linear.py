"""The tested parameter θ as a linear function of free variables.

The *tested variables* are the free variables that θ is a linear function of: θ itself if it is one,
or the two means if it is their difference. The *pivots* are as many of their coordinates as θ has
elements, chosen as in Gaussian elimination so that they can be solved for from θ and the others. θ
can then replace them as coordinates of the model.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from scipy import linalg

from .._errors import Refused
from .._numerics.density import spread_out
from .coordinates import from_coordinates, is_lkj, to_coordinates
from .graph import ModelGraph
from .node import substituted
from .structure import is_standard
from .target import Part, label_of

Values = Mapping[str, np.ndarray]
# Linearity is checked between this many draws. Each costs a Jacobian, and a curve is unlikely to
# pass even one check.
PROBE_DRAWS = 4
# It is also checked this many times each coordinate's size away, in both directions. That crosses
# zero, and so finds a kink such as that of abs.
FAR_STEP = 3
# The relative error allowed in a linear prediction of θ. It is above single precision's rounding.
LINEAR_TOLERANCE = 1e-6
# Slopes that agree to this relative error are the same: between draws, or in judging a rank. It
# leaves room for rounding to grow through a graph or a factorisation.
SLOPE_TOLERANCE = 1e-9
# A value this small beside its peers is what rounding leaves of terms that cancel.
NEGLIGIBLE = 1e-12
# The same for one entry of θ's matrix, beside the largest in its row.
NEGLIGIBLE_ENTRY = 1e-13


def spans_of(shapes: Mapping[str, tuple[int, ...]]) -> dict[str, slice]:
    """Where arrays of these shapes lie, once they are flattened and joined."""
    edges = np.cumsum([0, *map(prod, shapes.values())]).tolist()
    return dict(zip(shapes, map(slice, edges, edges[1:])))


@dataclass(frozen=True)
class Linear:
    """θ = matrix @ c + offset, where c joins the tested variables' flattened coordinates.

    `pivots` are the positions in c that θ replaces. `kept` lists the elements of the test that are
    linearly independent: the last level of a zero-sum factor, say, is dropped from `theta` and
    `null`.
    """

    theta: Any
    null: np.ndarray
    kept: np.ndarray
    shapes: dict[str, tuple[int, ...]]  # of each tested variable's coordinates
    example: np.ndarray  # the matrix at one draw
    matrix: Any  # a graph, if it depends on other variables; otherwise `example`
    pivots: np.ndarray
    direct: bool  # θ is the pivots themselves

    @property
    def constant(self) -> bool:
        """Whether the matrix is the same at every draw."""
        return isinstance(self.matrix, np.ndarray)

    @property
    def used(self) -> np.ndarray:
        """The positions in c that θ depends on."""
        return np.flatnonzero(self.example.any(axis=0))

    def span(self, name: str) -> slice:
        """The positions in c of one tested variable."""
        return spans_of(self.shapes)[name]

    def local(self, columns: np.ndarray, name: str) -> np.ndarray:
        """Those of `columns` that belong to a tested variable, counted from its first."""
        span = self.span(name)
        return columns[(columns >= span.start) & (columns < span.stop)] - span.start


class _Probe:
    """θ as a numerical function of c, the joined coordinates of the free variables that it reads.

    `c` and `theta` have a row for each of a few draws.
    """

    def __init__(self, graph: ModelGraph, theta: Any, names: Sequence[str], draws: Values) -> None:
        self.draws = {name: spread_out(column, PROBE_DRAWS) for name, column in draws.items()}
        self.names, nodes = names, [graph.free[name] for name in names]
        *values, self.theta = graph.on_draws(
            [*(to_coordinates(graph, n) for n in nodes), theta], self.draws
        )
        self.shapes = {name: value.shape[1:] for name, value in zip(names, values)}
        self.c = np.hstack([value.reshape(PROBE_DRAWS, -1) for value in values])
        self.spans = spans_of(self.shapes)
        self.input, weights = pt.dvector(), pt.dvector()
        self.values = {
            node.value: from_coordinates(
                graph, node, self.input[span].reshape(self.shapes[node.name])
            )
            for node, span in zip(nodes, self.spans.values())
        }
        inputs = {self.input: self.c[0], weights: self.theta[0]}
        self.program = graph.program([(theta * weights).sum()], inputs, self.values)

    def at(self, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """θ and its Jacobian, from one reverse pass for each element of θ."""
        size = self.theta.shape[1]
        return self.program.with_gradient(np.tile(c, (size, 1)), np.eye(size))

    def mask(self, names: Sequence[str]) -> np.ndarray:
        """Which positions in c belong to these variables."""
        return np.repeat([name in names for name in self.names], [*map(prod, self.shapes.values())])

    def linear_in(self, names: Sequence[str]) -> bool:
        """Whether moving these variables, far beyond their draws too, moves θ along a line."""
        (base, jacobian), mask = self.at(self.c[0]), self.mask(names)
        # Unequal steps, so that they do not cancel in a difference of two coordinates.
        scale = np.abs(self.c).max(axis=0) * np.linspace(1, 2, len(mask))
        for step in mask * np.vstack([self.c[1:] - self.c[0], -FAR_STEP * scale, FAR_STEP * scale]):
            size = np.abs(base) + np.abs(jacobian) @ np.abs(step)
            error = np.abs(self.at(self.c[0] + step)[0] - base - jacobian @ step)
            if not np.all(error <= LINEAR_TOLERANCE * size):
                return False
        return True


def _tested_vars(graph: ModelGraph, probe: _Probe, flat: bool) -> tuple[list[str], bool]:
    """The tested variables, if there are any, and whether θ's slopes in them are constant."""
    first, second = probe.at(probe.c[0])[1], probe.at(probe.c[1])[1]
    tiny = NEGLIGIBLE * np.abs(np.nan_to_num(first)).max()
    spans = probe.spans
    names = [name for name in probe.names if not np.all(np.abs(first[:, spans[name]]) <= tiny)]
    if names and (flat or probe.linear_in(probe.names)):
        return names, True
    # In a non-centred effect, mean + scale × z, the tested variable is z: the one whose slope
    # changes between draws. The mean and the scale act as θ's parents.
    varying = [
        name
        for name in names
        if graph.free[name].kind in ("identity", "zero sum")
        and not np.allclose(first[:, spans[name]], second[:, spans[name]], SLOPE_TOLERANCE, 0)
        and probe.linear_in([name])
    ]
    # The slopes must keep their signs when another unbounded variable is negated. Otherwise θ is a
    # product or a ratio of two coefficients, and is not linear in either.
    others = [n for n in probe.names if n not in varying and graph.free[n].kind == "identity"]
    flips = (probe.at(probe.c[0] * (1 - 2 * probe.mask([name])))[1] * first < 0 for name in others)
    moved = probe.mask(varying)
    if varying and probe.linear_in(varying) and not any((flip * moved).any() for flip in flips):
        return varying, False
    return [], False


def _independent(matrix: np.ndarray) -> np.ndarray:
    """A largest set of linearly independent columns, by QR with column pivoting."""
    upper, order = linalg.qr(matrix, mode="r", pivoting=True)
    diagonal = np.abs(np.diag(upper))
    return np.sort(order[: np.sum(diagonal > SLOPE_TOLERANCE * diagonal[0])])


def _direct(graph: ModelGraph, parts: Sequence[Part], theta: Any, null: np.ndarray) -> Linear:
    """The case in which θ is simply some elements of free variables."""
    shapes = {part.name: graph.shapes[part.name] for part in parts}
    spans = spans_of(shapes)
    pivots = np.concatenate([spans[part.name].start + part.positions for part in parts])
    matrix = (pivots[:, None] == np.arange(sum(map(prod, shapes.values())))).astype(float)
    return Linear(theta, null, np.arange(len(null)), shapes, matrix, matrix, pivots, True)


def is_non_centred(graph: ModelGraph, names: Sequence[str], draws: Values) -> bool:
    """Whether these are the standard draws of effects that are written as mean + scale × z."""
    point = {name: column[0] for name, column in draws.items()}
    return all(is_standard(graph, name, point, min_size=1) for name in names)


def is_plain(graph: ModelGraph, parts: Sequence[Part], draws: Values) -> bool:
    """Whether the parts are θ as they are: linear, or effects that are written non-centred."""
    if not (linear := linearise(graph, parts, draws)):
        return False
    # One standard normal variable may be so by chance. At zero that makes no difference.
    certain = all(np.prod(shape) > 1 for shape in linear.shapes.values()) or not linear.null.any()
    return linear.constant or (certain and is_non_centred(graph, list(linear.shapes), draws))


def linearise(graph: ModelGraph, parts: Sequence[Part], draws: Values) -> Linear | None:
    """The parts under test as a linear function of free variables, if they are one."""
    theta = pt.concatenate([part.values(graph) for part in parts])
    null, label = np.concatenate([part.null for part in parts]), label_of(parts)
    simple = ("identity", "elementwise")
    if all(part.name in graph.free and graph.free[part.name].kind in simple for part in parts):
        return _direct(graph, parts, theta, null)
    involved = [name for name in graph.free if name in graph.parents(theta)]
    if not involved:
        raise Refused(f"{label} does not depend on any free variable, so there is nothing to test.")
    probe = _Probe(graph, theta, involved, draws)
    flat = all(part.kind == "flat" or part.name in graph.free for part in parts)
    flat &= not any(is_lkj(graph.free[part.name]) for part in parts if part.name in graph.free)
    names, constant = _tested_vars(graph, probe, flat)
    # To leave the other variables their priors would make a curved null depend on its spelling.
    # That is right only for hyperparameters, which a centred model would treat so too.
    surface = any(part.kind == "surface" for part in parts)
    if not names or (surface and not is_non_centred(graph, names, draws)):
        return None
    for node in map(graph.free.__getitem__, names):
        other = node.kind == "other" and not is_lkj(node)
        if other or graph.parents(node.as_sampled.backward) & set(names):
            return None
    columns = np.concatenate([np.arange(probe.c.shape[1])[probe.spans[name]] for name in names])
    example = probe.at(probe.c[0])[1][:, columns]
    example[np.abs(example) < NEGLIGIBLE_ENTRY * np.abs(example).max(axis=1, keepdims=True)] = 0
    lengths = np.linalg.norm(example, axis=1)
    kept = _independent(example.T / np.where(lengths > 0, lengths, 1))
    # The elements that were dropped must reach their null values when the kept ones do.
    implied = example @ np.linalg.pinv(example[kept]) @ (null - probe.theta[0])[kept]
    slack = LINEAR_TOLERANCE * np.abs(probe.theta).max()
    if not np.allclose(probe.theta[0] + implied, null, LINEAR_TOLERANCE, slack):
        raise Refused(
            f"The null for {label} is outside its support: the elements are tied together (they "
            "sum to a constant, say) and cannot take those values at once. Pass another null=."
        )
    theta, example, matrix = theta[kept], example[kept], example[kept]
    if not constant:
        tested = {graph.free[name].value: probe.values[graph.free[name].value] for name in names}
        moving = substituted(theta, tested)
        slopes = pt.stack([pytensor.grad(moving[i], probe.input) for i in range(len(kept))])
        matrix = substituted(slopes[:, columns], {probe.input: pt.constant(probe.c[0])})
    shapes = {name: probe.shapes[name] for name in names}
    return Linear(theta, null[kept], kept, shapes, example, matrix, _independent(example), False)
