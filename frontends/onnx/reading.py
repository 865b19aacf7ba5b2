"""From a file to a model whose data is all in memory, and from its tensors to torch's."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
import torch
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, external_data_helper
from torch import Tensor

from cortex_m.errors import CompileError, first_line

OLDEST_OPSET = 8
STANDARD_DOMAINS = ("", "ai.onnx")

# Every float is computed as float32, and torch computes little in the wider unsigned types.
_TYPES: dict[int, torch.dtype] = {
    TensorProto.BOOL: torch.bool,
    TensorProto.INT8: torch.int8,
    TensorProto.UINT8: torch.uint8,
    TensorProto.INT16: torch.int16,
    TensorProto.UINT16: torch.uint16,
    TensorProto.INT32: torch.int32,
    TensorProto.UINT32: torch.int64,
    TensorProto.INT64: torch.int64,
    TensorProto.UINT64: torch.int64,
    TensorProto.FLOAT16: torch.float32,
    TensorProto.BFLOAT16: torch.float32,
    TensorProto.FLOAT: torch.float32,
    TensorProto.DOUBLE: torch.float32,
}
# Constants of these types are widened, and remember their limits.
_FOUR_BITS: dict[int, tuple[int, int]] = {TensorProto.INT4: (-8, 7), TensorProto.UINT4: (0, 15)}
_LIMITS = "cm_limits"


def damaged(path: Path, cause: str) -> CompileError:
    return CompileError(f"{path} is truncated, damaged or not an ONNX model: {cause}")


def torch_type(code: int) -> torch.dtype:
    if code not in _TYPES:
        raise ValueError(f"tensors of type {TensorProto.DataType.Name(code)} are not supported")
    return _TYPES[code]


def as_tensor(proto: TensorProto) -> Tensor:
    dtype = torch.int8 if proto.data_type in _FOUR_BITS else torch_type(proto.data_type)
    if min(proto.dims, default=0) < 0:
        raise ValueError("it has a negative size")
    with np.errstate(all="ignore"):
        array = onnx.numpy_helper.to_array(proto).astype(torch.empty(0, dtype=dtype).numpy().dtype)
    if np.isnan(array).any():
        raise ValueError("it holds NaN")
    tensor = torch.from_numpy(array)
    if proto.data_type in _FOUR_BITS:
        setattr(tensor, _LIMITS, _FOUR_BITS[proto.data_type])
    return tensor


def narrow_limits(x: Tensor | None) -> tuple[int, int] | None:
    """Of a constant whose type in the file has fewer bits than torch's."""
    return getattr(x, _LIMITS, None)


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _tensors(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
        for inner in subgraphs(node):
            yield from _tensors(inner)


def _load_external_data(model: ModelProto, path: Path) -> None:
    folder = path.resolve().parent
    for tensor in filter(external_data_helper.uses_external_data, _tensors(model.graph)):
        location = external_data_helper.ExternalDataInfo(tensor).location
        keeps = f"{path} keeps {tensor.name!r} in {location!r}"
        if not (folder / location).resolve().is_relative_to(folder):
            raise CompileError(f"{keeps}, but external data must lie in the model's folder")
        if not (folder / location).is_file():
            raise CompileError(f"{keeps}, and there is no such file beside it")
        external_data_helper.load_external_data_for_tensor(tensor, str(folder))
        tensor.data_location = TensorProto.DEFAULT


def opset_of(model: ModelProto) -> int:
    return max((x.version for x in model.opset_import if x.domain in STANDARD_DOMAINS), default=0)


def read_model(path: Path) -> ModelProto:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        if not (model.graph.output and opset_of(model) > 0):
            raise damaged(path, "it has no outputs, or names no opset")
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
        _load_external_data(model, path)
    except (
        DecodeError,
        ValueError,
        TypeError,
        RuntimeError,
        onnx.checker.ValidationError,
    ) as error:
        raise damaged(path, first_line(error)) from error
    opset, newest = opset_of(model), onnx.defs.onnx_opset_version()
    if opset < OLDEST_OPSET:
        raise CompileError(
            f"{path} has opset {opset}; bring it to {OLDEST_OPSET} or later with "
            "onnx.version_converter.convert_version"
        )
    if opset > newest:
        raise CompileError(f"{path} has opset {opset}, and this onnx package knows {newest}")
    return model
