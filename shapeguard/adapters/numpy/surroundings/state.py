"""Carries what the traced function did to Python state back to the user's own objects.

Plain changes, such as a counter or a log, arrive as they would in eager. A traced value replaces
nothing but None, and stays in no attribute. Replacing an array that the trace has read is refused,
since a replay would go on reading the old one.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import CellType
from typing import TYPE_CHECKING, Any

import numpy as np

from shapeguard.adapters.numpy.proxy import PROXIES, VALUE_PROXIES
from shapeguard.adapters.numpy.real_arrays import checksum
from shapeguard.adapters.numpy.surroundings import methods
from shapeguard.containers import MAX_NESTING, Layout, leaves, rebuild, take_apart, write_back
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.inputs import Source

if TYPE_CHECKING:
    from shapeguard.adapters.numpy.trace import Trace

_MISSING: Any = object()


def _slots(layout: Layout) -> list[Any]:
    keys = range(layout.length) if layout.keys is None else layout.keys
    return [*((key,) for key in keys), *layout.attributes]


def _same(a: list[Any], b: list[Any]) -> bool:
    return len(a) == len(b) and all(x is y for x, y in zip(a, b, strict=True))


class OutsideState:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        # The user's own object, by the id of what was lifted from it.
        self.originals: dict[int, Any] = {}
        # The containers among the arguments. The tracer records what happens to those.
        self.arguments: set[int] = set()
        # What the function did that no replay would.
        self.faults: list[str] = []
        self._steps: list[Callable[[], None]] = []

    def watch(self, real: Any, seen: Any, parts: tuple[Layout, list[Any]]) -> None:
        if not isinstance(real, tuple):
            self._steps.append(partial(self._settle_container, real, seen, *parts))

    def watch_cell(self, real: CellType, seen: CellType) -> None:
        self._steps.append(partial(self._settle_cell, real, seen, real.cell_contents))

    def watch_globals(self, real: dict[str, Any], seen: dict[str, Any], initial: Any) -> None:
        self._steps.append(partial(self._settle_globals, real, seen, initial))

    def watch_class(self, cls: type) -> None:
        self._steps.append(partial(self._settle_class, cls))

    def watch_hidden(self, array: Any, holder: type) -> None:
        what = f"an array inside a {holder.__name__}"
        source = Source.call(partial(checksum, array), f"<the checksum of {what}>")
        self._trace.recorder.expect("value", source, checksum(array))
        self._steps.append(partial(self._settle_hidden, array, array.copy(), what))

    def assign(self, namespace: dict[str, Any], name: str, value: Any) -> None:
        """An assignment to a module's attribute, which takes effect at once."""
        old = namespace.get(name, _MISSING)
        namespace[name] = self.originals.get(id(value), value)
        self._steps.append(lambda: self._settle_globals(namespace, {name: value}, {name: old}))

    def settle(self) -> None:
        while self._steps:
            self._steps.pop()()

    def result(self, value: Any) -> Any:
        """`value`, with the tracer's own containers in place of our copies of them."""
        return self._mapped(value, self._as_argument, 0)

    def _as_argument(self, value: Any) -> Any:
        original = self.originals.get(id(value), value)
        if id(original) in self.arguments or (callable(original) and take_apart(original) is None):
            return original
        return _MISSING

    def _as_state(self, value: Any) -> Any:
        if id(value) in self.originals:
            return self.originals[id(value)]
        if type(value) in VALUE_PROXIES and value._trace is self._trace:
            constant = self._trace.dataflow.constant(value._node)
            return value if constant is None else constant
        return _MISSING

    def _mapped(self, value: Any, change: Callable[[Any], Any], depth: int) -> Any:
        """`change` gives `_MISSING` for a value that it leaves to its children."""
        if (changed := change(value)) is not _MISSING:
            return changed
        if type(value) not in (tuple, list, dict) or depth > MAX_NESTING:
            return value
        layout, children = take_apart(value)  # type: ignore[misc]
        mapped = [self._mapped(child, change, depth + 1) for child in children]
        return value if _same(mapped, children) else rebuild(layout, *mapped)

    def _settled(self, name: object, old: Any, now: Any) -> Any:
        """What the user's own variable should hold, having gone from `old` to `now`."""
        if now is old or (new := self._mapped(now, self._as_state, 0)) is old:
            return old
        if old is _MISSING or old is None:
            return new
        arrays = {id(leaf) for leaf in leaves(old) if issubclass(type(leaf), np.ndarray)}
        dropped = arrays if id(old) in arrays else arrays - set(map(id, leaves(new)))
        if dropped & self._trace.used:
            self.faults.append(
                f"the function replaces the array in {name}, and a replay would go on reading the "
                "old one. Update it in place, as in `w -= step`, or pass it as an argument."
            )
            return old
        return old if _is_traced(new) and (arrays or take_apart(old) is None) else new

    def _settle_class(self, cls: type) -> None:
        for name, old, hook in methods.hooks_of(cls):
            if (now := vars(cls).get(name, hook)) is not hook:
                new = self._settled(f"{cls.__name__}.{name}", old, now)
                type.__setattr__(cls, name, hook if new is old else new)

    def _settle_hidden(self, array: Any, before: Any, what: str) -> None:
        if checksum(array) != checksum(before):
            array[...] = before
            self.faults.append(f"the function writes to {what}, where no trace can record it")

    def _settle_cell(self, real: CellType, seen: CellType, old: Any) -> None:
        try:
            now = seen.cell_contents
        except ValueError:
            return
        new = self._settled("a variable of the enclosing function", old, now)
        if new is not (now if seen is real else old):
            real.cell_contents = new

    def _settle_globals(self, real: dict[str, Any], seen: Any, initial: dict[str, Any]) -> None:
        for name, now in list(dict.items(seen)):
            if now is not (old := initial.get(name, _MISSING)):
                real[name] = self._settled(f"the global {name}", old, now)

    def _settle_container(self, real: Any, seen: Any, layout: Layout, old: list[Any]) -> None:
        now_layout, now = take_apart(seen)  # type: ignore[misc]
        if now_layout.keys is not None:
            keys = tuple(self.originals.get(id(key), key) for key in now_layout.keys)
            now_layout = now_layout._replace(keys=keys)
        held_layout, held = (now_layout, now) if seen is real else (layout, old)
        if id(real) in self.arguments:
            new = [self.result(child) for child in now]
        elif now_layout == layout and _same(now, old):
            return
        else:
            before = dict(zip(_slots(layout), old, strict=True))
            new = [
                self._settled(_describe(layout, slot), before.get(slot, _MISSING), child)
                for slot, child in zip(_slots(now_layout), now, strict=True)
            ]
            now_layout, new = _without_traced_attributes(now_layout, new, before)
        if now_layout != held_layout or not _same(new, held):
            write_back(real, now_layout, *new)


def _is_traced(value: Any) -> bool:
    return any(type(leaf) in PROXIES or type(leaf) in SYMBOLIC_TYPES for leaf in leaves(value))


def _without_traced_attributes(
    layout: Layout, children: list[Any], before: dict[Any, Any]
) -> tuple[Layout, list[Any]]:
    """An attribute that the trace filled lazily is empty again, so the object still works."""
    attributes = dict(zip(layout.attributes, children[layout.length :], strict=True))
    for name in layout.attributes:
        if before.get(name) is None and _is_traced(attributes[name]):
            if name in before:
                attributes[name] = None
            else:
                del attributes[name]
    kept = [*children[: layout.length], *attributes.values()]
    return layout._replace(attributes=tuple(attributes)), kept


def _describe(layout: Layout, slot: Any) -> str:
    return f"{layout!r}.{slot}" if type(slot) is str else f"item {slot[0]!r} of a {layout!r}"
