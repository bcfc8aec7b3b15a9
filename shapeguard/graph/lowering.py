"""Turns the symbolic arguments and runtime asserts of a recorded graph into nodes."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from shapeguard import _C
from shapeguard.failures import describe_place
from shapeguard.graph import control, primitives
from shapeguard.graph.graph import Graph, Node, map_leaves, size_node
from shapeguard.graph.recorder import SYMBOLIC_TYPES, Binding
from shapeguard.graph.region_lowering import lower_regions
from shapeguard.symbols import OPERATORS


class _Use:
    """Holds a symbolic argument's place until its node exists."""

    __slots__ = ("index",)

    def __init__(self, index: int) -> None:
        self.index = index


def lower_graph(
    graph: Graph, bindings: Sequence[Binding], env: _C.ShapeEnv, origins: Mapping[str, str]
) -> list[_C.Guard]:
    """Lower `graph` in place, and give the asserts that were kept.

    `origins` says, by symbol name, which input each symbol came from.
    """
    nodes = graph.nodes
    if has_regions := control.has_regions(nodes):
        nodes, bindings = lower_regions(nodes, bindings)
    after = dict(zip(nodes, itertools.count(1)))
    users = _C.nodes_taking(nodes, SYMBOLIC_TYPES)
    uses = _take_uses(users, _after_outermost(nodes) if has_regions else after)
    first_call = [node.op for node in nodes].count("placeholder")
    known = [(each.value, max(after[each.node], first_call)) for each in bindings]
    steps, results = _C.lower(env, known, uses)

    values: list[Any] = []
    inserted: defaultdict[int, list[Node]] = defaultdict(list)
    kept = []
    for position, op, operands, payload in steps:
        arguments = tuple(values[index] for index in operands)
        value = _step_value(op, arguments, payload, bindings, origins)
        values.append(value)
        if type(value) is Node and value not in after:
            # A later read would keep an array alive that eager has let go of.
            if op == "known" and "released" in (source := bindings[payload].node).meta:
                position = min(position, after[source])
            position = max(position, first_call)
            if location := nodes[position].meta.get("location"):
                value.meta.setdefault("location", location)
            inserted[position].append(value)
        if op == "assert":
            kept.append(payload[0])

    def resolve(use: _Use) -> Any:
        return values[results[use.index]]

    for node in users:
        node.args, node.kwargs = map_leaves((node.args, node.kwargs), resolve, (_Use,))
    graph.nodes, done = [], 0
    for position in sorted(inserted):
        graph.nodes += nodes[done:position] + inserted[position]
        done = position
    graph.nodes += nodes[done:]
    return kept


def _after_outermost(nodes: list[Node]) -> dict[Node, int]:
    """For each node the position after it, or after the marker that opens its outermost region."""
    found, position = {}, 0
    for index, (node, depth) in enumerate(control.with_depths(nodes), 1):
        found[node] = position = position if depth else index
    return found


def _take_uses(users: list[Node], after: Mapping[Node, int]) -> list[tuple[object, int]]:
    """Swap each symbolic argument for a `_Use`. What a region needs is computed before it."""
    uses: list[tuple[Any, int]] = []

    def take(leaf: object) -> _Use:
        uses.append((leaf, position))
        return _Use(len(uses) - 1)

    for node in users:
        position = after[node] - 1
        node.args, node.kwargs = map_leaves((node.args, node.kwargs), take, SYMBOLIC_TYPES)
    return uses


def _step_value(
    op: str,
    operands: tuple[object, ...],
    payload: Any,
    bindings: Sequence[Binding],
    origins: Mapping[str, str],
) -> object:
    if op == "const":
        return payload
    if op == "known":
        value, node, reader, args = bindings[payload]
        if reader is None:
            return node
        return size_node(reader, (node, *args), value)
    if op != "assert":
        return size_node(OPERATORS[op], operands, payload)
    guard, names = payload
    assertion = primitives.Assertion(
        str(guard),
        tuple(names),
        describe_place(guard.filename, guard.lineno),
        guard.message,
        ", ".join(f"{name} is {origins[name]}" for name in names if name in origins),
    )
    arguments = (operands[0], assertion, *operands[1:])
    return size_node(primitives.runtime_assert, arguments, None, (guard.filename, guard.lineno))
