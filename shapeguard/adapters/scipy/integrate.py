"""`scipy.integrate`, over samples."""

import numpy as np

from shapeguard.adapters.numpy.operands import Array, refuse_unless
from shapeguard.adapters.scipy.table import rules_of
from shapeguard.inputs import Shape
from shapeguard.ops.axes import spliced
from shapeguard.ops.sizes import assume, axis_index, equal_size

rule = rules_of("scipy.integrate")


def _increasing(tiny: np.ndarray) -> np.ndarray:
    return tiny.cumsum(-1, dtype=tiny.dtype)


def _axis(y: Array, x: Array | None, axis: int) -> int:
    position = axis_index(axis, y.ndim)
    if x is not None:
        refuse_unless(x.ndim == 1, "points of several axes")
        equal_size(x.shape[0], y.shape[position], "there must be a point for each sample")
    return position


# `trapezoid` is a few lines of NumPy, and broadcasts as they do, so it is traced.
@rule("simpson", ignores="dx", tiny={"x": _increasing})
def _total(y: Array, x: Array | None = None, axis: int = -1) -> Shape:
    return spliced(y.shape, _axis(y, x, axis))


@rule("cumulative_trapezoid", ignores="dx")
def _running(
    y: Array, x: Array | None = None, axis: int = -1, initial: float | None = None
) -> Shape:
    position = _axis(y, x, axis)
    return spliced(y.shape, position, y.shape[position] - (initial is None))


@rule("cumulative_simpson", ignores="dx", tiny={"x": _increasing})
def _running_simpson(
    y: Array, x: Array | None = None, axis: int = -1, initial: float | None = None
) -> Shape:
    assume("the points increase", unless=x is None)
    return _running(y, x, axis, initial)
