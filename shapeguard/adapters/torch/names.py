"""Names for call targets: in saved programs, and in generated code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from shapeguard.adapters.torch import private, runtime
from shapeguard.adapters.torch.global_settings import UnderSettings
from shapeguard.adapters.torch.operators import operator_of
from shapeguard.adapters.torch.private_python import SETTINGS
from shapeguard.ops.operation import saved_name, saved_target

# torch's Python bindings parse arguments faster than an operator does, and pick the same overload.
_METHODS = """
    view.default reshape.default transpose.int t.default permute.default expand.default
    unsqueeze.default squeeze.dim select.int detach.default clone.default contiguous.default
    flatten.using_ints split.Tensor split_with_sizes.default chunk.default unbind.int
    sum.default sum.dim_IntList mean.default mean.dim masked_fill.Scalar type_as.default
    add_.Tensor mul_.Tensor div_.Tensor copy_.default relu_.default item.default repeat.default
    lt.Scalar le.Scalar gt.Scalar ge.Scalar eq.Scalar ne.Scalar lt.Tensor le.Tensor gt.Tensor
    ge.Tensor eq.Tensor ne.Tensor max.dim min.dim max.default min.default argmax.default
    nonzero.default index_add.default index_copy.default index_select.default gather.default
    cumsum.default topk.default square.default narrow.default new_zeros.default new_ones.default
    unflatten.int view_as.default expand_as.default amax.default tril.default triu.default
"""
_MODULE_FUNCTIONS = """
    add.Tensor sub.Tensor mul.Tensor div.Tensor neg.default pow.Tensor_Scalar matmul.default
    mm.default bmm.default addmm.default cat.default stack.default relu.default tanh.default
    sigmoid.default exp.default log.default sqrt.default rsqrt.default sin.default cos.default
    abs.default softmax.int log_softmax.int layer_norm.default batch_norm.default where.self
    group_norm.default embedding.default conv1d.default conv2d.default conv3d.default
    convolution.default max_pool2d.default native_layer_norm.default dropout.default
    zeros.default ones.default zeros_like.default ones_like.default empty_like.default
    arange.default argsort.stable clamp.default maximum.default minimum.default rsub.Scalar
    reciprocal.default conv_transpose2d.input
"""
_LAYERS = """
    linear.default gelu.default silu.default scaled_dot_product_attention.default one_hot.default
    pad.default
"""
_BINDINGS: dict[str, Callable[..., object]] = {
    name: getattr(owner, name.partition(".")[0])
    for owner, names in (
        (private.TensorBase, _METHODS),
        (private.bindings, _MODULE_FUNCTIONS),
        (private.layer_bindings, _LAYERS),
    )
    for name in names.split()
}


def operation_name(target: object) -> str | None:
    if type(target) is UnderSettings:
        flags = [
            f"{name}={value}" for name, value in target.settings.items() if type(value) is bool
        ]
        inner = operation_name(target.op) if len(flags) == len(target.settings) else None
        return inner and " ".join([inner, *flags])
    if isinstance(target, runtime.Wrapped):
        inner = operation_name(target.op)
        return inner and f"{target.how}:{inner}"
    if isinstance(target, private.Overload) and not (
        operator_of(target).is_aten or private.fake_kernel(target)
    ):
        return None  # without a fake kernel it cannot have been traced
    return saved_name(target, "torch")


def operation_named(name: str) -> Any:
    if " " in name:
        first, *flags = name.split(" ")
        known = {f"{each}={value}": (each, value) for each in SETTINGS for value in (True, False)}
        inner = operation_named(first) if known.keys() >= set(flags) else None
        return inner and UnderSettings(inner, dict(map(known.__getitem__, flags)))
    how, colon, rest = name.partition(":")
    if colon:
        inner = operation_named(rest) if how in runtime.WRAPPERS and name.count(":") < 8 else None
        return inner and runtime.wrapped(how, inner)
    if (op := private.find_operator(name)) is None:
        return saved_target(name, "torch")
    return op if operation_name(op) else None


def spell(target: object) -> tuple[str, Callable[..., object]] | None:
    if not isinstance(target, private.Overload):
        return None
    operator = operator_of(target)
    return str(target), _BINDINGS.get(operator.name, operator.call)
