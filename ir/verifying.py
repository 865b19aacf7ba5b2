"""What holds of every graph, between any two passes."""

from cortex_m.ir.graph import Graph, Port
from cortex_m.ir.layer import Layer
from cortex_m.ir.operator import InvalidGraph, ScaleRule, require
from cortex_m.ir.values import State, Value


def _verify_value(value: Value) -> None:
    require(value.count > 0, "a value is empty")
    if value.quantization is not None:
        require(value.quantization.dtype == value.dtype, "a value is quantised to another type")
    if value.data is not None:
        require((value.data.shape, value.data.dtype) == value.type, "a constant has another type")


def _verify_scales(layer: Layer) -> None:
    operator = layer.operator
    if operator.scale_rule in (ScaleRule.SHARED, ScaleRule.MOVED):
        known = {value.quantization for value in (*layer.inputs, layer.output)} - {None}
        require(len(known) <= 1, "its operands and result must share one quantisation")
    for value, assumed in zip((*layer.operands, layer.output), operator.zero_points, strict=False):
        if value is not None and value.quantization is not None and assumed is not None:
            actual = value.quantization.zero_point
            require(actual == assumed, f"it takes a zero point of {actual} to be {assumed}")


def _verify_layer(layer: Layer, defined: set[Value]) -> None:
    for value in layer.inputs:
        require(value in defined or value.is_constant, "it reads a value that is not yet made")
    for value in layer.outputs:
        require(value not in defined and not value.is_constant, "its result is already made")
    declared, inferred = [value.type for value in layer.outputs], layer.result_types()
    require(declared == inferred, f"its results are {declared}, but should be {inferred}")
    _verify_scales(layer)


def _verify_ports(ports: list[Port], values: list[Value]) -> None:
    if ports:
        described = [(port.stored_shape, port.quantization.dtype) for port in ports]
        require(described == [value.type for value in values], "a port does not match its value")


def _verify_state(state: State) -> None:
    old, new, initial = state.value, state.updated, state.initial
    require(not old.is_constant, f"state {state.name!r} is a constant")
    is_alike = old.type == new.type == (initial.shape, initial.dtype)
    require(is_alike, f"state {state.name!r} changes its type")
    scales = {old.quantization, new.quantization} - {None}
    require(len(scales) <= 1, f"state {state.name!r} changes its quantisation")


def verify(graph: Graph) -> Graph:
    """Returns the graph, or raises InvalidGraph with the first rule that it breaks."""
    for value in graph.values:
        _verify_value(value)
    for state in graph.states:
        _verify_state(state)
    defined = set(graph.sources)
    require(len(defined) == len(graph.sources), "two inputs or states are one value")
    for number, layer in enumerate(graph.layers):
        try:
            _verify_layer(layer, defined)
        except InvalidGraph as error:
            where = f"layer {number} ({layer.operator.title} in {layer.module!r})"
            raise InvalidGraph(f"{where}: {error}") from None
        defined.update(layer.outputs)
    require(all(x in defined or x.is_constant for x in graph.results), "an output is never made")
    _verify_ports(graph.input_ports, graph.inputs)
    _verify_ports(graph.output_ports, graph.outputs)
    return graph
