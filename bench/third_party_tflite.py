"""Other people's .tflite files, against TensorFlow Lite Micro and against PyTorch's route."""

import tempfile
from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from torch import nn

import cortex_m
from cortex_m.bench import accuracy
from cortex_m.bench.measure import compile_quietly
from cortex_m.bench.tflm import packed, run_tflm
from cortex_m.bench.third_party_rows import Row, centred_db, run_on_device
from cortex_m.frontends.imported import ImportedModule, ModelFile
from cortex_m.frontends.tflite import import_model

_CALLS, _CALIBRATION_CALLS = 32, 64
# Elements of an inner tensor that is compared. Where streamed, those that have no window.
_LARGEST_EXPOSED, _LARGEST_STREAMED = 2048, 128
_STREAMED = ("mlperf_streaming_ww_int8",)

_MLPERF_TINY = {
    "mlperf_kws_int8": "keyword_spotting",
    "mlperf_resnet8_int8": "image_classification",
    "mlperf_vww_int8": "visual_wake_words",
    "mlperf_ad_int8": "anomaly_detection",
}


def _moving_inputs(compiled: cortex_m.CompiledModel) -> list[torch.Tensor]:
    """Real values: noise of changing level and loudness, over each input's range."""
    generator, inputs = torch.Generator().manual_seed(0), []
    for port in compiled.report["inputs"]:
        limits, each = np.iinfo(port["dtype"]), (_CALLS, *[1] * len(port["shape"]))
        level, loudness = torch.rand(2, *each, generator=generator)
        share = level + loudness * (torch.rand(_CALLS, *port["shape"], generator=generator) - 0.5)
        inputs.append(
            (limits.min + share * (limits.max - limits.min) - port["zero_point"]) * port["scale"]
        )
    return inputs


def _with_inner_outputs(data: bytes, largest: int) -> bytes:
    """An output can hide a difference: a wake word's is 0 for nearly all noise."""
    model = schema.ModelT.InitFromPackedBuf(data)
    graph = model.subgraphs[0]
    inner = [
        index
        for op in graph.operators
        for index in ([] if op.outputs is None else op.outputs)
        if graph.tensors[index].type in (schema.TensorType.INT8, schema.TensorType.INT16)
        and prod(graph.tensors[index].shape) <= largest
    ]
    graph.outputs = list(dict.fromkeys([*graph.outputs, *inner]))
    return packed(model)


def _latest_windows(frames: torch.Tensor, length: int) -> torch.Tensor:
    """From [calls, 1, 1, ...] to [calls, 1, length, ...], with zeros before the first."""
    signal = torch.cat([frames.new_zeros(length - 1, *frames.shape[3:]), frames[:, 0, 0]])
    return signal.unfold(0, length, 1).movedim(-1, 1)[:, None]


def _differing(compiled: cortex_m.CompiledModel, path: Path) -> int:
    """How many elements of the outputs differ from TensorFlow Lite Micro's, on the device."""
    reals = _moving_inputs(compiled)
    encoded = compiled.encode(*reals)
    run_on_device(compiled, encoded)
    results = compiled.run_integers(encoded)

    def as_in_file(
        ports: str, stored: list[torch.Tensor], real: list[torch.Tensor]
    ) -> list[np.ndarray]:
        choices = zip(compiled.report[ports], stored, real, strict=True)
        return [(b if port["file_dtype"] == "float32" else a).numpy() for port, a, b in choices]

    ours = as_in_file("outputs", results, compiled.decode(results))
    if compiled.report["streaming"]:
        whole = cortex_m.compile(path)
        length = whole.report["inputs"][0]["shape"][1]
        encoded = whole.encode(*(reals := [_latest_windows(x, length) for x in reals]))
    theirs = run_tflm(path.read_bytes(), as_in_file("inputs", encoded, reals))
    return sum(int((a != b).sum()) for a, b in zip(ours, theirs, strict=True))


def _integer_row(path: Path, target: str, **streaming: Any) -> Row:
    compiled = cortex_m.compile(path, None, target, **streaming)
    differing = _differing(compiled, path)
    with tempfile.TemporaryDirectory() as folder:
        exposed, largest = (
            Path(folder, path.name),
            _LARGEST_STREAMED if streaming else _LARGEST_EXPOSED,
        )
        exposed.write_bytes(_with_inner_outputs(path.read_bytes(), largest))
        differing += _differing(cortex_m.compile(exposed, None, target, **streaming), exposed)
    agreement = f"{differing} elements differ" if differing else "TFLM's bits"
    return Row(path.name + ", streamed" * bool(streaming), agreement, compiled.report)


def _float_row(path: Path, model: ImportedModule, target: str, samples: Path | None) -> Row:
    """Against the float module, since TensorFlow Lite Micro runs no hybrid file."""
    shape, count = model.example[0].shape, _CALIBRATION_CALLS + _CALLS
    data = torch.randn(count, *shape, generator=torch.Generator().manual_seed(0))
    if samples and (file := samples / f"{path.stem}.npy").exists():
        data = torch.from_numpy(np.load(file)[:count]).float().reshape(-1, *shape)
    compiled = compile_quietly(path, data[:-_CALLS], target)
    encoded = compiled.encode(data[-_CALLS:])
    run_on_device(compiled, encoded)
    exact = torch.stack([model.module(x)[0] for x in data[-_CALLS:]])
    rounded = compiled.decode(compiled.run_integers(encoded))[0]
    return Row(path.name, f"{centred_db(exact.numpy(), rounded.numpy()):.1f} dB", compiled.report)


def rows(paths: list[Path], target: str, samples: Path | None) -> Iterator[Row]:
    for path in paths:
        try:
            model = import_model(ModelFile(path))
        except cortex_m.CompileError as error:
            yield Row(path.name, f"refused: {str(error).splitlines()[0].rstrip(':')}")
            continue
        if isinstance(model, ImportedModule):
            yield _float_row(path, model, target, samples)
        else:
            yield _integer_row(path, target)
        if path.stem in _STREAMED:
            yield _integer_row(path, target, stream_axis=1, stream_step=1)


def against_pytorch(paths: list[Path], target: str, trained: Path) -> Iterator[list[object]]:
    """Instructions of a file and of the same trained model from PyTorch, on the same samples."""
    for path in (path for path in paths if path.stem in _MLPERF_TINY):
        name = _MLPERF_TINY[path.stem]
        model, data = (
            accuracy.trained(trained, name),
            accuracy.split(trained, name, "calibration")[0],
        )
        data, as_in_file = data[:_CALLS], data[:_CALLS]
        if data.dim() == 4:  # a classifier
            model, as_in_file = nn.Sequential(model, nn.Softmax(1)).eval(), data.permute(0, 2, 3, 1)
        twin = compile_quietly(model, data, target, weights="per-channel", activations="int8")
        counts = []
        for compiled, x in ((cortex_m.compile(path, None, target), as_in_file), (twin, data)):
            run_on_device(compiled, compiled.encode(x[:2]))
            counts.append(compiled.report["measured"]["instructions"])
        yield [path.name, *counts, f"{counts[0] / counts[1] - 1:+.1%}"]
