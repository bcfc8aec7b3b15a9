"""What operators require that forms do not show: of numbers, of contents and of shared memory.

A condition on sizes is recorded as a requirement only where it is exact. Any other is listed as an
assumption, which costs a traced program nothing, since its kernels check for themselves.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.adapters.torch.dispatch.calls import Call
from shapeguard.adapters.torch.dispatch.inference import described
from shapeguard.adapters.torch.operators import Operator
from shapeguard.adapters.torch.proxy import Proxy, proxies_in
from shapeguard.adapters.torch.tensor_meta import Form, last_offset
from shapeguard.inputs import Scalar, Shape, Size
from shapeguard.ops.broadcasting import need_broadcast_to
from shapeguard.ops.sizes import ShapeMismatch, assume, equal_size, need, numel

# Each takes the operator's arguments, with forms in place of tensors.
_CHECKS: dict[str, Callable[..., None]] = {}

_NUMBERS = (_C.SymInt, _C.SymFloat)
_NARROW_INTEGERS = (torch.int8, torch.uint8, torch.int16, torch.uint16)
_LARGEST_HALF = 65504


def _check(families: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def register(check: Callable[..., None]) -> Callable[..., None]:
        _CHECKS.update({name + end: check for name in families.split() for end in ("", "_")})
        return check

    return register


def _fits(value: Any, dtype: torch.dtype | None) -> Any:
    is_finite = type(value) in (int, *_NUMBERS) or (type(value) is float and math.isfinite(value))
    if not is_finite or dtype not in (*_NARROW_INTEGERS, torch.float16):
        return True
    if dtype is torch.float16:
        return (value >= -_LARGEST_HALF) & (value <= _LARGEST_HALF)
    limits = torch.iinfo(dtype)
    # A negative integer wraps around in an unsigned dtype.
    wraps = _is_integer(value) and not dtype.is_signed
    return (value >= (-limits.max if wraps else limits.min)) & (value <= limits.max)


@_check("scalar_tensor")
def need_to_fit(value: object, dtype: torch.dtype | None = None, **options: object) -> None:
    fits = _fits(value, dtype)
    if _is_integer(value) and dtype in _NARROW_INTEGERS:
        need(fits, f"the value must fit {dtype}")
    elif fits is not True:
        assume(f"{value} fits {dtype}", unless=fits)


@_check("full")
def _full(size: Shape, value: object, dtype: torch.dtype | None = None, **options: object) -> None:
    need_to_fit(value, dtype)


@_check("new_full")
def _new_full(
    x: Form, size: Shape, value: object, dtype: torch.dtype | None = None, **options: object
) -> None:
    need_to_fit(value, dtype or x.dtype)


@_check("full_like fill")
def _full_like(x: Form, value: object, dtype: torch.dtype | None = None, **options: object) -> None:
    need_to_fit(value, dtype or x.dtype)


@_check("masked_fill clamp clamp_min clamp_max hardtanh threshold constant_pad_nd")
def _converts_numbers(x: Form, *args: object, **options: object) -> None:
    for value in args:
        if (fits := _fits(value, x.dtype)) is not True:
            assume(f"{value} fits {x.dtype}", unless=fits)


def _is_integer(value: object) -> bool:
    if type(value) is Form:
        return not (value.dtype.is_floating_point or value.dtype.is_complex)
    return type(value) in (int, _C.SymInt)


@_check("floor_divide remainder fmod")
def _divide(x: Form, by: object, rounding_mode: str | None = "floor", **options: object) -> None:
    if _is_integer(x) and _is_integer(by) and rounding_mode is not None:
        if type(by) is Form:
            assume("no integer divisor is zero")
        elif type(x) is Form and x.device.type == "cpu":
            need((by != 0) | (numel(x.shape) == 0), "an integer divisor must not be zero")


@_check("div")
def _div(x: Form, by: object, rounding_mode: str | None = None, **options: object) -> None:
    _divide(x, by, rounding_mode)


@_check("_native_batch_norm_legit")
def _batch_statistics(x: Form, *args: object) -> None:
    need(not args[-3] or numel(x.shape) > 0, "statistics need at least one element")


@_check("torch_nn::_linear_cross_entropy_batch_chunked")
@_check("torch_nn::_linear_cross_entropy_batch_chunked_no_reduction")
def _chunked_loss(x: Form, weight: Form, *args: object) -> None:
    need((weight.shape[0] > 0) | (x.shape[0] == 0), "there must be a class")
    if args and type(target := args[0]) is Form:
        need(target.shape[0] >= x.shape[0], "each row must have a target")
    assume("each target is one of the classes, or is ignored")


def _stretch_to(target: Shape, *others: object) -> None:
    for each in others:
        if type(each) is Form:
            need_broadcast_to(each.shape, target)


@_check("binary_cross_entropy binary_cross_entropy_with_logits soft_margin_loss")
def _loss_in_place(x: Form, *others: object, **options: object) -> None:
    """These multiply their weights into the loss of each element."""
    _stretch_to(x.shape, *others)


@_check("addmv")
def _addmv(added: Form, matrix: Form, *args: object, **options: object) -> None:
    _stretch_to(matrix.shape[:1], added)


@_check("put")
def _put(x: Form, index: Form, source: Form, *args: object, **options: object) -> None:
    equal_size(numel(index.shape), numel(source.shape), "there must be a value for each index")


@_check("ctc_loss _ctc_loss")
def _ctc_loss(
    x: Form, targets: Form, given: Form | Shape, wanted: Form | Shape, *args: object, **_: object
) -> None:
    batch = x.shape[1] if x.ndim == 3 else 1
    for lengths in (given, wanted):
        count = numel(lengths.shape) if isinstance(lengths, Form) else len(lengths)
        equal_size(count, batch, "each sequence must have a length")
    if targets.ndim == 2:
        equal_size(targets.shape[0], batch, "each sequence must have its targets")
    for length in () if isinstance(given, Form) else given:
        need(length <= x.shape[0], "a length must be within the input")
    assume("the lengths are within the input and the targets")


@_check("pow")
def _power(x: Form, exponent: Scalar, **options: object) -> None:
    if _is_integer(x) and type(exponent) in (int, _C.SymInt):
        need(exponent >= 0, "an integer's exponent must not be negative")


@_check("bernoulli exponential geometric cauchy log_normal")
def _draw(*args: object, **options: object) -> None:
    for value in (*args, *options.values()):
        if type(value) in _NUMBERS:
            assume(f"{value} is a valid parameter of the distribution")


_NOT_EMPTY = "the range to draw from is not empty"


@_check("random randint_like")
def _draw_integers(x: Form, *ends: Size, **options: object) -> None:
    if ends and all(type(end) in (int, _C.SymInt) for end in ends):
        low, high = (0, *ends)[-2:]
        assume(_NOT_EMPTY, unless=low < high)


@_check("uniform")
def _uniform(x: Form, low: float = 0.0, high: float = 1.0, **options: object) -> None:
    assume(_NOT_EMPTY, unless=low <= high)


def _normal(
    mean: Form | Scalar = 0.0, deviation: Form | Scalar = 1.0, *size: object, **options: object
) -> None:
    valid = not isinstance(deviation, Form) and deviation >= 0
    assume("the standard deviation is not negative", unless=valid)


_CHECKS.update(normal=_normal, normal_=lambda x, *args, **options: _normal(*args))


def _assumes(families: str, text: str) -> None:
    _check(families)(lambda *args, **options: assume(text))


_assumes("masked_scatter", "the source has an element for each that the mask selects")
_assumes("_embedding_bag _embedding_bag_forward_only", "the bags' indices and offsets are in range")
_assumes("max_unpool2d max_unpool3d", "indices are within the output")
_assumes("segment_reduce", "the segments cover the data")
_assumes("bincount", "the values counted are not negative")
_assumes("multinomial", "the weights are not negative, and not all zero")
_assumes("_linalg_check_errors", "the matrix has the inverse or the factors that are asked for")
_assumes("cholesky", "the matrix is positive definite")


@_check("as_strided as_strided_copy")
def _as_strided(
    x: Form, size: Shape, stride: Shape, offset: Size | None = None, **options: object
) -> None:
    """The storage may extend past `x`, so a view that goes beyond `x` need not fail."""
    last = last_offset(size, stride, x.offset if offset is None else offset)
    inside = x.exact and known(last <= last_offset(x.shape, x.strides, x.offset))
    assume("the strided view stays within its storage", unless=inside)


def _may_overlap(a: Proxy, b: Proxy) -> bool:
    if a.memory is b.memory:
        return a.form is not b.form
    return a.memory.crosses_region and b.memory.crosses_region


def _assume_no_overlap(call: Call) -> None:
    """torch refuses some writes to memory that is also read, or that is written twice."""
    operator, operands = call.operator, call.operands
    for target in proxies_in(call.written()):
        form = target.form
        if any(_may_overlap(target, each) for each in operands):
            assume("the tensor written to does not overlap the views of it that are read")
        # For the other operators in place this is a requirement, or is allowed.
        if operator.outs or operator.family == "copy_":
            for size, stride in zip(form.shape, form.strides, strict=True):
                if type(stride) is int and stride == 0:
                    assume("the tensor written to is not expanded", unless=size <= 1)


def check_for(operator: Operator) -> Callable[[Call], None] | None:
    check = _CHECKS.get(operator.family)

    def checked(call: Call) -> None:
        _assume_no_overlap(call)
        if check is not None:
            args, kwargs = described(call.args, call.kwargs)
            try:
                check(*args, **kwargs)
            except ShapeMismatch as error:
                raise RuntimeError(f"{operator.family}: {error}") from None

    return checked if check or operator.written else None
