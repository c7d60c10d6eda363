"""One random variable of a model, as graphs over placeholders for the variables' values."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pytensor.graph import FunctionGraph, rewrite_graph
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan

from .._numerics.density import LOG_2PI

# Transforms by what they do to a variable's elements.
KINDS = {
    "NoneType": "identity",
    **dict.fromkeys(["LogTransform", "LogOddsTransform", "LogExpM1"], "elementwise"),
    **dict.fromkeys(["Interval", "IntervalTransform", "CircularTransform"], "elementwise"),
    "ZeroSumTransform": "zero sum",
    **dict.fromkeys(["SimplexTransform", "SumTo1"], "simplex"),
    **dict.fromkeys(["Ordered", "ChainedTransform"], "ordered"),
}


def is_labelled(variable: Any) -> bool:
    """Whether this is a variable of pymc.dims."""
    return type(variable.type).__name__ == "XTensorType"


def labelled_like(tensor: Any, like: Any) -> Any:
    if not is_labelled(like):
        return tensor
    from pytensor.xtensor import as_xtensor

    return as_xtensor(tensor, dims=like.dims)


def rewritten(graphs: list[Any], *rewrites: str) -> list[Any]:
    """Rewritten copies, with the very same inputs and shared variables."""
    copy = FunctionGraph(outputs=graphs, clone=True, copy_inputs=False, copy_orphans=False)
    # One of the C backend's rewrites would run a compiler, to look for a BLAS.
    return list(rewrite_graph(copy, include=rewrites, exclude=["cxx_only"]).outputs)


def plain(graphs: list[Any]) -> list[Any]:
    """The same graphs with ordinary tensors in place of pymc.dims' labelled ones."""
    if not any(map(is_labelled, ancestors(graphs))):
        return graphs
    graphs = [g.values if is_labelled(g) else g for g in graphs]
    return rewritten(graphs, "lower_xtensor")


def _loops(graphs: list[Any]) -> bool:
    ops = [v.owner.op for v in ancestors(graphs) if v.owner]
    inner = (op.inner_outputs for op in ops if isinstance(op, HasInnerGraph))
    return any(isinstance(op, Scan) for op in ops) or any(map(_loops, inner))


@dataclass(frozen=True)
class Unconstrained:
    """A variable's value and log Jacobian from `raw`, and `raw` from its value."""

    raw: Any
    backward: Any
    log_jacobian: Any
    forward: Any


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    value: Any  # the placeholder
    original: Any  # the distribution given its parents' placeholders, labelled if the model's is
    logp: Any  # not summed
    transform: Any = None
    data: Any = None
    non_centred: Unconstrained | None = None

    @cached_property
    def dist(self) -> Any:
        return plain([self.original])[0]

    @property
    def op(self) -> Any:
        return self.dist.owner.op

    @property
    def family(self) -> str:
        return type(self.op).__name__.strip("_").removesuffix("RV")

    @property
    def parameters(self) -> list[Any]:
        described = getattr(self.op, "signature", None)
        return list(self.op.dist_params(self.dist.owner) if described else self.dist.owner.inputs)

    @property
    def kind(self) -> str:
        return KINDS.get(type(self.transform).__name__, "other")

    @cached_property
    def own_transform(self) -> bool:
        """Whether the user chose the transform, which may then cut the support."""
        if self.transform is None:
            return False
        dist = self.dist.owner.inputs[0] if self.family == "DimShuffle" else self.dist
        default = _default_transform(dist.owner.op, dist)
        return default is None or default.name != self.transform.name

    @property
    def flat(self) -> bool:
        return self.family in ("Flat", "HalfFlat")

    @property
    def easy_to_draw(self) -> bool:
        """Whether draws exist, and need neither a compiled loop nor the user's own code."""
        return not (self.flat or "CustomDist" in self.family or _loops([self.dist]))

    @property
    def independent(self) -> bool:
        """Whether the elements are independent given the parents."""
        return self.logp.ndim == self.value.ndim and self.kind in ("identity", "elementwise")

    @cached_property
    def unconstrained(self) -> Unconstrained:
        if self.non_centred:
            return self.non_centred
        if type(self.transform).__name__ == "CircularTransform":
            # PyMC's own is periodic, and so has infinite mass.
            return self._through(pm.distributions.transforms.Interval(-np.pi, np.pi))
        return self.as_sampled

    @cached_property
    def as_sampled(self) -> Unconstrained:
        return self._through(self.transform)

    def _through(self, transform: Any) -> Unconstrained:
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
    def normal_scale(self) -> Any | None:
        """The scale of a variable that could be written as location + scale × standard normal."""
        if self.family not in ("Normal", "ZeroSumNormal") or self.own_transform:
            return None
        return self.parameters[self.family == "Normal"]

    def without_centring(self, allow_zero_scale: bool = False) -> "Node":
        """The same variable with those standard normals as its coordinates."""
        base, scale = self.as_sampled, self.normal_scale
        location = self.parameters[0] if self.family == "Normal" else 0
        backward, forward = location + scale * base.backward, (base.forward - location) / scale
        if allow_zero_scale:
            chart = Unconstrained(base.raw, backward, pt.zeros(()), forward)
            return replace(self, logp=-0.5 * (base.raw**2 + LOG_2PI), non_centred=chart)
        log_jacobian = pt.log(scale) * pt.ones_like(base.raw)
        return replace(self, non_centred=Unconstrained(base.raw, backward, log_jacobian, forward))
