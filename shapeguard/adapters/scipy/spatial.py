"""`scipy.spatial.distance`."""

import math
from typing import Any

import numpy as np

from shapeguard import _C
from shapeguard._C import statically_known_true as known
from shapeguard.adapters.numpy.operands import Array, refuse_unless
from shapeguard.adapters.numpy.rules.axes import broadcast, need_rank
from shapeguard.adapters.scipy.table import rules_of
from shapeguard.inputs import Shape, Size
from shapeguard.ops.axes import same_shape
from shapeguard.ops.sizes import assume, equal_size, integer_root, need

rule = rules_of("scipy.spatial.distance")


def need_plain_metric(metric: object, options: Any) -> None:
    """Refuses the metrics that estimate a covariance, or take an array with an entry for each
    column."""
    plain = isinstance(metric, str) and not metric.lower().startswith(("mah", "se", "test"))
    refuse_unless(plain and set(options or ()) <= {"p"}, "this metric")


@rule("cdist")
def _cdist(XA: Array, XB: Array, metric: object = "euclidean", kwargs: object = None) -> Shape:
    need_plain_metric(metric, kwargs)
    need_rank(XA, 2, 2)
    need_rank(XB, 2, 2)
    equal_size(XA.shape[1], XB.shape[1], "the points must have as many columns")
    return XA.shape[0], XB.shape[0]


@rule("pdist")
def _pdist(X: Array, metric: object = "euclidean", kwargs: object = None) -> Shape:
    need_plain_metric(metric, kwargs)
    need_rank(X, 2, 2)
    return (X.shape[0] * (X.shape[0] - 1) // 2,)


@rule("squareform", tiny={"X": lambda tiny: np.zeros_like(tiny)}, may_be_empty=True)
def _squareform(X: Array, checks: bool = True) -> Shape:
    need_rank(X, 1, 2)
    if X.ndim == 2:
        n = equal_size(X.shape[0], X.shape[1], "the matrix must be square")
        need(n > 0, "the matrix must not be empty")
        assume("the matrix is symmetric, with zeros on its diagonal", unless=not checks)
        return (n * (n - 1) // 2,)
    return (points_of_pairs(X.shape[0]),) * 2


def points_of_pairs(pairs: Size) -> Size:
    for axis in _sizes_in(pairs):
        if known(axis * (axis - 1) // 2 == pairs):
            return axis
    root = math.isqrt if type(pairs) is int else integer_root
    n: Size = (root(8 * pairs + 1) + 1) // 2
    need(n * (n - 1) == 2 * pairs, "the length must be a count of pairs")
    return n


def _sizes_in(size: Size) -> list[Size]:
    """What `pdist` may have been given."""
    return [s for s in _C.free_symbols(size) if type(s) is _C.SymInt and known(s >= 1)]


@rule("euclidean sqeuclidean cityblock chebyshev minkowski", ignores="p")
def _of_difference(u: Array, v: Array) -> Shape:
    refuse_unless(u.ndim == v.ndim == 1, "several vectors")
    broadcast(u, v)
    return ()


@rule("cosine correlation hamming", ignores="centered")
def _of_pairs(u: Array, v: Array) -> Shape:
    refuse_unless(u.ndim == v.ndim == 1, "several vectors")
    same_shape(u.shape, v.shape)
    return ()
