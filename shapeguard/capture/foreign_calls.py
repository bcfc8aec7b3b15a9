"""Calls of code that is not followed, which runs on arguments that `exposure` has prepared."""

from __future__ import annotations

import inspect
import io
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from shapeguard.capture import draws
from shapeguard.capture.hooks import hooks
from shapeguard.capture.library import Function, Library
from shapeguard.capture.rewriting import is_rewritten
from shapeguard.capture.threads import WAITING
from shapeguard.containers import Leaf
from shapeguard.ownership import ARRAYS, OUTPUT, STANDARD, owner_of, package_of

if TYPE_CHECKING:
    from shapeguard.capture.session import Capture

# These hand symbolic numbers on, or compute with their operators.
_TAKE_SYMBOLS = frozenset(
    [
        "builtins",
        "_operator",
        "operator",
        "itertools",
        "functools",
        "_functools",
        "copy",
        "copyreg",
        "dataclasses",
        "heapq",
        "_heapq",
        "bisect",
        "_bisect",
        "collections",
        "_collections",
        "types",
        "math",
    ]
)
# These look into a callable object that they are given, and do not call it.
_TAKE_OBJECTS = ("copy", "copyreg", "dataclasses", "shapeguard")
# These loop over their first argument.
_PROGRESS_BARS = (
    ("rich", "track"),
    *(("tqdm", x) for x in ("tqdm", "tqdm_asyncio", "tqdm_notebook", "tenumerate")),
)
_GIVING_WORK = (
    *(("asyncio", x) for x in ("to_thread", "run_coroutine_threadsafe")),
    *(("tqdm", x) for x in ("thread_map", "process_map")),
)


def foreign(capture: Capture, function: Function, home: object) -> Function:
    """What to call in place of `function`, whose module has the name `home`."""
    call = _by_owner(capture, function, home)
    may_wait = package_of(home) in WAITING and inspect.isroutine(function)
    return partial(capture.threads.may_wait, function, call) if may_wait else call


def _by_owner(capture: Capture, function: Function, home: object) -> Function:
    owner = owner_of(home or "builtins")
    if owner is OUTPUT:
        if (package_of(home), name := getattr(function, "__name__", None)) in _GIVING_WORK:
            return partial(capture.threads.involve, f"{name}()", function)
        is_bar = (package_of(home), name) in _PROGRESS_BARS
        return partial(_with_progress, capture, function) if is_bar else function
    if owner is ARRAYS:
        for library in capture.libraries:
            if str(home).startswith(library.packages):
                return partial(capture.call_library, library, function)
        if package_of(home) == "torch":
            return partial(
                draws.without_torch_draws, partial(_call_exposed, capture, function, True)
            )
    if owner is ARRAYS or str(home or "builtins") in _TAKE_SYMBOLS:
        calls_back = package_of(home) not in _TAKE_OBJECTS
        return partial(_call_exposed, capture, function, calls_back)
    return partial(call_standard if owner is STANDARD else _call_compiled, capture, function)


def _with_progress(capture: Capture, bar: Function, /, *args: object, **kwargs: object) -> object:
    if "iterable" in kwargs:
        kwargs["iterable"] = capture.iterate(kwargs["iterable"])
    return bar(*map(capture.iterate, args[:1]), *args[1:], **kwargs)


class Callback(Leaf):
    """What code that is not followed gets in place of a callable that is."""

    __slots__ = ("_target",)

    def __init__(self, target: object) -> None:
        self._target = target

    def target(self) -> Any:
        return self._target

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return hooks.callee(self._target)(*args, **kwargs)

    def __get__(self, instance: object, owner: object = None) -> MethodType | Callback:
        binds = instance is not None and type(self._target) is FunctionType
        return MethodType(self, instance) if binds else self

    def __getattr__(self, name: str) -> object:
        return getattr(self._target, name)


class PlainCallback(Callback):
    __slots__ = ()

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        result, capture = super().__call__(*args, **kwargs), hooks.capture
        return result if capture is None else capture.plain(capture.exposed(result))


def as_callback(capture: Capture, value: Any) -> object:
    if type(value) is list and any(map(callable, value)):
        return [as_callback(capture, each) for each in value]
    if not callable(value) or isinstance(value, type):
        return value
    if (
        type(value) is FunctionType
        and is_rewritten(value.__code__)
        and id(value) not in capture.outside.holders
    ):
        return value
    made = Callback(value)
    capture.outside.originals[id(made)] = made, value
    return made


def _prepared(
    capture: Capture, args: tuple[object, ...], kwargs: dict[str, object], *, calls_back: bool
) -> tuple[Any, dict[str, Any]]:
    inert = capture.inert
    if inert.issuperset(map(type, args)) and inert.issuperset(map(type, kwargs.values())):
        return args, kwargs

    def prepare(value: object) -> object:
        if type(value) in inert:
            return value
        if id(value) in capture.outside.holders and _is_consumed(value):
            capture.iterate(value)  # it refuses
        is_callback = calls_back and (callable(value) or type(value) is list)
        return capture.exposed(as_callback(capture, value) if is_callback else value)

    return list(map(prepare, args)), {name: prepare(value) for name, value in kwargs.items()}


def _is_consumed(value: object) -> bool:
    """An iterator, but not a file that may be meant for output."""
    is_output = isinstance(value, io.IOBase) and not value.closed and value.writable()
    return hasattr(type(value), "__next__") and not (
        is_output or hasattr(type(value), "__getattr__")
    )


def call_prepared(
    capture: Capture, library: Library, function: Function, args: Any, kwargs: dict[str, object]
) -> object:
    """`Capture.call_library`, where an argument has parts."""
    return library.call(function, *_prepared(capture, args, kwargs, calls_back=True))


def _call_exposed(
    capture: Capture, function: Function, calls_back: bool, /, *args: object, **kwargs: object
) -> object:
    args, kwargs = _prepared(capture, args, kwargs, calls_back=calls_back)
    return capture.presented(function(*args, **kwargs))


def call_standard(
    capture: Capture, function: Function, /, *args: object, **kwargs: object
) -> object:
    args, kwargs = capture.plain(_prepared(capture, args, kwargs, calls_back=True))
    plainly = partial(_giving_plain_values, capture)
    return function(*map(plainly, args), **{name: plainly(x) for name, x in kwargs.items()})


def _giving_plain_values(capture: Capture, value: object) -> object:
    """What a callback returns to the standard library is prepared as an argument is."""
    if not (
        type(value) is Callback or (type(value) is FunctionType and is_rewritten(value.__code__))
    ):
        return value
    made = PlainCallback(capture.outside.original(value))
    capture.outside.originals[id(made)] = made, made.target()
    return made


def _call_compiled(
    capture: Capture, function: Function, /, *args: object, **kwargs: object
) -> object:
    call: Callable[..., object] = capture.libraries[-1].call_compiled
    return call(function, *_prepared(capture, args, kwargs, calls_back=True))
