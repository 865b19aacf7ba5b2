"""What each float operator is to the quantizer, and why the others cannot run in integers."""

from enum import Enum, auto

import torch
from torch.fx import Node

from cortex_m.frontends.pytorch import EXPORTED_AS
from cortex_m.ir import ScaleRule
from cortex_m.ops import aten
from cortex_m.ops.elementwise import Binary
from cortex_m.quantizer.editing import activations_of, is_constant


class Role(Enum):
    WEIGHTED = auto()  # has weights, and an output scale of its own
    RESCALING = auto()  # has an output scale of its own
    SAME_SCALE = auto()  # its inputs and output share a scale
    MOVEMENT = auto()  # only picks elements
    POINTWISE = auto()  # a table, if it reads one tensor
    SOFTMAX = auto()
    RECURRENT = auto()
    INDEX = auto()
    TAKE = auto()  # picks or replaces elements, where its second argument says


CONVOLUTIONS = ("conv1d", "conv2d")
TRANSPOSED_CONVOLUTIONS = ("conv_transpose1d", "conv_transpose2d")

_BY_SCALE_RULE = {
    ScaleRule.OWN: Role.RESCALING,
    ScaleRule.SHARED: Role.SAME_SCALE,
    ScaleRule.INDEX: Role.INDEX,
}
_CONVERTED = {name: _BY_SCALE_RULE[kind.scale_rule] for name, kind in EXPORTED_AS.items()}

# Pointwise operators that also run on two different tensors.
BINARY_ROLES = {
    name: _CONVERTED[name] for name, kind in EXPORTED_AS.items() if issubclass(kind, Binary)
}

# Those that need more than their operator's scale rule says.
_SPECIAL = {
    Role.WEIGHTED: (*CONVOLUTIONS, *TRANSPOSED_CONVOLUTIONS, "linear"),
    Role.SAME_SCALE: ("constant_pad_nd",),
    Role.MOVEMENT: (*aten.MOVEMENT, "getitem", "dropout", "feature_dropout"),
    Role.SOFTMAX: ("softmax", "float_masked_softmax"),
    Role.RECURRENT: ("float_lstm", "float_gru"),
    Role.TAKE: ("float_take", "float_put", "float_lowered"),
}
_ROLE_OF = {name: role for name, role in _CONVERTED.items() if name not in BINARY_ROLES}
_ROLE_OF |= {name: role for role, names in _SPECIAL.items() for name in names}

_REPEATS = "its positions may repeat; multiply by their one_hot instead"
ADVICE = {
    "conv3d": "fold the depth into the channels and use Conv2d",
    "embedding": "only cortex_m.compile takes integer inputs",
    "embedding_renorm": "max_norm changes a table that something else reads; leave it out",
    **dict.fromkeys(
        ("max_pool2d_with_indices", "adaptive_max_pool2d"), "pooling cannot return indices"
    ),
    "cummax": "use its values, and not their indices",
    "cummin": "use its values, and not their indices",
    "index_add": _REPEATS,
    "scatter_add": _REPEATS,
    "max_unpool2d": "pooling cannot return indices; use Upsample or ConvTranspose2d",
    "upsample_bicubic2d": "use mode='bilinear'",
    "lstm": "leave out proj_size, and put a Linear after it",
    "complex": "a complex tensor can only be moved, added, multiplied, given to irfft or istft, "
    "or made real; to keep its phases, multiply it by a mask",
    "prod": "sum logarithms instead, as x.log().sum(dim).exp()",
    "nonzero": "return its input from the model, and finish this step in your own code",
    "cond": "control flow must not depend on the data; compile each branch as its own model",
    "while_loop": "control flow must not depend on the data",
}


def first_result_only(node: Node) -> bool:
    return all(user.args[1] == 0 or not user.users for user in node.users)


def _returns_indices(node: Node) -> bool:
    return aten.name_of(node) == "adaptive_max_pool2d" and not first_result_only(node)


def role_of(node: Node) -> Role | None:
    """None for an operator that is not supported in this form."""
    if _returns_indices(node):
        return None
    role = _ROLE_OF.get(aten.name_of(node), Role.POINTWISE if aten.is_pointwise(node) else None)
    data = {Role.RECURRENT: 3, Role.MOVEMENT: 1, Role.WEIGHTED: 1}.get(role)  # type: ignore[arg-type]
    if aten.name_of(node) in ("layer_norm", "batch_norm", "float_prelu"):
        data = 1
    if data is not None and not set(activations_of(node)) <= {
        arg for arg in node.args[:data] if isinstance(arg, Node)
    }:
        return None
    return role


def advice_for(node: Node) -> str:
    written = aten.origin_of(node)["operator"]
    if aten.name_of(node) in _ROLE_OF and role_of(node) is None and not _returns_indices(node):
        return "its weights and indices must be constant"
    return ADVICE.get(written) or ADVICE.get(aten.name_of(node), "")


def is_float(node: Node) -> bool:
    value = node.meta.get("val")
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def is_clamp(node: Node) -> bool:
    """Whether a node only limits its input to fixed bounds."""
    names = ("relu", "relu6", "hardtanh", "clamp", "clamp_min", "clamp_max")
    return aten.name_of(node) in names and len(node.all_input_nodes) == 1


def only_user(node: Node) -> Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def computed_nodes(graph: torch.fx.Graph) -> list[Node]:
    """The operators that depend on the model's input."""
    return [node for node in graph.nodes if node.op == "call_function" and not is_constant(node)]
