"""Python source for a lowered graph.

A value used once, on the line that made it, is written inside the expression that uses it. That
keeps the code close to the user's, and lets NumPy reuse the temporary. Every other value gets a
name, and is deleted after its last use.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from shapeguard.graph import control
from shapeguard.graph.graph import Graph, Node, nodes_in
from shapeguard.graph.naming import Namer
from shapeguard.graph.spelling import Speller, Spelling
from shapeguard.graph.statements import Assign, For, If, Statement, as_statements, heads_in


class Generated(NamedTuple):
    """The source of `forward`, and the globals under which it runs."""

    source: str
    globals: dict[str, object]


def generate(graph: Graph, speller: Speller, substitutes: Mapping[Node, Node]) -> Generated:
    nodes = graph.nodes
    namer = Namer([node.name for node in nodes])
    if control.has_regions(nodes):
        block = as_statements(nodes, substitutes)
        heads = list(heads_in(block))
        variables = nodes_in([(each.args, each.kwargs) for each in heads])
        writer = _Writer(dict.fromkeys(heads + variables), namer, speller, {})
        writer.add_block(block)
    else:
        writer = _Writer(nodes, namer, speller, substitutes)
        writer.add(nodes)
    parameters = ", ".join([node.name for node in nodes if node.op == "placeholder"])
    source = "\n    ".join([f"def forward({parameters}):", *writer.lines]) + "\n"
    return Generated(source, writer.globals)


class _Writer(Spelling):
    """Adds loops and branches to the emitter's straight lines."""

    def add_block(self, block: Sequence[Statement]) -> None:
        for item in block:
            if isinstance(item, Node):
                self.add([item])
            elif isinstance(item, Assign):
                names = ", ".join(each.name for each in item.variables)
                self.release(self._statement(item.head, f"{names} = {{}}"))
            elif isinstance(item, If):
                self._add_branch(item)
            elif isinstance(item, For):
                self._add_loop(item)
            else:
                self.flush()
                self.line("break")

    def _add_branch(self, branch: If) -> None:
        reads = self._statement(branch.head, "if {}:")
        self._add_inner_block(branch.first)
        if branch.second:
            self.line("else:")
            self._add_inner_block(branch.second)
        for variable in branch.variables:
            self.adopt(variable, variable.name)
        self.release(reads)

    def _add_loop(self, loop: For) -> None:
        head = loop.head
        index = head.name if self.uses_left(head) else "_"
        is_endless = head.args[1] is None and index == "_" and not nodes_in(head.args)
        form = "while True:" if is_endless else f"for {index} in {{}}:"
        reads = self._statement(head, form, self._indices)
        self._add_inner_block(loop.body)
        for result, variable in zip(loop.results, loop.variables, strict=True):
            self.adopt(result, variable.name)
        self.release(reads)

    def _indices(self, bounds: Sequence[object]) -> str:
        """What a loop runs over."""
        start, stop, step = bounds
        if stop is None:
            return f"{self._function(itertools.count)}({self.values((start, step))})"
        is_unit = type(step) is int and step == 1
        is_short = is_unit and type(start) is int and start == 0
        return f"range({self.values((start, stop, step)[is_short : 3 - is_unit])})"

    def _statement(
        self, head: Node, form: str, spell: Callable[[Sequence[object]], str] | None = None
    ) -> list[Node]:
        """A line with the arguments of `head` in `form`. Gives the named values that it reads."""
        reads = self.inline(nodes_in(head.args))
        self.flush()
        text = form.format((spell or self.values)(head.args))
        location = head.meta.get("location")
        self.line(text + (self._spell_place(location) if location and form.endswith(":") else ""))
        return reads

    def _add_inner_block(self, block: Sequence[Statement]) -> None:
        self.indent()
        count = len(self.lines)
        self.add_block(block)
        self.flush()
        if len(self.lines) == count:
            self.line("pass")
        self.dedent()
