"""Indexing one axis. Slices clamp with min and max, and add no guard on their bounds."""

from __future__ import annotations

from shapeguard._C import statically_known_true as known
from shapeguard.inputs import Size
from shapeguard.ops.ranges import OUT_OF_RANGE
from shapeguard.ops.sizes import (
    ceil_div,
    choose,
    greater,
    lesser,
    need,
    simplified,
)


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
    need(index >= -size, OUT_OF_RANGE)
    need(index < size, OUT_OF_RANGE)
    return choose(index < 0, index + size, index)
