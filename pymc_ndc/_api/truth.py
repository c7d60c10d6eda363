"""Read the true values that a user states for a plan."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._errors import Refused, WrongType
from .._inputs import as_numbers
from .._pymc.graph import ModelGraph, Point, total
from .._text.tree import Name
from .request import Reader


def _read(reader: Reader, key: Any, value: Any) -> tuple[str, np.ndarray]:
    """A free variable's name, and its values, with NaN for the elements that are not stated."""
    graph, names = reader.names.graph, reader.names
    read = graph.parents(*(node.dist for node in graph.observed.values()))
    valid = f"Choose from {[name for name in graph.free if name in read]}, or their elements."
    try:
        tree = reader.tree(key, "The keys of truth")
    except WrongType:
        raise
    except Refused as error:
        raise Refused(f"truth names {key!r}, which the model does not have: {error}") from None
    if not isinstance(tree, Name) or (name := names.full_name(tree.name)) not in graph.free:
        raise Refused(
            f"truth names {key!r}, which is not a free variable, so it does not say which of those "
            f"to change. {valid}"
        )
    if name not in read:
        raise Refused(f"truth names {key!r}, which the likelihood does not read. {valid}")
    found, values = np.full(graph.shapes[name], np.nan), as_numbers(value, f"truth for {key!r}")
    every = np.arange(found.size).reshape(found.shape)
    positions = every if tree.positions is None else tree.positions
    if values.size != 1 and values.shape != positions.shape:
        raise Refused(
            f"truth for {key!r} has shape {values.shape}. Give one number, or the shape "
            f"{positions.shape}."
        )
    if not np.isfinite(values).all():
        raise Refused(f"truth for {key!r} must be finite.")
    found.flat[positions.ravel()] = values.ravel()
    return name, found


@dataclass(frozen=True)
class Truth:
    """`stated` has every free variable, with NaN for the elements that the trace must give."""

    graph: ModelGraph
    stated: Point
    reported: Mapping[str, Any]
    words: str

    @classmethod
    def of(cls, truth: Any, reader: Reader) -> Truth:
        if not isinstance(truth, Mapping):
            raise WrongType(f'truth must be a dict, such as {{"b": 0.5}}, not {truth!r}.')
        graph = reader.names.graph
        stated = {name: np.full(shape, np.nan) for name, shape in graph.shapes.items()}
        for name, values in (_read(reader, *item) for item in truth.items()):
            if np.any(~np.isnan(values + stated[name])):
                raise Refused(f"truth gives some of {name!r} twice.")
            stated[name] = np.fmax(stated[name], values)
        texts = (np.array2string(np.asarray(x, float), precision=4) for x in truth.values())
        words = ", ".join(f"{key} = {text.rstrip('.')}" for key, text in zip(truth, texts))
        return cls(graph, stated, reader.names.reported, words)

    @property
    def open(self) -> list[str]:
        """The variables that the likelihood reads, and that are not stated in full."""
        read = self.graph.parents(*(node.dist for node in self.graph.observed.values()))
        return [name for name, x in self.stated.items() if name in read and np.isnan(x).any()]

    def among(self, draws: Point) -> dict[str, np.ndarray]:
        """The draws, with the stated values in place of their own."""
        graph, stated = self.graph, self.stated
        found = {name: np.where(np.isnan(x), draws[name], x) for name, x in stated.items()}
        # A Bambi intercept is stated as a trace shows it, and not as the model holds it.
        for name, shown in zip(self.reported, graph.on_draws([*self.reported.values()], found)):
            found[name] += np.nan_to_num(stated[name] - shown)
        for name in (name for name, x in stated.items() if not np.isnan(x).all()):
            if not np.all(graph.on_draws([total([graph.free[name].logp])], found)[0] > -np.inf):
                raise Refused(
                    f"truth gives {name!r} a value that its prior rules out. Keep within its "
                    "bounds, and if its elements are tied together, state them all."
                )
        return found
