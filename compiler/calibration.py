"""Calibration data, in any form that users hold it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress
from math import inf, prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, RandomSampler

from cortex_m.compiler.samples import (
    CallFile,
    Feeding,
    Inputs,
    Shape,
    as_calls,
    as_float,
    by_name,
    check_finite,
)
from cortex_m.errors import CompileError

FEWEST_SAMPLES = 8
FORMS = (
    "an array of samples, a DataLoader, or a sequence of tuples that are each one call's arguments"
)


def _is_array(item: Any) -> bool:
    return isinstance(item, Tensor | np.ndarray)


def _discrete_type(data: Any) -> torch.dtype | None:
    if isinstance(data, Tensor):
        kind = "f" if data.is_floating_point() else "b" if data.dtype == torch.bool else "i"
    else:
        kind = np.asarray(data).dtype.kind
    return {"b": torch.bool, "i": torch.int64, "u": torch.int64}.get(kind)


def _leaves(item: Any, names: Sequence[str] = ()) -> list[Any]:
    if isinstance(item, Mapping):
        item = by_name(item, names)
    if isinstance(item, tuple | list) and any(
        _is_array(x) or isinstance(x, tuple | Mapping) for x in item
    ):
        return [leaf for part in item for leaf in _leaves(part, names)]
    return [item]


class SampleSource:
    """Data that can be read only once the model's input shapes are known, such as files."""

    def batches(self, inputs: Inputs, feeding: Feeding) -> Iterator[list[Any]]:
        """Each is one recording, as an array for each input."""
        raise NotImplementedError


def _in_pieces(arrays: list[Any], shapes: list[Shape]) -> Iterator[list[Any]]:
    """Splits a batch that may be far larger than memory, as a mapped file can be."""
    first, step = tuple(np.shape(arrays[0])), max(1, (1 << 20) // prod(shapes[0]))
    if len(first) < len(shapes[0]) or not first or first[0] <= max(step, shapes[0][0]):
        yield arrays
        return
    for start in range(0, max(map(len, arrays)), step):
        yield [array[start : start + step] for array in arrays]


class Recordings:
    """Calibration data in parts, each of any form. A model's state is reset between them."""

    def __init__(self, parts: Iterable[Any]) -> None:
        if isinstance(parts, str | bytes) or not isinstance(parts, Iterable):
            raise CompileError(f"Recordings takes a list of recordings, not {type(parts).__name__}")
        self.parts = list(parts)
        if not self.parts:
            raise CompileError("the calibration data is empty: it holds no recordings")


class _Reader:
    """Of one recording that Python holds."""

    def __init__(self, source: Any) -> None:
        if hasattr(source, "__array__") and not _is_array(source):  # such as a DataFrame
            source = np.asarray(source)
        self.in_batches = _is_array(source) or isinstance(source, DataLoader)
        self.is_shuffled = isinstance(getattr(source, "sampler", None), RandomSampler)
        if isinstance(source, str | bytes) or not (
            hasattr(source, "__iter__") or isinstance(source, Dataset)
        ):
            raise CompileError(f"calibration must be {FORMS}, not {type(source).__name__}")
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

    def examples(self, parameters: Sequence[str]) -> list[tuple[Any, ...]]:
        """Arguments to export a module with, the likeliest first. It requires `parameters`.

        Integers keep their types only if the module will not take them as floats. Booleans lose
        theirs only if they must, since attention reads a float mask otherwise.
        """
        found: dict[tuple[torch.dtype, ...], list[tuple[Any, ...]]] = {}
        for kept in ({torch.bool}, {torch.bool, torch.int64}, set()):
            examples = self._examples(parameters, kept)
            found.setdefault(tuple(x.dtype for x in _leaves(examples[0])), examples)
        return list(chain.from_iterable(found.values()))

    def _examples(self, parameters: Sequence[str], kept: set[torch.dtype]) -> list[tuple[Any, ...]]:
        required = len(parameters)

        def convert(item: Any) -> Any:
            if isinstance(item, tuple | list) and len(_leaves(item)) > 1:
                return tuple(map(convert, item))
            one = item[:1] if self.in_batches else item
            x = as_float(one, "the calibration data").clone(memory_format=torch.contiguous_format)
            return x.to(dtype) if (dtype := _discrete_type(one)) in kept else x

        first: Any = self._first
        if isinstance(first, Mapping):
            first = tuple(by_name(first, parameters))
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
        if self.in_batches:  # a sample may bring a batch axis of its own
            spare = all(x.dim() > 2 and x.shape[1] == 1 for x in arguments)
            unbatched = [tuple(x[0] for x in arguments)] if spare else []
            return [*unbatched, arguments] if arguments[0].dim() > 4 else [arguments, *unbatched]
        has_batch = all(x.dim() > 1 and len(x) == 1 for x in arguments) and not self._has_labels
        return (
            [arguments, batched] if has_batch and arguments[0].dim() != 3 else [batched, arguments]
        )

    def batches(self, inputs: Inputs, is_input: Sequence[bool]) -> Iterator[list[Any]]:
        for item in self._items:
            leaves = _leaves(item, list(inputs))
            if len(leaves) == len(is_input) and not (self._has_labels or isinstance(item, Mapping)):
                leaves = list(compress(leaves, is_input))
            if len(leaves) < len(inputs) or (
                len(leaves) > len(inputs) + 1 and not self._has_labels
            ):
                raise CompileError(
                    f"the model has {len(inputs)} inputs, but the calibration data gives "
                    f"{len(leaves)}; pass a sequence of tuples, each one call's arguments"
                )
            yield leaves[: len(inputs)]


class Calibration(CallFile):
    """Reads the user's data once."""

    def __init__(self, source: Any) -> None:
        self._source, self._readers = source, []
        if not isinstance(source, SampleSource):
            parts = source.parts if isinstance(source, Recordings) else [source]
            self._readers = list(map(_Reader, parts))
        self._extremes = (inf, -inf)
        self._distinct: set[bytes] = set()
        self._first_call: list[Tensor] = []
        self.float_inputs: set[int] = set()  # those whose data is not of an integer type
        self._varying: set[int] = set()
        super().__init__()

    def examples(self, parameters: Sequence[str]) -> list[tuple[Any, ...]]:
        return self._readers[0].examples(parameters)

    def read(
        self, inputs: Inputs, is_input: Sequence[bool] = (), feeding: Feeding | None = None
    ) -> None:
        """Takes in all the data, for a model with these inputs.

        A call may have all of the model's arguments. One that `is_input` does not mark is state.
        """
        self._shapes = list(inputs.values())
        waiting: list[Tensor] = []
        for reader in self._readers:
            self.start_recording()
            batches = reader.batches(inputs, is_input)
            waiting = self._read_batches(batches, reader.in_batches, waiting)
        for arrays in () if self._readers else self._source.batches(inputs, feeding or Feeding()):
            self.start_recording()
            waiting = self._read_batches([arrays], True, waiting)
        if not self._count:
            batch = (self._shapes[0] or (1,))[0]
            raise CompileError(f"the calibration data does not fill one batch of {batch}")

    def _read_batches(
        self, batches: Iterable[list[Any]], in_batches: bool, waiting: list[Tensor]
    ) -> list[Tensor]:
        """Samples that do not fill a call wait for the next batch, and at the end go unused."""
        shapes = self._shapes
        batch = (shapes[0] or (1,))[0]
        for leaves in chain.from_iterable(_in_pieces(x, shapes) for x in batches):
            tensors = [as_float(leaf, "the calibration data") for leaf in leaves]
            self.float_inputs |= {i for i, x in enumerate(leaves) if not _discrete_type(x)}
            if in_batches and batch > 1 and tensors[0].shape[1:] == shapes[0][1:]:
                if waiting:
                    tensors = [torch.cat(pair) for pair in zip(waiting, tensors, strict=True)]
                whole = len(tensors[0]) // batch * batch
                tensors, waiting = [t[:whole] for t in tensors], [t[whole:] for t in tensors]
            self._append(tensors)
        return waiting

    def _append(self, tensors: list[Tensor]) -> None:
        calls = [
            as_calls(x, shape, f"calibration input {i}" if tensors[1:] else "the calibration data")
            for i, (x, shape) in enumerate(zip(tensors, self._shapes, strict=True))
        ]
        if len({len(part) for part in calls}) > 1:
            raise CompileError("the calibration inputs have different numbers of samples")
        if not len(calls[0]):
            return
        for part in calls:
            check_finite(part, "the calibration data", self._count)
        self._extremes = (
            min(self._extremes[0], *(float(part.min()) for part in calls)),
            max(self._extremes[1], *(float(part.max()) for part in calls)),
        )
        self._note_variety(calls)
        self.append(calls)

    def _note_variety(self, calls: list[Tensor]) -> None:
        self._first_call = self._first_call or [part[0].clone() for part in calls]
        pairs = enumerate(zip(calls, self._first_call, strict=True))
        self._varying |= {position for position, (part, first) in pairs if (part != first).any()}
        # A call holds several samples if all its inputs start with the same batch axis.
        batches = {shape[0] if len(shape) > 1 else 1 for shape in self._shapes}
        samples = len(calls[0]) * (batches.pop() if len(batches) == 1 else 1)
        for row in torch.cat([part.reshape(samples, -1) for part in calls], 1):
            if len(self._distinct) >= FEWEST_SAMPLES:
                break
            self._distinct.add(row.numpy().tobytes())

    @property
    def distinct_samples(self) -> int:
        """Counted up to FEWEST_SAMPLES."""
        return len(self._distinct)

    @property
    def unvarying_inputs(self) -> list[int]:
        """The positions of those that are the same in each of several calls."""
        return [i for i in range(len(self._shapes)) if i not in self._varying and self._count > 1]

    @property
    def is_one_value(self) -> bool:
        return self._extremes[0] == self._extremes[1]

    @property
    def is_shuffled(self) -> bool:
        return any(reader.is_shuffled for reader in self._readers)
