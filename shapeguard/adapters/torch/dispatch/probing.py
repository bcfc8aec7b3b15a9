"""Runs torch itself on stand-in tensors, to learn result dtypes and the errors that it raises."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import torch

from shapeguard import _C
from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.operators import Operator
from shapeguard.adapters.torch.tensor_meta import CPU, Form, forms_in
from shapeguard.graph.graph import map_leaves
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.ops.sizes import ShapeMismatch, numel

# The args and kwargs of a call, with forms for tensors, and our own symbolic values.
Described: TypeAlias = tuple[Sequence[Any], Mapping[str, Any]]

# Operands of up to this many elements may be allocated to get eager's own error.
_SMALL = 1 << 18
_INDEXING = ("select", "index", "embedding", "gather", "scatter", "take")
_INDEX_DTYPES = (torch.int32, torch.int64)
TINY_SCALARS: dict[type, float] = {_C.SymInt: 1, _C.SymFloat: 1.0, _C.SymBool: True}


class _CannotRun(Exception):
    """A size has no hint, or an operand is too large to allocate."""


def _run(operator: Operator, arguments: Described, stand_in: Callable[[object], object]) -> object:
    with private.eager():
        args, kwargs = map_leaves(arguments, stand_in)
        return operator.call(*args, **kwargs)


def _tiny(place: Callable[[torch.device], torch.device], leaf: object) -> object:
    if type(leaf) is Form:
        return torch.ones((1,) * leaf.ndim, dtype=leaf.dtype, device=place(leaf.device))
    return TINY_SCALARS.get(type(leaf), leaf)


def on_tiny_operands(operator: Operator, arguments: Described) -> object:
    """The operator's result where every axis has size 1.

    Each device's kernels take and give dtypes of their own. But a meta kernel checks too few, and
    an index that is out of range must not reach an accelerator, so the CPU stands in for those.
    """
    tensors = forms_in((*arguments[0], *arguments[1].values()))
    has_indices = not operator.is_pointwise and any(x.dtype in _INDEX_DTYPES for x in tensors)
    if has_indices or any(x.device.type == "meta" for x in tensors):
        return _run(operator, arguments, partial(_tiny, lambda device: CPU))
    return on_own_devices(operator, arguments)


def on_own_devices(operator: Operator, arguments: Described) -> object:
    return _run(operator, arguments, partial(_tiny, lambda device: device))


def _hinted(value: object) -> object:
    found = _C.hint(value) if type(value) in SYMBOLIC_TYPES else value
    if found is None and value is not None:
        raise _CannotRun
    return found


def _stand_ins(device: str, scalar: Callable[[Any], Any]) -> Callable[[object], object]:
    def stand_in(leaf: object) -> object:
        if type(leaf) is torch.device:
            return torch.device(device)
        if type(leaf) is not Form:
            return scalar(leaf)
        shape, strides = ([scalar(each) for each in sizes] for sizes in (leaf.shape, leaf.strides))
        extent = 1 + sum(max(size - 1, 0) * step for size, step in zip(shape, strides, strict=True))
        if device == "meta":
            return torch.empty_strided(shape, strides, dtype=leaf.dtype, device=device)
        if max(extent, numel(shape)) > _SMALL:
            raise _CannotRun
        return torch.zeros(extent, dtype=leaf.dtype, device=device).as_strided(shape, strides)

    return stand_in


def _on_device(operator: Operator, arguments: Described, device: str) -> Described:
    if any(each.name == "device" and each.kwarg_only for each in operator.parameters):
        return arguments[0], {**arguments[1], "device": torch.device(device)}
    return arguments


def on_meta_tensors(
    operator: Operator, arguments: Described, scalar: Callable[[object], object]
) -> object:
    """`scalar` turns each size and symbolic argument into what the kernel is to see."""
    return _run(operator, _on_device(operator, arguments, "meta"), _stand_ins("meta", scalar))


def eager_error(operator: Operator, arguments: Described, suspected: Exception) -> Exception | None:
    """What eager raises at the hints, where a rule or a kernel raised `suspected`.

    None if eager works there, or if nothing says that it fails.
    """
    is_mismatch = isinstance(suspected, ShapeMismatch)
    if is_mismatch:
        indexing = "range" in str(suspected) and operator.family.startswith(_INDEXING)
        suspected = (IndexError if indexing else RuntimeError)(f"{operator.family}: {suspected}")
    # torch's meta kernels miss some mistakes, so our own rules have the benefit of the doubt.
    found = suspected if is_mismatch else None
    with warnings.catch_warnings(action="ignore"):
        try:
            if _is_large(on_meta_tensors(operator, arguments, _hinted)):
                return found
        except _CannotRun:
            return suspected
        except Exception as error:
            if not private.is_missing_kernel_error(error):
                found = error
        if found is None or operator.draws or not operator.is_aten:
            return found
        try:
            on_stand_ins = _stand_ins("cpu", _hinted)
            _run(operator, _on_device(operator, arguments, "cpu"), on_stand_ins)
        except _CannotRun:
            return found
        except Exception as error:
            return error
    return None


def _is_large(result: object) -> bool:
    if isinstance(result, (list, tuple)):
        return any(map(_is_large, result))
    with private.eager():
        return isinstance(result, torch.Tensor) and result.numel() > _SMALL
