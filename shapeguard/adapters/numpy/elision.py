"""Has NumPy write over the same operands in a replay as it would in eager.

An operator may write its result over a large operand that nothing else holds. The result then has
that operand's order in memory, and the operands of `*` may change places, which rounds a complex
product otherwise. NumPy decides by the count of references, so a replay holds what eager held.

The trace notes which operands were `temporaries`, the `moment` of each operator that had one, and
the moment at which the function `released` each array.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Container

import numpy as np

from shapeguard.adapters.numpy.runtime import ARITHMETIC, UnderErrstate, bare_target
from shapeguard.graph import control
from shapeguard.graph.graph import (
    LEFT_TEMPORARY,
    RIGHT_TEMPORARY,
    RUNNING_TOTAL,
    Graph,
    Node,
    Target,
    array_of,
    nodes_in,
)
from shapeguard.graph.spelling import Handover, Passing

LEAST_BYTES = 256 * 1024
# An operator arrives as a ufunc where its left operand is a real array or a NumPy scalar.
_OPERATORS: dict[Target, Callable[..., object]] = {
    **ARITHMETIC,
    np.left_shift: operator.lshift,
    np.right_shift: operator.rshift,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
}
_OPERATORS |= {each: each for each in _OPERATORS.values()}


def is_noted_operator(node: Node) -> bool:
    """One in a file that is older than the notes is left as it is."""
    is_noted = "temporaries" in node.meta and len(node.args) == 2
    return is_noted and bare_target(node.target) in _OPERATORS


def handovers(
    graph: Graph, operators: Container[Node], shared: Container[Node], last_reader: dict[Node, Node]
) -> dict[Node, Node]:
    """The call to make for each of `operators`. Only the `shared` arrays can hold one another."""
    calls: dict[Node, Node] = {}
    # For each open region, its nodes, and those of its shared arrays that eager still has.
    scopes: list[tuple[set[Node], list[Node]]] = [(set(), [])]
    held_until: dict[Node, Node] = {}
    for node in graph:
        if node in operators:
            spent = [x for x in _temporaries(node) if x in scopes[-1][0] and last_reader[x] is node]
            calls[node] = _handover(node, spent)
            if any(each in shared for each in spent):
                now = node.meta.get("moment", 0)
                for _, alive in scopes:
                    alive[:] = [x for x in alive if x.meta["released"] >= now and x not in spent]
                    held_until |= dict.fromkeys(alive, node)
        if (
            node.target is control.loop
        ):  # the trace holds what a loop begins with, and eager may not
            totals = [
                x for x in nodes_in(node.args) if x.meta.get("temporaries", 0) & RUNNING_TOTAL
            ]
            scopes[-1][1][:] = [each for each in scopes[-1][1] if each not in totals]
        if any(node.target is x for x in (control.otherwise, control.end_branch, control.end_loop)):
            scopes.pop()
        if any(node.target is x for x in (control.branch, control.otherwise, control.loop)):
            scopes.append((set(), []))
        if node.op.startswith("call"):
            scopes[-1][0].add(node)
            if node in shared and "released" in node.meta and array_of(node) is not None:
                scopes[-1][1].append(node)
    for each, node in held_until.items():
        calls[node].args += (each,)
    return calls


def _temporaries(node: Node) -> list[Node]:
    operands = zip(node.args, (LEFT_TEMPORARY, RIGHT_TEMPORARY), strict=True)
    return [each for each, bit in operands if node.meta["temporaries"] & bit and array_of(each)]


def _handover(node: Node, spent: list[Node]) -> Node:
    # Code that is not traced made these afresh in each call.
    constants = [each for each in _temporaries(node) if each.op == "get_attr"]
    passing = {
        **{id(each): Passing.GIVEN_UP for each in spent},
        **{id(each): Passing.COPIED for each in constants if each.meta["source"].parent is None},
    }
    left, right = (passing.get(id(each), Passing.HELD) for each in node.args)
    target, within = node.target, None
    if type(target) is UnderErrstate:
        within = UnderErrstate(operator.call, target.settings)
    handover = Handover(_OPERATORS[bare_target(target)], left, right, within)
    return Node("call_function", handover, node.args, {}, node.meta)
