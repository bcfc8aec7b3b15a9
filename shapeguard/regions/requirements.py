"""Restates what a region needs as conditions on what is known outside it.

`x[i + 1]`, for every `i` in `range(m)`, needs `m <= 0 or m < n`. What cannot be restated is
asserted inside the region.
"""

from __future__ import annotations

import operator
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.errors import RuntimeAssertError
from shapeguard.failures import describe_place
from shapeguard.graph.recorder import Note
from shapeguard.inputs import Condition, Size
from shapeguard.ops.slicing import range_length
from shapeguard.regions.plan import Place, RegionFailure
from shapeguard.regions.scopes import Claim, Scope
from shapeguard.regions.symbols import implication, is_total, settled
from shapeguard.symbols.expressions import substituted, symbols_of

if TYPE_CHECKING:
    from shapeguard.regions.tracing import Tracing

_MOST_TURNS_TRIED = 8


class Span(NamedTuple):
    """The indices of a loop. Without a `stop` they have no end."""

    start: Size
    stop: Size | None
    step: Size

    def reaches(self, index: Size) -> Condition:
        if self.stop is None:
            return True
        return index < self.stop if known(self.step > 0) else index > self.stop

    def facts(self, index: Size) -> tuple[Condition, ...]:
        begun = index >= self.start if known(self.step > 0) else index <= self.start
        is_unit = type(self.step) is int and abs(self.step) == 1
        return begun, self.reaches(index), is_unit or (index - self.start) % self.step == 0

    @property
    def has_turns(self) -> Condition:
        return settled(self.reaches(self.start))

    @property
    def turn_count(self) -> Size:
        assert self.stop is not None
        return range_length(self.start, self.stop, self.step)

    @property
    def last(self) -> Size:
        """The index of the last turn, if there are turns."""
        assert self.stop is not None
        sign = 1 if known(self.step > 0) else -1
        return self.start + (self.stop - sign - self.start) // self.step * self.step


def leave_arm(
    tracing: Tracing, scope: Scope, cond: Condition, since: int, place: Place
) -> list[Claim]:
    """Gives the arm's claims that can be stated outside it, and asserts the rest inside. `since`
    counts the symbols from before the arm."""
    symbols, proves = tracing.symbols, tracing.plan.purpose == "proof"
    is_on_data, is_hinted = bool(symbols.of_data(cond)), _C.hint(cond) is not None
    behind = describe_place(place.filename, place.line)
    moved, kept = [], []
    for claim in scope.claims:
        is_free = not symbols.unbacked(claim.cond, since)
        if claim.is_guard and (proves or not is_on_data or claim.origin.kind == "branch"):
            moved.append(_weakened(claim, cond) if is_hinted else claim)
        elif is_free and not is_on_data and is_total(claim.cond):
            moved.append(claim._replace(cond=implication(cond, claim.cond)))
        elif is_free and proves and not symbols.of_data(claim.cond) and is_total(claim.cond):
            moved.append(claim._replace(behind=claim.behind or behind))
        else:
            kept.append(claim)
    _keep(tracing, scope, kept, place)
    return moved


def leave_turn(
    tracing: Tracing,
    scope: Scope,
    span: Span,
    index: _C.SymInt,
    since: int,
    goes_on: Condition,
    place: Place,
) -> list[Claim]:
    symbols, proves = tracing.symbols, tracing.plan.purpose == "proof"
    ends_on_data = bool(symbols.of_data(goes_on))
    moved: list[Claim] = []
    kept = []
    for claim in scope.claims:
        if claim.is_guard:
            is_hinted = _C.hint(span.has_turns) is not None
            moved.append(_weakened(claim, span.has_turns) if is_hinted else claim)
            continue
        is_free = {*symbols.unbacked(claim.cond, since)} <= {str(index)}
        made = None
        if is_free and (proves or goes_on is True):
            with symbols.assuming(*(each.cond for each in moved)):
                made = _for_every_turn(tracing, claim, span, index, place)
        if made is None:
            kept.append(claim)
            if is_free and not ends_on_data:
                _check_at_hints(tracing, claim, span, index, place)
        elif ends_on_data:
            moved.append(made._replace(behind=describe_place(place.filename, place.line)))
        else:
            moved.append(made if goes_on is True else made._replace(is_exact=False))
    _keep(tracing, scope, kept, place)
    return moved


def _weakened(claim: Claim, cond: Condition) -> Claim:
    return claim._replace(cond=implication(cond, claim.cond)) if is_total(claim.cond) else claim


def _keep(tracing: Tracing, scope: Scope, claims: list[Claim], place: Place) -> None:
    """Asserts the claims inside the region. A proof may assume them only if they are about data."""
    for claim in claims:
        tracing.note_assumed(claim.cond, claim.origin)
        if tracing.plan.purpose == "proof" and not tracing.symbols.of_data(claim.cond):
            tracing.plan.stop(place, f"it could not be proved that {_needs(claim)}")
        if type(origin := claim.origin) is _C.Guard:
            tracing.recorder.inner_asserts.append(origin)
        else:
            text = "the data passes this check" if origin.kind == "check" else str(origin.message)
            tracing.recorder.assumptions[Note(text, origin.filename, origin.lineno)] = None
    scope.assert_in_place(claims)


def _needs(claim: Claim) -> str:
    origin = claim.origin
    what = origin.message or f"{claim.cond} must hold"
    return f"{what}\n  {describe_place(origin.filename, origin.lineno)}"


def _for_every_turn(
    tracing: Tracing, claim: Claim, span: Span, index: _C.SymInt, place: Place
) -> Claim | None:
    """The claim at a few turns, such as the first and the last, if that implies it for all."""
    symbols, env = tracing.symbols, tracing.recorder.env
    with symbols.assuming(*span.facts(index)):
        if not is_total(claim.cond):
            return None
    candidates = [span.start] if span.stop is None else [span.last, span.start]
    turns: list[tuple[str, Size, Condition]] = []
    while candidates and len(turns) < _MOST_TURNS_TRIED:
        turn = candidates.pop(0)
        is_taken = span.has_turns & reduce(operator.and_, span.facts(turn)[:2])
        needed = symbols.simplified(substituted(claim.cond, {str(index): turn}), is_taken)
        if not is_total(needed):
            return None
        turns.append((tracing.index_names[str(index)], turn, implication(is_taken, needed)))
        facts = *span.facts(index), *(each[2] for each in turns)
        if symbols.proves(claim.cond, *facts):
            turns = [each for each in turns if not known(each[2])]
            cond = reduce(operator.and_, (each[2] for each in turns), True)
            return claim._replace(cond=symbols.simplified(cond), turns=tuple(turns))
        if not candidates and span.stop is not None and len(turns) == 2:
            candidates += [span.start + span.step, span.last - span.step]
        if not candidates and type(span.start) is type(span.step) is int:
            with symbols.assuming(*facts):
                found = env._smallest(_C.sym_not(claim.cond), [index])
            candidates += [found[str(index)]] if isinstance(found, dict) else []
    return None


def _check_at_hints(
    tracing: Tracing, claim: Claim, span: Span, index: _C.SymInt, place: Place
) -> None:
    """Gives up the region unless the claim holds at the example's sizes: a program must not fail on
    its own example where unrolling would work."""
    parts = [claim.cond, *span.facts(index)]
    symbols = {str(x): x for each in parts for x in symbols_of(each)}
    symbols.pop(str(index), None)
    if all(_C.hint(each) is not None for each in symbols.values()):
        as_given = (each == _C.hint(each) for each in symbols.values())
        if not tracing.symbols.proves(*parts, *as_given):
            tracing.plan.stop(place, f"some turn fails: {_needs(claim)}", at_any_size=False)


def demand(tracing: Tracing, claims: list[Claim], place: Place) -> None:
    """Passes the claims to the enclosing region or, at the top level, records them."""
    env, plan = tracing.recorder.env, tracing.plan
    for claim in claims:
        cond, origin = settled(claim.cond), claim.origin
        if cond is True:
            continue
        if tracing.scopes:
            tracing.scopes[-1].add(claim._replace(cond=cond))
            continue
        where = origin.kind, origin.filename, origin.lineno, origin.message
        if (hint := _C.hint(cond)) is not False:
            is_deferred = hint is None or (plan.defers and not claim.is_guard)
            try:
                env._restore(cond, is_deferred, *where)
                continue
            except RuntimeAssertError:  # it contradicts the facts
                cond = False
        if plan.purpose != "proof" or claim.is_guard or not (claim.is_exact or claim.behind):
            plan.stop(place, f"some turn fails: {_needs(claim)}", at_any_size=False)
        env._restore(_C.sym_not(cond), False, *where)
        place_of_need = origin.filename, origin.lineno
        plan.fail(RegionFailure(_needs(claim), place_of_need, claim.turns, claim.behind))
