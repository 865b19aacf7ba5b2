"""How far a call's output may overlap an operand that nothing reads afterwards.

A distance is the output's address less the operand's. Strides are the bytes between pixels.
"""

from functools import lru_cache

import numpy as np

from cortex_m.ops.geometry import Window


@lru_cache(maxsize=4096)
def forward_limit(window: Window, lookback: int, input_stride: int, output_stride: int) -> int:
    """The greatest distance at which writing in order stays behind what is still to be read."""
    rows = np.array([window.rows_read(row)[0] for row in range(window.batch * window.y.output)])
    columns = np.array([window.x.reads(x)[0] for x in range(window.x.output)])
    starts = (rows[:, None] * window.x.input + columns).ravel()
    needed_from = np.minimum.accumulate(starts[::-1])[::-1] * input_stride
    pixels = np.arange(len(starts) - (lookback == 0))
    unread = needed_from[np.maximum(pixels + 1 - lookback, 0)]
    return int((unread - (pixels + 1) * output_stride).min(initial=1 << 40))


@lru_cache(maxsize=4096)
def backward_limit(window: Window, step: int, input_stride: int, output_stride: int) -> int:
    """The least distance at which writing the last `step` rows first stays ahead of the unread."""
    rows = window.batch * window.y.output
    return max(
        window.rows_read(min(first + step, rows) - 1)[1] * window.x.input * input_stride
        - first * window.x.output * output_stride
        for first in range(0, rows, step)
    )
