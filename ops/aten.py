"""Facts about ATen nodes that the quantizer and the passes share."""

import operator
import re
from typing import Any

import torch
from torch.fx import Node

from cortex_m.errors import CompileError

# The key in `node.meta["custom"]`, which survives export and `to_edge`, of a node's Origin fields.
ORIGIN = "cortex_m"

MOST_ELEMENTS = 1 << 26  # of any one tensor

# One-argument functions that ATen does not tag as pointwise.
_UNTAGGED_POINTWISE = frozenset(
    "hardswish hardsigmoid hardtanh hardshrink softshrink leaky_relu elu selu celu gelu mish "
    "softplus threshold log_sigmoid relu6 silu _to_copy _to_dim_order_copy where "
    "masked_fill".split()
)

# Operators that pick and reorder their first argument's elements, with or without `_copy`.
MOVEMENT = frozenset(
    "view reshape _unsafe_view flatten unflatten squeeze unsqueeze permute transpose t slice "
    "select narrow split split_with_sizes chunk unbind expand repeat flip roll index_select index "
    "pixel_shuffle pixel_unshuffle channel_shuffle unfold diagonal clone contiguous alias detach "
    "_clone_dim_order".split()
)


def aten_operator(node: Node) -> torch._ops.OpOverload | None:
    """The operator that a node calls, whether in the ATen dialect or the edge one."""
    target = node.target
    if node.op != "call_function":
        return None
    if not isinstance(target, torch._ops.OpOverload):
        target = getattr(target, "_op", None)
    return target if isinstance(target, torch._ops.OpOverload) else None


def name_of(node: Node) -> str:
    """An operator's name, without namespace, overload, or the `_copy` of a functional view."""
    if node.target is operator.getitem:
        return "getitem"
    op = aten_operator(node)
    if op is None:
        return getattr(node.target, "__name__", "") if node.op == "call_function" else ""
    name = op._schema.name.partition("::")[2]
    is_view = name.removesuffix("_copy") in MOVEMENT and name != "index_copy"  # an assignment
    return name.removesuffix("_copy") if is_view else name


def arguments_of(node: Node) -> dict[str, Any]:
    """A node's arguments by the names in its schema, with defaults filled in."""
    op = aten_operator(node)
    assert op is not None
    schema = op._schema.arguments
    given = {**dict(zip((a.name for a in schema), node.args, strict=False)), **node.kwargs}
    return {a.name: given.get(a.name, a.default_value) for a in schema}


def is_pointwise(node: Node) -> bool:
    op = aten_operator(node)
    if op is None or name_of(node) in MOVEMENT:
        return False
    if op._schema.is_mutable or len(op._schema.returns) > 1:
        return False
    return torch.Tag.pointwise in op.tags or name_of(node) in _UNTAGGED_POINTWISE


def shape_of(node: Node) -> tuple[int, ...]:
    return tuple(node.meta["val"].shape)


def origin_of(node: Node) -> dict[str, str]:
    """Where the user wrote a node: its `operator`, `module` path and `source` line."""
    if recorded := node.meta.get("custom", {}).get(ORIGIN):
        return recorded
    modules = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    frames = re.findall(
        r'File "(.*)", line (\d+), in .*\n\s*(.*)', node.meta.get("stack_trace") or ""
    )
    own = [frame for frame in frames if not re.search(r"[/\\]torch[/\\]", frame[0])]
    return {
        "operator": name_of(node) or node.name,
        "module": modules[-1] if modules else "",
        "source": "{}:{}: {}".format(*own[-1]) if own else "",
    }


class Unsupported(CompileError):
    """`problems` has each node that cannot run in integers, with its advice."""

    problems: list[tuple[Node, str]]

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return CompileError, self.args  # nodes cannot be pickled


def unsupported(problems: list[tuple[Node, str]]) -> Unsupported:
    """One error for all the nodes that cannot run in integers, each given with its advice."""
    entries: dict[tuple[str, ...], str] = {}
    for node, advice in problems:
        origin = origin_of(node)
        part = origin.get("part", "module")  # an imported file has nodes
        where = f"{part} {origin['module']!r}" if origin["module"] else "the model's forward"
        lines = [f"  {origin['operator']} in {where}", origin["source"]]
        lines.append(origin.get("advice") or advice)
        key = (origin["operator"], origin["module"], origin["source"])
        entries.setdefault(key, "\n      ".join(filter(None, lines)))
    count = "1 operator" if len(entries) == 1 else f"{len(entries)} operators"
    error = Unsupported("\n".join([f"{count} cannot run in integers:", *entries.values()]))
    error.problems = problems
    return error
