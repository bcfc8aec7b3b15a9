"""What a report says besides its verdict: gaps in the proof, assumptions and warnings."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from shapeguard import _C
from shapeguard.explorer import Path, point_text
from shapeguard.explorer.space import LONGEST_AXIS_BITS
from shapeguard.verifier.places import describe_error, short_place
from shapeguard.verifier.regions import Partition
from shapeguard.verifier.result import Region

_MAX_CASES = 3


def gaps(partition: Partition, max_paths: int) -> Iterator[str]:
    """Why part of the range is undecided."""
    frontier = partition.frontier
    for region in partition.having("unknown")[:1]:
        yield from _why_unknown(region)
    for cube in frontier.undecided[:1]:
        yield f"The solver could not decide whether a size has {cube[-1] if cube else True}"
    if (left := frontier.next_point()) is not None:
        yield f"max_paths={max_paths} was spent before {point_text(left)}"
        yield from _spenders(list(frontier.paths))


def _why_unknown(region: Region) -> Iterator[str]:
    where = point_text(region.example) or "the example"
    if region.error is None:
        yield "Larger sizes are undecided, as there are too many to try this line at each:"
        yield f"  {region._place}"
        return
    if region._path.untraceable:
        yield f"It cannot be traced at {where}:"
    else:
        yield f"At {where} it runs, but its trace raises:"
    yield from describe_error(region.error)


def _spenders(paths: list[Path]) -> Iterator[str]:
    """The line that most often fixed a size, or else the branches that most paths took."""
    values: defaultdict[tuple[str, int], set[Any]] = defaultdict(set)
    branches: Counter[tuple[str, int]] = Counter()
    for cond, guard in (step for path in paths for step in path.steps):
        if guard.kind == "branch":
            branches[guard.filename, guard.lineno] += 1
            if _C.structure(cond)[0] == "eq":
                values[guard.filename, guard.lineno].add(_C.key(cond))
    place = max(values, key=lambda each: len(values[each]), default=None)
    if place is not None and len(values[place]) > max(len(paths) // 8, 2):
        yield "  This line needs the value of a size, as a loop does, so each is a path:"
        yield f"  {short_place(*place)}"
    elif branches:
        yield "  Raise it, or narrow the range so that these branches go one way:"
        yield from (f"  {short_place(*each)}" for each, _ in branches.most_common(_MAX_CASES))


def assumptions(partition: Partition) -> Iterator[str]:
    for region in partition.having("valid"):
        for guard in region._path.data_asserts:
            yield f"{guard} ({short_place(guard.filename, guard.lineno)})"
        for text, filename, lineno in region._path.recorder.assumptions:
            yield f"{text} ({short_place(filename, lineno)})"
    for name in sorted(partition.subject.space.limited):
        yield f"{name} <= 2**{LONGEST_AXIS_BITS}, since it is used as a float"


def warnings(partition: Partition) -> Iterator[str]:
    yield from _output_changes(partition)
    for region in partition.regions:
        for text, filename, lineno in region._path.recorder.warnings:
            # Libraries do this on purpose, for every attention mask.
            if "site-packages" not in filename:
                yield f"{text} ({short_place(filename, lineno)})"


def _output_changes(partition: Partition) -> Iterator[str]:
    ranks = {each: list(map(len, each.output_shapes or ())) for each in partition.having("valid")}
    counts = {region: len(each) for region, each in ranks.items()}
    yield from _change(partition, "the number of output arrays", counts)
    count = min(counts.values(), default=0)
    for index in range(count):
        what = "the output's rank" if count == 1 else f"the rank of output {index}"
        if changes := _change(partition, what, {r: each[index] for r, each in ranks.items()}):
            yield from changes
            break


def _change(partition: Partition, what: str, values: dict[Region, int]) -> list[str]:
    groups: defaultdict[int, list[Region]] = defaultdict(list)
    for region, value in values.items():
        groups[value].append(region)
    if len(groups) < 2:
        return []
    cases = [f"{n} when {partition.condition(groups[n])}" for n in sorted(groups)[:_MAX_CASES]]
    return [f"{what} changes: {'; '.join(cases)}" + "; ..." * (len(groups) > _MAX_CASES)]
