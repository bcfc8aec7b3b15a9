"""Arrays and generators inside a holder that cannot be copied, such as a set or a masked array.

The arrays cannot be lifted, so what is computed from them alone becomes a constant. The trace
is therefore guarded on their contents, and a write to one is undone and refused.
"""

from __future__ import annotations

import gc
from collections import ChainMap, deque
from collections.abc import Callable
from types import BuiltinFunctionType, FrameType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from shapeguard.adapters.numpy.draws import GENERATORS
from shapeguard.adapters.numpy.real_arrays import is_traceable

_HOLDERS = (set, frozenset, deque, ChainMap, MappingProxyType, dict, list, tuple)
_NOT_STATE = (type, ModuleType, FunctionType, BuiltinFunctionType, FrameType, list, tuple, set)
# An object's attributes may lie in a dict, which is a level of its own.
_GENERATOR_DEPTH = 4


def arrays_in(holder: Any, is_users: Callable[[str], bool]) -> list[Any]:
    found, seen, pending = [], set(), [holder]
    while pending:
        value = pending.pop()
        cls = type(value)
        if id(value) in seen or issubclass(cls, type):
            continue
        seen.add(id(value))
        if issubclass(cls, np.ndarray):
            plain = np.asarray(value)
            if plain.dtype == object:
                pending += plain.flat
            elif plain.flags.writeable and is_traceable(plain.dtype):
                found.append(plain)
            pending += getattr(value, "__dict__", {}).values()  # such as a mask
        elif issubclass(cls, _HOLDERS) or is_users(cls.__module__):
            pending += gc.get_referents(value)
    return found


def generators_in(holder: Any, searched: dict[int, Any]) -> list[Any]:
    """Those among its attributes and theirs, where a library's distribution keeps its own."""
    found, level = [], [holder]
    for _ in range(_GENERATOR_DEPTH):
        new = {
            id(each): each
            for each in level
            if id(each) not in searched and not issubclass(type(each), _NOT_STATE)
        }
        searched.update(new)
        level = list(filter(gc.is_tracked, gc.get_referents(*new.values())))
        found += [each for each in level if type(each) in GENERATORS]
    return found
