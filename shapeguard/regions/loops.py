"""Traces the body of a loop once, for a turn that may be any of them.

A trial of the first turn shows what the loop changes. That is then carried, and the body is traced
until what was assumed at the start of a turn holds at its end.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import CellType
from typing import TYPE_CHECKING, Any, NamedTuple

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.capture.control import Jump
from shapeguard.graph import control
from shapeguard.graph.graph import Node, target_name
from shapeguard.graph.recorder import Note, unsupported
from shapeguard.inputs import Condition, Description, Scalar, Size
from shapeguard.ops import written
from shapeguard.regions.branches import as_number
from shapeguard.regions.carrying import Carried, are_equal
from shapeguard.regions.patterns import FormsDiffer, Leaf, Mismatch, Values
from shapeguard.regions.plan import Place
from shapeguard.regions.requirements import Span, leave_turn
from shapeguard.regions.scopes import Checkpoint, Scope
from shapeguard.regions.state import Sizes, State, Variable, Watched
from shapeguard.regions.symbols import Bound, is_total, settled
from shapeguard.symbols.expressions import substituted

if TYPE_CHECKING:
    from shapeguard.regions.tracing import Tracing

LOOP_ENDS = "the loop ends"
_MOST_PASSES = 16
_ORDERS = {"le": (1, 0), "lt": (1, 1), "ge": (-1, 0), "gt": (-1, 1)}
NO_JUMP = Jump(False, False, False)


class Body(NamedTuple):
    # Traces one turn, given its index and the watched state.
    turn: Callable[[Size, Watched | None], Jump | None]
    roots: Sequence[object]
    # The variables that a turn may read before it assigns them, and those that nothing reads.
    carried: Sequence[str]
    unread: Sequence[str]
    index_name: str


class FirstTurnDiffers(Exception):
    """The first turn is unlike the later ones, and needs a trace of its own."""


class HasCount(Exception):
    """A `while` turns out to take this many turns."""


class Loop:
    def __init__(
        self, tracing: Tracing, place: Place, span: Span, body: Body, may_peel: bool
    ) -> None:
        self._tracing, self._place, self._span, self._body = tracing, place, span, body
        self._recorder, self._symbols = tracing.recorder, tracing.symbols
        self._may_peel = may_peel
        # Set for a `while`: gives the test of the last turn that was traced.
        self.test: Callable[[], Condition] | None = None

    def trace(self, watched: Watched) -> Jump:
        """Gives whether it was left early, and whether by `return`."""
        self._watched, self._ending = watched, CellType(NO_JUMP)
        watched.add(self._ending)
        watched.holdings[-1].label = "left"
        watched.clear(self._body.unread)
        self._entry, self._checkpoint = watched.state(), Checkpoint(self._recorder)
        self._since = self._recorder.env._symbol_count
        self._is_of_data = any(map(self._symbols.of_data, self._span))
        self._writes: set[object] = set()
        self._states = [self._entry]
        self._first_facts: tuple[Condition, ...] = ()
        try:
            self._try_first_turn()
            for _ in range(_MOST_PASSES):
                if self._pass():
                    return self._ending.cell_contents  # type: ignore[no-any-return]
                self._undo()
        except (FirstTurnDiffers, HasCount):
            self._undo()
            raise
        raise unsupported("what its variables hold keeps changing from turn to turn")

    def _undo(self) -> None:
        self._checkpoint.roll_back()
        self._watched.restore(self._entry)

    def _turn(self, index: Size) -> tuple[State, Condition]:
        """The state after it, and whether the loop goes on."""
        tracing = self._tracing
        with tracing.in_loop(self._place):
            jump = self._body.turn(index, self._watched) or NO_JUMP
        self._ending.cell_contents = Jump(
            False, *(tracing.capture.presented(each) for each in jump[1:])
        )
        self._watched.clear(self._body.unread)
        return self._watched.state(), settled(_C.sym_not(jump.ends_loop))

    def _try_first_turn(self) -> None:
        span = self._span
        with Scope(self._tracing, span.has_turns):
            state, goes_on = self._turn(span.start)
            self._note_writes()
        if goes_on is False and self._may_peel:
            raise FirstTurnDiffers
        self._undo()
        self._learn(state, goes_on & span.reaches(span.start + span.step))

    def _note_writes(self) -> bool:
        """Whether this pass saw a new write. Earlier code may have taken that array for a
        constant."""
        nodes, count = self._checkpoint.nodes_since(), len(self._writes)
        self._writes |= {(x.meta["location"], target_name(x.target)) for x in nodes if written(x)}
        return len(self._writes) > count

    def _learn(self, state: State, *facts: Condition) -> None:
        """Widens the template, so that `state` fits it."""
        tracing, body = self._tracing, self._body
        self._states.append(state)
        try:
            self._template = tracing.template(self._watched, self._states, copies=True)
        except FormsDiffer as difference:
            if self._may_peel:
                raise FirstTurnDiffers from None
            raise tracing.cannot_join(difference) from None
        own = {each: name for name, each in self._watched.variables.items()}
        mixed = (
            x
            for x in self._template.mixed
            if not isinstance(x, Variable) or x not in own or own[x] in body.carried
        )
        if self._may_peel and len(self._states) == 2 and next(mixed, None):
            raise FirstTurnDiffers
        try:
            self._first = self._template.values_in(self._entry)
            self._checkpoint = Checkpoint(self._recorder)
            second = self._template.values_in(self._states[1])
        except Mismatch:
            raise unsupported("the values that its turns leave cannot be joined") from None
        self._checkpoint.roll_back()
        self._first_facts = facts or self._first_facts
        self._carried: dict[Leaf, Carried] = {}
        for leaf in filter(lambda each: each.cls, self._template.leaves):
            first = self._first.get(leaf)
            self._carried[leaf] = Carried(
                self._symbols, self._span, leaf, first, self._since, tracing.limits
            )
            if leaf in second:
                after = self._symbols.simplified(second[leaf], *self._first_facts)
                self._carried[leaf].guess_again(first, after)
                self._carried[leaf].is_of_contents |= bool(self._symbols.of_contents(after))

    def _pass(self) -> bool:
        """Traces a turn with a symbolic index. False if one of its assumptions turned out wrong."""
        tracing, span, symbols = self._tracing, self._span, self._symbols
        self._index = index = self._recorder.env.create_unbacked_symint()
        tracing.index_names[str(index)] = self._body.index_name
        if span.stop is not None:
            symbols.indices.add(str(index))
        else:
            (symbols.steered if self._is_of_data else symbols.imprecise)[str(index)] = self._place
        self._start = tracing.marker(self._place, control.loop, span, index, self._body.index_name)
        self._recorder.bind(index, self._start)
        self._slots: dict[Leaf, Node] = {}
        self._numbers: Values = {}
        changes = self._list_changes()
        with Scope(tracing, *span.facts(index)) as scope:
            scope.opener = self._start
            self._watched.restore(self._template.state_from(_Start(self)))
            state, goes_on = self._turn(index)
            is_new = self._note_writes() | (self._list_changes() != changes)
            try:
                self._next = self._template.values_in(state)
            except Mismatch:
                fits = False
            else:
                fits, is_new = True, self._check_guesses(goes_on) | is_new
                if not is_new:
                    self._conclude()
        if not fits:
            self._undo()
            self._learn(state)
        if is_new or not fits:
            return False
        if self.test is not None and (count := self._count_of(self.test())) is not None:
            raise HasCount(span.start, count)
        self._close(scope, goes_on)
        return True

    def _list_changes(self) -> int:
        return sum(x.target.changes for x in self._watched.holdings if isinstance(x, Sizes))

    def _check_guesses(self, goes_on: Condition) -> bool:
        """Tests each carried number's guess against this turn. True if any was wrong."""
        symbols, index, span = self._symbols, self._index, self._span
        symbols.note_test(goes_on, self._place)
        was_wrong = not self._is_of_data and bool(symbols.of_data(goes_on))
        self._is_of_data |= was_wrong
        was_wrong &= span.stop is None or bool(self._slots)
        with symbols.assuming(goes_on, span.reaches(index + span.step)) as is_possible:
            for leaf, carried in self._carried.items():
                after = self._next.get(leaf)
                if is_possible and not carried.holds(index, self._numbers[leaf], after):
                    was_wrong = True
                if not carried.is_of_data and symbols.of_data(after):
                    carried.is_of_data, was_wrong = True, was_wrong or carried.guess is None
                if not carried.is_of_contents and symbols.of_contents(after):
                    carried.is_of_contents, was_wrong = True, was_wrong or carried.guess is None
        return was_wrong

    def _conclude(self) -> None:
        """Finds the bounds and formulas that hold at the end of every turn, the last included."""
        self._bounds, self._exact = {}, set[Leaf]()
        for leaf, carried in self._carried.items():
            if (after := self._next.get(leaf)) is not None:
                self._next[leaf] = self._symbols.simplified(after)
                self._bounds[leaf] = [each for each in carried.bounds if known(each(after))]
                following = self._index + self._span.step
                if carried.guess and known(are_equal(after, carried.at(following))):
                    self._exact.add(leaf)

    def _count_of(self, test: Condition) -> Size | None:
        """The trip count of a `while` whose test is linear in the turn, as `i < n` is."""
        if type(test) is not _C.SymBool or (parts := _C.structure(test))[0] not in _ORDERS:
            return None
        index, symbols, (sign, margin) = self._index, self._symbols, _ORDERS[parts[0]]
        room = sign * (parts[2] - parts[1]) - margin
        if type(room) is not _C.SymInt or symbols.unbacked(room, self._since) != [str(index)]:
            return None
        first = substituted(room, {str(index): 0})
        step = first - substituted(room, {str(index): 1})
        is_linear = is_total(room) and known(step > 0) and known(room == first - step * index)
        return first // step + 1 if is_linear else None

    def _close(self, scope: Scope, goes_on: Condition) -> None:
        tracing, span = self._tracing, self._span
        self._goes_on = goes_on
        if span.stop is None:
            if goes_on is True:
                raise unsupported("it never ends")
            self._recorder.assumptions[Note(LOOP_ENDS, *self._place[:2])] = None
        self._end = tracing.marker(self._place, control.end_loop, (goes_on,))
        claims = leave_turn(tracing, scope, span, self._index, self._since, goes_on, self._place)
        # This comes first, since the facts then assumed about the results could imply the claims.
        tracing.demand(claims, self._place)
        self._results: dict[Leaf, Node] = {}
        state = self._template.state_from(_End(self))
        for leaf, node in self._slots.items():
            self._end.args += (self._given(self._next, leaf),)
            made = self._results.get(leaf) or Node(
                "call_function", control.result, (), {}, node.meta.copy()
            )
            made.args = (self._end,)
            self._recorder.nodes.append(made)
        self._watched.restore(state)

    def _given(self, values: Values, leaf: Leaf) -> object:
        return values.get(leaf) if leaf.cls is None else as_number(values.get(leaf, leaf.cls()))

    def slot(self, leaf: Leaf, val: Description) -> Node:
        """The node that gives the leaf at the start of a turn."""
        self._start.args += (self._given(self._first, leaf),)
        made = self._tracing.marker(self._place, control.carried, (self._start,), val, leaf.label)
        self._slots[leaf] = made
        return made

    def result(self, leaf: Leaf, val: Description) -> Node:
        """The node that gives the leaf after the loop. `_close` appends these in the slots'
        order."""
        nodes = self._recorder.nodes
        if leaf not in self._slots:  # the turns had a formula for it
            last = next(reversed(self._slots.values()), self._start)
            self.slot(leaf, None)
            nodes.insert(nodes.index(last) + 1, nodes.pop())
        self._results[leaf] = self._tracing.marker(self._place, control.result, (), val, leaf.label)
        return nodes.pop()

    def number_at_start(self, leaf: Leaf) -> object:
        if leaf not in self._numbers:
            carried = self._carried[leaf]
            if carried.guess is not None:
                self._numbers[leaf] = carried.at(self._index)
                for each in carried.assumed:
                    self._recorder.env._assume(each(self._numbers[leaf]))
            else:
                self._numbers[leaf] = self._unknown(carried, self.slot, carried.invariants)
            if leaf.is_size:
                self._recorder.env._assume(self._numbers[leaf] >= 0)
        return self._numbers[leaf]

    def _unknown(
        self,
        carried: Carried,
        node_for: Callable[[Leaf, Description], Node],
        bounds: Sequence[Bound],
    ) -> object:
        assert carried.leaf.cls is not None
        symbol, value = self._symbols.fresh(carried.leaf.cls)
        self._recorder.bind(symbol, node_for(carried.leaf, symbol))
        if not (carried.is_of_data or self._is_of_data):
            self._symbols.imprecise[str(symbol)] = self._place
        elif not carried.is_of_contents:
            self._symbols.steered[str(symbol)] = self._place
        for each in bounds:
            self._recorder.env._assume(each(symbol))
        return value

    def number_at_end(self, leaf: Leaf) -> object:
        carried, span, symbols = self._carried[leaf], self._span, self._symbols
        first, after, has_turns = carried.first, self._next.get(leaf), span.has_turns
        if after is None:
            return first if first is not None else self._given({}, leaf)
        is_counted = self._goes_on is True and span.stop is not None
        if leaf in self._exact and carried.guess is not None and carried.guess.grows:
            if type(carried.guess.value) is int and carried.guess.value == 0:
                return first
            if is_counted:
                return first + span.turn_count * carried.guess.value
        inner = symbols.unbacked(after, self._since)
        if is_total(after) and (not inner or (is_counted and inner == [str(self._index)])):
            last = substituted(after, {str(self._index): span.last}) if inner else after
            if first is None or has_turns is True:
                return self._simplified_total(last, first)
            if leaf.cls is not float:
                return self._simplified_total(_C.sym_ite(has_turns, last, first), first)
        bounds = [
            each
            for each in self._bounds[leaf]
            if first is None or symbols.proves(each(first), _C.sym_not(has_turns))
        ]
        if leaf.cls is not float and first is not None and has_turns is not True:
            bounds.append(lambda x: has_turns | (x == as_number(first)))
        return self._unknown(carried, self.result, [*bounds, *[lambda x: x >= 0] * leaf.is_size])

    def _simplified_total(self, value: Scalar, first: Any) -> Any:
        """Recognises a sum that covers the range, as the lengths of the slices `x[i : i + 256]`
        do."""
        if type(value) is _C.SymInt and first is not None and self._span.stop is not None:
            whole = first + self._span.stop - self._span.start
            if known(value == whole):
                return whole
        return self._symbols.simplified(value)


class _Start(NamedTuple):
    loop: Loop

    def number(self, leaf: Leaf) -> Any:
        return self.loop.number_at_start(leaf)

    def node(self, leaf: Leaf, val: Description) -> Node:
        return self.loop.slot(leaf, val)


class _End(NamedTuple):
    loop: Loop

    def number(self, leaf: Leaf) -> Any:
        return self.loop.number_at_end(leaf)

    def node(self, leaf: Leaf, val: Description) -> Node:
        return self.loop.result(leaf, val)
