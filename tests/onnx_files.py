"""Builds small ONNX files, and runs them in onnxruntime."""

import itertools

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper

from cortex_m.frontends.imported import ModelFile
from cortex_m.frontends.onnx import import_model


def value(name, shape=None, dtype=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


class Net:
    """`net.Conv(x, net.weights(...), pads=...)` adds a node, and returns its output's name.

    An argument that is not a name becomes an initializer.
    """

    def __init__(self, opset=17, names=None):
        self.opset, self.nodes, self.inputs, self.initializers = opset, [], [], []
        self._names = names or itertools.count()
        self._random = np.random.default_rng(0)

    def inner(self):
        """For the body of an If or a loop."""
        return Net(self.opset, self._names)

    def input(self, *shape, name=None, dtype=TensorProto.FLOAT):
        self.inputs.append(value(name or f"in:{next(self._names)}", shape, dtype))
        return self.inputs[-1].name

    def weights(self, *shape, spread=0.3, mean=0.0):
        return self._random.normal(mean, spread, shape).astype(np.float32)

    def constant(self, given):
        if given is None or isinstance(given, str):
            return given or ""
        array = np.asarray(given)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.initializers.append(numpy_helper.from_array(array, f"w:{next(self._names)}"))
        return self.initializers[-1].name

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, name=None, **attributes):
            name = name or f"/net/{operator}_{next(self._names)}"
            results = [f"{name}:{i}" for i in range(outputs)]
            given = list(map(self.constant, inputs))
            self.nodes.append(helper.make_node(operator, given, results, name, **attributes))
            return results if outputs > 1 else results[0]

        return add

    def graph(self, *outputs):
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        return helper.make_graph(self.nodes, "net", self.inputs, results, self.initializers)

    def model(self, *outputs):
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(self.graph(*outputs), opset_imports=opsets, ir_version=10)

    def save(self, folder, *outputs, **options):
        onnx.save(self.model(*outputs), folder / "net.onnx", **options)
        return folder / "net.onnx"

    @property
    def shapes(self):
        return [[size.dim_value for size in x.type.tensor_type.shape.dim] for x in self.inputs]


def oracle(path, calls, **constants):
    """onnxruntime's outputs, as [calls, *shape]. It runs each node as the file has it."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    names = [x.name for x in session.get_inputs() if x.name not in constants]
    feeds = [{n: x.numpy() for n, x in zip(names, call, strict=True)} for call in calls]
    results = [session.run(None, feed | constants) for feed in feeds]
    return [torch.from_numpy(np.stack(parts)) for parts in zip(*results, strict=True)]


def imported(path, **options):
    return import_model(ModelFile(path, **options)).module
