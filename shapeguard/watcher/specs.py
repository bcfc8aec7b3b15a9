"""What was learned, spelled as `dynamic_shapes` for us or for `torch.export`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from shapeguard.spec import shape_text
from shapeguard.watcher.describing import Nest, Outline
from shapeguard.watcher.learning import Knowledge, Variable
from shapeguard.watcher.steps import Column, Value

K = TypeVar("K")


def united(old: dict[K, Outline], new: dict[K, Outline]) -> dict[K, Outline]:
    """Children with every key of both. Of two sequences, the longer is kept."""
    children = dict(old)
    for key, child in new.items():
        known = children.get(key)
        if not isinstance(known, Nest):
            children[key] = child
        elif isinstance(child, Nest):
            children[key] = Nest(known.cls, united(known.children, child.children))
    return children


def portable(children: dict[K, Outline]) -> dict[K, Outline]:
    """The outline with built-in classes in place of the user's, which may not pickle."""

    def plain(nest: Nest) -> Nest:
        cls = next((base for base in (tuple, list) if issubclass(nest.cls, base)), dict)
        return Nest(cls, portable(nest.children))

    return {key: plain(each) if isinstance(each, Nest) else each for key, each in children.items()}


class Speller:
    """Spells the spec of calls whose values, by label, are like these."""

    def __init__(self, knowledge: Knowledge, values: Mapping[str, Value]) -> None:
        self._knowledge, self._values = knowledge, values
        self.used: dict[Variable, None] = {}

    def ours(self, outline: Outline) -> Any:
        if isinstance(outline, str):
            return self._our_leaf(outline)
        children = {key: self.ours(child) for key, child in outline.children.items()}
        if all(child is None for child in children.values()):
            return None
        if issubclass(outline.cls, (tuple, list)):
            return (tuple if issubclass(outline.cls, tuple) else list)(children.values())
        return {key: child for key, child in children.items() if child is not None}

    def _columns(self, label: str) -> list[Column]:
        value = self._values.get(label)
        if value is None or value.kind not in ("array", "int"):
            return []
        rank = len(value.numbers) if value.kind == "array" else None
        columns = [Column(label, rank, axis) for axis in range(len(value.numbers))]
        followers = [self._knowledge.varying.get(column) for column in columns]
        self.used.update((each.variable, None) for each in followers if each is not None)
        return columns

    def _our_leaf(self, label: str) -> str | None:
        columns = self._columns(label)
        if not columns or (columns[0].rank is None and columns[0] not in self._knowledge.varying):
            return None
        return shape_text(map(self._knowledge.term_of, columns))

    def where(self) -> list[str]:
        """The ranges of the names spelled so far."""
        variables = filter(self.used.__contains__, self._knowledge.variables)
        return [f"{each.low} <= {each.name} <= {each.high}" for each in variables]

    def torch(self, outline: Outline, dims: dict[Variable, object]) -> Any:
        """torch wants an entry for every leaf, in containers of the arguments' own classes."""
        if isinstance(outline, str):
            return self._torch_leaf(outline, dims)
        children = {key: self.torch(child, dims) for key, child in outline.children.items()}
        if hasattr(outline.cls, "_fields"):
            return outline.cls(*children.values())
        if issubclass(outline.cls, dict):
            return children if outline.cls is dict else outline.cls(children)
        return (tuple if issubclass(outline.cls, tuple) else list)(children.values())

    def _torch_leaf(self, label: str, dims: dict[Variable, Any]) -> object:
        from torch.export import Dim

        axes = {}
        for column in filter(self._knowledge.varying.__contains__, self._columns(label)):
            if column.rank is None:
                return Dim.DYNAMIC
            variable, slope, offset = self._knowledge.varying[column]
            if variable not in dims:
                dims[variable] = Dim(variable.name, min=max(variable.low, 0), max=variable.high)
            dim = dims[variable] if slope == 1 else slope * dims[variable]
            axes[column.axis] = dim + offset if offset else dim
        return axes or None
