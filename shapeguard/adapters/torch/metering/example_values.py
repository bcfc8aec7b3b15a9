"""Decides a test of indices or masks, such as `mask.all()`, by the example's values.

Libraries choose their kernels that way. Only small tensors of integers are ever computed.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import torch

from shapeguard import _C
from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.metering.trace import MeteredTrace
from shapeguard.graph.graph import Node, array_meta, call_target, leaves_in, map_leaves
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.inputs import ArrayMeta
from shapeguard.ops.operation import operation_of

_MAX_ELEMENTS = 1 << 22


def truth_in_example(trace: MeteredTrace, node: Node) -> bool | None:
    """The node's truth in the example. None if it needs the model's results or a meta tensor."""
    needed, pending = {node}, [node]
    while pending:
        if not _is_computable(trace, each := pending.pop()):
            return None
        pending += set(each.all_input_nodes) - needed
        needed.update(each.all_input_nodes)
    values: dict[Node, Any] = {}

    def real(leaf: object) -> Any:
        if type(leaf) in SYMBOLIC_TYPES:
            return _C.hint(leaf)
        return values[leaf] if type(leaf) is Node else "cpu" if type(leaf) is torch.device else leaf

    with private.eager():
        for each in filter(
            needed.__contains__, (*trace.recorder.placeholders, *trace.recorder.nodes)
        ):
            if each.op == "call_function":
                args, kwargs = map_leaves((each.args, each.kwargs), real)
                values[each] = call_target(each.target, args, kwargs)
            else:
                values[each] = _resized(_given(trace, each), map(real, array_meta(each).shape))
        return bool(values[node]) if node in values else None


def _given(trace: MeteredTrace, node: Node) -> torch.Tensor:
    return trace.state.examples[node] if node in trace.state.examples else node.meta["source"].key


def _is_computable(trace: MeteredTrace, node: Node) -> bool:
    forms = [each for each in leaves_in(node.meta["val"]) if isinstance(each, ArrayMeta)]
    sizes = [*leaves_in((node.args, node.kwargs)), *(size for each in forms for size in each.shape)]
    if not forms or any(type(each) in SYMBOLIC_TYPES and _C.hint(each) is None for each in sizes):
        return False
    if any(math.prod(map(_C.hint, each.shape)) > _MAX_ELEMENTS for each in forms):
        return False
    if trace.block_at.get(node) in trace.written:
        return False
    if node.op == "call_function":
        is_exact = not any(each.dtype.is_floating_point or each.dtype.is_complex for each in forms)
        return is_exact and not operation_of(node).uses_state
    with private.eager():
        return not _given(trace, node).is_meta and _given(trace, node).numel() > 0


def _resized(tensor: torch.Tensor, shape: Iterable[int]) -> torch.Tensor:
    """Cut or repeated to the sizes that this path is traced at."""
    tensor = tensor.cpu()
    for axis, size in enumerate(shape):
        tensor = tensor.index_select(axis, torch.arange(size) % tensor.shape[axis])
    return tensor
