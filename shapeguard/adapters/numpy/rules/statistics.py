"""Statistics and histograms."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from shapeguard import _C
from shapeguard.adapters.numpy import operands
from shapeguard.adapters.numpy.operands import Array, Axes, Raw, fresh_size, refuse_unless
from shapeguard.adapters.numpy.rules.axes import axes_of, need_elements, need_rank
from shapeguard.adapters.numpy.rules.reductions import reduction
from shapeguard.adapters.numpy.table import older_than, rule
from shapeguard.inputs import ArrayMeta, Shape, Size
from shapeguard.ops.axes import at_least, same_shape
from shapeguard.ops.sizes import equal_size, greater, lesser, need, numel


@rule("median nanmedian")
def _median(
    a: Array, axis: Axes | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Shape:
    return reduction(a, axis, keepdims)


@rule("quantile percentile")
def _quantile(
    a: Array,
    q: Array,
    axis: Axes | None = None,
    out: Array | None = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
    weights: Array | None = None,
) -> Shape:
    operands.assume_of("the quantiles asked for are in range", q)
    return q.shape + reduction(a, axis, keepdims, needs_elements=True)


@rule("nanquantile nanpercentile")
def _nanquantile(
    a: Array, q: Array, axis: Axes | None = None, *, method: str = "linear", keepdims: bool = False
) -> Shape:
    # For an empty array NumPy leaves out the axes of `q`.
    refuse_unless(bool(a.size > 0), "an empty array")
    return _quantile(a, q, axis, keepdims=keepdims)


@rule("average")
def _average(
    a: Array,
    axis: Axes | None = None,
    weights: Array | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Shape | list[Shape]:
    if weights is not None:
        along = tuple(a.shape[each] for each in axes_of(axis, a.ndim))
        same_shape(weights.shape, a.shape if weights.ndim == a.ndim else along)
        sums = numel(reduction(weights, axis, False)) if weights.ndim == a.ndim else 1
        need((numel(along) > 0) | (sums == 0), "the weights must not sum to zero")
    shape = reduction(a, axis, keepdims)
    if weights is None:
        need(numel(shape) > 0, "an average divides by the size of its result")
    return [shape, shape] if returned else shape


def _variables(a: Array, rowvar: bool, *, is_second: bool = False) -> tuple[Size, Size]:
    """The numbers of variables and of observations."""
    need_rank(a, 0, 2)
    rows, columns = at_least(a.shape, 2)
    if rowvar or a.ndim < 2:
        return rows, columns
    if (is_second or older_than("2.2")) and rows == 1:
        return rows, columns  # NumPy leaves a single row as it is
    return columns, rows


def _two_observations(tiny: ArrayLike) -> np.ndarray:
    """With fewer than two, NumPy warns."""
    return np.resize(np.array([0, 1], np.asarray(tiny).dtype), (2,) * max(np.ndim(tiny), 1))


def _two_weights(tiny: ArrayLike) -> np.ndarray:
    return np.repeat(tiny, 2)


_TWO = {"m": _two_observations, "x": _two_observations, "y": _two_observations, "ddof": 0}


@rule("cov", tiny={**_TWO, "fweights": _two_weights, "aweights": _two_weights})
def _cov(
    m: Array,
    y: Array | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Size | None = None,
    fweights: Array | None = None,
    aweights: Array | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Shape:
    count, observations = _variables(m, rowvar)
    refuse_unless(bool(count > 0), "no variables")
    if y is not None:
        more, also = _variables(y, rowvar, is_second=True)
        equal_size(observations, also, "the variables must have as many observations")
        count = count + more
    for weights in filter(None, (fweights, aweights)):
        equal_size(weights.size, observations, "there must be a weight for each observation")
        need(observations > 0, "the weights must not sum to zero")
    # The result is squeezed.
    return () if count == 1 else (count, count)


@rule("corrcoef", tiny=_TWO)
def _corrcoef(
    x: Array, y: Array | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> Shape | ArrayMeta:
    if shape := _cov(x, y, rowvar):
        return shape
    dtype = np.dtype(dtype or np.result_type(x.dtype, float))
    return ArrayMeta("numpy", (), dtype, cls=dtype.type)


@rule("bincount", varies=True)
def _bincount(x: Array, /, weights: Array | None = None, minlength: Size = 0) -> Shape:
    need_rank(x, 1, 1)
    operands.assume_of("the values counted are not negative", x)
    need(minlength >= 0, "minlength must not be negative")
    if weights is not None:
        equal_size(weights.size, x.size, "there must be a weight for each element")
        # With no elements NumPy counts in integers, whatever the weights.
        _C.check(x.size > 0, "a weighted bincount is traced only for arrays that have elements")
    return (fresh_size(greater(minlength, lesser(x.size, 1))),)


def _bin_count(bins: object) -> Size:
    if type(bins) is str:
        return fresh_size(1)
    edges = operands.array(bins)
    need_rank(edges, 0, 1)
    count = edges.size - 1 if edges.ndim else operands.size(bins)
    need_elements(count)
    return count


def _tiny_bins(bins: Any) -> object:
    if type(bins) is str:
        return bins
    return np.arange(2).astype(np.asarray(bins).dtype) if np.ndim(bins) else 1


def _tiny_range(ends: Any) -> object:
    return (
        [_tiny_range(each) for each in ends]
        if np.ndim(ends) > 1
        else (ends[0] * 0, ends[1] * 0 + 1)
    )


_BINS = {"bins": _tiny_bins, "range": _tiny_range}


@rule("histogram", view=True, tiny=_BINS)
def _histogram(
    a: Array,
    bins: Raw = 10,
    range: Raw = None,
    density: bool | None = None,
    weights: Array | None = None,
) -> list[Shape]:
    refuse_unless(range is None or type(range) in (tuple, list), "an array as the range")
    if weights is not None:
        same_shape(weights.shape, a.shape)
    count = _bin_count(bins)
    return [(count,), (count + 1,)]


@rule("histogram_bin_edges", view=True, tiny=_BINS)
def _bin_edges(a: Array, bins: Raw = 10, range: Raw = None, weights: Array | None = None) -> Shape:
    if type(bins) is str:
        return (fresh_size(2),)
    return _histogram(a, bins, range, None, weights)[1]


def _is_pair(bins: Any) -> bool:
    return type(bins) in (tuple, list) and len(bins) == 2


def _tiny_bins_2d(bins: Any) -> object:
    if _is_pair(bins):
        return list(map(_tiny_bins, bins))
    return [_tiny_bins(bins)] * 2


@rule("histogram2d", view=True, tiny={**_BINS, "bins": _tiny_bins_2d})
def _histogram2d(
    x: Array,
    y: Array,
    bins: Raw = 10,
    range: Raw = None,
    density: bool | None = None,
    weights: Array | None = None,
) -> list[Shape]:
    refuse_unless("c" not in (x.dtype.kind, y.dtype.kind), "complex coordinates")
    same_shape(x.shape, y.shape, (weights or x).shape)
    refuse_unless(_is_pair(bins) or bool(operands.array(bins).size != 2), "an array of two bins")
    rows, columns = map(_bin_count, bins if _is_pair(bins) else (bins, bins))
    return [(rows, columns), (rows + 1,), (columns + 1,)]
