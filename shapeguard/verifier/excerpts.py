"""The operations of a path whose assumptions are on values made from sizes alone.

Nothing can be proved of such values, but they can be computed, with no data and no model.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from shapeguard import _C
from shapeguard.explorer import Path, Point
from shapeguard.explorer.arrays import filled, resized
from shapeguard.explorer.points import names_of
from shapeguard.fx.graph import Node, map_leaves, nodes_in, target_name
from shapeguard.fx.recorder import SYMBOLIC_TYPES, Binding
from shapeguard.inputs import ArrayMeta

_SHAPED_LIKE = {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}
# The size of their result depends on the mask or the counts, and not on what is picked.
_PICKING = {"getitem", "index", "masked_select"}
_NUMPY_WRITERS = {"setitem", "copyto", "fill", "fill_diagonal", "put", "putmask", "place", "at"}
_NUMPY_WRITERS |= {"put_along_axis", "sort", "partition", "shuffle"}
# What one call costs, in elements.
_CALL_COST = 2_000


class Raised(NamedTuple):
    error: Exception
    filename: str
    lineno: int


class Excerpt:
    """False if the path assumes nothing of sizes alone. `names` are those that it depends on."""

    def __init__(self, path: Path) -> None:
        recorder = path.recorder
        self._nodes = recorder.nodes
        self._hints = {i.name: i.hint for i in recorder.env._symbols if i.hint is not None}
        # The nodes that sizes alone determine, and the symbols that are read from them.
        self._known: set[Node] = set()
        self._bindings: dict[str, Binding] = {}
        self._writers: list[Node] = []
        if recorder.assumptions or path.data_asserts:
            self._find_known(recorder.bindings)
        lines = {(note.filename, note.lineno) for note in recorder.assumptions}
        self._tested = {
            node
            for node in self._nodes
            if node.meta.get("location") in lines and self._is_testable(node)
        }
        self._asserts = [g for g in path.data_asserts if self._are_known(names_of(g.expr))]
        roots = [*self._tested, *self._sources(n for g in self._asserts for n in names_of(g.expr))]
        needed = self._closure(roots)
        self._steps = [node for node in self._nodes if node in needed]
        self._stand_ins = {
            each: None
            for node in self._steps
            for each in node.all_input_nodes
            if each not in self._known
        }
        used = set().union(*map(_names_in, [*self._steps, *self._stand_ins]))
        used = used.union(*(names_of(guard.expr) for guard in self._asserts))
        self.names = [name for name in path.point if name in used]

    def __bool__(self) -> bool:
        return bool(self._steps)

    def cost(self, point: Point) -> int:
        """About how many elements `raised_at` handles."""
        values, total = self._hints | point, 0
        for node in (*self._steps, *(n for n in self._stand_ins if n.op != "get_attr")):
            total += _CALL_COST
            if isinstance(meta := node.meta["val"], ArrayMeta):
                with suppress(ArithmeticError, KeyError, ValueError):
                    total += abs(math.prod(_C.evaluate(size, values) for size in meta.shape))
        return total

    def raised_at(self, point: Point) -> Raised | None:
        """What a tested operation raises, whether the arrays beside it hold zeros or noise."""
        raised = self._run(point, zeroed=True)
        return (
            raised if raised and (not self._stand_ins or self._run(point, zeroed=False)) else None
        )

    def _run(self, point: Point, zeroed: bool) -> Raised | None:
        values: dict[str, Any] = self._hints | point
        results: dict[Node, Any] = {}

        def real(leaf: Any) -> Any:
            if type(leaf) is not Node:
                return _C.evaluate(leaf, values) if type(leaf) in SYMBOLIC_TYPES else leaf
            if leaf in self._known:
                return results[leaf]
            if leaf.op == "get_attr":
                return leaf.meta["source"].read({})
            return filled(leaf.meta["val"], map_leaves(leaf.meta["val"].shape, real), zeroed)

        for node in self._steps:
            try:
                results[node] = _result(node, *map_leaves((node.args, node.kwargs), real))
            except Exception as error:
                tested = node in self._tested and not isinstance(error, MemoryError)
                return Raised(error, *node.meta["location"]) if tested else None
            for name, (_, source, reader, args) in self._bindings.items():
                if source is node:
                    values[name] = reader(results[node], *args) if reader else results[node]
            for guard in self._asserts:
                if names_of(guard.expr) <= values.keys() and not _C.evaluate(guard.expr, values):
                    return Raised(ValueError(f"{guard} is false"), guard.filename, guard.lineno)
        return None

    def _find_known(self, bindings: list[Binding]) -> None:
        read_from: dict[Node, list[Binding]] = {}
        for each in bindings:
            if _C.structure(each.value)[0] == "symbol" and str(each.value) not in self._hints:
                read_from.setdefault(each.node, []).append(each)
        spoilt: set[Node] = set()
        for node in self._nodes:
            known = self._follows_from_sizes(node)
            self._known.update([node] if known else ())
            if known or (_name(node) in _PICKING and self._has_known_operands(node, skip=1)):
                self._bindings |= {str(each.value): each for each in read_from.get(node, ())}
            written = [each for each in _written(node) if each in self._known]
            if known and written:
                self._writers.append(node)
            elif written:
                spoilt |= self._closure(written)
        # Data was written into these, or into a view of them.
        for node in self._nodes if spoilt else ():
            if node in spoilt or not self._follows_from_sizes(node):
                self._known.discard(node)
                self._bindings = {k: b for k, b in self._bindings.items() if b.node is not node}

    def _follows_from_sizes(self, node: Node) -> bool:
        if node.op == "get_attr":  # a table of indices, or a literal
            meta = node.meta["val"]
            return _is_array(node) and (_holds_indices(node) or math.prod(meta.shape) <= 64)
        if _is_random(node) or "empty" in _name(node):
            return False
        return self._has_known_operands(node, skip=int(_name(node) in _SHAPED_LIKE))

    def _has_known_operands(self, node: Node, skip: int) -> bool:
        """Of the first `skip` operands, only the shapes need be known."""
        operands = nodes_in((node.args, node.kwargs))
        return (
            all(map(self._can_be_made, operands[:skip]))
            and self._known.issuperset(operands[skip:])
            and self._are_known(_names_in(node, shape=False))
        )

    def _is_testable(self, node: Node) -> bool:
        """What it asks of values, it asks of known ones. Other arrays only lend their shapes."""
        operands = nodes_in((node.args, node.kwargs))
        others = [each for each in operands[1:] if each not in self._known]
        if not self._are_known(_names_in(node, shape=False)):
            return False
        if not all(map(self._can_be_made, operands)) or any(map(_holds_indices, others)):
            return False
        if (others and _is_random(node)) or any(
            each.op == "get_attr" and each not in self._known for each in _written(node)
        ):
            return False
        scalars = (*node.args, *node.kwargs.values())
        return (
            node in self._known
            or any(each in self._known and _holds_indices(each) for each in operands)
            or any(type(each) in SYMBOLIC_TYPES for each in scalars)
        )

    def _can_be_made(self, node: Node) -> bool:
        return node in self._known or (_is_array(node) and self._are_known(_shape_names(node)))

    def _are_known(self, names: set[str]) -> bool:
        return all(name in self._hints or name in self._bindings for name in names)

    def _sources(self, names: Iterable[str]) -> list[Node]:
        return [self._bindings[name].node for name in names if name in self._bindings]

    def _closure(self, roots: list[Node]) -> set[Node]:
        """With the known nodes that they are made from, and whatever writes to those."""
        found: set[Node] = set()
        pending, writers = list(roots), self._writers
        while pending:
            if (node := pending.pop()) not in found:
                found.add(node)
                for each in node.all_input_nodes:
                    pending += [each] if each in self._known else self._sources(_shape_names(each))
                pending += self._sources(_names_in(node, shape=False))
            if not pending:
                pending = [each for each in writers if not found.isdisjoint(_origins(each))]
                writers = [each for each in writers if each not in pending]
        return found


def _result(node: Node, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if node.op == "get_attr":
        held = node.meta["source"].read({})
        return resized(held, held.shape)
    if node.op == "call_method":
        return getattr(args[0], node.target)(*args[1:], **kwargs)
    return node.target(*args, **kwargs)


def _name(node: Node) -> str:
    """Without an aten overload, or the ufunc of a method such as `at`."""
    parts = target_name(node.target).split(".")
    return parts[0] if hasattr(node.target, "_schema") else parts[-1]


def _written(node: Node) -> list[Node]:
    """At least those operands that it writes to."""
    if schema := getattr(node.target, "_schema", None):
        writes = schema.is_mutable
    else:
        in_place = getattr(node.target, "__module__", "") == "_operator" and _name(node)[0] == "i"
        writes = in_place or "out" in node.kwargs or _name(node) in _NUMPY_WRITERS
    if node.op == "get_attr" or not writes:
        return []
    return [each for each in (*node.args[:1], node.kwargs.get("out")) if type(each) is Node]


def _origins(writer: Node) -> list[Node]:
    """What it writes to, and all that this may be a view of."""
    found = _written(writer)
    for node in found:
        found += node.all_input_nodes[:1]
    return found


def _is_random(node: Node) -> bool:
    tags = map(str, getattr(node.target, "tags", ()))
    owner = getattr(node.target, "__self__", None)
    generators = np.random.RandomState, np.random.Generator
    return isinstance(owner, generators) or any("nondeterministic_seeded" in tag for tag in tags)


def _is_array(node: Node) -> bool:
    """On the CPU: elsewhere a bad index may end the process."""
    meta = node.meta["val"]
    is_array = isinstance(meta, ArrayMeta) and meta.dtype is not None
    return is_array and str(meta.device or "cpu") == "cpu"


def _holds_indices(node: Node) -> bool:
    return _is_array(node) and any(kind in str(node.meta["val"].dtype) for kind in ("int", "bool"))


def _shape_names(node: Node) -> set[str]:
    return _symbols_in(node.meta["val"].shape) if _is_array(node) else set()


def _names_in(node: Node, shape: bool = True) -> set[str]:
    return _symbols_in((node.args, node.kwargs)) | (_shape_names(node) if shape else set())


def _symbols_in(value: Any) -> set[str]:
    names: set[str] = set()
    map_leaves(value, lambda leaf: type(leaf) in SYMBOLIC_TYPES and names.update(names_of(leaf)))
    return names
