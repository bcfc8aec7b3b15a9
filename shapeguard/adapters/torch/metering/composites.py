"""Operators whose choice of kernel decides what they cost.

A tensor on the meta device stands for one on a GPU. FLOPs are those that `torch.utils.flop_counter`
finds on the tensor's own device.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch.nn.attention import SDPBackend
from torch.utils.flop_counter import flop_registry

from shapeguard._C import statically_known_true as known
from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.metering.recurrent import recurrent
from shapeguard.adapters.torch.operators import aten
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.scalars import lower
from shapeguard.adapters.torch.strides import same
from shapeguard.graph.recorder import unsupported

UNCOUNTED = "FLOPs leave out {}, as torch.utils.flop_counter does."


def _is_fused(query: Proxy, key: Proxy, value: Proxy, mask: Proxy | None, dropout: float) -> bool:
    q, k, v = query.form.shape, key.form.shape, value.form.shape
    if {len(q), len(k), len(v)} != {4} or not (same(q[0], k[0]) and all(map(same, k, v))):
        return False
    if query.device.type != "cpu":
        return True
    is_spaced = any(known(each.form.strides[-1] != 1) for each in (query, key, value))
    takes_mask = mask is None or (mask.ndim in (2, 4) and not mask.requires_grad)
    return takes_mask and not (dropout or is_spaced)


@cache
def _fuses_without_a_batch() -> bool:
    with private.eager():
        x = torch.ones(2, 2, 2, dtype=torch.float32, device="cpu")
        return bool(aten._fused_sdp_choice(x, x, x) != SDPBackend.MATH.value)


def _attention(
    query: Proxy,
    key: Proxy,
    value: Proxy,
    mask: Any = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    **options: object,
) -> Any:
    if query.ndim == key.ndim == value.ndim == 3 and _fuses_without_a_batch():
        q, k, v = (aten.unsqueeze.default(each, 0) for each in (query, key, value))
        mask = mask.unsqueeze(0) if mask is not None and mask.ndim == 3 else mask
        return _attention(q, k, v, mask, dropout, is_causal, **options).squeeze(0)
    if mask is not None and mask.dtype is torch.bool:
        mask = torch.where(mask, query.new_zeros(()), query.new_full((), -math.inf))
    if not _is_fused(query, key, value, mask, dropout):
        plain = aten._scaled_dot_product_attention_math.default
        return plain(query, key, value, mask, dropout, is_causal, **options)[0]
    # Every fused kernel keeps what this one does: its operands, its result and a sum for each row.
    fused = aten._scaled_dot_product_flash_attention_for_cpu.default
    mask = None if mask is None else mask.detach()
    result = fused(query, key, value, 0.0, is_causal, attn_mask=mask, scale=options.get("scale"))[0]
    ledger = query.tracing.ledger  # type: ignore[attr-defined]
    if query.device.type == "cpu":
        if fused.overloadpacket not in flop_registry:
            ledger.notes[UNCOUNTED.format("the CPU's fused attention")] = None
        return result
    product = lower(2 * query.numel() * key.size(2))
    ledger.flops.append(2 * product)
    if result.grad_fn is not None:
        wanted = [each.requires_grad for each in (query, key, value)]
        # A GPU's kernel computes the scores again, and every gradient.
        count = sum(wanted) + any(wanted[:2]) if query.device.type == "meta" else 5
        result.grad_fn.register_prehook(lambda gradients: ledger.flops.append(count * product))
    return result


def _dropout(x: Proxy, p: float, train: bool) -> object:
    if not (train and p):
        return x
    if x.device.type != "cpu" and p < 1:
        return aten.native_dropout.default(x, p, train)[0]
    return x * torch.empty_like(x).bernoulli_(1 - p)


def _singular_values(x: Proxy, **options: object) -> object:
    """For a subclass such as ours, torch would compute the vectors even with no gradient."""
    needs_vectors = x.requires_grad and torch.is_grad_enabled()
    return aten._linalg_svd.default(x, False, needs_vectors, **options)[1]


class _GroupedProduct(torch.autograd.Function):
    """torch's rule for it takes only bfloat16, and its derivative reads the groups' sizes."""

    @staticmethod
    def forward(ctx: Any, a: Any, b: Any) -> Any:
        ctx.save_for_backward(a, b)
        a.tracing.ledger.notes[UNCOUNTED.format("grouped products")] = None
        groups = a.shape[:1] if a.ndim == b.ndim == 3 else ()
        return a.new_empty(*groups, a.size(-2), b.size(-1))

    @staticmethod
    def backward(ctx: Any, *grads: object) -> Any:
        factors = zip(ctx.saved_tensors, ctx.needs_input_grad, strict=True)
        return tuple(torch.empty_like(each) if wanted else None for each, wanted in factors)


def _grouped_product(a: Proxy, b: Proxy, *args: object, **options: object) -> object:
    if a.ndim == b.ndim == 2:
        raise unsupported("the cost of a grouped product of two matrices is not known")
    return private.bare_apply(_GroupedProduct)(a, b)


COMPOSITES: dict[str, Callable[..., Any]] = {
    "scaled_dot_product_attention": _attention,
    "dropout": _dropout,
    "linalg_svdvals": _singular_values,
    "_grouped_mm": _grouped_product,
    "nll_loss_nd": private.native_decomposition(aten.nll_loss_nd.default),
    "lstm": partial(recurrent, 4, UNCOUNTED.format("the CPU's fused LSTM")),
    "gru": partial(recurrent, 3, ""),
    "rnn_tanh": partial(recurrent, 1, ""),
    "rnn_relu": partial(recurrent, 1, ""),
}
