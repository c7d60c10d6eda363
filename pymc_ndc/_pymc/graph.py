"""A read-only snapshot of a user's model: its log density's terms, and its data."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.logprob.basic import conditional_logp
from pymc.pytensorf import replace_vars_in_graphs
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import ancestors, walk
from pytensor.tensor.random.type import RandomType

from .._errors import Refused
from .._inputs import as_numbers
from .batched import Program
from .compat import compile_mode
from .node import Node, labelled_like, plain, rewritten


def _refuse_unsupported(model: pm.Model) -> None:
    for rv in model.free_RVs:
        if "float" not in rv.dtype:
            raise Refused(
                f"{rv.name!r} is a discrete latent variable, so the model has no gradient. "
                "Marginalise it: use pm.Mixture or pymc_extras.marginalize, or drop the rows "
                "whose discrete outcome is missing."
            )
    for rv in model.observed_RVs:
        nodes = (v.owner for v in ancestors([rv, model.rvs_to_values[rv]]) if v.owner)
        if found := {type(n.op).__name__[:9] for n in nodes} & {"Minibatch", "Simulator"}:
            raise Refused(
                f"{rv.name!r} uses {found.pop()}, which makes its likelihood random. Build the "
                "model on the full data, with an exact likelihood."
            )


def _value_inputs(variable: Any) -> list[Any]:
    node = variable.owner
    return [] if not node or type(node.op).__name__ in ("Shape", "Shape_i") else node.inputs


class ModelGraph:
    def __init__(self, model: pm.Model, backend: str | None = None) -> None:
        _refuse_unsupported(model)
        self.model, self.mode = model, compile_mode(backend)
        rvs = model.basic_RVs
        values = {rv: pt.TensorType(rv.dtype, rv.type.shape)(rv.name) for rv in rvs}
        self._stand_ins = {rv: labelled_like(value, rv) for rv, value in values.items()}
        self._names = {value: rv.name for rv, value in values.items()}
        self._parents: dict[Any, set[str]] = {}
        # One node can make several variables, as when part of a vector is missing.
        owners = {rv.owner: self._cut(rv.owner) for rv in rvs}
        dists = {rv: owners[rv.owner].outputs[rv.index] for rv in rvs}
        logps = conditional_logp({dists[rv]: self._stand_ins[rv] for rv in rvs})
        terms = [logps[self._stand_ins[rv]] for rv in rvs] + self._cut_graphs(model.potentials)
        # These keep logs of probabilities finite, as they are in a compiled model.
        terms = rewritten(plain(terms), "canonicalize", "stabilize", "specialize")
        self.potentials = {p.name: term for p, term in zip(model.potentials, terms[len(rvs) :])}
        self.free: dict[str, Node] = {}
        self.observed: dict[str, Node] = {}
        for rv, logp in zip(rvs, terms):
            common = (rv.name, values[rv], dists[rv], logp)
            if rv in model.observed_RVs:
                self.observed[rv.name] = Node(*common, data=plain([model.rvs_to_values[rv]])[0])
            else:
                self.free[rv.name] = Node(*common, model.rvs_to_transforms[rv])
        roots = [*model.named_vars.values(), *model.rvs_to_values.values()]
        self.data: dict[Any, Any] = {
            v: v.get_value()
            for v in ancestors(roots)
            if isinstance(v, SharedVariable) and not isinstance(v.type, RandomType)
        }
        self.coords = dict(model.coords)

    def _cut_graphs(self, graphs: Sequence[Any]) -> list[Any]:
        inner = [g for g in graphs if g.owner and g not in self._stand_ins]
        cut = dict(zip(inner, replace_vars_in_graphs(inner, self._stand_ins))) if inner else {}
        return [self._stand_ins.get(g, cut.get(g, g)) for g in graphs]

    def _cut(self, owner: Any) -> Any:
        return owner.clone_with_new_inputs(self._cut_graphs(owner.inputs))

    def with_data(self, updates: Mapping[str, Any], typed: bool = True) -> "ModelGraph":
        """With other values for some observed variables or pm.Data, where the model has them."""
        keys = dict(self.model.named_vars) | {name: n.value for name, n in self.observed.items()}
        other = copy(self)
        other.data = self.data.copy()
        for name in keys.keys() & updates.keys():
            variable, values = keys[name], as_numbers(updates[name], repr(name))
            converted = values.astype(variable.dtype) if typed else values
            if values.ndim != variable.ndim:
                raise Refused(f"{name!r} must have {variable.ndim} dimensions, not {values.ndim}.")
            if "float" not in variable.dtype and np.any(converted != values):
                raise Refused(
                    f"{name!r} is {variable.dtype} in the model, and these values are not."
                )
            other.data[variable] = converted
        return other

    def with_nodes(self, nodes: Iterable[Node]) -> "ModelGraph":
        other = copy(self)
        other.free = self.free | {node.name: node for node in nodes}
        return other

    def without_centring(self, names: Sequence[str]) -> "ModelGraph":
        centred = (self.free[name] for name in names if self.free[name].normal_scale is not None)
        return self.with_nodes(node.without_centring() for node in centred)

    def cut(self, expression: Any) -> Any:
        """An expression of the model's variables, as one of their placeholders."""
        if not hasattr(expression, "owner"):
            return pt.as_tensor(np.asarray(expression, float))
        return plain(self._cut_graphs([expression]))[0]

    def expression(self, name: str) -> Any:
        return self.cut(self.model.named_vars[name])

    def parents(self, *graphs: Any) -> set[str]:
        """The names of the random variables whose values, not only shapes, the graphs read."""
        for graph in set(graphs) - self._parents.keys():
            found = walk([graph], _value_inputs)
            self._parents[graph] = {self._names[v] for v in found if v in self._names}
        return set().union(*(self._parents[graph] for graph in graphs))

    def dims(self, name: str) -> tuple[str, ...]:
        """The dimensions of a variable, under the names that they have in a trace."""
        named = self.model.named_vars_to_dims.get(name, ())
        axes = range(self.model.named_vars[name].ndim)
        return tuple((named[i] if i < len(named) else None) or f"{name}_dim_{i}" for i in axes)

    def program(
        self, outputs: Sequence[Any], inputs: Mapping[Any, Any], givens: Mapping | None = None
    ) -> Program:
        observed = {node.value: node.data for node in self.observed.values()}
        return Program(outputs, inputs, {**observed, **self.data, **(givens or {})}, self.mode)

    def evaluate(self, outputs: Sequence[Any], point: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """Graphs at one value of each free variable."""
        givens = {self.free[name].value: np.asarray(value) for name, value in point.items()}
        return [np.asarray(value) for value in self.program(outputs, {}, givens).examples]

    def on_draws(self, outputs: Sequence[Any], draws: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """Graphs at each row of the free variables' draws."""
        inputs = {self.free[name].value: column[0] for name, column in draws.items()}
        return self.program(outputs, inputs)(*draws.values())

    def typical_point(self) -> dict[str, np.ndarray]:
        """A point of the priors' support, found without sampling."""
        givens = {node.value: support_point(node.dist) for node in self.free.values()}
        values = self.program([node.value for node in self.free.values()], {}, givens).examples
        return {name: np.asarray(value, float) for name, value in zip(self.free, values)}

    def prior_draws(self, point: Mapping[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
        """Rows from the priors. A variable that cannot be drawn at once stays at `point`."""
        givens = {
            node.value: node.dist if node.easy_to_draw else np.asarray(point[name])
            for name, node in self.free.items()
        }
        values = [node.value for node in self.free.values()]
        try:
            drawn = self.program(values, {pt.dscalar(): 0.0}, givens)(np.zeros(count))
        except Exception:  # a model is sampled by its density, so its priors need not be drawable
            drawn = [np.repeat(np.asarray(point[name])[None], count, 0) for name in self.free]
        return dict(zip(self.free, drawn))

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        static = {name: node.value.type.shape for name, node in self.free.items()}
        if any(None in shape for shape in static.values()):
            return {name: value.shape for name, value in self.typical_point().items()}
        return static

    def observations(self) -> dict[str, np.ndarray]:
        values = self.evaluate([node.value for node in self.observed.values()], {})
        return dict(zip(self.observed, values))

    def terms(self) -> dict[str, Any]:
        """Every term of the log density, by name, without the Jacobians."""
        nodes = self.free | self.observed
        return {name: node.logp for name, node in nodes.items()} | self.potentials


def total(terms: Iterable[Any]) -> Any:
    sums = [term.sum() if term.ndim else term for term in terms]
    return pt.add(*sums) if len(sums) > 1 else sums[0] if sums else pt.constant(np.float64(0))
