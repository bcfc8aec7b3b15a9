"""A short Python condition that tells two parts of the range apart.

Candidates that hold all over the inside are gathered: bounds, remainders, relations between names,
and the guards themselves. Each is then dropped, longest first, if the rest exclude the outside.
Both directions are proved, so the result is exact.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, combinations, permutations
from math import gcd

from shapeguard import _C
from shapeguard.errors import UnsupportedError
from shapeguard.explorer.listing import cubes_of
from shapeguard.explorer.periods import guesses
from shapeguard.explorer.points import Cube, Found, Point, Span, holds, names_of, subexpressions
from shapeguard.explorer.space import SizeSpace
from shapeguard.explorer.wording import Formula, comparison, from_guard, joined, not_all
from shapeguard.inputs import Condition, Size

# Past this many questions to the solver, the guards are given as they are.
_MAX_QUESTIONS = 1500
# A hard question counts for more: once again for this much of the solver's work.
_WORK_PER_QUESTION = 10_000
_MAX_EXCEPTIONS = 6
_MODULI = (2, 3, 4, 5, 6, 7, 8, 16, 32, 64)
_LONG = 200  # characters of guards
_SHORT = 20  # no plainer form is sought for a result that costs this little


def short_condition(space: SizeSpace, inside: Sequence[Cube], outside: Sequence[Cube]) -> str:
    """Holds in every cube of `inside` and in none of `outside`. The two must be disjoint."""
    if not inside or not outside:
        return str(bool(inside))
    texts = []
    with space.asking_briefly():
        inside, outside = _with_runs_joined(space, inside), _with_runs_joined(space, outside)
        # The solver's arithmetic has a limit too, which a condition on floats may pass.
        with suppress(_TooHard, UnsupportedError):
            parts = _Separator(space, inside, outside, _spent(space) + _MAX_QUESTIONS).clauses()
            texts.append(joined("and", [part.text for part in parts]))
            if " or " not in texts[0] and len(parts) <= 2:
                return texts[0]
        with suppress(_TooHard, UnsupportedError):
            parts = _Separator(space, outside, inside, _spent(space) + _MAX_QUESTIONS).clauses()
            texts.append(joined("or", [part.opposite for part in parts]))
    texts.append(joined("or", [joined("and", list(map(str, cube))) for cube in inside]))
    return min(texts, key=len)


def _with_runs_joined(space: SizeSpace, cubes: Sequence[Cube]) -> list[Cube]:
    """A loop gives a cube for each value of a name. Those of evenly spaced values become one."""
    others: list[Cube] = []
    values: dict[str, list[int]] = {}
    for cube in cubes:
        names = set().union(*map(names_of, cube))
        if len(cubes) > 4 and len(names) == 1 and (point := space.smallest_of([cube])):
            (name,) = names
            if space.is_empty((*cube, space.symbols[name] != point[name])):
                values.setdefault(name, []).append(point[name])
                continue
        others.append(cube)
    runs = (cubes_of([space.symbols[n]], sorted(zip(each))) for n, each in values.items())
    return [*chain(*runs), *others]


def _cases_of_extremes(conds: Sequence[Condition]) -> Iterator[Condition]:
    """Which side of each min and max wins: `a + b <= 32` is all that `min(a + b, 32)` may ask."""
    for value in subexpressions(conds):
        op, *operands = _C.structure(value)
        for left, right in permutations(operands, 2) if op in ("min", "max") else ():
            yield from (c for c in (left <= right, left < right) if type(c) is _C.SymBool)


class _TooHard(Exception):
    pass


def _spent(space: SizeSpace) -> int:
    return space.questions + space.work // _WORK_PER_QUESTION


def _cost(parts: Sequence[Formula]) -> int:
    return sum(part.cost for part in parts)


class _Separator:
    def __init__(
        self, space: SizeSpace, inside: Sequence[Cube], outside: Sequence[Cube], limit: int
    ) -> None:
        self._space, self._inside, self._outside, self._limit = space, inside, outside, limit
        self._samples = self._smallest_of(inside)
        self._outside_samples = self._smallest_of(outside)

    def _is_empty(self, *conds: Condition) -> bool:
        return self._point_in(conds) == "none"

    def _point_in(self, cube: Cube) -> Found:
        if _spent(self._space) > self._limit or self._space.deadline.has_passed():
            raise _TooHard
        return self._space.smallest(cube)

    @cached_property
    def _mentions(self) -> set[frozenset[str]]:
        conds = {_C.key(cond): cond for cube in (*self._inside, *self._outside) for cond in cube}
        return {frozenset(names_of(cond)) for cond in conds.values()}

    @cached_property
    def _names(self) -> list[str]:
        return [name for name in self._space.symbols if any(name in m for m in self._mentions)]

    def clauses(self) -> list[Formula]:
        """Formulas that together hold inside and not outside."""
        bounds = [fact for name in self._names for fact in self._bound_facts(name)]
        # Questions about long guards are costly, and would give nothing shorter.
        if sum(len(str(x)) for x in self._inside[0]) > _LONG and self._excludes_outside(bounds):
            return self._fewest(bounds)
        plain, guards = list(self._plain_facts()), self._common_guards()
        options = [self._completed(plain + guards)]
        if _cost(options[0]) > _SHORT:
            plainer = plain + (exceptions := self._exceptions(plain))
            if self._excludes_outside(plainer):
                options.append(self._fewest(plainer))
            elif exceptions:
                options.append(self._completed(plainer + guards))
        return min(options, key=_cost)

    def _completed(self, parts: list[Formula]) -> list[Formula]:
        """Adds a clause for each outside cube that `parts` let through, then drops what it can."""
        for cube in self._outside:
            if not self._is_empty(*cube, *(part.cond for part in parts)):
                other = _Separator(self._space, [cube], self._inside, self._limit)
                facts = [*other._plain_facts(), *(f for cond in cube for f in from_guard(cond))]
                parts = [*parts, not_all(other._fewest(facts))]
        return self._fewest(parts)

    def _fewest(self, parts: list[Formula]) -> list[Formula]:
        kept = {_C.key(part.cond): part for part in reversed(parts)}
        kept = {key: kept[key] for key in (_C.key(part.cond) for part in parts)}
        for key in sorted(kept, key=lambda key: -kept[key].cost):
            if self._excludes_outside([part for other, part in kept.items() if other != key]):
                del kept[key]
        return list(kept.values())

    def _excludes_outside(self, parts: list[Formula]) -> bool:
        """And does so, read from left to right, without dividing by zero."""
        conds = [part.cond for part in parts]
        return (
            not any(holds(conds, point) for point in self._outside_samples)
            and all(self._is_empty(*cube, *conds) for cube in self._outside)
            and all(
                self._is_empty(*conds[:index], divisor == 0)
                for index, part in enumerate(parts)
                for divisor in part.divisors
            )
        )

    def _holds_inside(self, cond: Condition) -> bool:
        if not all(holds((cond,), point) for point in self._samples):
            return False
        return all(self._is_empty(*cube, _C.sym_not(cond)) for cube in self._inside)

    def _smallest_of(self, cubes: Sequence[Cube], *conds: Condition) -> list[Point]:
        found = (self._point_in((*cube, *conds)) for cube in cubes)
        return [point for point in found if isinstance(point, dict)]

    def _common_guards(self) -> list[Formula]:
        last_steps = [_C.sym_not(cube[-1]) for cube in self._outside if cube]
        conds = [*self._inside[0], *last_steps]
        candidates = {_C.key(cond): cond for cond in (*conds, *_cases_of_extremes(conds))}
        groups = map(from_guard, candidates.values())
        return [
            f for group in groups if all(self._holds_inside(f.cond) for f in group) for f in group
        ]

    def _plain_facts(self) -> Iterator[Formula]:
        symbols, free = self._space.symbols, []
        for name in self._names:
            yield from (bounds := list(self._bound_facts(name)))
            if not any(" == " in each.text for each in bounds):
                free.append(name)
                yield from self._congruence(symbols[name], name)
                guessed = guesses(self._space, name, self._inside)
                yield from (each for each in guessed if self._holds_inside(each.cond))
        for first, second in combinations(free, 2):
            if any({first, second} <= each for each in self._mentions):
                yield from self._relations(first, second)

    def _bound_facts(self, name: str) -> Iterator[Formula]:
        symbols = self._space.symbols
        low, high = self._bounds(symbols[name])
        least, most = self._space.spans[name]
        # Intervals miss a bound that follows from a condition on several names.
        seen = min((point[name] for point in self._samples), default=None)
        if low is not None and seen is not None and seen > low:
            low = seen if self._holds_inside(symbols[name] >= seen) else low
        if low is not None and low == high:
            yield comparison(symbols[name], name, "==", low)
            return
        if low not in (None, least):
            above = comparison(symbols[name], name, ">=", low)
            yield above._replace(opposite=f"{name} == {least}") if least == low - 1 else above
        if high not in (None, most):
            yield comparison(symbols[name], name, "<=", high)

    def _bounds(self, size: Size) -> Span:
        lows, highs = zip(*(self._space.bounds(c, size) for c in self._inside), strict=True)
        return None if None in lows else min(lows), None if None in highs else max(highs)

    def _relations(self, first: str, second: str) -> Iterator[Formula]:
        left, right = self._space.symbols[first], self._space.symbols[second]
        relations = (comparison(left, first, sign, right) for sign in ("==", "<", ">", "<=", ">="))
        if found := next((each for each in relations if self._holds_inside(each.cond)), None):
            yield found
        yield from self._congruence(left - right, f"({first} - {second})")

    def _congruence(self, size: Size, text: str) -> Iterator[Formula]:
        """With the greatest modulus: that of all differences between the values inside."""
        if not self._samples:
            return
        first = _C.evaluate(size, self._samples[0])
        modulus, points = 0, self._samples
        while points:
            modulus = gcd(modulus, *(_C.evaluate(size, point) - first for point in points))
            if modulus == 1:
                return
            differs = size % modulus != first % modulus if modulus else size != first
            points = self._smallest_of(self._inside, differs)
        if modulus:
            fact = comparison(size % modulus, f"{text} % {modulus}", "==", first % modulus)
            if self._holds_inside(fact.cond):
                yield fact

    def _exceptions(self, plain: list[Formula]) -> list[Formula]:
        """Facts such as `n != 4`, each against an outside point that the others let through."""
        found: list[Formula] = []
        for _ in range(_MAX_EXCEPTIONS):
            known = [each.cond for each in plain + found]
            points = self._smallest_of(self._outside, *known)
            candidates = (each for point in points for each in self._excluding(point, known))
            fact = next((each for each in candidates if self._holds_inside(each.cond)), None)
            if fact is None:
                break
            found.append(fact)
        return found

    def _excluding(self, point: Point, known: list[Condition]) -> Iterator[Formula]:
        for name in self._names:
            symbol, value = self._space.symbols[name], point[name]
            yield comparison(symbol, name, "<=", value - 1)
            if beyond := [each[name] for each in self._samples if each[name] > value]:
                yield comparison(symbol, name, ">=", min(beyond))
            for modulus in _MODULI:
                fact = comparison(symbol % modulus, f"{name} % {modulus}", "!=", value % modulus)
                # A residue that only one value outside has would be an accident.
                others = _C.sym_not(fact.cond), symbol != value, *known
                if self._holds_inside(fact.cond) and self._smallest_of(self._outside, *others):
                    yield fact
            yield comparison(symbol, name, "!=", value)
