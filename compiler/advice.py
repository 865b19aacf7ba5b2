"""Warnings: what is wrong with a model or its data, why, and what helps."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch.fx import Node

from cortex_m.compiler.building import Built, build
from cortex_m.compiler.calibration import FEWEST_SAMPLES, Calibration
from cortex_m.compiler.exporting import is_converted
from cortex_m.compiler.judging import LEAST_AGREEMENT, Score, least_margin
from cortex_m.compiler.lowering import Lowered
from cortex_m.compiler.options import AUTO, Options
from cortex_m.compiler.passed_state import about_unfed_state
from cortex_m.compiler.sensitivity import Noise, noise_sources
from cortex_m.compiler.source import Source
from cortex_m.compiler.upgrades import Activation, LayerWeights, Scheme, finest_weights
from cortex_m.ir import Value
from cortex_m.ops import aten
from cortex_m.quantizer.states import states_of
from cortex_m.schedule import BudgetError

# Another option is tried out if calibrating takes at most so many multiply-accumulates.
_CHEAP_MACS = 1 << 26
_LEAST_GAIN_DB = 3
_FEWEST_CALLS = 16
_STILL_GROWING = 1.3  # times its reach halfway through


def _about_data(calibration: Calibration, names: list[str]) -> Iterator[str]:
    if calibration.is_one_value:
        yield (
            "the calibration data holds only one value, so no tensor's range is known and other "
            "inputs will give wrong answers. Calibrate on typical samples."
        )
    elif (count := calibration.distinct_samples) < FEWEST_SAMPLES:
        yield (
            f"the calibration data has only {count} distinct sample{'s' * (count > 1)}: too few to "
            "know the tensors' ranges, or to judge accuracy by. Calibrate on a hundred or more."
        )
    else:
        for name in (names[position] for position in calibration.unvarying_inputs):
            yield (
                f"input {name!r} never varies in the calibration data, so its range is not known "
                "and other values may give wrong answers. Calibrate on the values that it takes."
            )


def _about_state(built: Built, calibration: Calibration) -> Iterator[str]:
    longest = max(calibration.recordings, key=len)
    if calibration.is_shuffled:
        yield (
            "the model has state, so the samples are taken for consecutive calls, but the "
            "DataLoader shuffles them. Give them in order, or as Recordings."
        )
    if len(longest) < _FEWEST_CALLS:
        yield (
            f"the model has state, and its longest recording has only {len(longest)} "
            f"call{'s' * (len(longest) > 1)}: too few to know the state's range, or to see it "
            "drift. Calibrate on recordings as long as the model will run between resets."
        )
        return
    for activation in built.quantized.activations:
        if activation.states and activation.observed and not activation.is_always_wide:
            reach = activation.observed.extremes.amax(0)[longest.start : longest.stop]
            peaks = torch.stack([part.max() for part in reach.tensor_split(8)])
            if (peaks.diff() > 0).all() and peaks[-1] > _STILL_GROWING * peaks[3]:
                yield (
                    f"{activation.as_state} is still growing after "
                    f"{len(longest):,} calls, where the calibration data ends, so in a longer run "
                    "it may saturate. Calibrate on a recording as long as the model will run "
                    "between resets."
                )


def worst_figure(scores: list[Score], goal: float) -> tuple[int, str]:
    """An output's position, and the name of its figure."""
    margins = {
        (position, name): margin
        for position, score in enumerate(scores)
        for name, margin in score.margins(goal).items()
    }
    return min(margins, key=margins.__getitem__)


def _figure(score: Score, name: str) -> str:
    if name == "agreement":
        what = "indices" if score.snr_db is None else "classes"
        return f"{score.agreement:.0%} of the same {what}"
    return f"{getattr(score, name):.1f} dB"


def _shortfall(built: Built, goal: float) -> str:
    position, name = worst_figure(built.accuracy.outputs, goal)
    score = built.accuracy.outputs[position]
    output = f"output {position}" if len(built.accuracy.outputs) > 1 else "its output"
    if name == "agreement":
        return f"{output} has {_figure(score, name)}, where {LEAST_AGREEMENT:.0%} is usual"
    where = {"centred_db": " about its mean", "rare_db": " once the outlying samples count"}
    if name == "late_db":
        calls = max(map(len, built.judge.samples.runs_of(built.judge.samples.typical)))
        where[name] = f" by call {calls:,}, as its state drifts"
    if name == "worst_db" and score.worst_feature:
        axis, feature = score.worst_feature
        where[name] = f" at position {feature} of axis {axis}"
    figure = f"{_figure(score, name)} of signal to noise{where.get(name, '')}"
    return f"{output} has {figure}, where min_snr_db is {goal:g}"


def place_of(node: Node) -> str:
    origin = aten.origin_of(node)
    return f"{origin['module'] or 'forward'!r} ({origin['operator']})"


def _cause(source: Activation | LayerWeights, noise: Noise, bits: int, names: list[str]) -> str:
    if isinstance(source, LayerWeights):
        return f"the {source.scheme.value} weights of {place_of(source.node)}"
    cats = [node for node in source.nodes if aten.name_of(node) == "cat"]
    tensor = f"the result of {place_of(cats[-1] if cats else source.makers[-1])}"
    if source.input is not None:
        tensor = f"input {names[source.input]!r}"
    elif source.states:
        tensor = source.as_state
    elif source.is_only_output:
        tensor = f"output {source.outputs[0]}, which is {tensor}"
    if noise.clipping > noise.total / 2:
        return f"clipping of {tensor}"
    shared = ", shared by all the parts that it joins" if cats else ""
    return f"the one {bits}-bit scale of {tensor}{shared}"


def _culprits(built: Built, goal: float) -> dict[Activation | LayerWeights, Noise]:
    """The roundings that add the most noise, the worst first."""
    quantized, samples = built.quantized, built.judge.samples
    chosen = [*built.asked, *built.found, *built.narrowed]
    weights = finest_weights([*quantized.weights, *chosen])
    _, figure = worst_figure(built.accuracy.outputs, goal)
    numbers = samples.rare if figure in ("rare_db", "snr_db") and samples.rare else samples.ordinary
    noise = noise_sources(
        quantized,
        chosen,
        weights.values(),
        built.accuracy.outputs,
        samples.ranked(numbers),
    )
    roundings = (x for x in noise if isinstance(x, Activation | LayerWeights))
    ranked = sorted(roundings, key=lambda source: -noise[source].total)[:3]
    return {x: noise[x] for x in ranked if noise[x].total > noise[ranked[0]].total / 5}


def _widenings(culprits: list[Activation | LayerWeights], options: Options) -> dict[str, str]:
    """The options that keep the search from widening these."""
    activations = [x for x in culprits if isinstance(x, Activation)]
    ports = [x for x in activations if x.is_port or x.outputs]
    changes = {}
    if options.io != AUTO and any(x.input not in options.fixed_inputs for x in ports):
        changes["io"] = AUTO
    if options.activations == "int8" and (changes or len(ports) < len(culprits)):
        changes["activations"] = AUTO
    return changes


def _tried(source: Source, built: Built, options: Options, changes: dict[str, str]) -> str | None:
    """What those options do, or None if they turn out not to help."""
    spelled = " and ".join(f"{name}={value!r}" for name, value in changes.items())
    macs = sum(layer.macs for layer in built.lowered.graph.layers)
    if macs * len(source.calibration) > _CHEAP_MACS:
        return f"Try {spelled}."
    try:
        other = build(source, replace(options, **changes), earlier=built)  # type: ignore[arg-type]
    except BudgetError:
        return f"Try {spelled}, with a larger {options.budgets}."
    goal = options.min_snr_db
    if other.accuracy.margin(goal) < min(0, built.accuracy.margin(goal) + _LEAST_GAIN_DB):
        return None
    position, name = worst_figure(built.accuracy.outputs, goal)
    score = other.accuracy.outputs[position]
    name = name if name in score.margins(goal) else "snr_db"
    return f"With {spelled} this reaches {_figure(score, name)}."


def _remedies(
    source: Source, built: Built, options: Options, culprits: dict[Activation | LayerWeights, Noise]
) -> Iterator[str | None]:
    if changes := _widenings(list(culprits), options):
        yield _tried(source, built, options, changes)
    if built.is_held_back:
        yield f"A larger {options.budgets} would let more of it run in 16 bits."
    for culprit, noise in culprits.items():
        if isinstance(culprit, LayerWeights):
            if culprit.scheme is Scheme.PER_TENSOR and options.activations == "int8":
                yield "If it must stay in int8, try weights='per-channel'."
            elif culprit.scheme is Scheme.NIBBLES and options.weight_bits == AUTO:
                yield "A larger flash_budget would leave more weights in 8 bits."
            elif culprit.scheme is Scheme.NIBBLES:
                yield "With weight_bits='auto', only as many take 4 bits as flash_budget needs."
        elif culprit.input in options.fixed_inputs:
            yield "Check input_quantization, which fixes that input's scale."
        elif noise.clipping > noise.total / 2 and built.judge.samples.rare:
            yield "A few samples reach far beyond the rest; if they are faulty, take them out."


def _worst_layers(built: Built) -> str:
    """For a model that came with its scales: the layer that adds most to its inputs' noise."""
    noise: dict[Value, float] = {}
    layers, added = built.accuracy.layers, {}
    for layer in built.lowered.graph.layers:
        inherited = max(noise.get(value, 0.0) for value in layer.inputs)
        own = 10 ** (-layers[layer] / 10) if layer in layers else inherited
        noise |= dict.fromkeys(layer.outputs, own)
        added[layer] = own - inherited
    worst = max(layers, key=added.__getitem__, default=None)
    return (
        f" Most is lost in {worst.module or 'forward'!r} ({worst.operator.name})." if worst else ""
    )


def _is_rewritten_wrongly(built: Built, goal: float) -> bool:
    numbers = built.judge.samples.ranked(built.judge.samples.typical)
    results = {number: built.quantized.floats.outputs(number) for number in numbers}
    return least_margin(built.judge.scores(results, {}), goal) < 0


def _about_accuracy(source: Source, built: Built, options: Options) -> Iterator[str]:
    goal, names = options.min_snr_db, source.input_names
    if built.accuracy.margin(goal) >= 0:
        return
    message = f"the compiled model is far from float: {_shortfall(built, goal)}."
    if _is_rewritten_wrongly(built, goal):
        yield (
            f"{message} It differs before any rounding: either the model behaves otherwise under "
            "torch.export, or this is a fault in cortex_m."
        )
        return
    if not (culprits := _culprits(built, goal)):
        yield message + _worst_layers(built)
        return
    wide = [*built.asked, *built.found]
    causes = [_cause(x, noise, 16 if x in wide else 8, names) for x, noise in culprits.items()]
    remedies = dict.fromkeys(filter(None, _remedies(source, built, options, culprits)))
    yield " ".join([message, f"Most is lost in {'; then in '.join(causes)}.", *remedies])


def about(source: Source, built: Built, options: Options) -> Iterator[str]:
    """Every warning. Made-up inputs say nothing of accuracy."""
    if source.data is not None:
        yield from _about_accuracy(source, built, options)
        if not is_converted(source.captured):
            yield from _about_data(source.data, source.input_names)
        if states_of(source.captured):
            yield from _about_state(built, source.data)
    if not options.state:
        yield from about_unfed_state(source.captured, source.input_names)


def about_streaming(lowered: Lowered) -> Iterator[str]:
    if (streamed := lowered.streamed) and streamed.step < streamed.window:
        if streamed.shares and min(streamed.shares.values()) == 1:
            yield (
                f"streaming saves nothing: every layer runs whole. Check that axis {streamed.axis} "
                "of the input is time, and that the model treats all moments alike."
            )
