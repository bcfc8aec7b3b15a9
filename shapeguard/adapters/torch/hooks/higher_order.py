"""Those of torch's higher-order operators that eager runs as ordinary operators."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import torch

from shapeguard.adapters.torch import private, private_python, strides
from shapeguard.adapters.torch.operators import aten
from shapeguard.adapters.torch.trace import Trace
from shapeguard.graph.recorder import unsupported


def call(trace: Trace, op: Any, /, *args: Any, **kwargs: object) -> object:
    if op.name() == "flex_attention":
        return _flex_attention(trace, op, *args, **kwargs)
    if op.name() == "custom_function_call" and private_python.is_mapped_subscript(args[0]):
        return aten.index.Tensor(*args[1:])
    raise unsupported(f"the higher-order operator {op.name()} cannot be traced")


def _flex_attention(trace: Trace, op: Any, *args: Any) -> tuple[torch.Tensor, ...]:
    *operands, score_mod, (*blocks, mask_mod) = args[:5]
    if private_python.has_only_blocks(blocks, mask_mod):
        raise unsupported(
            "a BlockMask without a mask_mod: a compiled kernel heeds its blocks, and eager does not"
        )
    score_mod, mask_mod = map(trace.capture.callee, (score_mod, mask_mod))
    operands = list(map(trace.adopt, operands))
    device = operands[0].device.type
    with ExitStack() as stack:
        if torch.is_autocast_enabled(device) and private.has_python_autocast(op):
            dtype = torch.get_autocast_dtype(device)
            operands = [x if x.dtype is torch.float64 else x.to(dtype) for x in operands]
            stack.enter_context(torch.autocast(device, enabled=False))
        result, *statistics = private_python.dense_attention(
            *operands, score_mod, (*blocks, mask_mod), *args[5:]
        )
    # It is laid out as the query is. torch's own way to that would guard on the order of strides.
    trace.layouts.expect_input_strides()
    query = operands[0].form
    order = [axis for axis in strides.memory_order(query.shape, query.strides) if axis != 3]
    order = [*reversed(order), 3]
    return result.permute(order).contiguous().permute([*map(order.index, range(4))]), *statistics
