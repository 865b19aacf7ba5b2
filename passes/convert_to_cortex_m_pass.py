"""Replaces a quantised graph's ATen operators with `cm::` ones, or with the delegate."""

from functools import partial

from executorch.exir import ExportedProgram
from torch.fx import GraphModule
from torch.fx.passes.infra.pass_base import PassResult

from cortex_m.frontends.pytorch import convert
from cortex_m.ops.aten import aten_operator
from cortex_m.passes.delegating import is_delegated, write_delegate_call
from cortex_m.passes.dialect_forms import has_dialect_form
from cortex_m.passes.graphs import write_dialect
from cortex_m.passes.optimizing import optimize
from cortex_m.passes.program_pass import CortexMPass
from cortex_m.schedule import schedule_graph
from cortex_m.targets import DEFAULT_TARGET, find_target


class ConvertToCortexMPass(CortexMPass):
    """Converts the whole graph, with weights packed for `target`, or raises a CompileError.

    If any layer has no `cm::` form, as most at 16 bits have not, the whole graph is optimised and
    becomes one call of the delegate.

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
        if is_delegated(graph_module):
            return PassResult(graph_module, False)
        program = self.exported_program
        converted = partial(convert, program, graph_module, nudge_scales=self.nudge_scales)
        graph = converted(integer_io=self.integer_io)
        if all(map(has_dialect_form, graph.layers)):
            return PassResult(write_dialect(graph, self.target, program, graph_module), True)
        if not self.integer_io:
            graph = converted(integer_io=True)  # a schedule holds no floats
        schedule = schedule_graph(optimize(graph), self.target)
        delegated = write_delegate_call(schedule, self.integer_io, program, graph_module)
        return PassResult(delegated, True)
