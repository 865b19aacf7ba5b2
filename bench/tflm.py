"""Runs .tflite files in TensorFlow Lite Micro's own interpreter."""

from collections.abc import Sequence

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from tflite_micro.python.tflite_micro import runtime

_ARENA_BYTES = 1 << 22


def packed(model: schema.ModelT) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def run_tflm(data: bytes, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Consecutive calls. Each input and each output is [calls, *shape]."""
    interpreter = runtime.Interpreter.from_bytes(data, arena_size=_ARENA_BYTES)
    count, results = schema.Model.GetRootAs(data).Subgraphs(0).OutputsLength(), []
    for call in zip(*inputs, strict=True):
        for position, x in enumerate(call):
            interpreter.set_input(np.array(x), position)
        interpreter.invoke()
        results.append([np.array(interpreter.get_output(i)) for i in range(count)])
    return [np.stack(parts) for parts in zip(*results, strict=True)]
