"""Random operations, for simulating data from a model."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from .step import Operand, Step

Source = Callable[[], np.random.Generator]
MOST_REJECTIONS = 2000


def draws_in_a_loop(node: Any) -> bool:
    """Whether an operation with an inner graph makes its draws in a scan."""
    inner = (v.owner.op for v in ancestors(node.op.inner_outputs) if v.owner)
    random = any(isinstance(v.type, RandomType) for v in node.inputs)
    return random and any(isinstance(op, Scan) for op in inner)


def _plain(op: RandomVariable, operands: list[Operand], rng: Source) -> Step:
    size, core = operands[1].value, list(zip(operands[2:], op.ndims_params))
    if size is None:
        size = np.broadcast_shapes(*(np.shape(o.value)[: np.ndim(o.value) - k] for o, k in core))

    def forward(clock: np.ndarray, _: Any, *parameters: np.ndarray) -> np.ndarray:
        aligned = [
            p.reshape(len(p), *(1,) * (len(size) + k + 1 - p.ndim), *p.shape[1:])
            for p, k in zip(parameters, op.ndims_params)
        ]
        shape = (len(clock), *map(int, size))
        if op.name == "categorical":  # PyTensor's own loops over the elements
            return (rng().uniform(size=(*shape, 1)) > aligned[0].cumsum(-1)[..., :-1]).sum(-1)
        return np.asarray(op.rng_fn(rng(), *aligned, shape))

    return Step(forward)


def _by_rejection(base: Step) -> Step:
    def forward(*args: np.ndarray) -> np.ndarray:
        draws = base.forward(*args[:-2])
        lower, upper = (
            x.reshape(len(x), *(1,) * (draws.ndim - x.ndim), *x.shape[1:]) for x in args[-2:]
        )
        for _ in range(MOST_REJECTIONS):
            if not (rejected := (draws < lower) | (draws > upper)).any():
                return draws
            draws = np.where(rejected, base.forward(*args[:-2]), draws)
        raise ValueError("the truncation leaves almost no probability")

    return Step(forward)


def sampling(node: Any, operands: list[Operand], rng: Source) -> Step | None:
    """The step for a random variable, if it is one that NumPy can draw in batches."""
    if isinstance(node.op, RandomVariable):
        return _plain(node.op, operands, rng)
    base = getattr(node.op, "base_rv_op", None)  # of pm.Truncated
    if isinstance(base, RandomVariable) and draws_in_a_loop(node):
        return _by_rejection(_plain(base, operands[:-2], rng))
    return None
