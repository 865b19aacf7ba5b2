"""The bases of our ExecuTorch passes."""

from executorch.exir import ExportedProgram
from torch.fx import GraphModule
from torch.fx.passes.infra.pass_base import PassBase, PassResult

from cortex_m.frontends.dialect import read_dialect
from cortex_m.ir import Graph, verify
from cortex_m.passes.delegating import is_delegated
from cortex_m.passes.graphs import packed_for, write_dialect


class CortexMPass(PassBase):
    def __init__(self, exported_program: ExportedProgram) -> None:
        super().__init__()
        self.exported_program = exported_program


class ProgramPass(CortexMPass):
    """Wraps a pass over our own graph, for a program that is already in the `cm::` dialect."""

    def rewrite(self, graph: Graph) -> bool:
        """Changes `graph` in place, and says whether it did."""
        raise NotImplementedError

    def call(self, graph_module: GraphModule) -> PassResult:
        if is_delegated(graph_module):  # it was optimised before it was scheduled
            return PassResult(graph_module, False)
        graph = read_dialect(self.exported_program, graph_module)
        if not self.rewrite(graph):
            return PassResult(graph_module, False)
        target = packed_for(graph_module)
        rewritten = write_dialect(verify(graph), target, self.exported_program, graph_module)
        return PassResult(rewritten, True)
