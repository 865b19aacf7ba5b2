"""What `cortex_m` raises and warns with."""

from collections.abc import Iterator
from contextlib import contextmanager


class CompileError(Exception):
    """A refusal. The message names the cause and, where there is one, the remedy."""


class SimulationError(CompileError):
    """Firmware could not be built, or did not run to its end on the simulator."""


class AccuracyWarning(UserWarning):
    """The compiled model's outputs are far from the float model's."""


class UnsupportedWarning(UserWarning):
    """Part of a model cannot run in integers, and is left to ExecuTorch's other kernels."""


def first_line(error: BaseException) -> str:
    return next((line for line in str(error).splitlines() if line.strip()), type(error).__name__)


@contextmanager
def faults_as_refusals() -> Iterator[None]:
    """For a model that no check foresaw. The traceback stays, as the refusal's `__cause__`."""
    try:
        yield
    except (CompileError, OSError):
        raise
    except Exception as error:
        raise CompileError(
            f"the model could not be compiled ({type(error).__name__}: {first_line(error)}). This "
            "is a fault in cortex_m: please report it, with the model if you can"
        ) from error
