"""The few operations of a path that test its assumptions on sizes, run by themselves.

They run on the CPU, since a lookup that fails on an accelerator ruins the process.
"""

from __future__ import annotations

import math
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from shapeguard import _C
from shapeguard.explorer import Path, Point
from shapeguard.explorer.arrays import filled, off_accelerator, resized
from shapeguard.explorer.points import holds, names_of
from shapeguard.graph.graph import Node, array_meta, call_target, map_leaves
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.inputs import ArrayMeta
from shapeguard.ops import written
from shapeguard.verifier.trials import nodes
from shapeguard.verifier.trials.provenance import Provenance

# What one call costs, in elements.
_CALL_COST = 2_000


class Raised(NamedTuple):
    error: Exception
    filename: str
    lineno: int
    # The trace took two sizes to be equal, but one is 1, so the function may well go on.
    may_broadcast: bool = False


def excerpts_of(path: Path) -> list[Excerpt]:
    """One for each set of names, since two short ranges can be tried where their product cannot."""
    if not path.assumes:
        return []
    origin = Provenance(path.recorder)
    tested = _testable_nodes(path, origin)
    asserts = [g for g in path.data_asserts if origin.are_known(names_of(g.expr))]
    groups: dict[tuple[str, ...], tuple[set[Node], list[_C.Guard]]] = {}
    for node in filter(tested.__contains__, path.recorder.nodes):
        names = Excerpt(path, origin, {node}, []).names
        groups.setdefault(tuple(names), (set(), []))[0].add(node)
    for guard in asserts:
        names = Excerpt(path, origin, set(), [guard]).names
        groups.setdefault(tuple(names), (set(), []))[1].append(guard)
    return [Excerpt(path, origin, *group) for group in groups.values()]


class Excerpt:
    """The operations that some nodes and asserts need. `names` are the sizes that they depend
    on."""

    def __init__(
        self, path: Path, origin: Provenance, tested: set[Node], asserts: list[_C.Guard]
    ) -> None:
        self._path, self._provenance, self._tested, self._asserts = path, origin, tested, asserts
        used = set().union(*(names_of(guard.expr) for guard in self._asserts))
        needed = origin.closure([*self._tested, *origin.sources(used)])
        self._steps = [node for node in path.recorder.nodes if node in needed]
        self.draws = any(nodes.operation(node).draws for node in self._steps)
        self._stand_ins = {each for node in needed for each in nodes.operands(node)} - origin.known
        used.update(*map(nodes.argument_names, needed))
        used.update(*map(nodes.shape_names, needed | self._stand_ins))
        self._held = cache(lambda node: off_accelerator(node.meta["source"].read({})))
        self.names = [name for name in path.point if name in used]

    def cost(self, point: Point) -> int:
        """About how many elements `raised_at` handles."""
        values, total = self._provenance.hints | point, 0
        for node in (*self._steps, *(n for n in self._stand_ins if n.op != "get_attr")):
            total += _CALL_COST
            if isinstance(meta := node.meta["val"], ArrayMeta):
                with suppress(ArithmeticError, KeyError, ValueError):
                    total += abs(math.prod(_C.evaluate(size, values) for size in meta.shape))
        return total

    def raised_at(self, point: Point) -> Raised | None:
        """What a tested operation raises, whether the arrays beside it hold zeros or noise."""
        raised = self._run(point, zeroed=True)
        needs_data = raised and self._stand_ins and not self._run(point, zeroed=False)
        return None if needs_data else raised

    def _run(self, point: Point, zeroed: bool) -> Raised | None:
        values: dict[str, Any] = self._provenance.hints | point
        results: dict[Node, object] = {}

        def real(leaf: object) -> Any:
            if type(leaf) is not Node:
                is_size = type(leaf) in SYMBOLIC_TYPES
                return _C.evaluate(leaf, values) if is_size else off_accelerator(leaf)
            if leaf not in self._stand_ins:
                return results[leaf]
            if leaf.op == "get_attr":
                return self._held(leaf)
            return filled(array_meta(leaf), map_leaves(array_meta(leaf).shape, real), zeroed)

        for node in self._steps:
            try:
                results[node] = self._result(node, *map_leaves((node.args, node.kwargs), real))
            except Exception as raised:
                tested = node in self._tested and not isinstance(raised, MemoryError)
                return Raised(raised, *node.meta["location"]) if tested else None
            for name, (_, source, reader, args) in self._provenance.bindings.items():
                if source is node:
                    values[name] = reader(results[node], *args) if reader else results[node]
            for guard in self._asserts:
                if names_of(guard.expr) <= values.keys() and not holds((guard.expr,), values):
                    error = ValueError(f"{guard} is false")
                    stretches = self._may_broadcast(guard, values)
                    return Raised(error, guard.filename, guard.lineno, stretches)
        return None

    def _may_broadcast(self, guard: _C.Guard, values: Point) -> bool:
        place = guard.filename, guard.lineno
        on_line = (node for node in self._path.recorder.nodes if node.meta.get("location") == place)
        metas = (each.meta["val"] for node in on_line for each in nodes.operands(node))
        sizes = (size for meta in metas if isinstance(meta, ArrayMeta) for size in meta.shape)
        return "broadcast" in (guard.message or "") and any(
            type(size) is _C.SymInt
            and names_of(size) <= values.keys()
            and holds((size == 1,), values)
            for size in sizes
        )

    def _result(self, node: Node, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        if node.op == "get_attr":
            return resized(self._held(node), self._held(node).shape)
        return call_target(node.target, args, kwargs)


def _testable_nodes(path: Path, origin: Provenance) -> set[Node]:
    """The nodes that an assumption may be about: it records its line, but not its operation."""
    lines = {(note.filename, note.lineno) for note in path.recorder.assumptions}
    on_lines = [node for node in path.recorder.nodes if node.meta.get("location") in lines]
    # Where data gives the indices, that is what the line's assumption is about.
    lines -= {node.meta["location"] for node in on_lines if _takes_data_as_indices(node, origin)}
    guarded = {(step.guard.filename, step.guard.lineno) for step in path.steps}

    def takes_a_size(node: Node) -> bool:
        place = node.meta["location"]
        # A guard on the line may have made the size a plain number.
        kinds = (*SYMBOLIC_TYPES, int, float) if place in guarded else SYMBOLIC_TYPES
        return place in lines and any(type(n) in kinds for n in (*node.args, *node.kwargs.values()))

    def takes_known_indices(node: Node) -> bool:
        return any(
            each in origin.known and nodes.holds_indices(each) for each in nodes.operands(node)
        )

    return {
        node
        for node in on_lines
        if _runs_alone(node, origin)
        and (node in origin.known or takes_known_indices(node) or takes_a_size(node))
    }


def _takes_data_as_indices(node: Node, origin: Provenance) -> bool:
    return any(nodes.holds_indices(n) and n not in origin.known for n in nodes.operands(node)[1:])


def _runs_alone(node: Node, origin: Provenance) -> bool:
    """Whether it can run with filler arrays of the right shapes in place of those that hold
    data."""
    operands, operation = nodes.operands(node), nodes.operation(node)
    return (
        origin.are_known(nodes.argument_names(node))
        and all(map(origin.has_known_shape, operands))
        and not _takes_data_as_indices(node, origin)
        and (origin.known.issuperset(operands[1:]) or not operation.draws)
        and not (operation.writes_state or node.meta.get("store"))
        and all(each.op != "get_attr" or each in origin.known for each in written(node))
    )
