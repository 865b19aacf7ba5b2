"""Finds the cheapest set of upgrades that makes a model good enough.

The upgrades are ranked by the noise that each should remove for the cycles that it costs. Real
integer graphs then decide how many of them are needed, and which can go again.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

from cortex_m.compiler.accuracy import between_ports
from cortex_m.compiler.console import counter
from cortex_m.compiler.judging import ALLOWANCE_DB, Judge, Score
from cortex_m.compiler.options import AUTO, Options
from cortex_m.compiler.quantizing import Quantized
from cortex_m.compiler.recurrence import fitted_format
from cortex_m.compiler.sensitivity import noise_sources
from cortex_m.compiler.upgrades import Activation, LayerWeights, Scheme, Upgrade
from cortex_m.errors import CompileError
from cortex_m.ir import Graph, Value
from cortex_m.kernels.choosing import fastest_call
from cortex_m.ops.fine_recurrence import StateFormat
from cortex_m.quantizer.cortex_m_quantizer import WIDTHS, enclosing
from cortex_m.schedule.storage import VIEWS

Margins = dict[tuple[int, str], float]  # by an output's position and a figure's name

# Trials see fewer samples than the last check does, so their figures differ by about this much.
_SPARE_DB = 1
# Where the goal is out of reach: the least gain that is worth any cycles, and how near to come.
_WORTHWHILE_DB, _NEAR_DB = 6, 3
# What a byte of flash counts as, so that wider weights are never free.
_CYCLES_A_BYTE = 0.25


def width_asked(activation: Activation, options: Options) -> str:
    """The innermost module's setting counts, and among equals the widest."""
    if activation.is_always_wide:
        return "int16"
    if activation.input in options.fixed_inputs:
        return "int8"
    if activation.is_port:
        return options.io
    asked = options.widths
    modules = {name for node in activation.makers for name in enclosing(asked, node)}
    by_width = ["int8", AUTO, "int16"]
    return asked[max(modules, key=lambda name: (len(name), by_width.index(asked[name])))]


def _aim(now: float, best: float) -> float:
    """The margin that one figure should reach, from what it has and what it could have."""
    if best >= 0 > now:
        return min(ALLOWANCE_DB, max(best - _SPARE_DB, 0))
    if best - now >= _WORTHWHILE_DB and now < 0:
        return best - _NEAR_DB
    return 0 if now >= 0 else now - _SPARE_DB


def _raised(aim: float, missed_db: float, best: float) -> float:
    return max(aim, min(aim + missed_db + _SPARE_DB, best - _SPARE_DB))


class Search:
    """`fixed` holds the upgrades that the options ask for, and the `narrowed` weights.

    Every graph has those.
    """

    def __init__(
        self,
        quantized: Quantized,
        judge: Judge,
        options: Options,
        narrowed: Sequence[LayerWeights] = (),
    ) -> None:
        self._quantized, self._judge, self._options = quantized, judge, options
        asked = {x: width_asked(x, options) for x in quantized.activations}
        self.fixed: list[Upgrade] = [x for x, width in asked.items() if width == "int16"]
        self.fixed += narrowed
        self._narrowed = {x.node: x for x in narrowed}
        self._free = [x for x, width in asked.items() if width == AUTO]
        self._scores: dict[frozenset[Upgrade], list[Score]] = {}
        self._last_tried: tuple[frozenset[Upgrade], Graph] | None = None

    def graph(self, chosen: Collection[Upgrade], second_opinion: bool = False) -> Graph:
        unseen = self._judge.samples.unseen if second_opinion else []
        return self._quantized.graph({*self.fixed, *chosen}, WIDTHS.get(self._options.io), unseen)

    def _finer_weights(self) -> list[LayerWeights]:
        options, asked = self._options, self._options.widths
        free = {
            x.node
            for x in self._quantized.weights
            if asked[enclosing(asked, x.node)[-1]] != "int8"
            and not enclosing(options.module_weights, x.node)
            and x.node not in self._narrowed
        }
        return [x for x in self._quantized.finer_weights if x.node in free] if free else []

    def _tried_graph(self, chosen: Collection[Upgrade]) -> Graph:
        """The last is kept: one that proved buildable is usually the next to be tried."""
        if self._last_tried is None or self._last_tried[0] != frozenset(chosen):
            self._last_tried = frozenset(chosen), self.graph(chosen, second_opinion=True)
        return self._last_tried[1]

    def _trial(self, chosen: Collection[Upgrade]) -> list[Score]:
        if (key := frozenset(chosen)) not in self._scores:
            results = self._judge.run(self._tried_graph(chosen), self._judge.samples.tried)
            self._scores[key] = self._judge.scores(results, results)
        return self._scores[key]

    def _margins_of(self, scores: list[Score]) -> Margins:
        return {
            (position, name): margin
            for position, score in enumerate(scores)
            for name, margin in score.margins(self._options.min_snr_db).items()
        }

    def _margins(self, chosen: Collection[Upgrade]) -> Margins:
        return self._margins_of(self._trial(chosen))

    def is_limited_by_ports(self, graph: Graph, scores: list[Score]) -> bool:
        """Whether float between the `graph`'s fixed ports would be no real gain on its `scores`."""
        if self._options.io == AUTO:
            return False
        results = between_ports(self._quantized.floats, graph, self._judge.samples.tried)
        now, best = self._margins_of(scores), self._margins_of(self._judge.scores(results, results))
        return all(_aim(now[figure], best.get(figure, 0)) <= now[figure] for figure in now)

    def _benefits(self, candidates: list[Upgrade]) -> dict[Upgrade, float]:
        """The share of the noise that each should remove, on ordinary samples and on rare ones."""
        samples, current = self._judge.samples, {x.node: x for x in self._quantized.weights}
        current |= self._narrowed
        weights = [*current.values(), *(x for x in candidates if isinstance(x, LayerWeights))]
        benefits: dict[Upgrade, float] = defaultdict(float)
        for numbers in filter(None, (samples.ordinary, samples.rare)):
            chosen, scores = samples.ranked(numbers), self._trial([])
            noise = noise_sources(self._quantized, self.fixed, weights, scores, chosen)
            present: list[Upgrade] = [*self._quantized.activations, *current.values()]
            total = sum(noise[x].total for x in present)
            for x in candidates:
                removed = noise[x].total
                if isinstance(x, LayerWeights):
                    removed = noise[current[x.node]].total - noise[x].total
                benefits[x] += max(removed, 0) / (total or 1)
        return benefits

    def noise_of(self, weights: list[LayerWeights]) -> dict[LayerWeights, float]:
        """What each would add to the outputs' noise."""
        samples = self._judge.samples
        chosen = samples.ranked(samples.ordinary)
        noise = noise_sources(self._quantized, self.fixed, weights, self._trial([]), chosen)
        return {x: noise[x].total for x in weights}

    def _cycles(self, graph: Graph) -> dict[str, float]:
        """Of each layer, by the name of the float tensor that it makes."""
        return {
            layer.probe.name: fastest_call(layer, self._options.target).least_cycles
            for layer in graph.layers
            if layer.probe and not isinstance(layer.operator, VIEWS)
        }

    def _costs(self, candidates: list[Upgrade]) -> dict[Upgrade, float]:
        """The cycles that each adds. A layer slows down with what it reads, more than it writes."""
        plain = self.graph([])
        before, costs = self._cycles(plain), dict.fromkeys(candidates, 0.0)

        def added_by(chosen: Sequence[Upgrade]) -> dict[str, float]:
            after = self._cycles(self.graph(chosen)) if chosen else {}
            return {name: max(after[name] - before[name], 0) for name in before if name in after}

        activations = self._quantized.activations
        named = {node.name: x for x in activations for node in x.nodes}
        owner: dict[Value, Activation | None] = {
            plain.inputs[x.input]: x for x in activations if x.input is not None
        }
        owner |= {plain.states[i].value: x for x in activations for i in x.states}
        slower = added_by([x for x in candidates if isinstance(x, Activation)])
        for layer in plain.layers:
            name = layer.probe.name if layer.probe else ""
            owner[layer.output] = named.get(name) or owner.get(layer.input)
            for read in filter(costs.__contains__, map(owner.get, layer.inputs)):
                costs[read] += slower.get(name, 0) / len(layer.inputs)  # type: ignore[index]

        wide = [x for x in candidates if isinstance(x, LayerWeights) and x.scheme is Scheme.INT16]
        slower = added_by(wide)
        made = {maker: x.nodes[0].name for x in activations for maker in x.makers}
        for x in wide:
            extra_bytes = x.constants["weight"].value.numel()
            costs[x] = slower.get(made.get(x.node, ""), 0) + extra_bytes * _CYCLES_A_BYTE
        return costs

    def _cheapest(
        self, ranked: list[Upgrade], benefits: dict[Upgrade, float], suffices: Callable[..., bool]
    ) -> list[Upgrade]:
        """`ranked` as a whole must suffice."""
        count = bisect_left(range(len(ranked)), True, key=lambda n: suffices(ranked[:n]))
        # Cheap upgrades come early whether they matter or not.
        needed = sorted(ranked[:count], key=lambda x: -benefits[x])
        return needed[: bisect_left(range(count), True, key=lambda n: suffices(needed[:n]))]

    def _buildable(self, candidates: list[Upgrade], given: list[Upgrade]) -> list[Upgrade]:
        """Leaves out those that a limit of 16-bit operators rules out, by halving."""
        if frozenset([*given, *candidates]) in self._scores:  # it has been built, and run
            return candidates
        try:
            self._tried_graph([*given, *candidates])
        except CompileError:
            if len(candidates) <= 1:
                return []
            half = len(candidates) // 2
            first = self._buildable(candidates[:half], given)
            return first + self._buildable(candidates[half:], given + first)
        return candidates

    @cached_property
    def _state_format(self) -> StateFormat | None:
        floats = self._quantized.floats
        calls = map(floats.call, self._judge.samples.typical)
        return fitted_format(floats.module, calls) if self._quantized.activations else None

    def find(self, excluded: Collection[Upgrade] = (), missed_db: float = 0) -> list[Upgrade]:
        """Empty if no upgrade is worth its cycles.

        If the last check found the last answer `missed_db` short, trials aim that much higher.
        """
        possible: list[Upgrade] = [*self._finer_weights(), *self._free]
        candidates = self._buildable([x for x in possible if x not in excluded], [])
        fine: list[Upgrade] = [x for x in [self._state_format] if x and x not in excluded]
        if not (candidates or fine):
            return []
        with counter("Trying precisions") as count_trial:
            # Gradients cannot show what fine recurrence gains, so it is settled first, by trial.
            best, now = self._margins(candidates), self._margins([])
            given: list[Upgrade] = []
            least = min(best.values())
            if least < ALLOWANCE_DB and fine and self._buildable(fine, candidates):
                finest = self._margins(fine + candidates)
                if min(finest.values()) > least + _SPARE_DB:
                    given, best = fine, finest
            aims = {figure: _aim(now[figure], best.get(figure, 0)) for figure in now}
            if missed_db:
                if min(best.values()) < 0:
                    return []
                aims = {x: _raised(aim, missed_db, best.get(x, 0)) for x, aim in aims.items()}

            def meets_aims(chosen: Collection[Upgrade]) -> bool:
                count_trial()
                try:
                    margins = self._margins(chosen)
                except CompileError:  # a mix of widths may pass a limit that all of them do not
                    return False
                return all(margins.get(figure, aim) >= aim for figure, aim in aims.items())

            def suffices(chosen: Collection[Upgrade]) -> bool:
                return meets_aims([*given, *chosen])

            if meets_aims([]) or not suffices(candidates):
                return []
            benefits, costs = self._benefits(candidates), self._costs(candidates)
            ranked = sorted(candidates, key=lambda x: -benefits[x] / (costs[x] + 1))
            return given + self._cheapest(ranked, benefits, suffices)
