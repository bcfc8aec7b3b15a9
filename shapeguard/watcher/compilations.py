"""Replays the kept steps through a model of `torch.compile`'s automatic dynamic shapes.

A graph is compiled when no earlier one accepts the step. It is static in whatever has had one
value at all compilations so far. A dynamic size is at least 2: met at 0 or 1, it stays that.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from typing import NamedTuple, TypeAlias

from shapeguard.watcher.steps import Column, Step, Value, changes_between

MARK_KINDS = ("dynamic", "unbacked", "oblivious")
_DEFAULT_LIMIT = 8


class _Open(Enum):
    """A guard that accepts more than one number."""

    FROM_TWO = "at least 2"
    # Nearly every operation asks whether its input is dense, and guards on the answer.
    GAP = "a stride that is no other axis's extent"
    ANY = "anything"


class _Extent(NamedTuple):
    """A stride that is another axis's stride times its size."""

    axis: int


_Guard: TypeAlias = int | _Open | _Extent


class Compilation(NamedTuple):
    step: int
    cause: str


class Prediction(NamedTuple):
    compilations: list[Compilation]
    # The first compilation past torch's `recompile_limit`, which runs eagerly instead.
    refused: Compilation | None = None

    @property
    def cost(self) -> int:
        return len(self.compilations) + (self.refused is not None)


class _Guards(NamedTuple):
    numbers: Sequence[_Guard]
    strides: Sequence[_Guard] = ()
    offset: _Guard = _Open.ANY


class _Graph(NamedTuple):
    example: Step
    guards: dict[str, _Guards]


def predict(steps: Sequence[Step], mark_as: str, marks: Mapping[Column, str] = {}) -> Prediction:
    """`marks` are the axes that the user marks at every step, each "dynamic" or "unbacked"."""
    config = sys.modules.get("torch._dynamo.config")
    limit = getattr(config, "recompile_limit", _DEFAULT_LIMIT)
    compiler = _Compiler(mark_as, marks)
    graphs: list[_Graph] = []
    compilations: list[Compilation] = []
    for step in steps:
        failures = [list(_guard_failures(graph, step)) for graph in reversed(graphs)]
        if all(failures):
            compilation = Compilation(step.number, _cause(graphs[::-1], failures, step))
            if len(graphs) >= limit:
                return Prediction(compilations, compilation)
            compilations.append(compilation)
            graphs.append(compiler.compile(step))
    return Prediction(compilations)


def _cause(graphs: list[_Graph], failures: list[list[str]], step: Step) -> str:
    """Why a step recompiles, against the closest graph: one of its dtypes and ranks, if any."""
    if not graphs:
        return "the first call"
    distances = [
        (any(changes_between(graph.example, step, layouts=False)), len(reasons))
        for graph, reasons in zip(graphs, failures, strict=True)
    ]
    nearest = distances.index(min(distances))
    reasons = failures[nearest]
    more = f", and {len(reasons) - 2} more" * (len(reasons) > 2)
    earlier = f" (against the graph of step {graphs[nearest].example.number})" * (nearest > 0)
    return "; ".join(reasons[:2]) + more + earlier


def _guard_failures(graph: _Graph, step: Step) -> Iterator[str]:
    changes = list(changes_between(graph.example, step, layouts=False))
    yield from map(str, changes)
    changed = {change.label for change in changes}
    for label, guards in graph.guards.items():
        if label in step.values and label not in changed:
            old, new = graph.example.values[label], step.values[label]
            sizes = list(_size_failures(label, guards, new))
            yield from sizes or _layout_failures(label, guards, old, new)


def _passes(guard: _Guard, number: int, value: Value) -> bool:
    if isinstance(guard, _Extent):
        assert value.strides is not None
        return number == value.strides[guard.axis] * value.numbers[guard.axis]
    if guard is _Open.GAP:
        pairs = zip(value.strides or (), value.numbers, strict=True)
        return number >= 2 and all(number != stride * size for stride, size in pairs if size > 1)
    return guard is _Open.ANY or (number >= 2 if guard is _Open.FROM_TWO else number == guard)


def _size_failures(label: str, guards: _Guards, value: Value) -> Iterator[str]:
    for axis, (guard, number) in enumerate(zip(guards.numbers, value.numbers, strict=True)):
        if not _passes(guard, number, value):
            place = f"axis {axis} of {label}" if value.kind == "array" else label
            if guard is _Open.FROM_TWO:
                yield f"{place} is {number}, and a dynamic size is at least 2"
            else:
                yield f"{place} changed" + f" from {guard} to {number}" * (value.kind != "float")


def _layout_failures(label: str, guards: _Guards, old: Value, new: Value) -> Iterator[str]:
    strides = zip(guards.strides, new.strides or (), strict=False)
    if not all(_passes(guard, stride, new) for guard, stride in strides):
        yield f"strides of {label} changed from {old.strides} to {new.strides}"
    elif not _passes(guards.offset, new.offset, new):
        yield f"storage offset of {label} changed from {old.offset} to {new.offset}"


class _Compiler:
    def __init__(self, mark_as: str, marks: Mapping[Column, str]) -> None:
        self._mark_as, self._marks = mark_as, marks
        # By label: the kind and rank, the sizes and the strides, with None for all that differed.
        self._seen: dict[str, list[list[object]]] = {}

    def compile(self, step: Step) -> _Graph:
        # A tensor that is passed again is guarded by identity, and its sizes go unnoted.
        guarded = {
            label: value
            for label, value in step.values.items()
            if value.kind != "other" and value.same_as is None
        }
        return _Graph(step, {label: self._guards(label, each) for label, each in guarded.items()})

    def _guards(self, label: str, value: Value) -> _Guards:
        changed_sizes, changed_strides = self._merge(label, value)
        if value.kind != "array":
            return _Guards([_Open.ANY if changed_sizes[0] else value.numbers[0]])
        rank = len(value.numbers)
        kinds = [
            self._marks.get(Column(label, rank, axis), self._mark_as if changed else None)
            for axis, changed in enumerate(changed_sizes)
        ]
        sizes = [
            size if kind is None else _dynamic(size) if kind == "dynamic" else _Open.ANY
            for size, kind in zip(value.numbers, kinds, strict=True)
        ]
        if any(kinds):
            return _Guards(
                sizes, _stride_guards(value, [False] * rank, True), _dynamic(value.offset)
            )
        return _Guards(sizes, _stride_guards(value, changed_strides, False))

    def _merge(self, label: str, value: Value) -> tuple[list[bool], list[bool]]:
        """Which sizes and strides have differed. After a change of rank, all have."""
        strides: list[object] = list(value.strides or value.numbers)
        for axis, extents in _extents(value):
            strides[axis] = extents[0] if extents else strides[axis]
        now: list[list[object]] = [[(value.kind, len(strides))], list(value.numbers), strides]
        seen = self._seen.setdefault(label, now)
        if seen[0] != now[0]:
            seen[0] = [None]
            return [True] * len(strides), [False] * len(strides)
        for old, new in zip(seen, now, strict=True):
            old[:] = [a if a == b else None for a, b in zip(old, new, strict=True)]
        return [size is None for size in seen[1]], [stride is None for stride in seen[2]]


def _dynamic(number: int) -> _Guard:
    return number if number < 2 else _Open.FROM_TWO


def _extents(value: Value) -> Iterator[tuple[int, list[_Extent]]]:
    """Each axis, from the innermost out, with the inner axes whose extent equals its stride."""
    strides = value.strides or ()
    order = sorted(range(len(strides)), key=lambda axis: (strides[axis], -axis))
    for position, axis in enumerate(order):
        inner = order[:position]
        yield axis, [_Extent(i) for i in inner if strides[i] * value.numbers[i] == strides[axis]]


def _stride_guards(value: Value, changed: Sequence[bool], is_dynamic: bool) -> list[_Guard]:
    guards: list[_Guard] = list(value.strides or ())
    for axis, extents in _extents(value):
        stride = (value.strides or ())[axis]
        if stride in (0, 1) and _Extent(axis + 1) not in extents:
            continue
        decides_density = value.numbers[axis] > 1 and stride > 1
        if extents and (decides_density or not changed[axis]):
            guards[axis] = extents[-1]
        elif is_dynamic or changed[axis]:
            guards[axis] = _Open.GAP if decides_density else _dynamic(stride)
    return guards
