"""Explores the declared range, and draws the verdict from its paths."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

from shapeguard import _C
from shapeguard.contracts import declared_by
from shapeguard.errors import DataDependentError, UnsupportedError
from shapeguard.explorer import (
    Cube,
    Frontier,
    Path,
    Subject,
    explore,
    point_text,
    short_condition,
    trace_path,
)
from shapeguard.explorer.arrays import is_tensor
from shapeguard.explorer.points import rank
from shapeguard.explorer.space import LONGEST_AXIS_BITS
from shapeguard.explorer.subject import check_call, check_max_paths
from shapeguard.verifier.confirming import MAX_BYTES, confirm
from shapeguard.verifier.result import Region, Status, Verification, describe_error, short_place

_MAX_CASES = 3


def verify(
    fn: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    where: Sequence[str] = (),
    max_paths: int = 64,
) -> Verification:
    """Prove that `fn` runs at every declared size, or find the smallest at which it raises.

    It is traced once for each path, at most `max_paths` times. Its kernels run only to confirm
    a failure. Without `dynamic_shapes`, the range is that of its `shapes` contract.
    """
    check_max_paths(max_paths)
    check_call(fn, args, kwargs)
    if dynamic_shapes is None and (contract := declared_by(fn, tuple(args), kwargs or {})):
        dynamic_shapes = contract[0]
        where = [*contract[1], *([where] if isinstance(where, str) else where)]
    subject = Subject(fn, args, kwargs, dynamic_shapes, where)
    # Tracing leaves tensors alone, but it cannot keep NumPy code from writing to a real array.
    arrays = subject.state.arrays
    writable = [each for each in arrays if not is_tensor(each) and each.nbytes <= MAX_BYTES]
    with subject.state.preserved(writable):
        frontier = Frontier(subject.space, [trace_path(subject, subject.example)])
        for _ in explore(subject, frontier, max_paths - 1):
            pass
    frontier.next_point()  # lets the last path take its piece
    return _Judge(subject, frontier, max_paths).verdict()


class _Judge:
    def __init__(self, subject: Subject, frontier: Frontier, max_paths: int) -> None:
        self._subject, self._frontier, self._max_paths = subject, frontier, max_paths
        self._pieces = {path: pieces for path, pieces in frontier.paths.items() if pieces}
        self._regions = {path: self._region(path) for path in self._pieces}

    def verdict(self) -> Verification:
        regions = sorted(self._regions.values(), key=lambda region: rank(region.example))
        failure = next((region for region in regions if region.status == "invalid"), None)
        gaps = list(self._gaps(regions))
        covered = self._condition(self._paths("valid"))
        return Verification(
            status="invalid" if failure else "unknown" if gaps else "valid",
            counterexample=None if failure is None else dict(failure.example),
            error=None if failure is None else failure.error,
            precondition=None if gaps else covered,
            covered=covered,
            regions=regions,
            assumptions=list(dict.fromkeys(self._assumptions())),
            warnings=list(dict.fromkeys(chain(self._output_changes(), self._trace_warnings()))),
            _subject=self._subject,
            _is_smallest=failure is None or self._is_smallest(failure, regions),
            _on_shapes_alone=failure is not None and failure._on_shapes_alone,
            _gaps=gaps,
        )

    def _region(self, path: Path) -> Region:
        found = map(self._subject.space.smallest, self._pieces[path])
        point = min(
            (each for each in found if isinstance(each, dict)), key=rank, default=path.point
        )
        describe = partial(self._condition, [path])
        if path.recording is not None:
            simplify = path.recording.env.simplify
            shapes = [tuple(map(simplify, shape)) for shape in path.recording.output_shapes]
            return Region("valid", point, shapes, None, describe)
        if not path.untraceable:
            error, on_shapes_alone = confirm(self._subject, path, point)
            if error is not None:
                return Region("invalid", point, None, error, describe, on_shapes_alone)
        return Region("unknown", point, None, path.error, describe)

    def _paths(self, status: Status) -> list[Path]:
        return [path for path, region in self._regions.items() if region.status == status]

    def _condition(self, paths: list[Path]) -> str:
        inside: list[Cube] = []
        outside = [*self._frontier.open, *self._frontier.undecided]
        for path, pieces in self._pieces.items():
            (inside if path in paths else outside).extend(pieces)
        return short_condition(self._subject.space, inside, outside)

    def _is_smallest(self, failure: Region, regions: list[Region]) -> bool:
        smaller = regions[: regions.index(failure)]
        left = self._frontier.next_point()
        return self._subject.space.finds_smallest and not (
            self._frontier.undecided
            or any(region.status == "unknown" for region in smaller)
            or (left is not None and rank(left) < rank(failure.example))
        )

    def _gaps(self, regions: list[Region]) -> Iterator[str]:
        region = next((each for each in regions if each.status == "unknown"), None)
        if region is not None and region.error is not None:
            where = point_text(region.example) or "the example"
            if isinstance(region.error, (UnsupportedError, DataDependentError)):
                yield f"It cannot be traced at {where}:"
            else:
                yield f"At {where} it runs, but its trace raises:"
            yield from (f"  {line}" for line in describe_error(region.error))
        if self._frontier.undecided:
            cube = self._frontier.undecided[0]
            yield f"The solver could not decide whether a size has {cube[-1] if cube else True}"
        if (left := self._frontier.next_point()) is not None:
            yield f"max_paths={self._max_paths} was spent before {point_text(left)}"
            yield from self._loops()

    def _loops(self) -> Iterator[str]:
        """The line that most often fixed a size, if that is where the budget went."""
        values: defaultdict[tuple[str, int], set[Any]] = defaultdict(set)
        for cond, guard in (step for path in self._pieces for step in path.steps):
            if guard.kind == "branch" and _C.structure(cond)[0] == "eq":
                values[guard.filename, guard.lineno].add(_C.key(cond))
        place = max(values, key=lambda each: len(values[each]), default=None)
        if place is not None and len(values[place]) > max(len(self._pieces) // 8, 2):
            yield "  This line needs the value of a size, as a loop does, so each is a path:"
            yield f"  {short_place(*place)}"

    def _assumptions(self) -> Iterator[str]:
        for path in self._paths("valid"):
            assert path.recording is not None
            for guard in path.data_asserts:
                yield f"{guard} ({short_place(guard.filename, guard.lineno)})"
            for text, filename, lineno in path.recording.assumptions:
                yield f"{text} ({short_place(filename, lineno)})"

        for name in sorted(self._subject.space.limited):
            yield f"{name} <= 2**{LONGEST_AXIS_BITS}, since it is used as a float"

    def _trace_warnings(self) -> Iterator[str]:
        for path in self._pieces:
            for text, filename, lineno in path.recorder.warnings:
                # Libraries do this on purpose, for every attention mask.
                if "site-packages" not in filename:
                    yield f"{text} ({short_place(filename, lineno)})"

    def _output_changes(self) -> Iterator[str]:
        ranks = {
            path: [len(shape) for shape in self._regions[path].output_shapes or ()]
            for path in self._paths("valid")
        }
        yield from self._change(
            "the number of output arrays", {p: len(r) for p, r in ranks.items()}
        )
        count = min(map(len, ranks.values()), default=0)
        for index in range(count):
            what = "the output's rank" if count == 1 else f"the rank of output {index}"
            if changes := self._change(what, {path: each[index] for path, each in ranks.items()}):
                yield from changes
                break

    def _change(self, what: str, values: dict[Path, int]) -> list[str]:
        groups: defaultdict[int, list[Path]] = defaultdict(list)
        for path, value in values.items():
            groups[value].append(path)
        if len(groups) < 2:
            return []
        cases = [f"{n} when {self._condition(groups[n])}" for n in sorted(groups)[:_MAX_CASES]]
        return [f"{what} changes: {'; '.join(cases)}" + "; ..." * (len(groups) > _MAX_CASES)]
