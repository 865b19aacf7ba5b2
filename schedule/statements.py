"""A schedule: everything that a run does, as data. The C, the `.pte` and the checker read this."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cortex_m.ir import Graph, Value
from cortex_m.kernels.calls import Call, Fields, Tiling
from cortex_m.schedule.expressions import Expression, Variable
from cortex_m.targets import Target

ARENA, STATE = "arena", "state"


@dataclass(frozen=True)
class Address:
    """`offset` bytes into a region of RAM."""

    region: str
    offset: Expression


@dataclass(frozen=True)
class InConstant:
    """`offset` bytes into the data of a constant operand."""

    value: Value
    offset: Expression


@dataclass(frozen=True)
class Gaps:
    """A value that is not dense lies in runs of `run` bytes, which start `stride` apart."""

    run: int
    stride: int


@dataclass(frozen=True, eq=False)
class Task:
    """A call with all that the planner chose for it, and so with its structure filled in.

    `layer` is its position in the graph.
    """

    call: Call
    layer: int
    structure: Fields
    tiling: Tiling
    gaps: Mapping[Value, Gaps]


@dataclass(frozen=True)
class Rows:
    first: Expression
    count: Expression


@dataclass(frozen=True)
class Invoke:
    """`function(&structure, *arguments)`, with an argument for each of the call's. None is NULL.

    `rows` are those of the output that this is meant to compute, if the kernel works by rows.
    """

    task: Task
    arguments: tuple[Address | InConstant | Expression | None, ...]
    rows: Rows | None


@dataclass(frozen=True)
class Slide:
    """Drops a line buffer's first rows, by moving the `kept` rows after them to its start."""

    buffer: Address
    row_bytes: int
    dropped: Expression
    kept: Expression


@dataclass(frozen=True)
class Move:
    """Copies `size` bytes. The two sides may overlap, if `target` is the lower.

    It counts as the work of the layer at position `layer`, if it is part of a call.
    """

    target: Address
    source: Address | InConstant
    size: Expression
    layer: int | None = None


@dataclass(frozen=True)
class Assign:
    variable: Variable
    value: Expression


@dataclass(frozen=True)
class IfPositive:
    value: Expression
    body: tuple["Statement", ...]


@dataclass(frozen=True)
class Loop:
    variable: Variable
    values: range
    body: tuple["Statement", ...]


Statement = Invoke | Slide | Move | Assign | IfPositive | Loop


def walk(statements: tuple[Statement, ...]) -> Iterator[Statement]:
    """Every statement once, outer ones first."""
    for statement in statements:
        yield statement
        if isinstance(statement, IfPositive | Loop):
            yield from walk(statement.body)


@dataclass(frozen=True)
class Step:
    """One layer, or several that take turns. `note` explains a step that is not a plain call."""

    statements: tuple[Statement, ...]
    note: str = ""

    @property
    def tasks(self) -> list[Task]:
        return [item.task for item in walk(self.statements) if isinstance(item, Invoke)]


@dataclass(frozen=True)
class Occupant:
    """What lies at an address from one step to another, for the report."""

    kind: str  # input, output, activation or scratch
    layer: int | None
    address: Address
    size: int
    first_step: int
    last_step: int


@dataclass(frozen=True)
class Schedule:
    """`regions` has each region's bytes. A run leaves nothing in the arena but its outputs.

    `states` has the addresses of the graph's, and `reset` gives those their initial values.
    """

    graph: Graph
    target: Target
    regions: Mapping[str, int]
    inputs: list[Address]
    outputs: list[Address]
    states: list[Address]
    reset: tuple[Statement, ...]
    steps: list[Step]
    occupants: list[Occupant]
    estimated_cycles: float

    @property
    def arenas(self) -> dict[str, int]:
        """The regions that hold nothing between calls."""
        return {name: size for name, size in self.regions.items() if name != STATE}

    @property
    def arena_bytes(self) -> int:
        return sum(self.arenas.values())

    @property
    def state_bytes(self) -> int:
        return self.regions.get(STATE, 0)

    @property
    def statements(self) -> list[Statement]:
        """Every one, at any depth."""
        return list(walk((*self.reset, *(x for step in self.steps for x in step.statements))))

    @property
    def tasks(self) -> list[Task]:
        return [task for step in self.steps for task in step.tasks]
