"""Finds paths that recorded the same operations, as the two ways into `if a or b` do."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from shapeguard.explorer import Path
from shapeguard.fx.graph import Node, map_leaves
from shapeguard.fx.recorder import SYMBOLIC_TYPES
from shapeguard.spec.nesting import is_array


def group_alike(paths: Iterable[Path]) -> list[list[Path]]:
    """In order of first appearance. Each path keeps its own guards, so this only counts graphs."""
    groups: list[tuple[list[Any], list[Path]]] = []
    for path in paths:
        operations = _operations(path)
        group = next((members for known, members in groups if known == operations), None)
        if group is None:
            groups.append((operations, [path]))
        else:
            group.append(path)
    return [members for _, members in groups]


def _operations(path: Path) -> list[Any]:
    assert path.recording is not None
    positions = {node: index for index, node in enumerate(path.recording.graph.nodes)}

    def comparable(leaf: Any) -> tuple[type, Any]:
        cls = type(leaf)
        if cls is Node:
            return cls, positions[leaf]
        if cls in SYMBOLIC_TYPES or cls is float:
            return cls, repr(leaf)
        return cls, id(leaf) if is_array(leaf) and not isinstance(leaf, np.generic) else leaf

    return [
        id(node.meta["source"].read({}))
        if node.op == "get_attr"
        else (node.target, map_leaves((node.args, node.kwargs), comparable))
        for node in positions
    ]
