"""Making, copying and converting arrays."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from shapeguard import _C
from shapeguard.adapters.numpy import operands
from shapeguard.adapters.numpy.operands import Array, Raw, refuse_unless
from shapeguard.adapters.numpy.proxy import VALUE_PROXIES, current
from shapeguard.adapters.numpy.rules.axes import broadcast, itself_if, need_rank
from shapeguard.adapters.numpy.rules.indexing import need_assignable
from shapeguard.adapters.numpy.table import NoRule, label_of, older_than, rule
from shapeguard.inputs import PLAIN_CLASS, ArrayMeta, Shape, Size
from shapeguard.ops.axes import at_least, checked, inserted
from shapeguard.ops.rearranging import reinterpreted
from shapeguard.ops.sizes import greater, need
from shapeguard.ops.slicing import range_length


def _converted(a: Array, dtype: DTypeLike | None) -> Shape:
    """A subarray dtype adds axes, and a structured one takes tuples as its elements."""
    refuse_unless(dtype is None or np.dtype(dtype).kind != "V", "a structured dtype")
    operands.need_storable(a.value, dtype)
    return a.shape


def _keeps_dtype(a: Array, dtype: DTypeLike | None) -> bool:
    return dtype is None or bool(getattr(a.value, "dtype", None) is np.dtype(dtype))


@rule("zeros ones")
@rule("empty", uninitialised=True)
def _zeros(
    shape: Shape, dtype: DTypeLike | None = None, order: str = "C", *, device: object = None
) -> Shape:
    refuse_unless(dtype is None or not np.dtype(dtype).shape, "a subarray dtype")
    return checked(shape)


@rule("full")
def _full(
    shape: Shape,
    fill_value: Array,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: object = None,
) -> Shape:
    if not fill_value.ndim and not older_than("2.1"):
        operands.need_storable(fill_value.value, dtype)
    need_assignable(fill_value.shape, _zeros(shape, dtype))
    return shape


@rule("zeros_like ones_like", imitates=True)
@rule("empty_like", imitates=True, uninitialised=True)
def _zeros_like(
    a: Array,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: Shape | None = None,
    *,
    device: object = None,
) -> Shape:
    return _zeros(a.shape if shape is None else shape, dtype)


@rule("full_like", imitates=True)
def _full_like(
    a: Array,
    fill_value: Array,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: Shape | None = None,
    *,
    device: object = None,
) -> Shape:
    return _full(
        a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype
    )


@rule("eye")
def _eye(
    N: Size,
    M: Size | None = None,
    k: Size = 0,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: object = None,
) -> Shape:
    return _zeros((N, N if M is None else M), dtype)


@rule("identity")
def _identity(n: Size, dtype: DTypeLike | None = None) -> Shape:
    return _eye(n, dtype=dtype)


@rule("tri")
def _tri(N: Size, M: Size | None = None, k: Size = 0, dtype: DTypeLike | None = None) -> Shape:
    return greater(N, 0), greater(N if M is None else M, 0)


def _number(value: Any) -> Any:
    """A bound of `arange`, as a plain or symbolic number whose arithmetic is NumPy's."""
    if type(value) in VALUE_PROXIES:
        refuse_unless(not value.ndim and value.dtype.kind in "iuf", "a bound of this kind")
        if (constant := current().values.constant(value)) is not None:
            return constant[()]
        return value.item() if value.dtype == np.int64 else None
    refuse_unless(
        isinstance(value, (int, float, np.integer, np.floating, *PLAIN_CLASS)),
        "a bound of this kind",
    )
    return value


def _one(tiny: Any) -> object:
    return np.ones_like(tiny) if type(tiny) is np.ndarray else type(tiny)(1)


@rule("arange", tiny={"start": _one, "stop": _one, "step": _one})
def _arange(
    start: Raw = None,
    stop: Raw = None,
    step: Raw = None,
    dtype: DTypeLike | None = None,
    *,
    device: object = None,
) -> Shape:
    if stop is None:
        start, stop = None, start
    bounds = [
        _number(each) for each in (0 if start is None else start, stop, 1 if step is None else step)
    ]
    if any(each is None for each in bounds):
        return (operands.fresh_size(),)
    if any(type(each) in PLAIN_CLASS for each in bounds):
        if any(isinstance(each, np.generic) and each.itemsize != 8 for each in bounds):
            return (operands.fresh_size(),)
        bounds = [each.item() if isinstance(each, np.generic) else each for each in bounds]
    first, last, stride = bounds
    need(stride != 0 if type(stride) in PLAIN_CLASS else bool(stride), "step cannot be 0")
    if all(type(each) in (int, _C.SymInt) for each in bounds):
        return (range_length(first, last, stride),)
    return (greater(math.ceil((last - first) / stride), 0),)


def _spaced(num: Size, axis: int, *ends: Array | None) -> Shape:
    return checked(inserted(broadcast(*ends), axis, num))


@rule("linspace", tiny={"num": 2})
def _linspace(
    start: Array,
    stop: Array,
    num: Size = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: object = None,
) -> Shape | list[Shape]:
    shape = _spaced(num, axis, start, stop)
    if not retstep:
        return shape
    refuse_unless(bool(num > bool(endpoint)), "retstep and no step")
    return [shape, broadcast(start, stop)]


@rule("logspace")
def _logspace(
    start: Array,
    stop: Array,
    num: Size = 50,
    endpoint: bool = True,
    base: Array | None = None,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Shape:
    return _spaced(num, axis, start, stop, base)


@rule("geomspace")
def _geomspace(
    start: Array,
    stop: Array,
    num: Size = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Shape:
    return _spaced(num, axis, start, stop)


@rule("vander")
def _vander(x: Array, N: Size | None = None, increasing: bool = False) -> Shape:
    need_rank(x, 1, 1)
    return checked((x.size, x.size if N is None else N))


@rule("array", view="if copy is given")
def _array(
    object: Array,
    dtype: DTypeLike | None = None,
    *,
    copy: bool = True,
    order: str = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Array | Shape:
    shape = at_least(_converted(object, dtype), ndmin)
    unchanged = not copy and order == "K" and ndmin <= object.ndim and _keeps_dtype(object, dtype)
    return itself_if(unchanged, object, shape)


@rule("asarray asanyarray", view=True)
def _asarray(
    a: Array,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: object = None,
    copy: bool | None = None,
) -> Array | Shape:
    unchanged = order is None and not copy and _keeps_dtype(a, dtype)
    return itself_if(unchanged, a, _converted(a, dtype))


@rule("ascontiguousarray asfortranarray", view=True)
def _ascontiguousarray(a: Array, dtype: DTypeLike | None = None) -> Array | Shape:
    return _array(a, dtype, ndmin=1)


@rule("asarray_chkfinite from_dlpack", view=True)
def _checked_array(
    a: Array, /, dtype: DTypeLike | None = None, *, device: object = None, copy: bool | None = None
) -> Array | Shape:
    return _array(a, dtype)


@rule("require", view=True)
def _require(
    a: Array, dtype: DTypeLike | None = None, requirements: object = None
) -> Array | Shape:
    return _array(a, dtype)


@rule("copy .copy")
def _copy(a: Array, order: str = "K", subok: bool = False) -> Shape:
    return a.shape


@rule("astype .astype", view="if copy is given")
def _astype(
    x: Array,
    dtype: DTypeLike,
    order: str = "K",
    casting: str = "unsafe",
    *,
    subok: bool = True,
    copy: bool = True,
    device: object = None,
) -> Array | Shape:
    return _array(x, np.dtype(dtype), copy=copy, order=order)


_SCALAR_TYPES = {cls.__name__ for cls in np.sctypeDict.values() if np.dtype(cls).kind in "biufc"}


def _scalar_type(name: str) -> Callable[..., Shape]:
    def convert(value: Array, /) -> Shape:
        operands.need_storable(value.value, name)
        return value.shape

    return convert


for _name in sorted(_SCALAR_TYPES - {"float64"}):
    rule(_name, view=True)(_scalar_type(_name))


@rule("float64", view=True)
def _float64(value: Array, /) -> Shape:
    if value.ndim and older_than("2.4"):
        refuse_unless(bool(value.size != 1), "an array of one element, which becomes a scalar")
    return value.shape


@rule(".to_device", view=True)
def _to_device(a: Array, device: object, /) -> Shape:
    return a.shape


@rule(".byteswap")
def _byteswap(a: Array, /) -> Shape:
    return a.shape


@rule(".view", view=True)
def _view(a: Array, dtype: DTypeLike | None = None) -> ArrayMeta:
    refuse_unless(a.value.__class__ in (np.ndarray, np.memmap), "a scalar")
    if isinstance(dtype, type) and issubclass(dtype, np.ndarray):
        raise NoRule(f"the class {label_of(dtype)}")
    new = a.dtype if dtype is None else np.dtype(dtype)
    refuse_unless(new.kind in "biufcmM", f"dtype {new}")
    shape = a.shape
    if new.itemsize != a.value.itemsize:
        shape = reinterpreted(shape, a.dtype.itemsize, new.itemsize)
    return ArrayMeta("numpy", shape, new, cls=np.ndarray)
