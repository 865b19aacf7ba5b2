"""Defines operators in `torch.ops.cm`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

LIBRARY = torch.library.Library("cm", "DEF")

Arguments = SimpleNamespace
TensorType = tuple[tuple[int, ...], torch.dtype]
Reference = Callable[[Arguments], Tensor | tuple[Tensor, ...]]
ShapeFunction = Callable[[Arguments], list[TensorType]]


@dataclass(frozen=True)
class Operator:
    """`reference` takes and returns its activations with one more axis in front: the samples.

    `shapes` sees them without it. Scratch, where an operator has any, is one more result, so that
    ExecuTorch plans it; neither function returns it.
    """

    name: str
    activations: tuple[str, ...]
    shapes: ShapeFunction
    reference: Reference
    scratch: Callable[[Arguments], int] | None

    @property
    def overload(self) -> torch._ops.OpOverload:
        return getattr(torch.ops.cm, self.name).default

    @property
    def argument_names(self) -> list[str]:
        return [argument.name for argument in self.overload._schema.arguments]

    def bind(self, values: Sequence[Any]) -> Arguments:
        return Arguments(**dict(zip(self.argument_names, values, strict=True)))

    def run(self, arguments: Arguments, convert: Callable[[Any], Tensor]) -> tuple[Tensor, ...]:
        """Runs the reference, with `convert` applied to each activation."""
        given = dict(vars(arguments))
        for name in self.activations:
            value = given[name]
            if isinstance(value, list | tuple):
                given[name] = [convert(item) for item in value]
            elif value is not None:
                given[name] = convert(value)
        results = self.reference(Arguments(**given))
        return results if isinstance(results, tuple) else (results,)

    def result_types(self, arguments: Arguments) -> list[TensorType]:
        scratch = [((self.scratch(arguments),), torch.uint8)] if self.scratch else []
        return self.shapes(arguments) + scratch


OPERATORS: dict[str, Operator] = {}


def like(name: str) -> ShapeFunction:
    """The shape function of an operator whose result has the type of the argument `name`."""
    return lambda a: [(tuple(getattr(a, name).shape), getattr(a, name).dtype)]


def operator(
    parameters: str,
    shapes: ShapeFunction,
    activations: tuple[str, ...] = ("input",),
    results: tuple[str, ...] = ("out",),
    scratch: Callable[[Arguments], int] | None = None,
) -> Callable[[Reference], Operator]:
    """Defines the operator that the decorated reference is named after, and its out variant."""

    def define(reference: Reference) -> Operator:
        name = reference.__name__
        defined = OPERATORS[name] = Operator(name, activations, shapes, reference, scratch)
        outs = [*results, "scratch"] if scratch else list(results)
        aliased = [f"Tensor({chr(ord('a') + index)}!)" for index in range(len(outs))]
        out_parameters = ", ".join(f"{t} {out}" for t, out in zip(aliased, outs, strict=True))

        def returning(types: list[str]) -> str:
            return types[0] if len(types) == 1 else f"({', '.join(types)})"

        LIBRARY.define(f"{name}({parameters}) -> {returning(['Tensor'] * len(outs))}")
        LIBRARY.define(f"{name}.out({parameters}, *, {out_parameters}) -> {returning(aliased)}")

        def compute(*values: Any) -> Any:
            arguments = defined.bind(values)
            tensors = [
                result[0].clone(memory_format=torch.contiguous_format)
                for result in defined.run(arguments, lambda tensor: tensor[None])
            ]
            if scratch:
                tensors.append(torch.zeros(scratch(arguments), dtype=torch.uint8))
            return tensors[0] if len(outs) == 1 else tuple(tensors)

        def fake(*values: Any) -> Any:
            types = defined.result_types(defined.bind(values))
            tensors = [torch.empty(shape, dtype=dtype) for shape, dtype in types]
            return tensors[0] if len(outs) == 1 else tuple(tensors)

        LIBRARY.impl(name, compute, "CompositeExplicitAutograd")
        torch.library.register_fake(f"cm::{name}", fake, lib=LIBRARY)
        return defined

    return define
