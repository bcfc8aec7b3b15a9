"""Avoids a trace for each layer, where a stack of like layers can fail in any of them."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Sequence

from shapeguard.explorer import Frontier, Path, Point, SizeSpace
from shapeguard.explorer.handlers import Site
from shapeguard.explorer.points import names_of

# Both sides of an image, at each of four levels, still get a region each.
_TRACED_FAILURES = 8
# A large model gets fewer: as many as make this many operations together.
_TRACED_NODES = 2000


class FailureFrontier(Frontier):
    """Once a requirement has ended several traces, the other sizes that break it there fail too.

    They join the last of those paths.
    """

    def __init__(self, space: SizeSpace, paths: Sequence[Path]) -> None:
        super().__init__(space, paths)
        self._failures: defaultdict[Site, list[Path]] = defaultdict(list)
        for path in paths:
            self._note_failure(path)

    def add(self, path: Path) -> None:
        if path.point == self._heap[0].point:
            super().add(path)
        else:
            self.paths[path] = []
            self._split(heapq.heappop(self._heap).cube, path)
        self._note_failure(path)

    def point_to_trace(self) -> Point | None:
        """After a repeated failure it skips ahead, since the least size would get just one layer
        further."""
        if (least := self.next_point()) is None:
            return None
        _, _, cube, path, step = self._heap[0]
        if step is not path.broken or not self._is_repeated(step.site):
            return least
        names = set().union(*(names_of(each.cond) for each in path.steps if each.site == step.site))
        space = self._space
        with space.asking_briefly():
            for name in sorted(names):
                # Twice the size, or as near to that as the cube allows.
                leaps = (least[name] >> each for each in range(least[name].bit_length()))
                further = ((*cube, space.symbols[name] >= least[name] + each) for each in leaps)
                cube = next((each for each in further if not space.is_empty(each)), cube)
            return space.smallest_of([cube]) or least

    def _note_failure(self, path: Path) -> None:
        if path.broken is not None and path.broken.site in path.fatal:
            self._failures[path.broken.site].append(path)

    def _is_repeated(self, site: Site) -> bool:
        paths = self._failures[site]
        nodes = sum(len(path.recorder.nodes) for path in paths)
        return len(paths) >= _TRACED_FAILURES or nodes >= _TRACED_NODES

    def _settle_smallest(self) -> bool:
        _, _, cube, path, step = self._heap[0]
        if step is path.broken or step.site not in path.fatal or not self._is_repeated(step.site):
            return super()._settle_smallest()
        heapq.heappop(self._heap)
        self.paths[self._failures[step.site][-1]].append(cube)
        return True
