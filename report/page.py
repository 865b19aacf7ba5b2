"""report.html: one file, with no script and nothing to fetch."""

import re
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from cortex_m.report import timing


def _breakable(text: str) -> Markup:
    """A long name may wrap where its parts meet, and nowhere else."""
    return Markup("<wbr>").join(re.split(r"(?<=[._/;:+])(?=\w)", text))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["breakable"] = _breakable
_TEMPLATES.filters["number"] = lambda value: f"{value:,}"
_TEMPLATES.filters["shape"] = lambda sizes: "\N{MULTIPLICATION SIGN}".join(map(str, sizes)) or "1"


def render_page(report: dict[str, Any]) -> str:
    layers = report["layers"]
    largest = {
        key: max([1, *(layer.get(key) or 0 for layer in layers)])
        for key in ("macs", "flash_bytes", "instructions")
    }
    first_layer_of: dict[int, int] = {}
    for number, layer in enumerate(layers):
        if layer["step"] is not None:
            first_layer_of.setdefault(layer["step"], number)
    steps = 1 + max(block["last_step"] for block in report["arena"])
    ticks = list(first_layer_of.items())[:: -(-steps // 24)]
    time = timing.in_words(report, report.get("measured") or {}) or timing.in_words(report, report)
    regions = report.get("ram_regions") or {"arena": report["arena_bytes"]}
    return _TEMPLATES.get_template("report.html.jinja").render(
        report=report, largest=largest, steps=steps, ticks=ticks, regions=regions, time=time
    )
