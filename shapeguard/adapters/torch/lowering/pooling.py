"""torch's `max_pool1d` fixes the length that it is traced at. The one with indices does not."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch

from shapeguard.adapters.torch import runtime
from shapeguard.adapters.torch.operators import aten
from shapeguard.graph.graph import Node


def _max_pool1d(x: torch.Tensor, *settings: object, **named: object) -> torch.Tensor:
    pooled: torch.Tensor = aten.max_pool1d_with_indices.default(x, *settings, **named)[0]
    # Where no gradient is needed, the CPU's kernel does not keep its operand's layout.
    is_row_major = x.is_cpu and not pooled.requires_grad
    return pooled.clone(memory_format=torch.contiguous_format) if is_row_major else pooled


def _substitute(target: object) -> Callable[..., object] | None:
    if type(target) is runtime.Wrapped and not target.differentiates:
        inner = _substitute(target.op)
        return inner and runtime.wrapped(target.how, inner)
    return _max_pool1d if target is aten.max_pool1d.default else None


def pooling_at_any_length(calls: Sequence[Node]) -> dict[Node, Node]:
    """A substitute for each such call."""
    return {
        node: Node(node.op, target, node.args, node.kwargs, node.meta)
        for node in calls
        if (target := _substitute(node.target))
    }
