"""`scipy.cluster.hierarchy`."""

import numpy as np

from shapeguard.adapters.numpy.operands import Array, refuse_unless
from shapeguard.adapters.numpy.rules.axes import need_rank
from shapeguard.adapters.scipy.spatial import need_plain_metric, points_of_pairs
from shapeguard.adapters.scipy.table import rules_of
from shapeguard.inputs import Shape
from shapeguard.ops.sizes import assume, equal_size, need

rule = rules_of("scipy.cluster.hierarchy")


@rule("linkage", ignores="method optimal_ordering")
@rule("single complete average weighted centroid median ward")
def _linkage(y: Array, metric: object = "euclidean") -> Shape:
    need_plain_metric(metric, None)
    need_rank(y, 1, 2)
    points = y.shape[0] if y.ndim == 2 else points_of_pairs(y.shape[0])
    need(points >= 2, "there must be two points to join")
    assume("the distances have no NaN or infinity")
    return points - 1, 4


@rule("fcluster", ignores="t depth", tiny={"Z": lambda tiny: np.array([[0, 1, 1, 2]], tiny.dtype)})
def _fcluster(Z: Array, criterion: str = "inconsistent") -> Shape:
    refuse_unless(criterion in ("inconsistent", "distance", "maxclust"), "this criterion")
    need_rank(Z, 2, 2)
    equal_size(Z.shape[1], 4, "a linkage matrix has four columns")
    assume("the linkage matrix is valid")
    return (Z.shape[0] + 1,)
