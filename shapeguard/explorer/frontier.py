"""The part of a range that no known path accounts for.

It is kept as disjoint cubes, so that every question to the solver is a plain conjunction. A path
with k steps splits a cube into its own piece and at most k others, one leaving it at each step.
"""

from __future__ import annotations

import heapq
import operator
from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple

from shapeguard import _C
from shapeguard.explorer.paths import Path, Step
from shapeguard.explorer.points import Cube, Point, holds, narrowed, rank
from shapeguard.explorer.space import SizeSpace
from shapeguard.explorer.wording import without_zero_division


class Opening(NamedTuple):
    """The points of `cube` leave `path` at `step`. `point` is the smallest."""

    rank: tuple[int, ...]  # no two are equal, since the cubes are disjoint
    point: Point
    cube: Cube
    path: Path
    step: Step


def first_broken(path: Path, point: Point) -> Step | None:
    """The step at which `point` leaves `path`."""
    return next((step for step in path.steps if not holds((step.cond,), point)), None)


class Frontier:
    """A path that succeeds also accounts for the points that leave it at a step which `forks`
    rejects."""

    def __init__(
        self,
        space: SizeSpace,
        paths: Iterable[Path],
        forks: Callable[[Step], bool] = lambda step: True,
    ) -> None:
        self._space, self._forks = space, forks
        self._heap: list[Opening] = []
        # The pieces of the range that each path was given.
        self.paths: dict[Path, list[Cube]] = {path: [] for path in paths}
        self.undecided: list[Cube] = []
        self._split((), next(iter(self.paths)))

    @property
    def open(self) -> list[Cube]:
        return [each.cube for each in self._heap]

    def add(self, path: Path) -> None:
        self.paths[path] = []
        if self._heap and not self.accounts_for(path, self._heap[0].point):
            # Its guards do not hold at its own hints, so tracing there again would never end.
            self.undecided.append(heapq.heappop(self._heap).cube)

    def next_point(self) -> Point | None:
        """The smallest point left. It stays so until a path for it is added."""
        while self._heap:
            if not self._settle_smallest():
                return self._heap[0].point
        return None

    def point_to_trace(self) -> Point | None:
        return self.next_point()

    def _settle_smallest(self) -> bool:
        """Gives the first opening to a known path. False if it needs a trace."""
        point = self._heap[0].point
        path = next((each for each in self.paths if self.accounts_for(each, point)), None)
        if path is not None:
            self._split(heapq.heappop(self._heap).cube, path)
        return path is not None

    def remainder(self) -> list[Cube]:
        """What is left once every path has had all its pieces, and not only its smallest."""
        for path in self.paths:
            waiting, self._heap = self._heap, []
            for each in waiting:
                if self._space.is_empty((*each.cube, *path.cube)):
                    heapq.heappush(self._heap, each)
                else:
                    self._split(each.cube, path)
        return self.open + self.undecided

    def accounts_for(self, path: Path, point: Point) -> bool:
        step = first_broken(path, point)
        return step is None or not self._is_fork(path, step)

    def _is_fork(self, path: Path, step: Step) -> bool:
        return path.error is not None or self._forks(step)

    def _split(self, cube: Cube, path: Path) -> None:
        given, known = cube, set(map(_C.key, cube))
        for step in path.steps:
            if _C.key(step.cond) not in known:
                known.add(_C.key(step.cond))
                if not self._is_fork(path, step) or self._keep(cube, path, step):
                    cube = narrowed(cube, step.cond)
        # If the path's own steps imply the cube, they are the shorter description of its piece.
        inside = reduce(operator.and_, (without_zero_division(cond, {}) for cond in given), True)
        is_whole = given and self._space.is_empty((*path.cube, _C.sym_not(inside)))
        self.paths[path].append(min(path.cube, cube, key=len) if is_whole else cube)

    def _keep(self, before: Cube, path: Path, step: Step) -> bool:
        """Keeps the points of `before` that break `step`. False if there are none."""
        cube = (*before, _C.sym_not(step.cond))
        found = self._space.smallest(cube)
        if isinstance(found, dict):
            heapq.heappush(self._heap, Opening(rank(found), found, cube, path, step))
        elif found == "unknown":
            self.undecided.append(cube)
        return found != "none"
