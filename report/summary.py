"""A few lines for the terminal."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from cortex_m.report import timing

_MOST_NAMED = 6


def table(rows: Sequence[Sequence[Any]], left: int = 1) -> str:
    """Aligned columns: the first `left` to the left, and the others to the right."""
    cells = [[f"{x:,}" if isinstance(x, int) else str(x) for x in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if i < left else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def _some_of(names: list[str]) -> str:
    more = f", and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _signal_to_noise(port: dict[str, Any]) -> str:
    finer = {"centred_snr_db": "about its mean", "worst_feature_snr_db": "at its worst feature"}
    others = [
        f"{port[key]:.1f} {where}" for key, where in finer.items() if port.get(key) is not None
    ]
    return f"{port['snr_db']:.1f} dB" + (f" ({', '.join(others)})" if others else "")


def _widened(widening: dict[str, Any]) -> str:
    kinds = Counter(change["what"] for change in widening["changes"])
    changes = ", ".join(f"{count} x {kind}" for kind, count in kinds.items())
    cycles, ram = widening["extra_estimated_cycles"], widening["extra_arena_bytes"]
    ram += widening.get("extra_state_bytes", 0)
    return f"{changes}: {cycles:+,} estimated cycles, {ram:+,} bytes of RAM"


def _named(layers: list[dict[str, Any]]) -> str:
    names = [f"{printable(layer['name']) or 'forward'} ({layer['operator']})" for layer in layers]
    return _some_of(names) or "nothing"


def _streamed(streaming: dict[str, Any], macs: int) -> list[tuple[str, str]]:
    call = (
        f"{streaming['step']:,} of {streaming['window']:,} along axis {streaming['axis']} a call: "
        f"{macs:,} of the window's {streaming['window_macs']:,} multiply-accumulates"
    )
    whole = [layer for layer in streaming["layers"] if layer["runs_whole"]]
    return [("Streamed", call), ("Runs whole", _named(whole))]


def _narrowed(report: dict[str, Any]) -> list[tuple[str, str]]:
    if report.get("weight_bits", 8) == 8:
        return []
    layers = [x for x in report["layers"] if str(x["weights"]).startswith("int4")]
    return [("4-bit weights", _named(layers))]


def _bytes(sizes: int | dict[str, int]) -> str:
    if isinstance(sizes, dict):
        return ", ".join(f"{size:,} of {name}" for name, size in sizes.items())
    return f"{sizes:,}"


def _time(report: dict[str, Any], times: dict[str, Any]) -> list[tuple[str, str]]:
    text = timing.in_words(report, times)
    return [("Estimated time", text)] if text else []


def _ram(report: dict[str, Any]) -> str:
    state = f" and {report['state_bytes']:,} of state" if report.get("state_bytes") else ""
    regions = f" ({_bytes(report['ram_regions'])})" if report.get("ram_regions") else ""
    return f"{report['arena_bytes']:,} bytes of arena{regions}{state}"


def _changed_type(port: dict[str, Any], kind: str, name: str) -> str:
    helper = f"{name}_{'quantize' if kind == 'input' else 'dequantize'}"
    remedy = f"; {helper} converts it" if port["file_dtype"] == "float32" else ""
    return f"{port['dtype']}, where the file has {port['file_dtype']}{remedy}"


def _flash_bound(report: dict[str, Any]) -> str:
    budget = _bytes(report["flash_budget"])
    return f"at most {report['flash_bound_bytes']:,} bytes, of a budget of {budget}"


def of_compile(report: dict[str, Any]) -> str:
    ratios = [_signal_to_noise(port) for port in report["outputs"] if port["snr_db"] is not None]
    shares = [
        f"{port['agreement']:.1%}"
        for port in report["outputs"]
        if port.get("agreement") is not None
    ]
    rows = [
        ("Layers", f"{len(report['layers'])}, with {report['macs']:,} multiply-accumulates"),
        ("Constants", f"{report['constant_bytes']:,} bytes of flash"),
        *([("With code", _flash_bound(report))] if report.get("flash_budget") else []),
        *_narrowed(report),
        ("RAM", f"{_ram(report)} (the .pte plans {report['pte_arena_bytes']:,})"),
        *_time(report, report),
        *([("Signal to noise", ", ".join(ratios) + " against float")] if ratios else []),
        *([("Indices", ", ".join(shares) + " the same as float's")] if shares else []),
    ]
    for kind in ("input", "output"):
        for position, port in enumerate(report[f"{kind}s"]):
            if port.get("file_dtype"):
                rows.append(
                    (f"{kind.capitalize()} {position}", _changed_type(port, kind, report["name"]))
                )
    if widening := report.get("widening"):
        rows.append(("Widened", _widened(widening)))
    if streaming := report.get("streaming"):
        rows += _streamed(streaming, report["macs"])
    ours = [layer for layer in report["layers"] if "CMSIS-NN lacks" in layer["kernel"]]
    if ours:
        operators = ", ".join(sorted({layer["operator"] for layer in ours}))
        rows.append(("Not in CMSIS-NN", f"{len(ours)} layers use our kernels: {operators}"))
    return f"{report['name']} for {report['target']}\n{table(rows, left=2)}"


def of_layers(report: dict[str, Any]) -> str:
    rows = [
        (
            printable(layer["name"]),
            layer["kernel"],
            layer["macs"],
            layer["instructions"],
            layer["estimated_cycles"],
        )
        for layer in report["layers"]
        if layer["instructions"]
    ]
    return table([("Layer", "Kernel", "MACs", "Instructions", "Est. cycles"), *rows], left=2)


def of_run(report: dict[str, Any]) -> str:
    run = report["measured"]
    cycles, waits = run["estimated_cycles"], run.get("flash_wait_states")
    worst = run.get("worst_case_cycles")
    memory = f" with {waits:g} flash wait states" if waits else ""
    rows = [
        ("Instructions", f"{run['instructions']:,} an inference"),
        *(
            [("Estimated cycles", f"{cycles:,}{memory} (not measured: QEMU has no timing)")]
            if cycles
            else []
        ),
        *_time(report, run),
        *([("In the worst case", f"{worst:,} cycles, if no input is skipped")] if worst else []),
        ("Flash", f"{run['flash_bytes']:,} bytes of code and constants"),
        ("RAM", f"{_ram(report)}, and {run['stack_bytes']:,} of stack"),
        ("Device and host", f"agree bit for bit on {run['samples']:,} samples"),
    ]
    if "float_accuracy" in report:
        rows.append(("Float accuracy", f"{report['float_accuracy']:.2%}"))
    if run["accuracy"] is not None:
        rows.append(("Device accuracy", f"{run['accuracy']:.2%}"))
    if classes := run.get("classes"):
        rows.append(("Classes, in order", _some_of(list(map(printable, classes)))))
    return f"{report['name']} on a simulated {report['target']}\n{table(rows, left=2)}"
