"""Grids and arrays of indices."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from shapeguard import _C
from shapeguard.adapters.numpy import operands
from shapeguard.adapters.numpy.operands import Array, Raw, refuse_unless
from shapeguard.adapters.numpy.rules.axes import need_rank
from shapeguard.adapters.numpy.rules.indexing import count_true
from shapeguard.adapters.numpy.table import Op, add, rule
from shapeguard.inputs import Shape, Size
from shapeguard.ops.axes import at_least, checked, spliced
from shapeguard.ops.matrices import lower_triangle_size, upper_triangle_size
from shapeguard.ops.rearranging import concatenated
from shapeguard.ops.sizes import equal_size, greater, need
from shapeguard.ops.slicing import range_length


def _sparse_grid(sizes: Shape) -> list[Shape]:
    return [spliced((1,) * len(sizes), axis, size) for axis, size in enumerate(sizes)]


@rule("meshgrid", view="if copy is given")
def _meshgrid(
    *xi: Array, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> list[Shape]:
    sizes = tuple(each.size for each in xi)
    shapes = _sparse_grid(sizes) if sparse else [sizes] * len(xi)
    if indexing == "xy" and len(xi) > 1:
        return [(shape[1], shape[0], *shape[2:]) for shape in shapes]
    return shapes


@rule("indices")
def _indices(
    dimensions: Shape, dtype: DTypeLike | None = None, sparse: bool = False
) -> Shape | list[Shape]:
    return _sparse_grid(checked(dimensions)) if sparse else (len(dimensions), *checked(dimensions))


@rule("ix_", view=True)
def _ix(*args: Array) -> list[Shape]:
    for each in args:
        need_rank(each, 1, 1)
    return _sparse_grid(
        tuple(count_true(each) if each.dtype == bool else each.size for each in args)
    )


@rule("diag_indices")
def _diag_indices(n: Size, ndim: int = 2) -> list[Shape]:
    return [(greater(n, 0),)] * ndim


@rule("diag_indices_from")
def _diag_indices_from(arr: Array) -> list[Shape]:
    need_rank(arr, 2)
    for size in arr.shape:
        equal_size(size, arr.shape[0], "all axes must have one size")
    return _diag_indices(arr.shape[0], arr.ndim)


@rule("tril_indices")
def _tril_indices(n: Size, k: Size = 0, m: Size | None = None) -> list[Shape]:
    return [(lower_triangle_size(n, n if m is None else m, k),)] * 2


@rule("triu_indices")
def _triu_indices(n: Size, k: Size = 0, m: Size | None = None) -> list[Shape]:
    return [(upper_triangle_size(n, n if m is None else m, k),)] * 2


@rule("tril_indices_from")
def _tril_indices_from(arr: Array, k: Size = 0) -> list[Shape]:
    need_rank(arr, 2, 2)
    return _tril_indices(arr.shape[0], k, arr.shape[1])


@rule("triu_indices_from")
def _triu_indices_from(arr: Array, k: Size = 0) -> list[Shape]:
    need_rank(arr, 2, 2)
    return _triu_indices(arr.shape[0], k, arr.shape[1])


def _parts(key: object) -> tuple[object, ...]:
    return key if type(key) is tuple else (key,)


def _slice_length(part: Any, *, may_run_backwards: bool = True) -> Size:
    refuse_unless(type(part) is slice, "other than slices")
    if type(part.step) is complex:
        return int(abs(part.step))
    bounds = (
        0 if part.start is None else part.start,
        part.stop,
        1 if part.step is None else part.step,
    )
    refuse_unless(all(type(each) in (int, _C.SymInt) for each in bounds), "bounds other than ints")
    need(bounds[2] != 0, "step cannot be 0")
    if not may_run_backwards:
        need((bounds[1] - bounds[0]) * bounds[2] >= 0, "sizes must not be negative")
    return range_length(*bounds)


def _tiny_key(key: object) -> object:
    def tiny(part: object) -> Any:
        if type(part) is not slice:
            return operands.array(part).tiny()
        return slice(0, 1, 1j) if type(part.step) is complex else slice(0, 1)

    return tuple(map(tiny, key)) if type(key) is tuple else tiny(key)


def _joined_shapes(key: object) -> list[Shape]:
    refuse_unless(not any(type(part) is str for part in _parts(key)), "a string")
    return [
        (_slice_length(part),) if type(part) is slice else at_least(operands.array(part).shape, 1)
        for part in _parts(key)
    ]


def _r(key: Raw) -> Shape:
    return concatenated(_joined_shapes(key), 0)


def _c(key: Raw) -> Shape:
    shapes = [(*shape, 1) if len(shape) == 1 else shape for shape in _joined_shapes(key)]
    return concatenated(shapes, len(shapes[0]) - 1)


def _mgrid(key: Raw) -> Shape:
    if type(key) is not tuple:
        return (_slice_length(key),)
    return (len(key), *(_slice_length(part, may_run_backwards=False) for part in key))


def _ogrid(key: Raw) -> Shape | list[Shape]:
    return (
        _sparse_grid(tuple(map(_slice_length, key)))
        if type(key) is tuple
        else (_slice_length(key),)
    )


def _indexer(name: str, function: Callable[..., object]) -> tuple[int, object]:
    indexer = getattr(np, name)
    op = Op(f"np.{name}.__getitem__", indexer.__getitem__, function, tiny={"key": _tiny_key})
    return id(indexer), add(op).target


# The call target for indexing each of these objects, by its id.
INDEXERS = dict(map(_indexer, ("r_", "c_", "mgrid", "ogrid"), (_r, _c, _mgrid, _ogrid)))
