"""Points of a range of sizes, and conditions on them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias

from shapeguard import _C
from shapeguard.spec.terms import describe_values

Point: TypeAlias = dict[str, int]
# Conditions that all hold. One may rely on those before it, for a divisor that is not zero.
Cube: TypeAlias = tuple[Any, ...]
# The least and the greatest value of a name. None is unbounded.
Span: TypeAlias = tuple[int | None, int | None]
Found: TypeAlias = Point | Literal["none", "unknown"]


def point_text(point: Mapping[str, int]) -> str:
    return describe_values(list(point), point)


def rank(point: Point) -> tuple[int, ...]:
    """What "smallest" means: the least total, then the least of the later names."""
    return sum(map(abs, point.values())), *reversed(point.values())


def holds(cube: Iterable[Any], point: Point) -> bool:
    try:
        return all(_C.evaluate(cond, point) for cond in cube)
    except (ArithmeticError, ValueError):
        return False


def names_of(cond: Any) -> set[str]:
    return {str(symbol) for symbol in _C.free_symbols(cond)}


def names_in_floats(conds: Iterable[Any]) -> set[str]:
    """The names that these conditions compute with as floats."""
    names: set[str] = set()
    pending, seen = list(conds), set()
    while pending:
        value = pending.pop()
        if type(value) is _C.SymFloat:
            names |= names_of(value)
        elif type(value) in (_C.SymInt, _C.SymBool) and (key := _C.key(value)) not in seen:
            seen.add(key)
            pending += _C.structure(value)[1:]
    return names
