"""Elementwise functions. Operators and ufuncs are among them."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import numpy as np

from shapeguard import _C
from shapeguard.frontends.numpy.operands import (
    Array,
    Arrays,
    Indices,
    Raw,
    array,
    need_storable,
    refuse_unless,
    same_shape,
)
from shapeguard.frontends.numpy.proxy import ARITHMETIC, COMPARISONS, VALUE_PROXIES
from shapeguard.frontends.numpy.rules import indexing, reductions
from shapeguard.frontends.numpy.rules.axes import axes_of, broadcast, itself_if, need_rank, spliced
from shapeguard.frontends.numpy.rules.selecting import nonzero
from shapeguard.frontends.numpy.table import BY_TARGET, Op, add, older_than, rule
from shapeguard.frontends.shapes.broadcasting import broadcast_shapes, need_broadcast_to
from shapeguard.frontends.shapes.rearranging import matmul_shape
from shapeguard.frontends.shapes.sizes import ShapeMismatch, axis_index, equal_size, need
from shapeguard.inputs import Shape, Size

UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")
_ELEMENTWISE = [name for name in ARITHMETIC.split() if name != "matmul"]


def _operators(names: Any, prefix: str = "") -> str:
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


@rule(_operators(_ELEMENTWISE, "i"), writes="a")
def _in_place(a: Array, b: Array) -> Array:
    need_broadcast_to(broadcast(b), a.shape)
    return a


@rule("operator.matmul")
def _matmul(a: Array, b: Array) -> Shape:
    return matmul_shape(a.shape, b.shape)


@rule("operator.imatmul", writes="a")
def _matmul_in_place(a: Array, b: Array) -> Array:
    same_shape(_matmul(a, b), a.shape)
    return a


def _divmod(a: Array, b: Array) -> list[Shape]:
    return [broadcast(a, b)] * 2


def _extreme(values: Raw) -> Shape:
    return ()


add(Op("divmod", divmod, _divmod))
add(Op("min", min, _extreme))
add(Op("max", max, _extreme))


def _into(shape: Shape, out: Array | None) -> Shape:
    if out is None:
        return shape
    need_broadcast_to(shape, out.shape)
    return out.shape


def _call(
    *operands: Array,
    out: Array | None = None,
    where: Array | None = None,
    dtype: Any = None,
    casting: Any = None,
    order: Any = None,
    subok: Any = None,
    signature: Any = None,
) -> Shape:
    return _into(broadcast(*operands, where), out)


def _call_for_several(
    count: int, *operands: Array, out: Raw = None, where: Array | None = None, dtype: Any = None
) -> list[Shape]:
    shape = broadcast(*operands, where)
    if given := [array(each) for each in out or () if each is not None]:
        same_shape(*(each.shape for each in given))
        shape = _into(shape, given[0])
    return [shape] * count


def _call_matmul(
    a: Array,
    b: Array,
    /,
    out: Array | None = None,
    *,
    dtype: Any = None,
    casting: Any = None,
    order: Any = None,
) -> Shape:
    return _matmul(a, b)


def _call_generalised(
    signature: str,
    *operands: Array,
    out: Array | None = None,
    axes: Any = None,
    axis: Any = None,
    keepdims: Any = False,
    dtype: Any = None,
    casting: Any = None,
    order: Any = None,
) -> Shape | list[Shape]:
    inputs, outputs = (
        [re.findall(r"\w+", group) for group in re.findall(r"\((.*?)\)", side)]
        for side in signature.split("->")
    )
    if axis is not None:
        axes = [(axis,) if names else () for names in inputs] + [(axis,) * keepdims] * len(outputs)
    axes = [*(axes or ()), *[None] * (len(inputs) + len(outputs))]
    sizes: dict[str, Size] = {}
    loops = []
    for operand, names, chosen in zip(operands, inputs, axes, strict=False):
        core = _core_axes(chosen, len(names), operand.ndim)
        for name, position in zip(names, core, strict=True):
            known = int(name) if name.isdigit() else sizes.get(name, operand.shape[position])
            sizes[name] = equal_size(known, operand.shape[position], "core sizes must be equal")
        loops.append(tuple(size for i, size in enumerate(operand.shape) if i not in core))
    loop = broadcast_shapes(*loops)
    shapes = []
    for names, chosen in zip(outputs, axes[len(inputs) :], strict=False):
        refuse_unless(sizes.keys() >= set(names), "a core size that only its output has")
        core_sizes: list[Size] = [1] * len(inputs[0]) if keepdims else [sizes[n] for n in names]
        rank = len(loop) + len(core_sizes)
        placed = dict(zip(_core_axes(chosen, len(core_sizes), rank), core_sizes, strict=True))
        rest = iter(loop)
        shapes.append(tuple(placed[i] if i in placed else next(rest) for i in range(rank)))
    return shapes[0] if len(shapes) == 1 else shapes


def _core_axes(chosen: Any, count: int, rank: int) -> list[int]:
    core = axes_of(range(-count, 0) if chosen is None else chosen, rank)
    if len(core) != count:
        raise ShapeMismatch("axes must name each core axis")
    return core


@rule("linalg.vecdot")
def _vecdot(x1: Array, x2: Array, /, *, axis: Any = -1) -> Any:
    return _call_generalised("(n),(n)->()", x1, x2, axis=axis)


def _accumulate(array: Array, axis: Any = 0, dtype: Any = None, out: Array | None = None) -> Shape:
    return array.shape


def _reduceat(
    array: Array, indices: Indices, axis: Any = 0, dtype: Any = None, out: Array | None = None
) -> Shape:
    need_rank(indices, 1, 1)
    position = axis_index(axis, array.ndim)
    indexing.need_in_range(indices, array.shape[position], wraps=False)
    return spliced(array.shape, position, indices.shape[0])


def _outer(A: Array, B: Array, /, *, out: Array | None = None, dtype: Any = None) -> Shape:
    return A.shape + B.shape


def _outer_pair(A: Array, B: Array, /) -> list[Shape]:
    return [A.shape + B.shape] * 2


def _at(a: Array, indices: Raw, b: Array | None = None, /) -> None:
    shape = indexing.indexed(a, indices, sized=b is not None and b.ndim > 0)
    need_broadcast_to(broadcast(b), shape)


def _rule_and_traits(ufunc: np.ufunc, method: str) -> tuple[Any, dict[str, Any]]:
    if method == "reduce":
        return partial(reductions.ufunc_reduce, ufunc), {}
    if method == "at":
        return _at, {"writes": "a", "tiny": {"indices": indexing.zero_index}, "error": IndexError}
    if method == "outer" and ufunc.nout > 1:
        return _outer_pair, {}
    if method != "__call__":
        return {"accumulate": _accumulate, "reduceat": _reduceat, "outer": _outer}[method], {}
    if ufunc is np.matmul:
        return _call_matmul, {}
    if ufunc.signature is not None:
        return partial(_call_generalised, ufunc.signature), {}
    return (_call if ufunc.nout == 1 else partial(_call_for_several, ufunc.nout)), {}


def ufunc_op(ufunc: np.ufunc, method: str) -> Op:
    """Also for the ufuncs of other libraries, which join the table when they are first met."""
    target = ufunc if method == "__call__" else getattr(ufunc, method)
    if (op := BY_TARGET.get(target)) is None:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        function, traits = _rule_and_traits(ufunc, method)
        if getattr(np, ufunc.__name__, None) is ufunc:
            return add(Op(f"np.{name}", target, function, **traits))
        op = BY_TARGET[target] = Op(name, target, function, **traits)
    return op


for _ufunc in [each for each in vars(np).values() if type(each) is np.ufunc]:
    ufunc_op(_ufunc, "__call__")
    if _ufunc.signature is None:
        for _method in UFUNC_METHODS if _ufunc.nin == 2 else ("at",):
            ufunc_op(_ufunc, _method)


@rule("real .conj .conjugate", view=True)
def _same_if_real(x: Array, /) -> Any:
    is_real = type(x.value) in VALUE_PROXIES and x.dtype.kind in "biuf"
    return itself_if(is_real, x, x.shape)


@rule("imag", view=True)
@rule("i0 sinc isreal iscomplex")
def _same(x: Array, /) -> Shape:
    return x.shape


@rule("fix isposinf isneginf")
def _same_into(x: Array, out: Array | None = None) -> Shape:
    return _into(x.shape, out)


@rule("angle")
def _angle(z: Array, deg: Any = False) -> Shape:
    return z.shape


@rule("round around .round", view=True)
def _round(a: Array, decimals: Any = 0, out: Array | None = None) -> Shape:
    return a.shape


@rule("nan_to_num")
def _nan_to_num(
    x: Array, copy: Any = True, nan: Array | None = None, posinf: Raw = None, neginf: Raw = None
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
    dtype: Any = None,
    casting: Any = None,
) -> Shape:
    return _into(broadcast(a, a_min, a_max, min, max), out)


@rule(".clip")
def _clip_method(
    a: Array, min: Array | None = None, max: Array | None = None, out: Array | None = None
) -> Shape:
    return _clip(a, min, max, out)


@rule("where")
def _where(condition: Array, x: Array | None = None, y: Array | None = None, /) -> Any:
    return nonzero(condition) if x is None and y is None else broadcast(condition, x, y)


@rule("isclose")
def _isclose(
    a: Array, b: Array, rtol: Array | None = None, atol: Array | None = None, equal_nan: Any = False
) -> Shape:
    return broadcast(a, b, rtol, atol)


@rule("allclose")
def _allclose(
    a: Array, b: Array, rtol: Array | None = None, atol: Array | None = None, equal_nan: Any = False
) -> Shape:
    broadcast(a, b, rtol, atol)
    return ()


@rule("array_equal array_equiv")
def _array_equal(a1: Array, a2: Array, equal_nan: Any = False) -> Shape:
    return ()


@rule("shares_memory may_share_memory", opaque=True)
def _shares_memory(a: Array, b: Array, /) -> Shape:
    return ()


@rule("select")
def _select(condlist: Arrays, choicelist: Arrays, default: Array | None = None) -> Shape:
    return broadcast(*condlist, *choicelist, default)


@rule("choose .choose")
def _choose(a: Indices, choices: Arrays, out: Array | None = None, mode: Any = "raise") -> Shape:
    shape = broadcast(a, *choices)
    if mode == "raise" and a.dtype.kind != "b":
        indexing.need_in_range(a, len(choices), wraps=False, shape=shape)
    return shape


@rule("polyval")
def _polyval(p: Array, x: Array) -> Shape:
    need_rank(p, 1, 1)
    refuse_unless(bool(p.shape[0] > 0), "no coefficients")
    return x.shape


@rule("copyto", writes="dst")
def _copyto(dst: Array, src: Array, casting: Any = None, where: Array | None = None) -> None:
    indexing.need_assignable(src.shape, dst.shape)
    if not src.ndim and not older_than("2.1"):
        need_storable(src.value, dst.dtype)
    need_broadcast_to(broadcast(where), dst.shape)


@rule(".fill", writes="a")
def _fill(a: Array, value: Array) -> None:
    refuse_unless(not value.ndim, "an array")
    need_storable(value.value, a.dtype)
