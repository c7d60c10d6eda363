"""Random operations, for simulating data from a model."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable

from .step import PYTHON_CALL, Operand, Step, is_rng, with_ndim

Source = Callable[[], np.random.Generator]
# Rounds of rejection sampling. A truncation that keeps 1% of the probability fails them twice in
# 10⁹ draws; one that keeps far less would take too long.
MAX_REJECTIONS = 2000


def operations(graphs: Sequence[Any]) -> Iterator[Any]:
    """Every operation in the graphs, and in the graphs inside those."""
    for op in (v.owner.op for v in ancestors(graphs) if v.owner):
        yield op
        if isinstance(op, HasInnerGraph):
            yield from operations(op.inner_outputs)


def draws_in_a_loop(node: Any) -> bool:
    """Whether an operation with an inner graph makes its draws in a scan."""
    random = any(map(is_rng, node.inputs))
    return random and any(isinstance(op, Scan) for op in operations(node.op.inner_outputs))


def _broadcasts(op: RandomVariable) -> bool:
    """Whether the generator is known to take a leading axis that the model does not have."""
    module = type(op).__module__
    scalar = module.endswith((".continuous", ".discrete")) and not any(op.ndims_params)
    return module.startswith("pytensor.") or (module.startswith("pymc.") and scalar)


def _row_by_row(op: RandomVariable, operands: Sequence[Operand], rng: Source) -> Step:
    """Draw with one call for each point, so that the generator sees the shapes that PyMC passes."""
    size = None if operands[1].value is None else tuple(map(int, operands[1].value))

    def forward(marker: np.ndarray, _: Any, *parameters: Any) -> np.ndarray:
        def at(row: int) -> list[Any]:
            pairs = zip(parameters, operands[2:])
            return [np.asarray(p[row]) if o.varies else o.value for p, o in pairs]

        return np.array([op.rng_fn(rng(), *at(row), size) for row in range(len(marker))], op.dtype)

    return Step(forward, overhead=PYTHON_CALL)


def _batched(op: RandomVariable, operands: Sequence[Operand], rng: Source) -> Step:
    """Draw a whole batch in one call, if the generator allows it.

    The step's first input is `Tracer.marker`, which has the batch's length.
    """
    if not _broadcasts(op):
        return _row_by_row(op, operands, rng)
    size, core = operands[1].value, list(zip(operands[2:], op.ndims_params))
    if size is None:
        size = np.broadcast_shapes(*(np.shape(o.value)[: np.ndim(o.value) - k] for o, k in core))

    # pm.Data stores a count of trials as a float, which NumPy's generators reject.
    whole = ["int" in op.dtype and not o.varies and not np.any(o.value % 1) for o in operands[2:]]

    def forward(marker: np.ndarray, _: Any, *values: np.ndarray) -> np.ndarray:
        parameters = (p.astype(int) if is_whole else p for p, is_whole in zip(values, whole))
        aligned = [with_ndim(p, 1 + len(size) + k) for p, k in zip(parameters, op.ndims_params)]
        shape = (len(marker), *map(int, size))
        if op.name == "categorical":  # PyTensor's own loops over the elements
            return (rng().uniform(size=(*shape, 1)) > aligned[0].cumsum(-1)[..., :-1]).sum(-1)
        return np.asarray(op.rng_fn(rng(), *aligned, shape))

    return Step(forward)


def _by_rejection(base: Step) -> Step:
    """Rejection sampling of a truncated distribution. The last two inputs are its bounds."""

    def forward(*args: np.ndarray) -> np.ndarray:
        draws = base.forward(*args[:-2])
        lower, upper = (with_ndim(x, draws.ndim) for x in args[-2:])
        for _ in range(MAX_REJECTIONS):
            if not (rejected := (draws < lower) | (draws > upper)).any():
                return draws
            draws = np.where(rejected, base.forward(*args[:-2]), draws)
        raise ValueError("the truncation leaves almost no probability")

    return Step(forward)


def sampling(node: Any, operands: Sequence[Operand], rng: Source) -> Step | None:
    """The step for a random variable, if it is one that NumPy can draw in batches."""
    if isinstance(node.op, RandomVariable):
        return _batched(node.op, operands, rng)
    base = getattr(node.op, "base_rv_op", None)  # of pm.Truncated
    if isinstance(base, RandomVariable) and draws_in_a_loop(node):
        return _by_rejection(_batched(base, operands[:-2], rng))
    return None
