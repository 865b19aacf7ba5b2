"""From a float graph to our own, by way of PT2E."""

import copy
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from cortex_m.compiler import upgrades
from cortex_m.compiler.console import progress, stage
from cortex_m.compiler.eager import flat_results
from cortex_m.compiler.options import Options
from cortex_m.compiler.ports import FeatureMaps
from cortex_m.compiler.samples import Call, CallFile
from cortex_m.compiler.upgrades import Activation, LayerWeights, Scheme, Upgrade
from cortex_m.frontends.pytorch import convert
from cortex_m.frontends.pytorch.choices import SCALE_NAME, Choices
from cortex_m.ir import Graph, Quantization
from cortex_m.ops import aten
from cortex_m.ops.fine_recurrence import StateFormat
from cortex_m.quantizer import CortexMQuantizer, canonicalize, equalize, features, round_weights
from cortex_m.quantizer.balancing import balance_concatenations
from cortex_m.quantizer.canonicalize import refold
from cortex_m.quantizer.cortex_m_quantizer import check_modules, enclosing
from cortex_m.quantizer.editing import is_constant
from cortex_m.quantizer.layers import WeightedLayer
from cortex_m.quantizer.nibbles import can_take_nibbles, round_to_nibbles
from cortex_m.quantizer.ranges import outliers_among
from cortex_m.quantizer.split_states import split_states
from cortex_m.quantizer.states import input_nodes, states_of
from cortex_m.quantizer.torchao_patches import forget_prepared_graphs

_ROUNDINGS = ("quantize_per_tensor", "dequantize_per_tensor")


@dataclass(frozen=True)
class FloatGraph:
    """A float graph whose tensors have the names and meanings of the integer one's.

    Iterating gives the calibration calls as it takes them: normalised, where a port has a map.
    """

    module: GraphModule
    calibration: CallFile
    maps: FeatureMaps = field(default_factory=FeatureMaps)
    left_out: frozenset[int] = frozenset()

    def call(self, number: int) -> Call:
        maps, given = self.maps.inputs, self.calibration[number]
        inputs = enumerate(given[: len(input_nodes(self.module))])
        states = (x.state.in_call(given) for x in states_of(self.module))
        return *(maps[i].normalised(x) if i in maps else x for i, x in inputs), *states

    @cached_property
    def elements_computed(self) -> int:
        """Roughly, in one call."""
        nodes = [
            x
            for x in self.module.graph.nodes
            if aten.name_of(x) not in (*aten.MOVEMENT, *_ROUNDINGS)
        ]
        results = tree_leaves([node.meta.get("val") for node in nodes if not is_constant(node)])
        return 1 + sum(x.numel() for x in results if torch.is_tensor(x))

    def outputs(self, number: int) -> list[torch.Tensor]:
        """As the user's model should give them."""
        maps, results = self.maps.outputs, enumerate(flat_results(self.module, self.call(number)))
        return [maps[i].real(x) if i in maps else x for i, x in results]

    def __len__(self) -> int:
        return len(self.calibration) - len(self.left_out)

    def __iter__(self) -> Iterator[Call]:
        return (self.call(i) for i in range(len(self.calibration)) if i not in self.left_out)

    @cached_property
    def without_outliers(self) -> "FloatGraph":
        """A few huge inputs would otherwise decide how channels are scaled and weights rounded."""
        reach = torch.tensor([[float(x.abs().max()) for x in call] for call in self])
        is_outlier = torch.stack([outliers_among(column) for column in reach.T]).any(0)
        return replace(self, left_out=frozenset(is_outlier.nonzero().flatten().tolist()))


def _to_core(converted: GraphModule, example: Call) -> ExportedProgram:
    """The converters take core ATen, so the passes that `to_edge` would add only cost time."""
    with stage("Converting to integer operators"):
        return torch.export.export(converted, example).run_decompositions()


def _name_scales(converted: GraphModule) -> None:
    """Tells each int8 quantize and dequantize node which tensor it rounds, for `Choices`."""
    for node in converted.graph.nodes:
        if aten.name_of(node) in _ROUNDINGS and aten.arguments_of(node)["dtype"] == torch.int8:
            tensor = node
            while aten.name_of(tensor) in _ROUNDINGS:
                tensor = tensor.args[0]
            origin = {**aten.origin_of(node), SCALE_NAME: tensor.name}
            node.meta["custom"] = {**node.meta.get("custom", {}), aten.ORIGIN: origin}


def _fitted_on(calls: FloatGraph, options: Options, purpose: str) -> Iterable[Call]:
    return progress(calls.without_outliers if options.robust_ranges else calls, purpose)


def _round(
    model: GraphModule, calls: FloatGraph, quantizer: CortexMQuantizer, options: Options
) -> None:
    round_weights(
        model,
        _fitted_on(calls, options, "Rounding weights"),
        quantizer,
        bias_correction=options.bias_correction,
        adaptive_rounding=options.adaptive_rounding,
    )


def _narrowable(model: GraphModule, options: Options) -> list[WeightedLayer]:
    """A module whose weights the options name keeps those."""
    return [x for x in can_take_nibbles(model) if not enclosing(options.module_weights, x.node)]


@dataclass
class Quantized:
    """A calibrated model, from which a graph of any precision is quick to build.

    `weights` has each layer's as they are in the `program`. A model that came with its own
    scales has none of those, and no `activations`.
    """

    floats: FloatGraph
    converted: GraphModule
    program: ExportedProgram
    options: Options
    activations: list[Activation] = field(default_factory=list)
    weights: list[LayerWeights] = field(default_factory=list)
    _scales: dict[tuple[Activation, torch.dtype, bool], Quantization] = field(default_factory=dict)

    @property
    def outliers(self) -> frozenset[int]:
        masks = [x.observed.outliers for x in self.activations if x.observed]
        return frozenset(i for mask in masks for i in mask.nonzero().flatten().tolist())

    @cached_property
    def finer_weights(self) -> list[LayerWeights]:
        """Every better way to store a layer's weights. It takes a pass over the samples."""
        module, found = self.floats.module, []
        coarse = [x.node for x in self.weights if x.scheme is Scheme.PER_TENSOR]
        if coarse:
            _round(
                rounded := copy.deepcopy(module),
                self.floats,
                CortexMQuantizer("per-channel"),
                self.options,
            )
            twins = {node.name: node for node in rounded.graph.nodes}
            for node in coarse:
                constants = upgrades.constants_of(twins[node.name])
                found.append(LayerWeights.of(node, Scheme.PER_CHANNEL, constants))
        for layer in WeightedLayer.all_in(module) if self.weights else ():
            found.append(
                LayerWeights.of(layer.node, Scheme.INT16, upgrades.constants_of(layer.node))
            )
        return found

    @cached_property
    def nibble_weights(self) -> list[LayerWeights]:
        """In 4 bits, for each layer that can take them. It takes a pass over the samples."""
        if not self.weights:
            return []
        rounded = round_to_nibbles(
            self.floats.module,
            _fitted_on(self.floats, self.options, "Rounding weights to 4 bits"),
            _narrowable(self.floats.module, self.options),
            bias_correction=self.options.bias_correction,
            adaptive_rounding=self.options.adaptive_rounding,
        )
        return [LayerWeights.of_nibbles(node, nibbles) for node, nibbles in rounded.items()]

    @cached_property
    def _unrounded(self) -> dict[Activation, Activation]:
        calls, robust = progress(self.floats, "Calibrating"), self.options.robust_ranges
        return upgrades.observed_again(self.activations, self.floats.module, calls, robust)

    def _scale(self, activation: Activation, dtype: torch.dtype, unseen: list[int]) -> Quantization:
        key = activation, dtype, bool(unseen)
        if key not in self._scales:
            chosen = activation.quantization(dtype, unseen)
            if activation.fixed.get(torch.int8) is features.UNIT_RANGE and dtype == torch.int16:
                chosen = features.widened(chosen)
            self._scales[key] = chosen
        return self._scales[key]

    def choices(
        self, chosen: Collection[Upgrade], ports: torch.dtype | None, unseen: list[int]
    ) -> Choices:
        """The arguments are `graph`'s."""
        weights = {node.name: x.constants for node, x in upgrades.finest_weights(chosen).items()}
        # The ranges were observed with the first weights, whose errors may have shrunk them.
        refitted = self._unrounded if weights else {}
        state_format = next((x for x in chosen if isinstance(x, StateFormat)), None)
        scales: dict[str, Quantization] = {}
        outputs: dict[int, Quantization] = {}
        for activation in self.activations:
            dtype = torch.int16 if activation in chosen else torch.int8
            seen = refitted.get(activation, activation)
            scale = self._scale(seen, dtype, unseen)
            if state_format and activation.is_recurrent:
                scale = state_format.instead_of(scale)
            scales |= dict.fromkeys((x.name for x in seen.nodes), scale)
            if ports and ports != dtype and (ports in seen.fixed or seen.observed):
                outputs |= dict.fromkeys(seen.outputs, self._scale(seen, ports, unseen))
        states = {x.state.name: x.state.initial for x in states_of(self.floats.module)}
        return Choices(scales, weights, outputs, ports or torch.int8, states, state_format)

    def graph(
        self, chosen: Collection[Upgrade], ports: torch.dtype | None, unseen: list[int]
    ) -> Graph:
        """With the `chosen` upgrades, and ranges that the `unseen` samples do not set.

        `ports` is the type of the outputs, or None if they have that of the tensors behind them.
        """
        graph = convert(
            self.program,
            self.program.graph_module,
            integer_io=True,
            nudge_scales=bool(self.activations),
            choices=self.choices(chosen, ports, unseen),
        )
        maps = self.floats.maps
        for own_ports, own_maps in (
            (graph.input_ports, maps.inputs),
            (graph.output_ports, maps.outputs),
        ):
            for position, feature_map in own_maps.items():
                port = own_ports[position]
                own_ports[position] = replace(port, features=feature_map.of_port(port.quantization))
        return graph


def as_given(converted: GraphModule, calibration: CallFile, options: Options) -> Quantized:
    """Of a model that `convert_pt2e` has quantised already."""
    floats = FloatGraph(converted, calibration)
    return Quantized(floats, converted, _to_core(converted, calibration[0]), options)


def _rewrite(calls: FloatGraph, options: Options) -> None:
    """Brings their graph to the form that quantises best."""
    model, quantizer, maps = calls.module, options.quantizer(), calls.maps
    for position, feature_map in maps.inputs.items():
        features.normalise_input(model, position, feature_map)
    quantizer.check(canonicalize(model))
    check_modules(model, options.module_activations, "activations")
    for position, feature_map in maps.outputs.items():
        features.normalise_output(model, position, feature_map)
    if split_states(model) or maps.outputs:
        refold(model)
    if options.equalize:
        if balance_concatenations(model, _fitted_on(calls, options, "Equalising")):
            refold(model)
        nibbles = [x.node for x in _narrowable(model, options)] if options.weight_bits == 4 else []
        equalize(model, _fitted_on(calls, options, "Equalising"), quantizer, nibbles=nibbles)


def quantize(
    captured: GraphModule, calibration: CallFile, maps: FeatureMaps, options: Options
) -> Quantized:
    floats, quantizer = FloatGraph(copy.deepcopy(captured), calibration, maps), options.quantizer()
    _rewrite(floats, options)
    model = copy.deepcopy(floats.module)
    plan = quantizer.check(floats.module)

    _round(model, floats, quantizer, options)
    rounded = {
        node.name: upgrades.constants_of(node) for node in upgrades.layers_with_weights(model)
    }
    weights = [
        LayerWeights.of(
            node,
            Scheme.PER_CHANNEL if quantizer.is_per_channel(node) else Scheme.PER_TENSOR,
            rounded[node.name],
        )
        for node in upgrades.layers_with_weights(floats.module)
    ]

    prepared = prepare_pt2e(model, quantizer)
    with torch.no_grad():
        for arguments in progress(floats, "Calibrating"):
            prepared(*arguments)
    activations = upgrades.activations_of(prepared, plan, floats.module)
    for activation in activations:
        is_mapped_output = activation.is_only_output and set(activation.outputs) & set(maps.outputs)
        if activation.input in maps.inputs or is_mapped_output:
            activation.fixed = (
                {torch.int8: features.UNIT_RANGE} if activation.observed else activation.fixed
            )
    with stage("Choosing scales"):
        converted = convert_pt2e(prepared)
    forget_prepared_graphs()
    _name_scales(converted)
    return Quantized(
        floats, converted, _to_core(converted, floats.call(0)), options, activations, weights
    )
