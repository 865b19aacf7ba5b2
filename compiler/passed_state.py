"""The option `state`: inputs that take the values of the last call's outputs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves, tree_map

from cortex_m.compiler.samples import as_float
from cortex_m.errors import CompileError
from cortex_m.ops import aten
from cortex_m.quantizer import roles, states
from cortex_m.quantizer.domains import upstream
from cortex_m.quantizer.states import FloatState
from cortex_m.quantizer.whole_numbers import input_quantization, keep_numbers, written_type

_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu", "lstm_cell", "gru_cell")
_SOUNDS_LIKE_STATE = re.compile(r"(^|_)([hc][x\d]?|hc)(_|$)|hidden|state|cache|memory|carry|prev")


@dataclass(frozen=True)
class Feedback:
    """`argument` takes `output`. `initial` is a tensor, a tuple of them, or None for zeros."""

    argument: str
    output: int | str
    initial: Any = None


def _initial_tensor(given: Any, what: str) -> Tensor:
    """A tensor of integers or booleans keeps its type, as the model may index with it."""
    values = as_float(given, what)
    is_discrete = isinstance(given, Tensor) and not given.is_floating_point()
    return given.cpu() if is_discrete else values


def _feedback(argument: Any, setting: Any) -> Feedback:
    is_pair = isinstance(setting, tuple | list) and len(setting) == 2
    output, initial = setting if is_pair else (setting, None)
    if not (isinstance(argument, str) and isinstance(output, Integral | str)):
        raise CompileError(
            "state must give an argument's name an output's position or name, or that and an "
            f'initial tensor, as {{"h": 1}} or {{"h": (1, torch.zeros(1, 16))}}, not {argument!r}: '
            f"{setting!r}"
        )
    if initial is not None:
        what = f"the initial value of {argument!r}"
        initial = tree_map(lambda x: _initial_tensor(x, what), initial)
        if not all(x.isfinite().all() for x in tree_leaves(initial)):
            raise CompileError(f"{what} holds NaN or infinity")
    return Feedback(argument, output if isinstance(output, str) else int(output), initial)


def checked_state(option: Any) -> tuple[Feedback, ...]:
    if not isinstance(option, Mapping | None):
        raise CompileError(f'state must be a mapping, as {{"h": 1}}, not {option!r}')
    return tuple(_feedback(*item) for item in (option or {}).items())


def inputs_named(argument: str, names: Sequence[str]) -> list[int]:
    """Export gives the tensors of a tuple `h` the names h_0, h_1 and so on."""
    for pattern in (re.escape(argument), re.escape(argument.lower()) + r"(_\d+)*"):
        if found := [i for i, name in enumerate(names) if re.fullmatch(pattern, name)]:
            return found
    listed = ", ".join(map(repr, names))
    raise CompileError(f"state names {argument!r}, but the model's inputs are {listed}")


def outputs_named(output: int | str, count: int, names: Sequence[str]) -> range:
    """A tuple of tensors takes `count` outputs from there on."""
    if isinstance(output, int) and output >= len(names) and str(output) in names:
        output = str(output)  # ONNX exporters name many tensors by number
    if isinstance(output, str):
        if output not in names or not output:
            listed = ", ".join(map(repr, filter(None, names)))
            known = f"its outputs are {listed}" if listed else "its outputs have only positions"
            raise CompileError(f"state names the output {output!r}, but {known}")
        output = names.index(output)
    first = output + len(names) - count + 1 if output < 0 else output
    if not 0 <= first <= len(names) - count:
        raise CompileError(
            f"state names output {output}, but the model has {len(names)}, counted from 0"
        )
    return range(first, first + count)


def initial_values(feedback: Feedback, shapes: list[tuple[int, ...]]) -> list[Tensor]:
    if feedback.initial is None:
        return [torch.zeros(shape) for shape in shapes]
    given = tree_leaves(feedback.initial)
    if [tuple(x.shape) for x in given] != shapes:
        raise CompileError(
            f"the initial value of {feedback.argument!r} has shape "
            f"{', '.join(str(list(x.shape)) for x in given)}, but the model takes "
            f"{', '.join(str(list(shape)) for shape in shapes)}"
        )
    return [x.float() for x in given]


def _type_of(node: Node) -> str:
    return f"{str(written_type(node)).removeprefix('torch.')}{list(aten.shape_of(node))}"


@dataclass(frozen=True)
class Interface:
    """Where a call's tensors are among those of the model as it was written.

    `arguments` has, for each of that model's, its position in a call. `outputs` has the positions
    among its results of those that are still outputs.
    """

    arguments: list[int]
    outputs: list[int]


def feed_back(
    module: GraphModule,
    settings: Sequence[Feedback],
    input_names: Sequence[str],
    output_names: Sequence[str],
) -> Interface:
    """Makes states of these inputs and outputs, in place."""
    inputs, outputs = states.input_nodes(module), states.output_nodes(module)
    fed: set[int] = set()
    replaced: dict[Node, Node] = {}
    for feedback in settings:
        taking = inputs_named(feedback.argument, input_names)
        giving = outputs_named(feedback.output, len(taking), output_names)
        fed.update(giving)
        initial = initial_values(feedback, [aten.shape_of(inputs[i]) for i in taking])
        for i, position, value in zip(taking, giving, initial, strict=True):
            if _type_of(inputs[i]) != _type_of(outputs[position]):
                raise CompileError(
                    f"input {input_names[i]!r} is {_type_of(inputs[i])}, so it cannot take output "
                    f"{position}, which is {_type_of(outputs[position])}"
                )
            float_state = FloatState(input_names[i], value)
            replaced[inputs[i]] = states.add_state(module, float_state, outputs[position])
    if settings and len(replaced) == len(inputs):
        raise CompileError("state names all of the model's inputs; it needs one of its own")

    # An output that is fed back leaves the interface, unless that would leave none.
    kept = [i for i in range(len(outputs)) if i not in fed] or [0]
    results = module.graph.output_node()
    results.args = ((*(outputs[i] for i in kept), *results.args[0][len(outputs) :]),)
    for old, new in replaced.items():
        old.replace_all_uses_with(new)
        module.graph.erase_node(old)
    if settings:
        states.drop_dead_states(module)
    for state in states.states_of(module):
        if not roles.is_float(state.new):
            keep_numbers(module, state)
    states.number_states(module)
    call = module.graph.find_nodes(op="placeholder")
    for old, new in replaced.items():
        if new not in call:
            name = input_names[inputs.index(old)]
            raise CompileError(f"state names {name!r}, but no output depends on that input")
    return Interface([call.index(replaced.get(node, node)) for node in inputs], kept)


def _starts_a_recurrence(node: Node) -> bool:
    return any(
        _starts_a_recurrence(user)
        if aten.name_of(user) in aten.MOVEMENT
        else aten.name_of(user) in _RECURRENT and user.args[0] is not node
        for user in node.users
    )


def about_unfed_state(module: GraphModule, names: Sequence[str]) -> Iterator[str]:
    """A warning, if some outputs look like the next values of inputs."""
    inputs, outputs = states.input_nodes(module), states.output_nodes(module)
    shapes = [aten.shape_of(node) for node in inputs]
    likely: dict[str, int] = {}
    for name, node, shape in zip(names, inputs, shapes, strict=True):
        matches = [
            position
            for position, output in enumerate(outputs)
            if aten.shape_of(output) == shape
            and position not in likely.values()
            and node in upstream([output])
        ]
        later = [position for position in matches if position]
        is_alone_in_shape = shapes.count(shape) == 1 and node is not inputs[0] and later
        is_like_state = _SOUNDS_LIKE_STATE.search(name.lower()) or _starts_a_recurrence(node)
        if input_quantization(node):  # tokens and masks
            continue
        if matches and inputs[1:] and (is_like_state or is_alone_in_shape):
            likely[name] = (later or matches)[0]
    if likely:
        pairs = ", and ".join(f"output {i} like the next {name!r}" for name, i in likely.items())
        yield (
            f"{pairs.replace(' like', ' looks like', 1)}. If so, pass state={likely!r}: the model "
            "then keeps it, at one scale, and is checked over consecutive calls. As it is, each "
            "call is checked alone, and errors that build up go unseen."
        )
