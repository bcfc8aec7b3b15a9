"""`nn.TransformerEncoder`, whose fast path gives other results than the path that is traced."""

from __future__ import annotations

from typing import Any

import torch

from shapeguard.adapters.torch.trace import Trace


def encode(
    trace: Trace,
    original: Any,
    encoder: Any,
    src: torch.Tensor,
    mask: torch.Tensor | None = None,
    src_key_padding_mask: torch.Tensor | None = None,
    is_causal: bool | None = None,
) -> Any:
    """In inference, eager packs sequences that are padded at the end, and unpacks with zeros."""
    padding = src_key_padding_mask
    if padding is None or mask is not None or not _would_pack(trace, encoder, src):
        return original(encoder, src, mask, padding, is_causal)
    for layer in encoder.layers:
        src = layer(src, src_key_padding_mask=padding)
    dropped = padding.bool()
    if encoder.mask_check:
        dropped = dropped & (dropped[:, 1:] >= dropped[:, :-1]).all()
    src = src.masked_fill(dropped.unsqueeze(-1), 0.0)
    return src if encoder.norm is None else encoder.norm(src)


def _would_pack(trace: Trace, encoder: Any, src: torch.Tensor) -> bool:
    first = encoder.layers[0]
    allowed = torch.backends.mha.get_fastpath_enabled() and not torch.is_autocast_enabled()
    if not (allowed and encoder.use_nested_tensor and src.dim() == 3) or first.training:
        return False
    trace.depends_on_grad_mode = True
    return not (
        torch.is_grad_enabled() and any(x.requires_grad for x in (src, *first.parameters()))
    )
