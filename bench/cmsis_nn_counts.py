"""CMSIS-NN's instructions per inference, for runs that are not given the library.

Commit 99f736a6, called layer by layer on the MLPerf Tiny int8 models under QEMU 7.2. Each is the
best of GCC 12.2 and clang 23, from -Os to -Ofast.
"""

from cortex_m.bench.models import MLPERF_TINY
from cortex_m.bench.wide_layers import LAYERS

BEST_COUNTS = {
    target: dict(zip(MLPERF_TINY, counts, strict=True))
    for target, counts in {
        "cortex-m55": (1_699_133, 4_517_635, 6_130_100, 60_554),
        "cortex-m4": (7_222_790, 28_263_345, 22_599_661, 570_507),
        "cortex-m0plus": (24_928_346, 97_562_297, 74_290_289, 1_759_131),
    }.items()
}

# Its kernels for int16 activations and int8 weights, with int64 biases, on bench/wide_layers.py's
# shapes. Each is the lower of GCC 12.2 and clang 19, at -O3.
WIDE_COUNTS = {
    target: dict(zip(LAYERS, counts, strict=True))
    for target, counts in {
        "cortex-m55": (402_402, 1_053_445, 405_918, 88_031),
        "cortex-m4": (1_397_467, 5_164_363, 842_250, 220_620),
    }.items()
}
