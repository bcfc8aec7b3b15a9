"""Turns the explored paths into regions, each with its outcome."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from shapeguard.explorer import Cube, Frontier, Path, Subject, short_condition
from shapeguard.explorer.points import rank
from shapeguard.verifier.confirming import confirm, confirm_excerpt
from shapeguard.verifier.places import short_place
from shapeguard.verifier.result import Region, Status
from shapeguard.verifier.trials import Sweeper


class Partition:
    """`regions`, smallest first, and what `frontier` has left make up the range."""

    def __init__(self, subject: Subject, frontier: Frontier) -> None:
        self.subject, self.frontier = subject, frontier
        self._sweeper = Sweeper(subject)
        regions = [
            region
            for path, pieces in frontier.paths.items()
            if pieces
            for region in self._regions_of(path, pieces)
        ]
        self.regions = sorted(regions, key=lambda region: rank(region.example))

    def having(self, status: Status) -> list[Region]:
        return [region for region in self.regions if region.status == status]

    def condition(self, regions: Sequence[Region]) -> str:
        inside: list[Cube] = []
        outside = [*self.frontier.open, *self.frontier.undecided]
        for region in self.regions:
            (inside if region in regions else outside).extend(region._cubes)
        return short_condition(self.subject.space, inside, outside)

    def _regions_of(self, path: Path, pieces: list[Cube]) -> Iterator[Region]:
        if path.recording is None:
            yield self._failing(path, pieces)
            return
        if (division := self._sweeper.divide(path, pieces)) is not None:
            raised = division.raised
            error, on_shapes_alone = confirm_excerpt(self.subject, path, division.point, raised)
            if error is not None:
                place = short_place(raised.filename, raised.lineno)
                failing = self._region(path, division.fails, "invalid")
                yield replace(failing, error=error, _place=place, _on_shapes_alone=on_shapes_alone)
                if division.untried:
                    yield replace(self._region(path, division.untried, "unknown"), _place=place)
                pieces = division.works
        if pieces:
            yield self._region(path, pieces, "valid")

    def _failing(self, path: Path, pieces: list[Cube]) -> Region:
        region = self._region(path, pieces, "unknown")
        if path.untraceable:
            return region
        error, on_shapes_alone = confirm(self.subject, path, region.example)
        if error is None:
            return region
        return replace(region, status="invalid", error=error, _on_shapes_alone=on_shapes_alone)

    def _region(self, path: Path, cubes: list[Cube], status: Status) -> Region:
        shapes = None
        if status == "valid" and path.recording is not None:
            simplify = path.recording.env.simplify
            shapes = [tuple(map(simplify, shape)) for shape in path.recording.output_shapes]
        example = self.subject.space.smallest_of(cubes) or path.point
        return Region(status, example, shapes, path.error, path, cubes, self.condition)
