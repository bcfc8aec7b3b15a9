"""Passes on what is known of the elements of integer tensors that are made from sizes alone."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.rules.factories import arange_bounds
from shapeguard.adapters.torch.scalars import TorchSize, lower
from shapeguard.adapters.torch.tensor_meta import last_offset
from shapeguard.containers import leaves
from shapeguard.inputs import Condition, Size
from shapeguard.ops import ranges
from shapeguard.ops.ranges import Range
from shapeguard.ops.sizes import LONGEST_AXIS_BITS

_WIDE = (torch.int64, torch.int32)
_SIZES = (int, _C.SymInt)
_LARGEST_TABLE = 1 << 16


class Quotient(NamedTuple):
    numerator: Size
    divisor: int


class Values(NamedTuple):
    """What is known of a tensor's elements, until its memory is written to."""

    ends: Range | None = None
    # A start and a step: the element at storage offset `i` is `start + step * i`. That gives the
    # range of every view.
    progression: tuple[Size, Size] | None = None
    # What `tolist` would give, for a tensor that was made from a literal.
    literal: object = None
    # Its only element. Only a proof takes that from a buffer, as no guard covers a buffer's data.
    size: Size | None = None
    quotient: Quotient | None = None
    truth: Condition | None = None


def known_of(tensor: object) -> Values | None:
    if type(tensor) is not Proxy or tensor.memory.writes:
        return None
    found = tensor.known_values
    if found and found.literal is not None and found.ends is None and tensor.dtype in _WIDE:
        elements = np.array(found.literal)
        if elements.size:
            found = found._replace(ends=Range(int(elements.min()), int(elements.max())))
    return found


def constant_of(tensor: Proxy) -> object:
    found = known_of(tensor)
    return None if found is None else copy.deepcopy(found.literal)


def size_of(tensor: Proxy) -> Size | None:
    found = known_of(tensor)
    return None if found is None else found.size


def range_of(value: Any) -> Range | None:
    if type(number := lower(value)) in _SIZES:
        return ranges.constant(number)
    found = known_of(value)
    return None if found is None else found.ends


def _operand(value: object) -> ranges.Operand:
    return range_of(value), value.form.shape if type(value) is Proxy else ()


def _within(ends: Range | None) -> Values | None:
    return None if ends is None else Values(ends)


def _of_progression(tensor: Proxy, start: Size, step: Size) -> Values:
    form = tensor.form
    first = start + step * form.offset
    last = start + step * last_offset(form.shape, form.strides, form.offset)
    if known(step < 0):
        first, last = last, first
    is_unit = type(step) is int and abs(step) == 1 and form.is_row_major
    return Values(Range(first, last, is_unit or known(step == 0)), (start, step))


def of_buffer(tensor: Proxy, real: torch.Tensor) -> Values | None:
    """For a table such as BERT's `position_ids`, which counts up or is all one number."""
    if real.dtype not in _WIDE or not 1 < real.numel() <= _LARGEST_TABLE or real.is_meta:
        return None
    flat = real.flatten()
    start, step = int(flat[0]), int(flat[1] - flat[0])
    evenly_spaced = bool((flat.diff() == step).all()) and (real.is_contiguous() or not step)
    return (
        _of_progression(tensor, start - step * int(real.storage_offset()), step)
        if evenly_spaced
        else None
    )


def _arange(result: Proxy, *args: object, **options: object) -> Values | None:
    start, _, step = map(lower, arange_bounds(*args))
    return _of_progression(result, start, step) if range_of(start) and type(step) is int else None


def _filled(result: Proxy, value: TorchSize) -> Values | None:
    return _of_progression(result, lower(value), 0) if range_of(value) else None


def _some_elements(result: Proxy, x: Proxy, *args: object, **options: object) -> Values | None:
    found = known_of(x)
    return _of_progression(result, *found.progression) if found and found.progression else None


def _every_element(result: Proxy, x: Proxy, *args: object, **options: object) -> Values | None:
    """For an operator whose result, unless it is empty, holds every element of `x`."""
    found = known_of(x)
    if found is None:
        return None
    same_storage_order = result.memory is x.memory and result.form.exact and x.form.is_row_major
    return Values(found.ends, found.progression if same_storage_order else None)


def _elementwise(step: ranges.Step) -> Callable[..., Values | None]:
    def follow(result: Proxy, *args: object, alpha: object = 1) -> Values | None:
        operands, scales = args[:2], (alpha, *args[2:])  # some overloads take `alpha` by position
        if not all(type(each) is int and each == 1 for each in scales):
            return None
        return _within(ranges.elementwise(step, list(map(_operand, operands))))

    return follow


def _divided(result: Proxy, x: object, by: object, rounding_mode: str = "floor") -> Values | None:
    ends = range_of(x)
    if ends is None or (rounding_mode != "floor" and not known(ends.least >= 0)):
        return None
    return _elementwise(ranges.floor_divide)(result, x, by)


def _accumulated(result: Proxy, x: Proxy, dim: int, **options: object) -> Values | None:
    return _within(ranges.accumulated(range_of(x), x.form.shape[dim])) if x.ndim else None


def _joined(result: Proxy, parts: list[Proxy], dim: int = 0) -> Values | None:
    return _within(ranges.joined(list(map(_operand, parts))))


def _clamped(result: Proxy, x: Proxy, low: object = None, high: object = None) -> Values | None:
    ends = range_of(x)
    for bound, step in ((low, ranges.maximum), (high, ranges.minimum)):
        if bound is not None:
            ends = ranges.elementwise(step, [(ends, result.form.shape), _operand(bound)])
    return _within(ends)


def _sort_indices(result: Proxy, x: Proxy, *args: object, **options: object) -> Values | None:
    """They hold each position along the sorted axis once."""
    axis = args[0] if args else options.get("dim", -1)
    return Values(ranges.positions(x.form.shape[axis])) if x.ndim and type(axis) is int else None


_FOLLOWERS: dict[str, Callable[..., Values | None]] = {
    "arange": _arange,
    "randperm": lambda result, n, **options: Values(ranges.positions(lower(n))),
    **dict.fromkeys(
        ("zeros", "zeros_like", "new_zeros"), lambda result, *_, **__: _filled(result, 0)
    ),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), lambda result, *_, **__: _filled(result, 1)),
    **dict.fromkeys(
        ("full", "full_like", "new_full"), lambda result, *args, **_: _filled(result, args[-1])
    ),
    "add": _elementwise(ranges.add),
    "sub": _elementwise(ranges.subtract),
    "rsub": _elementwise(lambda a, b: ranges.subtract(b, a)),
    "mul": _elementwise(ranges.multiply),
    **dict.fromkeys(("floor_divide", "div"), _divided),
    "remainder": _elementwise(ranges.remainder),
    "neg": _elementwise(ranges.negative),
    "abs": _elementwise(ranges.absolute),
    **dict.fromkeys(("sort", "argsort"), _sort_indices),
    "cumsum": _accumulated,
    **dict.fromkeys(("cat", "stack"), _joined),
    "clamp": _clamped,
    **dict.fromkeys(("slice", "select", "narrow"), _some_elements),
    **dict.fromkeys(
        ("view", "reshape", "flatten", "unsqueeze", "squeeze", "expand"), _every_element
    ),
    **dict.fromkeys(
        ("expand_as", "view_as", "repeat", "permute", "transpose", "t"), _every_element
    ),
    **dict.fromkeys(
        ("alias", "detach", "clone", "contiguous", "to", "_to_copy", "flip"), _every_element
    ),
    **dict.fromkeys(("roll", "tile", "unflatten", "type_as"), _every_element),
}


def _fits_int64(value: Size) -> bool:
    """A tensor's arithmetic wraps around where Python's does not. This adds a guard, unless it
    would take an impossibly long axis to get that far."""
    fits = (value >= -(2**63)) & (value < 2**63)
    if type(fits) is not _C.SymBool:
        return bool(fits)
    fits_or_impossible: Condition = fits
    for symbol in _C.env_of(fits)._symbols:
        if symbol.hint is not None and symbol.min is not None:  # not data, nor an int argument
            fits_or_impossible |= symbol.value > 2**LONGEST_AXIS_BITS
    return known(fits_or_impossible) or _C.guard_or_false(fits)


def follower_of(
    family: str,
) -> Callable[[object, Sequence[object], Mapping[str, object]], None] | None:
    """What to call with an operator's result and arguments, to pass on what is known."""
    follow = _FOLLOWERS.get(family)
    if follow is None:
        return None

    def apply(result: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
        result = result[1] if family == "sort" else result
        if result.form.dtype in _WIDE and result.known_values is None:
            result.known_values = found = follow(result, *args, **kwargs)
            if found and found.ends and not result.form.shape and result.form.dtype is torch.int64:
                operands = [x for x in leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
                are_sizes = all(type(x) is Proxy and size_of(x) is not None for x in operands)
                if are_sizes and found.ends.is_constant:
                    size = found.ends.least
                    is_exact = not operands or _fits_int64(size)
                    result.known_values = found._replace(size=size) if is_exact else None

    return apply
