"""A value crosses the edge of a region, or enters a list, as a copy. This finds the writes that
would show the difference."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from shapeguard.adapters.torch.lowering.refusals import refuse
from shapeguard.graph import control
from shapeguard.graph.graph import Node, nodes_in
from shapeguard.ops import aliased, written


class _Memory(NamedTuple):
    maker: Node
    is_from_earlier_turn: bool = False


def _last_reads(nodes: Sequence[Node], positions: dict[Node, int]) -> dict[Node, float]:
    """The position of each node's last read. A loop reads its outer operands until it ends, and the
    caller reads the inputs after the call."""
    last: dict[Node, float] = {x: positions[node] for node in nodes for x in node.all_input_nodes}
    for region in control.regions_in(control.nested(nodes)):
        if isinstance(region, control.Loop):
            start, end = positions[region.start], positions[region.end]
            for each in nodes_in([(x.args, x.kwargs) for x in nodes[start + 1 : end + 1]]):
                if positions[each] < start:
                    last[each] = max(last[each], end + 1)
    return last | {node: math.inf for node in nodes if not node.op.startswith("call")}


class _Walk:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._positions = {node: position for position, node in enumerate(nodes)}
        self._last_reads = _last_reads(nodes, self._positions)
        # What each node may lie in: as eager runs it, and after the conversion.
        self._eager: dict[Node, set[_Memory]] = {}
        self._converted: dict[Node, set[Node]] = {}

    def block(self, block: control.Block) -> None:
        for item in block:
            if isinstance(item, control.Branch):
                self.block(item.first + item.second)
                self._join(item.results, item.middle.args, item.end.args)
            elif isinstance(item, control.Loop):
                self._loop(item)
            elif item.target is control.append:
                self._eager[item.args[0]] |= self._memory_of(item.args[1])
            else:
                self._call(item)

    def _memory_of(self, value: object) -> set[_Memory]:
        return set().union(*(self._eager.get(each, ()) for each in nodes_in(value)))

    def _join(self, nodes: list[Node], *sources: Iterable[object]) -> None:
        memories = [self._memory_of(values) for values in zip(*sources, strict=True)]
        for node, memory in zip(nodes, memories, strict=True):
            self._eager[node], self._converted[node] = memory, {node}

    def _loop(self, loop: control.Loop) -> None:
        inside = range(self._positions[loop.start], self._positions[loop.end])
        first, following = loop.start.args[3:], loop.end.args[1:]
        self._join(loop.carried, first)
        while True:
            held = [x for x in self._eager if self._positions[x] < inside.start] + loop.carried
            before = [set(self._eager[each]) for each in held]
            self.block(loop.body)
            self._join(loop.results, first, following)
            self._join(loop.carried, loop.carried, following)
            for node in held:
                self._eager[node] = {
                    _Memory(x.maker, True) if self._positions[x.maker] in inside else x
                    for x in self._eager[node]
                }
            if before == [self._eager[each] for each in held]:
                return

    def _call(self, node: Node) -> None:
        for target in written(node):
            self._check_write(node, target)
        sources = aliased(node)
        self._eager[node] = {_Memory(node)} | self._memory_of(sources)
        views = [x for x in sources if list not in (node.target, x.target)]
        self._converted[node] = {node}.union(*(self._converted.get(x, ()) for x in views))

    def _check_write(self, write: Node, target: Node) -> None:
        now = self._positions[write]
        for other, memory in self._eager.items():
            if (
                self._positions[other] < now < self._last_reads.get(other, 0)
                and not memory.isdisjoint(self._eager[target])
                and self._converted[other].isdisjoint(self._converted[target])
            ):
                raise refuse(write, "writes to a tensor that a loop or a branch gave a second name")


def refuse_shared_writes(nodes: Sequence[Node]) -> None:
    if any(written(node) for node in nodes if node.target is not control.append):
        _Walk(nodes).block(control.nested(nodes))
