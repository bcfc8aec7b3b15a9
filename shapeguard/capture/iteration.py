"""Iteration, unpacking and `with`."""

from __future__ import annotations

import io
import itertools
from collections.abc import Iterable, Iterator, Mapping
from types import GeneratorType
from typing import TYPE_CHECKING, Any

from shapeguard.capture.ranges import SymbolicRange
from shapeguard.graph.recorder import unsupported
from shapeguard.missing import MISSING

if TYPE_CHECKING:
    from shapeguard.capture.expression_rewriting import Nesting
    from shapeguard.capture.library import Function
    from shapeguard.capture.session import Capture

_BUILT_IN = frozenset((list, dict, GeneratorType, type({}.items()), type({}.values())))

_ENDLESS = (itertools.count, itertools.repeat, itertools.cycle, type(iter(int, 1)))


def iterate(capture: Capture, value: object, nesting: tuple[Nesting, ...] | None = None) -> Any:
    """What to loop over in place of `value`. `nesting` is how the loop unpacks each item."""
    items = _iterable(capture, value)
    if nesting is None:
        return items
    ready = None if tuple in map(type, nesting) else tuple
    return (each if type(each) is ready else unpack(capture, each, nesting) for each in items)


def _iterable(capture: Capture, value: object) -> Any:
    if type(value) is not tuple and type(value) is not list:
        capture.control.note_loop(value)
    if type(value) is SymbolicRange:
        return map(capture.presented, value)
    if type(value) in capture.plain_classes or (
        type(value) in _BUILT_IN and id(value) not in capture.outside.holders
    ):
        return value
    if (method := capture.special(value, "__iter__")) is not None:
        return _iterator(capture, method())
    if not hasattr(type(value), "__iter__") and capture.special(value, "__getitem__") is not None:
        return _by_position(capture, value)
    if hasattr(type(value), "__next__"):
        return _iterator(capture, value)
    return capture.contents_of(value)


def _iterator(capture: Capture, iterator: object) -> Any:
    if (advance := capture.special(iterator, "__next__")) is not None:
        return iter(advance, MISSING)
    holder = capture.outside.holders.get(id(iterator))
    if holder is not None:
        what = "a file" if isinstance(iterator, io.IOBase) else "an iterator"
        raise unsupported(
            f"{holder.source.text} is {what} from outside the function, and a replay cannot "
            "advance it. Take the item first, and pass it as an argument."
        )
    workers = capture.threads.workers
    is_polled = type(iterator) in _ENDLESS and workers.is_busy
    return map(workers.note_turn, iterator) if is_polled else iterator  # type: ignore[call-overload]


def advance(capture: Capture, iterator: object, *default: object) -> object:
    """`next`."""
    return next(_iterator(capture, iterator), *default)


def _by_position(capture: Capture, sequence: object) -> Iterator[object]:
    for position in itertools.count():
        try:
            found = capture.call_method(sequence, "__getitem__", position)
        except IndexError:
            return
        yield found


def unpack(capture: Capture, value: object, nesting: tuple[Any, ...]) -> object:
    """What to assign to a tuple of targets. `nesting` has `...` for the starred one."""
    items = _iterable(capture, value)
    if tuple not in map(type, nesting):
        return items
    if ... in nesting:
        found, star = list(items), nesting.index(...)
        nesting = (*nesting[:star], *[None] * (len(found) - len(nesting) + 1), *nesting[star + 1 :])
    else:
        found = list(itertools.islice(items, len(nesting) + 1))
    if len(found) != len(nesting):
        return found  # Python says what is wrong
    return [
        x if inner is None else unpack(capture, x, inner)
        for x, inner in zip(found, nesting, strict=True)
    ]


def mapping(capture: Capture, value: object) -> object:
    """What to unpack with `**`."""
    if type(value) is not dict and capture.special(value, "__getitem__") is not None:
        keys: Iterable[object] = iterate(capture, capture.call_method(value, "keys"))
        return {key: capture.call_method(value, "__getitem__", key) for key in keys}
    found: Mapping[object, object] = capture.contents_of(value)
    return found


class _Context:
    __slots__ = ("_enter", "_exit")

    def __init__(self, enter: Function, exit: Function) -> None:
        self._enter, self._exit = enter, exit

    def __enter__(self) -> object:
        return self._enter()

    def __exit__(self, *error: object) -> object:
        return self._exit(*error)


def context(capture: Capture, manager: Any) -> object:
    for library in capture.libraries:
        library.note_context(manager)
    methods = [capture.special(manager, name) for name in ("__enter__", "__exit__")]
    if methods == [None, None]:
        counted = capture.threads.context(manager)
        return manager if counted is None else _Context(*counted)
    return _Context(methods[0] or manager.__enter__, methods[1] or manager.__exit__)
