"""Records the torch calls that converters make, as a graph for `torch.export`.

Converters compute on real tensors, with any values for the model's inputs. A call that reads only
constants is just made, which folds constants and shape arithmetic. Any other becomes a node.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import Graph, GraphModule, Node
from torch.overrides import TorchFunctionMode, is_tensor_method_or_property
from torch.utils._pytree import tree_leaves, tree_map_only

from cortex_m.frontends.values import NotConvertible
from cortex_m.ops import aten

# Attributes that tensors are given. A quantised constant has the step of each of its elements.
_NODE, _STEPS = "cm_node", "cm_steps"
_READS_VALUES = ("tolist", "item", "numpy", "__bool__", "__int__", "__float__", "__index__")
_QUANTIZED = torch.ops.quantized_decomposed


def is_constant(x: Any) -> bool:
    return not hasattr(x, _NODE)


def on_grid(integers: Tensor, steps: Tensor) -> Tensor:
    """A constant that keeps its scales, for as long as it is only moved."""
    value = integers * steps
    setattr(value, _STEPS, steps.expand(value.shape).contiguous())
    return value


def _tensors_in(items: Any) -> list[Tensor]:
    return [x for x in tree_leaves(items) if isinstance(x, Tensor)]


def _check_size(function: Callable[..., Any], arguments: Any) -> None:
    """Before any memory is taken: a few bytes of a file can ask for terabytes."""
    results = None
    args, kwargs = tree_map_only(Tensor, lambda x: x.to("meta"), arguments)
    with suppress(Exception), torch.device("meta"):  # the real call says better what is wrong
        results = function(*args, **kwargs)
    for result in _tensors_in(results):
        if result.numel() > aten.MOST_ELEMENTS:
            raise ValueError(f"a tensor of shape {list(result.shape)} is too large")


class Recorder(TorchFunctionMode):
    """New nodes get `origin`, which says where in the file they come from."""

    def __init__(self) -> None:
        super().__init__()
        self.origin: dict[str, str] = {}
        self._graph, self._root = Graph(), nn.Module()
        self._constants: dict[Tensor, Node] = {}

    def input(
        self, name: str, shape: tuple[int, ...], dtype: torch.dtype = torch.float32
    ) -> Tensor:
        example = torch.ones(shape, dtype=dtype)  # an integer may be a divisor
        setattr(example, _NODE, self._graph.placeholder(name))
        return example

    def stand_in(self, shape: list[int], dtype: torch.dtype) -> Tensor:
        """For the result of a node that was refused, so that those after it can be tried."""
        example = torch.zeros(shape, dtype=dtype)
        setattr(example, _NODE, self._graph.call_function(torch.zeros, (shape,)))
        return example

    def _buffer(self, value: Tensor) -> Node:
        name = f"constant_{len(self._graph.nodes)}"
        self._root.register_buffer(name, value.clone(memory_format=torch.contiguous_format))
        return self._graph.create_node("get_attr", name)

    def _dequantized(self, value: Tensor, steps: Tensor) -> Node:
        integers = (value / steps).round()
        dtype = torch.int8 if -128 <= integers.min() <= integers.max() <= 127 else torch.int16
        limits = torch.iinfo(dtype).min, torch.iinfo(dtype).max, dtype
        varying = [axis for axis in range(steps.dim()) if steps.diff(dim=axis).any()]
        if len(varying) > 1 or not torch.equal(integers.to(dtype).float(), integers):
            return self._buffer(value)
        if not varying:
            arguments = self._buffer(integers.to(dtype)), float(steps.max()), 0, *limits
            return self._graph.call_function(_QUANTIZED.dequantize_per_tensor.default, arguments)
        scales = steps.movedim(varying[0], 0).reshape(steps.shape[varying[0]], -1)[:, 0]
        parts = map(self._buffer, (integers.to(dtype), scales, torch.zeros_like(scales).long()))
        return self._graph.call_function(
            _QUANTIZED.dequantize_per_channel.default, (*parts, varying[0], *limits)
        )

    def _node_of(self, x: Tensor) -> Node:
        if not is_constant(x):
            return getattr(x, _NODE)
        if x not in self._constants:
            steps = getattr(x, _STEPS, None)
            self._constants[x] = self._buffer(x) if steps is None else self._dequantized(x, steps)
        return self._constants[x]

    def _record(self, function: Any, arguments: Any, result: Any) -> None:
        args, kwargs = tree_map_only(Tensor, self._node_of, arguments)
        if is_tensor_method_or_property(function):
            node = self._graph.call_method(function.__name__, args, kwargs)
        else:
            node = self._graph.call_function(function, args, kwargs)
        node.meta["custom"] = {aten.ORIGIN: self.origin}
        if isinstance(result, Tensor):
            setattr(result, _NODE, node)
            return
        for position, part in enumerate(result):
            item = self._graph.call_function(operator.getitem, (node, position))
            item.meta["custom"] = {aten.ORIGIN: self.origin}
            setattr(part, _NODE, item)

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, function.__name__
        if name in ("__get__", "dim", "numel", "__len__", "is_floating_point"):
            return function(*args, **kwargs)
        tensors = _tensors_in((args, kwargs))
        is_folded = all(map(is_constant, tensors))
        if name in _READS_VALUES and not is_folded:
            raise NotConvertible("its shapes, axes, indices and conditions must be constant")
        _check_size(function, (args, kwargs))
        result = function(*args, **kwargs)
        if any(result is x for x in tensors) or not _tensors_in(result):
            return result
        if not is_folded:
            self._record(function, (args, kwargs), result)
        elif name in aten.MOVEMENT and isinstance(result, Tensor) and hasattr(args[0], _STEPS):
            setattr(result, _STEPS, function(getattr(args[0], _STEPS), *args[1:], **kwargs))
        return result

    def finish(self, outputs: list[Tensor]) -> GraphModule:
        self._graph.output(tuple(map(self._node_of, outputs)))
        self._graph.eliminate_dead_code(lambda node: node.op in ("placeholder", "output"))
        return GraphModule(self._root, self._graph).eval()
