"""`cortex-m compile`"""

import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

from cortex_m import compiler
from cortex_m.cli.data_files import DataFiles, Reading, read_array
from cortex_m.cli.data_folders import warn
from cortex_m.cli.flags import SWITCHES
from cortex_m.cli.labels import folder_names
from cortex_m.errors import AccuracyWarning, CompileError
from cortex_m.simulator.firmware import cmsis_nn_files


def _state(options: Namespace) -> dict[str, Any]:
    state = dict(options.state)
    for name, path in options.initial_state:
        if name not in state:
            raise CompileError(f"--initial-state names {name!r}, but --state does not")
        state[name] = dict(options.state)[name], read_array(Path(path), options.header)
    return state


def _facts_of(data: DataFiles) -> dict[str, Any]:
    """What a run needs to read its files as these were read."""
    subfolders = folder_names(data.paths, data.files) or ()
    facts = {
        "columns": {name: names for name, names in data.columns_read.items() if names},
        "sample_rate": data.reading.sample_rate,
        "value_range": data.reading.value_range and list(data.reading.value_range),
        "subfolders": sorted(set(subfolders)),
    }
    return {key: value for key, value in facts.items() if value}


def execute(options: Namespace) -> tuple[dict[str, Any], str]:
    if options.cmsis_nn:
        cmsis_nn_files(options.cmsis_nn)
    data = DataFiles(options.calibration or [], Reading.of(options, {}))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AccuracyWarning)
        compiled = compiler.compile(
            options.model,
            data if options.calibration else None,
            options.target,
            weights=options.weights,
            kernels=options.kernels,
            ram_budget=options.ram_budget,
            flash_budget=options.flash_budget,
            weight_bits=options.weight_bits,
            name=options.name,
            module_weights=dict(options.module_weights),
            input_quantization=options.input_quantization,
            activations=options.activations,
            module_activations=dict(options.module_activations),
            io=options.io,
            min_snr_db=options.min_snr_db,
            input_shapes=dict(options.input_shapes),
            constants=dict(options.constants),
            state=_state(options),
            stream_axis=options.stream_axis,
            stream_step=options.stream_step,
            clock_mhz=options.clock_mhz,
            calls_per_second=options.calls_per_second,
            dump=options.dump,
            **{switch: getattr(options, switch) for switch in SWITCHES},
        )
    if facts := _facts_of(data):
        compiled.report["data"] = facts
    if options.cmsis_nn:
        compiled.report["cmsis_nn"] = str(options.cmsis_nn.absolute())
    compiled.save(options.output)
    for warning in compiled.report["warnings"]:
        warn(warning)
    return compiled.report, f"{compiled.summary()}\nWrote {options.output}; see report.html there."
