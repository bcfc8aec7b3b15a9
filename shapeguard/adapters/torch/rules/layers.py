"""Matrix products, normalisation, attention and losses."""

from __future__ import annotations

from functools import cache
from typing import Any

import torch

from shapeguard._C import statically_known_true as known
from shapeguard.adapters.torch import private
from shapeguard.adapters.torch.rules.table import decide_or_need, need_rank, rule, unknown_size
from shapeguard.adapters.torch.tensor_meta import Form, fresh, fresh_like
from shapeguard.graph.recorder import unsupported
from shapeguard.inputs import Shape, Size
from shapeguard.ops.axes import same_shape
from shapeguard.ops.broadcasting import broadcast_shapes, need_broadcast_to
from shapeguard.ops.matrices import matmul_shape
from shapeguard.ops.sizes import ShapeMismatch, equal_size, need, numel

NO_REDUCTION = 0


def common_dtype(*operands: Form | None) -> torch.dtype:
    dtypes = {each.dtype for each in operands if each is not None}
    if len(dtypes) > 1:
        raise ShapeMismatch("the operands must have one dtype")
    dtype: torch.dtype = dtypes.pop()
    return dtype


@rule("matmul")
def matmul(a: Form, b: Form) -> Form:
    shape = matmul_shape(a.shape, b.shape)
    return fresh(shape, common_dtype(a, b), exact=a.ndim >= b.ndim)


@rule("mm.default")
def mm(a: Form, b: Form) -> Form:
    need_rank(a.shape, 2)
    need_rank(b.shape, 2)
    return matmul(a, b)


@rule("bmm.default")
def bmm(a: Form, b: Form) -> Form:
    need_rank(a.shape, 3)
    need_rank(b.shape, 3)
    batch = equal_size(a.shape[0], b.shape[0], "the batches must have equal sizes")
    return fresh((batch, *matmul_shape(a.shape[1:], b.shape[1:])), common_dtype(a, b))


def _plus(product: Form, added: Form) -> Form:
    need_broadcast_to(added.shape, product.shape)
    common_dtype(product, added)
    return product


@rule("addmm.default")
def addmm(added: Form, a: Form, b: Form, **scales: object) -> Form:
    return _plus(mm(a, b), added)


@rule("baddbmm.default")
def baddbmm(added: Form, a: Form, b: Form, **scales: object) -> Form:
    return _plus(bmm(a, b), added)


@rule("linear")
def linear(x: Form, weight: Form, bias: Form | None = None) -> Form:
    need_rank(weight.shape, 1, 2)
    product = fresh(matmul_shape(x.shape, weight.shape[::-1]), common_dtype(x, weight))
    if bias is not None:
        need_broadcast_to(bias.shape, product.shape)
    return product


def _statistics_dtype(x: Form, *parameters: Form | None) -> torch.dtype:
    """Half-precision inputs get float statistics, on the CPU only beside float parameters."""
    mixed = any(each is not None and each.dtype != x.dtype for each in parameters)
    widened = x.dtype.itemsize < 4 and (mixed or x.device.type != "cpu")
    return torch.float32 if widened else x.dtype


def _need_parameters(shape: Shape, *parameters: Form | None) -> None:
    for each in parameters:
        if each is not None:
            same_shape(each.shape, shape, what="a normalisation's parameters must match its input")


@rule("native_layer_norm")
def layer_norm(
    x: Form, shape: list[Size], weight: Form | None, bias: Form | None, eps: float
) -> tuple[Form, ...]:
    outer = x.ndim - len(shape)
    need(bool(shape) and outer >= 0, "the normalised shape must end the input's")
    _need_parameters(tuple(shape), fresh(x.shape[outer:]), weight, bias)
    statistics = fresh((*x.shape[:outer], *[1] * len(shape)), _statistics_dtype(x, weight, bias))
    return fresh(x.shape, x.dtype), statistics, statistics


@rule("native_batch_norm")
def batch_norm(
    x: Form,
    weight: Form | None,
    bias: Form | None,
    mean: Form | None,
    var: Form | None,
    training: bool,
    *_: object,
) -> tuple[Form, ...]:
    need(x.ndim > 1, "batch norm needs a batch and channels")
    need(not training or numel(x.shape) > 0, "statistics need at least one element")
    _need_parameters(x.shape[1:2], weight, bias, mean, var)
    saved = x.shape[1] if training or x.device.type != "cpu" else 0
    statistics = fresh([saved], _statistics_dtype(x, weight, bias, mean, var))
    return fresh_like(x, x.dtype), statistics, statistics


@cache
def _normalises_groups(*shape: int) -> bool:
    """Later versions of torch refuse some empty ones."""
    with private.eager(), private.no_autocast():
        try:
            torch.group_norm(torch.empty(shape, device="cpu"), 1)
        except RuntimeError:
            return False
    return True


@rule("native_group_norm")
def group_norm(x: Form, weight: Form | None, bias: Form | None, *sizes: Any) -> tuple[Form, ...]:
    batch, channels, positions, groups, _ = sizes
    need(numel(x.shape) == batch * channels * positions, "the sizes must be those of the input")
    need(_normalises_groups(0, 1, 0) or positions > 0, "there must be positions")
    need(_normalises_groups(0, 0, 1) or channels > 0, "there must be channels")
    need(channels % groups == 0, "the channels must divide into the groups")
    _need_parameters((channels,), weight, bias)
    statistics = fresh((batch, groups), _statistics_dtype(x, weight, bias))
    return fresh_like(x, x.dtype), statistics, statistics


def gradients(wanted: list[bool], *inputs: Form | None) -> tuple[Form | None, ...]:
    return tuple(
        fresh(each.shape, each.dtype, exact=False) if is_wanted and each is not None else None
        for is_wanted, each in zip(wanted, inputs, strict=True)
    )


@rule("native_layer_norm_backward")
def layer_norm_backward(grad: Form, x: Form, *args: Any) -> tuple[Form | None, ...]:
    *_, weight, bias, wanted = args
    return gradients(wanted, x, weight, bias)


@rule("native_batch_norm_backward")
def batch_norm_backward(
    grad: Form, x: Form, weight: Form | None, *args: Any
) -> tuple[Form | None, ...]:
    per_channel = fresh(x.shape[1:2], (weight or x).dtype)
    return gradients(args[-1], x, per_channel, per_channel)


@rule("native_group_norm_backward")
def group_norm_backward(
    grad: Form, x: Form, mean: Form, rstd: Form, *args: Any
) -> tuple[Form | None, ...]:
    return batch_norm_backward(grad, x, *args)


@rule("scaled_dot_product_attention")
def attention(
    query: Form,
    key: Form,
    value: Form,
    mask: Form | None = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Form:
    need(min(query.ndim, key.ndim, value.ndim) > 1 + enable_gqa, "attention needs more axes")
    keys, values = key.shape, value.shape
    if enable_gqa:
        heads = query.shape[-3]
        for shared in (keys[-3], values[-3]):
            need(heads % shared == 0, "the query's heads must divide among the key's and value's")
        keys, values = ((*each[:-3], heads, *each[-2:]) for each in (keys, values))
    scores = matmul_shape(query.shape, (*keys[:-2], keys[-1], keys[-2]))
    if mask is not None:
        need_broadcast_to(mask.shape, scores)
    shape = matmul_shape(scores, values)
    # Given an empty operand, eager may skip the broadcasting.
    batches = zip(shape[:-2], query.shape[:-2], strict=False)
    if len(shape) > query.ndim or not all(known(a == b) for a, b in batches):
        is_full = numel((*query.shape, *key.shape, *value.shape)) > 0
        if not decide_or_need(is_full, "attention that broadcasts must not be empty"):
            raise unsupported("attention that broadcasts an empty query, key or value")
    order = query.order if query.ndim == len(shape) == 4 and not dropout else None
    return fresh(shape, common_dtype(query, key, value), order, exact=False)


@rule("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(query: Form, *args: object, **options: object) -> tuple[Form, Form]:
    dtype = torch.promote_types(query.dtype, torch.float32)
    output = fresh(query.shape, query.dtype, query.order, exact=False)
    return output, fresh(query.shape[:-1], dtype, exact=False)


@rule("_scaled_dot_product_flash_attention_for_cpu_backward")
def flash_attention_backward(grad: Form, *args: Any, **options: object) -> tuple[Form | None, ...]:
    return gradients([True] * 3, *args[:3])


def _self_attention(x: Form, width: int, heads: int, projections: Form, merging: Form) -> Form:
    need_rank(x.shape, 3)
    need(x.shape[2] == width, "the last axis must be the layer's width")
    need(width % heads == 0, "the width must divide among the heads")
    same_shape(projections.shape, (3 * width, width), what="the weights must fit the width")
    return fresh((*x.shape[:2], merging.shape[0]), common_dtype(x, projections, merging))


@rule("_native_multi_head_attention.default")
def fused_attention_layer(
    query: Form,
    key: Form,
    value: Form,
    width: int,
    heads: int,
    projections: Form,
    bias: Form,
    merging: Form,
    merging_bias: Form,
    mask: Form | None = None,
    gives_weights: bool = True,
    averages: bool = True,
    mask_type: int | None = None,
) -> tuple[Form, Form | None]:
    for other in (key, value):
        same_shape(other.shape, query.shape, what="the key and value must be like the query")
    output = _self_attention(query, width, heads, projections, merging)
    if not (gives_weights and decide_or_need(numel(query.shape) > 0, "there must be a token")):
        return output, None
    batch, length, _ = query.shape
    return output, fresh((batch, *[heads] * (not averages), length, length), query.dtype)


@rule("_transformer_encoder_layer_fwd.default")
def fused_encoder_layer(x: Form, width: int, heads: int, *weights: Any) -> Form:
    return _self_attention(x, width, heads, weights[0], weights[2])


@rule("nll_loss_forward nll_loss2d_forward")
def nll_loss(
    x: Form, target: Form, weight: Form | None, reduction: int, ignored: Size
) -> tuple[Form, ...]:
    need(x.ndim > 0, "there must be an axis of classes")
    rows = (x.shape[0], *x.shape[2:]) if x.ndim > 1 else ()
    if rows:
        same_shape(target.shape, rows, what="there must be one target for each row")
    elif target.shape:
        same_shape(target.shape, (1,), what="a single row must have one target")
    if weight is not None:
        same_shape(weight.shape, x.shape[:2][-1:], what="there must be one weight for each class")
    return fresh(rows if reduction == NO_REDUCTION else (), x.dtype), fresh((), x.dtype)


@rule("mse_loss smooth_l1_loss huber_loss")
def regression_loss(x: Form, target: Form, reduction: int = 1, *options: object) -> Form:
    shape = broadcast_shapes(x.shape, target.shape)
    return fresh(shape if reduction == NO_REDUCTION else (), exact=False)


@rule(
    "nll_loss_backward nll_loss2d_backward mse_loss_backward smooth_l1_loss_backward "
    "huber_loss_backward max_pool2d_with_indices_backward max_pool3d_with_indices_backward "
    "avg_pool2d_backward avg_pool3d_backward _adaptive_avg_pool2d_backward "
    "_adaptive_avg_pool3d_backward adaptive_max_pool2d_backward reflection_pad1d_backward "
    "reflection_pad2d_backward reflection_pad3d_backward replication_pad1d_backward "
    "replication_pad2d_backward replication_pad3d_backward glu_backward "
    "multi_margin_loss_backward multilabel_margin_loss_backward fractional_max_pool3d_backward"
)
def input_gradient(grad: Form, x: Form, *args: object) -> Form:
    return fresh(x.shape, grad.dtype, exact=False)


@rule("_ctc_loss")
def ctc_loss(x: Form, *args: object) -> tuple[Form, Form]:
    need_rank(x.shape, 3)
    steps, batch, _ = x.shape
    return fresh([batch], x.dtype), fresh([batch, steps, unknown_size(least=1)], x.dtype)


@rule("_ctc_loss_backward")
def ctc_loss_backward(grad: Form, x: Form, *args: object) -> Form:
    return fresh(x.shape, x.dtype)
