"""Keeps `len`, `min`, `max` and `math.sqrt` symbolic, which would otherwise fix a size, and
has `type` answer as in eager.

Stand-ins go into the globals of the modules that define the traced function and each `forward`,
for as long as any thread traces. They treat all but traced values as the originals do.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from shapeguard import _C
from shapeguard.frontends.torch.proxy import Proxy
from shapeguard.frontends.torch.scalars import Bool, Float, Int
from shapeguard.symbols import OPERATORS


def _length(value: Any, /) -> Any:
    return value.length() if type(value) is Proxy else len(value)


def _extreme(real: Any, symbolic: Any) -> Callable[..., Any]:
    def extreme(*args: Any, **kwargs: Any) -> Any:
        values = args[0] if len(args) == 1 else args
        if not kwargs and type(values) in (list, tuple, torch.Size):
            kinds = set(map(type, values))
            if Int in kinds and kinds <= {int, Int}:
                return symbolic(*values)
        return real(*args, **kwargs)

    return extreme


def _math_function(name: str) -> Callable[..., Any]:
    def function(*args: Any) -> Any:
        if len(args) == 1 and type(args[0]) in (Int, Float):
            return _C.apply(name, _C.apply("float", args[0]))
        return OPERATORS[name](*args)

    return function


class _LikeType(type):
    """`type(size) is int` and `type(x) is torch.Tensor` must take eager's branch."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not _Type:
            return super().__call__(*args, **kwargs)
        found = type(*args, **kwargs)
        if found is Proxy:
            return args[0].eager_class()
        return _PLAIN_CLASSES.get(found, found)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, type) if cls is _Type else super().__instancecheck__(value)

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, type) if cls is _Type else super().__subclasscheck__(other)


class _Type(type, metaclass=_LikeType):
    def __class_getitem__(cls, item: Any) -> Any:
        return type[item]


_PLAIN_CLASSES: dict[type, type] = {Int: int, Float: float, Bool: bool, type: _Type}
_MATH = ModuleType("math")
vars(_MATH).update(vars(math))
vars(_MATH).update({name: _math_function(name) for name in ("sqrt", "exp", "log", "log2", "log10")})
_BUILTINS = {
    "type": _Type,
    "len": _length,
    "min": _extreme(min, _C.sym_min),
    "max": _extreme(max, _C.sym_max),
}
_shadowed: dict[int, dict[str, Any]] = {}


def _is_users(namespace: dict[str, Any]) -> bool:
    return not str(namespace.get("__name__")).startswith(("torch.", "shapeguard.", "functools"))


def shadow_builtins(function: Any) -> None:
    while function is not None:
        namespace = getattr(function, "__globals__", None)
        if namespace is not None and id(namespace) not in _shadowed and _is_users(namespace):
            _shadowed[id(namespace)] = namespace
            for name, shadow in _BUILTINS.items():
                namespace.setdefault(name, shadow)
            if namespace.get("math") is math:
                namespace["math"] = _MATH
        function = getattr(function, "__wrapped__", None) or getattr(function, "func", None)


def remove_shadows() -> None:
    while _shadowed:
        _, namespace = _shadowed.popitem()
        for name, shadow in _BUILTINS.items():
            if namespace.get(name) is shadow:
                del namespace[name]
        if namespace.get("math") is _MATH:
            namespace["math"] = math
