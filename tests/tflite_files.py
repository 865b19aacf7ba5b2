"""Builds small .tflite files."""

import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema

import cortex_m
from cortex_m.bench.tflm import packed

NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)
SAME, VALID = range(2)


class Tensor(int):
    """An index that knows its `shape`, `dtype`, `scale` and `zero_point`."""


def _subgraph():
    graph = schema.SubGraphT()
    graph.tensors, graph.inputs, graph.outputs, graph.operators = [], [], [], []
    return graph


class File:
    """`dtype` is that of its activations. Scales that are not given are random."""

    def __init__(self, seed=0, dtype="int8"):
        self.random, self.dtype = np.random.RandomState(seed), dtype
        self.model = schema.ModelT()
        self.model.version, self.model.operatorCodes = 3, []
        self.model.buffers, self.model.subgraphs = [schema.BufferT()], [_subgraph()]
        self.graph = self.main = self.model.subgraphs[0]

    @property
    def is_float(self):
        return self.dtype == "float32"

    def pick(self, *options):
        return options[self.random.randint(len(options))]

    def size(self, most, least=1):
        return int(self.random.randint(least, most + 1))

    def shape(self, least_rank=1, most_rank=4):
        return [self.size(5) for _ in range(self.size(most_rank, least_rank) - 1)] + [self.size(19)]

    def tensor(
        self,
        shape,
        dtype=None,
        scale=None,
        zero_point=None,
        *,
        like=None,
        data=None,
        axis=0,
        variable=False,
    ):
        if like is not None:
            dtype, scale, zero_point = like.dtype, like.scale, like.zero_point
        dtype, stored = dtype or self.dtype, schema.TensorT()
        if scale is None and dtype in ("int8", "uint8", "int16"):
            scale = self.random.uniform(0.01, 0.08) / (256 if dtype == "int16" else 1)
        if zero_point is None:
            zero_point = {"int8": self.size(60, -128), "uint8": self.size(255, 0)}.get(dtype, 0)
        if scale is not None and not dtype.startswith("float"):
            stored.quantization = schema.QuantizationParametersT()
            stored.quantization.scale = np.atleast_1d(scale).astype(np.float32)
            stored.quantization.zeroPoint = np.full(np.size(scale), zero_point, np.int64)
            stored.quantization.quantizedDimension = axis
        stored.shape, stored.type = list(map(int, shape)), getattr(schema.TensorType, dtype.upper())
        stored.name = f"graph{len(self.model.subgraphs)}/tensor{len(self.graph.tensors)}"
        stored.isVariable, stored.hasRank = variable, True
        if data is not None:
            stored.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT())
            content = np.asarray(data, "int8" if dtype == "int4" else dtype).ravel()
            if dtype == "int4":
                content = np.pad(content, (0, len(content) % 2)) & 15
                content = content[::2] | content[1::2] << 4
            self.model.buffers[-1].data = content.view(np.uint8)
        tensor = Tensor(len(self.graph.tensors))
        vars(tensor).update(shape=stored.shape, dtype=dtype, scale=scale, zero_point=zero_point)
        self.graph.tensors.append(stored)
        return tensor

    def input(self, shape, *given, **named):
        self.main.inputs.append(self.tensor(shape, *given, **named))
        return self.main.inputs[-1]

    def noise(self, shape, dtype):
        if dtype.startswith("float"):
            return self.random.randn(*shape).astype(dtype) if shape else np.float32(0.7)
        low, high = (-8, 7) if dtype == "int4" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return self.random.randint(low, high + 1, shape).astype(
            "int8" if dtype == "int4" else dtype
        )

    def constant(self, shape, dtype=None, *given, like=None, **named):
        dtype = like.dtype if like is not None else dtype or self.dtype
        return self.tensor(shape, dtype, *given, like=like, data=self.noise(shape, dtype), **named)

    def ints(self, values):
        return self.tensor(np.shape(values), "int32", data=values)

    def op(self, kind, inputs, outputs, options=None, **fields):
        """Returns `outputs`, which is one tensor or a list."""
        code, op = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.customCode = None if hasattr(schema.BuiltinOperator, kind) else kind
        op.opcodeIndex, op.inputs = (
            len(self.model.operatorCodes),
            [-1 if x is None else x for x in inputs],
        )
        op.outputs = outputs if isinstance(outputs, list) else [outputs]
        if options:
            op.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            op.builtinOptions = getattr(schema, f"{options}OptionsT")()
            assert set(fields) <= set(vars(op.builtinOptions))
            vars(op.builtinOptions).update(fields)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(op)
        return outputs

    def start_subgraph(self):
        self.model.subgraphs.append(_subgraph())
        self.graph = self.model.subgraphs[-1]

    def finish(self, outputs):
        self.main.outputs = outputs if isinstance(outputs, list) else [outputs]
        return packed(self.model)

    def calls(self, count):
        """For each input. Some calls are quiet, so that not everything saturates."""
        inputs = []
        for x in self.main.inputs:
            loud = self.noise([count, *x.shape], x.dtype)
            quiet = x.zero_point + (loud.astype(float) - x.zero_point) / 8
            loud[1::2] = quiet[1::2]
            inputs.append(loud)
        return inputs


def compiled_from(data, folder, *given, **options):
    (folder / "model.tflite").write_bytes(data)
    return cortex_m.compile(folder / "model.tflite", *given, **options)


def assert_same(found, expected, message=""):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(np.asarray(ours), theirs, message, strict=True)


def as_tensors(inputs):
    return list(map(torch.from_numpy, inputs))
