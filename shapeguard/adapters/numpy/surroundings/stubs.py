"""What the traced function calls in place of the functions that must record themselves.

NumPy's own protocols reach a proxy only when one is an argument itself. They miss `np.zeros(n)`,
`np.sum([a, b])` and `np.random.rand()`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from shapeguard.adapters.numpy import custom
from shapeguard.adapters.numpy.operands import PLAIN_CLASS, plain
from shapeguard.adapters.numpy.proxy import (
    ScalarProxy,
    running,
)
from shapeguard.adapters.numpy.real_arrays import is_traceable
from shapeguard.adapters.numpy.rules import ANSWERED_WHILE_TRACING, INDEXERS, UFUNC_METHODS
from shapeguard.adapters.numpy.surroundings import standard
from shapeguard.adapters.numpy.surroundings.methods import CACHED_FUNCTION
from shapeguard.adapters.numpy.table import BY_TARGET
from shapeguard.graph.graph import map_leaves

_NUMBERS = frozenset((bool, int, float, complex, *np.sctypeDict.values()))


class Stub:
    """Has the attributes of the function that it stands for, and compares equal to it."""

    __slots__ = ("_intercept", "_real")

    def __init__(self, real: Any, intercept: Callable[[Any, Any, Any], Any]) -> None:
        self._real = real
        self._intercept = intercept

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if running.trace is None:
            return self._real(*args, **kwargs)
        return self._intercept(self._real, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._real, name)
        is_method = name in UFUNC_METHODS and type(self._real) is np.ufunc
        return Stub(member, _call_ufunc_method) if is_method else member

    def __getitem__(self, key: Any) -> Any:
        if running.trace is None:
            return self._real[key]
        return call_numpy(INDEXERS[id(self._real)], (key,), {})

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._real)

    def __eq__(self, other: object) -> bool:
        return bool(self._real == (other._real if type(other) is Stub else other))

    def __hash__(self) -> int:
        return hash(self._real)

    def __repr__(self) -> str:
        return repr(self._real)


def call_numpy(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if type(function) is type and issubclass(function, np.generic) and _all_numbers(args):
        return function(*args, **kwargs)
    return running.trace.call_function(function, args, kwargs)


def _all_numbers(args: tuple[Any, ...]) -> bool:
    return _NUMBERS.issuperset(map(type, args))


def _call_ufunc(ufunc: np.ufunc, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not kwargs and _all_numbers(args):
        return ufunc(*args)
    return running.trace.call_ufunc(ufunc, "__call__", args, kwargs)


def _call_ufunc_method(method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return running.trace.call_ufunc(method.__self__, method.__name__, args, kwargs)


def _call_cached(real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A cache outlives the trace, so no symbol may enter it."""
    if real.__module__.startswith("einops."):  # its caches hold only what it can work out again
        return running.trace.lift(real.__wrapped__)(*args, **kwargs)

    def fixed(leaf: Any) -> Any:
        return plain(leaf) if type(leaf) in PLAIN_CLASS or type(leaf) is ScalarProxy else leaf

    args, kwargs = map_leaves((args, kwargs), fixed)
    with running.trace.draws.allowed():
        result = real(*args, **kwargs)
    return _from_cache(result)


def _from_cache(value: Any) -> Any:
    """An array is read-only, since the cache may or may not give the same one again."""
    if type(value) is np.ndarray and is_traceable(value.dtype):
        return running.trace.untraced.adopt(value)
    return tuple(map(_from_cache, value)) if type(value) is tuple else running.trace.lift(value)


_INTERCEPTS: dict[int, Callable[[Any, Any, Any], Any]] = {
    **standard.INTERCEPTS,
    **dict.fromkeys(INDEXERS, call_numpy),
    **{id(op.target): call_numpy for op in BY_TARGET.values() if op.name.startswith("np.")},
    **dict.fromkeys(map(id, ANSWERED_WHILE_TRACING), call_numpy),
}


def stub_for(value: Any) -> Stub | None:
    if (rule := custom.rule_for(value)) is not None:
        return Stub(value, partial(custom.call, rule))
    if type(value) is np.ufunc:
        return Stub(value, _call_ufunc)
    if type(value) is CACHED_FUNCTION:
        return Stub(value, _call_cached)
    if (intercept := _INTERCEPTS.get(id(value))) is not None:
        return Stub(value, intercept)
    public = callable(value) and getattr(np, str(getattr(value, "__name__", "")), None) is value
    return Stub(value, call_numpy) if public else None
