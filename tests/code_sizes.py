"""What each kernel brings into a firmware image. As a program, writes kernels/code_sizes.json."""

import json
import struct
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from cortex_m.kernels import catalogue, code_sizes
from cortex_m.kernels.interface import Function, Helper, Routine
from cortex_m.ops.geometry import round_up
from cortex_m.simulator.tools import arm_tool, run_tool
from cortex_m.targets import TARGETS
from cortex_m.tests.support import kernel_archive

ONE_TARGET_PER_CPU = {code_sizes.cpu_of(x): x for x in reversed(TARGETS.values())}

# Of ELF: two types of section, and the flag of those that are loaded.
_SYMBOLS, _RELOCATIONS, _IS_LOADED = 2, 9, 2


def _sections(elf):
    """The bytes of each, the sections that each refers to, and the section of each symbol."""
    (start,), (count,) = struct.unpack_from("<I", elf, 32), struct.unpack_from("<H", elf, 48)
    headers = list(struct.iter_unpack("<10I", elf[start : start + 40 * count]))
    sizes, references, named = [], defaultdict(set), {}

    def rows(header, layout):
        return list(struct.iter_unpack(layout, elf[header[4] : header[4] + header[5]]))

    table = next(header for header in headers if header[1] == _SYMBOLS)
    symbols, names = rows(table, "<I10xH"), headers[table[6]][4]
    for name, section in symbols:
        if 0 < section < count:
            named[elf[names + name : elf.index(0, names + name)].decode()] = section
    for header in headers:
        _, kind, flags, _, _, size, _, applies_to, alignment, _ = header
        # The linker may pad before it too, if that is to more than a word.
        sizes.append(round_up(size, 4) + max(0, alignment - 4) if flags & _IS_LOADED else 0)
        if kind == _RELOCATIONS:
            found = {symbols[info >> 8][1] for (info,) in rows(header, "<4xI")}
            references[applies_to] |= {section for section in found if 0 < section < count}
    return sizes, references, named


def measured(target):
    """Bytes, by the names of all the kernels that need them."""
    with tempfile.TemporaryDirectory() as folder:
        whole = ["-Wl,--whole-archive", kernel_archive(target.name), "-Wl,--no-whole-archive"]
        linking = ["-r", "-nostdlib", "-Wl,--unique=*", *whole, "-lc", "-lgcc"]
        run_tool([arm_tool("gcc"), *target.flags, *linking, "-o", f"{folder}/all"], "linking")
        sizes, references, named = _sections(Path(folder, "all").read_bytes())
    users = defaultdict(list)
    for item in (x for kind in (Function, Routine, Helper) for x in catalogue.every(kind)):
        name = item.name if item.name in named else getattr(item, "portable_alias", "")
        reached, waiting = set(), [named[name]] if name and name in named else []
        while waiting:
            reached.add(section := waiting.pop())
            waiting += references[section] - reached
        for section in reached:
            users[section].append(item.name)
    pieces = Counter()
    for section, names in users.items():
        pieces[" ".join(sorted(names))] += sizes[section]
    return dict(pieces)


if __name__ == "__main__":
    table = {cpu: measured(target) for cpu, target in ONE_TARGET_PER_CPU.items()}
    code_sizes.TABLE.resolve().write_text(json.dumps(table, indent=1, sort_keys=True) + "\n")
