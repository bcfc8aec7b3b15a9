"""Explores the declared range, and draws the verdict from its paths."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from shapeguard.contracts import under_contract
from shapeguard.costing.units import parse_bytes
from shapeguard.explorer import Frontier, Subject, explore, trace_path
from shapeguard.explorer.auto_shapes import subject_of
from shapeguard.explorer.deadline import Deadline, check_timeout
from shapeguard.explorer.points import rank
from shapeguard.explorer.resized_runs import CANNOT_RUN
from shapeguard.explorer.subject import check_call, check_max_paths
from shapeguard.spec.patterns import Spec
from shapeguard.verifier import remarks
from shapeguard.verifier.frontier import FailureFrontier
from shapeguard.verifier.memory import hold_to_budget
from shapeguard.verifier.regions import Partition
from shapeguard.verifier.result import Region, Verification

# The time for each condition that is worked out only when it is read.
_WORDING_SECONDS = 1.0
_FEW_PATHS = 8

# Each is called with every result. The pytest plugin's report listens here.
listeners: list[Callable[[Verification], object]] = []


def verify(
    fn: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object] | None = None,
    *,
    dynamic_shapes: Spec = None,
    where: Sequence[str] = (),
    max_paths: int = 64,
    timeout: float | None = 60.0,
    memory: int | str | None = None,
) -> Verification:
    """Prove that `fn` runs at every declared size, or find the smallest at which it raises.

    Where the proof stops, the real function is run at chosen sizes. Weights, arguments and random
    generators are left as they were.

    Args:
        fn: A function over NumPy arrays or tensors, or an `nn.Module`.
        args, kwargs: An example call.
        dynamic_shapes: Which axes vary, as in `("batch seq 64",)`. With `"auto"`, each that the
            function does not fix. By default, those of its contract or annotations.
        where: Conditions on the names, as in `["seq <= 512"]`.
        max_paths: The most traces to make. Each path through the function takes one.
        timeout: Seconds after which to return what has been learned, or None for no limit.
        memory: Bytes, or a string such as "24GiB". A size that needs more is a failure.

    Returns:
        A result that prints as a report. Its `status` is "valid" (proved), "invalid" (see
        `counterexample`) or "unknown" (see `tested`), and it is true only when valid.

    Example:
        >>> result = sg.verify(lambda x: x.reshape(-1, 2), (np.ones(4),), dynamic_shapes=("n",))
        >>> result.counterexample, result.precondition
        ({'n': 1}, 'n % 2 == 0')
    """
    check_max_paths(max_paths)
    check_timeout(timeout)
    budget = None if memory is None else parse_bytes(memory)
    check_call(fn, args, kwargs)
    claim = under_contract(fn, args, kwargs, dynamic_shapes, where)
    deadline = Deadline()
    with deadline.after(timeout):
        subject = subject_of(claim.fn, args, kwargs, claim.dynamic_shapes, claim.where, deadline)
        subject.follows_eager = True
        # Each stage leaves a share of the time for those after it.
        with deadline.after(0.7 * deadline.left):
            frontier = _explored(subject, max_paths)
        with deadline.after(0.5 * deadline.left):
            partition = Partition(
                subject, frontier, min(_WORDING_SECONDS, 0.1 * (timeout or math.inf))
            )
        cut_short_by = timeout if deadline.was_reached else None
        with deadline.after(0.8 * deadline.left), suppress(*CANNOT_RUN):
            partition.run_the_example()
            partition.run_where_more_is_checked()
            partition.run_the_first_turns()
            partition.run_where_unproved()
            partition.doubt_the_failure()
        with deadline.after(0.8 * deadline.left):
            notes = [] if budget is None else hold_to_budget(partition, budget, max_paths)
        gaps = list(remarks.gaps(partition, max_paths, cut_short_by)) if partition.unproved else []
        result = _verdict(partition, gaps)
    result.assumptions += [*claim.assumptions, *notes]
    result.warnings += claim.warnings
    for listener in listeners:
        listener(result)
    return result


def _explored(subject: Subject, max_paths: int) -> Frontier:
    first = trace_path(subject, subject.example)
    # A few branches are better reported side by side. Many would multiply.
    if 2 ** sum(step.guard.kind == "branch" for step in first.steps) > min(max_paths, _FEW_PATHS):
        subject.plan.merges = subject.plan.is_active = True
        first = trace_path(subject, subject.example)
    frontier = FailureFrontier(subject.space, [first])
    for _ in explore(subject, frontier, max_paths - 1):
        pass
    frontier.next_point()  # lets the last path take its piece
    return frontier


def _verdict(partition: Partition, gaps: list[str]) -> Verification:
    failure = next(iter(partition.having("invalid")), None)
    is_smallest = failure is None or _is_smallest(partition, failure)
    covered = partition.condition(partition.having("valid"))
    assumptions = remarks.assumptions(partition)
    return Verification(
        status="invalid" if failure else "unknown" if partition.unproved else "valid",
        counterexample=None if failure is None else dict(failure.example),
        error=None if failure is None else failure.error,
        precondition=None if partition.unproved else covered,
        covered=covered,
        regions=partition.regions,
        assumptions=list(dict.fromkeys(each.text for each in assumptions)),
        warnings=list(dict.fromkeys(remarks.warnings(partition))),
        _subject=partition.subject,
        _failure=failure,
        _is_smallest=is_smallest,
        _gaps=gaps,
        _routine={each.text: each.routine for each in assumptions if each.routine},
        _ran_at=partition.tested,
        _wording_seconds=partition.wording_seconds,
    )


def _is_smallest(partition: Partition, failure: Region) -> bool:
    space = partition.subject.space
    if partition.frontier.undecided or any(r._doubt == "untried" for r in partition.regions):
        return False
    left = map(space.smallest, partition.unproved)
    none_smaller = all(isinstance(p, dict) and rank(p) > rank(failure.example) for p in left)
    return none_smaller and space.finds_smallest
