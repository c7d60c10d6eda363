"""The log likelihood of a few rows of the data, at the cost of those rows alone.

Every fixed array that is as long as the data is cut down to the chosen rows, which may differ from
point to point. That is wrong where rows depend on one another, so it is checked against the whole.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from .._method.model import Subset
from .graph import ModelGraph
from .interpreter import External, Program, Step, library_name
from .space import ParameterSpace

# Points of the prior at which a subset is checked. So far out, a parameter that is invalid for one
# row would spoil all of the whole likelihood's rows, but not a subset's.
PROBES = 16
# Sets of rows that are tried at each point.
TRIALS = 8
# The two differ only in the order of their sums.
TOLERANCE = 1e-9


def _fixed_inputs(graph: ModelGraph, logp: Any) -> list[Any]:
    """The largest parts of a term that read no parameter."""
    varying = {v for v in ancestors([logp]) if graph.parents(v) & graph.free.keys()}
    inputs = (x for v in ancestors([logp]) if v in varying and v.owner for x in v.owner.inputs)
    fixed = dict.fromkeys(x for x in (logp, *inputs) if x not in varying)
    return [x for x in fixed if isinstance(x.type, pt.TensorType)]


def _picking(data: np.ndarray, axis: int) -> Step:
    rows = np.ascontiguousarray(np.moveaxis(data, axis, 0))
    return Step(lambda index: np.moveaxis(rows.take(index, axis=0), 1, axis + 1))


def _on_slices(space: ParameterSpace, logp: Any, length: int, size: int) -> Program:
    """A term as a function of z and of `size` places along its first axis, which is `length`."""
    index, fixed = pt.lvector("index"), _fixed_inputs(space.graph, logp)
    givens = {
        variable: External(_picking(data, data.shape.index(length)), variable.type)(index)
        for variable, data in zip(fixed, space.graph.evaluate(fixed, space.point))
        if length in data.shape
    }
    return space.program([logp], {index: np.zeros(size, int)}, givens)


def _candidate(space: ParameterSpace, logps: Sequence[Any], size: int) -> Subset:
    shapes = [x.shape for x in space.graph.evaluate(logps, space.point)]
    programs = [
        # A term that is no longer than the subset is not worth cutting.
        _on_slices(space, logp, shape[0], size) if shape and shape[0] > size else None
        for logp, shape in zip(logps, shapes)
    ]
    wholes = [cut or space.program([logp]) for logp, cut in zip(logps, programs)]

    def logs(z: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        found, start = np.empty(chosen.shape), 0
        for shape, cut, program in zip(shapes, programs, wholes):
            count = int(np.prod(shape))
            own = np.clip(chosen - start, 0, count - 1) if len(shapes) > 1 else chosen
            if not cut:
                values = np.take_along_axis(program(z)[0].reshape(len(z), -1), own, 1)
            elif (width := count // shape[0]) > 1:
                slices = program(z, own // width)[0].reshape(*own.shape, width)
                values = np.take_along_axis(slices, own[..., None] % width, 2)[..., 0]
            else:
                values = program(z, own)[0].reshape(own.shape)
            found = np.where(chosen >= start, values, found) if start else values
            start += count
        return found

    return Subset(logs, sum(program.cost for program in wholes))


def subset_of(
    space: ParameterSpace, logps: Sequence[Any], whole: Program, size: int
) -> Subset | None:
    """For `size` rows of the `logps`, laid end to end as in `whole`. None if the two disagree."""
    # A loop is compiled for the shapes that it was written with.
    if any(v.owner and library_name(v.owner.op) == "Scan" for v in ancestors(logps)):
        return None
    prior, rng = space.prior_draws[:PROBES], np.random.default_rng(0)
    z = np.vstack([space.example, np.where(np.isnan(prior), space.example, prior)])
    every = whole(z)[0]
    try:
        subset = _candidate(space, logps, size)
        for chosen in rng.integers(every.shape[1], size=(TRIALS, len(z), size)):
            expected = np.take_along_axis(every, chosen, 1)
            if not np.allclose(subset.logs(z, chosen), expected, TOLERANCE, TOLERANCE, True):
                return None
    except ValueError, IndexError, TypeError, AssertionError:
        # Something else, such as a parameter, is as long as the data.
        return None
    return subset
