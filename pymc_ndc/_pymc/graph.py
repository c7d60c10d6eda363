"""A read-only snapshot of a user's model: its log density's terms, and its data."""

import logging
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
from .._numerics.tails import Limits
from .compat import compile_mode
from .interpreter import Program, library_name
from .node import Node, Weighted, labelled_like, plain, rewritten

logger = logging.getLogger("pymc_ndc")


def _value_inputs(variable: Any) -> list[Any]:
    node = variable.owner
    if not node or library_name(node.op) not in ("Shape", "Shape_i"):
        return node.inputs if node else []
    # A shape reads no values, but for those of a mask.
    owners = [v.owner for v in ancestors(node.inputs) if v.owner]
    indices = [v for o in owners if "Subtensor" in library_name(o.op) for v in o.inputs[1:]]
    masks = [v for v in indices if getattr(v, "dtype", None) == "bool"]
    return masks + [o.inputs[0] for o in owners if library_name(o.op) == "Nonzero"]


class ModelGraph:
    def __init__(self, model: pm.Model, backend: str | None = None, potentials: Any = None) -> None:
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
        written = plain(terms)
        # These keep logs of probabilities finite, as they are in a compiled model.
        terms = rewritten(written, "canonicalize", "stabilize", "specialize")
        self.potentials = {p.name: term for p, term in zip(model.potentials, terms[len(rvs) :])}
        self.free: dict[str, Node] = {}
        self.observed: dict[str, Node] = {}
        for rv, logp, as_written in zip(rvs, terms, written):
            common = (rv.name, values[rv], dists[rv], logp)
            if rv in model.observed_RVs:
                [data] = plain([model.rvs_to_values[rv]])
                self.observed[rv.name] = Node(*common, data=data, weighted=self._split(as_written))
            else:
                self.free[rv.name] = Node(*common, model.rvs_to_transforms[rv])
        roots = [*model.named_vars.values(), *model.rvs_to_values.values()]
        roots += model.dim_lengths.values()
        self.data: dict[Any, Any] = {
            v: v.get_value()
            for v in ancestors(roots)
            if isinstance(v, SharedVariable) and not isinstance(v.type, RandomType)
        }
        self.coords = dict(model.coords)
        if isinstance(potentials, str):
            potentials = dict.fromkeys(self.potentials, potentials)
        self.roles: dict[str, str] = {**getattr(model, "potential_roles", {}), **(potentials or {})}
        # Operations whose batched rule has been found to differ from PyTensor's. Copies share it.
        self._distrusted: set[Any] = set()

    def _split(self, logp: Any) -> Weighted | None:
        while logp.owner and library_name(logp.owner.op) in ("Sum", "SpecifyShape"):
            logp = logp.owner.inputs[0]
        if not logp.owner or library_name(getattr(logp.owner.op, "scalar_op", None)) != "Mul":
            return None
        fixed = [factor for factor in logp.owner.inputs if not self.parents(factor)]
        rest = [factor for factor in logp.owner.inputs if self.parents(factor)]
        return Weighted(fixed[0], rest[0]) if len(fixed) == len(rest) == 1 else None

    def distrust(self, ops: set[Any]) -> bool:
        """Have PyTensor run these operations in every later program. False if there are none."""
        for op in ops:
            logger.info("PyTensor will run %s itself, since the batched rule differs from it.", op)
        self._distrusted |= ops
        return bool(ops)

    def _cut_graphs(self, graphs: Sequence[Any]) -> list[Any]:
        inner = [g for g in graphs if g.owner and g not in self._stand_ins]
        cut = dict(zip(inner, replace_vars_in_graphs(inner, self._stand_ins))) if inner else {}
        return [self._stand_ins.get(g, cut.get(g, g)) for g in graphs]

    def _cut(self, owner: Any) -> Any:
        return owner.clone_with_new_inputs(self._cut_graphs(owner.inputs))

    def with_data(self, updates: Mapping[str, Any], typed: bool = True) -> "ModelGraph":
        """With other values for some observed variables or pm.Data, where the model has them.

        As in pm.set_data, a dimension takes the length of the data that have it.
        """
        keys = dict(self.model.named_vars) | {name: n.value for name, n in self.observed.items()}
        other = copy(self)
        other.data = self.data.copy()
        resized: dict[str, tuple[int, str]] = {}
        for name in (name for name in updates if name in keys):
            variable, values = keys[name], as_numbers(updates[name], repr(name))
            converted = values.astype(variable.dtype) if typed else values
            if values.ndim != variable.ndim:
                raise Refused(f"{name!r} must have {variable.ndim} dimensions, not {values.ndim}.")
            if "float" not in variable.dtype and np.any(converted != values):
                raise Refused(
                    f"{name!r} is {variable.dtype} in the model, and these values are not."
                )
            other.data[variable] = converted
            for dim, length in zip(self.model.named_vars_to_dims.get(name, ()), values.shape):
                if dim and (first := resized.setdefault(dim, (length, name)))[0] != length:
                    raise Refused(f"{first[1]!r} and {name!r} differ in the length of {dim!r}.")
        for dim, (length, _) in resized.items():
            if (variable := self.model.dim_lengths[dim]) in self.data:
                other.data[variable] = np.asarray(length, variable.dtype)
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
        every = {**observed, **self.data, **(givens or {})}
        return Program(outputs, inputs, every, self.mode, self._distrusted)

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
        draws = {name: np.repeat(np.asarray(point[name])[None], count, 0) for name in self.free}
        easy = [node for node in self.free.values() if node.easy_to_draw]
        rng = np.random.default_rng(0)
        # A model lists each variable after its parents.
        for node in easy:
            parents = sorted(self.parents(node.dist) & set(self.free))
            inputs = {pt.dscalar(): 0.0} | {self.free[k].value: point[k] for k in parents}
            shapes = {self.free[k].value: np.asarray(x) for k, x in point.items()}
            try:
                program = self.program([node.dist], inputs, shapes)
                [drawn] = program(np.zeros(count), *(draws[k] for k in parents), rng=rng)
            except (ValueError, NotImplementedError) as error:
                # NumPy's word for a parameter out of range, which a parent's prior may allow.
                logger.debug("The prior of %r cannot be drawn: %s", node.name, error)
            else:
                draws[node.name] = drawn
        return draws

    def limits(self, name: str, point: Mapping[str, np.ndarray]) -> Limits:
        """Of each unbounded coordinate of a variable that has a log or a logit as its transform."""
        space, shape = self.free[name].unconstrained, np.shape(point[name])
        givens = {self.free[k].value: np.asarray(x) for k, x in point.items()}
        program = self.program([space.backward.ravel()], {space.raw: np.zeros(shape)}, givens)
        far = np.multiply.outer([-1600.0, -800, 800, 1600], np.ones(shape))
        lowest, low, high, highest = program(far)[0]
        limits = Limits.of_ends(low, high)
        # A transform that is still moving there, such as a softplus, loses nothing.
        return Limits(
            np.where(lowest == low, limits.lower, -np.inf),
            np.where(highest == high, limits.upper, np.inf),
        )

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
