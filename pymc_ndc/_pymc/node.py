"""One random variable of a model, as graphs over placeholders for the variables' values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.transforms import _default_transform
from pytensor.graph import FunctionGraph, graph_replace, rewrite_graph
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable

from .._numerics.density import LOG_2PI
from .distribution import UnitInformationRV
from .interpreter import operations

# PyMC's transforms, by how they tie a variable's elements together. Any other is of kind "other".
KINDS = {
    "NoneType": "identity",
    **dict.fromkeys(["LogTransform", "LogOddsTransform", "LogExpM1"], "elementwise"),
    **dict.fromkeys(["Interval", "IntervalTransform", "CircularTransform"], "elementwise"),
    "ZeroSumTransform": "zero sum",
    **dict.fromkeys(["SimplexTransform", "SumTo1"], "simplex"),
    **dict.fromkeys(["Ordered", "ChainedTransform"], "ordered"),
}
# The position of the scale among a family's parameters. The location, if any, is just before it.
LOCATION_SCALE = {"ZeroSumNormal": 0, "Normal": 1, "Laplace": 1, "Logistic": 1, "StudentT": 2}


def is_labelled(variable: Any) -> bool:
    """Whether this is a variable of pymc.dims."""
    return type(variable.type).__name__ == "XTensorType"


def labelled_like(tensor: Any, like: Any) -> Any:
    """A tensor with the dimension labels of `like`, if that has any."""
    if not is_labelled(like):
        return tensor
    from pytensor.xtensor import as_xtensor

    return as_xtensor(tensor, dims=like.dims)


def rewritten(graphs: list[Any], *rewrites: str) -> list[Any]:
    """Rewritten copies, with the very same inputs and shared variables."""
    copy = FunctionGraph(outputs=graphs, clone=True, copy_inputs=False, copy_orphans=False)
    # A rewrite for the C backend would run a compiler, to look for a BLAS.
    return list(rewrite_graph(copy, include=rewrites, exclude=["cxx_only"]).outputs)


def plain(graphs: list[Any]) -> list[Any]:
    """The same graphs with ordinary tensors in place of pymc.dims' labelled ones."""
    if not any(map(is_labelled, ancestors(graphs))):
        return graphs
    graphs = [g.values if is_labelled(g) else g for g in graphs]
    return rewritten(graphs, "lower_xtensor")


def substituted(graph: Any, replacements: Mapping[Any, Any]) -> Any:
    """`graph_replace`, with each new variable cast to the type and shape of the old."""
    fitted = {
        old: old.type.filter_variable(pt.specify_shape(new.astype(old.dtype), old.type.shape))
        for old, new in replacements.items()
    }
    return fitted[graph] if graph in fitted else graph_replace(graph, fitted, strict=False)


def is_marginal(op: Any) -> bool:
    """Whether pymc-extras made it. Its outputs are a latent, and then those that depend on it."""
    return type(op).__module__.startswith("pymc_extras.model.marginal")


def is_markov_chain(op: Any) -> bool:
    """Whether it is pymc-extras' DiscreteMarkovChain."""
    return (
        type(op).__module__.startswith("pymc_extras.")
        and type(op).__name__ == "DiscreteMarkovChainRV"
    )


def _unsummed(dist: Any) -> list[Any]:
    """A distribution as it was before any latents were summed out of it, and then those latents."""
    if not is_marginal(op := dist.owner.op):
        return [dist]
    outputs = op.fgraph.bind(list(dist.owner.inputs))
    return [*_unsummed(outputs[dist.index]), *_unsummed(outputs[0])]


def family_of(op: Any) -> str | None:
    """A random operation's distribution, such as "Normal". A user's own density is "Custom"."""
    if not isinstance(op, RandomVariable | SymbolicRandomVariable):
        return "Marginal" if is_marginal(op) else None
    if is_markov_chain(op):
        return "Categorical"  # at each step
    if isinstance(op, UnitInformationRV):
        return "UnitInformation"
    if isinstance(op, CustomSymbolicDistRV) and op.inline_logprob:
        return "Derived"  # by PyMC, from a graph of other distributions
    custom = isinstance(op, CustomDistRV | CustomSymbolicDistRV)
    if custom or not type(op).__module__.startswith(("pytensor.", "pymc.")):
        return "Custom"
    return type(op).__name__.strip("_").removesuffix("RV")


def families_in(dist: Any) -> set[str]:
    """A distribution's own family, and those of its parts."""
    ops = list(operations([dist]))
    ops += [op.base_rv_op for op in ops if hasattr(op, "base_rv_op")]
    return set(filter(None, map(family_of, ops))) or {"Custom"}


class Weighted(NamedTuple):
    """A log density that is written as a fixed factor times another."""

    factor: Any
    logp: Any


@dataclass(frozen=True)
class Unconstrained:
    """A bijection between a variable and its unconstrained value, as graphs.

    `raw` is the placeholder for the unconstrained value. As in PyMC's transforms, `backward` is the
    variable's value from `raw`, `log_jacobian` is of that map, and `forward` is its inverse.
    """

    raw: Any
    backward: Any
    log_jacobian: Any
    forward: Any


@dataclass(frozen=True, eq=False)
class Node:
    """One random variable of a `ModelGraph`: its distribution, log density and transform.

    Only an observed variable has `data` and may be `weighted`.
    """

    name: str
    value: Any  # the placeholder
    original: Any  # the distribution given its parents' placeholders, labelled if the model's is
    logp: Any  # not summed
    transform: Any = None
    data: Any = None
    non_centred: Unconstrained | None = None
    weighted: Weighted | None = None
    # Set by `normalisers.examined`, for a density whose family does not tell.
    separable: bool = False
    integrates_to_one: bool = False
    by_correlations: bool = False  # set by `coordinates.by_correlations`

    @cached_property
    def dist(self) -> Any:
        """The distribution given its parents' placeholders, as an ordinary tensor."""
        return plain([self.original])[0]

    @property
    def op(self) -> Any:
        return self.dist.owner.op

    @property
    def marginal(self) -> bool:
        """Whether a latent variable was summed out of it."""
        return is_marginal(self.op)

    @cached_property
    def unsummed(self) -> list[Node]:
        """Its distribution given any such latents, and then theirs. Those are drawn, not cut."""
        return [Node(self.name, x.type(), x, None) for x in _unsummed(self.dist)]

    @property
    def family(self) -> str:
        if self.marginal and (self.logp.ndim or not self.value.ndim):
            # Its rows choose their components one by one, unlike those of a change point.
            return "MarginalMixture"
        return family_of(self.op) or type(self.op).__name__

    @cached_property
    def families(self) -> set[str]:
        return families_in(self.dist)

    @property
    def from_library(self) -> bool:
        """Whether every part of the density is one of PyMC's own distributions."""
        return not self.families & {"Custom", "Derived", "Marginal"}

    @property
    def unweighted(self) -> list[Any]:
        """The candidates for a normalised log density: as written, and without its weights."""
        return [self.logp, *([self.weighted.logp] if self.weighted else [])]

    @property
    def parameters(self) -> list[Any]:
        """The distribution's parameters; or all of its inputs, if it has no signature."""
        if self.marginal:
            # Its own inputs are bare variables, which would not show what scales what.
            return [parameter for part in self.unsummed for parameter in part.parameters]
        described = getattr(self.op, "signature", None)
        return list(self.op.dist_params(self.dist.owner) if described else self.dist.owner.inputs)

    @property
    def kind(self) -> str:
        """What the transform does to the elements: one of the values of `KINDS`, or "other"."""
        own = KINDS.get(type(self.transform).__name__, "other")
        return "correlations" if self.by_correlations else own

    @cached_property
    def own_transform(self) -> bool:
        """Whether the user chose the transform, which may then cut the support."""
        if self.transform is None:
            return False
        dist = self.dist.owner.inputs[0] if self.family == "DimShuffle" else self.dist
        default = _default_transform(dist.owner.op, dist)
        if default is None or default.name != self.transform.name:
            return True
        if default.name != "interval":
            return False
        # Intervals share a name, whatever their ends.
        usual = default.backward(self.as_sampled.raw, *dist.owner.inputs)
        return not equal_computations([usual], [self.as_sampled.backward])

    @property
    def flat(self) -> bool:
        return self.family in ("Flat", "HalfFlat")

    @property
    def improper(self) -> set[str]:
        """The flat families in it, such as a random walk's start."""
        return self.families & {"Flat", "HalfFlat"}

    @property
    def easy_to_draw(self) -> bool:
        """Whether draws exist, and need neither a compiled loop nor the user's own code."""
        looping = any(isinstance(op, Scan) for op in operations([self.dist]))
        return not (looping or self.improper or self.families & {"Custom", "ICAR"})

    @property
    def independent(self) -> bool:
        """Whether the elements are independent given the parents."""
        known = (
            all(part.from_library for part in self.unsummed) if self.marginal else self.from_library
        )
        scalar = known and self.logp.ndim == self.value.ndim
        return self.separable or (scalar and self.kind in ("identity", "elementwise"))

    @cached_property
    def unconstrained(self) -> Unconstrained:
        """The bijection that this package works through."""
        if self.non_centred:
            return self.non_centred
        if type(self.transform).__name__ == "CircularTransform":
            # PyMC's own is periodic, and so has infinite mass.
            return self._through(pm.distributions.transforms.Interval(-np.pi, np.pi))
        return self.as_sampled

    @cached_property
    def as_sampled(self) -> Unconstrained:
        """The bijection that PyMC samples through."""
        return self._through(self.transform)

    def _through(self, transform: Any) -> Unconstrained:
        """The graphs of a PyMC transform, applied to this variable."""
        if transform is None:
            raw = self.value.type()
            return Unconstrained(raw, raw, pt.zeros_like(raw), self.value)
        inputs = self.original.owner.inputs
        forward = transform.forward(labelled_like(self.value, self.original), *inputs)
        raw = pt.tensor(dtype=self.value.dtype, shape=forward.type.shape)
        labelled = labelled_like(raw, forward)
        backward = transform.backward(labelled, *inputs)
        if is_labelled(backward):
            backward = backward.transpose(*self.original.dims)
        log_jacobian = transform.log_jac_det(labelled, *inputs)
        return Unconstrained(raw, *plain([backward, log_jacobian, forward]))

    @property
    def scale(self) -> Any | None:
        """Of a variable that could be written as location + scale × a standard variable."""
        if self.family not in LOCATION_SCALE or self.own_transform:
            return None
        return self.parameters[LOCATION_SCALE[self.family]]

    def without_centring(self, allow_zero_scale: bool = False) -> Node:
        """The non-centred parameterisation: the same variable, with standard coordinates.

        With `allow_zero_scale`, a normal's `logp` becomes that of the coordinates, which is finite
        at a scale of zero. Otherwise it stays the variable's own, and the Jacobian makes up the
        difference.
        """
        base, scale = self.as_sampled, self.scale
        location = self.parameters[i - 1] if (i := LOCATION_SCALE[self.family]) else 0
        backward, forward = location + scale * base.backward, (base.forward - location) / scale
        if allow_zero_scale:
            bijection = Unconstrained(base.raw, backward, pt.zeros(()), forward)
            return replace(self, logp=-0.5 * (base.raw**2 + LOG_2PI), non_centred=bijection)
        log_jacobian = pt.log(scale) * pt.ones_like(base.raw)
        return replace(self, non_centred=Unconstrained(base.raw, backward, log_jacobian, forward))
