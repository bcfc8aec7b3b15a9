"""Follows the range of an index array back through the NumPy calls that made it."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import TypeGuard

import numpy as np

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.adapters.numpy.dataflow import Dataflow
from shapeguard.adapters.numpy.runtime import bare_target
from shapeguard.graph.graph import Node, Target, array_meta
from shapeguard.inputs import ArrayMeta, Shape, Size
from shapeguard.ops import ranges
from shapeguard.ops.ranges import Range
from shapeguard.ops.sizes import numel
from shapeguard.ops.slicing import slice_extent

RangeOf = Callable[[object], Range | None]

_MAX_DEPTH = 12
_KEEP_EVERY_ELEMENT = {
    *("reshape", "ravel", "flatten", "transpose", "swapaxes", "squeeze", "copy", "astype"),
    *(np.reshape, np.ravel, np.transpose, np.swapaxes, np.squeeze, np.copy, np.astype),
    *(np.array, np.asarray, np.expand_dims, np.broadcast_to, np.tile, np.flip, np.roll, np.sort),
}


def _is_size(value: object) -> TypeGuard[Size]:
    return type(value) is int or type(value) is _C.SymInt


def value_range(dataflow: Dataflow, value: object, depth: int = 0) -> Range | None:
    if _is_size(value):
        return ranges.constant(value)
    if type(value) is list and len(value) == 1:
        return value_range(dataflow, value[0], depth)
    if type(value) is not Node or type(meta := value.meta["val"]) is not ArrayMeta:
        return None
    if meta.dtype.kind not in "iu" or depth > _MAX_DEPTH or not value.op.startswith("call"):
        return None
    if not depth and (constant := dataflow.constant(value)) is not None:
        return Range(int(constant.min()), int(constant.max())) if constant.size else None
    if meta.dtype.kind != "i" or meta.dtype.itemsize < 4 or dataflow.write_count(value):
        return None
    if (progression := _progression(dataflow, value, depth)) is not None:
        first, step = progression
        last = first + (meta.shape[0] - 1) * step
        if known(step >= 0):
            return Range(first, last, known(step == 1))
        return Range(last, first, known(step == -1)) if known(step < 0) else None
    target, args = bare_target(value.target), value.args
    range_of = partial(value_range, dataflow, depth=depth + 1)
    if target in _KEEP_EVERY_ELEMENT or (target is operator.getitem and _takes_all(args[1])):
        return range_of(args[0]) if args else None
    if not args or not value.kwargs.keys() <= {"axis", "dtype", "kind"}:
        return None
    if target in _ELEMENTWISE:
        return ranges.elementwise(_ELEMENTWISE[target], [(range_of(x), _shape(x)) for x in args])
    return _OTHERS[target](value, range_of) if target in _OTHERS else None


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


def _takes_all(index: object) -> bool:
    return all(
        part is None
        or part is Ellipsis
        or (type(part) is slice and part.start is None and part.stop is None and part.step is None)
        for part in (index if type(index) is tuple else (index,))
    )


def _shape(value: object) -> Shape:
    if type(value) is list:
        return (len(value),)
    return array_meta(value).shape if type(value) is Node else ()


def _clipped(a: Range, *bounds: Range) -> Range | None:
    return ranges.minimum(ranges.maximum(a, bounds[0]), bounds[1]) if len(bounds) == 2 else None


def _filled(node: Node, range_of: RangeOf) -> Range | None:
    return range_of(node.args[1]) if len(node.args) > 1 else None


def _repeated(node: Node, range_of: RangeOf) -> Range | None:
    return range_of(node.args[0]) if len(node.args) > 1 and _is_size(node.args[1]) else None


def _axis_length(node: Node, default: int | None) -> Size | None:
    """The length of the axis that a call such as `argsort(x, axis)` worked along."""
    axis = node.args[1] if len(node.args) > 1 else node.kwargs.get("axis", default)
    if axis is None:
        return numel(_shape(node))
    return _shape(node)[axis] if type(axis) is int else None


def _positions(node: Node, range_of: RangeOf) -> Range | None:
    length = _axis_length(node, -1)
    return None if length is None else ranges.positions(length)


def _permuted(node: Node, range_of: RangeOf) -> Range | None:
    return ranges.positions(node.args[0]) if _is_size(node.args[0]) else range_of(node.args[0])


def _accumulated(node: Node, range_of: RangeOf) -> Range | None:
    length = _axis_length(node, None)
    return None if length is None else ranges.accumulated(range_of(node.args[0]), length)


def _joined(node: Node, range_of: RangeOf) -> Range | None:
    parts = node.args[:2] if bare_target(node.target) is np.append else node.args[0]
    if type(parts) not in (tuple, list):
        return None
    return ranges.joined([(range_of(part), _shape(part)) for part in parts])


_ELEMENTWISE: dict[Target, ranges.Step] = {
    **dict.fromkeys((np.add, operator.add), ranges.add),
    **dict.fromkeys((np.subtract, operator.sub), ranges.subtract),
    **dict.fromkeys((np.multiply, operator.mul), ranges.multiply),
    **dict.fromkeys((np.floor_divide, operator.floordiv), ranges.floor_divide),
    **dict.fromkeys((np.remainder, operator.mod), ranges.remainder),
    **dict.fromkeys((np.negative, operator.neg), ranges.negative),
    **dict.fromkeys((np.absolute, operator.abs), ranges.absolute),
    **dict.fromkeys((np.clip, "clip"), _clipped),
    np.minimum: ranges.minimum,
    np.maximum: ranges.maximum,
}
_OTHERS: dict[Target, Callable[[Node, RangeOf], Range | None]] = {
    **dict.fromkeys((np.zeros, np.zeros_like), lambda node, range_of: range_of(0)),
    **dict.fromkeys((np.ones, np.ones_like), lambda node, range_of: range_of(1)),
    **dict.fromkeys((np.full, np.full_like), _filled),
    **dict.fromkeys((np.repeat, "repeat"), _repeated),
    **dict.fromkeys((np.argsort, "argsort"), _positions),
    **dict.fromkeys((np.cumsum, "cumsum"), _accumulated),
    **dict.fromkeys((np.concatenate, np.stack, np.hstack, np.vstack, np.append), _joined),
    np.random.permutation: _permuted,
}
