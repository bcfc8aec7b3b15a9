"""Connects regions to the capture: when they are switched on, and the hooks that they replace."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from shapeguard import _C
from shapeguard.adapters.joins import Joins
from shapeguard.capture import Capture, operators
from shapeguard.capture.control import Control
from shapeguard.capture.holders import Entries, Holder
from shapeguard.capture.hooks import Target
from shapeguard.capture.ranges import SymbolicRange
from shapeguard.errors import DataDependentError, UnsupportedError
from shapeguard.graph.graph import Node
from shapeguard.graph.recorder import unsupported, user_place
from shapeguard.missing import MISSING
from shapeguard.regions import finishing
from shapeguard.regions.branches import REFUSALS
from shapeguard.regions.calls import Calls
from shapeguard.regions.choices import Choice, select
from shapeguard.regions.collecting import Collecting
from shapeguard.regions.comprehensions import Comprehending
from shapeguard.regions.lists import GrownList
from shapeguard.regions.lookups import Lookups
from shapeguard.regions.pieces import Pieces, as_result, give_up
from shapeguard.regions.plan import Plan, Retrace
from shapeguard.regions.rewriting import RegionRewriter
from shapeguard.regions.sequences import MOST_UNROLLED_TURNS
from shapeguard.regions.tracing import Tracing, reason_for

T = TypeVar("T")

_NOT_REWRITTEN = "it is in a generator, a dict or set comprehension, or code that needs its frame"
# These hooks give a value, so each option of a `Choice` can call them in an arm of its own.
_CALLED_FOR_EACH_OPTION = ("binary", "unary", "attribute", "item", "same", "contains")
# Python's own syntax uses what these hooks give, so a `Choice` must be decided first.
_NEEDING_ONE_OPTION = (
    *("iterate", "unpack", "key", "mapping", "context", "subject"),
    *("truth", "library_truth"),
)


class WithoutRegions(Control):
    """Traces with no regions, until the function shows that it could use one."""

    def __init__(self, plan: Plan, capture: Capture) -> None:
        self._plan, self._capture = plan, capture
        self._turns = 0

    def note_loop(self, iterable: Any = None) -> None:
        capture, cls = self._capture, type(iterable)
        assert capture.recorder is not None
        if iterable is None:
            self._turns += 1
            is_wanted = capture.recorder.env._symbol_count or self._turns > MOST_UNROLLED_TURNS
        elif cls is range:
            is_wanted = bool(iterable[MOST_UNROLLED_TURNS:])
        elif capture.is_array(iterable) and iterable.ndim:
            length = iterable.shape[0]
            is_wanted = type(length) is not int or length > MOST_UNROLLED_TURNS
        else:
            is_nested = cls is np.ndindex or cls is itertools.product
            is_wanted = cls is SymbolicRange or (is_nested and capture.recorder.env._symbol_count)
        if is_wanted and not capture.is_concrete:
            self._plan.activate()

    def run(self, trace: Callable[[], T]) -> T:
        try:
            made = trace()
        except Exception as error:
            needs_data = any(isinstance(x, DataDependentError) for x in (error, error.__context__))
            if not (self._is_wanted or needs_data):
                raise
            self._plan.activate()
        if self._is_wanted:
            self._plan.activate()
        return made

    @property
    def _is_wanted(self) -> bool:
        assert self._capture.recorder is not None
        return self._plan.is_retracing or self._capture.recorder.has_fixed_a_count


class Regions(Comprehending):
    rewriter = RegionRewriter

    def __init__(self, plan: Plan, capture: Capture, joins: Sequence[Joins]) -> None:
        super().__init__(Tracing(plan, capture, joins))
        self._collecting = Collecting(self, self._tracing)
        self._calls = Calls(self, self._tracing, self._collecting)

    def run(self, trace: Callable[[], T]) -> T:
        plan = self._plan
        try:
            made = trace()
        except (Retrace, Exception) as error:
            if plan.failure is not None:
                raise plan.failure from None
            if plan.is_retracing:
                raise Retrace from None
            if isinstance(error, (*REFUSALS, TypeError, AttributeError)):
                self._retrace_without_avoidable_regions(error)
            raise
        if plan.failure is not None or plan.is_retracing:
            raise plan.failure or Retrace
        return made

    def _retrace_without_avoidable_regions(self, error: BaseException) -> None:
        """Less is known after a region than after its unrolled turns, which may be why it
        failed."""
        self._tracing.retrace_with_formulas()
        if places := [each for each in self._tracing.avoidable if not self._plan.reason(each)]:
            self._plan.stopped.update(dict.fromkeys(places, reason_for(error)))
            self._plan.retrace()

    def finish(self, output: Node) -> None:
        finishing.finish(self._tracing, output)

    def zipped(self, function: object, rows: object, /, **named: object) -> object:
        return self._collecting.zipped(function, rows, named)

    # What the capture reports.

    def note_loop(self, iterable: object = None) -> None:
        self.unrolled(iterable, "its items are taken one by one")

    def note_store(self, holder: Entries, key: object) -> None:
        for each in self._tracing.watches:
            each.add_entry(holder, key)

    def note_container(self, container: object) -> None:
        for each in self._tracing.watches:
            each.add(container)

    def note_copy(self, holder: Holder, *parts: Entries | None) -> None:
        """A copy made in a region would start with stores that cannot be undone, so the region
        starts again with the copy made before it."""
        for watched in self._tracing.watches[:1]:
            if any(each is not None and watched.follows(each) for each in (holder, *parts)):
                self._tracing.start_again(watched, holder.whole)

    def note_signal(self) -> None:
        if self._tracing.watches:
            raise unsupported("it sets or clears an event")

    def note_identity(self, value: object) -> None:
        self._tracing.refuse_identity(value)

    def outcome(self, value: object, argument: Callable[[object], object]) -> object:
        if isinstance(holder := self._capture.outside.holders.get(id(value)), GrownList):
            return holder.as_result()
        if type(value) is Pieces:
            return as_result(value)
        if type(value) is not Choice:
            return NotImplemented
        options = Choice.possible(value)
        is_on_sizes = all(_C.hint(cond) is not None for cond, _ in options)
        if is_on_sizes and not self._tracing.keeps_hinted_arms(is_own=True):
            options = [next(each for each in options if each[0])]  # so that its shape is known

        if any(each is MISSING for _, each in options):
            raise UnsupportedError("the result holds a variable that not every path assigns")
        return select(self._tracing.recorder, options, argument)

    # Hooks.

    def with_hooks(self, usual: dict[str, Any]) -> dict[str, object]:
        tracing = self._tracing
        tracing.symbols.input_count = tracing.recorder.env._symbol_count
        lookups = Lookups(self, tracing)
        own = usual | {"iterate": partial(self._iterate, usual["iterate"])}
        for name in ("item", "attribute", "same", "contains", "binary", "field"):
            own[name] = partial(getattr(lookups, name), usual[name])
        own["binary"] = partial(self._collecting.binary, own["binary"])
        own |= {
            name: partial(tracing.for_each_option, own[name]) for name in _CALLED_FOR_EACH_OPTION
        }
        own["binary"] = _C.OperatorCall(own["binary"])
        for name in ("callee", "library_callee"):
            own[name] = partial(self._calls.callee, usual[name])
        for name in ("validated", "library_validated"):
            own[name] = partial(self._validated, usual[name])
        for name in _NEEDING_ONE_OPTION:
            own[name] = partial(self._with_one_option, own[name])
        own["truth"] = partial(self._plain_truth, own["truth"])
        own["items"] = partial(self._items, lookups)
        own["attributes"] = partial(self._attributes, usual["attributes"])
        return own

    def _with_one_option(self, hook: Callable[..., object], value: object, *args: object) -> Any:
        if type(value) is Choice:
            value = next(each for cond, each in Choice.possible(value) if cond)
        if type(value) is Pieces:
            give_up(value)
        return hook(value, *args)

    def _plain_truth(self, usual: Callable[[object], bool], value: object) -> bool:
        """For a test that is left as Python's own."""
        try:
            return usual(value)
        except DataDependentError as error:
            raise DataDependentError(f"{error}\nThat is because {_NOT_REWRITTEN}") from None

    def _attributes(self, usual: Callable[[object], Target], holder: object) -> Target:
        """For a store or a deletion."""
        self._tracing.refuse_unwatched(holder)
        return usual(holder)

    def _iterate(self, usual: Callable[..., object], value: object, *nesting: object) -> Any:
        return usual(self.unrolled(value, _NOT_REWRITTEN), *nesting)

    def _items(self, lookups: Lookups, holder: object) -> Target:
        if type(holder) is dict:
            self._tracing.changed_at[id(holder)] = user_place()

        def action(name: str, *args: object) -> object:
            usual = partial(operators.subscript, self._capture, name)
            return self._tracing.for_each_option(partial(lookups.at_key, usual), *args)

        names = ("__getitem__", "__setitem__", "__delitem__")
        return Target(holder, *(partial(action, name) for name in names))

    def _validated(self, usual: Callable[..., bool], value: object, passes: bool) -> bool:
        tracing = self._tracing
        if type(value) is Choice or tracing.number_class(value):
            cond = self.truth(value)
            if tracing.symbols.unbacked(cond, tracing.symbols.input_count):
                _C.check(cond if passes else _C.sym_not(cond), operators.RAISES)
                return passes
            value = self._capture.presented(cond)
        return usual(value, passes)


def control_for(plan: Plan, capture: Capture, joins: Callable[[], Sequence[Joins]]) -> Control:
    control = Regions(plan, capture, joins()) if plan.is_active else WithoutRegions(plan, capture)
    control.is_for_proof = plan.purpose == "proof"
    return control
