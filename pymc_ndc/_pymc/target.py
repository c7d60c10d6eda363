"""From the user's names and labels to the elements under test."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from .._errors import Refused, WrongType
from .._inputs import as_numbers
from .._method.prior import DeclaredScale
from .distribution import UnitInformationRV, check_settings
from .elliptical import tails_of
from .graph import ModelGraph, Point

# The most that any call takes. Each has its own limit too.
MAX_SELECTED = 5000


class Pattern(NamedTuple):
    """A simple `shape` that a part's elements may follow, its name, and how to test it."""

    shape: np.ndarray
    words: str
    cure: str


@dataclass(frozen=True)
class Part:
    """Some elements of one free variable or Deterministic, or the `whole` of it.

    Any other quantity has no name, but a `graph`. Its `kind` may be known: "flat" if it is linear,
    and "surface" if all that matters is the curved surface on which it has its null value.
    """

    name: str
    positions: np.ndarray  # in the flattened variable
    labels: list[str]
    null: np.ndarray
    whole: bool
    graph: Any = None
    kind: Literal["unknown", "flat", "surface"] = "unknown"
    patterns: tuple[Pattern, ...] = ()

    @property
    def title(self) -> str:
        return self.name or self.labels[0]

    def values(self, graph: ModelGraph) -> Any:
        own = graph.expression(self.name) if self.graph is None else self.graph
        return own.ravel()[self.positions]

    def elements(self) -> list[Part]:
        single = self.whole and len(self.labels) == 1
        return [
            replace(
                self,
                positions=self.positions[[i]],
                labels=[label],
                null=self.null[[i]],
                whole=single,
                patterns=(),
            )
            for i, label in enumerate(self.labels)
        ]


def joined(parts: Sequence[Part]) -> list[Part]:
    """One part for each variable. Other quantities stay apart."""
    keys = [part.name or i for i, part in enumerate(parts)]
    groups = ([p for p, k in zip(parts, keys) if k == key] for key in dict.fromkeys(keys))
    return [
        replace(
            group[0],
            positions=np.concatenate([p.positions for p in group]),
            labels=[label for p in group for label in p.labels],
            null=np.concatenate([p.null for p in group]),
        )
        for group in groups
    ]


def label_of(parts: Sequence[Part]) -> str:
    """How messages name the tested elements."""
    return ", ".join(repr(p.name if p.whole else ", ".join(p.labels)) for p in parts)


def _listed(values: Sequence[Any], most: int = 30) -> str:
    return ", ".join(map(repr, values[:most])) + (", ..." if len(values) > most else "")


def testable(graph: ModelGraph) -> list[str]:
    return [*graph.free, *(d.name for d in graph.model.deterministics)]


def known_names(graph: ModelGraph, var_names: Any, prefix: str = "") -> list[str]:
    one = isinstance(var_names, str) or hasattr(var_names, "owner")
    if not (one or isinstance(var_names, Iterable)):
        raise WrongType(f"var_names must be a name or a list of names, not {var_names!r}.")
    names = [getattr(v, "name", v) for v in ([var_names] if one else var_names)]
    valid = testable(graph)
    names = [f"{prefix}{name}" if f"{prefix}{name}" in valid else name for name in names]
    for name in names:
        if not isinstance(name, str):
            raise WrongType(f"var_names must be the names of variables, not {name!r}.")
        if name not in valid:
            hint = " To choose some elements, pass coords=." if "[" in str(name) else ""
            raise Refused(
                f"{name!r} is not a free variable or a Deterministic of the model. Choose from "
                f"{_listed(valid)}.{hint}"
            )
    if not names:
        raise Refused(f"There is nothing to test. Pass var_names, from {_listed(valid)}.")
    return list(dict.fromkeys(names))


def axes_of(graph: ModelGraph, name: str, shape: tuple[int, ...]) -> dict[str, pd.Index]:
    return {
        dim: pd.RangeIndex(n) if graph.coords.get(dim) is None else pd.Index(graph.coords[dim])
        for dim, n in zip(graph.dims(name), shape)
    }


def element_labels(name: str, axes: Iterable[pd.Index], positions: Iterable[int]) -> list[str]:
    """As ArviZ prints them."""
    axes = list(axes)
    cells = (np.unravel_index(position, list(map(len, axes))) for position in positions)
    inside = [
        ", ".join(str(axis[i : i + 1].tolist()[0]) for axis, i in zip(axes, cell)) for cell in cells
    ]
    return [f"{name}[{text}]" if axes else name for text in inside]


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or hasattr(value, "dims")


def _chosen(index: pd.Index, wanted: Any, dim: str) -> list[int]:
    single = pd.api.types.is_scalar(wanted) or (isinstance(wanted, tuple) and index.nlevels > 1)
    chosen: list[int] = []
    if not (single or isinstance(wanted, Iterable)):
        raise WrongType(f"coords for {dim!r} must be a label or a list of labels, not {wanted!r}.")
    for label in [wanted] if single else np.atleast_1d(wanted) if _is_array(wanted) else wanted:
        dated = pd.api.types.infer_dtype(index) in ("date", "datetime", "datetime64")
        try:
            keys, key = (pd.DatetimeIndex(index), pd.Timestamp(label)) if dated else (index, label)
            found = keys.get_loc(key)
        except KeyError, TypeError, ValueError, pd.errors.InvalidIndexError:
            raise Refused(
                f"{label!r} is not a label of {dim!r}. Choose from {_listed(index.tolist())}."
            ) from None
        chosen.extend(np.atleast_1d(np.arange(len(index))[found]))
    if not chosen:
        raise Refused(f"coords selects nothing from {dim!r}: {_listed(index.tolist())}.")
    return list(dict.fromkeys(chosen))


def per_element(value: Any, part: Part, shape: tuple[int, ...], argument: str) -> np.ndarray:
    """One number, one for each tested element, or one for each element of the variable."""
    try:
        values = np.asarray(value, float)
    except TypeError, ValueError:
        raise WrongType(f"{argument} for {part.title!r} must be numbers, not {value!r}.") from None
    if np.isnan(values).any():
        raise Refused(f"{argument} for {part.title!r} has a missing value.")
    if values.size in (1, len(part.positions)):
        return np.broadcast_to(values.ravel(), len(part.positions)).copy()
    if values.shape == shape:
        return values.ravel()[part.positions]
    raise Refused(
        f"{argument} for {part.title!r} has {values.size} values, but {len(part.positions)} "
        "elements are tested. Give one value, or one for each."
    )


def declared(graph: ModelGraph, name: str) -> bool:
    return name in graph.free and isinstance(graph.free[name].op, UnitInformationRV)


def declared_null(graph: ModelGraph, name: str, point: Point) -> np.ndarray:
    """The null that a UnitInformation prior states, once its settings are checked."""
    node = graph.free[name]
    if graph.parents(node.parameters[0]) & set(graph.free):
        raise Refused(
            f"The null of {name!r} depends on another variable. Test the difference: give the "
            "prior to an offset whose null is 0."
        )
    null, information, tau = graph.evaluate(node.parameters[:3], point)
    try:
        check_settings(information, tau, node.op.form == "matrix")
    except ValueError as error:
        raise Refused(f"In the prior of {name!r}, {error}") from None
    return np.broadcast_to(null, graph.shapes[name])


def declared_scale(graph: ModelGraph, parts: Sequence[Part], point: Point) -> DeclaredScale | None:
    """None unless every part has a UnitInformation prior that is centred on the tested null."""
    log_taus, log_height = {}, 0.0
    for part in joined(parts):
        if not declared(graph, part.name):
            return None
        node = graph.free[part.name]
        if node.own_transform or np.any(
            declared_null(graph, part.name, point).ravel()[part.positions] != part.null
        ):
            return None
        length = graph.shapes[part.name][-1] if node.op.ndim_supp else 1
        sizes = np.unique(part.positions // length, return_counts=True)[1]
        tails = tails_of(node.parameters[3:])
        tau, *heights = graph.evaluate(
            [node.parameters[2], *(tails.logp(pt.zeros(()), k) for k in sizes)], point
        )
        log_taus[part.name] = np.log(tau.item())
        log_height += float(sum(heights))
    return DeclaredScale(np.array([log_taus[p.name] for p in parts for _ in p.labels]), log_height)


def tau_data(graph: ModelGraph, parts: Sequence[Part]) -> dict[str, np.ndarray]:
    """The pm.Data that the declared priors' τ are proportional to, if they all are."""
    taus = [graph.free[part.name].parameters[2] for part in parts]
    found = {v.name: graph.data[v] for v in ancestors(taus) if v in graph.model.data_vars}
    if not found:
        return {}
    doubled = graph.with_data({name: 2 * value for name, value in found.items()})
    pairs = zip(graph.evaluate(taus, {}), doubled.evaluate(taus, {}))
    if not all(np.allclose(2 * before, after) for before, after in pairs):
        raise Refused(f"tau is not proportional to {list(found)}. Make it one pm.Data itself.")
    return found


def select_parts(
    graph: ModelGraph, items: Mapping[str, Part | None], coords: Any, null: Any, point: Point
) -> list[Part]:
    """The `items` with their nulls. One that is None is the variable of that name, cut by `coords`.

    `null` is None, numbers, or a mapping to numbers from the items' keys.
    """
    names = [name for name, part in items.items() if part is None]
    if coords is not None and not isinstance(coords, Mapping):
        raise WrongType(f"coords must be a dict from dimensions to labels, not {coords!r}.")
    if null is not None and not isinstance(null, Mapping):
        null = as_numbers(null, "null")
    shapes = [value.shape for value in graph.evaluate(list(map(graph.expression, names)), point)]
    every_axis = [axes_of(graph, name, shape) for name, shape in zip(names, shapes)]
    dims = list(dict.fromkeys(dim for axes in every_axis for dim in axes))
    for dim in coords or {}:
        if dim not in dims:
            raise Refused(
                f"In coords, {dim!r} is not a dimension of {_listed([*items])}. Choose from: "
                f"{_listed(dims)}."
            )
    if isinstance(null, Mapping) and (unknown := [name for name in null if name not in items]):
        raise Refused(f"null names {_listed(unknown)}, but the test is of {_listed([*items])}.")
    found = dict(items)
    for name, shape, axes in zip(names, shapes, every_axis):
        picks = [
            _chosen(index, coords[dim], dim) if coords and dim in coords else range(len(index))
            for dim, index in axes.items()
        ]
        if (count := np.prod([len(pick) for pick in picks])) > MAX_SELECTED:
            raise Refused(
                f"That is {count} elements of {name!r}, and the limit is {MAX_SELECTED}. Select "
                "some with coords=."
            )
        cells = list(product(*picks))
        if not cells:
            raise Refused(f"{name!r} has no elements to test.")
        positions = np.array([np.ravel_multi_index(cell, shape) if cell else 0 for cell in cells])
        labels = element_labels(name, axes.values(), positions)
        found[name] = Part(name, positions, labels, np.empty(0), len(cells) == np.prod(shape))
    parts = list(filter(None, found.values()))
    if np.ndim(null) == 1 and len(parts) > 1 and len(null) == sum(len(p.labels) for p in parts):
        edges = np.cumsum([len(part.labels) for part in parts])[:-1]
        null = dict(zip(items, np.split(np.asarray(null), edges)))

    def with_null(key: str, part: Part) -> Part:
        shape = shapes[names.index(key)] if key in names else ()
        value = null.get(key) if isinstance(null, Mapping) else null
        if declared(graph, part.name):
            stated = declared_null(graph, part.name, point).ravel()[part.positions]
            value = stated if value is None else value
        values = per_element(0 if value is None else value, part, shape, "null")
        if np.isinf(values).any():
            raise Refused(f"null for {part.title!r} must be finite.")
        return replace(part, null=values)

    return list(map(with_null, items, parts))
