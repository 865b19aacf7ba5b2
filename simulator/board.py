"""Links bare-metal programs for a board, and runs them on QEMU."""

import re
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cortex_m.errors import SimulationError
from cortex_m.simulator.tools import arm_tool, qemu, run_tool
from cortex_m.targets import Target

SUPPORT = Path(__file__).with_name("support")

# With -icount, QEMU's clock moves 2^shift nanoseconds for each instruction.
_ICOUNT_SHIFT = 7
_FLAGS = ("-O2", "-ffunction-sections", "-fdata-sections", "-Wall", "-Wextra")


def compile_sources(
    target: Target, sources: Sequence[Path], folder: Path, flags: Sequence[str] = ()
) -> list[Path]:
    """An object in `folder` for each source, named after it."""
    folder.mkdir(parents=True, exist_ok=True)
    board = [f"-DBOARD_COUNTER={target.board.counter:#x}", f"-I{SUPPORT}"]
    command = [arm_tool("gcc"), *target.flags, *_FLAGS, *board, *flags, "-c"]

    def build(source: Path) -> Path:
        output = folder / f"{source.name}.o"
        run_tool([*command, source.absolute(), "-o", output], f"compiling {source.name}")
        return output

    with ThreadPoolExecutor() as pool:
        return list(pool.map(build, sources))


def link(target: Target, objects: Sequence[Path], image: Path) -> Path:
    """Objects whose names start with `board_` go in a section that is not counted as flash."""
    sizes = [
        f"-Wl,--defsym={name}_{field}={getattr(getattr(target.board, name), field):#x}"
        for name in ("code", "constants", "ram")
        for field in ("start", "size")
    ]
    options = ["-nostartfiles", "-Wl,--gc-sections", *sizes, "-T", str(SUPPORT / "board.ld")]
    try:
        run_tool([arm_tool("gcc"), *target.flags, *options, *objects, "-o", image], "linking")
    except SimulationError as error:
        if overflow := re.search(r"region `(\w+)' overflowed by (\d+)", str(error)):
            region = overflow[1].lower()
            remedy = "compile with a ram_budget" if region == "ram" else "use a smaller model"
            raise SimulationError(
                f"the firmware is too large for the simulated {target.board.name}: its {region} "
                f"needs {int(overflow[2]):,} bytes more than the board's "
                f"{getattr(target.board, region).size:,}; {remedy}"
            ) from None
        raise
    return image


def flash_bytes(image: Path) -> int:
    listing = run_tool([arm_tool("size"), "-A", image], "measuring the firmware")
    return sum(map(int, re.findall(r"^\.(?:text|rodata)\s+(\d+)", listing, re.MULTILINE)))


def qemu_command(target: Target, image: Path) -> list[str]:
    return [
        *(qemu(), "-M", target.board.name, "-display", "none", "-serial", "none"),
        *("-monitor", "none", "-nic", "none", "-semihosting-config", "enable=on,target=native"),
        *("-kernel", image.name),
    ]


def simulate(target: Target, image: Path, timeout: float) -> str:
    """Runs an image in its own folder, where its files are, and returns what it printed."""
    counting = ["-icount", f"shift={_ICOUNT_SHIFT},align=off,sleep=off"]
    try:
        result = subprocess.run(
            [*qemu_command(target, image), *counting],
            cwd=image.parent,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise SimulationError(
            f"the simulation did not end within {timeout:g} seconds; if the model is large, allow "
            "more with --timeout, and otherwise compile it again"
        ) from None
    # QEMU warns that the board's Ethernet chip has no network.
    printed = "\n".join(line for line in result.stderr.splitlines() if "has no peer" not in line)
    if result.returncode:
        raise SimulationError(f"the simulation failed: {printed[-1000:] or result.returncode}")
    return printed


def instructions(target: Target, ticks: int, hundredths: int) -> int:
    """From what the board's 32-bit counter and its 100 Hz one advanced by."""
    ticks += round((hundredths * target.board.counter_hz / 100 - ticks) / (1 << 32)) << 32
    return round(ticks * 1e9 / target.board.counter_hz / (1 << _ICOUNT_SHIFT))
