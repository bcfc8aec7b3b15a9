"""Calling the user's function on real arrays, and leaving no mark of it."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable
from functools import partial

from shapeguard.adapters import real_libraries
from shapeguard.capture import Capture
from shapeguard.capture.interrupts import Restore, restoring
from shapeguard.errors import UnsupportedError
from shapeguard.explorer.plain_run import returns_in_a_child
from shapeguard.explorer.subject import Call, Subject
from shapeguard.watcher.pausing import unobserved


def run_for_real(
    subject: Subject,
    call: Call,
    within: Callable[[Callable[[], object]], object] = lambda run: run(),
) -> Exception | None:
    """What the function raises, if anything. Every real run goes through here.

    Its stores stay in a journal, which is dropped. `within` makes the call itself, and may
    interrupt it.
    """
    return _run(Capture(None), subject, call, within)


def fails_only_when_captured(subject: Subject, make_call: Callable[[], Call]) -> bool:
    """Whether the function returns when nothing of ours is involved. A real run uses rewritten code
    too, so a bug of ours can show in both it and the trace."""
    capture, start = Capture(None), time.monotonic()
    _run(capture, subject, make_call(), subject.deadline.run)
    if any(each.reaches_other_processes for each in capture.libraries):
        return False
    seconds = min(subject.deadline.left, 2 + 20 * (time.monotonic() - start))
    return returns_in_a_child(subject, make_call(), max(seconds, 0))


def _run(
    capture: Capture, subject: Subject, call: Call, within: Callable[[Callable[[], object]], object]
) -> Exception | None:
    def run(restores: list[Restore]) -> None:
        capture.use(real_libraries(capture, restores))
        args = [capture.share(each) for each in call[0]]
        kwargs = {name: capture.share(each) for name, each in call[1].items()}
        within(partial(capture.run, capture.enter(subject.fn), args, kwargs, restores))

    with unobserved(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they would be about inputs that the user never made
        try:
            restoring(run)
        except UnsupportedError:
            raise  # the journal's, so it says nothing about the function
        except Exception as error:
            return error
    return None
