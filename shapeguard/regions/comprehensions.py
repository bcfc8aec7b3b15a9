"""Generator expressions and list comprehensions, and the builtins that consume one."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import CellType, GeneratorType
from typing import Any, TypeGuard
from weakref import WeakKeyDictionary, WeakSet

from shapeguard import _C
from shapeguard.capture.control import Jump, Site, Turn
from shapeguard.capture.hooks import hooks
from shapeguard.graph import control
from shapeguard.graph.graph import LEFT_TEMPORARY, RUNNING_TOTAL
from shapeguard.inputs import Condition
from shapeguard.ops import written
from shapeguard.regions.loops import NO_JUMP
from shapeguard.regions.plan import Place
from shapeguard.regions.repeating import Repeating
from shapeguard.regions.scopes import Checkpoint
from shapeguard.regions.tracing import Tracing

_NOTHING_UNREAD = ((),) * 4
# Later, NumPy writes only over what is on the interpreter's stack.
_NOTES_OF_A_SUM = LEFT_TEMPORARY | RUNNING_TOTAL if sys.version_info < (3, 14) else 0


@dataclass(eq=False)
class _Clause:
    """A `for` of a generator expression, or else an `if`."""

    site: Site
    source: Any
    body: Callable[..., Iterable[Any]]
    is_loop: bool


class Comprehending(Repeating):
    def __init__(self, tracing: Tracing) -> None:
        super().__init__(tracing)
        # The generators that have not been started.
        self._clauses = WeakKeyDictionary[Any, _Clause]()
        self._left_early = WeakSet[Any]()

    def generator(
        self, site: Site, iterable: object, body: Callable[[object], Iterable[object]]
    ) -> Iterator[object]:
        def items() -> Iterator[Any]:
            self._clauses.pop(made, None)
            if made in self._left_early:
                self._tracing.stop(whole, "the rest of its items are asked for later")
            reason = "its items are taken one by one"
            for item in self._capture.iterate(self.unrolled(iterable, reason)):
                yield from body(item)

        made, whole = items(), self._place((site[0], (site[1], "whole")), body)
        if self._plan.reason(whole) is None:
            self._clauses[made] = _Clause(site, iterable, body, True)
        return made

    def provided(
        self, site: Site, test: object, body: Callable[[], Iterable[object]]
    ) -> Iterable[object]:
        if type(cond := self.condition(test)) is bool:
            return body() if cond else ()

        def items() -> Iterator[Any]:
            yield from body() if self._capture.symbol(cond) else ()

        self._clauses[made := items()] = _Clause(site, cond, body, False)
        return made

    def _over(
        self, place: Place, site: Site, iterable: object, turn: Turn, roots: Sequence[object]
    ) -> Jump | None:
        if self.is_fresh_generator(iterable):
            return self._left(self.drained(iterable, turn, roots))
        return super()._over(place, site, iterable, turn, roots)

    def product(self, ranges: Sequence[object], items: tuple[object, ...] = ()) -> Iterable[object]:
        """As `itertools.product`."""
        if not ranges:
            return (items,)
        place = self._tracing.here(("product", len(ranges)))
        site = place.line, place.column, _NOTHING_UNREAD, (), "index", True
        return self.generator(site, ranges[0], lambda x: self.product(ranges[1:], (*items, x)))

    def is_fresh_generator(self, value: object) -> TypeGuard[Generator[object, None, None]]:
        return type(value) is GeneratorType and value in self._clauses

    def drained(self, items: Iterable[object], take: Turn, roots: Sequence[object]) -> Jump | None:
        """Passes each item to `take`, until that gives a jump. Each clause can become a region."""
        if not self.is_fresh_generator(items):  # it is the tuple of one item, or of none
            return next(filter(None, map(take, items)), None)
        clause = self._clauses.pop(items)
        place, roots = self._place(clause.site, clause.body), (*roots, clause.body)

        def inner(*item: object) -> Jump | None:
            return self.drained(clause.body(*item), take, roots)

        if clause.is_loop:
            if (jump := self._over(place, clause.site, clause.source, inner, roots)) is None:
                items.close()
            self._left_early.add(items)
            return jump
        cond = self._capture.symbol(clause.source)
        return self._either(place, _NOTHING_UNREAD, cond, inner, lambda: None, roots)

    def listed(self, generator: Iterable[object]) -> list[Any]:
        made: list[Any] = []
        self.drained(
            generator, lambda item: self._capture.call_method(made, "append", item), (made,)
        )
        return made

    def added(self, place: Place, items: Iterable[object], start: object = 0) -> object:
        """`sum`, which holds one item at a time."""
        tracing, total = self._tracing, CellType(start)

        def add(before: object, item: object) -> object:
            # Python's own sum of floats is rounded otherwise, and it refuses text.
            if isinstance(before, (str, bytes, bytearray)) or tracing.number_class(item) is float:
                tracing.stop(place, "it adds floats")
            notes = _NOTES_OF_A_SUM if before is not start else _NOTES_OF_A_SUM & RUNNING_TOTAL
            return _C.OperatorCall(hooks.binary, notes)("Add", before, item)

        def take(item: object) -> None:
            total.cell_contents = tracing.for_each_option(add, total.cell_contents, item)

        self.drained(items, take, (total,))
        return self.local(total.cell_contents)

    def listed_for_a_builtin(self, place: Place, items: Iterable[object]) -> list[object]:
        """Collects `items` in a list. Refused if making them writes to an array, since the builtin
        would use each item before the next is made."""
        checkpoint = Checkpoint(self._tracing.recorder)
        made = self.listed(items)
        if any(written(x) for x in checkpoint.nodes_since() if x.target is not control.append):
            self._tracing.stop(place, "it writes to an array")
        return made

    def has_one(self, items: Iterable[object], truth: bool) -> Condition:
        """Whether some item's truth is `truth`. As in `any`, the items after it are not made."""

        def take(value: object) -> Jump | None:
            cond = self._capture.symbol(self.condition(value))
            ends = cond if truth else _C.sym_not(cond)
            return self._settled(Jump(ends, ends, False))

        found: Condition = (self.drained(items, take, ()) or NO_JUMP).ends_loop
        return found

    def first(self, items: Iterable[object], default: object) -> Any:
        found = CellType(default)

        def take(item: object) -> Jump:
            found.cell_contents = item
            return self.BREAK

        self.drained(items, take, (found,))
        return self.local(found.cell_contents)
