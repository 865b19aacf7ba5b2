"""The micro-kernels that read packed weights, and the choice among them."""

from dataclasses import dataclass

import numpy as np

from cortex_m.kernels.packing import Bytes, Layout
from cortex_m.ops.geometry import Window, round_up


@dataclass(frozen=True)
class MicroKernel:
    """One row of the tables in cm_micro.h. Its C name is `cm_` and `name`."""

    name: str
    layout: Layout
    pixels: int = 1
    work_per_depth: int = 0
    interleaves: bool = False

    @property
    def isa(self) -> str:
        return self.name.split("_")[0]

    @property
    def family(self) -> str:
        return self.name.split("_")[1]

    @property
    def needs_tap_offsets(self) -> bool:
        return "3x3" not in self.name


_HELIUM_GEMM_DEPTHS = (
    "",
    *(f"_k{depth}" for depth in (16, 32, 48, 64, 80, 96, 128, 144, 256, 288)),
)

MICRO_KERNELS = {
    kernel.name: kernel
    for kernel in (
        MicroKernel("portable_gemm", Layout(4, 1, 4, encoding="unsigned")),
        MicroKernel("portable_filter", Layout(4, 1, 1)),
        MicroKernel("dsp_gemm", Layout(2, 4, 4, "paired", "borrowed"), 3, work_per_depth=6),
        MicroKernel("dsp_gemm_exact", Layout(2, 4, 4, "paired"), 3, work_per_depth=6),
        MicroKernel("dsp_gemv", Layout(4, 4, 8, "paired", "borrowed")),
        MicroKernel("dsp_gemv_exact", Layout(4, 4, 8, "paired")),
        MicroKernel("dsp_filter", Layout(4, 1, 1)),
        *(MicroKernel(f"dsp_filter_3x3_s{s}", Layout(1, 1, 12)) for s in (1, 2)),
        *(MicroKernel(f"helium_gemm{k}", Layout(2, 16, 16), 3) for k in _HELIUM_GEMM_DEPTHS),
        *(MicroKernel(f"helium_gemv{k}", Layout(4, 16, 16)) for k in ("", "_k64", "_k128")),
        MicroKernel("helium_filter", Layout(8, 1, 2), 2),
        *(
            MicroKernel(f"helium_filter_3x3_s{s}", Layout(2, 1, 16, "columns"), interleaves=True)
            for s in (1, 2)
        ),
    )
}


def _can_borrow(matrix: Bytes) -> bool:
    """Whether every sum fits the 24 bits, and every weight the byte, that borrowing leaves."""
    wide = matrix.astype(np.int32)
    return bool(wide.min() > -128 and np.abs(wide).sum(axis=1).max() * 128 < 1 << 23)


def choose_gemm(isa: str, window: Window, matrix: Bytes) -> MicroKernel:
    if isa == "portable":
        return MICRO_KERNELS["portable_gemm"]
    # Tiles of three pixels would waste a third or more of their work on these.
    name = f"{isa}_gemv" if window.pixels in (1, 2, 4) else f"{isa}_gemm"
    if isa == "dsp":
        return MICRO_KERNELS[name if _can_borrow(matrix) else f"{name}_exact"]
    return MICRO_KERNELS.get(f"{name}_k{round_up(window.depth, 16)}", MICRO_KERNELS[name])


def choose_filter(isa: str, window: Window, matrix: Bytes) -> MicroKernel:
    x = window.x
    special = f"{isa}_filter_3x3_s{x.stride}"
    if (window.y.kernel, x.kernel, x.dilation) == (3, 3, 1) and special in MICRO_KERNELS:
        return MICRO_KERNELS[special]
    if isa == "helium" and matrix.min() == -128:  # two such products overflow its 16 bits
        return MICRO_KERNELS["portable_filter"]
    return MICRO_KERNELS[f"{isa}_filter"]
