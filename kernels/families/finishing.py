"""From sums to int8 in ten to sixteen cycles for eight channels, for Helium's pipelined kernels.

The bits are those of `cm_rescale`. With one scale, the rounding shift by s is a second multiply,
by 2^(31 - s), which also adds the zero point. One more on that factor moves each product a little
away from zero, and so sends ties that way. A clamp is a saturation at each end of 16 bits.
"""

from dataclasses import dataclass

import numpy as np

from cortex_m.kernels.calls import Fields
from cortex_m.kernels.formulas import Formula, given, larger
from cortex_m.kernels.interface import (
    INT8,
    INT32,
    Array,
    Inline,
    Int,
    Routine,
    RoutineKind,
    Structure,
    WorkingPointer,
)
from cortex_m.ops.arithmetic import Clamp
from cortex_m.ops.convolution import Weighted

# ---- The interface ----

UNIT = 8  # channels

FINISH = Structure(
    "cm_finish",
    [
        Array("shifts", INT8, given.scales, -31, -1),
        Int("offset", -255, 255, note="the zero point, less the least output unless that is -128"),
        Int("ceiling", 0xFF00, 0xFFFF, note="takes the greatest output to the top of 16 bits"),
        Int("lift", -127, 128, note="and this takes it back"),
        Int("factor", low=0, note="in Q31, in place of one shift; 1 beside `shifts`"),
        Array("multipliers", INT32, larger(given.scales, 1), low=0),
    ],
    note="Sums, biases and scales come in units of eight channels: the even ones, then the odd.",
)

SUM_TRIPLES = Structure(
    "cm_sum_triples",
    [
        WorkingPointer("output", "int8_t"),
        Int("output_stride"),
        Int("sums_stride", note="in bytes"),
        Int("triples", note="of pixels"),
        WorkingPointer("sums", "const int32_t", note="with their biases in them"),
        Int("units", note="of a pixel; one more is read after the first pixel's"),
        Int("first_channel", note="into the scales"),
    ],
    assembly_prefix="SUM_TRIPLES",
)

SUM_PAIRS = Structure(
    "cm_sum_pairs",
    [
        WorkingPointer("output", "int8_t"),
        Int("second_output", note="from a pair's first pixel, which is written last; 0 for none"),
        Int("channels", note="up to 16"),
        WorkingPointer("sums", "const int32_t", note="[pair][2][16]; one more pair is read"),
        Int("output_step", note="from one pair to the next"),
        WorkingPointer("bias", "const int32_t"),
        Int("pairs"),
        Int("first_channel", note="into the biases and scales"),
    ],
    assembly_prefix="SUM_PAIRS",
)

_PER_CHANNEL = {"full": 0, "clamped": 0, "rectified": 1, "signed": 1}


def _routines(shape: str, tile: Structure) -> tuple[RoutineKind, dict[str, Routine]]:
    kind = RoutineKind(
        f"cm_finish_{shape}_fn",
        f"const cm_finish *finish, const {tile.name} *tile",
        {"per_channel": "1 if each channel has its own multiplier and shift"},
    )
    return kind, {
        form: Routine(
            f"cm_helium_finish_{shape}_{form}",
            kind,
            {"per_channel": per_channel},
            sources=["helium/finish_helium.S", "portable/host_twins_finish.c"],
            isa="helium",
        )
        for form, per_channel in _PER_CHANNEL.items()
    }


FINISH_TRIPLES_FN, FINISH_TRIPLES = _routines("triples", SUM_TRIPLES)
FINISH_PAIRS_FN, FINISH_PAIRS = _routines("pairs", SUM_PAIRS)


def finish_field(per_channel: Formula, channels: Formula) -> Inline:
    """`channels` is a multiple of UNIT. The scales of one more unit are read, and not used."""
    return Inline("finish", FINISH, {"scales": per_channel * (channels + UNIT)})


# ---- From layers to calls ----

# Beyond this, one more on the factor could move an output of up to 256 steps that is not a tie.
LONGEST_NUDGED_SHIFT = 11


def in_units(values: np.ndarray) -> np.ndarray:
    """Rows, one for each channel, padded to whole units and in their order."""
    padding = [(0, -len(values) % UNIT)] + [(0, 0)] * (values.ndim - 1)
    padded = np.pad(values, padding, mode="edge")
    return padded.reshape(-1, UNIT // 2, 2, *values.shape[1:]).swapaxes(1, 2).reshape(padded.shape)


def raw_bias(op: Weighted) -> np.ndarray:
    """Kernels multiply raw inputs, and pad with the zero point: its share moves into the bias."""
    sums = op.weights.matrix.sum(axis=1, dtype=np.int64)
    bias: np.ndarray = (op.weights.bias - op.input_zero_point * sums).astype(np.int32)
    return bias


@dataclass(frozen=True)
class Finishing:
    """`form` is a key of FINISH_TRIPLES and FINISH_PAIRS, and `fields` are a `cm_finish`."""

    form: str
    fields: Fields

    @property
    def is_per_channel(self) -> bool:
        return bool(_PER_CHANNEL[self.form])

    @classmethod
    def of(cls, op: Weighted) -> "Finishing | None":
        weights = op.weights
        return cls.of_scales(
            weights.multiplier, weights.shift, op.channels, op.output_zero_point, op.clamp
        )

    @classmethod
    def of_scales(
        cls, multiplier: np.ndarray, shift: np.ndarray, channels: int, zero_point: int, clamp: Clamp
    ) -> "Finishing | None":
        """None if a scale is a half or more."""
        shift = np.where(multiplier == 0, np.int8(-1), shift)
        if shift.max() >= 0:
            return None
        low, high = clamp
        fields: Fields = {"offset": zero_point - low, "ceiling": 0xFFFF - (high - low)}
        fields["lift"] = high + 1
        shows_negative_ties, bits = low < zero_point, -int(shift[0])
        if len(shift) == 1 and not (shows_negative_ties and bits > LONGEST_NUDGED_SHIFT):
            fields |= {"multipliers": multiplier, "factor": (1 << 31 - bits) + shows_negative_ties}
            if clamp == (-128, 127):
                return cls("full", fields | {"offset": zero_point})
            return cls("clamped", fields)
        for name, values in (("multipliers", multiplier), ("shifts", shift)):
            fields[name] = np.pad(in_units(np.broadcast_to(values, channels)), (0, UNIT), "edge")
        return cls("rectified" if low == zero_point else "signed", fields | {"factor": 1})
