"""Brings the generated parts of the C and C++ up to date with the kernels' descriptions."""

import os
from pathlib import Path

from cortex_m.kernels.generator import headers, runtime

_START, _END = "/* clang-format off */\n", "/* clang-format on */\n"


def generated_files(root: Path) -> dict[Path, str]:
    """What each file below `root` should hold. Text outside its generated part stays."""
    parts = {f"kernels/{path}": text for path, text in headers.headers().items()} | {
        "kernels/include/cm_asm.inc": headers.assembly_offsets(),
        "ops/runtime/kernel_table.h": runtime.header(),
        "ops/runtime/kernel_table.cpp": runtime.source(),
    }
    files = {}
    for path, part in parts.items():
        text = (root / path).read_text()
        files[root / path] = text[: text.index(_START)] + _START + part + text[text.rindex(_END) :]
    return files


def main() -> None:
    root = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY") or Path(__file__).parents[1])
    for path, text in generated_files(root).items():
        if path.read_text() != text:
            path.write_text(text)
            print(f"wrote {path.relative_to(root)}")


if __name__ == "__main__":
    main()
