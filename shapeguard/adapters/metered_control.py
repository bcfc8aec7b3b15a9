"""Loops and branches in a trace that keeps a ledger. It takes every turn, as eager does."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

from shapeguard import _C
from shapeguard.capture import Capture
from shapeguard.capture.control import Control
from shapeguard.capture.operators import is_settled
from shapeguard.capture.ranges import SymbolicRange
from shapeguard.errors import DataDependentError
from shapeguard.graph.ledger import Ledger, Turns, current_place
from shapeguard.graph.recorder import Recorder, user_place
from shapeguard.inputs import Size
from shapeguard.ops.data_sizes import DataSizes, is_from_data
from shapeguard.ops.sizes import LONGEST_AXIS_BITS

T = TypeVar("T")

# A model may have such a loop in each layer, so the whole graph is not searched for its bound.
_RECENT_NODES = 200


def take_every_turn(recorder: Recorder, ledger: Ledger, count: Size) -> None:
    """Takes a trip count from data to be at its upper bound, as if a router had hit every
    expert."""
    if is_from_data(count) and is_from_data(count := recorder.env.simplify(count)):
        most = recorder.env.simplify(DataSizes(recorder, _RECENT_NODES).most(count))
        _C.check(count == most)
        note = f"A loop over a size from data counts at its upper bound, {most}: {user_place()}"
        ledger.notes[note] = None


class MeteredControl(Control):
    def __init__(self, recorder: Recorder, capture: Capture, ledger: Ledger) -> None:
        self._recorder, self._capture, self._ledger = recorder, capture, ledger
        self._records_seen = 0

    def with_hooks(self, usual: dict[str, Any]) -> dict[str, object]:
        own: dict[str, Any] = {"truth": partial(self._truth, usual["truth"])}
        own["library_truth"] = partial(self._library_truth, usual["library_truth"])
        if self._ledger.loops is not None:
            own["iterate"] = partial(self._iterate, usual["iterate"], self._ledger.loops)
        return usual | own

    def note_loop(self, iterable: Any = None) -> None:
        if iterable is None:
            self._ledger.loops_over_size |= self._has_guarded_this_line()
        elif type(iterable) is range:
            self._ledger.counted_turns += len(iterable[: 1 << 32])
        elif type(iterable) is SymbolicRange:
            self._note_count(iterable.length())
        elif self._capture.is_array(iterable) and iterable.ndim:
            self._note_count(self._capture.symbol(iterable.shape[0]))

    def _note_count(self, count: Size) -> None:
        take_every_turn(self._recorder, self._ledger, count)
        env = self._recorder.env
        # Below this length, `ceil(n / 8)` in floats equals the same in integers.
        for each in _C.free_symbols(count):
            env._assume(each <= 2**LONGEST_AXIS_BITS)
        count = env.simplify(count)
        self._ledger.loops_over_size |= type(count) is not int
        self._ledger.counted_turns += _C.hint(count) or 0

    def _has_guarded_this_line(self) -> bool:
        env = self._recorder.env
        seen, self._records_seen = self._records_seen, env._record_count
        if seen == self._records_seen:
            return False
        self._ledger.counted_turns += 1
        return (env._records[-1].filename, env._records[-1].lineno) == current_place()

    def _truth(self, usual: Callable[[object], bool], value: object) -> bool:
        """Chooses an arm for a branch on a number from data. The front ends do so for an array."""
        cond = self._capture.symbol(value)
        cond = cond != 0 if type(cond) in (_C.SymInt, _C.SymFloat) else cond
        is_open = type(cond) is _C.SymBool and is_from_data(cond) and not is_settled(cond)
        if not is_open or (arm := self._ledger.choose_arm()) is None:
            return usual(value)
        _C.check(cond if arm else _C.sym_not(cond))
        return arm

    def _library_truth(self, usual: Callable[[object], bool], value: object) -> bool:
        """For a library's own test of a number from data, such as RAdam's of its step count."""
        try:
            return usual(value)
        except DataDependentError:
            return self._truth(usual, value)

    def _iterate(
        self, usual: Callable[..., Iterable[T]], loops: list[Turns], *args: object
    ) -> Iterator[T]:
        return self._marked(iter(usual(*args)), loops, Turns(current_place(), []))

    def _marked(self, items: Iterator[T], loops: list[Turns], turns: Turns) -> Iterator[T]:
        """Notes where each turn ends. It keeps no reference to an item, so each is freed as in
        eager."""
        loops.append(turns)
        try:
            while True:
                turns.ends.append(self._ledger.now)
                yield next(items)
        except StopIteration:
            return
        except GeneratorExit:  # the loop was left early
            turns.ends.append(self._ledger.now)
