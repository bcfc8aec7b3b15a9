"""Runs the real function where a trace failed."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from shapeguard import _C
from shapeguard.errors import DataDependentError, ShapeGuardError, UnsupportedError
from shapeguard.explorer import Cube, Path, Point, SizeSpace, Subject
from shapeguard.explorer.arrays import resized
from shapeguard.explorer.points import holds, names_of, rank
from shapeguard.explorer.policy import SpecPolicy
from shapeguard.explorer.resized_runs import error_on, errors_at, is_out_of_memory
from shapeguard.inputs import ArrayMeta, Size
from shapeguard.regions import RegionFailure
from shapeguard.tracer import record
from shapeguard.verifier.places import came_through, is_raised_on_purpose, is_same_error, place_of
from shapeguard.verifier.trials import Raised

# What a confirming run may allocate, counting every intermediate and a copy of the weights.
MAX_BYTES = 1 << 30
_SPOT_CHECK_BYTES = 1 << 22
_MAX_CUBES = 4
# The most that doubling the sizes slows a run. Most kernels are at worst cubic in a matrix's side.
_MAX_SLOWDOWN = 16
_SECONDS_PER_CUBE = 1e-9

# What a bad size raises. Code often rejects a proxy with a TypeError or an AttributeError.
_OF_SIZES = ValueError, IndexError, RuntimeError, ArithmeticError, ShapeGuardError
_OF_THE_TRACER = NotImplementedError, RecursionError, UnsupportedError, DataDependentError


class Confirmation(NamedTuple):
    """`error` is None if the function ran after all, or failed for another reason."""

    error: Exception | None
    on_shapes_alone: bool = False


def confirm(subject: Subject, path: Path, point: Point) -> Confirmation:
    """`point` is on `path`, which raised."""
    traced = path.error
    assert traced is not None
    if isinstance(traced, RegionFailure):  # it has no traceback into the function
        if not can_run_in_time(subject, path, point):
            return Confirmation(None if traced.condition else traced, True)
        error = _run(subject, point, lambda error: came_through(error, *traced.place))
        if error is None or is_out_of_memory(error):
            return Confirmation(None)
        # A check is placed at its test, and raises on a later line.
        is_check = is_raised_on_purpose(error) and not traced.condition
        return Confirmation(error if is_check or came_through(error, *traced.place) else None)
    if not can_run_in_time(subject, path, point):
        error = _error_on_shapes(subject, path, point)
        return Confirmation(error if error is not None and _may_be_real(error) else None, True)
    error = _run(subject, point, lambda error: is_same_error(error, traced))
    if error is None or is_same_error(error, traced):
        return Confirmation(error)
    # A rule may word an error otherwise than its kernel, and the data may fail on an earlier line.
    broke_a_rule = bool(path.steps) and path.steps[-1].guard.kind != "branch"
    is_real = _may_be_real(traced) and (broke_a_rule or place_of(error) == place_of(traced))
    return Confirmation(error if is_real else None)


def confirm_excerpt(subject: Subject, path: Path, point: Point, raised: Raised) -> Confirmation:
    """`point` is on `path`, whose excerpt raised there. An error on another line does not count."""

    def is_expected(error: Exception) -> bool:
        return came_through(error, raised.filename, raised.lineno)

    if not can_run_in_time(subject, path, point):
        return Confirmation(raised.error, True)
    error = _run(subject, point, is_expected)
    return Confirmation(error if error is not None and is_expected(error) else None)


def works_somewhere(subject: Subject, path: Path, cubes: Sequence[Cube], failing: Point) -> bool:
    """Spot checks of a failing path, whose rule may be stricter than its library at some sizes."""
    space, example = subject.space, subject.example
    is_here = any(holds(cube, example) for cube in cubes) and can_run_in_time(
        subject, path, example
    )
    points = [example] * is_here
    if can_run(path, failing, _SPOT_CHECK_BYTES):
        points += (
            p for p in _spots(space, path, cubes, failing) if can_run(path, p, _SPOT_CHECK_BYTES)
        )
    distinct = {rank(point): point for point in points if point != failing}.values()
    return any(error_on(subject, point, resized) is None for point in distinct)


def _spots(space: SizeSpace, path: Path, cubes: Sequence[Cube], failing: Point) -> list[Point]:
    """Points to spot-check: the smallest of some cubes, and each name of the error at 1 and above
    `failing`."""
    last = sorted(names_of(path.steps[-1].cond)) if path.steps else []
    larger = {
        name: (symbol > failing[name]) & (symbol <= 2 * failing[name] + 2)
        for name, symbol in space.symbols.items()
    }
    wishes = [*((space.symbols[name] == 1,) for name in last), *((larger[name],) for name in last)]
    # The last is the nearest to the sizes that work, so a rule that is too strict shows there.
    some = [*cubes[:1], *cubes[1 - _MAX_CUBES :]]
    parts = [*some, *((*cubes[0], *each) for each in (*wishes, larger.values()))]
    with space.asking_briefly():
        return [point for point in map(space.smallest, parts) if isinstance(point, dict)]


def can_run(path: Path, point: Point, most_bytes: int = MAX_BYTES) -> bool:
    return _bytes_needed(path, point) <= most_bytes


def can_run_in_time(subject: Subject, path: Path, point: Point) -> bool:
    """A kernel cannot be interrupted, so a large size is reached by doubling, timing each run."""
    if not can_run(path, point):
        return False
    space, sizes = subject.space, [point]
    known: float = _SPOT_CHECK_BYTES
    if _longest_kernel(path, subject.example) < subject.deadline.left:
        known = max(known, _bytes_needed(path, subject.example))
    while subject.deadline.left < math.inf and _bytes_needed(path, sizes[-1]) > known:
        halved = tuple(space.symbols[name] >= size // 2 for name, size in sizes[-1].items())
        if (half := space.smallest_of([halved])) is None or rank(half) >= rank(sizes[-1]):
            break
        sizes.append(half)
    for smaller, larger in pairwise(reversed(sizes)):
        start = time.monotonic()
        error_on(subject, smaller, resized)
        factor = slowdown(_bytes_needed(path, smaller), _bytes_needed(path, larger))
        if (time.monotonic() - start) * factor > subject.deadline.left:
            return False
    return True


def slowdown(smaller: float, larger: float) -> float:
    """How many times longer a run may take on the larger amount of data."""
    return min(math.pow(larger / max(smaller, 1), 1.5), _MAX_SLOWDOWN)


def _run(
    subject: Subject, point: Point, is_expected: Callable[[Exception], bool]
) -> Exception | None:
    """Other data is tried while an unexpected error may be hiding the real fault."""
    errors = []
    for error in errors_at(subject, point):
        if error is None or is_expected(error):
            return error
        errors.append(error)
    error = error_on(subject, point, partial(resized, zeroed=True))
    if error is None or is_expected(error):
        return error
    return None if is_out_of_memory(errors[0]) else errors[0]


def _may_be_real(error: Exception) -> bool:
    """Whether real arrays would have raised it too, as far as a trace can tell."""
    if isinstance(error, _OF_THE_TRACER):
        return False
    return isinstance(error, _OF_SIZES) or is_raised_on_purpose(error)


def _error_on_shapes(subject: Subject, path: Path, point: Point) -> Exception | None:
    policy = SpecPolicy(subject, point, as_eager=path.eager_error is None)
    try:
        record(subject.fn, *subject.call, env=_C.ShapeEnv(), policy=policy, any_layout=True)
    except Exception as error:
        return error
    return None


def _bytes_needed(path: Path, point: Point) -> float:
    return sum(_arrays(path, point))


def _longest_kernel(path: Path, point: Point) -> float:
    """The seconds that it may take to decompose a square matrix as large as the largest array."""
    return float(_SECONDS_PER_CUBE * (max(_arrays(path, point), default=0) / 8) ** 1.5)


def _arrays(path: Path, point: Point) -> Iterator[float]:
    """The bytes of each."""
    recorder = path.recorder
    # A size that depends on data is taken at its greatest, or as 1 if it has no greatest.
    values = {
        info.name: info.hint if info.hint is not None else recorder.env.bounds(info.value)[1] or 1
        for info in recorder.env._symbols
        if type(info.value) is _C.SymInt
    } | point
    for node in (*recorder.placeholders, *recorder.nodes):
        if isinstance(meta := node.meta["val"], ArrayMeta):
            if str(meta.device) == "meta":
                yield math.inf
            elif meta.dtype is not None:  # a generator has none
                yield math.prod(_size(each, values) for each in meta.shape) * meta.dtype.itemsize


def _size(size: Size, values: Mapping[str, object]) -> int:
    try:
        return max(int(_C.evaluate(size, values)), 0)
    except (ArithmeticError, KeyError):  # it depends on a float read from data
        return 1
