"""What an importer of another framework's files is given, and the two things it may return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from cortex_m.errors import CompileError
from cortex_m.ir import Graph


@dataclass(frozen=True)
class ModelFile:
    """A file, and the options that say how to read it. Both are by the name of an input."""

    path: Path
    input_shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)

    def check_names(self, inputs: Sequence[str]) -> None:
        """Refuses an option for an input that is not among the file's."""
        for option, given in (("input_shapes", self.input_shapes), ("constants", self.constants)):
            for name in given:
                if name not in inputs:
                    raise CompileError(
                        f"{option} names {name!r}, but the inputs of {self.path.name} are "
                        f"{', '.join(map(repr, inputs))}"
                    )


@dataclass(frozen=True)
class ImportedModule:
    """A float model, for our quantiser. `module(*example)` gives a tensor for each output name.

    One that holds PT2E's quantise and dequantise operators keeps those scales. The ports of one
    that `is_row_major` lie in memory in the order of their axes, whatever would be fastest.
    """

    module: nn.Module
    example: tuple[Tensor, ...]
    input_names: list[str]
    output_names: list[str]
    is_row_major: bool = False


@dataclass(frozen=True)
class ImportedGraph:
    """An integer model, whose bits are kept. `source` names its format, as ".tflite"."""

    graph: Graph
    input_names: list[str]
    output_names: list[str]
    source: str


Imported = ImportedModule | ImportedGraph
