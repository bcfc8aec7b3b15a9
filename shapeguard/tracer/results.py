"""Records what a call returned, and what it did to its container arguments."""

from __future__ import annotations

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Hashable, Iterator, Sequence
from typing import Any

from shapeguard import _C
from shapeguard.adapters.protocol import Frontend
from shapeguard.containers import Layout, check_depth, rebuild, take_apart, write_back
from shapeguard.errors import UnsupportedError
from shapeguard.graph.graph import Node
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.inputs import ArrayMeta, Shape
from shapeguard.tracer.arguments import PassedContainer
from shapeguard.tracer.texts import refuse_returned_text

_CONSTANTS = frozenset((type(None), bool, int, float, complex, bytes))

_RUNS_LATER = (Iterator, AsyncIterator, Awaitable)


class ResultWalker:
    def __init__(self, frontend: Frontend, containers: Sequence[PassedContainer]) -> None:
        self._frontend = frontend
        self._recorder = frontend.recorder
        self._inputs = {id(each.passed): each for each in containers}
        # By id: every object here is kept alive by the result or by an argument.
        self._leaves: dict[int, Any] = {}
        self._built: dict[int, Node] = {}
        self._visits: Counter[int] = Counter()

    def record(self, result: Any) -> tuple[Node, list[Shape]]:
        """The output node, and the shape of each array in the result."""
        shapes = self._survey(result, 0)
        changes = [(each, now) for each in self._inputs.values() if (now := each.changed())]
        for _, (_, children) in changes:
            for child in children:
                self._survey(child, 0)
        for container, (layout, children) in changes:
            self._record_change(container, layout, children)
        return Node("output", "output", (self._argument(result, 0),), {}, {}), shapes

    def _leaf(self, value: Any) -> Any:
        """The graph argument for a constant, a symbol or an array; else NotImplemented."""
        if type(value) in _CONSTANTS:
            return value
        if id(value) not in self._leaves:
            leaf = value if type(value) in SYMBOLIC_TYPES else self._frontend.unwrap(value)
            if type(leaf) in SYMBOLIC_TYPES and _C.env_of(leaf) is not self._recorder.env:
                raise UnsupportedError("the result holds a symbol of another trace or environment")
            self._leaves[id(value)] = leaf
        return self._leaves[id(value)]

    def _survey(self, value: Any, depth: int) -> list[Shape]:
        """Count the references to each container, and gather the shapes of the arrays."""
        check_depth(depth, "the result")
        if (leaf := self._leaf(value)) is not NotImplemented:
            meta = leaf.meta["val"] if type(leaf) is Node else None
            return [meta.shape] if isinstance(meta, ArrayMeta) else []
        self._visits[id(value)] += 1
        if self._visits[id(value)] > 1 or (parts := take_apart(value)) is None:
            return []
        layout, children = parts
        items = children[: layout.length]
        # An output class may hold each array twice: as an item and as an attribute.
        held = set(map(id, items))
        items += [child for child in children[layout.length :] if id(child) not in held]
        return [shape for item in items for shape in self._survey(item, depth + 1)]

    def _record_change(
        self, container: PassedContainer, layout: Layout, children: list[Any]
    ) -> None:
        target = self._argument(container.passed, 0)
        self._recorder.call(
            write_back, (target, layout, *self._children(layout, children, 0)), {}, None
        )
        # Were two of them one object, the function would have seen this change through both.
        others = [
            each.source
            for each in self._inputs.values()
            if each is not container and each.layout.cls is layout.cls
        ]
        if others:
            self._recorder.expect("distinct", container.source, others)

    def _argument(self, value: Any, depth: int) -> Any:
        check_depth(depth, "the result")
        if (leaf := self._leaf(value)) is not NotImplemented:
            return leaf
        if id(value) in self._built:
            return self._built[id(value)]
        if id(value) in self._inputs:
            node = self._recorder.add_input(self._inputs[id(value)].source, None)
        elif (parts := take_apart(value)) is None:
            return self._opaque(value, depth)
        else:
            layout = parts[0]
            children = self._children(*parts, depth)
            shared = self._visits[id(value)] > 1 and bool(children or layout.cls is not tuple)
            if layout.cls in (tuple, list, dict) and not shared:
                return rebuild(layout, *children)
            node = self._recorder.call(rebuild, (layout, *children), {}, None)
        self._built[id(value)] = node
        return node

    def _children(self, layout: Layout, children: list[Any], depth: int) -> list[Any]:
        # A symbol that became a key has been fixed by its hash, but is still no int.
        for key in layout.keys or ():
            if type(key) in SYMBOLIC_TYPES or self._leaf(key) not in (key, NotImplemented):
                raise UnsupportedError("a dict in the result has a traced value as a key")
            self._opaque(key, depth)
        return [self._argument(child, depth + 1) for child in children]

    def _opaque(self, value: Any, depth: int) -> Any:
        cls = type(value)
        if isinstance(value, str):
            refuse_returned_text(self._recorder.env, value)
        elif cls is slice:
            bounds = (value.start, value.stop, value.step)
            return slice(*(self._argument(bound, depth + 1) for bound in bounds))
        elif cls is set or cls is bytearray:
            items = [self._argument(item, depth + 1) for item in value]
            return self._recorder.call(cls, (items,), {}, None)
        elif isinstance(value, _RUNS_LATER) or not isinstance(value, Hashable) or _is_array(value):
            raise UnsupportedError(
                f"the result holds a {cls.__module__}.{cls.__qualname__}, which no replay can make"
            )
        return value


def _is_array(value: Any) -> bool:
    """An array of the library that this trace does not record."""
    return hasattr(type(value), "__dlpack__")
