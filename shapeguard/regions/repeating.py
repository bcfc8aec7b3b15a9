"""Python's `for` and `while`: as a region, with first turns of their own, or else unrolled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from types import CellType, GeneratorType

from shapeguard import _C
from shapeguard.capture.control import Body, Jump, Site, Turn
from shapeguard.capture.ranges import SymbolicRange
from shapeguard.errors import DataDependentError
from shapeguard.graph.recorder import unsupported
from shapeguard.inputs import Condition, Size
from shapeguard.regions import loops
from shapeguard.regions.branches import REFUSALS
from shapeguard.regions.choices import Choice
from shapeguard.regions.conditions import Branching, unread_after
from shapeguard.regions.loops import NO_JUMP, FirstTurnDiffers, HasCount, Loop
from shapeguard.regions.plan import Place
from shapeguard.regions.requirements import Span
from shapeguard.regions.rewriting import RESULT
from shapeguard.regions.scopes import Obstacle
from shapeguard.regions.sequences import MOST_UNROLLED_TURNS, Sequences
from shapeguard.regions.state import Watched
from shapeguard.regions.symbols import settled
from shapeguard.regions.tracing import Tracing

_MOST_PEELED_TURNS = 2


class Repeating(Branching):
    def __init__(self, tracing: Tracing) -> None:
        super().__init__(tracing)
        self.sequences = Sequences(tracing)

    def loop(self, site: Site, iterable: object, turn: Turn, otherwise: Body | None) -> Jump | None:
        place = self._place(site, turn)
        jump = self._over(place, site, iterable, turn, (turn,))
        return self._after(place, site, jump, otherwise)

    def _over(
        self, place: Place, site: Site, iterable: object, turn: Turn, roots: Sequence[object]
    ) -> Jump | None:
        """Runs the turns. The jump that it gives tells whether the loop was left early."""
        if type(iterable) is Choice:

            def over(each: object) -> Jump:
                return self._over(place, site, each, turn, roots) or NO_JUMP

            return self._settled(self._tracing.for_each_option(over, iterable, roots=roots))
        sequence, reason = self.sequences.of(iterable), self._plan.reason(place)
        if sequence and not sequence.has_end and (workers := self._capture.threads.workers).is_busy:
            # It may poll for another thread, and would be a region with no end.
            sequence, iterable = None, map(workers.note_turn, self._capture.iterate(iterable))
        if sequence and not reason and (sequence.is_worth_a_region or place in self._plan.rolled):
            for each in sequence.with_parts():
                each.used_by = place
            body = self._body(site, lambda index: turn(sequence.item(index)), roots)
            if type(iterable) not in (range, SymbolicRange):
                body = body._replace(index_name="index")
            left = self._region(place, site, sequence.span, body)
            sequence.refuse_growth()
            return left
        if sequence and sequence.has_end and reason:
            self._guard_trip_count(place, sequence.span.turn_count, reason)
        self._tracing.iterated.append(iterable)
        position = len(self._tracing.iterated) - 1
        items, jump = iter(self._capture.iterate(iterable)), None
        for item in items:
            if jump is None:
                jump = self._left(turn(item))
            else:
                jump = self._unless_left(place, site, jump, partial(turn, item), (*roots, item))
            if jump is not None and jump.ends_loop is True:
                break
            if jump is not None and sequence and not reason:
                self._plan.rolled.add(place)
                self._plan.retrace()
            # Its items are taken whether or not the loop has ended, so that must not matter.
            is_shared = items is iterable and not site[5]
            if jump is not None and (is_shared or (type(items) is GeneratorType and not sequence)):
                raise unsupported("the data decides how far this loop advances an iterator")
        self._tracing.iterated[position] = None
        return jump

    def unrolled(self, iterable: object, reason: str) -> object:
        """Guards the trip count of a loop that Python itself runs, and gives `iterable` back."""
        sequence = self.sequences.of(iterable)
        if type(iterable) is list:
            self._tracing.iterated.append(iterable)
        elif sequence and sequence.has_end and _C.hint(sequence.span.turn_count) is not None:
            self._guard_trip_count(self._tracing.here("unrolled"), sequence.span.turn_count, reason)
        return iterable

    def _guard_trip_count(self, place: Place, count: Size, reason: str) -> None:
        self._tracing.loop_count += 1
        if (hint := _C.hint(count)) is None:
            self._tracing.decided(place, count > 0)
            raise DataDependentError(f"this loop needs a plain trip count, because {reason}")
        self._tracing.unrolled_test(place, settled(count == hint), reason)

    def _left(self, jump: Jump | None) -> Jump | None:
        return self._settled(jump and Jump(jump.ends_loop, jump.ends_loop, jump.returns))

    def _unless_left(
        self, place: Place, site: Site, jump: Jump | None, rest: Body, roots: Sequence[object]
    ) -> Jump | None:
        if (jump := self._left(jump)) is None or jump.ends_loop is True:
            return jump or self._left(rest())
        own = place._replace(column=(place.column, "left"))
        return self._either(
            own, site[2], jump.ends_loop, lambda: jump, lambda: self._left(rest()), roots
        )

    def _after(
        self, place: Place, site: Site, jump: Jump | None, otherwise: Body | None
    ) -> Jump | None:
        returned = self._settled(jump and Jump(jump.returns, jump.returns, jump.returns))
        if otherwise is None or (jump is not None and jump.ends_loop is True):
            return returned
        if jump is None:
            return otherwise()
        own = place._replace(column=(place.column, "else"))
        return self._either(own, site[2], jump.ends_loop, lambda: returned, otherwise, (otherwise,))

    def _body(
        self, site: Site, turn: Callable[[Size], Jump | None], roots: Sequence[object]
    ) -> loops.Body:
        def run(index: Size, watched: Watched | None) -> Jump | None:
            jump = self._settled(turn(index))
            if watched is not None:
                watched.clear(unread_after(jump or NO_JUMP, site[2]))
            return jump

        return loops.Body(run, roots, site[3], site[2][0], site[4])

    def _region(
        self,
        place: Place,
        site: Site,
        span: Span,
        body: loops.Body,
        peeled: int = 0,
        test: Callable[[], Condition] | None = None,
    ) -> Jump | None:
        tracing, plan = self._tracing, self._plan
        tracing.loop_count += 1
        if span.has_turns is False:
            return None
        count = None if span.stop is None else span.turn_count
        if count is None or _C.hint(count) is not None:
            tracing.avoidable[place] = None
        if type(count) is int:
            tracing.plain.add(place)
        if peeled >= plan.peeled[place]:
            loop = Loop(tracing, place, span, body, peeled < _MOST_PEELED_TURNS)
            loop.test = test

            def trace(watched: Watched) -> Jump:
                watched.clear([RESULT])
                return loop.trace(watched)

            try:
                jump = tracing.watching(place, body.roots, trace)
                return self._left(Jump(*map(self._capture.symbol, jump)))
            except FirstTurnDiffers:
                pass
            except HasCount:
                raise
            except (Exception, SystemExit) as error:
                is_refusal = isinstance(error, REFUSALS) and (peeled or type(error) is not Obstacle)
                if is_refusal or peeled >= _MOST_PEELED_TURNS:
                    tracing.stop(place, error, at_any_size=bool(is_refusal))
                # Peel a turn off: if that turn raises the error, no region is needed.
                plan.peeled[place] = peeled + 1
                plan.retrace()

        def first_turn() -> Jump | None:
            later = span._replace(start=span.start + span.step)
            rest = partial(self._region, place, site, later, body, peeled + 1, test)
            with nullcontext() if plan.peeled[place] else tracing.in_loop(place):
                jump = body.turn(span.start, None)
            return self._unless_left(place, site, jump, rest, body.roots)

        cond: Condition = span.has_turns
        if _C.hint(cond) is not None and (
            plan.peeled[place] or not tracing.keeps_hinted_arms(True)
        ):
            cond = bool(cond)
        own = place._replace(column=(place.column, peeled))
        return self._either(own, site[2], cond, first_turn, lambda: None, body.roots)

    def repeat(
        self, site: Site, test: Callable[[], object], body: Body, otherwise: Body | None
    ) -> Jump | None:
        place, plan = self._place(site, body), self._plan
        turns, jump, workers = 0, None, self._capture.threads.workers
        while jump is None:
            if place in plan.rolled and plan.reason(place) is None:
                jump = self._while_region(place, site, test, body)
                break
            records = self._tracing.recorder.env._record_count
            cond, turns = workers.note_turn(self.truth(test())), turns + 1
            if cond is not False and type(cond) is bool:
                jump = self._left(body())
            is_open = type(cond) is not bool or (jump is not None and jump.ends_loop is not True)
            is_guarded = self._tracing.recorder.env._record_count > records and turns > 2
            # A loop that polls for another thread would be a region with no end.
            is_long = turns > MOST_UNROLLED_TURNS and not workers.is_busy
            if plan.reason(place) is None and (is_open or is_guarded or is_long):
                plan.rolled.add(place)
                plan.retrace()
            if type(cond) is not bool:
                cond = self._tracing.unrolled_test(place, cond)
                jump = self._left(body()) if cond else None
            if jump is not None and not self._tracing.unrolled_test(place, jump.ends_loop):
                jump = None
            if not cond:
                break
        return self._after(place, site, self._settled(jump), otherwise)

    def _while_region(
        self, place: Place, site: Site, test: Callable[[], object], body: Body
    ) -> Jump | None:
        tests: list[Condition] = []
        # A turn ends as by `break` when the test fails, and this tells the two apart.
        is_exhausted = CellType(False)

        def exhausted() -> Jump:
            is_exhausted.cell_contents = True
            return self.BREAK

        def turn(index: object) -> Jump | None:
            tests.append(cond := self.truth(test()))
            own = self._tracing.place(place.filename, place.line, "test")
            return self._either(own, site[2], cond, body, exhausted, roots)

        roots = test, body, is_exhausted
        try:
            made = self._body(site, turn, roots)
            jump = self._region(place, site, Span(0, None, 1), made, test=lambda: tests[-1])
        except HasCount as found:
            start, count = found.args
            jump = self._region(place, site, Span(start, count, 1), self._body(site, turn, roots))
            # The final, failing test is traced once more, for its side effects.
            return self._unless_left(place, site, jump, lambda: turn(None), roots) and self._broken(
                jump, is_exhausted
            )
        return self._broken(jump, is_exhausted)

    def _broken(self, jump: Jump | None, is_exhausted: CellType) -> Jump | None:
        if jump is None:
            return None
        left = jump.ends_loop & _C.sym_not(self._capture.symbol(is_exhausted.cell_contents))
        return self._settled(Jump(left, left, jump.returns))
