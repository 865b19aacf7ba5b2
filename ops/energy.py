"""Weighted sums of squares, with the logarithm or power that follows them."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cortex_m.ir import Axes, Independent, Layer, Operator, TensorType, Value, require
from cortex_m.ops.drawing import Draw
from cortex_m.ops.geometry import Window
from cortex_m.ops.levels import OCTAVE, Level, rough_log

WEIGHT_BITS = 15
MOST_WEIGHTS = 1 << 17  # a sum of as many squares of int16 stays below 2^62
LOWEST_EXPONENT = -128


@dataclass(frozen=True, eq=False)
class Bands:
    """A matrix with no negative weights, without its zeros. Each row is a band.

    Band b has `run_counts[b]` of the `runs`, each a first column and a length, and its weights are
    worth `2^exponents[b]` each. There are no `weights` if all are 1.
    """

    run_counts: Tensor
    runs: Tensor
    exponents: Tensor
    weights: Tensor | None

    @classmethod
    def of(
        cls, columns: Tensor, weights: Tensor, always_weighted: bool = False
    ) -> tuple["Bands", float]:
        """From [bands, terms] in any order and with repeats. Also returns what a 1 is worth."""
        places = torch.stack([torch.arange(len(columns))[:, None].expand_as(columns), columns])
        (bands, columns), slots = places.flatten(1).unique(dim=1, return_inverse=True)
        real = torch.zeros(len(bands)).double().index_add(0, slots, weights.double().flatten())
        peaks = torch.zeros(len(weights)).double().scatter_reduce(0, bands, real, "amax")
        largest, most = float(peaks.max()) or 1.0, (1 << WEIGHT_BITS) - 1
        is_uniform = not always_weighted and ((real == 0) | (real > largest * (1 - 1e-6))).all()
        if is_uniform:
            most = 1
        exponents = (peaks / largest).log2().ceil().clamp(LOWEST_EXPONENT, 0)
        integers = (real / largest * most / 2 ** exponents[bands]).round()
        bands, columns, integers = (part[integers > 0] for part in (bands, columns, integers))

        is_first = torch.ones(len(bands), dtype=torch.bool)
        is_first[1:] = (bands.diff() != 0) | (columns.diff() != 1)
        starts = is_first.nonzero().flatten()
        lengths = starts.diff(append=torch.tensor([len(bands)]))
        return cls(
            bands[starts].bincount(minlength=len(weights)).int(),
            torch.stack([columns[starts], lengths], 1).int(),
            exponents.to(torch.int8),
            None if is_uniform else integers.to(torch.int16),
        ), largest / most

    @property
    def count(self) -> int:
        return len(self.run_counts)

    @property
    def terms(self) -> int:
        return int(self.runs[:, 1].sum())

    def entries(self) -> tuple[Tensor, Tensor, Tensor]:
        """The band, the column and the weight of each term."""
        first, lengths = self.runs.long().T
        bands = torch.arange(self.count).repeat_interleave(self.run_counts)
        before = lengths.cumsum(0) - lengths
        columns = (first - before).repeat_interleave(lengths) + torch.arange(self.terms)
        weights = torch.ones_like(columns) if self.weights is None else self.weights.long()
        return bands.repeat_interleave(lengths), columns, weights

    def rough_logs(self, terms: Tensor) -> Tensor:
        """Of each band's sum, given its terms along the last axis."""
        sums = terms.new_zeros(*terms.shape[:-1], self.count)
        sums.index_add_(-1, self.entries()[0], terms)
        return rough_log(sums) + self.exponents.long() * OCTAVE

    def check(self, columns: int) -> None:
        first, lengths = self.runs.T
        require(len(first) == self.run_counts.sum(), "its runs are miscounted")
        require(((first >= 0) & (first + lengths <= columns)).all(), "a run leaves its input")
        if self.weights is not None:
            require(len(self.weights) == self.terms, "its weights are miscounted")
            require(self.terms <= MOST_WEIGHTS, f"it has more than {MOST_WEIGHTS:,} weights")

    @classmethod
    def drawn(
        cls, draw: Draw, columns: int, always_weighted: bool = False
    ) -> tuple["Bands", float]:
        """Also returns the sum of a typical band's weights."""
        count = draw.size(45)
        matrix = torch.from_numpy(draw.random.rand(count, columns))
        matrix = matrix * 0.3 ** torch.from_numpy(draw.random.rand(count, 1) * draw.pick(0, 4))
        if draw.sometimes(0.3):
            matrix = torch.ones_like(matrix)
        apart = torch.arange(columns) - torch.from_numpy(draw.random.rand(count, 1)) * columns
        kept = torch.from_numpy(draw.random.rand(count, columns)) < draw.pick(1, 1, 0.8)
        matrix = matrix * (kept & (apart.abs() < draw.size(columns)))
        bands, unit = cls.of(torch.arange(columns).expand_as(matrix), matrix, always_weighted)
        return bands, max(float(matrix.sum(1).mean()) / unit, 1)


@dataclass(frozen=True, eq=False)
class SumOfSquares(Operator):
    """Each row is [columns, inner], and becomes [bands, inner]. The sums are exact."""

    name = "sum_of_squares"
    independent = Independent.ENTRIES
    axes = Axes.MATRIX
    written_as = (
        "`x * x` or `square`, summed by `+`, `sum`, `mean`, average pooling or constant weights "
        "that are not negative; `hypot`, `vector_norm`, `var`, `std`"
    )
    notes = (
        "Sums in 64 bits, and takes in an added constant, a floor, and a root, power or logarithm. "
        "Weights have 15 bits, and their zeros are not stored."
    )

    bands: Bands
    inner: int
    input_zero_point: int
    level: Level

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return (self.input_zero_point,)

    def window(self, shape: tuple[int, ...]) -> Window:
        return replace(Window.of_pixels(shape), output_channels=self.bands.count * self.inner)

    def macs(self, x: Value) -> int:
        return x.shape[0] * self.inner * self.bands.terms

    def result_types(self, x: Value) -> list[TensorType]:
        require(x.dtype in (torch.int8, torch.int16), "its input must be int8 or int16")
        require(x.dtype == torch.int8 or not self.input_zero_point, "int16 has no zero point")
        require(x.shape[1] % self.inner == 0, "its rows are not whole columns")
        require(len(self.level.offsets) in (1, self.bands.count), "its offsets are miscounted")
        self.bands.check(x.shape[1] // self.inner)
        return [TensorType((x.shape[0], self.bands.count * self.inner), self.level.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        _, columns, weights = self.bands.entries()
        squares = (x.long() - self.input_zero_point).square().unflatten(-1, (-1, self.inner)).mT
        return self.level.apply(self.bands.rough_logs(squares[..., columns] * weights)).mT.flatten(
            2
        )

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        dtype, columns = draw.pick(torch.int8, torch.int16), draw.size(70)
        bands, weight = Bands.drawn(draw, columns)
        level = Level.drawn(draw, bands.count, weight * torch.iinfo(dtype).max ** 2 / 2)
        inner, zero_point = draw.pick(1, draw.size(9)), draw.zero_point() * (dtype == torch.int8)
        x = Value((draw.size(4), columns * inner), dtype)
        return Layer.of(cls(bands, inner, zero_point, level), x)
