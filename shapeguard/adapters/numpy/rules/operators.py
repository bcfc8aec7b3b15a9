"""Python's operators, and the builtins that compute on arrays."""

from collections.abc import Iterable

import numpy as np

from shapeguard import _C
from shapeguard.adapters.numpy.operands import Array, Raw, need_storable, refuse_unless
from shapeguard.adapters.numpy.proxy import ARITHMETIC, COMPARISONS, VALUE_PROXIES
from shapeguard.adapters.numpy.rules.axes import broadcast, need_elements
from shapeguard.adapters.numpy.table import Op, add, older_than, rule
from shapeguard.inputs import Shape
from shapeguard.ops.axes import same_shape
from shapeguard.ops.broadcasting import need_broadcast_to
from shapeguard.ops.matrices import matmul_shape
from shapeguard.ops.sizes import need

_ELEMENTWISE = [name for name in ARITHMETIC.split() if name != "matmul"]


def _operators(names: Iterable[str], prefix: str = "") -> str:
    suffixed = (name + "_" * (name in ("and", "or") and not prefix) for name in names)
    return " ".join(f"operator.{prefix}{name}" for name in suffixed)


def _need_to_fit(*operands: Array | None) -> None:
    """A Python int takes the dtype of the array beside it, and must lie within its range."""
    given = [each for each in operands if each is not None]
    for size in (each.value for each in given if type(each.value) is _C.SymInt):
        dtypes = [each.dtype for each in given if type(each.value) not in (int, _C.SymInt)]
        if len(dtypes) == 1:
            need_storable(size, dtypes[0])


@rule(_operators([*COMPARISONS.split(), "truediv", "neg", "pos", "abs", "invert"]))
def _operator(*operands: Array) -> Shape:
    return broadcast(*operands)


@rule(_operators(name for name in _ELEMENTWISE if name not in ("truediv", "pow")))
def _arithmetic(a: Array, b: Array) -> Shape:
    shape = broadcast(a, b)
    _need_to_fit(a, b)
    return shape


@rule("operator.pow")
def _power(a: Array, b: Array) -> Shape:
    # NumPy squares for an exponent of 2, which for booleans gives another dtype.
    refuse_unless(a.dtype != bool or b.ndim > 0 or type(b.value) in (int, float), "a boolean base")
    if a.ndim and not b.ndim and type(b.value) in VALUE_PROXIES and older_than("2.3"):
        keeps_dtype = np.result_type(a.dtype, b.dtype) == a.dtype
        refuse_unless(keeps_dtype, "a scalar exponent of a wider dtype, before NumPy 2.3")
    if type(b.value) is _C.SymInt and a.dtype.kind in "iu":
        need((b.value >= 0) | (a.size == 0), "integers have no negative powers")
    return _arithmetic(a, b)


@rule(_operators(_ELEMENTWISE, "i"), writes=("a",))
def _in_place(a: Array, b: Array) -> Array:
    need_broadcast_to(broadcast(b), a.shape)
    return a


@rule("operator.matmul")
def _matmul(a: Array, b: Array) -> Shape:
    return matmul_shape(a.shape, b.shape)


@rule("operator.imatmul", writes=("a",))
def _matmul_in_place(a: Array, b: Array) -> Array:
    same_shape(_matmul(a, b), a.shape)
    return a


def _divmod(a: Array, b: Array) -> list[Shape]:
    return [broadcast(a, b)] * 2


def _extreme(values: Raw) -> Shape:
    """Of a tuple of scalars, or of an array with one axis."""
    if type(values) is not tuple:
        need_elements(values.size)
    return ()


def _over_rows(rows: Array) -> Shape:
    return rows.shape[1:]


add(Op("divmod", divmod, _divmod))
add(Op("min", min, _extreme))
add(Op("max", max, _extreme))
for _fold in (sum, any, all):
    add(Op(_fold.__name__, _fold, _over_rows))
