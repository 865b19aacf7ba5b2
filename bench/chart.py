"""The speed suite as a bar chart."""

from typing import Any

_KEY = "cmsis_nn_best_over_ours"
_LEFT, _UNIT, _ROW = 170, 100, 17
_COLOURS = ("#2f6fc4", "#2f9e72", "#d18a1f", "#9a62c9")


def render_chart(rows: list[dict[str, Any]]) -> str:
    rows = [row for row in rows if _KEY in row and row["weights"] == rows[0]["weights"]]
    targets = list(dict.fromkeys(row["target"] for row in rows))
    parts, y, previous = [], 40, None
    for row in rows:
        if row["model"] != previous:
            y, previous = y + 10, row["model"]
            parts.append(
                f'<text x="10" y="{y + 12}">{previous.replace("_", " ").capitalize()}</text>'
            )
        width, colour = (
            round(row[_KEY] * _UNIT),
            _COLOURS[targets.index(row["target"]) % len(_COLOURS)],
        )
        parts.append(
            f'<rect x="{_LEFT}" y="{y}" width="{width}" height="{_ROW - 3}" fill="{colour}"/>'
        )
        parts.append(
            f'<text x="{_LEFT + width + 6}" y="{y + 12}">{row[_KEY]:.2f}, {row["target"]}</text>'
        )
        y += _ROW
    par = _LEFT + _UNIT
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {y + 30}" '
            'font-family="sans-serif" font-size="13" fill="#1c2330">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            '<text x="10" y="24" font-size="15" font-weight="bold">'
            "CMSIS-NN's instructions divided by ours</text>",
            *parts,
            f'<path d="M{par} 42V{y + 4}" stroke="#1c2330" stroke-dasharray="3"/>',
            f'<text x="{par}" y="{y + 20}" text-anchor="middle">equal</text>',
            "</svg>\n",
        ]
    )
