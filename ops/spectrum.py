"""From samples to the spectra of their frames, and back."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from cortex_m.ir import Axes, Independent, Layer, Operator, TensorType, Value, require
from cortex_m.ops import arithmetic, fourier, levels
from cortex_m.ops.arithmetic import Scaling, fixed_point
from cortex_m.ops.drawing import Draw
from cortex_m.ops.energy import Bands
from cortex_m.ops.geometry import Sliding, Window
from cortex_m.ops.levels import LOG_BITS, LOG_OF_ZERO, OCTAVE, Level

SAMPLE_BITS = 15  # of a sample's magnitude, and of a taper's
ROOT_BITS = 24  # of the largest root that a Compression makes
WEIGHT_SHIFT = 16  # a bin times a band's weight loses these bits, to stay within 32


def integer_taper(window: Tensor) -> tuple[Tensor, float]:
    """A window function in int16, and what a 1 of it is worth."""
    step = float(window.abs().max()) / ((1 << SAMPLE_BITS) - 1) or 1.0
    return (window.double() / step).round().to(torch.int16), step


def _drawn_length(draw: Draw) -> int:
    return draw.pick(draw.between(2, 70), draw.between(2, 70), 64, 128, 120, 200, 256)


def _drawn_taper(draw: Draw, size: int) -> Tensor:
    return draw.values(size, dtype=torch.int16).clamp(min=-32767)


def _drawn_scaling(draw: Draw, typical: float) -> tuple[Scaling, torch.dtype]:
    if draw.sometimes(0.3):
        return draw.scaling(typical), torch.int8
    return Scaling(*fixed_point(draw.gain(typical) * 256), 0, -32768, 32767), torch.int16


@dataclass(frozen=True, eq=False)
class Framing:
    """Frames are `hop` apart, and as long as `taper`. Zeros then fill them out to `length`.

    The signal has `padding` at both ends: zeros, unless it `reflects`.
    """

    taper: Tensor
    length: int
    hop: int
    padding: int
    reflects: bool

    @property
    def bins(self) -> int:
        return self.length // 2 + 1

    @property
    def sliding(self) -> Sliding:
        """A reflection may reach one sample past its frame."""
        kernel, padding = len(self.taper) + 2 * self.reflects, self.padding + self.reflects
        return Sliding((kernel, 1), (self.hop, 1), before=(padding, 0), after=(padding, 0))

    @property
    def unit(self) -> float:
        """What a 1 of `spectra` is worth with an exponent of 0, in a sample's and a taper's."""
        return 2.0 ** (fourier.growth_bits(self.length) - SAMPLE_BITS)

    def spectra(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """From [..., samples] to [..., frames, bins, 2], and each frame's exponent.

        Each frame is scaled up until its spectrum only just cannot pass 2^30.
        """
        positions = torch.arange(-self.padding, x.shape[-1] + self.padding)
        mirrored = (x.shape[-1] - 1 - (x.shape[-1] - 1 - positions.abs()).abs()).clamp(min=0)
        padded = x.long()[..., mirrored] * ((mirrored == positions) | self.reflects)
        frames = padded.unfold(-1, len(self.taper), self.hop)
        exponents = levels.bit_length(frames.abs().amax(-1, True)).clamp(max=SAMPLE_BITS)
        guard = fourier.growth_bits(self.length) + 1 - self.length % 2
        tapered = arithmetic.round_right((frames << SAMPLE_BITS - exponents) * self.taper, guard)
        filled = F.pad(tapered, (0, self.length - len(self.taper)))
        return fourier.real_transform(filled), exponents

    @classmethod
    def drawn(cls, draw: Draw) -> tuple["Framing", Value]:
        length = _drawn_length(draw)
        size = draw.pick(length, length, draw.between(1, length))
        hop, padding = (
            draw.between(1, size + 2),
            draw.pick(0, size // 2, draw.between(0, size // 2)),
        )
        samples = max(size - 2 * padding, padding + 1) + draw.between(0, 3 * hop)
        framing = cls(_drawn_taper(draw, size), length, hop, padding, draw.sometimes(0.5))
        return framing, Value((draw.pick(1, 1, 2), samples, 1, 1), torch.int16)


@dataclass(frozen=True, eq=False)
class Framed(Operator):
    """From int16 [batch, samples, 1, 1] to [batch, frames, 1, channels]: time runs along rows."""

    axes = Axes.NHWC
    independent = Independent.ENTRIES

    framing: Framing

    @property
    def channels(self) -> int:
        raise NotImplementedError

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return (0,)

    def window(self, shape: tuple[int, ...]) -> Window:
        y, x = (self.framing.sliding.axis(which, shape[1 + which]) for which in (0, 1))
        return Window(shape[0], y, x, 1, self.channels)

    def output_shape(self, x: Value) -> tuple[int, ...]:
        framing, window = self.framing, self.window(x.shape)
        require(x.dtype == torch.int16 and x.shape[2:] == (1, 1), "it takes a column of int16")
        require(
            2 <= framing.length <= fourier.LONGEST, f"its length must be 2 to {fourier.LONGEST}"
        )
        require(2 * framing.padding <= len(framing.taper) <= framing.length, "its frame is wrong")
        require(window.y.output > 0, "its input is shorter than a frame")
        require(not framing.reflects or framing.padding < x.shape[1], "it reflects too much")
        return window.output_shape


@dataclass(frozen=True, eq=False)
class Spectrum(Framed):
    """Channels are [bins, 2]. `output` is for a frame with the largest exponent."""

    name = "spectrum"
    written_as = "`torch.stft`, `torch.fft.rfft`, `torch.fft.fft` of real samples"
    notes = "Any length up to 16,384. See [audio](audio.md)."

    output: Scaling
    dtype: torch.dtype

    @property
    def channels(self) -> int:
        return 2 * self.framing.bins

    def result_types(self, x: Value) -> list[TensorType]:
        return [TensorType(self.output_shape(x), self.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        spectra, exponents = self.framing.spectra(x.flatten(2))
        to = self.output
        shift = (to.shift + exponents - SAMPLE_BITS).clamp(min=-31)
        y = arithmetic.scale(spectra.flatten(-2), to.multiplier, shift) + to.zero_point
        return y.clamp(*to.clamp).to(self.dtype).unsqueeze(-2)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        framing, x = Framing.drawn(draw)
        return Layer.of(cls(framing, *_drawn_scaling(draw, 2**28 / framing.length**0.5)), x)


def _rough_powers(spectra: Tensor) -> Tensor:
    """The rough logarithm of each bin's power, from the high words of its parts' squares."""
    shift = 31 - levels.bit_length(spectra.abs().amax(-1))
    power = ((spectra << shift[..., None]).square() >> 32).sum(-1)
    return torch.where(power > 0, levels.rough_log(power) + (32 - 2 * shift) * OCTAVE, LOG_OF_ZERO)


@dataclass(frozen=True)
class Compression:
    """Replaces each bin's power with `max(power + offset, floor)^p`, such as its magnitude.

    `offset` and `floor` are logarithms as in a Level, and `half_power` is p / 2 in Q31.
    """

    offset: int
    floor: int
    half_power: int

    @classmethod
    def of(cls, offset: float, floor: float, power: float) -> "Compression":
        return cls(levels.rough_log_of(offset), levels.log_of(floor), round(power * (1 << 30)))

    def apply(self, spectra: Tensor, exponents: Tensor) -> tuple[Tensor, Tensor]:
        """Spectra that have those powers, and their new exponents."""
        rough = _rough_powers(spectra) + 2 * exponents * OCTAVE
        if self.offset != LOG_OF_ZERO:
            rough = levels.rough_sum(rough, torch.tensor(self.offset))
        logs = arithmetic.multiply(levels.true_log(rough).clamp(min=self.floor), self.half_power)
        exponents = (logs.amax(-1, True) >> LOG_BITS) + 1 - ROOT_BITS
        roots = levels.power_of_two(logs - exponents * OCTAVE)
        return torch.stack([roots, 0 * roots], -1), exponents


@dataclass(frozen=True, eq=False)
class Spectrogram(Framed):
    """The level of each bin's power, or of `bands` of them. Frames keep their exponents."""

    name = "spectrogram"
    written_as = "The power or magnitude of those, with any mel filters and logarithm"
    notes = "One kernel, which scales each frame by itself. Filters' zeros are not stored."

    compression: Compression | None
    bands: Bands | None
    level: Level

    @property
    def channels(self) -> int:
        return self.bands.count if self.bands else self.framing.bins

    def macs(self, x: Value) -> int:
        return self.window(x.shape).pixels * self.bands.terms if self.bands else 0

    def result_types(self, x: Value) -> list[TensorType]:
        require(len(self.level.offsets) in (1, self.channels), "its offsets are miscounted")
        if self.bands:
            require(self.bands.weights is not None, "its bands must have weights")
            self.bands.check(self.framing.bins)
        return [TensorType(self.output_shape(x), self.level.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        spectra, exponents = self.framing.spectra(x.flatten(2))
        if self.compression:
            spectra, exponents = self.compression.apply(spectra, exponents)
        if self.bands:
            _, columns, weights = self.bands.entries()
            parts = spectra[..., columns, :]
            rough = self.bands.rough_logs(
                (parts * (parts * weights[:, None] >> WEIGHT_SHIFT)).sum(-1)
            )
        else:
            rough = _rough_powers(spectra)
        return self.level.apply(rough + 2 * exponents * OCTAVE).unsqueeze(-2)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        framing, x = Framing.drawn(draw)
        typical, compression, bands = 2.0**86 / framing.length, None, None
        if draw.sometimes(0.4):
            power = draw.pick(0.5, draw.random.uniform(levels.LEAST_POWER, 1))
            offset, floor = (typical * draw.pick(0, 0, draw.random.rand()) for _ in range(2))
            typical, compression = typical**power, Compression.of(offset, floor, power)
        if draw.sometimes(0.7):
            bands, weight = Bands.drawn(draw, framing.bins, always_weighted=True)
            typical *= weight / (1 << WEIGHT_SHIFT)
        level = Level.drawn(draw, bands.count if bands else framing.bins, typical)
        return Layer.of(cls(framing, compression, bands, level), x)


@dataclass(frozen=True, eq=False)
class InverseSpectrum(Operator):
    """From int16 [batch, frames, bins * 2] to [batch, samples].

    Frames are tapered, and added `hop` apart. The first `skipped` samples are dropped. Fewer frames
    overlap near the ends, so the first `head` samples and some last ones have a gain of their own.
    """

    name = "inverse_spectrum"
    independent = Independent.ENTRIES
    axes = Axes.THREE
    written_as = "`torch.istft`, `torch.fft.irfft`"

    taper: Tensor
    hop: int
    skipped: int
    samples: int
    head: int
    edge_multipliers: Tensor
    edge_shifts: Tensor
    output: Scaling
    dtype: torch.dtype

    @staticmethod
    def unit(length: int, hop: int) -> float:
        """What a 1 of the overlapped sums is worth, in a bin's and a taper's."""
        return 2.0 ** (fourier.growth_bits(length) + overlap_bits(length, hop) + 1) / length

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return 0, self.output.zero_point

    def result_types(self, x: Value) -> list[TensorType]:
        length, edges = len(self.taper), len(self.edge_multipliers)
        require(2 <= length <= fourier.LONGEST, f"its length must be 2 to {fourier.LONGEST}")
        require(x.type == ((*x.shape[:2], length // 2 * 2 + 2), torch.int16), "it takes int16 bins")
        require(self.hop <= length, "its frames leave gaps")
        require(self.head <= edges == len(self.edge_shifts) <= self.samples, "its edges are wrong")
        return [TensorType((x.shape[0], self.samples), self.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        length = len(self.taper)
        raised = x.long().unflatten(-1, (-1, 2)) << SAMPLE_BITS - 1 - fourier.growth_bits(length)
        taper = self.taper.long() << 16 - overlap_bits(length, self.hop)
        frames = arithmetic.multiply(fourier.inverse_real_transform(raised, length), taper)
        sums = overlapped(frames, self.hop, self.skipped, self.samples)
        if count := len(self.edge_multipliers):
            edges = torch.arange(count)
            edges[self.head :] += self.samples - count
            gains = self.edge_multipliers, self.edge_shifts
            sums[..., edges] = arithmetic.scale(sums[..., edges], *gains)
        return self.output.apply(sums, self.dtype)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        length, frames = _drawn_length(draw), draw.size(5)
        hop = draw.pick(length, length // 2, draw.between(1, length))
        skipped, samples = draw.pick(0, length // 2), draw.between(1, frames * hop + length)
        edges = draw.pick(0, draw.between(0, samples))
        operator = cls(
            _drawn_taper(draw, length),
            hop,
            skipped,
            samples,
            draw.between(0, edges),
            torch.from_numpy(draw.random.randint(0, 1 << 31, edges)).int(),
            torch.from_numpy(draw.random.randint(-1, 4, edges)).to(torch.int8),
            *_drawn_scaling(draw, 2**29 / cls.unit(length, hop) / hop**0.5),
        )
        return Layer.of(
            operator, Value((draw.pick(1, 2), frames, length // 2 * 2 + 2), torch.int16)
        )


def overlap_bits(length: int, hop: int) -> int:
    return fourier.growth_bits(-(-length // hop))


def overlapped(frames: Tensor, hop: int, skipped: int, samples: int) -> Tensor:
    """The sum of [..., frames, length] laid `hop` apart."""
    count, length = frames.shape[-2:]
    positions = (torch.arange(count)[:, None] * hop + torch.arange(length)).flatten()
    sums = frames.new_zeros(*frames.shape[:-2], max(count * hop + length, skipped + samples))
    return sums.index_add(-1, positions, frames.flatten(-2))[..., skipped : skipped + samples]
