"""Runs a path's excerpt at every size if that is cheap, and otherwise at a few."""

from __future__ import annotations

import itertools
import math
import warnings
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from shapeguard import _C
from shapeguard.explorer import Cube, Path, Point, Subject
from shapeguard.explorer.listing import cubes_of
from shapeguard.explorer.points import rank
from shapeguard.verifier.trials.excerpt import Excerpt, Raised

# In elements, for all the paths together: about a second.
_BUDGET = 120_000_000
_MAX_COST_OF_A_PROBE = 5_000_000
_MAX_CUBES = 64
# How far above the least size a probe is: each of the first few, then twice as far each time.
_REACHES = (*range(16), *(2**bits for bits in range(4, 24)))


class Division(NamedTuple):
    """`point` is the smallest in `fails`."""

    works: list[Cube]
    fails: list[Cube]
    untried: list[Cube]
    point: Point
    raised: Raised


class Sweeper:
    def __init__(self, subject: Subject) -> None:
        self._space, self._state, self._budget = subject.space, subject.state, _BUDGET

    def divide(self, path: Path, pieces: Sequence[Cube]) -> Division | None:
        """None unless the path's excerpt raises somewhere in `pieces`."""
        if not (path.recorder.assumptions or path.data_asserts) or not (excerpt := Excerpt(path)):
            return None
        with self._state.preserved(()), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            found = self._probe(excerpt, pieces)
            # A model that passes every probe is probably sound, and is not kept waiting.
            sides = self._try_all(excerpt, self._budget // (10 if found is None else 1))
            if sides is None and found is not None:
                sides = self._around(found, excerpt.names)
            works, fails, untried = (self._within(pieces, each) for each in sides or ([], [], []))
            point = self._space.smallest_of(fails)
            if point is None or (raised := excerpt.raised_at(point)) is None:
                return None
        return Division(works, fails, untried, point, raised)

    def _within(self, pieces: Sequence[Cube], cubes: list[Cube]) -> list[Cube]:
        both = ((*piece, *cube) for piece in pieces for cube in cubes)
        return [cube for cube in both if not self._space.is_empty(cube)]

    def _try_all(self, excerpt: Excerpt, allowance: int) -> list[list[Cube]] | None:
        sizes = []
        for low, high in map(self._space.spans.__getitem__, excerpt.names):
            if low is None or high is None:
                return None
            sizes.append(range(low, high + 1))
        middle = {n: (r[0] + r[-1]) // 2 for n, r in zip(excerpt.names, sizes, strict=True)}
        cost = math.prod(each.stop - each.start for each in sizes) * excerpt.cost(middle)
        if cost > allowance:
            return None
        self._budget -= cost
        sides: tuple[list[tuple[int, ...]], ...] = [], []
        for values in itertools.product(*sizes):
            point = dict(zip(excerpt.names, values, strict=True))
            sides[excerpt.raised_at(point) is not None].append(values)
        symbols = [self._space.symbols[name] for name in excerpt.names]
        works, fails = (cubes_of(symbols, each) for each in sides)
        return [works, fails, []] if len(works) + len(fails) <= _MAX_CUBES else None

    def _probe(self, excerpt: Excerpt, pieces: Sequence[Cube]) -> Point | None:
        """The smallest failure met by growing each name, and then all at once."""
        directions = dict.fromkeys([*((name,) for name in excerpt.names), tuple(excerpt.names)])
        found = (self._walk(excerpt, piece, names) for piece in pieces for names in directions)
        return min((each for each in found if each is not None), key=rank, default=None)

    def _around(self, failure: Point, names: list[str]) -> list[list[Cube]]:
        """One failure tells nothing of the sizes beyond it, which are left untried."""
        excess = [self._space.symbols[name] - failure[name] for name in names]
        beyond, total = tuple(each >= 0 for each in excess), _C.sym_sum(excess)
        below = [(*beyond[:index], each < 0) for index, each in enumerate(excess)]
        return [below, [(*beyond, total == 0)], [(*beyond, total > 0)]]

    def _walk(self, excerpt: Excerpt, piece: Cube, names: tuple[str, ...]) -> Point | None:
        """A failing point, sought by making `names` ever larger."""
        space = self._space
        if not isinstance(start := space.smallest(piece), dict):
            return None

        def point_at(reach: int) -> Point | None:
            return space.smallest_of(
                [(*piece, *(space.symbols[n] >= start[n] + reach for n in names))]
            )

        def fails(reach: int) -> bool:
            point = point_at(reach)
            if point is None or (cost := excerpt.cost(point)) > _MAX_COST_OF_A_PROBE:
                return False
            self._budget -= cost
            return excerpt.raised_at(point) is not None

        highs = [(space.spans[name][1], start[name]) for name in names]
        end = min((high - low for high, low in highs if high is not None), default=_REACHES[-1])
        passed = -1
        for reach in (*(each for each in _REACHES if each < end), end) if names else (0,):
            if self._budget <= 0:
                break
            if fails(reach):
                return point_at(bisect_left(range(reach), True, lo=passed + 1, key=fails))
            passed = reach
        return None
