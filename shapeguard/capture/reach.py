"""The places that a function can get at by the names in its code.

This is all that is known of a function that runs without hooks. It errs on the side of more: a name
counts for every object that the function has.
"""

from __future__ import annotations

import heapq
import sys
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from shapeguard.capture.definitions import codes_in
from shapeguard.capture.holders import CONSTANTS, Entries, Holder, own_dict, slot_of
from shapeguard.capture.mentions import AN_ITEM, Mentions, mentions_of
from shapeguard.containers import base_of, is_container_class, slots_of
from shapeguard.graph import stores
from shapeguard.inputs import entry_of
from shapeguard.missing import MISSING
from shapeguard.ownership import ARRAYS, OUTPUT, owner_of

if TYPE_CHECKING:
    from shapeguard.capture.outside import Outside
    from shapeguard.capture.session import Capture

# With one of these, code reads attributes that it does not name.
_REFLECTIVE = frozenset(("__dict__", "vars", "getattr", "__reduce_ex__"))
# With one of these, code may change a container, or an attribute that it does not name.
_MUTATING = frozenset(
    name
    for cls in (*stores.SEQUENCES, OrderedDict, heapq)
    for name in dir(cls)
    if not any(hasattr(each, name) for each in (tuple, frozenset, bytes, MappingProxyType))
) | {"insort", "shuffle", "setitem", "delitem", "setattr", "delattr", AN_ITEM}
_PARTS = {
    partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    **dict.fromkeys((staticmethod, classmethod), ("__func__",)),
}


class Place(NamedTuple):
    """A global's `owner` is the dict. "contents" are all the items of a container."""

    kind: Literal["global", "attribute", "slot", "contents"]
    owner: Any
    key: Any = None

    def read(self) -> tuple[object, ...]:
        """Its one value; or the items, and of a dict first the keys."""
        kind, owner, key = self
        if kind != "contents":
            return (slot_of(key, owner) if kind == "slot" else entry_of(self._table(), key),)
        if isinstance(owner, dict):
            base = base_of(type(owner))
            return (*base.keys(owner), *base.values(owner))
        return stores.items_of(owner) if isinstance(owner, stores.SEQUENCES) else ()

    def _table(self) -> Any:
        is_table = self.kind == "global" or isinstance(self.owner, type)
        return self.owner if is_table else own_dict(self.owner)

    def has_changed(self, before: tuple[object, ...]) -> bool:
        return list(map(id, self.read())) != list(map(id, before))

    def filling(
        self, before: tuple[object, ...], after: tuple[object, ...]
    ) -> list[tuple[object, object]] | None:
        """The keys and values that it gained, if it was empty or is a dict that has only grown."""
        if self.kind != "contents":
            was_empty = any(before[0] is each for each in (MISSING, None, False))
            return [(self.key, after[0])] if was_empty and after[0] is not MISSING else None
        if not isinstance(self.owner, dict):
            return None
        old, new = _pairs(before), _pairs(after)
        kept = (x is y for a, b in zip(old, new, strict=False) for x, y in zip(a, b, strict=True))
        return new[len(old) :] if len(new) >= len(old) and all(kept) else None

    def put(self, values: tuple[object, ...]) -> None:
        """Make it hold what `read` gave."""
        kind, owner, key = self
        if kind == "slot" or isinstance(owner, type):
            stores.store_attribute(owner, key, *values)
        elif kind != "contents":
            stores.store_entry(self._table(), key, *values)
        elif isinstance(owner, dict):
            base_of(type(owner)).clear(owner)
            for pair in _pairs(values):
                stores.store_entry(owner, *pair)
        else:
            stores.refill(owner, values)

    def holder(self, outside: Outside) -> Holder | None:
        """None if the owner was made during the call, or is a copy."""
        if self.kind == "global":
            return outside.namespace(self.owner)
        holder = outside.holder_of(self.owner)
        if holder is None or holder.real is not self.owner:
            return None
        if self.kind == "contents" or type(self.owner) is CellType:
            return holder
        return holder.slots if self.kind == "slot" else holder.attributes

    def spelled(self, holder: Holder) -> str:
        is_entry = self.kind != "contents" and isinstance(holder, Entries)
        return holder.spell(self.key) if is_entry else holder.source.text  # type: ignore[attr-defined]

    def awaits_store(self, holder: Holder) -> bool:
        return any(self.kind == "contents" or each.args[0] == self.key for each in holder.stores())


def _pairs(contents: tuple[object, ...]) -> list[tuple[object, object]]:
    return list(zip(contents, contents[len(contents) // 2 :], strict=False))


class Reach:
    """Gives each place once, after the place that leads to it."""

    def __init__(self) -> None:
        self._places: set[tuple[str, int, object]] = set()
        self._visited: dict[tuple[int, int], object] = {}
        # A comprehension has those of the function around it.
        self._mentions: dict[CodeType, Mentions] = {}
        # Every object that it has reached, by id, except constants.
        self.values: dict[int, Any] = {}

    def of_function(self, function: FunctionType, given: Iterable[object]) -> Iterator[Place]:
        defaults = function.__defaults__, *(function.__kwdefaults__ or {}).values()
        values = *given, *defaults, *(function.__closure__ or ())
        return self.of_code(function.__code__, function.__globals__, values)

    def of_code(
        self, code: CodeType, namespace: dict[str, object], values: Iterable[object]
    ) -> Iterator[Place]:
        if (mentions := self._mentions.get(code)) is None:
            mentions = mentions_of(code, namespace)
            self._mentions |= dict.fromkeys(codes_in(code), mentions)
        variables, names = mentions.variables, mentions.names
        has_state = owner_of(dict.get(namespace, "__name__")).has_state
        pending: list[object] = [
            Place("global", namespace, x) for x in sorted(variables) if has_state
        ]
        pending += [sys.modules.get(name) for name in sorted(mentions.modules) if has_state]
        pending += values
        for each in pending:
            if type(each) is Place:
                if (key := (each.kind, id(each.owner), each.key)) not in self._places:
                    self._places.add(key)
                    yield each
                pending += each.read()
            elif not (type(each) in CONSTANTS or (id(each), id(names)) in self._visited):
                self.values[id(each)] = each
                self._visited[id(each), id(names)] = names
                pending += _inside(each, names)


class CallReach:
    """All that a function and its callees can reach, were it run for real."""

    def __init__(self, capture: Capture, function: object, given: Iterable[Any]) -> None:
        reach, given = Reach(), [function, *given]
        inner = (getattr(function, name, None) for name in ("func", "__func__"))
        given += *inner, type(function).__call__
        self.values = reach.values
        self.places: list[Place] = []
        self._entered: dict[int, FunctionType] = {}
        functions = list(filter(capture.follows, given))
        while functions:
            for each in functions:
                self._entered[id(each)] = each
                self.places += reach.of_function(each, given)
            followed = filter(capture.follows, reach.values.values())
            functions = [each for each in followed if id(each) not in self._entered]

    @cached_property
    def _stored(self) -> set[str]:
        """The names that the code assigns to, and its ways of changing a container."""
        found = [mentions_of(each.__code__, each.__globals__) for each in self._entered.values()]
        return {x for each in found for x in each.stored | each.used & (_MUTATING | _REFLECTIVE)}

    @property
    def changes_containers(self) -> bool:
        return bool(self._stored)

    def may_change(self, place: Place) -> bool:
        if place.kind == "contents":
            return not self._stored.isdisjoint(_MUTATING)
        return not self._stored.isdisjoint((place.key, "setattr", "delattr", "__dict__", "vars"))


def _inside(value: Any, names: frozenset[str]) -> Iterator[object]:
    """The places inside `value`, and those of its parts that cannot be rebound."""
    cls = type(value)
    if cls is CellType:
        yield Place("slot", value, "cell_contents")
    elif cls is MethodType or cls is BuiltinFunctionType:
        yield getattr(value, "__func__", None)
        yield None if type(value.__self__) is ModuleType else value.__self__
    elif cls in _PARTS:
        yield from (Place("slot", value, name) for name in _PARTS[cls])
    elif issubclass(cls, ModuleType):
        if owner_of(vars(value).get("__name__")) is not OUTPUT:
            yield from (Place("global", vars(value), x) for x in sorted(names) if x in vars(value))
    elif issubclass(cls, type):
        yield from _members(value, names)
    elif issubclass(cls, threading.local) or owner_of(cls.__module__) not in (ARRAYS, OUTPUT):
        yield from _of_instance(value, names)


def _members(cls: type, names: frozenset[str]) -> Iterator[Place]:
    classes = [each for each in cls.__mro__ if owner_of(each.__module__).is_program]
    for name in sorted(names):
        for each in classes:
            yield Place("attribute", each, name)
            if entry_of(each, name) is not MISSING:
                break


def _of_instance(value: Any, names: frozenset[str]) -> Iterator[object]:
    cls = type(value)
    if issubclass(cls, tuple):
        yield from tuple.__iter__(value)
    elif issubclass(cls, (Mapping, *stores.SEQUENCES)):
        yield Place("contents", value)
    yield cls
    is_open = is_container_class(cls) or owner_of(cls.__module__).is_followed
    reads_all = not names.isdisjoint(_REFLECTIVE)
    if issubclass(cls, threading.local) or (
        cls.__dictoffset__ and (is_open or cls is FunctionType)
    ):
        keys = [*sorted(names), *(own_dict(value) if reads_all else ())]
        yield from (Place("attribute", value, key) for key in keys)
    yield from (Place("slot", value, x) for x in slots_of(cls) if reads_all or x in names)
