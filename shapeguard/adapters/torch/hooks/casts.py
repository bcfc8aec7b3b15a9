"""Keeps `int(n / 2)`, `float(n)` and `int(tensor)` symbolic in the user's modules.

`int` must stay the class itself in `isinstance(x, int)` or `dtype=int`. So its stand-in is kept
in a module's globals under a key that matches only where the name is about to be called.
"""

from __future__ import annotations

import math
import operator
import sys
from functools import partial
from typing import Any

import torch

from shapeguard import _C
from shapeguard.adapters.torch.bytecode import is_loading_callee
from shapeguard.adapters.torch.scalars import Bool, Float, Int
from shapeguard.adapters.torch.trace import running


class _WhereCalled(str):
    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, name: object) -> bool:
        return str.__eq__(self, name) is True and is_loading_callee(sys._getframe(1))


def _cast(cls: type, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or kwargs:
        return cls(*args, **kwargs)
    (value,) = args
    # `int(n)` is how the user asks for a guard.
    if type(value) is Int and cls is int:
        return int(value)
    if running.trace is not None and isinstance(value, torch.Tensor):
        value = value.item()
    if type(value) not in (Int, Float, Bool):
        return cls(value)
    if type(value) is Bool:
        value = _C.sym_ite(value, 1, 0)
    made = math.trunc(value) if cls is int else _C.apply("float", value)
    if type(made) in (Int, Float):
        made.is_cast = True
    return made


_CASTS = {_WhereCalled(cls.__name__): partial(_cast, cls) for cls in (int, float)}


def add_casts(namespace: dict[str, Any]) -> None:
    for key, cast in _CASTS.items():
        if str(key) not in namespace:
            namespace[key] = cast


def remove_casts(namespace: dict[str, Any]) -> None:
    for key in _CASTS:
        namespace.pop(key, None)
    # Python looks globals up more slowly in a dict that has ever held a key like these. The steps
    # that rebuild it run in one call, so that no other thread sees it empty.
    kept: dict[str, Any] = {}
    steps: tuple[Any, ...] = (
        partial(kept.update, namespace.items()),
        namespace.clear,
        partial(namespace.update, kept),
    )
    list(map(operator.call, steps))
