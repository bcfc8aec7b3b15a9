"""Derivatives of operators that are recorded whole even in a backward pass.

torch differentiates these through decompositions that branch on strides and on sizes of 1.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.dispatch import product_derivatives
from shapeguard.adapters.torch.dispatch.composites import has_known_attention_kernel
from shapeguard.adapters.torch.dispatch.rerun import (
    Draws,
    Gradients,
    read_random_state,
    with_rerun_derivative,
)
from shapeguard.adapters.torch.operators import Operator
from shapeguard.adapters.torch.proxy import Proxy, proxies_in
from shapeguard.adapters.torch.scalars import TorchSize, asking, lower
from shapeguard.adapters.torch.strides import is_one

# Takes the operator, a function that records it, and its arguments. It gives the result with its
# history, or NotImplemented, before recording, for arguments that it does not cover.
Derivative = Callable[..., object]


class _Repeat(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[object, ...], x: Proxy) -> object:
        made, ctx.repeats = call
        ctx.shape = x.shape
        return made

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> Gradients:
        # With no copies, eager's gradient has no history to differentiate again.
        if private.is_grad_enabled() and not all(
            _C.require(lower(count != 0), "there must be a copy") for count in ctx.repeats
        ):
            return None, grads[0].new_zeros(ctx.shape)
        grad, added = grads[0], len(ctx.repeats) - len(ctx.shape)
        for _ in range(added):
            grad = grad.sum(0)
        split: list[TorchSize] = []
        axes = []
        for count, size in zip(ctx.repeats[added:], ctx.shape, strict=True):
            if not is_one(lower(count)):
                axes.append(len(split))
                split.append(count)
            split.append(size)
        if axes:
            copies = grad.reshape(split)
            asking.doubtful_axes = sum(not known(lower(split[at]) != 1) for at in axes)
            grad = copies.sum(axes, keepdim=True).reshape(ctx.shape)
        return None, grad


class _Extreme(torch.autograd.Function):
    """For a subclass such as ours, torch multiplies by a mask, where the CPU fills in zeros."""

    @staticmethod
    def forward(ctx: Any, made: list[Proxy], x: Proxy) -> Proxy:
        ctx.save_for_backward(x, made[0])
        return made[0]

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> Gradients:
        x, value = ctx.saved_tensors
        ties = ((x == value) | (x.isnan() & value.isnan())).contiguous()
        return None, torch.where(ties, grads[0] / ties.sum(), 0)


def _extreme(operator: Operator, record: Callable[..., object], x: Proxy) -> object:
    return private.bare_apply(_Extreme)([record()], x) if x.is_cpu else NotImplemented


def _repeat(
    operator: Operator, record: Callable[..., object], x: Proxy, repeats: Sequence[TorchSize]
) -> object:
    return private.bare_apply(_Repeat)((record(), repeats), x)


def _by_rerun(
    operator: Operator, record: Callable[..., object], *args: object, **kwargs: object
) -> object:
    if any(each.requires_grad for each in proxies_in([*kwargs.values()])):
        return NotImplemented
    return with_rerun_derivative(record(), operator.op, args, kwargs)


def _batch_norm_backward(
    operator: Operator, record: Callable[..., object], *args: object
) -> object:
    """The statistics are passed as keywords, which get no gradient."""
    named = {each.name: value for each, value in zip(operator.parameters, args, strict=True)}
    return with_rerun_derivative(record(), operator.op, args[:3], dict([*named.items()][3:]))


def _recurrent(
    operator: Operator, record: Callable[..., object], x: Proxy, *args: object
) -> object:
    dropout, training = args[-4:-2] if operator.name.endswith(".input") else args[-3:-1]
    draws = None
    if dropout and training:  # cuDNN keeps a random state of its own
        is_repeatable = x.device.type == "cpu"
        draws = Draws(x.device, read_random_state(x.tracing, x.device) if is_repeatable else None)
    return with_rerun_derivative(record(), operator.op, (x, *args), {}, draws)


def _attention(
    operator: Operator, record: Callable[..., object], *args: object, **kwargs: object
) -> object:
    """The replay picks the kernel, so that it is fused wherever eager's is."""
    options = operator.by_name(args, kwargs)
    inputs = [options.pop(name) for name in ("query", "key", "value")]
    mask, dropout, device = options.get("attn_mask"), options.get("dropout_p"), inputs[0].device
    if has_known_attention_kernel(inputs[0], inputs[1], inputs[2], mask, dropout):
        return NotImplemented
    if mask is not None and mask.requires_grad:
        inputs.append(options.pop("attn_mask"))
    draws = Draws(device, read_random_state(inputs[0].tracing, device)) if dropout else None
    return with_rerun_derivative(record(), operator.op, inputs, options, draws)


# torch's formulas for these fix a size, branch on one, or take another way for a subclass.
_RERUN = """
    prod.default prod.dim_int cumprod.default masked_select.default block_diag.default
    affine_grid_generator.default kron.default linalg_multi_dot.default cov.default
    corrcoef.default linalg_lstsq.default _pack_padded_sequence.default trace.default
    ormqr.default
"""
_PRODUCTS = "linear.default matmul.default mm.default bmm.default tensordot.default"
DERIVATIVES: dict[str, Derivative] = {
    **dict.fromkeys(_PRODUCTS.split(), product_derivatives.product),
    "addmm.default": product_derivatives.addmm,
    "einsum.default": product_derivatives.einsum,
    "masked_fill.Tensor": product_derivatives.masked_fill,
    "repeat.default": _repeat,
    **{f"{name}.default": _extreme for name in ("max", "min", "median", "nanmedian")},
    "scaled_dot_product_attention.default": _attention,
    "native_batch_norm_backward.default": _batch_norm_backward,
    **dict.fromkeys(_RERUN.split(), _by_rerun),
    **{
        f"{layer}.{overload}": _recurrent
        for layer in ("lstm", "gru", "rnn_tanh", "rnn_relu")
        for overload in ("input", "data")
    },
}
