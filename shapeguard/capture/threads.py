"""What the function asks of other threads.

A replay cannot do the work that was given to another, unless `workers` has followed it. Setting an
`Event` is a store, and is made after all the others, so that whoever wakes finds them.
"""

from __future__ import annotations

import _thread
import queue
import threading
import time
from collections import Counter
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from shapeguard.capture.holders import Holder, Store
from shapeguard.capture.library import BoundMethod, Function, Replacement
from shapeguard.capture.workers import Workers, other_thread_error
from shapeguard.errors import UnsupportedError
from shapeguard.ops.operation import describe
from shapeguard.ownership import package_of

if TYPE_CHECKING:
    from shapeguard.capture.session import Capture

_PACKAGES = ("threading", "concurrent", "multiprocessing", "asyncio")
_GIVING_WORK = frozenset(
    (
        *("start", "submit", "map", "imap", "imap_unordered", "starmap", "apply"),
        *("apply_async", "map_async", "starmap_async", "run_in_executor", "call_soon_threadsafe"),
        "add_done_callback",
    )
)
# Of an object from outside, these wake a thread, or take what one has made.
_SIGNALLING = frozenset(
    (
        *("notify", "notify_all", "set", "clear", "set_result", "set_exception", "cancel"),
        *("put", "put_nowait", "get", "get_nowait", "recv", "release"),
    )
)
_ASKING = ("done", "running", "cancelled", "is_alive", "locked", "ready")
# These packages' functions may wait for another thread.
WAITING = frozenset(
    (
        *(*_PACKAGES, "_thread", "queue", "_queue"),
        *("socket", "_socket", "select", "selectors", "socketserver", "http"),
    )
)
_NEVER_WAITING = frozenset(
    (
        *("set", "set_result", "set_exception", "notify", "notify_all"),
        *("get_nowait", "put_nowait", "task_done", "allocate_lock", "RLock"),
    )
)
_LOCKS = (type(threading.Lock()), type(threading.RLock()), threading.Condition, threading.Semaphore)
# In seconds. Some other part of the program may hold a lock for a moment.
_LONGEST_WAIT = 1.0


def refuse(message: str) -> NoReturn:
    raise UnsupportedError(message)


def store_flag(event: threading.Event, is_set: bool) -> None:
    (threading.Event.set if is_set else threading.Event.clear)(event)


describe(refuse, writes_state=True)
describe(store_flag, writes=(0,))


class Flag(Holder):
    """An `Event` from outside."""

    __slots__ = ("pending",)
    comes_last = True

    def __init__(self, capture: Capture, event: threading.Event) -> None:
        super().__init__(capture.outside, *capture.outside.origin(event))  # type: ignore[misc]
        self.pending: list[bool] = []

    def is_set(self) -> bool:
        if self.pending:
            return self.pending[-1]
        source = self.source.apply(threading.Event.is_set, f"{self.source.text}.is_set()")
        return self.outside.lift(source, self.real.is_set())  # type: ignore[no-any-return]

    def stores(self) -> list[Store]:
        return [Store(store_flag, self, (each,)) for each in self.pending]


class Threads:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        # The trace goes on, and its program refuses to run.
        self.defers_refusals = False
        self.workers = Workers(capture)
        self._flags: dict[int, Flag] = {}
        self._has_shaken_hands = False
        self._acquired: Counter[int] = Counter()

    def method(self, method: BoundMethod) -> Function | None:
        """What to call in place of a bound method that is not followed."""
        value, name, outside = method.__self__, method.__name__, self._capture.outside
        home = getattr(getattr(method, "__func__", type(value)), "__module__", None)
        if package_of(home) not in (*_PACKAGES, "_thread"):
            return None
        if name in ("acquire", "release") and package_of(home) != "asyncio":
            return partial(self._acquire if name == "acquire" else self._release, value)
        if (origin := outside.origin(value)) is None and (found := self.workers.method(method)):
            return found
        if name in _GIVING_WORK or (name == "run" and isinstance(value, threading.Thread)):
            return partial(self.involve, f"{type(value).__name__}.{name}()", method)
        if origin is None:
            return None
        text = f"{origin[0].text}.{name}()"
        if isinstance(value, threading.Event) and name in ("is_set", "set", "clear", "wait"):
            if (flag := self._flags.get(id(origin[1]))) is None:
                flag = self._flags[id(origin[1])] = Flag(self._capture, value)
            if name in ("set", "clear"):
                return partial(self._store, flag, name == "set")
            if name == "wait":
                return partial(self._wait, flag)
            return partial(self.may_wait, method, flag.is_set)
        if name in _SIGNALLING:
            return partial(self.involve, text, method)
        if name in ("result", "exception"):
            return partial(self._outcome, text, method)
        if name in _ASKING:
            outside.pin(value)
            return partial(outside.query, text, method)
        return partial(self.block, method) if name in ("wait", "join") else None

    def involve(self, what: str, function: Function, /, *args: object, **kwargs: object) -> object:
        self._refuse(what)
        return function(*args, **kwargs)

    def _refuse(self, what: str) -> None:
        if self._capture.recorder is None or not self.defers_refusals or self.workers.is_busy:
            raise other_thread_error(what)
        self._capture.recorder.call(refuse, (str(other_thread_error(what)),), {}, None)

    def may_wait(
        self, function: Function, call: Function, /, *args: object, **kwargs: object
    ) -> object:
        """What it would wait or poll for cannot happen while the function's own work is held up."""
        if self.workers.is_busy and not _returns_at_once(function, *args, **kwargs):
            self._refuse(f"{function.__qualname__}()")
        return call(*args, **kwargs)

    def context(self, manager: object) -> tuple[Function, Function] | None:
        """What enters and leaves a lock, or a pool of the function's."""
        if id(manager) in self.workers.pools:
            pool: Any = manager
            return pool.__enter__, partial(self._leave_pool, pool.__exit__)
        if not isinstance(manager, _LOCKS):
            return None
        lock: Any = manager
        return partial(self._acquire, lock), lambda *error: self._release(lock)

    def _leave_pool(self, leave: Function, error_class: object, *error: object) -> None:
        leave(error_class, *error)
        if error_class is None:
            self.workers.wait()

    def _acquire(self, lock: Any, /, *args: object, **kwargs: object) -> bool:
        if not self.workers.is_busy:
            is_taken: bool = lock.acquire(*args, **kwargs)
        elif not (is_taken := lock.acquire(timeout=_LONGEST_WAIT)):
            self._refuse("a lock that is not given back")
        self._acquired[id(lock)] += is_taken
        self.workers.note_locks(is_taken)
        return is_taken

    def _release(self, lock: Any, /, *args: object) -> None:
        """A lock that is taken and given back needs no replay."""
        is_held = self._acquired[id(lock)] > 0
        if not is_held and (origin := self._capture.outside.origin(lock)) is not None:
            self._refuse(f"{origin[0].text}.release()")
        lock.release(*args)
        self._acquired[id(lock)] -= is_held
        self.workers.note_locks(-is_held)

    def _outcome(
        self, text: str, method: BoundMethod, /, *args: object, **kwargs: object
    ) -> object:
        """The result or exception of a future, which never changes once it is there."""
        self._capture.outside.pin(method.__self__)
        return self._capture.outside.meet(self.block(method, *args, **kwargs), text)

    def _store(self, flag: Flag, is_set: bool) -> None:
        if self._has_shaken_hands and not is_set:
            self._refuse(f"{flag.source.text}.clear() after a wait")
        self._capture.control.note_signal()
        flag.pending.append(is_set)
        self._capture.outside.note_write(flag)

    def _wait(self, flag: Flag, timeout: float | None = None) -> bool:
        """A replay does not wait. Its guard asks for the flag as it is afterwards."""
        if flag.pending == [] or flag.pending[-1] is False:
            self.block(flag.real.wait, timeout)
        return flag.is_set()

    def block(self, function: Function, /, *args: object, **kwargs: object) -> object:
        """What the function waits for may be waiting for its events, so they are set now.

        A replay is then right only while they stay set.
        """
        if self.workers.is_busy:
            self._refuse(f"{function.__qualname__}()")
        flags = [each for each in self._flags.values() if each.pending]
        stores = self._capture.outside.stores() if flags else ()
        if any(each.function is not store_flag or not each.args[0] for each in stores):
            self._refuse("waiting after a store and an event")
        for flag in flags:
            self._has_shaken_hands = True
            while flag.pending:
                store_flag(flag.real, flag.pending.pop(0))
        result = function(*self._capture.plain(args), **self._capture.plain(kwargs))
        for flag in flags:
            if not flag.is_set():
                self._refuse(f"{flag.source.text}, which was cleared again,")
        return result


def _returns_at_once(function: Function, /, *args: object, **kwargs: object) -> bool:
    match getattr(function, "__self__", None), function.__name__:
        case queue.Queue() | queue.SimpleQueue() as held, "get":
            return not (held.empty() and kwargs.get("block", all(args[:1])))
        case queue.Queue() | queue.SimpleQueue() as held, "put":
            return not (isinstance(held, queue.Queue) and held.full())
        case threading.Event() as event, "wait" | "is_set":
            return event.is_set()
        case Future() as future, _:
            return future.done() or function.__name__ in _NEVER_WAITING
    return function.__name__ in _NEVER_WAITING


def _sleep(capture: Capture, real: Function, seconds: float, /) -> object:
    return capture.threads.block(real, seconds)


def _start_thread(capture: Capture, real: Function, /, *args: object) -> object:
    return capture.threads.involve("start_new_thread()", real, *args)


REPLACEMENTS: dict[object, Replacement] = {
    time.sleep: _sleep,
    _thread.start_new_thread: _start_thread,
}
