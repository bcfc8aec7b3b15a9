"""Python source for a lowered graph.

A value used once, on the line that made it, is written inside the expression that uses it. That
keeps the code close to the user's, and lets NumPy reuse the temporary as it does in eager. Every
other value gets a name, and is deleted after its last use.
"""

from __future__ import annotations

import operator
import os
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from shapeguard.graph import primitives
from shapeguard.graph.graph import Graph, Node, nodes_in
from shapeguard.graph.naming import Namer
from shapeguard.graph.spelling import Speller, Spelling, is_statement

_MAX_INLINED_LENGTH = 160


class Generated(NamedTuple):
    """The source of `forward`, and the globals under which it runs."""

    source: str
    globals: dict[str, Any]


class _Expression(NamedTuple):
    node: Node
    text: str
    reads: list[Node]


def generate(graph: Graph, speller: Speller, substitutes: Mapping[Node, Node]) -> Generated:
    return _Writer(graph, speller, substitutes).write()


def _operands(node: Node) -> list[Node]:
    """In the order in which Python evaluates them."""
    args = node.args
    if node.target is operator.setitem:
        args = (args[2], args[0], args[1])
    return nodes_in((args, node.kwargs) if node.kwargs else args)


def _comment(node: Node) -> str:
    if node.target is primitives.runtime_assert:
        return f"  # {node.args[1].condition!a}"
    location = node.meta.get("location")
    if location is None or node.meta.get("sizes"):
        return ""
    return _place_comment(*location)


@lru_cache(maxsize=1024)
def _place_comment(filename: str, line: int) -> str:
    return f"  # {ascii(os.path.basename(filename))[1:-1]}:{line:d}"


class _Writer:
    def __init__(self, graph: Graph, speller: Speller, substitutes: Mapping[Node, Node]) -> None:
        self._nodes = graph.nodes
        self._spelling = Spelling(Namer(node.name for node in graph.nodes), speller, substitutes)
        self._operands = {node: _operands(substitutes.get(node, node)) for node in graph.nodes}
        self._uses_left = Counter(each for group in self._operands.values() for each in group)
        # Single-use values not yet written. Only the newest can be inlined, which keeps the order.
        self._pending: list[_Expression] = []
        self._lines: list[str] = []

    def write(self) -> Generated:
        parameters = ", ".join(node.name for node in self._nodes if node.op == "placeholder")
        for node in self._nodes:
            if node.op != "placeholder":
                self._add(node)
        source = "\n    ".join([f"def forward({parameters}):", *self._lines]) + "\n"
        return Generated(source, self._spelling.globals)

    def _add(self, node: Node) -> None:
        operands = self._operands[node]
        inlined = self._take_inlined(node, operands)
        self._spelling.inlined = {each.node: each.text for each in inlined}
        reads = [each for each in operands if each not in self._spelling.inlined]
        if self._pending and not {each.node for each in self._pending}.isdisjoint(reads):
            self._flush()
        for each in inlined:
            reads += each.reads
        expression = _Expression(node, self._spelling.node(node), reads)
        self._pending.append(expression)
        too_long = len(expression.text) > _MAX_INLINED_LENGTH or len(self._pending) > 16
        if self._uses_left[node] != 1 or is_statement(node) or too_long:
            self._flush()

    def _take_inlined(self, node: Node, operands: list[Node]) -> list[_Expression]:
        if node.target is primitives.runtime_assert:
            operands = operands[:1]  # the rest are evaluated only on failure
        taken = []
        for operand in reversed(operands):
            if self._pending and self._pending[-1].node is operand:
                same_line = operand.meta.get("location") == node.meta.get("location")
                if not (same_line or operand.meta.get("sizes")):
                    break
                taken.append(self._pending.pop())
        return taken

    def _flush(self) -> None:
        for node, text, reads in self._pending:
            if self._uses_left[node] and not is_statement(node):
                text = f"{node.name} = {text}"
            self._lines.append(text + _comment(node))
            dead = []
            for each in reads:
                self._uses_left[each] -= 1
                if (
                    not self._uses_left[each]
                    and each.op.startswith("call")
                    and "sizes" not in each.meta
                ):
                    dead.append(each.name)
            if dead and node.op != "output":
                self._lines.append(f"del {', '.join(dead)}")
        self._pending.clear()
