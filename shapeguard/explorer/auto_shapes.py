"""`dynamic_shapes="auto"`: finds which axes may vary, and which must vary together.

Each axis is moved far from its size in the example, alone and then with others of the same size.
One that fails however it is moved is fixed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, combinations, islice
from typing import Any

from shapeguard import _C, spec
from shapeguard.explorer.deadline import Deadline, OutOfTime
from shapeguard.explorer.paths import Path, trace_path
from shapeguard.explorer.points import Point, holds
from shapeguard.explorer.resized_runs import CANNOT_RUN, errors_at
from shapeguard.explorer.subject import Subject
from shapeguard.inputs import Source
from shapeguard.spec.patterns import Spec

_MAX_SUBSETS = 16
# For axes of size 1, which would broadcast against any size. No weight is likely to have these.
_ODD_SIZES = (7, 11, 13, 17, 19, 23, 29, 31)


def subject_of(
    fn: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object] | None,
    dynamic_shapes: Spec,
    where: Sequence[str],
    deadline: Deadline,
) -> Subject:
    """A `Subject`, for a `dynamic_shapes` that may also be "auto"."""
    if not (isinstance(dynamic_shapes, str) and dynamic_shapes == "auto"):
        return Subject(fn, args, kwargs, dynamic_shapes, where, deadline)
    static = Subject(fn, args, kwargs, None, (), deadline)
    arguments, hints = static.bound.arguments, {}

    def note(source: Source, value: Any) -> Any:
        if type(value) is not int and any(value.shape):
            hints[source.text] = tuple(spec.Dim.AUTO if size else None for size in value.shape)
        return value

    static.changed_call(note)
    free = Subject(fn, args, kwargs, spec.nest_specs(arguments, hints), (), deadline)
    with deadline.after(0.4 * deadline.left):
        axes = _Prober(free).axes()
    specs = {
        text: spec.shape_text(spec.substitute(term, axes) for term in terms)
        for text, terms in free.terms.items()
    }
    subject = Subject(fn, args, kwargs, spec.nest_specs(arguments, specs), where, deadline)
    subject.is_inferred = True
    if deadline.was_reached:
        subject.warnings.append("the timeout came before each axis was tried, so some are fixed")
        deadline.was_reached = False
    return subject


class _Prober:
    """In `subject` every axis has a name of its own."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._paths = [trace_path(subject, subject.example)]
        # Axes of size 1 stay at the larger size at which they were found to work.
        self._base = dict(subject.example)
        self._odd_sizes = [size for size in _ODD_SIZES if size not in self._base.values()] or [37]
        # Each name's group, which is in the order of the arguments.
        self._groups: dict[str, tuple[str, ...]] = {name: (name,) for name in subject.example}

    def axes(self) -> dict[str, spec.Term]:
        """For each name, the first that it is tied to, or else its fixed size."""
        example = self._subject.example
        for step in self._paths[0].steps:
            if type(step.cond) is bool:
                continue
            op, *sides = _C.structure(step.cond)
            names = list(map(str, sides))
            if op == "eq" and step.guard.kind != "branch" and example.keys() >= set(names):
                self._tie(names)
        free: set[str] = set()
        with suppress(*CANNOT_RUN):
            for name in example if self._works(example) else ():
                if name == self._groups[name][0] and name not in free:
                    free.update(self._tie(self._moves_with(name)))
        return {name: self._groups[name][0] if name in free else example[name] for name in example}

    def _tie(self, names: Sequence[str]) -> tuple[str, ...]:
        members = {each for name in names for each in self._groups[name]}
        group = tuple(name for name in self._groups if name in members)
        self._groups.update(dict.fromkeys(group, group))
        return group

    def _moves_with(self, name: str) -> Sequence[str]:
        """The fewest names found that can move, with `name` among them. Empty if none can."""
        example, size = self._subject.example, self._subject.example[name]
        others = [n for n, group in self._groups.items() if n == group[0] != name]
        others = [other for other in others if example[other] == size]
        self._odd_sizes.append(odd := self._odd_sizes.pop(0))
        # Tripling keeps an odd size odd. Halving is for a size that is already at an upper limit.
        targets = [odd] if size == 1 else [3 * size, *[size // 2] * (size >= 4)]
        # An axis that can shrink alone but grows only with another, as ids do with a mask, is tied.
        for target in targets:
            for chosen in _subsets(others):
                if self._works(self._moved([name, *chosen], target)):
                    for other in list(chosen) if len(chosen) > 1 else ():
                        if self._works(self._moved([name, *set(chosen) - {other}], target)):
                            chosen.remove(other)
                    if size == 1:
                        self._base = self._moved([name, *chosen], target)
                    return [name, *chosen]
        return []

    def _moved(self, names: Sequence[str], size: int) -> Point:
        return self._base | {each: size for name in names for each in self._groups[name]}

    def _works(self, point: Point) -> bool:
        path = self._path_at(point)
        if not path.untraceable:
            return path.error is None
        if self._subject.deadline.has_passed():
            raise OutOfTime
        return None in errors_at(self._subject, point)

    def _path_at(self, point: Point) -> Path:
        path = next((each for each in self._paths if holds(each.cube, point)), None)
        if path is None:
            self._paths.append(path := trace_path(self._subject, point))
        return path


def _subsets(names: list[str]) -> Iterator[list[str]]:
    """None, then all, as the layers of a cache need, and then the smaller ones."""
    between = (combinations(names, count) for count in range(1, len(names)))
    found = chain([()], [names] if names else [], chain.from_iterable(between))
    return map(list, islice(found, _MAX_SUBSETS))
