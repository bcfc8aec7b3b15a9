"""The journal: one holder for each object from outside that the function reaches.

The real object is never changed. A store waits in its holder, where later reads find it, and the
replay makes it. Code that cannot be followed gets a copy, which is compared afterwards.
"""

from __future__ import annotations

import operator
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from shapeguard import _C
from shapeguard.containers import base_of, slots_of
from shapeguard.graph import stores
from shapeguard.inputs import Size, Source, entry_of, instance_dict, is_plain_name
from shapeguard.missing import MISSING

if TYPE_CHECKING:
    from shapeguard.capture.outside import Outside

Access: TypeAlias = Literal["dict", "class", "slots", "mapping"]
CONSTANTS = frozenset((type(None), bool, int, float, complex, str, bytes, range, type(...)))
# A longer run of constants gets one guard, and none of its numbers can become an input.
MOST_SEPARATE_ITEMS = 64


class Store(NamedTuple):
    """The replay calls `function(holder, *args)`."""

    function: Callable[..., object]
    holder: Holder
    args: tuple[Any, ...]


class Holder(_C.Holder):
    """Tracks one object, `real`. The function gets `seen`: that object, or an array's proxy."""

    __slots__ = ()
    # Its stores are made after those of the others.
    comes_last = False

    def __init__(self, outside: Outside, source: Source, real: object) -> None:
        self.outside, self.source, self.real = outside, source, real
        self.seen = real
        self.copy = self._attributes = self._slots = None
        self._is_filled = False

    def _find_attributes(self) -> Entries:
        outside, source, real = self.outside, self.source, self.real
        is_local = isinstance(real, threading.local)
        if is_local and (own := outside.capture.threads.workers.local_entries(self)):
            found = own
        elif isinstance(real, type):
            found = Entries(outside, source, real, "class")
        elif is_local or not type(real).__dictoffset__:  # a thread's own dict
            found = outside.entries(source.attribute("__dict__"), real.__dict__)
        else:
            place = Source("vars", source, None, f"vars({source.text})")
            found = outside.entries(place, instance_dict(real))
        found.name_as_attributes_of(source.text)
        self._attributes = found
        return found

    @property
    def slots(self) -> Entries:
        """The attributes that a descriptor written in C keeps."""
        if self._is_filled:
            self.take_over_changes()
        if self._slots is None:
            self._slots = Entries(self.outside, self.source, self.real, "slots")
            self._slots.name_as_attributes_of(self.source.text)
        return self._slots

    def whole(self) -> Any:
        """A copy of the container as the function sees it. Making one guards all its contents."""
        if self.copy is None:
            self._note_copy()
            self.copy = self._blank()
            self.outside.alias(self.copy, self)
            self._fill()
            self.outside.capture.control.note_container(self.copy)
        return self.copy

    def _note_copy(self) -> None:
        self.outside.capture.control.note_copy(self, self._attributes, self._slots)

    def _blank(self) -> object:
        cls: type = type(self.real)
        base = stores.container_base(self.real) if isinstance(self, Items) else base_of(cls)
        return base.__new__(base if hasattr(cls, "__del__") else cls)

    def _fill(self) -> None:
        if type(self.copy).__dictoffset__ and (attributes := self.attributes) is not self:
            try:
                object.__setattr__(self.copy, "__dict__", attributes.whole())
            except AttributeError:  # a namespace keeps the dict that it was made with
                instance_dict(self.copy).update(attributes.whole())
        for name in slots_of(type(self.copy)):
            if (value := self.slots.get(name)) is not MISSING:
                object.__setattr__(self.copy, name, value)
            self.slots.mirror = self.copy
        self._is_filled = True
        self.take_over_changes()

    def take_over_changes(self) -> None:
        """Code that has the copy may have set a slot, or given it another dict."""
        if not self._is_filled:
            return
        attributes, slots = self._attributes, self._slots
        has_dict = attributes is not self and type(self.copy).__dictoffset__
        if attributes and has_dict and (own := instance_dict(self.copy)) is not attributes.copy:
            attributes.copy = own
            self.outside.alias(own, attributes)
        if slots is not None:
            for name in slots_of(type(self.copy)):
                if not self.outside.are_aliases(now := slot_of(name, self.copy), slots.get(name)):
                    slots.set(name, now)

    def stores(self) -> list[Store]:
        return []

    def journalled(self) -> list[object]:
        """The values that the function has stored in it."""
        return [self.copy]


def own_dict(value: object) -> dict[str, object]:
    return value.__dict__ if isinstance(value, threading.local) else instance_dict(value)


def slot_of(name: str, holder: object) -> object:
    try:
        return object.__getattribute__(holder, name)
    except (AttributeError, ValueError):  # an empty cell raises the latter
        return MISSING


def _mapped(key: object, mapping: Mapping[object, object]) -> object:
    return mapping[key] if key in mapping else MISSING  # noqa: SIM401 (`get` may mean more)


class Entries(Holder, _C.Entries):
    """Values by key, each guarded when it is first read.

    `values` has them as the function sees them now. `places` has where each was read, if that came
    before any store to it.
    """

    __slots__ = ()

    def __init__(self, outside: Outside, source: Source, real: object, access: Access) -> None:
        super().__init__(outside, source, real)
        self.access = access
        self._deleted, self._baseline, self._prefix = set(), {}, None
        # If the entries are slots: the copy of their owner, which gets each store too.
        self.mirror = None

    def name_as_attributes_of(self, text: str) -> None:
        if self._prefix is None:
            self._prefix = text

    def _spell_other(self, key: object, owner: str | None) -> str:
        """With an `owner`, the entry is one of its attributes, and has no plain name."""
        if type(key) is str and key == "cell_contents":
            return self.source.text
        if owner is None or type(key) is not str:
            return self.outside.spell_item(self.source.text, key)
        return f"{owner}[{key}]" if key.isdecimal() else f"getattr({owner}, {key!r})"

    def _read_other(self, key: Any, text: str) -> tuple[Source, object]:
        """The source and value of an entry of a class, a slot or a mapping that is no dict."""
        if self.access == "class":
            return Source("entry", self.source, key, text), entry_of(self.real, key)
        read = partial(slot_of if self.access == "slots" else _mapped, key)
        value = read(self.real)
        is_plain = self.access == "slots" and value is not MISSING and is_plain_name(key)
        if is_plain and not hasattr(type(self.real).__getattribute__, "__code__"):
            return Source("attribute", self.source, key, text), value
        return self.source.apply(read, text), value

    def journalled(self) -> list[object]:
        return [self.copy, *self._changes.values()]

    def has_moved(self, key: object) -> bool:
        """Whether it was deleted and stored again, and so has gone to the end."""
        return key in self._deleted and self._changes[key] is not MISSING

    def move_back(self, key: object) -> None:
        self._deleted.discard(key)

    def has_changed(self, key: object) -> bool:
        return key in self._changes

    def set(self, key: Any, value: object) -> None:
        """A `value` of MISSING deletes the entry."""
        self.outside.note_write(self)
        if self.copy is not None:
            self._put(key, value)
            return
        self.outside.capture.control.note_store(self, key)
        if self.mirror is not None:
            stores.store_attribute(self.mirror, key, value)
        if value is MISSING:
            self._deleted.add(key)
        if self._changes.get(key) is MISSING:
            del self._changes[key]  # it goes to the end, as it will in the real one
        self.values[key] = self._changes[key] = value

    def _put(self, key: object, value: object) -> None:
        stores.store_entry(self.copy, key, value)

    def size(self) -> int:
        if self.copy is not None or self._changes or self.access != "dict":
            return dict.__len__(self.whole())
        self.outside.expect("length", self.source, count := dict.__len__(self.real))
        return count

    def _blank(self) -> object:
        return super()._blank() if self.access == "dict" else {}

    def whole(self) -> Any:
        if self.copy is None:
            self._note_copy()
            values = self._all_values()
            self.copy = self._blank()
            self.outside.alias(self.copy, self)
            for key, value in values.items():
                self._put(key, value)
            for key in self._deleted:
                self._put(key, MISSING)
            for key, value in self._changes.items():
                self._put(key, value)
            self._baseline = self._held_by_copy()
            self._fill()
            self.outside.capture.control.note_container(self.copy)
        return self.copy

    def _all_values(self) -> dict[object, object]:
        outside, real, is_dict = self.outside, self.real, self.access == "dict"
        base = base_of(type(real)) if is_dict else None
        found = dict(base.items(real) if base else vars(real) if self.access == "class" else real)
        keys = self.source.apply(vars) if self.access == "class" else self.source
        outside.expect("keys", keys, tuple(found))
        if is_dict and len(found) > MOST_SEPARATE_ITEMS and are_constants(found.values()):
            outside.expect("value", self.source.apply(stores.values_of), stores.values_of(real))
            return found
        for key in found:
            outside.meet(key)
        return {key: None if key in self._changes else self.get(key) for key in found}

    def _held_by_copy(self) -> dict[object, object]:
        return dict(base_of(type(self.copy)).items(self.copy))

    def _fill(self) -> None:
        if self.access == "dict" and type(self.real) is not dict:
            super()._fill()

    def _is_copy_unchanged(self) -> bool:
        before, now = self._baseline, self._held_by_copy()
        these, those = (*before, *before.values()), (*now, *now.values())
        return len(these) == len(those) and all(map(operator.is_, these, those))

    def stores(self) -> list[Store]:
        if not self._changes and (self.copy is None or self._is_copy_unchanged()):
            return []
        changes = [(key, MISSING) for key in self._deleted if self._changes[key] is not MISSING]
        changes += self._changes.items()
        if self.copy is not None:
            before, now, same = self._baseline, self._held_by_copy(), self.outside.are_aliases
            kept = [key for key in before if key in now]
            if kept != list(now)[: len(kept)]:  # the order has changed
                kept = []
            changes += [(key, MISSING) for key in before.keys() - set(kept)]
            stay = {key for key in kept if same(before[key], now[key])}
            changes += [pair for pair in now.items() if pair[0] not in stay]
            final = dict(changes)  # a value that was replaced need not be made
            changes = [(key, value if value is MISSING else final[key]) for key, value in changes]
        return [Store(self._function(value), self, (key, value)) for key, value in changes]

    def _function(self, value: object) -> Callable[..., object]:
        if self.access == "class" or self.access == "slots":
            return stores.store_attribute
        is_plain = value is not MISSING and (type(self.real) is dict or self.access == "mapping")
        return operator.setitem if is_plain else stores.store_entry

    def filled_places(self) -> list[Source]:
        """The guards that fail once a replay has filled what the function found empty."""
        made = [each.args for each in self.stores()]
        found = [
            self.places[key]
            for key, value in made
            if key in self.places and value is not None and value is not MISSING
            if (before := self._real_value(key)) is None or before is MISSING or before is False
        ]
        is_counted = self.access == "dict" and (
            self.copy is not None or not dict.__len__(self.real)
        )
        has_grown = is_counted and any(self._real_value(key) is MISSING for key, _ in made)
        is_compiled = type(self.real) is FunctionType and self.has_changed("__code__")
        return found + [self.source] * (has_grown or is_compiled)

    def call(self, name: str, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        """A method of dict that needs one entry only. NotImplemented for any other."""
        if name == "update" and not kwargs and len(args) == 1 and type(args[0]) is dict:
            for key, value in args[0].items():
                self.set(key, value)
            return None
        if kwargs or not args or name not in _BY_KEY:
            return NotImplemented
        key = self.outside.key_of(args[0])
        if name == "__setitem__":
            self.set(key, *args[1:])
            return None
        found = self.get(key)
        if name == "__contains__":
            return found is not MISSING
        if found is MISSING:
            return self._absent(name, key, *args[1:])
        if name in ("pop", "__delitem__"):
            self.set(key, MISSING)
        return None if name == "__delitem__" else found

    def _absent(self, name: str, key: object, *default: object) -> object:
        if name == "setdefault":
            self.set(key, default[0] if default else None)
        if default or name in ("get", "setdefault"):
            return default[0] if default else None
        if name == "__getitem__" and hasattr(type(self.real), "__missing__"):
            capture = self.outside.capture
            if not isinstance(self.real, defaultdict):
                return capture.call_method(self.real, "__missing__", key)
            if (factory := self.slots.get("default_factory")) is not None:
                self.set(key, made := capture.callee(factory)())
                return made
        raise KeyError(key)


class Scratch(Entries):
    """For a dict that ends with the call, where a hook needs a holder. It guards nothing."""

    __slots__ = ()

    def __init__(self, outside: Outside, text: str, real: dict[str, object]) -> None:
        super().__init__(outside, Source.object(real, text), real, "dict")
        self.copy = real
        outside.add(self)

    def stores(self) -> list[Store]:
        return []


_BY_KEY = ("__getitem__", "__setitem__", "__delitem__", "__contains__", "get", "pop", "setdefault")


class Items(Holder):
    """A list, deque, set or bytearray. Adding to its end reads nothing of it."""

    __slots__ = ("_added", "_baseline", "_length", "_values")

    def __init__(self, outside: Outside, source: Source, real: object) -> None:
        super().__init__(outside, source, real)
        self._values: dict[int, object] = {}
        self._added: list[object] = []
        self._baseline: list[object] = []
        self._length: Size | None = None

    def journalled(self) -> list[object]:
        return [self.copy, self._added]

    @property
    def is_used(self) -> bool:
        return bool(self._values) or self._has_added or self._length is not None

    @property
    def _growth(self) -> Any:
        """The holder of what is added, once a loop adds a symbolic number of items."""
        return self.outside.holders.get(id(self._added))

    @property
    def _has_added(self) -> bool:
        return bool(self._added) or self._growth is not None

    def _get(self, index: int) -> object:
        if index not in self._values:
            source = self.source.item(index)
            self._values[index] = self.outside.lift(source, self.real[index])
        return self._values[index]

    def size(self) -> Any:
        if self.copy is not None or type(self.real) is not list:
            return stores.container_base(self.whole()).__len__(self.copy)
        if self._length is None:
            source = self.source.apply(len, f"len({self.source.text})")
            self._length = self.outside.lift(source, len(self.real))
        return self._length + (self._growth.size() if self._growth else len(self._added))

    def _blank(self) -> object:
        made = super()._blank()
        if isinstance(made, deque):
            maxlen = self.real.maxlen
            self.outside.expect("value", self.source.attribute("maxlen"), maxlen)
            deque.__init__(made, (), maxlen)
        return made

    def _fill(self) -> None:
        outside, source = self.outside, self.source
        items = stores.items_of(self.real)
        if type(self.real) is not list:
            found = outside.lift_items(source.apply(stores.items_of), items)
        elif len(items) > MOST_SEPARATE_ITEMS and are_constants(items):
            outside.expect("value", source.apply(tuple), items)
            found = list(items)
        else:
            outside.expect("length", source, len(items))
            found = list(map(self._get, range(len(items))))
        if isinstance(self.real, set):
            outside.capture.note_identity(*found)
        stores.extend(self.copy, [*found, *outside.capture.contents_of(self._added)])
        self._baseline = list(stores.items_of(self.copy))
        if type(self.real) is not stores.container_base(self.real):
            super()._fill()

    def stores(self) -> list[Store]:
        if self.copy is not None:
            now = stores.items_of(self.copy)
            same = len(now) == len(self._baseline)
            if not (same and all(map(self.outside.are_aliases, now, self._baseline))):
                return [Store(stores.refill, self, (list(now),))]
        return [Store(stores.extend, self, (self._added,))] if self._has_added else []

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, object]) -> Any:
        """A method that does not need all of it. NotImplemented for any other."""
        if self.copy is not None or kwargs or len(args) != 1:
            return NotImplemented
        (given,) = args
        if name in ("append", "extend"):
            self.outside.note_write(self)
            self.outside.capture.control.note_container(self._added)
            items = [given] if name == "append" else list(self.outside.capture.iterate(given))
            # Looping over them may have read this very list, and so made its copy.
            if self._growth:
                return self._growth.call("extend", (items,), {})
            stores.extend(self._added if self.copy is None else self.copy, items)
            return None
        is_position = name == "__getitem__" and type(given) is int and type(self.real) is list
        if is_position and not self._has_added and -len(self.real) <= given < len(self.real):
            return self._get(given)
        return NotImplemented


def are_constants(values: Iterable[object]) -> bool:
    return CONSTANTS.issuperset(map(type, values))
