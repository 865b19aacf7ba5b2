"""Samples in any form that users hold them, as the arguments of one call after another."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from cortex_m.errors import CompileError

Shape = tuple[int, ...]
Call = tuple[Tensor, ...]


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


def as_calls(data: Tensor, shape: Shape, what: str, part_of: Shape | None = None) -> Tensor:
    """`data` as [calls, *shape]. It may hold samples of any count, with or without a batch axis.

    `part_of` is the shape that an error should quote, if `data` is only the start of that.
    """
    given = tuple(data.shape)
    if given[1:] == shape or given == shape:
        return data.reshape(-1, *shape)
    batch = shape[0] if shape else 1
    if given[1:] in (shape[1:], (1, *shape[1:])) and given:
        if len(data) % batch == 0:
            return data.reshape(-1, *shape)
        raise CompileError(
            f"{what} has {len(data)} samples, but the model takes them {batch} at a time"
        )
    if given == shape[1:] and batch == 1:
        return data.reshape(1, *shape)
    hint = ""
    if len(shape) == 4 and given[-3:] == (*shape[2:], shape[1]):
        hint = ". It looks like NHWC: pass PyTorch's NCHW, as x.transpose(0, 3, 1, 2)"
    wanted = ", ".join(["samples", *map(str, shape[batch == 1 :])])
    raise CompileError(
        f"{what} has shape {list(part_of or given)}, but the model needs [{wanted}]{hint}"
    )


def check_finite(data: Tensor, what: str, first: int = 0) -> None:
    """`data` is [calls, *shape], and follows `first` earlier calls."""
    batch = data.shape[1] if data.dim() > 2 else 1
    bad = (~data.isfinite()).reshape(len(data) * batch, -1).any(1).nonzero()
    if len(bad):
        raise CompileError(f"sample {first * batch + int(bad[0])} of {what} holds NaN or infinity")


def _is_array(item: Any) -> bool:
    return isinstance(item, Tensor | np.ndarray)


def _leaves(item: Any) -> list[Any]:
    if isinstance(item, Mapping):
        item = list(item.values())
    if isinstance(item, tuple | list) and any(_is_array(x) or isinstance(x, tuple) for x in item):
        return [leaf for part in item for leaf in _leaves(part)]
    return [item]


class SampleSource:
    """Data that can be read only once the model's input shapes are known, such as files."""

    def batches(self, shapes: Sequence[Shape]) -> Iterator[list[Any]]:
        """Lists of arrays, one for each input."""
        raise NotImplementedError


def _in_pieces(arrays: list[Any], shapes: list[Shape]) -> Iterator[list[Any]]:
    """Splits a batch that may be far larger than memory, as a mapped file can be."""
    first, step = tuple(np.shape(arrays[0])), max(1, (1 << 20) // prod(shapes[0]))
    if len(first) < len(shapes[0]) or not first or first[0] <= max(step, shapes[0][0]):
        yield arrays
        return
    for start in range(0, max(map(len, arrays)), step):
        yield [array[start : start + step] for array in arrays]


class Calibration:
    """Reads the user's data once, into a temporary file, so that any number of passes over any
    number of samples takes little memory."""

    def __init__(self, source: Any) -> None:
        self._shapes: list[Shape] = []
        self._count = 0
        self._source = source
        self._in_batches = _is_array(source) or isinstance(source, DataLoader | SampleSource)
        if not isinstance(source, SampleSource):
            self._start_reading(source)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as this object

    def _start_reading(self, source: Any) -> None:
        if isinstance(source, str | bytes) or not (
            hasattr(source, "__iter__") or isinstance(source, Dataset)
        ):
            raise CompileError(
                "calibration must be an array of samples, a DataLoader or a sequence of tuples, "
                f"not {type(source).__name__}"
            )
        if _is_array(source):
            if source.ndim == 0 or 0 in source.shape:
                raise CompileError(
                    f"the calibration data is empty: its shape is {list(source.shape)}"
                )
        self._has_labels = isinstance(source, DataLoader | Dataset)
        items = iter([source] if _is_array(source) else source)
        self._first = next(items, None)
        if self._first is None:
            raise CompileError("the calibration data is empty")
        self._items = chain([self._first], items)

    def examples(self, required: int) -> list[tuple[Any, ...]]:
        """Arguments to export a module with, the likeliest first. It has `required` parameters."""

        def convert(item: Any) -> Any:
            if isinstance(item, tuple | list) and len(_leaves(item)) > 1:
                return tuple(map(convert, item))
            one = item[:1] if self._in_batches else item
            return as_float(one, "the calibration data").clone(
                memory_format=torch.contiguous_format
            )

        first: Any = self._first
        if isinstance(first, Mapping):
            first = tuple(first.values())
        is_call = isinstance(first, tuple) or (
            isinstance(first, list) and _is_array(_leaves(first)[0])
        )
        if is_call and not self._has_labels:
            return [tuple(map(convert, first))]
        if is_call and isinstance(first[0], tuple | list) and len(first[0]) == required > 1:
            first = first[0]
        arguments = tuple(map(convert, first[: max(required, 1)])) if is_call else (convert(first),)
        if any(not isinstance(x, Tensor) for x in arguments):
            return [arguments]
        batched = tuple(x[None] for x in arguments)
        if self._in_batches:  # a sample may bring a batch axis of its own
            spare = all(x.dim() > 2 and x.shape[1] == 1 for x in arguments)
            unbatched = [tuple(x[0] for x in arguments)] if spare else []
            return [*unbatched, arguments] if arguments[0].dim() > 4 else [arguments, *unbatched]
        has_batch = all(x.dim() > 1 and len(x) == 1 for x in arguments) and not self._has_labels
        return (
            [arguments, batched] if has_batch and arguments[0].dim() != 3 else [batched, arguments]
        )

    def _batches(self, shapes: list[Shape]) -> Iterator[list[Any]]:
        if isinstance(self._source, SampleSource):
            yield from self._source.batches(shapes)
            return
        for item in self._items:
            leaves = _leaves(item)
            if len(leaves) < len(shapes) or (
                len(leaves) > len(shapes) + 1 and not self._has_labels
            ):
                raise CompileError(
                    f"the model has {len(shapes)} inputs, but the calibration data gives "
                    f"{len(leaves)}; pass a sequence of tuples, each one call's arguments"
                )
            yield leaves[: len(shapes)]

    def read(self, shapes: Sequence[Shape]) -> None:
        """Takes in all the data, for a model whose inputs have these shapes."""
        self._shapes = list(shapes)
        waiting: list[Tensor] = []
        pieces = (_in_pieces(batch, self._shapes) for batch in self._batches(self._shapes))
        for leaves in chain.from_iterable(pieces):
            tensors = [as_float(leaf, "the calibration data") for leaf in leaves]
            batch = (shapes[0] or (1,))[0]
            if self._in_batches and batch > 1 and tensors[0].shape[1:] == shapes[0][1:]:
                # Samples that do not fill a call wait for the next batch, and at the end go unused.
                tensors = (
                    [torch.cat(pair) for pair in zip(waiting, tensors, strict=True)]
                    if waiting
                    else tensors
                )
                whole = len(tensors[0]) // batch * batch
                tensors, waiting = [t[:whole] for t in tensors], [t[whole:] for t in tensors]
            calls = [
                as_calls(
                    tensor,
                    shape,
                    "the calibration data" if len(shapes) == 1 else f"calibration input {i}",
                )
                for i, (tensor, shape) in enumerate(zip(tensors, shapes, strict=True))
            ]
            if len({len(part) for part in calls}) > 1:
                raise CompileError("the calibration inputs have different numbers of samples")
            if len(calls[0]):
                rows = torch.cat([part.reshape(len(part), -1) for part in calls], 1)
                for part in calls:
                    check_finite(part, "the calibration data", self._count)
                self._file.write(rows.numpy().tobytes())
                self._count += len(rows)
        if not self._count:
            raise CompileError(f"the calibration data does not fill one batch of {shapes[0][0]}")
        self._file.flush()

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
        self._file.close()
