"""Takes apart and rebuilds the containers and closures that a region has made."""

from __future__ import annotations

from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, NamedTuple, TypeAlias

from shapeguard.capture.holders import slot_of
from shapeguard.containers import Layout, rebuild, take_apart
from shapeguard.missing import MISSING


class Namespace:
    """A function's globals, which count as equal only to themselves."""

    def __init__(self, names: dict[str, object]) -> None:
        self.names = names

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Namespace) and other.names is self.names

    def __hash__(self) -> int:
        return id(self.names)


class Closure(NamedTuple):
    """What it takes to rebuild a function, a cell, a `partial` or a bound method."""

    cls: type
    code: CodeType | None = None
    namespace: Namespace | None = None
    names: tuple[str, str] = ("", "")


Form: TypeAlias = Layout | Closure
CLOSURES = (FunctionType, CellType, partial, MethodType)


def parts_of(value: Any) -> tuple[Form, list[object]] | None:
    cls = type(value)
    if cls is FunctionType:
        names = value.__name__, value.__qualname__
        held = [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
        return Closure(cls, value.__code__, Namespace(value.__globals__), names), held
    if cls is CellType:
        return Closure(cls), [slot_of("cell_contents", value)]
    if cls is partial:
        return Closure(cls), [value.func, value.args, value.keywords]
    if cls is MethodType:
        return Closure(cls), [value.__func__, value.__self__]
    return take_apart(value)


def put_together(form: Form, children: list[Any]) -> object:
    if isinstance(form, Layout):
        return rebuild(form, *children)
    if form.cls is CellType:
        return CellType() if children[0] is MISSING else CellType(*children)
    if form.cls is partial:
        return partial(children[0], *children[1], **children[2])
    if form.code is None or form.namespace is None:
        return MethodType(*children)
    cells, defaults, keywords, attributes = children
    made = FunctionType(form.code, form.namespace.names, form.names[0], defaults, cells)
    made.__qualname__, made.__kwdefaults__ = form.names[1], keywords
    vars(made).update(attributes)
    return made
