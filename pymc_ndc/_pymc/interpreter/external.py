"""A step of our own inside a graph, for what a graph cannot say, such as solving an equation."""

from typing import Any

from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from .step import Step


class External(Op):
    """An operation on one input that only a `Program` can run."""

    def __init__(self, step: Step, output_type: Any) -> None:
        self.step, self.output_type = step, output_type

    def make_node(self, x: Any) -> Any:
        return Apply(self, [x], [self.output_type()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = self.step.forward(inputs[0][None])[0]
