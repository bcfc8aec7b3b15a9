"""Questions about the graph so far: which memory a node may share, and whether it is constant.

Nothing is computed as calls are recorded. When the user's code needs a value, the nodes that it
depends on, and the writes to their memory, are run then.
"""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shapeguard import _C
from shapeguard.adapters.numpy.runtime import bare_target
from shapeguard.adapters.numpy.table import BY_TARGET, Op
from shapeguard.graph.graph import Node, call_target, map_leaves
from shapeguard.graph.recorder import Recorder
from shapeguard.inputs import PLAIN_CLASS, ArrayMeta, Description, Symbolic

# Larger arrays are never computed while tracing.
MAX_CONSTANT_SIZE = 1 << 22


@dataclass
class Plan:
    """How to compute a node while tracing: the nodes to run, in order, and their inputs."""

    nodes: list[Node] = field(default_factory=list)
    symbols: list[Symbolic] = field(default_factory=list)
    # Captured arrays and NumPy scalar arguments: known now, but free to differ in a later call.
    outside: list[Node] = field(default_factory=list)


def is_scalar(node: Node) -> bool:
    val = node.meta["val"]
    return type(val) is ArrayMeta and issubclass(val.cls or type, (np.generic, complex))


def op_of(node: Node) -> Op | None:
    """None for all that is not a call in the table. A user's function need not be hashable."""
    target = bare_target(node.target)
    return BY_TARGET.get(target) if node.op.startswith("call") and target.__hash__ else None


def may_be_view(node: Node) -> bool:
    if not node.op.startswith("call") or is_scalar(node):
        return False
    op = op_of(node)
    return op is None or op.is_view_in(node)


def _too_large(val: Description) -> bool:
    if type(val) is not ArrayMeta:
        return False
    sizes = list(map(_C.hint, val.shape))
    return math.prod(size for size in sizes if size is not None) > MAX_CONSTANT_SIZE


def _is_seeded(op: Op, node: Node) -> bool:
    """Whether it makes a generator from a fixed seed, or draws from the one that it is given."""
    if op.reads_state or op.writes_state or op.name.endswith(".seed"):
        return False
    seeds = *node.args, *node.kwargs.values()
    return not _makes_generator(node) or list(map(type, seeds)) == [int]


def _makes_generator(node: Node) -> bool:
    val = node.meta["val"]
    return type(val) is ArrayMeta and val.dtype is None


class Dataflow:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        # The real value of each captured array and NumPy scalar argument.
        self.outside: dict[Node, Any] = {}
        # Real arrays made by code that the trace does not see. They must stay as they are.
        self.frozen: dict[Node, np.ndarray] = {}
        self._writes: defaultdict[Node, list[Node]] = defaultdict(list)
        self._owners: dict[Node, tuple[Node, ...]] = {}
        self._positions: dict[Node, int] = {}
        self._not_computable: set[Node] = set()
        # They have entered or left a region, so any two of them may share memory.
        self._crossing_regions: set[Node] = set()

    def owners(self, node: Node) -> tuple[Node, ...]:
        """The nodes in whose memory this one may lie."""
        if node not in self._owners:
            found: dict[Node, None] = {}
            pending = [node]
            while pending:
                each = pending.pop()
                if each in self._owners:
                    found.update(dict.fromkeys(self._owners[each]))
                elif not may_be_view(each):
                    found[each] = None
                elif bare_target(each.target) is operator.getitem:
                    pending.append(each.args[0])
                elif bases := [base for base in each.all_input_nodes if not is_scalar(base)]:
                    pending.extend(bases)
                else:
                    found[each] = None
            self._owners[node] = tuple(found)
        return self._owners[node]

    def note_write(self, written: Node, by: Node) -> None:
        for owner in self.owners(written):
            self._writes[owner].append(by)
            if not owner.op.startswith("call") or owner in self._crossing_regions:
                # Arguments and captured arrays may overlap one another in any call.
                self._writes[_SHARED].append(by)

    def note_draw(self, node: Node) -> None:
        """A draw advances the generators among its arguments, so it counts as a write to them."""
        for each in filter(_makes_generator, node.all_input_nodes):
            self._writes[each].append(node)

    def is_written(self, node: Node) -> bool:
        return bool(self._writes.get(node))

    def note_untracked_alias(self, node: Node) -> None:
        """From now on its memory may be written to through an alias that is not tracked."""
        self._crossing_regions.update(owners := self.owners(node))
        self._not_computable.update(owners)
        self._writes[_SHARED].append(node)

    def add_unknown(self, node: Node) -> None:
        self._owners[node] = (node,)
        if not is_scalar(node):
            self.note_untracked_alias(node)

    def leave_region(self, nodes: list[Node]) -> None:
        """The region's nodes may run any number of times, or not at all."""
        self._not_computable.update(node for node in nodes if node.op != "get_attr")
        self._positions.clear()

    def write_count(self, node: Node) -> int:
        """Changes whenever the node's elements may have."""
        owners = self.owners(node)
        return sum(len(self._writes.get(self._memory(owner), ())) for owner in owners)

    def may_overlap(self, a: Node, b: Node) -> bool:
        memories = (set(map(self._memory, self.owners(each))) for each in (a, b))
        return bool(set.intersection(*memories))

    def _memory(self, owner: Node) -> Node:
        private = owner.op.startswith("call") or owner in self.frozen or is_scalar(owner)
        return owner if private and owner not in self._crossing_regions else _SHARED

    def plan(self, node: Node) -> Plan | None:
        """None if the node's present value depends on data, or is too large to compute."""
        plan = self._plan(node)
        if plan is None:
            self._not_computable.add(node)
        return plan

    def _plan(self, last: Node) -> Plan | None:
        plan, seen, pending = Plan(), {last}, [last]
        # A scalar cannot change, so later writes have no bearing on it.
        horizon = self._position(last) if is_scalar(last) else math.inf

        def visit(leaf: Any) -> None:
            if type(leaf) is Node and leaf not in seen:
                seen.add(leaf)
                pending.append(leaf)
            elif type(leaf) in PLAIN_CLASS:
                plan.symbols.append(leaf)

        while pending:
            node = pending.pop()
            if node in self._not_computable or not self._can_compute(node):
                return None
            if node in self.outside:
                plan.outside.append(node)
            map_leaves((node.args, node.kwargs), visit)
            for write in self._writes.get(node, ()):
                if self._position(write) < horizon:
                    visit(write)
        if any(_C.hint(symbol) is None for symbol in plan.symbols):
            return None
        plan.nodes = sorted(seen, key=self._position)
        return plan

    def _can_compute(self, node: Node) -> bool:
        if node in self.frozen:
            return True
        if node in self.outside:
            return not self.is_written(node)
        if (op := op_of(node)) is None:
            return any(node.target is each for each in PLAIN_CLASS.values())
        if op.target is np.may_share_memory:  # the plan makes the views too
            return True
        return (not op.uses_state or _is_seeded(op, node)) and not _too_large(node.meta["val"])

    def _position(self, node: Node) -> int:
        nodes = self._recorder.nodes
        for position in range(len(self._positions), len(nodes)):
            self._positions[nodes[position]] = position
        return self._positions.get(node, -1)

    def compute(self, plan: Plan, last: Node) -> Any:
        """The value of `last` at the hints. Adds no guard."""
        values: dict[Node, object] = {}

        def real(leaf: object) -> object:
            if type(leaf) is Node:
                return values[leaf]
            return _C.hint(leaf) if type(leaf) in PLAIN_CLASS else leaf

        with np.errstate(all="ignore"):
            for node in plan.nodes:
                if node.op.startswith("call"):
                    values[node] = call_target(
                        node.target, *map_leaves((node.args, node.kwargs), real)
                    )
                else:
                    values[node] = self.frozen.get(node, self.outside.get(node))
        return values[last]

    def constant(self, node: Node) -> Any:
        """The node's value if it is the same in every call, else None."""
        plan = self.plan(node)
        return None if plan is None or plan.symbols or plan.outside else self.compute(plan, node)

    def at_hints(self, node: Node) -> Any:
        plan = self.plan(node)
        return None if plan is None else self.compute(plan, node)


# Stands for all memory that may overlap: arguments, captured arrays and what crosses a region.
_SHARED = Node("placeholder", "shared memory", (), {}, {})
