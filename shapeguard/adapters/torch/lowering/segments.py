"""Cuts a graph into runs of operators that a compiler can take, with the rest left between them.

The rest is what no ATen graph holds: stores to Python objects and to `.grad`, results whose size or
value comes from data, users' own functions, and asserts on sizes, which a compiler might drop.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Hashable

import torch

from shapeguard import _C
from shapeguard.adapters.torch import private, runtime
from shapeguard.adapters.torch.operators import aten
from shapeguard.adapters.torch.outlining import Runner, Step, outlined
from shapeguard.graph.graph import Graph, Node, array_meta, leaves_in
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.inputs import ArrayMeta

# A compiled call costs about as much as a few eager operators. The longest run is always compiled.
_FEWEST_OPERATORS = 12
# What torch works out on symbols. The result of any other arithmetic is an input of its own.
_ARITHMETIC = (
    *(operator.add, operator.sub, operator.mul, operator.neg, operator.floordiv, operator.mod),
    *(operator.truediv, operator.pow, min, max, float, math.sqrt),
)
# torch would unroll these, and so compile them anew for each length.
_RECURRENT = (aten.lstm, aten.gru, aten.rnn_tanh, aten.rnn_relu)
_LAYOUT_CHECKS = (runtime.expect_stride, runtime.expect_layout, runtime.expect_contiguity)


def is_tensor(node: Node) -> bool:
    meta = node.meta.get("val")
    return isinstance(meta, ArrayMeta) and meta.library == "torch"


def _is_arithmetic(node: Node) -> bool:
    return bool(node.meta.get("sizes")) and node.target in _ARITHMETIC


def _can_pass(node: Node) -> bool:
    """Whether a segment can take it as an input, or work it out from such."""
    if _is_arithmetic(node):
        return all(map(_can_pass, node.all_input_nodes))
    if is_tensor(node):
        return array_meta(node).cls in (None, torch.Tensor, torch.nn.Parameter)
    return type(node.meta.get("val")) in (int, _C.SymInt)


def _symbols(node: Node) -> set[Hashable]:
    sizes: list[object] = []
    for each in leaves_in(node.meta.get("val")):
        sizes += each.shape if isinstance(each, ArrayMeta) else [each]
    symbolic = (size for size in sizes if type(size) in SYMBOLIC_TYPES)
    return {_C.key(symbol) for size in symbolic for symbol in _C.free_symbols(size)}


def _is_operator(node: Node, known: set[Hashable]) -> bool:
    target = node.target
    while type(target) is runtime.Wrapped:
        target = target.op
    if not isinstance(target, private.Overload):
        return target is runtime.laid_out_like or target in _LAYOUT_CHECKS
    results = leaves_in(node.meta["val"])
    return (
        target.namespace == "aten"
        and target.overloadpacket not in _RECURRENT
        and torch.Tag.inplace_view not in target.tags
        and all(each is None or isinstance(each, ArrayMeta) for each in results)
        and _symbols(node) <= known
    )


def _runs(graph: Graph) -> list[Step]:
    """The nodes in an order that may run, with each run of operators as a list."""
    steps: list[Step] = []
    run: dict[Node, None] = {}
    known: set[Hashable] = set()
    for node in graph:
        operands = node.all_input_nodes
        if node.op == "get_attr" or (node.meta.get("sizes") and run.keys().isdisjoint(operands)):
            steps.append(node)  # ahead of the run, which it does not depend on
        elif (node.target is operator.getitem and node.args[0] in run) or (
            node.op == "call_function"
            and _is_operator(node, known)
            and all(each in run or _can_pass(each) for each in operands)
        ):
            run[node] = None
        else:
            steps += [list(run), node] if run else [node]
            run = {}
        known |= _symbols(node)
    return steps


def with_segments(graph: Graph, runner: Runner) -> Graph:
    """A new graph that calls `runner(segment)` in place of each long run of operators.

    A segment's inputs are tensors and ints, and it repeats the size arithmetic that it needs.
    """
    steps = _runs(graph)
    longest = max((step for step in steps if isinstance(step, list)), key=len, default=None)
    kept: list[Step] = []
    for step in steps:
        if isinstance(step, list) and step is not longest and len(step) < _FEWEST_OPERATORS:
            kept += step
        else:
            kept.append(step)
    return outlined(kept, runner, _is_arithmetic)
