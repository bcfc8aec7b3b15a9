"""`verify(memory=)`: a size at which a call needs more is a failure."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from shapeguard import _C
from shapeguard.costing.solving import LONGEST, largest_fitting
from shapeguard.costing.survey import Survey
from shapeguard.costing.units import bytes_text
from shapeguard.costing.usage import Usage
from shapeguard.errors import DataDependentError, UnsupportedError
from shapeguard.explorer import Cube, Point
from shapeguard.explorer.deadline import OutOfTime
from shapeguard.explorer.points import rank
from shapeguard.inputs import Condition
from shapeguard.verifier.regions import Partition
from shapeguard.verifier.result import Region


def hold_to_budget(partition: Partition, budget: int, max_paths: int) -> list[str]:
    """Divides each region that runs by whether it fits. Gives what the figures assume."""
    valid = [r for r in partition.regions if r.status == "valid" or r._doubt == "inferred"]
    if not valid:
        return []
    others = [region for region in partition.regions if region not in valid]
    notes: list[str] = []
    try:
        survey = Survey(partition.subject, valid[0].example, max_paths)
        parts = [part for region in valid for part in _parts(survey, region, budget)]
        partition.regions = others + parts
        notes = [*survey.example.notes, *survey.loops.notes]
    except (UnsupportedError, DataDependentError, OutOfTime) as error:
        reason = error if isinstance(error, Exception) else None
        partition.regions = others + [_unknown(region, region._cubes, reason) for region in valid]
    else:
        if not partition.having("invalid") and (point := _excess_past(survey, budget)):
            partition.add_failing_size(point, _error(survey, point, budget))._on_shapes_alone = True
    partition.regions.sort(key=lambda region: rank(region.example))
    return notes


def _parts(survey: Survey, region: Region, budget: int) -> Iterator[Region]:
    space = survey.space

    def shared_with(cubes: list[Cube], *conds: Condition) -> list[Cube]:
        joined = ((*own, *cube, *conds) for own in region._cubes for cube in cubes)
        return [cube for cube in joined if not space.is_empty(cube)]

    within: list[Cube] = []
    over: list[Cube] = []
    for path_cost, cubes in survey.division.costed:
        fits = reduce(operator.and_, path_cost.fits(budget))
        within += shared_with(cubes, fits)
        over += shared_with(cubes, _C.sym_not(fits))
    undecided = shared_with(survey.division.uncovered + survey.division.failing)
    if (point := space.smallest_of(over)) is not None:
        error = _error(survey, point, budget)
        failing = replace(region, status="invalid", example=point, output_shapes=None, error=error)
        yield replace(failing, _cubes=over, _doubt=None, _on_shapes_alone=True)
    else:
        undecided += over
    if within:
        yield replace(region, example=space.smallest_of(within) or region.example, _cubes=within)
    if undecided:
        example = space.smallest_of(undecided) or region.example
        yield replace(_unknown(region, undecided, None), example=example)


def _unknown(region: Region, cubes: list[Cube], error: Exception | None) -> Region:
    unknown = replace(region, status="unknown", output_shapes=None, error=error)
    return replace(unknown, _cubes=cubes, _doubt="no cost")


def _excess_past(survey: Survey, budget: int) -> Point | None:
    """For sizes with no formula: the least point over the budget, growing one name at a time."""
    least = survey.space.smallest_of([()])
    if least is None or not survey.division.uncovered:
        return None
    found = []
    for name in least:
        others = {other: size for other, size in least.items() if other != name}
        try:
            most = largest_fitting(survey, name, others, budget)
            if most is not None and most < LONGEST:
                point = least | {name: most + 1}
                path_cost = (
                    survey.piece_at(point).path_cost if survey.space.contains(point) else None
                )
                found += [point] * (path_cost is not None and path_cost.total_at(point) > budget)
        except (UnsupportedError, DataDependentError, OutOfTime):
            break
    return min(found, key=rank, default=None)


def _error(survey: Survey, point: Point, budget: int) -> MemoryError:
    path_cost = survey.piece_at(point).path_cost
    assert path_cost is not None
    usage = Usage(survey.subject.name, path_cost, point)
    lines = [
        f"it needs {usage.total_bytes:,} bytes, and memory is {budget:,} ({bytes_text(budget)})",
        *(
            "  ".join(filter(None, (bytes_text(size), *rest)))
            for size, *rest in usage._holders()[:3]
        ),
    ]
    return MemoryError("\n".join(lines))
