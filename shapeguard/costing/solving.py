"""The greatest value of one name at which a call fits, with the others given."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable

from shapeguard import _C, spec
from shapeguard.costing.path_cost import PathCost
from shapeguard.costing.survey import Piece, Survey
from shapeguard.errors import UnsupportedError
from shapeguard.explorer import Cube, Point, SizeSpace
from shapeguard.explorer.deadline import Deadline
from shapeguard.explorer.points import holds
from shapeguard.ops.sizes import LONGEST_AXIS_BITS

LONGEST = 2**LONGEST_AXIS_BITS
# Where each size takes a trace of its own: the allocations past which no larger one is traced,
_MAX_UNROLLED = 30_000
# and how many sizes in a row may fail before the function is taken to fail from there on.
_MAX_FAILING = 16


def largest_fitting(survey: Survey, name: str, others: Point, budget: int) -> int | None:
    """Traces only the paths that could hold a greater value than the best so far."""
    line, pieces = _Line(survey, name, others, budget), list[Piece]()
    best = line.best()
    while left := line.within(survey.untraced, best):
        point = survey.space.smallest_of(left)
        if point is None or not survey.may_go_on(pieces) or any(x.path.untraceable for x in pieces):
            line.trace_to_the_limit()
            return line.best()
        pieces.append(survey.piece_at(point))
        best = line.best()
    return best


def _last(low: int, high: int, is_true: Callable[[int], bool]) -> int:
    """The greatest value at which a condition holds that is false from some value on."""
    step = 1
    while low + step - 1 <= high and is_true(low + step - 1):
        low, step = low + step, 2 * step
    rest = range(low, min(low + step - 1, high + 1))
    return low - 1 + bisect_left(rest, True, key=lambda size: not is_true(size))


class _Line:
    def __init__(self, survey: Survey, name: str, others: Point, budget: int) -> None:
        self._survey, self._name, self._others, self._budget = survey, name, others, budget
        low, high = survey.space.spans[name]
        self._low, self._high = low or 0, LONGEST if high is None else high

    def _point(self, size: int) -> Point:
        return self._others | {self._name: size}

    def best(self) -> int | None:
        """The greatest size that fits, on the paths traced so far."""
        found = (self._greatest(path.cube, cost) for path, cost in self._survey.pieces if cost)
        return max((size for size in found if size is not None), default=None)

    def within(self, cubes: list[Cube], past: int | None) -> list[Cube]:
        symbols = self._survey.space.symbols
        on_line = [symbols[name] == size for name, size in self._others.items()]
        on_line += [] if past is None else [symbols[self._name] > past]
        parts = ((*on_line, *cube) for cube in cubes)
        return [each for each in parts if not self._survey.space.is_empty(each)]

    def _greatest(self, cube: Cube, path_cost: PathCost) -> int | None:
        def is_within_budget(size: int) -> bool:
            try:
                return path_cost.total_at(self._point(size)) <= self._budget
            except ArithmeticError:  # the path is not taken there
                return True

        top = _last(self._low, self._high, is_within_budget)
        if top < self._low:
            return None
        if self._survey.space.contains(self._point(top)) and holds(cube, self._point(top)):
            return top
        # The solver finds what is least, so it is asked how far below that to go.
        space = SizeSpace({"less": (0, top - self._low)}, [], [], {"less": 0}, Deadline())
        values = self._others | {self._name: top - space.symbols["less"]}
        subject = self._survey.subject
        declared = [*subject.declaration.conditions]
        declared += [spec.Op(">=", size, 0) for size in subject.array_sizes]
        conds = [spec.evaluate(term, values) for term in declared]
        for cond in (*cube, *path_cost.fits(self._budget)):
            if not any(each is False for each in conds):  # it may divide by what those rule out
                conds.append(_C.evaluate(cond, values))
        found = space.smallest(tuple(conds))
        if found == "unknown":
            raise UnsupportedError(
                f"the solver cannot tell at which {self._name} the function runs"
            )
        return top - found["less"] if isinstance(found, dict) else None

    def trace_to_the_limit(self) -> None:
        """Bisects, assuming that a larger size never needs less memory."""
        _last(self._low, self._high, self._fits_from)

    def _fits_from(self, size: int) -> bool:
        """Whether the call fits at the first size, from `size` up, at which it runs."""
        survey = self._survey
        nearby = map(self._point, range(size, min(size + 4096, self._high + 1)))
        for failures, point in enumerate(filter(survey.space.contains, nearby)):
            path, path_cost = survey.piece_at(point)
            if isinstance(path.error, UnsupportedError):
                raise path.error
            if path_cost is None and failures < _MAX_FAILING:
                continue
            fits = path_cost is not None and path_cost.total_at(point) <= self._budget
            if fits and path_cost is not None and path_cost.length > _MAX_UNROLLED:
                raise UnsupportedError(
                    f"{self._name}={point[self._name]} fits, and the function loops over it too "
                    f"often to be traced further. Bound it, as in where=['{self._name} <= {size}']"
                )
            return fits
        return False
