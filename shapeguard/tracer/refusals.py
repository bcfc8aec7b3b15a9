"""A refusal must reach the user: a broad `except` would take a branch that eager never does."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from traceback import walk_tb
from typing import TypeVar

from shapeguard import errors
from shapeguard.capture import Capture
from shapeguard.capture.interrupts import Restore
from shapeguard.failures import describe_place
from shapeguard.ownership import ARRAYS, PACKAGE, PROJECT, owner_of

T = TypeVar("T")


def reraising_refusals(call: Callable[[], T], capture: Capture, restores: list[Restore]) -> T:
    made: list[Exception] = []
    restores += [made.clear, partial(setattr, errors.refusals, "made", errors.refusals.made)]
    errors.refusals.made = made
    try:
        result = call()
    except errors.UnsupportedError as error:
        _name_package_call(error)
        raise
    except Exception as error:
        if not isinstance(error, errors.ShapeGuardError):
            _raise_swallowed(made, capture)
        raise
    _raise_swallowed(made, capture)
    return result


def _raise_swallowed(made: list[Exception], capture: Capture) -> None:
    for refusal in made:
        if (handler := refusal.__traceback__) is None or refusal in capture.caught:
            continue
        frame = handler.tb_frame
        if owner_of(dict.get(frame.f_globals, "__name__")) is not ARRAYS:
            place = describe_place(frame.f_code.co_filename, handler.tb_lineno)
            refusal.add_note(f"An except clause caught this, which eager would not run: {place}")
            raise refusal


def _name_package_call(error: Exception) -> None:
    """The refusal names a line of a package. What the user can change is their call of it."""
    frames = [
        (frame, lineno, owner)
        for frame, lineno in walk_tb(error.__traceback__)
        if (owner := owner_of(dict.get(frame.f_globals, "__name__"))).is_program
    ]
    calls = [(a, b) for a, b in pairwise(frames) if a[2] is PROJECT and b[2] is PACKAGE]
    if calls and frames[-1][2] is PACKAGE and len(error.args) == 1:
        (caller, lineno, _), entered = calls[-1]
        # A decorator's wrapper is not what the user called.
        names = [frame.f_code.co_qualname for frame, _, _ in frames[frames.index(entered) :]]
        callee = next((name for name in names if "<locals>" not in name), names[0])
        place = describe_place(caller.f_code.co_filename, lineno)
        error.args = (
            f"{error.args[0]}\nThat is inside {callee}, which can be given a "
            f"rule with register_shape_rule.\n  {place}",
        )
