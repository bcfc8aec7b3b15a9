"""Calling the user's function on real arrays, and leaving no mark of it."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial

from shapeguard.adapters import real_libraries
from shapeguard.capture import Capture
from shapeguard.capture.interrupts import Restore, restoring
from shapeguard.errors import UnsupportedError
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

    def run(restores: list[Restore]) -> None:
        capture = Capture(None)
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
