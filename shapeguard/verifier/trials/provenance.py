"""Which values of a trace follow from its sizes, whatever the data."""

from __future__ import annotations

import math
from collections.abc import Iterable

from shapeguard import _C
from shapeguard.graph import control
from shapeguard.graph.graph import Node, array_meta
from shapeguard.graph.recorder import Binding, Recorder
from shapeguard.ops import with_bases, written
from shapeguard.verifier.trials import nodes

_MAX_LITERAL_SIZE = 64


class Provenance:
    """`known` has the nodes that follow from sizes, and `bindings` the symbols that are read from
    them."""

    def __init__(self, recorder: Recorder) -> None:
        self.hints = {i.name: i.hint for i in recorder.env._symbols if i.hint is not None}
        self.known: set[Node] = set()
        self.bindings: dict[str, Binding] = {}
        self._writers: list[Node] = []
        self._read_from: dict[Node, dict[str, Binding]] = {}
        for each in recorder.bindings:
            if _C.structure(each.value)[0] == "symbol" and str(each.value) not in self.hints:
                self._read_from.setdefault(each.node, {})[str(each.value)] = each
        repeated = control.inside_regions(recorder.nodes)
        if excluded := self._classify(recorder.nodes, repeated):
            self._classify(recorder.nodes, excluded | repeated)

    def are_known(self, names: Iterable[str]) -> bool:
        return all(name in self.hints or name in self.bindings for name in names)

    def has_known_shape(self, node: Node) -> bool:
        is_array = nodes.holds_data(node)
        return node in self.known or (is_array and self.are_known(nodes.shape_names(node)))

    def sources(self, names: Iterable[str]) -> list[Node]:
        return [self.bindings[name].node for name in names if name in self.bindings]

    def closure(self, roots: Iterable[Node]) -> set[Node]:
        """With the known nodes that they are made from, and whatever writes to those."""
        found: set[Node] = set()
        pending, writers = list(roots), self._writers
        while pending:
            if (node := pending.pop()) not in found:
                found.add(node)
                pending += self.sources(nodes.argument_names(node))
                for each in nodes.operands(node):
                    is_known = each in self.known
                    pending += [each] if is_known else self.sources(nodes.shape_names(each))
            if not pending:
                pending = [
                    each for each in writers if not found.isdisjoint(with_bases(written(each)))
                ]
                writers = [each for each in writers if each not in pending]
        return found

    def _classify(self, graph: list[Node], excluded: set[Node]) -> set[Node]:
        """Gives the nodes that seemed known, but had data written into them or a view of them."""
        self.known, self.bindings, self._writers = set(), {}, []
        overwritten: set[Node] = set()
        for node in graph:
            if is_known := node not in excluded and self._follows_from_sizes(node):
                self.known.add(node)
            is_picked = nodes.operation(node).picks and self._has_known_operands(node, 1)
            if is_known or is_picked:
                self.bindings |= self._read_from.get(node, {})
            if not is_known:
                overwritten |= self.known.intersection(with_bases(written(node)))
            elif written(node):
                self._writers.append(node)
        return overwritten

    def _follows_from_sizes(self, node: Node) -> bool:
        if node.op == "get_attr":  # a table of indices, or a literal
            return nodes.holds_indices(node) or (
                nodes.holds_data(node)
                and not array_meta(node).requires_grad
                and bool(math.prod(array_meta(node).shape) <= _MAX_LITERAL_SIZE)
            )
        operation = nodes.operation(node)
        # A draw from a generator that the function makes is as known as that generator.
        if operation.reads_state or operation.writes_state or operation.uninitialised:
            return False
        return self._has_known_operands(node, int(operation.imitates))

    def _has_known_operands(self, node: Node, shapes_only: int) -> bool:
        """Of the first `shapes_only` operands, only the shapes need be known."""
        operands = nodes.operands(node)
        return (
            all(map(self.has_known_shape, operands[:shapes_only]))
            and self.known.issuperset(operands[shapes_only:])
            and self.are_known(nodes.argument_names(node))
        )
