"""Chooses an activation's range."""

import math
from typing import Any

import torch
from torch import Tensor
from torchao.quantization.pt2e import ObserverBase

from cortex_m.errors import CompileError

_BINS = 1 << 16
_OUTLIER_RATIO, _FEWEST_TO_JUDGE = 4, 12
_CANDIDATES = torch.linspace(0.3, 1.5, 121, dtype=torch.float64)


def _bin_centres() -> Tensor:
    """A bin is a float's top 16 bits: no range is needed ahead, and order does not matter."""
    bits = (torch.arange(_BINS) - _BINS // 2 << 16) + (1 << 15)
    return bits.to(torch.int32).view(torch.float32).double()


def _without_outliers(extremes: Tensor) -> Tensor:
    """`extremes` holds how far each sample reaches below zero, and above."""
    reach = extremes.amax(0)
    usual = reach.quantile(0.95, interpolation="lower")
    if len(reach) < _FEWEST_TO_JUDGE or usual <= 0:
        return extremes
    return extremes[:, reach <= _OUTLIER_RATIO * usual]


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


class RangeObserver(ObserverBase):
    """The int8 range with the least squared error, or with `robust` off, minimum to maximum.

    Samples that reach over four times as far as 95% of them do are outliers, and are left out.
    `calls` is shared by a model's observers, which count there how often each has run.
    """

    def __init__(
        self,
        dtype: torch.dtype = torch.int8,
        robust: bool = True,
        calls: list[int] | None = None,
        **_: Any,
    ) -> None:
        super().__init__(dtype=dtype)
        self.qscheme, self.quant_min, self.quant_max = torch.per_tensor_affine, -128, 127
        self._robust = robust
        self._calls = [] if calls is None else calls
        self._number = len(self._calls)
        self._calls.append(0)
        self._counts = torch.zeros(_BINS, dtype=torch.int64)
        self._lows: list[float] = []
        self._highs: list[float] = []

    def forward(self, x: Tensor) -> Tensor:
        values = x.detach().float().flatten().contiguous()
        if len(values):
            low, high = map(float, values.aminmax())
            if not (math.isfinite(low) and math.isfinite(high)):
                raise CompileError(
                    "the model computes NaN or infinity on the calibration data; check its "
                    "weights, and that the data is scaled as it was in training"
                )
            self._lows.append(-low)
            self._highs.append(high)
            self._calls[self._number] += 1
            bins = (values.view(torch.int32) >> 16) + _BINS // 2
            if len(bins) < _BINS // 16:
                self._counts.index_put_((bins,), torch.tensor(1), accumulate=True)
            else:
                self._counts += bins.bincount(minlength=_BINS)
        return x

    def _range(self) -> tuple[float, float]:
        if not self._highs:
            raise CompileError("run calibration data through the prepared model before converting")
        if not self._robust:
            return max(0.0, *self._lows), max(0.0, *self._highs)
        used = self._counts > 0
        values, counts = _bin_centres()[used], self._counts[used].double()
        # Tensors that share a scale share an observer, which then runs several times a sample.
        extremes = torch.tensor([self._lows, self._highs]).reshape(2, math.gcd(*self._calls), -1)
        lowest, highest = _without_outliers(extremes.amax(2)).tolist()
        below, above = _End(lowest, -values, counts), _End(highest, values, counts)
        lows, highs = below.peak * _CANDIDATES, above.peak * _CANDIDATES
        inexact = counts[values.abs() > 1e-38].sum()  # zero is always on the grid
        rounding = ((lows[:, None] + highs) / 255) ** 2 / 12 * inexact
        error = rounding + below.clipping(lows)[:, None] + above.clipping(highs)
        best = divmod(int(error.argmin()), len(highs))
        return float(lows[best[0]]), float(highs[best[1]])

    def calculate_qparams(self) -> tuple[Tensor, Tensor]:
        below, above = self._range()
        scale = max((below + above) / 255, 1e-30) if below + above > 0 else 1.0
        return torch.tensor([scale]), torch.tensor([round(below / scale) - 128])
