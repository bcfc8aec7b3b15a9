"""List and tuple operations (`list`, `+`, `*`, `extend`, `zip`) where a length is symbolic."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from shapeguard import _C
from shapeguard.capture.hooks import hooks
from shapeguard.capture.ranges import SymbolicRange
from shapeguard.regions import substitutes
from shapeguard.regions.comprehensions import Comprehending
from shapeguard.regions.gathering import has_items
from shapeguard.regions.items import Numbers
from shapeguard.regions.lists import GrownList, grown_list
from shapeguard.regions.pieces import Pieces, as_class, class_of, symbolic_list
from shapeguard.regions.plan import Place
from shapeguard.regions.tracing import Hook, Tracing


class Collecting:
    def __init__(self, flow: Comprehending, tracing: Tracing) -> None:
        self._flow, self._tracing, self._capture = flow, tracing, tracing.capture

    def has_any_length(self, values: object) -> bool:
        """Whether the number of `values` may be symbolic, so that a loop over them can be a
        region."""
        if self._flow.is_fresh_generator(values):
            return True
        sequence = self._flow.sequences.of(values)
        return sequence is not None and sequence.has_end and sequence.has_any_length

    def collected(self, cls: type, usual: Hook, /, *args: object) -> object:
        """`list` and `tuple`."""
        if len(args) != 1 or not self.has_any_length(values := args[0]):
            return usual(*args)
        if type(values) is Pieces and cls is class_of(values) is tuple:
            return values
        if (grown := symbolic_list(self._tracing, values)) is not None:
            return as_class(self._joined(grown.place, values), cls)
        if self._flow.is_fresh_generator(values):
            return self._drained(values, cls)
        if self._tracing.plan.fixes_lists:
            return usual(values)
        return self._by_an_implied_loop(self._capture.callee(substitutes.each_of)(values), cls)

    def _drained(self, generator: Iterable[object], cls: type) -> object:
        grown = grown_list(self._tracing, made := self._flow.listed(generator))
        return cls(made) if grown is None else as_class(grown, cls)

    def _by_an_implied_loop(self, generator: Iterable[object], cls: type) -> object:
        before = self._tracing.loop_count
        made = self._drained(generator, cls)
        self._tracing.implied_loop_count += self._tracing.loop_count - before
        return made

    def extend(self, usual: Hook, target: object, /, *args: object) -> None:
        if len(args) != 1 or not self.has_any_length(args[0]):
            usual(*args)
        elif (own := grown_list(self._tracing, target)) and (
            other := symbolic_list(self._tracing, *args)
        ):
            own.add_all(other)
        else:
            self._capture.callee(substitutes.extend)(target, *args)

    def binary(self, usual: Hook, name: str, left: object, right: object) -> Any:
        cls = class_of(left)
        if name == "Mult" and class_of(right) in (list, tuple) and cls not in (list, tuple):
            made = self._repeated(right, left)
        elif cls not in (list, tuple) or self._capture.is_array(right):
            made = None
        elif name in ("Eq", "NotEq") and grown_list(self._tracing, left):
            if not (self._holds_ints(left) and self._holds_ints(right)):
                return usual(name, left, right)
            equal = self._capture.callee(substitutes.are_equal)(left, right)
            made = equal if name == "Eq" else self._flow.negation(equal)
        elif name == "InAdd" and type(left) is list and self.has_any_length(right):
            self.extend(usual, left, right)
            made = left
        elif name == "Add" or (name == "InAdd" and cls is tuple):
            grown = symbolic_list(self._tracing, left) or symbolic_list(self._tracing, right)
            is_joined = grown is not None and class_of(right) is cls
            made = (
                as_class(self._joined(grown.place, left, right), cls)
                if grown and is_joined
                else None
            )
        else:
            made = self._repeated(left, right) if name == "Mult" else None
        return usual(name, left, right) if made is None else made

    def _joined(self, place: Place, *parts: object) -> GrownList:
        """A new list with the items of all `parts`."""
        tracing = self._tracing
        first = next(filter(None, (symbolic_list(tracing, each) for each in parts)))
        made = GrownList.holding(tracing, place, [], first.item)
        for each in parts:
            if (grown := symbolic_list(tracing, each)) is None:
                made.call("extend", (each,), {})
            else:
                made.add_all(grown)
        return made

    def _repeated(self, values: object, times: object) -> object:
        tracing, count = self._tracing, self._capture.symbol(times)
        if (
            type(count) is not _C.SymInt
            or tracing.plan.fixes_lists
            or symbolic_list(tracing, values)
        ):
            return None
        turns = SymbolicRange((0, count, 1))
        # A list that the replay builds would hold copies of a container, where eager shares one.
        if not all(map(self._is_simple, self._capture.iterate(values))):
            self._flow.unrolled(turns, "a list would hold one container many times")
            return None
        made = self._capture.callee(substitutes.repeated)(values, turns)
        return self._by_an_implied_loop(made, type(values))

    def _is_simple(self, value: object) -> bool:
        if type(value) is tuple:
            return all(map(self._is_simple, value))
        return type(value) in self._capture.inert or self._capture.is_array(value)

    def _holds_ints(self, values: Any) -> bool:
        """Floats are excluded: inside a list, Python finds a NaN equal to itself."""
        if (grown := grown_list(self._tracing, values)) is not None:
            return isinstance(grown.item, Numbers) and grown.item.cls is int
        is_own = type(values) is list and self._tracing.owns(values)
        return is_own and all(self._tracing.number_class(each) is int for each in values)

    def of_rows(self, rows: object) -> GrownList | None:
        """For a plain list whose items are all grown lists, as in `np.array([tokens])`."""
        tracing = self._tracing
        found = [grown_list(tracing, each) for each in rows] if type(rows) is list else []
        if not (found and found[0] and all(found) and tracing.owns(rows)):
            return None
        copies = [each.sliced().real for each in found if each]
        return GrownList.holding(tracing, found[0].place, copies)

    def zipped(self, function: object, rows: object, named: dict[str, object]) -> object:
        """`zip(*rows)`."""
        grown = symbolic_list(self._tracing, rows) if function is zip else None
        if function is zip and self._flow.is_fresh_generator(rows):
            grown = grown_list(self._tracing, rows := self._flow.listed(rows))
        layout = getattr(grown and grown.item, "layout", None)
        is_plain = layout and issubclass(layout.cls, (tuple, list)) and not set(named) - {"strict"}
        if not (grown and layout and is_plain):
            return hooks.callee(function)(*hooks.iterate(rows), **named)
        count = layout.length if has_items(grown) else 0
        return self._capture.callee(substitutes.columns)(rows, count)
