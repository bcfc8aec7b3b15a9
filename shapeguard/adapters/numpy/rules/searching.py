"""Sorting, searching and sets."""

import numpy as np

from shapeguard.adapters.numpy.operands import Array, Arrays, Indices, fresh_size, refuse_unless
from shapeguard.adapters.numpy.rules.axes import along, need_rank
from shapeguard.adapters.numpy.rules.indexing import need_in_range
from shapeguard.adapters.numpy.table import rule
from shapeguard.inputs import Shape, Size
from shapeguard.ops.axes import same_shape, spliced
from shapeguard.ops.sizes import equal_size, lesser


@rule("sort argsort .argsort")
def _sort(
    a: Array,
    axis: int | None = -1,
    kind: str | None = None,
    order: object = None,
    *,
    stable: bool | None = None,
) -> Shape:
    return along(a, axis)[0]


@rule(".sort", writes=("a",))
def _sort_in_place(
    a: Array,
    axis: int = -1,
    kind: str | None = None,
    order: object = None,
    *,
    stable: bool | None = None,
) -> None:
    return None


@rule("sort_complex")
def _sort_complex(a: Array) -> Shape:
    return a.shape


@rule("partition argpartition .argpartition")
def _partition(
    a: Array, kth: Indices, axis: int | None = -1, kind: str | None = None, order: object = None
) -> Shape:
    shape, position = along(a, axis)
    need_in_range(kth, shape[position], shape=(*kth.shape, *shape))
    return shape


@rule(".partition", writes=("a",))
def _partition_in_place(
    a: Array, kth: Indices, axis: int = -1, kind: str | None = None, order: object = None
) -> None:
    _partition(a, kth, axis)


@rule("lexsort")
def _lexsort(keys: Arrays, axis: int = -1) -> Shape:
    refuse_unless(bool(keys), "no keys")
    return same_shape(*(key.shape for key in keys))


@rule("searchsorted .searchsorted")
def _searchsorted(a: Array, v: Array, side: str = "left", sorter: Indices | None = None) -> Shape:
    need_rank(a, 1, 1)
    if sorter is not None:
        equal_size(sorter.size, a.size, "the sorter must be as long as the array")
    return v.shape


@rule("digitize")
def _digitize(x: Array, bins: Array, right: bool = False) -> Shape:
    return x.shape


@rule("isin")
def _isin(
    element: Array,
    test_elements: Array,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Shape:
    return element.shape


def _distinct(count: Size) -> Size:
    return fresh_size(lesser(count, 1), count)


@rule("unique", varies=True)
def _unique(
    ar: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Shape | list[Shape]:
    shape, position = along(ar, axis)
    count = _distinct(shape[position])
    values = spliced(shape, position, count)
    inverse = ar.shape if axis is None else _inverse_along(shape, position)
    wanted = ((return_index, (count,)), (return_inverse, inverse), (return_counts, (count,)))
    extras = [extra for asked, extra in wanted if asked]
    return [values, *extras] if extras else values


def _inverse_along(shape: Shape, position: int) -> Shape:
    """NumPy 2.0.0 kept the other axes, with size 1."""
    keeps_axes = np.unique([[0]], return_inverse=True, axis=0)[1].ndim > 1
    return (
        spliced((1,) * len(shape), position, shape[position]) if keeps_axes else (shape[position],)
    )


@rule("unique_values", varies=True)
def _unique_values(x: Array) -> Shape | list[Shape]:
    return _unique(x)


@rule("unique_counts", varies=True)
def _unique_counts(x: Array) -> Shape | list[Shape]:
    return _unique(x, return_counts=True)


@rule("unique_inverse", varies=True)
def _unique_inverse(x: Array) -> Shape | list[Shape]:
    return _unique(x, return_inverse=True)


@rule("unique_all", varies=True)
def _unique_all(x: Array) -> Shape | list[Shape]:
    return _unique(x, True, True, True)


@rule("union1d", varies=True)
def _union(ar1: Array, ar2: Array) -> Shape:
    return (_distinct(ar1.size + ar2.size),)


@rule("intersect1d", varies=True)
def _intersect(
    ar1: Array, ar2: Array, assume_unique: bool = False, return_indices: bool = False
) -> Shape | list[Shape]:
    # If the arrays are not unique after all, their own repeats count as shared.
    most = ar1.size + ar2.size if assume_unique else lesser(ar1.size, ar2.size)
    shape = (fresh_size(0, most),)
    return [shape] * 3 if return_indices else shape


@rule("setdiff1d", varies=True)
def _setdiff(ar1: Array, ar2: Array, assume_unique: bool = False) -> Shape:
    return (fresh_size(0, ar1.size),)


@rule("setxor1d", varies=True)
def _setxor(ar1: Array, ar2: Array, assume_unique: bool = False) -> Shape:
    return (fresh_size(0, ar1.size + ar2.size),)
