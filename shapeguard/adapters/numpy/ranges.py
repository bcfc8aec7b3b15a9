"""The least and greatest element of an integer array that is made from sizes alone."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.adapters.numpy.dataflow import Dataflow
from shapeguard.adapters.numpy.runtime import bare_target
from shapeguard.graph.graph import Node
from shapeguard.inputs import ArrayMeta, Shape, Size
from shapeguard.ops.sizes import choose, greater, lesser, numel
from shapeguard.ops.slicing import slice_extent


class Range(NamedTuple):
    """Both ends are attained unless the array is empty. If gapless, so is all between them."""

    least: Size
    greatest: Size
    gapless: bool = False


RangeOf = Callable[[Any], Range | None]

_MAX_DEPTH = 12
_KEEP_EVERY_ELEMENT = {
    *("reshape", "ravel", "flatten", "transpose", "swapaxes", "squeeze", "copy", "astype"),
    *(np.reshape, np.ravel, np.transpose, np.swapaxes, np.squeeze, np.copy, np.astype),
    *(np.array, np.asarray, np.expand_dims, np.broadcast_to, np.tile, np.flip, np.roll, np.sort),
}


def _is_size(value: Any) -> bool:
    return type(value) is int or type(value) is _C.SymInt


def value_range(dataflow: Dataflow, value: Any, depth: int = 0) -> Range | None:
    if _is_size(value):
        return Range(value, value, True)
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
        ranges = [each for arg in args if (each := range_of(arg)) is not None]
        apart = len(ranges) == len(args) and (len(args) == 1 or _vary_apart(*map(_shape, args)))
        return _ELEMENTWISE[target](*ranges) if apart else None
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


def _takes_all(index: Any) -> bool:
    return all(
        part is None
        or part is Ellipsis
        or (type(part) is slice and part.start is None and part.stop is None and part.step is None)
        for part in (index if type(index) is tuple else (index,))
    )


def _shape(value: Any) -> Shape:
    if type(value) is list:
        return (len(value),)
    return value.meta["val"].shape if type(value) is Node else ()


def _vary_apart(*shapes: Shape) -> bool:
    """Whether broadcasting pairs every element of an operand with every element of the others."""
    axes = zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return all(sum(not known(size == 1) for size in sizes) <= 1 for sizes in axes)


def _rising(function: Callable[[Size, Size], Size], a: Range, b: Range) -> Range:
    """For a function that grows by at most 1 when an argument does."""
    ends = function(a.least, b.least), function(a.greatest, b.greatest)
    return Range(*ends, a.gapless and b.gapless)


def _negative(a: Range) -> Range:
    return Range(-a.greatest, -a.least, a.gapless)


def _absolute(a: Range) -> Range | None:
    if not (a.gapless or known(a.least >= 0) or known(a.greatest <= 0)):
        return None
    least = greater(greater(a.least, -a.greatest), 0)
    return Range(least, greater(-a.least, a.greatest), a.gapless)


def _product(a: Range, b: Range) -> Range | None:
    if not (known(a.least >= 0) and known(b.least >= 0)):
        return None
    return Range(a.least * b.least, a.greatest * b.greatest)


def _quotient(a: Range, b: Range) -> Range | None:
    if not (known(a.least >= 0) and known(b.least > 0)):
        return None
    gapless = a.gapless and known(b.least == b.greatest)
    return Range(a.least // b.greatest, a.greatest // b.least, gapless)


def _remainder(a: Range, b: Range) -> Range | None:
    if not (a.gapless and known(b.least == b.greatest) and known(b.least > 0)):
        return None
    wraps = a.least // b.least != a.greatest // b.least
    return Range(
        choose(wraps, 0, a.least % b.least), choose(wraps, b.least - 1, a.greatest % b.least)
    )


def _clipped(a: Range, *bounds: Range) -> Range | None:
    return _rising(lesser, _rising(greater, a, bounds[0]), bounds[1]) if len(bounds) == 2 else None


def _filled(node: Node, range_of: RangeOf) -> Range | None:
    return range_of(node.args[1]) if len(node.args) > 1 else None


def _repeated(node: Node, range_of: RangeOf) -> Range | None:
    return range_of(node.args[0]) if len(node.args) > 1 and _is_size(node.args[1]) else None


def _axis_length(node: Node, default: int | None) -> Size | None:
    """Of the axis along which a function of one array and an axis has worked."""
    axis = node.args[1] if len(node.args) > 1 else node.kwargs.get("axis", default)
    if axis is None:
        return numel(_shape(node))
    return _shape(node)[axis] if type(axis) is int else None


def _positions(node: Node, range_of: RangeOf) -> Range | None:
    length = _axis_length(node, -1)
    return None if length is None else Range(0, length - 1, True)


def _permuted(node: Node, range_of: RangeOf) -> Range | None:
    return Range(0, node.args[0] - 1, True) if _is_size(node.args[0]) else range_of(node.args[0])


def _accumulated(node: Node, range_of: RangeOf) -> Range | None:
    """Only of one value throughout."""
    each, length = range_of(node.args[0]), _axis_length(node, None)
    if each is None or length is None or not known(each.least == each.greatest):
        return None
    total = each.least * length
    return Range(lesser(each.least, total), greater(each.least, total), known(each.least == 1))


def _joined(node: Node, range_of: RangeOf) -> Range | None:
    """An empty part adds neither of its ends."""
    parts = node.args[:2] if bare_target(node.target) is np.append else node.args[0]
    if type(parts) not in (tuple, list):
        return None
    least: Size = 0
    greatest: Size = 0
    count: Size = 0
    for part in parts:
        if (each := range_of(part)) is None:
            return None
        low = choose(count == 0, each.least, lesser(least, each.least))
        high = choose(count == 0, each.greatest, greater(greatest, each.greatest))
        size = numel(_shape(part))
        least, greatest = choose(size == 0, least, low), choose(size == 0, greatest, high)
        count += size
    return Range(least, greatest)


_ELEMENTWISE: dict[Any, Callable[..., Range | None]] = {
    **dict.fromkeys((np.add, operator.add), partial(_rising, operator.add)),
    **dict.fromkeys(
        (np.subtract, operator.sub), lambda a, b: _rising(operator.add, a, _negative(b))
    ),
    **dict.fromkeys((np.multiply, operator.mul), _product),
    **dict.fromkeys((np.floor_divide, operator.floordiv), _quotient),
    **dict.fromkeys((np.remainder, operator.mod), _remainder),
    **dict.fromkeys((np.negative, operator.neg), _negative),
    **dict.fromkeys((np.absolute, operator.abs), _absolute),
    **dict.fromkeys((np.clip, "clip"), _clipped),
    np.minimum: partial(_rising, lesser),
    np.maximum: partial(_rising, greater),
}
_OTHERS: dict[Any, Callable[[Node, RangeOf], Range | None]] = {
    **dict.fromkeys((np.zeros, np.zeros_like), lambda node, range_of: range_of(0)),
    **dict.fromkeys((np.ones, np.ones_like), lambda node, range_of: range_of(1)),
    **dict.fromkeys((np.full, np.full_like), _filled),
    **dict.fromkeys((np.repeat, "repeat"), _repeated),
    **dict.fromkeys((np.argsort, "argsort"), _positions),
    **dict.fromkeys((np.cumsum, "cumsum"), _accumulated),
    **dict.fromkeys((np.concatenate, np.stack, np.hstack, np.vstack, np.append), _joined),
    np.random.permutation: _permuted,
}
