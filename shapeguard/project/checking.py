"""Verifies one function of a project, in a worker, and writes the finding."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shapeguard.explorer import point_text
from shapeguard.failures import counted
from shapeguard.project.callees import Callee
from shapeguard.project.examples import Example, examples
from shapeguard.project.findings import Finding, Status
from shapeguard.project.importing import Unbuildable, error_text, lines_in
from shapeguard.project.settings import Settings
from shapeguard.project.targets import Target
from shapeguard.project.values import short_text
from shapeguard.project.verdicts import (
    Budget,
    failures,
    is_mismatch,
    is_of_data,
    is_rejection,
    progress_of,
    verify_with_own_widths,
)
from shapeguard.spec.nesting import is_array
from shapeguard.verifier import Region, Verification
from shapeguard.verifier.places import error_lines, place_of

# Raised at every size, these point to the machine or to missing state, and not to shapes.
_NOT_OF_SHAPES = (AttributeError, ImportError, KeyError, NotImplementedError, OSError)
_LONGEST_CONDITION = 200
_MAX_REASONS = 3
_INTENDED = "If that is intended, add above it: # shapeguard:"


class Trial(NamedTuple):
    example: Example
    result: Verification
    # What the verdict holds for, besides its range.
    circumstances: Sequence[str]


def check(settings: Settings, target: Target) -> Finding:
    """Raises `Unbuildable`."""
    callee = Callee(target, settings)
    with callee.prepared():
        return finding_of(target, callee, trials(callee, settings))


def trials(callee: Callee, settings: Settings) -> Iterator[Trial]:
    """Verifies each example, leaving out those that cannot be judged. Raises if none can."""
    budget, instance = Budget(settings.timeout, settings.max_paths), callee.instance
    doubts, count = [], 0
    for example in examples(callee):
        count += 1
        result, widths = verify_with_own_widths(
            example.fn, example.args, example.kwargs, instance.value, budget
        )
        values = {**instance.widths, **widths, **instance.guesses, **example.guesses}
        if doubt := _doubt(callee, example, result):
            doubts.append(doubt)
        else:
            yield Trial(example, result, [*_spelled(values), *example.choices])
    if len(doubts) == count:
        raise doubts[0]


def _spelled(values: Mapping[str, object]) -> list[str]:
    return [f"{name}={short_text(value)}" for name, value in values.items()]


def _doubt(callee: Callee, example: Example, result: Verification) -> Unbuildable | None:
    """A reason to skip the function, if its failure may be due to the inputs that we made up."""
    if not (failed := failures(result)):
        return None
    region, error = failed[0]
    raises = f"it raises {error_text(error)}"
    if ints := {name: each for name, each in example.guesses.items() if type(each) is int}:
        return callee.given.lacking(list(ints), f"with {', '.join(_spelled(ints))}, {raises}")
    if example.variant.rank == 0 and raises.rpartition(", actual ")[2] in np.sctypeDict:
        return Unbuildable(f"with no axes NumPy gives a scalar, so {raises}")
    never_ran = not result.tested and all(each.status != "valid" for each in result.regions)
    if callee.instance.has_made_up_arrays:
        return callee.given.lacking(["self"], f"on an instance with made-up arrays {raises}")
    if is_of_data(region, result):
        return callee.given.lacking(_required(callee), f"on made-up data {raises}")
    # It was given nothing for its `*args`, which it may pass on.
    passes_on = any(
        each.kind is each.VAR_POSITIONAL and name not in callee.contract.specs
        for name, each in callee.signature.parameters.items()
    )
    excuses = (*_NOT_OF_SHAPES, *[TypeError] * passes_on)
    _, last = max(failed, key=lambda each: progress_of(each[0]))
    if never_ran and _is_excused(last, excuses):
        reason = f"at every size it raises {error_text(last)}"
        if example.guesses or callee.instance.value is not None:
            return callee.given.lacking([*example.guesses] or ["self"], reason)
        return Unbuildable(reason)
    return None


def _is_excused(error: Exception, excuses: tuple[type[Exception], ...]) -> bool:
    is_misspelt = isinstance(error, AttributeError) and is_array(error.obj)
    return is_rejection(error) or (isinstance(error, excuses) and not is_misspelt)


def _required(callee: Callee) -> list[str]:
    return [name for name in callee.signature.parameters if name in callee.contract.specs] or [
        "self"
    ]


def finding_of(target: Target, callee: Callee, tried: Iterable[Trial]) -> Finding:
    """The finding for the first failure that no comment silences, or else for all the trials."""
    done: list[Trial] = []
    silenced = None
    for trial in tried:
        for region, error in failures(trial.result):
            finding = _failure(target, callee, trial, region, error, done)
            if target.ignored_lines.isdisjoint(lines_in(error, target.file)):
                return finding
            silenced = silenced or target.silenced(finding.line)
        done.append(trial)
    return silenced or _success(target, done)


def _failure(
    target: Target,
    callee: Callee,
    trial: Trial,
    region: Region,
    error: Exception,
    done: Sequence[Trial],
) -> Finding:
    result, lines = trial.result, lines_in(error, target.file)
    inside = [line for line in lines if target.line <= line <= target.end]
    head = f"is invalid at {point_text(region.example)}".removesuffix(" at ")
    details = error_lines(error)
    place = None if is_mismatch(error) else place_of(error)
    if place and not (inside and place.startswith(f"{target.file.name}:{inside[-1]} ")):
        details.append(f"Raised at {place}")
    if trial.circumstances:
        details.append(f"With {', '.join(trial.circumstances)}")
    if ranks := sorted({each.example.variant.rank for each in done} - {trial.example.variant.rank}):
        details.append(f"{_INTENDED} ranks {', '.join(map(str, ranks))}")
    if result.precondition == "False":
        head += f"; it works for no size{' in this form' * bool(done)}" if region.example else ""
    elif result.covered != "False" and len(result.covered) <= _LONGEST_CONDITION:
        head += f"; it works {'exactly ' * (result.precondition is not None)}when {result.covered}"
        if _is_over(result.covered, callee.axes) and not is_mismatch(error) and not ranks:
            details.append(f"{_INTENDED} where {result.covered}")
    return replace(
        target.finding("invalid", "\n  ".join([head, *details])),
        line=inside[-1] if inside else target.line,
        tested=result.tested,
        counterexample=dict(region.example),
        precondition=result.precondition,
    )


def _is_over(condition: str, axes: Sequence[str]) -> bool:
    words = {"and", "or", "not", "if", "else", "in", "min", "max", "abs", *axes}
    return words.issuperset(re.findall(r"[^\W\d]\w*", condition))


def _assumed(trial: Trial) -> list[str]:
    """The trial's assumptions, without those on ranks, which the finding states anyway."""
    return [text for text in trial.result.assumptions if not text.endswith("as in the example")]


def _success(target: Target, done: Sequence[Trial]) -> Finding:
    unproved = [each for each in done if each.result.status != "valid"]
    trial = next((each for each in unproved or done if each.result._range), (unproved or done)[0])
    verdict, *details = str(trial.result).removeprefix(f"{target.name} ").splitlines()
    verdict = verdict.replace("the example's sizes", "its fixed sizes")
    details = [line for line in details if unproved and not line.startswith(("Assumed", "Warning"))]
    del details[_MAX_REASONS:]
    if trial.circumstances:
        others = f", and in {counted(len(done) - 1, 'more form')}" * (
            len(done) > 1 and not unproved
        )
        details.append(f"With {', '.join(trial.circumstances)}{others}")
    status: Status = "unknown" if unproved else "valid"
    return replace(
        target.finding(status, "\n  ".join([verdict, *details])),
        tested=sum(each.result.tested for each in done),
        precondition=trial.result.precondition,
        warnings=list(dict.fromkeys(text for each in done for text in each.result.warnings)),
        assumptions=list(dict.fromkeys(text for each in done for text in _assumed(each))),
    )
