"""The declared range as a set of points, and questions about parts of it."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import groupby, islice
from typing import Any, Literal, TypeAlias

from shapeguard import _C, spec

Point: TypeAlias = dict[str, int]
# Conditions that all hold. One may rely on those before it, for a divisor that is not zero.
Cube: TypeAlias = tuple[Any, ...]
Span: TypeAlias = tuple[int | None, int | None]
Found: TypeAlias = Point | Literal["none", "unknown"]

# Where the solver gives up, as it may on floats, a range of this many points is tried one by one.
MAX_SCANNED = 100_000
# Of a larger range only so many are, since that can find a point but never prove there is none.
_MAX_SAMPLED = 5_000


def point_text(point: Mapping[str, int]) -> str:
    return spec.terms.describe_values(list(point), point)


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


class SizeSpace:
    """Its symbols have no hints, so nothing said about them depends on an example."""

    def __init__(
        self, spans: Mapping[str, Span], facts: Iterable[spec.Term], example: Point
    ) -> None:
        self.spans = dict(spans)
        self._env = env = _C.ShapeEnv()
        self.symbols: dict[str, Any] = {
            name: env.create_unbacked_symint(name, min=low, max=high)
            for name, (low, high) in spans.items()
        }
        self._total: Any = env.create_unbacked_symint("total size")
        self._facts: list[tuple[Any, set[str]]] = []
        # For each name, those that the facts tie to it. For each condition, those that it reaches.
        self._linked = {name: frozenset((name,)) for name in spans}
        self._reach: dict[Any, frozenset[str]] = {}
        for fact in facts:
            for part in spec.terms.conjuncts(fact):
                self._assume(part)
        self._found: dict[Any, Found] = {}
        self.questions = 0
        # False once a point has been given that could not be proved the smallest.
        self.finds_smallest = True
        self._least = {name: example[name] for name in spans}
        for names in dict.fromkeys(self._linked.values()):
            if isinstance(least := self._solved(names, {}), dict):
                self._least |= least

    def smallest(self, cube: Cube) -> Found:
        if any(cond is False for cond in cube):
            return "none"
        found: Point = {}
        undecided = False
        for names, conds in self._independent_parts(cube):
            part = self._solved(names, conds)
            if part == "none":
                return "none"
            if isinstance(part, dict):
                found |= part
            else:
                undecided = True
        return "unknown" if undecided else self._least | found

    def is_empty(self, cube: Cube) -> bool:
        """True only by proof."""
        return self.smallest(cube) == "none"

    def bounds(self, cube: Cube, name: str) -> Span:
        self._env.push()
        try:
            for cond in cube:
                self._env._assume(cond)
            return self._env.bounds(self.symbols[name])
        finally:
            self._env.pop()

    def __str__(self) -> str:
        """`h, w in 8..512, batch >= 1`."""
        parts = []
        for (low, high), group in groupby(self.spans, self.spans.__getitem__):
            names = ", ".join(group)
            if low is None:
                parts.append(f"any {names}" if high is None else f"{names} <= {high}")
            else:
                parts.append(f"{names} >= {low}" if high is None else f"{names} in {low}..{high}")
        return ", ".join(parts)

    def _assume(self, term: spec.Term) -> None:
        before = len(self._env.runtime_asserts)
        cond = spec.evaluate(term, self.symbols)
        nonzero = [each.expr for each in self._env.runtime_asserts[before:]]
        if nonzero and isinstance(term, spec.Op) and term.op in ("or", "not"):
            raise ValueError(
                f"the condition {spec.text_of(term)!r} divides by a size that may be zero. "
                f"Add {str(nonzero[0])!r} to where, before it"
            )
        for fact in nonzero if _C.statically_known_true(cond) else (*nonzero, cond):
            self._env._assume(fact)
            self._facts.append((fact, names := names_of(fact)))
            linked = frozenset().union(*map(self._linked.__getitem__, names))
            self._linked.update(dict.fromkeys(linked, linked))

    def _independent_parts(self, cube: Cube) -> Iterable[tuple[frozenset[str], dict[Any, Any]]]:
        """Conditions that no name links are solved, and remembered, apart."""
        parts: dict[frozenset[str], dict[Any, Any]] = {}
        part_of: dict[str, frozenset[str]] = {}
        for cond in cube:
            if cond is True:
                continue
            if (key := _C.key(cond)) not in self._reach:
                self._reach[key] = frozenset().union(*map(self._linked.__getitem__, names_of(cond)))
            names = self._reach[key]
            part = part_of.get(next(iter(names), ""))
            if part is None or not names <= part:
                met = dict.fromkeys(part_of[name] for name in sorted(names) if name in part_of)
                part = names.union(*met)
                parts[part] = {k: each for old in met for k, each in parts.pop(old).items()}
                part_of.update(dict.fromkeys(part, part))
            parts[part][key] = cond
        return parts.items()

    def _solved(self, names: frozenset[str], conds: dict[Any, Any]) -> Found:
        if (key := (names, frozenset(conds))) not in self._found:
            self.questions += 1
            facts = [fact for fact, reach in self._facts if reach <= names]
            ordered = [name for name in self.spans if name in names]
            self._found[key] = self._solve(ordered, [*facts, *conds.values()])
        return self._found[key]

    def _solve(self, names: Sequence[str], conds: list[Any]) -> Found:
        spans = [self.spans[name] for name in names]
        corner = {name: low or 0 for name, (low, _) in zip(names, spans, strict=True)}
        if all(low is not None and low >= 0 for low, _ in spans) and holds(conds, corner):
            return corner
        symbols = [self.symbols[name] for name in reversed(names)]
        cond = reduce(operator.and_, conds, True)
        found = self._env._smallest(cond, symbols)
        if found == "none":
            return "none"
        if not isinstance(found, dict) or not holds(conds, found):
            return self._scan(names, conds)
        total = _C.sym_sum(map(abs, symbols))
        if len(names) > 1:
            no_larger = (self._total == total) & (total <= _C.evaluate(total, found))
            better = self._env._smallest(cond & no_larger, [self._total, *symbols])
            found = better if isinstance(better, dict) and holds(conds, better) else found
        point = {name: found[name] for name in names}
        # A solver that runs out of budget gives the least that it has found so far.
        if self._env._smallest(cond & (total < _C.evaluate(total, point)), symbols) != "none":
            if isinstance(scanned := self._scan(names, conds), dict):
                return scanned
            self.finds_smallest = False
        return point

    def _scan(self, names: Sequence[str], conds: list[Any]) -> Found:
        lows, widths = [], []
        for low, high in map(self.spans.__getitem__, names):
            if low is None:
                return "unknown"
            lows.append(low)
            widths.append(MAX_SCANNED if high is None else high - low)
        ascending = (each for total in range(sum(widths) + 1) for each in _shares(total, widths))
        whole = math.prod(width + 1 for width in widths) <= MAX_SCANNED
        for offsets in islice(ascending, None if whole else _MAX_SAMPLED):
            point = dict(zip(names, map(operator.add, lows, offsets), strict=True))
            if holds(conds, point):
                return point
        return "none" if whole else "unknown"


def _shares(total: int, limits: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Each way to split `total` within `limits`, in the order of `rank`."""
    if not limits:
        yield ()
        return
    *others, limit = limits
    for last in range(max(0, total - sum(others)), min(total, limit) + 1):
        for rest in _shares(total - last, others):
            yield *rest, last
