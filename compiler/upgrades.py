"""The places where a model can be given more bits, and what each would then hold."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from cortex_m.frontends.builder import covering
from cortex_m.frontends.values import Constant
from cortex_m.ir import Quantization
from cortex_m.ops import aten
from cortex_m.ops.fine_recurrence import StateFormat
from cortex_m.ops.indexing import FLAGS, WHOLE_NUMBERS
from cortex_m.ops.normalization import SOFTMAX_OUTPUT, WIDE_SOFTMAX_OUTPUT
from cortex_m.quantizer import domains, roles
from cortex_m.quantizer.editing import Calls, evaluate, is_constant, watch
from cortex_m.quantizer.layers import WeightedLayer
from cortex_m.quantizer.nibbles import Nibbles
from cortex_m.quantizer.observers import RangeObserver
from cortex_m.quantizer.pcm import pcm_quantization
from cortex_m.quantizer.ranges import Observed
from cortex_m.quantizer.scale_plan import ScalePlan
from cortex_m.quantizer.states import input_nodes, output_nodes, states_of
from cortex_m.quantizer.whole_numbers import input_quantization


@dataclass(eq=False)
class Activation:
    """Tensors of a float graph that share one scale, and so one width.

    `makers` are the nodes that compute them. `input` is the position of the model's input that is
    among them, and `outputs` those of its outputs; `is_only_output` if nothing else reads them.
    `fixed` overrides the observed range, by type. Those of one `family` share a scale if alike.

    `states` has the names of those that it holds, by position. In 16 bits, one that
    `is_recurrent` has the format of a recurrent layer's state.
    """

    nodes: list[Node]
    makers: list[Node]
    family: Node
    observed: Observed | None = None
    kin: Observed | None = None
    fixed: dict[torch.dtype, Quantization] = field(default_factory=dict)
    input: int | None = None
    outputs: list[int] = field(default_factory=list)
    is_only_output: bool = False
    states: dict[int, str] = field(default_factory=dict)
    is_recurrent: bool = False
    is_always_wide: bool = False

    @property
    def is_port(self) -> bool:
        return self.input is not None or self.is_only_output

    @property
    def as_state(self) -> str:
        """In words for a user."""
        return f"state {' and '.join(map(repr, self.states.values()))}"

    def quantization(self, dtype: torch.dtype, unseen: list[int]) -> Quantization:
        """With a range that the `unseen` samples do not set."""
        if dtype in self.fixed:
            return self.fixed[dtype]
        assert self.observed is not None
        observed = self.observed.without(unseen)
        # The next divisor may be well below the least so far, and clipping spoils all it divides.
        if domains.is_factor(self.nodes[0]) and any(map(domains.is_reciprocal, self.makers)):
            observed = replace(observed, has_long_tail=True)
        return observed.quantization(dtype, self.kin and self.kin.without(unseen))


def _observed_tensor(node: Node) -> Node:
    while node.op == "call_module":
        node = node.all_input_nodes[0]
    return node


def _widened(fixed: Quantization) -> Quantization:
    """In 16 bits, what has a range that calibration does not set."""
    reach = max(abs(limit - fixed.zero_point) for limit in fixed.limits) * fixed.scale
    known = {SOFTMAX_OUTPUT: WIDE_SOFTMAX_OUTPUT, FLAGS: WHOLE_NUMBERS}
    return known.get(fixed) or covering(torch.tensor(1.01 * reach), torch.int16)


def _ranges(observer: RangeObserver, module: GraphModule) -> tuple[Observed, Observed | None]:
    """Its own, and that of its kin."""
    own, kin, has_state = observer.observed(), observer.kin(), bool(states_of(module))
    return replace(own, consecutive=has_state), kin and replace(kin, consecutive=has_state)


def activations_of(prepared: GraphModule, plan: ScalePlan, floats: GraphModule) -> list[Activation]:
    """From a calibrated graph's observers. `plan` is of `floats`, whose nodes have its names."""
    nodes = {node.name: node for node in floats.graph.nodes}
    watched: dict[torch.nn.Module, list[Node]] = {}
    for node in (node for node in prepared.graph.nodes if node.op == "call_module"):
        observer, tensor = prepared.get_submodule(node.target), _observed_tensor(node)
        if observer.dtype == torch.int8 and tensor.name in nodes:
            if not is_constant(nodes[tensor.name]):
                watched.setdefault(observer, []).append(nodes[tensor.name])

    inputs, output = input_nodes(floats), floats.graph.output_node()
    found: list[Activation] = []
    owners: dict[Node | None, Activation] = {}
    for observer, members in watched.items():
        first = members[0]
        activation = Activation(
            members, [x for node in members for x in plan.makers(node)], plan.family(first)
        )
        found.append(activation)
        if isinstance(observer, RangeObserver):
            activation.observed, activation.kin = _ranges(observer, floats)
        fixed = plan.fixed.get(plan.leader(first))
        if plan.is_state(first):  # a layer reads it in 8 bits, or as it is
            assert fixed is not None
            activation.fixed[torch.int16], activation.makers = fixed, list(first.users)
            activation.is_recurrent = True
            continue
        owners[plan.leader(first)] = activation
        if fixed is not None:
            activation.fixed[torch.int8] = fixed
            if first not in inputs or input_quantization(first):
                activation.fixed[torch.int16] = _widened(fixed)
        activation.input = inputs.index(first) if first in inputs else None
        if first in inputs and activation.observed:
            if pcm := pcm_quantization(first, activation.observed):
                activation.fixed[torch.int16] = pcm
        leaders = [plan.leader(result) for result in output_nodes(floats)]
        activation.outputs = [i for i, leader in enumerate(leaders) if leader is plan.leader(first)]
        activation.is_only_output = bool(activation.outputs) and plan.only_feeds(first, output)
    merged = _share_with_states(floats, plan, owners)
    return [activation for activation in found if activation not in merged]


def _absorb(kept: Activation, other: Activation, initial: Tensor) -> None:
    """`other` held what `kept` did a call earlier, or else `initial`."""
    kept.nodes, kept.outputs = kept.nodes + other.nodes, kept.outputs + other.outputs
    kept.makers, kept.states = kept.makers + other.makers, kept.states | other.states
    if kept.observed:
        kept.observed = kept.observed.reaching(initial)
        kept.kin = kept.kin and kept.kin.reaching(initial)


def _share_with_states(
    floats: GraphModule, plan: ScalePlan, owners: dict[Node | None, Activation]
) -> list[Activation]:
    """Gives each state the scale of its new value. Returns the activations that this replaces.

    `owners` has them by their leaders. A recurrent layer's state is not among them, and keeps its
    own format.
    """
    merged = []
    for position, state in enumerate(states_of(floats)):
        old, new = (owners.get(plan.leader(node)) for node in (state.old, state.new))
        if old and new and old is not new:
            _absorb(new, old, state.state.initial)
            merged.append(old)
            owners.update({leader: new for leader, owner in owners.items() if owner is old})
        if holder := new or old:
            holder.states[position] = state.state.name
            holder.is_only_output = False
            formats = (
                plan.fixed[plan.leader(x)] for x in (state.old, state.new) if plan.is_state(x)
            )
            if holder.input is None and (recurrent := next(formats, None)):
                holder.fixed = {torch.int16: recurrent}
                holder.is_recurrent = holder.is_always_wide = True
    return merged


def observed_again(
    activations: list[Activation], module: GraphModule, calls: Calls, robust: bool
) -> dict[Activation, Activation]:
    """Each with the range that it has in `module`, the graph of its nodes."""
    counts: list[int] = []
    families: dict[Node, list[RangeObserver]] = defaultdict(list)
    observers = {
        x: RangeObserver(robust=robust, calls=counts, family=families[x.family])
        for x in activations
        if x.observed
    }
    by_node = {node: observer for x, observer in observers.items() for node in x.nodes}
    watch(module, calls, lambda node, result: by_node[node](result) if node in by_node else None)
    ranges = {x: _ranges(observer, module) for x, observer in observers.items()}
    return {x: replace(x, observed=own, kin=kin) for x, (own, kin) in ranges.items()}


class Scheme(Enum):
    """How a layer's weights are stored. Of two that are chosen for it, the later counts."""

    PER_TENSOR = "per-tensor"
    PER_CHANNEL = "per-channel"
    INT16 = "int16"
    NIBBLES = "4-bit"


def constants_of(node: Node) -> dict[str, Tensor]:
    """The weights and bias of a layer that has some, by their arguments' names."""
    arguments = aten.arguments_of(node)
    if layer := WeightedLayer.of(node):
        return {"weight": evaluate(arguments["weight"]), "bias": layer.bias().float()}
    names = ("input_weight", "hidden_weight", "input_bias", "hidden_bias")
    return {name: evaluate(arguments[name]) for name in names}


def layers_with_weights(module: GraphModule) -> list[Node]:
    kinds = (roles.Role.WEIGHTED, roles.Role.RECURRENT)
    return [node for node in roles.computed_nodes(module.graph) if roles.role_of(node) in kinds]


@dataclass(frozen=True, eq=False)
class LayerWeights:
    """One way to store the constants of the layer at `node`."""

    node: Node
    scheme: Scheme
    constants: dict[str, Constant]

    @classmethod
    def of(cls, node: Node, scheme: Scheme, floats: dict[str, Tensor]) -> "LayerWeights":
        dtype = torch.int16 if scheme is Scheme.INT16 else torch.int8
        axis = int(aten.name_of(node) in roles.TRANSPOSED_CONVOLUTIONS)

        def stored(weight: Tensor) -> Constant:
            others = [i for i in range(weight.dim()) if i != axis or scheme is Scheme.PER_TENSOR]
            peaks = weight.double().abs().amax(others, keepdim=True)
            step = (peaks / torch.iinfo(dtype).max).clamp(min=1e-30).expand(weight.shape)
            integers = (weight / step).round().int()
            return Constant((integers * step).float(), integers, step.contiguous(), dtype)

        constants = {
            name: Constant(value) if name.endswith("bias") else stored(value)
            for name, value in floats.items()
        }
        return cls(node, scheme, constants)

    @classmethod
    def of_nibbles(cls, node: Node, given: Nibbles) -> "LayerWeights":
        value = (given.integers * given.steps).float()
        weight = Constant(value, given.integers, given.steps, has_nibbles=True)
        return cls(node, Scheme.NIBBLES, {"weight": weight, "bias": Constant(given.bias)})


Upgrade = Activation | LayerWeights | StateFormat


def finest_weights(among: Iterable[Upgrade]) -> dict[Node, LayerWeights]:
    """For each layer that has any."""
    weights = [x for x in among if isinstance(x, LayerWeights)]
    return {x.node: x for x in sorted(weights, key=lambda x: list(Scheme).index(x.scheme))}
