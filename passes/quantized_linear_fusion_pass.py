"""The name under which older ExecuTorch scripts import the conversion."""

import warnings

from executorch.exir import ExportedProgram

from cortex_m.passes.convert_to_cortex_m_pass import ConvertToCortexMPass
from cortex_m.targets import DEFAULT_TARGET


class QuantizedLinearFusionPass(ConvertToCortexMPass):
    """Deprecated: use ConvertToCortexMPass."""

    def __init__(
        self,
        exported_program: ExportedProgram,
        target: str = DEFAULT_TARGET,
        integer_io: bool = False,
    ) -> None:
        warnings.warn(
            "QuantizedLinearFusionPass is deprecated; use cortex_m.passes.ConvertToCortexMPass",
            DeprecationWarning,
            stacklevel=2,
        )
        super().__init__(exported_program, target, integer_io)
