"""Which files a kernel needs."""

from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).parent

# The files that define a micro-kernel for an instruction set, where portable C does not.
_OWN_FILES = {
    "dsp": ("add", "filter", "gemm", "gemv", "matvec", "rescale"),
    "helium": ("add", "bytes", "copy", "filter", "gemm", "gemv", "matvec", "region", "rescale"),
    "portable": (),
}
_READS_PACKED_WEIGHTS = ("filter", "gemm", "gemv")


def files_for(parts: Iterable[str], isa: str) -> list[str]:
    """Paths below ROOT, headers included, that build `parts` for the core and for a host.

    A part is a file of `common/` or `cmsis_nn/` by its path, or a micro-kernel family by name.
    """
    files = {f"include/{path.name}" for path in (ROOT / "include").iterdir()}
    for part in parts:
        if "/" in part:
            files.add(part)
            continue
        if part in _OWN_FILES[isa]:
            files.add(f"{isa}/{part}_{isa}.S")
        if part == "rescale":
            files.add("common/rescale.c")
        elif part in _READS_PACKED_WEIGHTS and isa != "portable":
            files.add("portable/host_twins.c")
        else:
            files.add(f"portable/{part}_portable.c")
        if (part, isa) == ("region", "dsp"):
            files.add("dsp/cm_dsp.h")
    return sorted(files)
