"""Reshaping, transposing, repeating and padding."""

from collections.abc import Sequence
from typing import Any

from shapeguard import _C
from shapeguard.adapters.numpy import operands
from shapeguard.adapters.numpy.operands import Array, Axes, Raw, refuse_unless
from shapeguard.adapters.numpy.proxy import VALUE_PROXIES, current
from shapeguard.adapters.numpy.rules.axes import (
    along,
    axes_of,
    broadcast,
    itself_if,
    listed_axes,
    need_native_order,
    need_rank,
)
from shapeguard.adapters.numpy.table import rule
from shapeguard.inputs import Shape, Size
from shapeguard.ops.axes import at_least, checked, spliced
from shapeguard.ops.broadcasting import need_broadcast_to
from shapeguard.ops.rearranging import reshaped, tiled
from shapeguard.ops.sizes import ShapeMismatch, axis_index, ceil_div, need


@rule("reshape", view=True)
def _reshape(
    a: Array,
    shape: Shape | None = None,
    order: str = "C",
    *,
    newshape: Shape | None = None,
    copy: bool | None = None,
) -> Shape:
    requested = newshape if shape is None else shape
    refuse_unless(requested is not None, "no shape")
    # NumPy infers a size for any negative number.
    return reshaped(a.shape, [max(n, -1) if type(n) is int else n for n in requested or ()])


@rule(".reshape", view=True)
def _reshape_method(a: Array, *shape: Shape, order: str = "C", copy: bool | None = None) -> Shape:
    refuse_unless(bool(shape) and all(part is not None for part in shape), "no shape")
    return _reshape(a, tuple(size for part in shape for size in part))


@rule("ravel .ravel", view=True)
@rule(".flatten")
def _ravel(a: Array, order: str = "C") -> Shape:
    return (a.size,)


@rule("resize")
def _resize(a: Array, new_shape: Shape) -> Shape:
    need_native_order(a)
    return checked(new_shape)


@rule("transpose permute_dims", view=True)
def _transpose(a: Array, axes: Axes | None = None) -> Shape:
    return a.shape[::-1] if axes is None else tuple(a.shape[i] for i in axes_of(axes, a.ndim))


@rule(".transpose", view=True)
def _transpose_method(a: Array, *axes: Any) -> Shape:
    return _transpose(a, axes[0] if len(axes) == 1 else axes or None)


@rule("swapaxes .swapaxes", view=True)
def _swapaxes(a: Array, axis1: int, axis2: int) -> Shape:
    first, second = axis_index(axis1, a.ndim), axis_index(axis2, a.ndim)
    return spliced(spliced(a.shape, first, a.shape[second]), second, a.shape[first])


@rule("matrix_transpose linalg.matrix_transpose", view=True)
def _matrix_transpose(x: Array, /) -> Shape:
    return _swapaxes(x, -1, -2)


@rule("moveaxis", view=True)
def _moveaxis(a: Array, source: Axes, destination: Axes) -> Shape:
    sources = axes_of(source, a.ndim)
    sizes = [size for axis, size in enumerate(a.shape) if axis not in sources]
    for position, axis in sorted(zip(axes_of(destination, a.ndim), sources, strict=False)):
        sizes.insert(position, a.shape[axis])
    return tuple(sizes)


@rule("rollaxis", view=True)
def _rollaxis(a: Array, axis: int, start: int = 0) -> Shape:
    source, before = axis_index(axis, a.ndim), start + a.ndim * (start < 0)
    return _moveaxis(a, source, before - (source < before))


@rule("expand_dims", view=True)
def _expand_dims(a: Array, axis: Axes) -> Shape:
    rank = a.ndim + len(listed_axes(axis))
    added, sizes = axes_of(axis, rank), iter(a.shape)
    return tuple(1 if position in added else next(sizes) for position in range(rank))


@rule("squeeze .squeeze", view=True)
def _squeeze(a: Array, axis: Axes | None = None) -> Array | Shape:
    if axis is None or not a.ndim:
        shape = tuple(size for size in a.shape if size != 1)
        return itself_if(len(shape) == a.ndim, a, shape)
    axes = axes_of(axis, a.ndim)
    for each in axes:
        need(a.shape[each] == 1, "only an axis of size 1 can be squeezed")
    return tuple(size for each, size in enumerate(a.shape) if each not in axes)


def in_three_axes(shape: Shape) -> Shape:
    return shape if len(shape) > 2 else (*at_least(shape, 2), 1)


def _one_or_several(arys: tuple[Array, ...], shapes: list[Shape]) -> Array | Shape | list[Shape]:
    if len(arys) != 1:
        return shapes
    return itself_if(len(shapes[0]) == arys[0].ndim, arys[0], shapes[0])


@rule("atleast_1d", view=True)
def _atleast_1d(*arys: Array) -> Array | Shape | list[Shape]:
    return _one_or_several(arys, [at_least(each.shape, 1) for each in arys])


@rule("atleast_2d", view=True)
def _atleast_2d(*arys: Array) -> Array | Shape | list[Shape]:
    return _one_or_several(arys, [at_least(each.shape, 2) for each in arys])


@rule("atleast_3d", view=True)
def _atleast_3d(*arys: Array) -> Array | Shape | list[Shape]:
    return _one_or_several(arys, [in_three_axes(each.shape) for each in arys])


@rule("broadcast_to", view=True)
def _broadcast_to(array: Array, shape: Shape, subok: bool = False) -> Shape:
    need_broadcast_to(array.shape, checked(shape))
    return shape


@rule("broadcast_arrays", view=True)
def _broadcast_arrays(*args: Array, subok: bool = False) -> list[Shape]:
    return [broadcast(*args)] * len(args)


@rule("flip fliplr flipud", view=True)
def _flip(m: Array, axis: Axes | None = None) -> Shape:
    return m.shape


@rule("rot90", view=True)
def _rot90(m: Array, k: int = 1, axes: Any = (0, 1)) -> Shape:
    return _swapaxes(m, *axes) if k % 2 and len(axes) == 2 else m.shape


@rule("roll")
def _roll(a: Array, shift: Raw, axis: Axes | None = None) -> Shape:
    return a.shape


@rule("tile")
def _tile(A: Array, reps: Shape) -> Shape:
    return tiled(A.shape, checked(reps))


@rule("repeat .repeat", tiny={"repeats": abs})
def _repeat(a: Array, repeats: Array, axis: int | None = None) -> Shape:
    shape, position = along(a, axis)
    need_rank(repeats, 0, 1)
    size, counts = shape[position], repeats.value
    need_broadcast_to(repeats.shape, (size,))
    if repeats.ndim and type(counts) in VALUE_PROXIES:
        if (counts := current().values.constant(counts)) is None:
            return spliced(shape, position, operands.fresh_size())
        counts = counts.tolist()
    each = operands.sizes(counts)
    for count in each:
        need((count >= 0) | (size == 0), "repeats must not be negative")
    return spliced(shape, position, size * each[0] if len(each) == 1 else _C.sym_sum(each))


def _pairs(widths: Any, rank: int) -> list[tuple[Size, Size]]:
    """`pad_width` as one pair for each axis."""
    shape = operands.array(widths).shape
    if len(shape) > 2:
        raise ShapeMismatch("pad_width has too many axes")
    rows = [checked(operands.sizes(row)) for row in (widths if len(shape) == 2 else [widths])]
    if len(rows) not in (1, rank) or len(rows[0]) not in (1, 2):
        raise ShapeMismatch("pad_width must give a pair for each axis")
    return [(row[0], row[-1]) for row in rows] * (rank if len(rows) == 1 else 1)


@rule("pad", tiny={"pad_width": 0})
def _pad(
    array: Array,
    pad_width: Raw,
    mode: str = "constant",
    *,
    constant_values: Array | None = None,
    end_values: Array | None = None,
    stat_length: Array | None = None,
    reflect_type: str | None = None,
) -> Shape:
    if array.dtype.kind in "iu" and array.dtype.itemsize < 4:
        operands.assume_of(f"the padding fits {array.dtype}", constant_values, end_values)
    shape = []
    for size, (before, after) in zip(array.shape, _pairs(pad_width, array.ndim), strict=True):
        if mode not in ("constant", "empty"):
            need((size > 0) | (before + after == 0), f"an empty axis cannot be padded by {mode!r}")
        shape.append(size + before + after)
    return tuple(shape)


@rule("lib.stride_tricks.sliding_window_view", view=True)
def _sliding_window_view(
    x: Array,
    window_shape: Shape,
    axis: Axes | None = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> Shape:
    axes = range(x.ndim) if axis is None else listed_axes(axis)
    sizes = list(x.shape)
    for each, window in zip(axes, checked(window_shape), strict=False):
        position = axis_index(each, x.ndim)
        need(window <= sizes[position], "the window must fit in its axis")
        sizes[position] = sizes[position] - window + 1
    return (*sizes, *window_shape)


def _no_steps(tiny: Sequence[int]) -> Shape:
    return tuple(0 for _ in tiny)


# What it reads beyond its argument is not in the graph. With strides from a file, that could be
# any memory.
@rule(
    "lib.stride_tricks.as_strided",
    view=True,
    reads_state=True,
    saved=False,
    tiny={"strides": _no_steps},
)
def _as_strided(
    x: Array,
    shape: Shape | None = None,
    strides: Shape | None = None,
    subok: bool = False,
    writeable: bool = True,
) -> Shape:
    return x.shape if shape is None else checked(shape)


@rule("packbits")
def _packbits(a: Array, /, axis: int | None = None, bitorder: str = "big") -> Shape:
    shape, position = along(a, axis)
    return spliced(shape, position, ceil_div(shape[position], 8))


@rule("unpackbits")
def _unpackbits(a: Array, /, axis: int | None = None, *, bitorder: str = "big") -> Shape:
    shape, position = along(a, axis)
    return spliced(shape, position, shape[position] * 8)
