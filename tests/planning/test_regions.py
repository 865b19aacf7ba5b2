"""Several memories: what goes where, and that no bit changes."""

import subprocess

import pytest
import torch
from torch import nn

import cortex_m
from cortex_m.cli.main import build_parser
from cortex_m.codegen.pte import write_pte
from cortex_m.schedule import BudgetError, schedule_graph
from cortex_m.simulator.tools import arm_tool
from cortex_m.targets import TARGETS
from cortex_m.tests import support
from cortex_m.tests.planning.test_state_plans import random_graph
from cortex_m.tests.stateful_models import past_frames

CALLS = support.noise_calls([(1, 3, 32, 32)], 4, seed=0)


def network():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 16, 3, 2, groups=16)]
    return nn.Sequential(*layers, nn.Conv2d(16, 4, 1), nn.Flatten(), nn.Linear(900, 8)).eval()


def compiled(target="cortex-m7", **options):
    return cortex_m.compile(network(), CALLS, target, **options, **support.NO_SEARCH)


@pytest.fixture(scope="module")
def plain():
    return compiled()


def test_no_region_could_hold_the_largest_tensor(plain, tmp_path):
    budget = {"dtcm": 3001, "int": 7000}
    split = compiled(ram_budget=budget)
    report = split.report
    assert all(0 < report["ram_regions"][name] <= size for name, size in budget.items())
    assert {x["region"] for x in report["arena"] if x["kind"] == "scratch"} == {"dtcm"}
    (outputs,) = support.assert_all_agree(split, CALLS[:2])
    assert torch.equal(outputs[0], plain(*CALLS[0]))
    header = (split.save(tmp_path) / "model.h").read_text()
    assert f"#define MODEL_DTCM_BYTES {report['ram_regions']['dtcm']}\n" in header
    assert (tmp_path / "report.html").read_text().count("<svg") == 2


def test_a_first_region_that_holds_everything_leaves_the_second_empty(plain):
    schedule = schedule_graph(
        plain._graph, TARGETS["cortex-m7"], ram_budget={"a": 40000, "b": 40000}
    )
    assert schedule.regions["b"] == 4


def test_regions_that_are_too_small_are_told_what_would_do(plain):
    graph, target = plain._graph, TARGETS["cortex-m7"]
    with pytest.raises(BudgetError, match="bytes of 'sram'") as refusal:
        schedule_graph(graph, target, ram_budget={"dtcm": 2000, "sram": 2000})
    enough = {"dtcm": 2000, "sram": refusal.value.smallest}
    assert schedule_graph(graph, target, ram_budget=enough).regions["sram"] <= enough["sram"]


def test_random_graphs_with_state_in_small_regions():
    target, used = TARGETS["cortex-m4"], 0
    for seed in range(40):
        graph, inputs = random_graph(seed)
        budget = {"a": 1 + seed, "b": 60, "c": 5000}
        schedule = schedule_graph(graph, target, ram_budget=budget)
        assert all(schedule.regions[name] <= max(size, 4) for name, size in budget.items())
        results = support.run_pte(write_pte(schedule), [inputs])
        assert all(map(torch.equal, results, graph.run([inputs])))
        used += min(schedule.regions["b"], schedule.regions["c"]) > 4
    assert used > 5


def test_state_beside_regions_on_the_device_and_in_the_self_test(tmp_path):
    model, draw = past_frames()
    split = cortex_m.compile(model, draw(40), ram_budget={"fast": 16, "slow": 4000})
    support.assert_all_agree(split, [(frame[None],) for frame in draw(5)])
    (split.save(tmp_path) / "main.c").write_text(
        '#include "model.h"\n'
        "static _Alignas(16) uint8_t a[MODEL_FAST_BYTES], b[MODEL_SLOW_BYTES];\n"
        "static _Alignas(16) uint8_t s[MODEL_STATE_BYTES];\n"
        "int main(void) { return model_self_test(a, b, s); }\n"
    )
    flags = ["-Wall", "-Wextra", "-Werror", "-o", tmp_path / "main"]
    subprocess.run(["cc", *flags, *tmp_path.rglob("*.c")], check=True)
    subprocess.run([tmp_path / "main"], check=True)


def test_the_most_re_read_weights_go_to_the_first_flash(plain, tmp_path):
    split = compiled(flash_budget={"itcm": 2000, "flash": 60000})
    assert torch.equal(support.assert_all_agree(split, CALLS[:1])[0][0], plain(*CALLS[0]))
    folder, sizes = split.save(tmp_path), split.report["flash_regions"]
    flags = [*TARGETS["cortex-m7"].flags, "-O2", '-DMODEL_ITCM_SECTION=".mine"']
    subprocess.run([arm_tool("gcc"), *flags, "-c", "model.c"], cwd=folder, check=True)
    symbols = subprocess.check_output([arm_tool("objdump"), "-t", folder / "model.o"], text=True)
    rows = [line.split() for line in symbols.splitlines() if " O " in line]
    first = {name: int(size, 16) for *_, section, size, name in rows if section == ".mine"}
    assert 0 < sum(first.values()) <= sizes["itcm"] <= 2000 and sizes["flash"] <= 60000
    assert any(name.startswith("layer0_") for name in first) and max(first.values()) < 7200


@pytest.mark.parametrize(
    ("budget", "message"),
    [
        ({}, "1 to 7 regions"),
        ({"d-tcm": 64}, "named as in C"),
        ({"a": 64, "A": 64}, "a name of its own"),
        ({"state": 64}, "a name of its own"),
        ({"a": "64k"}, r"ram_budget\['a'\] must be a whole number"),
    ],
)
def test_is_refused(budget, message):
    with pytest.raises(cortex_m.CompileError, match=message):
        compiled(ram_budget=budget)


def test_regions_on_the_command_line():
    parse = build_parser().parse_args
    options = parse(["compile", "--ram-budget", "dtcm=16KiB,sram=30000", "model.pt2"])
    assert options.ram_budget == {"dtcm": 16384, "sram": 30000}
    with pytest.raises(SystemExit):
        parse(["compile", "--ram-budget", "a=1,a=2", "model.pt2"])
