"""The smallest point of a box at which some conditions hold."""

from __future__ import annotations

import heapq
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import TypeAlias

from shapeguard import _C
from shapeguard.explorer.deadline import Deadline
from shapeguard.explorer.points import Found, Point, Span, holds, rank
from shapeguard.inputs import Condition
from shapeguard.symbols.expressions import assuming

Box: TypeAlias = dict[str, Span]
# The least point found, and whether it is known that there is no smaller one.
Outcome: TypeAlias = tuple[Point | None, bool]

# Once a box is halved: the solver's work on each part, and on all of them.
_WORK_PER_PART = 2_000
_WORK_ON_PARTS = 3_000_000
_BRIEF_WORK_ON_PARTS = 100_000
_MAX_TOTAL = 2**63


class Search:
    """Where the solver gives up on a box, it is asked again of each half.

    Floats are known to it by their intervals, which tighten as the box shrinks.
    """

    def __init__(
        self, env: _C.ShapeEnv, symbols: Mapping[str, _C.SymInt], deadline: Deadline
    ) -> None:
        self._env, self._symbols, self._deadline = env, symbols, deadline
        self._total = env.create_unbacked_symint("total size")
        # False once a point has been given that could not be proved the smallest.
        self.finds_smallest = True
        # Any point will do, and a hard question is soon given up.
        self.is_brief = False

    @property
    def work(self) -> int:
        """What the solver has spent so far, in its own units."""
        return self._env._solver_counters()["work"]

    def smallest(self, conds: Sequence[Condition], box: Box) -> Found:
        best, settled = self._search_box(conds, box)
        if self.is_brief and best is not None:
            return best
        if not settled:
            budget = self._env._solver_settings()
            self._env._solver_settings(budget=_WORK_PER_PART)
            try:
                best, settled = self._search_parts(conds, box, best)
            finally:
                self._env._solver_settings(budget=budget)
        if best is None:
            return "none" if settled else "unknown"
        self.finds_smallest &= settled or self.is_brief
        return best

    def is_proved_empty(self, conds: Sequence[Condition], box: Box) -> bool:
        """By one question, with no halving."""
        return self._search_box(conds, box) == (None, True)

    def _search_parts(self, conds: Sequence[Condition], box: Box, best: Point | None) -> Outcome:
        """The parts with the smallest corners go first."""
        pending = sorted(map(_ranked, _halves(box)))
        last_work = self.work + (_BRIEF_WORK_ON_PARTS if self.is_brief else _WORK_ON_PARTS)
        while pending and (best is None or pending[0][0] < rank(best)):
            (total, *_), box = heapq.heappop(pending)
            if self.work > last_work or total > _MAX_TOTAL or self._deadline.has_passed():
                return best, False
            point, settled = self._search_box(conds, box)
            if point is not None and (best is None or rank(point) < rank(best)):
                best = point
            for half in () if settled else _halves(box):
                heapq.heappush(pending, _ranked(half))
        return best, True

    def _search_box(self, conds: Sequence[Condition], box: Box) -> Outcome:
        if holds(conds, corner := _corner(box)):
            return corner, True
        if all(low is not None and low == high for low, high in box.values()):
            return None, True
        if self._deadline.has_passed():
            return None, False
        with assuming(self._env, self._walls(box)) as possible:
            return self._ask_solver(conds, list(box)) if possible else (None, True)

    def _ask_solver(self, conds: Sequence[Condition], names: list[str]) -> Outcome:
        symbols = [self._symbols[name] for name in reversed(names)]
        cond = reduce(operator.and_, conds, True)
        found = self._env._smallest(cond, symbols)
        if not isinstance(found, dict) or not holds(conds, found):
            return None, found == "none"
        if self.is_brief:
            return {name: found[name] for name in names}, True
        total = _C.sym_sum(map(abs, symbols))
        if len(names) > 1:
            no_larger = (self._total == total) & (total <= _C.evaluate(total, found))
            better = self._env._smallest(cond & no_larger, [self._total, *symbols])
            found = better if isinstance(better, dict) and holds(conds, better) else found
        point = {name: found[name] for name in names}
        # A solver that runs out of budget gives the least that it has found so far.
        smaller = cond & (total < _C.evaluate(total, point))
        return point, self._env._smallest(smaller, symbols) == "none"

    def _walls(self, box: Box) -> Iterator[Condition]:
        for name, (low, high) in box.items():
            if low is not None:
                yield self._symbols[name] >= low
            if high is not None:
                yield self._symbols[name] <= high


def _ranked(box: Box) -> tuple[tuple[int, ...], Box]:
    """No two disjoint boxes have the same rank."""
    return rank(_corner(box)), box


def _corner(box: Box) -> Point:
    """The smallest point of `box`."""
    return {name: _nearest_to_zero(span) for name, span in box.items()}


def _nearest_to_zero(span: Span) -> int:
    low, high = span
    return low if low is not None and low > 0 else high if high is not None and high < 0 else 0


def _halves(box: Box) -> list[Box]:
    """Cuts the axis whose far end is the most times its near end, as intervals need."""

    def stretch(name: str) -> float:
        low, high = box[name]
        if low is None or high is None:
            return math.inf
        return (high - low) / (abs(_nearest_to_zero(box[name])) + 1)

    name = max(box, key=stretch)
    low, high = box[name]
    cut = _middle(low, high)
    return [box | {name: (low, cut)}, box | {name: (cut + 1, high)}]


def _middle(low: int | None, high: int | None) -> int:
    """The last value of the lower half: the geometric mean, so that few cuts reach any scale."""
    if high is not None and high < 0:
        return -_middle(-high, None if low is None else -low) - 1
    if low is None or low < 0:
        return -1
    return 2 * low + 1024 if high is None else math.isqrt(low * high)
