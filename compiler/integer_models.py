"""What an imported integer graph needs in place of the quantiser."""

from contextlib import closing
from typing import Any

from torch import Tensor

from cortex_m.compiler import stand_ins
from cortex_m.compiler.calibration import Calibration
from cortex_m.compiler.options import AUTO, Options
from cortex_m.compiler.samples import Feeding
from cortex_m.errors import CompileError
from cortex_m.frontends.imported import ImportedGraph


def check_options(model: ImportedGraph, options: Options) -> None:
    """An option that asks for other scales or widths than the file's cannot be met."""
    widths = {str(layer.output.dtype).removeprefix("torch.") for layer in model.graph.layers}
    ports = {str(value.dtype) for value in (*model.graph.inputs, *model.graph.outputs)}
    conflicts = {
        "activations": options.activations not in (AUTO, *widths),
        "io": options.io == "int16" and ports != {"torch.int16"},
        "module_activations": bool(options.module_activations),
        "module_weights": bool(options.module_weights),
        "weight_bits": options.weight_bits == 4,
        "input_quantization": bool(options.fixed_inputs),
    }
    if named := [option for option, conflict in conflicts.items() if conflict]:
        raise CompileError(
            f"this {model.source} file is quantised already, and keeps its types and scales, so "
            f"{' and '.join(named)} cannot apply; leave that out, or compile the float model"
        )


def example_for(model: ImportedGraph, calibration: Any, options: Options) -> list[Tensor]:
    """One encoded call, for the self-test. Data is of no other use to such a model."""
    if calibration is None:
        return stand_ins.encoded_call_for(model.graph)
    ports = model.graph.input_ports
    with closing(Calibration(calibration)) as samples:
        shapes = {name: p.shape for name, p in zip(model.input_names, ports, strict=True)}
        samples.read(shapes, feeding=Feeding(bool(model.graph.states), options.stream_axis))
        return [port.encode(x[None])[0] for port, x in zip(ports, samples[0], strict=True)]
