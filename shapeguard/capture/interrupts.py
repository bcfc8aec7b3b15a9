"""Runs a trace so that Ctrl-C at any moment leaves nothing changed, and arrives as itself."""

from __future__ import annotations

import signal
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import TypeAlias, TypeVar

T = TypeVar("T")
# Puts one thing back as it was when the trace began. It may be called early, and more than once.
Restore: TypeAlias = Callable[[], object]

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGALRM") if hasattr(signal, name)]


def restoring(body: Callable[[list[Restore]], T]) -> T:
    """`body` adds to the list before each change that it makes."""
    restores: list[Restore] = []
    interrupts: list[BaseException] = []
    try:
        _note_interrupts(restores, interrupts)
        return body(restores)
    except BaseException as error:
        if interrupts or not isinstance(error, Exception):
            # A context manager that it caught half-way must finish now, not when it is collected.
            for each in (error, *interrupts):
                traceback.clear_frames(each.__traceback__)
        raise
    finally:
        try:
            _restore(restores)
        except BaseException:
            _restore(restores)
            raise
        if interrupts:
            raise interrupts[0]  # torch's C++ turns one that it meets into an error of its own


def _restore(restores: list[Restore]) -> None:
    while restores:
        restores[-1]()
        restores.pop()


def _note_interrupts(restores: list[Restore], interrupts: list[BaseException]) -> None:
    if threading.current_thread() is threading.main_thread():
        for number in _SIGNALS:
            if callable(handler := signal.getsignal(number)):
                _wrap(number, handler, restores, interrupts)


def _wrap(
    number: int,
    handler: Callable[[int, FrameType | None], object],
    restores: list[Restore],
    interrupts: list[BaseException],
) -> None:
    def noting(number: int, frame: FrameType | None) -> None:
        try:
            handler(number, frame)
        except BaseException as error:
            interrupts.append(error)
            raise

    restores.append(lambda: signal.getsignal(number) is noting and signal.signal(number, handler))
    signal.signal(number, noting)
