"""The sizes that lie between those that the tests used."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

from shapeguard.explorer import Point
from shapeguard.spec import Op, Term, evaluate, holds, names_in, text_of
from shapeguard.verifier import Verification

_MAX_NAMES = 16


def conditions_between(points: Sequence[Point], result: Verification) -> list[str]:
    """Each name keeps to its range in `points`, and to the relations that held in all of them.

    Axes that were equal or in order stay so. Any other relation is kept only if the function
    needs it, since two or three points have many by chance.
    """
    ranges = {name: sorted(point[name] for point in points) for name in points[0]}
    varying = [name for name, sizes in ranges.items() if sizes[0] < sizes[-1]]
    simple = [Op(sign, a, b) for a, b in permutations(varying, 2) for sign in ("<", "<=")]
    held = [each for each in simple if _always(each, points)]
    others = _relations(varying[:_MAX_NAMES], points[0])
    held += [each for each in others if _always(each, points) and _is_needed(each, result)]
    bounds = [f"{sizes[0]} <= {name} <= {sizes[-1]}" for name, sizes in ranges.items()]
    return [*bounds, *map(text_of, held)]


def ties_among(names: Sequence[str], points: Sequence[Point]) -> list[str]:
    pairs = (Op("==", a, b) for a, b in combinations(names, 2))
    return [text_of(each) for each in pairs if _always(each, points)]


def _always(condition: Term, points: Sequence[Point]) -> bool:
    return all(holds(condition, point) for point in points)


def _relations(names: Sequence[str], point: Point) -> Iterator[Op]:
    for a, b in permutations(names, 2):
        yield Op("==", a, Op("+", b, point[a] - point[b]))
        yield Op("==", Op("%", a, b), 0)
        yield Op("==", a, Op("*", point[a] // point[b], b))
        yield Op("==", Op("//", a, max(point[a] // point[b], 1)), b)
    for a in names:
        for b, c in combinations([name for name in names if name != a], 2):
            yield from (Op("==", a, Op(sign, b, c)) for sign in "+*")


def _is_needed(relation: Op, result: Verification) -> bool:
    """The function never works without it, unless an axis of size 1 broadcasts."""
    space = result._subject.space
    broken = [space.symbols[name] > 1 for name in names_in(relation)]
    broken.append(evaluate(Op("not", relation), space.symbols))
    valid = (region for region in result.regions if region.status == "valid")
    return all(space.is_empty((*cube, *broken)) for region in valid for cube in region._cubes)
