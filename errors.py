"""What `cortex_m` raises and warns with."""


class CompileError(Exception):
    """A refusal. The message names the cause and, where there is one, the remedy."""


class SimulationError(CompileError):
    """Firmware could not be built, or did not run to its end on the simulator."""


class AccuracyWarning(UserWarning):
    """The compiled model's outputs are far from the float model's."""
