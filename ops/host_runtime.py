"""Loads the C++ library into ExecuTorch's Python runtime, so that it can run a `.pte`."""

import ctypes
import hashlib
import importlib.util
import inspect
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from cortex_m.errors import CompileError, first_line

if TYPE_CHECKING:
    from executorch.runtime import Method

BACKEND_ID = "CortexMBackend"

_GLUE = Path(__file__).with_name("runtime")
_KERNELS = Path(__file__).parents[1] / "kernels"
# The runtime's symbols are found when the library is loaded, which Apple's linker must be told.
_LINK_FLAGS = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []


def executorch_include_flags() -> list[str]:
    """What a C++ compiler needs to find the runtime's headers in the executorch wheel."""
    spec = importlib.util.find_spec("executorch")
    assert spec is not None
    folders = (Path(folder, "include") for folder in spec.submodule_search_locations or ())
    include = next(folder for folder in folders if folder.is_dir())
    c10 = include / "executorch/runtime/core/portable_type/c10"
    return [f"-isystem{include}", f"-isystem{c10}", "-DC10_USING_CUSTOM_GENERATED_MACROS"]


def _compile(command: list[str]) -> None:
    if shutil.which(command[0]) is None:
        raise CompileError(f"{command[0]} was not found; the operator library needs a C++ compiler")
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        raise CompileError(f"building the operator library failed:\n{result.stderr[-2000:]}")


def build_library() -> Path:
    """Builds it with the host's compiler, once for each version of its sources."""
    kernels = [
        path for part in ("include", "common", "portable") for path in (_KERNELS / part).iterdir()
    ]
    kernels.append(_KERNELS / "cmsis_nn" / "cm_cmsis_nn.h")
    files, flags = sorted([*kernels, *_GLUE.iterdir()]), executorch_include_flags()
    digest = hashlib.sha256(repr(flags).encode() + b"".join(path.read_bytes() for path in files))
    cache_folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cortex_m")
    library = cache_folder / f"libcortex_m_ops_{digest.hexdigest()[:16]}.so"
    if library.exists():
        return library
    cache_folder.mkdir(parents=True, exist_ok=True)
    cc, cxx = os.environ.get("CC", "cc"), os.environ.get("CXX", "c++")
    compilers = {".c": [cc], ".cpp": [cxx, "-std=c++17", *flags]}
    with tempfile.TemporaryDirectory(dir=cache_folder) as work, ThreadPoolExecutor(4) as pool:
        sources = [path for path in files if path.suffix in compilers]
        objects = [f"{work}/{path.name}.o" for path in sources]
        commands = [
            [*compilers[path.suffix], "-O2", "-fPIC", "-c", str(path), "-o", output]
            for path, output in zip(sources, objects, strict=True)
        ]
        list(pool.map(_compile, commands))
        _compile([cxx, "-shared", *_LINK_FLAGS, *objects, "-o", f"{work}/library"])
        os.replace(f"{work}/library", library)
    return library


@cache
def _library() -> ctypes.CDLL:
    from executorch.extension.pybindings import portable_lib  # noqa: PLC0415

    # The library takes the runtime's symbols from the extension, whose name differs by version.
    ctypes.CDLL(inspect.getfile(portable_lib.ExecuTorchModule), mode=ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(os.path.abspath(os.environ.get("CORTEX_M_OPS_LIBRARY") or build_library()))


def load_operator_library() -> None:
    """Registers the delegate and the `cm::` operators with `executorch.runtime`.

    Call it before loading a `.pte`. It loads the library that CORTEX_M_OPS_LIBRARY names, or else
    builds one.
    """
    _library()


def _blobs_in(contents: bytes) -> list[bytes]:
    from executorch.exir._serialize._program import deserialize_pte_binary  # noqa: PLC0415

    try:
        program = deserialize_pte_binary(contents).program
        return [
            program.backend_delegate_data[delegate.processed.index].data
            for plan in program.execution_plan
            for delegate in plan.delegates
            if delegate.id == BACKEND_ID
        ]
    except Exception:  # a damaged file can fail anywhere in there
        return []


def _why_not_loaded(contents: bytes, error: Exception) -> str:
    """ExecuTorch hands on only an error's number, so the delegate is asked again."""
    if explain := getattr(_library(), "cortex_m_explain", None):
        explain.restype = ctypes.c_bool
        for blob in _blobs_in(contents):
            parts = (ctypes.c_char_p * 3)()
            if explain(blob, ctypes.c_size_t(len(blob)), parts):
                texts = [part.decode(errors="replace") for part in parts if part]
                return f"the .pte cannot run: {': '.join(dict.fromkeys(texts))}"
    return (
        "the .pte is truncated or damaged, or needs an operator or a backend that this runtime "
        f"lacks ({first_line(error)})"
    )


def load_pte(pte: bytes | bytearray | str | os.PathLike[str]) -> "Method":
    """The `forward` method of a `.pte`, given its contents or its path, ready to `execute`."""
    from executorch.runtime import Runtime  # noqa: PLC0415

    load_operator_library()
    contents = bytes(pte) if isinstance(pte, bytes | bytearray) else Path(pte).read_bytes()
    try:
        program = Runtime.get().load_program(contents)
    except RuntimeError as error:
        raise CompileError("the .pte is truncated or damaged; compile the model again") from error
    if "forward" not in program.method_names:
        raise CompileError("the .pte has no method called forward")
    try:
        method = program.load_method("forward")
    except RuntimeError as error:
        raise CompileError(_why_not_loaded(contents, error)) from error
    # A method reads its weights from these bytes, but only `program` holds them.
    method.pte = contents
    return method
