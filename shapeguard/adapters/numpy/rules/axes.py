"""Steps on axes that rules of several families share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shapeguard.adapters.numpy.operands import Array, Axes, is_several, refuse_unless
from shapeguard.inputs import Shape, Size
from shapeguard.ops.axes import distinct_axes
from shapeguard.ops.broadcasting import broadcast_shapes, need_broadcast_to
from shapeguard.ops.sizes import ShapeMismatch, axis_index, need


def axes_of(axis: Axes | None, rank: int) -> list[int]:
    """One axis, several, or with None all of them."""
    if axis is None:
        return list(range(rank))
    return distinct_axes(listed_axes(axis), rank)


def listed_axes(axis: Any) -> Sequence[int]:
    several: Sequence[int] = axis if is_several(axis) else [axis]
    return several


def along(a: Array, axis: int | None) -> tuple[Shape, int]:
    """The shape and the axis to work on, for a function that flattens `a` when `axis` is None."""
    shape = (a.size,) if axis is None or not a.ndim else a.shape
    return shape, axis_index(axis or 0, len(shape))


def broadcast(*operands: Array | None) -> Shape:
    return broadcast_shapes(*[each.shape for each in operands if each is not None])


def into(shape: Shape, out: Array | None) -> Shape:
    """The shape of a result that is written to `out`, if that is given."""
    if out is None:
        return shape
    need_broadcast_to(shape, out.shape)
    return out.shape


def repeated(count: int) -> Callable[[np.ndarray], np.ndarray]:
    """A `tiny` override that gives each axis `count` elements, where one would be too few."""
    return lambda tiny: np.tile(tiny, (count,) * tiny.ndim) if np.ndim(tiny) else tiny


def need_native_order(a: Array) -> None:
    """Refuses a byte-swapped array, for a function whose result's byte order depends on the
    sizes."""
    refuse_unless(a.dtype.isnative, "a byte-swapped array")


def itself_if(unchanged: bool, a: Array, shape: Shape) -> Array | Shape:
    """`a` itself if `unchanged`, for a function that then returns its argument, and else
    `shape`."""
    return a if unchanged and a.value.__class__ is np.ndarray else shape


def need_rank(a: Array, least: int, most: int | None = None) -> None:
    if a.ndim < least or (most is not None and a.ndim > most):
        raise ShapeMismatch(f"an array of rank {a.ndim} is not allowed here")


def need_elements(*sizes: Size) -> None:
    for size in sizes:
        need(size > 0, "the operation needs at least one element")
