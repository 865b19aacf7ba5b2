"""The base of our passes, which work on a graph's `Program`."""

from executorch.exir import ExportedProgram
from torch.fx import GraphModule
from torch.fx.passes.infra.pass_base import PassBase, PassResult

from cortex_m.ops.program import Program
from cortex_m.passes.graphs import read_program, write_program


class CortexMPass(PassBase):
    def __init__(self, exported_program: ExportedProgram) -> None:
        super().__init__()
        self.exported_program = exported_program


class ProgramPass(CortexMPass):
    """A pass over a graph that is already in the `cm::` dialect."""

    def rewrite(self, program: Program) -> bool:
        """Changes `program` in place, and says whether it did."""
        raise NotImplementedError

    def call(self, graph_module: GraphModule) -> PassResult:
        program = read_program(self.exported_program, graph_module)
        if not self.rewrite(program):
            return PassResult(graph_module, False)
        return PassResult(write_program(program, self.exported_program, graph_module), True)
