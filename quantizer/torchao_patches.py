"""Every use of torchao's private parts. Check each one when torchao or torch is upgraded."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps

import torch
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e import quantize_pt2e

from cortex_m.ops import aten

_BATCH_NORMS = ("batch_norm", "_native_batch_norm_legit_no_training")


def _is_shared(layer: Node) -> bool:
    constants = layer.all_input_nodes[1:]
    return len(layer.users) > 1 or any(c.op != "get_attr" or len(c.users) > 1 for c in constants)


def _guarded(fuse: Callable[[GraphModule], None]) -> Callable[[GraphModule], None]:
    """Stops `prepare_pt2e` from folding a batch normalisation where that changes the model.

    torchao folds one into the layer before it even if that layer's output, or its weight, has
    another reader: `y + bn(y)` comes out as `2 * bn(y)`. It does so before any quantizer sees the
    graph, so only its own function can be changed. A clone between the two hides the pair from it.
    """

    @wraps(fuse)
    def fuse_where_safe(model: GraphModule) -> None:
        for node in list(model.graph.nodes):
            if aten.name_of(node) not in _BATCH_NORMS:
                continue
            layer = node.all_input_nodes[0]
            if aten.name_of(layer).startswith(("conv", "linear")) and _is_shared(layer):
                with model.graph.inserting_before(node):
                    clone = model.graph.call_function(torch.ops.aten.clone.default, (layer,))
                clone.meta = dict(layer.meta)
                node.update_arg(0, clone)
        fuse(model)

    return fuse_where_safe


def _only_after_training(
    fold: Callable[[GraphModule], GraphModule],
) -> Callable[[GraphModule], GraphModule]:
    """`convert_pt2e` spends a minute tracing training's patterns if it sees any batch norm at all.

    They all divide by a square root, and its only other job is to drop a counter's `add_`.
    """

    @wraps(fold)
    def fold_if_trained(model: GraphModule) -> GraphModule:
        names = set(map(aten.name_of, model.graph.nodes))
        return fold(model) if {"div", "sqrt"} <= names or "add_" in names else model

    return fold_if_trained


def patch_batch_norm_folding() -> None:
    for name, wrap in (
        ("_fuse_conv_bn_", _guarded),
        ("_fuse_linear_bn_", _guarded),
        ("_fold_conv_bn_qat", _only_after_training),
    ):
        if hasattr(quantize_pt2e, name):
            setattr(quantize_pt2e, name, wrap(getattr(quantize_pt2e, name)))


def forget_prepared_graphs() -> None:
    """PT2E caches each graph's device, and so would keep its weights and observers for ever."""
    for module, function in (
        ("torchao.utils", "_assert_and_get_unique_device"),
        ("torch.ao.quantization.fx.utils", "assert_and_get_unique_device"),
    ):
        with suppress(KeyError, AttributeError):
            getattr(sys.modules[module], function).cache_clear()
