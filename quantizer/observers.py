"""Watches an activation during calibration."""

import math
from typing import Any

import torch
from torch import Tensor
from torchao.quantization.pt2e import ObserverBase

from cortex_m.errors import CompileError
from cortex_m.quantizer.ranges import BINS, Observed, bins_of


class RangeObserver(ObserverBase):
    """`calls` is shared by a model's observers, which count there how often each has run.

    `family` is shared by those of tensors that had better have one scale, if they are alike.
    """

    def __init__(
        self,
        dtype: torch.dtype = torch.int8,
        robust: bool = True,
        calls: list[int] | None = None,
        family: list["RangeObserver"] | None = None,
        **_: Any,
    ) -> None:
        super().__init__(dtype=dtype)
        self.qscheme = torch.per_tensor_affine
        self.quant_min, self.quant_max = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        self._robust = robust
        self._calls = [] if calls is None else calls
        self._number = len(self._calls)
        self._calls.append(0)
        self._family = [] if family is None else family
        self._family.append(self)
        self._counts = torch.zeros(BINS, dtype=torch.int64)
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
            bins = bins_of(values)
            if len(bins) < BINS // 16:
                self._counts.index_put_((bins,), torch.tensor(1), accumulate=True)
            else:
                self._counts += bins.bincount(minlength=BINS)
        return x

    def observed(self) -> Observed:
        if not self._highs:
            raise CompileError("run calibration data through the prepared model before converting")
        # Tensors that share a scale share an observer, which then runs several times a sample.
        extremes = torch.tensor([self._lows, self._highs]).reshape(2, math.gcd(*self._calls), -1)
        return Observed(self._counts, extremes.amax(2), self._robust)

    def kin(self) -> Observed | None:
        relatives = [observer for observer in self._family if observer._highs]
        return Observed.joined([x.observed() for x in relatives]) if len(relatives) > 1 else None

    def calculate_qparams(self) -> tuple[Tensor, Tensor]:
        chosen = self.observed().quantization(self.dtype, self.kin())
        return torch.tensor([chosen.scale]), torch.tensor([chosen.zero_point])
