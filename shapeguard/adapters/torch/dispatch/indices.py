"""What operators require of the indices that tensors hold."""

from __future__ import annotations

from collections.abc import Callable
from itertools import zip_longest

import torch

from shapeguard._C import statically_known_true as known
from shapeguard.adapters.torch.dispatch.calls import Call
from shapeguard.adapters.torch.proxy import Proxy
from shapeguard.adapters.torch.rules.indexing import MASK_DTYPES
from shapeguard.adapters.torch.scalars import TorchSize, lower
from shapeguard.adapters.torch.tracking.values import range_of
from shapeguard.inputs import Shape, Size
from shapeguard.ops.axes import spliced
from shapeguard.ops.ranges import need_indices_in_range
from shapeguard.ops.sizes import ShapeMismatch, need, numel


def _need_in_range(index: Proxy, size: Size, *, wraps: bool = False, beside: Shape = ()) -> None:
    """Nothing is checked if the index, or an axis `beside` it in the result, is empty."""
    need_indices_in_range(range_of(index), (*index.form.shape, *beside), size, wraps=wraps)


def _along_axis(x: Proxy, dim: int, index: Proxy, *args: object) -> None:
    if -x.ndim <= dim < x.ndim:
        _need_in_range(index, x.form.shape[dim])


def _of_slices(x: Proxy, dim: int, index: Proxy, *args: object) -> None:
    if -x.ndim <= dim < x.ndim:
        _need_in_range(index, x.form.shape[dim], beside=spliced(x.form.shape, dim % x.ndim))


def _per_axis(x: Proxy, indices: list[Proxy | None], *args: object) -> None:
    if all(each is None or each.dtype not in MASK_DTYPES for each in indices):
        axes = list(zip_longest(indices, x.form.shape))
        result = [
            n for index, size in axes for n in ((size,) if index is None else index.form.shape)
        ]
        count = numel(n for index in indices if index is not None for n in index.form.shape)
        for index, size in axes:
            if index is not None:
                need((size != 0) | (count == 0), "index out of range")
                _need_in_range(index, size, wraps=True, beside=tuple(result))


def _classes(
    x: Proxy, target: Proxy, weight: torch.Tensor | None, reduction: int, ignored: TorchSize
) -> None:
    """The ignored class may lie outside the range, so the targets are checked only if none can be
    that class."""
    ends = range_of(target)
    if ends is not None and known(lower(ignored) < ends.least):
        _need_in_range(target, x.form.shape[min(x.ndim - 1, 1)])
    else:
        target.tracing.recorder.assume("each target is one of the classes, or is ignored")


def _filled_slices(x: Proxy, dim: int, index: Proxy, *args: object) -> None:
    if -x.ndim <= dim < x.ndim:
        _per_axis(x, [*[None] * (dim % x.ndim), index])


def _flat(x: Proxy, index: Proxy, *args: object) -> None:
    _need_in_range(index, numel(x.form.shape), wraps=True)


def _rows(weight: Proxy, index: Proxy, *args: object) -> None:
    _along_axis(weight, 0, index)


# Each check takes the operator's positional arguments. Beside it is what eager raises.
_CHECKS: dict[str, tuple[Callable[..., None], type[Exception]]] = {
    "embedding": (_rows, IndexError),
    "index_select": (_along_axis, IndexError),
    "index_fill": (_filled_slices, IndexError),
    "index_reduce": (_of_slices, IndexError),
    **dict.fromkeys(("take", "put"), (_flat, IndexError)),
    **dict.fromkeys(("index", "index_put"), (_per_axis, IndexError)),
    **dict.fromkeys(("nll_loss_forward", "nll_loss2d_forward"), (_classes, RuntimeError)),
    **dict.fromkeys(("index_add", "index_copy"), (_of_slices, RuntimeError)),
    **dict.fromkeys(
        ("gather", "scatter", "scatter_add", "scatter_reduce"), (_along_axis, RuntimeError)
    ),
}


def check_for(family: str) -> Callable[[Call], None] | None:
    if (found := _CHECKS.get(family.removesuffix("_"))) is None:
        return None
    check, error = found

    def checked(call: Call) -> None:
        try:
            check(*call.args)
        except ShapeMismatch:
            raise error(f"index out of range in {family}") from None

    return checked
