"""Gives one path, and one cost, to all the long trip counts of a function's loops."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from shapeguard import _C
from shapeguard.costing.loops.fitted_cost import FittedCost, Samples
from shapeguard.costing.loops.fitting import Irregular, NoFormula
from shapeguard.costing.loops.outline import Count, Edges, Outline, outline_path
from shapeguard.costing.loops.samples import beyond, generalised, sample_points
from shapeguard.costing.path_cost import PathCost, costliest
from shapeguard.costing.tracing import Traced, traced_at
from shapeguard.errors import DataDependentError
from shapeguard.explorer import Cube, Path, Point, Step, Subject
from shapeguard.explorer.points import holds
from shapeguard.graph.ledger import Arms
from shapeguard.inputs import Condition
from shapeguard.regions import UNROLLED, RegionFailure

# For each attempt: the turns at each end of a loop that may differ from the rest, and the degrees
# that are added for FLOPs, which may grow faster than any size.
_ATTEMPTS = (2, 0), (3, 2)


class Summary(NamedTuple):
    path: Path
    # None if the function raises there.
    path_cost: PathCost | None


class Loops:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._space = subject, subject.space
        self._outlines: list[Outline] = []
        self._samples: dict[tuple[int, ...], Traced] = {}
        self._is_hopeless = False
        self.answers: Arms = {}
        # Why the last point got no formula, unless its loops are only too short for one.
        self.reason: str | None = None
        # How the formulas were found, in words.
        self.notes: dict[str, None] = {}

    def summary(self, point: Point) -> Summary | None:
        """None if the point needs a trace that takes all its turns."""
        if self._is_hopeless:
            return None
        self.reason = None
        try:
            return self._summary(point)
        except (NoFormula, DataDependentError) as error:
            self.reason = " ".join(str(error).split())
            return None

    def _summary(self, point: Point) -> Summary | None:
        outline = next((each for each in self._outlines if holds(each.path.cube, point)), None)
        if outline is None:
            path = outline_path(self._subject, point, self.answers)
            if path.is_stuck or (isinstance(path.error, RegionFailure) and path.error.condition):
                self._is_hopeless = True
                raise NoFormula(f"it cannot be traced for every trip count at once: {path.error}")
            if path.error is not None:
                return Summary(path, None)
            self._outlines.append(outline := Outline(path))
        messages = (step.guard.message or "" for step in outline.path.steps)
        unrolled = next((each for each in messages if each.startswith(UNROLLED)), None)
        if not outline.counts:
            self._is_hopeless = unrolled is not None
            raise NoFormula(unrolled or "no trip count was found that follows from the sizes")
        for turns, more in _ATTEMPTS:
            edges = outline.edges(turns)
            moving = [x for x in outline.counts if _C.evaluate(x.value, point) >= edges.least_count]
            if not moving:
                return None
            try:
                degree = outline.degree(moving, point, edges) + more
                return self._fitted(outline, moving, point, edges, degree)
            except NoFormula as error:
                if (turns, more) == _ATTEMPTS[-1]:
                    raise NoFormula(unrolled or error) from None
        return None

    def _fitted(
        self, outline: Outline, moving: list[Count], point: Point, edges: Edges, degree: int
    ) -> Summary:
        space = self._space
        counts = [_C.evaluate(each.value, space.symbols) for each in moving]
        cube: Cube = (*outline.path.cube, *(count >= edges.least_count for count in counts))
        points = sample_points(
            point, counts, degree, lambda x: space.contains(x) and holds(cube, x)
        )
        traces = list(map(self._sample, points))
        if any(each.accounts.keys() != traces[0].accounts.keys() for each in traces):
            raise Irregular
        turns = [tuple(_C.evaluate(count, each) for count in counts) for each in points]
        samples = Samples(
            [count - first for count, first in zip(counts, turns[0], strict=True)],
            [tuple(a - b for a, b in zip(each, turns[0], strict=True)) for each in turns],
            edges,
            degree,
        )
        cube += tuple(each >= 0 for each in samples.variables)
        cube += tuple(self._shared_steps(cube, samples, traces))
        if not holds(cube, point):
            raise Irregular
        ways = [
            FittedCost([each.accounts[way] for each in traces], samples).cost(space, cube)
            for way in traces[0].accounts
        ]
        for count, first, last in zip(moving, turns[0], map(max, *turns), strict=True):
            self.notes.setdefault(_note(count.place, first, last))
        steps = [Step(cond, traces[0].path.steps[-1].guard) for cond in beyond(space, (), cube)]
        return Summary(replace(outline.path, point=point, steps=steps), costliest(ways))

    def _sample(self, point: Point) -> Traced:
        if (key := tuple(point.values())) not in self._samples:
            self._samples[key] = traced_at(self._subject, point, marks_turns=True)
        if (error := self._samples[key].path.error) is not None:
            raise NoFormula(f"a trace of it raises {type(error).__name__}: {error}")
        return self._samples[key]

    def _shared_steps(self, cube: Cube, samples: Samples, traces: list[Traced]) -> list[Condition]:
        """What else the traces rest on, such as a last chunk of one row, for any trip count."""
        own = []
        for turns, traced in zip(samples.points, traces, strict=True):
            facts = [count == turn for count, turn in zip(samples.variables, turns, strict=True)]
            own.append(beyond(self._space, (*cube, *facts), traced.path.cube))
        if len(set(map(len, own))) > 1:
            raise Irregular
        variables, points, _, degree = samples
        return [generalised(each, points, variables, degree) for each in zip(*own, strict=True)]


def _note(place: str, first: int, last: int) -> str:
    return (
        f"The middle turns of this loop are proved alike, and its formulas are the polynomials "
        f"that fit traces of {first} to {last} turns exactly: {place}"
    )
