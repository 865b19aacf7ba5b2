"""Runs passes from any ExecuTorch backend, giving each what its constructor asks for."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from executorch.exir import EdgeCompileConfig, EdgeProgramManager, ExportedProgram
from executorch.exir.program._program import _transform
from executorch.exir.verification.verifier import EXIREdgeDialectVerifier

from cortex_m.errors import CompileError
from cortex_m.passes.convert_to_cortex_m_pass import ConvertToCortexMPass
from cortex_m.passes.fuse_residual_add_pass import FuseResidualAddPass
from cortex_m.passes.graphs import with_graph
from cortex_m.passes.program_pass import CortexMPass
from cortex_m.passes.remove_dead_channels_pass import RemoveDeadChannelsPass
from cortex_m.targets import DEFAULT_TARGET, find_target

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
# Other backends' passes leave operators outside the core set, such as XNNPACK's `linear`.
_LENIENT = EXIREdgeDialectVerifier(EdgeCompileConfig(_check_ir_validity=False), class_only=True)


def _parameters(pass_class: type) -> dict[str, inspect.Parameter]:
    """A constructor's named parameters, with those it forwards to its bases as `**kwargs`."""
    constructors = [vars(c)["__init__"] for c in pass_class.__mro__[:-1] if "__init__" in vars(c)]
    found: dict[str, inspect.Parameter] = {}
    for constructor in constructors:
        own = list(inspect.signature(constructor).parameters.values())[1:]
        for parameter in own:
            # A base's other parameters may well be given by the subclass itself.
            wanted = constructor is constructors[0] or parameter.name == "exported_program"
            if wanted and parameter.kind not in _VARIADIC:
                found.setdefault(parameter.name, parameter)
        if not any(parameter.kind is inspect.Parameter.VAR_KEYWORD for parameter in own):
            break
    return found


class CortexMPassManager:
    """Runs `passes` in order: pass classes, pass instances, or functions of a graph module.

    A class whose constructor takes `exported_program` gets the program as it is when its turn
    comes. With `integer_io`, the result takes and returns integers in the device's layout.
    `nudge_scales` is `ConvertToCortexMPass`'s.
    """

    # In the order of `optimize`.
    default_passes: tuple[type, ...] = (
        ConvertToCortexMPass,
        RemoveDeadChannelsPass,
        FuseResidualAddPass,
    )

    def __init__(
        self,
        exported_program: ExportedProgram | EdgeProgramManager,
        passes: Sequence[type | Callable[..., Any]] | None = None,
        *,
        target: str = DEFAULT_TARGET,
        integer_io: bool = False,
        nudge_scales: bool = False,
    ) -> None:
        if isinstance(exported_program, EdgeProgramManager):
            exported_program = exported_program.exported_program()
        self.exported_program = exported_program
        self.passes = list(self.default_passes if passes is None else passes)
        self._settings = {
            "target": find_target(target).name,
            "integer_io": integer_io,
            "nudge_scales": nudge_scales,
        }

    def transform(self) -> ExportedProgram:
        program = self.exported_program
        for entry in self.passes:
            instance = self._construct(entry, program) if isinstance(entry, type) else entry
            if isinstance(instance, CortexMPass):
                instance.exported_program = program
                result = instance(program.graph_module)
                if result.modified:
                    program = with_graph(program, result.graph_module)
            elif callable(instance):
                program = _transform(program, instance, override_verifiers=[_LENIENT])
            else:
                raise CompileError(f"{entry!r} is not a pass")
        return program

    def _construct(self, pass_class: type, program: ExportedProgram) -> Any:
        offered: dict[str, Any] = {"exported_program": program}
        if issubclass(pass_class, CortexMPass):
            offered.update(self._settings)
        parameters = _parameters(pass_class)
        name = pass_class.__name__
        for parameter in parameters.values():
            if parameter.default is parameter.empty and parameter.name not in offered:
                raise CompileError(
                    f"cannot construct {name}: it needs the argument {parameter.name!r}. "
                    f"Put an instance in the list instead, as {name}({parameter.name}=...)"
                )
        try:
            return pass_class(**{key: offered[key] for key in parameters if key in offered})
        except TypeError as error:
            raise CompileError(f"cannot construct {name}: {error}") from error
