"""Keeps `len`, `min`, `max` and `math` symbolic, which would otherwise fix a size, and has
`type` answer as in eager.

Stand-ins go into the globals of the modules that define the traced function and each `forward`,
and of the project's own modules that those import, for as long as any thread traces. They treat all
but traced values as the originals do.
"""

from __future__ import annotations

import math
import sys
import sysconfig
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import torch

from shapeguard import _C
from shapeguard.adapters.source_code import package_of
from shapeguard.adapters.torch.hooks import casts
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.scalars import Bool, Float, Int, lift, lower
from shapeguard.ops.sizes import integer_root
from shapeguard.symbols import OPERATORS

_NUMBERS = ((Int, int), (Float, float))


def _length(value: Any, /) -> Any:
    return value.length() if type(value) is Proxy else len(value)


def _extreme(real: Any, symbolic: Any) -> Callable[..., Any]:
    def extreme(*args: Any, **kwargs: Any) -> Any:
        values = args[0] if len(args) == 1 else args
        if not kwargs and type(values) in (list, tuple, torch.Size):
            kinds = set(map(type, values))
            # Among ints and floats the winner decides the type of the result, which is a branch.
            if any(own in kinds and kinds <= {plain, own} for own, plain in _NUMBERS):
                return symbolic(*values)
        return real(*args, **kwargs)

    return extreme


def _math_function(name: str) -> Callable[..., Any]:
    def function(*args: Any) -> Any:
        if {Int, Float}.isdisjoint(map(type, args)):
            return OPERATORS[name](*args)
        if name == "log" and len(args) == 2:
            return function(args[0]) / function(args[1])
        (value,) = args
        return _C.apply(name, _C.apply("float", value))

    return function


def _integer_root(value: Any, /) -> Any:
    return lift(integer_root(lower(value))) if type(value) is Int else math.isqrt(value)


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
_REAL_FUNCTIONS = "sqrt exp log log2 log10 sin cos tan asin acos atan sinh cosh tanh"
vars(_MATH).update({name: _math_function(name) for name in _REAL_FUNCTIONS.split()})
vars(_MATH).update(isqrt=_integer_root)
_BUILTINS = {
    "type": _Type,
    "len": _length,
    "min": _extreme(min, _C.sym_min),
    "max": _extreme(max, _C.sym_max),
}
_NEVER_SHADOWED = ("torch", "numpy", "shapeguard", "functools")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_shadowed: dict[int, dict[str, Any]] = {}


def _is_users(namespace: dict[str, Any]) -> bool:
    return package_of(namespace.get("__name__")) not in _NEVER_SHADOWED


def _project_modules(namespace: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The globals of the modules that it imports from, but for those of installed libraries."""
    for value in list(namespace.values()):
        if type(value) is FunctionType or issubclass(type(value), type):
            value = sys.modules.get(str(getattr(value, "__module__", None)))
        if type(value) is ModuleType and _is_project_file(vars(value).get("__file__")):
            yield vars(value)


def _is_project_file(path: Any) -> bool:
    return type(path) is str and "-packages" not in path and not path.startswith(_STANDARD_LIBRARY)


def _shadow_module(first: dict[str, Any]) -> None:
    pending = [first]
    while pending:
        namespace = pending.pop()
        if id(namespace) in _shadowed or not _is_users(namespace):
            continue
        _shadowed[id(namespace)] = namespace
        pending += _project_modules(namespace)
        for name, shadow in _BUILTINS.items():
            namespace.setdefault(name, shadow)
        casts.add_casts(namespace)
        if namespace.get("math") is math:
            namespace["math"] = _MATH


def shadow_builtins(function: Any) -> None:
    while function is not None:
        namespace = getattr(function, "__globals__", None)
        if namespace is not None and id(namespace) not in _shadowed:
            _shadow_module(namespace)
        function = getattr(function, "__wrapped__", None) or getattr(function, "func", None)


def remove_shadows() -> None:
    while _shadowed:
        _, namespace = _shadowed.popitem()
        for name, shadow in _BUILTINS.items():
            if namespace.get(name) is shadow:
                del namespace[name]
        if namespace.get("math") is _MATH:
            namespace["math"] = math
        casts.remove_casts(namespace)
