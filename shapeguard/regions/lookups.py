"""Indexing, membership and comparison of Python's containers, by values that only the replay knows.

Each method takes the capture's usual hook, and falls back on it.
"""

from __future__ import annotations

import operator
import re
from functools import partial, reduce
from typing import Any

from shapeguard import _C
from shapeguard.capture import operators
from shapeguard.capture.ranges import SymbolicRange
from shapeguard.capture.texts import Text
from shapeguard.errors import DataDependentError
from shapeguard.inputs import Condition, Size
from shapeguard.ops.ranges import OUT_OF_RANGE
from shapeguard.regions import substitutes
from shapeguard.regions.choices import Choice
from shapeguard.regions.conditions import Branching
from shapeguard.regions.gathering import gathered
from shapeguard.regions.items import Arrays, Numbers
from shapeguard.regions.lists import GrownList, grown_list
from shapeguard.regions.pieces import Pieces, piece_at, symbolic_list
from shapeguard.regions.symbols import any_of, checked_position, settled
from shapeguard.regions.tracing import Hook, Tracing

MAX_OPTIONS = 256


class Lookups:
    def __init__(self, flow: Branching, tracing: Tracing) -> None:
        self._flow, self._tracing, self._capture = flow, tracing, tracing.capture

    def _is_unknown(self, value: object) -> bool:
        symbol = self._capture.symbol(value)
        return type(symbol) is _C.SymInt and _C.hint(symbol) is None

    def _is_scalar(self, value: object) -> bool:
        kind = self._tracing.array_type(value)
        return kind is not None and not kind.shape

    def _truth(self, cond: Condition) -> object:
        return self._flow.condition(self._capture.presented(settled(cond)))

    def same(self, usual: Hook, a: object, b: object) -> object:
        """`a is b`. If either array came out of a region, only the replay can tell."""
        tracing, symbol = self._tracing, self._capture.symbol
        if id(a) in tracing.joined or id(b) in tracing.joined:
            first, second = tracing.array_type(a), tracing.array_type(b)
            if a is not b and first and second and first.signature == second.signature:
                nodes = tracing.argument(a), tracing.argument(b)
                return self._truth(tracing.recorder.read(bool, operator.is_, nodes))
            if a is b or first or second or type(a) is not type(b):
                return a is b
        if tracing.number_class(a) is tracing.number_class(b) is bool:
            return self._truth(symbol(a) == symbol(b))
        return usual(a, b)

    def attribute(self, usual: Hook, holder: object, name: str, *default: object) -> Any:
        self._tracing.refuse_particular(holder, name)
        return usual(holder, name, *default)

    def binary(self, usual: Hook, name: str, left: Any, right: Any) -> Any:
        """Compares two shapes as one condition, where Python would branch on each pair of sizes."""
        if name not in ("Eq", "NotEq") or not any(
            all(isinstance(x, cls) and type(x).__eq__ is cls.__eq__ for x in (left, right))
            for cls in (tuple, list)
        ):
            return usual(name, left, right)
        tracing, holders = self._tracing, self._capture.outside.holders
        if id(left) in holders or id(right) in holders or len(left) != len(right):
            return usual(name, left, right)
        items = [*left, *right]
        is_open = any(self._is_unknown(x) or self._is_scalar(x) for x in items)
        if not (is_open and all(tracing.number_class(x) or self._is_scalar(x) for x in items)):
            return usual(name, left, right)
        pairs = zip(left, right, strict=True)
        conds = (a is b or self._flow.truth(usual("Eq", a, b)) for a, b in pairs)
        equal = reduce(operator.and_, conds, True)
        return self._truth(equal if name == "Eq" else _C.sym_not(equal))

    def contains(self, usual: Hook, value: object, container: Any) -> object:
        tracing, symbol = self._tracing, self._capture.symbol
        if self._capture.is_array(container) and tracing.array_type(container):
            if tracing.number_class(value) or tracing.array_type(value):
                return self._flow.condition((container == value).any())
        elif symbolic_list(tracing, container):
            # Python finds a NaN by its identity, so that is for whole numbers alone.
            if tracing.as_index(value) is not None:
                return self._capture.callee(substitutes.has)(container, value)
        elif type(container) in (tuple, list, set, frozenset) and self._is_unknown(value):
            items = list(self._capture.iterate(container))
            if all(tracing.number_class(each) is int for each in items):
                return self._truth(any_of(symbol(value) == symbol(each) for each in items))
        return usual(value, container)

    def field(self, usual: Hook, value: object, conversion: int, spec: str) -> object:
        """A field of an f-string. In a region the text may become a key, as `f"expert_{index}"`
        does."""
        if conversion < 0 and self._tracing.scopes and self._is_scalar(value):
            index = self._tracing.as_index(value)
            value = value if index is None else self._capture.presented(index)
        return usual(value, conversion, spec)

    def item(self, usual: Hook, holder: object, key: object) -> object:
        if type(holder) is Pieces:
            return piece_at(holder, key)
        if type(holder) is SymbolicRange and (made := self._of_range(holder, key)) is not None:
            return made
        if self._capture.is_array(holder):
            key = self.array_key(holder, key)
        return self.at_key(usual, holder, key)

    def at_key(self, usual: Hook, holder: object, key: object, *value: object) -> object:
        """Reads or stores an item. If data chooses the key, each possible key gets an arm."""
        capture, tracing = self._capture, self._tracing
        if type(key) in (int, str, slice, tuple) or capture.is_array(holder):
            return usual(holder, key, *value)
        options = None
        if isinstance(holder, (tuple, list)) or any(x.is_sequence(holder) for x in tracing.joins):
            if not isinstance(capture.outside.holders.get(id(holder)), GrownList):
                options = self._positions(holder, tracing.as_index(key))
        elif hasattr(type(holder), "keys"):
            options = self._keys(holder, key)
        if options is None:
            return usual(holder, key, *value)
        if len(options) > MAX_OPTIONS:
            raise DataDependentError(f"an index from data can choose among {MAX_OPTIONS} at most")
        choice = Choice.of(tracing, options)
        return tracing.for_each_option(partial(usual, holder), choice, *value, roots=(holder,))

    def _of_range(self, indices: SymbolicRange, key: object) -> object:
        """An item of a symbolic range, or the range reversed. None for any other key."""
        (start, _, step), count = indices.bounds, indices.length()
        if type(key) is not slice:
            if (index := self._tracing.as_index(key)) is None:
                return None
            return self._capture.presented(start + checked_position(index, count) * step)
        if (
            key.start is not None
            or key.stop is not None
            or type(key.step) is not int
            or key.step != -1
        ):
            return None
        return SymbolicRange((start + (count - 1) * step, start - step, -step))

    def array_key(self, array: object, key: object) -> object:
        """The key, with an index array in place of each grown list."""
        if type(key) is tuple:
            return tuple(self.array_key(array, each) for each in key)
        grown = grown_list(self._tracing, key)
        kind = None if grown is None else self._tracing.array_type(array)
        if grown is None or kind is None:
            return key
        convert, item = None, grown.item
        if isinstance(item, (Arrays, Numbers)):
            convert = kind.joins.as_indices(item.kind if isinstance(item, Arrays) else item.cls)
        return key if convert is None else gathered(grown, None, self._capture.callee(convert))

    def _prefers_unrolling(self, index: Size) -> None:
        tracing = self._tracing
        if tracing.loop in tracing.plain and not tracing.symbols.of_data(index):
            raise DataDependentError("each turn takes another item")

    def _positions(self, holder: object, index: Size | None) -> list[tuple[Condition, int]] | None:
        if index is None or _C.hint(index) is not None:
            return None
        self._prefers_unrolling(index)
        count = int(operators.length(self._capture, holder))
        if not count:
            raise IndexError(OUT_OF_RANGE)
        position = self._tracing.symbols.simplified(checked_position(index, count))
        return [(position == at, at) for at in range(min(count, MAX_OPTIONS + 1))]

    def _keys(self, holder: object, key: object) -> list[tuple[Condition, Any]] | None:
        """The keys that `key` may equal, each with its condition. It is an int from data, or text
        formatted from one."""
        found: list[Any] = []

        def spelled(value: object, number: int) -> object:
            if type(value) is Text:
                return value.resolve(partial(spelled, number=number))
            found.append(value)
            return number

        try:
            spelled(key, 0)
        except (TypeError, ValueError, AttributeError):  # it is made of something else
            return None
        if len(found) != 1 or not self._is_unknown(found[0]):
            return None
        self._prefers_unrolling(index := self._capture.symbol(found[0]))
        keys = [each for each in self._capture.iterate(holder) if type(each) in (int, str)]
        numbers = {int(x) for each in keys for x in re.findall(r"\d+", str(each))}
        options = [(index == x, made) for x in sorted(numbers) if (made := spelled(key, x)) in keys]
        is_there = any_of(cond for cond, _ in options)
        return options if options and _C.require(is_there, "the key must be there") else None
