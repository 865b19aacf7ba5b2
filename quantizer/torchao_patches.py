"""Every use of torchao's private parts. Check each one when torchao or torch is upgraded.

Users call `prepare_pt2e` and `convert_pt2e` themselves, so no `with` block of ours can surround
them. Instead a patch is in place while something holds a `Lease` on it, and even then acts only on
graphs that a CortexMQuantizer is given.
"""

import importlib
import inspect
import threading
import traceback
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
import torchao
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e import quantize_pt2e

from cortex_m.errors import CompileError
from cortex_m.ops import aten

_BATCH_NORMS = ("batch_norm", "_native_batch_norm_legit_no_training")
_LEASE = "cm_lease"
# Reentrant, because the garbage collector can end a lease at any moment.
_LOCK = threading.RLock()

Step = Callable[[GraphModule], Any]


def _gone(name: str) -> CompileError:
    return CompileError(
        f"cortex_m relies on {name}, which torchao {torchao.__version__} with torch "
        f"{torch.__version__} does not have or no longer uses; install the versions that cortex_m "
        "requires"
    )


class _Patch:
    """Wraps the function `name`, which torchao's `caller` calls, for as long as it is held."""

    def __init__(self, caller: str, name: str, wrap: Callable[[Step], Step]) -> None:
        self._caller = caller
        self._name = name
        self._wrap = wrap
        self._holders = 0
        self._wrapper: Any = None

    def hold(self) -> None:
        with _LOCK:
            current = getattr(quantize_pt2e, self._name, None)
            caller = inspect.unwrap(getattr(quantize_pt2e, self._caller))
            if current is None or self._name not in caller.__code__.co_names:
                raise _gone(f"{self._name} in {self._caller}")
            self._holders += 1
            if getattr(quantize_pt2e, self._name) is not self._wrapper:
                self._wrapper = self._wrap(getattr(quantize_pt2e, self._name))
                setattr(quantize_pt2e, self._name, self._wrapper)

    def release(self) -> None:
        with _LOCK:
            self._holders -= 1
            is_outermost = getattr(quantize_pt2e, self._name, None) is self._wrapper
            if is_outermost and not self._holders:
                setattr(quantize_pt2e, self._name, self._wrapper.__wrapped__)


class Lease:
    """Holds the patches of torchao's function `caller`, until its `end` or its collection."""

    def __init__(self, caller: str) -> None:
        self._caller = caller
        self._ends = []
        for patch in _PATCHES[caller]:
            patch.hold()
            self._ends.append(weakref.finalize(self, patch.release))

    def end(self) -> None:
        for end in self._ends:
            end()

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Lease, (self._caller,)


def _holds_lease(quantizer: Any) -> bool:
    """Or is composed of one that does."""
    holds = any(isinstance(value, Lease) for value in getattr(quantizer, "__dict__", {}).values())
    return holds or any(map(_holds_lease, getattr(quantizer, "quantizers", ())))


def _quantizer_being_served() -> Any:
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "prepare_pt2e" and frame.f_globals is vars(quantize_pt2e):
            if "quantizer" not in frame.f_locals:
                raise _gone("prepare_pt2e's argument `quantizer`")
            return frame.f_locals["quantizer"]
    return None


def _is_shared(layer: Node) -> bool:
    constants = layer.all_input_nodes[1:]
    return len(layer.users) > 1 or any(c.op != "get_attr" or len(c.users) > 1 for c in constants)


def _guarded(fuse: Step) -> Step:
    """Stops `prepare_pt2e` from folding a batch normalisation where that changes the model.

    torchao folds one into the layer before it even if that layer's output, or its weight, has
    another reader: `y + bn(y)` comes out as `2 * bn(y)`. It does so before any quantizer sees the
    graph, so only its own function can be changed. A clone between the two hides the pair from it.
    """

    @wraps(fuse)
    def fuse_where_safe(model: GraphModule) -> None:
        is_ours = _holds_lease(_quantizer_being_served())
        for node in list(model.graph.nodes) if is_ours else ():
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


def _only_after_training(fold: Step) -> Step:
    """`convert_pt2e` spends a minute tracing training's patterns if it sees any batch norm at all.

    They all divide by a square root, and its only other job is to drop a counter's `add_`.
    """

    @wraps(fold)
    def fold_if_trained(model: GraphModule) -> GraphModule:
        lease = model.graph.output_node().meta.pop(_LEASE, None)
        if lease is None:
            return fold(model)
        lease.end()
        names = set(map(aten.name_of, model.graph.nodes))
        return fold(model) if {"div", "sqrt"} <= names or "add_" in names else model

    return fold_if_trained


_PATCHES = {
    "prepare_pt2e": [
        _Patch("prepare_pt2e", name, _guarded) for name in ("_fuse_conv_bn_", "_fuse_linear_bn_")
    ],
    "convert_pt2e": [_Patch("convert_pt2e", "_fold_conv_bn_qat", _only_after_training)],
}


def lease_until_converted(model: GraphModule) -> None:
    """On a node, since PT2E moves those from one module to the next."""
    model.graph.output_node().meta[_LEASE] = Lease("convert_pt2e")


def forget_prepared_graphs() -> None:
    """PT2E caches each graph's device, and so would keep its weights and observers for ever."""
    for module, name in (
        ("torchao.utils", "_assert_and_get_unique_device"),
        ("torch.ao.quantization.fx.utils", "assert_and_get_unique_device"),
    ):
        function: Any = getattr(importlib.import_module(module), name, None)
        if not hasattr(function, "cache_clear"):
            raise _gone(f"the cache of {module}.{name}")
        function.cache_clear()
