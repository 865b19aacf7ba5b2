"""Rewrites the generated tables of operators.md, from the operators' descriptions."""

import os
import re
from pathlib import Path

from cortex_m.ops import OPERATORS
from cortex_m.quantizer.roles import ADVICE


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
    path = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."), "docs", "operators.md")
    path.write_text(updated(path.read_text()))
