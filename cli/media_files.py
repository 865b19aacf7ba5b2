"""Reads pictures and WAV files. Nothing is resized, resampled or mixed: a misfit is refused."""

import warnings
from math import isqrt, prod
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cortex_m.compiler.samples import Shape
from cortex_m.errors import CompileError

PICTURE_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".bmp",
    ".gif",
    ".webp",
    ".tif",
    ".tiff",
    ".pgm",
    ".ppm",
)
SOUND_SUFFIXES = (".wav",)

_CHANNELS = {1: "1 channel (grey)", 3: "3 channels (RGB)", 4: "4 channels (RGBA)"}


def _picture_layout(shape: Shape, path: Path) -> tuple[int, int, int, bool]:
    """The channels, height and width that an input takes, and whether its channels come last."""
    if len(shape) >= 3 and prod(shape[1:-3]) == 1:
        first, middle, last = shape[-3:]
        # [1, H, 3] could be either, and is taken for the grey picture that PyTorch would mean.
        if first in (1, 3) or (first in _CHANNELS and last not in (1, 3)):
            return first, middle, last, False
        if last in _CHANNELS:
            return last, first, middle, True
    if len(shape) == 2 and isqrt(shape[1]) ** 2 == shape[1] and shape[0] != shape[1]:  # flattened
        return 1, isqrt(shape[1]), isqrt(shape[1]), False
    if len(shape) in (2, 3) and shape[-2] > 1:
        return 1, shape[-2], shape[-1], False
    raise CompileError(
        f"{path} is a picture, but the model takes {list(shape)}, which has no height, width and "
        "1, 3 or 4 channels"
    )


def _pixels(image: Image.Image, channels: int, path: Path) -> tuple[np.ndarray, int]:
    """As [height, width, channels], and the value of white."""
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        return np.asarray(image)[..., None], 65535
    if image.mode in ("I", "F"):
        raise CompileError(f"{path} has 32-bit pixels, with no set range; save them as .npy")
    pixels = np.asarray(image.convert("RGBA"))
    if channels == 4 and image.has_transparency_data:
        return pixels, 255
    if pixels[..., 3].min() < 255:
        raise CompileError(
            f"{path} has transparent pixels in a channel of alpha, but the model takes "
            f"{_CHANNELS[channels]}; put it on a background"
        )
    is_grey_palette = image.mode == "P" and channels == 1 and not np.ptp(pixels[..., :3], 2).any()
    return pixels[..., : 1 if image.mode in ("1", "L", "LA") or is_grey_palette else 3], 255


def read_picture(path: Path, shape: Shape) -> np.ndarray:
    """One sample for an input of `shape`, from 0 to 1."""
    channels, height, width, are_last = _picture_layout(shape, path)
    try:
        with Image.open(path) as image:
            # A camera's JPEG may carry a preview as a second frame.
            if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":
                raise CompileError(f"{path} has several frames; save each as a picture")
            ImageOps.exif_transpose(image, in_place=True)
            if image.size != (width, height):
                raise CompileError(
                    f"{path} has the size {image.width}x{image.height}, but the model takes "
                    f"pictures {width} wide and {height} high; resize it as in training"
                )
            pixels, white = _pixels(image, channels, path)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise CompileError(f"{path} is damaged, or is not a picture: {error}") from None
    if pixels.shape[2] != channels:
        raise CompileError(
            f"{path} has {_CHANNELS[pixels.shape[2]]}, but the model takes {_CHANNELS[channels]}; "
            "convert it as in training"
        )
    pixels = pixels if are_last else pixels.transpose(2, 0, 1)
    fills_a_call = pixels.size == prod(shape)
    return (pixels / white).reshape(shape if fills_a_call else (1, *shape[1:]))


def read_sound(path: Path) -> tuple[int, np.ndarray]:
    """The sample rate, and [samples, channels] from -1 to 1."""
    from scipy.io import wavfile  # noqa: PLC0415 - it is slow to import

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", wavfile.WavFileWarning)  # of chunks such as tags
            warnings.filterwarnings("error", "Reached EOF prematurely")
            rate, samples = wavfile.read(path)
    except Exception as error:  # a damaged header raises errors of many kinds
        raise CompileError(
            f"{path} is truncated, damaged, or not a WAV file of PCM or float samples: {error}"
        ) from None
    if samples.dtype.kind != "f":
        # Only 8-bit samples are unsigned. Those of 24 bits arrive in the high bytes of 32.
        half = 2.0 ** (8 * samples.itemsize - 1)
        samples = samples / half - (samples.dtype.kind == "u")
    return rate, samples[:, None] if samples.ndim == 1 else samples
