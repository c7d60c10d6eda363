"""Operations with no batched rule (scans, ODEs, users' own): PyTensor runs them point by point."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pytensor
from pytensor.graph.basic import Constant
from pytensor.graph.op import HasInnerGraph
from pytensor.tensor.random.type import RandomType

from .step import Operand, Step


def point_by_point(
    node: Any, operands: list[Operand], mode: str | None, rng: Callable[[], np.random.Generator]
) -> Step:
    """A step that returns a list with every output of the node."""
    random = [isinstance(v.type, RandomType) for v in node.inputs]
    fed = [i for i, v in enumerate(node.inputs) if not isinstance(v, Constant)]
    inputs = [v.type() if i in fed else v for i, v in enumerate(node.inputs)]
    outputs = node.op.make_node(*inputs).outputs
    arrays = [j for j, v in enumerate(outputs) if not isinstance(v.type, RandomType)]
    real = [j for j in arrays if "float" in str(getattr(outputs[j], "dtype", ""))]
    # Only a loop inside the operation repays compilation.
    looping = isinstance(node.op, HasInnerGraph)
    mode = mode if looping else "FAST_COMPILE"

    def build(extra: list[Any], results: list[Any]) -> Any:
        arguments = [inputs[i] for i in fed] + extra
        return pytensor.function(
            arguments, results, mode=mode, on_unused_input="ignore", allow_input_downcast=True
        )

    def points(args: tuple[Any, ...]) -> list[list[Any]]:
        rows = max((len(a) for a, o in zip(args, operands) if o.varies), default=1)

        def value(i: int, row: int) -> Any:
            if random[i]:
                return rng().spawn(1)[0]
            return args[i][row] if operands[i].varies else operands[i].value

        return [[value(i, row) for i in fed] for row in range(rows)]

    function = build([], [outputs[j] for j in arrays])

    def forward(*args: Any) -> list[Any]:
        columns = dict(zip(arrays, zip(*(function(*point) for point in points(args)))))
        return [np.array(columns[j]) if j in columns else None for j in range(len(outputs))]

    @cache
    def pullback(i: int) -> Any:
        cotangents = {outputs[j]: outputs[j].type() for j in real}
        try:
            gradient = pytensor.grad(
                None, inputs[i], known_grads=cotangents, disconnected_inputs="ignore"
            )
        except (NotImplementedError, pytensor.gradient.NullTypeGradError) as error:
            raise ValueError(
                f"The model uses {node.op}, which has no gradient. Give that operation one, or "
                "write it with PyTensor's own functions."
            ) from error
        return build(list(cotangents.values()), [gradient])

    def backward(i: int, gs: list[Any], outs: list[Any], *args: Any) -> np.ndarray:
        gs = [np.zeros_like(outs[j]) if gs[j] is None else gs[j] for j in real]
        rows = enumerate(points(args))
        return np.array([pullback(i)(*point, *(g[row] for g in gs))[0] for row, point in rows])

    return Step(forward, backward)
