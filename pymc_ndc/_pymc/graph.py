"""A read-only snapshot of a user's model: its log density's terms, and its data."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.logprob.basic import conditional_logp
from pymc.pytensorf import replace_vars_in_graphs
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors, graph_inputs, walk
from pytensor.tensor.random.op import RandomVariable

from .._errors import Refused
from .._inputs import as_numbers
from .._numerics.tails import Limits
from .interpreter import Program, elemwise_name, is_rng, library_name, operations
from .node import Node, Weighted, family_of, is_marginal, labelled_like, plain, rewritten

logger = logging.getLogger("pymc_ndc")
# One value of each free variable, by name.
Point = Mapping[str, np.ndarray]
# exp underflows to 0 below -745 and overflows above 710, so a log or logit transform has reached
# its bounds exactly by ± this.
SATURATION = 800.0
# These keep logs of probabilities finite, as they are in a compiled model.
REWRITES = "canonicalize", "stabilize", "specialize"


def compile_mode(backend: str | None) -> str | None:
    """PyTensor's name for the mode that compiles with this backend."""
    modes = {None: None, "numba": "NUMBA", "jax": "JAX", "c": "CVM"}
    if not isinstance(backend, str | None) or backend not in modes:
        raise Refused(f"backend must be 'numba', 'c', 'jax' or None, not {backend!r}.")
    return modes[backend]


def _value_inputs(variable: Any) -> list[Any]:
    """The inputs whose values, and not only whose shapes, a variable depends on."""
    node = variable.owner
    if (
        elemwise_name(variable) == "Second"
    ):  # as when MvNormal broadcasts its mean to its covariance
        return [*_masks(node.inputs[:1]), node.inputs[1]]
    if not node or library_name(node.op) not in ("Shape", "Shape_i"):
        return node.inputs if node else []
    return _masks(node.inputs)


def _masks(variables: Sequence[Any]) -> list[Any]:
    """What their shapes depend on: a shape reads values only through boolean masks."""
    owners = [v.owner for v in ancestors(variables) if v.owner]
    indices = [v for o in owners if "Subtensor" in library_name(o.op) for v in o.inputs[1:]]
    masks = [v for v in indices if getattr(v, "dtype", None) == "bool"]
    return masks + [o.inputs[0] for o in owners if library_name(o.op) == "Nonzero"]


@contextmanager
def joint_terms_allowed(summed: bool) -> Iterator[None]:
    """Without pymc-extras' warning that several variables share a term, which is allowed for."""
    with ExitStack() as stack:
        # The filters belong to all threads, so they are left alone unless there is a need.
        if summed:
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "There are multiple dependent variables")
        yield


def summed_refusal(name: str) -> Refused:
    """For a question about a variable in `ModelGraph.summed`."""
    return Refused(
        f"{name!r} is a discrete latent variable or depends on one, so it is summed out and cannot "
        "be used here. Ask about continuous parameters. The posterior probability of one of its "
        "values is that value's share of the draws of pm.sample."
    )


def _is_elementary(dist: Any) -> bool:
    """Whether it is one of PyMC's own distributions of a scalar, with no other inside it."""
    op = dist.owner.op
    own = isinstance(op, RandomVariable) and not op.ndim_supp and family_of(op) != "Custom"
    return own and not any(map(family_of, operations(dist.owner.inputs)))


def _log_densities(values: Mapping[Any, Any]) -> dict[Any, Any]:
    """Of each distribution, by its value. PyMC's derivation is slow, and few of them need it."""
    found = {x: pm.logp(dist, x) for dist, x in values.items() if _is_elementary(dist)}
    if rest := {dist: x for dist, x in values.items() if x not in found}:
        with joint_terms_allowed(any(is_marginal(dist.owner.op) for dist in rest)):
            found |= conditional_logp(rest)
    return found


class ModelGraph:
    """A PyMC model as separate log-density terms, over a placeholder for each random variable.

    A placeholder is an input that stands for the variable's value on its own, constrained scale. To
    "cut" a graph is to replace its random variables by their placeholders. `free` and `observed`
    hold a `Node` for each variable, `data` the values of the shared variables, and `roles` whether
    each Potential was declared prior or likelihood. The model itself is never changed.

    If `model` is a copy of an `original` with its discrete latent variables summed out, `summed`
    names those and the Deterministics that went with them. Expressions of either model can be cut.
    Without `rewrite` it is quicker to make, and is only for reading the model's structure.
    """

    def __init__(
        self,
        model: pm.Model,
        backend: str | None = None,
        potentials: Any = None,
        original: pm.Model | None = None,
        rewrite: bool = True,
    ) -> None:
        self.model, self.mode = model, compile_mode(backend)
        rvs = model.basic_RVs
        values = {rv: pt.TensorType(rv.dtype, rv.type.shape)(rv.name) for rv in rvs}
        self._placeholders = {rv: labelled_like(value, rv) for rv, value in values.items()}
        self._names = {value: rv.name for rv, value in values.items()}
        self._parents: dict[Any, set[str]] = {}
        self.summed: set[str] = set()
        self._latents: set[Any] = set()
        if original is not None:
            self._stand_for(original)
        # One node can make several variables, as when part of a vector is missing.
        owners = {rv.owner: self._cut_node(rv.owner) for rv in rvs}
        dists = {rv: owners[rv.owner].outputs[rv.index] for rv in rvs}
        logps = _log_densities({dists[rv]: self._placeholders[rv] for rv in rvs})
        terms = [logps[self._placeholders[rv]] for rv in rvs] + self._cut_graphs(model.potentials)
        written = plain(terms)
        terms = rewritten(written, *REWRITES) if rewrite else written
        self.potentials = {p.name: term for p, term in zip(model.potentials, terms[len(rvs) :])}
        self.free: dict[str, Node] = {}
        self.observed: dict[str, Node] = {}
        for rv, logp, as_written in zip(rvs, terms, written):
            common = (rv.name, values[rv], dists[rv], logp)
            if rv in model.observed_RVs:
                [data] = plain([model.rvs_to_values[rv]])
                weighted = self._as_weighted(as_written)
                self.observed[rv.name] = Node(*common, data=data, weighted=weighted)
            else:
                self.free[rv.name] = Node(*common, model.rvs_to_transforms[rv])
        roots = [*model.named_vars.values(), *model.rvs_to_values.values()]
        roots += model.dim_lengths.values()
        self.data: dict[Any, Any] = {
            v: v.get_value()
            for v in ancestors(roots)
            if isinstance(v, SharedVariable) and not is_rng(v)
        }
        self.coords = dict(model.coords)
        if isinstance(potentials, str):
            potentials = dict.fromkeys(self.potentials, potentials)
        self.roles: dict[str, str] = {**getattr(model, "potential_roles", {}), **(potentials or {})}
        # Operations whose batched rule has been found to differ from PyTensor's. Copies share it.
        self._distrusted: set[Any] = set()
        # The limits of transforms that read no variable and no data. Copies share this too.
        self._fixed_limits: dict[tuple[Any, tuple[int, ...]], Limits] = {}

    def _stand_for(self, original: pm.Model) -> None:
        """Let the original's variables and data be cut as their namesakes in the copy are."""
        model = self.model
        self.summed = set(original.named_vars) - set(model.named_vars)
        self._latents = {rv for rv in original.free_RVs if rv.name in self.summed}
        pairs = [
            (v, model.named_vars[v.name])
            for v in (*original.basic_RVs, *original.data_vars)
            if v.name not in self.summed
        ]
        lengths = original.dim_lengths.items()
        pairs += [
            (v, model.dim_lengths[dim]) for dim, v in lengths if isinstance(v, SharedVariable)
        ]
        self._placeholders |= {old: self._placeholders.get(new, new) for old, new in pairs}

    def summed_with(self, node: Node) -> list[Node]:
        """The variables that one sum ties to this one, and itself. The first has their term."""
        nodes = (self.free | self.observed).values()
        together = [other for other in nodes if other.original.owner is node.original.owner]
        return sorted(together, key=lambda other: not self.parents(other.logp))

    def _as_weighted(self, logp: Any) -> Weighted | None:
        """A log density's two factors, if it is a fixed weight times one other term."""
        while logp.owner and library_name(logp.owner.op) in ("Sum", "SpecifyShape"):
            logp = logp.owner.inputs[0]
        if elemwise_name(logp) != "Mul":
            return None
        fixed = [factor for factor in logp.owner.inputs if not self.parents(factor)]
        rest = [factor for factor in logp.owner.inputs if self.parents(factor)]
        return Weighted(fixed[0], rest[0]) if len(fixed) == len(rest) == 1 else None

    def distrust(self, ops: set[Any]) -> bool:
        """Have PyTensor run these operations in every later program. False if there are none."""
        for op in ops:
            logger.info("PyTensor will run %s itself, since the batched rule differs from it.", op)
            self._fixed_limits.clear()
        self._distrusted |= ops
        return bool(ops)

    def _cut_graphs(self, graphs: Sequence[Any]) -> list[Any]:
        """The graphs, with placeholders for their random variables."""
        inner = [g for g in graphs if g.owner and g not in self._placeholders]
        cut = dict(zip(inner, replace_vars_in_graphs(inner, self._placeholders))) if inner else {}
        return [self._placeholders.get(g, cut.get(g, g)) for g in graphs]

    def _cut_node(self, owner: Any) -> Any:
        """A copy of a random variable's Apply node that reads its parents' placeholders."""
        return owner.clone_with_new_inputs(self._cut_graphs(owner.inputs))

    def with_data(self, updates: Mapping[str, Any], typed: bool = True) -> ModelGraph:
        """With other values for some observed variables or pm.Data, where the model has them.

        As in pm.set_data, a dimension takes the length of the data that have it.
        """
        keys = dict(self.model.named_vars) | {name: n.value for name, n in self.observed.items()}
        other = copy(self)
        other.data = self.data.copy()
        resized: dict[str, tuple[int, str]] = {}
        for name in (name for name in updates if name in keys):
            variable, values = keys[name], as_numbers(updates[name], repr(name))
            dtype = variable.dtype
            converted = values.astype(dtype) if typed else values
            if values.ndim != variable.ndim:
                raise Refused(f"{name!r} must have {variable.ndim} dimensions, not {values.ndim}.")
            if "float" not in dtype and np.any(converted != values):
                raise Refused(f"{name!r} is {dtype} in the model, and these values are not.")
            other.data[variable] = converted
            for dim, length in zip(self.model.named_vars_to_dims.get(name, ()), values.shape):
                if dim and (first := resized.setdefault(dim, (length, name)))[0] != length:
                    raise Refused(f"{first[1]!r} and {name!r} differ in the length of {dim!r}.")
        for dim, (length, _) in resized.items():
            if (variable := self.model.dim_lengths[dim]) in self.data:
                other.data[variable] = np.asarray(length, variable.dtype)
        return other

    def with_nodes(self, nodes: Iterable[Node]) -> ModelGraph:
        """A copy in which these nodes replace the free variables of the same names."""
        other = copy(self)
        other.free = self.free | {node.name: node for node in nodes}
        return other

    def with_observed(self, nodes: Sequence[Node]) -> ModelGraph:
        """A copy with these observed variables, whose log densities are derived here."""
        other = copy(self)
        other._names = self._names | {node.value: node.name for node in nodes}
        # A Deterministic may still read the observations that were replaced.
        old = self.observations()
        other.data = self.data | {node.value: old[name] for name, node in self.observed.items()}
        logps = conditional_logp({node.dist: node.value for node in nodes})
        written = [logps[node.value] for node in nodes]
        other.observed = {
            node.name: replace(node, logp=logp, weighted=other._as_weighted(as_written))
            for node, logp, as_written in zip(nodes, rewritten(written, *REWRITES), written)
        }
        return other

    def cut(self, expression: Any) -> Any:
        """An expression of the model's variables, rewritten in terms of their placeholders."""
        if not hasattr(expression, "owner"):
            return pt.as_tensor(np.asarray(expression, float))
        if self._latents:
            read = ancestors([expression], blockers=[*self._placeholders, *self._latents])
            if found := self._latents.intersection(read):
                raise summed_refusal(min(rv.name for rv in found))
        return plain(self._cut_graphs([expression]))[0]

    def expression(self, name: str) -> Any:
        """A named variable or Deterministic, in terms of the placeholders."""
        if name in self.summed:
            raise summed_refusal(name)
        return self.cut(self.model.named_vars[name])

    def parents(self, *graphs: Any) -> set[str]:
        """The names of the random variables whose values, not only shapes, the graphs read."""
        for graph in set(graphs) - self._parents.keys():
            found = walk([graph], _value_inputs)
            self._parents[graph] = {self._names[v] for v in found if v in self._names}
        return set().union(*(self._parents[graph] for graph in graphs))

    def dims(self, name: str) -> tuple[str, ...]:
        """The dimensions of a variable, under the names that they have in a trace."""
        if name in self.summed:
            raise summed_refusal(name)
        named = self.model.named_vars_to_dims.get(name, ())
        axes = range(self.model.named_vars[name].ndim)
        return tuple((named[i] if i < len(named) else None) or f"{name}_dim_{i}" for i in axes)

    def program(
        self, outputs: Sequence[Any], inputs: Mapping[Any, Any], givens: Mapping | None = None
    ) -> Program:
        """A `Program` in which the observations and pm.Data have this snapshot's values."""
        observed = {node.value: node.data for node in self.observed.values()}
        every = {**observed, **self.data, **(givens or {})}
        return Program(outputs, inputs, every, self.mode, self._distrusted)

    def givens(self, point: Point) -> dict[Any, np.ndarray]:
        """A point, keyed by the variables' placeholders."""
        return {self.free[name].value: np.asarray(value) for name, value in point.items()}

    def evaluate(self, outputs: Sequence[Any], point: Point) -> list[np.ndarray]:
        """Graphs at one value of each free variable."""
        return [np.asarray(x) for x in self.program(outputs, {}, self.givens(point)).examples]

    def on_draws(self, outputs: Sequence[Any], draws: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """Graphs at each row of the free variables' draws."""
        inputs = {self.free[name].value: column[0] for name, column in draws.items()}
        return self.program(outputs, inputs)(*draws.values())

    def typical_point(self) -> dict[str, np.ndarray]:
        """A point of the priors' support, found without sampling."""
        givens = {node.value: support_point(node.dist) for node in self.free.values()}
        values = self.program([node.value for node in self.free.values()], {}, givens).examples
        return {name: np.asarray(value, float) for name, value in zip(self.free, values)}

    def prior_draws(self, point: Point, count: int) -> dict[str, np.ndarray]:
        """Ancestral samples of the priors. A variable that cannot be drawn stays at `point`."""
        draws = {name: np.repeat(np.asarray(point[name])[None], count, 0) for name in self.free}
        rng, givens = np.random.default_rng(0), self.givens(point)
        # A model lists each variable after its parents.
        for node in (node for node in self.free.values() if node.easy_to_draw):
            parents = sorted(self.parents(node.dist) & set(self.free))
            # The dummy first input sets the number of rows, even for a variable with no parents.
            inputs = {pt.dscalar(): 0.0} | {self.free[k].value: point[k] for k in parents}
            try:
                # Building the program makes one draw, so both of these call the generator.
                program = self.program([node.dist], inputs, givens)
                [drawn] = program(np.zeros(count), *(draws[k] for k in parents), rng=rng)
            except (ValueError, NotImplementedError) as error:
                # A generator raises ValueError for a parameter out of range, which a parent's prior
                # may allow, and NotImplementedError if the distribution has none.
                logger.debug("The prior of %r cannot be drawn: %s", node.name, error)
            else:
                draws[node.name] = drawn
        return draws

    def limits(self, name: str, point: Point) -> Limits:
        """How far each unconstrained element can go before its value rounds to a bound.

        It is for a variable with an elementwise transform, such as a log or a logit.
        """
        bijection, shape = self.free[name].unconstrained, np.shape(point[name])
        raw, backward = bijection.raw, bijection.backward
        if (backward, shape) in self._fixed_limits:
            return self._fixed_limits[backward, shape]
        program = self.program([backward.ravel()], {raw: np.zeros(shape)}, self.givens(point))
        far = np.multiply.outer(SATURATION * np.array([-2, -1, 1, 2]), np.ones(shape))
        lowest, low, high, highest = program(far)[0]
        # A transform that is still moving there, such as a softplus, needs no limit on that side.
        saturated = [lowest == low, highest == high]
        limits = Limits(*np.where(saturated, Limits.of_ends(low, high), [[-np.inf], [np.inf]]))
        if all(v is raw or isinstance(v, Constant) for v in graph_inputs([backward])):
            self._fixed_limits[backward, shape] = limits
        return limits

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each free variable."""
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
    """The sum of every element of every term."""
    sums = [term.sum() if term.ndim else term for term in terms]
    return pt.add(*sums) if len(sums) > 1 else sums[0] if sums else pt.constant(np.float64(0))
