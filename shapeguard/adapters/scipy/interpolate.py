"""The functions of `scipy.interpolate`. Its classes are traced."""

import numpy as np

from shapeguard.adapters.numpy.operands import Array, Raw, fresh_size, refuse_unless
from shapeguard.adapters.scipy.table import rules_of
from shapeguard.inputs import Shape
from shapeguard.ops.sizes import assume, equal_size, need

rule = rules_of("scipy.interpolate")


@rule("splrep", ignores="s", length=6, tiny={"x": lambda tiny: tiny.cumsum(dtype=tiny.dtype)})
def _splrep(x: Array, y: Array, k: int = 3) -> Shape:
    refuse_unless(x.ndim == y.ndim == 1, "several curves")
    points = equal_size(x.shape[0], y.shape[0], "there must be a value for each point")
    need(points > k, "there must be more points than the degree")
    assume("the points increase")
    return (fresh_size(2 * k + 2, points + k + 1),)


_CUBIC = np.repeat([0.0, 9.0], 4), np.ones(8), 3


@rule("splev", tiny={"tck": _CUBIC})
def _splev(x: Array, tck: Raw) -> Shape:
    refuse_unless(type(tck) is tuple and len(tck) == 3, "another form of spline")
    refuse_unless(getattr(tck[1], "ndim", None) == 1, "several curves")
    assume("the knots, coefficients and degree are those of a spline")
    return x.shape
