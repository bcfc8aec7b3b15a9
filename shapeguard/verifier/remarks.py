"""What a report says besides its verdict: gaps in the proof, assumptions and warnings."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from shapeguard import _C
from shapeguard.explorer import Path, point_text
from shapeguard.ops.sizes import LONGEST_AXIS_BITS
from shapeguard.ownership import is_installed
from shapeguard.regions import UNROLLED, RegionFailure
from shapeguard.verifier.assumptions import Assumption, assumptions_of
from shapeguard.verifier.places import describe_error, short_place
from shapeguard.verifier.regions import Partition
from shapeguard.verifier.result import Region

_MAX_CASES = 3


def gaps(partition: Partition, max_paths: int, timeout: float | None) -> Iterator[str]:
    """Why part of the range is undecided. `timeout` is None unless it cut the proof short."""
    frontier = partition.frontier
    for region in partition.having("unknown")[:1]:
        yield from _why_unknown(region)
    left = frontier.next_point()
    if timeout is not None:
        yield f"timeout={timeout:g} ended the proof" + (
            f" before {point_text(left)}" if left else ""
        )
    else:
        for cube in frontier.undecided[:1]:
            yield f"The solver could not decide whether a size has {cube[-1] if cube else True}"
        if left is not None:
            yield f"max_paths={max_paths} was spent before {point_text(left)}"
    if left is not None:
        yield from _causes_of_many_paths(list(frontier.paths))


def _why_unknown(region: Region) -> Iterator[str]:
    where = point_text(region.example) or "the example"
    if region._doubt == "untried" and region._place is None:
        yield f"At {where} a size that the trace took to equal another is 1, and broadcasts"
    elif region._doubt == "untried":
        yield "Larger sizes are undecided, as there are too many to try this line at each:"
        yield f"  {region._place}"
    elif region._doubt == "broken assumption":
        yield "Other sizes are undecided, as the proof assumed that this does not happen"
    elif region._doubt == "inferred" and (call := region._path.inferred) is not None:
        yield f"{call.meta['inferred']} has no shape rule, so its result was inferred from runs:"
        yield f"  {short_place(*call.meta['location'])}"
        return
    elif region._doubt == "fails for some data" and isinstance(region.error, RegionFailure):
        yield f"At {where} it fails for data that takes this branch, which no run has done:"
        yield f"  {region.error.condition}"
        yield from (f"  {line.strip()}" for line in str(region.error).splitlines())
        return
    elif region._doubt == "steered":
        need, chooser = region._path.recorder.steered_needs[0]
        yield f"Whether this line works depends on the data{f': {need.text}' * bool(need.text)}"
        yield f"  {short_place(need.filename, need.lineno)}"
        yield f"  The data chooses a size at {short_place(*chooser)}"
        return
    elif region._doubt == "no cost":
        yield f"At {where} it runs, but how much memory it needs is not known"
    elif region._doubt == "unconfirmed":
        yield f"Its trace at {where} could not be checked by a real run"
    elif region._doubt == "untraceable":
        yield f"It cannot be traced at {where}:"
    else:
        yield f"At {where} it runs, but its trace raises:"
    if region.error is not None:
        yield from describe_error(region.error)


def _causes_of_many_paths(paths: list[Path]) -> Iterator[str]:
    """The line that most often fixed a size, or else the branches that most paths took."""
    guards = (step.guard for path in paths for step in path.steps)
    if loop := next((x for x in guards if (x.message or "").startswith(UNROLLED)), None):
        yield f"  Each trip count is a path at {short_place(loop.filename, loop.lineno)}"
        yield from (f"  {line}" for line in f"There {loop.message}".splitlines())
        return
    values: defaultdict[tuple[str, int, object], set[object]] = defaultdict(set)
    branches: Counter[tuple[str, int]] = Counter()
    for cond, guard in (step for path in paths for step in path.steps):
        if guard.kind == "branch":
            branches[guard.filename, guard.lineno] += 1
            op, *sides = _C.structure(cond)
            if op == "eq":
                values[guard.filename, guard.lineno, _C.key(sides[0])].add(_C.key(sides[1]))
    fixed = max(values, key=lambda each: len(values[each]), default=None)
    if fixed is not None and len(values[fixed]) > max(len(paths) // 8, 2):
        yield "  This line needs the value of a size, so each is a path:"
        yield f"  {short_place(*fixed[:2])}"
    elif branches:
        yield "  Raise it, or narrow the range so that these branches go one way:"
        yield from (f"  {short_place(*each)}" for each, _ in branches.most_common(_MAX_CASES))


def assumptions(partition: Partition) -> list[Assumption]:
    """Each once, and the routine ones last."""
    proofs = (
        r for r in partition.regions if r.status == "valid" or r._doubt == "broken assumption"
    )
    found = [each for region in proofs for each in assumptions_of(region._path)]
    found += [
        Assumption(f"{name} <= 2**{LONGEST_AXIS_BITS}, since it is used as a float")
        for name in sorted(partition.subject.space.limited)
    ]
    return sorted(dict.fromkeys(found), key=lambda each: each.routine is not None)


def warnings(partition: Partition) -> Iterator[str]:
    yield from partition.subject.warnings
    yield from _output_changes(partition)
    for region in partition.regions:
        for text, filename, lineno, _ in region._path.recorder.warnings:
            # Libraries do this on purpose, for every attention mask.
            if not is_installed(filename):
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
