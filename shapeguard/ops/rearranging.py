"""Reshaping, joining, repeating and reducing: rules that move or combine whole axes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import SupportsIndex

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.inputs import Shape, Size
from shapeguard.ops.axes import at_least, inserted, same_shape
from shapeguard.ops.sizes import ShapeMismatch, equal_size, need, numel, simplified

_RESHAPE = "reshape must keep the number of elements"


def _is_inferred(size: Size) -> bool:
    """Whether a requested size is the -1 that stands for whatever is left."""
    if known(size >= 0):
        return False
    at_hints = _C.hint(size)
    if at_hints is not None and at_hints < 0 and size == -1:
        return True
    need(size >= 0, "sizes must not be negative")
    return False


def reshaped(shape: Shape, requested: Sequence[Size]) -> Shape:
    """`requested`, with its -1 worked out."""
    inferred = [axis for axis, size in enumerate(requested) if _is_inferred(size)]
    count = numel(shape)
    if not inferred:
        need(count == numel(requested), _RESHAPE)
        return tuple(requested)
    if len(inferred) > 1:
        raise ShapeMismatch("only one size can be inferred")
    before, after = requested[: inferred[0]], requested[inferred[0] + 1 :]
    for size in (*before, *after):
        need(size != 0, "a size cannot be inferred beside an empty axis")
    rest = numel((*before, *after))
    need(count % rest == 0, _RESHAPE)
    return (*before, simplified(count // rest), *after)


def concatenated(shapes: Sequence[Shape], axis: int) -> Shape:
    """`axis` is not negative."""
    sizes = list(shapes[0])
    for shape in shapes[1:]:
        if len(shape) != len(sizes):
            raise ShapeMismatch("joined arrays must have the same rank")
        for other, size in enumerate(shape):
            if other != axis:
                sizes[other] = equal_size(sizes[other], size, "joined arrays must match in size")
    sizes[axis] = simplified(_C.sym_sum(shape[axis] for shape in shapes))
    return tuple(sizes)


def reduced(shape: Shape, axes: Collection[int], keepdims: bool) -> Shape:
    """`axes` are not negative."""
    if keepdims:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def stacked(shapes: Sequence[Shape], axis: SupportsIndex) -> Shape:
    need(bool(shapes), "at least one array is needed")
    shape = same_shape(*shapes, what="stacked arrays must have the same shape")
    return inserted(shape, axis, len(shapes))


def tiled(shape: Shape, counts: Shape) -> Shape:
    """Also the shape of a Kronecker product."""
    pairs = zip(at_least(shape, len(counts)), at_least(counts, len(shape)), strict=True)
    return tuple(size * count for size, count in pairs)


def reinterpreted(shape: Shape, old_itemsize: int, new_itemsize: int) -> Shape:
    """The same bytes, as elements of another size."""
    need(bool(shape), "a scalar cannot be viewed as a dtype of another size")
    length = shape[-1] * old_itemsize
    need(length % new_itemsize == 0, "the last axis must hold a whole number of elements")
    return (*shape[:-1], simplified(length // new_itemsize))
