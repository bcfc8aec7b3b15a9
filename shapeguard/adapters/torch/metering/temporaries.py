"""What kernels allocate for themselves, as torch's profiler shows it.

A rule takes an operator's results and arguments, as forms. For each high point inside the kernel it
gives the bytes held then, less those of the results.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import torch

from shapeguard import _C
from shapeguard.adapters.torch import strides
from shapeguard.adapters.torch.dispatch.calls import Call
from shapeguard.adapters.torch.dispatch.inference import described
from shapeguard.adapters.torch.metering.private import uses_onednn
from shapeguard.adapters.torch.metering.trace import bytes_of
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.tensor_meta import Form
from shapeguard.inputs import Size
from shapeguard.ops.sizes import ceil_div, numel

Rule = Callable[..., Iterator[Size]]

_CHANNEL_BLOCKS = {"AVX2": 8, "AVX512": 16}
# One image with a small window goes to torch's own kernel, up to so many elements in four axes.
_SMALL_IMAGE = 20480


def temporaries(call: Call, results: list[Proxy]) -> list[Size]:
    if not results or not call.operands:
        return []
    family, forms = call.operator.family, [each.form for each in results]
    rule = _ANYWHERE.get(family)
    if rule is None and forms[0].device.type == "cpu":
        rule = _ON_CPU.get(family, _promoted if call.operator.is_pointwise else None)
    if rule is None:
        return []
    args, kwargs = described(call.args, call.kwargs)
    return list(rule(forms, *args, **kwargs))


def _tensors(args: tuple[object, ...]) -> list[Form]:
    return [each for each in args if type(each) is Form and each.ndim]


def _copy_of(form: Form) -> Size:
    """The bytes that `contiguous` takes."""
    return 0 if form.is_row_major else bytes_of(form)


def _channels_last_copy(form: Form) -> Size:
    order = (1, *range(form.ndim - 1, 1, -1), 0)
    return 0 if strides.is_dense_in(form.shape, form.strides, order) else bytes_of(form)


def _contiguous_operands(results: list[Form], *args: object, **options: object) -> Iterator[Size]:
    yield sum(map(_copy_of, _tensors(args)))


def _matrices(results: list[Form], *args: object, **options: object) -> Iterator[Size]:
    """BLAS takes a matrix with gaps between its rows or columns, but not one that is broadcast."""

    def suits_blas(form: Form) -> bool:
        is_broadcast = any(type(stride) is int and stride == 0 for stride in form.strides)
        return any(map(strides.is_one, form.strides)) and not is_broadcast

    yield sum(bytes_of(each) for each in _tensors(args)[-2:] if not suits_blas(each))


def _like_first(count: int) -> Rule:
    def rule(results: list[Form], x: Form, *args: object, **options: object) -> Iterator[Size]:
        yield count * bytes_of(x)

    return rule


def _promoted(results: list[Form], *args: object, **options: object) -> Iterator[Size]:
    """The CPU converts operands to their common dtype before it starts."""
    operands = _tensors(args)
    if len({each.dtype for each in operands}) > 1:
        common = reduce(torch.promote_types, (each.dtype for each in operands))
        yield common.itemsize * sum(numel(x.shape) for x in operands if x.dtype is not common)


def _selecting(results: list[Form], *args: object, **options: object) -> Iterator[Size]:
    yield from _promoted(results, *[x for x in _tensors(args) if x.dtype is not torch.bool])


def _sum(results: list[Form], x: Form, *args: object, **options: object) -> Iterator[Size]:
    if x.dtype is not results[0].dtype:
        yield numel(x.shape) * results[0].itemsize


def _mean(results: list[Form], x: Form, *args: object, **options: object) -> Iterator[Size]:
    if results[0].itemsize < 4:
        yield 4 * (numel(x.shape) + numel(results[0].shape))
    else:
        yield from _sum(results, x)


def _flags(results: list[Form], x: Form, *args: object, **options: object) -> Iterator[Size]:
    yield numel(x.shape)


def _like_result(results: list[Form], *args: object, **options: object) -> Iterator[Size]:
    yield bytes_of(results[0])


def _masked(
    results: list[Form], x: Form, indices: list[Form | None], values: Form | None = None, *_: object
) -> Iterator[Size]:
    """A mask is turned into a position on each of its axes."""
    given = [(axis, each) for axis, each in enumerate(indices) if each is not None]
    if len(given) == 1 and given[0][1].dtype is torch.bool:
        (axis, mask), picked = given[0], values or results[0]
        if picked.ndim == x.ndim - mask.ndim + 1:
            yield 8 * mask.ndim * picked.shape[axis]


def _loss(results: list[Form], x: Form, y: Form, reduction: int = 1, *_: object) -> Iterator[Size]:
    yield 2 * bytes_of(x) * bool(reduction)


def _roll(
    results: list[Form], x: Form, shifts: list[Size], dims: Sequence[int] = ()
) -> Iterator[Size]:
    yield bytes_of(x) if len(dims) > 1 else 0 if dims else _copy_of(x)


def _magnitude(results: list[Form], x: Form) -> Iterator[Size]:
    yield bytes_of(x) * x.dtype.is_complex


def _sorting(copies: int, positions: int) -> Rule:
    """A kernel holds so many copies of its operand, and so many int64s for each element."""

    def rule(results: list[Form], x: Form, *args: object, **options: object) -> Iterator[Size]:
        yield copies * bytes_of(x) + 8 * positions * numel(x.shape)

    return rule


def _median(results: list[Form], x: Form, *axis: object) -> Iterator[Size]:
    yield 0 if axis else bytes_of(x)


def _pooling(results: list[Form], x: Form, *args: object, **options: object) -> Iterator[Size]:
    yield 0 if x.is_row_major else _channels_last_copy(x)


def _fourier(results: list[Form], x: Form, axes: list[int], *_: object) -> Iterator[Size]:
    """The other axes are merged into one, by a copy where their strides do not allow a view."""
    if len(axes) > 1 and not results[0].dtype.is_complex:
        yield 2 * bytes_of(x)  # all axes but the last go first, and that result is copied
    others = [at for at in x.order if at not in axes and not strides.is_one(x.shape[at])]
    pairs = pairwise(others)
    if x.exact and not all(strides.same(x.strides[b], x.strides[a] * x.shape[a]) for a, b in pairs):
        yield bytes_of(x)


def _distances(
    results: list[Form], x: Form, y: Form, p: float, mode: int | None = None
) -> Iterator[Size]:
    """For more than 25 rows, Euclid's are one product of the operands with two columns added."""
    *batch, rows, others = results[0].shape
    column, width = numel(batch) * x.itemsize, x.shape[-1]
    is_long = _C.sym_min(_C.sym_max(rows, others) // 26, 1)
    by_product = 0 if p != 2 or mode == 2 else 1 if mode == 1 else is_long
    copied: Size = 0
    for each in (x, y):
        is_whole = each.ndim == results[0].ndim and all(map(strides.same, each.shape, batch))
        copied += _copy_of(each) if is_whole else column * each.shape[-2] * width
    yield copied + by_product * column * (rows + others) * (width + 2)
    widening = column * (2 * rows * (width + 2) + 2 * others)
    yield copied + by_product * widening - bytes_of(results[0])


def _antialiased(results: list[Form], x: Form, *args: object, **options: object) -> Iterator[Size]:
    """It resizes the rows first, and then the columns."""
    if not any(map(strides.same, x.shape[2:], results[0].shape[2:])):
        yield numel((*x.shape[:3], results[0].shape[3])) * x.itemsize


def _qr(results: list[Form], x: Form, mode: str = "reduced") -> Iterator[Size]:
    """It works in a result if one is as large as the operand. R is copied out of a tall one."""
    is_tall = _C.sym_min(_C.sym_max(x.shape[-2] - x.shape[-1], 0), 1)
    yield is_tall * (bytes_of(results[1]) + bytes_of(x) * (mode == "r"))


def _attention_backward(
    results: list[Form], gradient: Form, *args: object, **_: object
) -> Iterator[Size]:
    if not strides.is_dense_in(gradient.shape, gradient.strides, (3, 1, 2, 0)):
        yield bytes_of(gradient)


def _batch_norm_backward(results: list[Form], gradient: Form, *args: Any) -> Iterator[Size]:
    if args[-1][0]:
        yield bytes_of(gradient)


class _Convolution:
    """On the CPU. oneDNN copies its operands to a layout of its own, with blocks of channels."""

    def __init__(self, x: Form, weight: Form, y: Form, settings: tuple[Any, ...]) -> None:
        stride, _, dilation, self.is_transposed, _, groups = settings
        self.is_strided = any(each != 1 for each in stride)
        self._choose_kernels(weight, groups)
        window = numel(weight.shape[2:])
        is_pointwise = strides.is_one(window) and not self.is_strided
        # Whether oneDNN is used: 0, 1, or an expression that is one of them.
        self.share: Size = int(uses_onednn(x.device, x.dtype))
        if is_pointwise and set(dilation) == {1} and torch.get_num_threads() == 1:
            self.share *= _C.sym_min(x.shape[0] // 16, 1)
        # With fewer axes, so small an image takes next to no memory either way.
        elif x.ndim == 5 and self.share and groups == 1:
            has_wide_window = all(_C.guard_or_true(each > 3) for each in weight.shape[-2:])
            is_large = (x.shape[0] > 1) | (numel(x.shape[1:4]) > _SMALL_IMAGE)
            self.share = int(has_wide_window or _C.guard_or_true(is_large))
        self.is_in_place = any(
            strides.prefers_channels_last(each.shape, each.strides) for each in (x, weight)
        )
        block = _CHANNEL_BLOCKS.get(torch.backends.cpu.get_cpu_capability(), 1)
        if all(_C.statically_known_true(each.shape[1] % 8 == 0) for each in (x, y)):
            block = 1
        if not self.is_blocked:
            block = 1
        self.x, self.y = (
            numel((n, ceil_div(channels, block) * block, *rest)) * x.itemsize
            for n, channels, *rest in (x.shape, y.shape)
        )
        # An image of a few colours is read as it is.
        self.x_read = 0 if _C.statically_known_true(x.shape[1] < 4) else self.x
        self.weight = bytes_of(weight)
        # torch's own kernel spreads out every window.
        positions = numel((y.shape[0], *(x if self.is_transposed else y).shape[2:]))
        self.columns = 0 if is_pointwise else positions * weight.shape[1] * window * x.itemsize
        self.columns *= 1 - self.share
        # For a volume, its gradient has such a table even if the window is one element.
        self.input_columns = bytes_of(x) * (is_pointwise and x.ndim == 5) * (1 - self.share)

    def _choose_kernels(self, weight: Form, groups: Size) -> None:
        """Which passes take blocks of channels. The others read their operands as they are."""
        known = _C.statically_known_true
        channels = weight.shape[0] // groups, weight.shape[1]
        is_whole = known(groups == 1)
        is_depthwise = not is_whole and all(known(each == 1) for each in channels)
        is_volume = weight.ndim == 5

        def divide_by(block: int) -> bool:
            return is_whole or all(known(each % block == 0) for each in channels)

        self.is_blocked = is_depthwise or divide_by(4)
        self.is_blocked_back = (is_depthwise and not is_volume) or divide_by(4)
        is_narrow = is_depthwise and not is_volume and known(weight.shape[-1] <= 3)
        self.is_blocked_for_weight = is_narrow or divide_by(8)
        self.copies_result = (is_whole and self.is_transposed) or (is_depthwise and is_volume)
        self.copies_gradient = is_whole and self.is_strided


def _convolution(
    results: list[Form], x: Form, weight: Form, _: object, *rest: object
) -> Iterator[Size]:
    kernel, y = _Convolution(x, weight, results[0], rest), bytes_of(results[0])
    if kernel.is_in_place:
        yield _channels_last_copy(x) + kernel.share * kernel.weight + kernel.columns
        return
    copied, read = _copy_of(x), kernel.x_read * kernel.is_blocked + y * kernel.is_transposed
    yield copied + kernel.share * (read + kernel.weight + kernel.y - y) + kernel.columns
    yield copied + kernel.share * (kernel.y + y * kernel.copies_result)


def _convolution_backward(
    results: list[Form], gradient: Form, x: Form, weight: Form, _: object, *rest: Any
) -> Iterator[Size]:
    *settings, (of_input, of_weight, _) = rest
    kernel = _Convolution(x, weight, gradient, tuple(settings))
    if kernel.is_in_place:
        copied = _channels_last_copy(x)
        yield copied + kernel.share * 2 * kernel.weight + kernel.columns
        return
    copied, later = _copy_of(gradient) + _copy_of(x), kernel.weight * of_weight
    if of_input:
        yield copied + kernel.input_columns
        read = kernel.y * kernel.is_blocked_back
        yield copied + kernel.share * (read + kernel.weight + kernel.x - bytes_of(x) - later)
        yield copied + kernel.share * (kernel.x + bytes_of(x) * kernel.copies_gradient - later)
    if of_weight:
        read = (kernel.y + kernel.x_read) * kernel.is_blocked_for_weight
        yield copied + kernel.share * read + kernel.columns
        yield copied + kernel.share * kernel.weight


def _scores(x: Form, heads: int, mask: Form | None) -> Size:
    """A softmax with a mask makes a second table."""
    return x.shape[0] * heads * x.shape[1] * x.shape[1] * x.itemsize * (1 + (mask is not None))


def _fused_attention(results: list[Form], x: Form, *args: Any) -> Iterator[Size]:
    mask = args[8] if len(args) > 8 else None
    given = sum(map(bytes_of, results))
    yield 6 * bytes_of(x) - given
    yield 3 * bytes_of(x) + _scores(x, args[3], mask) - given
    if results[-1].ndim == 3 and len(results) > 1:  # the weights, averaged over the heads
        yield 3 * bytes_of(x) + _scores(x, args[3], None)


def _fused_encoder(results: list[Form], x: Form, *args: Any) -> Iterator[Size]:
    heads, norm_first, widening = args[1], args[7], args[13]
    mask, state = args[17] if len(args) > 17 else None, bytes_of(x)
    yield (5 + norm_first) * state
    yield (2 + norm_first) * state + _scores(x, heads, mask)
    yield (1 + norm_first) * state + numel((*x.shape[:2], widening.shape[0])) * x.itemsize


def _named(rules: dict[str, Rule]) -> dict[str, Rule]:
    return {name: rule for names, rule in rules.items() for name in names.split()}


_ANYWHERE = _named(
    {
        "_softmax _log_softmax _softmax_backward_data _log_softmax_backward_data "
        "native_layer_norm native_layer_norm_backward": _contiguous_operands,
        "mm addmm": _matrices,
        "logsumexp": _like_first(1),
        "mse_loss smooth_l1_loss huber_loss": _loss,
        "binary_cross_entropy_with_logits": _like_first(2),
        "binary_cross_entropy multinomial im2col": _like_first(1),
        "_fft_r2c _fft_c2r _fft_c2c": _fourier,
        "_cdist_forward": _distances,
        "linalg_qr": _qr,
        "_linalg_svd": _like_first(1),
        "_safe_softmax": _flags,
        "index index_put index_put_": _masked,
        "roll": _roll,
        "abs": _magnitude,
    }
)
FUSED_LAYERS: dict[str, Rule] = {
    "_native_multi_head_attention": _fused_attention,
    "_transformer_encoder_layer_fwd": _fused_encoder,
}
_ON_CPU = _named(
    {
        **FUSED_LAYERS,
        "where masked_fill masked_fill_": _selecting,
        "sum cumsum": _sum,
        "mean": _mean,
        "masked_select": _like_result,
        "kthvalue": _sorting(1, 1),
        "_unique2": _sorting(0, 2),
        "median": _median,
        "_upsample_bilinear2d_aa _upsample_bicubic2d_aa": _antialiased,
        "max_pool2d_with_indices avg_pool2d _adaptive_avg_pool2d": _pooling,
        "native_batch_norm_backward": _batch_norm_backward,
        "_scaled_dot_product_flash_attention_for_cpu_backward": _attention_backward,
        "convolution": _convolution,
        "convolution_backward": _convolution_backward,
    }
)
