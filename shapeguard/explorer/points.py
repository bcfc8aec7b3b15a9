"""Points of a range of sizes, and conditions on them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeAlias

from shapeguard import _C
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.inputs import Condition, Scalar
from shapeguard.spec.terms import describe_values

Point: TypeAlias = dict[str, int]
# Conditions that all hold. One may rely on those before it, for a divisor that is not zero.
Cube: TypeAlias = tuple[Condition, ...]
# The least and the greatest value of a name. None is unbounded.
Span: TypeAlias = tuple[int | None, int | None]
Found: TypeAlias = Point | Literal["none", "unknown"]


def point_text(point: Mapping[str, int]) -> str:
    return describe_values(list(point), point)


def rank(point: Point) -> tuple[int, ...]:
    """What "smallest" means: the least total, then the least of the later names."""
    return sum(map(abs, point.values())), *reversed(point.values())


def holds(cube: Iterable[Condition], point: Point) -> bool:
    try:
        return all(_C.evaluate(cond, point) for cond in cube)
    except (ArithmeticError, ValueError):
        return False


def narrowed(cube: Cube, cond: Condition) -> Cube:
    """The cube with `cond` added. That replaces a weaker bound, so deep models keep short cubes."""
    op, *sides = _C.structure(cond) if type(cond) is _C.SymBool else ("const",)
    if op in ("ge", "le") and type(sides[1]) is int:
        for index, old in enumerate(cube):
            old_op, *old_sides = _C.structure(old) if type(old) is _C.SymBool else ("const",)
            is_alike = old_op == op and _C.key(old_sides[0]) == _C.key(sides[0])
            if is_alike and type(old_sides[1]) is int and _C.build(op, sides[1], old_sides[1]):
                return (*cube[:index], cond, *cube[index + 1 :])
    return (*cube, cond)


def outside_of(cube: Cube) -> list[Cube]:
    """Disjoint cubes of the points that are not in it."""
    return [(*cube[:index], _C.sym_not(cond)) for index, cond in enumerate(cube)]


def names_of(cond: Scalar) -> set[str]:
    return {str(symbol) for symbol in _C.free_symbols(cond)}


def subexpressions(conds: Iterable[Any]) -> Iterator[Any]:
    """Each symbolic part, once."""
    pending, seen = list(conds), set()
    while pending:
        value = pending.pop()
        if type(value) in SYMBOLIC_TYPES and (key := _C.key(value)) not in seen:
            seen.add(key)
            yield value
            pending += _C.structure(value)[1:]


def names_in_floats(conds: Iterable[Condition]) -> set[str]:
    """The names that these conditions compute with as floats."""
    floats = (each for each in subexpressions(conds) if type(each) is _C.SymFloat)
    return set().union(*map(names_of, floats))
