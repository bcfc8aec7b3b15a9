"""A lock that a forked child finds free, since the thread that held it is gone there."""

from __future__ import annotations

import os
import threading
import weakref

_all: weakref.WeakSet[ForkSafeLock] = weakref.WeakSet()


class ForkSafeLock:
    """Use `with lock.current`, which releases the lock that it took even if a fork replaced it."""

    def __init__(self) -> None:
        self.current = threading.RLock()
        _all.add(self)


def _renew() -> None:
    for each in _all:
        each.current = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew)
