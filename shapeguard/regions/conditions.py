"""Python's tests and branches. Each becomes a region if its condition cannot be decided."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from shapeguard import _C
from shapeguard.capture import operators
from shapeguard.capture.control import Body, Control, Jump, Site
from shapeguard.graph.recorder import unsupported
from shapeguard.inputs import Condition
from shapeguard.missing import MISSING
from shapeguard.ownership import owner_of
from shapeguard.regions.choices import Choice
from shapeguard.regions.loops import NO_JUMP
from shapeguard.regions.pieces import symbolic_list
from shapeguard.regions.plan import Place
from shapeguard.regions.rewriting import RESULT
from shapeguard.regions.state import UNREAD, Watched
from shapeguard.regions.symbols import settled
from shapeguard.regions.tracing import Tracing


class Branching(Control):
    def __init__(self, tracing: Tracing) -> None:
        self._tracing, self._capture, self._plan = tracing, tracing.capture, tracing.plan

    def _place(self, site: Site, function: Any) -> Place:
        if not owner_of(function.__globals__.get("__name__")).is_program:  # a substitute
            return self._tracing.here(site[:2])
        return self._tracing.place(function.__code__.co_filename, site[0], site[1])

    def local(self, value: object) -> Any:
        if type(value) is Choice:
            options = Choice.possible(value)
            if len(options) == 1 or any(each is MISSING for _, each in options):
                return self._tracing.for_each_option(lambda each: each, value)
        elif value is UNREAD:
            raise unsupported("a variable is read that was taken to be unused")
        return value

    def is_none(self, value: object) -> Any:
        if type(value) is not Choice:
            return value is None
        options = Choice.options(value)
        return self._presented(next((cond for cond, each in options if each is None), False))

    def _presented(self, cond: Condition) -> object:
        return self._capture.presented(settled(cond))

    def condition(self, value: object) -> Any:
        """The truth of `value`: symbolic if a branch on it would be a region, and otherwise
        guarded."""
        if type(value) is bool:
            return value
        cond = self.truth(value)
        return self._capture.presented(cond) if self._needs_a_region(cond) else bool(cond)

    def truth(self, value: object) -> Condition:
        capture = self._capture
        if type(value) is Choice:
            return self.truth(self._tracing.for_each_option(self.condition, value))
        if (cls := self._tracing.number_class(value)) is not None:
            return settled(capture.symbol(value) if cls is bool else capture.symbol(value) != 0)
        if (kind := self._tracing.array_type(value)) is not None:
            return settled(kind.joins.condition(value))
        if (grown := symbolic_list(self._tracing, value)) is not None:
            return settled(grown.total() > 0)
        return operators.truth(capture, value)

    def _needs_a_region(self, cond: Condition) -> bool:
        tracing = self._tracing
        if type(cond) is bool:
            return False
        symbols = tracing.symbols
        return bool(symbols.unbacked(cond, symbols.input_count)) or tracing.keeps_hinted_arms()

    def negation(self, value: object) -> Any:
        return self._capture.presented(_C.sym_not(self._capture.symbol(self.condition(value))))

    def choose(
        self, site: Site, test: object, first: Callable[[], object], second: Callable[[], object]
    ) -> Any:
        if type(cond := self._capture.symbol(self.condition(test))) is bool:
            return first() if cond else second()
        arms = (lambda _: first()), (lambda _: second())
        return self._tracing.branched(self._place(site, first), cond, arms, (first, second))

    def shortcut(
        self, site: Site, ends_at: bool, value: object, rest: Callable[[], object]
    ) -> object:
        if type(cond := self._capture.symbol(self.condition(value))) is bool:
            return value if cond is ends_at else rest()
        ended = ends_at if self._tracing.number_class(value) is bool else value
        arms = (lambda _: self.local(ended)), (lambda _: rest())
        cond = cond if ends_at else _C.sym_not(cond)
        return self._tracing.branched(self._place(site, rest), cond, arms, (value, rest))

    def branch(self, site: Site, test: object, first: Body, second: Body) -> Jump | None:
        if type(cond := self._capture.symbol(self.condition(test))) is bool:
            return first() if cond else second()
        return self._either(self._place(site, first), site[2], cond, first, second, (first, second))

    def then(self, site: Site, jump: Jump | None, rest: Body) -> Jump | None:
        if jump is None or jump.ends_turn is True:
            return jump or rest()
        place = self._place((site[0], (site[1], "rest")), rest)
        return self._either(place, site[2], jump.ends_turn, lambda: jump, rest, (rest,))

    def _either(
        self,
        place: Place,
        unread: Sequence[Sequence[str]],
        cond: Condition,
        first: Body,
        second: Body,
        roots: Sequence[object],
    ) -> Jump | None:
        def arm(body: Body, watched: Watched | None) -> Jump:
            jump = self._settled(body()) or NO_JUMP
            if watched is not None:
                watched.clear(unread_after(jump, unread))
            return Jump(*map(self._capture.presented, jump))

        arms = partial(arm, first), partial(arm, second)
        return self._settled(self._tracing.branched(place, cond, arms, roots))

    def _settled(self, jump: Jump | None) -> Jump | None:
        if jump is None:
            return None
        made = Jump(*(settled(self._capture.symbol(each)) for each in jump))
        return None if made.ends_turn is False else made


def unread_after(jump: Jump, unread: Sequence[Sequence[str]]) -> set[str]:
    """The variables that are dead on every path that `jump` may take."""
    ways = (
        _C.sym_not(jump.ends_turn),
        jump.ends_turn & _C.sym_not(jump.ends_loop),
        jump.ends_loop & _C.sym_not(jump.returns),
        jump.returns,
    )
    possible = [
        {*names} for way, names in zip(ways, unread, strict=True) if settled(way) is not False
    ]
    return set.intersection(*possible) | ({RESULT} if jump.returns is False else set())
