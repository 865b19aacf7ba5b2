"""From whatever the user calls a model to a graph of our own, with static shapes."""

import copy
import inspect
import io
import os
import zipfile
from contextlib import redirect_stderr, redirect_stdout
from math import prod
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.fx.graph import CodeGen
from torch.utils._pytree import tree_leaves

from cortex_m.compiler.samples import Calibration, Shape
from cortex_m.errors import CompileError
from cortex_m.ops import aten
from cortex_m.quantizer.canonicalize import mutates

MOST_ELEMENTS = 1 << 26
MOST_OPERATORS = 20_000

_EXPORT_LINE = 'torch.export.save(torch.export.export(model.eval(), (example,)), "model.pt2")'
_MODE_DEPENDENT = (nn.modules.batchnorm._BatchNorm, nn.modules.dropout._DropoutNd)
_CALL_EVAL = "the model is in training mode; call model.eval() first"


def _first_line(error: BaseException) -> str:
    return next((line for line in str(error).splitlines() if line.strip()), type(error).__name__)


def _load(path: Path) -> ExportedProgram:
    if not path.is_file():
        raise CompileError(f"there is no file {path}")
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            cause = "is truncated or damaged" if file.read(2) == b"PK" else "is not a .pt2 file"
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
            f"{path} could not be read ({_first_line(error)}); export the model again with torch "
            f"{torch.__version__}:\n  {_EXPORT_LINE}"
        ) from error


def _required_parameters(model: nn.Module) -> int:
    parameters = inspect.signature(model.forward).parameters.values()
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)


def _plain_strides(tensor: torch.Tensor) -> tuple[int, ...]:
    """`is_contiguous` ignores axes of size 1, but a convolution's choice of layout does not."""
    return torch.empty(tensor.shape, device="meta").stride()


def _export(model: nn.Module, calibration: Calibration) -> ExportedProgram:
    if any(isinstance(m, _MODE_DEPENDENT) and m.training for m in model.modules()):
        raise CompileError(_CALL_EVAL)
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
    errors = []
    for example in calibration.examples(_required_parameters(model)):
        try:
            with redirect_stderr(io.StringIO()), redirect_stdout(io.StringIO()):
                return torch.export.export(model, example)
        except Exception as error:
            errors.append((example, error))
    example, cause = errors[0]
    if "data-dependent" in str(cause).lower() or "DataDependent" in type(cause).__name__:
        raise CompileError(
            "the model's control flow depends on its data, and a compiled model runs one fixed "
            "sequence of layers; compile each branch as its own model"
        ) from cause
    shapes = [list(tensor.shape) for tensor in tree_leaves(example)]
    convolution = next((m for m in model.modules() if isinstance(m, nn.Conv2d)), None)
    hint = ""
    if (
        convolution
        and len(shapes[0]) == 4
        and shapes[0][3] == convolution.in_channels != shapes[0][1]
    ):
        hint = ". The data looks like NHWC: pass PyTorch's NCHW, as x.transpose(0, 3, 1, 2)"
    raise CompileError(
        f"the model could not be exported for calibration samples of shape "
        f"{', '.join(map(str, shapes))}: {_first_line(cause).rstrip('.')}{hint}"
    ) from cause


def is_converted(model: GraphModule) -> bool:
    return any(aten.name_of(node) == "quantize_per_tensor" for node in model.graph.nodes)


def _leave_training(module: GraphModule) -> None:
    """A converted graph has no `eval()`, and torchao's stand-in for it misses some of this."""
    for node in list(filter(aten.aten_operator, module.graph.nodes)):
        arguments = aten.arguments_of(node)
        if str(getattr(arguments.get("self"), "target", "")).endswith("num_batches_tracked"):
            node.replace_all_uses_with(arguments["self"])
            module.graph.erase_node(node)
        for position, name in enumerate(list(arguments)[: len(node.args)]):
            if name in ("train", "training"):
                node.update_arg(position, False)


def _check(module: GraphModule) -> None:
    if len(module.graph.nodes) > MOST_OPERATORS:
        raise CompileError(f"the model has more than {MOST_OPERATORS:,} operators and constants")
    for node in module.graph.nodes:
        a = aten.arguments_of(node) if aten.aten_operator(node) else {}
        drops = a.get("train") and (a.get("p") or a.get("dropout"))
        if drops or (a.get("training") and a.get("running_mean") is not None):
            raise CompileError(f"{_CALL_EVAL}, before exporting it")
        if a.get("training"):
            raise aten.unsupported([(node, "batch normalisation needs track_running_stats=True")])
        for value in filter(torch.is_tensor, tree_leaves(node.meta.get("val"))):
            if not all(isinstance(size, int) for size in value.shape):
                if node.op != "placeholder":
                    raise aten.unsupported([(node, "the shape of its result depends on the data")])
                raise CompileError(
                    f"input {node.name!r} has the dynamic shape {list(value.shape)}; export the "
                    "model without dynamic_shapes"
                )
            if prod(value.shape) > MOST_ELEMENTS or (
                node.op == "placeholder" and not value.numel()
            ):
                raise CompileError(
                    f"tensor {node.name!r} has shape {list(value.shape)}; the limit is from 1 to "
                    f"{MOST_ELEMENTS:,} elements"
                )
    for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
        is_mask = not isinstance(tensor, nn.Parameter) and "running_" not in name
        if tensor.isnan().any() or (tensor.isinf().any() and not is_mask):
            raise CompileError(f"the model's {name} holds NaN or infinity")


def capture(model: Any, calibration: Calibration) -> tuple[GraphModule, list[Shape]]:
    """A graph that takes and returns flat tuples of tensors, and the shapes of its inputs."""
    if isinstance(model, str | os.PathLike):
        model = _load(Path(model))
    elif isinstance(model, nn.Module):
        model = _export(model, calibration)
    elif not isinstance(model, ExportedProgram):
        kind = (
            "a state_dict; load it into your module"
            if isinstance(model, dict)
            else type(model).__name__
        )
        raise CompileError(
            f"model must be an nn.Module, an ExportedProgram or a .pt2 path, not {kind}"
        )

    module = copy.deepcopy(model.module(check_guards=False))
    if is_converted(module):
        _leave_training(module)
    _check(module)
    if mutates(module):
        functional = model.run_decompositions({})
        if functional.graph_signature.buffers_to_mutate:
            names = ", ".join(functional.graph_signature.buffers_to_mutate.values())
            raise CompileError(
                f"the model changes {names} as it runs; pass that state in as an argument, and "
                "return its new value"
            )
        module = copy.deepcopy(functional.module(check_guards=False))
        for node in module.graph.find_nodes(
            op="call_function", target=torch.ops.aten.copy_.default
        ):
            node.replace_all_uses_with(node.args[1])  # writes an input back; no caller sees that
            module.graph.erase_node(node)

    graph = module.graph
    output = graph.output_node()
    output.args = (tuple(x for x in tree_leaves(output.args[0]) if isinstance(x, torch.fx.Node)),)
    if not output.args[0]:
        raise CompileError("the model returns no tensor")
    for node in graph.find_nodes(op="placeholder"):
        if not torch.is_tensor(node.meta.get("val")) and not node.users:
            graph.erase_node(node)  # a flag or number, which export has already fixed
        elif node.meta["val"].dtype != torch.float32:
            raise CompileError(
                f"input {node.name!r} is {node.meta['val'].dtype}; inputs must be float32"
            )
    graph.set_codegen(CodeGen())
    flat = GraphModule(module, graph)
    return flat, [aten.shape_of(node) for node in flat.graph.find_nodes(op="placeholder")]
