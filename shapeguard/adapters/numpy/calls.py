"""What is called in place of NumPy's functions, and of the builtins that loop over an array.

NumPy's own protocols reach a proxy only when one is an argument itself. They miss `np.zeros(n)`,
`np.sum([a, b])` and `np.random.rand()`.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from shapeguard import _C
from shapeguard.adapters.numpy import custom, scalar_union, validation
from shapeguard.adapters.numpy.proxy import PROXIES, RandomProxy, ScalarProxy
from shapeguard.adapters.numpy.rules import ANSWERED_WHILE_TRACING, UFUNC_METHODS
from shapeguard.adapters.numpy.rules.random import RANDOM_METAS
from shapeguard.adapters.numpy.table import BY_TARGET
from shapeguard.adapters.numpy.trace import Trace
from shapeguard.capture import Capture, files, unrepeatable
from shapeguard.errors import DataDependentError
from shapeguard.graph.graph import leaves_in
from shapeguard.graph.recorder import unsupported
from shapeguard.inputs import PLAIN_CLASS, Size, Source

_NUMBERS = frozenset((bool, int, float, complex, *np.sctypeDict.values()))
_TRACED = PROXIES | PLAIN_CLASS.keys()
_GLOBAL = np.random.random_sample.__self__  # type: ignore[attr-defined]
_READERS = (np.load, np.loadtxt, np.genfromtxt, np.fromfile)


def is_recorded(function: object) -> bool:
    if not getattr(function, "__hash__", None):
        return False
    op = BY_TARGET.get(function)
    return function in ANSWERED_WHILE_TRACING or (op is not None and op.name.startswith("np."))


def replacement(trace: Trace, capture: Capture, function: Any) -> Callable[..., object] | None:
    """What to call in place of `function`, with the same parameters, or None."""
    if (rule := custom.rule_for(function)) is not None:
        return lambda *args, **kwargs: custom.call(rule, function, args, kwargs)
    kind, owner = type(function), None
    if kind is np.ufunc:
        return partial(_call_ufunc, trace, capture, function, "__call__")
    if kind is FunctionType and validation.is_comparing_assert(function):
        return partial(validation.compare, function)
    if kind is np.vectorize:
        return partial(_call_vectorized, capture, function)
    if function is np.may_share_memory:
        return trace.layouts.may_share_memory
    if function is np.geterr or function is np.get_printoptions:
        trace.settings_read.add(function)
    if function is np.datetime64:
        return partial(_make_date, capture)
    if function is np.ndarray:
        return partial(_construct, trace, capture)
    if kind.__module__ in ("builtins", "numpy") or "cython" in kind.__name__:
        if is_recorded(function) or (
            vars(np).get(str(getattr(function, "__name__", ""))) is function and kind is not type
        ):
            return partial(_call, trace, capture, function)
        owner = getattr(function, "__self__", None)
    if type(owner) is np.ufunc and function.__name__ in UFUNC_METHODS:
        return partial(_call_ufunc, trace, capture, owner, function.__name__)
    if type(owner) in RANDOM_METAS and trace.has_real_generators and owner is not _GLOBAL:
        return partial(_draw_for_real, function)
    if type(owner) in RANDOM_METAS:  # a generator that came from code that is not followed
        held = RandomProxy.capturing(
            trace, Source.object(owner, "generator"), RANDOM_METAS[type(owner)]
        )
        return getattr(held, function.__name__)  # type: ignore[no-any-return]
    return None


def _runs_for_real(capture: Capture, args: tuple[object, ...], kwargs: dict[str, object]) -> bool:
    is_allowed = capture.is_concrete or capture.computes_constants
    return is_allowed and _TRACED.isdisjoint(map(type, leaves_in((args, kwargs))))


def _call(
    trace: Trace,
    capture: Capture,
    function: Callable[..., object],
    /,
    *args: object,
    **kwargs: object,
) -> object:
    if type(function) is type and issubclass(function, np.generic) and _all_numbers(args):
        return function(*args, **kwargs)
    if function in _READERS and args:
        files.note(capture, args[0])
    if _runs_for_real(capture, args, kwargs):
        if (op := BY_TARGET.get(function)) is None or not op.draws:
            return function(*args, **kwargs)
        if capture.computes_constants and _is_seeded(function, args, kwargs):
            trace.has_real_generators = True
            return function(*args, **kwargs)
    return trace.call_function(function, args, kwargs)


def _is_seeded(function: object, args: tuple[object, ...], kwargs: dict[str, object]) -> bool:
    """Whether the call makes a generator that gives the same numbers each time."""
    seed = args[0] if args else kwargs.get("seed")
    is_maker = function is np.random.default_rng or function in RANDOM_METAS
    return is_maker and seed is not None and seed is not _GLOBAL


def _draw_for_real(method: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    if not _TRACED.isdisjoint(map(type, leaves_in((args, kwargs)))):
        raise unsupported("a generator that a package needs as a constant is given a traced value")
    return method(*args, **kwargs)


def _make_date(capture: Capture, /, *args: Any) -> object:
    if args and isinstance(args[0], str) and args[0].lower() in unrepeatable.PRESENT:
        return unrepeatable.call(capture, np.datetime64, *args)
    return np.datetime64(*args)


def _all_numbers(args: tuple[object, ...]) -> bool:
    return _NUMBERS.issuperset(map(type, args))


def _call_ufunc(
    trace: Trace, capture: Capture, ufunc: np.ufunc, method: str, /, *args: object, **kwargs: object
) -> object:
    is_plain = method == "__call__" and not kwargs and _all_numbers(args)
    if is_plain or _runs_for_real(capture, args, kwargs):
        return getattr(ufunc, method)(*args, **kwargs)
    if any(type(each) not in PROXIES and capture.is_array(each) for each in args):
        return getattr(ufunc, method)(*args, **kwargs)  # another library's, which may take it
    return trace.call_ufunc(ufunc, method, args, kwargs)


def _call_vectorized(
    capture: Capture, vectorized: Any, /, *args: object, **kwargs: object
) -> object:
    """Runs an `np.vectorize` object, which calls its function from C on each real element."""
    inner = (
        capture.outside.meet(vectorized.pyfunc)
        if id(vectorized) in capture.outside.holders
        else vectorized.pyfunc
    )
    own = copy.copy(vectorized)
    own.pyfunc, own._ufunc = capture.callee(inner), {}
    return own(*args, **kwargs)


def _construct(trace: Trace, capture: Capture, /, *args: Any, **kwargs: Any) -> object:
    """Without a buffer, `np.ndarray` is `np.empty`."""
    is_empty = len(args) <= 2 and kwargs.keys() <= {"shape", "dtype", "order"}
    return (
        _call(trace, capture, np.empty, *args, **kwargs)
        if is_empty
        else np.ndarray(*args, **kwargs)
    )


def reduction(trace: Trace, builtin: Callable[..., object], values: Any) -> object:
    """A loop over an array would fix its length, or branch on each element."""
    if type(values) is list:
        return _extreme(trace, builtin, values)
    if type(values) is ScalarProxy or type(values) not in PROXIES or not values.ndim:
        return NotImplemented
    if builtin is sum:  # of no rows it is Python's 0
        is_recorded = type(rows := values.shape[0]) is not int and _has_rows(rows)
    elif builtin is any or builtin is all:  # it can be decided if it depends on no data
        is_recorded = values.ndim == 1 and not trace.dataflow.plan(trace.node_of(values))
    else:
        is_recorded = builtin in (min, max) and values.ndim == 1
    return trace.call(BY_TARGET[builtin], (values,), {}) if is_recorded else NotImplemented


def _extreme(trace: Trace, builtin: Callable[..., object], values: list[object]) -> object:
    if set(map(type, values)) == {ScalarProxy} and len({each.__class__ for each in values}) == 1:
        return trace.call(BY_TARGET[builtin], (tuple(values),), {})
    try:
        return builtin(values)
    except DataDependentError:
        if (number := scalar_union.extreme(trace, builtin, values)) is None:
            raise
        return number


def _has_rows(count: Size) -> bool:
    if _C.hint(count) is None:
        _C.check(count > 0, "the builtin sum is traced only for arrays that have rows")
    return bool(count > 0)
