"""Models as users write them: near float, and the same bits everywhere."""

import pytest
import torch

import cortex_m
from cortex_m.tests import ordinary_models, support

# These need data moved: the model asks for it, or two tensors lie differently.
_MAY_COPY = ("channel_shuffle", "conv_transpose", "transformer", "unet")


@pytest.mark.parametrize("name", ordinary_models.MODELS)
def test_compiles_as_written(name):
    model, _ = ordinary_models.MODELS[name]()
    calibration, calls = ordinary_models.samples(name, 32, 1), ordinary_models.samples(name, 4, 2)
    results = []
    # Two cores in turn. One builds from the folder's own sources, to show that none is missing.
    for turn, own_kernels in enumerate([True, False]):
        target = support.ONE_TARGET_PER_ISA[(len(name) + turn) % 3]
        compiled = cortex_m.compile(model, calibration, target, **support.NO_SEARCH)
        results.append(support.assert_all_agree(compiled, calls, own_kernels))
    for exact, *rounded in zip(support.float_outputs(model, calls), *results, strict=True):
        assert support.decibels(exact, rounded[0]) >= 25
        assert all(torch.equal(rounded[0], other) for other in rounded)
    assert not {"quantize", "dequantize"} & set(support.operators(compiled))
    assert name.startswith(_MAY_COPY) or "rearrange" not in support.operators(compiled)

    def channels_last(call):
        return tuple(x.to(memory_format=torch.channels_last) if x.dim() == 4 else x for x in call)

    if calls[0][0].dim() == 4 and (len(name) % 2 or name == "lenet_view"):  # half of them
        model = model.to(memory_format=torch.channels_last)
        if name != "lenet_view":  # PyTorch itself cannot run that `view` on such a tensor
            model = torch.export.export(model, channels_last(calls[0]))
        calibration = list(map(channels_last, calibration))
        compiled = cortex_m.compile(model, calibration, **support.NO_SEARCH)
        outputs = support.assert_all_agree(compiled, calls)
        assert all(support.decibels(a, b) >= 25 for a, b in zip(results[0], outputs, strict=True))
