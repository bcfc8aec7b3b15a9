"""What `rewriting` puts in place of Python's own expressions. Plain values behave as before."""

from __future__ import annotations

import operator
import re
from typing import Any

import numpy as np

from shapeguard import _C
from shapeguard.adapters.numpy.operands import PLAIN_CLASS
from shapeguard.adapters.numpy.proxy import PROXIES, ArrayProxy, CapturedProxy, running
from shapeguard.adapters.numpy.surroundings.casts import number

_ARRAYS = (ArrayProxy, CapturedProxy)
_NUMERIC_FIELD = re.compile(r"%%|%[-+ #\d.]*[diouxXeEfFgG]")


def same(a: Any, b: Any) -> bool:
    classes = {type(a), type(b)}
    if _C.SymBool in classes and classes <= {_C.SymBool, bool}:
        return bool(a) is bool(b)
    if a is not b and _C.SymInt in classes and classes <= {_C.SymInt, int}:
        return bool(a == b) and -5 <= a <= 256  # CPython has one object for each of these
    if running.trace is not None and bool not in classes:
        running.trace.recorder.compares_identity = True
    if a is not b and classes.issubset(_ARRAYS):
        return bool(a._trace.layouts.are_one_array(a, b))
    return a is b


def different(a: Any, b: Any) -> bool:
    return not same(a, b)


def decided(subject: Any) -> Any:
    """For a `match` against True or False."""
    if type(subject) is tuple:
        return tuple(map(decided, subject))
    return bool(subject) if type(subject) is _C.SymBool else subject


def inverted(value: Any) -> Any:
    """Python inverts a bool as an int."""
    return _C.sym_ite(value, -2, -1) if type(value) is _C.SymBool else ~value


def whole(callee: Any, value: Any) -> Any:
    """`int(round(v))` and `int(n // 2)` are habits, and not requests for a guard."""
    if callee is not int:
        return callee(value)
    return value if type(value) is _C.SymInt else number(int, value)


class Delayed:
    """`range(n)` or `list(range(n))` as an index, until it is known what it indexes."""

    def __init__(self, callee: Any, *args: Any) -> None:
        self._callee, self._args = callee, args

    def _symbolic_bounds(self) -> tuple[Any, ...]:
        if self._callee is list:
            return self._args[0]._symbolic_bounds()  # type: ignore[no-any-return]
        is_range = self._callee is range and len(self._args) <= 3
        classes = set(map(type, self._args))
        return self._args if is_range and classes - {int} == {_C.SymInt} else ()

    def resolved(self, in_array: bool) -> Any:
        if in_array and (bounds := self._symbolic_bounds()):
            return running.trace.call_function(np.arange, bounds, {})
        return self._callee(*(_resolved(each, False) for each in self._args))


def _resolved(part: Any, in_array: bool) -> Any:
    return part.resolved(in_array) if type(part) is Delayed else part


class Indexed:
    """Takes an index that holds a `Delayed`."""

    def __init__(self, container: Any) -> None:
        self._container = container

    def _index(self, index: Any) -> Any:
        in_array = type(self._container) in _ARRAYS and running.trace is not None
        if type(index) is tuple:
            return tuple(_resolved(part, in_array) for part in index)
        return _resolved(index, in_array)

    def __getitem__(self, index: Any) -> Any:
        return self._container[self._index(index)]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._container[self._index(index)] = value

    def __delitem__(self, index: Any) -> None:
        operator.delitem(self._container, self._index(index))


class _Named(str):
    """A symbol's text, which takes a number's format."""

    def __format__(self, spec: str) -> str:
        return str(self)


def shown(value: Any) -> Any:
    """Printing fixes no size and needs no value."""
    return _Named(value) if type(value) in PLAIN_CLASS else value


def interpolated(template: str, values: Any) -> str:
    each = values if type(values) is tuple else (values,)
    if any(type(value) in PLAIN_CLASS or type(value) in PROXIES for value in each):
        template = _NUMERIC_FIELD.sub(lambda field: "%%" if field[0] == "%%" else "%s", template)
    return template % values  # type: ignore[no-any-return]
