"""Classes that the user's code calls: `float(loss)`, `np.float32(n)`, `type(x)`.

Such a name must stay the class itself in `isinstance(x, float)` or `dtype=np.float32`, so it is
replaced only where the bytecode shows that it is about to be called.
"""

from __future__ import annotations

import dis
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial
from types import CodeType
from typing import Any

import numpy as np

from shapeguard import _C
from shapeguard.adapters.numpy import expressions
from shapeguard.adapters.numpy.operands import PLAIN_CLASS
from shapeguard.adapters.numpy.proxy import PROXIES, VALUE_PROXIES, EitherProxy, current
from shapeguard.adapters.numpy.surroundings.stubs import call_numpy
from shapeguard.adapters.numpy.table import BY_TARGET


@lru_cache(maxsize=4096)
def _callee_offsets(code: CodeType) -> frozenset[int]:
    """A call's callee is the longest expression that starts where the call does and ends sooner."""
    by_start: defaultdict[Any, list[tuple[Any, dis.Instruction]]] = defaultdict(list)
    for instruction in dis.get_instructions(code):
        span = instruction.positions
        if span is not None and None not in span:
            end = span.end_lineno, span.end_col_offset
            by_start[span.lineno, span.col_offset].append((end, instruction))
    offsets = set()
    for group in by_start.values():
        for call_end, call in group:
            inside = [end for end, _ in group if end < call_end]
            if call.opname in ("CALL", "CALL_KW", "CALL_FUNCTION_EX") and inside:
                offsets |= {each.offset for end, each in group if end == max(inside)}
    return frozenset(offsets)


def number(cls: type, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs:
        (value,) = args
        if type(value) in VALUE_PROXIES or type(value) is EitherProxy:
            return value._trace.values.converted(value, cls)
        # `int(n)` is how the user asks for a guard.
        if type(value) is _C.SymFloat or (type(value) in PLAIN_CLASS and cls is float):
            return expressions.converted(value, cls)
    return cls(*args, **kwargs)


def _type(value: Any) -> Any:
    cls = type(value)
    return value.__class__ if cls in PROXIES else PLAIN_CLASS.get(cls, cls)


def _ndarray(*args: Any, **kwargs: Any) -> Any:
    """Without a buffer it is `np.empty`."""
    is_empty = len(args) <= 2 and kwargs.keys() <= {"shape", "dtype", "order"}
    return call_numpy(np.empty, args, kwargs) if is_empty else np.ndarray(*args, **kwargs)


_CASTS: dict[type, Callable[..., Any]] = {
    int: partial(number, int),
    float: partial(number, float),
    np.ndarray: _ndarray,
    type: lambda *args, **kwargs: type(*args, **kwargs) if args[1:] else _type(*args, **kwargs),
}


def cast_if_called(cls: type) -> Any:
    """For a lookup made on behalf of the frame two up."""
    if cls not in _CASTS and cls not in BY_TARGET:
        return current().lift(cls)
    frame = sys._getframe(2)
    if frame.f_lasti not in _callee_offsets(frame.f_code):
        return cls
    return _CASTS.get(cls) or (lambda *args, **kwargs: call_numpy(cls, args, kwargs))
