"""Why a call needed another trace, and what would have avoided it."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from shapeguard import _C
from shapeguard.cache.history import AutomaticPolicy
from shapeguard.contracts.structure import label
from shapeguard.failures import Failure, listed
from shapeguard.inputs import Source
from shapeguard.tracer import Recording

_MOST_LINES = 8
_NO_REMEDY = "no mark avoids it"
# A trace that fails on one of the first of these came closest to serving the call.
_NEAR_MISSES = ("range", "guard", "input", "size", "stride", "value")


def closest(failures: Iterable[Failure]) -> Failure | None:
    """The failure of the trace that came closest to taking the call; of equals, the first. State is
    checked last, so a failure there is the closest."""
    distance = {kind: index for index, kind in enumerate(_NEAR_MISSES)}

    def rank(failure: Failure) -> int:
        is_state = not failure.readings and _is_state(failure.source)
        return -1 if is_state else distance.get(failure.kind, len(distance))

    return min(failures, key=rank, default=None)


def _is_state(source: Source | None) -> bool:
    while source is not None and source.kind in ("item", "attribute"):
        source = source.parent
    return source is not None and source.kind != "argument"


def remedy(failure: Failure | None, policy: AutomaticPolicy, recording: Recording) -> str:
    """`recording` is the trace that `failure` led to."""
    if failure is None:
        return _NO_REMEDY
    if _stays_fixed(failure, recording):
        return f"{_NO_REMEDY}: the function needs this value as a plain number"
    lines = [
        f"{path} went from {before} to {now}, and is an input from now on"
        for path, (before, now) in policy.outside_changes.items()
    ]
    marks = [_mark(each.source, each.axis, each.before, each.now) for each in policy.changes]
    if marks := marks or _marks_for(failure):
        lines.insert(0, f"avoid it with {listed(marks)} before the first call")
    return "\n  ".join(lines[:_MOST_LINES]) or _other_remedy(failure)


def obstacle(error: Exception) -> str:
    first_line = str(error).partition("\n")[0]
    return f"{_NO_REMEDY}: with symbols, tracing raised {type(error).__name__}: {first_line}"


def _stays_fixed(failure: Failure, recording: Recording) -> bool:
    """Whether the number that changed was given a symbol, and the function fixed that."""
    for kind, source, value in recording.expectations:
        if failure.source is not None and source.text == failure.source.text:
            if (kind, failure.kind) == ("array", "size") and failure.axis < value.ndim:
                value = value.shape[failure.axis]
            if type(value) is _C.SymInt:
                return type(recording.env.simplify(value)) is int
    return False


def _mark(source: Source, axis: int, *sizes: int) -> str:
    function = "mark_oblivious" if min(sizes) < 2 else "mark_dynamic"
    return f"sg.{function}({label(source)}, {axis})"


def _marks_for(failure: Failure) -> list[str]:
    if failure.source is None or _is_state(failure.source):
        return []
    if failure.kind == "size":
        sizes = (array.shape[failure.axis] for array in (failure.expected, failure.actual))
        return [_mark(failure.source, failure.axis, *sizes)]
    if failure.kind == "range" and failure.symbol is not None and failure.symbol.min == 2:
        small = [each for each in failure.readings if each.kind == "size" and each.value < 2]
        return [_mark(each.source, each.axis, 0) for each in small]
    return []


def _other_remedy(failure: Failure) -> str:
    if failure.kind == "guard":
        return f"{_NO_REMEDY}: the function depends on this condition"
    if failure.kind == "stride" or any(each.kind == "stride" for each in failure.readings):
        return "avoid it by passing arrays of one memory layout, such as contiguous ones"
    if failure.kind == "range":
        return "avoid it by marking the axis with a wider min and max"
    if failure.kind == "input":
        return "avoid it by giving these axes different shape_ids"
    is_argument = failure.source is not None and failure.source.root.kind == "argument"
    same_type = type(failure.actual) is type(failure.expected)
    if failure.kind == "value" and is_argument and same_type:
        if type(failure.actual) in (int, float):
            return "avoid it with dynamic=True, which makes numbers symbolic from the first call"
        if isinstance(failure.actual, np.integer):
            return "avoid it by passing a Python int, which can become symbolic"
    return _NO_REMEDY
