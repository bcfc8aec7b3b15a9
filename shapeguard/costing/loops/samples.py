"""The points whose traces a formula is solved from, and the conditions that they share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, takewhile
from typing import Any

from shapeguard import _C
from shapeguard.costing.loops.fitting import Irregular, NoFormula, exponents, fit
from shapeguard.costing.loops.outline import divisions
from shapeguard.explorer import Point, SizeSpace
from shapeguard.explorer.points import names_of
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.inputs import Condition, Size

# No sample takes more turns of one loop than this, nor of all its loops multiplied.
_MOST_TURNS, _MOST_TURNS_TOGETHER = 150, 1500
# Sizes that must be multiples of something are tried at these steps.
_SPACINGS = range(1, 17)
_MOST_STARTS = 2000


def sample_points(
    point: Point, counts: list[Size], degree: int, is_allowed: Callable[[Point], bool]
) -> list[Point]:
    """Enough to determine a polynomial of that degree in the counts, and one of a degree more.

    They differ from `point` in one name for each count, by whole chunks.
    """
    names = [_own_name(point, counts, at) for at in range(len(counts))]
    offsets = exponents(len(counts), degree + 1)
    for spacing in _SPACINGS:
        steps = [spacing * _step(point, *pair) for pair in zip(counts, names, strict=True)]
        for start in islice(_by_total(len(counts)), _MOST_STARTS):
            points = (
                point | {x: point[x] % step + (a + b) * step for x, step, a, b in each}
                for each in (zip(names, steps, start, offset, strict=True) for offset in offsets)
            )
            found = list(takewhile(lambda x: _is_short(x, counts) and is_allowed(x), points))
            if len(found) == len(offsets):
                return found
    raise NoFormula("too few of the sizes that it runs at give it a short trip count")


def _is_short(point: Point, counts: list[Size]) -> bool:
    turns = [_C.evaluate(each, point) for each in counts]
    return max(turns) <= _MOST_TURNS and math.prod(turns) <= _MOST_TURNS_TOGETHER


def _by_total(length: int) -> Iterator[tuple[int, ...]]:
    for total in range(_MOST_TURNS):
        yield from (each for each in exponents(length, total) if sum(each) == total)


def _own_name(point: Point, counts: list[Size], at: int) -> str:
    """The name to vary for this count: the largest that it grows with, so that the other loops stay
    short."""
    own = names_of(counts[at]).difference(*map(names_of, counts[:at]))
    now = _C.evaluate(counts[at], point)
    growing = [x for x in own if _C.evaluate(counts[at], point | {x: point[x] + 2**32}) > now]
    if not growing:
        raise NoFormula("its trip count falls as its sizes grow")
    return max(sorted(growing), key=point.__getitem__)


def _step(point: Point, count: Size, name: str) -> int:
    """The least change of the name that leaves the last chunk as long as it was."""
    following = point | {name: point[name] + 1}
    return math.lcm(
        *(
            divisor // math.gcd(divisor, _C.evaluate(x, following) - _C.evaluate(x, point))
            for x, divisor in divisions(count)
        )
    )


def generalised(
    values: Sequence[Any], points: Sequence[tuple[int, ...]], variables: Sequence[Size], degree: int
) -> Any:
    """One expression that gives each of these, which differ in their constants, at its point."""
    if len(set(map(_C.key, values))) == 1:
        return values[0]
    if all(type(each) is int for each in values):
        return fit(points, values, degree).expression(variables)
    parts = [_C.structure(each) if type(each) in SYMBOLIC_TYPES else ("const",) for each in values]
    if len({(each[0], len(each)) for each in parts}) > 1 or parts[0][0] in ("const", "symbol"):
        raise Irregular
    _, *operands = zip(*parts, strict=True)
    return _C.build(parts[0][0], *(generalised(x, points, variables, degree) for x in operands))


def beyond(
    space: SizeSpace, facts: Sequence[Condition], conds: Sequence[Condition]
) -> list[Condition]:
    """The conditions that neither the facts nor those before them imply."""
    kept: list[Condition] = []
    for cond in {_C.key(each): each for each in conds}.values():
        if not space.is_empty((*facts, *kept, _C.sym_not(cond))):
            kept.append(cond)
    return kept
