"""For `to_edge_transform_and_lower`."""

import warnings
from collections.abc import Mapping
from typing import NamedTuple

import torch
from executorch.exir import ExportedProgram
from executorch.exir.backend.partitioner import DelegationSpec, Partitioner, PartitionResult
from executorch.exir.backend.utils import tag_constant_data
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import has_free_symbols

from cortex_m.errors import CompileError, UnsupportedWarning, faults_as_refusals
from cortex_m.kernels.registry import NATIVE
from cortex_m.ops import aten
from cortex_m.passes.backend import DEQUANTIZED_ELSEWHERE, CortexMBackend, Options
from cortex_m.passes.partitions import dequantize_behind, find_partitions
from cortex_m.schedule.options import check_library, checked_budget
from cortex_m.targets import DEFAULT_TARGET, find_target


class LeftOut(NamedTuple):
    """An operator that stays with ExecuTorch's other kernels, as the user wrote it."""

    operator: str
    module: str
    reason: str


def _tensors(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if torch.is_tensor(node.meta.get("val"))]


class CortexMPartitioner(Partitioner):
    """Gives the delegate all of a quantised program that runs in integers.

    Each partition takes and returns floats. `kernels` and `ram_budget` are as for `compile`, and
    the budget is each partition's. After use, `left_out` lists the rest, which is also warned of.
    """

    def __init__(
        self, target: str = DEFAULT_TARGET, *, kernels: str = NATIVE, ram_budget: int | None = None
    ) -> None:
        super().__init__()
        check_library(kernels)
        budget = checked_budget(ram_budget)
        if isinstance(budget, Mapping):
            raise CompileError(
                "a partition's arena is one block of ExecuTorch's temporary memory, so ram_budget "
                "must be a number here; `compile` takes regions"
            )
        options = Options(find_target(target).name, kernels, budget)
        self.delegation_spec = DelegationSpec(CortexMBackend.__name__, options.as_specs())
        self.left_out: list[LeftOut] = []
        self._weights: dict[str, Tensor] = {}

    def ops_to_not_decompose(self, ep: ExportedProgram) -> tuple[list, None]:
        """None. But only here does a partitioner see the weights: `partition` gets fake ones."""
        self._weights.update(ep.state_dict)
        return [], None

    def _value(self, name: str, given: Tensor) -> Tensor:
        """Where its weights were never shown, a layer is judged on stand-ins for them."""
        if not isinstance(given, FakeTensor):
            return given.detach()
        seen = self._weights.get(name)
        if seen is not None and (seen.shape, seen.dtype) == (given.shape, given.dtype):
            return seen.detach()
        could_be_index = given.dtype in (torch.int32, torch.int64, torch.bool)
        return torch.full(given.shape, int(not could_be_index), dtype=given.dtype)

    def _constants(self, program: ExportedProgram) -> dict[Node, Tensor]:
        signature, stored = program.graph_signature, {**program.state_dict, **program.constants}
        targets = {spec.arg.name: spec.target for spec in signature.input_specs}
        return {
            node: self._value(target, stored[target])
            for node in program.graph.find_nodes(op="placeholder")
            if torch.is_tensor(stored.get(target := targets[node.name]))
            and target not in signature.buffers_to_mutate.values()
        }

    def partition(self, exported_program: ExportedProgram) -> PartitionResult:
        if has_free_symbols([node.meta["val"] for node in _tensors(exported_program.graph)]):
            raise CompileError("the delegate needs fixed shapes; export without dynamic_shapes")
        with faults_as_refusals():
            found = find_partitions(exported_program.graph, self._constants(exported_program))
        for node, number in found.numbers.items():
            node.meta["delegation_tag"] = f"cortex_m_{number}"
            node.meta[DEQUANTIZED_ELSEWHERE] = {
                place: dequantize_behind(source).args[1:]
                for place, source in enumerate(node.all_input_nodes)
                if found.numbers.get(source, number) != number
            }
        tag_constant_data(exported_program)
        self._report(found.reasons)
        tags = [f"cortex_m_{number}" for number in sorted(set(found.numbers.values()))]
        return PartitionResult(exported_program, dict.fromkeys(tags, self.delegation_spec))

    def _report(self, reasons: dict[Node, str]) -> None:
        first: dict[tuple[str, str], LeftOut] = {}
        for node, reason in reasons.items():
            origin = aten.origin_of(node)
            where = origin["operator"], origin["module"]
            first.setdefault(where, LeftOut(*where, reason))
        self.left_out = list(first.values())
        if reasons:
            listed = aten.unsupported(list(reasons.items()))
            message = f"{listed}\nThis stays with ExecuTorch's other kernels, in float."
            warnings.warn(message, UnsupportedWarning, stacklevel=2)
