"""Automatic dynamic shapes: what earlier traces saw decides what the next makes symbolic."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shapeguard import _C
from shapeguard.capture import Capture
from shapeguard.inputs import ArrayMeta, Scalar, Shape, Size, Source
from shapeguard.marks import Mark
from shapeguard.tracer.policy import WIDEST_SYMBOLIC_INT, ShapePolicy

AUTOMATIC_MARKS = {
    "dynamic": Mark("maybe_dynamic"),
    "unbacked": Mark("unbacked"),
    "oblivious": Mark("oblivious"),
}
_INDEX = re.compile(r"\[\d+\]")


class Place(NamedTuple):
    """An axis of an array of one rank, or a scalar of one type."""

    text: str
    form: int | type
    axis: int = 0


class Change(NamedTuple):
    source: Source
    axis: int
    before: int
    now: int


@dataclass
class History:
    first_values: dict[Place, int | float] = field(default_factory=dict)
    changed: set[Place] = field(default_factory=set)
    marks: dict[Place, Mark] = field(default_factory=dict)
    # The last value of each number and shape outside the arguments, by path and by its root's id.
    outside: dict[tuple[str, int], Any] = field(default_factory=dict)
    # Like layers change together, so these have `[*]` for each index in their path.
    changed_outside: set[Place] = field(default_factory=set)

    def copy(self) -> History:
        return History(
            dict(self.first_values),
            set(self.changed),
            dict(self.marks),
            dict(self.outside),
            set(self.changed_outside),
        )


class AutomaticPolicy(ShapePolicy):
    """Works on a copy of the history, so a trace that fails leaves no mark on later ones."""

    def __init__(
        self,
        history: History,
        dynamic: bool | None,
        mark_as: str,
        *,
        has_backend: bool,
        frees_state: bool = True,
    ) -> None:
        super().__init__()
        self.history = history.copy()
        # The axes that this call is the first to change.
        self.changes: list[Change] = []
        self.made_symbols_unasked = False
        # The old and the new value of each outside number that this call is the first to change.
        self.outside_changes: dict[str, tuple[object, object]] = {}
        self._earlier, self._has_backend, self._frees_state = (
            history.outside,
            has_backend,
            frees_state,
        )
        self._mode = dynamic
        self._automatic_mark = AUTOMATIC_MARKS[mark_as]
        self._sizes_by_shape_id: dict[Hashable, int] = {}

    def sizes(
        self, env: _C.ShapeEnv, source: Source, example: ArrayMeta, marks: Mapping[int, Mark]
    ) -> Shape:
        shape: list[Size] = []
        for axis, size in enumerate(map(int, example.shape)):
            mark = self._mark_for(
                source, Place(source.text, example.ndim, axis), size, marks.get(axis)
            )
            shape.append(size if mark is None else self.marked_size(env, source, axis, size, mark))
        return tuple(shape)

    def scalar(self, env: _C.ShapeEnv, source: Source, value: int | float) -> Scalar:
        place = Place(source.text, type(value))
        self._observe(place, value)
        if isinstance(value, float):
            return env._create_float(value) if self._is_symbolic(place) else value
        fits = value.bit_length() <= WIDEST_SYMBOLIC_INT
        return env._create_integer(value) if fits and self._is_symbolic(place) else value

    def root(self, capture: Capture, source: Source, value: object) -> Source:
        """A backend is told of a module's parameters as constants."""
        return super().root(capture, source, value) if self._has_backend else source

    def varies(self, source: Source, value: object, is_counter: bool) -> bool:
        before = self._earlier_value(source, value)
        if type(before) is type(value) and before != value:
            place = Place(_INDEX.sub("[*]", source.text), type(value))
            if not is_counter and place not in self.history.changed_outside:
                self.outside_changes[place.text] = before, value
            self.history.changed_outside.add(place)
        return (is_counter or self._has_changed(source, type(value), 0)) and self._may_free_state()

    def outside_sizes(self, env: _C.ShapeEnv, source: Source, shape: Shape) -> Shape:
        before, rank = self._earlier_value(source, shape), len(shape)
        if before != shape and type(before) is tuple and len(before) == rank:
            text = _INDEX.sub("[*]", source.text)
            self.history.changed_outside |= {
                Place(text, rank, x) for x in range(rank) if before[x] != shape[x]
            }
        axes = [axis for axis in range(rank) if self._has_changed(source, rank, axis)]
        if not axes or self._mode is False or not self._may_free_state():
            return shape
        return tuple(env.create_symbol(int(n)) if x in axes else n for x, n in enumerate(shape))

    def _earlier_value(self, source: Source, value: object) -> object:
        key = source.text, id(source.root.key) if source.root.kind == "object" else 0
        self.history.outside[key] = value
        return self._earlier.get(key, value)

    def _has_changed(self, source: Source, form: int | type, axis: int) -> bool:
        changed = self.history.changed_outside
        return bool(changed) and Place(_INDEX.sub("[*]", source.text), form, axis) in changed

    def _may_free_state(self) -> bool:
        self.made_symbols_unasked |= self._frees_state
        return self._frees_state

    def _observe(self, place: Place, value: int | float) -> bool:
        """Whether this is the first change."""
        first = self.history.first_values.setdefault(place, value)
        if first is value or first == value or place in self.history.changed:
            return False
        self.history.changed.add(place)
        return True

    def _is_symbolic(self, place: Place) -> bool:
        unasked = self._mode is None and place in self.history.changed
        self.made_symbols_unasked |= unasked
        return unasked or self._mode is True

    def _mark_for(self, source: Source, place: Place, size: int, mark: Mark | None) -> Mark | None:
        changed = self._observe(place, size)
        if mark is None and place in self.history.marks:
            mark = self._recalled(self.history.marks[place], size)
        elif mark is None:
            if changed and self._mode is not True:
                before = int(self.history.first_values[place])
                self.changes.append(Change(source, place.axis, before, size))
            return self._automatic_mark if self._is_symbolic(place) else None
        elif mark.kind != "static":
            self.history.marks[place] = mark
        self._sizes_by_shape_id.setdefault(mark.shape_id, size)
        return mark

    def _recalled(self, mark: Mark, size: int) -> Mark:
        """An earlier call's mark, without any bound or `shape_id` that this size breaks."""
        if mark.kind == "dynamic":
            mark = mark._replace(kind="maybe_dynamic")
        if mark.min is not None and size < mark.min:
            mark = mark._replace(min=None)
        if mark.max is not None and size > mark.max:
            mark = mark._replace(max=None)
        if self._sizes_by_shape_id.get(mark.shape_id, size) != size:
            mark = mark._replace(shape_id=None)
        return mark
