"""The options of `compile`, checked before any work is done."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from cortex_m.compiler.passed_state import Feedback
from cortex_m.errors import CompileError
from cortex_m.kernels.registry import NATIVE
from cortex_m.quantizer import CortexMQuantizer
from cortex_m.quantizer.cortex_m_quantizer import WIDTHS
from cortex_m.report.timing import check_timing
from cortex_m.schedule.options import check_library
from cortex_m.schedule.regions import Budget
from cortex_m.targets import Target

InputQuantization = tuple[float, int] | Sequence[tuple[float, int] | None] | None

AUTO = "auto"
WEIGHT_BITS = (8, 4, AUTO)


def _check_choice(option: str, given: Any, choices: Collection[str]) -> None:
    if not isinstance(given, str) or given not in choices:
        raise CompileError(f"unknown {option} {given!r}; choose from {', '.join(choices)}")


def _check_weight_bits(given: Any, kernels: str) -> None:
    if not isinstance(given, Integral | str) or given not in WEIGHT_BITS:
        raise CompileError(f'weight_bits must be 8, 4 or "auto", not {given!r}')
    if given == 4 and kernels != NATIVE:
        raise CompileError(
            f"weight_bits=4 needs kernels={NATIVE!r}: only those read weights as we pack them"
        )


def _is_shape(given: Any) -> bool:
    return isinstance(given, Sequence) and all(
        isinstance(n, Integral) and int(n) > 0 for n in given
    )


def _check_streaming(axis: Any, step: Any) -> None:
    if (axis is None) != (step is None):
        raise CompileError(
            "stream_axis and stream_step go together: the input's axis of time, and how many new "
            "elements each call takes along it"
        )
    if not isinstance(axis, Integral | None):
        raise CompileError(f"stream_axis must be the number of an axis, not {axis!r}")
    if step is not None and not (isinstance(step, Integral) and int(step) > 0):
        raise CompileError(f"stream_step must be a whole number above 0, not {step!r}")


@dataclass(frozen=True)
class Options:
    """docs/reference.md describes each."""

    target: Target
    weights: str
    module_weights: Mapping[str, str]
    activations: str
    module_activations: Mapping[str, str]
    io: str
    min_snr_db: float
    kernels: str
    ram_budget: Budget | None
    flash_budget: Budget | None
    input_quantization: InputQuantization
    equalize: bool
    bias_correction: bool
    adaptive_rounding: bool
    robust_ranges: bool
    remove_dead_channels: bool
    input_shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)
    state: Sequence[Feedback] = ()
    stream_axis: int | None = None
    stream_step: int | None = None
    clock_mhz: float | None = None
    calls_per_second: float | None = None
    weight_bits: int | str = 8

    def __post_init__(self) -> None:
        check_library(self.kernels)
        if self.flash_budget is not None and self.kernels != NATIVE:
            raise CompileError(
                f"flash_budget needs kernels={NATIVE!r}: the compiler cannot know the size of a "
                "library that you build"
            )
        _check_weight_bits(self.weight_bits, self.kernels)
        goal = self.min_snr_db
        if not (isinstance(goal, Real) and math.isfinite(goal)):
            raise CompileError(f"min_snr_db must be a number of decibels, not {goal!r}")
        if not isinstance(self.module_weights, Mapping):
            raise CompileError('module_weights must be a mapping, as {"stem": "per-channel"}')
        if not isinstance(self.module_activations, Mapping):
            raise CompileError('module_activations must be a mapping, as {"head": "int16"}')
        shapes = self.input_shapes
        if not (isinstance(shapes, Mapping) and all(map(_is_shape, shapes.values()))):
            raise CompileError(
                f'input_shapes must map names to sizes, as {{"x": (1, 512)}}, not {shapes!r}'
            )
        if not isinstance(self.constants, Mapping):
            raise CompileError('constants must be a mapping, as {"rate": 16000}')
        check_timing(self.clock_mhz, self.calls_per_second)
        _check_streaming(self.stream_axis, self.stream_step)
        _check_choice("io", self.io, [*WIDTHS, AUTO])
        for width in (self.activations, *self.module_activations.values()):
            _check_choice("activations", width, [AUTO, *WIDTHS])
        self.quantizer()

    @property
    def budgets(self) -> str:
        """The names of those that were given, for advice."""
        given = {"ram_budget": self.ram_budget, "flash_budget": self.flash_budget}
        return " or ".join(name for name, budget in given.items() if budget is not None)

    @property
    def fixed_inputs(self) -> dict[int, Any]:
        given: Any = self.input_quantization or []
        pairs = [given] if given and isinstance(given[0], Real) else given
        return {position: pair for position, pair in enumerate(pairs) if pair is not None}

    @property
    def widths(self) -> dict[str, str]:
        """The activations asked for, by module path. "" is the whole model."""
        return {"": self.activations, **self.module_activations}

    def quantizer(self) -> CortexMQuantizer:
        """It annotates everything as int8. Widths are chosen afterwards."""
        quantizer = CortexMQuantizer(self.weights, robust_ranges=self.robust_ranges)
        for module, scheme in self.module_weights.items():
            quantizer.set_module_weights(module, scheme)
        try:
            for position, pair in self.fixed_inputs.items():
                quantizer.set_input(position, *pair)
        except TypeError:
            raise CompileError(
                f"input_quantization must be (scale, zero_point), or one such pair or None for "
                f"each input, not {self.input_quantization!r}"
            ) from None
        return quantizer
