"""The Fourier transform, for the kernels that make spectra and undo them."""

import numpy as np

from cortex_m.kernels.calls import (
    Fields,
)
from cortex_m.kernels.costs import Counts, add_counts
from cortex_m.kernels.formulas import (
    Formula,
    Term,
    choose,
    every,
    implies,
    it,
    total,
)
from cortex_m.kernels.interface import (
    INT32,
    Array,
    Define,
    Helper,
    Int,
    PointerToList,
    Requires,
    Routine,
    RoutineKind,
    RoutinePointer,
    Structure,
    count,
)
from cortex_m.ops import fourier
from cortex_m.targets import Target

# ---- The interface ----

_SLACK = 8
DEFINES = [
    Define(
        "CM_FOURIER_SLACK", _SLACK, note="Words: one more bin, and three that Helium may touch."
    ),
]
_MOST_STAGES = 9  # 2 * 3^8 is the worst

STAGE_FN = RoutineKind(
    "cm_fourier_stage_fn",
    "const int32_t *input, int32_t *output, const int32_t *table, const cm_fourier_stage *stage",
    {"radix": "or 0 for any odd one"},
    note="From [radix, rows, columns] complex numbers to [rows, radix, columns].",
)
_FOURIER_C = "common/fourier.c"
RADICES = {
    radix: Routine(
        f"cm_fourier_radix_{radix or 'odd'}",
        STAGE_FN,
        {"radix": radix},
        sources=[_FOURIER_C, *["dsp/fourier_dsp.S", "helium/fourier_helium.S"] * (radix == 4)],
    )
    for radix in (0, 2, 3, 4, 5)
}
STAGE = Structure(
    "cm_fourier_stage",
    [
        RoutinePointer("run", STAGE_FN),
        Int("radix", 2, fourier.LONGEST),
        count("rows", fourier.LONGEST),
        count("columns", fourier.LONGEST),
    ],
    requires=[
        Requires(
            choose(it.run.radix, it.radix == it.run.radix, it.radix % 2), "it has another radix"
        ),
        Requires(
            choose(
                it.columns == 1,
                implies(it.radix == 4, it.rows % 2 == 0),
                implies(it.run.radix, it.columns % 2 == 0),
            ),
            "its routine needs pairs of rows or columns",
        ),
    ],
    assembly_prefix="STAGE",
)


def _covers_the_points(i: Term) -> Term:
    return it.stages[i].radix * it.stages[i].rows * it.stages[i].columns == it.points


def _stage_table_words(i: Term) -> Formula:
    radix, rows = it.stages[i].radix, it.stages[i].rows
    return 2 * (radix * (radix % 2) + (radix - 1) * rows * (rows > 1))


FOURIER = Structure(
    "cm_fourier",
    [
        PointerToList("stages", STAGE, "stage_count", _MOST_STAGES),
        Array("stage_tables", INT32, total(it.stage_count, _stage_table_words)),
        Array("split_table", INT32, (1 - it.length % 2) * 2 * (it.points // 2 + 1)),
        Int("stage_count", 0, _MOST_STAGES),
        Int("length", 2, fourier.LONGEST, note="in real samples"),
        count("points", note="complex ones"),
        count("buffer_words", note="of each of the two that it works in"),
    ],
    requires=[
        Requires(it.points * (2 - it.length % 2) == it.length, "the points do not suit the length"),
        Requires(every(it.stage_count, _covers_the_points), "a stage does not cover the points"),
        Requires(it.buffer_words >= 2 * it.points + _SLACK, "the buffers are too small"),
    ],
    assembly_prefix="FOURIER",
    note="A Fourier transform of real samples.",
)
TRANSFORM = Helper(
    "cm_fourier_transform",
    "const cm_fourier *plan, int32_t *data, int32_t *spare",
    returns="int32_t *",
    sources=[_FOURIER_C],
    note="Returns whichever buffer the result is in.",
)
SPLIT = Helper(
    "cm_fourier_split",
    "const cm_fourier *plan, const int32_t *from, int32_t *to",
    sources=[_FOURIER_C, "dsp/fourier_dsp.S"],
)
WRITE_SCALED = Helper(
    "cm_write_scaled",
    "const cm_scaling *scaling, int32_t bytes, const int32_t *values, int32_t count, void *output",
    sources=["common/write_scaled.c"],
)


# ---- From layers to calls ----


def unless_empty(values: np.ndarray) -> np.ndarray | None:
    return values.ravel() if values.size else None


def fourier_fields(length: int, least_words: int = 0) -> Fields:
    points = fourier.points_of(length)
    stages, columns = [], 1
    for radix in fourier.radices(points):
        run = RADICES.get(0 if points % 2 else radix, RADICES[0])
        rows = points // (radix * columns)
        stages.append({"run": run, "radix": radix, "rows": rows, "columns": columns})
        columns *= radix
    return {
        "stages": stages or None,
        "stage_tables": unless_empty(fourier.stage_tables(points).numpy()),
        "split_table": None if length % 2 else fourier.split_table(points).numpy().ravel(),
        "stage_count": len(stages),
        "length": length,
        "points": points,
        "buffer_words": max(2 * points + _SLACK, least_words),
    }


def transform_counts(length: int, target: Target) -> Counts:
    counts: Counts = {"fourier.transform": 1}
    width, plan = 2 if target.isa == "helium" else 1, fourier_fields(length)
    for stage in plan["stages"] or ():
        radix, rows, name = stage["radix"], stage["rows"], stage["run"].short_name
        steps = rows * -(-stage["columns"] // width)
        if stage["run"] is RADICES[0]:
            pairs = radix // 2
            own = {"term": steps * pairs**2, "turned" if rows > 1 else "plain": steps * pairs}
        elif (radix, stage["columns"], width) == (4, 1, 2):
            own, rows = {"turned": rows // 2}, 0
        else:
            own = {"turned" if rows > 1 else "plain": steps}
        add_counts(counts, {f"{name}.{event}": times for event, times in own.items()})
        add_counts(counts, {"fourier.stage": 1, "fourier.row": rows})
    return counts | {"fourier.split": 0 if length % 2 else plan["points"] // (2 * width) + 1}
