"""Explores the declared range, and draws the verdict from its paths."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shapeguard.contracts import declared_by
from shapeguard.explorer import Frontier, Subject, explore, trace_path
from shapeguard.explorer.arrays import is_tensor
from shapeguard.explorer.points import rank
from shapeguard.explorer.subject import check_call, check_max_paths
from shapeguard.verifier import remarks
from shapeguard.verifier.confirming import MAX_BYTES
from shapeguard.verifier.regions import Partition
from shapeguard.verifier.result import Region, Verification

# Each is called with every result. The pytest plugin's report listens here.
listeners: list[Callable[[Verification], object]] = []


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
    result = _verdict(Partition(subject, frontier), max_paths)
    for listener in listeners:
        listener(result)
    return result


def _verdict(partition: Partition, max_paths: int) -> Verification:
    failure = next(iter(partition.having("invalid")), None)
    gaps = list(remarks.gaps(partition, max_paths))
    covered = partition.condition(partition.having("valid"))
    return Verification(
        status="invalid" if failure else "unknown" if gaps else "valid",
        counterexample=None if failure is None else dict(failure.example),
        error=None if failure is None else failure.error,
        precondition=None if gaps else covered,
        covered=covered,
        regions=partition.regions,
        assumptions=list(dict.fromkeys(remarks.assumptions(partition))),
        warnings=list(dict.fromkeys(remarks.warnings(partition))),
        _subject=partition.subject,
        _failure=failure,
        _is_smallest=failure is None or _is_smallest(partition, failure),
        _gaps=gaps,
    )


def _is_smallest(partition: Partition, failure: Region) -> bool:
    frontier, unknown = partition.frontier, partition.having("unknown")
    left = [frontier.next_point(), *(region.example for region in unknown)]
    return partition.subject.space.finds_smallest and not (
        frontier.undecided
        or any(region.error is None for region in unknown)  # only some sizes were tried
        or any(point is not None and rank(point) < rank(failure.example) for point in left)
    )
