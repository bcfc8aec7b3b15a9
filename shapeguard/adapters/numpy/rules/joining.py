"""Stacking and splitting."""

from itertools import pairwise
from typing import Any

from numpy.typing import DTypeLike

from shapeguard.adapters.numpy import operands
from shapeguard.adapters.numpy.operands import Array, Arrays, Raw
from shapeguard.adapters.numpy.rules.axes import need_rank
from shapeguard.adapters.numpy.rules.rearranging import in_three_axes
from shapeguard.adapters.numpy.table import rule
from shapeguard.inputs import Shape, Size
from shapeguard.ops.axes import at_least, spliced
from shapeguard.ops.rearranging import concatenated, stacked
from shapeguard.ops.sizes import ShapeMismatch, axis_index, item_count, need, simplified
from shapeguard.ops.slicing import slice_extent

_ONE_PIECE = {"indices_or_sections": 1}


def _joined(shapes: list[Shape], axis: int) -> Shape:
    if not shapes:
        raise ShapeMismatch("at least one array is needed")
    return concatenated(shapes, axis_index(axis, len(shapes[0])))


@rule("concatenate concat")
def _concatenate(
    arrays: Arrays,
    /,
    axis: int | None = 0,
    out: Array | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str | None = None,
) -> Shape:
    return _joined([(each.size,) if axis is None else each.shape for each in arrays], axis or 0)


@rule("append")
def _append(arr: Array, values: Array, axis: int | None = None) -> Shape:
    return _concatenate([arr, values], axis)


@rule("stack")
def _stack(
    arrays: Arrays,
    axis: int = 0,
    out: Array | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str | None = None,
) -> Shape:
    return stacked([each.shape for each in arrays], axis)


@rule("vstack row_stack")
def _vstack(tup: Arrays, *, dtype: DTypeLike | None = None, casting: str | None = None) -> Shape:
    return _joined([at_least(each.shape, 2) for each in tup], 0)


@rule("hstack")
def _hstack(tup: Arrays, *, dtype: DTypeLike | None = None, casting: str | None = None) -> Shape:
    return _joined([at_least(each.shape, 1) for each in tup], int(bool(tup) and tup[0].ndim > 1))


@rule("dstack")
def _dstack(tup: Arrays) -> Shape:
    return _joined([in_three_axes(each.shape) for each in tup], 2)


@rule("column_stack")
def _column_stack(tup: Arrays) -> Shape:
    return _joined([(each.size, 1) if each.ndim < 2 else each.shape for each in tup], 1)


def _depth(blocks: object) -> int:
    return 1 + _depth(blocks[0]) if type(blocks) is list and blocks else 0


def _tiny_blocks(blocks: object) -> Any:
    """One row of every block keeps the dtype, and fits whatever the nesting was."""
    if type(blocks) is not list:
        return [operands.array(blocks).tiny()]
    return [
        leaf.reshape(-1) if hasattr(leaf, "reshape") else leaf
        for each in blocks
        for leaf in _tiny_blocks(each)
    ]


@rule("block", tiny={"arrays": _tiny_blocks})
def _block(arrays: Raw) -> Shape:
    def joined(blocks: Any, depth: int) -> Shape:
        if (type(blocks) is list) != (depth > 0) or type(blocks) is tuple:
            raise ShapeMismatch("blocks must nest in lists, all to one depth")
        if not depth:
            return operands.array(blocks).shape
        shapes = [joined(each, depth - 1) for each in blocks]
        rank = max(depth, *map(len, shapes), 0)
        return _joined([at_least(shape, rank) for shape in shapes], -depth)

    operands.refuse_unless(type(arrays) is list, "no list")
    return joined(arrays, _depth(arrays))


@rule("unstack", view=True)
def _unstack(x: Array, /, *, axis: int = 0) -> list[Shape]:
    position = axis_index(axis, x.ndim)
    return [spliced(x.shape, position)] * int(x.shape[position])


def _pieces(a: Array, cuts: object, axis: int, *, equal: bool) -> list[Shape]:
    position = axis_index(axis, a.ndim)
    size = a.shape[position]
    lengths: list[Size]
    if operands.array(cuts).ndim:
        bounds = pairwise([0, *operands.sizes(cuts), None])
        lengths = [slice_extent(size, start, stop)[1] for start, stop in bounds]
    elif (count := item_count(operands.size(cuts))) <= 0:
        raise ShapeMismatch("the number of pieces must be positive")
    elif equal:
        need(size % count == 0, "the axis must split into equal pieces")
        lengths = [simplified(size // count)] * count
    else:
        lengths = [simplified((size + count - 1 - piece) // count) for piece in range(count)]
    return [spliced(a.shape, position, length) for length in lengths]


@rule("split", view=True, tiny=_ONE_PIECE)
def _split(ary: Array, indices_or_sections: Raw, axis: int = 0) -> list[Shape]:
    return _pieces(ary, indices_or_sections, axis, equal=True)


@rule("array_split", view=True, tiny=_ONE_PIECE)
def _array_split(ary: Array, indices_or_sections: Raw, axis: int = 0) -> list[Shape]:
    return _pieces(ary, indices_or_sections, axis, equal=False)


@rule("hsplit", view=True, tiny=_ONE_PIECE)
def _hsplit(ary: Array, indices_or_sections: Raw) -> list[Shape]:
    return _split(ary, indices_or_sections, int(ary.ndim > 1))


@rule("vsplit", view=True, tiny=_ONE_PIECE)
def _vsplit(ary: Array, indices_or_sections: Raw) -> list[Shape]:
    need_rank(ary, 2)
    return _split(ary, indices_or_sections, 0)


@rule("dsplit", view=True, tiny=_ONE_PIECE)
def _dsplit(ary: Array, indices_or_sections: Raw) -> list[Shape]:
    return _split(ary, indices_or_sections, 2)
