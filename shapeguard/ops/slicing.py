"""Indexing one axis. Slices clamp with min and max, and add no guard on their bounds."""

from __future__ import annotations

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.inputs import ArrayMeta, Size
from shapeguard.ops.sizes import (
    assume,
    ceil_div,
    choose,
    greater,
    lesser,
    need,
    simplified,
)

_OUT_OF_RANGE = "index out of range"


def _clamp(bound: Size, size: Size, low: int, high: Size) -> Size:
    if known(bound >= 0):
        return lesser(bound, high)
    if known(bound < 0):
        return greater(bound + size, low)
    return choose(bound < 0, greater(bound + size, low), lesser(bound, high))


def slice_extent(
    size: Size, start: Size | None, stop: Size | None, step: Size | None = None
) -> tuple[Size, Size]:
    """The first index and the length of `range(size)[start:stop:step]`."""
    step = 1 if step is None else step
    need(step != 0, "slice step cannot be zero")
    if step > 0:
        first = 0 if start is None else _clamp(start, size, 0, size)
        last = size if stop is None else _clamp(stop, size, 0, size)
        return first, range_length(first, last, step)
    first = size - 1 if start is None else _clamp(start, size, -1, size - 1)
    last = -1 if stop is None else _clamp(stop, size, -1, size - 1)
    return first, range_length(first, last, step)


def range_length(start: Size, stop: Size, step: Size = 1) -> Size:
    """`len(range(start, stop, step))`, for a step that is not zero."""
    span, stride = (stop - start, step) if step > 0 else (start - stop, -step)
    return simplified(ceil_div(greater(span, 0), stride))


def element_position(index: Size, size: Size) -> Size:
    """Need a possibly negative index to be in range, and give its position."""
    need(index >= -size, _OUT_OF_RANGE)
    need(index < size, _OUT_OF_RANGE)
    return choose(index < 0, index + size, index)


def need_indices_in_range(indices: ArrayMeta, size: Size, *, wraps: bool = True) -> None:
    """An index array made from sizes gives a requirement; any other, an assumption."""
    if indices.value_range is None:
        assume(f"indices are within an axis of size {size}")
        return
    least, greatest = indices.value_range
    for holds in (least >= (-size if wraps else 0), greatest < size):
        for length in indices.shape:
            if not known(length != 0) and not _C.statically_known_true(holds):
                holds = holds | (length == 0)
        need(holds, _OUT_OF_RANGE)
