"""What the pytest plugin gives to a test, and gathers for its report."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import shapeguard
from shapeguard import cache
from shapeguard.failures import counted
from shapeguard.tracer.calls import name_of
from shapeguard.verifier import Verification
from shapeguard.verifier.verifying import listeners

_MAX_LINES = 20


class Fixture:
    """What goes through it is listed under `--shapeguard-report`."""

    def __init__(self) -> None:
        self._compiled: dict[int, tuple[str, Any]] = {}

    def __getattr__(self, name: str) -> Any:
        """Inside a test the fixture shadows the name `shapeguard`, so it forwards the package's
        API."""
        return getattr(shapeguard, name)

    def compile(self, fn: Callable[..., object], **options: Any) -> Any:
        """As `shapeguard.compile`. A function that is compiled already is given back."""
        compiled: Callable[..., Any]
        if not isinstance(fn, (cache.CompiledFunction, cache.CompiledModule)):
            compiled = cache.compile(fn, **options)
        elif options:
            raise TypeError(f"{name_of(fn)} is compiled already, so it takes no options")
        else:
            compiled = fn
        self._compiled[id(compiled)] = name_of(fn), compiled
        return compiled

    def assert_traces(
        self, fn: Callable[..., object], batches: Iterable[object], at_most: int, **options: object
    ) -> Any:
        """Call `fn` on each batch, and fail if that takes more than `at_most` traces.

        A tuple is a call's arguments; anything else is its one argument. Gives the compiled `fn`.
        """
        __tracebackhide__ = True
        if type(at_most) is not int or at_most < 0:
            raise ValueError(f"at_most must be an int of at least 0, got {at_most!r}")
        if not isinstance(fn, (cache.CompiledFunction, cache.CompiledModule)):
            options.setdefault("recompile_limit", max(at_most + 1, 8))
        compiled = self.compile(fn, **options)
        before, untraced, calls = len(compiled.traces), 0, 0
        for batch in batches:
            args = batch if type(batch) is tuple else (batch,)
            calls += 1
            known, count = _is_cached(compiled, args), len(compiled.traces)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*recompile_limit")
                compiled(*args)
            untraced += not known and len(compiled.traces) == count
        if not calls:
            raise ValueError("batches is empty, so nothing was checked")
        traces = len(compiled.traces) - before
        if traces > at_most or untraced:
            head = f"{name_of(fn)} took {counted(traces, 'trace')} for {counted(calls, 'call')}"
            if untraced:
                head += f", and ran {untraced} more untraced, past its recompile_limit"
            reasons = str(compiled.explain()).splitlines()
            lines = [f"{head}; expected at most {at_most}", *reasons[:_MAX_LINES]]
            raise AssertionError("\n".join(lines))
        return compiled

    def _summary(self) -> Iterator[str]:
        for name, compiled in self._compiled.values():
            yield f"{name}: {counted(len(compiled.traces), 'trace')}"
            if len(compiled.traces) > 1:
                yield from (f"  {line}" for line in str(compiled.explain()).splitlines())


@contextmanager
def noting_verdicts(lines: list[str]) -> Iterator[None]:
    """Adds a line for each `verify` and `assert_valid` inside."""

    def note(result: Verification) -> None:
        lines.append(f"{str(result).splitlines()[0]}: {counted(len(result.regions), 'path')}")

    listeners.append(note)
    try:
        yield
    finally:
        listeners.remove(note)


def _is_cached(
    compiled: cache.CompiledFunction | cache.CompiledModule, args: tuple[object, ...]
) -> bool:
    return any(trace.check(*args) for trace in compiled.traces)
