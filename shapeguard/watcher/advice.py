"""Chooses the marks that save most compilations, of those that the model takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import mul
from typing import NamedTuple

from shapeguard.spec import text_of
from shapeguard.watcher.compilations import predict
from shapeguard.watcher.journal import Observations
from shapeguard.watcher.learning import Knowledge, Variable
from shapeguard.watcher.marking import AxisMark, can_tie_axes
from shapeguard.watcher.steps import FROZEN, Step, Value
from shapeguard.watcher.trial import Refused, Trial

# Of the names that are sometimes 0 or 1, this many are tried as the only unbacked one.
_MAX_TRIED_ALONE = 3


class Advice(NamedTuple):
    marks: list[AxisMark]
    compilations: int
    # Why the marks were not tried on the model. They are then of the kind that cannot fail.
    untried: str | None = None


def advise(seen: Observations, knowledge: Knowledge, trial: Trial | None) -> Advice:
    """The best marks that the model accepts. It first tries unbacked for the sizes that are
    sometimes 0 or 1 and dynamic for the rest, and then weaker marks."""
    small = [variable for variable in knowledge.variables if _is_small(seen, knowledge, variable)]
    safest = [mark._replace(kind="maybe_dynamic") for mark in _marks(knowledge, [])]
    if trial is None or not safest:
        return Advice(safest, _predicted(seen.kept, safest), "the watch does not see the model")
    alone = [[each] for each in small[:_MAX_TRIED_ALONE] if len(small) > 1]
    ladder = [_marks(knowledge, unbacked) for unbacked in [small] * bool(small) + alone + [[]]]
    likely = list(_likely_steps(seen, knowledge))
    for marks in (*ladder, safest):
        try:
            found = trial.compilations(marks, seen.kept, likely)
        except Refused as refusal:
            reason = str(refusal)
        else:
            # The trial has the parameters as they are now, so it misses their changes.
            unfrozen = [_without_parameters(step) for step in seen.kept]
            return Advice(marks, found + _predicted(seen.kept, marks) - _predicted(unfrozen, marks))
    return Advice(safest, _predicted(seen.kept, safest), reason)


def _is_small(seen: Observations, knowledge: Knowledge, variable: Variable) -> bool:
    return any(
        follower.variable == variable and column.rank and min(seen.values_of(column)) < 2
        for column, follower in knowledge.varying.items()
    )


def _marks(knowledge: Knowledge, unbacked: Sequence[Variable]) -> list[AxisMark]:
    axes = {column: each for column, each in knowledge.varying.items() if column.rank is not None}
    followers = list(axes.values()) if unbacked and can_tie_axes() else []
    return [
        AxisMark(column, "unbacked", text_of(each.term) if followers.count(each) > 1 else None)
        if each.variable in unbacked
        else AxisMark(column, "dynamic")
        for column, each in axes.items()
    ]


def _predicted(steps: Sequence[Step], marks: Sequence[AxisMark]) -> int:
    kinds = {mark.column: mark.kind.removeprefix("maybe_") for mark in marks}
    return predict(steps, "dynamic", kinds).cost


def _without_parameters(step: Step) -> Step:
    values = {label: value for label, value in step.values.items() if not label.startswith(FROZEN)}
    return Step(step.number, values)


def _likely_steps(seen: Observations, knowledge: Knowledge) -> Iterator[Step]:
    """A kept step, resized to each of the other sizes seen, at which the model may branch another
    way."""
    for variable in knowledge.variables:
        steps = [step for step in seen.kept if variable.column in step.sizes()]
        plain = [
            each for each in steps if all(v.layout == "contiguous" for v in each.values.values())
        ]
        if not plain or variable.column.rank is None:
            continue
        model = max(plain, key=lambda step: sum(size > 1 for size in step.sizes().values()))
        for size in sorted(seen.values_of(variable.column) - {0, 1}):
            values = dict(model.values)
            for column in model.sizes():
                if (each := knowledge.varying.get(column)) and each.variable == variable:
                    resized = each.slope * size + each.offset
                    values[column.label] = _resized(values[column.label], column.axis, resized)
            yield Step(model.number, values)


def _resized(value: Value, axis: int, size: int) -> Value:
    shape = (*value.numbers[:axis], size, *value.numbers[axis + 1 :])
    strides = tuple(accumulate(shape[:0:-1], mul, initial=1))[::-1]
    return value._replace(numbers=shape, strides=strides)
