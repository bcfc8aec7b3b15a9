"""`scipy.special`. Most of it is ufuncs, which need no rule."""

from shapeguard.adapters.numpy.operands import Array, Axes
from shapeguard.adapters.numpy.rules.axes import axes_of, broadcast
from shapeguard.adapters.scipy.axes import reduced
from shapeguard.adapters.scipy.table import rules_of
from shapeguard.inputs import Shape

rule = rules_of("scipy.special")


@rule("softmax log_softmax")
def _softmax(x: Array, axis: Axes | None = None) -> Shape:
    axes_of(axis, x.ndim)
    return x.shape


@rule("logsumexp", ignores="return_sign")
def _logsumexp(
    a: Array, axis: Axes | None = None, b: Array | None = None, keepdims: bool = False
) -> Shape:
    return reduced(broadcast(a, b), axis, keepdims)


@rule("comb perm")
def _choices(N: Array, k: Array) -> Shape:
    return broadcast(N, k)


@rule("factorial")
def _factorial(n: Array) -> Shape:
    return n.shape
