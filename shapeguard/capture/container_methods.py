"""The methods of dicts, lists, sets and their kin, and the builtins that loop."""

from __future__ import annotations

import collections
import functools
import itertools
import math
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from shapeguard.capture import iteration, operators
from shapeguard.capture.holders import Entries, Holder, Items
from shapeguard.capture.hooks import seeing_temporaries
from shapeguard.containers import base_of
from shapeguard.graph.recorder import unsupported
from shapeguard.graph.stores import container_base
from shapeguard.missing import MISSING

if TYPE_CHECKING:
    from shapeguard.capture.library import BoundMethod, Function, Replacement
    from shapeguard.capture.session import Capture

_SEARCHING = frozenset(("index", "count", "remove", "__contains__", "__eq__", "__ne__", "__repr__"))
_KEEPING = frozenset(("append", "appendleft", "insert", "pop", "popleft", "rotate", "popitem"))
_BY_KEY = frozenset(
    [
        "get",
        "pop",
        "setdefault",
        "move_to_end",
        "__getitem__",
        "__setitem__",
        "__delitem__",
        "__contains__",
        "add",
        "discard",
        "remove",
    ]
)


def call(
    capture: Capture, method: BoundMethod, holder: Holder | None, /, *args: object, **kwargs: object
) -> Any:
    name, container = method.__name__, method.__self__
    if isinstance(holder, (Entries, Items)):
        if name == "__len__":
            return holder.size()
        if (result := holder.call(name, args, kwargs)) is not NotImplemented:
            return result
        container = holder.whole()
        base = container_base(container) if isinstance(holder, Items) else base_of(type(container))
        if not hasattr(base, name):  # it belongs to a mapping that is no dict
            raise unsupported(f"{holder.source.text}.{name}() cannot be followed")
        method = getattr(base, name).__get__(container)
    if not (args or kwargs) and name != "sort":
        return method()
    if isinstance(container, (dict, set, frozenset)):
        if name in _BY_KEY:
            return method(capture.key(args[0]), *args[1:], **kwargs)
        prepare = _pairs if isinstance(container, dict) else _keys
        if name == "__init__" and isinstance(container, collections.defaultdict):
            return method(*args[:1], *[prepare(capture, each) for each in args[1:]], **kwargs)
        return method(*[prepare(capture, each) for each in args], **kwargs)
    if name in ("pop", "insert", "rotate", "__getitem__", "__setitem__", "__delitem__") and args:
        args = capture.exposed(args[0]), *args[1:]  # a position
    if name in _KEEPING:
        return method(*args, **kwargs)
    if name == "sort":
        return method(**_with_key(capture, kwargs))
    if name in _SEARCHING:
        capture.operand(container)
        return method(*map(capture.operand, args))
    if name in ("extend", "extendleft", "__init__", "__iadd__") and args:
        return method(capture.iterate(args[0]), *args[1:], **kwargs)
    return method(*args, **kwargs)


def _keys(capture: Capture, values: object) -> Iterable[object]:
    found = capture.iterate(values)
    return found if isinstance(found, (set, frozenset)) else map(capture.key, found)


def _pairs(capture: Capture, values: object) -> object:
    if hasattr(type(values), "keys"):
        return iteration.mapping(capture, values)
    pairs = iteration.iterate(capture, values, (None, None))
    return ((capture.key(key), value) for key, value in pairs)


def _with_key(capture: Capture, options: dict[str, object]) -> dict[str, object]:
    key = options.get("key")

    def compared(value: object) -> object:
        found = value if key is None else capture.callee(key)(value)
        return (
            _Ordered(capture, found) if capture.is_followed(type(found)) else capture.operand(found)
        )

    return options | {"key": compared}


class _Ordered:
    __slots__ = ("_capture", "_value")

    def __init__(self, capture: Capture, value: Any) -> None:
        self._capture, self._value = capture, value

    def __lt__(self, other: object) -> bool:
        theirs = other._value if type(other) is _Ordered else other
        return operators.truth(
            self._capture, operators.binary(self._capture, "Lt", self._value, theirs)
        )


def ordering(
    capture: Capture, real: Callable[..., object], /, *args: object, **options: object
) -> object:
    """`sorted`, `min` and `max`."""
    given = [capture.iterate(*args)] if len(args) == 1 else args
    return real(*given, **_with_key(capture, options))


def _looping(iterables: slice, takes_function: bool = False) -> Replacement:
    def call(
        capture: Capture, real: Callable[..., object], /, *args: object, **kwargs: object
    ) -> object:
        given = list(args)
        given[iterables] = map(capture.iterate, given[iterables])
        if takes_function and given and given[0] is not None:
            given[0] = seeing_temporaries(given[0], partial(_call, capture, given[0]))
        if "iterable" in kwargs:
            kwargs["iterable"] = capture.iterate(kwargs["iterable"])
        return real(*given, **kwargs)

    return call


def _call(capture: Capture, function: object, /, *args: object) -> object:
    return capture.callee(function)(*args)


def _filter(
    capture: Capture, real: Callable[..., object], keeps: object, values: object, /
) -> object:
    def test(value: object) -> bool:
        return operators.truth(capture, value if keeps is None else _call(capture, keeps, value))

    return real(test, capture.iterate(values))


def _accumulate(
    capture: Capture,
    real: Callable[..., object],
    iterable: object,
    func: object = None,
    **options: object,
) -> object:
    add = (
        partial(operators.binary, capture, "Add") if func is None else partial(_call, capture, func)
    )
    return real(capture.iterate(iterable), add, **options)


def _reversed(capture: Capture, real: Callable[..., object], sequence: object, /) -> object:
    capture.control.note_loop(sequence)
    if (method := capture.special(sequence, "__reversed__")) is not None:
        return method()
    if capture.special(sequence, "__getitem__") is None:
        return reversed(capture.contents_of(sequence))
    positions = reversed(range(operators.length(capture, sequence)))
    return (operators.item(capture, sequence, position) for position in positions)


def _iter(
    capture: Capture, real: Callable[..., object], first: object, /, *sentinel: object
) -> object:
    return (
        iter(partial(_call, capture, first), *sentinel)
        if sentinel
        else iter(capture.iterate(first))
    )


def _folding(name: str, first: int) -> Replacement:
    def fold(
        capture: Capture, real: Callable[..., object], values: object, /, start: object = MISSING
    ) -> object:
        if start is MISSING and (result := _reduction(capture, real, values)) is not NotImplemented:
            return result
        total, plain = first if start is MISSING else start, list[object]()
        # As in Python, a generator's items are not all alive at once.
        for item in capture.iterate(values):
            if {int, float, bool, str}.issuperset((type(total), type(item))):
                plain.append(item)
                continue
            add = partial(operators.binary, capture, name)
            pair, plain = [functools.reduce(add, plain, total), item], []
            if real.__module__ in sys.builtin_module_names:  # else NumPy reuses no operand
                del total, item
            total = functools.reduce(add, map(pair.pop, (0, 0)))
            item = None
        # Python adds floats up more exactly than a loop would.
        return real(plain, start=total) if plain or type(total) is str else total

    return fold


def _reduction(capture: Capture, real: Callable[..., object], values: object) -> object:
    library = capture.array_library(values)
    return NotImplemented if library is None else library.reduction(real, values)


def _quantifier(capture: Capture, real: Callable[..., object], values: object, /) -> object:
    if (result := _reduction(capture, real, values)) is not NotImplemented:
        return result
    return real(map(partial(operators.truth, capture), capture.iterate(values)))


def _dict(capture: Capture, real: Function, /, *args: object, **kwargs: object) -> object:
    made = real()
    call(capture, made.__init__, None, *args, **kwargs)
    return made


def _set(capture: Capture, real: Callable[..., object], /, *args: object) -> object:
    return real(*[_keys(capture, each) for each in args])


_FIRST, _ALL, _REST = slice(1), slice(None), slice(1, None)
REPLACEMENTS: dict[object, Replacement] = {
    **dict.fromkeys((list, tuple, enumerate, collections.deque, math.fsum), _looping(_FIRST)),
    **dict.fromkeys((itertools.islice, itertools.cycle, itertools.pairwise), _looping(_FIRST)),
    **dict.fromkeys(
        (itertools.combinations, itertools.permutations, itertools.tee), _looping(_FIRST)
    ),
    **dict.fromkeys(
        (zip, itertools.chain, itertools.product, itertools.zip_longest), _looping(_ALL)
    ),
    **dict.fromkeys((map, itertools.starmap), _looping(_REST, True)),
    functools.reduce: _looping(slice(1, 2), True),
    filter: _filter,
    **dict.fromkeys((itertools.filterfalse, itertools.takewhile, itertools.dropwhile), _filter),
    itertools.accumulate: _accumulate,
    **dict.fromkeys((dict, collections.OrderedDict, collections.defaultdict), _dict),
    **dict.fromkeys((set, frozenset), _set),
    **dict.fromkeys((any, all), _quantifier),
    sum: _folding("Add", 0),
    math.prod: _folding("Mult", 1),
    sorted: ordering,
    reversed: _reversed,
    iter: _iter,
    next: lambda capture, real, *args: iteration.advance(capture, *args),
}
