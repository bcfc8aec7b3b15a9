"""Records what a call returned, and what it did to its container arguments."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from shapeguard import _C
from shapeguard.containers import Layout, check_depth, rebuild, take_apart, write_back
from shapeguard.errors import UnsupportedError
from shapeguard.frontends.protocol import Frontend
from shapeguard.fx.graph import Node
from shapeguard.fx.recorder import SYMBOLIC_TYPES
from shapeguard.inputs import ArrayMeta, Shape
from shapeguard.tracer.arguments import PassedContainer

_CONSTANTS = frozenset((type(None), bool, int, float, complex, bytes))


class ResultWalker:
    def __init__(self, frontend: Frontend, containers: Sequence[PassedContainer]) -> None:
        self._frontend = frontend
        self._recorder = frontend.recorder
        self._inputs = {id(each.passed): each for each in containers}
        self._nodes: dict[int, Node] = {}
        self._visits: Counter[int] = Counter()
        self._held: list[Any] = []  # keeps the ids above from being reused
        self.changed: list[PassedContainer] = []

    def record(self, result: Any) -> tuple[Node, list[Shape]]:
        """The output node, and the shape of each array in the result."""
        changes = [(each, now) for each in self._inputs.values() if (now := each.changed())]
        self._count_visits([result, *(now[1] for _, now in changes)], 0)
        for container, (layout, children) in changes:
            self._record_change(container, layout, children)
        value = self._argument(result, 0)
        return Node("output", "output", (value,), {}, {}), list(self._shapes(result, set()))

    def _record_change(
        self, container: PassedContainer, layout: Layout, children: list[Any]
    ) -> None:
        arguments = (self._argument(container.passed, 0), layout, *self._argument(children, 0))
        self._recorder.call(write_back, arguments, {}, None)
        self.changed.append(container)
        # Were two of them one object, the function would have seen this change through both.
        others = [
            each.source
            for each in self._inputs.values()
            if each is not container and each.layout.cls is layout.cls
        ]
        if others:
            self._recorder.expect("distinct", container.source, others)

    def _parts(self, value: Any) -> tuple[Layout, list[Any]] | None:
        if type(value) in _CONSTANTS or self._leaf(value) is not NotImplemented:
            return None
        return take_apart(value)

    def _leaf(self, value: Any) -> Any:
        if type(value) in SYMBOLIC_TYPES:
            if _C.env_of(value) is not self._recorder.env:
                raise UnsupportedError("the result holds a symbol of another trace or environment")
            return value
        if id(value) not in self._nodes:
            leaf = self._frontend.unwrap(value)
            if type(leaf) is not Node:
                return leaf
            self._nodes[id(value)] = leaf
            self._held.append(value)
        return self._nodes[id(value)]

    def _count_visits(self, value: Any, depth: int) -> None:
        check_depth(depth, "the result")
        self._visits[id(value)] += 1
        if self._visits[id(value)] == 1 and id(value) not in self._inputs:
            self._held.append(value)
            for child in (self._parts(value) or (None, ()))[1]:
                self._count_visits(child, depth + 1)

    def _argument(self, value: Any, depth: int) -> Any:
        check_depth(depth, "the result")
        if type(value) in _CONSTANTS:
            return value
        if id(value) in self._inputs and id(value) not in self._nodes:
            self._nodes[id(value)] = self._recorder.add_input(self._inputs[id(value)].source, None)
        if (leaf := self._leaf(value)) is not NotImplemented:
            return leaf
        if type(value) is slice:
            return slice(*self._argument([value.start, value.stop, value.step], depth))
        if (parts := take_apart(value)) is None:
            return self._opaque(value)
        layout, children = parts
        for key in layout.keys or ():
            if self._argument(key, depth + 1) is not key and type(key) is not tuple:
                raise UnsupportedError("a dict in the result has a traced value as a key")
        arguments = [self._argument(child, depth + 1) for child in children]
        if layout.cls in (tuple, list, dict) and (
            self._visits[id(value)] < 2 or (not value and layout.cls is tuple)
        ):
            return rebuild(layout, *arguments)
        node = self._nodes[id(value)] = self._recorder.call(rebuild, (layout, *arguments), {}, None)
        return node

    def _opaque(self, value: Any) -> Any:
        cls = type(value)
        if isinstance(value, str):
            self._refuse_printed_symbols(value)
        elif cls is set or cls is bytearray:
            return self._recorder.call(cls, (self._argument(list(value), 0),), {}, None)
        elif (
            isinstance(value, Iterator) or not isinstance(value, Hashable) or hasattr(value, "ndim")
        ):
            raise UnsupportedError(
                f"the result holds a {cls.__module__}.{cls.__qualname__}, which no replay can make"
            )
        return value

    def _refuse_printed_symbols(self, text: str) -> None:
        for printed in self._recorder.env._printed:
            if re.search(rf"(?<![A-Za-z]){re.escape(printed)}", text):
                raise UnsupportedError(
                    f"the result holds the text {text[:60]!r}, made from the symbolic value "
                    f"{printed}. Format int(n), which adds a guard, or return n itself."
                )

    def _shapes(self, value: Any, open_ids: set[int]) -> Iterator[Shape]:
        parts = take_apart(value) if id(value) in self._inputs else self._parts(value)
        if parts is None:
            node = self._nodes.get(id(value))
            if node is None and type(value) not in _CONSTANTS:
                node = self._leaf(value)
            if type(node) is Node and isinstance(meta := node.meta["val"], ArrayMeta):
                yield meta.shape
        elif id(value) not in open_ids:
            # An output class may hold each array twice: as an item and as an attribute.
            layout, children = parts
            items = {id(item) for item in children[: layout.length]}
            for index, child in enumerate(children):
                if index < layout.length or id(child) not in items:
                    yield from self._shapes(child, open_ids | {id(value)})
