"""How many bytes a block of instructions reads from flash, and what wait states charge for them.

QEMU's trace has no addresses, only the registers between blocks. So each register is followed
through the block as pointing into RAM, into flash, or as neither.
"""

from collections.abc import Mapping, Sequence
from enum import IntEnum

from cortex_m.simulator.instructions import Instruction
from cortex_m.targets import Board, Region

LINE_BYTES = 8  # that the flash delivers for one wait

REGISTERS = (*(f"r{number}" for number in range(10)), "sl", "fp", "ip", "sp", "lr")


class _Place(IntEnum):
    """A sum points to the greatest of its terms' places."""

    NOWHERE = 0
    FLASH = 1
    RAM = 2


def wait_cycles(bytes_read: float, wait_states: float) -> float:
    """For a flash with no cache and no prefetching, of which no byte of a line is wasted."""
    return wait_states * bytes_read / LINE_BYTES


def _holds(region: Region, address: int) -> bool:
    return region.start <= address < region.start + region.size


def _places(board: Board, values: Sequence[int]) -> dict[str, _Place]:
    def place(value: int) -> _Place:
        if _holds(board.ram, value):
            return _Place.RAM
        return _Place.FLASH if _holds(board.constants, value) else _Place.NOWHERE

    return dict(zip(REGISTERS, map(place, values), strict=False))


def _place_of(registers: Sequence[str], places: Mapping[str, _Place]) -> _Place:
    return max((places.get(x, _Place.NOWHERE) for x in registers), default=_Place.NOWHERE)


def _steps(instruction: Instruction) -> bool:
    return instruction.kind == "alu" and instruction.is_named("mov(?![wt])|add|sub")


def _survives(register: str, rest: Sequence[Instruction]) -> bool:
    """Whether at the end it still points to the same memory."""
    return all(_steps(x) and register in x.sources for x in rest if register in x.results)


def bytes_from_flash(
    board: Board, block: Sequence[Instruction], before: Sequence[int], after: Sequence[int]
) -> int:
    """Of constants, and not of code or its literals. `before` and `after` hold `REGISTERS`.

    It misses reads through a pointer that the block fetches from RAM and then overwrites.
    """
    places, at_end, total = _places(board, before), _places(board, after), 0
    for position, instruction in enumerate(block):
        source = _place_of(instruction.address, places)
        if instruction.loads and source == _Place.FLASH:
            total += instruction.bytes_moved
        for result in instruction.results:
            if _survives(result, block[position + 1 :]) and result in at_end:
                places[result] = at_end[result]
            elif instruction.loads:
                # The arena's address is not a constant, so a pointer among the constants is to one.
                places[result] = _Place.FLASH if source == _Place.FLASH else _Place.NOWHERE
            else:
                places[result] = _place_of(instruction.sources, places)
    return total
