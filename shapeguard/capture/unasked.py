"""The program's functions that Python or a library calls by itself, as NumPy does `__array__`.

No hook can stand in for such a call, so the function runs as it is, on the real objects. A profile
function of this thread notices its start, and guards every place that it can reach. What it fills,
such as a memo, moves into the journal, and is lent to the real object for each such call. A draw,
any other store, and a read of anything else that the journal has changed are refused.

Profiling is slow. So it begins when one of the program's objects goes to code that is not followed,
and ends when the hook that handed it over returns.
"""

from __future__ import annotations

import contextvars
import gc
import importlib
import inspect
import os
import random
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from numbers import Number
from types import CodeType, FrameType, FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from shapeguard.capture import draws, files, unrepeatable
from shapeguard.capture.holders import CONSTANTS, Entries, Holder, Items, slot_of
from shapeguard.capture.hooks import hooks
from shapeguard.capture.library import Function
from shapeguard.capture.mentions import mentions_of
from shapeguard.capture.reach import Place, Reach
from shapeguard.capture.rewriting import is_rewritten
from shapeguard.containers import leaves, map_contents
from shapeguard.errors import UnsupportedError
from shapeguard.graph.recorder import unsupported
from shapeguard.inputs import member_of
from shapeguard.missing import MISSING
from shapeguard.ownership import ARRAYS, OUTPUT, Owner, owner_of

if TYPE_CHECKING:
    from shapeguard.capture.session import Capture

T = TypeVar("T")

_CHANGING = frozenset(
    map(id, (*draws.REPLACEMENTS, *unrepeatable.REPLACEMENTS, *files.REPLACEMENTS, os.getenv))
)
_IMPORTER: dict[str, object] = importlib.__import__.__globals__
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Unasked:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._uninstall: Callable[[], object] | None = None
        # The frame with whose return the profiling ends. None is the end of the call.
        self._until: FrameType | None = None
        # The outermost frame that is running unasked, and one that is of no concern.
        self._call: _Call | None = None
        self._ignored: FrameType | None = None
        self._closures: dict[CodeType, list[FunctionType]] = {}
        # The classes whose `__del__` concerns this call, and the names of those that it defines.
        self._finalised: set[type] = set()
        self._class_names: set[str] = set()
        self._refusal: Exception | None = None
        # What the objects that NumPy has converted still hold. The result may be one of these.
        self.kept_arrays: list[Any] = []

    def may_call(self, value: object) -> None:
        """Code that is not followed is about to get the value."""
        if self._uninstall is None and self._has_code(value):
            self._start()

    def _has_code(self, value: Any) -> bool:
        cls = type(value)
        if cls is FunctionType:
            return self._capture.follows(value) and not is_rewritten(value.__code__)
        if not (self._capture.is_followed(cls) or issubclass(cls, type)):
            return False
        return _is_programs(cls) or (issubclass(cls, type) and _is_programs(value))

    def on(self, value: object, method: Function) -> Function:
        """For a method that is not followed, and may call the value's other methods."""

        def call(*args: object, **kwargs: object) -> object:
            self.may_call(value)
            return method(*args, **kwargs)

        return call if self._has_code(value) else method

    def for_syntax(self, hook: Function) -> Function:
        """For a hook whose result Python itself works on, until the followed function returns."""

        def call(*args: object) -> object:
            result = hook(*args)
            if self._until is sys._getframe():
                caller = sys._getframe(1)  # a generator goes on after it has returned
                self._until = None if caller.f_code.co_flags & _RESUMABLE else caller
            return result

        return call

    def may_finalise(self, cls: type) -> None:
        """The function makes an instance, which may end at any time."""
        if self._capture.follows(self._capture.outside.member(cls, "__del__")):
            self._finalised.add(cls)
            self._start()
            self._until = None

    def may_define(self, name: str) -> None:
        """The function makes a class, of which its bases and attributes are told."""
        self._class_names.add(name)
        self._start()

    def _start(self) -> None:
        if self._uninstall is not None:
            return
        self._until = _running_hook()
        if sys.getprofile() is None:
            self._uninstall = lambda: sys.setprofile(None)
            sys.setprofile(self._on_event)
            return

        def trace(frame: FrameType, event: str, argument: object) -> Any:
            self._on_event(frame, event, argument)
            frame.f_trace_lines = False
            return trace

        # A profiler that is written in C could not be put back, as a trace function can.
        tracer, self._until = sys.gettrace(), None
        self._uninstall = lambda: sys.settrace(tracer)
        sys.settrace(trace)

    def stop(self) -> None:
        if self._uninstall is not None:
            self._uninstall()
        self._uninstall = self._until = self._ignored = None
        self._finish_call()

    def around(self, run: Callable[[], T]) -> T:
        """A refusal is raised last, since the code between may drop it."""
        try:
            return run()
        except Exception:
            if self._refusal is None:
                raise
        finally:
            self.stop()
            refusal, self._refusal = self._refusal, None
            if refusal is not None:
                raise refusal

    def _on_event(self, frame: FrameType, event: str, argument: object) -> None:
        if self._ignored is not None:
            if frame is self._ignored and event == "return":
                self._ignored = None
        elif event == "call":
            owner = owner_of(dict.get(frame.f_globals, "__name__"))
            if frame.f_globals is _IMPORTER:
                self._ignored = frame  # all that an import runs, whoever asked for it
            elif owner is not ARRAYS and hooks.capture is self._capture:
                self._on_call(frame, owner)
        elif event == "return":
            if self._call is not None and frame is self._call.frames[0]:
                if frame.f_code.co_name == "__array__":
                    self._note_array(self._call, argument)
                self._finish_call()
            elif frame is self._until:
                self._until = None
                if not hasattr(type(argument), "__next__"):  # that may do its work later
                    self.stop()

    def _note_array(self, call: _Call, array: object) -> None:
        """NumPy takes only a real array. One from outside will be real in the next trace."""
        if type(array) in self._capture.library_of:
            self._capture.may_need_real_arrays = True
            self._refusal = self._refusal or call.refusal("gives NumPy a traced array")
        frame = call.frames[0]
        receiver = [frame.f_locals.get(name) for name in frame.f_code.co_varnames[:1]]
        self.kept_arrays += (each for each in leaves(receiver) if type(each) is type(array))

    def _on_call(self, frame: FrameType, owner: Owner) -> None:
        call = self._call
        is_helper = call is not None and frame.f_back in call.frames and owner is not OUTPUT
        if not (owner.is_program or is_helper) or _has_hooks(frame):
            return
        if self._is_unrelated(frame):
            self._ignored = frame
            return
        outside = self._capture.outside
        for each in frame.f_locals.values():  # no hook has seen a class that is not finished
            is_named = issubclass(type(each), type) and each.__name__ in self._class_names
            if is_named and id(each) not in outside.holders and not type.__subclasses__(each):
                outside.new_classes.add(each)
        self._call = call = call or _Call(self._capture, frame.f_code.co_qualname)
        try:
            call.enter(frame, self._functions_of(frame) if owner.has_state else ())
        except UnsupportedError as refusal:
            self._refusal = self._refusal or refusal
            raise

    def _is_unrelated(self, frame: FrameType) -> bool:
        """Output, an interruption, or the end of some other object that the collector has found."""
        if not frame.f_builtins:  # a named tuple's `__new__`, which belongs to no module
            return True
        code, caller = frame.f_code, dict.get((frame.f_back or frame).f_globals, "__name__")
        values = frame.f_locals
        if values is frame.f_globals:  # a module's own code
            return True
        classes = set(map(type, values.values()))
        if any(getattr(member_of(each, "__del__"), "__code__", None) is code for each in classes):
            return self._finalised.isdisjoint(classes)
        return _is_interruption(frame) or owner_of(caller) is OUTPUT

    def _functions_of(self, frame: FrameType) -> list[FunctionType]:
        """Those with cells or defaults that `frame` may be running. It names only their code."""
        code, values = frame.f_code, frame.f_locals
        is_inner = any(code is each for each in (frame.f_back or frame).f_code.co_consts)
        has_cells = not {"__class__"}.issuperset(code.co_freevars)
        if is_inner or not (has_cells or mentions_of(code, frame.f_globals).has_defaults):
            return []
        if code not in self._closures:
            self._closures[code] = [x for x in gc.get_referrers(code) if type(x) is FunctionType]
        return [
            each
            for each in self._closures[code]
            if all(
                slot_of("cell_contents", cell) is values.get(name, MISSING)
                for name, cell in zip(code.co_freevars, each.__closure__ or (), strict=False)
            )
        ]

    def _finish_call(self) -> None:
        call, self._call = self._call, None
        if call is None:
            return
        call.frames.clear()  # they would keep their callers' arrays alive
        if (changed := call.take_over_stores()) is not None:
            self._refusal = self._refusal or call.refusal(f"changes {changed}")


class _Found(NamedTuple):
    """What a place held, and what the call was given there."""

    place: Place
    holder: Holder
    real: tuple[object, ...]
    given: tuple[object, ...]


class _Call:
    """A call that Python or a library made by itself, with all that it calls in turn."""

    def __init__(self, capture: Capture, name: str) -> None:
        self._capture, self._name = capture, name
        self.frames: list[FrameType] = []
        self._reach = Reach()
        self._found: list[_Found] = []

    def enter(self, frame: FrameType, functions: Iterable[FunctionType]) -> None:
        outside = self._capture.outside
        self.frames.append(frame)
        values: list[object] = []
        for each in functions:
            source = outside.enter_function(each).source
            values += each.__closure__ or ()
            for name in ("__defaults__", "__kwdefaults__"):
                if held := getattr(each, name):
                    self._capture.contents_of(outside.lift(source.attribute(name), held))
        # They come last, since only a cell shows that what it holds is from outside.
        values += frame.f_locals.values()
        known = len(self._reach.values)
        for place in self._reach.of_code(frame.f_code, frame.f_globals, values):
            if (holder := place.holder(outside)) is not None:
                self._guard(place, holder)
        for each in list(self._reach.values.values())[known:]:
            self._check(each)

    def _guard(self, place: Place, holder: Holder) -> None:
        real, seen = place.read(), _seen_at(place, holder)
        if place.awaits_store(holder):
            seen = tuple(_real_of(self._capture, each) for each in seen)
            if not self._is_plain(place.filling(real, seen)):
                raise self.refusal(f"would not see the change to {place.spelled(holder)}")
            self._found.append(_Found(place, holder, real, seen))
            place.put(seen)
        else:
            self._found.append(_Found(place, holder, real, real))
            for each in seen:
                map_contents(each, self._specialise)

    def _is_plain(self, filling: list[tuple[object, object]] | None) -> bool:
        """Whether there is one, and nothing in it stands for another value."""
        return filling is not None and not any(map(self._capture.is_stand_in, leaves(filling)))

    def _specialise(self, seen: T) -> T:
        """The function gets the real number, so it can be no input."""
        capture = self._capture
        if type(seen) in capture.numbers or (
            type(seen) in capture.library_of and id(seen) not in capture.outside.holders
        ):
            with suppress(UnsupportedError):
                capture.concrete(seen)
        return seen

    def _check(self, value: object) -> None:
        capture, cls = self._capture, type(value)
        holder = capture.outside.holders.get(id(value))
        is_real = holder is not None and holder.real is value
        if _changes_by_itself(value) or (is_real and hasattr(cls, "__next__")):
            what = holder.source.text if holder else getattr(value, "__name__", cls.__name__)
            raise self.refusal(f"may use {what}, which differs from call to call")
        if issubclass(cls, threading.local):
            capture.threads.workers.refuse_in_work(f"the threading.local that {self._name} reads")
        if holder is not None and is_real:
            # A real tensor finds its own stand-in, where a real array does not.
            if holder.seen is not value and _is_written(capture, value):
                raise self.refusal(f"would not see the write to {holder.source.text}")
            for library in capture.libraries:
                library.expect_contents(holder)

    def take_over_stores(self) -> str | None:
        """Undo the call's stores, and journal what they filled. Names any other that it made."""
        left = [(each, each.place.read()) for each in self._found]
        for each in self._found:
            if each.place.has_changed(each.real):
                each.place.put(each.real)
        for (place, holder, _, given), now in left:
            if list(map(id, now)) != list(map(id, given)):
                filling = place.filling(given, now)
                if filling is None or not isinstance(holder, Entries):
                    return place.spelled(holder)
                for key, value in filling:
                    self._fill(place, holder, key, value)
        return None

    def _fill(self, place: Place, entries: Entries, key: object, value: object) -> None:
        outside = self._capture.outside
        value = outside.holders[id(value)].seen if id(value) in outside.holders else value
        if isinstance(place.owner, type):
            outside.store_member(outside.holders[id(place.owner)], str(key), value)
        else:
            entries.set(key, value)

    def refusal(self, what: str) -> UnsupportedError:
        return unsupported(
            f"{self._name} {what}. Python or a library calls it by itself, where a trace cannot "
            "follow. Do that in code that the function calls directly."
        )


def _seen_at(place: Place, holder: Holder) -> tuple[object, ...]:
    """`place.read()` through the journal, which guards it."""
    if place.kind != "contents":
        return (holder.get(place.key),) if isinstance(holder, Entries) else ()
    return Place("contents", holder.whole()).read() if isinstance(holder, (Entries, Items)) else ()


def _real_of(capture: Capture, seen: object) -> object:
    holder = capture.outside.holders.get(id(seen))
    return seen if holder is None else holder.real


def stale_read(capture: Capture, function: object, given: Iterable[Any]) -> str | None:
    """The name of something that the call has changed so far, and that the function or its callees
    can reach. Run for real, they would find the old value."""
    reach, outside, given = Reach(), capture.outside, [function, *given]
    entered: set[int] = set()
    functions = list(filter(capture.follows, given))
    while functions:
        for each in functions:
            entered.add(id(each))
            for place in reach.of_function(each, given):
                if (changed := _change_to(capture, place)) is not None:
                    return changed
        functions = [
            x for x in filter(capture.follows, reach.values.values()) if id(x) not in entered
        ]
    if any(isinstance(each, threading.local) for each in reach.values.values()):
        capture.threads.workers.refuse_in_work("a cached function that reads a threading.local")
    written = (outside.origin(x) for x in reach.values.values() if _is_written(capture, x))
    return next((source.text for source, _ in filter(None, written)), None)


def _change_to(capture: Capture, place: Place) -> str | None:
    outside = capture.outside
    if id(place.owner) in outside.arguments:
        source, real, _ = outside.arguments[id(place.owner)]
        now = [(outside.origin(x) or (source, capture.plain(x)))[1] for x in place.read()]
        before = place._replace(owner=real).read()
        is_same = len(now) == len(before) and all(map(_stands_for, now, before))
        return None if is_same else source.text
    # An object with no holder has no stores, so none is made here.
    holder = place.holder(outside) if id(place.owner) in outside.holders else None
    return place.spelled(holder) if holder is not None and place.awaits_store(holder) else None


def _stands_for(seen: object, real: object) -> bool:
    """Whether `seen` stands for `real`. Tuples and numbers have no origin, so they pass."""
    return seen is real or (
        seen == real if type(real) in CONSTANTS else isinstance(real, (tuple, Number))
    )


def _is_written(capture: Capture, value: object) -> bool:
    holder = capture.outside.holders.get(id(value))
    return any(each.is_written(holder.seen if holder else value) for each in capture.libraries)


def _changes_by_itself(value: object) -> bool:
    cls = type(value)
    is_cython = "cython" in cls.__name__
    home = value.__module__ if is_cython or issubclass(cls, type) else cls.__module__
    is_listed = id(value) in _CHANGING or issubclass(cls, (random.Random, contextvars.ContextVar))
    return is_listed or str(home).startswith("numpy.random")


def _is_interruption(frame: FrameType) -> bool:
    """A signal's handler or the collector's callback, each known by what it is given."""
    given = [
        x for each in frame.f_locals.values() for x in (each if type(each) is tuple else [each])
    ]
    return any(
        type(each) is FrameType
        or (type(each) is dict and "uncollectable" in each)
        or (type(each) is weakref.ref and each() is None)
        for each in given
    )


def _is_programs(cls: type) -> bool:
    return any(owner_of(each.__module__).is_program for each in cls.__mro__ if each.__flags__ & 512)


def _has_hooks(frame: FrameType) -> bool:
    """Code without source has them in its globals."""
    return is_rewritten(frame.f_code) or type(frame.f_globals) is not dict


def _running_hook() -> FrameType:
    """The frame that the innermost followed function has called."""
    frame = sys._getframe()
    while frame.f_back is not None and not _has_hooks(frame.f_back):
        frame = frame.f_back
    return frame
