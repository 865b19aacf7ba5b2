"""A float model and its data, in the form that the quantiser takes them."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind, TensorArgument
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_flatten_with_path, tree_leaves, tree_unflatten

from cortex_m.compiler import eager, stand_ins
from cortex_m.compiler.calibration import Calibration
from cortex_m.compiler.capture import capture
from cortex_m.compiler.closed_loop import record_states
from cortex_m.compiler.console import stage
from cortex_m.compiler.eager import FloatModel
from cortex_m.compiler.exporting import as_exported, is_converted
from cortex_m.compiler.options import Options
from cortex_m.compiler.passed_state import Interface, feed_back
from cortex_m.compiler.samples import CallFile, Feeding
from cortex_m.errors import CompileError, faults_as_refusals
from cortex_m.frontends.imported import ImportedModule
from cortex_m.ops import aten
from cortex_m.quantizer.given_scales import complete_scales
from cortex_m.quantizer.states import input_nodes, states_of
from cortex_m.quantizer.whole_numbers import (
    input_quantization,
    note_values,
    round_whole_indices,
    takes_integers,
)


@dataclass(frozen=True)
class Source:
    """`captured` is never changed. `as_written` gives the outputs that it should, for each call.

    A call of the `calibration` has the inputs, and then any states. `data` is what the user gave,
    if anything. Only an imported model's outputs have names.
    """

    captured: GraphModule
    as_written: FloatModel
    calibration: CallFile
    data: Calibration | None
    input_names: list[str]
    output_names: list[str] | None
    is_row_major: bool = False


def _keys_of_outputs(program: ExportedProgram) -> list[str]:
    """Each output's key in the dictionary or named tuple that the model returns, or else ""."""
    specs = [x for x in program.graph_signature.output_specs if x.kind is OutputKind.USER_OUTPUT]
    returned = tree_unflatten(list(range(len(specs))), program.call_spec.out_spec)
    return [
        next((str(getattr(key, "key", getattr(key, "name", ""))) for key in path), "")
        for path, position in tree_flatten_with_path(returned)[0]
        if isinstance(specs[position].arg, TensorArgument)
    ]


def _through(interface: Interface, model: FloatModel) -> FloatModel:
    def run(call: tuple[Any, ...]) -> list[Any]:
        results = model(tuple(call[position] for position in interface.arguments))
        return [results[position] for position in interface.outputs]

    return run


def _note_values(node: Node, values: Iterable[Tensor], name: str, is_integer: bool) -> None:
    reach = note_values(node, values, is_integer)
    if (kept := input_quantization(node)) and reach > kept.limits[1]:
        raise CompileError(
            f"{name} reaches {reach:,.0f}, but it keeps its own numbers in "
            f"{8 * kept.dtype.itemsize} bits"
        )


def read_source(
    model: Any,
    calibration: Any,
    options: Options,
    after_phase: Callable[[str, GraphModule], None],
    cleanup: ExitStack,
) -> Source:
    """It can be used until the `cleanup`, which leaves the model as it was."""
    data = None
    if calibration is not None:
        data = cleanup.enter_context(closing(Calibration(calibration)))
    with stage("Exporting"), faults_as_refusals():
        exported = as_exported(model, data, options.state)
        captured, original = capture(exported)
        input_names = [node.target for node in input_nodes(captured)]
        output_names = _keys_of_outputs(exported.program) if options.state else None
        if isinstance(model, ImportedModule):
            input_names, output_names = model.input_names, model.output_names
        interface = feed_back(captured, options.state, input_names, output_names or [])
    after_phase("exported", captured)
    shapes = list(map(aten.shape_of, input_nodes(captured)))
    positions = zip(input_names, interface.arguments, strict=True)
    inputs = {name: shapes[position] for name, position in positions if position < len(shapes)}

    samples = data
    if samples is None:
        samples = cleanup.enter_context(closing(Calibration(stand_ins.calls_for(captured))))
    # What the user's DataLoader raises is the user's to see.
    is_input = [position < len(shapes) for position in interface.arguments]
    nodes = zip(inputs, input_nodes(captured), strict=False)
    whole = frozenset(name for name, node in nodes if takes_integers(node))
    feeding = Feeding(bool(states_of(captured)), options.stream_axis, whole)
    samples.read(inputs, () if data is None else is_input, feeding)
    if not is_converted(captured):
        for i, (name, node) in enumerate(zip(inputs, input_nodes(captured), strict=True)):
            is_integer = i not in samples.float_inputs and i not in options.fixed_inputs
            _note_values(node, (call[i] for call in samples), f"input {name!r}", is_integer)
    calls: CallFile = samples

    module = original if exported.module is None else exported.module
    function = eager.as_written(original)
    if exported.module is not None:
        types = [x.dtype for x in tree_leaves(exported.program.example_inputs)]
        function = eager.as_written(module, exported.program.call_spec.in_spec, types)
    as_written = _through(interface, function)
    cleanup.enter_context(eager.unchanged(module))
    with faults_as_refusals():
        if states_of(captured):
            with_states = cleanup.enter_context(closing(CallFile()))
            from_the_start = partial(eager.unchanged, module)
            record_states(captured, as_written, from_the_start, calls, with_states)
            for kept in filter(lambda x: input_quantization(x.old), states_of(captured)):
                held = map(kept.state.in_call, with_states)
                _note_values(kept.old, held, f"the model's state {kept.state.name!r}", True)
            # That has held the graph to the module, which cannot start from a given state.
            calls, graph, outputs = with_states, eager.as_written(captured), len(interface.outputs)
            as_written = lambda call: graph(call)[:outputs]  # noqa: E731
        if not is_converted(captured):
            round_whole_indices(captured, calls)
        elif isinstance(model, ImportedModule):
            complete_scales(captured, None if data is None else calls)
    names = None
    if isinstance(model, ImportedModule):
        names = [model.output_names[position] for position in interface.outputs]
    is_row_major = isinstance(model, ImportedModule) and model.is_row_major
    return Source(captured, as_written, calls, data, list(inputs), names, is_row_major)
