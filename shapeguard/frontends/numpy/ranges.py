"""The least and greatest element of an integer array that is made from sizes alone."""

from __future__ import annotations

import operator
from typing import Any, TypeAlias

import numpy as np

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.frontends.numpy.dataflow import Dataflow
from shapeguard.frontends.numpy.runtime import bare_target
from shapeguard.frontends.shapes.sizes import greater, lesser
from shapeguard.frontends.shapes.slicing import slice_extent
from shapeguard.fx.graph import Node
from shapeguard.inputs import ArrayMeta, Shape, Size

Range: TypeAlias = "tuple[Size, Size]"

_MAX_DEPTH = 12
_KEEP_EVERY_ELEMENT = {
    *("reshape", "ravel", "flatten", "transpose", "swapaxes", "squeeze", "copy", "astype"),
    *(np.reshape, np.ravel, np.transpose, np.swapaxes, np.squeeze, np.copy, np.astype),
    *(np.array, np.asarray, np.expand_dims, np.broadcast_to, np.tile, np.flip, np.roll, np.sort),
}
_ARITHMETIC: dict[Any, Any] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.floor_divide: operator.floordiv,
    np.minimum: lesser,
    np.maximum: greater,
}
_ARITHMETIC.update({each: each for each in list(_ARITHMETIC.values())})


def _is_size(value: Any) -> bool:
    return type(value) is int or type(value) is _C.SymInt


def value_range(dataflow: Dataflow, value: Any, depth: int = 0) -> Range | None:
    """Both ends are attained unless the array is empty."""
    if _is_size(value):
        return value, value
    if type(value) is not Node or type(meta := value.meta["val"]) is not ArrayMeta:
        return None
    if meta.dtype.kind not in "iu" or depth > _MAX_DEPTH or not value.op.startswith("call"):
        return None
    if not depth and (constant := dataflow.constant(value)) is not None:
        return (int(constant.min()), int(constant.max())) if constant.size else None
    if meta.dtype.kind != "i" or meta.dtype.itemsize < 4 or dataflow.write_count(value):
        return None
    if (progression := _progression(dataflow, value, depth)) is not None:
        first, step = progression
        last = first + (meta.shape[0] - 1) * step
        return (first, last) if known(step >= 0) else (last, first) if known(step < 0) else None
    target, args = bare_target(value.target), value.args
    if target in _KEEP_EVERY_ELEMENT or (target is operator.getitem and _takes_all(args[1])):
        return value_range(dataflow, args[0], depth + 1) if args else None
    if target in _ARITHMETIC and not value.kwargs and _vary_apart(*map(_shape, args)):
        ranges = [value_range(dataflow, arg, depth + 1) for arg in args]
        if ranges[0] is not None and ranges[1] is not None:
            return _combined(_ARITHMETIC[target], ranges[0], ranges[1])
    return None


def _progression(dataflow: Dataflow, node: Node, depth: int) -> tuple[Size, Size] | None:
    """The first element and the step of an `arange`, or of a slice of one."""
    target, args = bare_target(node.target), node.args
    if target is np.arange and node.kwargs.keys() <= {"dtype"} and all(map(_is_size, args)):
        return (args[0] if len(args) > 1 else 0), (args[2] if len(args) > 2 else 1)
    if target is operator.getitem and type(args[1]) is slice and depth < _MAX_DEPTH:
        bounds = (args[1].start, args[1].stop, args[1].step)
        whole = _progression(dataflow, args[0], depth + 1)
        if whole is not None and all(bound is None or _is_size(bound) for bound in bounds):
            skipped, _ = slice_extent(_shape(args[0])[0], *bounds)
            return whole[0] + skipped * whole[1], whole[1] * (1 if bounds[2] is None else bounds[2])
    return None


def _takes_all(index: Any) -> bool:
    return all(
        part is None
        or part is Ellipsis
        or (type(part) is slice and part.start is None and part.stop is None and part.step is None)
        for part in (index if type(index) is tuple else (index,))
    )


def _shape(value: Any) -> Shape:
    return value.meta["val"].shape if type(value) is Node else ()


def _vary_apart(a: Shape, b: Shape) -> bool:
    """Whether broadcasting pairs every element of one operand with every element of the other."""
    return all(known(m == 1) or known(n == 1) for m, n in zip(a[::-1], b[::-1], strict=False))


def _combined(function: Any, a: Range, b: Range) -> Range | None:
    if function is operator.sub:
        return a[0] - b[1], a[1] - b[0]
    if function is operator.floordiv:
        return (a[0] // b[1], a[1] // b[0]) if known(a[0] >= 0) and known(b[0] > 0) else None
    if function is operator.mul and not (known(a[0] >= 0) and known(b[0] >= 0)):
        return None
    return function(a[0], b[0]), function(a[1], b[1])
