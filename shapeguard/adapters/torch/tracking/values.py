"""What is known of the elements of integer tensors that are made from sizes alone.

That turns `table[arange(n)]` into a requirement on `n`, where any other index is an assumption.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.rules.factories import arange_bounds
from shapeguard.adapters.torch.scalars import lower
from shapeguard.adapters.torch.strides import is_one
from shapeguard.inputs import Size
from shapeguard.ops.sizes import greater, lesser, numel

_WIDE = (torch.int64, torch.int32)
_SIZES = (int, _C.SymInt)
_LARGEST_TABLE = 1 << 16


class Values(NamedTuple):
    """They hold for as long as the tensor's memory has not been written to."""

    least: Size | None = None
    greatest: Size | None = None
    # The element at storage offset `i` is `line[0] + line[1] * i`, so every view's range is known.
    line: tuple[Size, Size] | None = None
    # As `tolist` would give them, for a tensor written out in the program.
    literal: Any = None
    # Every integer from `least` to `greatest` is there.
    gapless: bool = False


def _known(tensor: Any) -> Values | None:
    if type(tensor) is not Proxy or tensor.memory.writes:
        return None
    found: Values | None = tensor.known_values
    if found and found.literal is not None and found.least is None and tensor.dtype in _WIDE:
        elements = np.array(found.literal)
        if elements.size:
            found = found._replace(least=int(elements.min()), greatest=int(elements.max()))
    return found


def _is_gapless(value: Any) -> bool:
    found = _known(value)
    return found is not None and found.gapless


def constant_of(tensor: Proxy) -> Any:
    found = _known(tensor)
    return None if found is None else copy.deepcopy(found.literal)


def range_of(value: Any) -> tuple[Size, Size] | None:
    if type(number := lower(value)) in _SIZES:
        return number, number
    found = _known(value)
    if found is None or found.least is None or found.greatest is None:
        return None
    return found.least, found.greatest


def _on_line(tensor: Proxy, start: Size, step: Size) -> Values:
    form = tensor.form
    span = _C.sym_sum([(n - 1) * s for n, s in zip(form.shape, form.strides, strict=True)])
    first, last = start + step * form.offset, start + step * (form.offset + span)
    if known(step < 0):
        first, last = last, first
    is_unit = type(step) is int and abs(step) == 1 and form.is_row_major
    return Values(first, last, (start, step), gapless=is_unit or known(step == 0))


def of_buffer(tensor: Proxy, real: torch.Tensor) -> Values | None:
    """For a table such as BERT's `position_ids`, which counts up or is all one number."""
    if real.dtype not in _WIDE or not 1 < real.numel() <= _LARGEST_TABLE or real.is_meta:
        return None
    flat = real.flatten()
    start, step = int(flat[0]), int(flat[1] - flat[0])
    evenly_spaced = bool((flat.diff() == step).all()) and (real.is_contiguous() or not step)
    return (
        _on_line(tensor, start - step * int(real.storage_offset()), step) if evenly_spaced else None
    )


def _arange(result: Proxy, *args: Any, **options: Any) -> Values | None:
    start, _, step = map(lower, arange_bounds(*args))
    return _on_line(result, start, step) if range_of(start) and type(step) is int else None


def _filled(result: Proxy, value: Any) -> Values | None:
    return _on_line(result, lower(value), 0) if range_of(value) else None


def _part(result: Proxy, x: Proxy, *args: Any, **options: Any) -> Values | None:
    found = _known(x)
    return _on_line(result, *found.line) if found and found.line else None


def _whole(result: Proxy, x: Proxy, *args: Any, **options: Any) -> Values | None:
    """Every element of `x` is in the result, unless that is empty."""
    found = _known(x)
    if found is None:
        return None
    on_line = result.memory is x.memory and result.form.exact and x.form.is_row_major
    return Values(found.least, found.greatest, found.line if on_line else None, None, found.gapless)


def _combined(combine: Callable[..., Any], *, shifts: bool = False) -> Callable[..., Values | None]:
    def follow(result: Proxy, a: Any, b: Any, alpha: Any = 1, **options: Any) -> Values | None:
        left, right = range_of(a), range_of(b)
        if left is None or right is None or type(alpha) is not int or alpha != 1:
            return None
        tensors = [each for each in (a, b) if type(each) is Proxy]
        if len(tensors) == 2:
            # The extremes meet only if no axis varies in both operands.
            axes = zip(reversed(a.form.shape), reversed(b.form.shape), strict=False)
            varies = not (known(left[0] == left[1]) or known(right[0] == right[1]))
            if varies and not all(is_one(m) or is_one(n) for m, n in axes):
                return None
        low, high = combine(*left, *right)
        return Values(low, high, gapless=shifts and all(map(_is_gapless, tensors)))

    return follow


def _scaled(low: Size, high: Size, factor: Size, same_factor: Size) -> tuple[Any, Any]:
    if not known(factor == same_factor):
        return None, None
    return lesser(low * factor, high * factor), greater(low * factor, high * factor)


def _divided(result: Proxy, x: Any, by: Any, rounding_mode: str = "floor") -> Values | None:
    ends, by = range_of(x), lower(by)
    if ends is None or type(by) not in _SIZES or not known(by > 0):
        return None
    if rounding_mode != "floor" and not known(ends[0] >= 0):
        return None
    return Values(ends[0] // by, ends[1] // by, gapless=_is_gapless(x))


def _remainder(result: Proxy, x: Any, by: Any) -> Values | None:
    ends, by = range_of(x), lower(by)
    if ends and _is_gapless(x) and type(by) in _SIZES and known(by > 0) and known(ends[0] == 0):
        return Values(0, lesser(ends[1], by - 1), gapless=True)
    return None


def _negated(result: Proxy, x: Proxy) -> Values | None:
    ends = range_of(x)
    return ends and Values(-ends[1], -ends[0], gapless=_is_gapless(x))


def _absolute(result: Proxy, x: Proxy) -> Values | None:
    if (ends := range_of(x)) is None or not _is_gapless(x):
        return None
    low, high = ends
    return Values(greater(greater(low, -high), 0), greater(-low, high), gapless=True)


def _counted(result: Proxy, x: Proxy, dim: int, **options: Any) -> Values | None:
    """`ones.cumsum(dim)`."""
    ends = range_of(x)
    if ends is None or not x.ndim or not all(known(end == 1) for end in ends):
        return None
    return Values(1, x.form.shape[dim], gapless=True)


def _joined(result: Proxy, parts: list[Proxy], dim: int = 0) -> Values | None:
    ranges = [ends for each in parts if (ends := range_of(each))]
    if len(ranges) < len(parts) or not all(known(numel(each.form.shape) > 0) for each in parts):
        return None
    lows, highs = zip(*ranges, strict=True)
    return Values(reduce(lesser, lows), reduce(greater, highs))


def _clamped(result: Proxy, x: Proxy, low: Any = None, high: Any = None) -> Values | None:
    ends = range_of(x)
    for bound, pick in ((low, greater), (high, lesser)):
        if ends is not None and bound is not None:
            limit = range_of(bound) if type(bound) is not Proxy else None
            ends = limit and (pick(ends[0], limit[0]), pick(ends[1], limit[0]))
    return ends and Values(*ends)


_FOLLOWERS: dict[str, Callable[..., Values | None]] = {
    "arange": _arange,
    "randperm": lambda result, n, **options: Values(0, lower(n) - 1, gapless=True),
    **dict.fromkeys(
        ("zeros", "zeros_like", "new_zeros"), lambda result, *_, **__: _filled(result, 0)
    ),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), lambda result, *_, **__: _filled(result, 1)),
    **dict.fromkeys(
        ("full", "full_like", "new_full"), lambda result, *args, **_: _filled(result, args[-1])
    ),
    "add": _combined(lambda a, b, c, d: (a + c, b + d), shifts=True),
    "sub": _combined(lambda a, b, c, d: (a - d, b - c), shifts=True),
    "rsub": _combined(lambda a, b, c, d: (c - b, d - a), shifts=True),
    **dict.fromkeys(("floor_divide", "div"), _divided),
    "remainder": _remainder,
    "neg": _negated,
    "abs": _absolute,
    "cumsum": _counted,
    **dict.fromkeys(("cat", "stack"), _joined),
    "mul": _combined(_scaled),
    "clamp": _clamped,
    **dict.fromkeys(("slice", "select", "narrow"), _part),
    **dict.fromkeys(("view", "reshape", "flatten", "unsqueeze", "squeeze", "expand"), _whole),
    **dict.fromkeys(("expand_as", "view_as", "repeat", "permute", "transpose", "t"), _whole),
    **dict.fromkeys(("alias", "detach", "clone", "contiguous", "to", "_to_copy", "flip"), _whole),
    **dict.fromkeys(("roll", "tile", "unflatten", "type_as"), _whole),
}


def follower_of(family: str) -> Callable[[Any, Any, Any], None] | None:
    """What to call with an operator's result and arguments, to pass on what is known."""
    follow = _FOLLOWERS.get(family)
    if follow is None:
        return None

    def apply(result: Any, args: Any, kwargs: Any) -> None:
        if result.form.dtype in _WIDE and result.known_values is None:
            result.known_values = follow(result, *args, **kwargs)

    return apply
