"""The exceptions. The C extension imports this module, so it imports nothing of ours."""

from __future__ import annotations

import threading
from typing import Any


class ShapeGuardError(Exception):
    """Base of every error that is particular to shapeguard."""


class GuardFailure(ShapeGuardError):
    """A call's inputs are outside the guards or a declared contract. Nothing has run yet."""


class RuntimeAssertError(ShapeGuardError):
    """A runtime assert failed, or a `check` is false."""


class _Refusals(threading.local):
    made: list[Exception] | None = None


# While a thread traces, its refusals are listed here, so that a swallowed one is noticed.
refusals = _Refusals()


class _Refusal(ShapeGuardError):
    """An error that the original program would not have raised."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        if refusals.made is not None:
            refusals.made.append(self)


class DataDependentError(_Refusal):
    """A branch needs a value that tracing cannot know."""


class UnsupportedError(_Refusal):
    """The tracer cannot record something, or a stated limit is passed."""


class ConstraintViolationError(ShapeGuardError):
    """The program does not hold over a declared range."""

    def __init__(
        self,
        message: str,
        counterexample: dict[str, int] | None = None,
        suggested_shapes: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.counterexample = counterexample
        self.suggested_shapes = suggested_shapes
