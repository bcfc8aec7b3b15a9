"""Reductions and scans."""

import numpy as np
from numpy.typing import DTypeLike

from shapeguard.adapters.numpy.operands import Array, Axes
from shapeguard.adapters.numpy.rules.axes import along, axes_of, broadcast, need_elements
from shapeguard.adapters.numpy.table import rule
from shapeguard.inputs import Shape
from shapeguard.ops.axes import spliced
from shapeguard.ops.broadcasting import need_broadcast_to
from shapeguard.ops.rearranging import reduced


def reduction(
    a: Array,
    axis: Axes | None,
    keepdims: bool,
    where: Array | None = None,
    *,
    needs_elements: bool = False,
) -> Shape:
    # Whether a 0-d array has an axis differs by function, and the tiny run decides it.
    axes = axes_of(axis, a.ndim) if a.ndim else []
    need_broadcast_to(broadcast(where), a.shape)
    if needs_elements:
        need_elements(*(a.shape[each] for each in axes))
    return reduced(a.shape, axes, bool(keepdims))


@rule("sum prod nansum nanprod .sum .prod")
def _sum(
    a: Array,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Array | None = None,
    where: Array | None = None,
) -> Shape:
    return reduction(a, axis, keepdims, where)


def ufunc_reduce(
    ufunc: np.ufunc,
    array: Array,
    axis: Axes | None = 0,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Array | None = None,
    where: Array | None = None,
) -> Shape:
    has_no_start = ufunc.identity is None and initial is None
    return reduction(array, axis, keepdims, where, needs_elements=has_no_start)


@rule("max min amax amin nanmax nanmin .max .min")
def _max(
    a: Array,
    axis: Axes | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Array | None = None,
    where: Array | None = None,
) -> Shape:
    return reduction(a, axis, keepdims, where, needs_elements=initial is None)


@rule("ptp argmax argmin nanargmax nanargmin .argmax .argmin")
def _argmax(
    a: Array, axis: Axes | None = None, out: Array | None = None, keepdims: bool = False
) -> Shape:
    return reduction(a, axis, keepdims, needs_elements=True)


@rule("all any .all .any")
def _all(
    a: Array,
    axis: Axes | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Array | None = None,
) -> Shape:
    return reduction(a, axis, keepdims, where)


@rule("count_nonzero")
def _count_nonzero(a: Array, axis: Axes | None = None, *, keepdims: bool = False) -> Shape:
    return reduction(a, axis, keepdims)


@rule("mean nanmean .mean")
def _mean(
    a: Array,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Array | None = None,
) -> Shape:
    return reduction(a, axis, keepdims, where)


@rule("std var nanstd nanvar .std .var", tiny={"ddof": 0, "correction": 0})
def _std(
    a: Array,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: Array | None = None,
    keepdims: bool = False,
    *,
    where: Array | None = None,
    mean: Array | None = None,
    correction: Array | None = None,
) -> Shape:
    need_broadcast_to(broadcast(mean), a.shape)
    return reduction(a, axis, keepdims, where)


@rule("cumsum cumprod nancumsum nancumprod .cumsum .cumprod")
def _cumsum(
    a: Array, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Shape:
    return along(a, axis)[0]


@rule("cumulative_sum cumulative_prod", tiny={"include_initial": False})
def _cumulative(
    x: Array,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    include_initial: bool = False,
) -> Shape:
    shape, position = along(x, axis)
    return spliced(shape, position, shape[position] + bool(include_initial))
