"""Runs a path's excerpts at every size if that is cheap, and otherwise at a few."""

from __future__ import annotations

import itertools
import math
import sys
import warnings
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import NamedTuple

import numpy as np

from shapeguard.explorer import Cube, Point, Subject
from shapeguard.explorer.deadline import OutOfTime
from shapeguard.explorer.listing import cubes_of
from shapeguard.explorer.points import outside_of, rank
from shapeguard.verifier.trials.excerpt import Excerpt, Raised

# In elements, for all the paths together: about a second of probes, and as much of sweeps.
_BUDGET = 120_000_000
_MAX_COST_OF_A_PROBE = 5_000_000
_MAX_CUBES = 64
# How far above the least size a probe is: each of the first few, then twice as far each time.
_REACHES = (*range(16), *(2**bits for bits in range(4, 24)))


class Division(NamedTuple):
    """`raised` is what happens at the smallest point of `fails`. None if that is empty."""

    works: list[Cube]
    fails: list[Cube]
    untried: list[Cube]
    raised: Raised | None


@contextmanager
def _draws_undone() -> Iterator[None]:
    """An excerpt may draw from the global generators."""
    with ExitStack() as stack:
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        if torch := sys.modules.get("torch"):
            devices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
            stack.enter_context(torch.random.fork_rng(devices))
        yield


class Sweeper:
    def __init__(self, subject: Subject) -> None:
        self._space, self._budget = subject.space, _BUDGET
        self._probe_budget = _BUDGET

    def divide(self, excerpt: Excerpt, pieces: Sequence[Cube]) -> Division | None:
        """Divides `pieces` by whether the excerpt fails there. None if it fails nowhere."""
        with _draws_undone() if excerpt.draws else nullcontext(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            found = self._probe(excerpt, pieces)
            # A model that passes every probe is probably sound, and is not kept waiting.
            allowance = self._budget // 10 if found is None else 2 * self._budget
            sides = self._try_all(excerpt, self._ranges(excerpt), allowance)
            if sides is None and found is not None:
                sides = self._up_to(found, excerpt)
            works, fails, untried = (self._within(pieces, each) for each in sides or ([], [], []))
            point = self._space.smallest_of(fails)
            raised = None if point is None else excerpt.raised_at(point)
        if raised is None or raised.may_broadcast:
            raised = None
            fails, untried = [], fails + untried
        return Division(works, fails, untried, raised) if fails or untried else None

    def _within(self, pieces: Sequence[Cube], cubes: list[Cube]) -> list[Cube]:
        both = ((*piece, *cube) for piece in pieces for cube in cubes)
        return [cube for cube in both if not self._space.is_empty(cube)]

    def _ranges(self, excerpt: Excerpt, most: Point | None = None) -> list[range] | None:
        ends = [self._space.spans[name] for name in excerpt.names]
        if most is not None:
            ends = [(low, most[name]) for name, (low, _) in zip(excerpt.names, ends, strict=True)]
        sizes = [range(lo, hi + 1) for lo, hi in ends if lo is not None and hi is not None]
        return sizes if len(sizes) == len(ends) else None

    def _raised_at(self, excerpt: Excerpt, point: Point) -> Raised | None:
        if self._space.deadline.has_passed():
            raise OutOfTime
        return excerpt.raised_at(point)

    def _try_all(
        self, excerpt: Excerpt, sizes: list[range] | None, allowance: int
    ) -> list[list[Cube]] | None:
        """Where it works, where it fails, and where the trace does not apply."""
        if sizes is None:
            return None
        middle = {n: (r[0] + r[-1]) // 2 for n, r in zip(excerpt.names, sizes, strict=True)}
        cost = math.prod(each.stop - each.start for each in sizes) * excerpt.cost(middle)
        if cost > allowance:
            return None
        self._budget -= cost
        sides: tuple[list[tuple[int, ...]], ...] = [], [], []
        for values in itertools.product(*sizes):
            raised = self._raised_at(excerpt, dict(zip(excerpt.names, values, strict=True)))
            sides[0 if raised is None else 2 if raised.may_broadcast else 1].append(values)
        symbols = [self._space.symbols[name] for name in excerpt.names]
        cubes = [cubes_of(symbols, each) for each in sides]
        return cubes if sum(map(len, cubes)) <= _MAX_CUBES else None

    def _up_to(self, failure: Point, excerpt: Excerpt) -> list[list[Cube]]:
        """Once an assumption has failed, it is trusted only at the sizes where it was tried."""
        symbols = self._space.symbols
        below = tuple(symbols[name] <= failure[name] for name in excerpt.names)
        if sides := self._try_all(excerpt, self._ranges(excerpt, failure), 2 * self._budget):
            return [*sides[:2], sides[2] + outside_of(below)]
        there = tuple(symbols[name] == failure[name] for name in excerpt.names)
        return [[], [there], outside_of(there)]

    def _probe(self, excerpt: Excerpt, pieces: Sequence[Cube]) -> Point | None:
        """The smallest failure met by growing each name, and then all at once."""
        directions = dict.fromkeys([*((name,) for name in excerpt.names), tuple(excerpt.names)])
        found = (self._walk(excerpt, piece, names) for piece in pieces for names in directions)
        return min((each for each in found if each is not None), key=rank, default=None)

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
            self._probe_budget -= cost
            return self._raised_at(excerpt, point) is not None

        highs = [(space.spans[name][1], start[name]) for name in names]
        end = min((high - low for high, low in highs if high is not None), default=_REACHES[-1])
        passed = -1
        for reach in (*(each for each in _REACHES if each < end), end) if names else (0,):
            if self._probe_budget <= 0:
                break
            if fails(reach):
                return point_at(bisect_left(range(reach), True, lo=passed + 1, key=fails))
            passed = reach
        return None
