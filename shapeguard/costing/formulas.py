"""The costs of all paths as one Python expression."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from shapeguard import _C, spec
from shapeguard.costing.path_cost import PathCost
from shapeguard.costing.survey import Survey
from shapeguard.explorer import Cube, SizeSpace, short_condition
from shapeguard.explorer.wording import joined
from shapeguard.inputs import Condition, Size


class _Case(NamedTuple):
    """The value is the greatest of `terms`."""

    terms: Sequence[Size]
    cubes: list[Cube]

    def __str__(self) -> str:
        text = ", ".join(map(str, self.terms))
        return f"max({text})" if len(self.terms) > 1 else text


def _cases(survey: Survey, terms_of: Callable[[PathCost], Sequence[Size]]) -> list[_Case]:
    """A path for a size of 1 often costs what the usual formula gives, and then joins its case."""
    cases = [_Case(terms_of(path_cost), cubes[:]) for path_cost, cubes in survey.division.costed]
    for case in cases[::-1]:
        others = [each for each in cases if each is not case]
        fullest = sorted(others, key=lambda each: -len(each.terms))
        if general := next((o for o in fullest if _agree(survey.space, o, case)), None):
            general.cubes.extend(case.cubes)
            cases = others
    return cases


def _agree(space: SizeSpace, general: _Case, case: _Case) -> bool:
    if str(general) == str(case):
        return True
    differs = _C.sym_max(*general.terms, 0) != _C.sym_max(*case.terms, 0)
    with space.asking_briefly():
        return all(space.is_empty((*cube, differs)) for cube in case.cubes)


def expression(survey: Survey, terms_of: Callable[[PathCost], Sequence[Size]]) -> str:
    """One formula for all paths. It is None at sizes that were not traced, and means nothing at
    sizes where the call raises."""
    cases = _cases(survey, terms_of)
    last = None if survey.division.uncovered else cases.pop(0)
    text, outside = str(last), survey.division.uncovered if last is None else last.cubes
    for case in cases:
        value = f"({case})" if " if " in str(case) else case
        text = f"{value} if {short_condition(survey.space, case.cubes, outside)} else {text}"
        outside = outside + case.cubes
    return text


def fitting_condition(survey: Survey, budget: int) -> str:
    """Where the call was traced, runs, and needs at most `budget`."""
    cases = _cases(
        survey, lambda path_cost: [path_cost.resident + each.size for each in path_cost.peaks]
    )
    _, failing, uncovered = survey.division
    options = []
    for case in cases:
        limits = _limits(survey.space, case, budget)
        others = [cube for each in cases if each is not case for cube in each.cubes]
        place = short_condition(survey.space, case.cubes, others + failing + uncovered)
        if not any(limit is False for limit in limits):
            options.append(joined("and", [place] * (place != "True") + list(map(str, limits))))
    return joined("and", [*range_conditions(survey), joined("or", options)])


def _limits(space: SizeSpace, case: _Case, budget: int) -> list[Condition]:
    """The conditions that each term is within `budget`, without those that the others imply."""
    limits = [term <= budget for term in case.terms]
    with space.asking_briefly():
        for limit in limits[:]:
            rest = [each for each in limits if each is not limit]
            if all(space.is_empty((*cube, *rest, _C.sym_not(limit))) for cube in case.cubes):
                limits = rest
    return limits


def range_conditions(survey: Survey) -> list[str]:
    """Nothing is known past the declared range."""
    subject = survey.subject
    texts = [spec.text_of(each) for each in subject.declaration.conditions]
    for name, (low, high) in subject.spans.items():
        texts += [f"{name} >= {low}"] * (low is not None and low > 1)
        texts += [f"{name} <= {high}"] * (high is not None)
    return list(dict.fromkeys(texts))
