"""Functions that are finite for only some arguments, which a small error may step outside."""

from collections.abc import Callable, Iterable

from torch.fx import GraphModule, Node

from cortex_m.ops import aten
from cortex_m.ops.levels import Curve
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import activations_of, is_constant
from cortex_m.quantizer.roles import Role

_PARTIAL = frozenset(
    "log log2 log10 log1p sqrt rsqrt reciprocal asin acos acosh atanh arcsin arccos arccosh "
    "arctanh logit erfinv special_logit special_erfinv special_log1p xlogy lgamma digamma".split()
)
# Pointwise operators through which an error near zero passes as it is.
_KEEP_ERRORS = frozenset("add sub mul div neg relu abs".split())


def is_partial(node: Node) -> bool:
    name = aten.name_of(node)
    if name in ("pow", "float_power"):
        return not (isinstance(power := node.args[1], int | float) and power >= 0 == power % 1)
    return name in _PARTIAL or (name == "div" and not is_constant(node.args[1]))


def is_reciprocal(node: Node) -> bool:
    """Whether it grows without bound as its argument nears zero."""
    name = aten.name_of(node)
    if name == "float_sum_of_squares":
        return Curve(*aten.arguments_of(node)["curve"]).power < 0
    is_negative_power = name == "pow" and isinstance(node.args[1], int | float) and node.args[1] < 0
    return is_negative_power or name in ("reciprocal", "rsqrt")


def is_factor(node: Node) -> bool:
    """Whether it is only multiplied by."""
    return all(
        is_factor(user) if roles.role_of(user) is Role.MOVEMENT else aten.name_of(user) == "mul"
        for user in node.users
    )


def partial_functions(model: GraphModule) -> list[Node]:
    return list(filter(is_partial, roles.computed_nodes(model.graph)))


def upstream(nodes: Iterable[Node], through: Callable[[Node], bool] = lambda _: True) -> set[Node]:
    """What `nodes` read, directly or by way of the nodes that it may go `through`."""
    found: set[Node] = set()
    waiting = list(nodes)
    while waiting:
        new = set(activations_of(waiting.pop())) - found
        found |= new
        waiting += filter(through, new)
    return found


def keeps_errors(node: Node) -> bool:
    name = aten.name_of(node)
    moves = roles.role_of(node) in (Role.MOVEMENT, Role.SAME_SCALE)
    return moves or name in _KEEP_ERRORS or name in ("sum", "mean") or roles.is_clamp(node)
