"""Elementwise functions."""

from numpy.typing import DTypeLike

from shapeguard.adapters.numpy.operands import (
    Array,
    Arrays,
    Indices,
    Raw,
    need_storable,
    refuse_unless,
)
from shapeguard.adapters.numpy.proxy import VALUE_PROXIES
from shapeguard.adapters.numpy.rules import indexing
from shapeguard.adapters.numpy.rules.axes import (
    broadcast,
    into,
    itself_if,
    need_rank,
)
from shapeguard.adapters.numpy.rules.selecting import nonzero
from shapeguard.adapters.numpy.table import older_than, rule
from shapeguard.inputs import Shape
from shapeguard.ops.broadcasting import need_broadcast_to


@rule("real .conj .conjugate", view=True)
def _same_if_real(x: Array, /) -> Array | Shape:
    is_real = type(x.value) in VALUE_PROXIES and x.dtype.kind in "biuf"
    return itself_if(is_real, x, x.shape)


@rule("imag", view=True)
@rule("i0 sinc isreal iscomplex")
def _same(x: Array, /) -> Shape:
    return x.shape


@rule("fix isposinf isneginf")
def _same_into(x: Array, out: Array | None = None) -> Shape:
    return into(x.shape, out)


@rule("angle")
def _angle(z: Array, deg: bool = False) -> Shape:
    return z.shape


@rule("round around .round", view=True)
def _round(a: Array, decimals: int = 0, out: Array | None = None) -> Shape:
    return a.shape


@rule("nan_to_num")
def _nan_to_num(
    x: Array, copy: bool = True, nan: Array | None = None, posinf: Raw = None, neginf: Raw = None
) -> Shape:
    refuse_unless(copy is True, "copy=False")
    return x.shape


@rule("clip")
def _clip(
    a: Array,
    a_min: Array | None = None,
    a_max: Array | None = None,
    out: Array | None = None,
    *,
    min: Array | None = None,
    max: Array | None = None,
    dtype: DTypeLike | None = None,
    casting: str | None = None,
) -> Shape:
    return into(broadcast(a, a_min, a_max, min, max), out)


@rule(".clip")
def _clip_method(
    a: Array, min: Array | None = None, max: Array | None = None, out: Array | None = None
) -> Shape:
    return _clip(a, min, max, out)


@rule("where")
def _where(
    condition: Array, x: Array | None = None, y: Array | None = None, /
) -> Shape | list[Shape]:
    return nonzero(condition) if x is None and y is None else broadcast(condition, x, y)


@rule("isclose")
def _isclose(
    a: Array,
    b: Array,
    rtol: Array | None = None,
    atol: Array | None = None,
    equal_nan: bool = False,
) -> Shape:
    return broadcast(a, b, rtol, atol)


@rule("allclose")
def _allclose(
    a: Array,
    b: Array,
    rtol: Array | None = None,
    atol: Array | None = None,
    equal_nan: bool = False,
) -> Shape:
    broadcast(a, b, rtol, atol)
    return ()


@rule("array_equal array_equiv")
def _array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> Shape:
    return ()


@rule("shares_memory may_share_memory", reads_state=True)
def _shares_memory(a: Array, b: Array, /) -> Shape:
    return ()


@rule("select")
def _select(condlist: Arrays, choicelist: Arrays, default: Array | None = None) -> Shape:
    return broadcast(*condlist, *choicelist, default)


@rule("choose .choose")
def _choose(a: Indices, choices: Arrays, out: Array | None = None, mode: str = "raise") -> Shape:
    shape = broadcast(a, *choices)
    if mode == "raise" and a.dtype.kind != "b":
        indexing.need_in_range(a, len(choices), wraps=False, shape=shape)
    return shape


@rule("polyval")
def _polyval(p: Array, x: Array) -> Shape:
    need_rank(p, 1, 1)
    refuse_unless(bool(p.shape[0] > 0), "no coefficients")
    return x.shape


@rule("copyto", writes=("dst",))
def _copyto(dst: Array, src: Array, casting: str | None = None, where: Array | None = None) -> None:
    indexing.need_assignable(src.shape, dst.shape)
    if not src.ndim and not older_than("2.1"):
        need_storable(src.value, dst.dtype)
    need_broadcast_to(broadcast(where), dst.shape)


@rule(".fill", writes=("a",))
def _fill(a: Array, value: Array) -> None:
    refuse_unless(not value.ndim, "an array")
    need_storable(value.value, a.dtype)
