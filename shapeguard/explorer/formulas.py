"""A short Python condition that tells two parts of the range apart.

Candidates that hold all over the inside are gathered: bounds, congruences, relations between names,
and the guards themselves. Each is then dropped, longest first, if the rest exclude the outside.
Both directions are proved, so the result is exact.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations
from math import gcd
from typing import Any, NamedTuple

from shapeguard import _C
from shapeguard.explorer.space import Cube, Point, SizeSpace, holds, names_of
from shapeguard.spec.terms import COMPARISONS

_OPPOSITE = {"==": "!=", "!=": "==", "<=": ">", ">=": "<"}
_MAX_EXCEPTIONS = 6
_MODULI = (2, 3, 4, 5, 6, 7, 8, 16, 32, 64)
_SHORT = 16  # characters; no plainer form is sought for a guard this short


class _Formula(NamedTuple):
    cond: Any
    text: str
    opposite: str
    # Added to a guard's length, so that `n >= 2` is kept before `n != 1`.
    penalty: int = 0


def short_condition(space: SizeSpace, inside: Sequence[Cube], outside: Sequence[Cube]) -> str:
    """Holds in every cube of `inside` and in none of `outside`. The two must be disjoint."""
    if not inside or not outside:
        return str(bool(inside))
    parts = _Separator(space, inside, outside).clauses()
    text = _joined("and", [part.text for part in parts])
    if " or " in text or len(parts) > 2:
        opposites = [part.opposite for part in _Separator(space, outside, inside).clauses()]
        text = min(text, _joined("or", opposites), key=len)
    return text


def _joined(word: str, texts: Sequence[str]) -> str:
    if len(texts) == 1:
        return texts[0]
    loose = (" or ", " and ", " if ")
    parts = [f"({text})" if any(each in text for each in loose) else text for text in texts]
    return f" {word} ".join(parts) or str(word == "and")


def _comparison(left: Any, text: str, sign: str, right: Any) -> _Formula:
    cond = COMPARISONS[sign](left, right)
    return _Formula(cond, f"{text} {sign} {right}", f"{text} {_OPPOSITE[sign]} {right}")


def _guard(cond: Any) -> _Formula:
    return _Formula(cond, str(cond), str(_C.sym_not(cond)), penalty=3)


def _not_all(parts: Sequence[_Formula]) -> _Formula:
    return _Formula(
        _C.sym_not(reduce(operator.and_, (part.cond for part in parts), True)),
        _joined("or", [part.opposite for part in parts]),
        _joined("and", [part.text for part in parts]),
    )


def _length(parts: Sequence[_Formula]) -> int:
    return sum(len(part.text) + len(" and ") for part in parts)


class _Separator:
    def __init__(self, space: SizeSpace, inside: Sequence[Cube], outside: Sequence[Cube]) -> None:
        self._space, self._inside, self._outside = space, inside, outside
        self._samples = self._smallest_of(inside)
        self._outside_samples = self._smallest_of(outside)
        mentioned = set().union(*(names_of(cond) for cube in (*inside, *outside) for cond in cube))
        self._names = [name for name in space.symbols if name in mentioned]

    def clauses(self) -> list[_Formula]:
        """Formulas that together hold inside and not outside."""
        plain, guards = list(self._plain_facts()), self._common_guards()
        best = self._completed(plain + guards)
        hard = any(len(part.text) > _SHORT for part in best)
        if hard and (exceptions := self._exceptions(plain)):
            best = min(best, self._completed(plain + exceptions + guards), key=_length)
        return best

    def _completed(self, parts: list[_Formula]) -> list[_Formula]:
        """Adds a clause for each outside cube that `parts` let through, then drops what it can."""
        for cube in self._outside:
            if not self._space.is_empty((*cube, *(part.cond for part in parts))):
                other = _Separator(self._space, [cube], self._inside)
                facts = [*other._plain_facts(), *map(_guard, cube)]
                parts = [*parts, _not_all(other._fewest(facts))]
        return self._fewest(parts)

    def _fewest(self, parts: list[_Formula]) -> list[_Formula]:
        kept = {_C.key(part.cond): part for part in reversed(parts)}
        kept = {key: kept[key] for key in (_C.key(part.cond) for part in parts)}
        for key in sorted(kept, key=lambda key: -len(kept[key].text) - kept[key].penalty):
            if self._excludes_outside([part.cond for other, part in kept.items() if other != key]):
                del kept[key]
        return list(kept.values())

    def _excludes_outside(self, conds: list[Any]) -> bool:
        try:
            for point in self._outside_samples:
                if all(_C.evaluate(cond, point) for cond in conds):
                    return False
        except (ArithmeticError, ValueError):  # what was dropped kept a divisor from being zero
            return False
        return all(self._space.is_empty((*cube, *conds)) for cube in self._outside)

    def _holds_inside(self, cond: Any) -> bool:
        if not all(holds((cond,), point) for point in self._samples):
            return False
        return all(self._space.is_empty((*cube, _C.sym_not(cond))) for cube in self._inside)

    def _smallest_of(self, cubes: Sequence[Cube], *conds: Any) -> list[Point]:
        found = (self._space.smallest((*cube, *conds)) for cube in cubes)
        return [point for point in found if isinstance(point, dict)]

    def _common_guards(self) -> list[_Formula]:
        last_steps = [_C.sym_not(cube[-1]) for cube in self._outside if cube]
        candidates = {_C.key(cond): cond for cond in (*self._inside[0], *last_steps)}
        return [_guard(cond) for cond in candidates.values() if self._holds_inside(cond)]

    def _plain_facts(self) -> Iterator[_Formula]:
        symbols = self._space.symbols
        for name in self._names:
            lows, highs = zip(*(self._space.bounds(c, name) for c in self._inside), strict=True)
            low, high = None if None in lows else min(lows), None if None in highs else max(highs)
            least, most = self._space.spans[name]
            if low is not None and low == high:
                yield _comparison(symbols[name], name, "==", low)
                continue
            if low not in (None, least):
                yield _comparison(symbols[name], name, ">=", low)
            if high not in (None, most):
                yield _comparison(symbols[name], name, "<=", high)
            yield from self._congruence(name)
        for first, second in combinations(self._names, 2):
            relations = (
                _comparison(symbols[first], first, sign, symbols[second])
                for sign in ("==", "<=", ">=")
            )
            if found := next((each for each in relations if self._holds_inside(each.cond)), None):
                yield found

    def _congruence(self, name: str) -> Iterator[_Formula]:
        """With the greatest modulus: that of all differences between the values inside."""
        if not self._samples:
            return
        symbol, first = self._space.symbols[name], self._samples[0][name]
        modulus, points = 0, self._samples
        while points:
            modulus = gcd(modulus, *(point[name] - first for point in points))
            if modulus == 1:
                return
            differs = symbol % modulus != first % modulus if modulus else symbol != first
            points = self._smallest_of(self._inside, differs)
        if modulus:
            fact = _comparison(symbol % modulus, f"{name} % {modulus}", "==", first % modulus)
            if self._holds_inside(fact.cond):
                yield fact

    def _exceptions(self, plain: list[_Formula]) -> list[_Formula]:
        """Facts such as `n != 4`, each against an outside point that the others let through."""
        found: list[_Formula] = []
        for _ in range(_MAX_EXCEPTIONS):
            points = self._smallest_of(self._outside, *(each.cond for each in plain + found))
            candidates = (each for point in points for each in self._excluding(point))
            fact = next((each for each in candidates if self._holds_inside(each.cond)), None)
            if fact is None:
                break
            found.append(fact)
        return found

    def _excluding(self, point: Point) -> Iterator[_Formula]:
        for name in self._names:
            symbol, value = self._space.symbols[name], point[name]
            yield _comparison(symbol, name, "<=", value - 1)
            if beyond := [each[name] for each in self._samples if each[name] > value]:
                yield _comparison(symbol, name, ">=", min(beyond))
            for modulus in _MODULI:
                yield _comparison(symbol % modulus, f"{name} % {modulus}", "!=", value % modulus)
            yield _comparison(symbol, name, "!=", value)
