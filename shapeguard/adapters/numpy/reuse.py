"""Arithmetic that can write its result over an operand that is no longer needed.

That spares an allocation, and for a large array the page faults that follow it. Nothing else may
change. So only the four exactly rounded operations qualify, and only where a new result would have
had the operand's order of axes in memory: that order decides how later sums are rounded.
Where NumPy's own choice could show in the result, `elision` leaves the choice to NumPy.
"""

from __future__ import annotations

import math
import operator

import numpy as np

from shapeguard import _C
from shapeguard.adapters.numpy import elision
from shapeguard.adapters.numpy.dataflow import may_be_view, op_of
from shapeguard.graph import control, primitives
from shapeguard.graph.graph import Graph, Node, Target, array_meta, array_of
from shapeguard.inputs import ArrayMeta

# NumPy keeps freed buffers below this many bytes, so there is nothing to gain.
_CACHED_BYTES = 1024
_IN_PLACE: dict[Target, Target] = {
    operator.add: operator.iadd,
    operator.sub: operator.isub,
    operator.mul: operator.imul,
    operator.truediv: operator.itruediv,
}
_COMMUTATIVE = (operator.add, operator.mul)
_ELEMENTWISE = (*_IN_PLACE, operator.pow, operator.neg, operator.abs)
_PRODUCERS = (operator.matmul, np.matmul, np.where)
_REDUCTIONS = [
    each
    for name in ("sum", "mean", "max", "min", "var", "std")
    for each in (name, getattr(np, name))
]


def substitutes(graph: Graph) -> dict[Node, Node]:
    """For each operator that we or NumPy may do in place, the call to make for it."""
    last_reader: dict[Node, Node] = {}
    shared: set[Node] = set()
    depths: dict[Node, int] = {}
    reads_strides = False
    for node, depth in control.with_depths(graph):
        depths[node] = depth
        reads_strides |= node.target is primitives.byte_stride
        operands = node.all_input_nodes
        last_reader.update(dict.fromkeys(operands, node))
        if node.target is not primitives.size and not _is_self_contained(node):
            shared.update(operands, (node,))
        # The next turn of a loop needs it again.
        shared.update(each for each in operands if depth and depths[each] < depth)

    orders = _Orders()
    calls, left_to_numpy = {}, set()
    for node in graph:
        is_dense = orders.add(node)
        if _may_elide(node) and (reads_strides or orders.shows_elision(node)):
            left_to_numpy.add(node)
        # In place, the stride of an axis of size 1 is not kept.
        elif is_dense and node.target in _IN_PLACE and not (reads_strides or _is_small(node)):
            for args in (node.args, node.args[::-1])[: 1 + (node.target in _COMMUTATIVE)]:
                first = args[0]
                spent = type(first) is Node and last_reader[first] is node and first not in shared
                if spent and orders.is_like(first, node):
                    calls[node] = Node("call_function", _IN_PLACE[node.target], args, {}, node.meta)
                    break
    if left_to_numpy:
        calls |= elision.handovers(graph, left_to_numpy, shared, last_reader)
    return calls


def _may_elide(node: Node) -> bool:
    meta = array_of(node) if elision.is_noted_operator(node) else None
    return meta is not None and not _is_below(meta, elision.LEAST_BYTES)


def _is_self_contained(node: Node) -> bool:
    """Whether a call is known to keep no hold on its operands' memory."""
    return op_of(node) is not None and not may_be_view(node)


def _is_below(meta: ArrayMeta, limit: int) -> bool:
    is_fixed = all(type(size) is int for size in meta.shape)
    return is_fixed and bool(math.prod(meta.shape) * meta.dtype.itemsize < limit)


def _is_small(node: Node) -> bool:
    meta = array_meta(node)
    # On a single element NumPy is slower in place.
    is_long = any(_C.statically_known_true(size > 1) for size in meta.shape)
    return not is_long or _is_below(meta, _CACHED_BYTES)


def _same_shape(a: Node, b: Node) -> bool:
    ours, theirs = (list(map(_C.key, array_meta(node).shape)) for node in (a, b))
    return ours == theirs


def _has_order(value: object) -> bool:
    """Whether an operand affects the result's order of axes, for which it needs two axes."""
    meta = array_of(value)
    if meta is None:
        return type(value) in (tuple, list)
    return sum(type(size) is not int or size != 1 for size in meta.shape) > 1


class _Orders:
    """For each new, dense array, the earliest array known to have its order of axes."""

    def __init__(self) -> None:
        self._first: dict[Node, Node] = {}

    def add(self, node: Node) -> bool:
        """False for a node that is no such array."""
        meta, target = array_of(node), node.target
        if meta is None or not meta.shape or not _is_self_contained(node) or "out" in node.kwargs:
            return False
        is_ufunc = type(target) is np.ufunc and target.signature is None
        if (is_ufunc or target in _ELEMENTWISE) and not node.kwargs:
            self._first[node] = self._agreed(node)
        elif target in _REDUCTIONS and len(node.args) <= 2 and array_of(node.args[0]):
            keeps_axes = node.kwargs.get("keepdims") is True and "where" not in node.kwargs
            self._first[node] = self._first.get(node.args[0], node) if keeps_axes else node
        elif target in _PRODUCERS:
            self._first[node] = node
        return node in self._first

    def _agreed(self, node: Node) -> Node:
        """An elementwise result has the order that its operands agree on, if one spans it."""
        voters = list(filter(_has_order, node.args))
        firsts = {self._first.get(each) if type(each) is Node else None for each in voters}
        if len(firsts) != 1 or (first := firsts.pop()) is None:
            return node
        return first if any(_same_shape(each, node) for each in voters) else node

    def shows_elision(self, node: Node) -> bool:
        """Whether an operator's result may be other for having been written over an operand."""
        if array_meta(node).dtype.kind == "c":
            return True
        a, b = node.args
        if not all(array_of(x) and _has_order(x) for x in (a, b)):
            return False
        is_agreed = a in self._first and self._first[a] is self._first.get(b)
        return not is_agreed and a is not b and array_meta(a).ndim == array_meta(b).ndim

    def is_like(self, operand: Node, result: Node) -> bool:
        if operand not in self._first or not _same_shape(operand, result):
            return False
        dtype = array_meta(result).dtype
        same_order = self._first[operand] is self._first[result] or not _has_order(result)
        return same_order and dtype.kind in "iuf" and array_meta(operand).dtype == dtype
