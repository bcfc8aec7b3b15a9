"""A program whose first call fills something that it found empty, as a cache or Adam's state.

Later calls take another path through the function, which can be traced only once that state exists.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from shapeguard.errors import GuardFailure
from shapeguard.tracer.program import TracedProgram


class WarmUpProgram(TracedProgram):
    """`trace_again` has to be set. It is called once, when a guard fails on what was filled."""

    trace_again: Callable[[], TracedProgram] | None = None
    _warm: TracedProgram | None = None
    _has_run = False

    def _successor(
        self, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> TracedProgram | None:
        if super().check(*args, **kwargs):
            return None
        if self.trace_again is not None and self._finds_it_filled(args, kwargs):
            self._warm, self.trace_again = self.trace_again(), None
        return self._warm

    def _finds_it_filled(self, args: tuple[object, ...], kwargs: dict[str, object]) -> bool:
        for path in getattr(self, "paths", [self]):
            failure = path._checks.diagnose(*args, **kwargs)
            if failure is None or failure.source is None:
                continue
            # What the first call did along with its filling may be what fails first.
            is_state = self._has_run and failure.source.root.kind != "argument"
            if is_state or failure.source in path._recording.filled:
                return True
        return False

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        tried = self._warm
        try:
            result = (super().__call__ if tried is None else tried)(*args, **kwargs)
        except GuardFailure:
            if (warm := self._successor(args, kwargs)) is tried:
                raise
        else:
            self._has_run = True
            return result
        return (super().__call__ if warm is None else warm)(*args, **kwargs)

    def check(self, /, *args: object, **kwargs: object) -> bool:
        warm = self._successor(args, kwargs)
        return (super().check if warm is None else warm.check)(*args, **kwargs)

    def check_verbose(self, /, *args: object, **kwargs: object) -> Literal[True] | str:
        warm = self._successor(args, kwargs)
        check = super().check_verbose if warm is None else warm.check_verbose
        return check(*args, **kwargs)
