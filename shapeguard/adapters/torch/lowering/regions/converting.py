"""Turns each region of a graph into one call, whose blocks are functions of their own."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from shapeguard.adapters.torch.lowering.copies import memory_of
from shapeguard.adapters.torch.lowering.fx_nodes import assert_message, function_of
from shapeguard.adapters.torch.lowering.refusals import refuse
from shapeguard.adapters.torch.lowering.regions import operators
from shapeguard.adapters.torch.lowering.regions.lists import ListAsTensor, refuse_other_lists
from shapeguard.adapters.torch.lowering.regions.scopes import Scope
from shapeguard.adapters.torch.lowering.regions.sharing import refuse_shared_writes
from shapeguard.adapters.torch.lowering.regions.slots import BranchSlot, LoopSlot, Slot
from shapeguard.adapters.torch.lowering.segments import is_tensor
from shapeguard.adapters.torch.operators import aten
from shapeguard.graph import control, primitives
from shapeguard.graph.graph import Node, nodes_in
from shapeguard.ops import describe, with_bases, written


def without_regions(inputs: Sequence[Node], calls: Sequence[Node]) -> list[Node]:
    """The calls, with each region as one call. It changes the nodes in place. The last call must
    use every value that is needed afterwards."""
    if not control.has_regions(calls):
        return list(calls)
    refuse_other_lists(calls)
    refuse_shared_writes([*inputs, *calls])
    scope = Scope()
    for node in inputs:
        scope.learn(node)
    _Converter().block(control.nested(calls), scope)
    return scope.calls


def _pack(*values: object) -> tuple[object, ...]:
    return values


describe(_pack)


class _Block:
    """An arm or a loop body: its own inputs, its calls and its results."""

    def __init__(self, scope: Scope, own: Sequence[Node], results: Sequence[Any]) -> None:
        self.own, self.calls, self.results = own, scope.calls, results
        inside = {*own, *self.calls}
        used = nodes_in([[(x.args, x.kwargs) for x in self.calls], list(results)])
        self.operands = list(dict.fromkeys(each for each in used if each not in inside))
        bases = memory_of([*own, *self.operands], self.calls)
        self.changed = set().union(*(bases[x] for node in self.calls for x in written(node)))
        self.has_asserts = any(x.target is operators.assert_inside for x in self.calls)

    def function(self, changed: Sequence[Node], read: Sequence[Node]) -> operators.Function:
        """The block as a function, which gives its results and then its copies of `changed`."""
        inputs = [*self.own, *changed, *read]
        result = Node("call_function", _pack, (*self.results, *changed), {}, {"val": None})
        run = function_of(inputs, [*self.calls, result], [result])
        is_copied = [each in self.changed for each in inputs]

        def function(*values: Any) -> tuple[Any, ...]:
            pairs = zip(values, is_copied, strict=True)
            (given,) = run(*(x.clone() if copies else x for x, copies in pairs))
            return given  # type: ignore[no-any-return]

        return function


class _Converter:
    def __init__(self) -> None:
        self._lists: dict[Node, ListAsTensor] = {}
        self._depth = 0

    def block(self, block: control.Block, scope: Scope) -> None:
        for item in block:
            if isinstance(item, control.Branch):
                self._branch(item, scope)
            elif isinstance(item, control.Loop):
                self._loop(item, scope)
            elif item.target is list:
                self._lists[item] = ListAsTensor(item, block, scope)
            else:
                self._call(item, scope)

    def _call(self, node: Node, scope: Scope) -> None:
        for each in filter(self._lists.__contains__, node.all_input_nodes):
            if (made := self._lists[each].convert(node, scope)) is not None:
                self._lists[node] = made
        if node.target is primitives.runtime_assert and self._depth:
            node.target = operators.assert_inside
            node.args = node.args[0], assert_message(node.args[1])
        scope.add(node)

    def _inner(self, block: control.Block, scope: Scope) -> None:
        self._depth += 1
        self.block(block, scope)
        self._depth -= 1

    def _branch(self, branch: control.Branch, scope: Scope) -> None:
        slots = [BranchSlot(each, scope) for each in branch.results]
        arms = []
        for block, end in ((branch.first, branch.middle), (branch.second, branch.end)):
            self._inner(block, inner := Scope(scope))
            arms.append(_Block(inner, (), [True, *_packed(slots, inner, end.args)]))
        changed, read = _operands(branch.start, arms)
        functions = [arm.function(changed, read) for arm in arms]
        target = operators.Cond(branch.start, functions, _sharing([*changed, *read]))
        call = scope.call(target, branch.start.args[0], [*changed, *read])
        _finish(scope, call, arms, slots, branch.results, changed)

    def _loop(self, loop: control.Loop, scope: Scope) -> None:
        slots = [LoopSlot(loop, at, scope) for at in range(len(loop.carried))]
        first = _packed(slots, scope, loop.start.args[3:])
        flag, *inputs = (Node("placeholder", "carried", (), {}, {"val": None}) for _ in [0, *first])
        inner = Scope(scope)
        inner.learn(loop.start)
        _unpack(slots, inner, loop.carried, iter(inputs))
        self._inner(loop.body, inner)
        goes_on, *following = loop.end.args
        results = [goes_on, True, *_packed(slots, inner, following)]
        body = _Block(inner, [loop.start, flag, *inputs], results)
        changed, read = _operands(loop.start, [body])
        target = operators.WhileLoop(loop.start, [body.function(changed, read)], _sharing(read))
        call = scope.call(target, loop.start.args[:3], [True, *first, *changed], read)
        _finish(scope, call, [body], slots, loop.results, changed)


def _packed(slots: Sequence[Slot], scope: Scope, values: Sequence[object]) -> list[object]:
    return [x for slot, value in zip(slots, values, strict=True) for x in slot.packed(scope, value)]


def _unpack(slots: Sequence[Slot], scope: Scope, nodes: list[Node], packed: Iterator[Node]) -> None:
    """Numbers come first, since the sizes of tensors may be made of them."""
    parts = [list(itertools.islice(packed, slot.width)) for slot in slots]
    together = zip(nodes, slots, parts, strict=True)
    for node, slot, values in sorted(together, key=lambda each: is_tensor(each[0])):
        slot.unpack(scope, node, values)


def _finish(
    scope: Scope,
    call: Node,
    blocks: Sequence[_Block],
    slots: Sequence[Slot],
    results: list[Node],
    changed: list[Node],
) -> None:
    outputs = (scope.call(operator.getitem, call, at) for at in itertools.count())
    flag = next(outputs)
    if any(each.has_asserts for each in blocks):  # or it would be dropped, if nothing uses it
        scope.call(operators.assert_inside, flag, "a region has not ended")
    _unpack(slots, scope, results, outputs)
    for node in changed:
        scope.call(aten.copy_.default, node, next(outputs))


def _operands(start: Node, blocks: Sequence[_Block]) -> tuple[list[Node], list[Node]]:
    """The region's operands: those that it writes to, and the others."""
    nodes = list(dict.fromkeys(each for block in blocks for each in block.operands))
    changed = [x for x in nodes if any(x in block.changed for block in blocks)]
    for each in changed:
        if with_bases([each]) & with_bases(other for other in nodes if other is not each):
            raise refuse(start, "has a loop or a branch that writes to a tensor and uses its view")
    return changed, [each for each in nodes if each not in changed]


def _sharing(operands: Sequence[Node]) -> frozenset[int]:
    """The positions of the operands that may share memory with an earlier one."""
    seen: set[Node] = set()
    found = []
    for at, bases in enumerate(with_bases([each]) for each in operands):
        found += [at] if seen & bases else []
        seen |= bases
    return frozenset(found)
