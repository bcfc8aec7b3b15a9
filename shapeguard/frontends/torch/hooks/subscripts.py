"""Symbolic values inside subscripts, which torch would read as plain numbers."""

from __future__ import annotations

from typing import Any

import torch

from shapeguard.frontends.torch.hooks.literals import tensor_from_data
from shapeguard.frontends.torch.proxy import Proxy
from shapeguard.frontends.torch.rules.indexing import MASK_DTYPES
from shapeguard.frontends.torch.scalars import TORCH_SCALARS, Int
from shapeguard.frontends.torch.trace import Trace

_BASIC = frozenset((int, Int, slice, type(None), type(Ellipsis)))


def index_tensor(trace: Trace, func: Any, tensor: Any, index: Any, *value: Any) -> Any:
    """`tensor[index]` and `tensor[index] = value`."""
    if type(index) is tuple:
        index = tuple(_symbolic_part(trace, part) for part in index)
    else:
        index = _symbolic_part(trace, index)
    parts = index if type(index) is tuple else (index,)
    if Int in map(type, parts):
        tensor, index = _select_positions(tensor, parts)
    if value and type(value[0]) in TORCH_SCALARS:
        value = (torch.full((), value[0], dtype=tensor.dtype, device=tensor.device),)
    if value and type(value[0]) is Proxy and _BASIC.issuperset(map(type, parts)):
        return _assign(tensor[index], value[0])
    return func(tensor, index, *value)


def _assign(target: Proxy, value: Any) -> None:
    """torch would branch on whether the sizes are equal, where it only needs them to fit."""
    while value.ndim > target.ndim and value.shape[0] == 1:
        value = value.squeeze(0)
    target.copy_(value)


def _symbolic_part(trace: Trace, part: Any) -> Any:
    if type(part) is slice:
        bounds = (part.start, part.stop, part.step)
        return slice(*[x.item() if isinstance(x, torch.Tensor) else x for x in bounds])
    if type(part) is list and Int in map(type, part) and {Int, int} >= set(map(type, part)):
        return tensor_from_data(trace, torch.tensor, part)
    if type(part) is Proxy and not part.ndim and part.dtype in (torch.int64, torch.int32):
        return part.item()
    return part


def _axes_taken(part: Any) -> int:
    if part is None or part is Ellipsis or isinstance(part, bool):
        return 0
    if type(part) is slice or isinstance(part, int):
        return 1
    indices = torch.as_tensor(part)
    return indices.ndim if indices.dtype in MASK_DTYPES else 1


def _select_positions(tensor: Any, parts: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...]]:
    """Apply the symbolic positions first, as torch does with plain ones. Gives the rest too."""
    spare = tensor.ndim - sum(map(_axes_taken, parts))
    if spare < 0:
        raise IndexError(f"too many indices for tensor of dimension {tensor.ndim}")
    axis = 0
    for part in parts:
        if type(part) is Int:
            tensor = tensor.select(axis, part)
        else:
            axis += spare if part is Ellipsis else _axes_taken(part)
    return tensor, tuple(part for part in parts if type(part) is not Int)
