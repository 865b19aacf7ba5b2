"""If, Loop and Scan. What they run must not depend on the data, so it is written out."""

from collections.abc import Callable
from typing import Any

import torch
from onnx import GraphProto
from torch import Tensor

from cortex_m.frontends.recording import is_constant
from cortex_m.frontends.values import NotConvertible

# From a graph and its inputs to its outputs.
Run = Callable[..., list[Any]]

_MOST_TURNS = 1024


def _value(x: Any) -> Any:
    if not (isinstance(x, Tensor) and is_constant(x)):
        raise NotConvertible(
            "control flow must not depend on the data; fix the input that decides it with "
            "constants={name: value}, or compile each branch as its own model"
        )
    return x.item()


def _if(run: Run, condition: Any, then_branch: GraphProto, else_branch: GraphProto) -> list[Any]:
    return run(then_branch if _value(condition) else else_branch)


def _loop(run: Run, count: Any, condition: Any, *carried: Any, body: GraphProto) -> list[Any]:
    state, collected = list(carried), list[list[Tensor]]()
    goes_on = torch.tensor(True) if condition is None else condition
    while (count is None or len(collected) < _value(count)) and _value(goes_on):
        if len(collected) == _MOST_TURNS:
            raise NotConvertible(f"a loop is written out, and may have {_MOST_TURNS:,} turns")
        again, *results = run(body, torch.tensor(len(collected)), goes_on, *state)
        goes_on = goes_on if condition is None else again
        state = results[: len(state)]
        collected.append(results[len(state) :])
    return [*state, *(torch.stack(parts) for parts in zip(*collected, strict=True))]


def _scan(
    run: Run,
    *inputs: Any,
    body: GraphProto,
    num_scan_inputs: int,
    scan_input_axes: list[int] | None = None,
    scan_input_directions: list[int] | None = None,
    scan_output_axes: list[int] | None = None,
    scan_output_directions: list[int] | None = None,
) -> list[Any]:
    def setting(given: list[int] | None, position: int) -> int:
        return given[position] if given else 0

    if not all(isinstance(x, Tensor) for x in inputs):
        raise NotConvertible("it must have the form of opset 9 or later, and scan float tensors")
    state, collected = list(inputs[:-num_scan_inputs]), []
    slices = [
        x.unbind(setting(scan_input_axes, i))[:: -1 if setting(scan_input_directions, i) else 1]
        for i, x in enumerate(inputs[-num_scan_inputs:])
    ]
    for current in zip(*slices, strict=True):
        results = run(body, *state, *current)
        state = results[: len(state)]
        collected.append(results[len(state) :])
    return state + [
        torch.stack(
            parts[:: -1 if setting(scan_output_directions, i) else 1], setting(scan_output_axes, i)
        )
        for i, parts in enumerate(zip(*collected, strict=True))
    ]


CONTROL_FLOW: dict[str, Callable[..., list[Any]]] = {"If": _if, "Loop": _loop, "Scan": _scan}
