"""Work for a thread, or a pool of threads, that the function has made itself.

The tracing thread does it, as soon as it is given and no lock is held. Real threads could run in
that order too. The work gets the thread-local state of a new thread, and is refused if it waits for
any other, or asks which thread it is in.
"""

from __future__ import annotations

import contextvars
import inspect
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np

from shapeguard.capture.holders import Entries, Holder, Scratch
from shapeguard.capture.library import BoundMethod, Function, Replacement
from shapeguard.containers import Leaf
from shapeguard.errors import ShapeGuardError, UnsupportedError
from shapeguard.graph.recorder import user_place

if TYPE_CHECKING:
    from multiprocessing.pool import ThreadPool

    from shapeguard.capture.session import Capture

T = TypeVar("T")
# A loop that takes more turns, while other work is held up, is taken to poll for that work.
_MOST_TURNS = 10_000


class OtherThreadError(UnsupportedError):
    """It is raised before the other thread has learned anything, so the call can be made anew."""


def other_thread_error(what: str) -> OtherThreadError:
    return OtherThreadError(
        f"{what} involves another thread or process, which a trace cannot follow. Do that "
        f"outside the function.\n  {user_place()}"
    )


def _refuse(what: str) -> NoReturn:
    raise other_thread_error(what)


class _Applied(Leaf):
    """What `ThreadPool.apply_async` gives."""

    def __init__(self, workers: Workers, future: Future[object]) -> None:
        self._workers, self._future = workers, future

    def get(self, timeout: float | None = None) -> object:
        return self._workers.finished(self._future).result()

    def wait(self, timeout: float | None = None) -> None:
        self._workers.finished(self._future)

    def ready(self) -> bool:
        return self._workers.finished(self._future).done()

    def successful(self) -> bool:
        return self._workers.finished(self._future).exception() is None


class _InOrder(Leaf):
    """What `ThreadPool.imap` gives."""

    def __init__(self, results: list[object]) -> None:
        self._results = iter(results)

    def __iter__(self) -> _InOrder:
        return self

    def __next__(self, timeout: float | None = None) -> object:
        return next(self._results)

    next = __next__


class Workers:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self.pools: dict[int, object] = {}
        # The function has made a `threading.local`, which no hook can give another dict.
        self.has_own_local = False
        # The thread or pool whose work is running. One worker does all of a pool's.
        self.current: object = None
        self._pending: deque[tuple[object, Callable[[], object], Future[object]]] = deque()
        self._locks_held = self._turns = 0
        self._unjoined: set[threading.Thread] = set()
        self._locals: defaultdict[object, dict[Holder, Entries | None]] = defaultdict(dict)
        self._local_holders: set[Holder] = set()

    @property
    def is_busy(self) -> bool:
        """Whether something that real threads would do meanwhile is held up."""
        return self.current is not None or bool(self._pending)

    def refuse_in_work(self, what: str) -> None:
        if self.current is not None:
            _refuse(what)

    def note_turn(self, item: T) -> T:
        """Of a loop that has no set end."""
        self._turns = self._turns + 1 if self.is_busy else 0
        if self._turns > _MOST_TURNS:
            _refuse(f"a loop that is still polling after {_MOST_TURNS} turns")
        return item

    def finish(self) -> None:
        if self._unjoined or self._pending:
            _refuse("work that outlasts the call")

    def method(self, method: BoundMethod) -> Function | None:
        """What to call in place of a method of an object that the function has made."""
        value, name = method.__self__, method.__name__
        if id(value) in self.pools:
            ways = _OF_EXECUTOR if hasattr(value, "submit") else _OF_THREAD_POOL
            return partial(ways[name], self, value) if name in ways else None
        if not isinstance(value, threading.Thread) or isinstance(value, threading.Timer):
            return None
        if name == "run":
            return partial(self._capture.followed(threading.Thread.run), value)  # type: ignore[arg-type]
        if name == "join":
            return partial(self._join, value)
        return partial(self._start, value) if name == "start" else None

    # Doing the work.

    def _give(self, worker: object, work: Callable[[], object]) -> Future[object]:
        self._pending.append((worker, work, future := Future[object]()))
        self.note_locks(0)
        return future

    def note_locks(self, taken: int) -> None:
        self._locks_held += taken
        if self.current is None:
            self._do_pending()

    def wait(self, future: Future[object] | None = None) -> None:
        """Until that work is done, or else all that has not begun."""
        self._do_pending()
        if self._pending if future is None else not future.done():
            _refuse("waiting for work while a lock is held")

    def finished(self, future: Future[object]) -> Future[object]:
        self.wait(future)
        return future

    def _do_pending(self) -> None:
        while self._pending and not self._locks_held:
            worker, work, future = self._pending.popleft()
            if future.set_running_or_notify_cancel():
                self._turns = 0
                with self._in_thread(worker):
                    try:
                        future.set_result(work())
                    except ShapeGuardError:
                        raise
                    except Exception as error:
                        future.set_exception(error)
                    except SystemExit:
                        _refuse("work that exits")
                if self._locks_held > 0:
                    _refuse("work that keeps a lock")
                if self.has_own_local:
                    _refuse("a threading.local that the function has made")

    @contextmanager
    def _in_thread(self, worker: object) -> Iterator[None]:
        libraries, blank = self._capture.libraries, contextvars.Context()
        if getattr(sys.flags, "thread_inherit_context", False):
            _refuse("work that inherits the context")
        if mode := next(filter(None, (each.thread_mode() for each in libraries)), None):
            _refuse(f"work that is given under {mode}")
        defaults: list[AbstractContextManager[object]] = [
            np.errstate(**blank.run(np.geterr)),
            np.printoptions(**blank.run(np.get_printoptions)),
            *([sys.modules["torch"].enable_grad()] if "torch" in sys.modules else []),
        ]
        with ExitStack() as stack:
            for manager in defaults:
                for library in libraries:
                    library.note_context(manager)
                stack.enter_context(manager)
            stack.callback(self._switch_to, self.current)
            self._switch_to(worker)
            modes = _modes()
            yield
            if id(worker) in self.pools and _modes() != modes:
                _refuse("work that leaves a mode to the pool's next work")

    def _switch_to(self, worker: object) -> None:
        for holder in self._local_holders:
            self._locals[self.current][holder] = holder._attributes
            holder._attributes = self._locals[worker].get(holder)
        self.current = worker

    def local_entries(self, holder: Holder) -> Entries | None:
        """The attributes of a `threading.local` from outside, if a worker is asking."""
        self._local_holders.add(holder)
        if self.current is None:
            return None
        if self._capture.special(holder.real, "__init__") is not None:
            _refuse(f"{holder.source.text}, which each thread initialises,")
        return Scratch(self._capture.outside, f"a worker's {holder.source.text}", {})

    # A thread.

    def _start(self, thread: threading.Thread) -> None:
        vars(thread)["run"] = int  # the real one does nothing, and leaves `thread` as finished
        try:
            threading.Thread.start(thread)
            threading.Thread.join(thread)
        finally:
            del vars(thread)["run"]
        self._unjoined.add(thread)
        self._give(thread, _infallible(partial(self._capture.call_method, thread, "run")))

    def _join(self, thread: threading.Thread, timeout: float | None = None) -> None:
        self.wait()
        self._unjoined.discard(thread)
        threading.Thread.join(thread)

    # A pool.

    def _call(self, function: object, /, *args: object, **kwargs: object) -> object:
        return self._capture.callee(function)(*args, **kwargs)

    def _submit(self, pool: Any, fn: object, /, *args: object, **kwargs: object) -> Future[object]:
        pool.submit(int).result()  # it raises if the pool is shut down
        return self._give(pool, partial(self._call, fn, *args, **kwargs))

    def _map_executor(
        self,
        pool: object,
        fn: object,
        *iterables: object,
        timeout: float | None = None,
        chunksize: int = 1,
    ) -> Iterator[object]:
        rows = zip(*map(self._capture.iterate, iterables), strict=False)
        return self._results([self._submit(pool, fn, *each) for each in rows])

    def _results(self, futures: list[Future[object]]) -> Iterator[object]:
        return (self.finished(each).result() for each in futures)

    def _apply_async(
        self,
        pool: ThreadPool,
        func: object,
        args: Iterable[object] = (),
        kwds: object = None,
        callback: object = None,
        error_callback: object = None,
    ) -> _Applied:
        pool.apply(int)  # it raises if the pool is closed
        given, named = self._capture.iterate(args), self._capture.contents_of(kwds) or {}
        future = self._give(pool, partial(self._call, func, *given, **named))

        def report() -> None:
            error = future.exception()
            if (listener := callback if error is None else error_callback) is not None:
                self._call(listener, future.result() if error is None else error)

        if callback is not None or error_callback is not None:
            self._give((pool, "results"), _infallible(report))
        return _Applied(self, future)

    def _apply(self, pool: ThreadPool, /, *args: Any, **kwargs: Any) -> object:
        return self._apply_async(pool, *args, **kwargs).get()

    def _starmap(
        self, pool: ThreadPool, func: object, iterable: object, chunksize: int | None = None
    ) -> list[object]:
        pool.apply(int)
        rows = [tuple(self._capture.iterate(each)) for each in self._capture.iterate(iterable)]
        calls = [_infallible(partial(self._call, func, *each)) for each in rows]
        return list(self._results([self._give(pool, each) for each in calls]))

    def _map_pool(
        self, pool: ThreadPool, func: object, iterable: object, chunksize: int | None = None
    ) -> list[object]:
        return self._starmap(pool, func, zip(self._capture.iterate(iterable)))

    def _imap(self, pool: ThreadPool, /, *args: Any, **kwargs: Any) -> Iterator[object]:
        return _InOrder(self._map_pool(pool, *args, **kwargs))


def _modes() -> object:
    return np.geterr(), "torch" in sys.modules and sys.modules["torch"].is_grad_enabled()


def _infallible(work: Callable[[], object]) -> Callable[[], object]:
    """For work whose error would be printed, or would keep some of the other work from running."""

    def run() -> object:
        try:
            return work()
        except ShapeGuardError:
            raise
        except Exception as error:
            raise other_thread_error(f"work that raises {error!r}") from error

    return run


def _new_pool(capture: Capture, real: Function, /, *args: object, **kwargs: object) -> object:
    args, kwargs = capture.plain((args, kwargs))
    if inspect.signature(real).bind(*args, **kwargs).arguments.get("initializer") is not None:
        return capture.threads.involve("a pool's initializer", real, *args, **kwargs)
    made = real(*args, **kwargs)
    capture.threads.workers.pools[id(made)] = made
    return made


_OF_EXECUTOR: dict[str, Function] = {"submit": Workers._submit, "map": Workers._map_executor}
_OF_THREAD_POOL: dict[str, Function] = {
    "apply": Workers._apply,
    "apply_async": Workers._apply_async,
    "map": Workers._map_pool,
    "starmap": Workers._starmap,
    **dict.fromkeys(("imap", "imap_unordered"), Workers._imap),
}
BY_NAME: dict[tuple[str, str], Replacement] = {
    ("concurrent.futures.thread", "ThreadPoolExecutor"): _new_pool,
    ("multiprocessing.pool", "ThreadPool"): _new_pool,
    ("multiprocessing.dummy", "Pool"): _new_pool,
}
