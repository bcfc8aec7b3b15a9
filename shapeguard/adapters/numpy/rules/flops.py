"""The FLOPs of products and convolutions: two for each term of each sum."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import chain
from typing import Any

import numpy as np

from shapeguard import _C
from shapeguard.adapters.numpy.rules.products import einsum_subscripts
from shapeguard.adapters.numpy.table import BY_NAME
from shapeguard.graph.graph import Node
from shapeguard.inputs import Shape, Size
from shapeguard.ops.matrices import einsum_labels
from shapeguard.ops.sizes import greater, lesser, numel

Count = Callable[[Node], Size]


def _counts(names: str) -> Callable[[Count], Count]:
    def enter(count: Count) -> Count:
        for name in filter(BY_NAME.__contains__, names.split()):
            BY_NAME[name].flops = count
        return count

    return enter


def _shape(value: Any) -> Shape:
    if type(value) in (list, tuple):
        return len(value), *(_shape(value[0]) if value else ())
    return getattr(value.meta["val"], "shape", ()) if type(value) is Node else ()


def _argument(node: Node, position: int, name: str, default: object = None) -> Any:
    return node.args[position] if len(node.args) > position else node.kwargs.get(name, default)


@_counts("operator.matmul operator.imatmul np.matmul np.linalg.matmul np.matvec np.vecmat")
@_counts("np.dot .dot np.inner np.vecdot np.linalg.vecdot")
def _product(node: Node) -> Size:
    a, b = _shape(_argument(node, 0, "a")), _shape(_argument(node, 1, "b"))
    return 2 * numel(_shape(node)) * a[node.kwargs.get("axis", -1)] if a and b else 0


@_counts("np.vdot")
def _vdot(node: Node) -> Size:
    return 2 * numel(_shape(node.args[0]))


@_counts("np.tensordot np.linalg.tensordot")
def _tensordot(node: Node) -> Size:
    a, axes = _shape(_argument(node, 0, "a")), _argument(node, 2, "axes", 2)
    summed = np.ravel(axes[0]) if type(axes) in (list, tuple) else range(-axes, 0)
    return 2 * numel(_shape(node)) * numel(a[axis] for axis in summed) if len(summed) else 0


@_counts("np.convolve np.correlate")
def _convolve(node: Node) -> Size:
    a, v = numel(_shape(_argument(node, 0, "a"))), numel(_shape(_argument(node, 1, "v")))
    return 2 * numel(_shape(node)) * lesser(a, v)


@_counts("np.linalg.multi_dot")
def _multi_dot(node: Node) -> Size:
    """NumPy takes the cheapest order."""
    first, *others = map(_shape, _argument(node, 0, "arrays"))
    sizes = [
        first[0] if len(first) > 1 else 1,
        *(each[0] for each in others),
        numel(others[-1][1:]),
    ]

    @cache
    def least(start: int, end: int) -> Size:
        options = [
            least(start, cut) + least(cut, end) + 2 * sizes[start] * sizes[cut] * sizes[end]
            for cut in range(start + 1, end)
        ]
        return reduce(lesser, options) if options else 0

    return least(0, len(sizes) - 1)


@_counts("np.einsum")
def _einsum(node: Node) -> Size:
    """Pair by pair in the order that `optimize` picks at the hints, or else all at once."""
    text, operands = einsum_subscripts(node.args)
    shapes = list(map(_shape, operands))
    terms, output = einsum_labels(text, list(map(len, shapes)))
    sizes: dict[str, Size] = {}
    for label, size in zip("".join(terms), chain(*shapes), strict=True):
        sizes[label] = greater(sizes.get(label, size), size)
    labels, kept = list(map(set, terms)), set(output)
    total: Size = 0
    for step in _einsum_steps(text, operands, node.kwargs.get("optimize", False)):
        taken = [labels.pop(index) for index in sorted(step, reverse=True)]
        used = set().union(*taken)
        labels.append(used & kept.union(*labels))
        if len(taken) > 1 and labels[-1] != used:
            total += len(taken) * numel(sizes[label] for label in used)
    return total


def _einsum_steps(text: str, operands: Sequence[object], optimize: Any) -> list[Sequence[int]]:
    if not optimize or len(operands) < 3:
        return [range(len(operands))]
    shapes = [[_C.hint(size) or 1 for size in _shape(each)] for each in operands]
    stand_ins = [np.broadcast_to(0, shape) for shape in shapes]
    return np.einsum_path(text, *stand_ins, optimize=optimize)[0][1:]
