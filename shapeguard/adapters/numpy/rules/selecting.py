"""Taking, putting and selecting elements."""

from typing import Any

from numpy.typing import DTypeLike

from shapeguard.adapters.numpy import operands
from shapeguard.adapters.numpy.operands import Array, Arrays, Indices, Raw, refuse_unless
from shapeguard.adapters.numpy.proxy import VALUE_PROXIES
from shapeguard.adapters.numpy.rules.axes import along, broadcast, need_rank
from shapeguard.adapters.numpy.rules.indexing import (
    count_true,
    indexed,
    need_assignable,
    need_in_range,
    zero_index,
)
from shapeguard.adapters.numpy.table import rule
from shapeguard.inputs import Shape, Size
from shapeguard.ops.axes import spliced
from shapeguard.ops.broadcasting import broadcast_shapes
from shapeguard.ops.matrices import diagonal_length
from shapeguard.ops.sizes import (
    assume,
    axis_index,
    equal_size,
    greater,
    lesser,
    need,
    numel,
)

_SELECTS_WITHIN = "the condition selects nothing past the end of the array"


def _as_integers(tiny: Any) -> object:
    """An empty list of indices has a float dtype."""
    return tiny.astype(int) if getattr(tiny, "ndim", 0) else tiny


@rule("take .take", tiny={"indices": _as_integers}, error=IndexError)
def _take(
    a: Array,
    indices: Indices,
    axis: int | None = None,
    out: Array | None = None,
    mode: str = "raise",
) -> Shape:
    shape, position = along(a, axis)
    result = spliced(shape, position, *indices.shape)
    if mode == "raise":
        need_in_range(indices, shape[position], shape=(*shape[:position], *indices.shape))
    need((shape[position] > 0) | (numel(result) == 0), "an empty axis cannot be indexed")
    return result


@rule("take_along_axis", error=IndexError)
def _take_along_axis(arr: Array, indices: Indices, axis: int | None = -1) -> Shape:
    shape, position = along(arr, axis)
    need_rank(indices, len(shape), len(shape))
    result = broadcast_shapes(spliced(shape, position, 1), indices.shape)
    need_in_range(indices, shape[position], shape=result)
    return result


@rule("put_along_axis", writes=("arr",), error=IndexError)
def _put_along_axis(arr: Array, indices: Indices, values: Array, axis: int | None) -> None:
    need_assignable(values.shape, _take_along_axis(arr, indices, axis))


@rule("put .put", writes=("a",), error=IndexError)
def _put(a: Array, ind: Indices, v: Array, mode: str = "raise") -> None:
    if mode == "raise":
        need_in_range(ind, a.size, shape=(*ind.shape, *v.shape))
    need((a.size > 0) | (ind.size == 0), "an empty array cannot be indexed")


@rule("putmask place", writes=("a",))
def _putmask(a: Array, mask: Array, values: Array, /) -> None:
    equal_size(a.size, mask.size, "the mask must have as many elements as the array")


@rule("fill_diagonal", writes=("a",))
def _fill_diagonal(a: Array, val: Array, wrap: bool = False) -> None:
    for size in a.shape[1:] if a.ndim > 2 else ():
        equal_size(size, a.shape[0], "all axes must have one size")


@rule("nonzero .nonzero")
def nonzero(a: Array) -> list[Shape]:
    need_rank(a, 1)
    return [(count_true(a),)] * a.ndim


@rule("flatnonzero")
def _flatnonzero(a: Array) -> Shape:
    return (count_true(a),)


@rule("argwhere")
def _argwhere(a: Array) -> Shape:
    return count_true(a), a.ndim


@rule("compress", error=IndexError)
def _compress(
    condition: Array, a: Array, axis: int | None = None, out: Array | None = None
) -> Shape:
    need_rank(condition, 1, 1)
    shape, position = along(a, axis)
    assume(_SELECTS_WITHIN, unless=condition.size <= shape[position])
    return spliced(shape, position, count_true(condition))


@rule(".compress", error=IndexError)
def _compress_method(a: Array, condition: Array, axis: int | None = None) -> Shape:
    return _compress(condition, a, axis)


@rule("extract", error=IndexError)
def _extract(condition: Array, arr: Array) -> Shape:
    assume(_SELECTS_WITHIN, unless=condition.size <= arr.size)
    return (count_true(condition),)


@rule("trim_zeros", view=True, varies=True)
def _trim_zeros(filt: Array, trim: str = "fb") -> Shape:
    refuse_unless(filt.ndim == 1 and type(filt.value) in VALUE_PROXIES, "other than a 1-D array")
    return (operands.fresh_size(0, filt.size),)


@rule("delete", tiny={"obj": zero_index}, error=IndexError)
def _delete(arr: Array, obj: Raw, axis: int | None = None) -> Shape:
    shape, position = along(arr, axis)
    size = shape[position]
    removed: Size
    if type(obj) is slice or (index := operands.array(obj)).dtype.kind == "b" or not index.ndim:
        removed = numel(indexed(Array(None, (size,)), obj))
    else:
        need_in_range(index, size)
        is_plain = type(obj) in (list, tuple) and all(type(each) is int for each in obj)
        if is_plain and len({each < 0 for each in obj}) == 1:  # counted from one end
            return spliced(shape, position, size - len(set(obj)))
        low = greater(size - index.size, 0)
        # The same position may be named twice.
        return spliced(shape, position, operands.fresh_size(low, size - lesser(index.size, 1)))
    return spliced(shape, position, size - removed)


@rule("insert", error=IndexError)
def _insert(arr: Array, obj: Indices, values: Array, axis: int | None = None) -> Shape:
    shape, position = along(arr, axis)
    refuse_unless(obj.dtype.kind in "iu" and obj.ndim < 2, "this kind of position")
    need_in_range(obj, shape[position] + 1)
    padded = (1,) * (len(shape) - values.ndim) + values.shape
    if not obj.ndim:
        padded = (*padded[1 : position + 1], padded[0], *padded[position + 1 :])
    added = padded[position] if obj.size == 1 else obj.size
    need_assignable(padded, spliced(shape, position, added))
    return spliced(shape, position, shape[position] + added)


@rule("diagonal .diagonal", view=True)
def _diagonal(a: Array, offset: Size = 0, axis1: int = 0, axis2: int = 1) -> Shape:
    first, second = axis_index(axis1, a.ndim), axis_index(axis2, a.ndim)
    rest = (size for axis, size in enumerate(a.shape) if axis not in (first, second))
    return (*rest, diagonal_length(a.shape[first], a.shape[second], offset))


@rule("linalg.diagonal", view=True)
def _matrix_diagonal(x: Array, /, *, offset: Size = 0) -> Shape:
    return _diagonal(x, offset, -2, -1)


@rule("trace .trace")
def _trace(
    a: Array,
    offset: Size = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Shape:
    return _diagonal(a, 0, axis1, axis2)[:-1]


@rule("linalg.trace")
def _matrix_trace(x: Array, /, *, offset: Size = 0, dtype: DTypeLike | None = None) -> Shape:
    return x.shape[:-2]


@rule("diagflat")
def _diagflat(v: Array, k: Size = 0) -> Shape:
    return (v.size + greater(k, -k),) * 2


@rule("diag", view=True)
def _diag(v: Array, k: Size = 0) -> Shape:
    return _diagflat(v, k) if v.ndim == 1 else _diagonal(v, k)


@rule("tril triu")
def _tril(m: Array, k: Size = 0) -> Shape:
    return m.shape * 2 if m.ndim == 1 else m.shape


@rule("unravel_index")
def _unravel_index(indices: Indices, shape: Shape, order: str = "C") -> list[Shape]:
    need_in_range(indices, numel(shape), wraps=False)
    return [indices.shape] * len(shape)


def _zeros(tiny: Any) -> object:
    return type(tiny)(each * 0 for each in tiny)


@rule("ravel_multi_index", tiny={"multi_index": _zeros})
def _ravel_multi_index(
    multi_index: Arrays, dims: Shape, mode: object = "raise", order: str = "C"
) -> Shape:
    shape = broadcast(*multi_index)
    for indices, size in zip(multi_index, dims, strict=False) if mode == "raise" else ():
        need_in_range(indices, size, wraps=False, shape=shape)
    return shape
