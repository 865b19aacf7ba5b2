"""Runs a compiled model every way that users can, on what Bazel has built."""

import os
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils._pytree import tree_leaves
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import cortex_m
from cortex_m.ops import host_runtime
from cortex_m.quantizer import CortexMQuantizer
from cortex_m.simulator import Firmware
from cortex_m.tests import ordinary_models

ROOT = Path(cortex_m.__file__).parent
# Bazel's outputs lie among the sources in a test's runfiles. Outside one, set this to bazel-bin.
BUILT = Path(os.environ.get("CORTEX_M_BUILT", ROOT)).absolute()
ONE_TARGET_PER_ISA = ("cortex-m55", "cortex-m4", "cortex-m0plus")
# A goal that every model meets, so that no search widens away the fault that a test looks for.
NO_SEARCH = {"min_snr_db": -100}


class Lambda(nn.Module):
    """A model from a function, which gets this module and then the inputs."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)
        self.eval()

    def forward(self, *inputs):
        return self.function(self, *inputs)


def noise_calls(shapes, count, seed):
    generator = torch.Generator().manual_seed(seed)
    return [
        tuple(torch.randn(shape, generator=generator) for shape in shapes) for _ in range(count)
    ]


def kernel_archive(target):
    return BUILT / "kernels" / f"lib{target.replace('-', '_')}.a"


def decibels(exact, rounded):
    exact = exact.detach().double()
    return float(10 * torch.log10(exact.square().sum() / (exact - rounded).square().sum()))


def worst_column_db(exact, rounded):
    """Of the worst position along axis 1, about its own mean."""
    ratios = []
    for want, got in zip(exact.detach().double().unbind(1), rounded.unbind(1), strict=True):
        ratios.append(decibels(want - want.mean(), got - want.mean()))
    return min(ratios)


def operators(compiled):
    """Those that run; views cost nothing."""
    return [layer["operator"] for layer in compiled.report["layers"] if layer["kernel"] != "view"]


def converted(model, calls, quantizer=None):
    exported = torch.export.export(model, calls[0]).module(check_guards=False)
    prepared = prepare_pt2e(exported, quantizer or CortexMQuantizer())
    for call in calls:
        prepared(*call)
    return convert_pt2e(prepared)


def load_pte(pte):
    os.environ["CORTEX_M_OPS_LIBRARY"] = str(BUILT / "ops" / "libcortex_m_ops.so")
    return host_runtime.load_pte(pte)


def run_pte(pte, inputs):
    method = load_pte(pte)
    calls = zip(*inputs, strict=True)
    results = [[y.clone() for y in method.execute([x.clone() for x in call])] for call in calls]
    return [torch.stack(parts) for parts in zip(*results, strict=True)]


def run_on_qemu(compiled, inputs, own_kernels=False, resets=()):
    archive = None if own_kernels else kernel_archive(compiled.report["target"])
    with (
        tempfile.TemporaryDirectory() as out,
        Firmware(compiled.save(out), kernels=archive) as firmware,
    ):
        return firmware.run([x.numpy() for x in inputs], resets=resets)


def assert_all_agree(compiled, calls, own_kernels=False):
    """The reference, the .pte and QEMU, bit for bit. Returns the outputs, as floats."""
    inputs = compiled.encode(*map(torch.stack, zip(*calls, strict=True)))
    expected = compiled.run_integers(inputs)
    run = run_on_qemu(compiled, inputs, own_kernels)
    for reference, pte, device in zip(
        expected, run_pte(compiled.pte, inputs), run.outputs, strict=True
    ):
        np.testing.assert_array_equal(pte.numpy(), reference.numpy(), "the .pte differs")
        np.testing.assert_array_equal(device, reference.numpy(), "the device differs")
    assert run.stack_bytes < 1024
    return compiled.decode(expected)


def float_outputs(model, calls):
    with torch.no_grad():
        results = [tree_leaves(model(*(x.clone() for x in call))) for call in calls]
    return [torch.stack(parts) for parts in zip(*results, strict=True) if parts[0] is not None]


def check(model, *shapes, least_db=25, targets=("cortex-m55",), **options):
    """Compiles on noise, and holds the result to float on other noise. Returns the last compile."""
    calls, options = noise_calls(shapes, 6, seed=2), NO_SEARCH | options
    for target in targets:
        compiled = cortex_m.compile(model, noise_calls(shapes, 48, seed=1), target, **options)
        outputs = assert_all_agree(compiled, calls)
        for exact, rounded in zip(float_outputs(model, calls), outputs, strict=True):
            assert rounded.shape == exact.shape
            if exact.is_floating_point():
                assert torch.equal(exact, rounded) or decibels(exact, rounded) >= least_db
            else:
                assert (exact == rounded).float().mean() > 0.8
    return compiled


def compile_ordinary(name, /, target="cortex-m55", **options):
    model, samples = ordinary_models.MODELS[name]()[0], ordinary_models.samples(name, 8, 0)
    return cortex_m.compile(model, samples, target, **{"name": name} | NO_SEARCH | options)
