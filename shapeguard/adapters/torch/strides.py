"""Reasoning about strides from what is proved, so that no question about layout adds a guard."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.inputs import Shape, Size

_TYPICAL_SIZE = 7


def same(a: Size, b: Size) -> bool:
    return a is b or known(a == b)


def is_one(size: Size) -> bool:
    return size == 1 if type(size) is int else known(size == 1)


def row_major_order(rank: int) -> list[int]:
    """Like every order here, it lists the axes from the innermost."""
    return list(range(rank - 1, -1, -1))


def channels_last_order(rank: int) -> list[int]:
    return [1, *range(rank - 1, 1, -1), 0]


def _typical(stride: Size) -> int:
    """Its value where no size is 0 or 1, which would hide the order of the axes."""
    if type(stride) is int:
        return stride
    values = {
        _C.structure(symbol)[1]: max(_C.hint(symbol) or _TYPICAL_SIZE, 2)
        for symbol in _C.free_symbols(stride)
    }
    try:
        return int(_C.evaluate(stride, values))
    except ArithmeticError:
        return _TYPICAL_SIZE


def memory_order(shape: Shape, strides: Shape) -> list[int]:
    """Axes of size 1 and broadcast axes keep their row-major places."""
    order = row_major_order(len(shape))
    steps = {axis: _typical(strides[axis]) for axis in order if not is_one(shape[axis])}
    movable = [axis for axis, step in steps.items() if step]
    ranked = iter(sorted(movable, key=steps.__getitem__))
    return [next(ranked) if axis in movable else axis for axis in order]


def is_dense_in(shape: Shape, strides: Shape, order: Sequence[int]) -> bool:
    extent: Size = 1
    for axis in order:
        if not same(strides[axis], extent) and not is_one(shape[axis]):
            return False
        extent = extent * shape[axis]
    return True


def denseness(shape: Shape, strides: Shape, order: Sequence[int]) -> Any:
    """The exact condition under which there are no gaps in this order."""
    dense: Any = True
    extent: Size = 1
    for axis in order:
        dense = dense & ((shape[axis] == 1) | (strides[axis] == extent))
        extent = extent * shape[axis]
    return dense | (extent == 0)


def is_row_major(shape: Shape, strides: Shape) -> bool:
    return is_dense_in(shape, strides, row_major_order(len(shape)))


def is_channels_last(shape: Shape, strides: Shape) -> bool:
    return len(shape) > 3 and is_dense_in(shape, strides, channels_last_order(len(shape)))


def prefers_channels_last(shape: Shape, strides: Shape) -> bool:
    return is_channels_last(shape, strides) and not is_row_major(shape, strides)


def is_dense(shape: Shape, strides: Shape) -> bool:
    return is_dense_in(shape, strides, memory_order(shape, strides))


def view_strides(
    shape: Shape, strides: Shape, wanted: Shape, holds: Callable[[Any], bool] = known
) -> Shape | None:
    """Strides that show the same elements with the shape `wanted`, or None if none are found."""
    runs: list[list[Size]] = []  # the count and step of each evenly spaced run, innermost first
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if runs and holds(stride == runs[-1][0] * runs[-1][1]):
            runs[-1][0] *= size
        elif not holds(size == 1):
            runs.append([size, stride])
    runs = runs or [[1, 1]]
    result: list[Size] = []
    taken: Size = 1
    for size in reversed(wanted):
        if len(runs) > 1 and holds(taken == runs[0][0]):
            runs, taken = runs[1:], 1
        result.append(runs[0][1] * taken)
        taken = taken * size
    return tuple(reversed(result)) if len(runs) == 1 else None
