"""Lets a tracing thread see lifted methods on the user's classes.

While any trace uses a class, each of its methods and arrays is replaced by a descriptor. That gives
the original to every thread but one that is tracing.
"""

from __future__ import annotations

import threading
from enum import Enum
from functools import cache, cached_property
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from shapeguard.adapters.numpy.proxy import running
from shapeguard.containers import leaves

_LEFT_ALONE = frozenset(("__del__", "__hash__", "__eq__", "__getattribute__"))
CACHED_FUNCTION = type(cache(len))
_CODE = (
    CACHED_FUNCTION,
    FunctionType,
    staticmethod,
    classmethod,
    cached_property,
    ModuleType,
    np.ufunc,
    BuiltinFunctionType,
)
_STATEFUL = (np.ndarray, np.random.Generator, np.random.RandomState)
_lock = threading.RLock()
# For each diverted class: how many traces use it, and its members with their replacements.
_users: dict[type, int] = {}
_replaced: dict[type, dict[str, tuple[Any, Any]]] = {}


def _lifted(value: Any) -> Any:
    trace = running.trace
    return value if trace is None else trace.lift(value)


def _lifted_when_called(function: Any) -> Any:
    return function and (lambda *args: _lifted(function)(*args))


class _Diverted:
    def __init__(self, member: Any) -> None:
        self.__wrapped__ = member

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        member = self.__wrapped__
        if running.trace is not None:
            if type(member) in (staticmethod, classmethod):
                member = type(member)(_lifted(member.__func__))
            elif type(member) is cached_property and instance is not None:
                value = vars(instance)[member.attrname] = _lifted(member.func)(instance)
                return value
            elif type(member) is CACHED_FUNCTION and instance is not None:
                return MethodType(_lifted(member), instance)
            else:
                member = _lifted(member)
        bind = getattr(type(member), "__get__", None)
        return member if bind is None else bind(member, instance, owner)


def _replacement(member: Any) -> Any:
    if type(member) is property:
        accessors = map(_lifted_when_called, (member.fget, member.fset, member.fdel))
        return property(*accessors, doc=member.__doc__)  # type: ignore[misc]
    if type(member) in _CODE or type(member) is type(np.sum):
        return _Diverted(member)
    held = leaves(member) if type(member) in (list, tuple, dict) else [member]
    return _Diverted(member) if any(type(each) in _STATEFUL for each in held) else None


def divert(cls: type) -> bool:
    """False for a class that cannot be changed. Otherwise `release` must follow."""
    if cls.__flags__ & (1 << 8) or issubclass(cls, (Enum, BaseException, type)):
        return False
    with _lock:
        if cls not in _users:
            _replaced[cls] = {}
            for name, member in list(vars(cls).items()):
                left_alone = name in _LEFT_ALONE or (name[:2] == "__" and not callable(member))
                if not left_alone and (replacement := _replacement(member)) is not None:
                    type.__setattr__(cls, name, replacement)
                    _replaced[cls][name] = member, replacement
        _users[cls] = _users.get(cls, 0) + 1
    return True


def hooks_of(cls: type) -> list[tuple[str, Any, Any]]:
    """The name, the member and the replacement of all that is diverted on a class."""
    return [(name, *pair) for name, pair in _replaced[cls].items()]


def release(cls: type) -> None:
    with _lock:
        _users[cls] -= 1
        if not _users[cls]:
            del _users[cls]
            for name, (member, replacement) in _replaced.pop(cls).items():
                if vars(cls).get(name) is replacement:
                    type.__setattr__(cls, name, member)
