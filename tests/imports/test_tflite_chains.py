"""Random operators that feed one another, through whatever the passes and the planner do."""

import os
from math import prod

import numpy as np
import pytest

from cortex_m.bench.tflm import run_tflm
from cortex_m.tests import support
from cortex_m.tests.tflite_cases import CASES, sliced
from cortex_m.tests.tflite_files import File, as_tensors, assert_same, compiled_from

SEEDS = range(int(os.environ.get("CORTEX_M_TFLITE_SEEDS", "12")))


class Chain(File):
    """Where a case asks for an input, it gets an earlier result, moved into that shape."""

    def __init__(self, seed, dtype):
        super().__init__(seed, dtype)
        self.results = []

    def _moved(self, kind, x, setting, shape):
        return self.op(kind, [x, self.ints(setting)], self.tensor(shape, like=x))

    def _reshaped(self, x, shape):
        return self._moved("RESHAPE", x, shape, shape)

    def input(self, shape, *given, **named):
        wanted = self.tensor(shape, *given, **named)
        usable = [x for x in self.results if x.dtype == wanted.dtype == self.dtype]
        if not usable:
            return super().input(shape, like=wanted)
        x = self.pick(usable[-1], usable[-1], *usable)
        if given or named:
            x = self.op("QUANTIZE", [x], self.tensor(x.shape, like=wanted))
        # Some of it comes from the earlier result, and the rest is padding.
        inner = [
            self.size(size, max(size - 2, 1)) if self.pick(0, 0, 1) else size for size in shape
        ]
        flat, count = self._reshaped(x, [prod(x.shape)]), prod(inner)
        repeats = -(-count // flat.shape[0])
        flat = self._moved("BROADCAST_TO", flat, [repeats, *flat.shape], [repeats, *flat.shape])
        flat = sliced(self, self._reshaped(flat, [prod(flat.shape)]), [slice(-count, None)])
        order = self.pick(np.arange(len(shape)), self.random.permutation(len(shape)))
        x = self._moved(
            "TRANSPOSE", self._reshaped(flat, np.take(inner, order.argsort())), order, inner
        )
        before = [self.size(size - own, 0) for size, own in zip(shape, inner, strict=True)]
        return self._moved(
            "PAD", x, np.transpose([before, np.subtract(shape, inner) - before]), shape
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_chain_has_the_same_bits(seed, tmp_path):
    f, outputs = Chain(seed, ("int8", "int8", "int16")[seed % 3]), []
    # RSQRT needs an input that is not negative, which only its own case is sure to give it.
    kinds = [kind for kind, (_, types) in CASES.items() if f.dtype in types and kind != "RSQRT"]
    for kind in f.random.permutation(kinds)[:6]:
        results = CASES[kind][0](f)
        results = results if isinstance(results, list) else [results]
        f.results += [x for x in results if x.zero_point == 0 or x.dtype == "int8"]
        outputs += results if f.pick(True, False) else []
    data, inputs = f.finish(list(dict.fromkeys([*outputs, *results]))), f.calls(4)
    compiled = compiled_from(data, tmp_path, target=f.pick(*support.ONE_TARGET_PER_ISA))
    expected = run_tflm(data, inputs)
    assert_same(compiled.run_integers(as_tensors(inputs)), expected)
    assert_same(support.run_pte(compiled.pte, as_tensors(inputs)), expected)
