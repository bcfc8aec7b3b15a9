"""What the regions of one trace share."""

from __future__ import annotations

import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NoReturn, TypeVar

from shapeguard import _C
from shapeguard.adapters.joins import ArrayType, Joins
from shapeguard.capture import Capture
from shapeguard.errors import DataDependentError, UnsupportedError
from shapeguard.failures import describe_place
from shapeguard.graph import control
from shapeguard.graph.graph import Node
from shapeguard.graph.recorder import Note, Recorder, unsupported, user_place
from shapeguard.inputs import PLAIN_CLASS, ArrayMeta, Condition, Description, Size
from shapeguard.missing import MISSING
from shapeguard.regions import requirements
from shapeguard.regions.branches import Arm, Branch
from shapeguard.regions.choices import Choice
from shapeguard.regions.items import Item, Unlike, without
from shapeguard.regions.lists import GrownList, described
from shapeguard.regions.patterns import FormsDiffer, Template
from shapeguard.regions.plan import UNROLLED, Place, Plan, raised_at
from shapeguard.regions.scopes import Checkpoint, Claim, Origin, Scope
from shapeguard.regions.state import Holding, State, Watched, are_same, has_watched_attributes
from shapeguard.regions.symbols import Symbols, any_of, settled

T = TypeVar("T")
# One of the capture's hooks, or what it calls in place of a function.
Hook = Callable[..., object]
_PLACE = re.compile(r"  (at )?\S.*?:\d+\b")
_NUMBER_CLASS = PLAIN_CLASS | {each: each for each in PLAIN_CLASS.values()}


class _StartAgain(BaseException):
    """The region of `watched` puts everything back, calls `prepare`, and starts again."""

    def __init__(self, watched: Watched, prepare: Callable[[], object]) -> None:
        self.watched, self.prepare = watched, prepare


class Tracing:
    def __init__(self, plan: Plan, capture: Capture, joins: Sequence[Joins]) -> None:
        assert capture.recorder is not None
        self.plan, self.capture, self.joins = plan, capture, joins
        self.recorder: Recorder = capture.recorder
        self.symbols = Symbols(self.recorder.env)
        self.scopes: list[Scope] = []
        self.watches: list[Watched] = []
        self.loop: Place | None = None
        # The regions that unrolling, or a guard, could take the place of.
        self.avoidable: dict[Place, None] = {}
        # The loops whose trip count is a plain number.
        self.plain: set[Place] = set()
        # The loops over a size, and those among them that only stand for `list(x)` or `[x] * n`.
        self.loop_count = self.implied_loop_count = 0
        self.index_names: dict[str, str] = {}
        self.has_choices = self.has_cut_formulas = False
        # The lists that a real iterator may be part of the way through.
        self.iterated: list[object] = []
        # The line that last stored an item in a container, by its id.
        self.changed_at: dict[int, str] = {}
        # By id: each proxy or container that a region made to stand for several, and that region.
        self.joined: dict[int, tuple[object, Place | None]] = {}
        # The items of a loop that eager would refuse a write to, and the loop.
        self.unwritable: dict[Node, Place] = {}
        # For each object that may have a second name: a test that it is unchanged, and its region.
        self._frozen: list[tuple[Callable[[], bool], Place | None]] = []
        # The ids of the containers among those.
        self.frozen_containers: set[int] = set()
        self._places: list[Place] = []
        self._restart: _StartAgain | None = None

    # Values.

    def number_class(self, value: object) -> type | None:
        return _NUMBER_CLASS.get(type(self.capture.symbol(value)))

    def array_type(self, value: object) -> ArrayType | None:
        return next(filter(None, (each.type_of(value) for each in self.joins)), None)

    def identity(self, array: object) -> list[object]:
        return [each.identity(array) for each in self.joins]

    def as_index(self, value: object) -> Size | None:
        """The plain or symbolic int that `value` gives as an index, or None."""
        if self.number_class(value) is int:
            index: Size = self.capture.symbol(value)
            return index
        kind = self.array_type(value)
        return None if kind is None else kind.joins.index(value)

    @cached_property
    def limits(self) -> list[Size]:
        """Upper bounds that a proof tries for an index: each symbolic input size, and that less
        one."""
        if self.plan.purpose != "proof":
            return []
        shapes = (getattr(each.meta["val"], "shape", ()) for each in self.recorder.placeholders)
        sizes = {repr(n): n for shape in shapes for n in shape if type(n) is not int}
        return [n - less for n in sizes.values() for less in (0, 1)]

    def owns(self, container: object) -> bool:
        """Whether the function has made it, and the trace holds its items."""
        outside = self.capture.outside
        return id(container) not in outside.holders and id(container) not in outside.arguments

    def argument(self, value: object) -> object:
        kind = self.array_type(value)
        return self.capture.symbol(value) if kind is None else self.handed_over(kind, value)

    def handed_over(self, kind: ArrayType, array: object) -> object:
        self._keep_shape(array)
        return kind.joins.handed_over(array)

    def stand_in(self, kind: ArrayType, node_for: Callable[[ArrayMeta], Node]) -> Any:
        made = kind.joins.stand_in(kind, node_for)
        self._keep_shape(made)
        if not kind.joins.counts_references:
            return self.note_joined(made)
        forget = partial(self.joined.pop, id(made))
        self.joined[id(made)] = weakref.ref(made, forget), self.innermost
        return made

    def note_joined(self, value: T) -> T:
        self.joined[id(value)] = value, self.innermost
        return value

    def refuse_identity(self, value: object) -> None:
        if id(value) in self.joined:
            reason = f"it matters which object it leaves\n  {user_place()}"
            if (place := self.joined[id(value)][1]) is None:
                raise UnsupportedError(reason)
            self.stop(place, reason)

    def refuse_particular(self, holder: object, name: object) -> None:
        if id(holder) in self.joined and any(name in each.particulars for each in self.joins):
            self.refuse_identity(holder)

    def takes_attributes(self, value: object) -> bool:
        return any(each.takes_attributes(value) for each in self.joins)

    def refuse_unwatched(self, holder: object) -> None:
        """Called before an attribute of `holder` changes."""
        is_followed = id(holder) in self.capture.outside.holders or self.capture.is_array(holder)
        is_watched = has_watched_attributes(holder) or self.takes_attributes(holder)
        if self.scopes and not (is_followed or is_watched):
            raise unsupported(f"it changes a {type(holder).__name__}, which cannot be put back")

    def item_of(self, item: T, place: Place) -> T:
        """Notes `item` as one of the views that an array was cut into, and gives it back."""
        kind = self.array_type(item)
        if kind is not None and kind.joins.is_unwritable_as_a_piece(item):
            self.unwritable[kind.joins.node_of(item)] = place
        return item

    def record_result(
        self, kind: ArrayType | type, target: Callable[..., object], *args: object
    ) -> object:
        """Records a call whose result is an array of type `kind`, or a Python number of that
        class."""
        recorder = self.recorder
        if isinstance(kind, type):
            return self.capture.presented(recorder.read(kind, target, args))

        def node_for(val: ArrayMeta) -> Node:
            recorder.bind_sizes(node := recorder.call(target, args, {}, val))
            return node

        return self.stand_in(kind, node_for)

    def _keep_shape(self, array: object) -> None:
        if any(before := self.identity(array)):
            self._frozen.append((lambda: self.identity(array) == before, self.innermost))

    def freeze(self, container: object, place: Place | None = None) -> None:
        holding = Holding(container, "")
        self.frozen_containers.add(id(container))

        def is_unchanged() -> bool:
            is_held = id(container) in self.capture.outside.holders
            return not is_held and are_same(holding.read(), holding.initial)

        self._frozen.append((is_unchanged, place or self.innermost))

    @property
    def innermost(self) -> Place | None:
        return self._places[-1] if self._places else None

    def check_frozen(self) -> None:
        for is_unchanged, place in self._frozen:
            if not is_unchanged():
                reason = "an object that may have two names after it is changed by one of them"
                if place is None:
                    raise UnsupportedError(reason)
                self.stop(place, reason)

    # Giving up.

    def stop(self, place: Place, why: str | BaseException, *, at_any_size: bool = True) -> NoReturn:
        self.retrace_with_formulas()
        if self.plan.reason(place) is not None:  # so that the attempts come to an end
            raise unsupported(reason_for(why))
        self.plan.stop(place, reason_for(why), at_any_size=at_any_size)

    def retrace_with_formulas(self) -> None:
        """If a long formula was replaced by a symbol, that may be the cause, so retraces keeping
        them."""
        if self.has_cut_formulas:
            self.plan.keeps_formulas = True
            self.plan.retrace()

    def _refuse_imprecise(self, cond: Condition, origin: _C.Guard | Origin) -> None:
        """Unrolls the loop if `cond` is about a number for which the loop has left no formula."""
        place = self.symbols.imprecise_since(cond)
        if place is not None and (self.plan.purpose == "proof" or place in self.plain):
            where = describe_place(origin.filename, origin.lineno)
            self.stop(place, f"a size or a number that it changes has no formula\n  {where}")

    def note_assumed(self, cond: Condition, origin: _C.Guard | Origin) -> None:
        """A proof may assume something of the data, but not of a size that data only chose."""
        self._refuse_imprecise(cond, origin)
        place = self.symbols.steered_by(cond)
        if place is not None and origin.kind != "check":
            self.recorder.steered_needs.append(
                (Note(origin.message or "", origin.filename, origin.lineno), place[:2])
            )

    def cannot_join(self, difference: FormsDiffer) -> UnsupportedError:
        holding = difference.holding
        what = f"the {type(holding.target).__name__} has other entries on one path than on another"
        if type(holding.target) is tuple:
            what = f"only one path sets {holding.label!r}"
        where = self.changed_at.get(id(holding.target)) or user_place()
        return UnsupportedError(f"{what}\n  {where}")

    # Regions.

    def place(self, filename: str, line: int, column: object) -> Place:
        return Place(filename, line, column, self.loop)

    def here(self, label: object) -> Place:
        """The program's line that is running."""
        code, line = _C.user_location()
        return self.place(code.co_filename, line, label)

    def marker(
        self,
        place: Place,
        target: Callable[..., NoReturn],
        args: Sequence[object],
        val: Description = None,
        name: str = "",
    ) -> Node:
        node = self.recorder.call(target, tuple(args), {}, val)
        node.meta |= {"location": (place.filename, place.line), "name": name}
        return node

    def demand(self, claims: list[Claim], place: Place) -> None:
        requirements.demand(self, claims, place)

    @contextmanager
    def in_loop(self, place: Place) -> Iterator[None]:
        depth, outer = 0, self.loop
        while outer is not None:
            depth, outer = depth + 1, outer.loop
        if depth >= control.MAX_LOOP_DEPTH:
            raise unsupported(f"its loops nest deeper than the limit of {control.MAX_LOOP_DEPTH}")
        outer, self.loop = self.loop, place
        try:
            yield
        finally:
            self.loop = outer

    def watching(self, place: Place, roots: Sequence[object], trace: Callable[[Watched], T]) -> T:
        while True:
            watched, checkpoint = Watched(self, roots), Checkpoint(self.recorder)
            self.watches.append(watched)
            self._places.append(place)
            try:
                try:
                    return trace(watched)
                finally:
                    if self._restart is not None:  # a bare `except` may have swallowed it
                        raise self._restart
            except FormsDiffer as difference:
                raise self.cannot_join(difference) from None
            except Unlike as unlike:
                raise unsupported(f"a list of varying length holds {unlike}") from None
            except _StartAgain as signal:
                if signal.watched is not watched:
                    raise
                self._restart, prepare = None, signal.prepare
                checkpoint.roll_back()
                watched.restore({})
            finally:
                self.watches.pop()
                self._places.pop()
            prepare()

    def start_again(self, watched: Watched, prepare: Callable[[], object]) -> NoReturn:
        self._restart = self._restart or _StartAgain(watched, prepare)
        raise self._restart

    def template(self, watched: Watched, states: Sequence[State], copies: bool = False) -> Template:
        try:
            return Template(self, watched, states, copies=copies)
        except FormsDiffer as difference:
            if self.can_grow(items := difference.holding.target):
                longest = max((each.children for each in difference.forms), key=len)
                self.grow(items, described(self, longest[-1:]))
            raise

    def can_grow(self, items: object) -> bool:
        return type(items) is list and self.owns(items) and id(items) not in map(id, self.iterated)

    def grow(self, items: list[object], more: Item) -> NoReturn:
        """Restarts the outermost region that can reach the list, with the list as a `GrownList`."""
        regions = zip(self.watches, self._places, strict=True)
        watched, place = next(each for each in regions if id(items) in each[0].reached)
        more = without(more, partial(self.symbols.unbacked, since=watched.since))
        self.start_again(watched, partial(GrownList.holding, self, place, items, more))

    def branched(
        self,
        place: Place,
        cond: Condition,
        arms: Sequence[Arm],
        roots: Sequence[object],
        **options: bool,
    ) -> Any:
        """Keeps both arms, unless the facts decide or the plan says otherwise."""
        if type(cond := settled(cond)) is not bool and self.plan.reason(place) is None:
            if _C.hint(cond) is not None:
                self.avoidable[place] = None
            return Branch(self, place, cond, arms).trace(roots, **options)
        return arms[not self.decided(place, cond)](None)

    def decided(self, place: Place, cond: Condition) -> bool:
        if _C.hint(cond) is None and (reason := self.plan.reason(place)) is not None:
            where = describe_place(place.filename, place.line)
            raise DataDependentError(
                f"this depends on data, and cannot be traced for both answers\n  {where}\n"
                f"That is because {reason}"
            )
        return bool(cond)

    def unrolled_test(self, place: Place, cond: Condition, reason: str | None = None) -> bool:
        """Decides an unrolled loop's test, with a guard that says why the loop has no region."""
        if type(cond) is bool or (hint := _C.hint(cond)) is None:
            return self.decided(place, cond)
        message = f"{UNROLLED}, because {reason or self.plan.reason(place)}"
        held = cond if hint else _C.sym_not(cond)
        self.recorder.env._restore(held, False, "branch", place.filename, place.line, message)
        return bool(hint)

    def internal_branch(
        self,
        place: Place,
        cond: Condition,
        first: Callable[[], object],
        second: Callable[[], object],
    ) -> object:
        """A branch that the function did not write, whose arms change none of its state."""
        if self.plan.purpose == "proof" and _C.hint(cond) is not None:
            return first() if cond else second()
        return self.branched(place, cond, (lambda _: first(), lambda _: second()), ())

    def for_each_option(
        self, function: Callable[..., object], *args: object, roots: Sequence[object] = ()
    ) -> Any:
        """`function(*args)`, traced in an arm of its own for each option of a `Choice` in
        `args`."""
        at = next((at for at, each in enumerate(args) if type(each) is Choice), None)
        if at is None:
            return function(*args)
        place = self.here("choice")

        def among(
            options: list[tuple[Condition, object]], watched: Watched | None = None
        ) -> object:
            if len(options) == 1:
                if options[0][1] is MISSING:
                    raise UnboundLocalError("a variable is read that this path has not assigned")
                given = *args[:at], options[0][1], *args[at + 1 :]
                return self.for_each_option(function, *given, roots=roots)
            half = len(options) // 2
            cond = any_of(cond for cond, _ in options[:half])
            arms = partial(among, options[:half]), partial(among, options[half:])
            if _C.hint(cond) is not None and not self.keeps_hinted_arms(is_own=True):
                return arms[not cond]()
            return self.branched(place, cond, arms, (*args, *roots), trusts_errors=True)

        return among(Choice.possible(args[at]))

    def keeps_hinted_arms(self, is_own: bool = False) -> bool:
        """Whether a branch on sizes keeps both arms. `is_own`: a region itself made the branch."""
        if self.plan.purpose == "proof":
            return self.plan.merges
        return is_own or self.loop is not None


def reason_for(why: str | BaseException) -> str:
    if isinstance(why, str):
        return why
    lines = str(why).splitlines() or [""]
    if isinstance(why, (UnsupportedError, DataDependentError)):
        head, _, cause = str(why).rpartition("That is because ")
        places = [each for each in lines[1:] if _PLACE.match(each)]
        return cause if head else "\n".join(lines[:1] + places[:1])
    where = describe_place(*place) if (place := raised_at(why)) else user_place()
    return f"it raises {type(why).__name__}: {lines[0][:200]}\n  {where}"
