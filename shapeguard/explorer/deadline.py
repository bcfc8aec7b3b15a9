"""A time limit, which the solver's loops ask about and which interrupts the user's function."""

from __future__ import annotations

import _thread
import ctypes
import math
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from types import FrameType
from typing import TypeVar

T = TypeVar("T")

# How long until the next interruption, if the function catches one and goes on.
_GRACE_SECONDS = 0.25
# Seconds between signals, and the longest wait for the first, as systems limit their timers.
_WAKING, _DAY = 0.05, 86_400


class OutOfTime(BaseException):
    """Like Ctrl-C, it passes through `except Exception`."""


def check_timeout(timeout: object) -> None:
    if timeout is None:
        return
    if not isinstance(timeout, (int, float)) or isinstance(timeout, bool):
        raise TypeError(
            f"timeout must be a number of seconds or None, not {type(timeout).__name__}"
        )
    if not timeout > 0:
        raise ValueError(f"timeout must be more than 0 seconds, got {timeout}")


class Deadline:
    """No limit holds outside `after`. An inner limit never outlasts an outer one."""

    def __init__(self) -> None:
        self._end = math.inf
        # Some work has been cut short.
        self.was_reached = False

    @property
    def left(self) -> float:
        return self._end - time.monotonic()

    def has_passed(self) -> bool:
        self.was_reached |= (passed := self.left <= 0)
        return passed

    @contextmanager
    def after(self, seconds: float | None) -> Iterator[None]:
        outer = self._end
        if seconds is not None:
            self._end = min(outer, time.monotonic() + seconds)
        try:
            yield
        finally:
            self._end = outer

    def run(self, work: Callable[[], T]) -> T:
        """Raises OutOfTime inside `work` at the deadline, wherever Ctrl-C would get through."""
        if self.has_passed():
            raise OutOfTime
        if self.left > _thread.TIMEOUT_MAX:
            return work()
        alarm = _Alarm(sys._getframe(), self.left)
        try:
            alarm.is_set = True
            return work()
        finally:
            try:
                alarm.is_set = False
                alarm.stop()
            finally:
                if alarm.is_waking:
                    _stop_waking()
            self.was_reached |= alarm.has_rung
            # The function may have caught it, and torch's C++ turns it into an error of its own.
            if alarm.has_rung and not isinstance(sys.exception(), (OutOfTime, KeyboardInterrupt)):
                raise OutOfTime


def _wake(*_: object) -> None:
    """The signal's handler. Running any Python lets the alarm's thread run and its exception
    arrive."""


def _start_waking(seconds: float) -> bool:
    """Starts periodic signals, which end blocking calls. False if the timer is not available."""
    if (
        not hasattr(signal, "setitimer")
        or _thread.get_ident() != threading.main_thread().ident
        or signal.getsignal(signal.SIGALRM) is not signal.SIG_DFL
        or signal.getitimer(signal.ITIMER_REAL)[0]
    ):
        return False
    signal.signal(signal.SIGALRM, _wake)
    signal.setitimer(signal.ITIMER_REAL, min(max(seconds, 0), _DAY) + _WAKING, _WAKING)
    return True


def _stop_waking() -> None:
    if signal.getsignal(signal.SIGALRM) is _wake:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)


class _Alarm:
    """Interrupts the thread that made it. A signal alone would reach only the main thread."""

    def __init__(self, caller: FrameType, seconds: float) -> None:
        self.is_set = self.has_rung = False
        self._caller, self._thread_id = caller, _thread.get_ident()
        self._waiting, self._ringing = _thread.allocate_lock(), _thread.allocate_lock()
        self._waiting.acquire()
        self.is_waking = _start_waking(seconds)
        # Not a `threading.Thread`: a trace that sees one must assume that it changes state.
        _thread.start_new_thread(self._wait, (seconds,))

    def stop(self) -> None:
        self._waiting.release()
        with self._ringing:  # an interruption that is under way arrives here, and no later
            pass

    def _wait(self, seconds: float) -> None:
        while not self._waiting.acquire(timeout=max(seconds, 0)):
            with self._ringing:
                if self.is_set and not self._is_importing():
                    self.has_rung = True
                    target = ctypes.c_ulong(self._thread_id)
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(target, ctypes.py_object(OutOfTime))
            seconds = _GRACE_SECONDS

    def _is_importing(self) -> bool:
        """A library that is stopped halfway through its import may never load again."""
        stack = traceback.walk_stack(sys._current_frames()[self._thread_id])
        frames = takewhile(lambda frame: frame is not self._caller, (frame for frame, _ in stack))
        return any("importlib._bootstrap" in frame.f_code.co_filename for frame in frames)
