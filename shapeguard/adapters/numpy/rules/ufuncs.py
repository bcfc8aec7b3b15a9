"""Ufuncs and their methods."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from shapeguard.adapters.numpy.operands import Array, Axes, Indices, Raw, array, refuse_unless
from shapeguard.adapters.numpy.rules import indexing, reductions
from shapeguard.adapters.numpy.rules.axes import axes_of, broadcast, into, need_rank
from shapeguard.adapters.numpy.table import BY_TARGET, Op, add
from shapeguard.inputs import Shape, Size
from shapeguard.ops.axes import same_shape, spliced
from shapeguard.ops.broadcasting import broadcast_shapes, need_broadcast_to
from shapeguard.ops.matrices import matmul_shape
from shapeguard.ops.operation import register
from shapeguard.ops.sizes import ShapeMismatch, axis_index, equal_size

UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")


def _call(
    *operands: Array,
    out: Array | None = None,
    where: Array | None = None,
    dtype: DTypeLike | None = None,
    casting: str | None = None,
    order: str | None = None,
    subok: bool | None = None,
    signature: object = None,
) -> Shape:
    return into(broadcast(*operands, where), out)


def _call_for_several(
    count: int,
    *operands: Array,
    out: Raw = None,
    where: Array | None = None,
    dtype: DTypeLike | None = None,
) -> list[Shape]:
    shape = broadcast(*operands, where)
    if given := [array(each) for each in out or () if each is not None]:
        same_shape(*(each.shape for each in given))
        shape = into(shape, given[0])
    return [shape] * count


def _call_matmul(
    a: Array,
    b: Array,
    /,
    out: Array | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str | None = None,
    order: str | None = None,
) -> Shape:
    return matmul_shape(a.shape, b.shape)


def generalised(
    signature: str,
    *operands: Array,
    out: Array | None = None,
    axes: Any = None,
    axis: int | None = None,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    casting: str | None = None,
    order: str | None = None,
) -> Shape | list[Shape]:
    inputs, outputs = (
        [re.findall(r"\w+", group) for group in re.findall(r"\((.*?)\)", side)]
        for side in signature.split("->")
    )
    if axis is not None:
        axes = [(axis,) if names else () for names in inputs] + [(axis,) * keepdims] * len(outputs)
    axes = [*(axes or ()), *[None] * (len(inputs) + len(outputs))]
    sizes: dict[str, Size] = {}
    loops = []
    for operand, names, chosen in zip(operands, inputs, axes, strict=False):
        core = _core_axes(chosen, len(names), operand.ndim)
        for name, position in zip(names, core, strict=True):
            known = int(name) if name.isdigit() else sizes.get(name, operand.shape[position])
            sizes[name] = equal_size(known, operand.shape[position], "core sizes must be equal")
        loops.append(tuple(size for i, size in enumerate(operand.shape) if i not in core))
    loop = broadcast_shapes(*loops)
    shapes = []
    for names, chosen in zip(outputs, axes[len(inputs) :], strict=False):
        refuse_unless(sizes.keys() >= set(names), "a core size that only its output has")
        core_sizes: list[Size] = [1] * len(inputs[0]) if keepdims else [sizes[n] for n in names]
        rank = len(loop) + len(core_sizes)
        placed = dict(zip(_core_axes(chosen, len(core_sizes), rank), core_sizes, strict=True))
        rest = iter(loop)
        shapes.append(tuple(placed[i] if i in placed else next(rest) for i in range(rank)))
    return shapes[0] if len(shapes) == 1 else shapes


def _core_axes(chosen: Axes | None, count: int, rank: int) -> list[int]:
    core = axes_of(range(-count, 0) if chosen is None else chosen, rank)
    if len(core) != count:
        raise ShapeMismatch("axes must name each core axis")
    return core


def _accumulate(
    array: Array, axis: int = 0, dtype: DTypeLike | None = None, out: Array | None = None
) -> Shape:
    return array.shape


def _reduceat(
    array: Array,
    indices: Indices,
    axis: int = 0,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Shape:
    need_rank(indices, 1, 1)
    position = axis_index(axis, array.ndim)
    indexing.need_in_range(indices, array.shape[position], wraps=False)
    return spliced(array.shape, position, indices.shape[0])


def _outer(
    A: Array, B: Array, /, *, out: Array | None = None, dtype: DTypeLike | None = None
) -> Shape:
    return A.shape + B.shape


def _outer_pair(A: Array, B: Array, /) -> list[Shape]:
    return [A.shape + B.shape] * 2


def _at(a: Array, indices: Raw, b: Array | None = None, /) -> None:
    shape = indexing.indexed(a, indices, sized=b is not None and b.ndim > 0)
    need_broadcast_to(broadcast(b), shape)


_PLAIN_METHODS: dict[str, Callable[..., Shape]] = {
    "accumulate": _accumulate,
    "reduceat": _reduceat,
    "outer": _outer,
}


def _rule_and_traits(ufunc: np.ufunc, method: str) -> tuple[Callable[..., object], dict[str, Any]]:
    if method == "reduce":
        return partial(reductions.ufunc_reduce, ufunc), {}
    if method == "at":
        return _at, {
            "writes": ("a",),
            "tiny": {"indices": indexing.zero_index},
            "error": IndexError,
        }
    if method == "outer" and ufunc.nout > 1:
        return _outer_pair, {}
    if method != "__call__":
        return _PLAIN_METHODS[method], {}
    if ufunc is np.matmul:
        return _call_matmul, {}
    if ufunc.signature is not None:
        return partial(generalised, ufunc.signature), {}
    return (_call if ufunc.nout == 1 else partial(_call_for_several, ufunc.nout)), {}


def ufunc_op(ufunc: np.ufunc, method: str) -> Op:
    """Also for the ufuncs of other libraries, which join the table when they are first met."""
    target = ufunc if method == "__call__" else getattr(ufunc, method)
    if (op := BY_TARGET.get(target)) is None:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        function, traits = _rule_and_traits(ufunc, method)
        if getattr(np, ufunc.__name__, None) is ufunc:
            return add(Op(f"np.{name}", target, function, **traits))
        register(op := Op(name, target, function, **traits))
        BY_TARGET[target] = op
    return op


for _ufunc in [each for each in vars(np).values() if type(each) is np.ufunc]:
    ufunc_op(_ufunc, "__call__")
    if _ufunc.signature is None:
        for _method in UFUNC_METHODS if _ufunc.nin == 2 else ("at",):
            ufunc_op(_ufunc, _method)
