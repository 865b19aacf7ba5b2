"""Folds an add into the convolution or linear layer that makes its later operand."""

from cortex_m.kernels.micro import MICRO_KERNELS
from cortex_m.ops import convolution, elementwise
from cortex_m.ops.program import Layer, Program
from cortex_m.passes.program_pass import ProgramPass


def _fused(producer: Layer, add: Layer) -> Layer:
    a = add.arguments
    if a.a is producer.outputs[0]:
        residual, parameters = a.b, [*a.short_form, *a.a_addend, *a.b_addend]
    else:
        swapped = [a.short_form[1], a.short_form[0], *a.short_form[2:]]
        residual, parameters = a.a, [*swapped, *a.b_addend, *a.a_addend]
    layer = convolution.weighted_layer(
        producer.operator,
        MICRO_KERNELS[producer.arguments.kernel].isa,
        convolution.weights_of(producer.arguments),
        producer.module,
        **{**vars(producer.arguments), "residual": residual, "add": [*parameters, *a.output]},
    )
    layer.outputs, layer.probe = add.outputs, add.probe
    return layer


class FuseResidualAddPass(ProgramPass):
    """The layer's own result is still rounded to int8, so no bit changes; it is just not stored."""

    def rewrite(self, program: Program) -> bool:
        readers = program.readers()
        position = {value: i for i, layer in enumerate(program.layers) for value in layer.outputs}
        fused = set()
        for layer in list(program.layers):
            if layer.operator is not elementwise.add:
                continue
            later = max(layer.inputs, key=lambda value: position.get(value, -1))
            if later not in position or len(readers[later]) > 1:
                continue
            producer = program.layers[position[later]]
            if (
                producer.operator in (convolution.conv2d, convolution.linear)
                and not producer.arguments.add
                and layer.arguments.a.shape == layer.arguments.b.shape
            ):
                program.layers[position[later]] = _fused(producer, layer)
                position[layer.outputs[0]] = position[later]
                fused.add(layer)
        program.layers = [layer for layer in program.layers if layer not in fused]
        return bool(fused)
