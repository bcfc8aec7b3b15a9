"""Reshaping, joining, reducing and multiplying: rules that move or combine whole axes."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.inputs import Shape, Size
from shapeguard.ops.broadcasting import broadcast_shapes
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


def matmul_shape(a: Shape, b: Shape) -> Shape:
    if not a or not b:
        raise ShapeMismatch("matmul needs at least one axis")
    equal_size(a[-1], b[-2 if len(b) > 1 else 0], "inner sizes of a matrix product must be equal")
    columns = b[-1:] if len(b) > 1 else ()
    return (*broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *columns)
