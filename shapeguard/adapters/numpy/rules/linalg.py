"""Linear algebra."""

import numpy as np

from shapeguard.adapters.numpy import operands
from shapeguard.adapters.numpy.operands import Array, Axes, Raw, refuse_unless
from shapeguard.adapters.numpy.proxy import current
from shapeguard.adapters.numpy.rules.axes import (
    axes_of,
    broadcast,
    need_elements,
    need_native_order,
    need_rank,
)
from shapeguard.adapters.numpy.rules.reductions import reduction
from shapeguard.adapters.numpy.table import older_than, rule
from shapeguard.inputs import ArrayMeta, Shape, Size
from shapeguard.ops.broadcasting import broadcast_shapes, need_broadcast_to
from shapeguard.ops.sizes import assume, equal_size, lesser, need, numel

_INVERTIBLE = "the matrix is not singular"
_ROWS = "the right-hand side must have as many rows as the matrix"


def _matrices(a: Array) -> tuple[Shape, Size, Size]:
    need_rank(a, 2)
    return a.shape[:-2], a.shape[-2], a.shape[-1]


def _squares(a: Array) -> tuple[Shape, Size]:
    batch, rows, columns = _matrices(a)
    return batch, equal_size(rows, columns, "the matrix must be square")


def _square_shape(a: Array) -> Shape:
    batch, n = _squares(a)
    return (*batch, n, n)


@rule("linalg.inv")
def _inv(a: Array) -> Shape:
    assume(_INVERTIBLE)
    return _square_shape(a)


@rule("linalg.cholesky")
def _cholesky(a: Array, *, upper: bool = False) -> Shape:
    assume("the matrix is positive definite")
    return _square_shape(a)


@rule("linalg.matrix_power", view=True)
def _matrix_power(a: Array, n: Size) -> Shape:
    need_native_order(a)
    # A negative power inverts, which turns integers into floats.
    refuse_unless(a.dtype.kind in "fc" or bool(n >= 0), "a negative power of integers")
    assume(_INVERTIBLE, unless=n >= 0)
    return _square_shape(a)


@rule("linalg.det")
def _det(a: Array) -> Shape:
    return _squares(a)[0]


@rule("linalg.slogdet")
def _slogdet(a: Array) -> list[Shape]:
    return [_det(a)] * 2


@rule("linalg.solve")
def _solve(a: Array, b: Array) -> Shape:
    batch, n = _squares(a)
    assume(_INVERTIBLE)
    need_rank(b, 1)
    if b.ndim == 1:
        return (*batch, equal_size(n, b.shape[0], _ROWS))
    return (*broadcast_shapes(batch, b.shape[:-2]), equal_size(n, b.shape[-2], _ROWS), b.shape[-1])


@rule("linalg.eigvalsh")
def _eigvalsh(a: Array, UPLO: str = "L") -> Shape:
    batch, n = _squares(a)
    return (*batch, n)


@rule("linalg.eigh")
def _eigh(a: Array, UPLO: str = "L") -> list[Shape]:
    return [_eigvalsh(a), _square_shape(a)]


def _complex(a: Array, shape: Shape) -> ArrayMeta:
    """For a real matrix NumPy gives real results if it can. The replay checks where that shows."""
    current().complex_may_be_real |= a.dtype.kind != "c" and older_than("2.5")
    dtype = np.result_type(np.linalg.eigvals(a.tiny()), np.complex64)
    return ArrayMeta("numpy", shape, dtype, cls=np.ndarray)


@rule("linalg.eigvals")
def _eigvals(a: Array) -> ArrayMeta:
    return _complex(a, _eigvalsh(a))


@rule("linalg.eig")
def _eig(a: Array) -> list[ArrayMeta]:
    return [_complex(a, shape) for shape in _eigh(a)]


@rule("linalg.svdvals")
def _svdvals(x: Array, /) -> Shape:
    batch, rows, columns = _matrices(x)
    return (*batch, lesser(rows, columns))


@rule("linalg.svd")
def _svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Shape | list[Shape]:
    batch, rows, columns = _matrices(a)
    if hermitian:
        _squares(a)
    if not compute_uv:
        return _svdvals(a)
    k = lesser(rows, columns)
    left, right = (rows, columns) if full_matrices else (k, k)
    return [(*batch, rows, left), (*batch, k), (*batch, right, columns)]


@rule("linalg.qr")
def _qr(a: Array, mode: str = "reduced") -> Shape | list[Shape]:
    batch, rows, columns = _matrices(a)
    refuse_unless(mode in ("reduced", "complete", "r"), f"mode {mode!r}")
    k = rows if mode == "complete" else lesser(rows, columns)
    return (*batch, k, columns) if mode == "r" else [(*batch, rows, k), (*batch, k, columns)]


@rule("linalg.pinv")
def _pinv(
    a: Array, rcond: Array | None = None, hermitian: bool = False, *, rtol: Array | None = None
) -> Shape:
    batch, rows, columns = _matrices(a)
    need_broadcast_to(broadcast(rcond, rtol), batch)
    # For an empty matrix NumPy keeps the dtype, whatever it is.
    usual = a.dtype.kind in "fc" and a.dtype.isnative
    refuse_unless(usual or bool(a.size > 0), f"an empty matrix of {a.dtype}")
    return (*batch, columns, rows)


@rule("linalg.lstsq")
def _lstsq(a: Array, b: Array, rcond: Array | None = None) -> list[Shape]:
    need_rank(a, 2, 2)
    need_rank(b, 1, 2)
    rows, columns = equal_size(a.shape[0], b.shape[0], _ROWS), a.shape[1]
    residuals = operands.fresh_size(0, numel(b.shape[1:]))
    return [(columns, *b.shape[1:]), (residuals,), (), (lesser(rows, columns),)]


@rule("linalg.matrix_rank")
def _matrix_rank(
    A: Array, tol: Array | None = None, hermitian: bool = False, *, rtol: Array | None = None
) -> Shape:
    need_broadcast_to(broadcast(tol, rtol), A.shape[:-2])
    return A.shape[:-2]


@rule("linalg.cond")
def _cond(x: Array, p: float | str | None = None) -> Shape:
    need_elements(*_matrices(x)[1:])
    return x.shape[:-2] if p in (None, 2, -2) else _det(x)


@rule("linalg.norm")
def _norm(
    x: Array, ord: float | str | None = None, axis: Axes | None = None, keepdims: bool = False
) -> Shape:
    axes = axes_of(axis, x.ndim)
    # These norms take a minimum, which an empty axis does not have.
    if ord == float("-inf"):
        need_elements(*(x.shape[each] for each in axes[:1]))
    elif len(axes) == 2 and ord in (-1, -2):
        need_elements(*(x.shape[each] for each in (axes[1:] if ord == -1 else axes)))
    return reduction(x, axis, keepdims)


@rule("linalg.vector_norm")
def _vector_norm(
    x: Array, /, *, axis: Axes | None = None, keepdims: bool = False, ord: float | str = 2
) -> Shape:
    return reduction(x, axis, keepdims, needs_elements=ord == float("-inf"))


@rule("linalg.matrix_norm")
def _matrix_norm(x: Array, /, *, keepdims: bool = False, ord: float | str = "fro") -> Shape:
    return _norm(x, ord, (-2, -1), keepdims)


@rule("linalg.tensorinv")
def _tensorinv(a: Array, ind: int = 2) -> Shape:
    need(numel(a.shape[:ind]) == numel(a.shape[ind:]), "the tensor must be square")
    need_elements(a.size)
    return a.shape[ind:] + a.shape[:ind]


@rule("linalg.tensorsolve")
def _tensorsolve(a: Array, b: Array) -> Shape:
    need(a.size == b.size * b.size, "the tensor must be square")
    need(numel(a.shape[b.ndim :]) == b.size, _ROWS)
    return a.shape[b.ndim :]


@rule("polyfit", tiny={"deg": 0})
def _polyfit(x: Array, y: Array, deg: Size, rcond: Raw = None, *, w: Array | None = None) -> Shape:
    need_rank(x, 1, 1)
    need_rank(y, 1, 2)
    need(deg >= 0, "the degree must not be negative")
    need_elements(equal_size(x.shape[0], y.shape[0], _ROWS))
    if w is not None:
        equal_size(w.size, x.size, "there must be a weight for each point")
    assume("the points are finite, and not all at 0", unless=deg == 0)
    return (deg + 1, *y.shape[1:])
