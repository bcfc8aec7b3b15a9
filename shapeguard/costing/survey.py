"""Traces each path through the declared range with a ledger, and more of them when asked."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from shapeguard import _C
from shapeguard.checks import compile_checks
from shapeguard.costing.loops import Loops
from shapeguard.costing.path_cost import PathCost
from shapeguard.costing.tracing import traced_at
from shapeguard.errors import UnsupportedError
from shapeguard.explorer import Cube, Frontier, Path, Point, Subject
from shapeguard.explorer.points import holds

MAX_PATHS = 64
# So many paths in a row that each fix a count are taken for a loop of that many turns.
_TURNS_OF_A_LOOP = 6
# Past this many allocations in a call, its other paths are traced only once they are needed.
_LARGE, _LARGE_WITH_LOOPS = 3000, 100


class Piece(NamedTuple):
    """A path, and its cost unless the function raises there."""

    path: Path
    path_cost: PathCost | None


class Division(NamedTuple):
    """The range in parts, no two of which overlap."""

    costed: list[tuple[PathCost, list[Cube]]]
    failing: list[Cube]
    uncovered: list[Cube]


class Survey:
    def __init__(self, subject: Subject, start: Point, max_paths: int = MAX_PATHS) -> None:
        """Raises what the function does at `start`."""
        self.subject, self.space, self._max_paths = subject, subject.space, max_paths
        self._with_grad = "torch" in sys.modules and sys.modules["torch"].is_grad_enabled()
        self.loops, self._has_loops = Loops(subject), False
        self.pieces: list[Piece] = []
        self._first, path_cost = self._add_piece(start)
        if path_cost is None:
            assert self._first.error is not None
            raise self._first.error
        self.example = path_cost
        self._left = Frontier(self.space, [self._first])
        self._division: Division | None = None
        # The model may be changed after this, so only what takes long is put off.
        if path_cost.length <= (_LARGE_WITH_LOOPS if self._has_loops else _LARGE):
            self._division = self._explored(self._add_piece)

    def _add_piece(self, point: Point) -> Piece:
        if self._has_loops and (summary := self.loops.summary(point)):
            self.pieces.append(Piece(*summary))
        else:
            traced = traced_at(self.subject, point)
            self._has_loops |= traced.loops_over_size
            self.loops.answers |= traced.answers
            self.pieces.append(Piece(traced.path, traced.cost()))
        return self.pieces[-1]

    def _known_piece(self, point: Point) -> Piece | None:
        return next((each for each in self.pieces if holds(each.path.cube, point)), None)

    def piece_at(self, point: Point) -> Piece:
        """For a point of the range. It is traced now if no path so far leads through it."""
        if known := self._known_piece(point):
            return known
        with self._in_original_state():
            return self._add_piece(point)

    @property
    def untraced(self) -> list[Cube]:
        """What has no cost so far, though the function may run there."""
        for path, _ in self.pieces:
            self._left.paths.setdefault(path, [])
        return _without_cost(self._left)

    @property
    def division(self) -> Division:
        if self._division is None:
            self._division = self._explored(self.piece_at)
        return self._division

    def _explored(self, trace: Callable[[Point], Piece]) -> Division:
        frontier, pieces = Frontier(self.space, [self._first]), self.pieces[:1]
        while (point := frontier.next_point()) is not None and self.may_go_on(pieces):
            pieces.append(piece := trace(point))
            frontier.add(piece.path)
        paths, uncovered = frontier.paths, _without_cost(frontier)
        costed = [(cost, paths[path]) for path, cost in pieces if cost and paths[path]]
        failing = [c for p in paths if p.error is not None and not p.untraceable for c in paths[p]]
        return Division(costed, failing, uncovered)

    def may_go_on(self, pieces: list[Piece]) -> bool:
        """Whether to trace more paths, after these, in this order. A loop with no formula would
        never end."""
        if len(pieces) >= self._max_paths:
            return False
        if self._has_loops and self.loops.reason is None:
            return True
        if not self._is_in_long_loop([each.path for each in pieces[-_TURNS_OF_A_LOOP:]]):
            return True
        # A `while` may have gone unnoticed, and have a formula.
        was_noticed, self._has_loops = self._has_loops, True
        return not was_noticed

    def _is_in_long_loop(self, paths: list[Path]) -> bool:
        """Whether these paths come from a loop with more turns than there are paths to spend."""
        if len(paths) < _TURNS_OF_A_LOOP:
            return False
        conds = [_C.structure(cond) for cond in paths[-1].cube if type(cond) is _C.SymBool]
        counts = [sides[0] for op, *sides in conds if op == "eq" and type(sides[0]) is _C.SymInt]
        for count in (*self.space.symbols.values(), *counts):
            low, high = self.space.bounds((), count)
            if low is None or high is None or high - low >= self._max_paths:
                spans = {self.space.bounds(path.cube, count) for path in paths}
                if sum(a is not None and a == b for a, b in spans) == _TURNS_OF_A_LOOP:
                    return True
        return False

    @contextmanager
    def _in_original_state(self) -> Iterator[None]:
        torch = sys.modules.get("torch")
        with nullcontext() if torch is None else torch.set_grad_enabled(self._with_grad):
            if not (self._guards_hold() or self._costs_the_same()):
                raise UnsupportedError(
                    "this takes another trace, but the model, its optimiser or the autocast state "
                    "has changed since the first. Call sg.cost again."
                )
            yield

    def _guards_hold(self) -> bool:
        args, kwargs = self.subject.call
        first = self._first.recording
        assert first is not None
        checks = compile_checks(first.signature, first.expectations, first.env)
        return checks.diagnose(*args, **kwargs) is None

    def _costs_the_same(self) -> bool:
        point = self._first.point
        again = traced_at(self.subject, point).cost()
        return again is not None and again.total_at(point) == self.example.total_at(point)


def _without_cost(frontier: Frontier) -> list[Cube]:
    left = frontier.undecided if frontier.next_point() is None else frontier.remainder()
    return left + [c for path, cubes in frontier.paths.items() if path.untraceable for c in cubes]
