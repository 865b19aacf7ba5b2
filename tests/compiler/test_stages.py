"""The stages one at a time, as ExecuTorch users take them."""

import pytest
import torch
import torch.nn.functional as F
from executorch.backends.arm._passes import (
    ConvertSplitToSlicePass,
    DecomposeSelectPass,
    FoldAndAnnotateQParamsPass,
    RemoveGetItemPass,
)
from executorch.backends.xnnpack._passes.convert_to_linear import ConvertToLinearPass
from executorch.backends.xnnpack._passes.remove_redundant_copy_pass import RemoveRedundantCopyPass
from executorch.exir import EdgeProgramManager, to_edge
from executorch.exir.pass_base import ExportPass
from torch import nn
from torchao.quantization.pt2e import FakeQuantize, move_exported_model_to_eval
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_qat_pt2e

import cortex_m
from cortex_m.ops import aten
from cortex_m.passes import ConvertToCortexMPass, CortexMPassManager
from cortex_m.passes.quantized_linear_fusion_pass import QuantizedLinearFusionPass
from cortex_m.quantizer import CortexMQuantizer
from cortex_m.tests import ordinary_models, support
from cortex_m.tests.support import Lambda, converted


def edge_of(model, calls):
    return to_edge(torch.export.export(converted(model, calls), calls[0]))


def names_in(program):
    return [aten.name_of(node) for node in program.graph.nodes if aten.aten_operator(node)]


def ordinary(name):
    return ordinary_models.MODELS[name]()[0], ordinary_models.samples(name, 24, 1)


@pytest.mark.parametrize(
    "name", ["residual", "lenet_view", "two_outputs", "transformer", "lstm", "preact_residual"]
)
def test_the_step_by_step_route(name):
    model, calls = ordinary(name)
    program = CortexMPassManager(edge_of(model, calls).exported_program()).transform()
    assert {
        aten.aten_operator(n).namespace for n in program.graph.nodes if aten.aten_operator(n)
    } == {"cm"}
    in_python = support.float_outputs(program.module(), calls[:2])
    in_runtime = support.run_pte(
        EdgeProgramManager(program).to_executorch().buffer, [torch.stack([x for (x,) in calls[:2]])]
    )
    for exact, python, runtime in zip(
        support.float_outputs(model, calls[:2]), in_python, in_runtime, strict=True
    ):
        assert python.equal(runtime)
        assert support.decibels(exact, runtime) > 25


def test_the_operators_get_only_kernels_that_they_know():
    layers = [nn.Conv2d(3, 24, 1), nn.ReLU(), nn.Conv2d(24, 24, 3, 1, 1, groups=24), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Conv2d(24, 24, 1)).eval()
    calls = support.noise_calls([(1, 3, 8, 8)], 4, seed=0)
    program = CortexMPassManager(edge_of(model, calls), target="cortex-m0plus").transform()
    (y,) = support.load_pte(EdgeProgramManager(program).to_executorch().buffer).execute(calls[0])
    assert support.decibels(model(*calls[0]), y) > 20


def test_a_channels_last_input_needs_no_transpose():
    model, calls = ordinary("conv_bn_relu")
    calls = [(x.to(memory_format=torch.channels_last),) for (x,) in calls]
    program = CortexMPassManager(edge_of(model, calls), target="cortex-m4").transform()
    assert "rearrange" not in names_in(program)
    (y,) = support.load_pte(EdgeProgramManager(program).to_executorch().buffer).execute(calls[0])
    assert support.decibels(model(*calls[0]), y) > 25


def test_the_conversion_runs_in_executorchs_own_transform():
    model, calls = ordinary("mlp")
    edge = edge_of(model, calls)
    pte = edge.transform([ConvertToCortexMPass(edge.exported_program())]).to_executorch().buffer
    assert support.decibels(model(*calls[0]), support.load_pte(pte).execute(calls[0])[0]) > 25


@pytest.mark.parametrize("shares", ["output", "weight"])
def test_prepare_pt2e_does_not_fold_a_batch_norm_wrongly(shares):
    def forward(m, x):
        y = m.conv(x)
        return (y if shares == "output" else m.conv(x.flip(3))) + m.norm(y)

    model = Lambda(forward, conv=nn.Conv2d(3, 4, 3), norm=nn.BatchNorm2d(4))
    model.norm.running_var.fill_(0.1), model.norm.bias.data.fill_(-1)
    calls = support.noise_calls([(1, 3, 6, 6)], 16, 0)
    assert support.decibels(model(*calls[0]), converted(model, calls)(*calls[0])) > 25


def test_weights_are_per_tensor_unless_asked():
    model, calls = ordinary("lenet_view")

    def per_channel(quantizer):
        return names_in(converted(model, calls, quantizer)).count("dequantize_per_channel")

    assert per_channel(CortexMQuantizer()) == 0
    assert per_channel(CortexMQuantizer("per-channel")) == 4
    assert per_channel(CortexMQuantizer().set_module_weights("c2", "per-channel")) == 1
    assert per_channel(CortexMQuantizer("per-channel").set_module_weights("f1", "per-tensor")) == 3
    with pytest.raises(cortex_m.CompileError, match="'c3'"):
        per_channel(CortexMQuantizer().set_module_weights("c3", "per-channel"))


def test_xnnpack_and_arm_passes_mix_in_one_list():
    model = Lambda(
        lambda m, x: m.linear(F.max_pool2d(x, 2).split(2, 1)[1][:, 0, 0]), linear=nn.Linear(3, 2)
    )
    x = torch.randn(2, 4, 6, 6)
    edge = to_edge(torch.export.export(model, (x,))).exported_program()
    assert {"addmm", "split_with_sizes", "select", "max_pool2d_with_indices"} <= set(names_in(edge))
    passes = [
        ConvertToLinearPass,
        ConvertSplitToSlicePass,
        RemoveRedundantCopyPass,
        DecomposeSelectPass(),
        FoldAndAnnotateQParamsPass,
        RemoveGetItemPass,
    ]
    program = CortexMPassManager(edge, passes).transform()
    assert {"linear", "slice", "max_pool2d"} <= set(names_in(program))
    assert not {"addmm", "split_with_sizes", "select"} & set(names_in(program))
    torch.testing.assert_close(program.module()(x), model(x))


def test_other_backends_passes_run_before_ours():
    model, calls = ordinary("mlp")
    passes = [ConvertToLinearPass, ConvertSplitToSlicePass, *CortexMPassManager.default_passes]
    program = CortexMPassManager(edge_of(model, calls), passes).transform()
    assert names_in(program) == ["quantize", "linear", "linear", "dequantize"]


def test_each_pass_gets_the_program_as_it_then_is():
    seen = []

    class Watch(ExportPass):
        def __init__(self, exported_program):
            super().__init__()
            seen.append(names_in(exported_program))

    class Forwarding(Watch):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)

    CortexMPassManager(
        edge_of(*ordinary("mlp")), [Watch, ConvertToCortexMPass, Forwarding]
    ).transform()
    assert ["addmm" in names for names in seen] == [True, False]


def test_a_pass_that_needs_more_is_named_with_its_argument():
    class Needy(ExportPass):
        def __init__(self, exported_program, tosa_spec):
            raise AssertionError

    with pytest.raises(cortex_m.CompileError, match=r"Needy.*'tosa_spec'"):
        CortexMPassManager(edge_of(*ordinary("mlp")), [Needy]).transform()


def test_the_old_name_still_converts():
    assert issubclass(QuantizedLinearFusionPass, ConvertToCortexMPass)
    with pytest.warns(DeprecationWarning, match="ConvertToCortexMPass"):
        program = CortexMPassManager(
            edge_of(*ordinary("mlp")), [QuantizedLinearFusionPass]
        ).transform()
    assert names_in(program).count("linear") == 2


def test_a_float_graph_is_refused():
    model, calls = ordinary("mlp")
    with pytest.raises(cortex_m.CompileError, match="CortexMQuantizer"):
        CortexMPassManager(to_edge(torch.export.export(model, calls[0]))).transform()


@pytest.mark.parametrize(
    ("name", "weights"),
    [("dropout", "per-tensor"), ("gru", "per-channel")],
)
def test_training_with_quantisation_keeps_its_scales(name, weights):
    model, calls = ordinary(name)
    batch = torch.cat([x for (x,) in calls[:8]])
    exported = torch.export.export(model.train(), (batch,)).module(check_guards=False)
    prepared = prepare_qat_pt2e(exported, CortexMQuantizer(weights))
    assert any(isinstance(module, FakeQuantize) for module in prepared.modules())
    optimizer, losses = torch.optim.Adam(prepared.parameters(), 3e-3), []
    for _ in range(12):
        optimizer.zero_grad()
        loss = (prepared(batch) - 0.3).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]

    quantized = convert_pt2e(prepared)
    move_exported_model_to_eval(quantized)
    compiled = cortex_m.compile(quantized, [(batch,)])
    last = quantized.graph.output_node().all_input_nodes[0]
    assert compiled.report["outputs"][0]["scale"] == pytest.approx(last.args[1])
    (output,) = support.assert_all_agree(compiled, [(batch,)])
    if name != "dropout":  # torchao leaves Dropout2d switched on
        assert support.decibels(quantized(batch), output[0]) > 30


@pytest.mark.parametrize("nudge", [False, True])
def test_an_add_with_an_unlucky_scale_is_fast_if_its_scale_may_move(nudge):
    def rounded(x, scale):
        grid = scale, 0, -128, 127, torch.int8
        quantized = torch.ops.quantized_decomposed.quantize_per_tensor(x, *grid)
        return torch.ops.quantized_decomposed.dequantize_per_tensor(quantized, *grid)

    a, b, total = 0.04189, 0.04697, 0.04052
    model = Lambda(lambda _, x, y: rounded(rounded(x, a) + rounded(y, b), total))
    call = support.noise_calls([(1, 64)] * 2, 1, 0)[0]
    edge = to_edge(torch.export.export(model, call)).exported_program()
    program = CortexMPassManager(edge, [ConvertToCortexMPass], nudge_scales=nudge).transform()
    arguments = {
        aten.name_of(n): aten.arguments_of(n) for n in program.graph.nodes if aten.aten_operator(n)
    }
    assert any(arguments["add"]["short_form"]) == nudge
    assert arguments["dequantize"]["scale"] / total == pytest.approx(1 + 1e-5 * nudge, abs=1e-6)
    torch.testing.assert_close(program.module()(*call), model(*call), atol=1.01 * total, rtol=0)


def prepared_for_any_batch(model, batch):
    dynamic = torch.export.ShapesCollection()
    dynamic[batch] = {0: torch.export.Dim.AUTO}
    exported = torch.export.export(model.train(), (batch,), dynamic_shapes=dynamic)
    return prepare_qat_pt2e(exported.module(check_guards=False), CortexMQuantizer())


@pytest.mark.parametrize("name", ["mlp_bn1d", "lenet_view", "lstm", "transformer"])
def test_training_on_batches_and_compiling_for_one_sample(name):
    model, calls = ordinary(name)
    batch = torch.cat([x for (x,) in calls[:8]])
    prepared = prepared_for_any_batch(model, batch)
    prepared(batch[:5]), prepared(batch)
    report = cortex_m.compile(convert_pt2e(prepared), batch).report
    assert report["inputs"][0]["shape"][0] == 1 and report["outputs"][0]["snr_db"] > 30


def test_a_dynamic_size_is_not_folded_into_weights():
    model = Lambda(lambda m, x: m.linear(x) / x.shape[0], linear=nn.Linear(4, 3))
    with pytest.raises(cortex_m.CompileError, match="dynamic size"):
        prepared_for_any_batch(model, torch.randn(8, 4))


def test_an_unsupported_operator_stays_in_float_until_it_is_converted():
    product = support.Lambda(lambda _, x: x.prod(1, keepdim=True))
    model = nn.Sequential(nn.Conv2d(3, 2, 3), product, nn.ReLU(), nn.Conv2d(1, 2, 1))
    calls = support.noise_calls([(1, 3, 6, 6)], 16, 0)
    with pytest.warns(cortex_m.UnsupportedWarning, match="prod in module '1'"):
        graph = converted(model.eval(), calls)
    assert support.decibels(model(*calls[0]), graph(*calls[0])) > 25
    refusal = r"(?s)1 operator cannot.*prod in module '1'.*sum logarithms"
    with pytest.raises(cortex_m.CompileError, match=refusal):
        CortexMPassManager(to_edge(torch.export.export(graph, calls[0]))).transform()
    with pytest.raises(cortex_m.CompileError, match=refusal):
        cortex_m.compile(graph, calls)
