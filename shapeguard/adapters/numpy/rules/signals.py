"""Differences, convolution, interpolation and windows."""

from shapeguard import _C
from shapeguard.adapters.numpy.operands import Array, Axes, refuse_unless
from shapeguard.adapters.numpy.rules.axes import axes_of, need_elements, need_rank, repeated
from shapeguard.adapters.numpy.table import rule
from shapeguard.inputs import Shape, Size
from shapeguard.ops.axes import spliced
from shapeguard.ops.broadcasting import need_broadcast_to
from shapeguard.ops.rearranging import concatenated
from shapeguard.ops.sizes import axis_index, equal_size, greater, lesser, need


@rule("diff", view=True)
def _diff(
    a: Array, n: int = 1, axis: int = -1, prepend: Array | None = None, append: Array | None = None
) -> Shape:
    if n == 0:
        return a.shape
    position = axis_index(axis, a.ndim)
    ends = [each.shape or spliced(a.shape, position, 1) for each in (prepend, append) if each]
    shape = concatenated([a.shape, *ends], position)
    return spliced(shape, position, greater(shape[position] - n, 0))


@rule("ediff1d")
def _ediff1d(ary: Array, to_end: Array | None = None, to_begin: Array | None = None) -> Shape:
    ends = (each.size for each in (to_end, to_begin) if each)
    return (greater(ary.size - 1, 0) + _C.sym_sum(ends),)


@rule("gradient", tiny={"f": repeated(3), "varargs": repeated(3)})
def _gradient(
    f: Array, *varargs: Array, axis: Axes | None = None, edge_order: int = 1
) -> Shape | list[Shape]:
    axes = axes_of(axis, f.ndim)
    for each, spacing in zip(axes, varargs, strict=False):
        if spacing.ndim:
            equal_size(spacing.shape[0], f.shape[each], "there must be a coordinate for each point")
    for each in axes:
        need(f.shape[each] > edge_order, "a gradient needs more points than its edge order")
    return f.shape if len(axes) == 1 else [f.shape] * len(axes)


@rule("trapezoid trapz")
def _trapezoid(y: Array, x: Array | None = None, dx: Array | None = None, axis: int = -1) -> Shape:
    position = axis_index(axis, y.ndim)
    refuse_unless(dx is None or not dx.ndim, "an array of spacings")
    if x is not None:
        need_broadcast_to(x.shape, (y.shape[position],) if x.ndim == 1 else y.shape)
    return spliced(y.shape, position)


@rule("unwrap")
def _unwrap(
    p: Array, discont: Array | None = None, axis: int = -1, *, period: Array | None = None
) -> Shape:
    return p.shape


def _convolved(a: Array, v: Array, mode: str) -> Shape:
    need_rank(a, 0, 1)
    need_rank(v, 0, 1)
    need_elements(a.size, v.size)
    longer, shorter = greater(a.size, v.size), lesser(a.size, v.size)
    lengths = {"full": a.size + v.size - 1, "same": longer, "valid": longer - shorter + 1}
    refuse_unless(mode in lengths, f"mode {mode!r}")
    return (lengths[mode],)


@rule("convolve")
def _convolve(a: Array, v: Array, mode: str = "full") -> Shape:
    return _convolved(a, v, mode)


@rule("correlate")
def _correlate(a: Array, v: Array, mode: str = "valid") -> Shape:
    return _convolved(a, v, mode)


@rule("interp")
def _interp(
    x: Array,
    xp: Array,
    fp: Array,
    left: Array | None = None,
    right: Array | None = None,
    period: Array | None = None,
) -> Shape:
    points = equal_size(xp.size, fp.size, "there must be a value for each point")
    need_elements(points)
    return x.shape


@rule("hanning hamming blackman bartlett", tiny={"M": 2})
def _window(M: Size) -> Shape:
    return (greater(M, 0),)


@rule("kaiser", tiny={"M": 2})
def _kaiser(M: Size, beta: Array) -> Shape:
    refuse_unless(not beta.ndim, "an array for beta")
    return _window(M)
