"""From whatever the user calls a model to an ExportedProgram."""

import copy
import inspect
import io
import os
import traceback
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves, tree_map_only
from torchao.quantization.pt2e import FakeQuantizeBase, ObserverBase

from cortex_m.compiler import eager, own_state
from cortex_m.compiler.calibration import FORMS, Calibration
from cortex_m.compiler.passed_state import Feedback
from cortex_m.errors import CompileError, first_line
from cortex_m.frontends.imported import ImportedModule
from cortex_m.ops import aten
from cortex_m.quantizer.positions import TensorsAsSubscripts

_EXPORT_LINE = 'torch.export.save(torch.export.export(model.eval(), (example,)), "model.pt2")'
_MODE_DEPENDENT = (nn.modules.batchnorm._BatchNorm, nn.modules.dropout._DropoutNd)
CALL_EVAL = "the model is in training mode; call model.eval() first"
NEEDS_CALIBRATION = (
    f"the model is not quantised yet, so it needs typical inputs: calibration must be {FORMS}; on "
    "the command line, give --calibration"
)


def _load(path: Path) -> ExportedProgram:
    if not path.is_file():
        raise CompileError(f"there is no file {path}")
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            cause = (
                "is truncated or damaged"
                if file.read(2) == b"PK"
                else "is not a .pt2, .tflite or .onnx file"
            )
        raise CompileError(f"{path} {cause}; export the model with\n  {_EXPORT_LINE}")
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if any(name.endswith("/data.pkl") for name in names):
        raise CompileError(
            f"{path} holds a state_dict or a pickled module, not an exported model; load it into "
            f"your model, and then run\n  {_EXPORT_LINE}"
        )
    try:
        with path.open("rb") as file:
            return torch.export.load(file)
    except Exception as error:
        raise CompileError(
            f"{path} could not be read ({first_line(error)}); export the model again with torch "
            f"{torch.__version__}:\n  {_EXPORT_LINE}"
        ) from error


def is_converted(model: GraphModule) -> bool:
    return any(aten.name_of(node) == "quantize_per_tensor" for node in model.graph.nodes)


def leave_training(module: GraphModule) -> None:
    """A converted graph has no `eval()`, and torchao's stand-in for it misses some of this."""
    for node in list(filter(aten.aten_operator, module.graph.nodes)):
        arguments = aten.arguments_of(node)
        if str(getattr(arguments.get("self"), "target", "")).endswith("num_batches_tracked"):
            node.replace_all_uses_with(arguments["self"])
            module.graph.erase_node(node)
        for position, name in enumerate(list(arguments)[: len(node.args)]):
            if name in ("train", "training"):
                node.update_arg(position, False)
    module.recompile()


def _required_parameters(model: nn.Module) -> list[str]:
    parameters = inspect.signature(model.forward).parameters.values()
    return [
        p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
    ]


def _depends_on_mode(module: nn.Module) -> bool:
    """A module that was never put in evaluation mode is welcome, unless that would change it."""
    own = (c for c in type(module).__mro__ if not c.__module__.startswith("torch."))
    methods = [member for c in own for member in vars(c).values() if inspect.isfunction(member)]
    reads_mode = any("training" in inspect.unwrap(method).__code__.co_names for method in methods)
    return reads_mode or isinstance(module, _MODE_DEPENDENT)


def _plain_strides(tensor: torch.Tensor) -> tuple[int, ...]:
    """`is_contiguous` ignores axes of size 1, but a convolution's choice of layout does not."""
    return torch.empty(tensor.shape, device="meta").stride()


def _is_prepared(model: nn.Module) -> bool:
    watchers = (x for name, x in model.named_modules() if "activation_post_process" in name)
    return any(isinstance(x, ObserverBase | FakeQuantizeBase) for x in watchers)


def _as_exportable(model: nn.Module) -> nn.Module:
    """The model itself, or a copy in float32 and evaluation mode."""
    if _is_prepared(model):
        raise CompileError(
            "the model is prepared for quantisation, but still holds its observers; once it is "
            "calibrated or trained, compile convert_pt2e(model)"
        )
    if isinstance(model, GraphModule) and is_converted(model):
        leave_training(model := copy.deepcopy(model))
    if any(module.training and _depends_on_mode(module) for module in model.modules()):
        raise CompileError(CALL_EVAL)
    if any(map(nn.parameter.is_lazy, model.parameters())):
        raise CompileError("the model has lazy modules with no weights yet; train or load it first")
    # Channels-last weights give channels-last results, on which a model's `view` would fail.
    usual = (
        (p.dtype, p.device.type, p.stride()) == (torch.float32, "cpu", _plain_strides(p))
        for p in model.parameters()
        if p.is_floating_point()
    )
    if not all(usual):
        model = copy.deepcopy(model).to("cpu", torch.float32)
        for parameter in model.parameters():
            parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)
    return model


@dataclass(frozen=True)
class Exported:
    """`module` is what was exported, if that is at hand.

    `state_names` has what users call the buffers that stand in for its attributes.
    """

    program: ExportedProgram
    module: nn.Module | None = None
    state_names: Mapping[str, str] = field(default_factory=dict)


def _with_passed_state(
    model: nn.Module, example: tuple[Any, ...], state: Sequence[Feedback]
) -> own_state.Example:
    """`example` has the other arguments, in order. It may have the state's among them, too."""
    if not state:
        return example, {}
    parameters = inspect.signature(model.forward).parameters
    for feedback in state:
        if feedback.argument not in parameters:
            raise CompileError(
                f"state names {feedback.argument!r}, but the arguments of the model's forward are "
                f"{', '.join(map(repr, parameters))}"
            )
    initial = {feedback.argument: feedback.initial for feedback in state}
    others = [name for name in parameters if name not in initial]
    given = dict(zip(others if len(example) <= len(others) else parameters, example, strict=False))
    given |= {name: value for name, value in initial.items() if value is not None}
    if missing := [feedback for feedback in state if feedback.argument not in given]:
        name, output = missing[0].argument, missing[0].output
        raise CompileError(
            f"a module does not say what shape {name!r} has, so state needs its initial value, as "
            f"{{{name!r}: ({output!r}, torch.zeros(1, 16))}}"
        )
    return (), {name: given[name] for name in parameters if name in given}


def _export_call(model: nn.Module, example: own_state.Example) -> Exported:
    with redirect_stderr(io.StringIO()), redirect_stdout(io.StringIO()):
        state = own_state.find_own_state(model, example)
        with own_state.state_in_buffers(model, state) as names, TensorsAsSubscripts():
            return Exported(torch.export.export(model, *example), model, names)


def _try_out(model: nn.Module, example: own_state.Example) -> None:
    """Export lets through types that the model itself would refuse, such as a float's `&`."""
    positional, named = tree_map_only(torch.Tensor, torch.clone, example)
    with eager.unchanged(model), torch.no_grad(), redirect_stdout(io.StringIO()):
        model(*positional, **named)


def _export(model: nn.Module, calibration: Calibration, state: Sequence[Feedback]) -> Exported:
    errors, passed = [], [feedback.argument for feedback in state]
    required = [name for name in _required_parameters(model) if name not in passed]
    for example in calibration.examples(required):
        try:
            call = _with_passed_state(model, example, state)
            _try_out(model, call)
            return _export_call(model, call)
        except CompileError:
            raise
        except Exception as error:
            errors.append((example, error))
    # The error that counts is that of the data's own types.
    example, cause = min(errors, key=lambda x: sum(map(torch.is_floating_point, tree_leaves(x[0]))))
    if "data-dependent" in str(cause).lower() or "DataDependent" in type(cause).__name__:
        remedy = "compile each branch as its own model"
        if "specialized integer" in str(cause):
            remedy = "index with a tensor itself, not with its int(), and keep every size fixed"
        if any(
            f.name == "_detect_is_causal_mask" for f in traceback.extract_tb(cause.__traceback__)
        ):
            remedy = (
                "tell the transformer is_causal=True or False, so that it need not test its mask"
            )
        raise CompileError(
            "the model's control flow depends on its data, and a compiled model runs one fixed "
            f"sequence of layers; {remedy}"
        ) from cause
    shapes = [list(tensor.shape) for tensor in tree_leaves(example)]
    convolution = next((m for m in model.modules() if isinstance(m, nn.Conv2d)), None)
    hint = f". Calibration must be {FORMS}" if isinstance(cause, TypeError) else ""
    if (
        convolution
        and len(shapes[0]) == 4
        and shapes[0][3] == convolution.in_channels != shapes[0][1]
    ):
        hint = ". The data looks like NHWC: pass PyTorch's NCHW, as x.transpose(0, 3, 1, 2)"
    raise CompileError(
        f"the model could not be exported for calibration samples of shape "
        f"{', '.join(map(str, shapes))}: {first_line(cause).rstrip('.')}{hint}"
    ) from cause


def as_exported(model: Any, calibration: Calibration | None, state: Sequence[Feedback]) -> Exported:
    if isinstance(model, ExportedProgram):
        return Exported(model)
    if isinstance(model, str | os.PathLike):
        return Exported(_load(Path(model)))
    if isinstance(model, ImportedModule):
        return _export_call(model.module, (model.example, {}))
    if isinstance(model, nn.Module):
        if calibration is None:
            raise CompileError(NEEDS_CALIBRATION)
        return _export(_as_exportable(model), calibration, state)
    kind = type(model).__name__
    if isinstance(model, dict):
        kind = "a state_dict; load it into your module"
    raise CompileError(
        f"model must be an nn.Module, an ExportedProgram or a file's path, not {kind}"
    )
