"""`scipy.linalg`, for one matrix at a time."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from shapeguard import _C
from shapeguard.adapters.numpy.operands import (
    Array,
    Arrays,
    Axes,
    Raw,
    array,
    fresh_size,
    refuse_unless,
)
from shapeguard.adapters.numpy.rules.axes import need_rank
from shapeguard.adapters.scipy.axes import reduced
from shapeguard.adapters.scipy.table import rules_of, stand_in
from shapeguard.inputs import Shape, Size
from shapeguard.ops.axes import at_least, checked, same_shape
from shapeguard.ops.sizes import assume, equal_size, lesser, need

rule = rules_of("scipy.linalg")
_OPTIONS = "check_finite lower lapack_driver driver trans transposed unit_diagonal assume_a"
_INVERTIBLE = "the matrix is not singular"
_DEFINITE = "the matrix is positive definite"


def _matrix(a: Array) -> tuple[Size, Size]:
    refuse_unless(a.ndim == 2, "a batch of matrices")
    assume("the matrix has no NaN or infinity", unless=a.dtype.kind in "biu")
    return a.shape[0], a.shape[1]


def _order(a: Array) -> Size:
    return equal_size(*_matrix(a), "the matrix must be square")


def _solution(rows: Size, columns: Size, b: Array) -> Shape:
    refuse_unless(b.ndim in (1, 2), "a batch of right-hand sides")
    equal_size(rows, b.shape[0], "the right-hand side must have as many rows as the matrix")
    return columns, *b.shape[1:]


@rule("expm sinm cosm", ignores=_OPTIONS)
@rule("pinvh", ignores=f"{_OPTIONS} atol rtol return_rank")
def _square(A: Array | None = None, a: Array | None = None) -> Shape:
    matrix = A or a
    assert matrix is not None
    return (_order(matrix),) * 2


@rule("sqrtm logm")
def _real_function(A: Array) -> Shape:
    assume("the result is real", unless=A.dtype.kind == "c")
    return _square(A)


@rule("solve_continuous_lyapunov")
def _lyapunov(a: Array, q: Array) -> Shape:
    assume("the equation has a solution")
    return same_shape(_square(a), _square(q))


@rule("solve_sylvester")
def _sylvester(a: Array, b: Array, q: Array) -> Shape:
    return same_shape((_order(a), _order(b)), _matrix(q))


def _tiny_bands(tiny: dict[str, Any], given: dict[str, object]) -> None:
    tiny["l_and_u"], tiny["ab"] = (0, 0), tiny["ab"][:1]


@rule("solve_banded", ignores=_OPTIONS, adjust=_tiny_bands)
def _solve_banded(l_and_u: Shape, ab: Array, b: Array) -> Shape:
    bands, n = _matrix(ab)
    refuse_unless(len(l_and_u) == 2, "other than two counts of bands")
    need((l_and_u[0] >= 0) & (l_and_u[1] >= 0), "a count of bands must not be negative")
    equal_size(bands, sum(l_and_u) + 1, "there must be a row for each band")
    assume(_INVERTIBLE)
    return _solution(n, n, b)


@rule("hessenberg", ignores="check_finite calc_q")
@rule("schur", ignores="check_finite output")
def _similar(a: Array) -> Shape:
    return _square(a)


@rule("polar")
def _polar(a: Array, side: str = "right") -> list[Shape]:
    m, n = _matrix(a)
    return [(m, n), (n, n) if side == "right" else (m, m)]


@rule("inv", ignores=_OPTIONS)
def _inv(a: Array) -> Shape:
    assume(_INVERTIBLE)
    return _square(a)


@rule("cholesky cho_factor", ignores=_OPTIONS)
def _cholesky(a: Array) -> Shape:
    assume(_DEFINITE)
    return _square(a)


@rule("det", ignores=_OPTIONS)
def _det(a: Array) -> Shape:
    _order(a)
    return ()


@rule("solve_triangular", ignores=_OPTIONS)
def _solve_triangular(a: Array, b: Array) -> Shape:
    assume(_INVERTIBLE)
    n = _order(a)
    return _solution(n, n, b)


@rule("solve", ignores=_OPTIONS)
def _solve(a: Array, b: Array) -> Shape:
    n = _order(a)
    hints = {_C.hint(size) for size in (n, *b.shape[:1])}
    if b.ndim <= 2 and len(hints - {None}) == 2 and _divides() and n == 1:
        assume(_INVERTIBLE)
        return b.shape
    return _solve_triangular(a, b)


@cache
def _divides() -> bool:
    """Some releases divide a right-hand side of any length by a matrix of one element."""
    try:
        import_module("scipy.linalg").solve(np.ones((1, 1)), np.ones(2))
    except ValueError:
        return False
    return True


def _factor(pair: Any) -> Array:
    refuse_unless(type(pair) in (tuple, list) and len(pair) == 2, "no factorisation")
    return array(pair[0])


def _tiny_factor(pair: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    other = np.arange(3, dtype=pair[1].dtype) if np.ndim(pair[1]) else pair[1]
    return stand_in((3, 3), pair[0].dtype), other


@rule("cho_solve", ignores=_OPTIONS, tiny={"c_and_lower": _tiny_factor})
def _cho_solve(c_and_lower: Raw, b: Array) -> Shape:
    n = _order(_factor(c_and_lower))
    return _solution(n, n, b)


@rule("lu_solve", ignores=_OPTIONS, tiny={"lu_and_piv": _tiny_factor})
def _lu_solve(lu_and_piv: Raw, b: Array) -> Shape:
    n = _order(_factor(lu_and_piv))
    same_shape(array(lu_and_piv[1]).shape, (n,))
    return _solution(n, n, b)


@rule("lu_factor", ignores=_OPTIONS)
def _lu_factor(a: Array) -> list[Shape]:
    return [a.shape, (lesser(*_matrix(a)),)]


@rule("lu", ignores=_OPTIONS)
def _lu(a: Array, permute_l: bool = False, p_indices: bool = False) -> list[Shape]:
    m, n = _matrix(a)
    permutation: list[Shape] = [] if permute_l else [(m,) if p_indices else (m, m)]
    return [*permutation, (m, lesser(m, n)), (lesser(m, n), n)]


@rule("qr", ignores=_OPTIONS)
def _qr(a: Array, mode: str = "full", pivoting: bool = False) -> list[Shape]:
    m, n = _matrix(a)
    refuse_unless(mode in ("full", "economic", "r"), "this mode")
    k = lesser(m, n) if mode == "economic" else m
    return [(m, k)] * (mode != "r") + [(k, n)] + [(n,)] * bool(pivoting)


@rule("svd", ignores=_OPTIONS)
def _svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> list[Shape]:
    m, n = _matrix(a)
    k = lesser(m, n)
    if not compute_uv:
        return [(k,)]
    return [(m, m), (k,), (n, n)] if full_matrices else [(m, k), (k,), (k, n)]


@rule("svdvals", ignores=_OPTIONS)
def _svdvals(a: Array) -> Shape:
    return (lesser(*_matrix(a)),)


@rule("eigvals", ignores=_OPTIONS)
def _eigvals(a: Array, b: Array | None = None) -> Shape:
    if b is not None:
        same_shape(a.shape, b.shape)
    return (_order(a),)


@rule("eig", ignores=_OPTIONS)
def _eig(a: Array, b: Array | None = None, left: bool = False, right: bool = True) -> list[Shape]:
    (n,) = _eigvals(a, b)
    assume("the eigenvectors are real", unless=a.dtype.kind == "c" or not (left or right))
    return [(n,)] + [(n, n)] * (bool(left) + bool(right))


@rule("eigh", ignores=f"{_OPTIONS} type", tiny={"subset_by_index": (0, 0)})
def _eigh(
    a: Array,
    b: Array | None = None,
    eigvals_only: bool = False,
    subset_by_index: Shape | None = None,
) -> list[Shape]:
    (n,) = _eigvals(a, b)
    assume(_DEFINITE, unless=b is None)
    low, high = subset_by_index or (0, n - 1)
    need((low >= 0) & (low <= high) & (high < n), "the subset must be among the eigenvalues")
    return [(high - low + 1,)] + [(n, high - low + 1)] * (not eigvals_only)


@rule("eigvalsh", ignores=f"{_OPTIONS} type", tiny={"subset_by_index": (0, 0)})
def _eigvalsh(
    a: Array, b: Array | None = None, subset_by_index: Shape | None = None
) -> list[Shape]:
    return _eigh(a, b, True, subset_by_index)


@rule("pinv", ignores=f"{_OPTIONS} atol rtol return_rank")
def _pinv(a: Array) -> Shape:
    return _matrix(a)[::-1]


def _as_tall(tiny: dict[str, Any], given: dict[str, Any]) -> None:
    rows, columns = given["a"].shape
    if rows > columns:
        tiny["a"] = tiny["a"][:, 1:]


@rule("lstsq", ignores="check_finite cond", adjust=_as_tall)
def _lstsq(a: Array, b: Array) -> list[Shape]:
    m, n = _matrix(a)
    solution = _solution(m, n, b)
    if m <= n:
        return [solution, (0,), (m,)]
    assume("the columns are independent, so that there are residues")
    return [solution, b.shape[1:], (n,)]


@rule("null_space", ignores=f"{_OPTIONS} rcond")
def _null_space(A: Array) -> Shape:
    m, n = _matrix(A)
    return n, fresh_size(n - lesser(m, n), n)


@rule("orth", ignores="rcond")
def _orth(A: Array) -> Shape:
    m, n = _matrix(A)
    return m, fresh_size(0, lesser(m, n))


@rule("norm", ignores=f"{_OPTIONS} ord")
def _norm(a: Array, axis: Axes | None = None, keepdims: bool = False) -> Shape:
    assume("the array has no NaN or infinity", unless=a.dtype.kind in "biu")
    return reduced(a.shape, axis, keepdims)


@rule("toeplitz hankel circulant")
def _from_edges(c: Array, r: Array | None = None) -> Shape:
    refuse_unless(c.ndim == (r or c).ndim == 1, "a batch of edges")
    return c.shape + (r or c).shape


@rule("block_diag")
def _block_diag(arrs: Arrays) -> Shape:
    refuse_unless(all(each.ndim <= 2 for each in arrs), "a batch of blocks")
    rows, columns = zip(*(at_least(each.shape, 2) for each in arrs), strict=True)
    return sum(rows), sum(columns)


@rule("khatri_rao")
def _khatri_rao(a: Array, b: Array) -> Shape:
    need_rank(a, 2, 2)
    need_rank(b, 2, 2)
    return a.shape[0] * b.shape[0], equal_size(a.shape[1], b.shape[1], "the columns must match")


@rule("hilbert dft", ignores="scale")
def _of_order(n: Size) -> Shape:
    return checked((n, n))
