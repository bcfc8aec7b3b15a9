"""A verified function's source, with the symbolic shape of each array that it assigns."""

from __future__ import annotations

import inspect
import io
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import redirect_stdout
from types import CodeType
from typing import Any

from shapeguard.capture import observing_assignments
from shapeguard.contracts.structure import unwrapped_size
from shapeguard.explorer import Point, Subject, trace_path
from shapeguard.explorer.points import holds
from shapeguard.spec.nesting import Shaped, is_array
from shapeguard.tracer.calls import is_module
from shapeguard.verifier.result import Verification

_MAX_PATHS = 8
# Of one name on one line, as in a loop; and of the items of a list.
_MAX_SHAPES = 3
_WIDEST_ALIGNED = 72


def source_with_shapes(result: Verification, seconds: float) -> list[str]:
    """Empty if the function has no source. It is traced again, on a few of its paths.

    A line gets its shapes from the first of those that reaches it.
    """
    subject = result._subject
    if (code := _code_of(subject.fn)) is None:
        return []
    try:
        source, first = inspect.getsourcelines(code)
    except OSError:
        return []
    numbers = range(first, first + len(source))
    notes: dict[int, str] = {}
    with subject.deadline.after(seconds):
        for point in _points(result)[:_MAX_PATHS]:
            notes = _notes_at(subject, point, code.co_filename, numbers) | notes
    lines = [line.rstrip() for line in textwrap.dedent("".join(source).expandtabs(4)).split("\n")]
    numbered = dict(zip(numbers, lines, strict=False))
    lengths = [len(numbered[number]) for number in notes]
    width = max((length for length in lengths if length <= _WIDEST_ALIGNED), default=0)
    return [
        f"{line:{width}}  # {notes[number]}" if number in notes else line
        for number, line in numbered.items()
    ]


def _code_of(fn: Any) -> CodeType | None:
    fn = inspect.unwrap(fn, stop=is_module)
    if not inspect.isroutine(fn):
        fn = fn.forward if is_module(fn) else type(fn).__call__
    return getattr(inspect.unwrap(fn), "__code__", None)


def _points(result: Verification) -> list[Point]:
    """The points to trace at. Those that work come first, led by the example, which is seldom a
    special case."""
    example = result._subject.example
    ranked = []
    for region in reversed(result.regions):
        has_example = any(holds(cube, example) for cube in region._cubes)
        rank = region.status != "valid", not has_example
        ranked.append((rank, example if has_example else region.example))
    return [point for _, point in sorted(ranked, key=lambda each: each[0])]


def _notes_at(subject: Subject, point: Point, filename: str, numbers: range) -> dict[int, str]:
    found: defaultdict[int, defaultdict[str, dict[str, None]]] = defaultdict(
        lambda: defaultdict(dict)
    )

    def note(file: str, number: int, name: str, value: object) -> None:
        if file == filename and number in numbers and (text := _type_text(value)):
            found[number][name][text] = None

    # Its output and warnings were seen when it was verified.
    quiet = warnings.catch_warnings(action="ignore")
    with (
        redirect_stdout(io.StringIO()),
        quiet,
        observing_assignments(note),
    ):
        trace_path(subject, point)
    return {
        number: ", ".join(
            f"{name}: " * (len(names) > 1) + " | ".join(_some(list(texts)))
            for name, texts in names.items()
        )
        for number, names in found.items()
    }


def _type_text(value: object) -> str:
    """Empty for what holds no array."""
    if isinstance(value, (tuple, list)) and value and all(map(is_array, value)):
        return f"({', '.join(_some([_array_text(each) for each in value]))})"
    return _array_text(value) if is_array(value) else ""


def _array_text(array: Shaped) -> str:
    sizes = ", ".join(str(unwrapped_size(size)) for size in array.shape)
    return f"{str(array.dtype).removeprefix('torch.')}[{sizes}]"


def _some(texts: list[str]) -> Iterator[str]:
    yield from texts[:_MAX_SHAPES]
    if len(texts) > _MAX_SHAPES:
        yield "..."
