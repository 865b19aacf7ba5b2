"""The ways to write a Fourier transform, each as a stand-in that has no complex tensor."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import Node

from cortex_m.ops import aten
from cortex_m.ops.float_spectrum import float_inverse_spectrum, float_spectrum
from cortex_m.ops.fourier import LONGEST
from cortex_m.quantizer.editing import activations_of, evaluate, example_shape, is_constant

Parts = tuple[Tensor, Tensor]

FORWARD = ("stft", "fft_rfft", "fft_fft", "_fft_r2c")
INVERSE = ("istft", "fft_irfft", "_fft_c2r")
_RESHAPES = ("view", "reshape", "squeeze", "unsqueeze", "flatten", "contiguous", "clone")


@dataclass(frozen=True)
class _Frames:
    """Frames along the last axis of `signal`, as in a Framing."""

    signal: Node
    taper: Tensor
    hop: int
    padding: int = 0
    reflects: bool = False

    def with_padding(self) -> "_Frames":
        """Takes in a centring of the signal, which then needs no copy."""
        node = _before_reshapes(self.signal)
        amounts, mode = _padding_of(node)
        if amounts is None or not 0 < amounts[0] == amounts[1] <= len(self.taper) // 2:
            return self
        signal = _before_reshapes(node.args[0])
        return replace(self, signal=signal, padding=amounts[0], reflects=mode == "reflect")

    def with_gain(self) -> "_Frames":
        """Takes in any scaling of the signal, which would round it again."""
        signal, taper = self.signal, self.taper
        while (gain := _window_of(signal)) is not None and len(gain) == 1:
            taper, (signal,) = taper * gain, activations_of(signal)
        return replace(self, signal=signal, taper=taper)

    def spectrum(self, signal: Tensor, length: int) -> Tensor:
        framing = length, self.hop, self.padding, self.reflects
        return float_spectrum(signal, self.taper, *framing)


def _length(node: Node) -> int:
    return (example_shape(node) or [1])[-1]


def _before_reshapes(node: Node) -> Node:
    """Of the axes before the last."""
    while aten.name_of(node) in _RESHAPES and _length(node) == _length(node.args[0]):
        node = node.args[0]
    return node


def _padding_of(node: Node) -> tuple[list[int] | None, str]:
    """If the node pads the last axis alone, with zeros or a reflection."""
    name = aten.name_of(node)
    if name not in ("pad", "constant_pad_nd", "reflection_pad1d"):
        return None, ""
    a = aten.arguments_of(node)
    amounts = a.get("pad") or a["padding"]
    mode = a.get("mode", "reflect" if name == "reflection_pad1d" else "constant")
    suits = mode in ("constant", "reflect") and not a.get("value") and not any(amounts[2:])
    return (list(amounts[:2]) if suits else None), mode


def _window_of(node: Node) -> Tensor | None:
    """The constant that a node multiplies by, if that varies along the last axis alone."""
    constants = [item for item in node.args if is_constant(item)]
    name = aten.name_of(node)
    if name not in ("mul", "div") or len(constants) != 1 or node.kwargs.get("rounding_mode"):
        return None
    if name == "div" and is_constant(node.args[0]):
        return None
    window, (source,) = torch.as_tensor(evaluate(constants[0])), activations_of(node)
    is_alike = (
        example_shape(source) == example_shape(node) and source.meta["val"].is_floating_point()
    )
    window = window if name == "mul" else 1 / window
    return window.flatten() if is_alike and math.prod(window.shape[:-1]) == 1 else None


def _framed_by_hand(node: Node, length: int) -> _Frames:
    """Looks back from a transform's input for its zeros, its window and its `unfold`."""
    amounts, mode = _padding_of(node)
    if mode == "constant" and amounts and amounts[0] == 0 <= amounts[1]:
        node = node.args[0]
    size = _length(node)
    taper = torch.ones(size)
    while (window := _window_of(node)) is not None:
        taper, (node,) = taper * window, activations_of(node)
    if aten.name_of(node) == "unfold" and size <= length:
        signal, axis, _, hop = aten.arguments_of(node).values()
        if axis in (-1, len(example_shape(signal)) - 1):
            return _Frames(signal, taper, hop).with_padding()
    return _Frames(node, taper[:length], size)


def as_unfolding(node: Node) -> Callable[..., Tensor] | None:
    """For an `as_strided` that cuts a contiguous signal into frames."""
    x, sizes, strides, offset = aten.arguments_of(node).values()
    value = x.meta["val"]
    if offset is not None or value.dim() != 1 or not value.is_contiguous() or len(sizes) != 2:
        return None
    (frames, size), (hop, step) = sizes, strides
    if step != 1 or hop < 1 or (frames - 1) * hop + size > len(value):
        return None
    if (frames - 1) * hop + size + hop > len(value):
        return lambda x, *_: x.unfold(0, size, hop)
    return lambda x, *_: x[: (frames - 1) * hop + size].unfold(0, size, hop)


def _checked(node: Node, length: int) -> int:
    if not 2 <= length <= LONGEST:
        raise aten.unsupported([(node, f"its length is {length}, and must be 2 to {LONGEST:,}")])
    return length


def _window(a: dict[str, Any]) -> Tensor:
    """That of an `stft` or `istft`, in the middle of its frame."""
    size = a["win_length"] or a["n_fft"]
    window = torch.ones(size) if a["window"] is None else evaluate(a["window"])
    before = (a["n_fft"] - size) // 2
    return F.pad(window, (before, a["n_fft"] - size - before))


def _has_real_window(a: dict[str, Any]) -> bool:
    window = a.get("window")
    return window is None or (is_constant(window) and not evaluate(window).is_complex())


def _divisor(a: dict[str, Any], length: int, is_inverse: bool) -> float:
    """What the plain sum is divided by."""
    if "normalization" in a:
        return length ** (a["normalization"] / 2)
    if a.get("normalized") or a.get("norm") == "ortho":
        return length**0.5
    return length if is_inverse != (a.get("norm") == "forward") else 1


def _axis(a: dict[str, Any]) -> int | None:
    axis, *others = a["dim"] if isinstance(a["dim"], list) else [a["dim"]]
    return None if others else axis % len(example_shape(a["self"]))


def _parts(spectrum: Tensor, length: int, bins: int) -> Parts:
    """Bins past the middle are the conjugates of those before it."""
    real, imaginary = spectrum.select(-1, 0), spectrum.select(-1, 1)
    if bins == length // 2 + 1:
        return real, imaginary
    every = torch.arange(length)
    mirrored, signs = torch.minimum(every, length - every), torch.where(2 * every > length, -1.0, 1)
    return real.index_select(-1, mirrored), imaginary.index_select(-1, mirrored) * signs


def _sizes(node: Node) -> list[int]:
    return [size if isinstance(size, int) else -1 for size in aten.shape_of(node)]


def forward_transform(node: Node) -> tuple[Node, Callable[[Tensor], Parts]] | None:
    """The real signal that a node transforms, and the function from that to its result."""
    a, is_short_time = aten.arguments_of(node), aten.name_of(node) == "stft"
    x, sizes = a["self"], _sizes(node)
    if not x.meta["val"].is_floating_point() or not _has_real_window(a):
        return None
    if is_short_time:
        if a.get("center") or a.get("align_to_window"):
            return None  # `torch.stft` does its own centring, before it calls this
        length, axis = a["n_fft"], len(example_shape(x)) - 1
        frames = _Frames(x, _window(a), a["hop_length"] or length // 4).with_padding()
    elif (found := _axis(a)) is None:
        return None
    else:
        axis, length = found, a.get("n") or example_shape(x)[found]
        size = example_shape(x)[axis]
        is_last = axis == len(sizes) - 1
        frames = (
            _framed_by_hand(x, length) if is_last else _Frames(x, torch.ones(size)[:length], size)
        )
    frames = frames.with_gain()
    taper = frames.taper.float() / _divisor(a, _checked(node, length), False)
    frames = replace(frames, taper=taper)
    is_moved = axis != len(example_shape(x)) - 1
    # The result's shape, with the bins last.
    shape = [*sizes[:axis], *sizes[axis + 1 : len(example_shape(x)) + is_short_time], sizes[axis]]

    def compute(signal: Tensor) -> Parts:
        spectrum = frames.spectrum(signal.movedim(axis, -1) if is_moved else signal, length)
        real, imaginary = (part.reshape(shape) for part in _parts(spectrum, length, shape[-1]))
        return real.movedim(-1, axis), imaginary.movedim(-1, axis)

    return frames.signal, compute


def inverse_transform(node: Node) -> Callable[[Tensor, Tensor], Tensor] | None:
    """The function from a spectrum's real and imaginary parts to the node's result."""
    a, sizes = aten.arguments_of(node), _sizes(node)
    if not node.meta["val"].is_floating_point() or not _has_real_window(a):
        return None
    if aten.name_of(node) == "istft":
        length, axis, samples = a["n_fft"], -2, sizes[-1]
        taper, hop, skipped = _window(a), a["hop_length"] or length // 4, length // 2 * a["center"]
    elif (found := _axis(a)) is None:
        return None
    else:
        length, axis, samples = sizes[found], found, sizes[found]
        taper, hop, skipped = torch.ones(length), length, 0
    # The stand-in divides by the length, and by its taper.
    taper = taper.float() * _divisor(a, _checked(node, length), True) / length

    def by_frames(part: Tensor) -> Tensor:
        part, missing = part.movedim(axis, -1), length // 2 + 1 - part.shape[axis]
        part = F.pad(part, (0, missing)) if missing > 0 else part[..., : length // 2 + 1]
        return part if aten.name_of(node) == "istft" else part.unsqueeze(-2)

    def compute(real: Tensor, imaginary: Tensor) -> Tensor:
        parts = by_frames(real), by_frames(imaginary)
        signal = float_inverse_spectrum(*parts, taper, hop, skipped, samples)
        return signal if aten.name_of(node) == "istft" else signal.movedim(-1, axis)

    return compute
