"""Fourier transforms."""

from collections.abc import Callable

from shapeguard import _C
from shapeguard.adapters.numpy.operands import Array, Axes, refuse_unless
from shapeguard.adapters.numpy.rules.axes import axes_of, repeated
from shapeguard.adapters.numpy.table import rule
from shapeguard.inputs import Shape, Size
from shapeguard.ops.axes import checked, spliced
from shapeguard.ops.sizes import ShapeMismatch, axis_index, need

# A result's length, from the size of an axis and the length that was asked for, if any.
Length = Callable[[Size, Size | None], Size]


def _points(count: Size) -> Size:
    need(count >= 1, "a transform needs at least one point")
    return count


def _complex(size: Size, n: Size | None) -> Size:
    return _points(size if n is None else n)


def _from_real(size: Size, n: Size | None) -> Size:
    return _complex(size, n) // 2 + 1


def _to_real(size: Size, n: Size | None) -> Size:
    # For an empty input NumPy gives uninitialised memory, which a trace cannot stand for.
    refuse_unless(n is None or _C.hint(size) != 0 or bool(size != 0), "an empty array")
    _points(size)
    return _points(2 * (size - 1) if n is None else n)


def _add_one_axis(names: str, length: Length) -> None:
    def transform(
        a: Array,
        n: Size | None = None,
        axis: int = -1,
        norm: str | None = None,
        out: Array | None = None,
    ) -> Shape:
        position = axis_index(axis, a.ndim)
        refuse_unless(out is None or length is not _to_real or n is not None, "out and no n")
        return spliced(a.shape, position, length(a.shape[position], n))

    # An inverse real transform of one point would be empty.
    rule(names, tiny={"a": repeated(2 if length is _to_real else 1)})(transform)


def over_axes(a: Array, s: Shape | None, axes: Axes | None, last: Length, others: Length) -> Shape:
    """A transform of several axes. `last` gives the last one's length, and `others` the rest."""
    positions = axes_of(range(-len(s), 0) if axes is None and s is not None else axes, a.ndim)
    refuse_unless(bool(positions), "no axes")
    if s is not None and len(s) != len(positions):
        raise ShapeMismatch("s and axes must have one length")
    sizes = list(a.shape)
    for position, n in zip(positions, s or [None] * len(positions), strict=True):
        length = last if position == positions[-1] else others
        sizes[position] = length(sizes[position], n)
    return tuple(sizes)


def _or_whole(length: Length) -> Length:
    """In `s`, -1 means the size of the axis."""
    return lambda size, n: length(size, size if type(n) is int and n == -1 else n)


def _add_several_axes(names: str, last_length: Length, default_axes: Axes | None) -> None:
    def transform(
        a: Array, s: Shape | None = None, axes: Axes | None = default_axes, norm: str | None = None
    ) -> Shape:
        return over_axes(a, s, axes, _or_whole(last_length), _or_whole(_complex))

    rule(names, tiny={"a": repeated(2)})(transform)


_add_one_axis("fft.fft fft.ifft", _complex)
_add_one_axis("fft.rfft fft.ihfft", _from_real)
_add_one_axis("fft.irfft fft.hfft", _to_real)
for _suffix, _axes in (("2", (-2, -1)), ("n", None)):
    _add_several_axes(f"fft.fft{_suffix} fft.ifft{_suffix}", _complex, _axes)
    _add_several_axes(f"fft.rfft{_suffix}", _from_real, _axes)
    _add_several_axes(f"fft.irfft{_suffix}", _to_real, _axes)


@rule("fft.fftshift fft.ifftshift")
def _shift(x: Array, axes: Axes | None = None) -> Shape:
    return x.shape


@rule("fft.fftfreq")
def _fftfreq(n: Size, d: Array | None = None, device: object = None) -> Shape:
    refuse_unless(d is None or not d.ndim, "an array of spacings")
    return checked((_points(n),))


@rule("fft.rfftfreq")
def _rfftfreq(n: Size, d: Array | None = None, device: object = None) -> Shape:
    return (_fftfreq(n, d)[0] // 2 + 1,)
