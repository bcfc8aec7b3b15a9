"""Pairs up the moments of traces at several trip counts.

A `for` marks its turns in the ledger. The turns of anything else, such as a backward pass or a
`while`, show as allocations that repeat, and more often in a longer trace.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from shapeguard.costing.loops.fitting import Fit, Irregular, fit
from shapeguard.costing.loops.outline import Edges
from shapeguard.graph.ledger import Ledger


class _Allocation(NamedTuple):
    maker: Hashable
    moment: int


class _Loop(NamedTuple):
    # None if it was found by its repeats, which leaves out the turns that are unlike the rest.
    maker: Hashable
    turns: list[Items]


Items: TypeAlias = list[_Allocation | _Loop]


@dataclass(eq=False)
class Stretch:
    """The moments that come once in each turn of some loops' middles, or once in the call.

    A loop's middle is its turns without the edges. The stretch was seen at each of `points`, which
    has the trip counts and then the turn in each middle.
    """

    # For the middle of each loop, the number of its last turn, counting from 0.
    middles: tuple[Fit, ...]
    points: list[tuple[int, ...]]
    samples: list[int]
    # For each of its moments, where that is at each point.
    moments: list[list[int]] = field(default_factory=list)


def stretches_of(
    ledgers: Sequence[Ledger], points: list[tuple[int, ...]], edges: Edges, degree: int
) -> list[Stretch]:
    whole = Stretch((), points, list(range(len(points))))
    pairing = _Pairing(whole, edges, degree)
    pairing.add(whole, list(map(_items_of, ledgers)), 0)
    return [each for each in pairing.stretches if each.moments]


def _items_of(ledger: Ledger) -> Items:
    made = {x.born: (x.maker, x.place) for x in ledger.blocks if x.born}
    loops = [each for each in ledger.loops or () if each.ends[0] < each.ends[-1]]
    # They began in this order, so an outer one comes before those inside it.
    pending = loops[::-1]

    def between(start: int, end: int) -> Items:
        items: Items = []
        while start < end:
            if not pending or pending[-1].ends[0] > start:
                items.append(_Allocation(made[start + 1], start := start + 1))
                continue
            place, ends = pending.pop()
            # A generator's loop may last longer than the turn in which another starts it.
            if ends[0] == start and ends[-1] <= end:
                items.append(_Loop(place, list(map(between, ends, ends[1:]))))
                start = ends[-1]
        return items

    return [_Allocation("start", 0), *between(0, ledger.now)]


class _Pairing:
    def __init__(self, whole: Stretch, edges: Edges, degree: int) -> None:
        self.stretches, self._edges, self._degree = [whole], edges, degree
        self._spacing = math.gcd(*(each for point in whole.points for each in point))

    def add(self, stretch: Stretch, seen: list[Items], depth: int) -> None:
        """`seen` is what happens in one part of the call, at each of the stretch's points."""
        while (at := _first_difference(seen)) is not None:
            seen = self._folded(seen, at)
        for items in zip(*seen, strict=True):
            if loops := [each for each in items if isinstance(each, _Loop)]:
                self._add_loop(stretch, loops, depth)
            else:
                stretch.moments.append([x.moment for x in items if isinstance(x, _Allocation)])

    def _add_loop(self, stretch: Stretch, loops: list[_Loop], depth: int) -> None:
        counts = [len(each.turns) for each in loops]
        if len(set(counts)) == 1:
            for turn in range(counts[0]):
                self.add(stretch, [each.turns[turn] for each in loops], depth)
            return
        edge = self._edges.inner if depth else self._edges.outer
        if loops[0].maker is None:
            edge = min(edge - 1, (min(counts) - 1) // 2)
        if min(counts) <= 2 * edge:
            raise Irregular
        for turn in range(-edge, edge):
            self.add(stretch, [each.turns[turn] for each in loops], depth + 1)
        last = fit(stretch.points, [count - 2 * edge - 1 for count in counts], self._degree)
        middle, seen = Stretch((*stretch.middles, last), [], []), []
        for point, sample, loop in zip(stretch.points, stretch.samples, loops, strict=True):
            for turn, items in enumerate(loop.turns[edge : len(loop.turns) - edge]):
                middle.points.append((*point, turn))
                middle.samples.append(sample)
                seen.append(items)
        self.stretches.append(middle)
        self.add(middle, seen, depth + 1)

    def _folded(self, seen: list[Items], at: int) -> list[Items]:
        """Makes a loop of the repeats that end at `at` in some, and go on in the others."""
        makers = [[item.maker for item in items] for items in seen]
        start, period = _longest_repeat(makers, at)
        lengths = [_end_of_repeats(each, at, period) - start for each in makers]
        if not (growth := math.gcd(*(each - min(lengths) for each in lengths))) or growth % period:
            raise Irregular
        # One turn may do the same several times, as a stack of layers does.
        size = period * (growth // period // math.gcd(growth // period, self._spacing))
        folded = []
        for items, length in zip(seen, lengths, strict=True):
            end = start + length - length % size
            turns = [items[first : first + size] for first in range(start, end, size)]
            folded.append([*items[:start], _Loop(None, turns), *items[end:]])
        return folded


def _first_difference(seen: list[Items]) -> int | None:
    shortest = min(map(len, seen))
    differ = (at for at in range(shortest) if any(x[at].maker != seen[0][at].maker for x in seen))
    return next(differ, None if shortest == max(map(len, seen)) else shortest)


def _longest_repeat(makers: list[list[Hashable]], at: int) -> tuple[int, int]:
    """Its start and its period."""
    shared, following = makers[0], {each[at] for each in makers if len(each) > at}
    best = at, 0
    for period in range(1, at // 2 + 1):
        if shared[at - period] in following:
            start = at - period
            while start and shared[start - 1] == shared[start - 1 + period]:
                start -= 1
            if at - start >= 2 * period and start < best[0]:
                best = start, period
    if not best[1]:
        raise Irregular
    return best


def _end_of_repeats(makers: list[Hashable], at: int, period: int) -> int:
    while at < len(makers) and makers[at] == makers[at - period]:
        at += 1
    return at
