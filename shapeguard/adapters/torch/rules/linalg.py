"""Matrix functions whose own code in torch would fix a size or branch on a value."""

from __future__ import annotations

from functools import reduce
from typing import Any

import torch

from shapeguard.adapters.torch.rules.layers import common_dtype
from shapeguard.adapters.torch.rules.table import decide_or_need, need_rank, rule
from shapeguard.adapters.torch.tensor_meta import Form, fresh
from shapeguard.ops.axes import same_shape
from shapeguard.ops.broadcasting import broadcast_shapes
from shapeguard.ops.matrices import multi_dot_shape
from shapeguard.ops.rearranging import tiled
from shapeguard.ops.sizes import assume, equal_size, lesser, need


@rule("kron.default")
def kron(a: Form, b: Form) -> Form:
    return fresh(tiled(a.shape, b.shape), exact=False)


@rule("linalg_multi_dot.default")
def multi_dot(factors: list[Form]) -> Form:
    shape = multi_dot_shape([each.shape for each in factors])
    return fresh(shape, common_dtype(*factors), exact=factors[0].ndim >= factors[-1].ndim)


@rule("cov corrcoef")
def covariance(x: Form, correction: int = 1, **weights: Form | None) -> Form:
    need_rank(x.shape, 0, 1, 2)
    need(x.dtype is not torch.bool, "the input must hold numbers")
    variables, observations = (1, 1, *x.shape)[-2:]
    for each in filter(None, weights.values()):
        same_shape(each.shape or (1,), (observations,), what="each observation must have a weight")
        assume("the weights are not negative, and their sum is not zero")
    is_matrix = decide_or_need(variables != 1, "the covariance of one variable is a scalar")
    is_inexact = x.dtype.is_floating_point or x.dtype.is_complex
    dtype = x.dtype if is_inexact else torch.get_default_dtype()
    dtypes = [each.dtype for each in weights.values() if each and each.dtype.is_floating_point]
    shape = (variables, variables) if is_matrix else ()
    return fresh(shape, reduce(torch.promote_types, dtypes, dtype), exact=False)


@rule("linalg_lstsq.default")
def least_squares(a: Form, b: Form, rcond: Any = None, driver: str | None = None) -> Any:
    """With other drivers, the size of the residuals depends on the rank."""
    if driver not in (None, "gelsy") or a.device.type != "cpu" or b.ndim not in (1, a.ndim):
        return NotImplemented
    need(a.ndim > 1 and a.dtype == b.dtype, "it needs matrices of one dtype")
    need(b.ndim > 1 or a.ndim == 2, "a batch of matrices needs a batch of right-hand sides")
    equal_size(a.shape[-2], b.shape[-min(b.ndim, 2)], "both sides must have as many rows")
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-1], *b.shape[1:][-1:])
    nothing, rank = fresh([0], a.dtype.to_real()), fresh(a.shape[:-2], torch.int64)
    return fresh(shape, a.dtype, exact=False), nothing, rank, nothing


@rule("geqrf.default")
def geqrf(x: Form) -> tuple[Form, Form]:
    need(x.ndim > 1, "geqrf needs a matrix")
    scales = (*x.shape[:-2], lesser(*x.shape[-2:]))
    return fresh(x.shape, x.dtype, exact=False), fresh(scales, x.dtype)
