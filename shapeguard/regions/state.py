"""The Python state that a region can reach, which must be put back between its arms and turns.

That is the variables, the containers and objects that the function has made, and the journal.
"""

from __future__ import annotations

import operator
import random
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from shapeguard.capture.control import Control
from shapeguard.capture.holders import Entries, Holder, Items
from shapeguard.containers import Layout, Leaf, inherits, take_apart, write_back
from shapeguard.graph.recorder import unsupported
from shapeguard.missing import MISSING
from shapeguard.ownership import ARRAYS, OUTPUT, owner_of
from shapeguard.regions.choices import Choice
from shapeguard.regions.lists import GrownList

if TYPE_CHECKING:
    from shapeguard.regions.tracing import Tracing


class _Unread(Leaf):
    def __repr__(self) -> str:
        return "<never read>"


# In a variable that nothing reads on this path.
UNREAD = _Unread()


class Contents(NamedTuple):
    """What a `Holding` holds. Two paths can be joined only if their forms are equal."""

    form: object
    children: list[Any]


class Holding:
    """A mutable container, or in a subclass another place that holds values. `initial` is what it
    held when it was found."""

    def __init__(self, target: Any, label: str) -> None:
        self.target, self.label = target, label
        self.initial = self.read()

    def read(self) -> Contents:
        return Contents(*take_apart(self.target))  # type: ignore[misc]

    def write(self, contents: Contents) -> None:
        assert isinstance(contents.form, Layout)
        write_back(self.target, contents.form, *contents.children)


class Variable(Holding):
    def read(self) -> Contents:
        with suppress(ValueError):  # it is unbound
            return Contents(None, [self.target.cell_contents])
        return Contents(None, [MISSING])

    def write(self, contents: Contents) -> None:
        (self.target.cell_contents,) = contents.children
        if contents.children[0] is MISSING:
            del self.target.cell_contents


class Entry(Holding):
    """An item or an attribute of an object from outside. `target` is its holder and the key."""

    def read(self) -> Contents:
        holder, key = self.target
        value = holder.get(key)
        return Contents("absent" if value is MISSING else holder.has_moved(key), [value])

    def write(self, contents: Contents) -> None:
        holder, key = self.target
        holder.set(key, *contents.children)
        if contents.form is False:
            holder.move_back(key)


class Sizes(Holding):
    """The length and the summed sizes of a `GrownList`."""

    def read(self) -> Contents:
        return Contents(None, list(self.target.sizes))

    def write(self, contents: Contents) -> None:
        self.target.sizes = list(contents.children)


class Members(Holding):
    """The members of a set or a bytearray."""

    def read(self) -> Contents:
        return Contents(self.target.copy(), [])

    def write(self, contents: Contents) -> None:
        self.target.__init__(contents.form)


class _Plain:
    """For the size of an object whose state is all in its `__dict__`."""


# What each of these objects holds.
_WRAPPERS: dict[type, Callable[[Any], Iterable[Any]]] = {
    MethodType: operator.attrgetter("__self__", "__func__"),
    BuiltinMethodType: lambda method: [method.__self__],
    MethodWrapperType: lambda method: [method.__self__],
    partial: lambda call: [call.func, call.args, call.keywords],
    property: operator.attrgetter("fget", "fset", "fdel"),
    staticmethod: lambda method: [method.__func__],
    classmethod: lambda method: [method.__func__],
    super: lambda proxy: [proxy.__self__],
    slice: operator.attrgetter("start", "stop", "step"),
    frozenset: tuple,
    weakref.ref: lambda reference: [reference()],
    Choice: Choice.values,
}
_STATELESS = (
    *(object, operator.itemgetter, operator.attrgetter, GetSetDescriptorType),
    *(MemberDescriptorType, MethodDescriptorType, WrapperDescriptorType),
)

State: TypeAlias = dict[Holding, Contents]


def _is_plain_object(value: object) -> bool:
    return type(value).__basicsize__ <= _Plain.__basicsize__ and bool(type(value).__dictoffset__)


def has_watched_attributes(value: object) -> bool:
    has_own = type(value) is FunctionType or isinstance(value, BaseException)
    return has_own or _is_plain_object(value) or take_apart(value) is not None


def are_same(a: Contents, b: Contents) -> bool:
    return a.form == b.form and all(x is y for x, y in zip(a.children, b.children, strict=True))


class Watched:
    """The mutable state that can be reached from `roots` and from the journal."""

    def __init__(self, tracing: Tracing, roots: Iterable[object]) -> None:
        self._tracing, self._outside = tracing, tracing.capture.outside
        self.holdings: list[Holding] = []
        # How many symbols there were when the region began.
        self.since = tracing.recorder.env._symbol_count
        # By id, so each is kept alive.
        self.reached: dict[object, Any] = {}
        self._arrays: list[tuple[Any, object]] = []
        self.variables: dict[str, Variable] = {}
        roots = list(roots)
        for each in roots:  # first, so that the names are those of the region's own function
            for name, cell in self._cells(each):
                if id(cell) not in self.reached:
                    self.reached[id(cell)] = cell
                    self.variables[name] = Variable(cell, name)
        self.holdings += self.variables.values()
        self.add(*roots, *(each.initial.children[0] for each in self.holdings))
        self.add(*self._outside.journalled())
        self.add(*(x.get() for x, count in tracing.capture.context_stores.items() if count))

    def _cells(self, function: object) -> Iterator[tuple[str, CellType]]:
        if type(function) is FunctionType and id(function) not in self._outside.holders:
            pairs = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            yield from (each for each in pairs if id(each[1]) not in self._outside.holders)

    def add(self, *values: object) -> None:
        pending = list(values)
        while pending:
            if id(value := pending.pop()) not in self.reached:
                self.reached[id(value)] = value
                pending += self._parts(value)

    def add_entry(self, holder: Entries, key: object) -> None:
        if (holder, key) not in self.reached:
            self.reached[holder, key] = None
            self.add(*self._hold(Entry((holder, key), str(key))))

    def follows(self, holder: Holder) -> bool:
        """Whether restoring a state may have to undo a store that the holder has journalled."""
        if isinstance(holder, Items):
            return any(id(each) in self.reached for each in holder.journalled() if each is not None)
        return any(isinstance(each, Entry) and each.target[0] is holder for each in self.holdings)

    def _hold(self, holding: Holding) -> list[object]:
        self.holdings.append(holding)
        return holding.initial.children

    def _parts(self, value: Any) -> Iterable[object]:
        cls, tracing = type(value), self._tracing
        if cls is np.ndarray and value.dtype.hasobject:
            raise unsupported("it can reach an array of objects, whose state cannot be put back")
        if tracing.capture.is_array(value):
            self._arrays.append((value, tracing.identity(value)))
            return [each for joins in tracing.joins for each in joins.attached(value)]
        if isinstance(holder := self._outside.holders.get(id(value)), GrownList):
            return self._hold(Sizes(holder, "count"))
        if cls in tracing.capture.inert or (holder is not None and holder.copy is not value):
            return ()
        if cls is FunctionType:
            cells = [cell for _, cell in self._cells(value)]
            return [*cells, value.__defaults__, value.__kwdefaults__, vars(value)]
        if cls is CellType:
            return self._hold(Variable(value, "shared"))
        if cls in _WRAPPERS:
            return _WRAPPERS[cls](value)
        if issubclass(cls, type):
            return vars(value).values() if "<locals>" in value.__qualname__ else ()
        if issubclass(cls, BaseException):
            return value.args, vars(value)
        if issubclass(cls, (set, bytearray)):
            return [*self._hold(Members(value, "members")), *(value if cls is set else ())]
        if issubclass(cls, (ModuleType, Leaf, Control)):
            return ()
        is_stream = isinstance(value, (Iterator, random.Random, memoryview))
        if not is_stream and owner_of(cls.__module__) is OUTPUT:
            return ()
        if (parts := take_apart(value)) is not None:
            held = parts[1] if issubclass(cls, tuple) else self._hold(Holding(value, "item"))
            return cls, *held
        if tracing.takes_attributes(value):
            return (vars(value),)
        if not is_stream and owner_of(cls.__module__) is ARRAYS:  # its front end follows it
            return ()
        if not is_stream and _is_plain_object(value):
            return cls, vars(value)
        is_value = isinstance(value, Hashable) and not inherits(value, "__hash__")
        if not is_stream and (is_value or cls in _STATELESS):
            return ()
        raise unsupported(f"it can reach a {cls.__name__}, whose state cannot be put back")

    def state(self) -> State:
        if any(self._tracing.identity(each) != before for each, before in self._arrays):
            raise unsupported("it reshapes a tensor in place, or sets an attribute on one")
        return {each: each.read() for each in list(self.holdings)}

    def restore(self, state: State) -> None:
        """A holding that `state` lacks was found later, and gets what it held then."""
        for each in reversed(self.holdings):
            if not are_same(each.read(), contents := state.get(each, each.initial)):
                each.write(contents)

    def clear(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self.variables:
                self.variables[name].target.cell_contents = UNREAD
