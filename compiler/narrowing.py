"""Chooses the layers whose weights take 4 bits: those that give the flash for the least noise."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cortex_m.compiler.lowering import Lowered
from cortex_m.compiler.options import AUTO, Options
from cortex_m.compiler.quantizing import Quantized
from cortex_m.compiler.upgrades import LayerWeights, Scheme
from cortex_m.quantizer.layers import WeightedLayer, by_weights
from cortex_m.schedule.flash_budget import FlashBudgetError

_SCALE_BYTES = 5  # a channel's multiplier and shift
_LEAST_SAVING = 256  # bytes: a smaller one may not pay for a micro-kernel
_FIRST_STRIDE = 64  # bytes
# A model that only just fits has given up its fast kernels. It may take this many times the cycles
# that it would with every layer narrowed, or else more are, to make room for a kernel.
_SLOWEST, _KERNEL_BYTES = 1.25, 1024
_LEVELS = 512  # of the saving that is needed, which the choice tells apart

Narrowed = list[LayerWeights]


class Saving(NamedTuple):
    """What narrowing some layers should save of flash, and add to the outputs' noise."""

    bytes: int = 0
    noise: float = 0
    layers: tuple[LayerWeights, ...] = ()

    def joined(self, other: "Saving") -> "Saving":
        return Saving(
            self.bytes + other.bytes, self.noise + other.noise, self.layers + other.layers
        )


def quietest(savings: Sequence[Saving], needed: int) -> Saving | None:
    """Those that together save the `needed` bytes for the least noise, if any do: a knapsack."""
    by_level = {0: Saving()}
    for saving in savings:
        for joined in [other.joined(saving) for other in by_level.values()]:
            level = min(joined.bytes, needed) * _LEVELS // needed
            if level not in by_level or joined.noise < by_level[level].noise:
                by_level[level] = joined
    return by_level.get(_LEVELS)


def _bytes_saved(current: LayerWeights) -> int:
    """Roughly. A channel whose weights are all zero is as a rule removed."""
    integers = current.constants["weight"].integers
    assert integers is not None
    layer = WeightedLayer(current.node)
    rows = layer.by_groups(integers).flatten(0, 1).flatten(1)
    scale_bytes = _SCALE_BYTES * (current.scheme is Scheme.PER_TENSOR)
    return int(rows.any(1).sum()) * (rows.shape[1] // 2 - scale_bytes)


@dataclass(frozen=True)
class Narrowing:
    """`noise_of` gives what each of some 4-bit weights would add to the outputs' noise."""

    quantized: Quantized
    options: Options
    noise_of: Callable[[Narrowed], Mapping[LayerWeights, float]]

    @property
    def asked(self) -> Narrowed:
        return self.quantized.nibble_weights if self.options.weight_bits == 4 else []

    @cached_property
    def _savings(self) -> list[Saving]:
        """Layers that share their weights save nothing unless all of them are narrowed."""
        current = {x.node: x for x in self.quantized.weights}
        narrow = {x.node: x for x in self.quantized.nibble_weights}
        noise = self.noise_of(self.quantized.nibble_weights) if narrow else {}
        savings = []
        for alike in by_weights(list(map(WeightedLayer, narrow))):
            layers = tuple(narrow[layer.node] for layer in alike)
            saved = _bytes_saved(current[layers[0].node])
            savings.append(Saving(saved, sum(noise[x] for x in layers), layers))
        return [saving for saving in savings if saving.bytes >= _LEAST_SAVING]

    def fit(
        self, lower: Callable[[Narrowed], Lowered], settled: Collection[LayerWeights]
    ) -> tuple[Narrowed, Lowered]:
        """As few more 4-bit layers as `flash_budget` needs, and what `lower` makes of them.

        It leaves alone the layers whose weights are `settled`.
        """
        try:
            return [], lower([])
        except FlashBudgetError as refusal:
            if not self.quantized.weights or self.options.weight_bits == 4:
                raise
            if self.options.weight_bits != AUTO:
                raise refusal.noting(f"With weight_bits={AUTO!r} it may fit in less") from None
            nodes = {x.node for x in settled}
            savings = [x for x in self._savings if nodes.isdisjoint(y.node for y in x.layers)]
            if not savings:
                raise
            return _fewest(savings, lower, refusal)


def _fewest(
    savings: list[Saving], lower: Callable[[Narrowed], Lowered], without: FlashBudgetError
) -> tuple[Narrowed, Lowered]:
    # All of them go first, so that a refusal's smallest budget is the same whatever was asked for.
    every = [layer for saving in savings for layer in saving.layers]
    try:
        most_cycles = _SLOWEST * lower(every).schedule.estimated_cycles
    except FlashBudgetError as refusal:
        if without.smallest <= refusal.smallest:
            raise without from None
        raise refusal.noting("That is with 4-bit weights wherever they save flash") from None

    # Only a schedule shows what code, padding and the ends of regions take back. The stride
    # doubles so that few are tried.
    needed, stride = without.excess, _FIRST_STRIDE
    while chosen := quietest(savings, needed):
        try:
            lowered = lower(list(chosen.layers))
        except FlashBudgetError as refusal:
            missing = refusal.excess
        else:
            if lowered.schedule.estimated_cycles <= most_cycles:
                return list(chosen.layers), lowered
            missing = _KERNEL_BYTES
        needed, stride = chosen.bytes + max(missing, stride), 2 * stride
    return every, lower(every)
