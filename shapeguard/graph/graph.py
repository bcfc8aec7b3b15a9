"""Graphs and their nodes, in FX's vocabulary."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, TypeAlias

Op: TypeAlias = Literal["placeholder", "get_attr", "call_function", "call_method", "output"]
_NESTS = frozenset((tuple, list, dict, slice))


class Node:
    """One step of a graph.

    Arguments nest in tuples, lists, dicts and slices. Their leaves are nodes and constants and,
    until the graph is lowered, symbolic values.

    `meta["val"]` describes the result: an `ArrayMeta`, a plain or symbolic scalar, a tuple or
    list of those, or None. A call has `meta["location"]`, the user's (filename, line). A
    placeholder or get_attr has `meta["source"]`. Size arithmetic and asserts have `meta["sizes"]`.
    """

    __slots__ = ("args", "kwargs", "meta", "name", "op", "target")

    def __init__(
        self,
        op: Op,
        target: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        meta: dict[str, Any],
    ) -> None:
        self.op = op
        self.target = target
        self.args = args
        self.kwargs = kwargs
        self.meta = meta
        self.name = ""  # see `naming.name_nodes`

    @property
    def all_input_nodes(self) -> list[Node]:
        return list(dict.fromkeys(nodes_in((self.args, self.kwargs))))

    def __repr__(self) -> str:
        return self.name or f"<{self.op} {target_name(self.target)}>"


def target_name(target: Any) -> str:
    """A short label: `add`, `add.reduce`, `addmm.default`."""
    if type(target) is str:
        return target
    name: str = getattr(target, "__name__", type(target).__name__)
    owner = getattr(target, "__self__", None)
    return f"{owner.__name__}.{name}" if type(owner).__name__ == "ufunc" and owner else name


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """`value` with `change` applied to each leaf of its tuples, lists, dicts and slices."""
    kind = type(value)
    if kind is tuple or kind is list:
        return kind(
            [map_leaves(item, change) if type(item) in _NESTS else change(item) for item in value]
        )
    if kind is dict:
        return {key: map_leaves(item, change) for key, item in value.items()}
    if kind is slice:
        return slice(*map_leaves((value.start, value.stop, value.step), change))
    return change(value)


def leaves_in(value: Any) -> list[Any]:
    leaves: list[Any] = []
    map_leaves(value, leaves.append)
    return leaves


def nodes_in(value: Any) -> list[Node]:
    """The nodes among the leaves of `value`, in order, with repeats."""
    found: list[Node] = []
    for item in _children(value):
        if type(item) is Node:
            found.append(item)
        elif type(item) in _NESTS:
            found += nodes_in(item)
    return found


def _children(value: Any) -> Iterable[Any]:
    """What a container holds, or a leaf by itself."""
    kind = type(value)
    if kind is slice:
        return value.start, value.stop, value.step
    children: Iterable[Any] = value.values() if kind is dict else value
    return children if kind in _NESTS else (value,)


class Graph:
    """Nodes in the order in which they run: placeholders first, the output last."""

    __slots__ = ("nodes",)

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self.nodes)

    def __repr__(self) -> str:
        return f"<Graph of {len(self.nodes)} nodes>"

    def __str__(self) -> str:
        return "\n".join(map(_describe, self.nodes))


def _describe(node: Node) -> str:
    arguments = [*map(repr, node.args), *(f"{key}={item!r}" for key, item in node.kwargs.items())]
    if node.op == "output":
        return f"return {arguments[0]}"
    value = node.meta.get("val")
    annotation = "" if value is None else f": {value!r}"
    return (
        f"{node.name}{annotation} = {node.op}[{target_name(node.target)}]({', '.join(arguments)})"
    )
