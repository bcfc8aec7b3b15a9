"""Runs the real function where a trace failed."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from shapeguard import _C
from shapeguard.errors import DataDependentError, UnsupportedError
from shapeguard.explorer import Path, Point, Subject
from shapeguard.explorer.arrays import resized
from shapeguard.explorer.policy import SpecPolicy
from shapeguard.explorer.real_run import run_for_real
from shapeguard.inputs import ArrayMeta
from shapeguard.tracer import record
from shapeguard.verifier.places import came_through, place_of
from shapeguard.verifier.trials import Raised

# What a confirming run may allocate, counting every intermediate and a copy of the weights.
MAX_BYTES = 1 << 30


class Confirmation(NamedTuple):
    """`error` is None if the function ran after all."""

    error: Exception | None
    on_shapes_alone: bool


def confirm(subject: Subject, path: Path, point: Point) -> Confirmation:
    """`point` is on `path`, which raised."""

    def is_expected(error: Exception) -> bool:
        return type(error) is type(path.error) and place_of(error) == place_of(path.error)

    error = _run(subject, path, point, is_expected)
    if isinstance(error, MemoryError):
        return Confirmation(_error_on_shapes(subject, point), True)
    return Confirmation(error, False)


def confirm_excerpt(subject: Subject, path: Path, point: Point, raised: Raised) -> Confirmation:
    """`point` is on `path`, whose excerpt raised there. An error on another line does not count."""

    def is_expected(error: Exception) -> bool:
        return came_through(error, raised.filename, raised.lineno)

    error = _run(subject, path, point, is_expected)
    if isinstance(error, MemoryError):
        return Confirmation(raised.error, True)
    return Confirmation(error if error is not None and is_expected(error) else None, False)


def _run(
    subject: Subject, path: Path, point: Point, is_expected: Callable[[Exception], bool]
) -> Exception | None:
    """Gives a MemoryError in place of a run that would take too much."""
    if _bytes_needed(path, point) > MAX_BYTES:
        return MemoryError()
    error = _real_error(subject, path, point, zeroed=False)
    if error is None or is_expected(error):
        return error
    # The example's indices need not suit other sizes, and would hide the real fault.
    other = _real_error(subject, path, point, zeroed=True)
    return other if other is None or is_expected(other) else error


def _real_error(subject: Subject, path: Path, point: Point, *, zeroed: bool) -> Exception | None:
    return run_for_real(subject, subject.call_at(point, partial(resized, zeroed=zeroed)), [path])


def _error_on_shapes(subject: Subject, point: Point) -> Exception | None:
    policy = SpecPolicy(subject, point)
    try:
        with subject.state.preserved(()):
            record(subject.fn, *subject.call, env=_C.ShapeEnv(), policy=policy, any_layout=True)
    except (UnsupportedError, DataDependentError):
        return None
    except Exception as error:
        return error
    return None


def _bytes_needed(path: Path, point: Point) -> float:
    recorder = path.recorder
    # A size that depends on data is taken at its greatest, or as 1 if it has no greatest.
    values = {
        info.name: info.hint if info.hint is not None else recorder.env.bounds(info.value)[1] or 1
        for info in recorder.env._symbols
        if type(info.value) is _C.SymInt
    } | point
    total = 0
    for node in (*recorder.placeholders, *recorder.nodes):
        if isinstance(meta := node.meta["val"], ArrayMeta):
            if str(meta.device) == "meta":
                return math.inf
            if meta.dtype is not None:  # a generator has none
                total += math.prod(_size(each, values) for each in meta.shape) * meta.dtype.itemsize
    return total


def _size(size: Any, values: dict[str, Any]) -> int:
    try:
        return max(int(_C.evaluate(size, values)), 0)
    except (ArithmeticError, KeyError):  # it depends on a float read from data
        return 1
