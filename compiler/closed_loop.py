"""Runs a float model with state over the calibration data, and records the state at each call.

With those as further inputs it is a plain function, which the quantiser treats as any other.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager

from torch.fx import GraphModule

from cortex_m.compiler.console import progress
from cortex_m.compiler.eager import FloatModel, agree, flat_results
from cortex_m.compiler.samples import CallFile
from cortex_m.errors import CompileError
from cortex_m.quantizer.states import FloatState, states_of

# The exported graph may take other routes than the module does, and so round otherwise.
_TOLERANCE = 1e-3


def _not_captured(states: list[FloatState], call: int) -> CompileError:
    names = ", ".join(repr(state.name) for state in states)
    if call == 0:
        return CompileError(
            "the model's first call is not like its others, or it draws random numbers. A compiled "
            f"model runs the same layers in every call, so give its state ({names}) the tensors "
            "that it should start from"
        )
    return CompileError(
        f"from its call {call} on, the model differs from its exported graph: besides {names}, it "
        "must keep something that is not a tensor of its own, such as a count or an index. Keep "
        "that in a tensor, or shift the history with torch.cat"
    )


def record_states(
    captured: GraphModule,
    as_written: FloatModel,
    from_the_start: Callable[[], AbstractContextManager[None]],
    calibration: CallFile,
    into: CallFile,
) -> None:
    """`as_written` may keep the state itself. Each recording runs `from_the_start`."""
    states = [x.state for x in states_of(captured)]
    for recording in progress(calibration.recordings, "Running closed loop"):
        held = [state.initial for state in states]
        into.start_recording()
        with from_the_start():
            for number in recording:
                call = (*calibration[number], *held)
                into.append([x[None] for x in call])
                results = flat_results(captured, [x.clone() for x in call])
                outputs, held = results[: -len(states)], results[-len(states) :]
                for state, value in zip(states, held, strict=True):
                    if not value.isfinite().all():
                        raise CompileError(
                            f"the model's state {state.name!r} holds NaN or infinity after call "
                            f"{number} of the calibration data"
                        )
                if not agree(as_written(call), outputs, _TOLERANCE):
                    raise _not_captured(states, number - recording.start)
