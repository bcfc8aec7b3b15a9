"""Turns the explored paths into regions, each with its outcome."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce

from shapeguard import _C
from shapeguard.explorer import Cube, Frontier, Path, Point, SizeSpace, Subject, short_condition
from shapeguard.explorer.arrays import resized
from shapeguard.explorer.handlers import Site
from shapeguard.explorer.points import holds, outside_of, rank
from shapeguard.explorer.real_run import fails_only_when_captured
from shapeguard.explorer.resized_runs import CANNOT_RUN, error_on, errors_at, is_out_of_memory
from shapeguard.graph.control import has_regions
from shapeguard.regions import LOOP_ENDS, RegionFailure
from shapeguard.regions.plan import raised_at
from shapeguard.verifier.confirming import (
    can_run,
    can_run_in_time,
    confirm,
    confirm_excerpt,
    works_somewhere,
)
from shapeguard.verifier.places import is_same_error, short_place
from shapeguard.verifier.result import Doubt, Region, Status
from shapeguard.verifier.running import Failure, Runner
from shapeguard.verifier.trials import Sweeper, excerpts_of

_FEW_CUBES = 8
_FIRST_TURNS = range(10)
# The failing paths of one requirement that are spot-checked. They all test the same rule.
_SPOT_CHECKED = 2


class Partition:
    """`regions`, smallest first, and the cubes that no path has reached make up the range.

    `wording_seconds` is what a condition may take that is asked for after the verdict.
    """

    def __init__(self, subject: Subject, frontier: Frontier, wording_seconds: float) -> None:
        self.subject, self.frontier, self.wording_seconds = subject, frontier, wording_seconds
        self._sweeper = Sweeper(subject)
        self._failures: Counter[Site] = Counter()
        self._unreached = [*frontier.open, *frontier.undecided]
        # The sizes outside the proof at which the function ran.
        self.tested: list[Point] = []
        self.regions: list[Region] = []
        for path, pieces in frontier.paths.items():
            try:
                self.regions += list(self._regions_of(path, pieces)) if pieces else []
            except CANNOT_RUN:
                self.regions.append(self._unknown(path, pieces, "unconfirmed"))
        self.regions.sort(key=lambda region: rank(region.example))

    def having(self, status: Status) -> list[Region]:
        return [region for region in self.regions if region.status == status]

    @property
    def unproved(self) -> list[Cube]:
        return [
            *(cube for each in self.having("unknown") for cube in each._cubes),
            *self._unreached,
        ]

    def condition(self, regions: Sequence[Region]) -> str:
        inside: list[Cube] = []
        outside = list(self._unreached)
        for region in self.regions:
            (inside if region in regions else outside).extend(region._cubes)
        space = self.subject.space
        inside = _complement(space, outside, len(inside)) or inside
        return short_condition(space, inside, _complement(space, inside, len(outside)) or outside)

    def run_the_example(self) -> None:
        """The example's own data may break what a proof assumes."""
        example = self.subject.example
        for region in self.having("valid"):
            path = region._path
            is_assumed = path.assumes and _includes(region._cubes, example)
            if is_assumed and can_run_in_time(self.subject, path, example):
                error = error_on(self.subject, example, resized)
                if error is not None and not is_out_of_memory(error):
                    self._add_failure(Failure(example, error))

    def run_where_more_is_checked(self) -> None:
        """Runs the paths that check the data in a way that the example's does not, since data like
        the example's may never pass such a check."""
        example = self.subject.example
        regions = self.having("valid")
        seen = {x for each in regions if _includes(each._cubes, example) for x in _checks(each)}
        for region in regions:
            if not _checks(region) <= seen and can_run(region._path, region.example):
                seen |= _checks(region)
                self._fails_on_all_data(region.example)

    def run_the_first_turns(self) -> None:
        """Runs the smallest sizes, since after a region the indices made of sizes look like data,
        and so are only assumed to be in range."""
        space = self.subject.space
        for region in self.having("valid"):
            path = region._path
            may_not_end = any(each.text == LOOP_ENDS for each in path.recorder.assumptions)
            if not (path.assumes and has_regions(path.recorder.nodes)) or may_not_end:
                continue
            floors = ([x >= least for x in space.symbols.values()] for least in _FIRST_TURNS)
            found = (space.smallest_of([(*x, *floor) for x in region._cubes]) for floor in floors)
            for point in {rank(each): each for each in found if each is not None}.values():
                if can_run_in_time(self.subject, path, point) and self._fails_on_all_data(point):
                    return

    def _fails_on_all_data(self, point: Point) -> bool:
        errors = []
        for each in errors_at(self.subject, point):
            if each is None or is_out_of_memory(each):
                return False
            errors.append(each)
        self._add_failure(Failure(point, errors[0]))
        return True

    def run_where_unproved(self) -> None:
        paths, cubes, space = list(self.frontier.paths), self.unproved, self.subject.space
        if not cubes or any(each._doubt == "broken assumption" for each in self.regions):
            return
        if not can_run(paths[0], space.smallest_of([()]) or paths[0].point):
            return
        known = next((each.example for each in self.having("invalid")), None)
        if known is None and all(any(c is each for each in self.frontier.undecided) for c in cubes):
            cubes = [()]  # the solver can neither find a size there nor rule one out
        runner = Runner(self.subject, cubes, paths)
        failure, self.tested = runner.search(known), runner.worked
        if failure is not None:
            self._add_failure(failure)

    def doubt_the_failure(self) -> None:
        """Makes a failure unknown if it does not happen without our rewriting."""
        for region in self.having("invalid"):
            call = partial(self.subject.call_at, region.example, resized)
            if region._on_shapes_alone or not fails_only_when_captured(self.subject, call):
                return
            region.status, region._doubt = "unknown", "trace differs"

    def _add_failure(self, failure: Failure) -> None:
        failing = self.add_failing_size(failure.point, failure.error)
        failing._needs_data = True
        zeros = partial(resized, zeroed=True)
        on_zeros = error_on(self.subject, failure.point, zeros)
        failing._needs_data = on_zeros is None or not is_same_error(on_zeros, failure.error)
        place = raised_at(failure.error)
        for region in self.having("valid"):  # other paths may have assumed the same
            if any((x.filename, x.lineno) == place for x in region._path.recorder.assumptions):
                _void(region)

    def add_failing_size(self, point: Point, error: Exception) -> Region:
        """Gives that one size a region. A proof that included it is void."""
        space = self.subject.space
        there = tuple(space.symbols[name] == size for name, size in point.items())
        elsewhere = _C.sym_not(reduce(operator.and_, there, True))

        def without_it(cubes: list[Cube]) -> list[Cube]:
            others = [cube for cube in cubes if not holds(cube, point)]
            rest = ((*cube, elsewhere) for cube in cubes if holds(cube, point))
            return others + [cube for cube in rest if not space.is_empty(cube)]

        self._unreached = without_it(self._unreached)
        path = next(iter(self.frontier.paths))
        for region in self.regions:
            if _includes(region._cubes, point):
                if region.status == "valid":
                    _void(region)
                path, region._cubes = region._path, without_it(region._cubes)
                region.example = space.smallest_of(region._cubes) or region.example
        failing = Region("invalid", dict(point), None, error, path, [there], self._describe)
        self.regions = [region for region in self.regions if region._cubes] + [failing]
        self.regions.sort(key=lambda region: rank(region.example))
        return failing

    def _describe(self, region: Region) -> str:
        with self.subject.deadline.after(self.wording_seconds):
            return self.condition([region])

    def _regions_of(self, path: Path, pieces: list[Cube]) -> Iterator[Region]:
        if path.untraceable:
            yield self._unknown(path, pieces, "untraceable")
        elif path.inferred is not None:
            yield self._unknown(path, pieces, "inferred")
        elif path.recording is None:
            yield self._failing(path, pieces)
        elif path.recorder.steered_needs:
            yield self._unknown(path, pieces, "steered")
        else:
            yield from self._working(path, pieces)

    def _working(self, path: Path, pieces: list[Cube]) -> Iterator[Region]:
        for excerpt in excerpts_of(path):
            if pieces and (division := self._sweeper.divide(excerpt, pieces)) is not None:
                pieces, fails, untried, raised = division
                place = raised and short_place(raised.filename, raised.lineno)
                if raised is not None:
                    failing = self._region(path, fails, "invalid")
                    error, on_shapes = confirm_excerpt(self.subject, path, failing.example, raised)
                    if error is None:
                        untried = fails + untried
                    else:
                        yield replace(
                            failing, error=error, _place=place, _on_shapes_alone=on_shapes
                        )
                if untried:
                    yield replace(self._unknown(path, untried, "untried"), _place=place)
        if pieces:
            yield self._region(path, pieces, "valid")

    def _failing(self, path: Path, pieces: list[Cube]) -> Region:
        region = self._region(path, pieces, "invalid")
        error, on_shapes_alone = confirm(self.subject, path, region.example)
        if isinstance(path.error, RegionFailure) and path.error.condition and error is None:
            return self._unknown(path, pieces, "fails for some data")
        if error is None and on_shapes_alone:
            return self._unknown(path, pieces, "untraceable")
        if isinstance(path.error, RegionFailure) and path.error.condition:
            return replace(region, error=error, _needs_data=True)
        if error is None or (
            self._needs_spot_checks(path, pieces)
            and works_somewhere(self.subject, path, pieces, region.example)
        ):
            self._failures.clear()
            return self._unknown(path, pieces, "trace differs")
        return replace(region, error=error, _on_shapes_alone=on_shapes_alone)

    def _needs_spot_checks(self, path: Path, pieces: list[Cube]) -> bool:
        if path.broken is None or _includes(pieces, self.subject.example):
            return True
        self._failures[path.broken.site] += 1
        return self._failures[path.broken.site] <= _SPOT_CHECKED

    def _unknown(self, path: Path, cubes: list[Cube], doubt: Doubt) -> Region:
        return replace(self._region(path, cubes, "unknown"), _doubt=doubt)

    def _region(self, path: Path, cubes: list[Cube], status: Status) -> Region:
        shapes = None
        if status == "valid" and path.recording is not None:
            simplify = path.recording.env.simplify
            shapes = [tuple(map(simplify, shape)) for shape in path.recording.output_shapes]
        example = self.subject.space.smallest_of(cubes) or path.point
        return Region(status, example, shapes, path.error, path, cubes, self._describe)


def _complement(space: SizeSpace, cubes: Sequence[Cube], pieces: int) -> list[Cube] | None:
    """The rest of the range, which is known in `pieces` cubes. None unless far fewer will do."""
    if pieces <= _FEW_CUBES or sum(map(len, cubes)) > pieces // 2:
        return None
    rest: list[Cube] = [()]
    for cube in cubes:
        parts = ((*kept, *part) for kept in rest for part in outside_of(cube))
        if len(rest := [part for part in parts if not space.is_empty(part)]) > pieces // 2:
            return None
    return rest


def _void(region: Region) -> None:
    region.status, region._doubt, region.output_shapes = "unknown", "broken assumption", None


def _checks(region: Region) -> set[tuple[str, int]]:
    asserts = region._path.data_asserts
    return {(each.filename, each.lineno) for each in asserts if each.kind == "check"}


def _includes(cubes: Sequence[Cube], point: Point) -> bool:
    return any(holds(cube, point) for cube in cubes)
