"""Graphs and their nodes, in FX's vocabulary.

A node's arguments nest in tuples, lists, dicts and slices. Their leaves are nodes and constants
and, until the graph is lowered, symbolic values. Its `meta` is a `NodeMeta`. Its `name` is empty
until `naming.name_nodes` has run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from shapeguard._C import Node as Node
from shapeguard._C import leaves_in as leaves_in
from shapeguard._C import map_leaves as map_leaves
from shapeguard.inputs import ArrayMeta, Description, Source

Op: TypeAlias = Literal["placeholder", "get_attr", "call_function", "call_method", "output"]
# What a call_function calls. For any other op it is a name.
Target: TypeAlias = str | Callable[..., Any]
# A filename and a line.
Location: TypeAlias = tuple[str, int]


class NodeMeta(TypedDict, total=False):
    """What is known of a node besides its call. A flag is True or absent."""

    # Its result: an `ArrayMeta`, a plain or symbolic scalar, a tuple or list of those, or None.
    val: Description
    # The user's line that made a call.
    location: Location
    # Where a placeholder or a get_attr reads its value.
    source: Source
    # The user's variable that a loop or a branch gives.
    name: str
    # It is arithmetic on sizes, or an assert about them.
    sizes: bool
    # It changes a Python object that outlives the call.
    store: bool
    # It calls a function whose body was not traced.
    opaque: bool
    # The name of such a function, if it has no shape rule and was run to find its result's shape.
    inferred: str
    # Of a NumPy operator: which operands nothing else held, as the bits below.
    temporaries: int
    # If it had any, its number among such operators.
    moment: int
    # The last such operator before the function let go of this array.
    released: int


# With the last, the result is one that the builtin `sum` holds and goes on adding to.
LEFT_TEMPORARY, RIGHT_TEMPORARY, RUNNING_TOTAL = 1, 2, 4
COUNTS: tuple[Literal["temporaries", "moment", "released"], ...]
COUNTS = ("temporaries", "moment", "released")


def array_meta(node: Node) -> ArrayMeta:
    """The description of a node that the caller knows to give one array."""
    return node.meta["val"]  # type: ignore[return-value]


def array_of(argument: object) -> ArrayMeta | None:
    """The description of an argument, if it is a node that gives one array."""
    val = argument.meta.get("val") if type(argument) is Node else None
    return val if isinstance(val, ArrayMeta) else None


def call_target(target: Target, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
    """Make a node's call, with real values in place of its arguments."""
    if isinstance(target, str):
        return getattr(args[0], target)(*args[1:], **kwargs)
    return target(*args, **kwargs)


def size_node(
    target: Target, args: tuple[object, ...], val: Description, location: Location | None = None
) -> Node:
    """A call that computes with sizes, or asserts something of them."""
    meta: NodeMeta = {"val": val, "sizes": True}
    if location is not None:
        meta["location"] = location
    return Node("call_function", target, args, {}, meta)


def label_of(node: Node) -> str:
    return node.name or f"<{node.op} {target_name(node.target)}>"


def target_name(target: object) -> str:
    """A short label: `add`, `add.reduce`, `addmm.default`."""
    if type(target) is str:
        return target
    name: str = getattr(target, "__name__", type(target).__name__)
    owner = getattr(target, "__self__", None)
    return f"{owner.__name__}.{name}" if type(owner).__name__ == "ufunc" and owner else name


def nodes_in(value: object) -> list[Node]:
    """The nodes among the leaves of `value`, in order, with repeats."""
    return leaves_in(value, (Node,))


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
