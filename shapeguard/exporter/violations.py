"""The error for graphs that do not cover the declared range, with the weakest fix."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from itertools import count, islice, takewhile
from typing import Any

from shapeguard import _C, spec
from shapeguard.errors import ConstraintViolationError
from shapeguard.explorer import Frontier, Path, Point, Step, Subject, point_text, short_condition
from shapeguard.explorer.frontier import first_broken
from shapeguard.explorer.space import holds, names_of
from shapeguard.failures import describe_place

_MAX_SHOWN = 4
_MAX_WIDENING = 4096


class Violation:
    """`fixed` lists the names left with one value. `cuts` tells the steps that need a graph."""

    def __init__(
        self, subject: Subject, chosen: list[Path], cuts: Callable[[Step], bool], fixed: list[str]
    ) -> None:
        self._subject, self._chosen, self._fixed = subject, chosen, fixed
        self._cuts = cuts
        self._frontier = Frontier(subject.space, chosen, self._counts)

    def error(self, traced: list[Path], graphs_needed: int | None) -> ConstraintViolationError:
        point = self._frontier.next_point()
        step = self._blamed(point)
        loosened = self._names_to_loosen()
        condition = self._weakest_condition()
        fixes = [f"make {', '.join(loosened)} Dim.AUTO"] if loosened else []
        fixes += [] if condition == "True" else [f"add {condition!r} to where"]
        lines = [*self._problem(point, step), *_outcome_at(point, traced)]
        lines.append(f"Suggested fix: {' and '.join(fixes)} (see .suggested_shapes).")
        if graphs_needed is not None:
            lines.append(f"Or pass max_paths={graphs_needed}, to hold a graph for each side.")
        if step.guard.kind == "branch" and not self._fixed:
            lines.append(
                "Or pass allow_complex_guards_as_runtime_asserts=True, to check it on each call."
            )
        return ConstraintViolationError(
            "\n".join(lines), point, self._suggested_shapes(loosened, condition)
        )

    def _counts(self, step: Step) -> bool:
        return self._cuts(step) or not names_of(step.cond).isdisjoint(self._fixed)

    def _blamed(self, point: Point | None) -> Step:
        if point is not None:
            broken = [step for path in self._chosen if (step := first_broken(path, point))]
            # The path that the counterexample follows furthest is the one that it nearly took.
            return max(broken, key=self._position)
        steps = [step for path in self._chosen for step in path.steps if self._counts(step)]
        undecided = {_C.key(_C.sym_not(cube[-1])) for cube in self._frontier.undecided}
        return next((step for step in steps if _C.key(step.cond) in undecided), steps[0])

    def _position(self, step: Step) -> int:
        return max(i for path in self._chosen for i, each in enumerate(path.steps) if each is step)

    def _problem(self, point: Point | None, step: Step) -> Iterator[str]:
        subject, guard = self._subject, step.guard
        cause = {"branch": "a branch", "check": "a check", "requirement": "an operation"}[
            guard.kind
        ]
        if point is None:
            yield f"{subject.name} could not be proved to hold for {subject.space}"
            yield f"  {cause} needs {guard}, and the solver cannot decide whether that always holds"
        else:
            yield f"{subject.name} does not hold for {subject.space}"
            yield f"  {cause} needs {guard}, which fails at {point_text(point)}"
        yield f"  {describe_place(guard.filename, guard.lineno)}"
        if legend := self._legend(names_of(step.cond)):
            yield f"  {legend}"
        for name in self._fixed[:_MAX_SHOWN]:
            yield (
                f"  solving the guards generated for {name} resulted in a specialized value of "
                f"{subject.example[name]}"
            )

    def _legend(self, names: set[str]) -> str:
        """`2*d is L['x'].shape[0]`, for the first size that holds each name."""
        parts, left = [], set(names)
        for text, terms in self._subject.terms.items():
            for axis, term in enumerate(terms):
                if not left.isdisjoint(spec.names_in(term)):
                    left.difference_update(spec.names_in(term))
                    place = (
                        text if text in self._subject.declaration.ints else f"{text}.shape[{axis}]"
                    )
                    parts.append(f"{spec.text_of(term)} is {place}")
        return ", ".join(parts[:_MAX_SHOWN])

    def _names_to_loosen(self) -> list[str]:
        """A `Dim.DYNAMIC` has no name by which `where` could narrow it."""
        steps = (step for path in self._chosen for step in path.steps if self._counts(step))
        mentioned = set().union(*(names_of(step.cond) for step in steps))
        unnamed = self._subject.unnamed
        return [name for name in unnamed if name in mentioned and unnamed[name].kind == "DYNAMIC"]

    def _weakest_condition(self) -> str:
        """Under which the chosen graphs cover the range, as `where` can spell it."""
        paths = [dataclasses.replace(path, steps=self._spellable(path)) for path in self._chosen]
        frontier = Frontier(self._subject.space, paths)
        outside = frontier.remainder()
        inside = [piece for pieces in frontier.paths.values() for piece in pieces]
        return short_condition(self._subject.space, inside, outside)

    def _spellable(self, path: Path) -> list[Step]:
        steps = []
        unnamed, symbols = self._subject.unnamed, self._subject.space.symbols
        for step in filter(self._counts, path.steps):
            if not names_of(step.cond).isdisjoint(unnamed):
                continue
            try:
                spec.parse_condition(str(step.cond))
                steps.append(step)
            except ValueError:  # it computes with floats
                steps += [Step(cond, step.guard) for cond in _box_within(step, path.point, symbols)]
        pinned = [name for name in self._fixed if name not in unnamed]
        example, guard = self._subject.example, path.steps[0].guard if path.steps else None
        return steps + [Step(symbols[name] == example[name], guard) for name in pinned if guard]

    def _suggested_shapes(self, loosened: list[str], condition: str) -> dict[str, Any]:
        subject, declaration = self._subject, self._subject.declaration
        where = [spec.text_of(each) for each in declaration.conditions]
        where += [] if condition == "True" else [condition]
        if not loosened:
            return {"dynamic_shapes": subject.dynamic_shapes, "where": where}
        # The spec is written afresh, with strings, so its ranges move into `where`.
        for name, span in declaration.ranges.items():
            where += map(spec.text_of, span.conditions(name))
        specs = {text: self._loosened_spec(text, loosened) for text in subject.terms}
        return {"dynamic_shapes": spec.nest_specs(subject.bound.arguments, specs), "where": where}

    def _loosened_spec(self, text: str, loosened: list[str]) -> Any:
        ints, arrays = self._subject.declaration.ints, self._subject.declaration.arrays
        declared = [ints[text]] if text in ints else arrays[text]
        axes = [
            spec.Hint("AUTO", axis.min, axis.max)
            if isinstance(axis, spec.Hint) and term in loosened
            else axis
            for axis, term in zip(declared, self._subject.terms[text], strict=True)
        ]
        spelled = spec.spell_axes(axes)
        return spelled[0] if text in ints and isinstance(spelled, tuple) else spelled


def _box_within(step: Step, point: Point, symbols: dict[str, Any]) -> Iterator[Any]:
    """Bounds around `point` inside which the step holds. Only a lone name is given room."""
    names = [name for name in symbols if name in names_of(step.cond)]
    for name in names:
        reach = [
            sum(1 for _ in islice(_run(step, point, name, way), _MAX_WIDENING * (len(names) == 1)))
            for way in (-1, 1)
        ]
        yield symbols[name] >= point[name] - reach[0]
        yield symbols[name] <= point[name] + reach[1]


def _run(step: Step, point: Point, name: str, way: int) -> Iterator[int]:
    values = count(point[name] + way, way)
    return takewhile(lambda value: holds((step.cond,), point | {name: value}), values)


def _outcome_at(point: Point | None, traced: list[Path]) -> Iterator[str]:
    for path in traced:
        if point is not None and path.error is not None and holds(path.cube, point):
            what = "tracing it there raises" if path.untraceable else "there it raises"
            summary = str(path.error).partition("\n")[0][:160]
            yield f"  {what} {type(path.error).__name__}: {summary}".removesuffix(": ")
            return
