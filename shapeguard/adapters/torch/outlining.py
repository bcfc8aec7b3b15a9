"""Moves runs of a graph's nodes into functions of their own."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from shapeguard.graph.graph import Graph, Node, map_leaves


class Segment(NamedTuple):
    """`calls` use only `inputs` and each other. The rest of the graph uses only `outputs`."""

    inputs: list[Node]
    calls: list[Node]
    outputs: list[Node]


# A node that stays as it is, or a run of them.
Step: TypeAlias = Node | list[Node]
FunctionFor: TypeAlias = Callable[[Graph], Callable[..., object]]
Runner: TypeAlias = Callable[[Segment], Callable[..., object]]


def _copy_into(made: dict[Node, Node], nodes: Iterable[Node]) -> None:
    for node in nodes:
        args, kwargs = map_leaves(
            (node.args, node.kwargs), lambda x: made[x] if type(x) is Node else x
        )
        made[node] = Node(node.op, node.target, args, kwargs, node.meta.copy())
        made[node].name = node.name


def copies_of(nodes: Iterable[Node]) -> list[Node]:
    made: dict[Node, Node] = {}
    _copy_into(made, nodes)
    return list(made.values())


def _segment(run: list[Node], needed: set[Node], is_repeated: Callable[[Node], bool]) -> Segment:
    inputs: list[Node] = []
    calls: list[Node] = []
    seen = set(run)

    def take(node: Node) -> None:
        for each in node.all_input_nodes:
            if each not in seen:
                seen.add(each)
                take(each) if is_repeated(each) else inputs.append(each)
        calls.append(node)

    for node in run:
        take(node)
    return Segment(inputs, calls, [node for node in run if node in needed])


def outlined(
    steps: Sequence[Step], runner: Runner, is_repeated: Callable[[Node], bool] = lambda node: False
) -> Graph:
    """A new graph that calls `runner(segment)` in place of each run.

    An operand from before a run is an input, unless `is_repeated` has it worked out again inside.
    """
    home = {node: id(step) for step in steps if isinstance(step, list) for node in step}
    nodes = (node for step in steps for node in (step if isinstance(step, list) else [step]))
    crossing = {x for node in nodes for x in node.all_input_nodes if home.get(x) != home.get(node)}
    made: dict[Node, Node] = {}
    for step in steps:
        if not isinstance(step, list):
            _copy_into(made, [step])
            continue
        segment = _segment(step, crossing, is_repeated)
        call = Node("call_function", runner(segment), tuple(segment.inputs), {}, {"val": None})
        _copy_into(made, [call])
        for index, node in enumerate(segment.outputs):
            made[node] = Node(node.op, operator.getitem, (made[call], index), {}, node.meta.copy())
    return Graph(list(made.values()))


def graph_of(segment: Segment) -> Graph:
    """The segment as a graph of its own, whose result is the tuple of its outputs."""
    made = {}
    for node in segment.inputs:
        made[node] = Node("placeholder", node.name, (), {}, node.meta.copy())
        made[node].name = node.name or "operand"
    _copy_into(made, [*segment.calls, Node("output", "output", (tuple(segment.outputs),), {}, {})])
    return Graph(list(made.values()))
