"""What is called in place of Python's builtins and of the standard library's stateful functions."""

from __future__ import annotations

import array
import builtins
import contextvars
import copy
import datetime
import functools
import importlib
import io
import itertools
import logging
import operator
import os
import queue
import random
import shutil
import sys
import threading
import types
import typing
import warnings
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from shapeguard.capture import (
    attributes,
    buffers,
    container_methods,
    draws,
    files,
    numbers,
    operators,
    reflection,
    sourceless,
    texts,
    threads,
    unrepeatable,
    workers,
)
from shapeguard.capture.holders import Holder
from shapeguard.capture.hooks import OPERATIONS, SPECIAL_METHODS, seeing_temporaries
from shapeguard.capture.library import BoundMethod, Function, Replacement
from shapeguard.graph.recorder import unsupported
from shapeguard.missing import MISSING
from shapeguard.ownership import PROJECT, STANDARD, owner_of

if TYPE_CHECKING:
    from shapeguard.capture.session import Capture

_SINGLE_DISPATCH = functools.singledispatch(len).__code__  # type: ignore[attr-defined]
_CONSUMING = {"__next__", "send", "read", "readline", "readlines", "cache_clear"}
_ARRAY_READS = {
    "__getitem__",
    "__len__",
    "__iter__",
    "__contains__",
    "count",
    "index",
    "tolist",
    "tobytes",
}
# They look into none of their items.
_KEEPING_QUEUES = (queue.Queue, queue.LifoQueue, queue.SimpleQueue)
LOOKUPS = {"__getattribute__", "__setattr__", "__delattr__"}
_GETTERS = (operator.attrgetter, operator.itemgetter, operator.methodcaller)
# Each reads a flag that another part of the program sets.
_QUERIES = (logging.Logger.isEnabledFor, logging.Logger.getEffectiveLevel)
# Methods that tell what a compiled object holds, or how much.
_ASKING = ("getvalue", "tell", "digest", "hexdigest", "qsize", "empty", "full", "cache_info")
_OF_THE_THREAD = threading.get_ident, threading.get_native_id, threading.current_thread
# These read the state of the process, and each check asks them again.
_OF_THE_PROCESS = (
    *(os.getcwd, os.getpid, os.cpu_count, sys.getrecursionlimit, *_OF_THE_THREAD),
    *(os.path.expandvars, os.path.expanduser, os.path.abspath, os.path.realpath),
    *(Path.absolute, Path.resolve, Path.expanduser, shutil.which),
)


def replacement(capture: Capture, function: Any) -> Function | None:
    if id(function) in _LEFT_ALONE:
        return function  # type: ignore[no-any-return]
    if (found := _REPLACEMENTS.get(id(function))) is not None:
        return seeing_temporaries(function, partial(found, capture, function))
    kind = type(function)
    if kind in (weakref.ref, weakref.WeakMethod) and id(function) in capture.outside.holders:
        holder = capture.outside.holders[id(function)]
        return lambda: capture.outside.lift(
            holder.source.apply(operator.call, f"{holder.source.text}()"), function()
        )
    if kind in _GETTERS:
        return partial(_get_with, capture, function)
    if kind is types.FunctionType and function.__code__ is _SINGLE_DISPATCH:
        return partial(_dispatch, capture, function)
    if kind in (types.FunctionType, types.BuiltinFunctionType, type):
        found = _BY_NAME.get((function.__module__, function.__name__))
    return found and partial(found, capture, function)


def method_replacement(capture: Capture, method: BoundMethod) -> Function | None:
    """For a bound method that is not followed."""
    value, name = method.__self__, method.__name__
    if name in LOOKUPS:
        return partial(_generic_lookup, capture, name, value)
    if name in ("__init__", "__new__", "__get__", "__init_subclass__", "__subclasshook__"):
        is_filled = name == "__init__" and isinstance(value, (dict, list, set))
        return None if is_filled else method
    if isinstance(value, type):
        if name == "__call__":
            return partial(capture.construct, value)
        if name == "__subclasses__":
            return partial(capture.outside.query, f"{value.__name__}.{name}()", method)
        if name == "from_iterable":
            return lambda values: method(map(capture.iterate, capture.iterate(values)))
        if name == "fromkeys":
            return lambda keys, *rest: method(map(capture.key, capture.iterate(keys)), *rest)
        if not issubclass(value, datetime.date):
            return None
        is_present = name in unrepeatable.PRESENT
        return partial(unrepeatable.call if is_present else unrepeatable.call_pure, capture, method)
    if isinstance(value, random.Random):
        return draws.method(capture, value, name)
    if type(value) is contextvars.ContextVar:
        return partial(_context_variable, capture, value, name)
    if (found := capture.threads.method(method)) is not None:
        return found
    if isinstance(value, logging.Logger):  # `getLogger` gives one from outside
        capture.outside.meet(value, f"getLogger({value.name!r})")
    if (holder := capture.outside.holders.get(id(value))) is None:
        if type(value) in _KEEPING_QUEUES:
            return partial(capture.threads.may_wait, method, method)
        return buffers.method(capture, method)
    if name in buffers.WRITING and isinstance(value, io.IOBase):
        return partial(buffers.write, capture, method)
    if getattr(method, "__func__", None) in _QUERIES or name in _ASKING:
        capture.streams.refuse_if_written(value, f"{holder.source.text}.{name}()")
        capture.outside.pin(value)
        return partial(capture.outside.query, f"{holder.source.text}.{name}()", method)
    changes_array = isinstance(value, (array.array, memoryview)) and name not in _ARRAY_READS
    changes_array |= name == "update" and hasattr(value, "hexdigest")
    if changes_array or name in _CONSUMING or isinstance(value, (queue.Queue, queue.SimpleQueue)):
        return partial(_refuse_consuming, f"{holder.source.text}.{name}()")
    if owner_of(type(value).__module__) is STANDARD and type(holder) is Holder:
        for key in [x for x in getattr(value, "__dict__", ()) if not x.startswith("_")]:
            capture.plain(holder.attributes.get(key))  # its settings, which the method may read
    return None


def _get_with(capture: Capture, getter: Any, value: object, /) -> object:
    maker, parts = getter.__reduce__()
    named = getattr(maker, "keywords", {})
    parts = *getattr(maker, "args", ()), *parts
    if id(getter) in capture.outside.holders:
        parts = capture.outside.meet(parts)
        named = {name: capture.outside.meet(each) for name, each in named.items()}
    load = partial(attributes.load, capture)
    if type(getter) is operator.methodcaller:
        return capture.callee(load(value, parts[0]))(*parts[1:], **named)
    found = [
        operators.item(capture, value, each)
        if type(getter) is operator.itemgetter
        else functools.reduce(load, each.split("."), value)
        for each in parts
    ]
    return found[0] if len(found) == 1 else tuple(found)


def _refuse_consuming(what: str, /, *args: object, **kwargs: object) -> None:
    raise unsupported(
        f"{what} changes an object from outside the function in a way that a replay cannot"
    )


def _generic_lookup(capture: Capture, method: str, value: object, name: str, *new: object) -> Any:
    if method != "__getattribute__":
        return attributes.assign(capture, value, name, *new)
    found = capture.find(value, name, capture.outside.holder_of(value))
    if found is MISSING:
        raise attributes.absent(value, name)
    return found


def _context_variable(
    capture: Capture, variable: contextvars.ContextVar[object], name: str, /, *args: object
) -> object:
    """The function runs in a context of its own, so its changes reach no other."""
    capture.threads.workers.refuse_in_work(f"{variable.name}.{name}()")
    open_stores = capture.context_stores.get(variable, 0)
    if name == "get" and not open_stores:
        found = capture.outside.query(f"{variable.name}.get()", _value_of, variable)
        return found if found is not MISSING else variable.get(*args)
    capture.context_stores[variable] = open_stores + {"set": 1, "reset": -1}.get(name, 0)
    return getattr(variable, name)(*args)


def _value_of(variable: contextvars.ContextVar[object]) -> object:
    try:
        return variable.get()
    except LookupError:
        return MISSING


def _dispatch(
    capture: Capture, generic: Any, first: object, /, *args: object, **kwargs: object
) -> object:
    cls = capture.eager_class(first)
    capture.outside.pin(generic)
    chosen = capture.outside.query(
        f"{generic.__name__}.dispatch({cls.__name__})", generic.dispatch, cls
    )
    return capture.callee(chosen)(first, *args, **kwargs)


def _ask_the_process(
    capture: Capture, real: Callable[..., object], /, *args: object, **kwargs: object
) -> object:
    if real in _OF_THE_THREAD:
        capture.threads.workers.refuse_in_work(f"{real.__name__}()")
    ask = partial(real, **capture.plain(kwargs)) if kwargs else real
    return capture.outside.query(f"{real.__name__}()", ask, *map(capture.outside.key_of, args))


def _import(
    capture: Capture, real: Callable[..., object], /, *args: object, **kwargs: object
) -> object:
    with capture.suspended():
        return real(*args, **kwargs)


def _environment_variable(
    capture: Capture, real: Callable[..., object], key: str, default: object = None
) -> object:
    environment = attributes.load(capture, os, "environ")
    return capture.call_method(environment, "get", key, default)


# These warnings depend only on dtypes and nesting, so a trace gives each that a replay would.
_OF_TYPES = (np.exceptions.ComplexWarning, np.exceptions.VisibleDeprecationWarning)


def _warnings_filter(
    capture: Capture, real: Callable[..., object], /, *args: object, **kwargs: object
) -> object:
    if (
        capture.recorder is not None
        and not capture.is_concrete
        and "error" in (*args[:1], kwargs.get("action"))
        and not any(x is each for x in (*args, *kwargs.values()) for each in _OF_TYPES)
    ):
        raise unsupported("a filter that turns warnings into errors would not be replayed")
    return real(*args, **kwargs)


def _copy(capture: Capture, real: Callable[..., object], value: object, /) -> object:
    if (method := capture.special(value, "__copy__")) is not None:
        return method()
    holder = capture.outside.holders.get(id(value))
    is_plain = holder is None or not capture.outside.can_copy(holder)
    return real(capture.contents_of(value) if is_plain else holder.whole())  # type: ignore[union-attr]


def _weak_reference(
    capture: Capture, real: Callable[..., object], /, *args: object, **kwargs: object
) -> object:
    """A weak reference only keeps its arguments, so they need no guards."""
    callback = args[1] if args[1:] else None
    if owner_of(getattr(callback, "__module__", None) or "builtins") is PROJECT or (
        id(getattr(callback, "__self__", None)) in capture.outside.holders
    ):
        raise unsupported("a weak reference's callback would run once, and not for each replay")
    return real(*args, **kwargs)


def _index(capture: Capture, real: Function, value: object, /) -> object:
    return value if capture.eager_class(value) is int else real(capture.exposed(value))


def _bool(capture: Capture, real: Function, value: object = False, /) -> bool:
    return operators.truth(capture, value)


def _hooked(function: Callable[..., object], *first: object) -> Replacement:
    return lambda capture, real, /, *args: function(capture, *first, *args)


_BY_FUNCTION: dict[object, Replacement] = {
    **{OPERATIONS[name]: _hooked(operators.binary, name) for name in SPECIAL_METHODS},
    **{OPERATIONS[name]: _hooked(operators.unary, name) for name in ("USub", "UAdd", "Invert")},
    **{
        getattr(operator, name): _hooked(operators.subscript, f"__{name}__")
        for name in ("getitem", "setitem", "delitem")
    },
    operator.is_: _hooked(operators.same),
    operator.index: _index,
    **container_methods.REPLACEMENTS,
    **numbers.REPLACEMENTS,
    **buffers.REPLACEMENTS,
    **draws.REPLACEMENTS,
    **unrepeatable.REPLACEMENTS,
    **files.REPLACEMENTS,
    **threads.REPLACEMENTS,
    **reflection.REPLACEMENTS,
    len: _hooked(operators.length),
    bool: _bool,
    **dict.fromkeys((str, repr, ascii, format), texts.formatted),
    **dict.fromkeys((importlib.import_module, builtins.__import__), _import),
    **dict.fromkeys((warnings.simplefilter, warnings.filterwarnings), _warnings_filter),
    **dict.fromkeys((eval, exec), sourceless.evaluate),
    **dict.fromkeys(_OF_THE_PROCESS, _ask_the_process),
    **dict.fromkeys((weakref.ref, weakref.proxy, weakref.finalize), _weak_reference),
    copy.copy: _copy,
    os.getenv: _environment_variable,
}
_REPLACEMENTS = {id(function): each for function, each in _BY_FUNCTION.items()}
_BY_NAME = unrepeatable.BY_NAME | workers.BY_NAME
# They keep their arguments without a look inside, or need their caller's frame.
_LEFT_ALONE = frozenset(
    map(
        id,
        (
            *(super, locals, globals, slice, object, property),
            *(staticmethod, classmethod, partial, typing.cast, types.SimpleNamespace),
            *(types.MethodType, functools.wraps, functools.update_wrapper),
            itertools.repeat,
        ),
    )
)
