"""`scipy.fft`."""

from collections.abc import Callable, Mapping, Sequence

from shapeguard import _C
from shapeguard.adapters.numpy import operands
from shapeguard.adapters.numpy.operands import Array, Axes
from shapeguard.adapters.numpy.proxy import current
from shapeguard.adapters.numpy.rules.fourier import Length, over_axes
from shapeguard.adapters.scipy.table import enter, rules_of
from shapeguard.inputs import Shape, Size
from shapeguard.ops.axes import spliced
from shapeguard.ops.operation import describe
from shapeguard.ops.sizes import axis_index, need

rule = rules_of("scipy.fft")
_OPTIONS = "norm workers orthogonalize"


def _same(size: Size, n: Size | None, least: int = 1) -> Size:
    need((points := size if n is None else n) >= least, "the transform needs more points")
    return points


def _halved(size: Size, n: Size | None) -> Size:
    return _same(size, n) // 2 + 1


def _doubled(size: Size, n: Size | None) -> Size:
    return _same(2 * (size - 1), n)


def _add(one: str, several: str, length: Length) -> None:
    @rule(one, ignores=_OPTIONS, tiny={"n": 2})
    def along_one(x: Array, n: Size | None = None, axis: int = -1) -> Shape:
        position = axis_index(axis, x.ndim)
        return spliced(x.shape, position, length(x.shape[position], n))

    for suffix, default in (("2", (-2, -1)), ("n", None)):

        @rule(several.replace("*", suffix), ignores=_OPTIONS)
        def along_several(x: Array, s: Shape | None = None, axes: Axes | None = default) -> Shape:
            return over_axes(x, s, axes, length, _same)


_add("fft ifft", "fft* ifft*", _same)
_add("rfft ihfft", "rfft* ihfft*", _halved)
_add("irfft hfft", "irfft* hfft*", _doubled)


def _add_real(one: str, several: str, least_of_type_1: int) -> None:
    def length(type: int) -> Length:
        return lambda size, n: _same(size, n, least_of_type_1 if type == 1 else 1)

    @rule(one, ignores=_OPTIONS, tiny={"n": 2})
    def along_one(x: Array, type: int = 2, n: Size | None = None, axis: int = -1) -> Shape:
        return over_axes(x, None if n is None else (n,), axis, length(type), _same)

    @rule(several, ignores=_OPTIONS)
    def along_several(
        x: Array, type: int = 2, s: Shape | None = None, axes: Axes | None = None
    ) -> Shape:
        return over_axes(x, s, axes, length(type), length(type))


_add_real("dct idct", "dctn idctn", 2)
_add_real("dst idst", "dstn idstn", 1)


@rule("fftshift ifftshift", ignores="axes")
def _shift(x: Array) -> Shape:
    return x.shape


@rule("fftfreq", ignores="d")
def _frequencies(n: Size) -> Shape:
    return (_same(n, None),)


@rule("rfftfreq", ignores="d")
def _real_frequencies(n: Size) -> Shape:
    return (_halved(n, None),)


def _next_fast_len(
    function: Callable[..., int], args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    """The next power of two is fast, so the result is less than twice the target."""
    target, values = operands.size(args[0]) if args else None, current().values
    if type(target) is not _C.SymInt or not _C.require(target >= 1, "the target must be positive"):
        return current().untraced.call(function, args, kwargs, "next_fast_len")
    rest = (*args[1:], *kwargs.values())
    return values.read(function, (target, *rest), values.fresh_integer(target, 2 * target - 1))


describe(*enter("scipy.fft", "next_fast_len", _next_fast_len))
