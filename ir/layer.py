"""One use of an operator."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from cortex_m.ir.operator import Operator, require
from cortex_m.ir.values import Quantization, TensorType, Value


@dataclass(frozen=True, eq=False)
class Probe:
    """Ties a layer's first output to the float tensor `name`: element i of that is `index[i]`."""

    name: str
    index: Tensor
    quantization: Quantization


@dataclass(eq=False)
class Layer:
    """`module` is where the user wrote it."""

    operator: Operator
    operands: list[Value | None]
    outputs: list[Value]
    module: str = ""
    probe: Probe | None = None

    @classmethod
    def of(cls, operator: Operator, *operands: Value | None) -> "Layer":
        """With new outputs. Optional operands at the end may be left out."""
        given = [*operands, *[None] * (len(operator.operands) - len(operands))]
        layer = cls(operator, given, [])
        layer.outputs = [Value(*type_) for type_ in layer.result_types()]
        return layer

    @property
    def inputs(self) -> list[Value]:
        return [value for value in self.operands if value is not None]

    @property
    def input(self) -> Value:
        return self.inputs[0]

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def macs(self) -> int:
        return self.operator.macs(*self.operands)

    def result_types(self) -> list[TensorType]:
        rank = self.operator.axes.value
        require(rank in (None, len(self.input.shape)), f"its input must have {rank} axes")
        return self.operator.result_types(*self.operands)

    def run(self, tensor_of: Callable[[Value], Tensor]) -> tuple[Tensor, ...]:
        """The reference's results, given each operand as [samples, *shape]."""
        results = self.operator.reference(*(value and tensor_of(value) for value in self.operands))
        return results if isinstance(results, tuple) else (results,)
