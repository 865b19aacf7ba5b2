"""Replaces a quantised graph's ATen operators with `cm::` ones."""

from executorch.exir import ExportedProgram
from torch.fx import GraphModule
from torch.fx.passes.infra.pass_base import PassResult

from cortex_m.frontends.pytorch import convert
from cortex_m.ops.aten import aten_operator
from cortex_m.passes.graphs import write_dialect
from cortex_m.passes.program_pass import CortexMPass
from cortex_m.targets import DEFAULT_TARGET, find_target


class ConvertToCortexMPass(CortexMPass):
    """Converts the whole graph, with weights packed for `target`, or raises a CompileError.

    Layout is settled on the way: see `frontends/values.py`. With `nudge_scales`, an add's output
    scale may grow by up to 0.003%, where that lets it take the fast kernel.
    """

    def __init__(
        self,
        exported_program: ExportedProgram,
        target: str = DEFAULT_TARGET,
        integer_io: bool = False,
        *,
        nudge_scales: bool = False,
    ) -> None:
        super().__init__(exported_program)
        self.target = find_target(target)
        self.integer_io = integer_io
        self.nudge_scales = nudge_scales

    def call(self, graph_module: GraphModule) -> PassResult:
        operators = filter(None, map(aten_operator, graph_module.graph.nodes))
        if {(op.namespace, "float_" in op.name()) for op in operators} == {("cm", False)}:
            return PassResult(graph_module, False)
        program = self.exported_program
        graph = convert(
            program, graph_module, integer_io=self.integer_io, nudge_scales=self.nudge_scales
        )
        return PassResult(write_dialect(graph, self.target, program, graph_module), True)
