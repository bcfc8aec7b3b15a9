"""The few steps that a watch keeps, which between them show all that it has learned."""

from __future__ import annotations

import inspect
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import gcd

from shapeguard import _C
from shapeguard.checks import compile_checks
from shapeguard.contracts.structure import label
from shapeguard.inputs import Source
from shapeguard.watcher.buckets import Bin
from shapeguard.watcher.describing import Description, Outline
from shapeguard.watcher.expecting import AcceptedStep
from shapeguard.watcher.recipes import Recipe
from shapeguard.watcher.steps import Change, Column, Step, changes_between

MAX_STRUCTURES = 128
MAX_COLUMNS = 4096
MAX_CHANGES = 256

Span = tuple[int, int] | None


@dataclass(eq=False)
class Observations:
    """Plain data, which can be sent to another process."""

    steps: int
    # Every step at which a compiler could need a new graph, or a relation first failed.
    kept: list[Step]
    # Each column's least and greatest value in each span of `span` steps.
    history: dict[Column, list[Span]]
    span: int
    changes: list[Change] = field(default_factory=list)
    # What the watch left out, as sentences for the report.
    caveats: list[str] = field(default_factory=list)
    uses_torch: bool = False

    def values_of(self, column: Column) -> set[int]:
        """Some of the values that it took, among them the least and the greatest."""
        return {end for span in self.history[column] if span is not None for end in span}


@dataclass(eq=False)
class _Structure:
    index: int
    recipe: Recipe
    # Sample steps. Two numbers that are linearly related over these have been so at every step.
    witnesses: list[list[int]] = field(default_factory=list)
    has_expect_program: bool = False


class Journal:
    """Records the steps that C does not recognise, and teaches C to recognise their like."""

    def __init__(self, signature: inspect.Signature) -> None:
        self._signature = signature
        self._structures: dict[tuple[Hashable, ...], _Structure] = {}
        self._columns: dict[Column, int] = {}
        self._kept: list[Step] = []
        self._changes: dict[tuple[str, ...], Change] = {}
        self._by_state: dict[int, Step] = {}
        self._too_large: dict[str, None] = {}
        # The outline of each structure, with only the arguments that were given.
        self.outlines: list[dict[str, Outline]] = []
        # Where each array and number is, by label; and each kept step's recipe, by its number.
        self.sources: dict[str, Source] = {}
        self.recipes: dict[int, Recipe] = {}
        self._uses_torch = False
        self.unread = 0

    def add(
        self,
        observer: _C.Observer,
        step: Step,
        description: Description,
        arguments: Mapping[str, object],
        given: Sequence[str],
    ) -> None:
        structure = self._structures.get(description.structure)
        if structure is None and (structure := self._open(observer, step, description)):
            self.outlines.append({name: description.outline[name] for name in given})
            structure.recipe.given = list(given)
        values = tuple(arguments.values())
        news = structure and observer._record(structure.index, step.number, values)
        if not structure or not news:
            self.unread += 1
            return
        is_new_kind, breaks_relation, is_new_change, before, state = news
        if breaks_relation or not structure.witnesses:
            structure.witnesses.append([0 if c is None else number for c, number in step.numbers()])
            floats = {index for index, (column, _) in enumerate(step.numbers()) if column is None}
            for number, relation in enumerate(_relations(structure.witnesses)):
                if number not in floats:
                    observer._relate(structure.index, number, *relation)
        elif not (is_new_kind or is_new_change):
            return
        self.recipes[step.number] = structure.recipe
        self._kept.append(step)
        self._by_state.setdefault(state, step)
        if is_new_change and before in self._by_state:
            for change in changes_between(self._by_state[before], step, layouts=True):
                if len(self._changes) < MAX_CHANGES:
                    self._changes.setdefault(change[1:], change)

    def expect(
        self, observer: _C.Observer, description: Description, accepted: AcceptedStep
    ) -> None:
        """Lets C check `expect` for this structure."""
        structure = self._structures.get(description.structure)
        if structure is not None and not structure.has_expect_program:
            structure.has_expect_program = True
            if (program := accepted.program(description)) is not None:
                observer._expect(structure.index, program)

    def _open(
        self, observer: _C.Observer, step: Step, description: Description
    ) -> _Structure | None:
        fresh = [column for column in step.sizes() if column not in self._columns]
        if len(self._structures) == MAX_STRUCTURES or len(self._columns) + len(fresh) > MAX_COLUMNS:
            return None
        columns = self._columns | {c: index for index, c in enumerate(fresh, len(self._columns))}
        program = compile_checks(
            self._signature, description.expectations, _C.ShapeEnv(), description.sources
        )
        indices = tuple(None if column is None else columns[column] for column, _ in step.numbers())
        structure = _Structure(observer._add_form(program, indices), description.recipe)
        self._structures[description.structure], self._columns = structure, columns
        self._too_large.update(dict.fromkeys(description.too_large))
        self._uses_torch |= description.uses_torch
        self.sources |= {label(source): source for source in description.sources}
        return structure

    def histogram(self, observer: _C.Observer, column: Column) -> list[Bin]:
        return observer._histogram(self._columns[column])

    def observations(self, observer: _C.Observer) -> Observations:
        span, spans = observer._history()
        history = {c: spans[index] for c, index in self._columns.items() if any(spans[index])}
        caveats = [f"{name} holds too much to look into" for name in self._too_large]
        if self.unread:
            caveats.append(
                f"{self.unread} steps were only counted: they had no plain shapes, "
                f"or came after {MAX_STRUCTURES} structures or {MAX_COLUMNS} axes"
            )
        if observer._is_saturated():
            caveats.append("the steps are of too many kinds to predict every later compilation")
        changes = list(self._changes.values())
        steps, kept = observer.steps, self._kept[:]
        return Observations(steps, kept, history, span, changes, caveats, self._uses_torch)


def _relations(witnesses: list[list[int]]) -> Iterator[tuple[int, int, int, int]]:
    """For each number, `scale*it == factor*partner + shift`. All are 0 for one that is free."""
    leaders: dict[tuple[int, ...], tuple[int, int, int]] = {}
    for index, values in enumerate(zip(*witnesses, strict=True)):
        moves = [value - values[0] for value in values]
        if (pace := gcd(*moves)) == 0:
            yield 1, 0, 0, values[0]
            continue
        pace = pace if next(filter(None, moves)) > 0 else -pace
        direction = tuple(move // pace for move in moves)
        partner, its_pace, its_first = leaders.setdefault(direction, (index, pace, values[0]))
        if partner == index:
            yield 0, 0, 0, 0
        else:
            yield its_pace, pace, partner, its_pace * values[0] - pace * its_first
