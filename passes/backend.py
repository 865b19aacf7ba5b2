"""Compiles one partition for the delegate."""

import json
from dataclasses import asdict, dataclass

from executorch.exir import ExportedProgram
from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.dialects._ops import ops as dialects
from torch.fx import Graph

from cortex_m.codegen.blob import write_blob
from cortex_m.errors import faults_as_refusals
from cortex_m.frontends.pytorch import convert
from cortex_m.passes.optimizing import optimize
from cortex_m.schedule import schedule_graph
from cortex_m.targets import find_target

# In a node's meta: for each input, by its place among the node's, that another partition has
# dequantised, the rest of that dequantize's arguments.
DEQUANTIZED_ELSEWHERE = "cortex_m_dequantized_elsewhere"


@dataclass(frozen=True)
class Options:
    target: str
    kernels: str
    ram_budget: int | None

    def as_specs(self) -> list[CompileSpec]:
        return [CompileSpec(key, json.dumps(value).encode()) for key, value in asdict(self).items()]

    @classmethod
    def from_specs(cls, specs: list[CompileSpec]) -> "Options":
        return cls(**{spec.key: json.loads(spec.value) for spec in specs})


def _quantize_again(graph: Graph) -> None:
    """Gives such inputs the quantize that a partition starts with. It loses nothing."""
    operators = dialects.edge.quantized_decomposed
    scales = {
        (node, node.all_input_nodes[place]): arguments
        for node in graph.nodes
        for place, arguments in node.meta.get(DEQUANTIZED_ELSEWHERE, {}).items()
    }
    for (node, source), arguments in scales.items():
        with graph.inserting_before(node):
            value = source
            for operator in (operators.quantize_per_tensor, operators.dequantize_per_tensor):
                value = graph.call_function(operator.default, (value, *arguments))
                value.meta["val"] = source.meta["val"]
        node.replace_input_with(source, value)


class CortexMBackend(BackendDetails):
    """ExecuTorch finds this by its name, which is also the delegate's in the runtime."""

    @staticmethod
    def preprocess(
        edge_program: ExportedProgram, compile_specs: list[CompileSpec]
    ) -> PreprocessResult:
        options = Options.from_specs(compile_specs)
        with faults_as_refusals():
            _quantize_again(edge_program.graph)
            graph = convert(edge_program, edge_program.graph_module, integer_io=True)
            optimize(graph, options.kernels)
            target = find_target(options.target)
            schedule = schedule_graph(graph, target, options.kernels, options.ram_budget)
            return PreprocessResult(processed_bytes=write_blob(schedule))
