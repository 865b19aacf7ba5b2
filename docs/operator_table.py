"""Rewrites the generated tables of the manual, from the operators' descriptions."""

import os
import re
from pathlib import Path

from cortex_m.frontends.onnx.control_flow import CONTROL_FLOW
from cortex_m.frontends.onnx.registry import CONVERTERS
from cortex_m.frontends.onnx.walking import FOLDED
from cortex_m.frontends.tflite import floats, walking
from cortex_m.frontends.tflite.integer import context
from cortex_m.ops import OPERATORS
from cortex_m.quantizer.roles import ADVICE

PAGES = ("operators.md", "onnx.md", "tflite.md")


def _table(*rows: tuple[str, ...]) -> str:
    return "".join(
        f"| {' | '.join(row)} |\n" for row in (rows[0], ("---",) * len(rows[0]), *rows[1:])
    )


def updated(page: str) -> str:
    described = [kind for kind in OPERATORS.values() if kind.written_as]
    remedies = {
        advice: [f"`{n}`" for n in ADVICE if ADVICE[n] == advice] for advice in ADVICE.values()
    }
    tables = {
        "onnx": _table(
            ("Read", "Operators"),
            ("Anywhere", ", ".join(sorted({*CONVERTERS, *CONTROL_FLOW}))),
            ("On constants", ", ".join(FOLDED)),
        ),
        "tflite": _table(
            ("In", "Operators"),
            ("Any file", ", ".join(sorted({*context.CONVERTERS, *walking.OF_VARIABLES}))),
            ("Float files", ", ".join(sorted({*floats.CONVERTERS} - {*context.CONVERTERS}))),
            ("Shape arithmetic", ", ".join(sorted(walking.OF_SHAPES))),
        ),
        "supported": _table(
            ("Written as", "Runs as", "Notes"),
            *((kind.written_as, f"`{kind.name}`", kind.notes) for kind in described),
        ),
        "remedies": _table(
            ("Operator", "Way round"),
            *((", ".join(names), advice) for advice, names in remedies.items()),
        ),
    }
    return re.sub(r"(<!-- generated: (\w+) -->\n)(\|.*\n)*", lambda m: m[1] + tables[m[2]], page)


if __name__ == "__main__":
    for name in PAGES:
        path = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."), "docs", name)
        path.write_text(updated(path.read_text()))
