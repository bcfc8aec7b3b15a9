"""Products of vectors, matrices and tensors."""

from collections.abc import Iterable
from string import ascii_letters
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from shapeguard import _C
from shapeguard.adapters.numpy import operands
from shapeguard.adapters.numpy.operands import Array, Arrays, Axes, Raw, is_sequence, refuse_unless
from shapeguard.adapters.numpy.rules.axes import axes_of
from shapeguard.adapters.numpy.rules.ufuncs import generalised
from shapeguard.adapters.numpy.table import rule
from shapeguard.inputs import Shape
from shapeguard.ops.axes import inserted, spliced
from shapeguard.ops.broadcasting import broadcast_shapes
from shapeguard.ops.matrices import einsum_labels, einsum_shape, matmul_shape, multi_dot_shape
from shapeguard.ops.rearranging import reduced, tiled
from shapeguard.ops.sizes import ShapeMismatch, axis_index, equal_size

_SUMMED = "the sizes that a product sums over must be equal"


def _contracted(a: Shape, b: Shape, a_axes: Axes, b_axes: Axes) -> Shape:
    left, right = axes_of(a_axes, len(a)), axes_of(b_axes, len(b))
    if len(left) != len(right):
        raise ShapeMismatch(_SUMMED)
    for i, j in zip(left, right, strict=True):
        equal_size(a[i], b[j], _SUMMED)
    return reduced(a, left, False) + reduced(b, right, False)


@rule("dot .dot")
def _dot(a: Array, b: Array, out: Array | None = None) -> Shape:
    if not (a.ndim and b.ndim):
        return a.shape + b.shape
    return _contracted(a.shape, b.shape, -1, -min(b.ndim, 2))


@rule("inner")
def _inner(a: Array, b: Array, /) -> Shape:
    return _contracted(a.shape, b.shape, -1, -1) if a.ndim and b.ndim else a.shape + b.shape


@rule("vdot")
def _vdot(a: Array, b: Array, /) -> Shape:
    equal_size(a.size, b.size, _SUMMED)
    return ()


@rule("linalg.vecdot")
def _vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Shape | list[Shape]:
    return generalised("(n),(n)->()", x1, x2, axis=axis)


@rule("outer linalg.outer")
def _outer(a: Array, b: Array, out: Array | None = None) -> Shape:
    return a.size, b.size


@rule("linalg.matmul")
def _matmul(x1: Array, x2: Array, /) -> Shape:
    return matmul_shape(x1.shape, x2.shape)


@rule("tensordot linalg.tensordot")
def _tensordot(a: Array, b: Array, axes: Any = 2) -> Shape:
    pair = axes if is_sequence(axes) else (range(-axes, 0), range(axes))
    return _contracted(a.shape, b.shape, *pair)


@rule("linalg.multi_dot")
def _multi_dot(arrays: Arrays, *, out: Array | None = None) -> Shape:
    return (
        _dot(arrays[0], arrays[1])
        if len(arrays) == 2
        else multi_dot_shape([each.shape for each in arrays])
    )


@rule("kron")
def _kron(a: Array, b: Array) -> Shape:
    return tiled(a.shape, b.shape)


def _three(tiny: np.ndarray) -> np.ndarray:
    return tiny.repeat(3, -1)


@rule("cross linalg.cross", tiny={"a": _three, "b": _three, "axis": -1})
def _cross(a: Array, b: Array, *, axis: int = -1) -> Shape:
    loops = []
    for each in (a, b):
        position = axis_index(-1 if axis is None else axis, each.ndim)
        length = each.shape[position]
        # NumPy takes length 2 too, so it must not be counted among the lengths that fail.
        refuse_unless(_C.hint(length) in (None, 3) or bool(length != 2), "vectors of length 2")
        equal_size(length, 3, "a cross product needs vectors of length 3")
        loops.append(spliced(each.shape, position))
    return inserted(broadcast_shapes(*loops), -1 if axis is None else axis, 3)


def einsum_subscripts(arguments: tuple[Any, ...]) -> tuple[str, list[object]]:
    """Either form of the call, as a string and the operands."""
    if type(arguments[0]) is str:
        return arguments[0], list(arguments[1:])
    letters = sorted(ascii_letters)

    def spelled(labels: Iterable[int | EllipsisType]) -> str:
        return "".join("..." if each is ... else letters[each] for each in labels)

    text = ",".join(map(spelled, arguments[1::2]))
    if len(arguments) % 2:
        return f"{text}->{spelled(arguments[-1])}", list(arguments[:-1:2])
    return text, list(arguments[::2])


@rule("einsum", view=True)
def _einsum(
    *arguments: Raw,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    casting: str | None = None,
    optimize: object = False,
) -> Shape:
    text, values = einsum_subscripts(arguments)
    refuse_unless(not any(map(is_sequence, values)), "a list as an operand")
    shapes = [operands.array(value).shape for value in values]
    return einsum_shape(*einsum_labels(text, list(map(len, shapes))), shapes)
