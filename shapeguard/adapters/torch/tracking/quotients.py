"""Sizes that a model works out in tensors of one element, as audio codecs do their padding.

Only a proof follows them through floats and comparisons, since only a proof may assume that buffers
keep their contents.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import torch

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.scalars import lower
from shapeguard.adapters.torch.tracking import values
from shapeguard.adapters.torch.tracking.values import Quotient
from shapeguard.inputs import Condition, Size
from shapeguard.ops import ranges
from shapeguard.ops.sizes import ceil_div, greater, lesser

# Below this, rounding to float32 never carries a quotient to or past an integer.
_LIMIT = 1 << 20
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
FAMILIES = frozenset((*_COMPARISONS, "div", "add", "sub", "ceil", "floor", "to", "_to_copy"))


def of_size(size: Size) -> values.Values:
    return values.Values(ranges.constant(size), size=size)


def truth_of(tensor: Proxy) -> Condition | None:
    found = values.known_of(tensor)
    return None if found is None else found.truth


def extreme(is_greatest: bool, tensors: list[Any]) -> object:
    """Python's `max` or `min` of tensors that hold sizes, with no branch. Else NotImplemented."""
    sizes = [values.size_of(each) if type(each) is Proxy else None for each in tensors]
    found = [size for size in sizes if size is not None]
    if len(found) < len(sizes):
        return NotImplemented
    result: Any = reduce(torch.maximum if is_greatest else torch.minimum, tensors)
    result.known_values = of_size(reduce(greater if is_greatest else lesser, found))
    return result


def _quotient(value: Any) -> Quotient | None:
    if type(value) is not Proxy:
        return Quotient(size, 1) if type(size := lower(value)) in (int, _C.SymInt) else None
    if (found := values.known_of(value)) is None:
        return None
    return Quotient(found.size, 1) if found.size is not None else found.quotient


def follow(
    family: str, result: object, args: Sequence[object], kwargs: Mapping[str, object]
) -> None:
    if type(result) is not Proxy or result.form.shape or _quotient(result) is not None:
        return
    is_cast = family in ("to", "_to_copy")
    operands = [each for x in args[: 1 if is_cast else None] if (each := _quotient(x)) is not None]
    if is_cast and operands and operands[0].divisor == 1 and result.dtype is torch.int64:
        result.known_values = of_size(operands[0].numerator)
    elif is_cast or kwargs or len(operands) != len(args):
        return
    elif family in _COMPARISONS and all(map(_is_integer, args)):
        truth = _COMPARISONS[family](*(each.numerator for each in operands))
        result.known_values = values.Values(truth=truth)
    elif result.dtype in (torch.float32, torch.float64):
        made = _computed(family, *operands)
        if made is not None and all(map(_is_small, (made, *operands))):
            result.known_values = values.Values(quotient=made)


def _is_integer(value: object) -> bool:
    return type(value) is not Proxy or value.dtype is torch.int64


def _is_small(value: Quotient) -> bool:
    return value.divisor < _LIMIT and known(
        (value.numerator > -_LIMIT) & (value.numerator < _LIMIT)
    )


def _computed(
    family: str, a: Quotient, b: Quotient | None = None, *more: object
) -> Quotient | None:
    if b is None:
        return Quotient((ceil_div if family == "ceil" else operator.floordiv)(*a), 1)
    if more or b.divisor != 1:
        return None
    if family == "div":
        is_plain = a.divisor == 1 and type(b.numerator) is int and b.numerator > 0
        return Quotient(a.numerator, int(b.numerator)) if is_plain else None
    shift = b.numerator * a.divisor
    return Quotient(a.numerator + shift if family == "add" else a.numerator - shift, a.divisor)
