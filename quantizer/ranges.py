"""From what a tensor held during calibration to its scale, in 8 bits or 16."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from cortex_m.ir import Quantization

BINS = 1 << 16

_OUTLIER_RATIO, _FEWEST_TO_JUDGE = 4, 12
_CANDIDATES = torch.linspace(0.3, 1.5, 121, dtype=torch.float64)
# A 16-bit range is this many times the largest value seen. Outliers say less about the next one.
HEADROOM, _HEADROOM_FOR_OUTLIERS = 2, 4
# A tensor takes the scale of those it is joined with, and saves a copy, if that is at most so
# many times coarser than its own.
_ALIKE = 3
_MOST_UNEXPLORED, _SAMPLES_THAT_HALVE_IT = 0.5, 8


def bins_of(values: Tensor) -> Tensor:
    """A bin is a float's top 16 bits: no range is needed ahead, and order does not matter."""
    return (values.view(torch.int32) >> 16) + BINS // 2


def _bin_centres(bins: Tensor) -> Tensor:
    return ((bins - BINS // 2 << 16) + (1 << 15)).to(torch.int32).view(torch.float32).double()


def outliers_among(reach: Tensor) -> Tensor:
    """Marks the samples that reach over four times as far as 95% of them do."""
    usual = reach.quantile(0.95, interpolation="lower")
    if len(reach) < _FEWEST_TO_JUDGE or usual <= 0:
        return torch.zeros(len(reach), dtype=torch.bool)
    return reach > _OUTLIER_RATIO * usual


def unexplored(series: Tensor) -> float:
    """What share of its span a tensor may yet pass it by, given [series, consecutive calls].

    One that changes slowly has shown only a few independent values, however many calls there were.
    """
    centred = (series - series.mean(1, keepdim=True)).double()
    variance = centred.square().sum(1)
    if series.shape[1] < 3 or not variance.any():
        return 0
    change = centred.diff().square().sum(1)[variance > 0] / variance[variance > 0]
    independent = series.shape[1] * float(change.min()) / 4
    return _MOST_UNEXPLORED / (1 + independent / _SAMPLES_THAT_HALVE_IT)


class _End:
    """One end of the range, as distances from zero."""

    def __init__(self, extremes: list[float], values: Tensor, counts: Tensor) -> None:
        ranked = sorted(max(extreme, 0.0) for extreme in extremes)
        self.peak = ranked[-1]
        kept = (values > 0) & (values <= self.peak * 1.01)
        self._values, self._counts = values[kept].clamp(max=self.peak), counts[kept]
        # The scale of an exponential tail, from the gaps between the largest samples.
        top = ranked[-max(2, min(8, len(ranked) // 4 + 1)) :]
        self._tail = sum(x - top[0] for x in top[1:]) / max(len(top) - 1, 1)

    def clipping(self, limits: Tensor) -> Tensor:
        """The squared error of clipping at each limit: of values seen, and yet to come."""
        seen = (self._values - limits[:, None]).clamp(min=0).square() @ self._counts
        if self._tail == 0:
            return seen
        beyond = ((self.peak - limits).clamp(max=0) / self._tail).exp()
        return seen + 2 * self._tail**2 * beyond


def _as_float32(scale: float) -> float:
    return float(torch.tensor(max(scale, 1e-30)))


@dataclass(frozen=True, eq=False)
class Observed:
    """`counts` is a histogram, and `extremes` how far each sample reaches below zero and above.

    A `robust` int8 range has the least squared error and leaves outliers out. Otherwise it runs
    from the minimum to the maximum. Either is wider if the samples are `consecutive` calls. A
    robust one that `has_long_tail` gets the headroom of 16 bits.
    """

    counts: Tensor
    extremes: Tensor
    robust: bool
    consecutive: bool = False
    has_long_tail: bool = False

    @classmethod
    def joined(cls, parts: list["Observed"]) -> "Observed":
        counts = torch.stack([part.counts for part in parts]).sum(0)
        extremes = torch.stack([part.extremes for part in parts]).amax(0)
        return cls(counts, extremes, parts[0].robust)

    @cached_property
    def outliers(self) -> Tensor:
        return outliers_among(self.extremes.amax(0))

    def without(self, samples: list[int]) -> "Observed":
        """As if these samples had reached no further than the others."""
        if not samples:
            return self
        kept = torch.ones(self.extremes.shape[1], dtype=torch.bool)
        kept[samples] = False
        return replace(self, extremes=self.extremes[:, kept])

    def reaching(self, values: Tensor) -> "Observed":
        """As if every sample had held these values too."""
        ends = torch.stack([-values.min(), values.max()])[:, None]
        counts = self.counts + bins_of(values.flatten()).bincount(minlength=BINS)
        return (
            replace(self, counts=counts, extremes=self.extremes.maximum(ends))
            if values.any()
            else self
        )

    @cached_property
    def _range(self) -> tuple[float, float]:
        if not self.robust:
            below, above = self.extremes.amax(1).clamp(min=0).tolist()
            return below, above
        (used,) = self.counts.nonzero(as_tuple=True)
        values, counts = _bin_centres(used), self.counts[used].double()
        lowest, highest = self.extremes[:, ~self.outliers].tolist()
        low_end, high_end = _End(lowest, -values, counts), _End(highest, values, counts)
        if self.has_long_tail:
            return HEADROOM * low_end.peak, HEADROOM * high_end.peak
        lows, highs = low_end.peak * _CANDIDATES, high_end.peak * _CANDIDATES
        inexact = counts[values.abs() > 1e-38].sum()  # zero is always on the grid
        rounding = ((lows[:, None] + highs) / 255) ** 2 / 12 * inexact
        error = rounding + low_end.clipping(lows)[:, None] + high_end.clipping(highs)
        low, high = divmod(int(error.argmin()), len(highs))
        return float(lows[low]), float(highs[high])

    @cached_property
    def _unexplored(self) -> float:
        return unexplored(self.extremes) if self.consecutive else 0

    def _narrow(self) -> Quantization:
        # An end that stops exactly at zero is a rectifier's, and stays where it is.
        margin, furthest = self._unexplored * sum(self._range), self.extremes.amax(1).tolist()
        below, above = (
            seen and max((seen if seen < 0 else reach) + margin, 0)
            for reach, seen in zip(self._range, furthest, strict=True)
        )
        scale = max((below + above) / 255, 1e-30) if below + above > 0 else 1.0
        return Quantization(_as_float32(scale), round(below / scale) - 128)

    def _wide(self) -> Quantization:
        headroom = _HEADROOM_FOR_OUTLIERS if self.outliers.any() else HEADROOM
        scale = headroom * (1 + 2 * self._unexplored) * float(self.extremes.max()) / 32768 or 1.0
        if self.outliers.any():  # a glitch must not cost the other samples what int8 gives them
            scale = min(scale, self._narrow().scale)
        return Quantization(_as_float32(scale), 0, torch.int16)

    def quantization(self, dtype: torch.dtype, kin: "Observed | None" = None) -> Quantization:
        """`kin` is of all the tensors that this one is concatenated or compared with."""
        own = self._narrow() if dtype == torch.int8 else self._wide()
        shared = kin.quantization(dtype) if kin else own
        return shared if shared.scale <= _ALIKE * own.scale else own
