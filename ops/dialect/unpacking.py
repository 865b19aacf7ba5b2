"""Reads back the packed constants of a `cm::` operator, whose `kernel` names their layout.

It shares nothing with the packers, so that a fault in one cannot hide itself.
"""

import re

import numpy as np

from cortex_m.ir import require
from cortex_m.ops.convolution import Weights
from cortex_m.ops.dialect.schemas import Arguments
from cortex_m.ops.geometry import round_up

# Channels to a block; weights of one channel that lie together; what the depth is a multiple of.
_BLOCKS = {
    "portable_gemm": (4, 1, 4),
    "portable_filter": (4, 1, 1),
    "dsp_gemm": (2, 4, 4),
    "dsp_gemv": (4, 4, 8),
    "dsp_filter": (4, 1, 1),
    "dsp_filter_3x3": (1, 1, 12),
    "helium_gemm": (2, 16, 16),
    "helium_gemv": (4, 16, 16),
    "helium_filter": (8, 1, 2),
}


def _matrix(packed: np.ndarray, kernel: str, depth: int) -> np.ndarray:
    """[channels, depth], with any channels of padding."""
    layout = re.sub(r"_(exact|k\d+|s\d)$", "", kernel)
    if layout == "helium_filter_3x3":  # a word of zeros, then a word for each column
        return packed[:-4].reshape(-1, 4, 4)[:, 1:, :3].transpose(0, 2, 1).reshape(-1, 9)
    require(layout in _BLOCKS, f"its weights are packed for {kernel}, which is unknown")
    channels, run, multiple = _BLOCKS[layout]
    if layout == "portable_gemm":  # stored plus 128
        packed = packed ^ np.int8(-128)
    if layout in ("dsp_gemm", "dsp_gemv"):  # two channels interleave, in depth order 0, 2, 1, 3
        pairs = packed.reshape(-1, 4, 2).copy()
        if not kernel.endswith("exact"):  # a negative even channel has borrowed from the odd one
            pairs[..., 1] += pairs[..., 0] < 0
        packed = pairs[:, [0, 2, 1, 3]].transpose(0, 2, 1)
    padded_depth = round_up(depth, multiple)
    blocks = packed.reshape(-1, padded_depth // run, channels, run)
    return blocks.transpose(0, 2, 1, 3).reshape(-1, padded_depth)[:, :depth]


def unpack_weights(a: Arguments, groups: int, depth: int) -> Weights:
    """Each of the `groups` is packed, and its channels padded to a multiple of 8, by itself."""
    channels = a["out_channels"] // groups

    def trimmed(name: str) -> np.ndarray:
        values = a[name].numpy()
        return values if len(values) == 1 else values.reshape(groups, -1)[:, :channels].ravel()

    parts = np.split(a["weight"].numpy(), groups)
    matrix = np.concatenate([_matrix(part, a["kernel"], depth)[:channels] for part in parts])
    # The stored bias holds the share of the input's zero point.
    bias = trimmed("bias") + a["input_zero_point"] * matrix.sum(axis=1, dtype=np.int64)
    return Weights(matrix, bias.astype(np.int32), trimmed("multiplier"), trimmed("shift"))
