"""The least change to a spec with which the graphs at hand cover its range."""

from __future__ import annotations

import dataclasses
import operator
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from shapeguard import _C, spec
from shapeguard.explorer import Frontier, Path, Step, Subject, short_condition
from shapeguard.explorer.listing import cubes_of
from shapeguard.explorer.points import Cube, Point, holds, names_of
from shapeguard.explorer.space import SizeSpace
from shapeguard.inputs import Condition, Size

# How far a bound is moved out where the solver can find no size that breaks the condition.
_BLIND_REACH = 1024
_MAX_SIZES_LISTED = 16_384
_MAX_ALTERNATIVES = 16


class Fix:
    """`counts` selects the steps that must hold. `fixed` lists the names left with one value."""

    def __init__(
        self,
        subject: Subject,
        chosen: Sequence[Path],
        counts: Callable[[Step], bool],
        fixed: Sequence[str],
    ) -> None:
        self._subject, self._counts, self._fixed = subject, counts, fixed
        steps = (step for path in chosen for step in path.steps if counts(step))
        mentioned = set().union(*(names_of(step.cond) for step in steps))
        # A `Dim.DYNAMIC` has no name by which `where` could narrow it.
        self._loosened = [
            name
            for name, hint in subject.unnamed.items()
            if name in mentioned and hint.kind == "DYNAMIC"
        ]
        self._conditions = [each for each in [self._weakest_condition(chosen)] if each != "True"]

    def __str__(self) -> str:
        parts = [f"make {', '.join(self._loosened)} Dim.AUTO"] if self._loosened else []
        return " and ".join(parts + [f"add {each!r} to where" for each in self._conditions])

    def shapes(self) -> dict[str, Any]:
        """The `dynamic_shapes` and `where` to export with."""
        subject, declaration = self._subject, self._subject.declaration
        where = [*map(spec.text_of, declaration.conditions), *self._conditions]
        if not self._loosened:
            return {"dynamic_shapes": subject.dynamic_shapes, "where": where}
        # The spec is written afresh, with strings, so its ranges move into `where`.
        for name, span in declaration.ranges.items():
            where += map(spec.text_of, span.conditions(name))
        specs = {text: self._loosened_spec(text) for text in subject.terms}
        return {"dynamic_shapes": spec.nest_specs(subject.bound.arguments, specs), "where": where}

    def _weakest_condition(self, chosen: Sequence[Path]) -> str:
        paths = [dataclasses.replace(path, steps=self._spellable_steps(path)) for path in chosen]
        frontier = Frontier(self._subject.space, paths)
        outside = frontier.remainder()
        inside = [piece for pieces in frontier.paths.values() for piece in pieces]
        return short_condition(self._subject.space, inside, outside)

    def _spellable_steps(self, path: Path) -> list[Step]:
        """Conditions that `where` can state, and that keep a call on `path`."""
        space, unnamed = self._subject.space, self._subject.unnamed
        steps = [
            Step(cond, step.guard)
            for step in filter(self._counts, path.steps)
            if names_of(step.cond).isdisjoint(unnamed)
            for cond in _spellable(space, step.cond, path.point)
        ]
        example = self._subject.example
        pins = [space.symbols[name] == example[name] for name in self._fixed if name not in unnamed]
        return steps + [Step(pin, first.guard) for first in path.steps[:1] for pin in pins]

    def _loosened_spec(self, text: str) -> object:
        ints, arrays = self._subject.declaration.ints, self._subject.declaration.arrays
        declared = [ints[text]] if text in ints else arrays[text]
        axes = [
            spec.Hint("AUTO", axis.min, axis.max)
            if isinstance(axis, spec.Hint) and term in self._loosened
            else axis
            for axis, term in zip(declared, self._subject.terms[text], strict=True)
        ]
        spelled = spec.spell_axes(axes)
        return spelled[0] if text in ints and isinstance(spelled, tuple) else spelled


def _spellable(space: SizeSpace, cond: Condition, point: Point) -> Cube:
    """`cond` in integers, as a list of sizes, or else as the widest box around `point`."""
    for form in (cond, space.in_integers(cond)):
        try:
            spec.parse_condition(str(form))
        except ValueError:
            continue
        return (form,)
    if (listed := _listed(space, cond)) is not None:
        return (listed,)
    # Each wall says how far one name may move from the point in one direction.
    moves = [
        way * (symbol - point[name])
        for name, symbol in space.symbols.items()
        if name in names_of(cond)
        for way in (-1, 1)
    ]
    walls = [move <= 0 for move in moves]
    for index, move in enumerate(moves):
        walls[index] = True
        walls[index] = _farthest_wall(space, (*walls, _C.sym_not(cond)), move)
    return tuple(wall for wall in walls if wall is not True)


def _listed(space: SizeSpace, cond: Condition) -> Condition | None:
    """For a condition on one name with a short range, such as being a power of two."""
    name, *others = names_of(cond)
    low, high = space.spans[name]
    if others or low is None or high is None or high - low > _MAX_SIZES_LISTED:
        return None
    sizes = [(size,) for size in range(low, high + 1) if holds((cond,), {name: size})]
    cubes = cubes_of([space.symbols[name]], sizes)
    alternatives = (reduce(operator.and_, cube) for cube in cubes)
    return reduce(operator.or_, alternatives) if len(cubes) <= _MAX_ALTERNATIVES else None


def _farthest_wall(space: SizeSpace, broken: Cube, move: Size) -> Condition:
    """The weakest `move <= reach` that keeps out all of `broken`."""
    found = space.smallest(broken)
    if found == "none":
        return True
    limit = _C.evaluate(move, found) if isinstance(found, dict) else _BLIND_REACH
    too_far = bisect_left(
        range(limit), True, lo=1, key=lambda reach: not space.is_empty((*broken, move <= reach))
    )
    return move <= too_far - 1
