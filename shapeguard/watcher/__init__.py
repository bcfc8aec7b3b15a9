"""The training-loop hook: one line that learns, reports and enforces the shapes that pass."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal

from shapeguard.tracer.calls import is_module
from shapeguard.watcher.base import Watch
from shapeguard.watcher.targets import FunctionWatch, IterableWatch, ModuleWatch

__all__ = ["watch"]


def watch(
    target: Any,
    *,
    expect: Any = None,
    where: Iterable[str] = (),
    on_mismatch: Literal["raise", "warn"] = "raise",
) -> Watch:
    """Watch the shapes that a module or function is called with, or that an iterable yields.

    A module gets a forward pre-hook. Call the watch in a function's place, and iterate it in an
    iterable's. With `expect` and `where`, a step outside that spec raises `GuardFailure` or warns.
    """
    if on_mismatch not in ("raise", "warn"):
        raise ValueError(f"on_mismatch must be 'raise' or 'warn', not {on_mismatch!r}")
    if expect is None and where:
        raise ValueError("where needs expect, which gives the axes their names")
    if is_module(target):
        return ModuleWatch(target, expect, where, on_mismatch)
    if callable(target) and not isinstance(target, IterableWatch):
        return FunctionWatch(target, expect, where, on_mismatch)
    is_iterable = isinstance(target, Iterable) or hasattr(type(target), "__getitem__")
    if is_iterable and not isinstance(target, (str, bytes)):
        return IterableWatch(target, expect, where, on_mismatch)
    raise TypeError(f"watch takes a module, a function or an iterable, not {type(target).__name__}")
