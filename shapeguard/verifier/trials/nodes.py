"""What a node of either library reads, writes and holds."""

from __future__ import annotations

from typing import Any

import numpy as np

from shapeguard.explorer.points import names_of
from shapeguard.graph.graph import Node, leaves_in, nodes_in, target_name
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.inputs import ArrayMeta

_NUMPY_WRITERS = {"setitem", "copyto", "fill", "fill_diagonal", "put", "putmask", "place", "at"}
_NUMPY_WRITERS |= {"put_along_axis", "sort", "partition", "shuffle"}


def operands(node: Node) -> list[Node]:
    return nodes_in((node.args, node.kwargs))


def operation(node: Node) -> str:
    """Without an aten overload, or the ufunc of a method such as `at`."""
    parts = target_name(node.target).split(".")
    return parts[0] if hasattr(node.target, "_schema") else parts[-1]


def written(node: Node) -> list[Node]:
    """At least those operands that it writes to."""
    if schema := getattr(node.target, "_schema", None):
        writes = schema.is_mutable
    else:
        is_operator = getattr(node.target, "__module__", "") == "_operator"
        name = operation(node)
        writes = (is_operator and name[0] == "i") or "out" in node.kwargs or name in _NUMPY_WRITERS
    return nodes_in((node.args[:1], node.kwargs.get("out"))) if writes else []


def is_random(node: Node) -> bool:
    tags = map(str, getattr(node.target, "tags", ()))
    owner = getattr(node.target, "__self__", None)
    generators = np.random.RandomState, np.random.Generator
    return isinstance(owner, generators) or any("nondeterministic_seeded" in tag for tag in tags)


def is_cpu_array(node: Node) -> bool:
    """On another device, a bad index may end the process."""
    meta = node.meta["val"]
    is_array = isinstance(meta, ArrayMeta) and meta.dtype is not None
    return is_array and str(meta.device or "cpu") == "cpu"


def holds_indices(node: Node) -> bool:
    return is_cpu_array(node) and any(k in str(node.meta["val"].dtype) for k in ("int", "bool"))


def shape_names(node: Node) -> set[str]:
    return _names_in(node.meta["val"].shape) if is_cpu_array(node) else set()


def argument_names(node: Node) -> set[str]:
    return _names_in((node.args, node.kwargs))


def _names_in(value: Any) -> set[str]:
    leaves = leaves_in(value)
    return {name for leaf in leaves if type(leaf) in SYMBOLIC_TYPES for name in names_of(leaf)}
