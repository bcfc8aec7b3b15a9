"""Symbolic values inside subscripts, which torch would read as plain numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from shapeguard._C import statically_known_true as known
from shapeguard.adapters.torch.hooks.literals import tensor_from_data
from shapeguard.adapters.torch.operators import aten
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.rules.indexing import MASK_DTYPES
from shapeguard.adapters.torch.scalars import TORCH_SCALARS, Bool, Int, lower
from shapeguard.adapters.torch.trace import Trace
from shapeguard.inputs import Size
from shapeguard.ops.sizes import meets

_SPARE_AXES = "the axes that an assigned value has beyond its target must have size 1"
_BASIC = frozenset((int, Int, slice, type(None), type(Ellipsis)))


def index_tensor(
    trace: Trace, func: Callable[..., object], tensor: Any, index: object, *value: Any
) -> object:
    """`tensor[index]` and `tensor[index] = value`."""
    if type(index) is tuple:
        index = tuple(_kept_symbolic(trace, part) for part in index)
    else:
        index = _kept_symbolic(trace, index)
    parts = index if type(index) is tuple else (index,)
    is_basic = _BASIC.issuperset(map(type, parts))
    if Int in map(type, parts):
        tensor, index = _select_positions(tensor, parts)
    if is_basic and not value and type(index) is tuple and _has_only_plain_slices(index):
        return _sliced(trace, tensor, index)
    if value and type(value[0]) in TORCH_SCALARS:
        value = (torch.full((), value[0], dtype=tensor.dtype, device=tensor.device),)
    if value and type(value[0]) is Proxy and is_basic:
        _assign(tensor if _takes_all(tensor, parts) else tensor[index], value[0])
        return None
    return func(tensor, index, *value)


def _has_only_plain_slices(parts: tuple[object, ...]) -> bool:
    slices = [part for part in parts if type(part) is slice]
    bounds = [bound for each in slices for bound in (each.start, each.stop)]
    return (
        any(map(_is_from_the_start, slices))
        and all(each.step is None for each in slices)
        and all(each is None or type(each) is Int or _is_short_int(each) for each in bounds)
        and sum(part is Ellipsis for part in parts) < 2
    )


def _is_from_the_start(part: slice) -> bool:
    return part.start is None or (type(part.start) is int and part.start == 0)


def _is_whole(part: object, size: Size) -> bool:
    """Whether it is a slice that certainly takes all of an axis."""
    if type(part) is not slice or part.step is not None or not _is_from_the_start(part):
        return False
    is_number = type(part.stop) is Int or _is_short_int(part.stop)
    return part.stop is None or (is_number and known(lower(part.stop) >= size))


def _takes_all(tensor: torch.Tensor, parts: tuple[object, ...]) -> bool:
    if not all(type(part) is slice or part is Ellipsis for part in parts):
        return False
    at = parts.index(Ellipsis) if Ellipsis in parts else len(parts)
    filled = (*parts[:at], *[slice(None)] * _spare_axes(tensor, parts), *parts[at + 1 :])
    return len(filled) == tensor.ndim and all(map(_is_whole, filled, map(lower, tensor.shape)))


def _is_short_int(value: object) -> bool:
    return type(value) is int and value.bit_length() < 63


def _sliced(trace: Trace, tensor: torch.Tensor, parts: tuple[Any, ...]) -> torch.Tensor:
    """Basic indexing that records no slice for a `:`. torch skips one only along an axis whose size
    is a plain int."""
    spare, result, axis = _spare_axes(tensor, parts), tensor, 0
    for part in parts:
        if part is None:
            result = result.unsqueeze(axis)
        elif type(part) is int:
            result, axis = result.select(axis, part), axis - 1
        elif part is Ellipsis:
            axis += spare - 1
        elif not _is_whole(part, size := lower(result.size(axis))):
            result = aten.slice.Tensor(result, axis, part.start, part.stop)
            if (
                result.requires_grad
                and _is_from_the_start(part)
                and not known(lower(part.stop) < size)
            ):
                trace.gradients.note_maybe_whole(result)
        axis += 1
    return aten.alias.default(tensor) if result is tensor else result


def _assign(target: Proxy, value: torch.Tensor) -> None:
    """torch would branch on whether the sizes are equal, where it only needs them to fit."""
    while value.ndim > target.ndim and meets(lower(value.shape[0]) == 1, _SPARE_AXES):
        value = value.squeeze(0)
    if target.requires_grad and target.ndim and value.is_cpu and not value.ndim:
        target.fill_(value)  # as in eager; its derivative has another layout
    else:
        target.copy_(value)


def _kept_symbolic(trace: Trace, part: Any) -> object:
    """One part of an index, in a form whose symbolic values torch will not specialise."""
    if type(part) is Bool:  # torch would take it for position 0 or 1, where a bool is a mask
        return bool(part)
    if type(part) in (list, tuple) and Bool in map(type, part):
        part = [bool(each) if type(each) is Bool else each for each in part]
    if type(part) is slice:
        bounds = (part.start, part.stop, part.step)
        return slice(*[x.item() if isinstance(x, torch.Tensor) else x for x in bounds])
    if type(part) is list and Int in map(type, part) and {Int, int} >= set(map(type, part)):
        return tensor_from_data(trace, torch.tensor, part)
    if type(part) is Proxy and not part.ndim and part.dtype in (torch.int64, torch.int32):
        return part.item()
    return part


def _axes_taken(part: object) -> int:
    if part is None or part is Ellipsis or isinstance(part, (bool, Bool)):
        return 0
    if type(part) is slice or isinstance(part, (int, Int)):
        return 1
    indices = torch.as_tensor(part)
    return indices.ndim if indices.dtype in MASK_DTYPES else 1


def _spare_axes(tensor: torch.Tensor, parts: tuple[object, ...]) -> int:
    spare: int = tensor.ndim - sum(map(_axes_taken, parts))
    if spare < 0:
        raise IndexError(f"too many indices for tensor of dimension {tensor.ndim}")
    return spare


def _select_positions(
    tensor: torch.Tensor, parts: tuple[object, ...]
) -> tuple[torch.Tensor, tuple[object, ...]]:
    """Apply the symbolic integers of an index first, as torch does with plain ones. Gives the
    result and the rest of the index."""
    spare, axis = _spare_axes(tensor, parts), 0
    for part in parts:
        if type(part) is Int:
            tensor = tensor.select(axis, part)
        else:
            axis += spare if part is Ellipsis else _axes_taken(part)
    return tensor, tuple(part for part in parts if type(part) is not Int)
