"""Asking torch itself, with stand-in tensors: for result dtypes, and for the errors it raises."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import torch

from shapeguard import _C
from shapeguard.frontends.shapes.sizes import numel
from shapeguard.frontends.torch import private
from shapeguard.frontends.torch.forms import Form
from shapeguard.frontends.torch.operators import Operator
from shapeguard.fx.graph import map_leaves
from shapeguard.fx.recorder import SYMBOLIC_TYPES

# Operands of up to this many elements may be allocated to get eager's own error.
_SMALL = 1 << 18
TINY_SCALARS = {_C.SymInt: 1, _C.SymFloat: 1.0, _C.SymBool: True}


class _NoHint(Exception):
    pass


def _run(operator: Operator, arguments: Any, stand_in: Callable[[Any], Any]) -> Any:
    with private.eager():
        args, kwargs = map_leaves(arguments, stand_in)
        return operator.call(*args, **kwargs)


def _tiny(leaf: Any) -> Any:
    if type(leaf) is Form:
        return torch.ones((1,) * leaf.ndim, dtype=leaf.dtype, device="cpu")
    return TINY_SCALARS.get(type(leaf), leaf)


def on_tiny_operands(operator: Operator, arguments: Any) -> Any:
    """The operator's result where every axis has size 1. `arguments` is (args, kwargs)."""
    return _run(operator, arguments, _tiny)


def _hinted(value: Any) -> Any:
    found = _C.hint(value) if type(value) in SYMBOLIC_TYPES else value
    if found is None and value is not None:
        raise _NoHint
    return found


def _stand_ins(device: str, scalar: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def stand_in(leaf: Any) -> Any:
        if type(leaf) is torch.device:
            return torch.device(device)
        if type(leaf) is not Form:
            return scalar(leaf)
        shape, strides = ([scalar(each) for each in sizes] for sizes in (leaf.shape, leaf.strides))
        extent = 1 + sum(max(size - 1, 0) * step for size, step in zip(shape, strides, strict=True))
        if device == "meta":
            return torch.empty_strided(shape, strides, dtype=leaf.dtype, device=device)
        if max(extent, numel(shape)) > _SMALL:
            raise _NoHint
        return torch.zeros(extent, dtype=leaf.dtype, device=device).as_strided(shape, strides)

    return stand_in


def _on_device(operator: Operator, arguments: Any, device: str) -> Any:
    if any(each.name == "device" and each.kwarg_only for each in operator.parameters):
        return arguments[0], {**arguments[1], "device": torch.device(device)}
    return arguments


def on_meta_tensors(operator: Operator, arguments: Any, scalar: Callable[[Any], Any]) -> Any:
    """`scalar` turns each size and symbolic argument into what the kernel is to see."""
    return _run(operator, _on_device(operator, arguments, "meta"), _stand_ins("meta", scalar))


def on_zeros(operator: Operator, arguments: Any) -> Any:
    """The operator's result for small operands full of zeros, or NotImplemented if too large."""
    try:
        return _run(operator, _on_device(operator, arguments, "cpu"), _stand_ins("cpu", _hinted))
    except _NoHint:
        return NotImplemented


def eager_error(operator: Operator, arguments: Any, suspected: Exception) -> Exception | None:
    """What eager raises at the hints, or None if it works. Untold, it is `suspected`."""
    found: Exception | None = None
    with warnings.catch_warnings(action="ignore"):
        try:
            result = on_meta_tensors(operator, arguments, _hinted)
            with private.eager():
                results = result if isinstance(result, (list, tuple)) else [result]
                if any(isinstance(r, torch.Tensor) and r.numel() > _SMALL for r in results):
                    return None
        except _NoHint:
            return suspected
        except NotImplementedError:
            found = suspected
        except Exception as error:
            found = error
        if operator.is_random or not operator.is_aten:
            return found
        try:
            return found if on_zeros(operator, arguments) is NotImplemented else None
        except Exception as error:
            return error
