"""`scipy.ndimage`."""

import math
from typing import Any

from shapeguard.adapters.numpy.operands import Array, Raw, is_sequence, refuse_unless
from shapeguard.adapters.numpy.rules.axes import broadcast, need_rank
from shapeguard.adapters.scipy.axes import rotated_box
from shapeguard.adapters.scipy.table import rules_of
from shapeguard.graph.recorder import SYMBOLIC_TYPES
from shapeguard.inputs import Shape
from shapeguard.ops.axes import checked
from shapeguard.ops.sizes import ShapeMismatch, need

rule = rules_of("scipy.ndimage", has_array_options=True)
_OPTIONS = "output mode cval order prefilter axis axes"


@rule("gaussian_filter gaussian_filter1d", ignores=f"{_OPTIONS} sigma truncate radius")
@rule("gaussian_laplace gaussian_gradient_magnitude", ignores=f"{_OPTIONS} sigma")
@rule("sobel prewitt laplace spline_filter spline_filter1d", ignores=_OPTIONS)
@rule("fourier_gaussian fourier_uniform fourier_shift", ignores="sigma size shift")
@rule("shift", ignores=f"{_OPTIONS} shift")
@rule("distance_transform_edt distance_transform_cdt", ignores="sampling metric")
def _same(input: Array) -> Shape:
    return input.shape


@rule("convolve correlate convolve1d correlate1d", ignores=_OPTIONS)
def _weighted(input: Array, weights: Array) -> Shape:
    return input.shape


@rule(
    "uniform_filter uniform_filter1d median_filter percentile_filter minimum_filter "
    "maximum_filter minimum_filter1d maximum_filter1d grey_erosion grey_dilation grey_opening "
    "grey_closing morphological_gradient white_tophat black_tophat",
    ignores=f"{_OPTIONS} percentile",
    tiny={"size": lambda ones: ones * 2 if type(ones) is int else (2,) * len(ones)},
)
def _windowed(
    input: Array,
    size: Shape | None = None,
    footprint: Array | None = None,
    structure: Array | None = None,
) -> Shape:
    for length in size or ():
        need(length >= 1, "the window must not be empty")
    return input.shape


@rule(
    "binary_erosion binary_dilation binary_opening binary_closing binary_fill_holes "
    "binary_propagation",
    ignores=f"{_OPTIONS} iterations border_value brute_force",
)
def _binary(input: Array, structure: Array | None = None) -> Shape:
    return input.shape


@rule("label", tiny={"structure": lambda tiny: tiny != 0})
def _label(input: Array, structure: Array | None = None) -> Shape:
    for length in structure.shape if structure else ():
        need(length == 3, "the structure must be 3 long on each axis")
    return input.shape


@rule("zoom", ignores=f"{_OPTIONS} grid_mode")
def _zoom(input: Array, zoom: Raw) -> Shape:
    factors = zoom if is_sequence(zoom) else [zoom] * input.ndim
    if len(factors) != input.ndim:
        raise ShapeMismatch("there must be a factor for each axis")
    refuse_unless(all(type(x) in (int, float, *SYMBOLIC_TYPES) for x in factors), "these factors")
    return checked(round(n * factor) for n, factor in zip(input.shape, factors, strict=True))


@rule("rotate", ignores=_OPTIONS)
def _rotate(input: Array, angle: Raw, reshape: bool = True, axes: Any = (1, 0)) -> Shape:
    need_rank(input, 2)
    shape = list(input.shape)
    if reshape:
        first, second = sorted(axis % input.ndim for axis in axes)
        sides = rotated_box(shape[first], shape[second], angle)
        shape[first], shape[second] = (math.floor(x + 0.5) if angle % 90 else x for x in sides)
    return tuple(shape)


@rule("affine_transform", ignores=f"{_OPTIONS} matrix offset")
def _affine(input: Array, output_shape: Shape | None = None) -> Shape:
    return input.shape if output_shape is None else checked(output_shape)


@rule("maximum_position minimum_position center_of_mass")
def _position(input: Array) -> Shape:
    return ()


@rule("sum sum_labels mean variance standard_deviation minimum maximum median")
def _measure(input: Array, labels: Array | None = None, index: Array | None = None) -> Shape:
    if labels is None:
        return ()
    refuse_unless(index is not None and index.ndim == 1, "a label that may have no pixel")
    assert index is not None
    broadcast(input, labels)
    return index.shape


def _one_for_each_axis(tiny: dict[str, Any], given: dict[str, object]) -> None:
    tiny["coordinates"] = tiny["coordinates"][[0] * tiny["input"].ndim]


@rule("map_coordinates", ignores=_OPTIONS, adjust=_one_for_each_axis)
def _map_coordinates(input: Array, coordinates: Array) -> Shape:
    need_rank(coordinates, 2)
    need(coordinates.shape[0] == input.ndim, "there must be a coordinate for each axis")
    return coordinates.shape[1:]
