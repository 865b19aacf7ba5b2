"""From a float graph to our own, by way of PT2E and ExecuTorch."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import torch
from executorch.exir import EdgeCompileConfig, to_edge
from torch.fx import GraphModule
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from cortex_m.compiler.calibration import Calibration
from cortex_m.compiler.console import progress, stage
from cortex_m.compiler.samples import Call
from cortex_m.errors import CompileError
from cortex_m.frontends.pytorch import convert
from cortex_m.ir import Graph
from cortex_m.quantizer import CortexMQuantizer, canonicalize, equalize, round_weights
from cortex_m.quantizer.torchao_patches import forget_prepared_graphs

InputQuantization = tuple[float, int] | Sequence[tuple[float, int] | None] | None


@dataclass(frozen=True)
class Settings:
    weights: str
    module_weights: Mapping[str, str]
    input_quantization: InputQuantization
    equalize: bool
    bias_correction: bool
    adaptive_rounding: bool
    robust_ranges: bool

    def quantizer(self) -> CortexMQuantizer:
        quantizer = CortexMQuantizer(self.weights, robust_ranges=self.robust_ranges)
        if not isinstance(self.module_weights, Mapping):
            raise CompileError('module_weights must be a mapping, as {"stem": "per-channel"}')
        for module, scheme in self.module_weights.items():
            quantizer.set_module_weights(module, scheme)
        fixed: Any = self.input_quantization or []
        try:
            for position, pair in enumerate(
                [fixed] if fixed and isinstance(fixed[0], Real) else fixed
            ):
                if pair is not None:
                    quantizer.set_input(position, *pair)
        except TypeError:
            raise CompileError(
                f"input_quantization must be (scale, zero_point), or one such pair or None for "
                f"each input, not {fixed!r}"
            ) from None
        return quantizer


def quantize(
    model: GraphModule, calibration: Calibration, settings: Settings
) -> tuple[GraphModule, GraphModule]:
    """The converted graph, and a float one whose tensors have the same names and meanings."""
    quantizer = settings.quantizer()
    quantizer.check(canonicalize(model))
    if settings.equalize:
        equalize(model, progress(calibration, "Equalising"), quantizer)
    reference = copy.deepcopy(model)
    round_weights(
        model,
        progress(calibration, "Rounding weights"),
        quantizer,
        bias_correction=settings.bias_correction,
        adaptive_rounding=settings.adaptive_rounding,
    )
    prepared = prepare_pt2e(model, quantizer)
    with torch.no_grad():
        for arguments in progress(calibration, "Calibrating"):
            prepared(*arguments)
    with stage("Choosing scales"):
        converted = convert_pt2e(prepared)
    forget_prepared_graphs()
    return converted, reference


def lower(converted: GraphModule, example: Call, nudge_scales: bool) -> Graph:
    with stage("Converting to integer operators"):
        config = EdgeCompileConfig(_check_ir_validity=False)
        exported = torch.export.export(converted, example)
        edge = to_edge(exported, compile_config=config).exported_program()
        return convert(edge, edge.graph_module, integer_io=True, nudge_scales=nudge_scales)
