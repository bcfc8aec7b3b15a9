"""Backward passes that torch computes differently for a plain tensor than for our proxy subclass.

Each stand-in saves the tensors that eager saves, and allocates as much. No values are computed.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import torch
from torch.autograd import Function

from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.dispatch.derivatives import Derivative
from shapeguard.adapters.torch.operators import Operator
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.ops.sizes import numel

# Given the size of an element: the extra bytes held per element, besides the gradient.
Overhead: TypeAlias = Callable[[int], int]


class _StandIn(Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[Proxy, Overhead], x: Proxy) -> Proxy:
        made, ctx.overhead = call
        ctx.save_for_backward(x, made)
        return made

    @staticmethod
    def backward(ctx: Any, *grads: Proxy) -> tuple[None, torch.Tensor]:
        x, _ = ctx.saved_tensors
        gradient, trace = x * grads[0].sum(), x.tracing
        if not trace.discarding:
            held = numel(x.form.shape) * ctx.overhead(x.form.itemsize)
            trace.ledger.borrow(held, trace.caller()[1])
        return None, gradient


def _derivative(
    overhead: Overhead,
    _: Operator,
    record: Callable[[], Proxy],
    x: Proxy,
    *args: object,
    **named: object,
) -> object:
    return private.bare_apply(_StandIn)((record(), overhead), x)


def _extreme(operator: Operator, record: Callable[[], Proxy], x: Proxy) -> object:
    """The CPU marks the ties and counts them as int64s. A GPU goes the way that ours does."""
    return _derivative(lambda _: 9, operator, record, x) if x.is_cpu else NotImplemented


# A product is taken to meet no zero. Along an axis, it looks for one with a mask.
METERED_DERIVATIVES: dict[str, Derivative] = {
    "prod.default": partial(_derivative, lambda size: size),
    "prod.dim_int": partial(_derivative, lambda size: 1 + max(size, 8 - size)),
    "cumprod.default": partial(_derivative, lambda size: 1 + 3 * size),
    **dict.fromkeys(("max.default", "min.default", "median.default"), _extreme),
}
