"""Which symbolic sizes can be computed at a place in a graph, and from which nodes."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from shapeguard import _C
from shapeguard.adapters.torch.lowering.segments import is_tensor
from shapeguard.graph import primitives
from shapeguard.graph.graph import Node, Target, array_meta, size_node
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.inputs import Description, Scalar
from shapeguard.symbols import OPERATORS


def value_of(argument: object) -> Any:
    return argument.meta["val"] if type(argument) is Node else argument


class Scope:
    """The calls of one block, so far."""

    def __init__(self, parent: Scope | None = None) -> None:
        self.calls: list[Node] = []
        self._parent = parent
        # The node that has each size, and along which axis if it is a tensor.
        self._holders: dict[Hashable, tuple[Node, int | None]] = {}

    def learn(self, node: Node) -> None:
        sizes = enumerate(array_meta(node).shape) if is_tensor(node) else [(None, node.meta["val"])]
        for axis, size in sizes:
            if type(size) in SYMBOLIC_TYPES:
                self._holders.setdefault(_C.key(size), (node, axis))

    def add(self, node: Node) -> Node:
        self.calls.append(node)
        self.learn(node)
        return node

    def call(self, target: Target, *args: object, val: Description = None) -> Node:
        return self.add(Node("call_function", target, args, {}, {"val": val}))

    def _owner(self, size: Scalar) -> Scope | None:
        outer = self._parent and self._parent._owner(size)
        return outer or (self if _C.key(size) in self._holders else None)

    def knows(self, size: Any) -> bool:
        if type(size) not in SYMBOLIC_TYPES or self._owner(size):
            return size is not None
        op, *operands = _C.structure(size)
        return op != "symbol" and all(map(self.knows, operands))

    def argument(self, size: Any) -> Any:
        """A node or a constant that gives `size`, or None if it cannot be computed here."""
        if not self.knows(size):
            return None
        if type(size) not in SYMBOLIC_TYPES:
            return size
        if (owner := self._owner(size)) is not None:
            node, axis = owner._holders[_C.key(size)]
            if axis is not None:
                node = owner.add(size_node(primitives.size, (node, axis), size))
                owner._holders[_C.key(size)] = node, None
            return node
        op, *operands = _C.structure(size)
        if op == "const":
            return operands[0]
        return self.add(size_node(OPERATORS[op], tuple(map(self.argument, operands)), size))
