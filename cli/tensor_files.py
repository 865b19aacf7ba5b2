"""Reads the tensors of a `.pt` file without unpickling it.

The pickle's opcodes are only read as a description: nothing that it names is imported or called.
"""

import pickletools
import zipfile
from typing import Any, NamedTuple

import numpy as np

from cortex_m.errors import CompileError

_TYPES = {
    **{"Double": "f8", "Float": "f4", "Half": "f2", "BFloat16": "u2", "Bool": "?", "Byte": "u1"},
    **{"Long": "i8", "Int": "i4", "Short": "i2", "Char": "i1"},
    **{"uint16": "u2", "uint32": "u4", "uint64": "u8"},
}
_LITERALS = (
    "BININT",
    "BININT1",
    "BININT2",
    "LONG1",
    "BINUNICODE",
    "SHORT_BINUNICODE",
    "BINFLOAT",
    "GLOBAL",
)
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}


class _Call(NamedTuple):
    function: str
    arguments: tuple[Any, ...]


def _describe(pickle: bytes) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}

    def take(count: int | None) -> list[Any]:
        start = marks.pop() if count is None else len(stack) - count
        taken, stack[start:] = stack[start:], []
        return taken

    for opcode, argument, _ in pickletools.genops(pickle):
        name = opcode.name
        if name in _LITERALS or name in _CONSTANTS:
            stack.append(_CONSTANTS.get(name, argument))
        elif name in ("EMPTY_DICT", "EMPTY_LIST"):
            stack.append({} if name == "EMPTY_DICT" else [])
        elif name == "MARK":
            marks.append(len(stack))
        elif name.startswith("TUPLE"):
            stack.append(tuple(take(int(name[5:]) if name[5:] else None)))
        elif name.startswith("APPEND"):
            items = take(None if name == "APPENDS" else 1)
            stack[-1].extend(items)
        elif name.startswith("SETITEM"):
            items = take(None if name == "SETITEMS" else 2)
            stack[-1].update(zip(items[::2], items[1::2], strict=True))
        elif name == "REDUCE":
            call = _Call(*take(2))
            stack.append({} if call.function == "collections OrderedDict" else call)
        elif name.endswith("BINPUT"):
            memo[argument] = stack[-1]
        elif name.endswith("BINGET"):
            stack.append(memo[argument])
        elif name not in ("PROTO", "STOP", "BINPERSID"):
            raise ValueError(name)
    return stack[-1]


def _tensor(archive: zipfile.ZipFile, folder: str, call: _Call) -> np.ndarray:
    if call.function == "torch._utils _rebuild_parameter":
        call = call.arguments[0]
    if call.function not in ("torch._utils _rebuild_tensor_v2", "torch._utils _rebuild_tensor_v3"):
        raise ValueError(call.function)
    (_, storage, key, *_), offset, shape, strides, *rest = call.arguments
    kind = (rest[2] if call.function.endswith("v3") else storage).split()[1].removesuffix("Storage")
    big = (
        f"{folder}/byteorder" in archive.namelist()
        and archive.read(f"{folder}/byteorder") == b"big"
    )
    dtype, data = np.dtype("<>"[big] + _TYPES[kind]), archive.read(f"{folder}/data/{key}")
    # numpy checks that these strides stay inside the data.
    array: np.ndarray = np.ndarray(
        shape, dtype, data, offset * dtype.itemsize, [s * dtype.itemsize for s in strides]
    )
    return (array.astype(np.uint32) << 16).view(np.float32) if kind == "BFloat16" else array


def read_pt(archive: zipfile.ZipFile) -> dict[str, np.ndarray]:
    """A tensor, a dictionary or tuple of them, or a list of samples."""
    pickle = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
    folder = pickle.rpartition("/")[0]
    try:
        saved = _describe(archive.read(pickle))
        if isinstance(saved, _Call):
            return {"": _tensor(archive, folder, saved)}
        named = saved if isinstance(saved, dict) else dict(enumerate(saved))
        arrays = {str(name): _tensor(archive, folder, call) for name, call in named.items()}
        if isinstance(saved, list) and len({array.shape for array in arrays.values()}) == 1:
            return {"": np.stack(list(arrays.values()))}
        return arrays
    except (ValueError, TypeError, KeyError, IndexError, AttributeError):
        raise CompileError(
            f"{archive.filename} holds something other than tensors, and data files are never "
            "unpickled; save a tensor with torch.save, or an array with numpy.save"
        ) from None
