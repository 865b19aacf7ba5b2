"""From a captured model to a scheduled graph that has been judged, as precise as it needs to be."""

from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod

from cortex_m.compiler import quantizing
from cortex_m.compiler.accuracy import Accuracy, measure
from cortex_m.compiler.exporting import is_converted
from cortex_m.compiler.judging import Judge
from cortex_m.compiler.lowering import AfterPhase, Lowered, lower
from cortex_m.compiler.narrowing import Narrowed, Narrowing
from cortex_m.compiler.options import AUTO, Options
from cortex_m.compiler.ports import FeatureMaps, choose_feature_maps
from cortex_m.compiler.precision import Search
from cortex_m.compiler.quantizing import Quantized
from cortex_m.compiler.sampling import Samples
from cortex_m.compiler.source import Source
from cortex_m.compiler.upgrades import Activation, LayerWeights, Upgrade
from cortex_m.errors import CompileError
from cortex_m.ops import aten
from cortex_m.passes.row_major_ports import row_major_ports
from cortex_m.quantizer.states import input_nodes, states_of
from cortex_m.schedule import BudgetError

_MOST_RETREATS = 3


@dataclass(frozen=True)
class Built:
    """`asked` has the upgrades that the options ask for, and `found` those that the search added.

    If it added any, `plain` is the build without them. It `is_held_back` if a budget ruled
    some out. `narrowed` has the weights that take 4 bits.
    """

    quantized: Quantized
    judge: Judge
    lowered: Lowered
    accuracy: Accuracy
    asked: list[Upgrade]
    found: list[Upgrade]
    narrowed: Narrowed
    plain: "Built | None" = None
    is_held_back: bool = False


def _quantized(source: Source, options: Options, earlier: Built | None) -> Quantized:
    if is_converted(source.captured):
        if options.weight_bits == 4:
            raise CompileError(
                "this model is quantised already, and keeps its weights, so weight_bits cannot "
                "apply; leave that out, or compile the float model"
            )
        return quantizing.as_given(source.captured, source.calibration, options)
    maps = FeatureMaps()
    if options.io == AUTO:
        inputs = input_nodes(source.captured)
        maps = choose_feature_maps(source.as_written, source.calibration, options, inputs)
    if earlier and not maps and not earlier.quantized.floats.maps:
        return earlier.quantized
    return quantizing.quantize(source.captured, source.calibration, maps, options)


def _samples(source: Source, quantized: Quantized) -> Samples:
    calls, elements = source.calibration, quantized.floats.elements_computed
    if states_of(source.captured):
        return Samples.consecutive(calls.recordings, elements, quantized.outliers)
    holds_out = bool(quantized.activations)
    return Samples.independent(len(calls), elements, quantized.outliers, holds_out)


def _largest(found: list[Upgrade]) -> list[Upgrade]:
    """Those that take the most RAM: over half of what the largest does."""
    sizes = {x: prod(aten.shape_of(x.nodes[0])) for x in found if isinstance(x, Activation)}
    return [x for x, size in sizes.items() if 2 * size > max(sizes.values())] or found


def build(
    source: Source,
    options: Options,
    after_phase: AfterPhase = lambda name, model: None,
    earlier: Built | None = None,
) -> Built:
    """An `earlier` build, whose options differ only in widths, saves calibrating again."""
    quantized = _quantized(source, options, earlier)
    after_phase("quantised", quantized.converted)
    if earlier and earlier.quantized is quantized:
        judge = earlier.judge
    else:
        judge = Judge(source.as_written, source.calibration, _samples(source, quantized))
    first = Search(quantized, judge, options)
    narrowing = Narrowing(quantized, options, first.noise_of)

    def finished(found: list[Upgrade], narrowed: Narrowed, plain: Built | None = None) -> Built:
        def lowered_with(more: Narrowed) -> Lowered:
            graph = first.graph([*found, *narrowed, *more])
            if source.is_row_major:
                row_major_ports(graph)
            return lower(graph, options, after_phase)

        settled = [x for x in (*found, *narrowed) if isinstance(x, LayerWeights)]
        more, lowered = narrowing.fit(lowered_with, settled)
        chosen = [*found, *narrowed, *more]
        second_opinion = first.graph(chosen, second_opinion=True) if judge.samples.unseen else None
        accuracy = measure(lowered.graph, second_opinion, quantized.floats, judge)
        return Built(
            quantized, judge, lowered, accuracy, first.fixed, found, narrowed + more, plain
        )

    best = plain = finished([], narrowing.asked)
    search = Search(quantized, judge, options, plain.narrowed)
    excluded: list[Upgrade] = []
    margin = plain.accuracy.margin(options.min_snr_db)
    if margin < 0 and not search.is_limited_by_ports(plain.lowered.graph, plain.accuracy.outputs):
        for _ in range(1 + _MOST_RETREATS):
            found = search.find(excluded)
            with suppress(BudgetError):
                built = finished(found, plain.narrowed, plain) if found else plain
                # The layers that were narrowed to make room may lose more than the upgrades gain.
                gains = built.accuracy.margin(options.min_snr_db) > margin
                if gains or built.narrowed == plain.narrowed:
                    best = built
                    break
            excluded += _largest(found)
        missed_db = -best.accuracy.margin(options.min_snr_db)
        if missed_db > 0 and not excluded and (found := search.find(missed_db=missed_db)):
            with suppress(BudgetError):
                built = finished(found, plain.narrowed, plain)
                best = built if built.accuracy.margin(options.min_snr_db) >= 0 else best
    return replace(best, is_held_back=bool(excluded))
