"""Arrays inside a holder that cannot be copied, such as a set or an object with a finaliser.

They cannot be lifted, so what the function computes from them alone becomes a constant. The trace
is therefore guarded on their contents, and a write to one is undone and refused.
"""

from __future__ import annotations

import gc
from collections import ChainMap, deque
from collections.abc import Callable
from types import MappingProxyType
from typing import Any

import numpy as np

from shapeguard.frontends.numpy.real_arrays import is_traceable

_HOLDERS = (set, frozenset, deque, ChainMap, MappingProxyType, dict, list, tuple)


def arrays_in(holder: Any, is_users: Callable[[str], bool]) -> list[Any]:
    found, seen, pending = [], set(), [holder]
    while pending:
        value = pending.pop()
        cls = type(value)
        if id(value) in seen or issubclass(cls, type):
            continue
        seen.add(id(value))
        if cls is np.ndarray and value.flags.writeable and is_traceable(value.dtype):
            found.append(value)
        elif issubclass(cls, _HOLDERS) or is_users(cls.__module__):
            pending += gc.get_referents(value)
    return found
