"""Part of a Student-t or mixed `UnitInformation` vector, whose mixing variable is summed out.

Given that variable the vector is normal, and θ is independent of what a regression on θ leaves of
it. So dividing by θ's prior given those residuals leaves them, and the mixing variable, their own
priors. Dividing by θ's marginal prior would condition the mixing variable on the null.
"""

from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from .distribution import UnitInformationRV, inverse_of
from .elliptical import Ellipse, tails_of
from .linear import Linear
from .node import Node
from .space import ParameterSpace


class Piece(NamedTuple):
    """The `elements` of θ that read one vector, their marginal prior, and that given the rest."""

    elements: np.ndarray
    marginal: Ellipse
    given: Ellipse


def _vectors(linear: Linear, node: Node) -> dict[int, np.ndarray]:
    """Of each of a variable's vectors that θ reads, the elements of θ that do."""
    slopes = linear.example[:, linear.span(node.name)]
    reads = slopes.reshape(len(slopes), -1, linear.shapes[node.name][-1]).any(axis=2).T
    return {i: np.flatnonzero(row) for i, row in enumerate(reads) if row.any()}


def is_partly_tested(linear: Linear, node: Node) -> bool:
    """Whether θ leaves some of a vector whose elements share a mixing variable."""
    if not (isinstance(node.op, UnitInformationRV) and node.op.ndim_supp) or node.own_transform:
        return False
    length, vectors = linear.shapes[node.name][-1], _vectors(linear, node).values()
    mixed = not tails_of(node.parameters[3:]).gaussian
    return mixed and any(len(elements) < length for elements in vectors)


def pieces(space: ParameterSpace, node: Node) -> list[Piece]:
    """One for each vector that θ reads."""
    linear = space.linear
    assert linear
    length, found = linear.shapes[node.name][-1], []
    null, information, tau, *rest = node.parameters
    tails, matrix = tails_of(rest), node.op.form == "matrix"
    both, variance = (information, inverse_of(information) if matrix else 1 / information), tau**2
    precision, spread = (
        x.reshape((length, length)) if matrix else pt.diag(x.ravel()) for x in both
    )
    precision, spread = precision / variance.sum(), spread * variance.sum()
    for i, elements in _vectors(linear, node).items():
        own = slice(i * length, (i + 1) * length)
        centred = space.coordinates[node.name][own] - null.ravel()
        slopes = pt.as_tensor(linear.matrix)[:, linear.span(node.name)][elements][:, own]
        offset, scale = slopes @ centred, slopes @ spread @ slopes.T
        left = centred @ precision @ centred - offset @ pt.linalg.inv(scale) @ offset
        factor, given = tails.given(pt.maximum(left, 0), length - len(elements))
        found.append(
            Piece(elements, Ellipse(offset, scale, tails), Ellipse(offset, factor * scale, given))
        )
    return found


def log_densities(found: list[Piece], shift: Any = None) -> list[Any]:
    """Of θ, or of θ plus a `shift`, given the residuals that it has where it is."""
    moved = (
        p.given if shift is None else p.given._replace(offset=p.given.offset + shift[p.elements])
        for p in found
    )
    return [term for piece, one in zip(found, moved) for term in one.terms(len(piece.elements))]
