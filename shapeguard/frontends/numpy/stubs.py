"""What the traced function calls in place of NumPy's functions, `len`, `min`, `max` and `math`.

NumPy's own protocols reach a proxy only when one is an argument itself. They miss `np.zeros(n)`,
`np.sum([a, b])` and `np.random.rand()`.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from shapeguard import _C
from shapeguard.frontends.numpy import custom
from shapeguard.frontends.numpy.methods import CACHED_FUNCTION
from shapeguard.frontends.numpy.operands import PLAIN_CLASS, plain
from shapeguard.frontends.numpy.proxy import (
    VALUE_PROXIES,
    ArrayProxy,
    CapturedProxy,
    ScalarProxy,
    running,
)
from shapeguard.frontends.numpy.rules import ANSWERED_WHILE_TRACING, INDEXERS, UFUNC_METHODS
from shapeguard.frontends.numpy.table import BY_TARGET
from shapeguard.fx.graph import map_leaves
from shapeguard.fx.recorder import unsupported
from shapeguard.symbols import OPERATORS

_NUMBERS = frozenset((bool, int, float, complex, *np.sctypeDict.values()))
_ROUNDING = (math.floor, math.ceil, math.trunc)
# These take iterables or integers, or give more than one number, and work on proxies as they are.
_UNTOUCHED_MATH = (
    *("prod", "fsum", "sumprod", "dist", "frexp", "modf"),
    *("gcd", "lcm", "isqrt", "comb", "perm", "factorial"),
)
MATH_FUNCTIONS = [
    function
    for name, function in vars(math).items()
    if type(function) is BuiltinFunctionType and name not in _UNTOUCHED_MATH
]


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


def _call_len(real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if len(args) == 1 and type(args[0]) in (ArrayProxy, CapturedProxy):
        return args[0]._length()
    return real(*args, **kwargs)


def _call_extreme(real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if kwargs or not args:
        return real(*args, **kwargs)
    if len(args) == 1 and type(args[0]) in (ArrayProxy, CapturedProxy):
        array = args[0]
        if array.ndim == 1 and array.dtype.kind in "biu":  # floats differ where there is a NaN
            return array.min() if real is min else array.max()
    values = list(args[0]) if len(args) == 1 else args
    classes = set(map(type, values))
    # Among values of several types the winner decides the type of the result, so that is a branch.
    if _C.SymInt in classes and classes <= {int, _C.SymInt}:
        return (_C.sym_min if real is min else _C.sym_max)(*values)
    if _C.SymFloat in classes and classes <= {float, _C.SymFloat}:
        return (_C.sym_min if real is min else _C.sym_max)(*values)
    if ScalarProxy in classes and len({value.__class__ for value in values}) == 1:
        return running.trace.call(BY_TARGET[real], (tuple(values),), {})
    return real(values)


def _call_math(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    values = running.trace.values
    if function in _ROUNDING and len(args) == 1 and type(args[0]) in VALUE_PROXIES:
        return values.converted(args[0], function)
    args = tuple(
        values.converted(arg, float) if type(arg) in VALUE_PROXIES else arg for arg in args
    )
    if kwargs or function in _ROUNDING or not any(type(arg) in PLAIN_CLASS for arg in args):
        return function(*args, **kwargs)
    if function is math.log and len(args) == 2:
        return _C.apply("log", args[0]) / _C.apply("log", args[1])
    if function in OPERATORS.values():
        return _C.apply(function.__name__, *args)
    return values.read(function, args, values.fresh(bool if "is" in function.__name__ else float))


def _call_isqrt(real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if len(args) == 1 and type(args[0]) is _C.SymInt and not kwargs:
        root = _C.apply("sqrt", args[0])
        if _C.require(root < 2.0**26, "isqrt is traced below 2**52, where floats are exact"):
            return math.trunc(root)
    return real(*args, **kwargs)


def _call_cached(real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A cache outlives the trace, so no symbol may enter it."""
    if real.__module__.startswith("einops."):  # its caches hold only what it can work out again
        return running.trace.lift(real.__wrapped__)(*args, **kwargs)

    def fixed(leaf: Any) -> Any:
        return plain(leaf) if type(leaf) in PLAIN_CLASS or type(leaf) is ScalarProxy else leaf

    args, kwargs = map_leaves((args, kwargs), fixed)
    return real(*args, **kwargs)


def _call_id(real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    captured = len(args) == 1 and type(args[0]) is CapturedProxy
    return id(args[0]._array) if captured else real(*args, **kwargs)


def _call_warnings_filter(real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if "error" in (*args[:1], kwargs.get("action")):
        raise unsupported("a filter that turns warnings into errors would not be replayed")
    return real(*args, **kwargs)


_INTERCEPTS: dict[int, Callable[[Any, Any, Any], Any]] = {
    id(len): _call_len,
    id(min): _call_extreme,
    id(max): _call_extreme,
    id(id): _call_id,
    id(math.isqrt): _call_isqrt,
    id(warnings.simplefilter): _call_warnings_filter,
    id(warnings.filterwarnings): _call_warnings_filter,
    **dict.fromkeys(map(id, MATH_FUNCTIONS), _call_math),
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
