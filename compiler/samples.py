"""Arrays of samples, as the arguments of one call after another."""

import errno
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cortex_m.errors import CompileError

Shape = tuple[int, ...]
Call = tuple[Tensor, ...]
Inputs = Mapping[str, Shape]  # a model's, by name and in order

LABEL_NAMES = ("labels", "label", "y", "targets", "target")


@dataclass(frozen=True)
class Feeding:
    """What a reader of files must know of a model, beyond its inputs' shapes.

    The `whole_inputs` are too coarse for values from 0 to 1.
    """

    has_state: bool = False
    stream_axis: int | None = None
    whole_inputs: frozenset[str] = frozenset()

    @property
    def is_continuous(self) -> bool:
        """Whether each call goes on from the last."""
        return self.has_state or self.stream_axis is not None


def as_float(data: Any, what: str) -> Tensor:
    """A float32 tensor of any real array, whatever its type, byte order or strides."""
    try:
        if isinstance(data, Tensor) and not data.is_complex():
            return data.detach().to("cpu", torch.float32)
        array = np.asarray(data)
        if array.dtype.kind in "biuf":
            with np.errstate(over="ignore"):
                return torch.from_numpy(np.array(array, np.float32, order="C"))
    except (ValueError, TypeError, RuntimeError):
        pass
    kind = getattr(data, "dtype", type(data).__name__)
    raise CompileError(f"{what} must be an array of real numbers, not {kind}")


def suits(given: Shape, shape: Shape) -> bool:
    """Samples of any count, with or without a batch axis, suit a model that takes `shape`."""
    whole_calls = shape in (given, given[1:]) or (1, *given) == shape
    return whole_calls or (bool(given) and given[1:] in (shape[1:], (1, *shape[1:])))


def check_shape(given: Shape, shape: Shape, what: str) -> None:
    if suits(given, shape):
        return
    batch = shape[0] if shape else 1
    hint = ""
    if len(shape) == 4 and given[-3:] == (*shape[2:], shape[1]):
        hint = ". It looks like NHWC: pass PyTorch's NCHW, as x.transpose(0, 3, 1, 2)"
    wanted = ", ".join(["samples", *map(str, shape[batch == 1 :])])
    raise CompileError(f"{what} has shape {list(given)}, but the model needs [{wanted}]{hint}")


def as_calls(data: Tensor, shape: Shape, what: str) -> Tensor:
    """`data` as [calls, *shape]."""
    check_shape(tuple(data.shape), shape, what)
    if data.numel() % prod(shape):
        raise CompileError(
            f"{what} has {len(data)} samples, but the model takes them {shape[0]} at a time"
        )
    return data.reshape(-1, *shape)


def as_samples(results: Tensor, input_shape: Shape) -> Tensor:
    """Joins [calls, *shape] along the batch axis, if the output kept its input's."""
    return results.flatten(0, 1) if input_shape[:1] == results.shape[1:2] != () else results


def by_name(named: Mapping[Any, Any], names: Sequence[str]) -> list[Any]:
    """In the order of the inputs called `names`. Other keys fill the gaps, and labels come last."""
    others = [key for key in named if key not in names]
    others.sort(key=lambda key: str(key).lower() in LABEL_NAMES)
    keys = [name if name in named else others.pop(0) for name in names if name in named or others]
    return [named[key] for key in keys + others]


def check_finite(data: Tensor, what: str, first: int = 0) -> None:
    """`data` is [calls, *shape], and follows `first` earlier calls."""
    batch = data.shape[1] if data.dim() > 2 else 1
    bad = (~data.isfinite()).reshape(len(data) * batch, -1).any(1).nonzero()
    if len(bad):
        raise CompileError(f"sample {first * batch + int(bad[0])} of {what} holds NaN or infinity")


@contextmanager
def full_disk_as_refusal() -> Iterator[None]:
    """For steps that write temporary files, whose place the user never named."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise CompileError(
            f"cannot write {error.filename or 'a temporary file'}: {error.strerror}. Temporary "
            f"files go to {tempfile.gettempdir()}; make room, or set TMPDIR to a larger disk"
        ) from None


class CallFile:
    """Calls in a temporary file, so that any number of passes over them takes little memory."""

    def __init__(self) -> None:
        self._shapes: list[Shape] = []
        self._starts, self._count = [0], 0
        with full_disk_as_refusal():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as this object

    def start_recording(self) -> None:
        """The calls that follow do not continue those before."""
        self._starts.append(self._count)

    @property
    def recordings(self) -> list[range]:
        return [range(*ends) for ends in pairwise(sorted({*self._starts, self._count}))]

    def append(self, calls: Sequence[Tensor]) -> None:
        """Each argument as [calls, *shape]."""
        self._shapes = [tuple(part.shape[1:]) for part in calls]
        rows = torch.cat([part.reshape(len(part), -1) for part in calls], 1)
        with full_disk_as_refusal():
            self._file.seek(0, 2)
            self._file.write(rows.numpy().tobytes())
            self._file.flush()
        self._count += len(rows)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Call:
        if not 0 <= index < self._count:
            raise IndexError(index)
        sizes = list(map(prod, self._shapes))
        self._file.seek(4 * index * sum(sizes))
        row = torch.frombuffer(bytearray(self._file.read(4 * sum(sizes))), dtype=torch.float32)
        return tuple(
            part.reshape(s) for part, s in zip(row.split(sizes), self._shapes, strict=True)
        )

    def __iter__(self) -> Iterator[Call]:
        return map(self.__getitem__, range(self._count))

    def close(self) -> None:
        with suppress(OSError):  # it tries again to write what a full disk refused
            self._file.close()
