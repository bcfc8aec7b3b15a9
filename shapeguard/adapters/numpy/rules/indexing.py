"""Indexing and assignment."""

from typing import Any

import numpy as np

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.adapters.numpy import operands, runtime
from shapeguard.adapters.numpy.operands import Array, Raw, array, is_sequence, refuse_unless
from shapeguard.adapters.numpy.proxy import VALUE_PROXIES, ScalarProxy, current
from shapeguard.adapters.numpy.ranges import value_range
from shapeguard.adapters.numpy.table import Op, add, rule
from shapeguard.graph.graph import leaves_in
from shapeguard.inputs import ArrayMeta, Shape, Size
from shapeguard.ops.broadcasting import broadcast_shapes, need_broadcast_to
from shapeguard.ops.ranges import Range, need_indices_in_range
from shapeguard.ops.sizes import (
    ShapeMismatch,
    equal_size,
    greater,
    lesser,
    need,
    numel,
)
from shapeguard.ops.slicing import element_position, slice_extent


def count_true(mask: Array, *, sized_by_result: bool = True) -> Size:
    """The number of nonzero elements. A mask that has not changed gives the same symbol again."""
    values, value = current().values, mask.value
    if type(value) not in VALUE_PROXIES:
        return int(np.count_nonzero(operands.plain(value)))
    if (constant := values.constant(value)) is not None:
        return int(np.count_nonzero(constant))
    key = value._node, current().dataflow.write_count(value._node)
    if key not in values.counts:
        count = values.counts[key] = values.fresh_integer(0, mask.size)
        if not sized_by_result and type(count) is not int:
            counted = current().call_function(np.count_nonzero, (value,), {})
            node = counted._node if type(counted) is ScalarProxy else current().recorder.nodes[-1]
            values.read(int, (node,), count)
    return values.counts[key]


def _range_of(indices: Array) -> Range | None:
    trace, value = current(), indices.value
    if type(value) in VALUE_PROXIES:
        trace.repeatable = False
        return value_range(trace.dataflow, value._node)
    items = leaves_in(list(value) if type(value) is range else value)
    if not items or any(type(item) in VALUE_PROXIES for item in items):
        return None
    least = greatest = operands.size(items[0])
    for item in map(operands.size, items):
        least, greatest = lesser(least, item), greater(greatest, item)
    return Range(least, greatest)


def need_in_range(
    indices: Array, size: Size, *, wraps: bool = True, shape: Shape | None = None
) -> None:
    """`shape` is what the indices broadcast to. If that is empty, NumPy looks at none of them."""
    shape = indices.shape if shape is None else shape
    if not known(numel(shape) == 0):
        bounds = _range_of(indices)
        if bounds is None:
            need((size > 0) | (numel(shape) == 0), "an empty axis cannot be indexed")
        need_indices_in_range(bounds, shape, size, wraps=wraps)


def _classified(part: Any) -> Any:
    """None, Ellipsis, a slice, a size, or an `Array` of integers or booleans."""
    if part is None or part is Ellipsis or type(part) in (slice, int, _C.SymInt):
        return part
    if issubclass(type(part), np.integer):
        return int(part)
    index = array(bool(part) if type(part) is _C.SymBool else part)
    if index.dtype.kind not in "biu" and not (is_sequence(part) and index.size == 0):
        raise ShapeMismatch("an index must be made of integers or booleans")
    return index


def _is_mask(part: object) -> bool:
    return type(part) is Array and part.dtype.kind == "b"


def _expanded(index: object, rank: int) -> list[Any]:
    """The parts of an index, with a slice for each axis that it leaves out."""
    parts = [_classified(part) for part in (index if type(index) is tuple else (index,))]
    taking = [part for part in parts if part is not None and part is not Ellipsis]
    left_out = rank - sum(part.ndim if _is_mask(part) else 1 for part in taking)
    ellipses = [position for position, part in enumerate(parts) if part is Ellipsis]
    if left_out < 0 or len(ellipses) > 1:
        raise ShapeMismatch("too many indices")
    # The ellipsis stays, since even an empty one separates the index arrays on either side.
    after = ellipses[0] + 1 if ellipses else len(parts)
    return [*parts[:after], *[slice(None)] * left_out, *parts[after:]]


def _slice_length(part: slice, size: Size) -> Size:
    bounds = (part.start, part.stop, part.step)
    if all(bound is None for bound in bounds):
        return size
    start, stop, step = (None if bound is None else operands.size(bound) for bound in bounds)
    return slice_extent(size, start, stop, step)[1]


def _need_to_cover(mask: Array, sizes: list[Size]) -> None:
    what = "a mask must match the axes that it indexes"
    for own, size in zip(mask.shape, sizes, strict=True):
        differ = len({_C.hint(own), _C.hint(size)} - {None}) == 2
        if (
            known(own == 0)
            or (differ and own == 0)
            or (_C.hint(own) is None and known(own != size))
        ):
            need(own == 0, what)  # NumPy lets an empty mask pass
        else:
            equal_size(own, size, what)


def indexed(a: Array, index: object, *, sized: bool = True, is_read: bool = False) -> Shape:
    """The shape of `a[index]`. Without `sized`, a lone mask counts as 1."""
    parts = _expanded(index, a.ndim)
    has_arrays = any(type(part) is Array for part in parts)
    sizes = iter(a.shape)
    kept: list[Size] = []
    selectors: list[tuple[Array, Size | None]] = []
    places: list[tuple[int, int]] = []
    for position, part in enumerate(parts):
        if part is None or type(part) is slice:
            kept.append(1 if part is None else _slice_length(part, next(sizes)))
        elif part is not Ellipsis:
            places += [(position, len(kept))] * has_arrays
            if _is_mask(part):
                _need_to_cover(part, [next(sizes) for _ in part.shape])
                selectors.append((part, None))
            elif type(part) is Array:
                selectors.append((part, next(sizes)))
            else:
                element_position(part, next(sizes))
    if not has_arrays:
        return tuple(kept)
    adjacent = places[-1][0] - places[0][0] == len(places) - 1
    place = places[0][1] if adjacent else 0
    return (*kept[:place], *_selected(selectors, sized, is_read), *kept[place:])


def _selected(selectors: list[tuple[Array, Size | None]], sized: bool, is_read: bool) -> Shape:
    """The shape that the index arrays broadcast to. Each comes with its axis's size, or with None
    if it is a mask."""
    alone = sum(size is None or index.ndim > 0 for index, size in selectors) == 1
    shapes = [
        index.shape
        if size is not None
        else (count_true(index, sized_by_result=alone and is_read) if sized or not alone else 1,)
        for index, size in selectors
    ]
    shape = broadcast_shapes(*shapes)
    for index, size in selectors:
        if size is not None:
            need_in_range(index, size, shape=shape if index.ndim else ())
    return shape


@rule("operator.getitem", view=True, error=IndexError)
def _getitem(a: Array, index: Raw) -> ArrayMeta:
    if type(index) is str:
        if index not in (a.dtype.names or ()):
            raise ShapeMismatch(f"there is no field {index!r}")
        field = a.dtype[index]
        return ArrayMeta("numpy", a.shape + field.shape, field.base, cls=np.ndarray)
    shape = indexed(a, index, is_read=True)
    parts = index if type(index) is tuple else (index,)
    if shape or any(part is Ellipsis for part in parts):
        return ArrayMeta("numpy", shape, a.dtype, cls=np.ndarray)
    refuse_unless(a.dtype.kind != "V", "one record of a structured array")
    return ArrayMeta("numpy", (), a.dtype.newbyteorder("="), cls=a.dtype.type)


def need_assignable(shape: Shape, target: Shape) -> None:
    """As broadcasting, but the value may have extra leading axes of size 1."""
    extra = max(len(shape) - len(target), 0)
    try:
        for size in shape[:extra]:
            need(size == 1, "the value must broadcast to the shape that it is assigned to")
        need_broadcast_to(shape[extra:], target)
    except ShapeMismatch as mismatch:
        raise operands.BadValueShape(*mismatch.args) from None


def zero_index(index: object) -> object:
    """An index of the same kind that suits an array whose sizes are all 1."""
    if type(index) is tuple:
        return tuple(map(_zero_part, index))
    return _zero_part(index)


def _zero_part(part: object) -> object:
    if part is None or part is Ellipsis or type(part) is str:
        return part
    if type(part) is slice:
        return slice(None)
    tiny = array(part)
    if _is_mask(tiny):
        return tiny.tiny()
    return np.zeros((1,) * tiny.ndim, np.intp) if tiny.ndim else 0


@rule("operator.setitem", writes=("a",), tiny={"index": zero_index}, error=IndexError)
def _setitem(a: Array, index: Raw, value: Array | None) -> None:
    shape = () if value is None else value.shape
    if type(index) is str:
        need_assignable(shape, _getitem(a, index).shape)
        return
    operands.need_storable(value and value.value, a.dtype)
    parts = index if type(index) is tuple else (index,)
    # The count of a mask matters only if one of the value's axes lines up with it.
    rows = len(parts) == 1 and _is_mask(mask := _classified(parts[0]))
    sized = len(shape) > a.ndim - mask.ndim if rows else bool(shape)
    need_assignable(shape, indexed(a, index, sized=sized))


def _flat_shape(a: Array, index: object, **options: bool) -> Shape:
    refuse_unless(type(index) is not tuple and index is not None, "this kind of index")
    return indexed(Array(None, (a.size,)), index, **options)


def _read_flat(a: Array, index: Raw) -> Shape:
    return _flat_shape(a, index, is_read=True)


def _write_flat(a: Array, index: Raw, value: Array) -> None:
    """The values are repeated as often as needed."""
    _flat_shape(a, index, sized=False)


_FLAT: dict[str, Any] = {"tiny": {"index": zero_index}, "error": IndexError}
add(Op("read_flat", runtime.read_flat, _read_flat, **_FLAT))
add(Op("write_flat", runtime.write_flat, _write_flat, writes=("a",), **_FLAT))
