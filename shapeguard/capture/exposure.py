"""What code that is not followed gets in place of the function's values.

Such code may look anywhere inside an argument, so all of it is guarded. An object from outside is
replaced by its holder's copy, which has the function's stores in it, and stand-ins for its arrays.
"""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any

from shapeguard.capture.holders import Entries, Items
from shapeguard.capture.ranges import SymbolicRange
from shapeguard.capture.texts import Text
from shapeguard.capture.unrepeatable import Unrepeatable
from shapeguard.containers import is_container_class, rebuild, take_apart, write_back
from shapeguard.graph.recorder import unsupported
from shapeguard.ownership import OUTPUT, owner_of

if TYPE_CHECKING:
    from shapeguard.capture.session import Capture

MAX_OBJECTS = 200_000


def contents_of(capture: Capture, value: Any) -> object:
    """For code that takes a container's items, and looks into none of them."""
    kind = type(value)
    if kind is Text:
        return value.resolve()
    if kind is SymbolicRange:
        return value.fixed()
    if kind is Unrepeatable:
        value._refuse()
    holder = capture.outside.holders.get(id(value))
    if isinstance(holder, (Entries, Items)):
        return holder.whole()
    return value if holder is None else holder.seen


def exposed(
    capture: Capture, value: object, *, opens: bool = True, for_text: bool = False
) -> object:
    """`value` as untraced code gets it. Without `opens`, only an object's identity is guarded."""
    if type(value) in capture.inert or _is_inert_index(capture, value):
        return value
    return _Exposure(capture, opens, for_text).of(value)


def _is_inert_index(capture: Capture, value: Any) -> bool:
    """Whether it is a slice, or a tuple such as a shape or an index, with nothing to guard."""
    inert = capture.inert
    if (kind := type(value)) is slice:
        return inert.issuperset((type(value.start), type(value.stop), type(value.step)))
    if not issubclass(kind, tuple) or capture.is_followed(kind):
        return False
    return inert.issuperset(map(type, value)) or all(
        type(each) in inert or (type(each) is slice and _is_inert_index(capture, each))
        for each in value
    )


class _Exposure:
    """One walk over a value. The hooks take a copy for its original, so it is updated in place."""

    def __init__(self, capture: Capture, opens: bool, for_text: bool) -> None:
        self._capture, self._opens, self._for_text = capture, opens, for_text
        self._seen: dict[int, object] = {}
        self._pending: list[object] = []

    def of(self, value: object) -> Any:
        made = self._outer(value)
        while self._pending:
            self._update(self._pending.pop())
        return made

    def _outer(self, value: Any) -> Any:
        capture, kind = self._capture, type(value)
        if kind in capture.inert or (self._for_text and kind in (Text, Unrepeatable)):
            return value
        capture.unasked.may_call(value)
        if kind is slice:
            return slice(*self._outer((value.start, value.stop, value.step)))
        if issubclass(kind, tuple):
            if capture.inert.issuperset(map(type, value)):
                return value
            layout, children = take_apart(value)  # type: ignore[misc]
            made = list(map(self._outer, children))
            if _are_same(made, children):
                return value
            again = rebuild(layout, *made)
            if all(map(capture.outside.are_aliases, made, children)):  # else it would seem a store
                capture.outside.originals[id(again)] = again, capture.outside.original(value)
            return again
        is_collection = issubclass(kind, (dict, list, deque))
        if not (is_collection or self._is_opened(value)):
            if not capture.is_array(value):
                capture.note_identity(value)
            return contents_of(capture, value)
        holder = capture.outside.holders.get(id(value))
        made = value if holder is None else holder.whole()
        if id(made) not in self._seen:
            self._seen[id(made)] = made
            self._pending.append(made)
            if len(self._seen) > MAX_OBJECTS:
                raise unsupported(
                    f"code that cannot be followed is given more than {MAX_OBJECTS} objects"
                )
        return made

    def _is_opened(self, value: object) -> bool:
        cls = type(value)
        if not self._opens or hasattr(cls, "__del__") or self._capture.is_array(value):
            return False
        return is_container_class(cls) and owner_of(cls.__module__) is not OUTPUT

    def _update(self, container: object) -> None:
        if (parts := take_apart(container)) is not None:
            layout, children = parts
            if not self._capture.inert.issuperset(map(type, children)):
                made = list(map(self._outer, children))
                if not _are_same(made, children):
                    write_back(container, layout, *made)


def _are_same(these: list[object], those: list[object]) -> bool:
    return all(a is b for a, b in zip(these, those, strict=True))
