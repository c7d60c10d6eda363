"""Operations with no batched rule (scans, ODEs, users' own): PyTensor runs them point by point.

A value that cannot be stacked, because it is sparse or its shape depends on the point, is boxed:
its batch is an array of Python objects. Whatever reads it runs here too.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pytensor
from pytensor.graph.basic import Constant
from pytensor.graph.op import HasInnerGraph
from pytensor.tensor import TensorType
from pytensor.tensor.blockwise import Blockwise

from ..._errors import Refused
from .step import PYTHON_CALL, Operand, Step, core_op, is_rng, library_name, perform

# What NumPy, SciPy and math raise for a value out of range. LinAlgError is a ValueError.
NUMERICAL_ERRORS = ValueError, ArithmeticError
# Rough costs of one point: the call with the handling of its arguments, and more if the operation
# has a loop inside. They only plan how much work a model is given.
CALL_COST, LOOP_COST = 2 * PYTHON_CALL, 5 * PYTHON_CALL


def box(values: Sequence[Any]) -> np.ndarray:
    """A batch as an array of Python objects, one for each point."""
    return np.fromiter(values, object, len(values))


def stacked(values: Sequence[Any], source: Any) -> np.ndarray:
    """A batch as one array. `source` is named in the refusal if the shapes differ."""
    if len({np.shape(value) for value in values}) > 1:
        raise Refused(
            f"The shape of {source} depends on the parameters. Write it with a fixed shape, such "
            "as with pm.math.switch."
        )
    return np.array(list(values))


def boxed_outputs(node: Any, operands: Sequence[Operand]) -> list[bool]:
    """Which outputs must be boxed: those that are not dense tensors, or whose shape may vary."""
    op, name = node.op, library_name(node.op)
    # An integer or boolean input that varies may set the output's size.
    sizing = any(o.varies and not o.boxed and o.value.dtype.kind != "f" for o in operands)
    may_vary = (
        any(o.boxed for o in operands[: 1 if "IncSubtensor" in name else None])
        or name in ("Nonzero", "Unique", "ARange")
        or (sizing and "IncSubtensor" not in name and not isinstance(op, HasInnerGraph | Blockwise))
    )
    return [
        type(v.type) is not TensorType or (may_vary and None in v.type.shape) for v in node.outputs
    ]


def point_by_point(
    node: Any, operands: Sequence[Operand], mode: str | None, rng: Callable[[], np.random.Generator]
) -> Step:
    """A step that returns a list with every output of the node."""
    random = list(map(is_rng, node.inputs))
    fed = [i for i, v in enumerate(node.inputs) if not isinstance(v, Constant)]
    inputs = [v.type() if i in fed else v for i, v in enumerate(node.inputs)]
    outputs, boxed = node.op.make_node(*inputs).outputs, boxed_outputs(node, operands)
    arrays = [j for j, v in enumerate(outputs) if not is_rng(v)]
    real = [j for j in arrays if "float" in str(getattr(outputs[j], "dtype", ""))]
    # Only a loop inside the operation repays compilation.
    looping = isinstance(core_op(node), HasInnerGraph)
    mode = mode if looping else "FAST_COMPILE"

    def build(extra: list[Any], results: list[Any]) -> Callable[..., list[Any]]:
        arguments = [inputs[i] for i in fed] + extra
        function = pytensor.function(
            arguments, results, mode=mode, on_unused_input="ignore", allow_input_downcast=True
        )
        return lambda point, *more: function(*(point[i] for i in fed), *more)

    def points(args: tuple[Any, ...]) -> list[list[Any]]:
        rows = max((len(a) for a, o in zip(args, operands) if o.varies), default=1)

        def value(i: int, row: int) -> Any:
            if random[i]:
                return rng().spawn(1)[0]
            return args[i][row] if operands[i].varies else operands[i].value

        return [[value(i, row) for i in range(len(args))] for row in range(rows)]

    def directly(point: list[Any]) -> list[Any]:
        return perform(node, [as_declared(x, v) for x, v in zip(point, node.inputs)])

    # A user's operation may have only a C or a Numba implementation.
    direct = library_name(node.op) and not looping and not any(random)
    function = directly if direct else build([], [outputs[j] for j in arrays])

    undefined: list[Any] = []

    def guarded(point: list[Any]) -> list[Any]:
        """The outputs at one point, or NaN if the operation fails numerically there.

        A search goes far beyond the posterior, where a solver may give up. A failure at the first
        point, the example, is raised instead: the operation has not yet been seen to work.
        """
        try:
            values = function(point)
        except NUMERICAL_ERRORS:
            if not undefined or any(random):
                raise
            return undefined
        if not undefined:
            undefined.extend(x * np.nan if j in real else x for j, x in zip(arrays, values))
        return values

    def forward(*args: Any) -> list[Any]:
        columns = dict(zip(arrays, zip(*map(guarded, points(args)))))
        batches = {j: box(x) if boxed[j] else stacked(x, node.op) for j, x in columns.items()}
        return [batches.get(j) for j in range(len(outputs))]

    @cache
    def pullback(i: int) -> Any:
        """PyTensor's vector-Jacobian product for input `i`, built when it is first needed."""
        cotangents = {outputs[j]: outputs[j].type() for j in real}
        try:
            gradient = pytensor.grad(
                None, inputs[i], known_grads=cotangents, disconnected_inputs="ignore"
            )
        except (NotImplementedError, ValueError, pytensor.gradient.NullTypeGradError) as error:
            raise Refused(
                f"The model uses {node.op}, whose gradient PyTensor cannot take. Give that "
                "operation one, or write it with dense arrays and PyTensor's own functions."
            ) from error
        return build(list(cotangents.values()), [gradient])

    def backward(i: int, gs: list[Any], outs: list[Any], *args: Any) -> np.ndarray:
        gs = [0 * outs[j] if gs[j] is None else gs[j] for j in real]
        first, pulled = outs[real[0]], []
        dense = not boxed[real[0]] and first.size
        for row, point in enumerate(points(args)):
            if dense and np.isnan(first[row]).all():  # the forward pass failed here
                pulled.append(point[i] * np.nan)
            else:
                pulled.append(pullback(i)(point, *(g[row] for g in gs))[0])
        return box(pulled) if operands[i].boxed else np.array(pulled)

    return Step(forward, backward, LOOP_COST if looping else CALL_COST)


def as_declared(value: Any, variable: Any) -> Any:
    """A value in its variable's own dtype. Programs use float64, which an operation may reject."""
    return np.asarray(value, variable.dtype) if type(variable.type) is TensorType else value
