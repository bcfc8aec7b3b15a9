"""Taking nested arguments and results apart, and putting them together again.

A container is a tuple, list, deque or dict, a subclass of one, or an instance of a plain Python
class such as a dataclass. Its children are its items, then its attributes. Rebuilding runs none
of the class's own code, so `__init__` and `__post_init__` never run twice.
"""

from __future__ import annotations

import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from enum import Enum
from functools import lru_cache
from types import BuiltinFunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any, NamedTuple, TypeVar

from shapeguard.errors import UnsupportedError
from shapeguard.inputs import Source, member_of

T = TypeVar("T")

MAX_NESTING = 100

_BASES = (OrderedDict, defaultdict, dict, list, tuple, deque, SimpleNamespace)
_PLAIN_STDLIB_CLASSES = {"ChainMap", "Namespace", "UserDict", "UserList"}
_HEAP_TYPE = 1 << 9
IMMUTABLE_TYPE = 1 << 8


class Leaf:
    """The base of our own stand-ins, which are never taken apart."""

    __slots__ = ()


class Layout(NamedTuple):
    """What it takes to rebuild a container from its children."""

    cls: type
    length: int = 0
    keys: tuple[object, ...] | None = None
    attributes: tuple[str, ...] = ()
    maxlen: int | None = None
    # After `self.__dict__ = self`, a dict's items are its attributes too.
    is_own_dict: bool = False

    def sources(self, parent: Source) -> list[Source]:
        """The path to each child."""
        keys = range(self.length) if self.keys is None else self.keys
        items = [parent.item(key, position) for position, key in enumerate(keys)]
        return items + [parent.attribute(name) for name in self.attributes]

    def __repr__(self) -> str:
        return self.cls.__name__


def _per_class(function: Callable[[type], T]) -> Callable[[type], T]:
    return lru_cache(maxsize=1024)(function)


@_per_class
def base_of(cls: type) -> Any:
    """The built-in class that holds an instance's state; None if it is no container."""
    for base in _BASES:
        if issubclass(cls, base):
            return base
    in_stdlib = cls.__module__.partition(".")[0] in sys.stdlib_module_names
    # `make_dataclass` may leave its class in the module `types`.
    if in_stdlib and cls.__name__ not in _PLAIN_STDLIB_CLASSES and not is_dataclass(cls):
        return None
    written_in_python = all(map(is_written_in_python, cls.__mro__[:-1]))
    return object if written_in_python and not issubclass(cls, (Enum, Leaf)) else None


def is_written_in_python(cls: type) -> bool:
    """A class that pybind11 makes has the flags of one, but allocates its instances in C."""
    has_flags = cls.__flags__ & (_HEAP_TYPE | IMMUTABLE_TYPE) == _HEAP_TYPE
    allocates = type(vars(cls).get("__new__")) is BuiltinFunctionType
    return (has_flags and not allocates) or cls.__name__ == "Generic"


def is_container_class(cls: type) -> bool:
    return base_of(cls) is not None


@_per_class
def slots_of(cls: type) -> tuple[str, ...]:
    return tuple(
        name
        for each in cls.__mro__
        if "__slots__" in vars(each) or each is defaultdict
        for name, member in vars(each).items()
        if type(member) is MemberDescriptorType and member_of(cls, name) is member
    )


def take_apart(value: Any) -> tuple[Layout, list[object]] | None:
    """A container's layout and children; None for a leaf."""
    cls: type = type(value)
    if cls is tuple or cls is list:
        return Layout(cls, len(value)), list(value)
    if cls is dict:
        return Layout(cls, len(value), tuple(value)), list(value.values())
    base = base_of(cls)
    if base is None:
        return None
    keys = None
    items: list[object] = []
    if issubclass(base, dict):
        keys, items = tuple(base.keys(value)), list(base.values(value))
    elif base in (list, tuple, deque):
        items = list(base.__iter__(value))
    attributes = {name: getattr(value, name) for name in slots_of(cls) if hasattr(value, name)}
    is_own_dict = bool(cls.__dictoffset__) and vars(value) is value
    if cls.__dictoffset__ and not is_own_dict:
        attributes.update(vars(value))
    maxlen = value.maxlen if base is deque else None
    layout = Layout(cls, len(items), keys, tuple(attributes), maxlen, is_own_dict)
    return layout, [*items, *attributes.values()]


def rebuild(layout: Layout, *children: object) -> object:
    cls, base = layout.cls, base_of(layout.cls)
    if hasattr(cls, "__del__"):
        raise UnsupportedError(
            f"a {cls.__qualname__} holds traced values, but cannot be copied: its __del__ would "
            "release what the original holds. Pass or return its arrays by themselves."
        )
    if base is not tuple:
        # Dynamo takes `OrderedDict.__new__`, which is dict's, to make a plain OrderedDict.
        container = (dict if base is OrderedDict else base).__new__(cls)
    elif hasattr(cls, "_fields") or not _made_in_c(cls):
        container = tuple.__new__(cls, children[: layout.length])
    else:
        container = cls(children[: layout.length])
    if layout.maxlen is not None:
        deque.__init__(container, (), layout.maxlen)
    if layout.is_own_dict:
        object.__setattr__(container, "__dict__", container)
    write_back(container, layout, *children)
    return container


def _made_in_c(cls: type) -> bool:
    """As `torch.Size` and struct sequences are, which `tuple.__new__` refuses."""
    return not cls.__flags__ & _HEAP_TYPE or hasattr(cls, "n_sequence_fields")


def write_back(container: Any, layout: Layout, *children: object) -> None:
    """Make `container` hold exactly these children."""
    cls, base = layout.cls, base_of(layout.cls)
    items = children[: layout.length]
    if layout.keys is not None:
        base.clear(container)
        for key, item in zip(layout.keys, items, strict=True):
            base.__setitem__(container, key, item)
    elif base is list or base is deque:
        base.clear(container)
        base.extend(container, items)
    attributes = dict(zip(layout.attributes, children[layout.length :], strict=True))
    for name in slots_of(cls):
        if name in attributes:
            getattr(cls, name).__set__(container, attributes.pop(name))
        elif hasattr(container, name):
            getattr(cls, name).__delete__(container)
    if cls.__dictoffset__ and not layout.is_own_dict:
        vars(container).clear()
        vars(container).update(attributes)


def map_contents(value: object, change: Callable[[object], object], *, copies: bool = False) -> Any:
    """`value` with `change` applied to each leaf of its tuples, lists, dicts and slices, and of
    their subclasses. One in which nothing changes is kept, unless it `copies`."""

    def mapped(item: object, depth: int) -> Any:
        if type(item) is slice:
            return slice(*mapped((item.start, item.stop, item.step), depth))
        if not issubclass(type(item), (tuple, list, dict)) or depth > MAX_NESTING:
            return change(item)
        layout, children = take_apart(item)  # type: ignore[misc]
        made = [mapped(child, depth + 1) for child in children]
        is_same = not copies and all(a is b for a, b in zip(made, children, strict=True))
        return item if is_same else rebuild(layout, *made)

    return mapped(value, 0)


def check_depth(depth: int, what: object) -> None:
    if depth > MAX_NESTING:
        raise UnsupportedError(f"{str(what)[:60]} nests deeper than the limit of {MAX_NESTING}")


def walk(value: object) -> Iterator[tuple[object, bool]]:
    """Everything in `value` once, in order, and whether it is a container."""
    pending, seen = [value], {}
    while pending:
        item = pending.pop()
        if id(item) not in seen:
            seen[id(item)] = item
            parts = take_apart(item)
            yield item, parts is not None
            pending.extend(reversed(parts[1]) if parts else ())


def leaves(value: object) -> Iterator[Any]:
    return (item for item, is_container in walk(value) if not is_container)


def inherits(value: object, method: str) -> bool:
    """Whether its class leaves that method to `object`."""
    return getattr(type(value), method) is getattr(object, method)
