"""What NumPy allocates for itself inside a call, and the allocations that it spares."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from shapeguard import _C
from shapeguard.adapters.numpy.metering.views import Views, bytes_of, function_name, same_sizes
from shapeguard.adapters.numpy.table import Op
from shapeguard.graph.graph import Node, array_meta, array_of, leaves_in
from shapeguard.inputs import PLAIN_CLASS, ArrayMeta, Size
from shapeguard.ops.sizes import numel

_COMMUTATIVE = ("add", "mul", "and_", "or_", "xor")
_REUSING = (
    *_COMMUTATIVE,
    *("sub", "truediv", "floordiv", "mod", "pow", "lshift", "rshift"),
    *("neg", "pos", "abs", "invert"),
)
# The only powers that are computed in place.
_QUICK_POWERS = (-1, 0.5, 2)


def reusable_operands(op: Op, node: Node, views: Views) -> list[Node]:
    """The operands that an operator writes its result over, if nothing else holds them."""
    name, result = op.name.removeprefix("operator.").strip("_"), array_of(node)
    name = f"{name}_" if name in ("and", "or") else name
    if name not in _REUSING or result is None or not result.ndim:
        return []
    if name == "pow" and (
        type(node.args[1]) not in (int, float) or node.args[1] not in _QUICK_POWERS
    ):
        return []
    orders = (node.args, node.args[::-1])[: 1 + (name in _COMMUTATIVE)]
    return [
        first
        for first, *others in orders
        if type(first) is Node and first in views.owners and array_meta(first).dtype == result.dtype
        if name == "pow" or all(_suits(other, array_meta(first)) for other in others)
    ]


def _suits(other: Any, temporary: ArrayMeta) -> bool:
    if (meta := array_of(other)) is None:
        is_number = type(other) not in (list, tuple, Node)
        return is_number and np.can_cast(PLAIN_CLASS.get(type(other), type(other)), temporary.dtype)
    fits = not meta.ndim or same_sizes(meta.shape, temporary.shape)
    return fits and bool(np.can_cast(meta.dtype, temporary.dtype))


class _Call:
    """`x` is its first operand. A list of arrays there stands for the array that they make."""

    def __init__(self, node: Node, x: ArrayMeta, views: Views) -> None:
        self.node, self.x, self.views = node, x, views
        results = [each for each in leaves_in(node.meta["val"]) if type(each) is ArrayMeta]
        self.result = results[0] if results else x
        self.elements: Size = numel(x.shape)

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        args = self.node.args
        return args[position] if len(args) > position else self.node.kwargs.get(name, default)

    def flattening(self, position: int = 0) -> Size:
        """The bytes that `ravel` takes for that argument."""
        given = self.node.args[position] if len(self.node.args) > position else None
        meta = array_of(given)
        return 0 if meta is None or self.views.is_row_major(given) else bytes_of(meta)  # type: ignore[arg-type]


Rule = Callable[[_Call], Size]


def inside(op: Op, node: Node, views: Views) -> Size:
    """The most that a call holds besides its operands and results."""
    name, first = function_name(node), node.args[0] if node.args else None
    stacked = _stacked(first) if name in _REDUCING else None
    x = stacked or array_of(first) or (array_of(node) if name in _MAKING else None)
    size = 0 if stacked is None else bytes_of(stacked)
    return size if x is None or name not in _RULES else size + _RULES[name](_Call(node, x, views))


def _stacked(items: object) -> ArrayMeta | None:
    if type(items) not in (list, tuple) or not items or (item := array_of(items[0])) is None:  # type: ignore[index]
        return None
    return ArrayMeta("numpy", (len(items), *item.shape), item.dtype)  # type: ignore[arg-type]


def _copies(count: int = 0, masks: int = 0, results: int = 0) -> Rule:
    def rule(call: _Call) -> Size:
        return count * bytes_of(call.x) + masks * call.elements + results * bytes_of(call.result)

    return rule


def _floats(call: _Call) -> Size:
    return call.elements * (call.x.dtype.itemsize if call.x.dtype.kind in "fc" else 8)


def _deviations(call: _Call) -> Size:
    """The means are still held when the result is made."""
    return _floats(call) + bytes_of(call.result)


def _norm(call: _Call) -> Size:
    """Without an axis or an order it is a dot product, over the elements in any order."""
    if len(call.node.args) > 1 or {"axis", "ord"} & call.node.kwargs.keys():
        return _floats(call)
    return 0 if call.views.has_no_gaps(call.node.args[0]) else bytes_of(call.x)


def _position(call: _Call) -> Size:
    """`argmax` and its kin search a copy that has the axis last."""
    is_last = call.argument(1, "axis") in (None, -1, call.x.ndim - 1)
    return call.flattening() if is_last else bytes_of(call.x)


def _converted(call: _Call) -> Size:
    """A product first gives both factors the dtype of its result."""
    dtype = call.result.dtype
    others = [meta for meta in map(array_of, call.node.args[:2]) if meta and meta.dtype != dtype]
    size: Size = sum(numel(meta.shape) for meta in others) * dtype.itemsize
    return size


def _tensordot(call: _Call) -> Size:
    """`tensordot` copies a factor whose summed axes are not together at one end."""
    axes, size = call.argument(2, "axes", 2), _converted(call)
    listed = axes if type(axes) in (list, tuple) else ()
    for factor, summed in zip(call.node.args, listed, strict=False):
        if (meta := array_of(factor)) is not None:
            own = [int(axis) % meta.ndim for axis in np.ravel(summed)]
            every = list(range(meta.ndim))
            size += 0 if own in (every[: len(own)], every[-len(own) :]) else bytes_of(meta)
    return size


def _flattened(position: int) -> Rule:
    """For a function that works on `ravel`'s result unless it is given an axis there."""
    return lambda call: call.flattening() if call.argument(position, "axis") is None else 0


def _running(call: _Call) -> Size:
    is_converted = call.x.dtype != call.result.dtype
    size: Size = _flattened(1)(call) + bytes_of(call.result) * is_converted
    return size


def _take(call: _Call) -> Size:
    indices = array_of(call.argument(1, "indices"))
    is_converted = indices is not None and indices.dtype != np.intp
    return call.flattening() + (8 * numel(indices.shape) if indices and is_converted else 0)


def _diff(call: _Call) -> Size:
    is_extended = len(call.node.args) > 3 or {"prepend", "append"} & call.node.kwargs.keys()
    return bytes_of(call.result) if is_extended or call.argument(1, "n", 1) != 1 else 0


def _gradient(call: _Call) -> Size:
    return _floats(call) * (1 + (call.x.dtype.kind not in "fc"))


def _tile(call: _Call) -> Size:
    """It repeats one axis after another."""
    counts = [n for n in leaves_in(call.argument(1, "reps")) if type(n) is not int or n > 1]
    return bytes_of(call.result) // counts[-1] if counts[1:] and type(counts[-1]) is int else 0


def _triangle(call: _Call) -> Size:
    size: Size = numel(call.result.shape[-2:])
    return size * (call.result.dtype != bool or function_name(call.node) != "tri")


def _average(call: _Call) -> Size:
    return 0 if call.argument(2, "weights") is None else _floats(call)


def _count(call: _Call) -> Size:
    return call.elements * (call.argument(1, "axis") is not None and call.x.dtype != bool)


def _unique(call: _Call) -> Size:
    """A sorted copy and a mask, and then positions for each further result."""
    index, inverse, counts = (
        bool(call.argument(at, f"return_{name}"))
        for at, name in enumerate(("index", "inverse", "counts"), 1)
    )
    positions = 3 * inverse or 2 * index or counts
    return bytes_of(call.x) + call.elements * (1 + 8 * positions)


def _closeness(call: _Call) -> Size:
    """The difference and the tolerance, which is one number if the second operand is."""
    other = array_of(call.argument(1, "b"))
    arrays = 1 + (other is not None and other.ndim > 0)
    return arrays * _floats(call) + call.elements * (function_name(call.node) == "allclose")


def _transform(call: _Call) -> Size:
    """Real data is made complex first, and each axis has a result of its own."""
    name = function_name(call.node)
    if name.endswith("fft") or call.x.ndim == 1:
        return bytes_of(call.result) * (name in ("fft", "ifft") and call.x.dtype.kind != "c")
    return bytes_of(call.x if name.startswith("ir") else call.result)


def _pinv(call: _Call) -> Size:
    *batch, rows, columns = call.x.shape
    rank = _C.sym_min(rows, columns)
    size: Size = numel(batch) * rank * (2 * rows + columns) * call.result.dtype.itemsize
    return size


def _polyfit(call: _Call) -> Size:
    """The powers of `x`, their squares, and copies of `x` and `y`."""
    size: Size = 2 * (call.result.shape[0] + 1) * _floats(call)
    return size


_REDUCING = (
    *("sum", "prod", "mean", "average", "var", "std", "min", "max", "amin", "amax", "reduce"),
    *("median", "percentile", "quantile", "any", "all", "argmax", "argmin", "norm", "cov"),
    *("corrcoef", "nansum", "nanmean", "nanstd", "nanmin", "nanmax", "nanmedian"),
)
# These have no array for a first operand.
_MAKING = ("tri", "logspace", "geomspace", "polyval")
_RULES = {
    name: rule
    for names, rule in {
        "var std": _deviations,
        "cov corrcoef trapezoid": _floats,
        "norm vector_norm matrix_norm": _norm,
        "median percentile quantile qr": _copies(1),
        "nansum nanprod nanargmax nanargmin nancumsum nancumprod": _copies(1, 1),
        "nanmean nanvar nanstd": _copies(1, 2),
        "nan_to_num": _copies(masks=5),
        "array_equal isin": _copies(masks=1),
        "argwhere logspace geomspace polyval": _copies(results=1),
        "sinc": _copies(results=2),
        "unwrap": _copies(results=4),
        "unique": _unique,
        "isclose allclose": _closeness,
        "argmax argmin": _position,
        "matmul dot inner": _converted,
        "tensordot": _tensordot,
        "cumsum cumprod": _running,
        "roll append": _flattened(2),
        "repeat interp": _Call.flattening,
        "vdot": lambda call: call.flattening() + call.flattening(1),
        "take": _take,
        "diff": _diff,
        "gradient": _gradient,
        "tile": _tile,
        "tri tril triu": _triangle,
        "average": _average,
        "count_nonzero": _count,
        "fft ifft fft2 ifft2 fftn ifftn rfft2 irfft2 rfftn irfftn": _transform,
        "pinv": _pinv,
        "polyfit": _polyfit,
    }.items()
    for name in names.split()
}
