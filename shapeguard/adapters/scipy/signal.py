"""`scipy.signal`."""

import math
import sys
from typing import Any

import numpy as np

from shapeguard import _C
from shapeguard.adapters.numpy.operands import Array, Raw, array, fresh_size, refuse_unless
from shapeguard.adapters.numpy.rules.axes import need_rank
from shapeguard.adapters.scipy.table import are_constant, contents, enter, rules_of, without_rule
from shapeguard.inputs import Condition, Shape, Size
from shapeguard.ops.axes import checked, same_shape, spliced
from shapeguard.ops.sizes import (
    ShapeMismatch,
    assume,
    axis_index,
    ceil_div,
    choose,
    greater,
    lesser,
    need,
)

rule = rules_of("scipy.signal")
# Longer than the padding of any filter that the stand-ins make.
_PADDED = 32

enter(
    "scipy.signal",
    "butter cheby1 cheby2 ellip bessel iirfilter iirnotch iirpeak firwin firwin2 remez "
    "savgol_coeffs lfilter_zi sosfilt_zi tf2sos zpk2sos",
    without_rule,
)


@rule("freqz", ignores="whole fs include_nyquist")
def _freqz(b: Array, a: Array, worN: Raw = None) -> Shape:
    refuse_unless(not are_constant([b.value, a.value, worN]), "what can be worked out now")
    refuse_unless(b.ndim <= 1 and a.ndim <= 1 and worN is not None, "several filters")
    if (frequencies := array(worN)).ndim:
        return frequencies.shape
    refuse_unless(type(worN) in (int, _C.SymInt), "one frequency")
    need(worN >= 0, "the number of frequencies must not be negative")
    return (worN,)


def _convolved(first: Shape, second: Shape, mode: str, *, ones_are_free: bool = False) -> Shape:
    if len(first) != len(second):
        raise ShapeMismatch("the arrays must have the same rank")
    pairs = list(zip(first, second, strict=True))
    if mode != "valid":
        return first if mode == "same" else tuple(a + b - 1 for a, b in pairs)
    covers: Condition = True
    is_covered: Condition = True
    for a, b in pairs if len(pairs) > 1 else ():
        is_free = (a == 1) | (b == 1) if ones_are_free else False
        covers, is_covered = covers & ((a >= b) | is_free), is_covered & ((a <= b) | is_free)
    need(covers | is_covered, "one array must be as large as the other on every axis")
    return tuple(greater(a, b) - lesser(a, b) + 1 for a, b in pairs)


@rule("convolve correlate", ignores="method")
@rule("convolve2d correlate2d", ignores="boundary fillvalue")
def _convolve(in1: Array, in2: Array, mode: str = "full") -> Shape:
    return _convolved(in1.shape, in2.shape, mode)


@rule("fftconvolve oaconvolve")
def _fftconvolve(in1: Array, in2: Array, mode: str = "full") -> Shape:
    return _convolved(in1.shape, in2.shape, mode, ones_are_free=True)


@rule("correlation_lags")
def _lags(in1_len: Size, in2_len: Size, mode: str = "full") -> Shape:
    need((in1_len > 0) & (in2_len > 0), "the lengths must be positive")
    return _convolved((in1_len,), (in2_len,), mode)


def _taps(b: Array, a: Array) -> Size:
    need_rank(b, 0, 1)
    need_rank(a, 0, 1)
    return greater(b.size, a.size)


def _tiny_state(tiny: dict[str, Any], given: dict[str, object]) -> None:
    if given["zi"] is not None:
        taps = max(np.size(tiny["b"]), np.size(tiny["a"]))
        tiny["zi"] = tiny["zi"][: taps - 1]


@rule("lfilter", adjust=_tiny_state)
def _lfilter(b: Array, a: Array, x: Array, axis: int = -1, zi: Array | None = None) -> list[Shape]:
    taps = _taps(b, a)
    axis_index(axis, x.ndim)
    assume("the first coefficient of a is not zero", unless=not a.ndim)
    if zi is None:
        return [x.shape]
    refuse_unless(x.ndim == zi.ndim == 1 and bool(zi.size == taps - 1), "a state that broadcasts")
    return [x.shape, zi.shape]


def _need_longer(x: Array, axis: int, padtype: str | None, padding: Size) -> Shape:
    size = x.shape[axis_index(axis, x.ndim)]
    need(padtype is None or size > padding, "the signal must be longer than its padding")
    return x.shape


def _tiny_signal(tiny: dict[str, Any], given: dict[str, object]) -> None:
    x = tiny["x"]
    tiny["x"] = x.repeat(_PADDED, tiny.get("axis", -1))


def _least_taps() -> int:
    """Before 1.18, SciPy refuses a filter that has no state."""
    return 1 if np.lib.NumpyVersion(sys.modules["scipy"].__version__) >= "1.18.0" else 2


@rule("filtfilt", adjust=_tiny_signal)
def _filtfilt(
    b: Array,
    a: Array,
    x: Array,
    axis: int = -1,
    padtype: str | None = "odd",
    padlen: Size | None = None,
) -> Shape:
    need((taps := _taps(b, a)) >= _least_taps(), "the filter must have a state")
    assume("the filter has a steady state")
    return _need_longer(x, axis, padtype, 3 * taps if padlen is None else padlen)


def _tiny_sections(tiny: np.ndarray) -> np.ndarray:
    return np.array([[1, 0, 1, 1, 0, 1]], tiny.dtype)


@rule("sosfilt", tiny={"sos": _tiny_sections})
def _sosfilt(sos: Array, x: Array, axis: int = -1) -> Shape:
    refuse_unless(sos.ndim == 2, "one section")
    need(sos.shape[1] == 6, "a section has six coefficients")
    assume("the fourth coefficient of each section is 1")
    axis_index(axis, x.ndim)
    return x.shape


@rule("sosfiltfilt", tiny={"sos": _tiny_sections}, adjust=_tiny_signal)
def _sosfiltfilt(
    sos: Array, x: Array, axis: int = -1, padtype: str | None = "odd", padlen: Size | None = None
) -> Shape:
    _sosfilt(sos, x, axis)
    if padlen is None:
        # A section of the first order pads less, so the padding depends on the coefficients.
        known = contents(sos)
        first_order = min((known[:, 2] == 0).sum(), (known[:, 5] == 0).sum())
        padlen = 3 * (2 * len(known) + 1 - int(first_order))
    return _need_longer(x, axis, padtype, padlen)


@rule(
    "savgol_filter",
    ignores="deriv delta cval",
    tiny={"window_length": 3, "polyorder": 1},
)
def _savgol(
    x: Array, window_length: Size, polyorder: Size, axis: int = -1, mode: str = "interp"
) -> Shape:
    need((polyorder >= 0) & (polyorder < window_length), "the order must be less than the window")
    size = x.shape[axis_index(axis, x.ndim)]
    need(mode != "interp" or window_length <= size, "the window must fit in the signal")
    return x.shape


@rule("medfilt medfilt2d")
def _medfilt(
    volume: Array | None = None, input: Array | None = None, kernel_size: Shape | None = None
) -> Shape:
    for size in kernel_size or ():
        need((size > 0) & (size % 2 == 1), "the kernel's size must be odd")
    return next(each.shape for each in (volume, input) if each is not None)


@rule("wiener", ignores="mysize noise")
def _wiener(im: Array) -> Shape:
    return im.shape


@rule("detrend", ignores="axis type")
def _detrend(data: Array) -> Shape:
    assume("the data has no NaN or infinity")
    return data.shape


@rule("hilbert")
def _hilbert(x: Array, N: Size | None = None, axis: int = -1) -> Shape:
    need(N is None or N > 0, "N must be positive")
    return x.shape if N is None else spliced(x.shape, axis_index(axis, x.ndim), N)


@rule("resample", ignores="domain", tiny={"num": 2})
def _resample(x: Array, num: Size, axis: int = 0) -> Shape:
    return _hilbert(x, num, axis)


@rule("resample_poly", ignores="window padtype cval")
def _resample_poly(x: Array, up: int, down: int, axis: int = 0) -> Shape:
    refuse_unless(type(up) is type(down) is int and min(up, down) > 0, "these factors")
    position, common = axis_index(axis, x.ndim), math.gcd(up, down)
    return spliced(x.shape, position, ceil_div(x.shape[position] * (up // common), down // common))


@rule("upfirdn")
def _upfirdn(h: Array, x: Array, up: Size = 1, down: Size = 1, axis: int = -1) -> Shape:
    need_rank(h, 1, 1)
    need((up > 0) & (down > 0), "the factors must be positive")
    position = axis_index(axis, x.ndim)
    return spliced(x.shape, position, ((x.shape[position] - 1) * up + h.size - 1) // down + 1)


@rule("decimate", adjust=_tiny_signal)
def _decimate(
    x: Array,
    q: int,
    n: int | None = None,
    ftype: str = "iir",
    axis: int = -1,
    zero_phase: bool = True,
) -> Shape:
    refuse_unless(type(q) is int and q > 0 and ftype in ("iir", "fir"), "this filter")
    if ftype == "iir" and zero_phase:
        _need_longer(x, axis, "odd", 3 * ((8 if n is None else n) + 1))
    return _resample_poly(x, 1, q, axis)


def _segments(
    x: Array, axis: int, window: object, nperseg: Size | None, nfft: Size | None, onesided: bool
) -> tuple[int, Size, Size]:
    """The axis, the length of a segment, and the number of frequencies."""
    refuse_unless(type(window) in (str, tuple), "an array as the window")
    need(nperseg is None or nperseg > 0, "a segment must not be empty")
    position = axis_index(axis, x.ndim)
    length = lesser(256 if nperseg is None else nperseg, x.shape[position])
    need(nfft is None or nfft >= length, "nfft must be at least a segment's length")
    points = length if nfft is None else nfft
    return position, length, points // 2 + 1 if onesided and x.dtype.kind != "c" else points


_SPECTRAL = "fs scaling average mode"
_SHORT = {"nperseg": 2, "noverlap": 1, "nfft": 2}


@rule("welch csd coherence", ignores=_SPECTRAL, tiny=_SHORT)
def _welch(
    x: Array,
    y: Array | None = None,
    window: Raw = "hann",
    nperseg: Size | None = None,
    noverlap: Size | None = None,
    nfft: Size | None = None,
    detrend: object = "constant",
    return_onesided: bool = True,
    axis: int = -1,
) -> list[Shape]:
    refuse_unless(not callable(detrend) and (y or x).dtype == x.dtype, "these arguments")
    same_shape(x.shape, (y or x).shape)
    position, length, bins = _segments(x, axis, window, nperseg, nfft, return_onesided)
    need(noverlap is None or noverlap < length, "the overlap must be less than a segment")
    return [(bins,), spliced(x.shape, position, bins)]


@rule("periodogram", ignores=_SPECTRAL, tiny=_SHORT)
def _periodogram(
    x: Array,
    window: Raw = "boxcar",
    nfft: Size | None = None,
    detrend: object = "constant",
    return_onesided: bool = True,
    axis: int = -1,
) -> list[Shape]:
    size = x.shape[axis_index(axis, x.ndim)]
    nperseg = size if nfft is None else lesser(size, nfft)
    return _welch(x, None, window or "boxcar", nperseg, None, nfft, detrend, return_onesided, axis)


@rule("spectrogram", ignores=_SPECTRAL, tiny=_SHORT)
def _spectrogram(
    x: Array,
    window: Raw = "tukey",
    nperseg: Size | None = None,
    noverlap: Size | None = None,
    nfft: Size | None = None,
    return_onesided: bool = True,
    axis: int = -1,
) -> list[Shape]:
    bins, shape = _welch(x, None, window, nperseg, noverlap, nfft, None, return_onesided, axis)
    size, length = x.shape[axis], 256 if nperseg is None else nperseg
    overlap = length // 8 if noverlap is None else noverlap
    count = choose(size >= length, (size - overlap) // (length - overlap), 1)
    return [bins, (count,), (*shape, count)]


@rule("stft", ignores=_SPECTRAL, tiny=_SHORT)
def _stft(
    x: Array,
    window: Raw = "hann",
    nperseg: Size | None = 256,
    noverlap: Size | None = None,
    nfft: Size | None = None,
    return_onesided: bool = True,
    boundary: str | None = "zeros",
    padded: bool = True,
    axis: int = -1,
) -> list[Shape]:
    refuse_unless(boundary in ("zeros", None), "this boundary")
    bins, shape = _welch(x, None, window, nperseg, noverlap, nfft, None, return_onesided, axis)
    size, asked = x.shape[axis], 256 if nperseg is None else nperseg

    def count(length: Size) -> Size:
        step = greater(length - (length // 2 if noverlap is None else noverlap), 1)
        beyond = size + (2 * (length // 2) if boundary else 0) - length
        return 1 + (ceil_div(beyond, step) if padded else beyond // step)

    # A signal that is shorter than a segment becomes one.
    frames = choose(size >= asked, count(asked), count(size))
    return [bins, (frames,), (*shape, frames)]


@rule(
    "find_peaks", ignores="height threshold distance prominence width wlen rel_height plateau_size"
)
def _find_peaks(x: Array) -> Shape:
    need_rank(x, 1, 1)
    return (fresh_size(0, (x.shape[0] - 1) // 2),)


_PEAKS: dict[str, Any] = {"tiny": {"peaks": np.ones_like}, "may_be_empty": True}


@rule("peak_prominences", ignores="wlen", **_PEAKS)
@rule("peak_widths", ignores="rel_height wlen", **_PEAKS)
def _of_peaks(x: Array, peaks: Array) -> Shape:
    need_rank(x, 1, 1)
    need_rank(peaks, 1, 1)
    assume("each peak is an index of the signal")
    return peaks.shape


@rule("argrelmax argrelmin", ignores="axis order mode")
def _relative_extrema(data: Array) -> Shape:
    return (fresh_size(0, data.size),)


@rule("sawtooth square", ignores="width duty")
@rule("chirp", ignores="f0 t1 f1 method phi vertex_zero")
def _waveform(t: Array) -> Shape:
    return t.shape


@rule("get_window", ignores="window fftbins")
def _get_window(Nx: Size) -> Shape:
    need(Nx > 0, "the window must not be empty")
    return (Nx,)


_WINDOWS = "hann hamming blackman blackmanharris bartlett boxcar flattop triang cosine tukey kaiser"


@rule(
    " ".join(f"windows.{each}" for each in f"{_WINDOWS} gaussian nuttall".split()),
    ignores="sym alpha beta std",
)
def _window(M: Size) -> Shape:
    return checked((M,))
