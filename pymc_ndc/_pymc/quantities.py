"""From the quantities that a user writes, as text or with PyTensor, to graphs of the model."""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import graph_inputs
from pytensor.printing import pprint

from .._errors import Refused
from .._text.tree import And, Call, Expression, Given, Name, Not, Number, Or, Relation, Statement
from .graph import ModelGraph, Point
from .interpreter import elemwise_name, is_rng
from .target import axes_of, testable

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "pow", "neg", "abs")},
    **{name: getattr(pt, name) for name in ("exp", "expm1", "log", "log2", "log10", "log1p")},
    **{name: getattr(pt, name) for name in ("sin", "cos", "tan", "tanh", "sqrt", "mean", "sum")},
    **{name: getattr(pt, name) for name in ("arcsin", "arccos", "arctan", "arctanh")},
    "div": operator.truediv,
    "min": pt.minimum,
    "max": pt.maximum,
    "expit": pt.sigmoid,
    "logit": lambda p: pt.log(p) - pt.log1p(-p),
    "probit": lambda p: -np.sqrt(2) * pt.erfcinv(2 * p),
    "invprobit": lambda x: pt.erfc(-x / np.sqrt(2)) / 2,
}
COMPARISONS = {"EQ": "=", "NEQ": "!=", "LT": "<", "GT": ">", "LE": "<=", "GE": ">="}
# An expression's name in a result is cut to this many characters.
MAX_PRINTED = 80


@dataclass(frozen=True, eq=False)
class Quantities(Mapping[str, list[pd.Index]]):
    """What a text may name, each with the labels of its axes.

    `prefix` is that of a nested model. `reported` has the variables that a trace shows as
    something other than the model's own, as a Bambi intercept is.
    """

    graph: ModelGraph
    point: Callable[[], Point]
    prefix: str = ""
    reported: Mapping[str, Any] = field(default_factory=dict)
    # A name has one graph wherever it occurs, so that all of a quantity's paths go through it.
    _graphs: dict[str, Any] = field(default_factory=dict)
    _alike: dict[str, list[Any]] = field(default_factory=dict)
    _axes: dict[str, list[pd.Index]] = field(default_factory=dict)

    def __iter__(self) -> Iterator[str]:
        graph = self.graph
        names = [*testable(graph), *(v.name for v in graph.model.data_vars), *sorted(graph.summed)]
        return iter(dict.fromkeys([*names, *(name.removeprefix(self.prefix) for name in names)]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return name in list(self)

    def __getitem__(self, name: str) -> list[pd.Index]:
        if (name := self.full_name(name)) not in self._axes:
            shape = self.shape(self._whole(name))
            self._axes[name] = list(axes_of(self.graph, name, shape).values())
        return self._axes[name]

    def _whole(self, name: str) -> Any:
        if name not in self._graphs:
            own = self.reported[name] if name in self.reported else self.graph.expression(name)
            self._graphs[name] = own.astype("float64")
        return self._graphs[name]

    def full_name(self, name: str) -> str:
        known = {*self.graph.model.named_vars, *self.graph.summed}
        return self.prefix + name if self.prefix + name in known else name

    def shape(self, expression: Any) -> tuple[int, ...]:
        return self.graph.evaluate([expression], self.point())[0].shape

    def constant(self, tree: Expression) -> np.ndarray:
        return self.graph.evaluate([self.graph_of(tree)], self.point())[0]

    def graph_of(self, tree: Expression) -> Any:
        if isinstance(tree, Given):
            return tree.value
        if isinstance(tree, Number):
            return pt.constant(np.float64(tree.value))
        if isinstance(tree, Call):
            return FUNCTIONS[tree.function](*map(self.graph_of, tree.arguments))
        name = self.full_name(tree.name)
        whole = self._whole(name)
        if tree.positions is None:
            return pt.specify_shape(whole, list(map(len, self[name])))
        # A lone position becomes a number, which is basic indexing.
        return whole.ravel()[tree.positions[()]]

    def tree_of(self, expression: Any) -> Expression | Statement:
        """Of a PyTensor expression of the model's variables, which may be a comparison."""
        if expression.name in self:
            return Name(expression.name, None, expression.name)
        cut = self.graph.cut(expression)
        known = [node.value for node in (self.graph.free | self.graph.observed).values()]
        if any(
            is_rng(v) or not (v in known or hasattr(v, "data") or hasattr(v, "get_value"))
            for v in graph_inputs([cut])
        ):
            raise Refused(
                "That expression reads a variable that is not this model's. Build it from "
                'model["name"], with the model that is being tested.'
            )
        return self._tree_of_graph(cut)

    def _tree_of_graph(self, graph: Any) -> Any:
        text, kind = self._printed(graph), elemwise_name(graph)
        if kind not in (*COMPARISONS, "AND", "OR", "Invert"):
            return Given(graph.astype("float64"), text)
        parts = tuple(map(self._tree_of_graph, graph.owner.inputs))
        if kind in COMPARISONS:
            return Relation(COMPARISONS[kind], *parts, text)  # type: ignore[arg-type, call-arg]
        return (
            Not(parts[0], text) if kind == "Invert" else {"AND": And, "OR": Or}[kind](parts, text)
        )

    def _printed(self, graph: Any) -> str:
        """Quantities are told apart by their texts, so two that print alike are numbered."""
        text = graph.name or str(pprint(graph))
        text = text if len(text) <= MAX_PRINTED else f"{text[: MAX_PRINTED - 1]}…"
        alike = self._alike.setdefault(text, [])
        if not any(equal_computations([graph], [other]) for other in alike):
            alike.append(graph)
        place = next(i for i, other in enumerate(alike, 1) if equal_computations([graph], [other]))
        return text if place == 1 else f"{text} ({place})"
