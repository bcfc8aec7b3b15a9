"""Finds paths that recorded the same operations, as the two ways into `if a or b` do."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from shapeguard import _C
from shapeguard.explorer import Path
from shapeguard.explorer.points import names_of
from shapeguard.graph.graph import Node, map_leaves
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.inputs import Scalar, Size
from shapeguard.spec.nesting import is_array


class _Outline(NamedTuple):
    """A graph's operations with their integers taken out, and the symbols of its path."""

    operations: Sequence[object]
    integers: list[Size]
    symbols: Mapping[str, Scalar]


def group_alike(paths: Iterable[Path]) -> list[list[Path]]:
    """In order of first appearance. Each path keeps its own guards, so this only counts graphs."""
    groups: list[tuple[_Outline, list[Path]]] = []
    for path in paths:
        outline = _outline(path)
        fitting = (g for known, g in groups if _serves(known, outline) or _serves(outline, known))
        if (group := next(fitting, None)) is None:
            groups.append((outline, [path]))
        else:
            group.append(path)
    return [members for _, members in groups]


def _serves(general: _Outline, special: _Outline) -> bool:
    """Whether `general` gives `special` under that path's facts, as `h*w` gives 16 if `h*w ==
    16`."""
    return general.operations == special.operations and all(
        names_of(size) <= special.symbols.keys()
        and _C.statically_known_true(_C.evaluate(size, special.symbols) == other)
        for size, other in zip(general.integers, special.integers, strict=True)
    )


def _outline(path: Path) -> _Outline:
    assert path.recording is not None
    positions = {node: index for index, node in enumerate(path.recording.graph.nodes)}
    integers: list[Size] = []

    def comparable(leaf: Any) -> tuple[type, object]:
        cls = type(leaf)
        if cls is int or cls is _C.SymInt:
            integers.append(leaf)
            return int, None
        if cls is Node:
            return cls, positions[leaf]
        if cls in SYMBOLIC_TYPES or cls is float:
            return cls, repr(leaf)
        return cls, id(leaf) if is_array(leaf) and not isinstance(leaf, np.generic) else leaf

    operations = [
        id(node.meta["source"].read({}))
        if node.op == "get_attr"
        else (node.target, map_leaves((node.args, node.kwargs), comparable))
        for node in positions
    ]
    symbols = {info.name: info.value for info in path.recording.env._symbols}
    return _Outline(operations, integers, symbols)
