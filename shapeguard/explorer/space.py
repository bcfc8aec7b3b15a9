"""The declared range as a set of points, and questions about parts of it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

from shapeguard import _C, spec
from shapeguard.explorer.deadline import Deadline
from shapeguard.explorer.factors import without_common_factors
from shapeguard.explorer.points import (
    Cube,
    Found,
    Point,
    Span,
    holds,
    names_in_floats,
    names_of,
    rank,
)
from shapeguard.explorer.search import Search
from shapeguard.inputs import Condition, Size
from shapeguard.ops.sizes import LONGEST_AXIS_BITS
from shapeguard.spec.terms import PRECEDENCE, conjuncts
from shapeguard.symbols.expressions import assuming

_LONGEST = 2**LONGEST_AXIS_BITS


class SizeSpace:
    """Its symbols have no hints, so nothing said about them depends on an example.

    `sizes` are those of the arrays. None is negative, whatever the range of the names in it.
    Past the deadline, a question that needs the solver is undecided.
    """

    def __init__(
        self,
        spans: Mapping[str, Span],
        conditions: Iterable[spec.Term],
        sizes: Sequence[spec.Term],
        example: Point,
        deadline: Deadline,
    ) -> None:
        self.spans, self.deadline = dict(spans), deadline
        self._env = env = _C.ShapeEnv()
        self.symbols: dict[str, _C.SymInt] = {
            name: env.create_unbacked_symint(name, min=low, max=high)
            for name, (low, high) in spans.items()
        }
        self._search = Search(env, self.symbols, deadline)
        self._facts: list[tuple[Condition, set[str]]] = []
        # For each name, those that the facts tie to it. For each condition, those that it reaches.
        self._linked = {name: frozenset((name,)) for name in spans}
        self._reach: dict[Hashable, frozenset[str]] = {}
        parts = [part for condition in conditions for part in conjuncts(condition)]
        self._beyond_spans = [part for part in parts if self._assume(part)]
        for size in sizes:
            self._assume(spec.Op(">=", size, 0))
        self._found: dict[Hashable, Found] = {}
        self._brief: dict[Hashable, Found] = {}
        self.questions = self.undecided_questions = 0
        axes = {name for size in sizes for name in spec.names_in(size)}
        self._endless_axes = {
            name for name in axes if spans[name][1] is None and example[name] < _LONGEST
        }
        # The axes for which some answer of "none" holds only up to the longest axis.
        self.limited: set[str] = set()
        self._least = {name: example[name] for name in spans}
        for names in dict.fromkeys(self._linked.values()):
            if isinstance(least := self._solved(names, {}), dict):
                self._least |= least

    @property
    def finds_smallest(self) -> bool:
        """False once a point has been given that could not be proved the smallest."""
        return self._search.finds_smallest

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

    def smallest_of(self, cubes: Iterable[Cube]) -> Point | None:
        """The smallest point of any of the cubes, or None if none was found."""
        found = (each for each in map(self.smallest, cubes) if isinstance(each, dict))
        return min(found, key=rank, default=None)

    def contains(self, point: Point) -> bool:
        return self.is_within_spans(point) and holds((fact for fact, _ in self._facts), point)

    def is_within_spans(self, point: Point) -> bool:
        return all(
            (low is None or low <= point[name]) and (high is None or point[name] <= high)
            for name, (low, high) in self.spans.items()
        )

    def is_empty(self, cube: Cube) -> bool:
        """True only by proof."""
        return self.smallest(cube) == "none"

    def bounds(self, cube: Cube, size: Size) -> Span:
        with assuming(self._env, cube):
            return self._env.bounds(size)

    def cancelled(self, cond: Condition) -> Condition:
        return without_common_factors(cond, lambda size: (self._env.bounds(size)[0] or 0) > 0)

    @property
    def work(self) -> int:
        """What the solver has spent so far, in its own units."""
        return self._search.work

    @contextmanager
    def asking_briefly(self) -> Iterator[None]:
        """For questions that can do without an answer."""
        outer, self._search.is_brief = self._search.is_brief, True
        try:
            yield
        finally:
            self._search.is_brief = outer

    def in_integers(self, cond: Condition) -> Any:
        """`cond` with the float arithmetic replaced that is exact up to the longest axis."""
        with assuming(self._env, (self.symbols[name] <= _LONGEST for name in self._endless_axes)):
            return self._env.simplify(cond)

    def __str__(self) -> str:
        """`h, w in 8..512, batch >= 1 with h <= w`."""
        parts = []
        for (low, high), group in groupby(self.spans, self.spans.__getitem__):
            names = ", ".join(group)
            if low is None:
                parts.append(f"any {names}" if high is None else f"{names} <= {high}")
            else:
                parts.append(f"{names} >= {low}" if high is None else f"{names} in {low}..{high}")
        stated = " and ".join(spec.text_of(each, PRECEDENCE["and"]) for each in self._beyond_spans)
        return ", ".join(parts) + (f" with {stated}" if stated else "")

    def _assume(self, term: spec.Term) -> bool:
        """Gives whether it says anything new."""
        before = len(self._env.runtime_asserts)
        cond = spec.evaluate(term, self.symbols)
        nonzero = [each.expr for each in self._env.runtime_asserts[before:]]
        if nonzero and isinstance(term, spec.Op) and term.op in ("or", "not"):
            raise ValueError(
                f"the condition {spec.text_of(term)!r} divides by a size that may be zero. "
                f"Add {str(nonzero[0])!r} to where, before it"
            )
        is_new = not _C.statically_known_true(cond)
        for fact in (*nonzero, cond) if is_new else nonzero:
            self._env._assume(fact)
            self._facts.append((fact, names := names_of(fact)))
            linked = frozenset().union(*map(self._linked.__getitem__, names))
            self._linked.update(dict.fromkeys(linked, linked))
        return is_new

    def _independent_parts(
        self, cube: Cube
    ) -> Iterable[tuple[frozenset[str], dict[Hashable, Condition]]]:
        """Conditions that no name links are solved, and remembered, apart."""
        parts: dict[frozenset[str], dict[Hashable, Condition]] = {}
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

    def _solved(self, names: frozenset[str], conds: dict[Hashable, Condition]) -> Found:
        if (key := (names, frozenset(conds))) not in self._found:
            if self._search.is_brief and key in self._brief:
                return self._brief[key]
            facts = [fact for fact, reach in self._facts if reach <= names]
            ordered = [name for name in self.spans if name in names]
            found = self._solve(ordered, [*facts, *conds.values()])
            if found != "none" and self.deadline.has_passed():
                return found  # more time may give a better answer
            if found != "none" and self._search.is_brief:
                return self._brief.setdefault(key, found)
            self._found[key] = found
        return self._found[key]

    def _solve(self, names: Sequence[str], conds: list[Condition]) -> Found:
        box = {name: self.spans[name] for name in names}
        limited = self._endless_axes and self._endless_axes & names_in_floats(conds)
        shorter = box | {name: (box[name][0], _LONGEST) for name in limited}
        found = self._search.smallest(conds, shorter)
        self.questions += 1
        self.undecided_questions += found == "unknown"
        if found == "none" and limited and not self._search.is_proved_empty(conds, box):
            self.limited |= limited
        return found
