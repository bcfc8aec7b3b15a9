"""Functions that call back into Python. The callback is traced in their place."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from shapeguard import _C
from shapeguard.adapters.numpy.proxy import current
from shapeguard.inputs import Shape
from shapeguard.ops import has_effects


def _call(function: object, /, *args: object, **kwargs: object) -> Any:
    return current().call_function(function, args, kwargs)


def _fromfunction(
    function: Callable[..., object], shape: Shape, *, dtype: DTypeLike = float, **kwargs: object
) -> object:
    return function(*_call(np.indices, shape, dtype=dtype), **kwargs)


def _fromiter(iter: Iterable[ArrayLike], dtype: DTypeLike, count: int = -1) -> object:
    items = list(iter if count < 0 else islice(iter, int(count)))
    if len(items) < count or np.dtype(dtype).kind not in "biufc" or any(map(np.ndim, items)):
        return np.fromiter(items, dtype, count)
    return _call(np.array, items, dtype)


def _apply_along_axis(
    func1d: Callable[..., object], axis: int, arr: object, *args: object, **kwargs: object
) -> object:
    """A loop, so it fixes the sizes of the other axes."""
    rows = _call(np.moveaxis, _call(np.asanyarray, arr), axis, -1)
    others = tuple(map(int, rows.shape[:-1]))
    if 0 in others:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    results = None
    for index in np.ndindex(others):
        result = func1d(rows[(*index, ...)], *args, **kwargs)
        if results is None:
            first = _call(np.asanyarray, result)
            results = _call(np.zeros, others + first.shape, first.dtype)
        results[(*index, ...)] = result
    assert results is not None
    before, own = axis % rows.ndim, range(len(others), results.ndim)
    return results.transpose(*range(before), *own, *range(before, len(others)))


def _piece(
    function: Callable[..., object],
    selection: np.ndarray,
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> object:
    """NumPy skips an empty selection. That shows only if the function draws or writes."""
    nodes = current().recorder.nodes
    before = len(nodes)
    values = function(selection, *args, **kwargs)
    if any(map(has_effects, nodes[before:])):
        _C.check(selection.size > 0, "a piece with effects is traced only where it has elements")
    return values


def _piecewise(
    x: object, condlist: object, funclist: Sequence[object], *args: object, **kwargs: object
) -> object:
    x = _call(np.asanyarray, x)
    if not x.ndim:
        return current().untraced.call(
            np.piecewise, (x, condlist, funclist, *args), kwargs, "np.piecewise of a scalar"
        )
    masks = _call(np.asarray, condlist, bool)
    masks = list(masks) if masks[0].ndim else [masks]
    if len(masks) == len(funclist) - 1:
        masks.append(~_call(np.any, masks, 0))
    if len(masks) != len(funclist):
        count = len(masks)
        raise ValueError(f"with {count} condition(s), {count} or {count + 1} functions are needed")
    result = _call(np.zeros_like, x)
    for mask, piece in zip(masks, funclist, strict=True):
        result[mask] = _piece(piece, x[mask], args, kwargs) if callable(piece) else piece
    return result


CALLING_BACK: dict[object, Callable[..., object]] = {
    np.fromfunction: _fromfunction,
    np.piecewise: _piecewise,
    np.fromiter: _fromiter,
    np.apply_along_axis: _apply_along_axis,
}
