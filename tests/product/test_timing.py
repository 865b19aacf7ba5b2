"""Estimated cycles as milliseconds, and as a share of the core."""

import json

import pytest
import torch
from torch import nn

import cortex_m
from cortex_m.cli.main import main


def test_at_compile_time_and_after_a_run(tmp_path, capsys):
    model, x = nn.Conv1d(4, 8, 3), torch.randn(16, 4, 20)
    compiled = cortex_m.compile(
        model, x, stream_axis=2, stream_step=1, clock_mhz=2, calls_per_second=100
    )
    report = compiled.report
    assert report["estimated_ms"] == pytest.approx(report["estimated_cycles"] / 2000, rel=0.01)
    assert report["estimated_core_share"] == pytest.approx(report["estimated_ms"] / 10)
    assert "ms at 2 MHz" in compiled.summary() and "at 100 calls a second" in compiled.summary()

    assert main(["run", str(compiled.save(tmp_path)), "--clock-mhz", "4"]) == 0
    measured = json.loads((tmp_path / "report.json").read_text())["measured"]
    assert measured["estimated_ms"] == pytest.approx(measured["estimated_cycles"] / 4000)
    assert "ms at 4 MHz" in capsys.readouterr().out
    assert "ms at 4 MHz" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "options", [{"clock_mhz": 0}, {"clock_mhz": "48"}, {"calls_per_second": 9}]
)
def test_is_refused(options):
    with pytest.raises(cortex_m.CompileError, match="clock_mhz"):
        cortex_m.compile(nn.Tanh(), torch.randn(8, 4), **options)
