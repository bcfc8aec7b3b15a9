"""What the traced function calls in place of builtins, `math` and `warnings`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from shapeguard import _C
from shapeguard.adapters.numpy import scalar_union
from shapeguard.adapters.numpy.operands import PLAIN_CLASS, tiny_leaf
from shapeguard.adapters.numpy.proxy import (
    VALUE_PROXIES,
    ArrayProxy,
    CapturedProxy,
    EitherProxy,
    ScalarProxy,
    running,
)
from shapeguard.adapters.numpy.table import BY_TARGET
from shapeguard.errors import DataDependentError
from shapeguard.graph.recorder import unsupported
from shapeguard.ops.sizes import integer_root
from shapeguard.symbols import OPERATORS

_NUMBER_PROXIES = VALUE_PROXIES | {EitherProxy}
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


def _is_one_array(args: tuple[Any, ...]) -> bool:
    return len(args) == 1 and type(args[0]) in (ArrayProxy, CapturedProxy)


def _call_len(real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if _is_one_array(args):
        return args[0]._length()
    return real(*args, **kwargs)


def _call_extreme(real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if kwargs or not args:
        return real(*args, **kwargs)
    if _is_one_array(args) and args[0].ndim == 1:
        return running.trace.call(BY_TARGET[real], args, {})
    values = list(args[0]) if len(args) == 1 else args
    classes = set(map(type, values))
    # Among values of several types the winner decides the type of the result, so that is a branch.
    if _C.SymInt in classes and classes <= {int, _C.SymInt}:
        return (_C.sym_min if real is min else _C.sym_max)(*values)
    if _C.SymFloat in classes and classes <= {float, _C.SymFloat}:
        return (_C.sym_min if real is min else _C.sym_max)(*values)
    if classes == {ScalarProxy} and len({value.__class__ for value in values}) == 1:
        return running.trace.call(BY_TARGET[real], (tuple(values),), {})
    try:
        return real(values)
    except DataDependentError:
        if (number := scalar_union.extreme(running.trace, real, values)) is None:
            raise
        return number


def _call_fold(real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`sum`, `any` and `all` over an array would fix its length, or branch on each element."""
    if kwargs or not _is_one_array(args):
        return real(*args, **kwargs)
    (array,) = args
    if real is sum:  # of no rows it is Python's 0
        recorded = array.ndim and type(rows := array.shape[0]) is not int and _has_rows(rows)
    else:  # a branch can be decided if the array depends on no data
        recorded = array.ndim == 1 and not array._trace.dataflow.plan(array._trace.node_of(array))
    return running.trace.call(BY_TARGET[real], args, {}) if recorded else real(array)


def _has_rows(count: Any) -> bool:
    if _C.hint(count) is None:
        _C.check(count > 0, "the builtin sum is traced only for arrays that have rows")
    return bool(count > 0)


def _call_math(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    values = running.trace.values
    if function in _ROUNDING and len(args) == 1 and type(args[0]) in _NUMBER_PROXIES:
        return values.converted(args[0], function)
    args = tuple(
        values.converted(arg, float) if type(arg) in _NUMBER_PROXIES else arg for arg in args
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
        return integer_root(args[0])
    return real(*args, **kwargs)


def _call_id(real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    captured = len(args) == 1 and type(args[0]) is CapturedProxy
    return id(args[0]._array) if captured else real(*args, **kwargs)


def _call_hasattr(real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A stand-in has attributes that the real thing lacks, and lacks some that it has."""
    if args and (type(args[0]) in VALUE_PROXIES or type(args[0]) in PLAIN_CLASS):
        is_mapped = type(args[0]) is not ScalarProxy and args[0].__class__ is np.memmap
        args = (tiny_leaf(args[0]).view(np.memmap) if is_mapped else tiny_leaf(args[0]), *args[1:])
    return real(*args, **kwargs)


def _call_warnings_filter(real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if "error" in (*args[:1], kwargs.get("action")):
        raise unsupported("a filter that turns warnings into errors would not be replayed")
    return real(*args, **kwargs)


# By the id of the function. Each takes that function, then a call's arguments and keywords.
INTERCEPTS: dict[int, Callable[[Any, Any, Any], Any]] = {
    id(len): _call_len,
    id(min): _call_extreme,
    id(max): _call_extreme,
    **dict.fromkeys(map(id, (sum, any, all)), _call_fold),
    id(hasattr): _call_hasattr,
    id(id): _call_id,
    id(math.isqrt): _call_isqrt,
    id(warnings.simplefilter): _call_warnings_filter,
    id(warnings.filterwarnings): _call_warnings_filter,
    **dict.fromkeys(map(id, MATH_FUNCTIONS), _call_math),
}
