"""Decides, for io="auto", which inputs and outputs get a scale for each feature."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod

import torch
from torch import Tensor
from torch.fx import Node

from cortex_m.compiler.eager import FloatModel
from cortex_m.compiler.judging import Judge, are_probabilities, least_margin
from cortex_m.compiler.options import Options
from cortex_m.compiler.samples import CallFile
from cortex_m.compiler.sampling import Samples, spread
from cortex_m.frontends.builder import covering
from cortex_m.quantizer.features import FeatureMap
from cortex_m.quantizer.pcm import is_waveform
from cortex_m.quantizer.ranges import outliers_among
from cortex_m.quantizer.whole_numbers import input_quantization

_MOST_SAMPLES, _MOST_TRIED, _MOST_ELEMENTS, _FEWEST_SAMPLES = 256, 32, 1 << 22, 8
# One port may take only a quarter of the noise that is allowed, and a map must halve what it takes.
_RESERVE_DB, _LEAST_GAIN_DB = 6, 3

Rounding = Callable[[Tensor], Tensor]
# The outputs of some samples, if the port at a position is rounded.
Trial = Callable[[int, Rounding], dict[int, list[Tensor]]]


@dataclass(frozen=True)
class FeatureMaps:
    """By the ports' positions."""

    inputs: dict[int, FeatureMap] = field(default_factory=dict)
    outputs: dict[int, FeatureMap] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.inputs or self.outputs)


def _usual_samples(calibration: CallFile, inputs: int) -> list[int]:
    """Outliers are left out: a feature that they happen to spare would get too narrow a range."""
    elements = sum(prod(x.shape) for x in calibration[0])
    most = min(_MOST_SAMPLES, max(_FEWEST_SAMPLES, _MOST_ELEMENTS // elements))
    numbers = spread(list(range(len(calibration))), most)
    is_outlier = torch.zeros(len(numbers), dtype=torch.bool)
    for parts in zip(*(calibration[number][:inputs] for number in numbers), strict=True):
        rows = torch.stack(parts).reshape(len(numbers), -1)
        is_outlier |= outliers_among((rows - rows.median(0).values).abs().amax(1))
    return [number for number, dropped in zip(numbers, is_outlier, strict=True) if not dropped]


def choose_feature_maps(
    model: FloatModel, calibration: CallFile, options: Options, inputs: list[Node]
) -> FeatureMaps:
    """Tries each port's rounding alone on the float model, with one scale and with many.

    A waveform or a stream keeps one scale along time, as its source has, and integers keep their
    numbers. What a call has beyond the `inputs` is state.
    """
    numbers, maps = _usual_samples(calibration, len(inputs)), FeatureMaps()
    if len(numbers) < _FEWEST_SAMPLES:
        return maps
    judge = Judge(model, calibration, Samples(numbers, len(numbers)))
    has_state = len(calibration[0]) > len(inputs)
    tried = spread(numbers, _MOST_TRIED)

    def with_input(position: int, rounding: Rounding) -> dict[int, list[Tensor]]:
        calls = {number: list(calibration[number]) for number in tried}
        for call in calls.values():
            call[position] = rounding(call[position])
        return {number: model(tuple(call)) for number, call in calls.items()}

    def with_output(position: int, rounding: Rounding) -> dict[int, list[Tensor]]:
        results = {number: list(judge.exact[number]) for number in tried}
        for outputs in results.values():
            outputs[position] = rounding(outputs[position])
        return results

    def helpful_map(
        values: Tensor, position: int, run: Trial, spared: Sequence[int] = ()
    ) -> FeatureMap | None:
        if (
            not values.isfinite().all()
            or (features := FeatureMap.best_for(values, spared, has_state)) is None
        ):
            return None
        one = covering(values)
        with_one, with_many = (
            least_margin(judge.scores(run(position, rounding), {}), options.min_snr_db)
            for rounding in (lambda x: one.dequantize(one.quantize(x)), features.rounded)
        )
        return features if with_one < min(_RESERVE_DB, with_many - _LEAST_GAIN_DB) else None

    for position, parts in enumerate(zip(*(calibration[i] for i in numbers), strict=True)):
        if position >= len(inputs) or input_quantization(inputs[position]):
            continue
        if position not in options.fixed_inputs:
            times = [options.stream_axis, -1 if is_waveform(inputs[position]) else None]
            spared = [axis % (parts[0].dim() or 1) for axis in times if axis is not None]
            if features := helpful_map(torch.stack(parts), position, with_input, spared):
                maps.inputs[position] = features
    for position, parts in enumerate(zip(*judge.exact.values(), strict=True)):
        values = torch.stack(parts)
        if values.is_floating_point() and not are_probabilities(values):
            if features := helpful_map(values, position, with_output):
                maps.outputs[position] = features
    return maps
