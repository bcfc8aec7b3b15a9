"""Runs the real function where a trace failed."""

from __future__ import annotations

import math
import threading
import warnings
from functools import partial
from typing import Any, NamedTuple

from shapeguard import _C
from shapeguard.errors import DataDependentError, UnsupportedError
from shapeguard.explorer import Path, Point, Subject
from shapeguard.explorer.arrays import resized
from shapeguard.explorer.policy import SpecPolicy
from shapeguard.explorer.state import ModelState
from shapeguard.inputs import ArrayMeta
from shapeguard.tracer import record
from shapeguard.verifier.result import place_of
from shapeguard.watcher.pausing import unobserved

# What a confirming run may allocate, counting every intermediate and a copy of the weights.
MAX_BYTES = 1 << 30

# Two runs that overlapped would each put back the other's changes.
_running = threading.RLock()


class Confirmation(NamedTuple):
    """`error` is None if the function ran after all."""

    error: Exception | None
    on_shapes_alone: bool


def confirm(subject: Subject, path: Path, point: Point) -> Confirmation:
    """`point` is on `path`."""
    state = ModelState(*subject.state.roots, *_objects_met(path))
    if _bytes_needed(state, path, point) <= MAX_BYTES:
        error = _real_error(subject, state, point, zeroed=False)
        if error is not None and place_of(error) != place_of(path.error):
            # The example's indices need not suit other sizes, and would hide the real fault.
            other = _real_error(subject, state, point, zeroed=True)
            error = other if other is None or place_of(other) == place_of(path.error) else error
        if not isinstance(error, MemoryError):
            return Confirmation(error, False)
    return Confirmation(_error_on_shapes(subject, point), True)


def _objects_met(path: Path) -> list[Any]:
    """The modules and arrays that the trace came across, however the function reached them."""
    sources = [each.source for each in path.recorder.expectations]
    sources += [node.meta["source"] for node in path.recorder.nodes if node.op == "get_attr"]
    return [each.root.key for each in sources if each.root.kind == "object"]


def _real_error(
    subject: Subject, state: ModelState, point: Point, *, zeroed: bool
) -> Exception | None:
    args, kwargs = subject.call_at(point, partial(resized, zeroed=zeroed))
    with _running, state.preserved(state.arrays), unobserved(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they would be about inputs that the user never made
        try:
            subject.fn(*args, **kwargs)
        except Exception as error:
            return error
    return None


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


def _bytes_needed(state: ModelState, path: Path, point: Point) -> float:
    recorder = path.recorder
    # A size that depends on data is taken at its greatest, or as 1 if it has no greatest.
    values = {
        info.name: info.hint if info.hint is not None else recorder.env.bounds(info.value)[1] or 1
        for info in recorder.env._symbols
        if type(info.value) is _C.SymInt
    } | point
    total = sum(math.prod(each.shape) * each.dtype.itemsize for each in state.arrays)
    for node in (*recorder.placeholders, *recorder.nodes):
        if isinstance(meta := node.meta["val"], ArrayMeta):
            if str(meta.device) == "meta":
                return math.inf
            if node.op != "get_attr" and meta.dtype is not None:  # a generator has none
                total += math.prod(_size(each, values) for each in meta.shape) * meta.dtype.itemsize
    return total


def _size(size: Any, values: dict[str, Any]) -> int:
    try:
        return max(int(_C.evaluate(size, values)), 0)
    except (ArithmeticError, KeyError):  # it depends on a float read from data
        return 1
