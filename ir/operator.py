"""What an operator's description holds. The descriptions themselves are in ops/."""

from enum import Enum, auto
from typing import Any, ClassVar

from torch import Tensor

from cortex_m.ir.values import TensorType

OPERATORS: dict[str, type["Operator"]] = {}


class InvalidGraph(ValueError):
    """A graph that breaks a rule: a fault in whatever made it, or a damaged file."""


def require(holds: Any, rule: str) -> None:
    if not holds:
        raise InvalidGraph(rule)


class ScaleRule(Enum):
    """How a result's quantisation relates to the operands'."""

    OWN = auto()  # the operator rescales to any
    SHARED = auto()  # operands and result have the same
    MOVED = auto()  # likewise, and it only picks elements
    RELABELLED = auto()  # the same integers may be given another meaning
    FIXED = auto()  # the operator dictates it
    INDEX = auto()  # the result holds positions


class Axes(Enum):
    """How an operator reads its first operand's axes. The value is their number, if that is set."""

    ANY = None
    MATRIX = 2
    THREE = 3
    NHWC = 4


class Independent(Enum):
    """The parts of a result that follow from the same parts of the operands, and from no others."""

    NOTHING = auto()
    ENTRIES = auto()  # along the first axis
    VECTORS = auto()  # along the last axis, the result having its first operand's shape
    ELEMENTS = auto()  # likewise


class Operator:
    """An operator with its attributes: each subclass is a frozen dataclass of them.

    A subclass that has a `name` is registered by it. Saved graphs hold that name and the fields'
    names, so those never change, and a new field needs a default.
    """

    name: ClassVar[str]
    operands: ClassVar[tuple[str, ...]] = ("input",)
    axes: ClassVar[Axes] = Axes.ANY
    scale_rule: ClassVar[ScaleRule] = ScaleRule.OWN
    independent: ClassVar[Independent] = Independent.NOTHING
    # Its row in docs/operators.md: how users write it, and what they should know.
    written_as: ClassVar[str] = ""
    notes: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            OPERATORS[cls.name] = cls

    @property
    def title(self) -> str:
        """Its name, with that of anything fused into it."""
        return self.name

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        """Those that it assumes, for each operand and then for the result. None is for any."""
        return ()

    # Subclasses name their operands in these three. One that is left out is None.

    def macs(self, *operands: Any, **_: Any) -> int:
        return 0

    def result_types(self, *operands: Any, **_: Any) -> list[TensorType]:
        """From the operands' Values. It `require`s whatever it assumes of them."""
        raise NotImplementedError

    def reference(self, *operands: Any, **_: Any) -> Tensor | tuple[Tensor, ...]:
        """The exact results. Tensors have one more axis in front: the samples."""
        raise NotImplementedError

    @classmethod
    def example(cls, draw: Any) -> Any:
        """A random Layer, with geometry and scales up to their extremes, from an `ops.Draw`."""
        raise NotImplementedError
