"""Other people's ONNX files, against onnxruntime, with each model's own state fed back.

Beside NAME.onnx, NAME.npz has `calibration` and `test` as [calls, *the first input's shape], and
perhaps a `gain` for both. models.json has each NAME's `options`.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch

import cortex_m
from cortex_m.bench.measure import compile_quietly
from cortex_m.bench.third_party_rows import Row, centred_db, run_on_device

_CALLS_ON_DEVICE, _MOST_CYCLES_ON_DEVICE = 32, 1e8


def _first_outputs(path: Path, calls: np.ndarray, options: dict[str, Any]) -> np.ndarray:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, settings)
    inputs, names = session.get_inputs(), [x.name for x in session.get_outputs()]
    shapes = {x.name: x.shape for x in inputs} | options.get("input_shapes", {})
    fed_back = options.get("state", {})
    given = {name: np.array(value) for name, value in options.get("constants", {}).items()}
    given |= {name: np.zeros(shapes[name], np.float32) for name in fed_back}
    outputs = []
    for call in calls:
        results = session.run(None, given | {inputs[0].name: call})
        given |= {name: results[names.index(output)] for name, output in fed_back.items()}
        outputs.append(results[0])
    return np.stack(outputs)


def _row(path: Path, target: str) -> Row:
    options = json.loads((path.parent / "models.json").read_text())[path.stem]["options"]
    with np.load(path.with_suffix(".npz")) as data:
        gain = np.float32(data.get("gain", 1))
        calibration, test = (data[part] * gain for part in ("calibration", "test"))
    compiled = compile_quietly(path, calibration, target, io="auto", min_snr_db=30, **options)
    encoded = compiled.encode(torch.from_numpy(test))
    affordable = int(_MOST_CYCLES_ON_DEVICE // compiled.report["estimated_cycles"])
    run_on_device(compiled, [x[: min(max(affordable, 1), _CALLS_ON_DEVICE)] for x in encoded])

    exact = _first_outputs(path, test, options)
    rounded = compiled.decode(compiled.run_integers(encoded))[0].numpy()
    agreement = f"{centred_db(exact, rounded):.1f} dB"
    if exact[0].size == 1:  # a detector's probability
        agreement += f", {np.mean((exact > 0.5) == (rounded > 0.5)):.1%} of decisions"
    return Row(path.name, agreement, compiled.report)


def rows(paths: list[Path], target: str) -> Iterator[Row]:
    for path in paths:
        try:
            yield _row(path, target)
        except cortex_m.SimulationError:
            raise
        except cortex_m.CompileError as error:
            yield Row(path.name, f"refused: {str(error).splitlines()[0].rstrip(':')}")
