"""Decompositions of our own, where torch's would fix a size or ask whether it is 0 or 1.

Each takes the operator's arguments and computes with tensors. It may give NotImplemented.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import pairwise
from string import ascii_letters
from typing import Any

import torch

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.operators import aten
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.rules.table import decide_or_need, need_rank
from shapeguard.adapters.torch.rules.windows import UPSAMPLERS
from shapeguard.adapters.torch.scalars import TorchSize, lift, lower
from shapeguard.adapters.torch.strides import is_one, prefers_channels_last, same
from shapeguard.inputs import Shape
from shapeguard.ops.axes import same_shape, spliced
from shapeguard.ops.broadcasting import broadcast_shapes
from shapeguard.ops.matrices import tensordot_equation
from shapeguard.ops.sizes import (
    axis_index,
    ceil_div,
    greater,
    item_count,
    lesser,
    need,
    numel,
    simplified,
)

KNOWN_ATTENTION_DEVICES = {"cpu", "meta"}


def _chunk(split: Callable[..., object], x: Proxy, chunks: int, dim: int = 0) -> object:
    need(chunks > 0, "the number of chunks must be positive")
    length = x.form.shape[axis_index(dim, x.ndim)]
    size = simplified(ceil_div(length, chunks))
    count = item_count(chunks)
    if not decide_or_need(((chunks - 1) * size < length) | (length == 0), "too few chunks"):
        count = item_count(ceil_div(length, size))
    sizes = [size] * (count - 1) + [simplified(length - (count - 1) * size)]
    return split(x, list(map(lift, sizes)), dim)


def _between(x: Proxy, cuts: Sequence[TorchSize], dim: int) -> list[torch.Tensor]:
    return [aten.slice.Tensor(x, dim, start, end) for start, end in pairwise([0, *cuts, None])]


def _split_in_sections(x: Proxy, sections: int | torch.SymInt, dim: int = 0) -> list[torch.Tensor]:
    count = int(sections)
    need(count > 0, "the number of sections must be positive")
    size, extra = divmod(x.form.shape[axis_index(dim, x.ndim)], count)
    cuts = [index * size + lesser(index, extra) for index in range(count + 1)]
    # Separate views, as in eager: autograd forbids writes to those of one split.
    return [x.narrow(dim, lift(a), lift(simplified(b - a))) for a, b in pairwise(cuts)]


def _split_by_tensor(x: Proxy, cuts: Proxy, dim: int = 0) -> list[torch.Tensor]:
    if cuts.ndim == 0:
        return _split_in_sections(x, cuts.item(), dim)
    return _between(x, cuts.tolist(), dim)


def _narrow(x: Proxy, dim: int, first: TorchSize, count: TorchSize) -> object:
    size = x.form.shape[axis_index(dim, x.ndim)]
    start, length = lower(first), lower(count)
    need(length >= 0, "the length must not be negative")
    need((start >= -size) & (start <= size), "the start is out of range")
    if not known(start >= 0):
        start = simplified(_C.sym_ite(start < 0, start + size, start))
    need(start + length <= size, "the narrowed part must lie within the axis")
    return aten.slice.Tensor(x, dim, lift(start), lift(start + length))


def _dropout(x: Proxy, p: float, train: bool) -> object:
    if not (train and 0 < p < 1) or x.device.type not in ("cpu", "cuda"):
        return x if 0 <= p <= 1 and not (train and p) else NotImplemented
    if x.device.type == "cuda":
        return aten.native_dropout.default(x, p, train)[0]
    return x * torch.empty_like(x).bernoulli_(1 - p).div_(1 - p)


def _batch_norm(
    x: Proxy,
    weight: Proxy | None,
    bias: Proxy | None,
    mean: Proxy | None,
    var: Proxy | None,
    *options: object,
) -> object:
    training, momentum, eps, _ = options
    if not (training or (mean is not None and var is not None)):
        return NotImplemented
    count, given = numel(x.form.shape), [each for each in (weight, bias) if each is not None]
    if known(count == 0) or (_C.hint(count) == 0 and count == 0):
        return NotImplemented
    for each in given:  # for an empty input, torch reads their first elements
        need((count > 0) | (numel(each.form.shape) > 0), "the weight must not be empty")
    # The kernel would broadcast these, and leaves the check to this operator.
    for each in (*given, *(each for each in (mean, var) if each is not None)):
        fits = numel(each.form.shape) == x.form.shape[1]
        need((count == 0) | fits, "there must be one value for each channel")
    return aten.native_batch_norm.default(x, weight, bias, mean, var, training, momentum, eps)[0]


def _cross(a: Proxy, b: Proxy, dim: int | None = None) -> object:
    """Without `dim`, torch takes the first axis of size 3, which may be the batch."""
    for size in a.form.shape[:-1] if dim is None else ():
        if type(size) is _C.SymInt and not known(size != 3) and not known(size == 3):
            a.tracing.recorder.warn(f"torch.cross has no dim, so its axis changes when {size} == 3")
    return NotImplemented


def _group_norm(
    x: Proxy,
    groups: int,
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    eps: float = 1e-5,
    *flags: object,
) -> object:
    if prefers_channels_last(x.form.shape, x.form.strides):
        return NotImplemented
    need(x.ndim > 1 and groups > 0, "group norm needs a batch, channels and groups")
    batch, channels, *rest = x.form.shape
    sizes = lift((batch, channels, numel(rest)))
    return aten.native_group_norm.default(x.contiguous(), weight, bias, *sizes, groups, eps)[0]


def _is_never_fused(
    query: Proxy, mask: torch.Tensor | None, dropout: float | torch.SymFloat
) -> bool:
    return query.device.type == "meta" or bool(dropout) or (mask is not None and mask.requires_grad)


def _fits_flash_kernel(query: Proxy, key: Proxy, value: Proxy, mask: torch.Tensor | None) -> bool:
    q, k, v = query.form.shape, key.form.shape, value.form.shape
    if {len(q), len(k), len(v)} != {4} or (mask is not None and mask.ndim not in (2, 4)):
        return False
    alike = same(q[0], k[0]) and same(q[3], k[3]) and all(map(same, k, v))
    has_rows = all(known(each.form.strides[-1] == 1) for each in (query, key, value))
    is_filled = all(known(size > 0) for size in (*q, *k))
    return alike and has_rows and is_filled and known(q[1] % k[1] == 0)


def has_known_attention_kernel(
    query: Proxy,
    key: Proxy,
    value: Proxy,
    mask: torch.Tensor | None,
    dropout: Any,
) -> bool:
    """Whether eager's choice is certain at every size. On an accelerator it never is."""
    is_default = query.device.type in KNOWN_ATTENTION_DEVICES and not query.tracing.settings
    return is_default and (
        _is_never_fused(query, mask, dropout) or _fits_flash_kernel(query, key, value, mask)
    )


def _attention(
    query: Proxy,
    key: Proxy,
    value: Proxy,
    mask: torch.Tensor | None = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> object:
    if mask is not None and mask.dtype is torch.bool:
        mask = torch.zeros_like(mask, dtype=query.dtype).masked_fill_(~mask, -math.inf)
    if _is_never_fused(query, mask, dropout):
        return aten._scaled_dot_product_attention_math.default(
            query, key, value, mask, dropout, is_causal, scale=scale, enable_gqa=enable_gqa
        )[0]
    fused = aten._scaled_dot_product_flash_attention_for_cpu.default
    with recording_fused_attention(fused, query, key, value):
        return fused(query, key, value, 0.0, is_causal, attn_mask=mask, scale=scale)[0]


def recording_fused_attention(op: private.Overload, *inputs: Proxy) -> AbstractContextManager[None]:
    """Eager fuses only rows that lie together, which a replay checks unless that is certain."""
    is_certain = all(x.form.exact and known(x.form.shape[-1] > 1) for x in inputs)
    return nullcontext() if is_certain else inputs[0].tracing.recording_as("if_fused", op)


def _scaled_size(size: int, factor: float) -> int:
    numerator, denominator = factor.as_integer_ratio()
    # A small power of two multiplies and divides exactly in floating point.
    return size * numerator // denominator if denominator <= 1024 else math.floor(size * factor)


def _upsample(name: str, x: Proxy, size: Sequence[TorchSize] | None, *options: Any) -> object:
    *align_corners, factors = options
    if (size is None) == (factors is None) or len(size or factors) != x.ndim - 2:
        return NotImplemented
    if size is None:
        size = [_scaled_size(*pair) for pair in zip(x.shape[2:], factors, strict=True)]
    return getattr(aten, name).default(x, size, *align_corners, *(factors or ()))


def one_hot(x: Proxy, classes: Any = -1) -> object:
    if x.dtype is not torch.int64:
        return NotImplemented
    if classes == -1:
        classes = x.max().item() + 1
    else:
        need(lower(classes > 0), "there must be a class")
    return x.new_zeros((*x.shape, classes)).scatter_(-1, x.unsqueeze(-1), 1)


def _nll_loss(x: Proxy, target: Proxy, *options: object) -> object:
    """For images and sequences, torch has a path of its own for empty inputs."""
    if x.ndim < 3:
        return NotImplemented
    batch, classes, *rest = x.form.shape
    same_shape(target.form.shape, (batch, *rest), what="there must be one target for each position")
    rows = lift(numel((batch, *rest)))
    flat = x.movedim(1, -1).reshape(rows, lift(classes))
    loss = aten.nll_loss.default(flat, target.reshape(rows), *options)
    return loss.view(target.shape) if loss.ndim else loss


def _repeat_elements(
    x: torch.Tensor, count: TorchSize, dim: int | None = None, output_size: object = None
) -> torch.Tensor:
    if dim is None:
        x, dim = x.reshape(x.numel()), 0
    axis = axis_index(dim, x.ndim)
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    need(lower(count) >= 0, "the count must not be negative")
    if output_size is not None:
        need(
            lower(output_size) == lower(size) * lower(count),
            "output_size must be the size of the result",
        )
    spread = x.unsqueeze(axis + 1).expand(*before, size, count, *after)
    return spread.clone(memory_format=torch.contiguous_format).view(*before, size * count, *after)


def _difference(
    x: Proxy,
    n: int = 1,
    dim: int = -1,
    prepend: torch.Tensor | None = None,
    append: torch.Tensor | None = None,
) -> object:
    # Along an empty axis eager returns `x` itself, which only autograd can tell.
    if n != 1 or not x.ndim or (x.requires_grad and not known(lower(x.size(dim)) > 0)):
        return NotImplemented
    parts = [each for each in (prepend, x, append) if each is not None]
    joined = torch.cat(parts, dim) if len(parts) > 1 else x
    length = lift(greater(lower(joined.size(dim)) - 1, 0))
    later, earlier = aten.slice.Tensor(joined, dim, 1), aten.slice.Tensor(joined, dim, 0, length)
    return later ^ earlier if joined.dtype is torch.bool else later - earlier


def _pad_sequences(
    sequences: list[Proxy], batch_first: bool = False, value: float = 0.0, side: str = "right"
) -> object:
    if side not in ("left", "right") or len({(x.ndim, x.dtype) for x in sequences}) != 1:
        return NotImplemented
    longest: Any = _C.sym_max(*[x.shape[0] for x in sequences], 0)  # torch takes ours too
    first = sequences[0]
    padded = first.new_full((len(sequences), longest, *first.shape[1:]), value)
    for row, x in enumerate(sequences):
        padded[row].narrow(0, 0 if side == "right" else longest - x.shape[0], x.shape[0]).copy_(x)
    return padded if batch_first else padded.transpose(0, 1).contiguous()


def _max_pool1d(
    x: Proxy,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    pad: Sequence[int] = (0,),
    gap: Sequence[int] = (1,),
    ceil: bool = False,
) -> object:
    need_rank(x.form.shape, 2, 3)
    window = [1, *kernel], [1, *(stride or kernel)], [0, *pad], [1, *gap]
    return aten.max_pool2d_with_indices.default(x.unsqueeze(-2), *window, ceil)[0].squeeze(-2)


def _global_average(x: Proxy, size: Sequence[TorchSize]) -> object:
    is_global = x.ndim > 2 and len(size) == 2 and all(is_one(lower(each)) for each in size)
    return x.mean((-2, -1), keepdim=True) if is_global else NotImplemented


def _distances(x: Proxy, y: Proxy, p: float = 2.0, compute_mode: int | None = None) -> object:
    """torch asks whether there are more than 25 rows, which changes only the derivative."""
    is_differentiated = torch.is_grad_enabled() and (x.requires_grad or y.requires_grad)
    if is_differentiated or min(x.ndim, y.ndim) < 2:
        return NotImplemented
    return aten._cdist_forward.default(x, y, p, compute_mode)


def _tensordot(a: Proxy, b: Proxy, first: list[int], second: list[int]) -> object:
    if len(first) != len(second) or a.ndim + b.ndim > len(ascii_letters) or a.dtype != b.dtype:
        return NotImplemented
    equation = tensordot_equation(a.ndim, b.ndim, first, second)
    return aten.einsum.default(equation, [a, b]).contiguous()


def _ctc_loss(
    scores: Proxy,
    targets: Proxy,
    given: Sequence[TorchSize],
    wanted: Sequence[TorchSize],
    *options: object,
) -> object:
    """torch would write the lengths straight into a tensor's memory."""
    lengths = (torch.tensor(list(map(int, each))) for each in (given, wanted))
    return aten.ctc_loss.Tensor(scores, targets, *lengths, *options)


def _take_along(x: Proxy, index: Proxy, dim: int | None = None) -> object:
    if dim is None or x.ndim != index.ndim or index.dtype is not torch.int64:
        return NotImplemented
    axis = axis_index(dim, x.ndim)
    common = broadcast_shapes(*[spliced(each.form.shape, axis, 1) for each in (x, index)])
    source, picks = (
        each.expand(lift(spliced(common, axis, each.form.shape[axis]))) for each in (x, index)
    )
    return source.gather(axis, picks % lift(greater(x.form.shape[axis], 1)))


def _short_time_fft(x: Proxy, size: int, *options: Any) -> object:
    hop, width, window, normalized, onesided, return_complex, align = (*options, *[None] * 7)[:7]
    width = size if width is None else width
    window = x.new_ones(width) if window is None else window
    if align or not return_complex or x.is_complex() or window.is_complex():
        return NotImplemented
    need(window.shape == (width,) and 0 < width <= size, "the window must fit the transform")
    need_rank(x.form.shape, 1, 2)
    margin = (size - width) // 2
    frames = x.unfold(-1, size, size // 4 if hop is None else hop)
    frames = frames * aten.constant_pad_nd.default(window, [margin, size - width - margin])
    transform = torch.fft.fft if onesided is False else torch.fft.rfft
    return transform(frames, norm="ortho" if normalized else None).transpose(-1, -2)


def _broadcast(tensors: list[Proxy]) -> list[torch.Tensor]:
    shape = broadcast_shapes(*[each.form.shape for each in tensors])
    return [x if _has_shape(x, shape) else x.expand(lift(shape)) for x in tensors]


def _has_shape(x: Proxy, shape: Shape) -> bool:
    return x.ndim == len(shape) and all(map(same, x.form.shape, shape))


def _cosine_similarity(a: Proxy, b: Proxy, *options: object) -> object:
    if _has_shape(a, b.form.shape):
        return NotImplemented
    return private.native_decomposition(aten.cosine_similarity.default)(
        *_broadcast([a, b]), *options
    )


def _fill_diagonal(x: Proxy, value: float, wrap: bool = False) -> object:
    if x.ndim != 2 or wrap:
        return NotImplemented
    x.diagonal().fill_(value)
    return x


COMPOSITES: dict[str, Callable[..., object]] = {
    "chunk.default": partial(_chunk, torch.split_with_sizes),
    "unsafe_chunk.default": partial(_chunk, torch.unsafe_split_with_sizes),
    "tensor_split.sections": _split_in_sections,
    "tensor_split.tensor_indices_or_sections": _split_by_tensor,
    "narrow.default": _narrow,
    "dropout.default": _dropout,
    "group_norm.default": _group_norm,
    "batch_norm.default": _batch_norm,
    "cross.default": _cross,
    "scaled_dot_product_attention.default": _attention,
    "one_hot.default": one_hot,
    "nll_loss_nd.default": _nll_loss,
    "repeat_interleave.self_int": _repeat_elements,
    "pad_sequence.default": _pad_sequences,
    "max_pool1d.default": _max_pool1d,
    "take_along_dim.default": _take_along,
    "cdist.default": _distances,
    "tensordot.default": _tensordot,
    "stft.default": _short_time_fft,
    "adaptive_avg_pool2d.default": _global_average,
    "ctc_loss.IntList": _ctc_loss,
    "broadcast_tensors.default": _broadcast,
    "cosine_similarity.default": _cosine_similarity,
    "fill_diagonal_.default": _fill_diagonal,
    "diff.default": _difference,
    **{f"{name}.vec": partial(_upsample, name) for name in UPSAMPLERS},
}
