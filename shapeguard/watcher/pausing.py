"""Hides our own runs of a model from its watches."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from shapeguard import _C


class _ThreadState(threading.local):
    paused = False


this_thread = _ThreadState()
# By token. Compiled graphs find their watch here too.
live_watches: weakref.WeakValueDictionary[str, _C.Observer] = weakref.WeakValueDictionary()
_lock = threading.Lock()


@contextmanager
def unobserved() -> Iterator[None]:
    """No watch counts, learns from or refuses what this thread runs inside."""
    watches = [watch for ref in live_watches.valuerefs() if (watch := ref()) is not None]
    was_paused, this_thread.paused = this_thread.paused, True
    _detour(watches, 1)
    try:
        yield
    finally:
        _detour(watches, -1)
        this_thread.paused = was_paused


def _detour(watches: list[_C.Observer], change: int) -> None:
    """Sends every thread's steps to Python meanwhile, since C cannot pause one thread alone."""
    with _lock:
        for watch in watches:
            watch._detours += change
